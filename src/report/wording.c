// Puts a report's figures into words and tables.
#include <inttypes.h>

#include "report/explanation.h"

enum { MAX_LAUNCHES_SHOWN = 12 };

const char *traffic_kind_name(TrafficKind kind) {
  static const char *const names[] = {"load", "store", "atomic"};
  return names[kind];
}

const char *space_name(Space space) {
  static const char *const names[] = {"register", "shared", "global", "constant"};
  return names[space];
}

const char *occupancy_limit_name(OccupancyLimit limit) {
  static const char *const names[] = {"threads", "blocks", "registers", "shared memory"};
  return names[limit];
}

const char *bound_name(Bound bound) {
  static const char *const names[] = {"launch", "memory", "instructions", "latency"};
  return names[bound];
}

// ---- Quantities ----

static const char *plural(double count) { return count == 1 ? "" : "s"; }

// Three significant digits, less trailing zeros.
static const char *rounded(Arena *arena, double value) {
  return text_format(arena, value >= 999.5 ? "%.0f" : "%.3g", value);
}

const char *wording_scaled(Arena *arena, double value, const char *unit) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
  int step = 0;
  for (; value >= 999.5 && step + 1 < COUNT_OF(prefixes); step++) value /= 1000;
  return text_format(arena, "%s %s%s", rounded(arena, value), prefixes[step], unit);
}

const char *wording_duration(Arena *arena, double seconds) {
  if (seconds >= 1) return text_format(arena, "%s s", rounded(arena, seconds));
  if (seconds >= 1e-3) return text_format(arena, "%s ms", rounded(arena, seconds * 1e3));
  return text_format(arena, "%s us", rounded(arena, seconds * 1e6));
}

static const char *extents(Arena *arena, int64_t x, int64_t y, int64_t z) {
  Text text = {.arena = arena};
  text_printf(&text, "%" PRId64, x);
  if (y > 1 || z > 1) text_printf(&text, " x %" PRId64, y);
  if (z > 1) text_printf(&text, " x %" PRId64, z);
  return text_string(&text);
}

static const char *wording_access(Arena *arena, const Access *access) {
  return text_format(arena, "subscript %d of %s, %s", access->axis + 1, access_name(access),
                     span_place(arena, access->span));
}

// ---- Findings ----

static void find(Arena *arena, Findings *findings, const char *label, const char *format, ...)
    PRINTF_LIKE(4);

static void find(Arena *arena, Findings *findings, const char *label, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = text_vformat(arena, format, arguments);
  va_end(arguments);
  int last = findings->count - 1;
  while (last > 0 && !*findings->items[last].label) last--;
  if (last >= 0 && text_equal(findings->items[last].label, label)) label = "";
  LIST_PUSH(arena, findings, (Finding){label, text, false});
}

const char *wording_title(const Explanation *explanation) {
  const Program *program = explanation->plan->program;
  const Target *target = &explanation->plan->target;
  Text text = {.arena = explanation->arena};
  text_add(&text, program->name);
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    text_printf(&text, "%s%s=%" PRId64, i ? ", " : " with ", size->name,
                explanation->arguments->vars[size->id].i);
  }
  text_printf(&text, " on sm_%d (%s)", target->sm, target->model);
  return text_string(&text);
}

const char *wording_launch_title(const Explanation *explanation, const KernelFigures *figures) {
  const char *times =
      figures->launches == 1
          ? ""
          : text_format(explanation->arena, ", launched %s%d times",
                        explanation->has_more_launches ? "at least " : "", figures->launches);
  return text_format(explanation->arena, "%s%s", figures->kernel->shape.name, times);
}

const char *wording_schedule(const Explanation *explanation, const char *line_end) {
  Text text = {.arena = explanation->arena};
  schedule_print(plan_schedule(explanation->plan), "", line_end, &text);
  return text_string(&text);
}

