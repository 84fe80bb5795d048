// Staging: a block's threads bring one step's tile of an operand into shared memory.
#ifndef CODEGEN_CONTRACT_STAGING_H
#define CODEGEN_CONTRACT_STAGING_H

#include "codegen/skeleton/contract/tile.h"

typedef struct {
  const Operand *operand;
  Memory *memory; // [buffer][line][column], with no first dimension if there is one buffer
  // A thread copies a run for each value of the slot `piece`. `lane` counts through that run, by
  // the slots `element` and, within a packed element, `field`.
  const Poly *piece, *element, *field, *lane;
  const Poly **offsets; // by axis: where that run starts
  const Poly *number;   // of that run, among the `runs` in the tile
  int runs, run;
  Memory *carried; // [piece][lane], if the operand is carried
} Stage;

// Declares the shared tile, and names where this thread copies.
Stage stage_create(const Tile *tile, const Operand *operand);
SharedTile stage_tile(const Tile *tile, const Stage *stage, const Poly *buffer);
const Value *stage_element(const Tile *tile, const Stage *stage, const Poly *buffer,
                           const Poly *line, const Poly *column);
// How many neighbours in a line, at most `run`, one access can take.
int stage_access_width(const Tile *tile, const Stage *stage, int run);

// Starts share `turn` of `turns` of a step's asynchronous copies. They give zeros unless
// `is_needed`.
void stage_copy_async(const Tile *step, const Stage *stage, const Poly *buffer,
                      const Value *is_needed, const Poly *turn, const Poly *turns);

// A copy through registers has two halves, so that other work can hide the loads' latency. The
// second applies the prologue.
Scope *stage_load(const Tile *step, const Stage *stage);
void stage_store(const Tile *step, const Stage *stage, Scope *loaded, const Poly *buffer);

// The first half for a carried operand, and what a later step gives the second.
void stage_carry(const Tile *step, const Stage *stage);
Scope *stage_carried(const Tile *step, const Stage *stage);

// A stage that is the thread's own registers, [piece][point]. A step is cut into `shares`, of which
// it holds number `share`, on `pieces` lines from `first_line` on and `line_stride` apart.
Stage stage_in_registers(const Tile *tile, const Operand *operand, int pieces,
                         const Poly *first_line, int line_stride, const Poly *share, int shares);
// Fills such a stage: from `shared` if the operand is staged there, and otherwise from its term.
void stage_hold(const Tile *step, const Stage *held, const Stage *shared, const Poly *buffer);

// The name of an operand's array, or a stand-in, with a suffix.
const char *operand_name(Arena *arena, const Operand *operand, const char *suffix);

#endif
