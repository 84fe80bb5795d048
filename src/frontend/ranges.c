// Gives each index its range. While a statement is checked, an index collects the places where it
// stands alone as a subscript. Afterwards its range is its own `in`, or else the dimension that
// those places agree on: the target's first, then the reads', and last those of reads under `??`.
#include "frontend/checker.h"

Index *indices_add(Checker *checker, IndexGroup *group, Name name) {
  if (checker->index_count == MAX_INDICES) {
    checker_pass_limit(checker, name.span, "more than %d indices are in scope here", MAX_INDICES);
    return NULL;
  }
  Index *index = NEW(checker->arena, Index);
  *index = (Index){.group = group, .position = group->indices.count};
  Binding *binding = scope_define(checker, BINDING_INDEX, name,
                                  group->reduction ? "a reduction's index" : "a free index");
  binding->index = index;
  if (scope_find(checker, name.text) != binding) return NULL;
  index->var = checker_add_var(checker, VAR_INDEX, name, TYPE_I64);
  LIST_PUSH(checker->arena, &group->indices, index);
  checker->index_count++;
  return index;
}

// No index reaches a u64 beyond i64. Such a start would wrap round to below its end.
void convert_range(Checker *checker, Typed *start, Typed *end) {
  *start = signs_saturated(checker, *start, TYPE_I64);
  *end = typed_cast(checker, *end, TYPE_I64);
}

void indices_set_range(Checker *checker, Index *index, const Node *binder) {
  index->binder = binder;
  index->start = check_integer(checker, binder->children[0], "the start of a range");
  index->end = check_integer(checker, binder->children[1], "the end of a range");
  convert_range(checker, &index->start, &index->end);
  warn_of_range(checker, binder, false);
}

// No name hides another, so wherever an index's name occurs, it is that index.
IndexSet indices_used_by(const Checker *checker, const IndexGroup *group, const Node *node) {
  const Binding *binding = node->kind == NODE_NAME ? scope_find(checker, node->name.text) : NULL;
  if (binding && binding->kind == BINDING_INDEX && binding->index->group == group)
    return (IndexSet)1 << binding->index->position;
  IndexSet used = 0;
  for (int i = 0; i < node->count; i++) used |= indices_used_by(checker, group, node->children[i]);
  return used;
}

IndexSet indices_needed_by(const Checker *checker, const Index *index) {
  return index->binder ? indices_used_by(checker, index->group, index->binder) : 0;
}

// ---- Inferring ----

static Typed dimension_of(const IndexUse *use) { return use->array->dims[use->axis]; }

// The lower, the sooner a use decides.
static int rule_of(const IndexUse *use) {
  return use->kind == USE_CONDITIONAL_READ ? USE_READ : (int)use->kind;
}

static void suggest_range(Checker *checker, const Index *index, const char *end) {
  const Node *reduction = index->group->reduction;
  if (reduction)
    diagnostics_help(checker->diagnostics, "give it a range: '%s[%s in 0..%s](...)'",
                     reduction->name.text, index->var->name, end);
  else
    diagnostics_help(checker->diagnostics, "give it a range: 'where %s in 0..%s'", index->var->name,
                     end);
}

// A misspelling of a reduction's index, in its body, has become a free index.
static bool note_misspelling(Checker *checker, const Var *var) {
  for (int i = checker->scope.mark; i < checker->locals.count; i++) {
    const Binding *other = checker->locals.items[i];
    if (other->kind != BINDING_INDEX || other->name.span.start <= var->span.start ||
        !spelling_closest(other->name.text, &var->name, 1))
      continue;
    diagnostics_note(checker->diagnostics, other->name.span, "did you mean '%s' here?", var->name);
    return true;
  }
  return false;
}

static void report_no_range(Checker *checker, const Index *index) {
  const Var *var = index->var;
  diagnostics_error(checker->diagnostics, var->span,
                    "index '%s' has no range: it is nowhere a whole subscript of an existing array",
                    var->name);
  bool is_explained =
      index->group->reduction ? note_misspelling(checker, var) : suggest_value(checker, var->name);
  if (!is_explained) suggest_range(checker, index, "N");
}

static bool has_dimension(Checker *checker, const IndexUse *use, Typed wanted) {
  return typed_is_valid(dimension_of(use)) &&
         dimensions_are_equal(checker->dimensions, dimension_of(use).expr, wanted.expr);
}

// Whether `partner` stands in the array of `use` where `other` would fit, and itself fits `use`.
static bool could_swap(Checker *checker, const Index *partner, const IndexUse *use,
                       const IndexUse *other) {
  bool is_in_the_way = false, fits = false;
  for (int i = 0; i < partner->uses.count; i++) {
    const IndexUse *own = &partner->uses.items[i];
    if (own->array == use->array)
      is_in_the_way |= has_dimension(checker, own, dimension_of(other));
    else
      fits |= has_dimension(checker, own, dimension_of(use));
  }
  return is_in_the_way && fits;
}

