// Whether a tensor core's results change hands in shared memory before the epilogue.
//
// A thread ends with pairs of results from many rows, in an unrolled run of up to 128. That suits
// an epilogue that is short and stores aligned pairs of words. Any other is better off if its warp
// lays a piece of the results out as the target has them, and takes those pieces in a loop.
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"
#include "plan/choose/cost.h"

static const Axis *first_column(const Contraction *c, const Candidate *candidate) {
  int axis = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  return dimension_fastest(&candidate->contract.dimensions.items[axis]);
}

// The columns that come before the next row does in the target. They are few if they are the phases
// of a stride.
static int count_leading_columns(const Contraction *c, const Candidate *candidate, int columns) {
  int64_t phases;
  if (!poly_is_int(first_column(c, candidate)->extent, &phases) || phases < 2 || phases >= columns)
    return columns;
  int first_row = candidate_axes(c, candidate, ROLE_ROW).items[0];
  const Axis *row = dimension_fastest(&candidate->contract.dimensions.items[first_row]);
  return access_steps_by(task_store(c->task)->store.place, row->symbol, phases)
             ? (int)int_ceil_power_of_two(phases)
             : columns;
}

static bool is_guarded_along(const Term *effect, const Symbol *index) {
  if (effect->kind == TERM_STORE || effect->kind == TERM_EACH) return effect->kind == TERM_EACH;
  bool is_bind = effect->kind == TERM_BIND;
  return term_uses(effect->operands.items[is_bind], index) ||
         is_guarded_along(effect->operands.items[!is_bind], index);
}

// How many neighbours, up to `most`, one store can take.
static int count_aligned(const Contraction *c, const Candidate *candidate, int most) {
  const Term *store = task_store(c->task), *place = store->store.place;
  const Axis *column = first_column(c, candidate);
  if (store->store.is_atomic || is_guarded_along(c->task->effect, column->symbol)) return 1;
  SizeClass *class = &c->plan->class;
  int bytes = type_bytes(place->type);
  int run = (int)class_require_alignment(class, column->extent, most);
  run = class_align_rows(class, place->read.tensor, run * bytes) / bytes;
  return (int)poly_alignment(poly_sub(access_offset(place), column->symbol->poly), int_max(run, 1));
}

static int64_t epilogue_cost(const Contraction *c) {
  const Term *result = term_int(c->plan->terms, c->reduction->type, 0);
  int64_t cost = term_cost(contraction_epilogue(c)) - term_cost(c->reduction);
  for (int i = 0; i < c->further_effects.count; i++)
    cost += term_cost(term_replace(c->further_effects.items[i], c->reduction, result));
  return cost;
}

bool candidate_outgrows_cache(const Contraction *c, const Candidate *candidate) {
  enum { CACHED_INSTRUCTIONS = 4096 };
  return epilogue_cost(c) * layout_slots(&candidate->layout) > CACHED_INSTRUCTIONS;
}

// Whether a quad's pairs fill a sector. A store under a condition takes no pairs.
static bool stores_whole_sectors(const Contraction *c, const Candidate *candidate, int lead) {
  int bytes = type_bytes(task_target(c->task)->type);
  return c->task->effect->kind == TERM_STORE && count_aligned(c, candidate, 2) == 2 &&
         (lead == 2 || 2 * QUAD * bytes >= SECTOR_BYTES);
}

void candidate_plan_exchange(const Contraction *c, Candidate *candidate) {
  enum { MOST_COLUMNS = 32 };
  ContractPlan *contract = &candidate->contract;
  const Term *place = task_store(c->task)->store.place;
  bool holds = contract->operands.items[0].is_held || contract->operands.items[1].is_held;
  if (c->folds.count || contract->result_windows.count || holds ||
      read_distance(place, first_column(c, candidate)->symbol) != 0)
    return;
  int columns = (int)int_gcd(contract->warp_columns, MOST_COLUMNS);
  int lead = count_leading_columns(c, candidate, columns);
  if (stores_whole_sectors(c, candidate, lead) && !candidate_outgrows_cache(c, candidate)) return;
  int widest = (int)int_min(lead, WIDEST_ACCESS / type_bytes(place->type));
  int first = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  widest = (int)int_gcd(widest, candidate->tiling.items[first].block);
  contract->exchange = (Exchange){columns, lead, count_aligned(c, candidate, widest)};
}

bool candidate_drop_exchange(const Contraction *c, Candidate *candidate) {
  if (!candidate->contract.exchange.columns || !knobs_has(c->pinned, KNOB_STAGES)) return false;
  candidate->contract.exchange = (Exchange){0};
  return true;
}

bool contraction_has_misaligned_rows(const Contraction *c) {
  return class_align_rows(&c->plan->class, task_target(c->task), WIDEST_ACCESS) < WIDEST_ACCESS;
}

// Two blocks each write a part of the sector between them, and L2 fetches it to merge the parts.
double candidate_cutting_bytes(const Contraction *c, const Candidate *candidate) {
  const Exchange *exchange = &candidate->contract.exchange;
  if (!exchange->columns || exchange->lead < exchange->columns ||
      !contraction_has_misaligned_rows(c))
    return 0;
  int block = candidate->tiling.items[candidate_axes(c, candidate, ROLE_COLUMN).items[0]].block;
  // Whole rows leave an eighth faster there from four warps than from eight.
  bool is_gentle = block >= contraction_points(c, ROLE_COLUMN) &&
                   layout_threads(&candidate->layout) <= WARPGROUP_THREADS;
  return (is_gentle ? 0.5 : 1) * MEASURED.contract.cut_bytes / block;
}

int64_t candidate_exchange_bytes(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  if (!contract->exchange.columns) return 0;
  int64_t warps = layout_threads(&candidate->layout) / WARP_SIZE;
  return warps * exchange_lines(contract->exchange) *
         (exchange_line_length(contract->exchange) + EXCHANGE_PAD) *
         type_bytes(tensor_cores_total_type(contract));
}
