// Random bits that depend only on a seed, so that whatever uses them can be repeated.
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

// The SplitMix64 generator.
static inline uint64_t random_next(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

#endif
