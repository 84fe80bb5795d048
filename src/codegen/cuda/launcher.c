// The .cu file for nvcc: helpers and kernels, private to the file, and then the launchers. Each
// launcher checks its sizes, tests what each module assumes, and follows a launch list.
#include "base/integer.h"
#include "codegen/cuda/printer.h"

static const char REFUSAL[] = "return cudaErrorInvalidValue;";

static Code host_index(Printer *printer, const Poly *poly) {
  return cuda_index(printer, poly, INDEX_SIGNED);
}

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

static void print_precondition(Printer *printer, const Precondition *precondition) {
  Arena *arena = printer->arena;
  Expr always = {EXPR_REDUCE, TYPE_BOOL,
                 .reduce = {MONOID_MIN, precondition->loops, precondition->condition}};
  Code holds =
      cuda_host_expr(printer, precondition->loops.count ? &always : precondition->condition);
  print_comment(printer,
                text_format(arena, "What is needed at %s.", span_place(arena, precondition->span)));
  print_line(printer, "if (%s) %s", code_unary(arena, "!", holds).text, REFUSAL);
}

static void print_bounds_test(Printer *printer, const BoundsTest *test) {
  Arena *arena = printer->arena;
  Code zero = code_integer(arena, 0), low = host_index(printer, test->low);
  Chain runs = {.symbol = "&&"}, overruns = {.symbol = "||"};
  for (int i = 0; i < test->extents.count; i++) {
    Code extent = host_index(printer, test->extents.items[i]);
    if (extent.low <= 0) chain_add(printer, &runs, code_binary(arena, extent, ">", zero));
  }
  if (low.low < 0) chain_add(printer, &overruns, code_binary(arena, low, "<", zero));
  chain_add(printer, &overruns,
            code_binary(arena, host_index(printer, test->high),
                        ">=", host_index(printer, test->dimension)));
  chain_add(printer, &runs, overruns.code);
  print_comment(printer,
                text_format(arena, "Subscript %d of %s, at %s.", test->access.axis + 1,
                            access_name(&test->access), span_place(arena, test->access.span)));
  print_line(printer, "if (%s) %s", runs.code.text, REFUSAL);
}

// ---- Choosing a module ----

static void add_condition(Printer *printer, Chain *chain, const Condition *condition) {
  Arena *arena = printer->arena;
  Code value = host_index(printer, condition->value);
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

static const char *braced_numbers(Printer *printer, const int *numbers, int count) {
  Text text = {.arena = printer->arena};
  for (int i = 0; i < count; i++) text_printf(&text, "%s%d", i ? ", " : "", numbers[i]);
  return text_format(printer->arena, "{%s}", text_string(&text));
}

// A launch's block and its shared memory, as arguments.
static const char *block_text(Printer *printer, const Launch *launch) {
  int rank = 3;
  while (rank > 1 && launch->block[rank - 1] == 1) rank--;
  return text_format(printer->arena, "%s, %d", braced_numbers(printer, launch->block, rank),
                     launch->shared_bytes);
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
                    launch_blocks_together(&step->launch), block_text(printer, &step->launch));
    chain_add(printer, chain, code_primary(test, TYPE_BOOL));
  }
}

static Code required_conditions(Printer *printer, const Listing *listing) {
  const ConditionList *conditions = &listing->module->launches.conditions;
  Chain chain = {.symbol = "&&"};
  for (int i = 0; i < conditions->count; i++)
    if (conditions->items[i].is_required && !is_implied(conditions, &conditions->items[i]))
      add_condition(printer, &chain, &conditions->items[i]);
  add_cluster_tests(printer, &chain, listing, &listing->module->launches.steps);
  return chain.code.text ? chain.code : code_primary("true", TYPE_BOOL);
}

// ---- Steps ----

static const char *address_text(Printer *printer, Address address) {
  const char *base = address.array ? printer_code(printer, address.array).text : "scratch";
  if (!address.offset || poly_equals_int(address.offset, 0)) return base;
  return text_format(
      printer->arena, "(char *)%s + %s", base,
      code_operand(printer->arena, host_index(printer, address.offset), BINDS_PRODUCT));
}

static const char *braced(Printer *printer, const Poly *const *polys, int count) {
  Text text = {.arena = printer->arena};
  for (int i = 0; i < count; i++)
    text_printf(&text, "%s%s", i ? ", " : "", host_index(printer, polys[i]).text);
  return text_format(printer->arena, "{%s}", text_string(&text));
}

static void print_attempt(Printer *printer, const char *call, bool is_last) {
  print_line(printer, is_last ? "return %s;" : "if (int error = %s) return error;", call);
}

