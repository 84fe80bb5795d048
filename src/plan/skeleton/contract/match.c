// Recognises a contraction by its reuse, whatever its monoid and its inner expression.
//
// Two leaves of the body that each use a free index which the other lacks propose those indices as
// rows and columns. The proposal stands if no array is read along rows, columns and a reduced index
// at once. The operands are then the largest subterms that keep to one side.
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"
#include "plan/analysis/factors.h"

// How many points share an element through subscripts such as `k // 128`.
static double read_sharing(const Term *read) {
  double points = 1;
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    const Atom *atom = subscript->count == 1 ? subscript->monomials[0].atoms[0] : NULL;
    int64_t divisor;
    if (atom && atom->kind == ATOM_DIV && poly_is_int(atom->right, &divisor))
      points *= (double)divisor;
  }
  return points;
}

static bool gives_subscript(const Term *term, const Term *read) {
  TermList binds = term_find(term, TERM_BIND);
  for (int i = 0; i < binds.count; i++)
    if (binds.items[i]->bound.count && term_contains(binds.items[i]->operands.items[1], read))
      return true;
  return false;
}

static const Term *largest_read(const Term *term, bool avoids_subscripts) {
  TermList reads = term_find(term, TERM_READ);
  const Term *main = NULL;
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    int more = main ? read->read.tensor->rank - main->read.tensor->rank : 1;
    if (!more && avoids_subscripts)
      more = gives_subscript(term, main) - gives_subscript(term, read);
    if (more > 0 || (more == 0 && read_sharing(read) < read_sharing(main))) main = read;
  }
  return main;
}

const Term *term_main_read(const Term *term) { return largest_read(term, true); }

TermList term_accesses(const Term *term) {
  TermList accesses = term_find(term, TERM_READ), binds = term_find(term, TERM_BIND);
  for (int i = 0; i < binds.count; i++) LIST_PUSH(term_arena(term), &accesses, binds.items[i]);
  return accesses;
}

int read_distance(const Term *read, const Symbol *index) {
  if (!read || !term_uses(read, index)) return UNUSED_INDEX;
  const Tensor *tensor = read->read.tensor;
  if (access_steps_by(read, index, 1)) return 0;
  int last = tensor->rank - 1;
  while (last > 0 && !poly_uses(read->read.subscripts[last], index)) last--;
  return tensor->rank - last;
}

bool indices_share_subscript(const Term *term, const Symbol *index, const AxisList *others) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    int d = access_dimension(reads.items[i], index);
    for (int n = 0; d >= 0 && n < others->count; n++)
      if (poly_uses(reads.items[i]->read.subscripts[d], others->items[n].symbol)) return true;
  }
  return false;
}

static bool uses_role(const Contraction *c, const Term *term, Role role) {
  for (int i = 0; i < c->axes[role].count; i++)
    if (term_uses(term, c->axes[role].items[i].symbol)) return true;
  return false;
}

// In a sum over all pairs, the reduced indices take the place of the rows.
static bool uses_both_sides(const Contraction *c, const Term *term) {
  return uses_role(c, term, c->axes[ROLE_ROW].count ? ROLE_ROW : ROLE_REDUCED) &&
         uses_role(c, term, ROLE_COLUMN);
}

static Role side_of(const Contraction *c, const Term *term) {
  if (uses_role(c, term, ROLE_ROW)) return ROLE_ROW;
  return uses_role(c, term, ROLE_COLUMN) ? ROLE_COLUMN : ROLE_BATCH;
}

// ---- Roles ----

static void assign_roles(Contraction *c, const Term *left, const Term *right) {
  c->axes[ROLE_ROW] = c->axes[ROLE_COLUMN] = c->axes[ROLE_BATCH] = (AxisList){0};
  for (int i = 0; i < c->task->axes.count; i++) {
    Axis axis = c->task->axes.items[i];
    bool on_left = term_uses(left, axis.symbol), on_right = term_uses(right, axis.symbol);
    Role role = on_left == on_right ? ROLE_BATCH : on_left ? ROLE_ROW : ROLE_COLUMN;
    LIST_PUSH(c->plan->arena, &c->axes[role], axis);
  }
}

// The indices along which the roles reuse every array, or 0 if they do not.
static int reused_indices(const Contraction *c, const TermList *reads) {
  if (!c->axes[ROLE_ROW].count || !c->axes[ROLE_COLUMN].count) return 0;
  for (int i = 0; i < reads->count; i++)
    if (uses_both_sides(c, reads->items[i]) && uses_role(c, reads->items[i], ROLE_REDUCED))
      return 0;
  return c->axes[ROLE_ROW].count + c->axes[ROLE_COLUMN].count;
}

// Pairs are tried among this many leaves, so that a huge body costs no more than a large one.
enum { MOST_LEAVES = 24 };

static TermList leaves_of(const Contraction *c) {
  TermList subterms = term_subterms(c->body), leaves = {0};
  for (int i = 0; i < subterms.count && leaves.count < MOST_LEAVES; i++) {
    const Term *term = subterms.items[i];
    bool is_leaf = term->kind == TERM_READ || term->kind == TERM_INDEX || term->kind == TERM_BIND;
    if (is_leaf) LIST_PUSH(c->plan->arena, &leaves, term);
  }
  return leaves;
}