static void find_roofline(const Explanation *explanation, Findings *findings) {
  Arena *arena = explanation->arena;
  const Roofline *roofline = &explanation->roofline;
  bool is_memory = roofline->moving_seconds >= roofline->computing_seconds;
  const char *arithmetic = roofline->work.flops > 0
                               ? text_format(arena, "%s: %s FLOP for each byte",
                                             wording_scaled(arena, roofline->work.flops, "FLOP"),
                                             rounded(arena, roofline->intensity))
                               : "no arithmetic";
  find(arena, findings, "least work", "%s of global traffic and %s",
       wording_scaled(arena, roofline->work.bytes, "B"), arithmetic);
  find(arena, findings, "roofline", "%s at best, bound by %s at %s",
       wording_duration(arena, explanation_floor(explanation)), is_memory ? "memory" : "arithmetic",
       is_memory ? wording_scaled(arena, explanation->plan->target.bytes_per_second, "B/s")
                 : wording_scaled(arena, roofline->work.peak_flops, "FLOP/s"));
}

Findings wording_verdict(const Explanation *explanation) {
  Arena *arena = explanation->arena;
  double seconds = explanation->predicted_seconds, least = explanation_floor(explanation);
  Findings findings = {0};
  double percent = seconds > 0 ? 100 * least / seconds : 100;
  find(arena, &findings, "predicted", "%s. The roofline allows %s, which is %.*f%% of that.",
       wording_duration(arena, seconds), wording_duration(arena, least), percent < 10, percent);
  if (!explanation->fault.kind) return findings;
  find(arena, &findings, "costs most", "%s", explanation->fault.text);
  for (int i = 0; i < explanation->changes.count; i++) {
    Change change = explanation->changes.items[i];
    find(arena, &findings, "try", "%s: %s, %s times as fast", change.text,
         wording_duration(arena, change.seconds), rounded(arena, seconds / change.seconds));
  }
  if (!explanation->changes.count)
    find(arena, &findings, "try", "--tune, which times what the model cannot tell apart");
  return findings;
}

Findings wording_overview(const Explanation *explanation) {
  Arena *arena = explanation->arena;
  const Plan *plan = explanation->plan;
  Findings findings = {0};
  find(arena, &findings, "launches", "%s%d", explanation->has_more_launches ? "more than " : "",
       explanation->occurrences.count);
  find_roofline(explanation, &findings);
  if (explanation->roofline.work.guessed_ranges)
    find(arena, &findings, "assumes",
         "Ranges whose ends are both read from arrays share out their axis evenly. Those with one "
         "such end cover half of it.");
  for (int i = 0; i < plan->program->vars.count; i++)
    if (plan->program->vars.items[i]->condition)
      find(arena, &findings, "assumes", "The loop over %s runs %d times, or to its limit if less.",
           plan->program->vars.items[i]->name, ASSUMED_WHILE_TRIPS);
  if (explanation->scratch_bytes > 0)
    find(arena, &findings, "scratch", "%s",
         wording_scaled(arena, (double)explanation->scratch_bytes, "B"));
  for (int i = 0; i < plan->rewrites.count; i++)
    find(arena, &findings, "rewrites", "%s", plan->rewrites.items[i]);
  for (int i = 0; i < plan->placements.count; i++) {
    const Placement *placement = &plan->placements.items[i];
    const char *ordinal =
        placement->ordinal > 1 ? text_format(arena, "@%d", placement->ordinal) : "";
    find(arena, &findings, "temporaries", "%s%s is %s: %s", placement->name, ordinal,
         placement->is_inlined ? "inlined" : "not inlined", placement->reason);
  }
  for (int i = 0; i < plan->bounds_tests.count; i++)
    find(arena, &findings, "tested first", "%s",
         wording_access(arena, &plan->bounds_tests.items[i].access));
  return findings;
}

const char *wording_statements(Arena *arena, const Group *group) {
  Text text = {.arena = arena};
  for (int i = 0; i < group->tasks.count; i++)
    text_printf(&text, "%s%s", i ? ", " : "", task_label(arena, group->tasks.items[i]));
  return text_string(&text);
}

// What a group's kernels have in common is said once, of the first.
static bool opens_group(const Explanation *explanation, const KernelFigures *figures) {
  return figures == explanation->kernels || figures[-1].group != figures->group ||
         !figures[-1].launches;
}

Findings wording_decisions(const Explanation *explanation, const KernelFigures *figures) {
  Arena *arena = explanation->arena;
  const Group *group = figures->group;
  const char *const *skeletons = knob_info(KNOB_SKELETON)->words;
  Findings findings = {0};
  find(arena, &findings, group->tasks.count > 1 ? "fuses" : "computes", "%s, by the %s skeleton",
       wording_statements(arena, group), skeletons[group->skeleton]);
  for (int i = 0; i < group->remarks.count && opens_group(explanation, figures); i++)
    find(arena, &findings, "why", "%s", group->remarks.items[i]);
  return findings;
}