static const char *print_tensor_map(Printer *printer, const TensorMap *map, const char *wish) {
  const char *name = names_claim(printer, wish);
  print_line(printer, "auto %s = hd_blank_tensor_map();", name);
  print_attempt(printer,
                text_format(printer->arena,
                            "hd_encode_tensor_map(&%s, %s, %d, %d, %s, %s, %s, %s, %d%s)", name,
                            address_text(printer, map->base), type_bytes(map->type), map->rank,
                            braced(printer, map->dims, map->rank),
                            braced(printer, map->strides + 1, map->rank - 1),
                            braced_numbers(printer, map->box, map->rank),
                            braced_numbers(printer, map->steps, map->rank), map->swizzle_bytes,
                            map->rounds_to_tf32 ? ", true" : ""),
                false);
  return name;
}

static const char *argument_text(Printer *printer, const Parameter *parameter) {
  const LaunchArgument *argument = &parameter->argument;
  switch (argument->kind) {
  case ARGUMENT_POINTER: return address_text(printer, argument->pointer);
  case ARGUMENT_INDEX: return host_index(printer, argument->index.value).text;
  case ARGUMENT_DIVISOR:
    return text_format(printer->arena, "hd_make_divisor(%s)",
                       host_index(printer, argument->divisor).text);
  case ARGUMENT_SCALAR: return printer_code(printer, argument->scalar).text;
  case ARGUMENT_TENSOR_MAP: return print_tensor_map(printer, argument->tensor_map, parameter->name);
  case ARGUMENT_FAULT: break;
  }
  return "fault";
}

static const char *launch_text(Printer *printer, const Listing *listing, const Launch *launch) {
  const Kernel *kernel = listing->module->kernels.items[launch->number];
  int grid_rank = 3;
  while (grid_rank > 1 && poly_equals_int(launch->grid[grid_rank - 1], 1)) grid_rank--;
  Text text = {.arena = printer->arena};
  text_printf(&text, "hd_launch%s(%s, %s, %s, queue",
              launch->is_cooperative ? "_together"
              : launch->is_dependent ? "<true>"
                                     : "",
              listing->kernel_names[launch->number], braced(printer, launch->grid, grid_rank),
              block_text(printer, launch));
  for (int i = 0; i < kernel->parameters.count; i++)
    text_printf(&text, ", %s", argument_text(printer, &kernel->parameters.items[i]));
  text_add(&text, ")");
  return text_string(&text);
}

static void print_steps(Printer *printer, const Listing *listing, const StepList *steps,
                        bool returns);

static void print_loop(Printer *printer, const Listing *listing, const Step *step) {
  int mark = printer->names.order.count;
  Code start = host_index(printer, step->loop.start), end = host_index(printer, step->loop.end);
  const char *name = printer_name(printer, step->loop.var, step->loop.var->name, TYPE_I64);
  print_line(printer, "for (long long %s = %s; %s < %s; %s++) {", name, start.text, name,
             code_operand(printer->arena, end, BINDS_SUM), name);
  printer->depth++;
  print_steps(printer, listing, &step->loop.body, false);
  print_close(printer);
  names_release(printer, mark);
}

static void print_step(Printer *printer, const Listing *listing, const Step *step, bool is_last) {
  const char *call = NULL;
  switch (step->kind) {
  case STEP_LAUNCH: call = launch_text(printer, listing, &step->launch); break;
  case STEP_ZERO:
    call =
        text_format(printer->arena, "hd_zero(%s, %s, stream)", address_text(printer, step->zero.at),
                    host_index(printer, step->zero.bytes).text);
    break;
  case STEP_SET_CONSTANT:
    call = text_format(printer->arena,
                       "cudaMemcpyToSymbolAsync(%s, %s, %d, 0, cudaMemcpyDeviceToDevice, "
                       "(cudaStream_t)stream)",
                       (const char *)table_get_name(&listing->constant_names, step->constant.name),
                       address_text(printer, step->constant.from), step->constant.bytes);
    break;
  case STEP_LOOP: print_loop(printer, listing, step); return;
  }
  print_attempt(printer, call, is_last);
}

static void print_steps(Printer *printer, const Listing *listing, const StepList *steps,
                        bool returns) {
  for (int i = 0; i < steps->count; i++)
    print_step(printer, listing, steps->items[i], returns && i == steps->count - 1);
  if (returns && (!steps->count || steps->items[steps->count - 1]->kind == STEP_LOOP))
    print_line(printer, "return cudaSuccess;");
}

static void print_launch_list(Printer *printer, const Listing *listing) {
  const LaunchList *list = &listing->module->launches;
  int mark = printer->names.order.count;
  for (int i = 0; i < list->bounds_tests.count; i++)
    print_bounds_test(printer, &list->bounds_tests.items[i]);
  if (list->fault_sites.count) print_line(printer, "if (!fault) %s", REFUSAL);
  if (!poly_equals_int(list->scratch_bytes, 0))
    print_line(printer, "if (!hd_is_scratch(scratch, %s)) %s",
               host_index(printer, list->scratch_bytes).text, REFUSAL);
  if (list->kernel_count) print_line(printer, "auto queue = hd_make_queue(stream);");
  print_steps(printer, listing, &list->steps, true);
  names_release(printer, mark);
}

// ---- Functions and files ----

