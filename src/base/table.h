// A hash table in an arena, from byte strings to pointers. Keys are copied. It cannot be iterated,
// so nothing the compiler prints can depend on an address or a hash.
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/arena.h"

typedef struct TableEntry TableEntry;

// Start one as `Table table = {.arena = arena}`.
typedef struct {
  Arena *arena;
  TableEntry *entries;
  size_t count, capacity;
  bool is_scratch;
} Table;

// A table for one short job, whose memory serves the next once it is released. It must not be
// copied while it has entries.
static inline Table table_scratch(Arena *arena) { return (Table){arena, .is_scratch = true}; }
void table_release(Table *scratch);

// Null for a key that is absent. A key that is a struct must have no padding.
void *table_get(const Table *table, const void *key, size_t length);
void table_put(Table *table, const void *key, size_t length, const void *value);

// The same, keyed by a string's characters.
void *table_get_name(const Table *table, const char *name);
void table_put_name(Table *table, const char *name, const void *value);

// The same, keyed by an object's identity.
void *table_get_pointer(const Table *table, const void *pointer);
void table_put_pointer(Table *table, const void *pointer, const void *value);

#endif
