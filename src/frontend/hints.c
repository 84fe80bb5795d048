// Reports names that mean nothing, and looks for what was meant: the same name defined too late or
// used in the wrong form, another language's word for it, or a near miss in spelling.
#include "frontend/checker.h"

typedef struct {
  const char *foreign, *ours;
} Translation;

static const Translation TYPES[] = {
    {"float", "f32"},
    {"float32", "f32"},
    {"fp32", "f32"},
    {"single", "f32"},
    {"double", "f64"},
    {"float64", "f64"},
    {"fp64", "f64"},
    {"half", "f16"},
    {"float16", "f16"},
    {"fp16", "f16"},
    {"bfloat16", "bf16"},
    {"int", "i32"},
    {"int8", "i8"},
    {"int16", "i16"},
    {"int32", "i32"},
    {"int64", "i64"},
    {"uint8", "u8"},
    {"uint16", "u16"},
    {"uint32", "u32"},
    {"uint64", "u64"},
    {"uint", "u32"},
    {"unsigned", "u32"},
    {"long", "i64"},
    {"short", "i16"},
    {"char", "i8"},
    {"byte", "u8"},
    {"size_t", "i64"},
    {"usize", "i64"},
    {"boolean", "bool"},
    {"fp8", "f8e4m3"},
    {"f8", "f8e4m3"},
    {"float8_e4m3fn", "f8e4m3"},
    {"float8_e5m2", "f8e5m2"},
};

static const Translation FUNCTIONS[] = {
    {"ln", "log(x)"},
    {"fabs", "abs(x)"},
    {"fabsf", "abs(x)"},
    {"fmax", "max(a, b)"},
    {"fmaxf", "max(a, b)"},
    {"maximum", "max(a, b)"},
    {"fmin", "min(a, b)"},
    {"fminf", "min(a, b)"},
    {"minimum", "min(a, b)"},
    {"clip", "clamp(x, a, b)"},
    {"rint", "round(x)"},
    {"power", "a ** b"},
    {"square", "x ** 2"},
    {"swish", "silu(x)"},
    {"rand", "random(seed, i)"},
    {"uniform", "random(seed, i)"},
    {"randn", "normal(seed, i)"},
    {"reinterpret", "bitcast(u32, x)"},
    {"log_softmax", "X[r, c] - logsumexp[k](X[r, k])"},
    {"mod", "a % b"},
    {"select", "c ? a : b"},
    {"fma", "a * b + c"},
    {"arcsin", "asin(x)"},
    {"arccos", "acos(x)"},
    {"arctan", "atan(x)"},
    {"arctan2", "atan2(y, x)"},
    {"sqroot", "sqrt(x)"},
    {"dot", "sum[k](A[k] * B[k])"},
};

static const Translation REDUCTIONS[] = {
    {"avg", "mean"},
    {"average", "mean"},
    {"product", "prod"},
    {"any", "max"},
    {"all", "min"},
    {"amax", "max"},
    {"amin", "min"},
    {"maximum", "max"},
    {"minimum", "min"},
    {"count", "sum"},
    {"scan", "cumsum"},
    {"lse", "logsumexp"},
    {"log_softmax", "X[r, c] - logsumexp[k](X[r, k])"},
};

static const Translation VALUES[] = {
    {"True", "true"},    {"False", "false"}, {"Inf", "inf"}, {"INF", "inf"}, {"INFINITY", "inf"},
    {"infinity", "inf"}, {"NaN", "nan"},     {"NAN", "nan"}, {"PI", "pi"},   {"M_PI", "pi"},
};

static const Translation EDGES[] = {
    {"clamp", "?? edge"},    {"nearest", "?? edge"},  {"replicate", "?? edge"},
    {"periodic", "?? wrap"}, {"circular", "?? wrap"}, {"reflect", "?? mirror"},
    {"zero", "?? 0"},        {"zeros", "?? 0"},
};

static bool translate(Checker *checker, const char *name, const Translation *table, int count) {
  for (int i = 0; i < count; i++) {
    if (!text_equal(name, table[i].foreign)) continue;
    diagnostics_help(checker->diagnostics, "write '%s'", table[i].ours);
    return true;
  }
  return false;
}

const char *node_quote(Checker *checker, const Node *node) {
  return span_quote(checker->arena, node->span);
}

