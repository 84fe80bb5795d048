// Gathers the figures of a report: walks the launch list as a run would, and studies each kernel at
// its first launch.
#include "report/explanation.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "codegen/kernel/walk.h"

// A guess at what addresses, counters and passing values take, beside the register arrays.
enum { BASE_REGISTERS = 28, REGISTER_BYTES = 4 };
// Host loops may be long and launch nothing.
enum { MAX_HOST_TRIPS = 1 << 20 };

// ---- One kernel ----

static int64_t register_bytes(const Block *block) {
  int64_t own = 0, deepest = 0;
  for (int i = 0; i < block->count; i++) {
    const Instruction *instruction = block->items[i];
    int64_t inner = 0;
    if (instruction->kind == INSTRUCTION_DECLARE && !instruction->declare.memory->definition)
      own += memory_bytes(instruction->declare.memory);
    if (instruction->kind == INSTRUCTION_FOR) inner = register_bytes(&instruction->loop.body);
    if (instruction->kind == INSTRUCTION_IF)
      inner = int_max(register_bytes(&instruction->branch.yes),
                      register_bytes(&instruction->branch.no));
    deepest = int_max(deepest, own + inner);
  }
  return deepest;
}

// ptxas keeps within what the kernel's launch bounds allow, and spills the rest.
static KernelUsage estimate_usage(const Target *target, const Kernel *kernel, int threads) {
  int64_t wanted = BASE_REGISTERS + register_bytes(&kernel->body) / REGISTER_BYTES;
  int registers = (int)int_min(wanted, target->registers_per_thread);
  while (registers > BASE_REGISTERS && target_occupancy(target, threads, registers, 0).blocks <
                                           int_max(kernel->shape.min_blocks, 1))
    registers--;
  return (KernelUsage){false, registers, 0};
}

typedef struct {
  const Explanation *explanation;
  KernelFigures *figures;
  Table seen;
} Survey;

// A comparison of loop counters alone is mostly settled by unrolling.
static bool depends_on_place(const Kernel *kernel, const Poly *poly) {
  poly = poly_expand(poly);
  for (int i = 0; i < poly->symbols.count; i++)
    if (symbol_is_host(poly->symbols.items[i])) return true;
  for (int d = 0; d < 3; d++)
    if (poly_uses(poly, kernel->thread_index[d]) || poly_uses(poly, kernel->block_index[d]))
      return true;
  return false;
}

static void note_guard(const Value *value, void *context) {
  Survey *survey = context;
  if (value->kind != VALUE_APPLY || op_info(value->op)->class != OP_CLASS_COMPARE) return;
  const Value *left = value->operands.items[0], *right = value->operands.items[1];
  if (left->kind != VALUE_INDEX || right->kind != VALUE_INDEX) return;
  if (!depends_on_place(survey->figures->kernel, poly_sub(left->index, right->index))) return;
  Arena *arena = survey->explanation->arena;
  const char *text = text_format(arena, "%s %s %s", poly_text(left->index),
                                 op_info(value->op)->name, poly_text(right->index));
  if (table_get_name(&survey->seen, text)) return;
  table_put_name(&survey->seen, text, text);
  LIST_PUSH(arena, &survey->figures->guards, text);
}

static void note_check(const Instruction *instruction, void *context) {
  Survey *survey = context;
  if (instruction->kind != INSTRUCTION_FAULT) return;
  const Access *site =
      &survey->explanation->module->launches.fault_sites.items[instruction->fault_site];
  if (table_get_pointer(&survey->seen, site)) return;
  table_put_pointer(&survey->seen, site, site);
  LIST_PUSH(survey->explanation->arena, &survey->figures->checks, *site);
}

static double requested_bytes(const KernelFigures *figures) {
  double bytes = 0;
  for (int i = 0; i < figures->traffic.count; i++) {
    const Traffic *traffic = figures->traffic.items[i];
    if (traffic->is_bulk) bytes += traffic->requests * traffic->bytes;
    if (traffic->memory->space != SPACE_GLOBAL) continue;
    if (traffic->needs_data) return 0;
    bytes += traffic->cost * SECTOR_BYTES;
  }
  return bytes;
}

static bool is_main(const Explanation *explanation, const KernelFigures *figures) {
  for (const KernelFigures *other = explanation->kernels; other < figures; other++)
    if (other->group == figures->group && other->is_main) return false;
  return figures->group->tiling.count &&
         layout_threads(&figures->group->layout) <= figures->threads;
}

static void study(const Explanation *explanation, KernelFigures *figures) {
  const Kernel *kernel = figures->kernel;
  const Target *target = &explanation->plan->target;
  figures->threads = kernel->shape.block[0] * kernel->shape.block[1] * kernel->shape.block[2];
  figures->is_main = is_main(explanation, figures);
  if (!figures->usage.is_known) figures->usage = estimate_usage(target, kernel, figures->threads);
  figures->occupancy =
      target_occupancy(target, figures->threads, figures->usage.registers, kernel->shared_bytes);
  figures->traffic = trace_kernel(explanation->arena, kernel, explanation->arguments);
  figures->requested_bytes = requested_bytes(figures);
  Survey survey = {explanation, figures, {.arena = explanation->arena}};
  walk_block(&kernel->body, &(Visitor){note_check, note_guard, NULL, &survey});
}

// ---- The launch list ----

