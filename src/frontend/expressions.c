// Checks an expression: names and reads here, and the rest by way of operators.c, calls.c and
// reductions.c.
//
// Floats within a size expression are f64 wherever it stands, but an expression is only known to be
// one after it has been checked. So one that turns out to be, and used narrower floats, is checked
// a second time.
#include "frontend/checker.h"

// ---- Reads ----

void report_rank(Checker *checker, const Node *node, const Array *array) {
  Diagnostics *diagnostics = checker->diagnostics;
  const char *plural = array->rank == 1 ? "" : "s";
  if (node->kind == NODE_NAME) {
    diagnostics_error(diagnostics, node->span, "'%s' is an array, and needs %d subscript%s",
                      array->name, array->rank, plural);
    diagnostics_help(diagnostics, "a statement works on elements, as in '%s[%s]'", array->name,
                     array->rank == 1 ? "i" : (array->rank == 2 ? "i, j" : "i, j, ..."));
    return;
  }
  diagnostics_error(diagnostics, node->span, "'%s' has %d dimension%s, but is given %d subscript%s",
                    array->name, array->rank, plural, node->count, node->count == 1 ? "" : "s");
  diagnostics_note(diagnostics, array->span, "'%s' is defined here", array->name);
}

static Typed subscript_value(Checker *checker, const Node *node, IndexUse use) {
  if (node->kind == NODE_BINDER && use.kind != USE_TARGET) return check_expression(checker, node);
  bool is_alone = node->kind == NODE_NAME || node->kind == NODE_BINDER;
  const Binding *binding = is_alone ? scope_find(checker, node->name.text) : NULL;
  if (binding && binding->kind == BINDING_INDEX) {
    if (use.array) LIST_PUSH(checker->arena, &binding->index->uses, use);
    return typed_of_var(checker, node->name.span, binding->index->var);
  }
  if (binding && binding->use) binding->use->is_subscript = true;
  // A target's binder that names no index is reported along with its range.
  if (node->kind == NODE_BINDER) return (Typed){0};
  return check_integer(checker, node, "a subscript");
}

Typed check_subscript(Checker *checker, const Node *node, IndexUse use) {
  Typed value = typed_cast(checker, subscript_value(checker, node, use), TYPE_I64);
  if (use.array && use.kind == USE_READ) shrinking_note(checker, value, use.array->dims[use.axis]);
  return value;
}

Typed *check_subscripts(Checker *checker, const Node *node, const Binding *array, UseKind kind,
                        EdgeRule rule) {
  bool has_wrong_rank = array && array->array->rank != node->count;
  if (has_wrong_rank) report_rank(checker, node, array->array);
  // The room for one more is for a fallback.
  Typed *values = NEW_ARRAY(checker->arena, Typed, node->count + 1);
  for (int axis = 0; axis < node->count; axis++) {
    const Node *subscript = node->children[axis];
    IndexUse use = {kind, has_wrong_rank ? NULL : array, axis, subscript->span};
    values[axis] = rule && use.array
                       ? edge_rule_apply(checker, rule, subscript_value(checker, subscript, use),
                                         array->dims[axis])
                       : check_subscript(checker, subscript, use);
    warn_of_negative_subscript(checker, subscript, values[axis], &use);
  }
  return has_wrong_rank ? NULL : values;
}

const Expr **typed_exprs(Checker *checker, const Typed *values, int count) {
  const Expr **exprs = NEW_ARRAY(checker->arena, const Expr *, count);
  for (int i = 0; i < count; i++) exprs[i] = values[i].expr;
  return exprs;
}

Binding *find_array(Checker *checker, const Node *node) {
  Binding *binding = scope_find(checker, node->name.text);
  if (binding && binding->kind == BINDING_ARRAY) return binding;
  if (binding && binding->kind == BINDING_TABLE) return table_array(checker, binding);
  if (!binding)
    report_undefined_value(checker, node);
  else if (binding->use)
    binding->use->is_array = true;
  else if (binding->kind != BINDING_BROKEN)
    diagnostics_error(checker->diagnostics, node->name.span, "'%s' is %s, not an array",
                      node->name.text, binding->role);
  return NULL;
}

