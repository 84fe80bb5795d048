// A report as JSON. docs/explain.md lists the members, which every later release keeps.
#include "base/json.h"

#include <math.h>

#include "base/integer.h"
#include "report/explanation.h"

static void write_strings(Json *json, const char *key, const Remarks *strings) {
  json_open_array(json, key);
  for (int i = 0; i < strings->count; i++) json_string(json, NULL, strings->items[i]);
  json_close(json);
}

static void write_access(Json *json, const Access *access) {
  json_open_object(json, NULL);
  json_string(json, "array", access_name(access));
  json_integer(json, "axis", access->axis);
  json_integer(json, "line", span_line(access->span));
  if (access->span.source->is_imported) json_string(json, "file", access->span.source->name);
  json_close(json);
}

// ---- A kernel of the source ----

static void write_roofline(Json *json, const Explanation *explanation) {
  const Roofline *roofline = &explanation->roofline;
  json_open_object(json, "roofline");
  json_number(json, "bytes", roofline->work.bytes);
  json_number(json, "flops", roofline->work.flops);
  json_number(json, "flops_per_byte", roofline->intensity);
  json_number(json, "seconds", explanation_floor(explanation));
  json_string(json, "bound",
              roofline->moving_seconds >= roofline->computing_seconds ? "memory" : "arithmetic");
  json_close(json);
}

static void write_verdict(Json *json, const Explanation *explanation) {
  json_open_object(json, "verdict");
  json_number(json, "share_of_roofline",
              explanation_floor(explanation) / explanation->predicted_seconds);
  json_string(json, "fault", explanation->fault.kind);
  json_string(json, "text", explanation->fault.text);
  json_open_array(json, "changes");
  for (int i = 0; i < explanation->changes.count; i++) {
    json_open_object(json, NULL);
    json_string(json, "text", explanation->changes.items[i].text);
    json_number(json, "predicted_seconds", explanation->changes.items[i].seconds);
    json_close(json);
  }
  json_close(json);
  json_close(json);
}

static void write_temporaries(Json *json, const Plan *plan) {
  json_open_array(json, "temporaries");
  for (int i = 0; i < plan->placements.count; i++) {
    const Placement *placement = &plan->placements.items[i];
    json_open_object(json, NULL);
    json_string(json, "name", placement->name);
    json_integer(json, "ordinal", placement->ordinal);
    json_bool(json, "inlined", placement->is_inlined);
    json_string(json, "reason", placement->reason);
    json_close(json);
  }
  json_close(json);
}

static void write_kernel(Json *json, const Explanation *explanation) {
  const Plan *plan = explanation->plan;
  json_open_object(json, NULL);
  json_string(json, "name", plan->program->name);
  json_open_object(json, "sizes");
  for (int i = 0; i < plan->program->sizes.count; i++) {
    const Var *size = plan->program->sizes.items[i];
    json_integer(json, size->name, explanation->arguments->vars[size->id].i);
  }
  json_close(json);
  json_string(json, "schedule", wording_schedule(explanation, "\n"));
  json_integer(json, "scratch_bytes", explanation->scratch_bytes);
  json_bool(json, "launches_omitted", explanation->has_more_launches);
  json_number(json, "predicted_seconds", explanation->predicted_seconds);
  json_bool(json, "ranges_assumed", explanation->roofline.work.guessed_ranges);
  write_roofline(json, explanation);
  write_verdict(json, explanation);
  write_strings(json, "rewrites", &plan->rewrites);
  write_temporaries(json, plan);
  json_open_array(json, "bounds_tests");
  for (int i = 0; i < plan->bounds_tests.count; i++)
    write_access(json, &plan->bounds_tests.items[i].access);
  json_close(json);
  json_close(json);
}

// ---- A launch ----

static void write_decisions(Json *json, const Explanation *explanation, const Group *group) {
  const char *const *skeletons = knob_info(KNOB_SKELETON)->words;
  json_string(json, "skeleton", skeletons[group->skeleton]);
  json_open_array(json, "statements");
  for (int i = 0; i < group->tasks.count; i++)
    json_string(json, NULL, task_label(explanation->arena, group->tasks.items[i]));
  json_close(json);
  write_strings(json, "remarks", &group->remarks);
  json_open_object(json, "refusals");
  for (int i = 0; i < SKELETON_COUNT; i++)
    if (group->refusals[i]) json_string(json, skeletons[i], group->refusals[i]);
  json_close(json);
}

static void write_mapping(Json *json, const Explanation *explanation,
                          const KernelFigures *figures) {
  json_open_array(json, "mapping");
  for (int i = 0; figures->is_main && i < figures->group->tiling.count; i++) {
    const TiledAxis *axis = &figures->group->tiling.items[i];
    int64_t extent = explanation_extent(explanation, axis);
    json_open_object(json, NULL);
    json_string(json, "index", axis->symbol->name);
    if (extent >= 0) json_integer(json, "extent", extent);
    json_bool(json, "reduced", axis->is_reduced);
    json_integer(json, "block", axis->block);
    if (axis->warp) json_integer(json, "warp", axis->warp);
    json_integer(json, "thread", axis->thread);
    if (axis->split > 1) json_integer(json, "split", axis->split);
    json_string(json, "formula", wording_formula(explanation, figures->group, i));
    json_close(json);
  }
  json_close(json);
}