static void find_shape(Arena *arena, const KernelFigures *figures, Findings *findings) {
  const int *block = figures->kernel->shape.block;
  const int64_t *grid = figures->first.grid;
  int warps = (figures->threads + WARP_SIZE - 1) / WARP_SIZE, spare = figures->threads % WARP_SIZE;
  int cluster = figures->kernel->shape.cluster;
  find(arena, findings, "grid", "%s block%s%s", extents(arena, grid[0], grid[1], grid[2]),
       plural(figures->first.blocks),
       cluster > 1 ? text_format(arena, ", in clusters of %d", cluster) : "");
  find(arena, findings, "block", "%s thread%s in %d warp%s%s",
       extents(arena, block[0], block[1], block[2]), plural(figures->threads), warps, plural(warps),
       spare ? text_format(arena, "; the last warp fills only %d of its 32 lanes", spare) : "");
}

static void find_shared(Arena *arena, const Kernel *kernel, Findings *findings) {
  Text text = {.arena = arena};
  for (int i = 0; i < kernel->shared.count; i++) {
    const Memory *memory = kernel->shared.items[i];
    text_printf(&text, "%s%s", i ? ", " : " bytes: ", memory->name);
    for (int axis = 0; axis < memory->rank; axis++)
      text_printf(&text, "[%" PRId64 "]", poly_interval(memory->dims[axis]).low);
  }
  if (text.length)
    find(arena, findings, "shared", "%d%s", kernel->shared_bytes, text_string(&text));
  else
    find(arena, findings, "shared", "none");
}

static void find_occupancy(const Explanation *explanation, const KernelFigures *figures,
                           Findings *findings) {
  Arena *arena = explanation->arena;
  const Target *target = &explanation->plan->target;
  const KernelUsage *usage = &figures->usage;
  const Occupancy *occupancy = &figures->occupancy;
  find(arena, findings, "registers", "%d a thread%s", usage->registers,
       !usage->is_known ? " (estimated, with no report from ptxas)"
       : usage->spill_bytes
           ? text_format(arena, ", and %d bytes spilled (from ptxas)", usage->spill_bytes)
           : ", no spills (from ptxas)");
  findings->items[findings->count - 1].is_bad = usage->spill_bytes > 0;
  find(arena, findings, "occupancy",
       "%.0f%%: %d block%s, or %d of %d warps, on a multiprocessor; limited by %s",
       100 * occupancy->fraction, occupancy->blocks, plural(occupancy->blocks), occupancy->warps,
       target->threads_per_sm / WARP_SIZE, occupancy_limit_name(occupancy->limit));
  find(arena, findings, "waves", "%s over %d multiprocessors", rounded(arena, figures->first.waves),
       target->multiprocessors);
  findings->items[findings->count - 1].is_bad =
      2 * figures->first.blocks < target->multiprocessors && figures->price.bound != BOUND_LAUNCH;
}

// The least work is that of the whole kernel, so only a lone launch can be set against it.
static void find_traffic(const Explanation *explanation, const KernelFigures *figures,
                         Findings *findings) {
  Arena *arena = explanation->arena;
  const Work *work = &explanation->roofline.work;
  double bytes = figures->requested_bytes;
  if (bytes <= 0) return;
  Text text = {.arena = arena};
  text_printf(&text, "%s asked of global memory", wording_scaled(arena, bytes, "B"));
  if (explanation->occurrences.count == 1 && work->bytes > 0) {
    const char *times = rounded(arena, bytes / work->bytes);
    if (text_equal(times, "1"))
      text_add(&text, ", the least possible");
    else
      text_printf(&text, ", %s times the least", times);
    if (work->flops > 0)
      text_printf(&text, ": %s FLOP for each byte", rounded(arena, work->flops / bytes));
  }
  find(arena, findings, "traffic", "%s", text_string(&text));
}

Findings wording_resources(const Explanation *explanation, const KernelFigures *figures) {
  Arena *arena = explanation->arena;
  Findings findings = {0};
  find(arena, &findings, "predicted", "%s%s, bound by %s",
       wording_duration(arena, figures->price.seconds), figures->launches > 1 ? " each" : "",
       bound_name(figures->price.bound));
  find_shape(arena, figures, &findings);
  find_shared(arena, figures->kernel, &findings);
  find_occupancy(explanation, figures, &findings);
  find_traffic(explanation, figures, &findings);
  return findings;
}

