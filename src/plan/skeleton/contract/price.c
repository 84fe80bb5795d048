// What a planned contraction demands of the GPU, with all that its tiles' own cost leaves out.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/choose/banks.h"
#include "plan/choose/usage.h"
#include "plan/skeleton/contract/contraction.h"

// Whether a tile's results lie apart from each other, as each phase of a transposed convolution's
// do.
static bool stores_apart(const Group *group) {
  const Term *place = effect_store(group->contract->effect)->store.place;
  bool is_strided = false;
  for (int i = 0; i < group->tiling.count; i++) {
    const Symbol *fastest = dimension_fastest(&group->contract->dimensions.items[i])->symbol;
    if (group->tiling.items[i].block == 1 || !term_uses(place, fastest)) continue;
    const Poly *step = access_step(place, fastest);
    if (!step || access_is_contiguous(place, fastest)) return false;
    is_strided = true;
  }
  return is_strided;
}

// The time for one block to fetch its operands' tiles from the L2 cache.
static double staging_seconds(const Target *target, const ContractPlan *contract,
                              const Tiling *tiling) {
  double bytes = 0;
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand->staging == STAGING_NONE || operand->is_fixed) continue;
    bytes += operand_stored_bytes(operand) * axis_numbers_points(tiling, &operand->down) *
             axis_numbers_points(tiling, &operand->across);
  }
  return cost_of_bytes(target, bytes * contract->steps) * target->multiprocessors /
         MEASURED.tile_speedup;
}

double candidate_whole_seconds(const Contraction *c, const Candidate *candidate) {
  const Target *target = &c->plan->target;
  double each = staging_seconds(target, &candidate->contract, &candidate->tiling);
  return fmax(candidate->seconds,
              each * candidate->contract.demand.blocks / target->multiprocessors);
}

// The pattern of a term over the parts of the tiling's axes, and a block's points along each.
static Pattern tile_pattern(const Pricer *pricer, const Term *term, double **counts) {
  const Group *group = pricer->group;
  Arena *arena = pricer->gauge->plan->arena;
  PatternSource source = {.terms = LIST_OF(TermList, const Term *, term)};
  LIST(double) points = {0};
  for (int i = 0; i < group->tiling.count; i++) {
    const AxisList *parts = &group->contract->dimensions.items[i].parts;
    double left = group->tiling.items[i].block;
    for (int n = parts->count - 1; n >= 0; n--) {
      double taken = fmin(left, fmax(gauge_extent(pricer->gauge, parts->items[n].extent), 1));
      LIST_PUSH(arena, &source.axes, parts->items[n]);
      LIST_PUSH(arena, &points, taken);
      left = ceil(left / taken);
    }
  }
  *counts = points.items;
  return pattern_create(pricer->gauge, &source);
}

// The sectors that a step fetches for an operand beyond those of its own bytes.
static double count_spare_sectors(const Pricer *pricer, const Operand *operand, double elements) {
  double *counts, spare = 0;
  Pattern pattern = tile_pattern(pricer, operand->term, &counts);
  for (int i = 0; i < pattern.accesses.count; i++) {
    const PatternAccess *access = &pattern.accesses.items[i];
    Runs runs = access_runs(&pattern, access, (Points){counts, NULL}, COVER_HALO, SECTOR_BYTES);
    if (access->is_looked_up && runs.bytes >= SECTOR_BYTES) continue;
    spare += fmax(fmin(runs_granules(runs, SECTOR_BYTES), elements) -
                      elements * access->bytes / SECTOR_BYTES,
                  0);
  }
  return spare;
}

// What threads stage may lie scattered, and have to be computed. Single elements each take an
// address too.
static void add_staging_by_threads(const Pricer *pricer, Demand *demand) {
  const ContractPlan *contract = pricer->group->contract;
  const Tiling *tiling = &pricer->group->tiling;
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand->staging != STAGING_REGISTERS || operand->is_fixed) continue;
    double elements = (double)axis_numbers_points(tiling, &operand->down) *
                      axis_numbers_points(tiling, &operand->across);
    double instructions =
        MEASURED.map.arithmetic * (double)term_cost(operand->term) +
        (operand->run == 1 && contract->unit != UNIT_SIMT) * MEASURED.gather_instructions;
    demand->block_seconds +=
        cost_of_instructions(pricer->target, contract->steps * elements * instructions);
    demand->memory_seconds +=
        cost_of_lone_sectors(pricer->target, demand->blocks * contract->steps *
                                                 count_spare_sectors(pricer, operand, elements));
  }
}

