#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Under AddressSanitizer each allocation is followed by a gap, and only what was asked for may be
// touched, so that an overrun within a block is caught too.
#if defined(__SANITIZE_ADDRESS__)
#define IS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define IS_SANITIZED
#endif
#endif

#ifdef IS_SANITIZED
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
enum { GAP = 0 };
#endif

// Blocks grow with the arena, so a small compilation stays small and a large one makes few calls.
enum { SMALLEST_BLOCK = 16 << 10, LARGEST_BLOCK = 1 << 20 };

struct ArenaBlock {
  ArenaBlock *previous;
  alignas(max_align_t) char bytes[];
};

struct ArenaSpare {
  ArenaSpare *next;
  size_t bytes;
  void *first; // each starts with a pointer to the next
};

bool arena_try(Arena *arena, void (*work)(void *context), void *context) {
  jmp_buf here;
  jmp_buf *outer = arena->out_of_memory;
  arena->out_of_memory = &here;
  if (setjmp(here)) {
    arena->out_of_memory = outer;
    return false;
  }
  work(context);
  arena->out_of_memory = outer;
  return true;
}

static _Noreturn void give_up(Arena *arena) {
  assert(arena->out_of_memory && "an arena ran out of memory outside arena_try");
  longjmp(*arena->out_of_memory, 1);
}

static char *add_block(Arena *arena, size_t bytes) {
  ArenaBlock *block = calloc(1, sizeof(ArenaBlock) + bytes);
  if (!block) give_up(arena);
  block->previous = arena->blocks;
  arena->blocks = block;
  arena->total += bytes;
  return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
  if (size && count > SIZE_MAX / 2 / size) give_up(arena);
  const size_t unit = alignof(max_align_t);
  size_t bytes = count && size ? (count * size + GAP + unit - 1) / unit * unit : unit;
  if (bytes > arena->room) {
    size_t usual = arena->total < LARGEST_BLOCK ? arena->total + SMALLEST_BLOCK : LARGEST_BLOCK;
    if (bytes > usual / 4) return add_block(arena, bytes);
    arena->next = add_block(arena, usual);
    arena->room = usual;
    ASAN_POISON_MEMORY_REGION(arena->next, usual);
  }
  char *result = arena->next;
  arena->next += bytes;
  arena->room -= bytes;
  ASAN_UNPOISON_MEMORY_REGION(result, count * size);
  return result;
}

void *arena_copy(Arena *arena, const void *from, size_t count, size_t size) {
  void *copy = arena_alloc(arena, count, size);
  if (count && size) memcpy(copy, from, count * size);
  return copy;
}

static ArenaSpare *find_spares(Arena *arena, size_t bytes) {
  ArenaSpare **link = &arena->spares;
  while (*link && (*link)->bytes != bytes) link = &(*link)->next;
  if (!*link) *link = arena_copy(arena, &(ArenaSpare){.bytes = bytes}, 1, sizeof(ArenaSpare));
  return *link;
}

void *arena_borrow(Arena *arena, size_t bytes) {
  ArenaSpare *spares = find_spares(arena, bytes);
  void **spare = (void **)spares->first;
  if (!spare) return arena_alloc(arena, 1, bytes);
  ASAN_UNPOISON_MEMORY_REGION((void *)spare, bytes);
  spares->first = *spare;
  return memset((void *)spare, 0, bytes);
}

void arena_give_back(Arena *arena, void *borrowed, size_t bytes) {
  ArenaSpare *spares = find_spares(arena, bytes);
  *(void **)borrowed = spares->first;
  spares->first = borrowed;
  ASAN_POISON_MEMORY_REGION(borrowed, bytes);
}

void arena_free(Arena *arena) {
  while (arena->blocks) {
    ArenaBlock *block = arena->blocks;
    arena->blocks = block->previous;
    free(block);
  }
  *arena = (Arena){.out_of_memory = arena->out_of_memory};
}
