// What a launcher tests on the host: that a call is valid, and that a module can serve it.
#include "base/integer.h"
#include "codegen/cuda/printer.h"

static const char REFUSAL[] = "return cudaErrorInvalidValue;";

// Adds a test to a chain of them, unless it is there already.
typedef struct {
  Code code; // with no text while the chain is empty
  const char *symbol;
  Table seen;
} Chain;

static void chain_add(Printer *printer, Chain *chain, Code test) {
  chain->seen.arena = printer->arena;
  if (table_get_name(&chain->seen, test.text)) return;
  table_put_name(&chain->seen, test.text, chain);
  chain->code =
      chain->code.text ? code_binary(printer->arena, chain->code, chain->symbol, test) : test;
}

// ---- Refusing a call ----

static void add_shape_test(Printer *printer, Chain *chain, const Code *dims, int rank) {
  bool is_open = false;
  for (int axis = 0; axis < rank; axis++) is_open |= !dims[axis].is_literal || dims[axis].low < 0;
  if (!is_open) return;
  Code test = code_call(printer->arena, TYPE_BOOL, "hd_is_shape", dims, rank);
  chain_add(printer, chain, code_unary(printer->arena, "!", test));
}

// Whether testing the arrays' shapes tests the size too, before anything is computed from it.
static bool is_tested_as_dimension(const Program *program, const Var *size) {
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    bool has_size = false;
    for (int axis = 0; axis < array->rank; axis++) {
      const Expr *dim = array->dims[axis];
      if (dim->kind != EXPR_VAR && dim->kind != EXPR_CONSTANT) return false;
      has_size |= dim->kind == EXPR_VAR && dim->var == size;
    }
    if (has_size) return true;
  }
  return false;
}

static void print_size_tests(Printer *printer, const Program *program) {
  Chain chain = {.symbol = "||"};
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (!size->is_fixed && !is_tested_as_dimension(program, size))
      add_shape_test(printer, &chain, (Code[]){printer_code(printer, size)}, 1);
  }
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    Code dims[MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++)
      dims[axis] = cuda_host_expr(printer, array->dims[axis]);
    add_shape_test(printer, &chain, dims, array->rank);
  }
  if (chain.code.text) print_line(printer, "if (%s) %s", chain.code.text, REFUSAL);
}

static Code precondition_code(Printer *printer, const Precondition *precondition) {
  Expr always = {EXPR_REDUCE, TYPE_BOOL,
                 .reduce = {MONOID_MIN, precondition->loops, precondition->condition}};
  return cuda_host_expr(printer, precondition->loops.count ? &always : precondition->condition);
}

static void print_precondition(Printer *printer, const Precondition *precondition) {
  Arena *arena = printer->arena;
  Code holds = precondition_code(printer, precondition);
  print_comment(printer,
                text_format(arena, "What is needed at %s.", span_place(arena, precondition->span)));
  print_line(printer, "if (%s) %s", code_unary(arena, "!", holds).text, REFUSAL);
}

void cuda_print_call_tests(Printer *printer, const Program *program) {
  print_size_tests(printer, program);
  for (int i = 0; i < program->preconditions.count; i++)
    print_precondition(printer, &program->preconditions.items[i]);
}

static Code overrun_code(Printer *printer, const BoundsTest *test) {
  Arena *arena = printer->arena;
  Code zero = code_integer(arena, 0), low = cuda_host_index(printer, test->low);
  Chain runs = {.symbol = "&&"}, overruns = {.symbol = "||"};
  for (int i = 0; i < test->extents.count; i++) {
    Code extent = cuda_host_index(printer, test->extents.items[i]);
    if (extent.low <= 0) chain_add(printer, &runs, code_binary(arena, extent, ">", zero));
  }
  if (low.low < 0) chain_add(printer, &overruns, code_binary(arena, low, "<", zero));
  chain_add(printer, &overruns,
            code_binary(arena, cuda_host_index(printer, test->high),
                        ">=", cuda_host_index(printer, test->dimension)));
  chain_add(printer, &runs, overruns.code);
  return runs.code;
}

static void print_bounds_test(Printer *printer, const BoundsTest *test) {
  Arena *arena = printer->arena;
  print_comment(printer,
                text_format(arena, "Subscript %d of %s, at %s.", test->access.axis + 1,
                            access_name(&test->access), span_place(arena, test->access.span)));
  print_line(printer, "if (%s) %s", overrun_code(printer, test).text, REFUSAL);
}