// The turns of the L1 cache's banks that a warp takes in each step, for the operands that its
// threads load for themselves.
static double count_unstaged_turns(const Pricer *pricer) {
  const ContractPlan *contract = pricer->group->contract;
  const Tiling *tiling = &pricer->group->tiling;
  SymbolList indices = {0};
  for (int i = 0; i < tiling->count; i++)
    LIST_PUSH(pricer->gauge->plan->arena, &indices,
              dimension_fastest(&contract->dimensions.items[i])->symbol);
  double turns = 0;
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    const Term *read = term_main_read(operand->term);
    if (operand->staging != STAGING_NONE || operand->is_fixed || !read) continue;
    double loads = 1;
    for (int n = 0; n < tiling->count; n++) {
      const TiledAxis *axis = &tiling->items[n];
      if (term_uses(read, indices.items[n])) loads *= axis->thread;
      if (access_is_contiguous(read, indices.items[n])) loads /= fmax(axis->run, 1);
    }
    turns += loads * bank_turns(pricer, &indices, access_offset(read), type_bytes(read->type));
  }
  return turns;
}

// With no tile to hold the next step's operands, a block stands still while they come. That shows
// when the other resident blocks do too.
static void add_ordinary_loads(const Pricer *pricer, Demand *demand) {
  const ContractPlan *contract = pricer->group->contract;
  double cycles = MEASURED.access.turn_cycles * contract->steps * count_unstaged_turns(pricer);
  demand->block_seconds = cost_overlapped(demand->block_seconds,
                                          cost_of_block(pricer->target, demand->warps, 0, cycles));
  if (contract->stages == 1 && contract_stages_operands(contract))
    demand->block_seconds += demand->chain_seconds / demand->resident / demand->resident / 2;
}

// Threads that store the tensor cores' results themselves fill sectors only where rows are aligned.
// With wgmma, another consumer multiplies meanwhile.
static void add_misaligned_stores(const Pricer *pricer, Demand *demand) {
  const ContractPlan *contract = pricer->group->contract;
  const Tensor *target = effect_store(contract->effect)->store.place->read.tensor;
  if (contract->unit == UNIT_SIMT || contract->fold || contract->result_windows.count ||
      contract->exchange.columns || !target->rank)
    return;
  int bytes = type_bytes(target->type), multiprocessors = pricer->target->multiprocessors;
  if (fmod(gauge_extent(pricer->gauge, target->dims[target->rank - 1]) * bytes, WIDEST_ACCESS) == 0)
    return;
  double seconds = cost_of_lone_sectors(
      pricer->target, MEASURED.misaligned_sectors * gauge_bytes(pricer->gauge, target) / bytes);
  demand->memory_seconds += seconds;
  if (contract->unit == UNIT_MMA)
    demand->block_seconds += seconds * multiprocessors / fmax(demand->blocks, multiprocessors);
}

// A tile skips the steps outside its range, such as half of those of a triangular product.
static double share_of_steps(const Pricer *pricer) {
  const ContractPlan *contract = pricer->group->contract;
  if (!contract->end) return 1;
  const Poly *length = contract->start ? poly_sub(contract->end, contract->start) : contract->end;
  const Poly *whole = pricer->group->tiling.items[contract->step_axis].extent;
  return fmin(gauge_extent(pricer->gauge, length) / fmax(gauge_extent(pricer->gauge, whole), 1), 1);
}

// Its tiles were chosen by this demand, which leaves out what only the epilogue reads.
void contract_price(Pricer *pricer) {
  const ContractPlan *contract = pricer->group->contract;
  Demand demand = contract->demand;
  bool is_f64_mma = contract->unit == UNIT_MMA && contract->reduction->type == TYPE_F64;
  double pace = is_f64_mma ? MEASURED.f64_mma_pace : MEASURED.sustained_share[contract->unit];
  if (cost_fits_cache(pricer->target, pricer->read + pricer->written))
    demand.memory_seconds /= MEASURED.tile_speedup;
  demand.block_seconds = fmax(demand.block_seconds / pace,
                              staging_seconds(pricer->target, contract, &pricer->group->tiling));
  demand.memory_seconds =
      fmax(demand.memory_seconds, pricer_memory_seconds(pricer, pricer->read + pricer->written));
  add_staging_by_threads(pricer, &demand);
  if (contract->unit == UNIT_SIMT && pricer->gauge->arguments) add_ordinary_loads(pricer, &demand);
  demand.block_seconds *= share_of_steps(pricer);
  if (stores_apart(pricer->group)) {
    const Tensor *target = effect_store(contract->effect)->store.place->read.tensor;
    demand.memory_seconds +=
        cost_of_bytes(pricer->target, pricer->written / type_bytes(target->type) * SECTOR_BYTES);
  } else {
    add_misaligned_stores(pricer, &demand);
  }
  if (pricer_blocks(pricer) <= 0) demand.blocks = 0;
  pricer_add(pricer, demand);
}
