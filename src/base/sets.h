// Disjoint sets of numbers. Each number has a parent in its set, and the set's root is its own.
#ifndef BASE_SETS_H
#define BASE_SETS_H

static inline int set_root(int *parents, int member) {
  while (parents[member] != member) member = parents[member] = parents[parents[member]];
  return member;
}

#endif
