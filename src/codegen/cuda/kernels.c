// Whole kernels in CUDA: their comments, parameters, constants and shared arrays.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/cuda/printer.h"
#include "ir/scalar.h"

static const char *pointer_parameter(Printer *printer, const Memory *memory) {
  return text_format(printer->arena, "%s%s *%s%s", memory->is_written ? "" : "const ",
                     cuda_type(memory->type), memory->may_alias ? "" : "__restrict__ ",
                     printer_name(printer, memory, memory->name, memory->type));
}

static const char *value_parameter(Printer *printer, const void *thing, const char *preferred,
                                   Type type) {
  return text_format(printer->arena, "%s %s", cuda_type(type),
                     printer_name(printer, thing, preferred, type));
}

static const char *divisor_parameter(Printer *printer, const Parameter *parameter) {
  const Symbol *size = poly_as_symbol(parameter->argument.divisor);
  const char *preferred = size ? text_format(printer->arena, "by_%s", size->name) : "divisor";
  return text_format(printer->arena, "hd_divisor %s",
                     printer_name(printer, parameter, preferred, TYPE_I32));
}

static const char *parameter_text(Printer *printer, const Parameter *parameter) {
  const LaunchArgument *argument = &parameter->argument;
  switch (argument->kind) {
  case ARGUMENT_POINTER: return pointer_parameter(printer, parameter->memory);
  case ARGUMENT_INDEX:
    return value_parameter(printer, parameter->symbol, parameter->symbol->name,
                           argument->index.type);
  case ARGUMENT_DIVISOR: return divisor_parameter(printer, parameter);
  case ARGUMENT_SCALAR:
    return value_parameter(printer, argument->scalar, argument->scalar->name,
                           type_widened(argument->scalar->type));
  case ARGUMENT_TENSOR_MAP:
    return text_format(printer->arena, "const __grid_constant__ hd_tensor_map %s",
                       printer_name(printer, argument->tensor_map, parameter->name, TYPE_U64));
  case ARGUMENT_FAULT: break;
  }
  // The fault word is known by the kernel that takes it.
  return text_format(printer->arena, "int *%s",
                     printer_name(printer, printer->kernel, "fault", TYPE_I32));
}

static void print_head(Printer *printer, const char *linkage, const char *name) {
  const Kernel *kernel = printer->kernel;
  const KernelShape *shape = &kernel->shape;
  Text text = {.arena = printer->arena};
  text_printf(&text, "%s__global__ void __launch_bounds__(%d", linkage,
              shape->block[0] * shape->block[1] * shape->block[2]);
  if (shape->min_blocks) text_printf(&text, ", %d", shape->min_blocks);
  text_add(&text, ")");
  if (shape->cluster > 1) text_printf(&text, " __cluster_dims__(%d, 1, 1)", shape->cluster);
  print_line(printer, "%s", text_string(&text));
  text = (Text){.arena = printer->arena};
  for (int i = 0; i < kernel->parameters.count; i++)
    text_printf(&text, "%s%s", i ? ", " : "",
                parameter_text(printer, &kernel->parameters.items[i]));
  print_line(printer, "%s(%s) {", name, text_string(&text));
}

static void explain_divisors(Printer *printer) {
  for (int i = 0; i < printer->kernel->parameters.count; i++) {
    const Parameter *parameter = &printer->kernel->parameters.items[i];
    const LaunchArgument *argument = &parameter->argument;
    if (argument->kind != ARGUMENT_DIVISOR || poly_as_symbol(argument->divisor)) continue;
    print_comment(printer,
                  text_format(printer->arena, "%s is %s.", printer_code(printer, parameter).text,
                              poly_text(argument->divisor)));
  }
}

static void print_constants(Printer *printer) {
  const SymbolList *constants = &printer->kernel->constants;
  Text line = {.arena = printer->arena};
  for (int i = 0; i < constants->count; i++) {
    const Symbol *symbol = constants->items[i];
    Code value = code_integer(printer->arena, poly_interval(symbol->poly).low);
    const char *name = printer_name(printer, symbol, symbol->name, value.type);
    if (value.type == TYPE_I64)
      print_line(printer, "constexpr long long %s = %s;", name, value.text);
    else
      text_printf(&line, "%s%s = %s", line.length ? ", " : "", name, value.text);
  }
  if (line.length) print_line(printer, "constexpr int %s;", text_string(&line));
}

static void print_signs(Printer *printer) {
  for (int i = 0; i < printer->kernel->parameters.count; i++) {
    const Symbol *symbol = printer->kernel->parameters.items[i].symbol;
    if (symbol && poly_interval(symbol->poly).low >= 0)
      print_line(printer, "__builtin_assume(%s >= 0);", printer_code(printer, symbol).text);
  }
}

