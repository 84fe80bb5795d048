// Terms in the language's syntax, for dumps, reports and the comments in generated code.
#include <ctype.h>

#include "ir/scalar.h"
#include "plan/ir/term.h"

// A term with much sharing unfolds to more text than anyone would read.
enum { LONGEST_TEXT = 2000 };

enum { LOOSEST, COMPARISON, ADDITIVE, MULTIPLICATIVE, TIGHTEST };

static int binding(const Term *term) {
  if (term->kind == TERM_CAST && type_widened(term->operands.items[0]->type) == term->type)
    return binding(term->operands.items[0]);
  if (term->kind == TERM_INDEX)
    return poly_as_symbol(term->index) || !term->index->count ? TIGHTEST : ADDITIVE;
  if (term->kind == TERM_BIND || term->kind == TERM_CHECK) return LOOSEST;
  if (term->kind != TERM_APPLY) return TIGHTEST;
  const OpInfo *info = op_info(term->op);
  if (isalpha(info->name[0]) || info->arity == 1) return TIGHTEST;
  if (term->op == OP_ADD || term->op == OP_SUB) return ADDITIVE;
  if (term->op == OP_MUL || term->op == OP_DIV) return MULTIPLICATIVE;
  return info->class == OP_CLASS_COMPARE ? COMPARISON : LOOSEST;
}

static void print(const Term *term, Text *out);

static void print_operand(const Term *term, int least_binding, Text *out) {
  bool is_enclosed = binding(term) < least_binding;
  if (is_enclosed) text_add(out, "(");
  print(term, out);
  if (is_enclosed) text_add(out, ")");
}

static void print_call(const char *name, const TermList *operands, Text *out) {
  text_printf(out, "%s(", name);
  for (int i = 0; i < operands->count; i++) {
    if (i) text_add(out, ", ");
    print(operands->items[i], out);
  }
  text_add(out, ")");
}

static void print_application(const Term *term, Text *out) {
  const OpInfo *info = op_info(term->op);
  const Term *const *operands = term->operands.items;
  if (isalpha(info->name[0])) {
    print_call(info->name, &term->operands, out);
  } else if (info->arity == 1) {
    text_add(out, info->name);
    print_operand(operands[0], TIGHTEST, out);
  } else if (term->op != OP_SELECT) {
    int own = binding(term);
    bool is_plain = own != LOOSEST || info->class == OP_CLASS_LOGIC;
    print_operand(operands[0], is_plain ? own + (own <= COMPARISON) : TIGHTEST, out);
    text_printf(out, " %s ", info->name);
    print_operand(operands[1], is_plain ? own + 1 : TIGHTEST, out);
  } else if (operands[2]->kind == TERM_SKIP) {
    print(operands[1], out);
    text_add(out, " if ");
    print(operands[0], out);
  } else {
    for (int i = 0; i < 3; i++) {
      print_operand(operands[i], COMPARISON, out);
      text_add(out, (const char *[]){" ? ", " : ", ""}[i]);
    }
  }
}

static void print_ranges(const Term *term, Text *out) {
  for (int i = 0; i < term->bound.count; i++) {
    Range range = term_range(term, i);
    text_printf(out, "%s%s in ", i ? ", " : "", range.symbol->name);
    print(range.start, out);
    text_add(out, "..");
    print(range.end, out);
  }
}

static void print_read(const Term *read, Text *out) {
  const Tensor *tensor = read->read.tensor;
  text_add(out, tensor->name);
  for (int d = 0; d < tensor->rank; d++)
    text_printf(out, "%s%s", d ? ", " : "[", poly_text(read->read.subscripts[d]));
  if (tensor->rank) text_add(out, "]");
}

static void print_store(const Term *store, Text *out) {
  Monoid monoid = store->store.monoid;
  print_read(store->store.place, out);
  if (store->store.is_atomic)
    text_printf(out, " %s= ", op_info(monoid_op(monoid))->name);
  else
    text_add(out, " = ");
  print(store->operands.items[0], out);
}

static void print(const Term *term, Text *out) {
  if (out->length > LONGEST_TEXT) return;
  const Term *const *operands = term->operands.items;
  switch (term->kind) {
  case TERM_CONSTANT: text_add(out, scalar_text(out->arena, term->constant)); break;
  case TERM_INDEX: text_add(out, poly_text(term->index)); break;
  case TERM_SCALAR: text_add(out, term->scalar->name); break;
  case TERM_READ: print_read(term, out); break;
  case TERM_TABLE:
    text_printf(out, "%s[%s]", term->table->name, poly_text(operands[0]->index));
    break;
  case TERM_APPLY: print_application(term, out); break;
  case TERM_CAST:
    if (type_widened(operands[0]->type) == term->type)
      print(operands[0], out);
    else
      print_call(type_name(term->type), &term->operands, out);
    break;
  case TERM_BIND:
    print(operands[0], out);
    if (!term->bound.count) break;
    text_printf(out, " with %s = ", term->bound.items[0]->name);
    print_operand(operands[1], COMPARISON, out);
    break;
  case TERM_CHECK:
    text_add(out, "checked ");
    print(operands[1], out);
    break;
  case TERM_REDUCE:
    text_printf(out, "%s[", monoid_name(term->monoid));
    print_ranges(term, out);
    text_add(out, "](");
    print(operands[0], out);
    text_add(out, ")");
    break;
  case TERM_SORT:
    text_printf(out, "%s[", monoid_sort_name(term->monoid));
    print_ranges(term, out);
    text_add(out, "](");
    print(sort_key(term), out);
    text_add(out, ")[");
    print(sort_rank(term), out);
    text_add(out, "]");
    break;
  case TERM_TICKET:
    print(operands[0], out);
    text_add(out, "++");
    break;
  case TERM_STORE: print_store(term, out); break;
  case TERM_EACH:
    print(operands[0], out);
    text_add(out, " where ");
    print_ranges(term, out);
    break;
  case TERM_SKIP: text_add(out, "skip"); break;
  }
}

const char *term_text(const Term *term) {
  Text text = {.arena = term_arena(term)};
  print(term, &text);
  if (text.length <= LONGEST_TEXT) return text_string(&text);
  return text_format(text.arena, "%.*s ...", LONGEST_TEXT, text_string(&text));
}
