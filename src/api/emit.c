// hier_emit(): runs the pipeline on a made-up call of each kernel, and prints one of its stages.
#include <stdlib.h>

#include "api/explain.h"
#include "ir/program_source.h"

typedef struct {
  Arena arena;
  hier_kernel *kernel;
  hier_format format;
  const hier_arg *args;
  size_t count;
  Text out;
  CubinPool cubins; // here, so that they are freed however the work ends
} Emission;

// ---- Planning ----

static hier_status make_request(Emission *emission, const Unit *unit, PlanRequest *request) {
  *request = pipeline_request(emission->kernel, unit);
  TRY(pipeline_target(emission->kernel, NULL, &request->target));
  return pipeline_make_up_call(&emission->arena, unit, emission->args, emission->count,
                               &request->arguments);
}

static hier_status lower(Emission *emission, const Unit *unit, PlanRequest *request,
                         Lowered *lowered) {
  TRY(make_request(emission, unit, request));
  return pipeline_lower(emission->kernel, &emission->arena, request, lowered);
}

// Whether some call could not run it. A stream may have too small a part of a GPU for any cluster.
static bool needs_fallback(const LaunchList *list) {
  for (int i = 0; i < list->conditions.count; i++)
    if (list->conditions.items[i].is_required) return true;
  return launch_list_largest_cluster(list) > 1;
}

static const char *schedule_text(Arena *arena, const Plan *plan) {
  Text text = {.arena = arena};
  schedule_print(plan_schedule(plan), "", "\n", &text);
  return text_string(&text);
}

// Whether the compiler would have chosen `plan` with no schedule.
static bool is_automatic(Arena *arena, PlanRequest request, const Plan *plan) {
  if (!request.schedule || !request.schedule->lines.count) return true;
  request.schedule = NULL;
  const Plan *automatic = planner_run(arena, &request, &(Diagnostics){.arena = arena});
  return text_equal(schedule_text(arena, automatic), schedule_text(arena, plan));
}

static int64_t launcher_constant_bytes(const Launcher *launcher) {
  int64_t bytes = 0;
  for (int tier = 0; tier < TIER_COUNT; tier++)
    bytes += module_constant_bytes(launcher->modules[tier]);
  return bytes;
}

// A plan for the calls that the fast one does not serve. The request's schedule may ask for what
// only the fast plan's conditions allow, such as tensor cores, and is then left out.
static hier_status add_fallback(Emission *emission, PlanRequest request, const Module **module) {
  Arena *arena = &emission->arena;
  const Plan *plan =
      request.schedule ? planner_run(arena, &request, &(Diagnostics){.arena = arena}) : NULL;
  request.schedule = NULL;
  if (!plan) TRY(pipeline_plan(emission->kernel, arena, &request, &plan));
  return pipeline_generate(emission->kernel, arena, plan, module);
}

// A plan also requires what it only asked about while choosing. So the file is made from the
// complete schedule, whatever led to that, and feeding the schedule back gives the same file.
static hier_status plan_launcher(Emission *emission, const Unit *unit, Launcher *launcher) {
  Arena *arena = &emission->arena;
  const Module **modules = launcher->modules;
  PlanRequest request;
  const Plan *chosen;
  TRY(make_request(emission, unit, &request));
  TRY(pipeline_plan(emission->kernel, arena, &request, &chosen));
  PlanRequest complete = request;
  complete.schedule = plan_schedule(chosen);
  complete.is_broad = true;
  const Plan *fast = planner_run(arena, &complete, &(Diagnostics){.arena = arena});
  // The schedule may name a statement that is made only with a refinement.
  PlanRequest refined = complete;
  refined.is_broad = request.is_broad;
  if (!fast) fast = planner_run(arena, &refined, &(Diagnostics){.arena = arena});
  if (!fast) fast = chosen;
  TRY(pipeline_generate(emission->kernel, arena, fast, &modules[TIER_FAST]));
  if (emission->format == HIER_EMIT_KERNEL || !needs_fallback(&modules[TIER_FAST]->launches))
    return HIER_OK;

  // A schedule may ask for more constant memory than the plans can each have.
  int plans = 2 + plan_builds_in_much(fast);
  if (plans * launcher_constant_bytes(launcher) > MOST_CONSTANT_BYTES ||
      is_automatic(arena, request, chosen))
    complete.schedule = NULL;
  complete.builds_in_little = true;
  if (plan_builds_in_much(fast)) TRY(add_fallback(emission, complete, &modules[TIER_OPEN]));
  complete.is_general = true;
  complete.target.cluster_limit = 1;
  TRY(add_fallback(emission, complete, &modules[TIER_GENERAL]));
  if (cuda_is_as_fast(arena, modules[TIER_GENERAL], modules[TIER_FAST]))
    *launcher = (Launcher){{modules[TIER_GENERAL]}};
  return HIER_OK;
}

