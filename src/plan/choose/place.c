// Placing tensors in scratch memory.
//
// Launches are numbered in order, and a tensor lives from the first that touches it to the last, or
// through the whole of a loop that it is declared outside. Scratch is a row of slots: a tensor
// takes a free one, preferably of its own size, and the slot grows to fit. Where sizes are known,
// the largest tensors choose first, so that a small one does not keep a large one from its slot.
#include <stdlib.h>

#include "plan/passes.h"

// Offsets into a tensor this small fit 32 bits, with room for a tile to hang over its end.
enum { SMALL_TENSOR = 1 << 30 };

typedef struct {
  int first, last;   // launches; `last` is 0 for a tensor that none touches
  const Poly *bytes; // if it needs a slot
  int birth, slot;
} Lifetime;

typedef struct {
  const Poly *bytes;
  LIST(const Lifetime *) tenants;
} Slot;

typedef struct {
  Plan *plan;
  Lifetime *lifetimes; // by Tensor.id
  TensorList by_birth;
  int now;
} Timeline;

// ---- Lifetimes ----

static void touch(Timeline *timeline, const TensorList *tensors, int first) {
  for (int i = 0; i < tensors->count; i++) {
    Lifetime *lifetime = &timeline->lifetimes[tensors->items[i]->id];
    if (!lifetime->last) {
      lifetime->first = first;
      LIST_PUSH(timeline->plan->arena, &timeline->by_birth, tensors->items[i]);
    }
    lifetime->last = timeline->now;
  }
}

static void touch_tasks(Timeline *timeline, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    TensorList tensors = task_tensors(timeline->plan->arena, tasks->items[i]);
    touch(timeline, &tensors, timeline->now);
  }
}

// A group and its helpers count as one launch.
static void touch_group(Timeline *timeline, const Group *group) {
  touch(timeline, &group->scratch, timeline->now);
  touch_tasks(timeline, &group->tasks);
  touch_tasks(timeline, &group->riders);
  for (int i = 0; i < group->before.count; i++) touch_group(timeline, group->before.items[i]);
  for (int i = 0; i < group->after.count; i++) touch_group(timeline, group->after.items[i]);
}

static void follow(Timeline *timeline, const GroupList *groups) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    timeline->now++;
    if (!group->loop) {
      touch_group(timeline, group);
      continue;
    }
    TensorList carried = task_tensors(timeline->plan->arena, group->loop);
    int count = 0;
    for (int n = 0; n < carried.count; n++) {
      const Symbol *home = carried.items[n]->loop;
      if (!home || home->id < group->loop->counter->id) carried.items[count++] = carried.items[n];
    }
    carried.count = count;
    touch(timeline, &carried, timeline->now);
    touch_group(timeline, group);
    follow(timeline, &group->body);
    touch(timeline, &carried, timeline->now);
    touch_group(timeline, group);
  }
}

// ---- Sizes ----

static const Expr *new_expr(Arena *arena, Expr expr) {
  expr.type = TYPE_I64;
  return arena_copy(arena, &expr, 1, sizeof expr);
}

static const Expr *binary_expr(Arena *arena, Op op, const Expr *x, const Expr *y) {
  return new_expr(arena, (Expr){EXPR_APPLY, .apply = {op, {x, y}}});
}

static const Expr *poly_expr(Arena *arena, const Poly *poly);

static const Expr *atom_expr(Arena *arena, const Atom *atom) {
  static const Op OPERATIONS[] = {[ATOM_DIV] = OP_FLOOR_DIV,
                                  [ATOM_MOD] = OP_MOD,
                                  [ATOM_MIN] = OP_MIN,
                                  [ATOM_MAX] = OP_MAX,
                                  [ATOM_XOR] = OP_BIT_XOR};
  if (atom->kind != ATOM_SYMBOL)
    return binary_expr(arena, OPERATIONS[atom->kind], poly_expr(arena, atom->left),
                       poly_expr(arena, atom->right));
  if (atom->symbol->expr) return atom->symbol->expr;
  Expr var = {EXPR_VAR, atom->symbol->var->type, .var = atom->symbol->var};
  const Expr *value = arena_copy(arena, &var, 1, sizeof var);
  return var.type == TYPE_I64 ? value : new_expr(arena, (Expr){EXPR_CAST, .cast = value});
}

