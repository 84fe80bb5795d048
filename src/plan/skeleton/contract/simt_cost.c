// What a thread of the ordinary units spends: instructions for each slice, registers, and from both
// the pace of its block.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"
#include "plan/choose/cost.h"

int64_t simt_thread_points(const Candidate *candidate, const Term *term) {
  int64_t points = 1;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    if (axis->is_reduced) continue;
    if (!term || dimension_is_used(&candidate->contract.dimensions.items[i], term))
      points = int_min(points * axis->thread, INT32_MAX);
  }
  return points;
}

bool contract_stages_operands(const ContractPlan *contract) {
  for (int i = 0; i < contract->operands.count; i++)
    if (contract->operands.items[i].staging != STAGING_NONE) return true;
  return false;
}

// ---- Instructions ----

static bool is_operand(const Contraction *c, const Term *term) {
  for (int i = 0; i < c->operands.count; i++)
    if (c->operands.items[i].term == term) return true;
  return term->kind == TERM_READ;
}

// A division of 64-bit indices takes about a hundred instructions, and is as slow to compile.
static int64_t division_cost(const Poly *index) {
  int64_t cost = 0;
  for (int i = 0; i < index->count; i++)
    for (int n = 0; n < index->monomials[i].degree; n++) {
      const Atom *atom = index->monomials[i].atoms[n];
      if ((atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) && !poly_is_host(atom->left))
        cost += MEASURED.simt.wide_division;
    }
  return cost;
}

static bool is_square(const Term *term) {
  return term_applies(term, OP_POW_INT) && term_is_constant(term->operands.items[1], 2);
}

// Whether adding the term takes no instruction of its own.
static bool adds_for_nothing(const Term *term) {
  return term_applies(term, OP_MUL) || is_square(term);
}

static int64_t issue_cost(const Term *apply) {
  bool adds = apply->op == OP_ADD || apply->op == OP_SUB;
  for (int i = 0; adds && i < apply->operands.count; i++)
    if (adds_for_nothing(apply->operands.items[i])) return 0;
  return is_square(apply) ? 1 : op_info(apply->op)->cost;
}

static int64_t body_cost(const Contraction *c, const Candidate *candidate, const Term *term,
                         Table *seen) {
  if (is_operand(c, term) || table_get_pointer(seen, term)) return 0;
  table_put_pointer(seen, term, term);
  if (term->kind == TERM_REDUCE) return term_cost(term) * simt_thread_points(candidate, term);
  if (term->kind == TERM_INDEX)
    return division_cost(term->index) * simt_thread_points(candidate, term);
  int64_t cost =
      term->kind == TERM_APPLY ? issue_cost(term) * simt_thread_points(candidate, term) : 0;
  for (int i = 0; i < term->operands.count; i++)
    cost += body_cost(c, candidate, term->operands.items[i], seen);
  return cost;
}

int64_t simt_slice_cost(const Contraction *c, const Candidate *candidate) {
  Monoid monoid = c->reduction->monoid;
  int64_t combining =
      monoid_finds_index(monoid) ? 3 : !(monoid == MONOID_SUM && adds_for_nothing(c->body));
  Table seen = {.arena = c->plan->arena};
  return int_max(1, body_cost(c, candidate, c->body, &seen) +
                        combining * simt_thread_points(candidate, NULL));
}

// ---- Registers ----

// The words that a thread holds for each slice. It loads those of fixed operands only once.
static int64_t fragment_words(const Candidate *candidate, bool with_fixed) {
  const OperandList *operands = &candidate->contract.operands;
  int64_t count = 0;
  for (int i = 0; i < operands->count; i++)
    if (with_fixed || !operands->items[i].is_fixed)
      count += simt_thread_points(candidate, operands->items[i].term) *
               type_words(operands->items[i].type);
  return count;
}