// Gives a read the type in which its element meets the fallback, which is converted too.
static void add_fallback(Checker *checker, Expr *read, Typed element, Typed *fallback) {
  Typed both[] = {element, *fallback};
  if (typed_meet_or_bool(checker, both, 2) != TYPE_BOOL) typed_unify(checker, both, 2, false);
  *fallback = both[1];
  if (!typed_is_valid(*fallback)) return;
  read->type = typed_type(*fallback);
  read->read.fallback = fallback->expr;
}

// `parts` holds the subscripts, and then the fallback if there is one.
static Typed make_read(Checker *checker, Span span, const Binding *binding, Typed *parts,
                       int count) {
  if (!typed_are_valid(parts, count)) return (Typed){0};
  const Array *array = binding->array;
  Expr read = {EXPR_READ, array->type, span, .read.array = array};
  read.read.subscripts = typed_exprs(checker, parts, array->rank);
  Typed element = {&read, .is_loose = binding->is_loose, .has_elements = binding->has_elements};
  if (count == array->rank)
    return table_folded(
        checker, typed_as_loose_as(typed_make(checker, &read, parts, count), &element, 1), parts);
  add_fallback(checker, &read, element, &parts[array->rank]);
  Typed value = typed_as_loose_as(typed_make(checker, &read, parts, count), &parts[array->rank], 1);
  value.has_elements |= value.is_loose && (binding->has_elements || !binding->is_loose);
  return value;
}

// `fallback` is the right side of `??`, or null.
static Typed check_read(Checker *checker, const Node *node, const Node *fallback) {
  Binding *array = find_array(checker, node);
  UseKind kind = checker->is_conditional ? USE_CONDITIONAL_READ : USE_READ;
  EdgeRule rule =
      fallback && fallback->kind == NODE_NAME && !scope_find(checker, fallback->name.text)
          ? edge_rule_named(fallback->name.text)
          : EDGE_RULE_NONE;
  Typed *parts = check_subscripts(checker, node, array, fallback ? USE_GUARDED_READ : kind, rule);
  if (rule) fallback = NULL;
  Typed otherwise = fallback ? check_branch(checker, fallback, (Typed){0}, true) : (Typed){0};
  if (!array || !parts) return (Typed){0};
  array->is_read = true;
  parts[node->count] = otherwise;
  return make_read(checker, node->span, array, parts, node->count + (fallback != NULL));
}

static Typed check_fallback(Checker *checker, const Node *node) {
  const Node *left = node->children[0];
  if (left->kind == NODE_SUBSCRIPTED || left->kind == NODE_NAME)
    return check_read(checker, left, node->children[1]);
  diagnostics_error(checker->diagnostics, left->span,
                    "the left side of '?\?' must be an array read");
  diagnostics_help(checker->diagnostics,
                   "give each read its own fallback, as in 'X[i - 1] ?? 0 + X[i + 1] ?? 0'");
  return (Typed){0};
}

// ---- Names ----

static Typed constant_value(Checker *checker, const Binding *binding, Span span) {
  if (!binding->constant.to_expand)
    return typed_moved(checker, binding->constant.values[checker->floats], span);
  Scope outer = scope_enter_frame(checker, binding->order);
  Typed value = check_expression(checker, binding->constant.to_expand);
  scope_leave_frame(checker, outer);
  return value;
}

static Typed check_name(Checker *checker, const Node *node) {
  const Binding *binding = scope_find(checker, node->name.text);
  if (!binding && text_equal(node->name.text, "pi")) return typed_float(checker, node->span, PI);
  if (!binding) {
    report_undefined_value(checker, node);
    return (Typed){0};
  }
  switch (binding->kind) {
  case BINDING_BROKEN: break;
  case BINDING_CONST: return constant_value(checker, binding, node->span);
  case BINDING_VALUE: return typed_moved(checker, binding->value, node->span);
  case BINDING_INDEX: return typed_of_var(checker, node->span, binding->index->var);
  case BINDING_ARRAY:
  case BINDING_TABLE: return check_read(checker, node, NULL);
  }
  return (Typed){0};
}

