// Checks `name[indices](body)`: reductions, which bind their indices, and scans, which run along a
// free index of their statement. A sort binds its indices too, and has a rank after it.
#include "frontend/checker.h"

typedef enum { FORM_REDUCTION, FORM_MEAN, FORM_LOGSUMEXP, FORM_SCAN, FORM_SOFTMAX, FORM_SORT } Form;

typedef struct {
  const char *name;
  Form form;
  Monoid monoid;
} Reduction;

static const Reduction REDUCTIONS[] = {
    {"sum", FORM_REDUCTION, MONOID_SUM},       {"prod", FORM_REDUCTION, MONOID_PROD},
    {"max", FORM_REDUCTION, MONOID_MAX},       {"min", FORM_REDUCTION, MONOID_MIN},
    {"argmax", FORM_REDUCTION, MONOID_ARGMAX}, {"argmin", FORM_REDUCTION, MONOID_ARGMIN},
    {"mean", FORM_MEAN, MONOID_SUM},           {"cumsum", FORM_SCAN, MONOID_SUM},
    {"cumprod", FORM_SCAN, MONOID_PROD},       {"cummax", FORM_SCAN, MONOID_MAX},
    {"cummin", FORM_SCAN, MONOID_MIN},         {"logsumexp", FORM_LOGSUMEXP, MONOID_MAX},
    {"softmax", FORM_SOFTMAX, MONOID_MAX},     {"sort", FORM_SORT, MONOID_MIN},
    {"argsort", FORM_SORT, MONOID_ARGMIN},
};

static const Reduction *find_reduction(const char *name) {
  for (int i = 0; i < COUNT_OF(REDUCTIONS); i++)
    if (text_equal(name, REDUCTIONS[i].name)) return &REDUCTIONS[i];
  return NULL;
}

bool name_is_reduction(const char *name) { return find_reduction(name) != NULL; }

bool name_is_scan(const char *name) {
  const Reduction *reduction = find_reduction(name);
  return reduction && (reduction->form == FORM_SCAN || reduction->form == FORM_SOFTMAX);
}

bool name_is_sort(const char *name) {
  const Reduction *reduction = find_reduction(name);
  return reduction && reduction->form == FORM_SORT;
}

void reduction_names(Arena *arena, NameList *names) {
  for (int i = 0; i < COUNT_OF(REDUCTIONS); i++) LIST_PUSH(arena, names, REDUCTIONS[i].name);
}

static bool monoid_rounds(Monoid monoid) { return monoid == MONOID_SUM || monoid == MONOID_PROD; }

// A sum or product of floats that goes straight to f64 accumulates there.
static Typed check_body(Checker *checker, const Node *node, Monoid monoid, bool is_for_f64) {
  const Node *written = node->children[node->count - 1];
  if (!is_for_f64 || !monoid_rounds(monoid)) return check_expression(checker, written);
  Typed body = check_expression_for(checker, written, TYPE_F64);
  bool is_float = typed_is_valid(body) && type_is_float(typed_type(body));
  return is_float ? typed_cast(checker, body, TYPE_F64) : body;
}

// Converts a body to the type that it accumulates in.
static Typed accumulated(Checker *checker, Typed body, Monoid monoid) {
  if (!typed_is_valid(body)) return body;
  if (body.is_loose) return monoid_finds_index(monoid) ? typed_cast(checker, body, TYPE_F64) : body;
  Type type = typed_meet_or_bool(checker, &body, 1);
  if (monoid_finds_index(monoid)) type = type_widened(type);
  if (monoid_rounds(monoid) && !type_is_float(type))
    type = type == TYPE_U32 || type == TYPE_U64 ? TYPE_U64 : TYPE_I64;
  return typed_cast(checker, body, type);
}

// The body of a softmax or a logsumexp, as a float with a type of its own.
static Typed check_soft_body(Checker *checker, const Node *node) {
  Typed body = check_expression(checker, node->children[node->count - 1]);
  if (typed_is_valid(body)) typed_unify(checker, &body, 1, true);
  return typed_settled(checker, body);
}

// ---- Scans and softmax ----

// A softmax may also run along the index of a reduction around it.
static const Index *find_scan_index(Checker *checker, const Node *node, bool is_softmax) {
  const char *what = is_softmax ? "softmax" : "scan";
  const Node *subscript = node->children[0];
  const Binding *binding = scope_find(checker, subscript->name.text);
  if (subscript->kind == NODE_BINDER) {
    diagnostics_error(checker->diagnostics, subscript->span,
                      "a %s takes its range from the statement, and has no 'in' of its own", what);
    diagnostics_help(checker->diagnostics, "write '%s[%s](...) where %s'", node->name.text,
                     subscript->name.text, node_quote(checker, subscript));
    return NULL;
  }
  if (binding && binding->kind == BINDING_INDEX &&
      (is_softmax || !binding->index->group->reduction))
    return binding->index;
  if (binding && binding->use) {
    binding->use->is_subscript = true;
    check_expression(checker, node->children[1]);
  }
  if (binding && (binding->kind == BINDING_BROKEN || binding->use)) return NULL;
  diagnostics_error(checker->diagnostics, subscript->span,
                    "a %s runs along a free index of its statement, and '%s' is %s", what,
                    subscript->name.text, binding ? binding->role : "not one");
  diagnostics_help(checker->diagnostics, "store the %s first, as in 'T[k] = %s[k](...)'", what,
                   node->name.text);
  return NULL;
}