static bool find_roles(Contraction *c) {
  TermList leaves = leaves_of(c), reads = term_accesses(c->body);
  const Term *left = NULL, *right = NULL;
  int best = 0;
  for (int i = 0; i < leaves.count; i++)
    for (int j = i + 1; j < leaves.count; j++) {
      const Term *x = leaves.items[i], *y = leaves.items[j];
      if (!uses_role(c, x, ROLE_REDUCED) && !uses_role(c, y, ROLE_REDUCED)) continue;
      assign_roles(c, x, y);
      int score = 2 * reused_indices(c, &reads);
      score += score && x->kind != TERM_INDEX && y->kind != TERM_INDEX;
      if (score <= best) continue;
      best = score;
      left = x;
      right = y;
    }
  if (best) assign_roles(c, left, right);
  return best > 0;
}

static int distance_in_result(const Contraction *c, Role role) {
  int nearest = UNUSED_INDEX;
  for (int i = 0; i < c->axes[role].count; i++) {
    int distance = read_distance(task_store(c->task)->store.place, c->axes[role].items[i].symbol);
    nearest = (int)int_min(nearest, distance);
  }
  return nearest;
}

static void put_columns_along_result(Contraction *c) {
  if (distance_in_result(c, ROLE_COLUMN) <= distance_in_result(c, ROLE_ROW)) return;
  AxisList rows = c->axes[ROLE_ROW];
  c->axes[ROLE_ROW] = c->axes[ROLE_COLUMN];
  c->axes[ROLE_COLUMN] = rows;
}

// ---- Operands ----

static bool keeps_to_one_side(const Term *term, const void *contraction) {
  return !uses_both_sides(contraction, term);
}

// Reorders a product so that one multiplication is left for the inner loop. With floats that is a
// new order for a chain of contractions, and so only for a sum, and for factors that vary along it.
static const Term *regroup_product(const Contraction *c, const Term *body) {
  bool is_float = type_is_float(body->type);
  if (is_float && c->reduction->monoid != MONOID_SUM) return body;
  Factoring how = {.opens_quotients = true, .is_whole = keeps_to_one_side, .context = c};
  FactorList factors = term_factors(body, how), sides[ROLE_COUNT] = {{0}};
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    if (is_float && factors.count > 2 && !uses_role(c, factor.term, ROLE_REDUCED)) return body;
    Role side = uses_both_sides(c, factor.term) ? ROLE_REDUCED : side_of(c, factor.term);
    LIST_PUSH(c->plan->arena, &sides[side], factor);
  }
  const Term *rows = factors_product(sides[ROLE_ROW]);
  const Term *columns = factors_product(sides[ROLE_COLUMN]);
  if (!rows || !columns) return body;
  rows = term_with_factors(rows, sides[ROLE_BATCH]);
  return term_with_factors(term_binary(OP_MUL, rows, columns), sides[ROLE_REDUCED]);
}

static bool varies(const Contraction *c, const Term *term) {
  for (int role = 0; role < ROLE_COUNT; role++)
    if (uses_role(c, term, (Role)role)) return true;
  return false;
}

// A term that uses the index of an inner reduction, or a subscript read from memory, has no tile.
static bool stands_alone(const Contraction *c, const Term *term) {
  for (int i = 0; i < term->symbols.count; i++) {
    const Symbol *symbol = term->symbols.items[i];
    bool is_known = symbol_is_host(symbol) || axes_find(&c->task->axes, symbol) ||
                    axes_find(&c->axes[ROLE_REDUCED], symbol);
    if (!is_known) return false;
  }
  return true;
}

static void add_operand(Contraction *c, const Term *term) {
  for (int i = 0; i < c->operands.count; i++)
    if (c->operands.items[i].term == term) return;
  const Term *read = largest_read(term, false); // whose name schedules use
  Operand operand = {.term = term,
                     .name = read ? read->read.tensor->name : NULL,
                     .side = side_of(c, term),
                     .is_fixed = !uses_role(c, term, ROLE_REDUCED),
                     .type = term->type};
  LIST_PUSH(c->plan->arena, &c->operands, operand);
}

static bool is_lazy(const Term *term, int operand) {
  if (term->kind == TERM_CHECK || term->kind == TERM_REDUCE) return true;
  return operand > 0 &&
         (term_applies(term, OP_SELECT) || term_applies(term, OP_AND) || term_applies(term, OP_OR));
}

// An operand is evaluated at every point, so under a condition it must be safe to.
static void find_operands(Contraction *c, const Term *term, bool is_conditional, Table *seen) {
  Table *visited = &seen[is_conditional];
  if (!varies(c, term) || table_get_pointer(visited, term)) return;
  table_put_pointer(visited, term, term);
  bool is_operand =
      !uses_both_sides(c, term) && stands_alone(c, term) && (!is_conditional || term_is_safe(term));
  if (is_operand) {
    if (term->has_read || term_cost(term) > op_info(OP_DIV)->cost) add_operand(c, term);
    return;
  }
  for (int i = 0; i < term->operands.count; i++)
    find_operands(c, term->operands.items[i], is_conditional || is_lazy(term, i), seen);
}

