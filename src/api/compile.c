// hier_compile(): everything that can be settled before there are any arguments or any GPU. The
// source is checked, the options are read, and the schedule's names are looked up. The rest of the
// pipeline is in pipeline.c.
#include <errno.h>
#include <stdlib.h>

#include "api/parameters.h"
#include "api/pipeline.h"
#include "api/recall.h"
#include "api/temporaries.h"
#include "api/variants.h"
#include "frontend/frontend.h"
#include "runtime/library.h"

typedef struct {
  hier_kernel *kernel;
  const char *text;
  hier_options options;
  Diagnostics diagnostics;
} Compilation;

typedef LIST(Definition) DefinitionList;

static const char *copy_string(Arena *arena, const char *string) {
  return text_copy(arena, string, strlen(string));
}

static Source *copy_source(Arena *arena, const char *name, const char *text, size_t length) {
  Source *source = NEW(arena, Source);
  source->name = copy_string(arena, name);
  source->length = length ? length : strlen(text);
  source->text = text_copy(arena, text, source->length);
  return source;
}

static hier_status split_pairs(Arena *arena, const char *const *strings, DefinitionList *pairs) {
  for (; strings && *strings; strings++) {
    const char *sign = strchr(*strings, '=');
    if (!sign || sign == *strings || !sign[1])
      return FAIL(HIER_ERROR_USAGE, "'%s' is not of the form NAME=VALUE", *strings);
    Definition pair = {text_copy(arena, *strings, (size_t)(sign - *strings)),
                       copy_string(arena, sign + 1), NULL};
    LIST_PUSH(arena, pairs, pair);
  }
  return HIER_OK;
}

// ---- Options ----

static hier_status read_arch(hier_kernel *kernel, const char *name) {
  if (!name) return HIER_OK;
  kernel->arch = text_equal(name, "native") ? ARCH_NATIVE : ARCH_NAMED;
  if (kernel->arch == ARCH_NATIVE || target_for_name(name, &kernel->named_target)) return HIER_OK;
  return FAIL(HIER_ERROR_USAGE,
              "'%s' is not an architecture that hierc supports; give sm_75 or a later one, such as "
              "sm_90, or native",
              name);
}

static unsigned read_switches(void) {
  static const struct {
    const char *word;
    Switch bit;
  } SWITCHES[] = {
      {"inlining", SWITCH_OFF_INLINING},        {"fusion", SWITCH_OFF_FUSION},
      {"rewrites", SWITCH_OFF_REWRITES},        {"vectors", SWITCH_OFF_VECTORS},
      {"narrowing", SWITCH_OFF_NARROW_INDICES}, {"requirements", SWITCH_OFF_REQUIREMENTS},
      {"overlap", SWITCH_OFF_OVERLAP}};
  const char *words = library_setting("HIER_SWITCH_OFF");
  unsigned switches = 0;
  for (int i = 0; words && i < COUNT_OF(SWITCHES); i++)
    if (strstr(words, SWITCHES[i].word)) switches |= SWITCHES[i].bit;
  return switches;
}

static hier_status read_options(hier_kernel *kernel, const hier_options *options) {
  static const Fp32Mode modes[] = {[HIER_FP32_AUTO] = FP32_AUTO,
                                   [HIER_FP32_IEEE] = FP32_IEEE,
                                   [HIER_FP32_TF32] = FP32_TF32,
                                   [HIER_FP32_EMULATED] = FP32_EMULATED};
  if ((unsigned)options->device > HIER_DEVICE_AUTO)
    return FAIL(HIER_ERROR_USAGE, "%d is not a hier_device", (int)options->device);
  if ((unsigned)options->fp32 >= COUNT_OF(modes))
    return FAIL(HIER_ERROR_USAGE, "%d is not a hier_fp32", (int)options->fp32);
  if (options->flags & ~(uint64_t)(HIER_COLOUR | HIER_NO_DISK_CACHE))
    return FAIL(HIER_ERROR_USAGE, "a flag is set that libhierrt %s does not know", HIER_VERSION);
  kernel->device = options->device;
  kernel->fp32 = modes[options->fp32];
  kernel->in_colour = options->flags & HIER_COLOUR;
  kernel->progress = options->progress;
  kernel->progress_context = options->progress_context;
  kernel->switched_off = read_switches();
  const char *lines = library_setting("HIER_LINE_INFO");
  kernel->has_lines = lines && !text_equal(lines, "0");
  if (!(options->flags & HIER_NO_DISK_CACHE) && !kernel->switched_off)
    kernel->cache = cache_open(&kernel->arena, options->cache_dir);
  return read_arch(kernel, options->arch);
}