static Typed check_scan(Checker *checker, const Node *node, const Reduction *form,
                        bool is_for_f64) {
  bool is_softmax = form->form == FORM_SOFTMAX;
  Monoid monoid = form->monoid;
  const Index *index = find_scan_index(checker, node, is_softmax);
  if (!index) return (Typed){0};
  Typed body = is_softmax
                   ? check_soft_body(checker, node)
                   : accumulated(checker, check_body(checker, node, monoid, is_for_f64), monoid);
  if (!typed_is_valid(body)) return body;
  Expr scan = {EXPR_SCAN, typed_type(body), node->span,
               .reduce = {.monoid = monoid, .body = body.expr, .is_soft = is_softmax}};
  LIST_PUSH(checker->arena, &scan.reduce.indices, index->var);
  return typed_as_loose_as(typed_make(checker, &scan, &body, 1), &body, 1);
}

// ---- Reductions ----

// Brings the indices into scope, and checks the ranges that are written. Null after an error.
static IndexGroup *open_indices(Checker *checker, const Node *node) {
  IndexGroup *group = NEW(checker->arena, IndexGroup);
  group->reduction = node;
  group->outer = checker->indices;
  for (int i = 0; i < node->count - 1; i++)
    if (!indices_add(checker, group, node->children[i]->name)) return NULL;
  for (int i = 0; i < node->count - 1; i++)
    if (node->children[i]->kind == NODE_BINDER)
      indices_set_range(checker, group->indices.items[i], node->children[i]);
  return group;
}

static Typed make_reduction(Checker *checker, const IndexGroup *group, Monoid monoid, Typed body) {
  VarList ordered = {0};
  if (!typed_is_valid(body) || !indices_resolve(checker, group, &ordered)) return (Typed){0};
  LIST(Typed) parts = {0};
  LIST_PUSH(checker->arena, &parts, body);
  for (int i = 0; i < group->indices.count; i++) {
    LIST_PUSH(checker->arena, &parts, group->indices.items[i]->start);
    LIST_PUSH(checker->arena, &parts, group->indices.items[i]->end);
  }
  Expr reduce = {EXPR_REDUCE, monoid_finds_index(monoid) ? TYPE_I64 : typed_type(body),
                 group->reduction->span, .reduce = {monoid, ordered, .body = body.expr}};
  reduce.reduce.is_soft = find_reduction(group->reduction->name.text)->form == FORM_LOGSUMEXP;
  return typed_as_loose_as(typed_make(checker, &reduce, parts.items, parts.count), &body, 1);
}

// ---- Means ----

// Not max(end - start, 0), whose difference can wrap where the range is empty.
static Typed extent_of(Checker *checker, const Index *index) {
  Span span = index->var->span;
  const Expr *end = index->end.expr;
  bool is_from_zero = typed_is_constant(index->start) && index->start.expr->constant.i == 0;
  if (is_from_zero && end->kind == EXPR_VAR && end->var->kind == VAR_SIZE) return index->end;
  Typed last = typed_apply_two(checker, span, OP_MAX, index->end, index->start);
  return is_from_zero ? last : typed_apply_two(checker, span, OP_SUB, last, index->start);
}

static Typed multiply_extents(Checker *checker, const IndexGroup *group) {
  Typed count = extent_of(checker, group->indices.items[0]);
  for (int i = 1; i < group->indices.count; i++) {
    Typed factors[] = {count, extent_of(checker, group->indices.items[i])};
    count = typed_apply(checker, group->reduction->span, OP_MUL, factors);
  }
  return count;
}

// An index belongs to one reduction, so the count gets indices of its own, used like the sum's.
static Typed sum_ones(Checker *checker, const IndexGroup *summed) {
  IndexGroup *group = open_indices(checker, summed->reduction);
  if (!group) return (Typed){0};
  for (int i = 0; i < group->indices.count; i++)
    group->indices.items[i]->uses = summed->indices.items[i]->uses;
  return make_reduction(checker, group, MONOID_SUM, typed_int(checker, group->reduction->span, 1));
}

