// Pinning memory is slow, so words come in pages.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/faults.h"

#include <stdlib.h>

enum { PAGE_WORDS = 64 };

struct FaultPage {
  FaultPage *next;
  void *words;
  CUdeviceptr device_words;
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

hier_status faults_get_word(FaultTable *table, const void *reader, const LaunchList *list,
                            CUdeviceptr *word) {
  int at = 0;
  FaultPage *page = find(table, reader, list, &at);
  if (!page) {
    while (!(page = find(table, NULL, NULL, &at))) TRY(add_page(table));
    page->uses[at].reader = reader;
    page->uses[at].list = list;
    *word_in(page, at) = 0;
  }
  *word = page->device_words + (size_t)at * sizeof(int);
  return HIER_OK;
}

const Access *faults_take(FaultTable *table, const void *reader) {
  const Access *access = NULL;
  for (FaultPage *page = table->first; page; page = page->next) {
    for (int at = 0; at < PAGE_WORDS; at++) {
      int report = page->uses[at].reader == reader ? *word_in(page, at) : 0;
      if (report <= 0) continue;
      *word_in(page, at) = 0;
      const AccessList *sites = &page->uses[at].list->fault_sites;
      if (report <= sites->count) access = &sites->items[report - 1];
    }
  }
  return access;
}

void faults_forget(FaultTable *table, const void *reader) {
  for (FaultPage *page = table->first; page; page = page->next)
    for (int at = 0; at < PAGE_WORDS; at++)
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