void cuda_print_list_tests(Printer *printer, const LaunchList *list) {
  for (int i = 0; i < list->bounds_tests.count; i++)
    print_bounds_test(printer, &list->bounds_tests.items[i]);
  if (list->fault_sites.count) print_line(printer, "if (!fault) %s", REFUSAL);
  if (!poly_equals_int(list->scratch_bytes, 0))
    print_line(printer, "if (!hd_is_scratch(scratch, %s)) %s",
               cuda_host_index(printer, list->scratch_bytes).text, REFUSAL);
}

// ---- Choosing a module ----

static void add_condition(Printer *printer, Chain *chain, const Condition *condition) {
  Arena *arena = printer->arena;
  Code value = cuda_host_index(printer, condition->value);
  if (condition->kind == CONDITION_MULTIPLE) {
    Code remainder = code_binary(arena, value, "%", code_integer(arena, condition->divisor));
    chain_add(printer, chain, code_binary(arena, remainder, "==", code_integer(arena, 0)));
    return;
  }
  Code low = code_integer(arena, condition->low), high = code_integer(arena, condition->high);
  if (condition->low == condition->high) {
    chain_add(printer, chain, code_binary(arena, value, "==", low));
    return;
  }
  if (condition->low != INT64_MIN && value.low < low.low)
    chain_add(printer, chain, code_binary(arena, value, ">=", low));
  if (condition->high == INT64_MAX) return;
  if (condition->high > UINT16_MAX && int_is_power_of_two(condition->high))
    high = code_binary(arena, code_as(arena, code_integer(arena, 1), high.type), "<<",
                       code_integer(arena, __builtin_ctzll((uint64_t)condition->high)));
  chain_add(printer, chain, code_binary(arena, value, "<=", high));
}

// A greater divisor of the same value makes this one needless.
static bool is_implied(const ConditionList *conditions, const Condition *condition) {
  for (int i = 0; condition->kind == CONDITION_MULTIPLE && i < conditions->count; i++) {
    const Condition *other = &conditions->items[i];
    if (other->is_required && other->kind == CONDITION_MULTIPLE &&
        other->value == condition->value && other->divisor > condition->divisor &&
        other->divisor % condition->divisor == 0)
      return true;
  }
  return false;
}

// Without its upper bound, if another condition has a lower one.
static Condition less_loose_bound(const ConditionList *conditions, Condition condition) {
  for (int i = 0; condition.low != condition.high && i < conditions->count; i++) {
    const Condition *other = &conditions->items[i];
    if (other->is_required && other->kind == CONDITION_WITHIN && other->value == condition.value &&
        other->high < condition.high) {
      condition.high = INT64_MAX;
      break;
    }
  }
  return condition;
}

static void add_cluster_tests(Printer *printer, Chain *chain, const Listing *listing,
                              const StepList *steps) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LOOP) add_cluster_tests(printer, chain, listing, &step->loop.body);
    if (step->kind != STEP_LAUNCH || launch_blocks_together(&step->launch) <= 1) continue;
    const char *test =
        text_format(printer->arena, "hd_holds_%s(%s, %d, %s, stream)",
                    step->launch.is_cooperative ? "grid" : "cluster",
                    listing->kernel_names[step->launch.number],
                    launch_blocks_together(&step->launch), cuda_block_text(printer, &step->launch));
    chain_add(printer, chain, code_primary(test, TYPE_BOOL));
  }
}

static Chain required_conditions(Printer *printer, const Module *module) {
  const ConditionList *conditions = &module->launches.conditions;
  Chain chain = {.symbol = "&&"};
  for (int i = 0; i < conditions->count; i++) {
    Condition condition = less_loose_bound(conditions, conditions->items[i]);
    if (condition.is_required && !is_implied(conditions, &condition))
      add_condition(printer, &chain, &condition);
  }
  return chain;
}

Code cuda_module_test(Printer *printer, const Listing *listing) {
  Chain chain = required_conditions(printer, listing->module);
  add_cluster_tests(printer, &chain, listing, &listing->module->launches.steps);
  return chain.code.text ? chain.code : code_primary("true", TYPE_BOOL);
}

Code cuda_module_assumptions(Printer *printer, const Module *module) {
  const Program *program = module->program;
  const BoundsTestList *tests = &module->launches.bounds_tests;
  Chain chain = required_conditions(printer, module);
  for (int i = 0; i < program->preconditions.count; i++)
    chain_add(printer, &chain, precondition_code(printer, &program->preconditions.items[i]));
  for (int i = 0; i < tests->count; i++)
    chain_add(printer, &chain,
              code_unary(printer->arena, "!", overrun_code(printer, &tests->items[i])));
  return chain.code;
}
