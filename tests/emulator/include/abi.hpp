// What compiled kernels and the emulator's library share: how a kernel is described, and the calls
// through which its threads meet. Like the prelude, it includes nothing, to keep compiling quick.
#ifndef EMULATOR_ABI_HPP
#define EMULATOR_ABI_HPP

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

struct EmuParameter {
  unsigned size;
  bool is_pointer;
};

struct EmuKernel {
  const char *name;
  const void *function;
  void (*invoke)(void **arguments);
  const EmuParameter *parameters; // ended by one of size 0
  unsigned max_threads;
  dim3 cluster;
};

// An operand of an inline PTX statement: an output has an address, and an input has its bits.
struct EmuOperand {
  void *address;
  unsigned long long bits;
  unsigned size; // 0 for a compile-time constant
};

// The library's functions that are not correctly rounded, with the greatest errors in f32 and f64
// that the CUDA C++ Programming Guide gives, in units in the last place.
// clang-format off
#define EMU_INEXACT_FUNCTIONS(UNARY, BINARY)                                                       \
  UNARY(rsqrt, 2, 1) UNARY(cbrt, 1, 1) UNARY(exp, 2, 1) UNARY(exp2, 2, 1) UNARY(exp10, 2, 1)       \
  UNARY(expm1, 1, 1) UNARY(log, 1, 1) UNARY(log2, 1, 1) UNARY(log10, 2, 1) UNARY(log1p, 1, 1)      \
  UNARY(sin, 2, 2) UNARY(cos, 2, 2) UNARY(tan, 4, 2) UNARY(asin, 2, 2) UNARY(acos, 2, 2)           \
  UNARY(atan, 2, 2) UNARY(sinh, 3, 2) UNARY(cosh, 2, 1) UNARY(tanh, 2, 1) UNARY(erf, 2, 2)         \
  UNARY(erfc, 4, 5) BINARY(pow, 4, 2) BINARY(atan2, 3, 2) BINARY(hypot, 3, 2)
// clang-format on

#pragma GCC visibility push(default)
extern "C" {
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

// Called while a module loads.
void emu_add_kernel(const EmuKernel *kernel);
void emu_add_variable(const char *name, const void *address, unsigned long size);

// `site` identifies the declaration. Each block gets its own copy.
void *emu_static_shared(const void *site, unsigned size, unsigned alignment);
void *emu_dynamic_shared();
unsigned emu_shared_address(const void *pointer);
void *emu_shared_pointer(unsigned address);

// A block-wide barrier, which returns how many threads voted true.
int emu_barrier(bool vote);
unsigned emu_lane();
unsigned long long emu_shuffle(unsigned mask, unsigned long long bits, unsigned source_lane);
// Gives each lane in `mask` the bits of them all, and returns the lanes that took part.
unsigned emu_gather(unsigned mask, unsigned long long bits, unsigned long long all[32]);

// Lets other threads run: always in a loop that may be spinning, and at times before an atomic.
void emu_poll();
void emu_interleave();
void emu_fault(const char *message);

// Runs inline PTX. `site` caches its parsed form.
void emu_ptx(const void **site, const char *text, const EmuOperand *operands);

#define EMU_DECLARE_UNARY(name, ...)                                                               \
  double emu_##name(double x);                                                                     \
  float emu_##name##f(float x);
#define EMU_DECLARE_BINARY(name, ...)                                                              \
  double emu_##name(double x, double y);                                                           \
  float emu_##name##f(float x, float y);
EMU_INEXACT_FUNCTIONS(EMU_DECLARE_UNARY, EMU_DECLARE_BINARY)
}
#pragma GCC visibility pop

#endif
