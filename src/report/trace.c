// A warp runs in lockstep, with a mask of the lanes that are active. A long loop is sampled by its
// first trips, each standing for its share of the rest. Nothing is known of what arrays hold: both
// sides of a condition on data are followed, and an address made from data has no cost.
#include "report/trace.h"

#include <string.h>

#include "base/integer.h"
#include "codegen/kernel/walk.h"

enum {
  SAMPLED_TRIPS = 4,     // enough to go round the stages of a pipeline
  MAX_WHOLE_TRIPS = 256, // of an unrolled loop
  MAX_REQUESTS = 20000,  // traced for one kernel; past this, one trip stands for a whole loop
  MATRIX_ROW_BYTES = 16, // that each lane points to in a matrix load
  MAX_PENDING = 256,     // requests that are considered for joining at once
  ASSUMED_TRIPS = 8,     // of a loop whose bounds are data
};

typedef struct {
  int64_t lanes[WARP_SIZE];
  bool is_unknown;
} Lanes;

// Requests of one kind for words of one shared array, which ptxas may join.
typedef struct {
  const Memory *memory;
  TrafficKind kind;
  LIST(WarpRequest) requests;
} Pending;

typedef struct {
  Arena *arena;
  const Arguments *arguments;
  Table values;  // Lanes, by symbol
  Table touches; // whether a loop touches memory
  TrafficList traffic;
  LIST(Pending) pending;
  LaneMask active, returned;
  double weight; // how many requests each one traced here stands for
  int requests;
  int warp;
} Tracer;

// ---- Indices and conditions ----

static Lanes *lanes_of(Tracer *tracer, const Symbol *symbol) {
  Lanes *lanes = table_get_pointer(&tracer->values, symbol);
  if (lanes) return lanes;
  table_put_pointer(&tracer->values, symbol, lanes = NEW(tracer->arena, Lanes));
  int64_t value = symbol_is_host(symbol) ? poly_evaluate(symbol->poly, tracer->arguments) : 0;
  for (int lane = 0; lane < WARP_SIZE; lane++) lanes->lanes[lane] = value;
  return lanes;
}

static Lanes evaluate(Tracer *tracer, const Poly *poly);

static Lanes evaluate_atom(Tracer *tracer, const Atom *atom) {
  if (atom->kind == ATOM_SYMBOL) return *lanes_of(tracer, atom->symbol);
  Lanes result = evaluate(tracer, atom->left), right = evaluate(tracer, atom->right);
  for (int lane = 0; lane < WARP_SIZE; lane++)
    result.lanes[lane] = atom_value(atom->kind, result.lanes[lane], right.lanes[lane]);
  result.is_unknown |= right.is_unknown;
  return result;
}

// It wraps, since idle lanes may hold anything.
static Lanes evaluate(Tracer *tracer, const Poly *poly) {
  Lanes sum = {.is_unknown = poly_overflowed(poly)};
  for (int lane = 0; lane < WARP_SIZE; lane++) sum.lanes[lane] = poly->constant;
  for (int i = 0; i < poly->count && !sum.is_unknown; i++) {
    const Monomial *term = &poly->monomials[i];
    uint64_t products[WARP_SIZE];
    for (int lane = 0; lane < WARP_SIZE; lane++) products[lane] = (uint64_t)term->coefficient;
    for (int k = 0; k < term->degree; k++) {
      Lanes factor = evaluate_atom(tracer, term->atoms[k]);
      sum.is_unknown |= factor.is_unknown;
      for (int lane = 0; lane < WARP_SIZE; lane++) products[lane] *= (uint64_t)factor.lanes[lane];
    }
    for (int lane = 0; lane < WARP_SIZE; lane++)
      sum.lanes[lane] = (int64_t)((uint64_t)sum.lanes[lane] + products[lane]);
  }
  return sum;
}

static bool evaluate_value(Tracer *tracer, const Value *value, Lanes *result) {
  if (value->kind == VALUE_INDEX) *result = evaluate(tracer, value->index);
  for (int lane = 0; value->kind == VALUE_CONSTANT && lane < WARP_SIZE; lane++)
    result->lanes[lane] = value->constant.i;
  return (value->kind == VALUE_INDEX || value->kind == VALUE_CONSTANT) && value->type == TYPE_I64 &&
         !result->is_unknown;
}

static bool compare(Op op, int64_t a, int64_t b) {
  if (op == OP_EQUAL || op == OP_NOT_EQUAL) return (a == b) == (op == OP_EQUAL);
  if (op == OP_LESS || op == OP_GREATER_EQUAL) return (a < b) == (op == OP_LESS);
  return (a > b) == (op == OP_GREATER);
}

