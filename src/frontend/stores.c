// Checks a store: makes its target if that is a new name, and converts the value for it.
#include "frontend/checker.h"

typedef struct {
  Checker *checker;
  const Clause *clause;
  Binding *target; // null until a new temporary is made, or if the name cannot be stored to
  bool is_new;
  IndexGroup group;
  IndexSet in_target; // the indices that occur in its subscripts
  bool may_collide;   // some index is not a whole subscript
  VarList ordered;
  Typed *subscripts;
  Typed condition, value; // the condition is valid only if there is one
} Draft;

static IndexSet all_indices(const Draft *draft) {
  int count = draft->group.indices.count;
  return count ? UINT64_MAX >> (MAX_INDICES - count) : 0;
}

// ---- The target ----

Binding *find_target(Checker *checker, Name name, StoreOperator store, bool *is_new) {
  Binding *binding = scope_find(checker, name.text);
  if (!binding && store == STORE_ASSIGN) {
    *is_new = true;
  } else if (!binding) {
    diagnostics_error(checker->diagnostics, name.span,
                      "'%s' is not defined, and only '=' makes a temporary", name.text);
    if (!suggest_value(checker, name.text))
      diagnostics_help(checker->diagnostics, "declare it first, as in '%s: f32[N]'", name.text);
  } else if (binding->kind == BINDING_ARRAY && binding->array->role == ARRAY_INPUT) {
    diagnostics_error(checker->diagnostics, name.span, "'%s' is an input, and cannot be stored to",
                      name.text);
    diagnostics_help(checker->diagnostics, "to change it in place, declare it 'inout %s'",
                     name.text);
  } else if (binding->kind == BINDING_ARRAY) {
    return binding;
  } else if (binding->kind != BINDING_BROKEN) {
    diagnostics_error(checker->diagnostics, name.span, "'%s' is %s, and cannot be stored to",
                      name.text, binding->role);
    diagnostics_note(checker->diagnostics, binding->name.span, "'%s' is defined here", name.text);
  }
  return NULL;
}

static void find_indices_in_target(Draft *draft) {
  const Node *target = draft->clause->target;
  IndexSet alone = 0;
  for (int axis = 0; axis < target->count; axis++) {
    const Index *index = index_named_by(draft->checker, target->children[axis]);
    if (index)
      alone |= (IndexSet)1 << index->position;
    else
      draft->in_target |= indices_used_by(draft->checker, &draft->group, target->children[axis]);
  }
  draft->in_target |= alone;
  draft->may_collide = alone != all_indices(draft);
}

static void add_reduction_indices(Arena *arena, const Node *node, NameList *names) {
  for (int i = 0; i < node->count; i++) {
    const Node *child = node->children[i];
    if (node->kind == NODE_REDUCTION && i < node->count - 1)
      LIST_PUSH(arena, names, child->name.text);
    add_reduction_indices(arena, child, names);
  }
}

// A new temporary may be meant as C means a local variable, with a value for each point.
static void suggest_subscripts(const Draft *draft, const char *missing) {
  const Node *target = draft->clause->target;
  Text whole = {.arena = draft->checker->arena};
  text_printf(&whole, "%s[", target->name.text);
  for (int i = 0; i < target->count; i++)
    text_printf(&whole, "%s, ", node_quote(draft->checker, target->children[i]));
  text_printf(&whole, "%s]", missing);
  diagnostics_help(draft->checker->diagnostics,
                   "to keep a value for each, write '%s = ...', and read it as '%s'",
                   text_string(&whole), text_string(&whole));
}

// Under `=`, an index that is not in the target would store several values to each element.
static bool require_indices_in_target(Draft *draft) {
  Checker *checker = draft->checker;
  const Var *first = NULL;
  Text missing = {.arena = checker->arena};
  for (int i = 0; i < draft->group.indices.count; i++) {
    const Var *var = draft->group.indices.items[i]->var;
    if (draft->in_target >> i & 1) continue;
    text_printf(&missing, "%s%s", first ? ", " : "", var->name);
    if (!first) first = var;
  }
  if (!first) return true;
  diagnostics_error(checker->diagnostics, first->span,
                    "index '%s' is neither in the target nor bound by a reduction", first->name);
  const Node *value = draft->clause->value;
  if (value->kind == NODE_REDUCTION && name_is_scan(value->name.text) &&
      text_equal(value->children[0]->name.text, first->name)) {
    diagnostics_help(checker->diagnostics,
                     "a %s has a value for each '%s', so the target needs that subscript",
                     value->name.text, first->name);
    return false;
  }
  NameList bound = {0};
  add_reduction_indices(checker->arena, value, &bound);
  if (suggest_among(checker->diagnostics, first->name, &bound)) return false;
  suggest_value(checker, first->name);
  if (draft->is_new) suggest_subscripts(draft, text_string(&missing));
  diagnostics_help(checker->diagnostics, "to add up over it, write 'sum[%s](%s)'",
                   text_string(&missing), node_quote(checker, value));
  return false;
}

// ---- New temporaries ----