typedef struct {
  Listing tiers[TIER_COUNT];
} Listings;

static Code greater_bytes(Arena *arena, Code a, Code b) {
  if (!a.high && b.low >= 0) return b;
  if (text_equal(a.text, b.text) || (!b.high && a.low >= 0)) return a;
  return code_apply(arena, OP_MAX, TYPE_I64, (Code[]){a, b}, true);
}

static void print_scratch_function(Printer *printer, const Launcher *launcher) {
  int mark = printer->names.order.count;
  print_gap(printer);
  cuda_print_scratch_head(printer, launcher, "extern \"C\" ", " {");
  printer->depth++;
  Code bytes = code_integer(printer->arena, 0);
  for (int tier = 0; tier < TIER_COUNT; tier++)
    if (launcher->modules[tier])
      bytes = greater_bytes(printer->arena, bytes,
                            host_index(printer, launcher->modules[tier]->launches.scratch_bytes));
  print_line(printer, "return %s;", bytes.text);
  print_close(printer);
  names_release(printer, mark);
}

static void print_launcher(Printer *printer, const Launcher *launcher, const Listings *listings) {
  int mark = printer->names.order.count;
  print_gap(printer);
  cuda_print_launcher_comment(printer, launcher);
  cuda_print_launcher_head(printer, launcher, "extern \"C\" ", " {");
  printer->depth++;
  const Program *program = launcher->modules[TIER_FAST]->program;
  print_size_tests(printer, program);
  for (int i = 0; i < program->preconditions.count; i++)
    print_precondition(printer, &program->preconditions.items[i]);
  int last = TIER_COUNT - 1;
  while (!launcher->modules[last]) last--;
  for (int tier = 0; tier < last; tier++) {
    if (!launcher->modules[tier]) continue;
    print_line(printer, "if (%s) {", required_conditions(printer, &listings->tiers[tier]).text);
    printer->depth++;
    print_launch_list(printer, &listings->tiers[tier]);
    print_close(printer);
  }
  print_launch_list(printer, &listings->tiers[last]);
  print_close(printer);
  names_release(printer, mark);
  print_scratch_function(printer, launcher);
}

static Listings *print_modules(Printer *printer, const Launcher *launchers, int count,
                               bool is_exported) {
  static const char *const SUFFIXES[TIER_COUNT] = {"", "_open", "_general"};
  Listings *listings = NEW_ARRAY(printer->arena, Listings, count);
  for (int i = 0; i < count; i++) {
    for (int tier = 0; tier < TIER_COUNT; tier++) {
      const Module *module = launchers[i].modules[tier];
      if (!module) continue;
      listings[i].tiers[tier] =
          (Listing){module, SUFFIXES[tier], is_exported,
                    .fault_codes = launcher_fault_codes(printer->arena, &launchers[i], module)};
      cuda_print_module(printer, &listings[i].tiers[tier]);
    }
  }
  return listings;
}

void cuda_print_all_kernels(const Launcher *launchers, int count, Text *out) {
  Text kernels = {.arena = out->arena};
  Printer printer = printer_create(&kernels);
  print_modules(&printer, launchers, count, true);
  cuda_print_helpers(text_string(&kernels), out);
  text_add(out, text_string(&kernels));
}

bool launchers_need_arch_features(const Launcher *launchers, int count) {
  for (int i = 0; i < count; i++)
    for (int tier = 0; tier < TIER_COUNT; tier++)
      if (launchers[i].modules[tier] && launchers[i].modules[tier]->needs_arch_features)
        return true;
  return false;
}

static const char *architecture_option(Arena *arena, const Launcher *launchers, int count) {
  if (!count || launchers->modules[TIER_FAST]->target.is_portable) return "";
  int sm = launchers->modules[TIER_FAST]->target.sm;
  if (launchers_need_arch_features(launchers, count))
    return text_format(arena, "-gencode arch=compute_%da,code=sm_%da ", sm, sm);
  return text_format(arena, "-arch=sm_%d ", sm);
}

void cuda_print_file(const Launcher *launchers, int count, const char *source_name, Text *out) {
  Arena *arena = out->arena;
  Text body = {.arena = arena};
  Printer printer = printer_create(&body);
  const Listings *listings = print_modules(&printer, launchers, count, false);
  print_gap(&printer);
  text_add(&body, "} // namespace\n");
  for (int i = 0; i < count; i++) print_launcher(&printer, &launchers[i], &listings[i]);

  printer.out = out;
  print_comment(&printer,
                text_format(arena, "Generated by hierc from %s. Build it with:", source_name));
  text_printf(out, "//   nvcc %s-c %s.cu\n", architecture_option(arena, launchers, count),
              count ? launchers->modules[TIER_FAST]->program->name : "kernels");
  text_add(out, "#include <cuda_runtime.h>\n#include <stdint.h>\n\nnamespace {\n\n");
  cuda_print_helpers(text_string(&body), out);
  text_add(out, text_string(&body));
}