// ---- CUDA, and what NVRTC makes of it ----

static hier_status emit_binary(Emission *emission, const Launcher *launchers, int count) {
  Text text = {.arena = &emission->arena};
  cuda_print_all_kernels(launchers, count, &text);
  NvrtcRequest request = {.text = text_string(&text),
                          .sm = launchers[0].modules[TIER_FAST]->target.sm,
                          .needs_arch_features = launchers_need_arch_features(launchers, count),
                          .wants_ptx = emission->format == HIER_EMIT_PTX};
  Cubin *cubin = NULL;
  TRY(cubin_for_request(&emission->cubins, &request, &cubin));
  TRY(pipeline_build(emission->kernel, &(Binary){.items = &cubin, .count = 1}, 0));
  const NvrtcOutput *output = &cubin->output;
  text_add_bytes(&emission->out, output->code,
                 request.wants_ptx ? strlen(output->code) : output->code_bytes);
  return HIER_OK;
}

static hier_status require_constant_memory(const Launcher *launchers, int count) {
  int64_t bytes = 0;
  for (int i = 0; i < count; i++) bytes += launcher_constant_bytes(&launchers[i]);
  if (bytes <= MOST_CONSTANT_BYTES) return HIER_OK;
  return FAIL(HIER_ERROR_PROGRAM,
              "together the kernels put %lld bytes in constant memory, and one file has %d; emit "
              "them one at a time",
              (long long)bytes, MOST_CONSTANT_BYTES);
}

static hier_status emit_launchers(Emission *emission) {
  const Unit *units = emission->kernel->units.items;
  int count = emission->kernel->units.count;
  Launcher *launchers = NEW_ARRAY(&emission->arena, Launcher, count);
  for (int i = 0; i < count; i++) TRY(plan_launcher(emission, &units[i], &launchers[i]));
  if (emission->format != HIER_EMIT_HEADER) TRY(require_constant_memory(launchers, count));
  const char *source_name = units[0].program->span.source->name;
  if (emission->format == HIER_EMIT_CUDA)
    cuda_print_file(launchers, count, source_name, &emission->out);
  else if (emission->format == HIER_EMIT_KERNEL)
    cuda_print_planned_kernels(launchers, count, &emission->out);
  else if (emission->format == HIER_EMIT_HEADER)
    cuda_print_header(launchers, count, source_name, &emission->out);
  else
    return emit_binary(emission, launchers, count);
  return HIER_OK;
}

// ---- Formats that take the kernels in turn ----

static void print_schedule(const Program *program, const Lowered *lowered, Text *out) {
  schedule_print_block(plan_schedule(lowered->plan), program->name, out);
}

static void print_forms(const Program *program, const Lowered *lowered, Text *out) {
  text_add(out, "# ---- Program ----\n");
  program_print(program, out);
  text_add(out, "\n# ---- Plan ----\n");
  plan_print(lowered->plan, out);
  text_add(out, "\n# ---- Launch list and Kernel IR ----\n");
  module_print(lowered->module, out);
}

