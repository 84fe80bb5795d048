// The scan skeleton's plan: running reductions along each row, and an effect that uses them.
#ifndef PLAN_SCAN_H
#define PLAN_SCAN_H

#include "plan/analysis/rows.h"

// In the order of the words of the knob `carry`: how a tile learns the total of those before it.
typedef enum {
  CARRY_LOOP,  // one block takes the row's tiles in turn
  CARRY_CHAIN, // each tile has a block, which waits for the totals that earlier ones publish
} Carry;

typedef struct {
  const Term *term;   // the reduction, as the task has it
  const Term *body;   // what it combines at the current column
  const Term *handle; // what stands for it in the effect
  int first_word;     // of a tile's words for one row
  // For an argmax or argmin, whose position's words follow its value's: the current column's.
  const Term *position;
} Scan;

struct ScanPlan {
  RowSpace space;
  LIST(Scan) scans;
  const Term *effect;
  int vector;
  Carry carry;
  Prefetch prefetch;
  // Rows are not aligned, so the tiles leave out a head and a tail of less than a vector each.
  bool is_peeled;
  int min_blocks;      // for each multiprocessor, which caps the registers
  bool is_compensated; // the loop may have so many steps that a plain f32 carry would drift
  bool is_one_step;    // a tile covers the whole row

  // CARRY_CHAIN: u64 words, cleared before the launch. The first deals out tickets, and the rest
  // are [tile, word, row]. Each holds 32 bits of a total and a flag, so no fence is needed.
  const Tensor *chain;
  int words;
  int link; // tiles in each link of the chain
};

TermList scan_bodies(Arena *arena, const ScanPlan *scan);
TermList scan_terms(Arena *arena, const ScanPlan *scan); // those and the effect
// The tiles in each link of a chain.
int scan_link(const RowSpace *space, RowShape shape);

#endif
