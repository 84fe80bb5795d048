// Filling a command evaluates its grid, addresses and parameters; issuing it is one driver call.
// A prepared call fills once and issues many times. The body of a loop is filled afresh in each
// iteration, which is safe because the driver copies a launch's parameters before it returns.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/commands.h"

#include <assert.h>
#include <inttypes.h>
#include <stdalign.h>

#include "ir/scalar.h"
#include "runtime/repeat.h"

// On an H100 a launch takes the host 2.7 us, and a graph 1.5 us whatever it holds. Building one
// takes 20 us and 3 us for each node, or 37 us with a conditional node.
enum {
  FEWEST_IN_GRAPH = 2,
  MOST_IN_GRAPH = 1 << 14,  // as each node keeps memory, and costs more to add in a large graph
  ISSUES_BEFORE_GRAPH = 2,  // so a call that is updated for each run builds none
  STEPS_WORTH_A_WHILE = 32, // up to its limit, if a loop runs half of them
};

struct Command {
  const Step *step;
  bool is_skipped;
  union {
    KernelCall launch;
    struct {
      CUdeviceptr to, from;
      size_t bytes;
    } memory;
    struct {
      CommandList body;
      CUgraphExec graph; // of a `while`, for the numbers that were last filled in; or null
    } loop;
  };
};

// ---- Creating ----

// Any but a tensor map.
typedef union {
  uint64_t word;
  Divisor divisor;
} Parameter;

static void *new_tensor_map(Arena *arena) {
  const size_t alignment = alignof(CUtensorMap);
  char *room = arena_alloc(arena, sizeof(CUtensorMap) + alignment, 1);
  return room + (alignment - (uintptr_t)room % alignment);
}

static void **new_parameters(Arena *arena, const Launch *launch) {
  void **parameters = NEW_ARRAY(arena, void *, launch->arguments.count);
  Parameter *room = NEW_ARRAY(arena, Parameter, launch->arguments.count);
  for (int i = 0; i < launch->arguments.count; i++) {
    bool is_map = launch->arguments.items[i].kind == ARGUMENT_TENSOR_MAP;
    parameters[i] = is_map ? new_tensor_map(arena) : &room[i];
  }
  return parameters;
}

CommandList commands_create(Arena *arena, const StepList *steps) {
  CommandList commands = {NEW_ARRAY(arena, Command, steps->count), steps->count};
  for (int i = 0; i < steps->count; i++) {
    Command *command = &commands.items[i];
    const Step *step = command->step = steps->items[i];
    if (step->kind == STEP_LAUNCH)
      command->launch.parameters = new_parameters(arena, &step->launch);
    if (step->kind == STEP_LOOP) command->loop.body = commands_create(arena, &step->loop.body);
  }
  return commands;
}

// ---- Filling ----

static CUdeviceptr locate(Address address, const CommandInputs *inputs) {
  const Arguments *arguments = inputs->arguments;
  CUdeviceptr base =
      address.array ? driver_address(arguments->views[address.array->id].data) : inputs->scratch;
  return base + (CUdeviceptr)poly_evaluate(address.offset, arguments);
}