// ---- The source ----

static hier_status check_source(Compilation *compilation, CheckedFile *file) {
  const hier_options *options = &compilation->options;
  hier_kernel *kernel = compilation->kernel;
  Arena *arena = &kernel->arena;
  DefinitionList definitions = {0};
  TRY(split_pairs(arena, options->definitions, &definitions));
  for (int i = 0; i < definitions.count; i++) definitions.items[i].kernel = options->kernel;
  Source *source = copy_source(arena, options->source_name ? options->source_name : "<source>",
                               compilation->text, options->source_length);
  if (options->import_dir) source->folder = copy_string(arena, options->import_dir);
  FrontendStatus status = frontend_check(arena, source, definitions.items, definitions.count,
                                         &compilation->diagnostics, file);
  kernel->imports = file->imports.files;
  kernel->recipe = recall_recipe(source, &file->imports, options);
  if (status == FRONTEND_OK) return HIER_OK;
  return handle_fail(kernel, status == FRONTEND_BAD_SOURCE ? HIER_ERROR_PROGRAM : HIER_ERROR_USAGE,
                     &compilation->diagnostics);
}

static hier_status choose_units(hier_kernel *kernel, const CheckedFile *file, const char *chosen) {
  const char **choices = NEW_ARRAY(&kernel->arena, const char *, file->kernels.count);
  for (int i = 0; i < file->kernels.count; i++) {
    CheckedKernel checked = file->kernels.items[i];
    choices[i] = checked.program->name;
    if (!checked.is_imported) LIST_PUSH(&kernel->arena, &kernel->names, checked.program->name);
    if (!kernel_is_run(&checked, chosen)) continue;
    Unit unit = {.program = checked.program};
    if (checked.schedule && checked.schedule->lines.count) unit.schedule = checked.schedule;
    LIST_PUSH(&kernel->arena, &kernel->units, unit);
  }
  if (kernel->units.count) return HIER_OK;
  if (!chosen)
    return FAIL(HIER_ERROR_USAGE, "the source has only imported kernels; choose one, such as '%s'",
                choices[0]);
  return handle_fail_unknown(&kernel->arena, "the source has no kernel", chosen, choices,
                             file->kernels.count);
}

static hier_status expose_temporaries(hier_kernel *kernel, const char *const *names) {
  for (; names && *names; names++) {
    const Unit *unit = NULL;
    TRY(handle_unit(kernel, &unit));
    TRY(temporaries_expose(&kernel->arena, unit->program, *names));
  }
  return HIER_OK;
}

// ---- Assumptions ----

static hier_status assume_value(Arena *arena, Unit *unit, const Var *var, const char *text) {
  char *end = NULL;
  errno = 0;
  int64_t value = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
  if (*end || errno || (var->kind == VAR_SIZE && value < 0))
    return FAIL(HIER_ERROR_USAGE, "'%s' cannot be assumed to be '%s'; give a whole number%s",
                var->name, text, var->kind == VAR_SIZE ? ", 0 or more" : "");
  if (var->is_fixed && var->fixed != value)
    return FAIL(HIER_ERROR_USAGE, "'%s' cannot be assumed to be %s, since it is defined as %lld",
                var->name, text, (long long)var->fixed);
  LIST_PUSH(arena, &unit->assumptions, (Assumption){var, value});
  return HIER_OK;
}

// The assumption holds in every kernel that has the name.
static hier_status assume(hier_kernel *kernel, Definition assumption) {
  LIST(const char *) names = {0};
  bool is_found = false;
  for (int i = 0; i < kernel->units.count; i++) {
    Unit *unit = &kernel->units.items[i];
    for (int j = 0; j < unit->program->vars.count; j++) {
      const Var *var = unit->program->vars.items[j];
      if (!pipeline_can_assume(var)) continue;
      LIST_PUSH(&kernel->arena, &names, var->name);
      if (!text_equal(var->name, assumption.name)) continue;
      TRY(assume_value(&kernel->arena, unit, var, assumption.value));
      is_found = true;
    }
  }
  if (is_found) return HIER_OK;
  return handle_fail_unknown(&kernel->arena, "the kernel has no size or integer scalar",
                             assumption.name, names.items, names.count);
}

static hier_status read_assumptions(hier_kernel *kernel, const char *const *strings) {
  DefinitionList assumptions = {0};
  TRY(split_pairs(&kernel->arena, strings, &assumptions));
  for (int i = 0; i < assumptions.count; i++) TRY(assume(kernel, assumptions.items[i]));
  return HIER_OK;
}

