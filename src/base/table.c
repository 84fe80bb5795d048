// Open addressing with linear probing, kept at most half full.
#include "base/table.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

struct TableEntry {
  // Most keys are pointers, so a key that fits is kept in the entry itself.
  union {
    char short_key[sizeof(void *)];
    const void *long_key;
  };
  uint32_t length;
  uint32_t hash; // 0 in a free entry
  const void *value;
};

static const void *key_of(const TableEntry *entry) {
  return entry->length <= sizeof entry->short_key ? entry->short_key : entry->long_key;
}

static inline uint32_t hash_bytes(const char *bytes, size_t length) {
  const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
  uint64_t hash = length;
  for (size_t at = 0; at < length; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, bytes + at, length - at < sizeof word ? length - at : sizeof word);
    hash = (hash ^ word) * golden_ratio;
    hash ^= hash >> 32;
  }
  return (uint32_t)(hash * golden_ratio >> 32) | UINT32_C(1) << 31;
}

static inline TableEntry *find(const Table *table, const void *key, size_t length, uint32_t hash) {
  for (size_t at = hash;; at++) {
    TableEntry *entry = &table->entries[at & (table->capacity - 1)];
    if (!entry->hash) return entry;
    if (entry->hash == hash && entry->length == length && !memcmp(key_of(entry), key, length))
      return entry;
  }
}

void table_release(Table *scratch) {
  assert(scratch->is_scratch);
  if (scratch->capacity)
    arena_give_back(scratch->arena, scratch->entries, scratch->capacity * sizeof(TableEntry));
  *scratch = table_scratch(scratch->arena);
}

static void grow(Table *table) {
  Table grown = *table;
  grown.capacity = table->capacity ? 2 * table->capacity : 8;
  grown.entries = arena_borrow(table->arena, grown.capacity * sizeof(TableEntry));
  for (size_t i = 0; i < table->capacity; i++) {
    TableEntry entry = table->entries[i];
    if (entry.hash) *find(&grown, key_of(&entry), entry.length, entry.hash) = entry;
  }
  if (table->is_scratch) table_release(table);
  *table = grown;
}

void *table_get(const Table *table, const void *key, size_t length) {
  if (!table->count) return NULL;
  return (void *)find(table, key, length, hash_bytes(key, length))->value;
}

void table_put(Table *table, const void *key, size_t length, const void *value) {
  if (2 * table->count >= table->capacity) grow(table);
  uint32_t hash = hash_bytes(key, length);
  TableEntry *entry = find(table, key, length, hash);
  if (!entry->hash) {
    assert(length <= UINT32_MAX);
    if (length <= sizeof entry->short_key)
      memcpy(entry->short_key, key, length);
    else
      entry->long_key = arena_copy(table->arena, key, length, 1);
    entry->length = (uint32_t)length;
    entry->hash = hash;
    table->count++;
  }
  entry->value = value;
}

void *table_get_name(const Table *table, const char *name) {
  return table_get(table, name, strlen(name));
}

void table_put_name(Table *table, const char *name, const void *value) {
  table_put(table, name, strlen(name), value);
}

void *table_get_pointer(const Table *table, const void *pointer) {
  return table_get(table, &pointer, sizeof pointer);
}

void table_put_pointer(Table *table, const void *pointer, const void *value) {
  table_put(table, &pointer, sizeof pointer, value);
}
