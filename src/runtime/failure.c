// Each thread's message is on the heap, since diagnostics have no bound on their length, and is
// freed when the thread ends. With no memory for it, its beginning is kept in a fixed buffer.
#include "runtime/failure.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_key;
static _Thread_local char beginning[256];

static void create_key(void) { has_key = pthread_key_create(&key, free) == 0; }

static char *whole_message(void) {
  pthread_once(&key_once, create_key);
  return has_key ? pthread_getspecific(key) : NULL;
}

static void replace_whole_message(char *message) {
  char *old = whole_message();
  if (!has_key || pthread_setspecific(key, message) != 0) free(message);
  free(old);
}

void failure_record(const char *format, ...) {
  char start[sizeof beginning];
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(start, sizeof start, format, arguments);
  va_end(arguments);

  char *whole = length >= (int)sizeof start ? malloc((size_t)length + 1) : NULL;
  if (whole) {
    va_start(arguments, format);
    (void)vsnprintf(whole, (size_t)length + 1, format, arguments);
    va_end(arguments);
  }
  memcpy(beginning, start, sizeof start);
  replace_whole_message(whole);
}

void failure_record_out_of_memory(void) { failure_record("out of host memory"); }

const char *failure_message(void) {
  const char *whole = whole_message();
  return whole ? whole : beginning;
}

typedef struct {
  hier_status (*work)(void *context);
  void *context;
  hier_status status;
} Guarded;

static void run_guarded(void *context) {
  Guarded *guarded = context;
  guarded->status = guarded->work(guarded->context);
}

hier_status failure_guard(Arena *arena, hier_status (*work)(void *context), void *context) {
  Guarded guarded = {.work = work, .context = context};
  return arena_try(arena, run_guarded, &guarded) ? guarded.status : FAIL_OUT_OF_MEMORY();
}
