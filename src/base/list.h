// Growable arrays in an arena. All zeros is an empty list.
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/arena.h"

// NOLINTBEGIN(bugprone-macro-parentheses): T is any type.
#define LIST(T)                                                                                    \
  struct {                                                                                         \
    T *items;                                                                                      \
    int count, capacity;                                                                           \
  }

// Appends a value, which must not itself use the list.
#define LIST_PUSH(arena, list, ...)                                                                \
  ((list)->items = list_make_room(arena, (list)->items, (list)->count, &(list)->capacity,          \
                                  sizeof *(list)->items),                                          \
   (list)->items[(list)->count] = (__VA_ARGS__), (void)(list)->count++)

// Whether a list of pointers holds this one.
#define LIST_HAS(list, pointer)                                                                    \
  ((void)sizeof((list)->items[0] == (pointer)),                                                    \
   list_has((const void *const *)(list)->items, (list)->count, pointer))

// After a list is copied by value: makes the next push give the copy items of its own.
#define LIST_DETACH(list) ((void)((list)->capacity = 0))

// A list of the given values, on the stack.
#define LIST_OF(List, T, ...) ((List){(T[]){__VA_ARGS__}, COUNT_OF(((T[]){__VA_ARGS__})), 0})

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
// NOLINTEND(bugprone-macro-parentheses)

// Returns `items`, or a larger copy, with room for one more element.
void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t size);

static inline bool list_has(const void *const *items, int count, const void *pointer) {
  for (int i = 0; i < count; i++)
    if (items[i] == pointer) return true;
  return false;
}

#endif
