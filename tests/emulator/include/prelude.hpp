// CUDA C's built-in names for the host compiler, and what src/translate.cpp rewrites its syntax
// into. Every kernel is compiled after this file, so it includes no standard header.
#include "abi.hpp"
#include "intrinsics.hpp"
#include "product.hpp"

#define __device__
#define __host__
#define __global__
#define __constant__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? (void)0 : emu_fault("false assumption"))

constexpr int warpSize = 32;

// ---- Vectors, aligned as on the device so that UBSan reports a misaligned access ----

#define EMU_VECTORS(name, T)                                                                       \
  struct alignas(2 * sizeof(T)) name##2 {                                                          \
    T x, y;                                                                                        \
  };                                                                                               \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 {                                     \
    T x, y, z, w;                                                                                  \
  };                                                                                               \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(char, signed char)
EMU_VECTORS(uchar, unsigned char)
EMU_VECTORS(short, short)
EMU_VECTORS(ushort, unsigned short)
EMU_VECTORS(int, int)
EMU_VECTORS(uint, unsigned)
EMU_VECTORS(longlong, long long)
EMU_VECTORS(ulonglong, unsigned long long)
EMU_VECTORS(float, float)
EMU_VECTORS(double, double)

// ---- Kernels ----

template <class T> constexpr bool emu_is_pointer = false;
template <class T> constexpr bool emu_is_pointer<T *> = true;

template <auto function> struct EmuEntry;
template <class... Parameters, void (*function)(Parameters...)> struct EmuEntry<function> {
  // A constructor, because only within braces are arguments evaluated in order.
  explicit EmuEntry(const Parameters &...arguments) { function(arguments...); }
  __attribute__((no_sanitize("address", "undefined"))) static void invoke(void **arguments) {
    EmuEntry{*static_cast<Parameters *>(*arguments++)...};
  }
  static constexpr EmuParameter parameters[] = {{sizeof(Parameters), emu_is_pointer<Parameters>}...,
                                                {0, false}};
};

constexpr unsigned emu_launch_bounds(unsigned threads = 1024, unsigned = 0, unsigned = 0) {
  return threads;
}

#define EMU_KERNEL(name, max_threads, cluster)                                                     \
  __attribute__((constructor)) static void emu_add_##name##_kernel() {                             \
    const EmuKernel emu_kernel = {#name,                                                           \
                                  (const void *)name,                                              \
                                  EmuEntry<name>::invoke,                                          \
                                  EmuEntry<name>::parameters,                                      \
                                  max_threads,                                                     \
                                  cluster};                                                        \
    emu_add_kernel(&emu_kernel);                                                                   \
  }

#define EMU_VARIABLE(name)                                                                         \
  __attribute__((constructor)) static void emu_add_##name##_variable() {                           \
    emu_add_variable(#name, &name, sizeof name);                                                   \
  }

// ---- Shared memory: `Declaration` is a struct that holds the original declaration ----

#define EMU_STATIC_SHARED(Declaration, name)                                                       \
  static char emu_site_##name;                                                                     \
  auto &name = *(decltype(Declaration::name) *)emu_static_shared(                                  \
      &emu_site_##name, sizeof(Declaration::name), __alignof__(Declaration::name));

#define EMU_DYNAMIC_SHARED(Declaration, name)                                                      \
  auto *const name = (decltype(+((Declaration *)0)->name))emu_dynamic_shared();

inline unsigned long __cvta_generic_to_shared(const void *p) { return emu_shared_address(p); }
inline void *__cvta_shared_to_generic(unsigned long address) { return emu_shared_pointer(address); }
inline unsigned long __cvta_generic_to_global(const void *p) { return (unsigned long)p; }
template <class T> T *__cluster_map_shared_rank(T *pointer, unsigned rank) {
  return (T *)emu_shared_pointer(rank << 24 | (emu_shared_address(pointer) & 0xffffff));
}

// ---- Barriers ----

inline void __syncthreads() { emu_barrier(false); }
inline int __syncthreads_count(int vote) { return emu_barrier(vote); }
inline int __syncthreads_or(int vote) { return emu_barrier(vote) > 0; }
inline int __syncthreads_and(int vote) { return emu_barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emu_shuffle(mask, 0, 0); }
inline void __threadfence() { emu_interleave(); }
inline void __threadfence_block() { emu_interleave(); }
inline void __threadfence_system() { emu_interleave(); }
inline void __nanosleep(unsigned) { emu_poll(); }
inline void __trap() { emu_fault("trap"); }

// ---- Shuffles and votes ----

template <class T> T emu_shuffle_value(unsigned mask, T value, unsigned source) {
  return emu_from_bits<T>(emu_shuffle(mask, emu_bits(value), source));
}
template <class T> auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emu_shuffle_value(mask, +value, (emu_lane() & -width) | (source & (width - 1)));
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = emu_lane();
  return emu_shuffle_value(mask, +value, lane % width >= delta ? lane - delta : lane);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = emu_lane();
  return emu_shuffle_value(mask, +value, lane % width + delta < width ? lane + delta : lane);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const unsigned lane = emu_lane(), other = lane ^ flip;
  return emu_shuffle_value(mask, +value, other / width <= lane / width ? other : lane);
}