static void add_launch(Explanation *explanation, const Launch *launch) {
  Occurrence occurrence = {.number = launch->number, .blocks = 1};
  for (int d = 0; d < 3; d++) {
    occurrence.grid[d] = poly_evaluate(launch->grid[d], explanation->arguments);
    if (occurrence.grid[d] <= 0) return;
    occurrence.blocks *= (double)occurrence.grid[d];
  }
  explanation->has_more_launches |= explanation->occurrences.count == MAX_LISTED_LAUNCHES;
  KernelFigures *figures = &explanation->kernels[launch->number];
  if (!figures->launches) study(explanation, figures);
  occurrence.waves =
      occurrence.blocks / figures->occupancy.blocks / explanation->plan->target.multiprocessors;
  if (!figures->launches++) figures->first = occurrence;
  if (!explanation->has_more_launches)
    LIST_PUSH(explanation->arena, &explanation->occurrences, occurrence);
}

// Once the list is full, each loop is followed for one trip, which still meets its kernels.
static void follow(Explanation *explanation, const StepList *steps, int *trips) {
  const Arguments *arguments = explanation->arguments;
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (step->kind == STEP_LAUNCH) add_launch(explanation, &step->launch);
    if (step->kind != STEP_LOOP) continue;
    int64_t end = poly_evaluate(step->loop.end, arguments);
    int64_t start = poly_evaluate(step->loop.start, arguments);
    for (int64_t at = start; at < end; at++) {
      explanation->has_more_launches |= ++*trips > MAX_HOST_TRIPS;
      if (explanation->has_more_launches && at > start) break;
      arguments->vars[step->loop.var->id] = (Scalar){TYPE_I64, .i = at};
      follow(explanation, &step->loop.body, trips);
    }
  }
}

static Roofline find_roofline(const Plan *plan, const Arguments *arguments) {
  Work work = plan_work(plan, arguments);
  return (Roofline){work, work.bytes > 0 ? work.flops / work.bytes : 0,
                    work.bytes / plan->target.bytes_per_second,
                    work.flops > 0 ? work.flops / work.peak_flops : 0};
}

double explanation_floor(const Explanation *explanation) {
  return fmax(explanation->roofline.moving_seconds, explanation->roofline.computing_seconds);
}

// How often a run meets each group, as price_groups() counts it.
static void count_runs(Gauge *gauge, const GroupList *groups, double runs, Table *by_group) {
  for (int i = 0; i < groups->count; i++) {
    const Group *group = groups->items[i];
    table_put_pointer(by_group, group, arena_copy(by_group->arena, &runs, 1, sizeof runs));
    count_runs(gauge, &group->before, runs, by_group);
    count_runs(gauge, &group->after, runs, by_group);
    if (group->loop && !group->loop->is_fallback)
      count_runs(gauge, &group->body, runs * gauge_trips(gauge, group->loop->counter), by_group);
  }
}

// A group's kernels come one after another, in the order of its prices.
static void predict(Explanation *explanation) {
  Gauge gauge = {explanation->plan, .arguments = explanation->arguments};
  explanation->predicted_seconds = price_groups(&gauge, &explanation->plan->groups);
  Table by_group = {.arena = explanation->arena};
  count_runs(&gauge, &explanation->plan->groups, 1, &by_group);
  for (int i = 0; i < explanation->module->kernels.count;) {
    const double *runs = table_get_pointer(&by_group, explanation->kernels[i].group);
    PriceList prices = price_launches(&gauge, explanation->kernels[i].group);
    for (int n = 0; n < prices.count; n++) {
      assert(i < explanation->module->kernels.count);
      explanation->kernels[i].seconds = runs ? *runs * prices.items[n].seconds : 0;
      explanation->kernels[i++].price = prices.items[n];
    }
  }
}

static int compare_times(const void *a, const void *b) {
  const KernelFigures *x = *(const KernelFigures *const *)a, *y = *(const KernelFigures *const *)b;
  if (x->seconds != y->seconds) return x->seconds < y->seconds ? 1 : -1;
  return (x > y) - (x < y);
}

static void judge(Explanation *explanation, const PlanRequest *request) {
  for (int i = 0; i < explanation->module->kernels.count; i++)
    if (explanation->kernels[i].launches)
      LIST_PUSH(explanation->arena, &explanation->by_time, &explanation->kernels[i]);
  if (!explanation->by_time.count) return;
  qsort((void *)explanation->by_time.items, (size_t)explanation->by_time.count,
        sizeof(KernelFigures *), compare_times);
  explanation->fault = find_fault(explanation);
  if (request) explanation->changes = find_changes(explanation, request);
}

const Explanation *explanation_create(const Plan *plan, const Module *module,
                                      const Arguments *arguments, const KernelUsage *usages,
                                      const PlanRequest *request) {
  Arena *arena = plan->arena;
  // Following the host's loops sets their variables.
  Arguments *own = arena_copy(arena, arguments, 1, sizeof *arguments);
  own->vars = arena_copy(arena, arguments->vars, (size_t)plan->program->vars.count, sizeof(Scalar));
  Explanation *explanation = NEW(arena, Explanation);
  *explanation = (Explanation){arena,
                               plan,
                               module,
                               own,
                               NEW_ARRAY(arena, KernelFigures, module->kernels.count),
                               .scratch_bytes = poly_evaluate(module->launches.scratch_bytes, own),
                               .roofline = find_roofline(plan, own)};
  for (int i = 0; i < module->kernels.count; i++) {
    const Kernel *kernel = module->kernels.items[i];
    explanation->kernels[i] = (KernelFigures){kernel, module->groups.items[i], .usage = usages[i]};
  }
  predict(explanation);
  follow(explanation, &module->launches.steps, &(int){0});
  judge(explanation, request);
  return explanation;
}

int64_t explanation_extent(const Explanation *explanation, const TiledAxis *axis) {
  if (!axis->extent || !poly_is_host(axis->extent)) return -1;
  return int_max(poly_evaluate(axis->extent, explanation->arguments), 0);
}
