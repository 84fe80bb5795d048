// Finds what a misspelt name was meant to be. The distance between two names counts insertions,
// deletions, replacements and swaps of neighbours; a change of case alone counts for less.
#include <string.h>

#include "base/diagnostics.h"
#include "base/integer.h"

// Longer names are not compared, which bounds the time and the table.
enum { LONGEST_NAME = 48, CASE_COST = 1, EDIT_COST = 4 };

static int lowered(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

static int replacement_cost(char a, char b) {
  if (a == b) return 0;
  return lowered(a) == lowered(b) ? CASE_COST : EDIT_COST;
}

static int distance(const char *a, int a_length, const char *b, int b_length) {
  for (; *a && *a == *b; a++, b++, a_length--, b_length--) continue;
  int16_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      int64_t best = (int64_t)(i + j) * EDIT_COST;
      if (i > 0 && j > 0) {
        best = int_min(cost[i - 1][j], cost[i][j - 1]) + EDIT_COST;
        best = int_min(best, cost[i - 1][j - 1] + replacement_cost(a[i - 1], b[j - 1]));
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = int_min(best, cost[i - 2][j - 2] + EDIT_COST);
      cost[i][j] = (int16_t)best;
    }
  }
  return cost[a_length][b_length];
}

const char *spelling_closest(const char *name, const char *const *candidates, int count) {
  int length = (int)strnlen(name, LONGEST_NAME + 1);
  if (length > LONGEST_NAME) return NULL;
  // A third of the letters may be wrong, so names of one or two letters differ in case at most.
  int best = length / 3 * EDIT_COST + EDIT_COST;
  const char *closest = NULL;
  for (int i = 0; i < count; i++) {
    int other = (int)strnlen(candidates[i], LONGEST_NAME + 1);
    if (other > LONGEST_NAME || (other - length) * EDIT_COST >= best) continue;
    int cost = distance(name, length, candidates[i], other);
    if (cost == 0 || cost >= best) continue;
    best = cost;
    closest = candidates[i];
  }
  return closest;
}