static void write_traffic(Json *json, const Traffic *traffic) {
  bool is_global = traffic->memory->space == SPACE_GLOBAL;
  double requests = traffic->needs_data || traffic->is_bulk ? NAN : traffic->requests;
  json_open_object(json, NULL);
  json_string(json, "array", traffic->memory->name);
  json_string(json, "space", space_name(traffic->memory->space));
  json_string(json, "kind", traffic_kind_name(traffic->kind));
  json_number(json, "bytes_per_thread", traffic->is_bulk ? NAN : (double)traffic->bytes);
  json_number(json, "requests", traffic->requests);
  json_number(json, is_global ? "sectors_per_request" : "passes_per_request",
              traffic->cost / requests);
  json_number(json, is_global ? "least_sectors_per_request" : "least_passes_per_request",
              traffic->least_cost / requests);
  if (traffic->memory->space == SPACE_SHARED)
    json_number(json, "bank_conflicts_per_request",
                (traffic->cost - traffic->least_cost) / requests);
  json_close(json);
}

static void write_details(Json *json, const Explanation *explanation,
                          const KernelFigures *figures) {
  write_decisions(json, explanation, figures->group);
  write_mapping(json, explanation, figures);
  json_open_array(json, "accesses");
  for (int i = 0; i < figures->traffic.count; i++) write_traffic(json, figures->traffic.items[i]);
  json_close(json);
  json_number(json, "requested_bytes",
              figures->requested_bytes > 0 ? figures->requested_bytes : NAN);
  write_strings(json, "guards", &figures->guards);
  json_open_array(json, "bounds_checks");
  for (int i = 0; i < figures->checks.count; i++) write_access(json, &figures->checks.items[i]);
  json_close(json);
}

static void write_launch(Json *json, const Explanation *explanation, const Occurrence *occurrence,
                         bool is_repeat) {
  const KernelFigures *figures = &explanation->kernels[occurrence->number];
  const KernelShape *shape = &figures->kernel->shape;
  json_open_object(json, NULL);
  json_string(json, "kernel", explanation->plan->program->name);
  json_string(json, "name", shape->name);
  json_open_array(json, "grid");
  for (int d = 0; d < 3; d++) json_integer(json, NULL, occurrence->grid[d]);
  json_close(json);
  json_open_array(json, "block");
  for (int d = 0; d < 3; d++) json_integer(json, NULL, shape->block[d]);
  json_close(json);
  json_integer(json, "cluster", shape->cluster);
  json_integer(json, "shared_bytes", figures->kernel->shared_bytes);
  json_integer(json, "registers", figures->usage.registers);
  json_bool(json, "registers_estimated", !figures->usage.is_known);
  json_number(json, "spill_bytes",
              figures->usage.is_known ? (double)figures->usage.spill_bytes : NAN);
  json_number(json, "occupancy", figures->occupancy.fraction);
  json_string(json, "occupancy_limit", occupancy_limit_name(figures->occupancy.limit));
  json_integer(json, "blocks_per_multiprocessor", figures->occupancy.blocks);
  json_number(json, "waves", occurrence->waves);
  json_number(json, "predicted_seconds", figures->price.seconds);
  json_string(json, "predicted_bound", bound_name(figures->price.bound));
  json_bool(json, "repeat", is_repeat);
  if (!is_repeat) write_details(json, explanation, figures);
  json_close(json);
}

static void write_launches(Json *json, const Explanation *explanation) {
  bool *is_written = NEW_ARRAY(explanation->arena, bool, explanation->module->kernels.count);
  for (int i = 0; i < explanation->occurrences.count; i++) {
    const Occurrence *occurrence = &explanation->occurrences.items[i];
    write_launch(json, explanation, occurrence, is_written[occurrence->number]);
    is_written[occurrence->number] = true;
  }
}

void report_print_json(const Report *report, Text *out) {
  const Target *target = &report->explanations.items[0]->plan->target;
  Json json = {.out = out};
  json_open_object(&json, NULL);
  json_string(&json, "arch", text_format(out->arena, "sm_%d", target->sm));
  json_string(&json, "model", target->model);
  json_integer(&json, "multiprocessors", target->multiprocessors);
  int64_t scratch_bytes = 0;
  for (int i = 0; i < report->explanations.count; i++)
    scratch_bytes = int_max(scratch_bytes, report->explanations.items[i]->scratch_bytes);
  json_integer(&json, "scratch_bytes", scratch_bytes);
  json_open_array(&json, "kernels");
  for (int i = 0; i < report->explanations.count; i++)
    write_kernel(&json, report->explanations.items[i]);
  json_close(&json);
  json_open_array(&json, "launches");
  for (int i = 0; i < report->explanations.count; i++)
    write_launches(&json, report->explanations.items[i]);
  json_close(&json);
  json_close(&json);
}