// The note is known by the kernel's body.
static void print_fault_note(Printer *printer) {
  const Kernel *kernel = printer->kernel;
  for (int i = 0; i < kernel->parameters.count; i++)
    if (kernel->parameters.items[i].argument.kind == ARGUMENT_FAULT)
      print_line(printer, "hd_fault_note %s = {%s, 0};",
                 printer_name(printer, &kernel->body, "note", TYPE_I32),
                 printer_code(printer, kernel).text);
}

static void print_static_shared(Printer *printer, const Memory *memory) {
  const char *alignment = memory->alignment > type_bytes(memory->type)
                              ? text_format(printer->arena, "__align__(%d) ", memory->alignment)
                              : "";
  const char *name = printer_name(printer, memory, memory->name, memory->type);
  print_line(printer, "__shared__ %s%s %s%s;", alignment, cuda_type(memory->type), name,
             cuda_dimensions(printer, memory));
}

static void print_dynamic_shared(Printer *printer) {
  const Kernel *kernel = printer->kernel;
  int64_t alignment = 16;
  for (int i = 0; i < kernel->shared.count; i++)
    alignment = int_max(alignment, kernel->shared.items[i]->alignment);
  // All of a file's declarations of an extern name must agree, and no user may choose it.
  const char *base = text_format(printer->arena, "hd_shared_%" PRId64, alignment);
  print_line(printer, "extern __shared__ __align__(%" PRId64 ") unsigned char %s[];", alignment,
             base);
  for (int i = 0; i < kernel->shared.count; i++) {
    const Memory *memory = kernel->shared.items[i];
    const char *name = printer_name(printer, memory, memory->name, memory->type);
    print_line(printer, "auto &%s = *(%s %s%s)(%s + %d);", name, cuda_type(memory->type),
               memory->rank ? "(*)" : "*", cuda_dimensions(printer, memory), base,
               memory->shared_offset);
  }
}

// An initialiser must be constant, so a table with an infinity or a NaN is given by its bits.
static bool has_literals(const Memory *memory) {
  for (int64_t i = table_element_count(memory->table) - 1; i >= 0; i--)
    if (!isfinite(scalar_to_double(scalar_cast(memory->table->elements[i], memory->type))))
      return false;
  return true;
}

static void print_table(Printer *printer, const Memory *memory) {
  enum { ELEMENTS_ON_A_LINE = 8 };
  Arena *arena = printer->arena;
  Type type = has_literals(memory) ? memory->type : type_unsigned(memory->type);
  const char *name = printer_name(printer, memory, memory->name, memory->type);
  const char *stored =
      type == memory->type ? name : names_claim(printer, text_format(arena, "%s_bits", name));
  print_line(printer, "static const %s %s%s = {", cuda_type(type), stored,
             cuda_dimensions(printer, memory));
  int64_t count = table_element_count(memory->table);
  for (int64_t first = 0; first < count; first += ELEMENTS_ON_A_LINE) {
    Text line = {.arena = arena};
    for (int64_t i = first; i < int_min(first + ELEMENTS_ON_A_LINE, count); i++) {
      Scalar element = scalar_bitcast(scalar_cast(memory->table->elements[i], memory->type), type);
      text_printf(&line, " %s,", code_constant(arena, element).text);
    }
    print_line(printer, " %s", text_string(&line));
  }
  print_line(printer, "};");
  if (stored != name)
    print_line(printer, "const auto %s = (const %s *)%s;", name, cuda_type(memory->type), stored);
}

static void print_kernel(Printer *printer, const Kernel *kernel, const char *linkage,
                         const char *name) {
  int mark = printer->names.order.count;
  printer->kernel = kernel;
  printer->is_outlining = outlining_is_needed(kernel);
  printer->facts = &kernel->shape.facts;
  for (int d = 0; d < 3; d++) {
    const Symbol *both[] = {kernel->thread_index[d], kernel->block_index[d]};
    for (int i = 0; i < COUNT_OF(both); i++)
      printer_bind(printer, both[i],
                   code_within(code_primary(both[i]->name, TYPE_U32), 0, INT32_MAX));
  }
  print_gap(printer);
  if (kernel->shape.comment) print_comment(printer, kernel->shape.comment);
  print_head(printer, linkage, name);
  printer->depth++;
  explain_divisors(printer);
  print_constants(printer);
  for (int i = 0; i < kernel->tables.count; i++) print_table(printer, kernel->tables.items[i]);
  if (kernel->has_dynamic_shared) print_dynamic_shared(printer);
  for (int i = 0; !kernel->has_dynamic_shared && i < kernel->shared.count; i++)
    print_static_shared(printer, kernel->shared.items[i]);
  if (kernel->shape.states_signs) print_signs(printer);
  print_fault_note(printer);
  if (kernel->body.count) print_gap(printer);
  cuda_print_block(printer, &kernel->body);
  print_close(printer);
  printer->kernel = NULL;
  printer->facts = NULL;
  names_release(printer, mark);
}

static const char *global_name(Printer *printer, const Listing *listing, const char *name) {
  if (listing->suffix)
    return names_claim(printer, text_format(printer->arena, "%s%s", name, listing->suffix));
  names_reserve(printer, name);
  return name;
}

