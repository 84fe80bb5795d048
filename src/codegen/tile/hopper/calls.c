// Spells the calls of the helpers in device/hopper.cuh.
#include "codegen/tile/hopper/calls.h"

const Value *window_map(const Plan *plan, Builder *b, const Window *window) {
  Arena *arena = builder_arena(b);
  TensorMap *map = arena_copy(arena, &window->map, 1, sizeof *map);
  map->base = tensor_address(plan, window->tensor);
  return value_tensor_map(b, text_format(arena, "%s_map", window->tensor->name), map);
}

void window_call(Scope *scope, const char *name, ValueList first, const Window *window) {
  Builder *b = scope_builder(scope);
  ValueList arguments = {0};
  for (int i = 0; i < first.count; i++) LIST_PUSH(builder_arena(b), &arguments, first.items[i]);
  for (int d = 0; d < window->map.rank; d++)
    LIST_PUSH(builder_arena(b), &arguments,
              value_index(b, scope_poly(scope, window->subscripts[d])));
  build_call(b, name, NO_POLYS, arguments);
}

void window_send_box(Scope *scope, const Window *window, const Value *box, Memory *results,
                     int pending) {
  Builder *b = scope_builder(scope);
  const char *fill =
      text_format(builder_arena(b), "hd_fill_box<hd_pack_%s>", type_name(window->map.type));
  build_call(b, "hd_wait_boxes", POLYS(build_int(b, pending)), NO_VALUES);
  build_call(b, fill, NO_POLYS, VALUES(box, value_element(b, results, NO_POLYS)));
  window_call(scope, "hd_store_box", VALUES(window_map(scope_plan(scope), b, window), box), window);
}

void wgmma_pin(Builder *b, Memory *registers) {
  build_call(b, "hd_pin", NO_POLYS, VALUES(value_element(b, registers, NO_POLYS)));
}

void wgmma_wait(Builder *b, int pending) {
  build_call(b, "hd_wgmma_wait", POLYS(build_int(b, pending)), NO_VALUES);
}
