// Calls that every kernel on wgmma and the tensor memory accelerator makes.
#ifndef CODEGEN_HOPPER_CALLS_H
#define CODEGEN_HOPPER_CALLS_H

#include "codegen/tile/lower.h"
#include "plan/analysis/tma.h"

enum {
  GROUP_WARPS = WARPGROUP_THREADS / WARP_SIZE,
  SWIZZLE_PERIOD = 1024, // bytes; the swizzle is a function of the address
};

const Value *window_map(const Plan *plan, Builder *b, const Window *window);
// Calls a helper with the window's coordinates after the other arguments.
void window_call(Scope *scope, const char *name, ValueList first, const Window *window);

// Rounds a warp's 16 x 64 `results` into a shared box and starts storing it at the scope's
// coordinates, once at most `pending` of the warp's earlier boxes are still being read.
void window_send_box(Scope *scope, const Window *window, const Value *box, Memory *results,
                     int pending);

// Keeps the CUDA compiler from moving uses of the registers across a fence or a wait.
void wgmma_pin(Builder *b, Memory *registers);
// Waits until at most `pending` groups of products are still running.
void wgmma_wait(Builder *b, int pending);

#endif