// The sum's indices are still in scope, from `mark` on.
static Typed divide_by_count(Checker *checker, const IndexGroup *group, Typed sum, int mark) {
  IndexSet needed = 0;
  for (int i = 0; i < group->indices.count; i++)
    needed |= indices_needed_by(checker, group->indices.items[i]);
  scope_release(checker, mark);
  checker->index_count -= group->indices.count;
  Typed count = needed ? sum_ones(checker, group) : multiply_extents(checker, group);
  return apply_promoted(checker, group->reduction->span, OP_DIV, (Typed[]){sum, count});
}

// A sum of 64-bit integers may wrap, but their mean must not, so it is summed in f64.
static Typed check_mean(Checker *checker, const IndexGroup *group, Typed body, int mark) {
  if (!typed_is_valid(body)) return body;
  bool is_wide = typed_type(body) == TYPE_I64 || typed_type(body) == TYPE_U64;
  body = is_wide ? loose_from(checker, body) : accumulated(checker, body, MONOID_SUM);
  Typed sum = make_reduction(checker, group, MONOID_SUM, body);
  return typed_is_valid(sum) ? divide_by_count(checker, group, sum, mark) : sum;
}

// ---- Any of them ----

static bool check_indices_are_names(Checker *checker, const Node *node,
                                    const Reduction *reduction) {
  int count = node->count - 1;
  bool takes_one = name_is_scan(reduction->name) || monoid_finds_index(reduction->monoid);
  if (count == 0 || (takes_one && count > 1)) {
    diagnostics_error(checker->diagnostics, node->name.span, "'%s' takes %s, but is given %d",
                      reduction->name, takes_one ? "one index" : "one or more indices", count);
    return false;
  }
  for (int i = 0; i < count; i++) {
    const Node *index = node->children[i];
    if (index->kind == NODE_NAME || index->kind == NODE_BINDER) continue;
    diagnostics_error(checker->diagnostics, index->span, "expected the name of an index");
    diagnostics_help(checker->diagnostics, "name it here and use it in the body: '%s[k](A[i, k])'",
                     reduction->name);
    return false;
  }
  return true;
}

static Typed check_form(Checker *checker, const Node *node, bool is_for_f64) {
  const Reduction *reduction = find_reduction(node->name.text);
  if (!reduction) report_undefined_reduction(checker, node);
  if (!reduction || !check_indices_are_names(checker, node, reduction)) return (Typed){0};
  if (name_is_scan(reduction->name)) return check_scan(checker, node, reduction, is_for_f64);
  int mark = checker->locals.count;
  int index_count = checker->index_count;
  IndexGroup *group = open_indices(checker, node);
  Typed result = {0};
  if (group) {
    checker->indices = group;
    Typed body = reduction->form == FORM_LOGSUMEXP
                     ? check_soft_body(checker, node)
                     : check_body(checker, node, reduction->monoid, is_for_f64);
    checker->indices = group->outer;
    result = reduction->form == FORM_MEAN
                 ? check_mean(checker, group, body, mark)
                 : make_reduction(checker, group, reduction->monoid,
                                  accumulated(checker, body, reduction->monoid));
  }
  scope_release(checker, mark);
  checker->index_count = index_count;
  return result;
}

Typed check_reduction(Checker *checker, const Node *node, bool is_for_f64) {
  Typed result = check_form(checker, node, is_for_f64);
  if (!typed_is_valid(result) || !name_is_sort(node->name.text)) return result;
  diagnostics_error(checker->diagnostics, node->span, "'%s' needs the rank of the element to give",
                    node->name.text);
  diagnostics_help(checker->diagnostics,
                   "write it after the key, from 0 for the smallest: 'Y[k] = %s[j](X[j])[k]'",
                   node->name.text);
  return (Typed){0};
}

// A sort is checked as the `min` or `argmin` that its rank 0 would be.
Typed check_ranked(Checker *checker, const Node *node) {
  Typed least = check_form(checker, node->children[0], false);
  Typed rank = check_integer(checker, node->children[1], "a rank");
  if (typed_is_valid(least) && !name_is_sort(node->name.text)) {
    diagnostics_error(checker->diagnostics, node->children[1]->span,
                      "'%s' gives one value, and takes no subscript", node->name.text);
    diagnostics_help(checker->diagnostics, "only 'sort' and 'argsort' have a rank after them");
    return (Typed){0};
  }
  Typed parts[] = {least, signs_saturated(checker, rank, TYPE_I64)};
  if (!typed_is_valid(least) || !typed_are_valid(parts, COUNT_OF(parts))) return (Typed){0};
  Expr sort = {EXPR_SORT, typed_type(least), node->span, .reduce = least.expr->reduce};
  sort.reduce.rank = parts[1].expr;
  return typed_as_loose_as(typed_make(checker, &sort, parts, COUNT_OF(parts)), &least, 1);
}