const char *expr_quote(Checker *checker, const Expr *expr) {
  enum { LONGEST = 100 };
  Text text = {.arena = checker->arena};
  expr_print(expr, &text);
  return text.length > LONGEST ? text_format(checker->arena, "%.*s...", LONGEST, text.bytes)
                               : text_string(&text);
}

// ---- Spelling ----

bool suggest_among(Diagnostics *diagnostics, const char *name, const NameList *candidates) {
  const char *meant = spelling_closest(name, candidates->items, candidates->count);
  if (meant) diagnostics_help(diagnostics, "did you mean '%s'?", meant);
  return meant != NULL;
}

static void add_declared(Checker *checker, DeclarationKind kind, NameList *names) {
  for (int i = 0; i < checker->scope.horizon; i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    const char *name = declaration->name.text;
    if (declaration->kind == kind &&
        (i >= checker->scope.file->first || scope_find_callable(checker, name) ||
         scope_find_kernel(checker, name)))
      LIST_PUSH(checker->arena, names, name);
  }
}

bool suggest_value(Checker *checker, const char *name) {
  const Binding *own = scope_find(checker, name);
  bool is_index = own && own->kind == BINDING_INDEX;
  NameList names = {0};
  for (int i = checker->scope.mark; i < checker->locals.count; i++) {
    const Binding *binding = checker->locals.items[i];
    // Sizes are often named after their indices, so `k` is no misspelling of `K`.
    if (is_index && binding->kind == BINDING_VALUE && name[0] != binding->name.text[0]) continue;
    if (is_index && binding->kind == BINDING_ARRAY && binding->array->rank > 0) continue;
    if (binding->kind != BINDING_BROKEN) LIST_PUSH(checker->arena, &names, binding->name.text);
  }
  add_declared(checker, DECLARATION_CONST, &names);
  return suggest_among(checker->diagnostics, name, &names);
}

// ---- Definitions that are out of sight ----

static const Clause *find_clause(const ClauseList *block, const char *name) {
  for (int i = 0; i < block->count; i++) {
    const Clause *clause = block->items[i];
    if (text_equal(clause->name.text, name)) return clause;
    for (int n = 0; n < clause->targets.count; n++)
      if (text_equal(clause->targets.items[n]->name.text, name)) return clause;
    const Clause *inner = find_clause(&clause->body, name);
    if (inner) return inner;
  }
  return NULL;
}

static bool explain_in_kernel(Checker *checker, Name name) {
  const Clause *clause = checker->kernel ? find_clause(&checker->kernel->body, name.text) : NULL;
  if (!clause) return false;
  const char *why = "'%s' is defined here, and lasts only for one iteration of its loop";
  if (clause->span.start > name.span.start)
    why = "'%s' is defined here, after it is used";
  else if (clause->span.end > name.span.start)
    why = "'%s' does not exist until this statement has run; declare it first";
  diagnostics_note(checker->diagnostics, clause->name.span, why, name.text);
  return true;
}

static bool imports_later(const Checker *checker, const File *other) {
  const File *file = checker->scope.file;
  for (int i = checker->scope.horizon; i < file->end; i++)
    if (table_get_pointer(&file->imports, checker->files.declarations.items[i]) == other)
      return true;
  return false;
}

// Why the declaration at this place is not visible, or null if it has nothing to do with the scope.
static const char *why_unseen(const Checker *checker, int place) {
  const File *owner = checker->files.owners.items[place];
  DeclarationKind kind = checker->files.declarations.items[place]->kind;
  if (place == checker->scope.horizon) return "'%s' cannot be used in its own definition";
  if (owner == checker->scope.file)
    return place > checker->scope.horizon ? "'%s' is defined here, after it is used" : NULL;
  if (kind == DECLARATION_CONST || kind == DECLARATION_TYPE)
    return "'%s' is defined here, but a file's constants and types stay its own";
  return imports_later(checker, owner) ? "'%s' is defined here, but is imported after it is used"
                                       : "'%s' is defined here, in a file that is not imported";
}

static bool explain_in_file(Checker *checker, Name name, DeclarationKind kind) {
  const File *file = checker->scope.file;
  for (int n = 0; n < file->end; n++) {
    int i = (n + checker->scope.horizon) % file->end;
    const Declaration *declaration = checker->files.declarations.items[i];
    if (declaration->kind != kind || !text_equal(declaration->name.text, name.text)) continue;
    const char *why = why_unseen(checker, i);
    if (!why) continue;
    diagnostics_note(checker->diagnostics, declaration->name.span, why, name.text);
    return true;
  }
  return false;
}

