// A trial's copies of the arrays. They are laid out as hier_run() would find them, so that they get
// the same plan: a host array is contiguous and aligned, and a device array keeps its strides and
// its alignment.
#include "api/trial/trial.h"
#include "base/integer.h"
#include "ir/view.h"

// Data is out of the L2 cache once this many times its size has passed through since.
enum { CACHE_TURNOVERS = 3 };

static void measure(Buffer *buffer, const View *view) {
  int64_t below = 0;
  int64_t above = 0;
  if (view_count(view, buffer->array->rank) == 0) return;
  for (int axis = 0; axis < buffer->array->rank; axis++) {
    int64_t reach = (view->shape[axis] - 1) * view->strides[axis];
    below -= int_min(reach, 0);
    above += int_max(reach, 0);
  }
  buffer->origin = (size_t)(below * type_bytes(buffer->array->type));
  buffer->bytes = (size_t)((below + above + 1) * type_bytes(buffer->array->type));
}

static void gather_from_host(Trial *trial, Buffer *buffer, View *view) {
  Staging staging = {0};
  staging_add(&staging, &trial->arena, buffer->array, view);
  measure(buffer, view);
  if (!buffer->bytes || buffer->array->role == ARRAY_OUTPUT) return;
  transfer_pack(&staging.transfers.items[0]);
  buffer->given = staging.transfers.items[0].packed;
}

static hier_status gather_from_device(Trial *trial, Buffer *buffer, const View *view) {
  measure(buffer, view);
  if (!buffer->bytes) return HIER_OK;
  const char *lowest = (const char *)view->data - buffer->origin;
  buffer->offset += (uintptr_t)lowest % SCRATCH_ALIGNMENT;
  if (trial->gpu.ordinal == ANY_GPU)
    TRY(gpu_find_owner(view->data, buffer->array->name, &trial->gpu.ordinal));
  if (buffer->array->role == ARRAY_OUTPUT) return HIER_OK;
  buffer->given = arena_alloc(&trial->arena, buffer->bytes, 1);
  return gpu_copy(COPY_TO_HOST, buffer->given, lowest, buffer->bytes, NULL);
}

hier_status buffers_gather(Trial *trial) {
  const Program *program = trial->unit->program;
  trial->gpu.ordinal = ANY_GPU;
  trial->buffers = NEW_ARRAY(&trial->arena, Buffer, program->signature_array_count);
  for (int i = 0; i < program->signature_array_count; i++) {
    Buffer *buffer = &trial->buffers[i];
    View *view = &trial->binding.arguments.views[i];
    *buffer = (Buffer){program->arrays.items[i], .offset = trial->set_bytes};
    if (trial->binding.kinds[i] == HIER_HOST_ARRAY)
      gather_from_host(trial, buffer, view);
    else
      TRY(gather_from_device(trial, buffer, view));
    view->data = buffer->given ? buffer->given + buffer->origin : NULL;
    if (buffer->array->role != ARRAY_INPUT)
      buffer->result = arena_alloc(&trial->arena, buffer->bytes, 1);
    trial->set_bytes =
        (size_t)int_round_up((int64_t)(buffer->offset + buffer->bytes), SCRATCH_ALIGNMENT);
  }
  return HIER_OK;
}

View buffers_result(const Trial *trial, const Array *array) {
  View view = trial->binding.arguments.views[array->id];
  view.data = trial->buffers[array->id].result + trial->buffers[array->id].origin;
  return view;
}

static hier_status enter_gpu(Trial *trial) {
  if (trial->kernel->device == HIER_DEVICE_CPU)
    return FAIL(HIER_ERROR_USAGE, "only a GPU can be timed, but the kernel was compiled for the "
                                  "interpreter");
  TRY(gpu_choose(NULL, trial->gpu.ordinal, &trial->gpu));
  TRY(gpu_target(trial->gpu.ordinal, &trial->device));
  TRY(pipeline_target(trial->kernel, trial->device, &trial->target));
  TRY(gpu_enter(&trial->gpu, &trial->was_pushed));
  trial->has_entered = trial->gpu.is_current = true;
  return HIER_OK;
}

static hier_status upload_one(const Trial *trial, const Buffer *buffer) {
  char *place = trial->memory + buffer->offset;
  if (!buffer->bytes) return HIER_OK;
  if (buffer->given) return gpu_copy(COPY_TO_DEVICE, place, buffer->given, buffer->bytes, NULL);
  return gpu_fill(place, reference_poison(buffer->array->type), buffer->bytes);
}

hier_status buffers_upload(Trial *trial, bool defeats_cache) {
  const Program *program = trial->unit->program;
  TRY(enter_gpu(trial));
  int64_t set_bytes = int_max((int64_t)trial->set_bytes, SCRATCH_ALIGNMENT);
  trial->set_bytes = (size_t)set_bytes;
  trial->set_count =
      defeats_cache ? int_max(int_ceil_div(CACHE_TURNOVERS * trial->device->l2_bytes, set_bytes), 1)
                    : 1;
  void *memory = NULL;
  TRY(gpu_allocate((size_t)(trial->set_count * set_bytes), &memory));
  trial->memory = memory;
  for (int i = 0; i < program->signature_array_count; i++)
    TRY(upload_one(trial, &trial->buffers[i]));
  for (int64_t filled = 1; filled < trial->set_count; filled *= 2)
    TRY(gpu_duplicate(trial->memory + filled * set_bytes, trial->memory,
                      (size_t)(int_min(filled, trial->set_count - filled) * set_bytes)));
  const Arguments *given = &trial->binding.arguments;
  trial->on_device.vars =
      arena_copy(&trial->arena, given->vars, (size_t)program->vars.count, sizeof(Scalar));
  trial->on_device.views =
      arena_copy(&trial->arena, given->views, (size_t)program->signature_array_count, sizeof(View));
  buffers_select(trial, 0);
  return HIER_OK;
}

void buffers_select(Trial *trial, int64_t set) {
  for (int i = 0; i < trial->unit->program->signature_array_count; i++) {
    const Buffer *buffer = &trial->buffers[i];
    trial->on_device.views[i].data =
        trial->memory + (size_t)set * trial->set_bytes + buffer->offset + buffer->origin;
  }
}

hier_status buffers_reset(Trial *trial) {
  for (int i = 0; i < trial->unit->program->signature_array_count; i++)
    if (trial->buffers[i].result) TRY(upload_one(trial, &trial->buffers[i]));
  return HIER_OK;
}

hier_status buffers_download(Trial *trial) {
  for (int i = 0; i < trial->unit->program->signature_array_count; i++) {
    const Buffer *buffer = &trial->buffers[i];
    if (buffer->result && buffer->bytes)
      TRY(gpu_copy(COPY_TO_HOST, buffer->result, trial->memory + buffer->offset, buffer->bytes,
                   NULL));
  }
  return HIER_OK;
}
