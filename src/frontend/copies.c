// Copies of checked expressions, with other variables and arrays in place of some.
#include "frontend/copier.h"

// ---- The rules ----

static const void *renamed(const Copier *copier, const void *old) {
  const void *own = table_get_pointer(copier->meanings, old);
  return own ? own : old;
}

static const Expr *copy(Copier *copier, const Expr *expr) {
  Typed own = copier_copy(copier, expr);
  return typed_is_valid(own) ? own.expr : expr;
}

static Span same_place(const Copier *copier, Span span) {
  (void)copier;
  return span;
}

static Typed use_renamed(Copier *copier, const Var *var, Span span) {
  const Replacements *replacements = copier->context;
  var = renamed(copier, var);
  if (var == replacements->var) return (Typed){replacements->value, .size = 1};
  return typed_of_var(copier->checker, span, var);
}

static const Var *bind_anew(Copier *copier, const Var *var, Typed ends[2]) {
  Var *own = checker_add_var(copier->checker, var->kind, (Name){var->name, var->span}, var->type);
  own->counts_segments = var->counts_segments;
  if (var->start) {
    ends[0] = copier_copy(copier, var->start);
    ends[1] = copier_copy(copier, var->end);
    own->start = typed_is_valid(ends[0]) ? ends[0].expr : var->start;
    own->end = typed_is_valid(ends[1]) ? ends[1].expr : var->end;
  }
  table_put_pointer(copier->meanings, var, own);
  if (var->condition) own->condition = copy(copier, var->condition);
  return own;
}

static Typed *locate_renamed(Copier *copier, Expr *read, Typed *subscripts) {
  read->read.array = renamed(copier, read->read.array);
  return subscripts;
}

static Copier copier_for(Checker *checker, Replacements *replacements, Table *none) {
  static const CopyRules RENAMING = {same_place, use_renamed, bind_anew, .locate = locate_renamed};
  *none = (Table){.arena = checker->arena};
  return (Copier){checker, &RENAMING, replacements,
                  .meanings = replacements->renamed ? replacements->renamed : none};
}

// ---- The entrances ----

const Expr *copy_replacing(Checker *checker, const Expr *expr, Replacements replacements) {
  Copier copier = copier_for(checker, &replacements, &(Table){0});
  return copy(&copier, expr);
}

const Expr *copy_expression(Checker *checker, const Expr *expr, Table *renamed) {
  return copy_replacing(checker, expr, (Replacements){.renamed = renamed});
}

const Var *copy_binder(Checker *checker, const Var *var, Replacements replacements) {
  Copier copier = copier_for(checker, &replacements, &(Table){0});
  return bind_anew(&copier, var, (Typed[2]){0});
}

const Var *copy_var(Checker *checker, const Var *var, Table *renamed) {
  return copy_binder(checker, var, (Replacements){.renamed = renamed});
}

const Expr *copy_as_prefix(Checker *checker, const Expr *scan) {
  Copier copier = copier_for(checker, &(Replacements){0}, &(Table){0});
  LIST_PUSH(checker->arena, &copier.reduced, scan->reduce.indices.items[0]);
  return copy(&copier, scan);
}

Store copy_store(Checker *checker, const Store *store, Replacements replacements) {
  Copier copier = copier_for(checker, &replacements, &(Table){0});
  Store own = *store;
  own.target = renamed(&copier, store->target);
  own.indices = (VarList){0};
  for (int i = 0; i < store->indices.count; i++) {
    const Var *index = bind_anew(&copier, store->indices.items[i], (Typed[2]){0});
    LIST_PUSH(checker->arena, &own.indices, index);
  }
  own.subscripts = NEW_ARRAY(checker->arena, const Expr *, own.target->rank);
  for (int axis = 0; axis < own.target->rank; axis++)
    own.subscripts[axis] = copy(&copier, store->subscripts[axis]);
  if (store->condition) own.condition = copy(&copier, store->condition);
  // A narrower target takes the value as it was before it was widened.
  own.value =
      copy(&copier, own.target->type == store->target->type ? store->value : store->value->cast);
  return own;
}