// The lanes in which a condition may have the value `wanted`.
static LaneMask may_be(Tracer *tracer, const Value *condition, bool wanted) {
  if (condition->kind == VALUE_CONSTANT)
    return (condition->constant.i != 0) == wanted ? UINT32_MAX : 0;
  if (condition->kind == VALUE_ELEMENT && condition->element.memory->definition)
    return may_be(tracer, condition->element.memory->definition, wanted);
  if (condition->kind != VALUE_APPLY) return UINT32_MAX;
  const Value *const *operands = condition->operands.items;
  if (condition->op == OP_NOT) return may_be(tracer, operands[0], !wanted);
  if (condition->op == OP_AND || condition->op == OP_OR) {
    LaneMask a = may_be(tracer, operands[0], wanted), b = may_be(tracer, operands[1], wanted);
    return (condition->op == OP_AND) == wanted ? a & b : a | b;
  }
  Lanes a = {0}, b = {0};
  if (op_info(condition->op)->class != OP_CLASS_COMPARE ||
      !evaluate_value(tracer, operands[0], &a) || !evaluate_value(tracer, operands[1], &b))
    return UINT32_MAX;
  LaneMask lanes = 0;
  for (int lane = 0; lane < WARP_SIZE; lane++)
    lanes |= (LaneMask)(compare(condition->op, a.lanes[lane], b.lanes[lane]) == wanted) << lane;
  return lanes;
}

// ---- Accesses ----

static Traffic *find_traffic(Tracer *tracer, Traffic key) {
  for (int i = 0; i < tracer->traffic.count; i++) {
    Traffic *known = tracer->traffic.items[i];
    if (known->memory == key.memory && known->kind == key.kind && known->bytes == key.bytes &&
        known->needs_data == key.needs_data && known->is_bulk == key.is_bulk)
      return known;
  }
  Traffic *traffic = arena_copy(tracer->arena, &key, 1, sizeof key);
  LIST_PUSH(tracer->arena, &tracer->traffic, traffic);
  return traffic;
}

// Global addresses count from the start of the array, which is taken to begin a sector.
static bool locate(Tracer *tracer, const Value *element, WarpRequest *request) {
  const Memory *memory = element->element.memory;
  const PolyList *indices = &element->element.indices;
  const Poly *offset = indices->count ? indices->items[0] : NULL;
  for (int axis = 1; offset && axis < memory->rank; axis++) {
    offset = poly_mul(offset, memory->dims[axis]);
    if (axis < indices->count) offset = poly_add(offset, indices->items[axis]);
  }
  Lanes lanes = offset ? evaluate(tracer, offset) : (Lanes){0};
  for (int lane = 0; lane < WARP_SIZE; lane++)
    request->addresses[lane] =
        memory->shared_offset +
        int_clamp(lanes.lanes[lane], -INT64_MAX / 16, INT64_MAX / 16) * type_bytes(memory->type);
  return !lanes.is_unknown;
}

static void count_request(Tracer *tracer, const Memory *memory, TrafficKind kind,
                          const WarpRequest *request) {
  Traffic *traffic = find_traffic(tracer, (Traffic){memory, kind, .bytes = request->bytes});
  WarpCost cost = memory->space == SPACE_GLOBAL   ? warp_sectors(request)
                  : memory->space == SPACE_SHARED ? warp_bank_passes(request, kind == TRAFFIC_LOAD)
                                                  : warp_constant_passes(request);
  traffic->requests += tracer->weight;
  traffic->cost += tracer->weight * cost.actual;
  traffic->least_cost += tracer->weight * cost.least;
  double weight = tracer->weight * __builtin_popcount(request->lanes);
  if (weight <= traffic->example_weight) return;
  traffic->example = *request;
  traffic->example_weight = weight;
}

// Ends a stretch of code within which requests may be joined.
static void count_pending(Tracer *tracer) {
  for (int i = 0; i < tracer->pending.count; i++) {
    Pending *pending = &tracer->pending.items[i];
    WarpRequest *requests = pending->requests.items;
    int count = warp_join(requests, pending->requests.count, pending->kind == TRAFFIC_LOAD);
    for (int k = 0; k < count; k++)
      count_request(tracer, pending->memory, pending->kind, &requests[k]);
    pending->requests.count = 0;
  }
}

