// Decides whether and how tensor cores emulate a product of f32, by pricing each way.
//
// An f32 is exactly the sum of three bf16 pieces, each at least 2^8 times smaller than the one
// before. Of the nine products of pieces, the three smallest lie below f32's rounding, and are zero
// wherever the whole product is exact. The pieces are those of x * 2^23, so that none is subnormal.
// A value that is huge, infinite or NaN leaves results that are not finite, and the kernel then
// computes those again as they were written.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

// wgmma holds one operand in registers and splits it there, while the other's pieces are packed.
static const Emulation WAYS[] = {
    {UNIT_WGMMA, .held = ROLE_ROW}, {UNIT_WGMMA, .held = ROLE_COLUMN}, {.unit = UNIT_MMA}};

// ---- Prices ----

// A copy reads about as much as it writes.
static double preparing_seconds(const Contraction *c, const Contraction *before) {
  enum { PROVISO_LAUNCHES = 3 };
  int launches = c->provisos.count > before->provisos.count ? PROVISO_LAUNCHES : 0;
  double bytes = 0;
  for (int i = before->preparations.count; i < c->preparations.count; i++, launches++) {
    const Task *copy = c->preparations.items[i];
    int64_t points = class_estimate(&c->plan->class, axes_points(c->plan->algebra, &copy->axes));
    bytes += 2 * (double)points * type_bytes(task_target(copy)->type);
  }
  return launches * MEASURED.dependent_launch_seconds + cost_of_bytes(&c->plan->target, bytes);
}

// The time on a unit with all that it needs first, or infinity. It leaves nothing behind.
static double price_on(const Contraction *c, Unit unit) {
  PlanCheckpoint checkpoint = plan_checkpoint(c->plan);
  Group group = *c->group;
  Contraction trial = *c;
  trial.group = &group;
  CandidateList list = {0};
  double seconds = INFINITY;
  if (!contraction_list_candidates(&trial, unit, &list))
    seconds = list.items[0].seconds / MEASURED.sustained_share[unit] + preparing_seconds(&trial, c);
  plan_roll_back(c->plan, checkpoint);
  return seconds;
}

// ---- Choosing ----

static bool needs_emulation(const Contraction *c) {
  PlanCheckpoint checkpoint = plan_checkpoint(c->plan);
  Contraction trial = *c;
  trial.emulation.unit = UNIT_MMA;
  bool is_emulated =
      !tensor_cores_accept(&trial, UNIT_MMA) && operands_are_emulated(&trial.operands);
  plan_roll_back(c->plan, checkpoint);
  return is_emulated;
}

// Why the mode leaves it on the ordinary units, whatever the prices are; or null.
static const char *check_mode(const Contraction *c) {
  if (c->plan->fp32 == FP32_IEEE)
    return "--fp32 ieee keeps f32 operands off tensor cores: cast both with bf16(...) or f16(...), "
           "or pass another mode";
  if (c->task->is_fallback) return "it runs only for unusual data";
  if (c->plan->fp32 == FP32_EMULATED || knobs_has(c->pinned, KNOB_UNIT)) return NULL;
  if (c->plan->target.is_portable) return "f32 is emulated only for a known GPU: pass --arch";
  return contraction_has_pins(c) ? "a schedule for f32 is for unit(simt), unless it names another"
                                 : NULL;
}

// The ordinary units' time at their peak, which is all that emulation can save.
static double arithmetic_seconds(const Contraction *c) {
  double seconds = 2 / c->plan->target.f32_flops;
  for (int role = 0; role < ROLE_COUNT; role++)
    seconds *= (double)contraction_points(c, (Role)role);
  return seconds;
}

// What emulation must beat. The margin covers the model's error, and a longer compilation.
static double seconds_to_beat(const Contraction *c) {
  static const double MARGIN = 0.85;
  bool is_asked_for = knobs_has(c->pinned, KNOB_UNIT) ||
                      (c->plan->fp32 == FP32_EMULATED && contraction_is_large(c));
  if (is_asked_for) return INFINITY;
  if (arithmetic_seconds(c) < 2 * MEASURED.dependent_launch_seconds) return 0;
  return MARGIN * price_on(c, UNIT_SIMT);
}

void contraction_choose_emulation(Contraction *c) {
  int pinned = knobs_get(c->pinned, KNOB_UNIT, NULL, -1);
  c->emulation = (Emulation){UNIT_SIMT, .refusal = check_mode(c)};
  if (c->emulation.refusal || pinned == UNIT_SIMT || !needs_emulation(c)) return;
  // A pinned unit that can take it in no way must still say why.
  if (pinned >= 0) c->emulation = (Emulation){(Unit)pinned, .held = ROLE_ROW};
  double least = seconds_to_beat(c);
  for (int i = 0; i < COUNT_OF(WAYS) && least > 0; i++) {
    if (pinned >= 0 && (int)WAYS[i].unit != pinned) continue;
    Contraction trial = *c;
    trial.emulation = WAYS[i];
    double seconds = price_on(&trial, WAYS[i].unit);
    if (seconds >= least) continue;
    least = seconds;
    c->emulation = WAYS[i];
  }
  c->emulation.refusal = "emulating f32 there would be no faster";
}

// ---- Advice ----

static Contraction with_cast(const Contraction *c, int number, Type type) {
  Contraction cast = *c;
  const Term *wide = c->operands.items[number].term;
  cast.body = term_replace(c->body, wide, term_cast(term_cast(wide, type), TYPE_F32));
  contraction_find_operands(&cast);
  return cast;
}

void contraction_advise_cast(const Contraction *c) {
  static const double NOTICEABLE_SECONDS = 50e-6;
  if (c->reduction->type != TYPE_F32 || !contraction_is_plain_product(c) ||
      tensor_cores_could_take(c) || contraction_has_pins(c) || c->task->is_fallback)
    return;
  int pieces[2] = {term_pieces(c->operands.items[0].term), term_pieces(c->operands.items[1].term)};
  if ((pieces[0] == MOST_PIECES) == (pieces[1] == MOST_PIECES) || !needs_emulation(c)) return;
  double now = price_on(c, c->emulation.unit);
  if (now < NOTICEABLE_SECONDS) return;
  int wide = pieces[1] == MOST_PIECES;
  Type type = pieces[1 - wide] == 1 ? TYPE_BF16 : TYPE_F16;
  Contraction cast = with_cast(c, wide, type);
  if (2 * fmin(price_on(&cast, UNIT_WGMMA), price_on(&cast, UNIT_MMA)) > now) return;
  const char *name = c->operands.items[wide].name;
  c->group->advice = (Advice){
      c->task->span,
      "one factor of this product has all of f32's bits, which at least doubles its time",
      text_format(c->plan->arena, "if it may be rounded, write %s(...) around the factor%s%s",
                  type_name(type), name ? " that reads " : "", name ? name : "")};
}