// ---- Schedules, and the planner's warnings ----

bool handle_schedule(const hier_kernel *kernel, Unit *unit, const char *text, const char *name,
                     Diagnostics *diagnostics) {
  Arena *arena = diagnostics->arena;
  if (text) {
    const Source *source = copy_source(arena, name ? name : "<schedule>", text, 0);
    unit->schedule = frontend_parse_schedule(arena, source, unit->program->name, diagnostics);
    if (!unit->schedule) return false;
  }
  PlanRequest request = pipeline_request(kernel, unit);
  request.target = kernel->arch == ARCH_NAMED ? kernel->named_target : target_portable();
  request.arguments = planner_typical_arguments(arena, unit->program, unit->assumptions.items,
                                                unit->assumptions.count);
  if (!planner_check_schedule(arena, &request, diagnostics)) return false;
  planner_warn(arena, &request, diagnostics);
  return true;
}

// ---- The entrances ----

static hier_status compile(void *context) {
  Compilation *compilation = context;
  const hier_options *options = &compilation->options;
  hier_kernel *kernel = compilation->kernel;
  CheckedFile file = {0};
  TRY(read_options(kernel, options));
  TRY(check_source(compilation, &file));
  TRY(choose_units(kernel, &file, options->kernel));
  TRY(expose_temporaries(kernel, options->temporaries));
  TRY(read_assumptions(kernel, options->assumptions));
  for (int i = 0; i < kernel->units.count; i++)
    if (!handle_schedule(kernel, &kernel->units.items[i], options->schedule, options->schedule_name,
                         &compilation->diagnostics))
      return handle_fail(kernel, HIER_ERROR_PROGRAM, &compilation->diagnostics);
  parameters_describe(kernel);

  kernel->warnings = warnings_render(kernel, &compilation->diagnostics);
  return HIER_OK;
}

static hier_kernel *create_kernel(void) {
  hier_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel) return NULL;
  *kernel = (hier_kernel){.planning = PTHREAD_MUTEX_INITIALIZER,
                          .owners = 1,
                          .executor = {.lock = PTHREAD_MUTEX_INITIALIZER}};
  return kernel;
}

hier_status handle_create_from(hier_kernel *original, hier_kernel **made) {
  hier_kernel *kernel = *made = create_kernel();
  if (!kernel) return FAIL_OUT_OF_MEMORY();
  original->owners++;
  kernel->original = original;
  kernel->imports = original->imports;
  kernel->device = original->device;
  kernel->fp32 = original->fp32;
  kernel->switched_off = original->switched_off;
  kernel->arch = original->arch;
  kernel->named_target = original->named_target;
  kernel->cache = original->cache;
  kernel->in_colour = original->in_colour;
  kernel->has_lines = original->has_lines;
  kernel->progress = original->progress;
  kernel->progress_context = original->progress_context;
  return HIER_OK;
}

hier_status hier_compile(const char *source, const hier_options *options, hier_kernel **kernel) {
  REQUIRE(kernel);
  *kernel = NULL;
  REQUIRE(source);
  Compilation compilation = {.text = source};
  if (options)
    TRY(handle_read_struct(&compilation.options, sizeof *options, options, "hier_options"));
  // In the header that ended before `import_dir`, HIER_FP32_IEEE was zero.
  if (options && options->struct_size <= offsetof(hier_options, import_dir) &&
      !compilation.options.fp32)
    compilation.options.fp32 = HIER_FP32_IEEE;

  hier_kernel *made = compilation.kernel = create_kernel();
  if (!made) return FAIL_OUT_OF_MEMORY();
  compilation.diagnostics.arena = &made->arena;
  hier_status status = failure_guard(&made->arena, compile, &compilation);
  if (status == HIER_OK)
    *kernel = made;
  else
    hier_free(made);
  return status;
}

// hier_free() cannot return it, since programs hold that function in pointers of its released type.
static _Thread_local hier_status status_of_free;

hier_status hier_free_status(void) { return status_of_free; }

void hier_free(hier_kernel *kernel) {
  status_of_free = HIER_OK;
  if (!kernel) return;
  if (executor_can_fault(&kernel->executor)) status_of_free = hier_finish(kernel);
  executor_free(&kernel->executor);
  variants_free(kernel);
  warnings_free(kernel);
  while (kernel && --kernel->owners == 0) {
    hier_kernel *original = kernel->original;
    arena_free(&kernel->arena);
    free(kernel);
    kernel = original;
  }
}