static void defer(Tracer *tracer, const Memory *memory, TrafficKind kind,
                  const WarpRequest *request) {
  int at = 0;
  while (at < tracer->pending.count && tracer->pending.items[at].memory != memory) at++;
  if (at == tracer->pending.count)
    LIST_PUSH(tracer->arena, &tracer->pending, (Pending){memory, .kind = kind});
  Pending *pending = &tracer->pending.items[at];
  if (pending->kind != kind || pending->requests.count == MAX_PENDING) count_pending(tracer);
  pending->kind = kind;
  // Its row takes its place now, so that rows come in the order of the code.
  find_traffic(tracer, (Traffic){memory, kind, .bytes = request->bytes});
  LIST_PUSH(tracer->arena, &pending->requests, *request);
}

static void record(Tracer *tracer, const Value *element, TrafficKind kind, int bytes) {
  const Memory *memory = element->element.memory;
  WarpRequest request = {.lanes = tracer->active & ~tracer->returned, .bytes = bytes};
  if (memory->space == SPACE_REGISTER || !request.lanes) return;
  tracer->requests++;
  // An address belongs to a helper's own instruction, which ptxas leaves as it is.
  bool may_join = memory->space == SPACE_SHARED && bytes == BANK_BYTES && kind != TRAFFIC_ATOMIC &&
                  element->kind == VALUE_ELEMENT;
  if (!locate(tracer, element, &request))
    find_traffic(tracer, (Traffic){memory, kind, bytes, .needs_data = true})->requests +=
        tracer->weight;
  else if (may_join)
    defer(tracer, memory, kind, &request);
  else
    count_request(tracer, memory, kind, &request);
}

// A tile that the hardware moves between global memory and the call's first shared array.
static void record_box(Tracer *tracer, const Value *call, TrafficKind kind) {
  Traffic key = {.kind = kind, .is_bulk = true};
  for (int i = 0; i < call->operands.count; i++) {
    const Value *argument = call->operands.items[i];
    if (argument->kind == VALUE_ADDRESS && !key.memory) key.memory = argument->element.memory;
    if (argument->kind != VALUE_TENSOR_MAP) continue;
    const TensorMap *map = argument->tensor_map.map;
    key.bytes = type_bytes(map->type);
    for (int axis = 0; axis < map->rank; axis++) key.bytes *= map->box[axis];
  }
  if (key.memory) find_traffic(tracer, key)->requests += tracer->weight;
}

static void trace_value(Tracer *tracer, const Value *value);

static void trace_where(Tracer *tracer, const Value *value, const Value *condition, bool wanted) {
  if (value->kind != VALUE_ELEMENT && !value->operands.count) return;
  LaneMask outer = tracer->active;
  tracer->active &= may_be(tracer, condition, wanted);
  trace_value(tracer, value);
  tracer->active = outer;
}

// The helpers whose addresses are those of an ordinary request by each lane.
static void trace_call(Tracer *tracer, const Value *call) {
  const Value *const *arguments = call->operands.items;
  const char *name = call->call.name;
  int64_t bytes = 0;
  if (strstr(name, "hd_load_box")) record_box(tracer, call, TRAFFIC_STORE);
  if (strstr(name, "hd_store_box")) record_box(tracer, call, TRAFFIC_LOAD);
  if (text_equal(name, "hd_copy_async") &&
      poly_is_int(call->call.template_arguments.items[0], &bytes)) {
    LaneMask outer = tracer->active;
    record(tracer, arguments[0], TRAFFIC_STORE, (int)bytes);
    if (call->operands.count > 2) tracer->active &= may_be(tracer, arguments[2], true);
    record(tracer, arguments[1], TRAFFIC_LOAD, (int)bytes);
    tracer->active = outer;
    return;
  }
  for (int i = 0; i < call->operands.count; i++) {
    const Value *argument = arguments[i];
    if (argument->kind != VALUE_ADDRESS)
      trace_value(tracer, argument);
    else if (strstr(name, "hd_load_matrices"))
      record(tracer, argument, TRAFFIC_LOAD, MATRIX_ROW_BYTES);
  }
}

static void trace_value(Tracer *tracer, const Value *value) {
  if (!value) return;
  const Value *const *operands = value->operands.items;
  if (value->kind == VALUE_CALL) {
    trace_call(tracer, value);
  } else if (value->kind == VALUE_ELEMENT) {
    if (value->element.indices.count == value->element.memory->rank)
      record(tracer, value, TRAFFIC_LOAD, type_bytes(value->type));
  } else if (value->kind == VALUE_APPLY &&
             (value->op == OP_SELECT || value->op == OP_AND || value->op == OP_OR)) {
    trace_value(tracer, operands[0]);
    trace_where(tracer, operands[1], operands[0], value->op != OP_OR);
    if (value->op == OP_SELECT) trace_where(tracer, operands[2], operands[0], false);
  } else {
    for (int i = 0; i < value->operands.count; i++) trace_value(tracer, operands[i]);
  }
}

