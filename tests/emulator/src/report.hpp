// How the emulator reports a broken kernel, and its dealings with the sanitizers. The library is
// not instrumented itself: it uses whichever sanitizer the process has.
#ifndef EMULATOR_REPORT_HPP
#define EMULATOR_REPORT_HPP

#include <cstddef>
#include <cstdint>

// A pattern that is NaN in every float type and an unlikely value in every integer type.
constexpr uint64_t POISON = 0xfff5fff5fff5fff5;

// Prints the message, the running thread and its stack, and ends the process with status 99.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char *format, ...);
void print_stack();

bool has_address_sanitizer();
void fill_with_poison(void *memory, size_t size);
void allow_access(void *memory, size_t size);
void forbid_access(void *memory, size_t size);
// Faults unless a kernel may touch these bytes.
void check_access(const void *memory, size_t size, size_t alignment);

// Hides the emulator's own locking and memory from ThreadSanitizer. Otherwise every driver call
// would seem to order the caller's threads, and their races would go unseen.
struct HiddenFromThreadSanitizer {
  HiddenFromThreadSanitizer();
  ~HiddenFromThreadSanitizer();
};

#endif
