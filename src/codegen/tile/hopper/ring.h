// A Ring is the pipeline between a producer thread, which starts copies by the tensor memory
// accelerator, and consumer warps. Each slot has a barrier that says it is full, and one that says
// it is empty. Neither side ever resets its cursor, so the producer runs ahead into the next tile.
#ifndef CODEGEN_HOPPER_RING_H
#define CODEGEN_HOPPER_RING_H

#include "codegen/kernel/kernel.h"

typedef struct {
  Builder *b;
  const Poly *slots;
  Memory *full, *empty;
  const Value *slot, *lap; // the thread's cursor
  bool is_by_threads;
} Ring;

// Thread 0 prepares the barriers. The block must synchronise before it uses them.
Ring ring_create(Builder *b, const char *prefix, const Poly *slots, int consumer_warps);

// One that a warp fills with ordinary stores, and that the consumers read so. Each thread arrives.
Ring ring_create_for_threads(Builder *b, const char *prefix, const Poly *slots, int consumer_warps);

// The producer waits for its next slot to be empty, and promises to fill it with this many bytes.
// Returns the slot.
const Poly *ring_acquire(const Ring *ring, int bytes);
// Or else a warp waits for it, fills it with ordinary stores, and says so.
const Poly *ring_wait_empty(const Ring *ring);
void ring_publish(const Ring *ring, const Poly *slot);
// The barrier that the slot's copies must count against.
const Value *ring_barrier(const Ring *ring, const Poly *slot);

// A consumer waits for its next slot to be full. Returns the slot.
const Poly *ring_wait(const Ring *ring);
// Passes once more the barrier of a slot that it has waited for, and not yet released.
void ring_wait_again(const Ring *ring, const Poly *slot);
void ring_release(const Ring *ring, const Poly *slot);
// The slot before the one at the cursor.
const Poly *ring_previous(const Ring *ring);

void ring_advance(const Ring *ring);

#endif