// ---- Any expression ----

static Typed check_literal(Checker *checker, const Node *node) {
  Typed value = typed_constant(checker, node->span, node->literal);
  value.is_loose = typed_is_valid(value) && node->literal.type == TYPE_F64;
  return value;
}

static Typed report_misplaced_binder(Checker *checker, const Node *node) {
  diagnostics_error(checker->diagnostics, node->span, "a read cannot give '%s' its range",
                    node->name.text);
  diagnostics_help(checker->diagnostics, "write it in the target, in a reduction, or as 'where %s'",
                   node_quote(checker, node));
  return (Typed){0};
}

static Typed report_misplaced_table(Checker *checker, const Node *node) {
  diagnostics_error(checker->diagnostics, node->span, "a table must be the whole of a constant");
  diagnostics_help(checker->diagnostics,
                   "name it, as in 'const TAPS = %s', and read it as 'TAPS[k]'",
                   node_quote(checker, node));
  return (Typed){0};
}

static Typed report_misplaced_colon(Checker *checker, const Node *node) {
  diagnostics_error(checker->diagnostics, node->span,
                    "':' keeps a dimension only in an argument or a target of a kernel's call");
  diagnostics_help(checker->diagnostics, "give the dimension an index, as in 'A[i, j]'");
  return (Typed){0};
}

static Typed report_misplaced_keyword(Checker *checker, const Node *node) {
  diagnostics_error(checker->diagnostics, node->name.span, "only a kernel takes arguments by name");
  diagnostics_help(checker->diagnostics, "leave out '%s='; to compare, write '=='",
                   node->name.text);
  return (Typed){0};
}

static Typed recheck_if_size(Checker *checker, const Node *node, Typed value) {
  bool is_size =
      typed_is_valid(value) && type_is_integer(typed_type(value)) && typed_is_uniform(value);
  if (!is_size || !(value.holds & HOLDS_NARROW_FLOAT) || checker->floats == FLOATS_OF_SIZE)
    return value;
  FloatMode floats = checker->floats;
  checker->floats = FLOATS_OF_SIZE;
  value = check_expression(checker, node);
  value.holds &= ~HOLDS_NARROW_FLOAT;
  checker->floats = floats;
  return value;
}

// A chain `a + b + c` leans left and may be long, so it is walked without recursion.
static Typed check_chain(Checker *checker, const Node *node) {
  NodeList links = {0};
  for (; node->kind == NODE_BINARY; node = node->children[0])
    LIST_PUSH(checker->arena, &links, node);
  Typed value = check_expression(checker, node);
  for (int i = links.count - 1; i >= 0; i--)
    value = recheck_if_size(checker, links.items[i], check_binary(checker, links.items[i], value));
  return value;
}

static Typed check_by_kind(Checker *checker, const Node *node, Type type) {
  switch (node->kind) {
  case NODE_LITERAL: return check_literal(checker, node);
  case NODE_NAME: return check_name(checker, node);
  case NODE_SUBSCRIPTED: return check_read(checker, node, NULL);
  case NODE_CALL: return check_call(checker, node);
  case NODE_REDUCTION: return check_reduction(checker, node, type == TYPE_F64);
  case NODE_RANKED: return check_ranked(checker, node);
  case NODE_BINDER: return report_misplaced_binder(checker, node);
  case NODE_COLON: return report_misplaced_colon(checker, node);
  case NODE_KEYWORD: return report_misplaced_keyword(checker, node);
  case NODE_UNARY: return check_unary(checker, node);
  case NODE_BINARY: return check_chain(checker, node);
  case NODE_FALLBACK: return check_fallback(checker, node);
  case NODE_SELECT: return check_select(checker, node);
  case NODE_TABLE: return report_misplaced_table(checker, node);
  case NODE_LOCALS: return check_locals(checker, node, type);
  case NODE_LOCAL: break; // check_locals() takes these.
  }
  return (Typed){0};
}