// ---- Undefined names ----

bool name_is_function(Checker *checker, const char *name) {
  NameList names = {0};
  builtin_names(checker->arena, &names);
  for (int i = 0; i < names.count; i++)
    if (text_equal(name, names.items[i])) return true;
  return scope_find_callable(checker, name) != NULL;
}

// Whether it comes after `//`, say, for a `symbol` of '/'.
static bool follows_pair(Span span, char symbol) {
  const char *text = span.source->text;
  int at = span.start;
  while (at > 0 && text[at - 1] == ' ') at--;
  return at >= 2 && text[at - 1] == symbol && text[at - 2] == symbol;
}

static void explain_value(Checker *checker, const Node *node) {
  Diagnostics *diagnostics = checker->diagnostics;
  const char *name = node->name.text;
  bool is_fallback = follows_pair(node->name.span, '?');
  if (explain_in_kernel(checker, node->name) ||
      explain_in_file(checker, node->name, DECLARATION_CONST) ||
      translate(checker, name, VALUES, COUNT_OF(VALUES)) ||
      (is_fallback && translate(checker, name, EDGES, COUNT_OF(EDGES))) ||
      suggest_value(checker, name))
    return;
  if (edge_rule_named(name))
    diagnostics_help(diagnostics, "as a rule for edges, it stands alone: 'X[i - 1] ?? %s'", name);
  else if (is_fallback && node->kind == NODE_NAME)
    diagnostics_help(diagnostics, "after '?\?' comes a value, or 'edge', 'wrap' or 'mirror'");
  else if (name_is_reduction(name))
    diagnostics_help(diagnostics, "a reduction has its body in parentheses: '%s[k](...)'", name);
  else if (name_is_function(checker, name))
    diagnostics_help(diagnostics, "a function is called with parentheses: '%s(...)'", name);
  else if (follows_pair(node->span, '/'))
    diagnostics_help(diagnostics, "'//' divides; a comment starts with '#'");
  else if (!checker->kernel)
    diagnostics_help(
        diagnostics,
        "outside a kernel there are no arrays or sizes, only arguments and constants%s",
        node->kind == NODE_SUBSCRIPTED ? "; pass the array as an argument" : "");
  else if (node->kind == NODE_NAME && name[1] == '\0' && name[0] >= 'i' && name[0] <= 'k')
    diagnostics_help(diagnostics, "if it is an index, give it a range: 'where %s in 0..N'", name);
  else if (node->kind == NODE_NAME)
    diagnostics_help(diagnostics, "make it a parameter, as in '%s: f32', or a 'const'", name);
}

void report_undefined_value(Checker *checker, const Node *node) {
  diagnostics_error(checker->diagnostics, node->name.span, "'%s' is not defined", node->name.text);
  explain_value(checker, node);
  scope_define(checker, BINDING_BROKEN, node->name, NULL);
}

void report_undefined_function(Checker *checker, const Node *call) {
  Diagnostics *diagnostics = checker->diagnostics;
  const char *name = call->name.text;
  const Binding *value = scope_find(checker, name);
  if (scope_find_kernel(checker, name)) {
    diagnostics_error(diagnostics, call->name.span,
                      "'%s' is a kernel, so its call must be a whole statement or right side",
                      name);
    diagnostics_help(diagnostics,
                     checker->scope.frame == checker->kernel_frame && checker->kernel
                         ? "name its output first, as in 'T = %s(...)', and read that"
                         : "a function works on elements, and cannot call '%s'",
                     name);
  } else if (text_equal(name, "grad") && !value) {
    diagnostics_error(diagnostics, call->name.span,
                      "'grad' must be a statement's whole right side");
    diagnostics_help(diagnostics,
                     "name its result first, as in 'dW = grad(loss, W)', and read that");
  } else if (name_is_reduction(name)) {
    diagnostics_error(diagnostics, call->name.span, "'%s' needs the index that it runs over", name);
    diagnostics_help(diagnostics, "name it in square brackets: '%s[k](A[i, k])%s'", name,
                     name_is_sort(name) ? "[rank]" : "");
  } else if (value && value->kind != BINDING_BROKEN) {
    diagnostics_error(diagnostics, call->name.span, "'%s' is %s, not a function", name,
                      value->role);
    if (value->kind == BINDING_ARRAY)
      diagnostics_help(diagnostics, "subscripts go in square brackets: '%s[...]'", name);
    else
      diagnostics_help(diagnostics, "to multiply, write '%s * (...)'", name);
  } else if (!value) {
    diagnostics_error(diagnostics, call->name.span, "there is no function '%s'", name);
    NameList names = {0};
    builtin_names(checker->arena, &names);
    add_declared(checker, DECLARATION_FUNCTION, &names);
    add_declared(checker, DECLARATION_KERNEL, &names);
    if (!explain_in_file(checker, call->name, DECLARATION_FUNCTION) &&
        !explain_in_file(checker, call->name, DECLARATION_KERNEL) &&
        !translate(checker, name, FUNCTIONS, COUNT_OF(FUNCTIONS)) &&
        !translate(checker, name, TYPES, COUNT_OF(TYPES)) &&
        !suggest_among(diagnostics, name, &names))
      diagnostics_help(diagnostics, "define it above, as in 'fn %s(x) = ...'", name);
  }
}

