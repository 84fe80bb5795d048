// The two roles in a kernel on wgmma. Its first warps are the consumers, which multiply. One more
// warpgroup is the producer's, as registers change hands by whole warpgroups:
//
//   if (warp >= consumers) { give up registers; if (first thread) PRODUCE }
//   else { claim registers; CONSUME; wait for the last boxes }
#ifndef CODEGEN_HOPPER_ROLES_H
#define CODEGEN_HOPPER_ROLES_H

#include "codegen/tile/hopper/calls.h"

typedef struct {
  Builder *b;
  int consumer_warps;
  int producer_registers, consumer_registers; // both 0 to leave the registers alone
  Memory *boxes;    // by which results leave, [warp][box][row][column]; or null
  const Poly *warp; // in a form that ptxas knows to be uniform
} Roles;

// Gives each consumer warp its boxes.
void roles_declare_boxes(Roles *roles);
const Value *roles_box(const Roles *roles, const Poly *which);

// What the threads do. Only `helper`, which a whole warp of the producer's runs, may be null.
typedef struct {
  void (*produce)(void *context), (*helper)(void *context), (*consume)(void *context);
} RoleWork;

// Needs the rings created. Sets `warp` first.
void roles_run(Roles *roles, RoleWork work, void *context);

#endif
