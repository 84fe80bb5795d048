// What one warp's request to memory costs.
#ifndef REPORT_WARP_H
#define REPORT_WARP_H

#include "ir/target.h"

typedef uint32_t LaneMask;

typedef struct {
  LaneMask lanes;
  int bytes; // for each lane: a power of two up to 16, to which its address is aligned
  int64_t addresses[WARP_SIZE];
} WarpRequest;

typedef struct {
  int actual, least; // the least that a request for as many distinct bytes could cost
} WarpCost;

static inline bool lane_is_in(LaneMask lanes, int lane) { return lanes >> lane & 1; }

// The sectors of global memory that it touches.
WarpCost warp_sectors(const WarpRequest *request);
// The passes that shared memory makes over its banks. Each beyond the least is a bank conflict.
WarpCost warp_bank_passes(const WarpRequest *request, bool is_load);
// Constant memory serves one address in each pass.
WarpCost warp_constant_passes(const WarpRequest *request);

// Joins the requests for single words of shared memory that lie in one aligned 16 or 8 bytes, as
// ptxas does in code with no branch or barrier. Returns how many requests are left.
int warp_join(WarpRequest *requests, int count, bool is_load);

// How many neighbouring lanes shared memory serves together.
int warp_lanes_per_pass(const WarpRequest *request, bool is_load);

// Lists the distinct values of address / unit among the lanes, in rising order.
int warp_distinct(const WarpRequest *request, LaneMask lanes, int unit, int64_t *values);

#endif
