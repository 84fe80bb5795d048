// The protocol of a Ring. A barrier's phase ends once for each lap, so a side waits by the parity
// of its own lap. The producer waits for the lap before, which a fresh barrier has already ended.
#include "codegen/tile/hopper/ring.h"

static const Value *barrier_at(const Ring *ring, Memory *barriers, const Poly *slot) {
  return value_address(ring->b, value_element(ring->b, barriers, POLYS(slot)));
}

static Ring create(Builder *b, const char *prefix, const Poly *slots, int fillers, int emptiers) {
  Arena *arena = builder_arena(b);
  const Value *zero = value_int(b, TYPE_I32, 0);
  Ring ring = {.b = b, .slots = slots};
  ring.full = build_shared(b, text_format(arena, "%sfull", prefix), TYPE_U64, POLYS(slots), 0);
  ring.empty = build_shared(b, text_format(arena, "%sempty", prefix), TYPE_U64, POLYS(slots), 0);
  build_if(b, value_less(b, build_thread_index(b, 0), build_int(b, 1)));
  const Poly *slot = build_for(b, "slot", build_int(b, 0), slots, build_int(b, 1), UNROLL_FULLY);
  build_call(b, "hd_mbarrier_init", NO_POLYS,
             VALUES(barrier_at(&ring, ring.full, slot), value_int(b, TYPE_I32, fillers)));
  build_call(b, "hd_mbarrier_init", NO_POLYS,
             VALUES(barrier_at(&ring, ring.empty, slot), value_int(b, TYPE_I32, emptiers)));
  build_end(b);
  build_call(b, "hd_mbarrier_publish", NO_POLYS, NO_VALUES);
  build_end(b);
  ring.slot = build_cursor(b, text_format(arena, "%scursor", prefix), zero);
  ring.lap = build_variable(b, text_format(arena, "%slap", prefix), TYPE_I32, zero);
  return ring;
}

Ring ring_create(Builder *b, const char *prefix, const Poly *slots, int consumer_warps) {
  return create(b, prefix, slots, 1, consumer_warps);
}

Ring ring_create_for_threads(Builder *b, const char *prefix, const Poly *slots,
                             int consumer_warps) {
  Ring ring = create(b, prefix, slots, WARP_SIZE, consumer_warps * WARP_SIZE);
  ring.is_by_threads = true;
  return ring;
}

static void arrive(const Ring *ring, Memory *barriers, const Poly *slot) {
  build_call(ring->b, ring->is_by_threads ? "hd_mbarrier_arrive_alone" : "hd_mbarrier_arrive",
             NO_POLYS, VALUES(barrier_at(ring, barriers, slot)));
}

static const Poly *name_cursor(const Ring *ring) {
  return build_index_from(ring->b, "slot", ring->slot, build_int(ring->b, 0),
                          poly_add_int(ring->slots, -1));
}

const Value *ring_barrier(const Ring *ring, const Poly *slot) {
  return barrier_at(ring, ring->full, slot);
}

const Poly *ring_wait_empty(const Ring *ring) {
  Builder *b = ring->b;
  const Poly *slot = name_cursor(ring);
  const Value *lap_before = value_binary(b, OP_BIT_XOR, ring->lap, value_int(b, TYPE_I32, 1));
  build_call(b, "hd_mbarrier_wait", NO_POLYS,
             VALUES(barrier_at(ring, ring->empty, slot), lap_before));
  return slot;
}

void ring_publish(const Ring *ring, const Poly *slot) { arrive(ring, ring->full, slot); }

const Poly *ring_acquire(const Ring *ring, int bytes) {
  Builder *b = ring->b;
  const Poly *slot = ring_wait_empty(ring);
  build_call(b, "hd_mbarrier_expect", NO_POLYS,
             VALUES(ring_barrier(ring, slot), value_int(b, TYPE_I32, bytes)));
  return slot;
}

const Poly *ring_wait(const Ring *ring) {
  const Poly *slot = name_cursor(ring);
  build_call(ring->b, "hd_mbarrier_wait", NO_POLYS, VALUES(ring_barrier(ring, slot), ring->lap));
  return slot;
}

// A slot beyond the cursor was filled in the lap before.
void ring_wait_again(const Ring *ring, const Poly *slot) {
  Builder *b = ring->b;
  const Value *is_beyond = value_binary(b, OP_LESS, value_cast(b, ring->slot, TYPE_I64),
                                        value_cast(b, value_index(b, slot), TYPE_I64));
  build_call(b, "hd_mbarrier_wait", NO_POLYS,
             VALUES(ring_barrier(ring, slot),
                    value_binary(b, OP_BIT_XOR, ring->lap, value_cast(b, is_beyond, TYPE_I32))));
}

void ring_release(const Ring *ring, const Poly *slot) { arrive(ring, ring->empty, slot); }

const Poly *ring_previous(const Ring *ring) {
  Builder *b = ring->b;
  const Poly *slot = name_cursor(ring), *last = poly_add_int(ring->slots, -1);
  const Value *previous =
      value_select(b, value_less(b, slot, build_int(b, 1)), value_index(b, last),
                   value_index(b, poly_add_int(slot, -1)));
  return build_index_from(b, "previous", previous, build_int(b, 0), last);
}

void ring_advance(const Ring *ring) {
  build_call(ring->b, "hd_ring_advance", POLYS(ring->slots), VALUES(ring->slot, ring->lap));
}