static void suggest_declaration(Checker *checker, const char *name) {
  if (!suggest_value(checker, name))
    diagnostics_help(checker->diagnostics, "declare it first, as in '%s: f32[N]'", name);
}

bool require_distinct_indices(Checker *checker, const Node *target) {
  IndexSet seen = 0;
  for (int axis = 0; axis < target->count; axis++) {
    if (target->children[axis]->kind == NODE_COLON) continue;
    const Index *index = index_named_by(checker, target->children[axis]);
    if (index && !(seen >> index->position & 1)) {
      seen |= (IndexSet)1 << index->position;
      continue;
    }
    diagnostics_error(checker->diagnostics, target->children[axis]->span,
                      "'%s' is a new temporary, so its subscripts must be distinct indices",
                      target->name.text);
    suggest_declaration(checker, target->name.text);
    return false;
  }
  return true;
}

const Typed *find_new_dimensions(Checker *checker, const Node *target) {
  Typed *dims = NEW_ARRAY(checker->arena, Typed, target->count);
  for (int axis = 0; axis < target->count; axis++) {
    if (target->children[axis]->kind == NODE_COLON) continue;
    const Index *index = index_named_by(checker, target->children[axis]);
    dims[axis] = index->end;
    if (typed_is_uniform(index->end)) continue;
    diagnostics_error(checker->diagnostics, index->binder->children[1]->span,
                      "this is a dimension of the new temporary '%s', so it cannot %s",
                      target->name.text,
                      index->end.holds & HOLDS_READ ? "read an array" : "use an index");
    suggest_declaration(checker, target->name.text);
    return NULL;
  }
  return dims;
}

static void find_repeats(Checker *checker, const ClauseList *body, Table *first_stores) {
  for (int i = 0; i < body->count; i++) {
    const Clause *clause = body->items[i];
    if (clause->kind == CLAUSE_FOR) find_repeats(checker, &clause->body, first_stores);
    if (clause->kind != CLAUSE_STORE && clause->kind != CLAUSE_CALL) continue;
    NodeList written = clause_written_arrays(checker, clause);
    for (int n = 0; n < written.count; n++) {
      const Clause *first = table_get_name(first_stores, written.items[n]->name.text);
      if (first) table_put_pointer(&checker->stored_again, first, clause);
    }
    if (clause->kind == CLAUSE_STORE && !table_get_name(first_stores, clause->name.text))
      table_put_name(first_stores, clause->name.text, clause);
  }
  for (int i = 0; i < body->count; i++) {
    const Clause *clause = body->items[i];
    if (clause->kind == CLAUSE_STORE && table_get_name(first_stores, clause->name.text) == clause)
      table_put_name(first_stores, clause->name.text, NULL);
  }
}

void find_repeated_stores(Checker *checker, const ClauseList *body) {
  find_repeats(checker, body, &(Table){.arena = checker->arena});
}

// One that is stored to only here is just a name for its value, and is as loose as that is.
static void make_temporary(Draft *draft, const Typed *dims, StatementList *block) {
  Checker *checker = draft->checker;
  const Clause *clause = draft->clause;
  bool is_loose = draft->value.is_loose && !table_get_pointer(&checker->stored_again, clause);
  Type type = is_loose ? TYPE_F64 : typed_meet_or_bool(checker, &draft->value, 1);
  Binding *binding =
      define_array(checker, ARRAY_TEMPORARY, clause->name, type, clause->target->count);
  if (binding->kind == BINDING_BROKEN) return;
  binding->array->is_implicit = true;
  binding->is_loose = is_loose;
  binding->has_elements = is_loose && draft->value.has_elements;
  for (int axis = 0; axis < clause->target->count; axis++) set_dimension(binding, axis, dims[axis]);
  add_statement(checker, block, STATEMENT_DECLARE, clause->target->span)->declare = binding->array;
  draft->target = binding;
}

// ---- The value ----

// The type in which the points are added to, or multiplied into, the element that they land on.
static Type summing_type(const Draft *draft, const Typed *both) {
  Type target = draft->target->array->type;
  // A sum of integers wraps to the same element in any type that is at least as wide.
  if (!type_is_float(target)) return type_widened(target);
  // It is also exact, which f32 would not keep it past 2^24.
  bool sums_integers = !type_is_float(typed_type(draft->value)) && draft->may_collide;
  return sums_integers ? TYPE_F64 : typed_meet(draft->checker, both, 2);
}

// The value, in the type in which it is combined with an element.
static Typed combined_value(const Draft *draft, bool accumulates) {
  Checker *checker = draft->checker;
  Expr element = {.kind = EXPR_READ, .type = draft->target->array->type};
  Typed both[] = {{.expr = &element}, draft->value};
  if (accumulates) return typed_cast(checker, draft->value, summing_type(draft, both));
  if (signs_differ(checker, both))
    return signs_saturated(checker, draft->value, element.type == TYPE_U64 ? TYPE_U64 : TYPE_I64);
  return typed_cast(checker, draft->value, typed_meet_or_bool(checker, both, 2));
}

