// Pinning memory is slow, so words come in pages.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/faults.h"

#include <stdlib.h>

#include "base/integer.h"

enum { PAGE_WORDS = 64 };

struct FaultPage {
  FaultPage *next;
  void *words;
  CUdeviceptr device_words;
  int used; // no later word has ever had a reader
  struct {
    const void *reader; // null if the word is free
    const LaunchList *list;
  } uses[PAGE_WORDS];
};

static volatile int *word_in(const FaultPage *page, int at) { return (int *)page->words + at; }

static hier_status add_page(FaultTable *table) {
  FaultPage *page = calloc(1, sizeof *page);
  if (!page) return FAIL_OUT_OF_MEMORY();
  hier_status status =
      DRIVER(MemHostAlloc, &page->words, PAGE_WORDS * sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP);
  if (status == HIER_OK) {
    status = DRIVER(MemHostGetDevicePointer, &page->device_words, page->words, 0);
    if (status != HIER_OK) driver()->MemFreeHost(page->words);
  }
  if (status != HIER_OK) {
    free(page);
    return status;
  }
  page->next = table->first;
  table->first = page;
  return HIER_OK;
}

static FaultPage *find(const FaultTable *table, const void *reader, const LaunchList *list,
                       int *at) {
  for (FaultPage *page = table->first; page; page = page->next)
    for (*at = 0; *at < PAGE_WORDS; ++*at)
      if (page->uses[*at].reader == reader && page->uses[*at].list == list) return page;
  return NULL;
}

static FaultWord word_at(const FaultPage *page, int at) {
  return (FaultWord){word_in(page, at), page->device_words + (size_t)at * sizeof(int)};
}

hier_status faults_get_word(FaultTable *table, const void *reader, const LaunchList *list,
                            FaultWord *word) {
  int at = 0;
  FaultPage *page = find(table, reader, list, &at);
  if (!page) {
    while (!(page = find(table, NULL, NULL, &at))) TRY(add_page(table));
    page->uses[at].reader = reader;
    page->uses[at].list = list;
    page->used = (int)int_max(page->used, at + 1);
    *word_in(page, at) = 0;
  }
  *word = word_at(page, at);
  return HIER_OK;
}

const Access *faults_read(FaultWord word, const LaunchList *list) {
  int report = *word.on_host;
  const AccessList *sites = &list->fault_sites;
  return 0 < report && report <= sites->count ? &sites->items[report - 1] : NULL;
}

static const Access *read_for(const FaultPage *page, int at, const void *reader) {
  const void *owner = page->uses[at].reader;
  if (!owner || (reader && reader != owner)) return NULL;
  return faults_read(word_at(page, at), page->uses[at].list);
}

const Access *faults_peek(const FaultTable *table, const void *reader) {
  const Access *access = NULL;
  for (const FaultPage *page = table->first; page; page = page->next)
    for (int at = 0; at < page->used && !access; at++) access = read_for(page, at, reader);
  return access;
}

const Access *faults_take(FaultTable *table, const void *reader) {
  const Access *taken = NULL;
  for (FaultPage *page = table->first; page; page = page->next) {
    for (int at = 0; at < page->used; at++) {
      const Access *access = read_for(page, at, reader);
      if (!access) continue;
      *word_in(page, at) = 0;
      taken = access;
    }
  }
  return taken;
}

void faults_hand_over(FaultTable *table, const void *reader, const void *heir) {
  for (FaultPage *page = table->first; page; page = page->next) {
    for (int at = 0, heirs_at = 0; at < page->used; at++) {
      if (!read_for(page, at, reader)) continue;
      const FaultPage *heirs = find(table, heir, page->uses[at].list, &heirs_at);
      if (heirs)
        *word_in(heirs, heirs_at) = *word_in(page, at);
      else
        page->uses[at].reader = heir;
    }
  }
}

void faults_forget(FaultTable *table, const void *reader) {
  for (FaultPage *page = table->first; page; page = page->next)
    for (int at = 0; at < page->used; at++)
      if (page->uses[at].reader == reader) memset(&page->uses[at], 0, sizeof page->uses[at]);
}

void faults_free(FaultTable *table, bool context_lives) {
  while (table->first) {
    FaultPage *page = table->first;
    table->first = page->next;
    if (context_lives) driver()->MemFreeHost(page->words);
    free(page);
  }
}

#endif
