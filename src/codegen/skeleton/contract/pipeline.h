// The main loop of a contraction whose threads both copy and compute. The pipeline owns the shared
// buffers and every barrier, and an engine supplies the arithmetic.
#ifndef CODEGEN_CONTRACT_PIPELINE_H
#define CODEGEN_CONTRACT_PIPELINE_H

#include "codegen/skeleton/contract/staging.h"

// An engine takes a step in slices. It loads a slice's fragments into a set of registers, and then
// multiplies that set into its accumulators.
typedef struct Engine Engine;
struct Engine {
  const char *slice_name;
  const Poly *slices; // in a step; null if `begin_step` does all of it
  void (*load)(const Engine *engine, const Tile *step, const Poly *buffer, const Poly *slice,
               const Poly *set);
  void (*multiply)(const Engine *engine, const Tile *step, const Poly *slice, const Poly *set);
  // Null, or for a plan with an operand that is not staged, what comes before a step's slices.
  void (*begin_step)(const Engine *engine, const Tile *step, const Poly *buffer);
};

typedef struct {
  const Tile *tile;
  Stage *stages; // by operand; `memory` is null for one that is not staged
  Steps steps;
  int sets;           // 2 if each slice is loaded during the one before, else 1
  bool awaits_copies; // some are asynchronous
} Pipeline;

// With `is_padded`, a ragged last step is filled with zeros and taken like the others.
Pipeline pipeline_create(const Tile *tile, int slices, bool is_padded);
void pipeline_run(const Pipeline *pipeline, const Engine *engine);
// Stages one step into buffer 0 with nothing overlapped, between barriers.
void pipeline_stage_now(const Pipeline *pipeline, const Tile *step);
// Starts staging one step into buffer 0, to be published with the first step of `next`.
void pipeline_stage_before(const Pipeline *pipeline, const Tile *step, Pipeline *next);

#endif
