// Which tiles a block visits, and which steps of them, where arrays decide that.
//
// Masks already make the results right, whatever is visited. This only finds the work that they
// leave without effect: steps outside a range, and tiles whose sums nothing uses.
#include "plan/analysis/factors.h"
#include "plan/analysis/intervals.h"
#include "plan/analysis/survey.h"
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"

// ---- Steps ----

// The term where the index is within the range, and otherwise `outside`.
static const Term *within_range(Range range, const Poly *index, const Term *term,
                                const Term *outside) {
  Terms *terms = term->terms;
  const Term *ends[] = {range.start, range.end};
  const Symbol *symbols[2];
  const Poly *values[2];
  for (int i = 0; i < 2; i++) {
    symbols[i] = term_is_constant(ends[i], 0) ? NULL : term_create_symbol(ends[i]);
    values[i] = symbols[i] ? symbols[i]->poly : poly_int(index->algebra, 0);
  }
  const Term *mask = term_binary(OP_AND, term_less(terms, values[0], poly_add_int(index, 1)),
                                 term_less(terms, index, values[1]));
  term = term_select(mask, term, outside);
  for (int i = 0; i < 2; i++)
    if (symbols[i]) term = term_bind(symbols[i], ends[i], term);
  return term;
}

// Both factors of a product are masked, so that no zero meets a value that the program leaves out.
static const Term *mask_terms(const Term *reduction, Range range, const Poly *index,
                              const Term *body) {
  if (reduction->monoid != MONOID_SUM || !term_applies(body, OP_MUL))
    return within_range(range, index, body, term_identity(reduction->monoid, body));
  const Term *zero = term_int(body->terms, body->type, 0);
  return term_binary(OP_MUL, within_range(range, index, body->operands.items[0], zero),
                     within_range(range, index, body->operands.items[1], zero));
}

// The range that a mask around all of the body gives an index, which it takes off the body.
static bool take_mask(const Term *reduction, Range box, const Term **body, Range *range) {
  if (!term_applies(*body, OP_SELECT)) return false;
  const Term *const *operands = (*body)->operands.items;
  if (operands[2] != term_identity(reduction->monoid, *body) || operands[0]->has_check ||
      !mask_as_range(operands[0], box.symbol, range))
    return false;
  if (!range->start) range->start = box.start;
  if (!range->end) range->end = box.end;
  *body = operands[1];
  return true;
}

// A range of blocks and an index within them become one index, as a block-sparse row's entries do.
static const Term *flatten_blocks(const Term *whole, Range *range, const Poly **size,
                                  const Term *body) {
  int64_t width;
  const Poly *extent = range_extent(term_range(whole, 1));
  if (!extent || !poly_is_int(extent, &width) || width < 1) return NULL;
  const Term *times = term_int(body->terms, TYPE_I64, width);
  Axis flat = axis_create(whole->bound.items[1]->name, *size = poly_mul(*size, extent));
  body = term_replace_symbol(body, range->symbol, poly_div_int(flat.symbol->poly, width));
  *range = (Range){flat.symbol, term_binary(OP_MUL, range->start, times),
                   term_binary(OP_MUL, range->end, times)};
  return term_replace_symbol(body, whole->bound.items[1], poly_mod_int(flat.symbol->poly, width));
}

void contraction_look_range_up(Contraction *c, const Term **reduction) {
  const Term *whole = *reduction, *body = whole->operands.items[0];
  if (whole->bound.count > 2 || monoid_finds_index(whole->monoid) ||
      !plan_may(c->plan, LIBERTY_REWORKING))
    return;
  Range written = term_range(whole, 0), range = written;
  const Poly *size = range_extent(written);
  int site = -1;
  if (size ? !take_mask(whole, written, &body, &range)
           : !(range.start->has_read || range.end->has_read) ||
                 !(size = term_checked_size(body, range.symbol, &site)))
    return;
  const Term *ends = term_binary(OP_SUB, range.end, range.start);
  if (!term_is_safe(ends) || ends->has_check || !term_uses_only(ends, &c->task->axes)) return;
  Axis axis = axis_create(written.symbol->name, size);
  body = term_replace_symbol(body, written.symbol, axis.symbol->poly);
  const Term *is_inside = range_is_inside(range, size);
  range = range_cut(range, size);
  range.symbol = axis.symbol;
  if (whole->bound.count > 1) body = flatten_blocks(whole, &range, &size, body);
  // What a lookup checks, it checks under the mask.
  if (!body || (!term_is_safe(body) && !body->has_check)) return;

  c->visited = range;
  Range box = {range.symbol, term_int(c->plan->terms, TYPE_I64, 0),
               term_index(c->plan->terms, size)};
  *reduction = term_reduce(whole->monoid, (RangeList){&box, 1, 0},
                           mask_terms(whole, range, range.symbol->poly, body));
  const Term *checked = site < 0 ? *reduction : term_check(site, is_inside, *reduction);
  c->task = task_with(c->plan->arena, c->task, c->task->axes,
                      term_replace(c->task->effect, whole, checked));
}

bool contraction_visits_by_batch(const Contraction *c) {
  return !c->visited.end || (term_uses_only(c->visited.start, &c->axes[ROLE_BATCH]) &&
                             term_uses_only(c->visited.end, &c->axes[ROLE_BATCH]));
}

// ---- Tiles ----