// Unless it rounds, the copy engine only moves elements, so their width is all that matters.
static CUtensorMapDataType map_type(const TensorMap *map) {
  if (map->rounds_to_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  switch (type_bytes(map->type)) {
  case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

static CUtensorMapSwizzle map_swizzle(int bytes) {
  switch (bytes) {
  case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
  default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

static hier_status encode_map(const TensorMap *map, const CommandInputs *inputs, CUtensorMap *out) {
  cuuint64_t dims[MAX_TENSOR_MAP_RANK], strides[MAX_TENSOR_MAP_RANK] = {0};
  cuuint32_t box[MAX_TENSOR_MAP_RANK], steps[MAX_TENSOR_MAP_RANK];
  for (int axis = 0; axis < map->rank; axis++) {
    int64_t dim = poly_evaluate(map->dims[axis], inputs->arguments);
    // The driver cannot describe an empty array, and no kernel copies from one.
    if (dim <= 0) return HIER_OK;
    dims[axis] = (cuuint64_t)dim;
    if (axis) strides[axis - 1] = (cuuint64_t)poly_evaluate(map->strides[axis], inputs->arguments);
    box[axis] = (cuuint32_t)map->box[axis];
    steps[axis] = (cuuint32_t)map->steps[axis];
  }
  return DRIVER(TensorMapEncodeTiled, out, map_type(map), (cuuint32_t)map->rank,
                driver_pointer(locate(map->base, inputs)), dims, strides, box, steps,
                CU_TENSOR_MAP_INTERLEAVE_NONE, map_swizzle(map->swizzle_bytes),
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static hier_status fill_parameter(const LaunchArgument *argument, const CommandInputs *inputs,
                                  void *parameter) {
  switch (argument->kind) {
  case ARGUMENT_POINTER: *(CUdeviceptr *)parameter = locate(argument->pointer, inputs); break;
  case ARGUMENT_INDEX: {
    int64_t value = poly_evaluate(argument->index.value, inputs->arguments);
    scalar_store(scalar_from_int(argument->index.type, value), parameter);
    break;
  }
  case ARGUMENT_DIVISOR:
    *(Divisor *)parameter = divisor_create(poly_evaluate(argument->divisor, inputs->arguments));
    break;
  case ARGUMENT_SCALAR: {
    Scalar value = inputs->arguments->vars[argument->scalar->id];
    scalar_store(scalar_cast(value, type_widened(value.type)), parameter);
    break;
  }
  case ARGUMENT_FAULT: *(CUdeviceptr *)parameter = inputs->fault; break;
  case ARGUMENT_TENSOR_MAP: return encode_map(argument->tensor_map, inputs, parameter);
  }
  return HIER_OK;
}

static hier_status fill_launch(Command *command, const CommandInputs *inputs) {
  const Launch *launch = &command->step->launch;
  int64_t grid[3];
  for (int axis = 0; axis < 3; axis++)
    grid[axis] = poly_evaluate(launch->grid[axis], inputs->arguments);
  command->is_skipped = grid[0] <= 0 || grid[1] <= 0 || grid[2] <= 0;
  if (command->is_skipped) return HIER_OK;
  for (int axis = 0; axis < 3; axis++) {
    if (grid[axis] > (axis ? MAX_GRID_YZ : INT32_MAX))
      return FAIL(HIER_ERROR_ARGUMENTS,
                  "these sizes need %" PRId64 " blocks along %c, more than a GPU can launch",
                  grid[axis], "xyz"[axis]);
    command->launch.grid[axis] = (unsigned)grid[axis];
    command->launch.block[axis] = (unsigned)launch->block[axis];
  }
  command->launch.is_dependent = launch->is_dependent;
  command->launch.shared_bytes = (unsigned)launch->shared_bytes;
  command->launch.is_cooperative = launch->is_cooperative;
  command->launch.function = inputs->module->functions[launch->number]->handle;
  for (int i = 0; i < launch->arguments.count; i++)
    TRY(fill_parameter(&launch->arguments.items[i], inputs, command->launch.parameters[i]));
  return HIER_OK;
}

static hier_status fill(Command *command, const CommandInputs *inputs) {
  const Step *step = command->step;
  switch (step->kind) {
  case STEP_LAUNCH: return fill_launch(command, inputs);
  case STEP_ZERO: {
    int64_t bytes = poly_evaluate(step->zero.bytes, inputs->arguments);
    command->is_skipped = bytes <= 0;
    command->memory.to = locate(step->zero.at, inputs);
    command->memory.bytes = (size_t)bytes;
    break;
  }
  case STEP_SET_CONSTANT:
    command->is_skipped = step->constant.bytes <= 0;
    command->memory.from = locate(step->constant.from, inputs);
    command->memory.bytes = (size_t)step->constant.bytes;
    return DRIVER(ModuleGetGlobal, &command->memory.to, NULL,
                  inputs->module->functions[step->constant.reader]->module, step->constant.name);
  case STEP_LOOP: commands_release((CommandList){command, 1}); break;
  }
  return HIER_OK;
}

hier_status commands_fill(CommandList commands, const CommandInputs *inputs) {
  for (int i = 0; i < commands.count; i++) TRY(fill(&commands.items[i], inputs));
  return HIER_OK;
}

void commands_release(CommandList commands) {
  for (int i = 0; i < commands.count; i++) {
    Command *command = &commands.items[i];
    if (command->step->kind != STEP_LOOP) continue;
    if (command->loop.graph) driver()->GraphExecDestroy(command->loop.graph);
    command->loop.graph = NULL;
    commands_release(command->loop.body);
  }
}

// ---- Issuing ----

static hier_status issue_all(CommandList commands, const CommandInputs *inputs, Queue *queue);

typedef struct {
  CommandList body;
  const CommandInputs *inputs;
  const Var *var;
  int64_t start, end;
} Iterations;

static hier_status issue_iterations(Queue *queue, const void *context) {
  const Iterations *loop = context;
  for (int64_t at = loop->start; at < loop->end; at++) {
    loop->inputs->arguments->vars[loop->var->id] = (Scalar){.type = TYPE_I64, .i = at};
    TRY(commands_fill(loop->body, loop->inputs));
    TRY(issue_all(loop->body, loop->inputs, queue));
  }
  return HIER_OK;
}

static hier_status issue_loop(Command *command, const CommandInputs *inputs, Queue *queue) {
  const Step *step = command->step;
  int64_t start = poly_evaluate(step->loop.start, inputs->arguments);
  int64_t end = poly_evaluate(step->loop.end, inputs->arguments);
  Iterations iterations = {command->loop.body, inputs, step->loop.var, start, end};
  bool is_long = ((double)end - (double)start) * command->loop.body.count > STEPS_WORTH_A_WHILE;
  if (step->loop.progress.offset && inputs->loop_tester && is_long) {
    iterations.end = start + LOOP_PERIOD;
    const Repetition repetition = {inputs->loop_tester, locate(step->loop.progress, inputs),
                                   issue_iterations, &iterations};
    return repeat_on(queue, &repetition, &command->loop.graph);
  }
  return issue_iterations(queue, &iterations);
}

static hier_status issue(Command *command, const CommandInputs *inputs, Queue *queue) {
  switch (command->step->kind) {
  case STEP_LAUNCH: return queue_launch(queue, &command->launch);
  case STEP_ZERO: return queue_zero(queue, command->memory.to, command->memory.bytes);
  case STEP_SET_CONSTANT:
    return queue_copy(queue, command->memory.to, command->memory.from, command->memory.bytes);
  case STEP_LOOP: return issue_loop(command, inputs, queue);
  }
  assert(!"a step of no kind");
  return HIER_OK;
}

static hier_status issue_all(CommandList commands, const CommandInputs *inputs, Queue *queue) {
  for (int i = 0; i < commands.count; i++)
    if (!commands.items[i].is_skipped) TRY(issue(&commands.items[i], inputs, queue));
  return HIER_OK;
}

hier_status commands_issue(CommandList commands, const CommandInputs *inputs, CUstream stream) {
  return issue_all(commands, inputs, &(Queue){.stream = stream});
}

// ---- Replaying ----

static hier_status issue_filled(Queue *queue, const void *context) {
  const Iterations *whole = context;
  return issue_all(whole->body, whole->inputs, queue);
}

// A graph runs in the context that it was made in, whatever part of the GPU the stream has.
static bool is_of_current_context(CUstream stream) {
  CUcontext own = NULL, current = NULL;
  return gpu_stream_is_default(stream) ||
         (driver()->StreamGetCtx(stream, &own) == CUDA_SUCCESS &&
          driver()->CtxGetCurrent(&current) == CUDA_SUCCESS && own == current);
}

hier_status commands_replay(CommandList commands, const CommandInputs *inputs, Replay *replay,
                            CUstream stream) {
  Queue queue = {.stream = stream};
  if (replay->count >= FEWEST_IN_GRAPH && replay->count <= MOST_IN_GRAPH &&
      replay->issues >= ISSUES_BEFORE_GRAPH && is_of_current_context(stream)) {
    // If there is no room for the graph, the commands do as well.
    if (!replay->was_tried)
      (void)queue_instantiate(issue_filled, &(Iterations){commands, .inputs = inputs},
                              &replay->graph);
    replay->was_tried = true;
    if (replay->graph) return queue_replay(&queue, replay->graph);
  }
  TRY(issue_all(commands, inputs, &queue));
  replay->issues++;
  // Beside a `while` that the GPU repeats, there is little left to gain.
  replay->count = queue.has_replayed ? 0 : queue.count;
  return HIER_OK;
}

void replay_release(Replay *replay) {
  if (replay->graph) driver()->GraphExecDestroy(replay->graph);
  *replay = (Replay){0};
}

#endif
