// Packing: a launch of its own copies an operand into scratch, in the form that an engine wants.
//
// A copy touches each element once, while the product reads it again for every tile of the other
// side. So where that side is long, one cure serves for rows that are misaligned, a layout that the
// copy engines cannot follow, and a prologue: the copy is aligned, transposed and already computed.
#include "plan/skeleton/contract/contraction.h"

#include <assert.h>

#include "base/integer.h"
#include "plan/choose/cost.h"

// ---- Plain reads ----

static const Term *before_widening(const Term *term) {
  while (term->kind == TERM_CAST) {
    Type from = term->operands.items[0]->type;
    if (term->type != type_widened(from) && !(from == TYPE_I32 && term->type == TYPE_I64)) break;
    term = term->operands.items[0];
  }
  return term;
}

// Whether its condition reads just the subscript that it looks up: `At[i] >= 0 ? X[At[i], k] : 0`.
static bool tests_own_lookup(const Term *term) {
  if (!term_applies(term, OP_SELECT) || !term_is_safe(term->operands.items[0])) return false;
  const Term *bind = before_widening(term->operands.items[1]);
  TermList reads = term_find(term->operands.items[0], TERM_READ);
  return bind->kind == TERM_BIND && reads.count == 1 &&
         term_contains(bind->operands.items[1], reads.items[0]);
}

// A check that fails gives zero, as a guard does.
static const Term *guard_of(const Term *term) {
  const Term *condition = term->operands.count ? term->operands.items[0] : NULL;
  if (!condition || (condition->has_read && !tests_own_lookup(term))) return NULL;
  if (term->kind == TERM_CHECK)
    return term_check(term->site, condition, term_int(term->terms, TYPE_BOOL, true));
  bool is_guarded = term_applies(term, OP_SELECT) && term_is_constant(term->operands.items[2], 0);
  return is_guarded ? condition : NULL;
}

void operand_find_read(Operand *operand) {
  const Term *term = before_widening(operand->term), *guard = NULL;
  RangeList lookups = {0};
  for (;;) {
    const Term *const *parts = term->operands.items, *condition = guard_of(term);
    if (condition)
      guard = guard ? term_binary(OP_AND, guard, condition) : condition;
    else if (term->kind == TERM_BIND && term->bound.count && !parts[1]->has_check &&
             term_is_safe(parts[1]))
      LIST_PUSH(term_arena(term), &lookups, (Range){term->bound.items[0], parts[1], NULL});
    else
      break;
    term = before_widening(parts[condition != NULL]);
  }
  bool is_read = term->kind == TERM_READ && term->type == operand->type &&
                 (lookups.count || !guard || !guard->has_check);
  operand->read = is_read ? term : NULL;
  operand->guard = is_read ? guard : NULL;
  operand->lookups = is_read ? lookups : (RangeList){0};
}

bool operand_looks_up_along(const Operand *operand, const AxisList *axes) {
  for (int i = 0; i < operand->lookups.count; i++)
    for (int n = 0; n < axes->count; n++)
      if (term_uses(operand->lookups.items[i].start, axes->items[n].symbol)) return true;
  return false;
}

// Whether a whole tile of it has the same lookups, which pick among an array's matrices.
static bool picks_matrix(const Contraction *c, const Operand *operand) {
  return operand->lookups.count && !operand_looks_up_along(operand, &c->axes[operand->side]) &&
         !operand_looks_up_along(operand, &c->axes[ROLE_REDUCED]);
}

const Symbol *operand_contiguous_index(const Contraction *c, const Operand *operand, Role role) {
  return read_contiguous_index(term_main_read(operand->term), &c->axes[role]);
}

const Axis *contraction_best_step(const Contraction *c) {
  enum { LONG_ENOUGH = 32 };
  const Axis *best = NULL;
  int64_t best_score = -1;
  for (int i = 0; i < c->axes[ROLE_REDUCED].count; i++) {
    const Axis *axis = &c->axes[ROLE_REDUCED].items[i];
    int64_t score = int_min(contraction_extent(c, axis->extent, ROLE_REDUCED), LONG_ENOUGH) * 4;
    // A box cannot end where an index does that is shifted from one batch to the next.
    if (indices_share_subscript(c->body, axis->symbol, &c->axes[ROLE_BATCH])) score /= 3;
    for (int j = 0; j < c->operands.count; j++)
      score += operand_contiguous_index(c, &c->operands.items[j], ROLE_REDUCED) == axis->symbol;
    if (score < best_score) continue;
    best = axis;
    best_score = score;
  }
  return best;
}

