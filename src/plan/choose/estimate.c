#include "plan/choose/estimate.h"

#include <math.h>

double estimate_instructions(const Plan *plan, double instructions) {
  return cost_of_instructions(&plan->target, instructions / plan->target.multiprocessors);
}

double estimate_threads(const Plan *plan, double threads, double instructions) {
  return fmax(estimate_instructions(plan, threads * instructions),
              instructions * MEASURED.dependent_instruction_seconds);
}

// A stored value takes a load for each use.
bool recomputing_pays(const Plan *plan, const Term *value, double repeats) {
  double instructions = repeats * fmax((double)(term_cost(value) - LOAD_COST), 0);
  return estimate_instructions(plan, instructions) <=
         cost_of_bytes(&plan->target, 2 * type_bytes(value->type));
}

double estimate_with_launches(Estimate estimate) {
  return estimate.seconds + estimate.launches * MEASURED.launch_seconds;
}

// ---- Reductions ----

static double count_points(Gauge *gauge, const SymbolList *symbols) {
  double points = 1;
  for (int i = 0; i < symbols->count; i++)
    if (!symbol_is_host(symbols->items[i]))
      points *= fmax(gauge_trips(gauge, symbols->items[i]), 1);
  return points;
}

// What a body does at each point, short of the reductions within it.
typedef struct {
  double instructions;
  TermList operands; // its reads, and those reductions
} Body;

static void describe_part(const Term *part, Table *seen, Body *body) {
  if (table_get_pointer(seen, part)) return;
  table_put_pointer(seen, part, part);
  if (part->kind == TERM_READ || part->kind == TERM_REDUCE)
    LIST_PUSH(seen->arena, &body->operands, part);
  if (part->kind == TERM_REDUCE) return;
  body->instructions += (double)term_own_cost(part);
  for (int i = 0; i < part->operands.count; i++) describe_part(part->operands.items[i], seen, body);
}

static Body describe_body(const Term *term) {
  Body body = {.instructions = 1};
  describe_part(term, &(Table){.arena = term_arena(term)}, &body);
  return body;
}

static double operand_bytes(Gauge *gauge, const Body *body) {
  double bytes = 0;
  for (int i = 0; i < body->operands.count; i++) {
    const Term *operand = body->operands.items[i];
    double own = count_points(gauge, &operand->symbols) * type_bytes(operand->type);
    if (operand->kind == TERM_READ) bytes += fmin(own, gauge_bytes(gauge, operand->read.tensor));
    if (term_is_large_reduction(operand)) bytes += 2 * own;
  }
  return bytes;
}

// Whether `x` has an index of the reduction's results that `y` lacks.
static bool has_own_side(const Term *reduction, const Term *x, const Term *y) {
  for (int i = 0; i < reduction->symbols.count; i++) {
    const Symbol *index = reduction->symbols.items[i];
    if (!symbol_is_host(index) && term_uses(x, index) && !term_uses(y, index)) return true;
  }
  return false;
}

// Two matrices are multiplied in tiles, at the pace of the fastest unit for their type. Returns 0
// for any other reduction.
static double tiled_flops(const Plan *plan, const Term *reduction, const Body *body) {
  if (body->operands.count != 2 || !term_is_large_reduction(reduction)) return 0;
  const Term *x = body->operands.items[0], *y = body->operands.items[1];
  if (!has_own_side(reduction, x, y) || !has_own_side(reduction, y, x)) return 0;
  const Target *target = &plan->target;
  if (x->type == TYPE_F64 || y->type == TYPE_F64) return target->f64_flops;
  if (type_bytes(x->type) <= 2 && type_bytes(y->type) <= 2)
    return fmax(target->tensor_16_flops, target->f32_flops);
  return fmax(plan->fp32 == FP32_TF32 ? target->tensor_16_flops / 2 : 0, target->f32_flops);
}

Estimate estimate_reductions(Gauge *gauge, const Term *term) {
  const Plan *plan = gauge->plan;
  Estimate estimate = {0};
  TermList reductions = term_find(term, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    Body body = describe_body(reduction->operands.items[0]);
    double terms =
        count_points(gauge, &reduction->symbols) * count_points(gauge, &reduction->bound);
    double flops = tiled_flops(plan, reduction, &body);
    if (flops > 0) body.instructions = plan->target.f32_flops / flops;
    estimate.seconds += estimate_instructions(plan, terms * body.instructions) +
                        cost_of_bytes(&plan->target, operand_bytes(gauge, &body));
    estimate.launches += term_is_large_reduction(reduction);
    estimate.terms += terms;
  }
  return estimate;
}

double estimate_tiled_term(const Plan *plan, const Term *reduction) {
  Body body = describe_body(reduction->operands.items[0]);
  double flops = tiled_flops(plan, reduction, &body);
  return estimate_instructions(plan,
                               flops > 0 ? plan->target.f32_flops / flops : body.instructions);
}

double estimate_lone_term(const Plan *plan, const Term *body) {
  Body each = describe_body(body);
  return estimate_instructions(plan, each.instructions);
}

// The results are filled first, and read afterwards.
Estimate estimate_scatter(Gauge *gauge, const Term *body, const AxisList *points) {
  const Plan *plan = gauge->plan;
  Body each = describe_body(body);
  SymbolList symbols = axes_symbols(plan->arena, points);
  double terms = count_points(gauge, &symbols);
  double instructions = terms * (each.instructions + MEASURED.rewrites.atomic_instructions);
  return (Estimate){estimate_instructions(plan, instructions) +
                        cost_of_bytes(&plan->target, operand_bytes(gauge, &each)),
                    .launches = 3, .terms = terms};
}

// ---- Recurrences ----

// A thread waits for each instruction. Chunks are walked twice, once in f64, and so read twice; a
// thread then walks from one to the next, and through a tail.
Estimate estimate_recurrence(const Plan *plan, const TermList *stores, double series, double steps,
                             double chunk) {
  double instructions = 0, bytes = 0;
  for (int i = 0; i < stores->count; i++) {
    const Term *value = stores->items[i]->operands.items[0];
    Body body = describe_body(value);
    instructions += body.instructions;
    bytes += type_bytes(value->type) * body.operands.count;
  }
  double step = instructions * MEASURED.dependent_instruction_seconds;
  double pass = fmax(cost_of_bytes(&plan->target, series * steps * bytes),
                     estimate_instructions(plan, series * steps * instructions));
  if (chunk == 0) return (Estimate){fmax(steps * step, pass), .launches = 1};
  double waits = 2 * chunk + MEASURED.f64_latency * (chunk + steps / chunk);
  return (Estimate){waits * step + 2 * pass, .launches = 5};
}