static bool suggest_swap(Checker *checker, const Index *index, const IndexUse *use,
                         const IndexUse *other) {
  for (int i = checker->scope.mark; i < checker->locals.count; i++) {
    const Binding *partner = checker->locals.items[i];
    if (partner->kind != BINDING_INDEX || partner->index == index ||
        !could_swap(checker, partner->index, use, other))
      continue;
    diagnostics_help(checker->diagnostics,
                     "the subscripts of '%s' look swapped: exchange '%s' and '%s'",
                     use->array->name.text, partner->name.text, index->var->name);
    return true;
  }
  return false;
}

static void report_conflict(Checker *checker, const Index *index, const IndexUse *first,
                            const IndexUse *second) {
  const char *name = index->var->name;
  const char *end = expr_quote(checker, dimension_of(first).expr);
  diagnostics_error(checker->diagnostics, second->span,
                    "index '%s' runs over %s in '%s', but over %s in '%s'", name,
                    expr_quote(checker, dimension_of(second).expr), second->array->name.text, end,
                    first->array->name.text);
  diagnostics_note(checker->diagnostics, first->span, "here '%s' runs over %s", name, end);
  if (!suggest_swap(checker, index, second, first) && !suggest_swap(checker, index, first, second))
    suggest_range(checker, index, end);
}

static bool agrees(Checker *checker, const IndexUse *deciding, const IndexUse *use) {
  const Expr *range = dimension_of(deciding).expr;
  const Expr *other = dimension_of(use).expr;
  bool is_peer = rule_of(use) == rule_of(deciding);
  // A read need not match the target, but one that has nothing in common with it would be cropped.
  bool could_crop = deciding->kind == USE_TARGET && use->kind == USE_READ;
  if (!is_peer && !could_crop) return true;
  return dimensions_are_equal(checker->dimensions, range, other) ||
         (could_crop && dimensions_share_a_variable(checker->dimensions, range, other));
}

static void infer_range(Checker *checker, Index *index) {
  const IndexUse *deciding = NULL;
  for (int i = 0; i < index->uses.count; i++) {
    const IndexUse *use = &index->uses.items[i];
    if (!typed_is_valid(dimension_of(use))) return;
    if (!deciding || rule_of(use) < rule_of(deciding)) deciding = use;
  }
  if (!deciding) {
    if (!shrinking_apply(checker, index)) report_no_range(checker, index);
    return;
  }
  for (int i = 0; i < index->uses.count; i++) {
    if (agrees(checker, deciding, &index->uses.items[i])) continue;
    report_conflict(checker, index, deciding, &index->uses.items[i]);
    return;
  }
  index->start = typed_int(checker, index->var->span, 0);
  index->end = dimension_of(deciding);
}

// ---- Ordering ----

typedef struct {
  Checker *checker;
  const IndexGroup *group;
  IndexSet entered, placed;
  VarList *ordered;
} Ordering;

static void report_circle(Checker *checker, const Index *index, const Index *needed) {
  if (index == needed) {
    diagnostics_error(checker->diagnostics, index->binder->span,
                      "the range of '%s' uses '%s' itself", index->var->name, index->var->name);
    return;
  }
  diagnostics_error(checker->diagnostics, index->binder->span,
                    "the ranges of '%s' and '%s' depend on each other", index->var->name,
                    needed->var->name);
  diagnostics_help(checker->diagnostics, "give one of them a range that does not use the other");
}

// Places an index after those that its range uses.
static bool place(Ordering *ordering, const Index *index) {
  IndexSet self = (IndexSet)1 << index->position;
  if (ordering->placed & self) return true;
  ordering->entered |= self;
  IndexSet needed = indices_needed_by(ordering->checker, index);
  for (int i = 0; i < ordering->group->indices.count; i++) {
    const Index *other = ordering->group->indices.items[i];
    if (!(needed >> i & 1)) continue;
    bool is_circle = (ordering->entered & ~ordering->placed) >> i & 1;
    if (is_circle) report_circle(ordering->checker, index, other);
    if (is_circle || !place(ordering, other)) return false;
  }
  ordering->placed |= self;
  LIST_PUSH(ordering->checker->arena, ordering->ordered, index->var);
  return true;
}

bool indices_resolve(Checker *checker, const IndexGroup *group, VarList *ordered) {
  bool is_valid = true;
  for (int i = 0; i < group->indices.count; i++) {
    Index *index = group->indices.items[i];
    if (!index->binder) infer_range(checker, index);
    is_valid &= typed_is_valid(index->start) && typed_is_valid(index->end);
  }
  for (int i = 0; i < group->indices.count; i++) {
    Index *index = group->indices.items[i];
    if (is_valid && !index->binder && shrinking_is_needed(checker, index))
      shrinking_apply(checker, index);
    warn_of_negative_start(checker, index);
    index->var->start = index->start.expr;
    index->var->end = index->end.expr;
    is_valid &= typed_is_valid(index->end);
  }
  Ordering ordering = {.checker = checker, .group = group, .ordered = ordered};
  for (int i = 0; is_valid && i < group->indices.count; i++)
    is_valid = place(&ordering, group->indices.items[i]);
  return is_valid;
}