// What can be told of a condition ahead of the tile; or null. One whose check fails counts as true,
// so that the tile goes on to report it.
static const Term *foreseen(const Contraction *c, const Term *condition, bool holds) {
  if (!term_uses_only(condition, &c->task->axes) || condition->has_reduction ||
      !term_is_safe(condition) || term_reads(condition, task_target(c->task)))
    return NULL;
  const Term *fails = term_int(condition->terms, TYPE_BOOL, false);
  if (condition->kind == TERM_CHECK) {
    fails = term_unary(OP_NOT, condition->operands.items[0]);
    condition = condition->operands.items[1];
  }
  if (condition->has_check || fails->has_check) return NULL;
  return term_binary(OP_OR, fails, holds ? condition : term_unary(OP_NOT, condition));
}

// A condition that holds wherever `term` uses the reduction's result.
static const Term *where_used(const Contraction *c, const Term *term) {
  Terms *terms = term->terms;
  if (term == c->reduction || !term_contains(term, c->reduction))
    return term_int(terms, TYPE_BOOL, term == c->reduction);
  const Term *anywhere = term_int(terms, TYPE_BOOL, false);
  for (int i = 0; i < term->operands.count; i++) {
    const Term *used = where_used(c, term->operands.items[i]);
    const Term *path = i && term_applies(term, OP_SELECT) && !term->is_effect
                           ? foreseen(c, term->operands.items[0], i == 1)
                           : NULL;
    if (path && !term_is_constant(used, false)) used = term_binary(OP_AND, path, used);
    if (used != anywhere && !term_is_constant(used, false))
      anywhere = term_is_constant(used, true) ? used : term_binary(OP_OR, anywhere, used);
  }
  return anywhere;
}

// The conditions on the store that read arrays by index. Lowering tests the others itself.
static const Term *where_stored(const Contraction *c, const Term *effect) {
  const Term *stored = term_int(effect->terms, TYPE_BOOL, true);
  for (; term_applies(effect, OP_SELECT); effect = effect->operands.items[1]) {
    const Term *condition = effect->operands.items[0];
    const Term *path =
        condition->has_read && condition->symbols.count ? foreseen(c, condition, true) : NULL;
    if (path)
      stored = term_binary(OP_AND, stored, path);
    else if (condition->has_check)
      break;
  }
  return stored;
}

// Returns the points that it takes to survey this axis.
static double survey_axis(const Contraction *c, const Candidate *candidate, int number,
                          Survey *survey) {
  const TiledAxis *tiled = &candidate->tiling.items[number];
  const Dimension *dimension = &candidate->contract.dimensions.items[number];
  Table parts = {.arena = c->plan->arena};
  Axis merged = axes_merge(&dimension->parts, &parts);
  survey->term = term_substitute(survey->term, &parts);
  bool varies = survey_add_axis(survey, merged, tiled->block, tiled->symbol);
  return (double)int_ceil_div(contraction_extent(c, tiled->extent, dimension->role),
                              varies ? 1 : tiled->block);
}

// Whether the condition holds anywhere in a tile, from a table that a launch fills first. Returns
// null if that would cost more than a tenth of the product.
static const Term *tabulate(Contraction *c, const Candidate *candidate, const Term *condition) {
  Plan *plan = c->plan;
  Survey survey = {.term = condition};
  double points = 1;
  for (int i = candidate->tiling.count - 1; i >= 0; i--)
    if (dimension_is_used(&candidate->contract.dimensions.items[i], condition))
      points *= survey_axis(c, candidate, i, &survey);
  if (!survey.places.count && term_uses_only(condition, &c->axes[ROLE_BATCH]) &&
      candidate_block(candidate, ROLE_BATCH) == 1)
    return condition;
  double seconds = MEASURED.stream_launch_seconds +
                   cost_of_instructions(&plan->target, points * (double)term_cost(condition)) /
                       plan->target.multiprocessors;
  if (10 * seconds > candidate->seconds || !contraction_can_buffer(c)) return NULL;
  const char *name = text_format(plan->arena, "%s_needed", c->task->name);
  const Term *place = group_add_buffer(plan, c->group, name, TYPE_BOOL, &survey.tiles);
  Task *task = task_with(plan->arena, c->task, survey.tiles,
                         term_store(place, term_reduce(MONOID_MAX, survey.places, survey.term)));
  task->name = place->read.tensor->name;
  LIST_PUSH(plan->arena, &c->preparations, task);
  return survey_look_up(&survey, place);
}

void candidate_plan_visits(Contraction *c, Candidate *candidate) {
  enum { LARGEST_WALKED = 1024 };
  ContractPlan *contract = &candidate->contract;
  if (c->visited.end && candidate_block(candidate, ROLE_BATCH) == 1) {
    contract->visits.range = c->visited;
    c->plan->taken |= LIBERTY_REWORKING;
  }
  const Term *effect = c->task->effect;
  if (c->folds.count || c->further_effects.count || effect->size > LARGEST_WALKED) return;
  const Term *used = where_used(c, effect);
  const Term *needed = term_binary(OP_AND, where_stored(c, effect), used);
  if (needed->kind == TERM_CONSTANT || !(needed = tabulate(c, candidate, needed))) return;
  contract->visits.is_needed = needed;
  contract->visits.skips_epilogue = term_is_constant(used, true);
  group_remark(c->plan, c->group, "It skips the tiles that its conditions leave out.");
}
