// Region allocation. Everything one compilation makes lives in one arena and is freed with it.
// Allocation never returns null: running out of memory unwinds to the innermost arena_try(), so
// code under it must own nothing but arena memory.
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct ArenaBlock ArenaBlock;
typedef struct ArenaSpare ArenaSpare;

// All zeros is an empty arena.
typedef struct {
  ArenaBlock *blocks;
  char *next;
  size_t room;        // bytes left at `next`
  size_t total;       // bytes in all blocks
  ArenaSpare *spares; // what was given back, by size
  jmp_buf *out_of_memory;
} Arena;

// Runs `work`, and returns false if it was abandoned because `arena` could not grow.
bool arena_try(Arena *arena, void (*work)(void *context), void *context);

// Returns `count` zeroed elements, aligned for any type.
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *from, size_t count, size_t size);

// Like arena_alloc(), but it reuses what was given back with the same size. Each different size
// slows it, so they should be few. A size is at least that of a pointer.
void *arena_borrow(Arena *arena, size_t bytes);
void arena_give_back(Arena *arena, void *borrowed, size_t bytes);

// Frees everything and leaves the arena empty.
void arena_free(Arena *arena);

#define NEW(arena, T) ((T *)arena_alloc(arena, 1, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc(arena, (size_t)(count), sizeof(T)))

#endif