static hier_status emit_each(Emission *emission,
                             void (*print)(const Program *, const Lowered *, Text *)) {
  for (int i = 0; i < emission->kernel->units.count; i++) {
    const Unit *unit = &emission->kernel->units.items[i];
    PlanRequest request;
    Lowered lowered;
    TRY(lower(emission, unit, &request, &lowered));
    if (i) text_add(&emission->out, "\n");
    print(unit->program, &lowered, &emission->out);
  }
  return HIER_OK;
}

static hier_status emit_sources(Emission *emission) {
  for (int i = 0; i < emission->kernel->units.count; i++) {
    if (i) text_add(&emission->out, "\n");
    program_print_source(emission->kernel->units.items[i].program, &emission->out);
  }
  return HIER_OK;
}

// ---- Explaining ----

static hier_status explain_unit(Emission *emission, const Unit *unit, Report *report) {
  PlanRequest request;
  Lowered lowered;
  TRY(lower(emission, unit, &request, &lowered));
  Binary binary;
  TRY(pipeline_print(emission->kernel, &emission->arena, &emission->cubins, lowered.module,
                     request.target.sm, &binary));
  hier_status status = pipeline_build(emission->kernel, &binary, 0);
  if (status != HIER_OK && status != HIER_ERROR_NO_GPU) return status;
  explain_add(&emission->arena, report, &lowered, request.arguments,
              status == HIER_OK ? &binary : NULL, &request);
  return HIER_OK;
}

static hier_status explain(Emission *emission, void (*print)(const Report *, Text *)) {
  Report report = {0};
  for (int i = 0; i < emission->kernel->units.count; i++)
    TRY(explain_unit(emission, &emission->kernel->units.items[i], &report));
  print(&report, &emission->out);
  return HIER_OK;
}

// ---- The entrances ----

static hier_status emit(void *context) {
  Emission *emission = context;
  const Unit *unit = NULL;
  if (emission->count) TRY(handle_unit(emission->kernel, &unit));
  switch (emission->format) {
  case HIER_EMIT_CUDA:
  case HIER_EMIT_KERNEL:
  case HIER_EMIT_HEADER:
  case HIER_EMIT_PTX:
  case HIER_EMIT_CUBIN: return emit_launchers(emission);
  case HIER_EMIT_SCHEDULE: return emit_each(emission, print_schedule);
  case HIER_EMIT_IR: return emit_each(emission, print_forms);
  case HIER_EMIT_HD: return emit_sources(emission);
  case HIER_EXPLAIN_TEXT: return explain(emission, report_print_text);
  case HIER_EXPLAIN_JSON: return explain(emission, report_print_json);
  case HIER_EXPLAIN_HTML: return explain(emission, report_print_page);
  }
  return FAIL(HIER_ERROR_USAGE, "%d is not a hier_format", (int)emission->format);
}

static hier_status hand_over(const Text *out, char **text, size_t *length) {
  *text = malloc(out->length + 1);
  if (!*text) return FAIL_OUT_OF_MEMORY();
  memcpy(*text, text_string(out), out->length + 1);
  if (length) *length = out->length;
  return HIER_OK;
}

hier_status hier_emit(hier_kernel *kernel, hier_format format, const hier_arg *args, size_t count,
                      char **text, size_t *length) {
  REQUIRE(text);
  *text = NULL;
  REQUIRE(kernel);
  Emission emission = {.kernel = kernel, .format = format, .args = args, .count = count};
  emission.out.arena = &emission.arena;
  hier_status status = failure_guard(&emission.arena, emit, &emission);
  if (status == HIER_OK) status = hand_over(&emission.out, text, length);
  cubin_pool_free(&emission.cubins);
  arena_free(&emission.arena);
  return status;
}

void hier_text_free(char *text) { free(text); }