bool kernel_is_declared(const Checker *checker, const char *name) {
  for (int i = 0; i < checker->files.declarations.count; i++) {
    const Declaration *declaration = checker->files.declarations.items[i];
    if (declaration->kind == DECLARATION_KERNEL && text_equal(declaration->name.text, name))
      return true;
  }
  return false;
}

void report_undefined_kernel(Checker *checker, const Node *call) {
  Diagnostics *diagnostics = checker->diagnostics;
  const char *name = call->name.text;
  if (text_equal(name, checker->kernel->name.text)) {
    diagnostics_error(diagnostics, call->name.span, "'%s' cannot call itself", name);
    diagnostics_help(diagnostics, "there is no recursion; repeat statements with 'for'");
    return;
  }
  bool is_function = name_is_function(checker, name);
  diagnostics_error(diagnostics, call->name.span, "there is no kernel %s'%s'",
                    is_function ? "" : "or function ", name);
  NameList names = {0};
  add_declared(checker, DECLARATION_KERNEL, &names);
  add_declared(checker, DECLARATION_FUNCTION, &names);
  if (explain_in_file(checker, call->name, DECLARATION_KERNEL) ||
      (!is_function && explain_in_file(checker, call->name, DECLARATION_FUNCTION)))
    return;
  if (is_function)
    diagnostics_help(diagnostics, "'%s' is a function, whose one value is stored: 'Y[i] = %s(...)'",
                     name, name);
  else if (scope_find(checker, name))
    diagnostics_help(diagnostics, "subscripts go in square brackets: '%s[...]'", name);
  else if (text_equal(name, "return"))
    diagnostics_help(diagnostics,
                     "a kernel gives its results by storing to the outputs named after '->'");
  else if (!translate(checker, name, FUNCTIONS, COUNT_OF(FUNCTIONS)) &&
           !suggest_among(diagnostics, name, &names))
    diagnostics_help(diagnostics, "define it above, or import the file that has it");
}

void report_undefined_reduction(Checker *checker, const Node *reduction) {
  Diagnostics *diagnostics = checker->diagnostics;
  const char *name = reduction->name.text;
  diagnostics_error(diagnostics, reduction->name.span, "there is no reduction or scan '%s'", name);
  NameList names = {0};
  reduction_names(checker->arena, &names);
  if (scope_find(checker, name))
    diagnostics_help(diagnostics, "to multiply, write '%s[...] * (...)'", name);
  else if (!translate(checker, name, REDUCTIONS, COUNT_OF(REDUCTIONS)) &&
           !suggest_among(diagnostics, name, &names))
    diagnostics_help(
        diagnostics,
        "there are sum, prod, mean, max, min, argmax, argmin, logsumexp and softmax, and the "
        "scans cumsum, cumprod, cummax and cummin");
}

void report_undefined_type(Checker *checker, Name name) {
  if (checker_has_stopped(checker)) return;
  diagnostics_error(checker->diagnostics, name.span, "there is no type '%s'", name.text);
  NameList names = {0};
  add_declared(checker, DECLARATION_TYPE, &names);
  if (!explain_in_file(checker, name, DECLARATION_TYPE) &&
      !translate(checker, name.text, TYPES, COUNT_OF(TYPES)) &&
      !suggest_among(checker->diagnostics, name.text, &names))
    diagnostics_help(checker->diagnostics, "the types are bool, i8, i16, i32, i64, u8, u16, u32, "
                                           "u64, f8e4m3, f8e5m2, f16, bf16, f32 and f64");
}