void contraction_find_operands(Contraction *c) {
  Table seen[] = {{.arena = c->plan->arena}, {.arena = c->plan->arena}};
  c->operands = (OperandList){0};
  find_operands(c, c->body, c->end != NULL, seen);
}

static bool has_streamed_operand(const Contraction *c) {
  for (int i = 0; i < c->operands.count; i++)
    if (!c->operands.items[i].is_fixed) return true;
  return false;
}

static const Poly *bound_as_poly(const Term *bound) {
  if (bound->kind == TERM_CONSTANT) return poly_int(terms_algebra(bound->terms), bound->constant.i);
  return bound->kind == TERM_INDEX ? bound->index : NULL;
}

// Gives a triangular or banded range an axis that covers it for every result.
static bool cover_range(Contraction *c, Range range) {
  const Poly *start = bound_as_poly(range.start), *end = bound_as_poly(range.end);
  if (!start || !end || !stands_alone(c, range.start) || !stands_alone(c, range.end) ||
      monoid_finds_index(c->reduction->monoid) || term_scan_index(c->reduction))
    return false;
  const Poly *first = poly_host_bounds(start).low, *last = poly_host_bounds(end).high;
  if (!first || !last || poly_length_may_overflow(first, last)) return false;
  Axis axis = axis_create(range.symbol->name, poly_sub(last, first));
  LIST_PUSH(c->plan->arena, &c->axes[ROLE_REDUCED], axis);
  c->body = term_replace_symbol(c->body, range.symbol, poly_add(axis.symbol->poly, first));
  c->start = poly_sub(start, first);
  c->end = poly_sub(end, first);
  return true;
}

static const char *find_reduced_axes(Contraction *c) {
  RangeList ranges = term_ranges(c->reduction);
  for (int i = 0; i < ranges.count; i++) {
    Axis axis = {ranges.items[i].symbol, range_extent(ranges.items[i])};
    if (axis.extent)
      LIST_PUSH(c->plan->arena, &c->axes[ROLE_REDUCED], axis);
    else if (ranges.count > 1 || !cover_range(c, ranges.items[i]))
      return text_format(c->plan->arena, "the range of %s differs from one result to the next",
                         axis.symbol->name);
  }
  return NULL;
}

static const char *match_as_it_stands(Contraction *c, const Term *reduction) {
  static const char NO_OPERAND[] = "it has no operand that can be read ahead of its use";
  contraction_count_matches(c, &reduction);
  contraction_narrow_sum(c, &reduction);
  contraction_widen_factors(c, &reduction);
  c->reduction = reduction;
  c->body = reduction->operands.items[0];
  const char *refusal = find_reduced_axes(c);
  if (refusal) return refusal;
  if (term_has_large_reduction(c->body)) return "its reduction holds another long one";
  c->body = term_unroll_short_reductions(c->body);
  if (contraction_find_pairs(c)) {
    contraction_find_operands(c);
    contraction_find_fragment_points(c);
    return has_streamed_operand(c) ? NULL : NO_OPERAND;
  }
  if (!find_roles(c)) return "its operands are not reused across two free indices";
  put_columns_along_result(c);
  c->body = regroup_product(c, c->body);
  contraction_mask_factors(c);
  contraction_find_operands(c);
  return has_streamed_operand(c) ? NULL : NO_OPERAND;
}

// Testing provisos takes a pass over the operands, which only a faster inner loop pays for.
static bool pays_for_provisos(const Contraction *moved, const Contraction *written) {
  for (int i = 0; i < moved->provisos.count; i++) {
    const Term *value = moved->provisos.items[i].value;
    if (uses_both_sides(moved, value) && uses_role(moved, value, ROLE_REDUCED)) return false;
    if (value->kind == TERM_CONSTANT) return false;
  }
  return contraction_takes_provisos(moved) &&
         (!contraction_is_plain_product(written) ||
          tensor_cores_products(moved) < tensor_cores_products(written));
}

static const char *match_with_factors(Contraction *c, const Term *reduction) {
  Contraction moved = *c;
  const Term *rest = reduction;
  bool can_move = contraction_move_factors(&moved, &rest) && !match_as_it_stands(&moved, rest);
  const char *refusal = match_as_it_stands(c, reduction);
  if (!can_move || (moved.provisos.count && !pays_for_provisos(&moved, c))) return refusal;
  if (moved.provisos.count && !refusal)
    moved.as_written = arena_copy(c->plan->arena, c, 1, sizeof *c);
  *c = moved;
  return NULL;
}

const char *contraction_match(Contraction *c, const Term *reduction) {
  Contraction boxed = *c;
  const Term *masked = reduction;
  contraction_look_range_up(&boxed, &masked);
  if (masked == reduction || match_as_it_stands(&boxed, masked) || !boxed.axes[ROLE_ROW].count ||
      !contraction_visits_by_batch(&boxed))
    return match_with_factors(c, reduction);
  *c = boxed;
  return NULL;
}
