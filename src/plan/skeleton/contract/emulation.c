// Decides whether and how tensor cores emulate a product of f32, by pricing each way.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "plan/schedule/pins.h"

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
  return launches * MEASURED.stream_launch_seconds + cost_of_bytes(&c->plan->target, bytes);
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

// The ordinary units' time: infinite if emulation is asked for, and 0 if it cannot pay.
static double ordinary_seconds(const Contraction *c) {
  if (knobs_has(c->pinned, KNOB_UNIT) ||
      (c->plan->fp32 == FP32_EMULATED && contraction_is_large(c)))
    return INFINITY;
  double terms = 1;
  for (int role = 0; role < ROLE_COUNT; role++) terms *= (double)contraction_points(c, (Role)role);
  return emulation_may_pay(&c->plan->target, terms) ? price_on(c, UNIT_SIMT) : 0;
}

void contraction_choose_emulation(Contraction *c) {
  int pinned = knobs_get(c->pinned, KNOB_UNIT, NULL, -1);
  c->emulation = (Emulation){UNIT_SIMT, .refusal = c->task->is_fallback
                                                       ? "it runs only for unusual data"
                                                       : emulation_obstacle(c->plan, c->pinned)};
  if (c->emulation.refusal || pinned == UNIT_SIMT || !needs_emulation(c)) return;
  // A pinned unit that can take it in no way must still say why.
  if (pinned >= 0) c->emulation = (Emulation){(Unit)pinned, .held = ROLE_ROW};
  double ordinary = ordinary_seconds(c), least = INFINITY;
  for (int i = 0; i < COUNT_OF(WAYS) && ordinary > 0; i++) {
    if (pinned >= 0 && (int)WAYS[i].unit != pinned) continue;
    Contraction trial = *c;
    trial.emulation = WAYS[i];
    double seconds = price_on(&trial, WAYS[i].unit);
    if (seconds >= least || !emulation_pays(seconds, ordinary)) continue;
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

static Type narrowest_type(const Term *term) {
  if (format_holds(TYPE_BF16, term)) return TYPE_BF16;
  return format_holds(TYPE_F16, term) ? TYPE_F16 : TYPE_F32;
}

void contraction_advise_cast(const Contraction *c) {
  static const double NOTICEABLE_SECONDS = 50e-6;
  if (c->reduction->type != TYPE_F32 || !contraction_is_plain_product(c) ||
      tensor_cores_could_take(c) || knobs_shape_launch(c->pinned) || c->task->is_fallback)
    return;
  Type types[2] = {narrowest_type(c->operands.items[0].term),
                   narrowest_type(c->operands.items[1].term)};
  if ((types[0] == TYPE_F32) == (types[1] == TYPE_F32) || !needs_emulation(c)) return;
  double now = price_on(c, c->emulation.unit) + contraction_proviso_seconds(c);
  if (now < NOTICEABLE_SECONDS) return;
  int wide = types[1] == TYPE_F32;
  Type type = types[1 - wide];
  Contraction cast = with_cast(c, wide, type);
  if (2 * fmin(price_on(&cast, UNIT_WGMMA), price_on(&cast, UNIT_MMA)) > now) return;
  const char *name = c->operands.items[wide].name;
  c->group->advice = (Advice){
      c->task->span,
      "one factor of this product fits no 16-bit type, which at least doubles its time",
      text_format(c->plan->arena, "if it may be rounded, write %s(...) around the factor%s%s",
                  type_name(type), name ? " that reads " : "", name ? name : "")};
}