// ---- Whether to pack ----

AxisList contraction_used_axes(const Contraction *c, const Term *term) {
  static const Role OUTERMOST_FIRST[] = {ROLE_BATCH, ROLE_ROW, ROLE_COLUMN, ROLE_REDUCED};
  AxisList axes = {0};
  for (int i = 0; i < COUNT_OF(OUTERMOST_FIRST); i++) {
    const AxisList *role = &c->axes[OUTERMOST_FIRST[i]];
    for (int j = 0; j < role->count; j++)
      if (term_uses(term, role->items[j].symbol)) LIST_PUSH(c->plan->arena, &axes, role->items[j]);
  }
  return axes;
}

static int indices_in(const Poly *subscript) {
  int count = 0;
  for (int i = 0; i < subscript->symbols.count; i++)
    count += !symbol_is_host(subscript->symbols.items[i]);
  return count;
}

bool term_has_window(const Term *term) {
  const Term *read = term_main_read(term);
  for (int d = 0; read && d < read->read.tensor->rank; d++)
    if (indices_in(read->read.subscripts[d]) > 1) return true;
  return false;
}

static bool has_many_products(const Contraction *c) {
  double products = 1;
  for (int role = 0; role < ROLE_COUNT; role++)
    products *= (double)contraction_points(c, (Role)role);
  return products >= MEASURED.contract.packed_products;
}

bool contraction_is_large(const Contraction *c) {
  return knobs_get(c->pinned, KNOB_UNIT, NULL, UNIT_SIMT) != UNIT_SIMT || has_many_products(c);
}

// Whether neighbouring results share what they read, which they do not if the stride is as large as
// the number of taps.
static bool has_overlapping_windows(const Contraction *c, const Operand *operand) {
  const Term *read = term_main_read(operand->term);
  const AxisList *side = &c->axes[operand->side], *reduced = &c->axes[ROLE_REDUCED];
  for (int d = 0; read && d < read->read.tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    if (indices_in(subscript) < 2) continue;
    int64_t stride = 0, taps = INT64_MAX;
    for (int i = 0; i < side->count; i++) {
      const Poly *step = poly_coefficient(subscript, side->items[i].symbol);
      if (step && poly_uses(subscript, side->items[i].symbol)) poly_is_int(step, &stride);
    }
    for (int i = 0; i < reduced->count; i++)
      if (poly_uses(subscript, reduced->items[i].symbol))
        poly_is_int(reduced->items[i].extent, &taps);
    if (indices_in(subscript) > 2 || taps > stride) return true;
  }
  return false;
}

bool operand_is_worth_packing(const Contraction *c, const Operand *operand) {
  double uses = (double)contraction_points(c, other_side(operand->side));
  for (int i = 0; i < c->axes[ROLE_BATCH].count; i++) {
    const Axis *axis = &c->axes[ROLE_BATCH].items[i];
    if (!term_uses(operand->term, axis->symbol))
      uses *= (double)contraction_extent(c, axis->extent, ROLE_BATCH);
  }
  bool is_interleaved = operand_contiguous_index(c, operand, ROLE_BATCH) != NULL;
  return (has_overlapping_windows(c, operand) || picks_matrix(c, operand) || is_interleaved ||
          uses > MEASURED.contract.packed_reuse) &&
         has_many_products(c);
}

static bool is_affine(const Term *read) {
  for (int i = 0; i < read->symbols.count; i++)
    if (!symbol_is_host(read->symbols.items[i]) && !access_step(read, read->symbols.items[i]))
      return false;
  return true;
}

// A window is not unrolled, unless a copy of its array would not serve and the unrolled one is
// small beside the results, as a filter with phases is.
static bool packs_as_array(const Contraction *c, const Operand *operand) {
  if (operand->lookups.count) return picks_matrix(c, operand);
  if (!term_has_window(operand->term)) return false;
  const Term *read = operand->read;
  Role other = operand->side == ROLE_ROW ? ROLE_COLUMN : ROLE_ROW;
  bool has_taps = false;
  for (int i = 0; i < c->axes[ROLE_REDUCED].count; i++) {
    const Symbol *tap = c->axes[ROLE_REDUCED].items[i].symbol;
    has_taps |= indices_share_subscript(operand->term, tap, &c->axes[operand->side]) ||
                indices_share_subscript(operand->term, tap, &c->axes[ROLE_BATCH]);
  }
  if (!has_taps && read && is_affine(read)) return false;
  return (read && is_affine(read) && window_matches_guard(read, operand->guard)) ||
         MEASURED.contract.unrolled_growth * contraction_points(c, ROLE_REDUCED) >
             contraction_points(c, other);
}

