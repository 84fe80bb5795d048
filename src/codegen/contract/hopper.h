// Calls that every kernel on wgmma and the tensor memory accelerator makes.
#ifndef CODEGEN_CONTRACT_HOPPER_H
#define CODEGEN_CONTRACT_HOPPER_H

#include "codegen/lower.h"
#include "plan/tma.h"

const Value *window_map(const Plan *plan, Builder *b, const Window *window);
// Calls a helper with the window's coordinates after the other arguments.
void window_call(Scope *scope, const char *name, ValueList first, const Window *window);

// Keeps the CUDA compiler from moving uses of the registers across a fence or a wait.
void wgmma_pin(Builder *b, Memory *registers);
// Waits until at most `pending` groups of products are still running.
void wgmma_wait(Builder *b, int pending);

#endif