// ---- Control ----

static void trace_block(Tracer *tracer, const Block *block, LaneMask lanes);

static void note_memory(const Value *value, void *touches) {
  if (value->kind == VALUE_ELEMENT || value->kind == VALUE_ADDRESS)
    *(bool *)touches |= value->element.memory->space != SPACE_REGISTER;
}

static bool touches_memory(Tracer *tracer, const Block *block) {
  bool *touches = table_get_pointer(&tracer->touches, block);
  if (touches) return *touches;
  table_put_pointer(&tracer->touches, block, touches = NEW(tracer->arena, bool));
  walk_block(block, &(Visitor){.value = note_memory, .context = touches});
  return *touches;
}

static void trace_loop(Tracer *tracer, const Instruction *loop) {
  if (!touches_memory(tracer, &loop->loop.body)) return;
  Lanes start = evaluate(tracer, loop->loop.start), step = evaluate(tracer, loop->loop.step);
  Lanes span = evaluate(tracer, poly_sub(loop->loop.end, loop->loop.start));
  int64_t trips[WARP_SIZE] = {0}, most = 0;
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    if (!lane_is_in(tracer->active & ~tracer->returned, lane)) continue;
    trips[lane] = span.is_unknown
                      ? ASSUMED_TRIPS
                      : int_ceil_div(int_max(span.lanes[lane], 0), int_max(step.lanes[lane], 1));
    most = int_max(most, trips[lane]);
  }
  int limit = loop->loop.unroll == UNROLL_FULLY ? MAX_WHOLE_TRIPS : SAMPLED_TRIPS;
  int64_t sampled = int_min(most, tracer->requests < MAX_REQUESTS ? limit : 1);
  bool is_unrolled = loop->loop.unroll != UNROLL_NEVER && sampled == most;
  double outer = tracer->weight;
  Lanes *counter = lanes_of(tracer, loop->loop.counter);
  counter->is_unknown = start.is_unknown;
  for (int64_t trip = 0; trip < sampled; trip++) {
    LaneMask lanes = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
      counter->lanes[lane] =
          trip < trips[lane] && !start.is_unknown ? start.lanes[lane] + trip * step.lanes[lane] : 0;
      lanes |= (LaneMask)(trip < trips[lane]) << lane;
    }
    if (!is_unrolled) count_pending(tracer);
    tracer->weight = outer * (double)most / (double)sampled;
    trace_block(tracer, &loop->loop.body, lanes);
  }
  if (!is_unrolled) count_pending(tracer);
  tracer->weight = outer;
}

static void trace_branch(Tracer *tracer, const Instruction *branch) {
  LaneMask yes = branch->branch.is_rare ? 0 : may_be(tracer, branch->branch.condition, true);
  LaneMask no = may_be(tracer, branch->branch.condition, false), returned = tracer->returned;
  trace_value(tracer, branch->branch.condition);
  trace_block(tracer, &branch->branch.yes, yes);
  trace_block(tracer, &branch->branch.no, no);
  // A lane that only might have returned goes on.
  tracer->returned = returned | (tracer->returned & ~(yes & no));
}

static void trace_move(Tracer *tracer, const Instruction *move) {
  const Value *to = move->move.to, *from = move->move.from;
  if (move->kind == INSTRUCTION_COPY)
    record(tracer, from, TRAFFIC_LOAD, (int)int_min(move->move.count * type_bytes(from->type), 16));
  else
    trace_value(tracer, from);
  record(tracer, to, move->kind == INSTRUCTION_ATOMIC ? TRAFFIC_ATOMIC : TRAFFIC_STORE,
         move->move.count * type_bytes(to->type));
}

// A choice between two indices is known if they are, and each lane's condition is.
static Lanes evaluate_choice(Tracer *tracer, const Value *select) {
  const Value *const *operands = select->operands.items;
  LaneMask yes = may_be(tracer, operands[0], true);
  Lanes chosen = {0}, other = {0};
  chosen.is_unknown = !evaluate_value(tracer, operands[1], &chosen) ||
                      !evaluate_value(tracer, operands[2], &other) ||
                      yes & may_be(tracer, operands[0], false);
  for (int lane = 0; lane < WARP_SIZE; lane++)
    if (!lane_is_in(yes, lane)) chosen.lanes[lane] = other.lanes[lane];
  return chosen;
}

