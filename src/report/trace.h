// Follows the warps of a few blocks through a kernel, computing only indices, to find what each
// access to memory costs.
#ifndef REPORT_TRACE_H
#define REPORT_TRACE_H

#include "codegen/kernel/kernel.h"
#include "report/warp.h"

typedef enum { TRAFFIC_LOAD, TRAFFIC_STORE, TRAFFIC_ATOMIC } TrafficKind;

// A launch's accesses of one kind and width to one array. Counts are estimates for the whole grid.
typedef struct {
  const Memory *memory;
  TrafficKind kind;
  int bytes;       // for each lane, or for each tile of a bulk transfer
  bool is_bulk;    // the hardware moves whole tiles, so there are no warp requests to judge
  bool needs_data; // its addresses depend on what arrays hold, so its cost is unknown
  double requests;
  double cost, least_cost; // summed over the requests: sectors of global memory, or else passes
  WarpRequest example;     // the first of those that stand for most requests
  double example_weight;
} Traffic;
typedef LIST(Traffic *) TrafficList;

TrafficList trace_kernel(Arena *arena, const Kernel *kernel, const Arguments *arguments);

#endif
