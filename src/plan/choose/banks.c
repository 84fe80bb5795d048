#include "plan/choose/banks.h"

#include <math.h>

#include "base/integer.h"

// In elements, from the first lane's.
static double lane_offset(const Pricer *pricer, const SymbolList *indices, const Poly *offset,
                          int lane) {
  const DigitList *digits = &pricer->group->layout.thread;
  double distance = 0;
  for (int i = 0; i < digits->count && lane; lane /= digits->items[i++].extent) {
    Digit digit = digits->items[i];
    const Poly *step = poly_coefficient(offset, indices->items[digit.axis]);
    if (step) distance += gauge_extent(pricer->gauge, step) * digit.stride * (lane % digit.extent);
  }
  return distance;
}

int bank_turns(const Pricer *pricer, const SymbolList *indices, const Poly *offset, int bytes) {
  double words[WARP_SIZE];
  int wanted[BANK_COUNT] = {0}, turns = 1;
  for (int lane = 0; pricer->gauge->arguments && lane < WARP_SIZE; lane++) {
    words[lane] = floor(lane_offset(pricer, indices, offset, lane) * bytes / BANK_BYTES);
    int first = 0;
    while (first < lane && words[first] != words[lane]) first++;
    if (first == lane) turns = (int)int_max(turns, ++wanted[(int)fmod(words[lane], BANK_COUNT)]);
  }
  return turns;
}
