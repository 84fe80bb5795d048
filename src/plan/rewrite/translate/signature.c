// The first questions about a call: how large its sizes are, which are small enough to be worth
// building into the code, and how its arrays lie in memory.
#include "base/integer.h"
#include "plan/rewrite/translate/translator.h"
#include "plan/sizes/built_in.h"

// Below this, sums of a few sizes fit 32 bits.
enum { NARROW_SIZE = 1 << 30 };
// Below this, a product of two parameters cannot wrap an i32.
enum { MODEST_PARAMETER = 1 << 15 };

// ---- Sizes and scalars ----

static bool require_narrow(Plan *plan, const Poly *value, int64_t limit) {
  if (plan->switched_off & SWITCH_OFF_NARROW_INDICES) return false;
  return class_require_within(&plan->class, value, 1, limit) ||
         class_require_within(&plan->class, value, 0, limit);
}

// A value that was only guessed would make a launcher's fast kernels serve no real call.
static const Poly *built_in_or_symbol(Plan *plan, const Symbol *symbol, int largest) {
  const bool *is_guessed = plan->class.arguments->is_guessed;
  if (largest < 0 || (is_guessed && is_guessed[symbol->var->id])) return symbol->poly;
  if (plan->builds_in_little && largest > LARGEST_BUILT_IN_ROW) largest = LARGEST_BUILT_IN_ROW;
  if (plan->builds_in_nothing) {
    class_tell_apart(&plan->class, symbol->poly, largest);
    return symbol->poly;
  }
  int64_t value;
  if (!class_require_constant(&plan->class, symbol->poly, largest, &value)) return symbol->poly;
  plan->largest_built_in = int_max(plan->largest_built_in, value);
  return poly_int(plan->algebra, value);
}

static const Poly *size_value(Plan *plan, const Var *size, VarUse use) {
  if (size->is_fixed) return poly_int(plan->algebra, size->fixed);
  if (plan->fixes_sizes) return poly_int(plan->algebra, plan->class.arguments->vars[size->id].i);
  Symbol description = {SYMBOL_VAR, size->name, poly_int(plan->algebra, 0), .var = size};
  const Symbol *symbol = symbol_create(plan->algebra, description);
  if (!require_narrow(plan, symbol->poly, NARROW_SIZE))
    class_require_within(&plan->class, symbol->poly, 1, INT64_MAX);
  return built_in_or_symbol(plan, symbol, use.largest_built_in);
}

// An integer parameter is a symbol when its range is known, from its type or from the class.
static const Term *scalar_value(Plan *plan, const Var *scalar, VarUse use) {
  const Term *opaque = term_cast(term_scalar(plan->terms, scalar), scalar->type);
  if (!type_is_integer(scalar->type) || scalar->type == TYPE_U64) return opaque;
  Symbol description = {SYMBOL_VAR, scalar->name, .var = scalar};
  bool is_bounded = scalar->type != TYPE_I64;
  if (is_bounded) {
    description.low = poly_int(plan->algebra, type_lowest(scalar->type).i);
    description.high = poly_int(plan->algebra, type_highest(scalar->type).i);
  }
  const Symbol *symbol = symbol_create(plan->algebra, description);
  if (use.is_in_index)
    is_bounded |= require_narrow(plan, symbol->poly, MODEST_PARAMETER) ||
                  require_narrow(plan, symbol->poly, NARROW_SIZE);
  if (!is_bounded) return opaque;
  return term_cast(term_index(plan->terms, built_in_or_symbol(plan, symbol, use.largest_built_in)),
                   scalar->type);
}

// ---- Arrays ----

// Whether a stride is `expected`. An emitted launcher takes contiguous arrays alone, so there it
// goes without saying.
static bool stride_is(Plan *plan, const Poly *stride, const Poly *expected) {
  bool is_for_launcher = plan->class.is_general && !(plan->switched_off & SWITCH_OFF_REQUIREMENTS);
  return is_for_launcher || class_equals(&plan->class, stride, expected);
}

static void translate_strides(Plan *plan, Tensor *tensor) {
  const Poly *one = poly_int(plan->algebra, 1);
  const Poly *packed = one;
  for (int d = tensor->rank - 1; d >= 0; d--) {
    const char *name = text_format(plan->arena, "%s_stride%d", tensor->name, d);
    Symbol description = {SYMBOL_STRIDE, name, .array = tensor->array, .axis = d};
    const Poly *stride = symbol_create(plan->algebra, description)->poly;
    if (stride_is(plan, stride, packed))
      stride = packed;
    else if (stride_is(plan, stride, one))
      stride = one;
    else
      require_narrow(plan, stride, NARROW_SIZE);
    tensor->is_dense &= stride == tensor->strides[d];
    tensor->strides[d] = stride;
    packed = poly_mul(stride, tensor->dims[d]);
  }
}

Tensor *translate_array(Translator *translator, const Array *array) {
  Plan *plan = translator->plan;
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < array->rank; d++) dims[d] = translate_size(translator, array->dims[d]);
  Tensor *tensor = plan_add_tensor(plan, array->name, array->type, dims, array->rank);
  tensor->name = array->name;
  tensor->loop = translator->around.loop;
  translator->tensors[array->id] = tensor;
  return tensor;
}

static void translate_parameter(Translator *translator, const Array *array) {
  Plan *plan = translator->plan;
  Tensor *tensor = translate_array(translator, array);
  tensor->array = array;
  Symbol address = {SYMBOL_ADDRESS, array->name, .multiple_of = type_bytes(array->type),
                    .array = array};
  tensor->address = symbol_create(plan->algebra, address);
  for (int d = 0; d < array->rank; d++)
    if (!require_narrow(plan, tensor->dims[d], NARROW_SIZE))
      class_know_not_negative(&plan->class, tensor->dims[d]);
  translate_strides(plan, tensor);
}

void translate_signature(Translator *translator) {
  Plan *plan = translator->plan;
  const Program *program = plan->program;
  const VarUse *uses = program_var_uses(plan->arena, program);
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    translator->values[scalar->id] = scalar_value(plan, scalar, uses[scalar->id]);
  }
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    translator->values[size->id] = term_index(plan->terms, size_value(plan, size, uses[size->id]));
  }
  for (int i = 0; i < program->signature_array_count; i++)
    translate_parameter(translator, program->arrays.items[i]);
}
