// A scatter's axes, parted into the keys that decide whether two points collide and the rest. In
// `Y[Row[b, t], d] += X[b, t, d]`, the keys are b and t, and they pick a row of Y.
#ifndef PLAN_TRANSLATE_KEYS_H
#define PLAN_TRANSLATE_KEYS_H

#include "plan/rewrite/translate/translator.h"

typedef struct {
  Plan *plan;
  const Collisions *store;
  Tensor *target;
  // Two points collide only if they agree along `rest`. The keys, `axes`, then decide.
  AxisList axes, rest;
  bool picks[MAX_RANK];         // whether each subscript follows the keys
  const Poly *offset, *offsets; // of those subscripts, and how many there can be
  Axis key;                     // all the keys as one
  Table merged;                 // each of them as a Poly of that
} Keys;

Keys keys_find(Plan *plan, const Collisions *store);

// A tensor in scratch that is named after the target.
Tensor *keys_add_tensor(const Keys *keys, const char *suffix, Type type, const Poly *const *dims,
                        int rank);
// Makes a task run over the merged key and `rest`. The effect is given in the statement's own axes.
void keys_fill_task(const Keys *keys, AxisList rest, const Term *effect, Task *task);
Task *keys_add_task(const Keys *keys, const char *name, AxisList rest, const Term *effect);
// The condition that the statement has a point with these keys.
const Term *keys_store_from(const Keys *keys);
// The merged key, as a Poly of the statement's own axes.
const Poly *keys_number(const Keys *keys);

#endif