static const Expr *int_expr(Arena *arena, int64_t value) {
  return new_expr(arena, (Expr){EXPR_CONSTANT, .constant = {TYPE_I64, .i = value}});
}

static const Expr *poly_expr(Arena *arena, const Poly *poly) {
  const Expr *sum = int_expr(arena, poly->constant);
  for (int i = 0; i < poly->count; i++) {
    const Expr *product = int_expr(arena, poly->monomials[i].coefficient);
    for (int n = 0; n < poly->monomials[i].degree; n++)
      product = binary_expr(arena, OP_MUL, product, atom_expr(arena, poly->monomials[i].atoms[n]));
    sum = binary_expr(arena, OP_ADD, sum, product);
  }
  return sum;
}

// The most that a size reaches in the loops around `loop`, for one that the algebra cannot bound:
// the host finds it by walking them.
static const Poly *peak(Plan *plan, const Poly *size, const VarList *loops) {
  Expr most = {EXPR_REDUCE, .reduce = {MONOID_MAX, *loops, poly_expr(plan->arena, size)}};
  const Expr *expr =
      binary_expr(plan->arena, OP_MAX, new_expr(plan->arena, most), int_expr(plan->arena, 0));
  Symbol symbol = {SYMBOL_DERIVED, "peak", poly_int(plan->algebra, 0), .expr = expr};
  return symbol_create(plan->algebra, symbol)->poly;
}

// The loops around the first launch that touches a tensor, outermost first.
static bool find_loops(Plan *plan, const GroupList *groups, int *now, int launch, VarList *loops) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    if (++*now == launch) return true;
    if (!group->loop) continue;
    LIST_PUSH(plan->arena, loops, group->loop->counter->var);
    if (find_loops(plan, &group->body, now, launch, loops)) return true;
    loops->count--;
  }
  return false;
}

// With the padding of a temporary's rows.
static const Poly *most_elements(Timeline *timeline, const Tensor *tensor) {
  Plan *plan = timeline->plan;
  const Poly *elements = poly_int(plan->algebra, 1);
  for (int d = 0; d < tensor->rank; d++) {
    const Poly *most = poly_steady_bounds(tensor->dims[d]).high;
    if (!most) {
      VarList loops = {0};
      int now = 0;
      find_loops(plan, &plan->groups, &now, timeline->lifetimes[tensor->id].first, &loops);
      most = peak(plan, poly_plain(tensor->dims[d]), &loops);
    }
    if (d == tensor->rank - 1 && !tensor->is_dense && !tensor->array) most = tensor->strides[d - 1];
    elements = poly_mul(elements, poly_max(most, poly_int(plan->algebra, 0)));
  }
  return elements;
}

// How far a signature array's elements lie from its first, if its strides are not negative.
static const Poly *strided_span(Plan *plan, const Tensor *tensor) {
  const Poly *span = poly_int(plan->algebra, 0);
  for (int d = 0; d < tensor->rank; d++) {
    if (!poly_proves_not_negative(tensor->strides[d], NULL)) return NULL;
    span = poly_add(span, poly_mul(tensor->dims[d], tensor->strides[d]));
  }
  return span;
}

static void decide_small(Plan *plan, Tensor *tensor, const Poly *span) {
  tensor->is_small = span && !(plan->switched_off & SWITCH_OFF_NARROW_INDICES) &&
                     class_require_within(&plan->class, span, INT64_MIN, SMALL_TENSOR);
}

// A launcher asks for the scratch of its fast plan at every size. Beyond the limit on what is
// stored only for speed, that plan does not run, and so its share must stop growing.
static const Poly *cap_spare(Plan *plan, const Poly *elements) {
  const Poly *limit = poly_int(plan->algebra, MOST_SPARE_RESULTS);
  bool is_limited =
      plan->class.is_broad && poly_proves_at_most(elements, limit, &plan->class.facts);
  return is_limited ? poly_min(elements, limit) : elements;
}