bool operand_would_swell(const Contraction *c, const Operand *operand) {
  enum { HARMLESS_POINTS = 1 << 26 };
  const Term *read = term_main_read(operand->term);
  AxisList axes = contraction_used_axes(c, operand->term);
  bool has_new_axis = !read;
  for (int i = 0; read && i < axes.count; i++)
    has_new_axis |= !term_uses(read, axes.items[i].symbol);
  return has_new_axis &&
         !class_at_most(&c->plan->class, axes_points(c->plan->algebra, &axes), HARMLESS_POINTS);
}

bool operand_can_pack(const Contraction *c, const Operand *operand, const Symbol *index) {
  if (c->visited.end) return false;
  if (packs_as_array(c, operand))
    return operand->read && access_dimension(operand->read, index) >= 0 &&
           operand->read->read.tensor->rank < MAX_RANK;
  AxisList axes = contraction_used_axes(c, operand->term);
  for (int i = 0; i < axes.count; i++)
    if (!poly_is_steady(axes.items[i].extent)) return false;
  return axes.count < MAX_RANK;
}

// ---- Packing ----

// A copy being described: its value at each point of `axes`, and where the product reads it.
typedef struct {
  AxisList axes;
  PolyList subscripts;
  const Term *value;
} Copy;

static void copy_add(Arena *arena, Copy *copy, Axis axis, const Poly *subscript) {
  LIST_PUSH(arena, &copy->axes, axis);
  LIST_PUSH(arena, &copy->subscripts, subscript);
}

// Gives the indices that no tile runs along one dimension, and returns the others.
static AxisList merge_untiled(const Contraction *c, Copy *copy, AxisList axes,
                              const Symbol *index) {
  Arena *arena = c->plan->arena;
  AxisList tiled = {0}, untiled = {0};
  const Symbol *step = contraction_best_step(c)->symbol;
  for (int i = 0; i < axes.count; i++) {
    Axis axis = axes.items[i];
    bool is_tiled = axis.symbol == index || axis.symbol == step ||
                    axes_find(&c->axes[ROLE_ROW], axis.symbol) ||
                    axes_find(&c->axes[ROLE_COLUMN], axis.symbol);
    AxisList *side = is_tiled ? &tiled : &untiled;
    LIST_PUSH(arena, side, axis);
  }
  if (untiled.count < 2) return axes;
  Table parts = {.arena = arena};
  copy_add(arena, copy, axes_merge(&untiled, &parts), axes_number(c->plan->algebra, &untiled));
  copy->value = term_substitute(copy->value, &parts);
  return tiled;
}

// The operand itself, at every point of its indices. They keep the order that the array has.
static Copy copy_of_operand(const Contraction *c, const Operand *operand, const Symbol *index) {
  Arena *arena = c->plan->arena;
  AxisList axes = contraction_used_axes(c, operand->term);
  const Term *read = term_main_read(operand->term);
  Copy copy = {.value = operand->term};
  if (axes.count >= MAX_TENSOR_MAP_RANK) axes = merge_untiled(c, &copy, axes, index);
  for (int distance = UNUSED_INDEX; distance >= 0; distance--)
    for (int i = 0; i < axes.count; i++)
      if (axes.items[i].symbol != index && read_distance(read, axes.items[i].symbol) == distance)
        copy_add(arena, &copy, axes.items[i], axes.items[i].symbol->poly);
  copy_add(arena, &copy, *axes_find(&axes, index), index->poly);
  return copy;
}

// The whole array that the operand reads, with one dimension moved last.
static Copy copy_of_array(const Contraction *c, const Term *read, const Symbol *index) {
  Arena *arena = c->plan->arena;
  Tensor *tensor = read->read.tensor;
  int last = access_dimension(read, index);
  const Poly *own[MAX_RANK];
  Copy copy = {0};
  for (int i = 0; i < tensor->rank; i++) {
    int d = i == tensor->rank - 1 ? last : i + (i >= last);
    Axis axis = axis_create(text_format(arena, "d%d", d), tensor->dims[d]);
    own[d] = axis.symbol->poly;
    copy_add(arena, &copy, axis, read->read.subscripts[d]);
  }
  copy.value = term_read(c->plan->terms, tensor, own);
  return copy;
}

