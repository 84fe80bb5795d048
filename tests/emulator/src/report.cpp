#include "report.hpp"

#include "grid.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <unistd.h>

#pragma GCC visibility push(default)
extern "C" {
__attribute__((weak)) void __asan_poison_memory_region(const void *, size_t);
__attribute__((weak)) void __asan_unpoison_memory_region(const void *, size_t);
__attribute__((weak)) void *__asan_region_is_poisoned(const void *, size_t);
__attribute__((weak)) void __sanitizer_print_stack_trace();
__attribute__((weak)) void __sanitizer_set_death_callback(void (*)());
__attribute__((weak)) void AnnotateIgnoreSyncBegin(const char *, int);
__attribute__((weak)) void AnnotateIgnoreSyncEnd(const char *, int);
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *, int);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *, int);
}
#pragma GCC visibility pop

static void print_running_thread() {
  if (!running) return;
  fprintf(stderr, "emulated device: in %s, block (%u, %u, %u), thread (%u, %u, %u)\n",
          running_kernel_name(), blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y,
          threadIdx.z);
}

__attribute__((constructor)) static void name_the_thread_in_sanitizer_reports() {
  if (has_address_sanitizer()) __sanitizer_set_death_callback(print_running_thread);
}

void print_stack() {
  if (has_address_sanitizer()) __sanitizer_print_stack_trace();
}

void fault(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("emulated device: runtime error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  print_running_thread();
  if (running) print_stack();
  _exit(99);
}

void emu_fault(const char *message) { fault("%s", message); }

bool has_address_sanitizer() { return __asan_region_is_poisoned; }

void fill_with_poison(void *memory, size_t size) {
  char *bytes = static_cast<char *>(memory);
  for (; size >= sizeof POISON; size -= sizeof POISON, bytes += sizeof POISON)
    memcpy(bytes, &POISON, sizeof POISON);
  if (size) memcpy(bytes, &POISON, size);
}

void allow_access(void *memory, size_t size) {
  if (has_address_sanitizer()) __asan_unpoison_memory_region(memory, size);
}

void forbid_access(void *memory, size_t size) {
  if (has_address_sanitizer()) __asan_poison_memory_region(memory, size);
}

void check_access(const void *memory, size_t size, size_t alignment) {
  if (reinterpret_cast<uintptr_t>(memory) % alignment)
    fault("misaligned address %p for an access that needs %zu-byte alignment", memory, alignment);
  if (has_address_sanitizer() && size && __asan_region_is_poisoned(memory, size))
    fault("access to %zu bytes at %p is out of bounds", size, memory);
}

HiddenFromThreadSanitizer::HiddenFromThreadSanitizer() {
  if (!AnnotateIgnoreSyncBegin) return;
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

HiddenFromThreadSanitizer::~HiddenFromThreadSanitizer() {
  if (!AnnotateIgnoreSyncBegin) return;
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
}