// Folds `step(so_far, lane, value)` over the lanes in `mask`.
template <class Result, class T, class Step>
Result emu_fold_warp(unsigned mask, T value, Result so_far, Step step) {
  unsigned long long all[32];
  const unsigned present = emu_gather(mask, emu_bits(value), all);
  for (int lane = 0; lane < 32; lane++)
    if (present >> lane & 1) so_far = step(so_far, lane, emu_from_bits<T>(all[lane]));
  return so_far;
}
#define EMU_FOLD_WARP(Result, name, start, step)                                                   \
  template <class T> Result name(unsigned mask, T own) {                                           \
    return emu_fold_warp<Result>(mask, own, start, [=](Result a, int lane, T b) { return step; }); \
  }
EMU_FOLD_WARP(unsigned, __ballot_sync, 0, a | unsigned(b != 0) << lane)
EMU_FOLD_WARP(int, __any_sync, 0, a || b)
EMU_FOLD_WARP(int, __all_sync, 1, a &&b)
EMU_FOLD_WARP(unsigned, __match_any_sync, 0, a | unsigned(emu_bits(b) == emu_bits(own)) << lane)
EMU_FOLD_WARP(T, __reduce_add_sync, 0, unsigned(a) + b)
EMU_FOLD_WARP(T, __reduce_min_sync, own, a < b ? a : b)
EMU_FOLD_WARP(T, __reduce_max_sync, own, a > b ? a : b)
EMU_FOLD_WARP(T, __reduce_and_sync, own, a &b)
EMU_FOLD_WARP(T, __reduce_or_sync, own, a | b)
// Lanes never run in step here, which the device allows too.
inline unsigned __activemask() { return 1u << emu_lane(); }

// ---- Loads, stores and atomics. Threads switch only within emu_ calls, so these are atomic. ----

template <class T> struct EmuSame { using Type = T; };
template <class T> T __ldg(const T *from) { return *from; }
template <class T> T __ldca(const T *from) { return *from; }
template <class T> T __ldcg(const T *from) { return *from; }
template <class T> T __ldcs(const T *from) { return *from; }
template <class T> T __ldcv(const T *from) { return *from; }
template <class T> void __stcg(T *to, typename EmuSame<T>::Type value) { *to = value; }
template <class T> void __stcs(T *to, typename EmuSame<T>::Type value) { *to = value; }
template <class T> void __stwt(T *to, typename EmuSame<T>::Type value) { *to = value; }

// Integers wrap, and floats flush subnormals as they do in device memory.
template <class T> T emu_atomic_sum(T a, T b) { return a + b; }
inline int emu_atomic_sum(int a, int b) { return unsigned(a) + b; }
inline float emu_flush(float x) { return fabsf(x) < 0x1p-126f ? x * 0 : x; }
inline float emu_atomic_sum(float a, float b) { return emu_flush(emu_flush(a) + emu_flush(b)); }

#define EMU_ATOMIC(name, result)                                                                   \
  template <class T> T name(T *address, typename EmuSame<T>::Type value) {                         \
    emu_interleave();                                                                              \
    const T old = *address;                                                                        \
    *address = result;                                                                             \
    return old;                                                                                    \
  }
EMU_ATOMIC(atomicAdd, emu_atomic_sum(old, value))
EMU_ATOMIC(atomicSub, unsigned(old) - value)
EMU_ATOMIC(atomicExch, value)
EMU_ATOMIC(atomicMin, value < old ? value : old)
EMU_ATOMIC(atomicMax, value > old ? value : old)
EMU_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMU_ATOMIC(atomicAnd, old &value)
EMU_ATOMIC(atomicOr, old | value)
EMU_ATOMIC(atomicXor, old ^ value)

template <class T>
T atomicCAS(T *address, typename EmuSame<T>::Type expected, typename EmuSame<T>::Type value) {
  emu_interleave();
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}