static void print_constant_arrays(Printer *printer, Listing *listing, const Kernel *kernel) {
  for (int i = 0; i < kernel->constant_arrays.count; i++) {
    const Memory *memory = kernel->constant_arrays.items[i];
    const char *name = table_get_name(&listing->constant_names, memory->name);
    if (!name) {
      name = global_name(printer, listing, memory->name);
      table_put_name(&listing->constant_names, memory->name, name);
      print_gap(printer);
      print_line(printer, "__constant__ __align__(16) %s %s%s;", cuda_type(memory->type), name,
                 cuda_dimensions(printer, memory));
    }
    printer_bind(printer, memory, code_primary(name, memory->type));
  }
}

static const char *anonymous_text(Arena *arena, const Kernel *kernel, const int *fault_codes) {
  Text text = {.arena = arena};
  Printer printer = printer_create(&text);
  printer.is_anonymous = true;
  printer.fault_codes = fault_codes;
  print_constant_arrays(&printer, &(Listing){.constant_names = {.arena = arena}}, kernel);
  print_kernel(&printer, kernel, "", "kernel");
  return text_string(&text);
}

void cuda_print_module(Printer *printer, Listing *listing) {
  const Module *module = listing->module;
  listing->kernel_names = NEW_ARRAY(printer->arena, const char *, module->kernels.count);
  listing->constant_names = (Table){.arena = printer->arena};
  printer->fault_codes = listing->fault_codes;
  for (int i = 0; i < module->kernels.count; i++) {
    const Kernel *kernel = module->kernels.items[i];
    // A kernel is tied to its own constant arrays.
    bool may_share = listing->twins && !kernel->constant_arrays.count;
    const char *key =
        may_share ? anonymous_text(printer->arena, kernel, listing->fault_codes) : NULL;
    if (key && (listing->kernel_names[i] = table_get_name(listing->twins, key))) continue;
    print_constant_arrays(printer, listing, kernel);
    listing->kernel_names[i] = global_name(printer, listing, kernel->shape.name);
    if (key) table_put_name(listing->twins, key, listing->kernel_names[i]);
    print_kernel(printer, kernel, listing->is_exported ? "extern \"C\" " : "",
                 listing->kernel_names[i]);
  }
}

// `traced` is the group of a module's only kernel, to give that line information; or null.
static void print_for_nvrtc(const Module *module, const struct Group *traced, Text *out) {
  Text kernels = {.arena = out->arena};
  Printer printer = printer_create(&kernels);
  if (traced) origins_begin(&printer, traced);
  cuda_print_module(&printer, &(Listing){.module = module, .is_exported = true});
  cuda_print_helpers(text_string(&kernels), out);
  text_add(out, text_string(&kernels));
}

void cuda_print_kernels(const Module *module, Text *out) { print_for_nvrtc(module, NULL, out); }

const char **cuda_print_each_kernel(Arena *arena, const Module *module, bool has_lines) {
  const char **texts = NEW_ARRAY(arena, const char *, module->kernels.count);
  Table printed = {.arena = arena};
  for (int i = 0; i < module->kernels.count; i++) {
    const Kernel *kernel = module->kernels.items[i];
    bool may_share = module->kernels.count > 1 && !has_lines;
    const char *key = may_share ? anonymous_text(arena, kernel, NULL) : kernel->shape.name;
    if ((texts[i] = table_get_name(&printed, key))) continue;
    Text text = {.arena = arena};
    print_for_nvrtc(&(Module){.kernels = {&kernel, .count = 1}},
                    has_lines ? module->groups.items[i] : NULL, &text);
    table_put_name(&printed, key, texts[i] = text_string(&text));
  }
  return texts;
}

// The code with every `long long` an `int`, and no casts to either.
static const char *narrowed_text(Arena *arena, const Kernel *kernel) {
  static const struct {
    const char *wide, *narrow;
  } spellings[] = {{"(long long)", ""}, {"(int)", ""}, {"long long", "int"}};
  Text text = {.arena = arena};
  for (const char *at = anonymous_text(arena, kernel, NULL); *at;) {
    int i = 0;
    while (i < COUNT_OF(spellings) &&
           strncmp(at, spellings[i].wide, strlen(spellings[i].wide)) != 0)
      i++;
    if (i < COUNT_OF(spellings)) {
      text_add(&text, spellings[i].narrow);
      at += strlen(spellings[i].wide);
    } else {
      text_add_bytes(&text, at++, 1);
    }
  }
  return text_string(&text);
}

bool cuda_is_as_fast(Arena *arena, const Module *wide, const Module *narrow) {
  if (wide->kernels.count != 1 || narrow->kernels.count != 1 ||
      wide->launches.steps.count != narrow->launches.steps.count)
    return false;
  const char *code = narrowed_text(arena, wide->kernels.items[0]);
  return !strstr(code, "for (") && text_equal(code, narrowed_text(arena, narrow->kernels.items[0]));
}