Typed check_expression_for(Checker *checker, const Node *node, Type type) {
  checker_charge(checker, node->span, 1);
  if (checker->nesting > MAX_NESTING)
    checker_pass_limit(checker, node->span, "this is nested more than %d levels deep", MAX_NESTING);
  if (checker_has_stopped(checker)) return (Typed){0};
  checker->nesting++;
  Typed value = check_by_kind(checker, node, type);
  checker->nesting--;
  checker->has_invalid_part |= !typed_is_valid(value);
  return recheck_if_size(checker, node, value);
}

Typed check_expression(Checker *checker, const Node *node) {
  return check_expression_for(checker, node, TYPE_BOOL);
}

void check_constant(Checker *checker, const Node *node, Typed values[FLOAT_MODE_COUNT]) {
  FloatMode floats = checker->floats;
  Typed first = check_expression(checker, node);
  for (int mode = 0; mode < FLOAT_MODE_COUNT; mode++) {
    // A kernel has one float type, so its constants need no value for the other.
    bool is_needed = mode != (int)floats && (mode == FLOATS_OF_SIZE || !checker->kernel);
    checker->floats = (FloatMode)mode;
    values[mode] = is_needed && typed_is_valid(first) ? check_expression(checker, node) : first;
  }
  checker->floats = floats;
}

// ---- Expressions of a given kind ----

static bool divides(const Node *node) {
  if (node->kind != NODE_BINARY) return false;
  return node->op == OP_DIV || divides(node->children[0]) || divides(node->children[1]);
}

static void suggest_integer(Checker *checker, const Node *node, Type type) {
  diagnostics_help(checker->diagnostics,
                   divides(node) ? "'/' gives a float; divide with '//', or cast: '%s(%s)'"
                                 : "convert it with a cast: '%s(%s)'",
                   type_name(type), node_quote(checker, node));
}

Typed check_integer(Checker *checker, const Node *node, const char *what) {
  Typed value = check_expression(checker, node);
  if (!typed_is_valid(value) || type_is_integer(typed_type(value))) return value;
  diagnostics_error(checker->diagnostics, node->span, "%s must be an integer, but this is %s", what,
                    type_name(typed_shown_type(checker, value)));
  suggest_integer(checker, node, TYPE_I64);
  return (Typed){0};
}

bool require_uniform(Checker *checker, Typed value, Span span, const char *what) {
  if (typed_is_uniform(value)) return typed_is_valid(value);
  diagnostics_error(checker->diagnostics, span, "%s cannot %s", what,
                    value.holds & HOLDS_READ ? "read an array" : "use an index");
  diagnostics_help(checker->diagnostics,
                   "it may use numbers, constants, sizes, scalar parameters and loop variables");
  return false;
}

Typed check_size_expression(Checker *checker, const Node *node, const char *what) {
  Typed value = check_integer(checker, node, what);
  checker_charge(checker, node->span, value.size);
  return require_uniform(checker, value, node->span, what) ? value : (Typed){0};
}

bool require_storable(Checker *checker, Typed value, const Node *node, Type type,
                      const char *name) {
  if (!typed_is_valid(value)) return false;
  bool needs_cast = type == TYPE_BOOL ? typed_type(value) != TYPE_BOOL
                                      : type_is_integer(type) && type_is_float(typed_type(value));
  if (!needs_cast) return true;
  diagnostics_error(checker->diagnostics, node->span, "'%s' holds %s, but this is %s", name,
                    type_name(type), type_name(typed_shown_type(checker, value)));
  if (type == TYPE_BOOL)
    diagnostics_help(checker->diagnostics, "compare it, or cast it: 'bool(%s)'",
                     node_quote(checker, node));
  else
    suggest_integer(checker, node, type);
  return false;
}
