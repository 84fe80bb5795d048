// The derivative of each operation, written in the language itself.
#include <assert.h>
#include <string.h>

#include "frontend/grad/grad.h"
#include "ir/scalar.h"

typedef struct {
  const char *operands[MAX_ARITY];
} Rule;

// What each operand adds to its adjoint, or null for 0. The operands are x and y, the result is r,
// and its seed is g. `c ? e : 0` is a guard: nothing within the operand counts where c fails.
static Rule rule_of(Op op) {
  switch (op) {
  case OP_ADD: return (Rule){{"g", "g"}};
  case OP_SUB: return (Rule){{"g", "-g"}};
  case OP_MUL: return (Rule){{"g * y", "g * x"}};
  case OP_DIV: return (Rule){{"g / y", "-(g * r / y)"}};
  case OP_MOD: return (Rule){{"g", "-(g * (x // y))"}};
  case OP_FMOD: return (Rule){{"g", "-(g * round((x - r) / y))"}};
  case OP_NEGATE: return (Rule){{"-g"}};
  case OP_POW_INT: return (Rule){{"y != 0 ? g * y * x ** (y - 1) : 0"}};
  case OP_POW:
    return (Rule){{"x != 0 || y != 0 ? g * y * pow(x, y - 1) : 0", "x != 0 ? g * r * log(x) : 0"}};
  case OP_SELECT: return (Rule){{NULL, "x ? g : 0", "!x ? g : 0"}};
  case OP_ABS: return (Rule){{"x != 0 ? g * sign(x) : 0"}};
  case OP_FMIN:
  case OP_MIN: return (Rule){{"x < y ? g : 0", "!(x < y) ? g : 0"}};
  case OP_MAX: return (Rule){{"x > y ? g : 0", "!(x > y) ? g : 0"}};
  case OP_COPYSIGN: return (Rule){{"g * sign(x) * sign(r)"}};
  case OP_SQRT: return (Rule){{"g / (2 * r)"}};
  case OP_RSQRT: return (Rule){{"g * -0.5 * r * r * r"}};
  case OP_CBRT: return (Rule){{"g / (3 * r * r)"}};
  case OP_HYPOT: return (Rule){{"r != 0 ? g * (x / r) : 0", "r != 0 ? g * (y / r) : 0"}};
  case OP_EXP: return (Rule){{"g * r"}};
  case OP_EXP2: return (Rule){{"g * r * log(2)"}};
  case OP_EXPM1: return (Rule){{"g * exp(x)"}};
  case OP_LOG: return (Rule){{"g / x"}};
  case OP_LOG2: return (Rule){{"g / (x * log(2))"}};
  case OP_LOG10: return (Rule){{"g / (x * log(10))"}};
  case OP_LOG1P: return (Rule){{"g / (1 + x)"}};
  case OP_SIN: return (Rule){{"g * cos(x)"}};
  case OP_COS: return (Rule){{"-(g * sin(x))"}};
  case OP_TAN: return (Rule){{"g * (1 + r * r)"}};
  case OP_ASIN: return (Rule){{"g * rsqrt((1 - x) * (1 + x))"}};
  case OP_ACOS: return (Rule){{"-(g * rsqrt((1 - x) * (1 + x)))"}};
  case OP_ATAN: return (Rule){{"g / (1 + x * x)"}};
  case OP_ATAN2:
    return (Rule){
        {"g * (y / hypot(x, y)) / hypot(x, y)", "-(g * (x / hypot(x, y)) / hypot(x, y))"}};
  case OP_SINH: return (Rule){{"g * cosh(x)"}};
  case OP_COSH: return (Rule){{"g * sinh(x)"}};
  case OP_TANH: return (Rule){{"g * (1 - r * r)"}};
  case OP_SIGMOID: return (Rule){{"g * r * (1 - r)"}};
  case OP_ERF: return (Rule){{"g * exp(-(x * x)) * (2 / sqrt(acos(-1)))"}};
  case OP_ERFC: return (Rule){{"g * exp(-(x * x)) * (-2 / sqrt(acos(-1)))"}};
  // Steps, and what takes or gives no number that varies smoothly.
  case OP_FLOOR_DIV:
  case OP_SIGN:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC:
  case OP_BIT_AND:
  case OP_BIT_OR:
  case OP_BIT_XOR:
  case OP_BIT_NOT:
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT:
  case OP_POPCOUNT:
  case OP_BITCAST:
  case OP_PHILOX:
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_GREATER:
  case OP_GREATER_EQUAL:
  case OP_EQUAL:
  case OP_NOT_EQUAL:
  case OP_NOT:
  case OP_AND:
  case OP_OR:
  case OP_IS_NAN:
  case OP_IS_INF: break;
  }
  return (Rule){0};
}

// ---- Applying one ----

static const Node *parsed(Grad *g, const char *text) {
  const Node *node = table_get_name(&g->rules, text);
  if (node) return node;
  Source source = {"", text, .length = strlen(text)};
  DeclarationList declarations = {0};
  syntax_parse(g->arena, arena_copy(g->arena, &source, 1, sizeof source), PARSE_EXPRESSION,
               &(Diagnostics){.arena = g->arena}, &declarations);
  assert(declarations.count == 1);
  table_put_name(&g->rules, text, declarations.items[0]->value);
  return declarations.items[0]->value;
}

typedef struct {
  const Grad *g;
  const Expr *operation, *result, *seed;
} Terms;

static const Expr *named(const Terms *terms, char name) {
  if (name == 'g') return terms->seed;
  return name == 'r' ? terms->result : terms->operation->apply.operands[name - 'x'];
}

static const Expr *instantiate(const Terms *terms, const Node *node) {
  const Grad *g = terms->g;
  Type type = terms->seed->type;
  if (node->kind == NODE_LITERAL) return new_number(g, type, scalar_to_double(node->literal));
  if (node->kind == NODE_NAME) return named(terms, node->name.text[0]);
  Op op = node->op;
  if (node->kind == NODE_CALL) find_builtin(node->name.text, &op);
  const Expr *x = instantiate(terms, node->children[0]);
  if (node->count == 1) return new_apply(g, op, x, NULL);
  const Expr *y = instantiate(terms, node->children[1]);
  if (op_info(op)->class == OP_CLASS_LOGIC) return new_apply(g, op, x, y);
  // The exponent of a whole power is the only integer.
  if (op != OP_POW_INT) return new_apply(g, op, new_cast(g, x, type), new_cast(g, y, type));
  return is_number(y, 0) ? new_number(g, type, 1) : new_apply(g, op, x, new_cast(g, y, TYPE_I64));
}

Partial rule_apply(Grad *g, const Expr *operation, int operand, const Expr *result,
                   const Expr *seed) {
  const char *text = rule_of(operation->apply.op).operands[operand];
  if (!text) return (Partial){0};
  const Node *node = parsed(g, text);
  Terms terms = {g, operation, result, seed};
  if (node->kind != NODE_SELECT) return (Partial){.seed = instantiate(&terms, node)};
  const Expr *guard = instantiate(&terms, node->children[0]);
  if (is_number(guard, false)) return (Partial){0};
  return (Partial){instantiate(&terms, node->children[1]), is_number(guard, true) ? NULL : guard};
}