// An index that a helper gives, or that a block shares, is a warp's or a tile's number and not
// data. Any tile stands for the rest, as does any buffer of a ring.
static void trace_index(Tracer *tracer, const Symbol *symbol, const Value *value) {
  trace_value(tracer, value);
  if (symbol->definition) {
    *lanes_of(tracer, symbol) = evaluate(tracer, symbol->definition);
    return;
  }
  while (value->kind == VALUE_CAST) value = value->operands.items[0];
  if (value->kind == VALUE_APPLY && value->op == OP_SELECT) {
    *lanes_of(tracer, symbol) = evaluate_choice(tracer, value);
    return;
  }
  const Memory *memory = value->kind == VALUE_ELEMENT ? value->element.memory : NULL;
  bool is_tile =
      memory && memory->space == SPACE_SHARED && memory_bytes(memory) == type_bytes(memory->type);
  const char *helper = value->kind == VALUE_CALL ? value->call.name : "";
  bool is_warp = text_equal(helper, "hd_warp_index");
  bool is_thread = text_equal(helper, "hd_thread_index");
  Lanes *lanes = lanes_of(tracer, symbol);
  *lanes =
      (Lanes){.is_unknown = !is_tile && !(memory && memory->is_cursor) && !is_warp && !is_thread};
  for (int lane = 0; (is_warp || is_thread) && lane < WARP_SIZE; lane++)
    lanes->lanes[lane] = is_warp ? tracer->warp : tracer->warp * WARP_SIZE + lane;
}

static void trace_instruction(Tracer *tracer, const Instruction *instruction) {
  switch (instruction->kind) {
  case INSTRUCTION_DECLARE: trace_value(tracer, instruction->declare.value); break;
  case INSTRUCTION_INDEX:
    trace_index(tracer, instruction->index.symbol, instruction->index.value);
    break;
  case INSTRUCTION_STORE:
  case INSTRUCTION_COPY:
  case INSTRUCTION_ATOMIC: trace_move(tracer, instruction); break;
  case INSTRUCTION_CALL: trace_value(tracer, instruction->call.call); break;
  case INSTRUCTION_FOR: trace_loop(tracer, instruction); break;
  case INSTRUCTION_IF: trace_branch(tracer, instruction); break;
  case INSTRUCTION_RETURN: tracer->returned |= tracer->active; break;
  case INSTRUCTION_BARRIER: count_pending(tracer); break;
  case INSTRUCTION_FAULT:
  case INSTRUCTION_COMMENT: break;
  }
}

static void trace_block(Tracer *tracer, const Block *block, LaneMask lanes) {
  LaneMask outer = tracer->active;
  tracer->active &= lanes;
  for (int i = 0; i < block->count && tracer->active & ~tracer->returned; i++)
    trace_instruction(tracer, block->items[i]);
  tracer->active = outer;
}

static void trace_warp(Tracer *tracer, const Kernel *kernel, int first_thread) {
  const int *block = kernel->shape.block;
  tracer->active = tracer->returned = 0;
  tracer->warp = first_thread / WARP_SIZE;
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    int rest = first_thread + lane;
    for (int d = 0; d < 3; rest /= block[d++])
      lanes_of(tracer, kernel->thread_index[d])->lanes[lane] = rest % block[d];
    tracer->active |= (LaneMask)!rest << lane;
  }
  trace_block(tracer, &kernel->body, UINT32_MAX);
  count_pending(tracer);
}

TrafficList trace_kernel(Arena *arena, const Kernel *kernel, const Arguments *arguments) {
  // Places in the grid that are unlikely to fall on an edge, whatever its shape.
  static const double places[] = {0.382, 0.707};
  Tracer tracer = {arena, arguments, .values = {.arena = arena}, .touches = {.arena = arena}};
  const int *block = kernel->shape.block;
  for (int i = 0; i < COUNT_OF(places); i++) {
    tracer.weight = 1.0 / COUNT_OF(places);
    for (int d = 0; d < 3; d++) {
      double extent = (double)poly_evaluate(kernel->shape.grid[d], arguments);
      tracer.weight *= extent;
      for (int lane = 0; lane < WARP_SIZE; lane++)
        lanes_of(&tracer, kernel->block_index[d])->lanes[lane] = (int64_t)(places[i] * extent);
    }
    for (int thread = 0; thread < block[0] * block[1] * block[2]; thread += WARP_SIZE)
      trace_warp(&tracer, kernel, thread);
  }
  TrafficList traffic = {0};
  for (int i = 0; i < tracer.traffic.count; i++)
    if (tracer.traffic.items[i]->requests > 0) LIST_PUSH(arena, &traffic, tracer.traffic.items[i]);
  return traffic;
}
