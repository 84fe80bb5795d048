// Spells the calls of the helpers in device/hopper.cuh.
#include "codegen/tile/hopper/calls.h"

const Poly *hopper_warp(Builder *b, int warps) {
  return build_index_from(b, "warp", value_call(b, TYPE_I32, "hd_warp_index", NO_POLYS, NO_VALUES),
                          build_int(b, 0), build_int(b, warps - 1));
}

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

const Value *tile_line_address(Builder *b, Memory *tiles, const Poly *slot, const Poly *line) {
  return value_address(b, value_element(b, tiles, POLYS(slot, line, build_int(b, 0))));
}

const Value *wgmma_describe(Builder *b, const char *name, const Value *address, int line_bytes,
                            int panel_bytes) {
  PolyList sizes = POLYS(build_int(b, line_bytes), build_int(b, panel_bytes));
  return build_let(b, name, value_call(b, TYPE_U64, "hd_describe_tile", sizes, VALUES(address)));
}

const Value *wgmma_move(Builder *b, const Value *descriptor, const Poly *bytes) {
  return value_call(b, TYPE_U64, "hd_tile_at", NO_POLYS, VALUES(descriptor, value_index(b, bytes)));
}

void wgmma_pin(Builder *b, Memory *registers) {
  build_call(b, "hd_pin", NO_POLYS, VALUES(value_element(b, registers, NO_POLYS)));
}

void wgmma_wait(Builder *b, int pending) {
  build_call(b, "hd_wgmma_wait", POLYS(build_int(b, pending)), NO_VALUES);
}