// Lengthens the rows with zeros: to whole cache lines, or if that would waste much, to whole runs.
static void pad_rows(const Contraction *c, Copy *copy, Type type) {
  enum { LINE = 128, RUN = 16, LONG_ROW = 256 };
  Terms *terms = c->plan->terms;
  assert(copy->axes.count > 0);
  Axis *last = &copy->axes.items[copy->axes.count - 1];
  // Emulation always copies, so asking about an open length would cost it many compilations.
  bool asks = !operands_are_emulated(&c->operands) || poly_is_int(last->extent, &(int64_t){0});
  bool is_short = class_at_most(&c->plan->class, last->extent, asks ? LONG_ROW : LONG_ROW / 2);
  int multiple = (is_short ? RUN : LINE) / type_bytes(type);
  if ((asks || is_short) && class_require_multiple(&c->plan->class, last->extent, multiple)) return;
  Axis padded = axis_create(last->symbol->name,
                            poly_mul_int(poly_ceil_div_int(last->extent, multiple), multiple));
  copy->value = term_select(term_less(terms, padded.symbol->poly, last->extent),
                            term_replace_symbol(copy->value, last->symbol, padded.symbol->poly),
                            term_int(terms, copy->value->type, 0));
  *last = padded;
}

static const Term *rounded_to_bf16(const Term *x) {
  return term_cast(term_cast(x, TYPE_BF16), TYPE_F32);
}

// Each piece is what the ones before it leave over, rounded. The caller rounds the last.
static const Term *piece_of(const Term *x, Axis piece, int pieces) {
  Terms *terms = x->terms;
  const Term *scale = term_int(terms, TYPE_F32, INT64_C(1) << PIECE_SHIFT);
  const Term *rest = term_binary(OP_MUL, term_cast(x, TYPE_F32), scale), *value = rest;
  for (int n = 1; n < pieces; n++) {
    rest = term_binary(OP_SUB, rest, rounded_to_bf16(rest));
    const Poly *number = poly_int(piece.extent->algebra, n);
    value = term_select(term_less(terms, piece.symbol->poly, number), value, rest);
  }
  return value;
}

// The pieces of a row lie together, so that the row is read from memory only once.
static void split_into_pieces(const Contraction *c, Copy *copy, Operand *operand) {
  Axis piece = axis_create("piece", poly_int(c->plan->algebra, operand->pieces));
  int last = copy->axes.count - 1;
  Axis row = copy->axes.items[last];
  const Poly *subscript = copy->subscripts.items[last];
  copy->axes.items[last] = piece;
  copy->subscripts.items[last] = piece.symbol->poly;
  copy_add(c->plan->arena, copy, row, subscript);
  copy->value = piece_of(copy->value, piece, operand->pieces);
  operand->piece = piece.symbol;
}

void operand_pack(Contraction *c, Operand *operand, const Symbol *index, bool splits) {
  Plan *plan = c->plan;
  bool is_array = packs_as_array(c, operand);
  Copy copy =
      is_array ? copy_of_array(c, operand->read, index) : copy_of_operand(c, operand, index);
  if (splits) operand->type = TYPE_BF16;
  pad_rows(c, &copy, operand->type);
  const Term *whole = copy.value;
  if (splits) split_into_pieces(c, &copy, operand);

  const char *name =
      text_format(plan->arena, "%s_packed", operand->name ? operand->name : "operand");
  const Term *place = group_add_buffer(plan, c->group, name, operand->type, &copy.axes);
  Tensor *tensor = place->read.tensor;
  Task *task = NEW(plan->arena, Task);
  *task = (Task){.name = tensor->name, .ordinal = 1, .span = c->task->span, .axes = copy.axes};
  task->effect = term_store(place, term_cast(copy.value, operand->type));
  LIST_PUSH(plan->arena, &c->preparations, task);
  contraction_test_in_copy(c, operand->term, whole, task);

  operand->read = term_read(plan->terms, tensor, copy.subscripts.items);
  operand->has_zero_padding = true;
  if (!is_array) operand->guard = NULL;
  if (!is_array) operand->lookups = (RangeList){0};
  Type type = operand->term->type;
  operand->term = term_cast(operand->read, type);
  if (operand->guard)
    operand->term = term_select(operand->guard, operand->term, term_int(plan->terms, type, 0));
  for (int i = operand->lookups.count - 1; i >= 0; i--)
    operand->term =
        term_bind(operand->lookups.items[i].symbol, operand->lookups.items[i].start, operand->term);
}