// ---- Footnotes ----

static void find_guards(Arena *arena, const KernelFigures *figures, Findings *findings) {
  Text ends = {.arena = arena};
  for (int i = 0; figures->is_main && i < figures->group->tiling.count; i++) {
    const TiledAxis *axis = &figures->group->tiling.items[i];
    if (axis->extent && !poly_equals_int(poly_mod_int(axis->extent, axis->block), 0))
      text_printf(&ends, "%s%s", ends.length ? ", " : " The last tile may overhang along ",
                  axis->symbol->name);
  }
  find(arena, findings, "guards", "Threads make %d test%s of where they are.%s%s",
       figures->guards.count, plural(figures->guards.count), text_string(&ends),
       ends.length ? "." : "");
}

Findings wording_footnotes(const Explanation *explanation, const KernelFigures *figures) {
  static const char *const kinds[SKELETON_COUNT] = {
      [SKELETON_SORT] = "a sort",
      [SKELETON_STREAM] = "two products in one, as attention is",
      [SKELETON_CONTRACT] = "a tiled product",
      [SKELETON_SCAN] = "a running total",
      [SKELETON_REDUCE] = "a reduction that threads share",
      [SKELETON_STENCIL] = "stencil steps in one tile",
      [SKELETON_MAP] = "a thread for each few points",
      [SKELETON_RESIDENT] = "a loop within one launch"};
  Arena *arena = explanation->arena;
  Findings findings = {0};
  for (int i = 0; i < figures->checks.count; i++)
    find(arena, &findings, "bounds checks", "%s", wording_access(arena, &figures->checks.items[i]));
  if (!figures->checks.count) find(arena, &findings, "bounds checks", "none");
  if (figures->guards.count) find_guards(arena, figures, &findings);
  for (int i = 0; i < SKELETON_COUNT && opens_group(explanation, figures); i++)
    if (figures->group->refusals[i])
      find(arena, &findings, "not run as", "%s (%s): %s", kinds[i],
           knob_info(KNOB_SKELETON)->words[i], figures->group->refusals[i]);
  return findings;
}

// ---- Tables ----

static SheetRow time_row(const Explanation *explanation, const char *name, double seconds) {
  Arena *arena = explanation->arena;
  double share = seconds > 0 ? seconds / explanation->predicted_seconds : 0;
  return (SheetRow){
      .cells = {name, wording_duration(arena, seconds), text_format(arena, "%.0f%%", 100 * share)}};
}

Sheet wording_launches(const Explanation *explanation) {
  Arena *arena = explanation->arena;
  int count = explanation->by_time.count;
  Sheet sheet = {0};
  if (explanation->occurrences.count < 2) return sheet;
  LIST_PUSH(arena, &sheet,
            (SheetRow){.cells = {"kernel", "time", "share", "launches", "skeleton", "bound by"}});
  double rest = 0;
  for (int i = 0; i < count; i++) {
    const KernelFigures *figures = explanation->by_time.items[i];
    if (i >= MAX_LAUNCHES_SHOWN) {
      rest += figures->seconds;
      continue;
    }
    SheetRow row = time_row(explanation, figures->kernel->shape.name, figures->seconds);
    row.cells[3] =
        text_format(arena, "%d%s", figures->launches, explanation->has_more_launches ? "+" : "");
    row.cells[4] = knob_info(KNOB_SKELETON)->words[figures->group->skeleton];
    row.cells[5] = bound_name(figures->price.bound);
    row.is_bad = figures->usage.spill_bytes > 0;
    for (int n = 0; n < figures->traffic.count; n++)
      row.is_bad |= traffic_is_wasteful(figures->traffic.items[n]);
    LIST_PUSH(arena, &sheet, row);
  }
  if (count > MAX_LAUNCHES_SHOWN)
    LIST_PUSH(
        arena, &sheet,
        time_row(explanation, text_format(arena, "%d more", count - MAX_LAUNCHES_SHOWN), rest));
  return sheet;
}

static const Poly *counter(Algebra *algebra, const char *name, int count) {
  Symbol symbol = {SYMBOL_LOCAL, name, poly_int(algebra, 0), .high = poly_int(algebra, count - 1)};
  return symbol_create(algebra, symbol)->poly;
}