static Typed convert_value(const Draft *draft) {
  Checker *checker = draft->checker;
  const Clause *clause = draft->clause;
  Array *array = draft->target->array;
  if (draft->target->is_loose)
    return (Typed){.expr = loose_hold(checker, array, &array->type, draft->value)};
  bool multiplies = clause->store == STORE_MULTIPLY;
  bool accumulates = clause->store == STORE_ADD || clause->store == STORE_SUBTRACT || multiplies;
  if (accumulates && array->type == TYPE_BOOL) {
    diagnostics_error(checker->diagnostics, clause->target->span,
                      "'%s' holds bool, and cannot be %s", array->name,
                      multiplies ? "multiplied" : "added to");
    diagnostics_help(checker->diagnostics,
                     "'max=' stores whether any is true, and 'min=' whether all are");
    return (Typed){0};
  }
  if (!require_storable(checker, draft->value, clause->value, array->type, array->name))
    return (Typed){0};
  if (clause->store == STORE_ASSIGN) return typed_cast(checker, draft->value, array->type);
  Typed value = combined_value(draft, accumulates);
  if (clause->store != STORE_SUBTRACT) return value;
  value.holds |= HOLDS_VARIABLE; // The negation is not the user's, so it may wrap.
  return typed_apply(checker, clause->value->span, OP_NEGATE, &value);
}

void store_set_value(Checker *checker, const Clause *clause, Binding *target, Typed value,
                     bool may_collide, Store *store) {
  static const Monoid MONOIDS[] = {
      [STORE_MULTIPLY] = MONOID_PROD, [STORE_MAX] = MONOID_MAX, [STORE_MIN] = MONOID_MIN};
  store->skips_outside = clause->skips_outside;
  store->combines = clause->store != STORE_ASSIGN;
  store->monoid = MONOIDS[clause->store];
  store->value =
      convert_value(&(Draft){checker, clause, target, .may_collide = may_collide, .value = value})
          .expr;
}

// ---- The whole ----

static void charge_for(const Draft *draft) {
  int size = draft->value.size + draft->condition.size;
  for (int axis = 0; axis < draft->clause->target->count; axis++)
    size += draft->subscripts[axis].size;
  for (int i = 0; i < draft->group.indices.count; i++)
    size += draft->group.indices.items[i]->start.size + draft->group.indices.items[i]->end.size;
  checker_charge(draft->checker, draft->clause->span, size);
}

static void add_store(const Draft *draft, StatementList *block) {
  const Clause *clause = draft->clause;
  Store store = {
      .target = draft->target->array,
      .subscripts = typed_exprs(draft->checker, draft->subscripts, clause->target->count),
      .ordinal = draft->target->store_count,
      .indices = draft->ordered,
      .condition = draft->condition.expr,
  };
  store_set_value(draft->checker, clause, draft->target, draft->value, draft->may_collide, &store);
  if (!store.value) return;
  charge_for(draft);
  add_statement(draft->checker, block, STATEMENT_STORE, clause->span)->store = store;
}

// Everything that needs the free indices in scope.
static bool check_parts(Draft *draft) {
  Checker *checker = draft->checker;
  const Clause *clause = draft->clause;
  if (!free_indices_open(checker, clause, &draft->group)) return false;
  bool has_ranges = free_indices_limit(checker, clause, &draft->condition);
  draft->subscripts =
      check_subscripts(checker, clause->target, draft->target, USE_TARGET, EDGE_RULE_NONE);
  draft->value = draft->target
                     ? check_expression_for(checker, clause->value, draft->target->array->type)
                     : check_expression(checker, clause->value);
  if (!has_ranges || !(draft->target || draft->is_new) || !typed_is_valid(draft->value) ||
      !draft->subscripts || !typed_are_valid(draft->subscripts, clause->target->count))
    return false;
  find_indices_in_target(draft);
  if (draft->is_new && !require_distinct_indices(checker, clause->target)) return false;
  if (clause->store == STORE_ASSIGN && !require_indices_in_target(draft)) return false;
  if (!indices_resolve(checker, &draft->group, &draft->ordered)) return false;
  warn_of_target(checker, clause, draft->target, draft->condition.expr);
  warn_of_store(checker, clause, draft->target, &draft->group,
                all_indices(draft) & ~draft->in_target);
  return true;
}

void check_store(Checker *checker, const Clause *clause, StatementList *block) {
  Draft draft = {.checker = checker, .clause = clause};
  int mark = checker->locals.count;
  draft.target = find_target(checker, clause->name, clause->store, &draft.is_new);
  draft.group.makes_temporary = draft.is_new;
  bool is_valid = check_parts(&draft);
  const Typed *dims =
      is_valid && draft.is_new ? find_new_dimensions(checker, clause->target) : NULL;
  free_indices_close(checker, mark);
  if (dims) make_temporary(&draft, dims, block);
  if (!draft.target) {
    scope_define(checker, BINDING_BROKEN, clause->name, NULL);
    return;
  }
  draft.target->store_count++;
  if (is_valid) add_store(&draft, block);
}
