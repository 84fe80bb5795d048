// The margin and the noise are chosen together, so that no right result fails by chance.
#include "interp/drift.h"

#include "base/random.h"

// Real roundings are under half of the worst that the runs are moved by. So a real error exceeds
// this many typical drifts as often as Student's t with 8 degrees of freedom exceeds 24: about once
// in 10^8 elements.
static const double MARGIN = 12;
// Roundings of equal values, and a tensor core's, all fall one way, and n of them add up to n and
// not to its root. So two runs lean one way, by enough that the margin covers that.
static const double LEAN = 0.25;

static double fresh_error(const Value *value) { return value->error * (1 - value->inherited); }

void deviation_add(Deviation *deviation, const Value *operand, double slope) {
  if (operand->error == 0) return;
  deviation->fresh += fabs(slope) * fresh_error(operand);
  if (operand->inherited == 0) return;
  double scale = slope * operand->error;
  for (int run = 0; run < RUN_COUNT; run++)
    deviation->runs[run] += scale * operand->drift.runs[run];
}

Value deviation_value(const Deviation *deviation, Scalar scalar, double error) {
  Value value = value_within(scalar, error);
  if (!drift_is_possible(scalar.type, error) || !(deviation->fresh < error)) return value;
  double scale = 1 / error;
  value.inherited = 1 - deviation->fresh * scale;
  for (int run = 0; run < RUN_COUNT; run++)
    value.drift.runs[run] = (float)(deviation->runs[run] * scale);
  return value;
}

double drift_spread(const Value *value) {
  if (value->inherited == 0) return 0;
  double squares = 0;
  for (int run = 0; run < RUN_COUNT; run++)
    squares += (double)value->drift.runs[run] * value->drift.runs[run];
  return value->error * sqrt(squares / RUN_COUNT);
}

double drift_typical(const Value *value) { return drift_spread(value) + fresh_error(value); }

bool drift_is_shared(const Value *a, const Value *b) {
  bool is_shared =
      a->inherited == 1 && b->inherited == 1 && a->scalar.f == b->scalar.f && a->error == b->error;
  for (int run = 0; run < RUN_COUNT && is_shared; run++)
    is_shared = a->drift.runs[run] == b->drift.runs[run];
  return is_shared;
}

static Deviation deviation_of(const Value *value) {
  Deviation deviation = {0};
  deviation_add(&deviation, value, 1);
  return deviation;
}

Value drift_capped(Value value) {
  if (value.inherited == 0) return value;
  double cap = MARGIN * drift_typical(&value);
  if (!(cap < value.error)) return value;
  Deviation deviation = deviation_of(&value);
  return deviation_value(&deviation, value.scalar, cap);
}

Value drift_widened(Value value, double error) {
  if (error == 0) return value;
  Deviation deviation = deviation_of(&value);
  deviation.fresh += error;
  return deviation_value(&deviation, value.scalar, value.error + error);
}

// Between 0.5 and 1.5 in size, so that no run ignores a rounding and no two roundings cancel in
// all.
static double noise(uint8_t bits) {
  double size = 0.5 + (bits >> 1) / 128.0;
  return bits & 1 ? -size : size;
}

Value drift_settled(Value value, uint64_t *random) {
  if (value.inherited == 1 || !drift_is_possible(value.scalar.type, value.error)) return value;
  // A drift that has outgrown the worst case says nothing more.
  value = drift_spread(&value) > 2 * value.error ? value_within(value.scalar, value.error)
                                                 : drift_capped(value);
  Deviation deviation = deviation_of(&value);
  uint64_t bits = random_next(random);
  for (int run = 0; run < RUN_COUNT; run++, bits >>= 8)
    deviation.runs[run] += deviation.fresh * noise((uint8_t)bits);
  deviation.runs[0] += deviation.fresh * LEAN;
  deviation.runs[1] += deviation.fresh * copysign(LEAN, value.scalar.f);
  deviation.fresh = 0;
  return deviation_value(&deviation, value.scalar, value.error);
}
