#include "plan/choose/ranking.h"

#include <math.h>

void ranking_add(Arena *arena, Ranking *ranking, const void *candidate, size_t size,
                 double seconds) {
  int place = 0;
  while (place < ranking->count && ranking->items[place].seconds < seconds) place++;
  if (isinf(seconds) || place == RANKED ||
      (place < ranking->count && ranking->items[place].seconds == seconds))
    return;
  if (ranking->count < RANKED) ranking->count++;
  for (int i = ranking->count - 1; i > place; i--) ranking->items[i] = ranking->items[i - 1];
  ranking->items[place] = (Priced){arena_copy(arena, candidate, 1, size), seconds};
}