// The words that it stages for each step.
static int64_t staged_words(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  int64_t count = 0;
  for (int i = 0; i < contract->operands.count; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand->staging == STAGING_NONE) continue;
    int points = axis_numbers_points(&candidate->tiling, &operand->down) *
                 axis_numbers_points(&candidate->tiling, &operand->across);
    count += int_ceil_div(points, contract->threads) * type_words(operand->type);
  }
  return count;
}

static int64_t registers_needed(const Contraction *c, const Candidate *candidate) {
  int state = type_words(c->body->type) + 2 * monoid_finds_index(c->reduction->monoid);
  return simt_thread_points(candidate, NULL) * state + 2 * fragment_words(candidate, true) +
         staged_words(candidate) +
         (int64_t)MEASURED.simt.spare_registers * type_words(c->body->type);
}

static int resident_blocks(const Contraction *c, const Candidate *candidate, int64_t needed) {
  enum { LEAST_REGISTERS = 64 };
  const Target *target = &c->plan->target;
  int registers = (int)int_clamp(needed, LEAST_REGISTERS, target->registers_per_thread);
  return target_occupancy(target, candidate->contract.threads, registers,
                          (int)candidate->shared_bytes)
      .blocks;
}

// ---- Pace ----

// A thread's tile of 8 x 8 hides its loads, and one of 4 x 4 runs at 0.62 of that.
Pace simt_pace(const Contraction *c, Candidate *candidate) {
  const MeasuredSimt *measured = &MEASURED.simt;
  const Target *target = &c->plan->target;
  ContractPlan *contract = &candidate->contract;
  const TiledAxis *step = &candidate->tiling.items[contract->step_axis];
  int64_t slots = simt_thread_points(candidate, NULL), needed = registers_needed(c, candidate);
  int64_t loaded = fragment_words(candidate, false), staged = staged_words(candidate);
  int resident = resident_blocks(c, candidate, needed);
  contract->min_blocks = (int)int_max(1, resident);

  double rate = (c->body->type == TYPE_F64 ? target->f64_flops : target->f32_flops) / 2 /
                target->multiprocessors;
  double work = (double)simt_slice_cost(c, candidate) +
                measured->load * fmax(0, (double)loaded / type_words(c->body->type) -
                                             measured->hidden_loads * (double)slots);
  double staging = staged ? measured->staged * (double)staged + measured->step : 0;
  double instructions = (work * step->thread + staging) / step->block;
  if (!resident || needed > target->registers_per_thread) instructions *= 4; // it spills
  // A sum over all pairs has few results to combine, and two waves even its blocks out by 7%.
  return (Pace){
      .waves = c->axes[ROLE_ROW].count ? 0 : 2,
      .seconds_per_point = instructions * contract->threads / rate / measured->issue_share,
      .seconds_per_tile =
          (measured->tile_cycles + measured->result_cycles * (double)slots) * 128 / rate,
      .resident = contract->min_blocks,
      .busy_warps = slots >= measured->many_slots ? measured->busy_warps : MEASURED.busy_warps};
}

// ---- Spending the registers ----

// Left to itself, ptxas issues a step's loads only a quarter of a step before it stores them. Loads
// that are carried into the next step cannot sink, which gains up to an eighth on an H100. With no
// registers to spare, it loses as much.
void simt_spend_registers(const Contraction *c, Candidate *candidate) {
  ContractPlan *contract = &candidate->contract;
  contract->rematerialises_thread = simt_thread_points(candidate, NULL) >= MEASURED.simt.many_slots;
  int64_t wanted = registers_needed(c, candidate) + MEASURED.simt.carry_registers;
  if (contract->stages == 1 || wanted > c->plan->target.registers_per_thread ||
      resident_blocks(c, candidate, wanted) < contract->min_blocks)
    return;
  for (int i = 0; i < contract->operands.count; i++) {
    Operand *operand = &contract->operands.items[i];
    operand->is_carried = operand->staging == STAGING_REGISTERS &&
                          operand->term->kind == TERM_READ && operand->packing == 1 &&
                          type_bytes(operand->type) >= 4;
  }
}