// ---- Slots ----

typedef LIST(Slot) Slots;
typedef LIST(Lifetime *) Lifetimes;

// The latest tenant is the likeliest to be in the way.
static bool is_free(const Slot *slot, const Lifetime *lifetime) {
  for (int i = slot->tenants.count - 1; i >= 0; i--)
    if (slot->tenants.items[i]->first <= lifetime->last &&
        lifetime->first <= slot->tenants.items[i]->last)
      return false;
  return true;
}

static void take_slot(Plan *plan, Slots *slots, Lifetime *lifetime) {
  int best = -1;
  for (int i = 0; i < slots->count; i++)
    if ((best < 0 || slots->items[i].bytes == lifetime->bytes) &&
        is_free(&slots->items[i], lifetime))
      best = i;
  if (best < 0) {
    best = slots->count;
    LIST_PUSH(plan->arena, slots, (Slot){.bytes = lifetime->bytes});
  }
  Slot *slot = &slots->items[lifetime->slot = best];
  slot->bytes = poly_max(slot->bytes, lifetime->bytes);
  LIST_PUSH(plan->arena, &slot->tenants, lifetime);
}

// Open sizes count as the largest. Equals go in the order of their births.
static int compare_sizes(const void *x, const void *y) {
  const Lifetime *a = *(Lifetime *const *)x, *b = *(Lifetime *const *)y;
  int64_t own = INT64_MAX, other = INT64_MAX;
  poly_is_int(a->bytes, &own);
  poly_is_int(b->bytes, &other);
  return own != other ? (own < other) - (own > other) : a->birth - b->birth;
}

// Decides which tensors are small, and returns the lifetimes of those in scratch.
static Lifetimes measure_tensors(Timeline *timeline) {
  Plan *plan = timeline->plan;
  Lifetimes in_scratch = {0};
  for (int i = 0; i < timeline->by_birth.count; i++) {
    Tensor *tensor = timeline->by_birth.items[i];
    if (tensor->is_local) continue;
    const Poly *elements = most_elements(timeline, tensor);
    decide_small(plan, tensor,
                 tensor->is_dense || !tensor->array ? elements : strided_span(plan, tensor));
    if (tensor->array || tensor->whole) continue;
    Lifetime *lifetime = &timeline->lifetimes[tensor->id];
    lifetime->bytes = poly_mul_int(cap_spare(plan, elements), type_bytes(tensor->type));
    lifetime->birth = i;
    LIST_PUSH(plan->arena, &in_scratch, lifetime);
  }
  return in_scratch;
}

void place_tensors(Plan *plan) {
  Timeline timeline = {.plan = plan,
                       .lifetimes = NEW_ARRAY(plan->arena, Lifetime, plan->tensors.count)};
  follow(&timeline, &plan->groups);
  Lifetimes lifetimes = measure_tensors(&timeline);
  if (lifetimes.count)
    qsort(lifetimes.items, (size_t)lifetimes.count, sizeof(Lifetime *), compare_sizes);
  Slots slots = {0};
  for (int i = 0; i < lifetimes.count; i++) take_slot(plan, &slots, lifetimes.items[i]);
  const Poly **offsets = NEW_ARRAY(plan->arena, const Poly *, slots.count);
  plan->scratch_bytes = poly_int(plan->algebra, 0);
  for (int i = 0; i < slots.count; i++) {
    offsets[i] = plan->scratch_bytes;
    const Poly *units = poly_ceil_div_int(slots.items[i].bytes, SCRATCH_ALIGNMENT);
    plan->scratch_bytes = poly_add(plan->scratch_bytes, poly_mul_int(units, SCRATCH_ALIGNMENT));
  }
  for (int i = 0; i < timeline.by_birth.count; i++) {
    Tensor *tensor = timeline.by_birth.items[i];
    if (tensor->array || tensor->is_local) continue;
    const Poly *slot =
        offsets[timeline.lifetimes[(tensor->whole ? tensor->whole : tensor)->id].slot];
    tensor->scratch_offset = tensor->whole ? poly_add(slot, tensor->slice_offset) : slot;
  }
}
