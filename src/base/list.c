#include "base/list.h"

#include <string.h>

void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) return items;
  int larger = count ? 2 * count : 4;
  void *grown = arena_alloc(arena, (size_t)larger, size);
  if (count) memcpy(grown, items, (size_t)count * size);
  *capacity = larger;
  return grown;
}
