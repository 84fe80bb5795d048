// A launcher as its callers see it: its C signature, the comment that documents it, and the header.
#include "codegen/cuda/printer.h"
#include "ir/expr.h"

// C has no narrow floats, so such arrays are untyped and such scalars are floats.
static const char *c_type(Type type, bool is_array) {
  static const char *const names[TYPE_COUNT] = {
      [TYPE_BOOL] = "bool",    [TYPE_I8] = "int8_t",    [TYPE_U8] = "uint8_t",
      [TYPE_I16] = "int16_t",  [TYPE_U16] = "uint16_t", [TYPE_I32] = "int32_t",
      [TYPE_U32] = "uint32_t", [TYPE_I64] = "int64_t",  [TYPE_U64] = "uint64_t",
      [TYPE_F32] = "float",    [TYPE_F64] = "double",
  };
  return names[type] ? names[type] : is_array ? "void" : "float";
}

// ---- What the sizes of scratch depend on ----

static bool symbol_uses(const Symbol *symbol, const Var *var) {
  for (int d = symbol->axis + 1; symbol->kind == SYMBOL_STRIDE && d < symbol->array->rank; d++)
    if (expr_uses(symbol->array->dims[d], var)) return true;
  return symbol->var == var || (symbol->expr && expr_uses(symbol->expr, var));
}

static bool scratch_uses(const Launcher *launcher, const Var *var) {
  for (int tier = 0; tier < TIER_COUNT; tier++) {
    const Module *module = launcher->modules[tier];
    for (int i = 0; module && i < module->launches.scratch_bytes->symbols.count; i++)
      if (symbol_uses(module->launches.scratch_bytes->symbols.items[i], var)) return true;
  }
  return false;
}

static bool launcher_needs_scratch(const Launcher *launcher) {
  for (int tier = 0; tier < TIER_COUNT; tier++) {
    const Module *module = launcher->modules[tier];
    if (module && !poly_equals_int(module->launches.scratch_bytes, 0)) return true;
  }
  return false;
}

// ---- Heads ----

static void add_scalar(Printer *printer, Text *list, const Var *var) {
  Type type = type_is_float(var->type) ? type_widened(var->type) : var->type;
  const char *name = printer_name(printer, var, var->name, type);
  text_printf(list, "%s%s %s", list->length ? ", " : "", c_type(var->type, false), name);
  if (type != var->type)
    printer_bind(printer, var,
                 code_cast(printer->arena, printer_code(printer, var), type, var->type, true));
}

// Once they have been checked, no size is negative and none is absurdly large.
static void add_sizes(Printer *printer, Text *list, const Program *program) {
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (size->is_fixed) continue;
    add_scalar(printer, list, size);
    printer_bind(printer, size, code_within(printer_code(printer, size), 0, 0x1p56));
  }
}

// <complex.h> takes `I`, and a header cannot know what was included before it.
static void reserve_names(Printer *printer) {
  static const char *const names[] = {"scratch", "fault", "stream", "queue", "error", "I"};
  for (int i = 0; i < COUNT_OF(names); i++) names_reserve(printer, names[i]);
}

void cuda_print_launcher_head(Printer *printer, const Launcher *launcher, const char *start,
                              const char *end) {
  const Program *program = launcher->modules[TIER_FAST]->program;
  Text list = {.arena = printer->arena};
  reserve_names(printer);
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    text_printf(&list, "%s%s%s *%s", i ? ", " : "", array->role == ARRAY_INPUT ? "const " : "",
                c_type(array->type, true), printer_name(printer, array, array->name, TYPE_U64));
  }
  for (int i = 0; i < program->scalars.count; i++)
    add_scalar(printer, &list, program->scalars.items[i]);
  add_sizes(printer, &list, program);
  print_line(printer, "%sint hd_%s(%s%svoid *scratch, int *fault, void *stream)%s", start,
             program->name, text_string(&list), list.length ? ", " : "", end);
}

void cuda_print_scratch_head(Printer *printer, const Launcher *launcher, const char *start,
                             const char *end) {
  const Program *program = launcher->modules[TIER_FAST]->program;
  Text list = {.arena = printer->arena};
  reserve_names(printer);
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    if (scratch_uses(launcher, scalar)) add_scalar(printer, &list, scalar);
  }
  add_sizes(printer, &list, program);
  print_line(printer, "%ssize_t hd_%s_scratch_bytes(%s)%s", start, program->name,
             list.length ? text_string(&list) : "void", end);
}

// ---- Faults ----