const char *wording_formula(const Explanation *explanation, const Group *group, int axis) {
  Algebra *algebra = explanation->plan->algebra;
  const Layout *layout = &group->layout;
  const Poly *thread =
      layout_offset(&layout->thread, axis, counter(algebra, "t", layout_threads(layout)));
  const Poly *slot =
      layout_offset(&layout->slot, axis, counter(algebra, "r", layout_slots(layout)));
  if (!slot->count) return poly_text(thread);
  if (!thread->count) return poly_text(slot);
  return text_format(explanation->arena, "%s + %s", poly_text(thread), poly_text(slot));
}

static const char *number_or_dash(Arena *arena, int64_t number, bool is_shown) {
  return is_shown ? text_format(arena, "%" PRId64, number) : "-";
}

Sheet wording_mapping(const Explanation *explanation, const KernelFigures *figures) {
  Arena *arena = explanation->arena;
  const Group *group = figures->group;
  Sheet sheet = {0};
  if (!figures->is_main) return sheet;
  LIST_PUSH(arena, &sheet,
            (SheetRow){.cells = {"index", "extent", "block", "warp", "thread",
                                 "place in the block's tile of thread t's register r"}});
  for (int i = 0; i < group->tiling.count; i++) {
    const TiledAxis *axis = &group->tiling.items[i];
    int64_t extent = explanation_extent(explanation, axis);
    const char *place = wording_formula(explanation, group, i);
    if (axis->is_reduced)
      place = text_format(
          arena, "%s (reduced%s)", text_equal(place, "0") ? "every place in turn" : place,
          axis->split > 1 ? text_format(arena, ", split over %d blocks", axis->split) : "");
    LIST_PUSH(arena, &sheet,
              (SheetRow){.cells = {axis->symbol->name, number_or_dash(arena, extent, extent >= 0),
                                   number_or_dash(arena, axis->block, true),
                                   number_or_dash(arena, axis->warp, axis->warp),
                                   number_or_dash(arena, axis->thread, axis->thread), place}});
  }
  return sheet;
}

const char *wording_cost(Arena *arena, const Traffic *traffic) {
  if (traffic->is_bulk)
    return text_format(arena, "a tile of %d bytes, %s global memory by TMA", traffic->bytes,
                       traffic->kind == TRAFFIC_STORE ? "from" : "to");
  if (traffic->needs_data) return "depends on the data";
  double cost = traffic->cost / traffic->requests, least = traffic->least_cost / traffic->requests;
  const char *amount = rounded(arena, cost);
  bool is_ideal = cost < least * 1.005;
  if (traffic->memory->space == SPACE_GLOBAL)
    return text_format(arena, "%s sector%s%s", amount, text_equal(amount, "1") ? "" : "s",
                       is_ideal ? ", the fewest possible"
                                : text_format(arena, ", where %s would do", rounded(arena, least)));
  if (traffic->memory->space == SPACE_CONSTANT)
    return is_ideal ? "one address, broadcast"
                    : text_format(arena, "%s addresses, served in turn", amount);
  if (is_ideal) return "no bank conflicts";
  return text_format(arena, "%s-way bank conflicts: %s passes for %s", rounded(arena, cost / least),
                     amount, rounded(arena, least));
}

Sheet wording_traffic(const Explanation *explanation, const KernelFigures *figures) {
  Arena *arena = explanation->arena;
  Sheet sheet = {0};
  if (figures->traffic.count)
    LIST_PUSH(arena, &sheet,
              (SheetRow){
                  .cells = {"array", "access", "bytes a thread", "warp requests", "each request"}});
  for (int i = 0; i < figures->traffic.count; i++) {
    const Traffic *traffic = figures->traffic.items[i];
    LIST_PUSH(arena, &sheet,
              (SheetRow){.cells = {traffic->memory->name,
                                   text_format(arena, "%s %s", space_name(traffic->memory->space),
                                               traffic_kind_name(traffic->kind)),
                                   number_or_dash(arena, traffic->bytes, !traffic->is_bulk),
                                   wording_scaled(arena, traffic->requests, ""),
                                   wording_cost(arena, traffic)},
                         .is_bad = traffic_is_wasteful(traffic) ||
                                   traffic == explanation->fault.traffic});
  }
  return sheet;
}
