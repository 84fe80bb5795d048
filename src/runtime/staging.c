// Lays host arrays out for the GPU, and gathers and scatters the strided ones.
#include "runtime/staging.h"

#include <string.h>

#include "base/integer.h"
#include "ir/view.h"

static void *pointer_at(uintptr_t address) { return (void *)address; }

void staging_add(Staging *staging, Arena *arena, const Array *array, View *view) {
  Transfer transfer = {.array = array, .host = *view, .device = view, .offset = staging->bytes};
  view->data = pointer_at(SCRATCH_ALIGNMENT);
  view_make_contiguous(view, array->rank);
  staging->has_host_arrays = true;
  int64_t bytes = view_count(view, array->rank) * type_bytes(array->type);
  if (bytes == 0) return;

  bool is_contiguous =
      memcmp(view->strides, transfer.host.strides, (size_t)array->rank * sizeof(int64_t)) == 0;
  transfer.bytes = (size_t)bytes;
  transfer.packed = is_contiguous ? transfer.host.data : arena_alloc(arena, transfer.bytes, 1);
  staging->bytes += (size_t)int_round_up(bytes, SCRATCH_ALIGNMENT);
  LIST_PUSH(arena, &staging->transfers, transfer);
}

void staging_place(const Staging *staging, void *base) {
  for (int i = 0; i < staging->transfers.count; i++) {
    const Transfer *transfer = &staging->transfers.items[i];
    transfer->device->data = pointer_at((uintptr_t)base + transfer->offset);
  }
}

// Copies the part of the array below `axis`, and returns how far `packed` has come.
static char *copy_part(const Transfer *transfer, int axis, char *host, char *packed, bool packs) {
  int64_t element = type_bytes(transfer->array->type), rank = transfer->array->rank;
  const View *view = &transfer->host;
  bool is_run = axis == rank - 1 && view->strides[axis] == 1;
  if (axis == rank || is_run) {
    size_t bytes = (size_t)(is_run ? view->shape[axis] * element : element);
    memcpy(packs ? packed : host, packs ? host : packed, bytes);
    return packed + bytes;
  }
  for (int64_t i = 0; i < view->shape[axis]; i++)
    packed = copy_part(transfer, axis + 1, host + i * view->strides[axis] * element, packed, packs);
  return packed;
}

void transfer_pack(const Transfer *transfer) {
  if (transfer->packed != transfer->host.data)
    copy_part(transfer, 0, transfer->host.data, transfer->packed, true);
}

void transfer_unpack(const Transfer *transfer) {
  if (transfer->packed != transfer->host.data)
    copy_part(transfer, 0, transfer->host.data, transfer->packed, false);
}