static int find_site(const AccessList *sites, const Access *access) {
  for (int i = 0; i < sites->count; i++) {
    const Access *site = &sites->items[i];
    if (site->array == access->array && site->axis == access->axis &&
        site->is_store == access->is_store && site->span.source == access->span.source &&
        site->span.start == access->span.start)
      return i;
  }
  return -1;
}

static AccessList launcher_fault_sites(Arena *arena, const Launcher *launcher) {
  AccessList sites = {0};
  for (int tier = TIER_COUNT - 1; tier >= 0; tier--) {
    const Module *module = launcher->modules[tier];
    for (int i = 0; module && i < module->launches.fault_sites.count; i++) {
      const Access *access = &module->launches.fault_sites.items[i];
      if (find_site(&sites, access) < 0) LIST_PUSH(arena, &sites, *access);
    }
  }
  return sites;
}

const int *launcher_fault_codes(Arena *arena, const Launcher *launcher, const Module *module) {
  AccessList sites = launcher_fault_sites(arena, launcher);
  const AccessList *own = &module->launches.fault_sites;
  int *codes = NEW_ARRAY(arena, int, own->count);
  for (int i = 0; i < own->count; i++) codes[i] = 1 + find_site(&sites, &own->items[i]);
  return codes;
}

// ---- Documentation ----

static void describe_array(Text *text, const Array *array) {
  static const char *const roles[] = {"read", "read and written", "written"};
  text_printf(text, "  %s: %s[", array->name, type_name(array->type));
  for (int axis = 0; axis < array->rank; axis++) {
    text_add(text, axis ? ", " : "");
    expr_print(array->dims[axis], text);
  }
  text_printf(text, "], %s\n", roles[array->role]);
}

static void describe_faults(Text *text, const AccessList *sites) {
  if (!sites->count) {
    text_add(text, "`fault` is unused, and may be null.\n");
    return;
  }
  text_add(text, "`fault` points to a zero in device memory. A subscript outside its array leaves "
                 "one of these there:\n");
  for (int i = 0; i < sites->count; i++) {
    const Access *site = &sites->items[i];
    text_printf(text, "  %d: subscript %d of the %s %s, at %s, column %d\n", i + 1, site->axis + 1,
                site->is_store ? "store to" : "read of", access_name(site),
                span_place(text->arena, site->span), span_column(site->span));
  }
}

void cuda_print_launcher_comment(Printer *printer, const Launcher *launcher) {
  const Program *program = launcher->modules[TIER_FAST]->program;
  Text text = {.arena = printer->arena};
  text_printf(
      &text,
      "Queues %s on `stream`, and returns a CUDA error code: cudaErrorInvalidValue for sizes "
      "that are negative or would put a subscript outside its array. Arrays are contiguous "
      "device memory, and one that is written overlaps no other.\n",
      program->name);
  for (int i = 0; i < program->signature_array_count; i++)
    describe_array(&text, program->arrays.items[i]);
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    if (size->is_fixed)
      text_printf(&text, "  %s is fixed at %lld\n", size->name, (long long)size->fixed);
  }
  if (launcher_needs_scratch(launcher))
    text_printf(&text,
                "`scratch` is hd_%s_scratch_bytes() of device memory, aligned to %d bytes, that no "
                "other call is using. It needs no clearing.\n",
                program->name, SCRATCH_ALIGNMENT);
  else
    text_add(&text, "`scratch` is unused, and may be null.\n");
  if (launcher->modules[TIER_FAST]->launches.sets_constants)
    text_add(&text, "It uses constant memory, so calls on different streams must not overlap.\n");
  AccessList sites = launcher_fault_sites(printer->arena, launcher);
  describe_faults(&text, &sites);
  print_comment(printer, text_string(&text));
}

void cuda_print_header(const Launcher *launchers, int count, const char *source_name, Text *out) {
  Printer printer = printer_create(out);
  const char *first = count ? launchers->modules[TIER_FAST]->program->name : "";
  print_comment(&printer,
                text_format(printer.arena, "Launchers generated by hierc from %s.", source_name));
  text_printf(out, "#ifndef HD_%s_H\n#define HD_%s_H\n\n", first, first);
  text_add(out, "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n"
                "#ifdef __cplusplus\nextern \"C\" {\n#endif\n");
  for (int i = 0; i < count; i++) {
    print_gap(&printer);
    cuda_print_launcher_comment(&printer, &launchers[i]);
    cuda_print_launcher_head(&printer, &launchers[i], "", ";");
    names_release(&printer, 0);
    cuda_print_scratch_head(&printer, &launchers[i], "", ";");
    names_release(&printer, 0);
  }
  text_add(out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
