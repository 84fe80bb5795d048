// Parts a block's warps into the producer and the consumers.
#include "codegen/tile/hopper/roles.h"

void roles_declare_boxes(Roles *roles) {
  Builder *b = roles->b;
  PolyList dims = POLYS(build_int(b, roles->consumer_warps), build_int(b, RESULT_BOXES),
                        build_int(b, RESULT_BOX_ROWS), build_int(b, GROUP_ROWS));
  roles->boxes = build_shared(b, "boxes", TYPE_U16, dims, SWIZZLE_PERIOD);
}

const Value *roles_box(const Roles *roles, const Poly *which) {
  Builder *b = roles->b;
  const Poly *zero = build_int(b, 0);
  return value_address(b, value_element(b, roles->boxes, POLYS(roles->warp, which, zero, zero)));
}

static void run_producer(const Roles *roles, RoleWork work, void *context) {
  Builder *b = roles->b;
  build_comment(
      b,
      "The producer is one thread. It comes with a warpgroup, as registers change hands by those.");
  if (roles->producer_registers)
    build_call(b, "hd_give_up_registers", POLYS(build_int(b, roles->producer_registers)),
               NO_VALUES);
  build_if(b, value_less(b, build_thread_index(b, 0),
                         build_int(b, roles->consumer_warps * WARP_SIZE + 1)));
  work.produce(context);
  build_end(b);
  if (!work.helper) return;
  build_if(b, value_less(b, build_int(b, roles->consumer_warps + GROUP_WARPS - 2), roles->warp));
  work.helper(context);
  build_end(b);
}

static void run_consumers(const Roles *roles, RoleWork work, void *context) {
  Builder *b = roles->b;
  if (roles->consumer_registers)
    build_call(b, "hd_claim_registers", POLYS(build_int(b, roles->consumer_registers)), NO_VALUES);
  work.consume(context);
  if (!roles->boxes) return;
  build_comment(b, "Shared memory must outlive the last store.");
  build_call(b, "hd_wait_boxes", POLYS(build_int(b, 0)), NO_VALUES);
}

void roles_run(Roles *roles, RoleWork work, void *context) {
  Builder *b = roles->b;
  build_barrier(b);
  build_blank_line(b);
  roles->warp =
      build_index_from(b, "warp", value_call(b, TYPE_I32, "hd_warp_index", NO_POLYS, NO_VALUES),
                       build_int(b, 0), build_int(b, roles->consumer_warps + GROUP_WARPS - 1));
  build_if(b, value_less(b, build_int(b, roles->consumer_warps - 1), roles->warp));
  run_producer(roles, work, context);
  build_else(b);
  run_consumers(roles, work, context);
  build_end(b);
}
