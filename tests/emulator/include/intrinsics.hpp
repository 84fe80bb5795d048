// CUDA's mathematical functions, conversions and bit operations. Those that the device gets exactly
// right come from the host's libm, and the others from src/approximations.cpp.
#ifndef EMULATOR_INTRINSICS_HPP
#define EMULATOR_INTRINSICS_HPP

#include "abi.hpp"

template <class T>
__attribute__((no_sanitize("address", "undefined"))) unsigned long long emu_bits(T value) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}
template <class T>
__attribute__((no_sanitize("address", "undefined"))) T emu_from_bits(unsigned long long bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

extern "C" int printf(const char *, ...);
extern "C" void *memcpy(void *, const void *, unsigned long) noexcept;

// ---- libm ----

#define EMU_UNARY(name)                                                                            \
  extern "C" double name(double) noexcept;                                                         \
  extern "C" float name##f(float) noexcept;                                                        \
  inline float name(float x) { return name##f(x); }
#define EMU_BINARY(name, Second, SecondFloat)                                                      \
  extern "C" double name(double, Second) noexcept;                                                 \
  extern "C" float name##f(float, SecondFloat) noexcept;                                           \
  inline float name(float x, SecondFloat y) { return name##f(x, y); }
// clang-format off
EMU_UNARY(fabs) EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(trunc) EMU_UNARY(round) EMU_UNARY(rint)
EMU_UNARY(nearbyint) EMU_UNARY(sqrt)
EMU_BINARY(fmod, double, float) EMU_BINARY(copysign, double, float) EMU_BINARY(fmin, double, float)
EMU_BINARY(fmax, double, float) EMU_BINARY(nextafter, double, float) EMU_BINARY(ldexp, int, int)
EMU_BINARY(frexp, int *, int *)
extern "C" double fma(double, double, double) noexcept;
// clang-format on
extern "C" int ilogb(double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }

// Like fmin and fmax, these drop a NaN.
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }
template <class T> T abs(T x) { return x < 0 ? -x : x + 0; }
extern "C" long long llabs(long long) noexcept;

// ---- Inexact functions ----

#define EMU_INEXACT_UNARY(name, ...)                                                               \
  inline double name(double x) { return emu_##name(x); }                                           \
  inline float name##f(float x) { return emu_##name##f(x); }                                       \
  inline float name(float x) { return emu_##name##f(x); }
#define EMU_INEXACT_BINARY(name, ...)                                                              \
  inline double name(double x, double y) { return emu_##name(x, y); }                              \
  inline float name##f(float x, float y) { return emu_##name##f(x, y); }                           \
  inline float name(float x, float y) { return emu_##name##f(x, y); }
EMU_INEXACT_FUNCTIONS(EMU_INEXACT_UNARY, EMU_INEXACT_BINARY)

// ---- Fast arithmetic, as the instructions that it is compiled to ----

#define EMU_INSTRUCTION(name, text)                                                                \
  inline float name(float a, float b = 0) {                                                        \
    static const void *site;                                                                       \
    float result;                                                                                  \
    const EmuOperand operands[] = {                                                                \
        {&result, 0, 4}, {nullptr, emu_bits(a), 4}, {nullptr, emu_bits(b), 4}};                    \
    emu_ptx(&site, text, operands);                                                                \
    return result;                                                                                 \
  }
EMU_INSTRUCTION(emu_ex2, "ex2.approx.f32 %0, %1;")
EMU_INSTRUCTION(__log2f, "lg2.approx.f32 %0, %1;")
EMU_INSTRUCTION(__sinf, "sin.approx.f32 %0, %1;")
EMU_INSTRUCTION(__cosf, "cos.approx.f32 %0, %1;")
EMU_INSTRUCTION(__tanhf, "tanh.approx.f32 %0, %1;")
EMU_INSTRUCTION(__fdividef, "div.approx.f32 %0, %1, %2;")
inline float __expf(float x) { return emu_ex2(x * 1.44269504f); }
inline float __exp10f(float x) { return emu_ex2(x * 3.32192809f); }
inline float __logf(float x) { return __log2f(x) * 0.693147181f; }
inline float __log10f(float x) { return __log2f(x) * 0.301029996f; }
inline float __powf(float x, float y) { return emu_ex2(y * __log2f(x)); }

// ---- Explicitly rounded arithmetic, which is never fused ----

#define __fsqrt_rn sqrtf
#define __dsqrt_rn sqrt
#define __fmaf_rn fmaf
#define __fma_rn fma
#define EMU_ROUNDED(name, operation)                                                               \
  inline float __f##name##_rn(float a, float b) { return a operation b; }                          \
  inline double __d##name##_rn(double a, double b) { return a operation b; }
EMU_ROUNDED(add, +)
EMU_ROUNDED(sub, -)
EMU_ROUNDED(mul, *)
EMU_ROUNDED(div, /)
inline float __frcp_rn(float x) { return 1 / x; }
inline double __drcp_rn(double x) { return 1 / x; }
inline float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

// ---- Conversions ----

#define EMU_REINTERPRET(To, name, From)                                                            \
  inline To name(From x) { return __builtin_bit_cast(To, x); }
EMU_REINTERPRET(float, __int_as_float, int)
EMU_REINTERPRET(float, __uint_as_float, unsigned)
EMU_REINTERPRET(int, __float_as_int, float)
EMU_REINTERPRET(unsigned, __float_as_uint, float)
EMU_REINTERPRET(double, __longlong_as_double, long long)
EMU_REINTERPRET(long long, __double_as_longlong, double)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(unsigned high, unsigned low) {
  return __longlong_as_double((unsigned long long)high << 32 | low);
}

// The device saturates. NaN becomes 0 only from float to 32 bits, and otherwise the top bit alone.
template <class To, class From> To emu_saturate(From x) {
  const To top_bit = To(1ull << (8 * sizeof(To) - 1)), lowest = To(-1) < 0 ? top_bit : 0;
  if (x != x) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : top_bit;
  return x <= From(lowest) ? lowest : x >= From(To(~lowest)) ? To(~lowest) : To(x);
}
#define EMU_CONVERSIONS(From, To, name)                                                            \
  inline To __##From##2##name##_rz(From x) { return emu_saturate<To>(x); }                         \
  inline To __##From##2##name##_rn(From x) { return emu_saturate<To>(rint(x)); }                   \
  inline To __##From##2##name##_rd(From x) { return emu_saturate<To>(floor(x)); }                  \
  inline From __##name##2##From##_rn(To x) { return x; }
#define EMU_INTEGER_CONVERSIONS(To, name)                                                          \
  EMU_CONVERSIONS(float, To, name) EMU_CONVERSIONS(double, To, name)
EMU_INTEGER_CONVERSIONS(int, int)
EMU_INTEGER_CONVERSIONS(unsigned, uint)
EMU_INTEGER_CONVERSIONS(long long, ll)
EMU_INTEGER_CONVERSIONS(unsigned long long, ull)

template <class To> To emu_toward_zero(long double x) {
  const To nearest = x;
  return __builtin_fabsl(nearest) > __builtin_fabsl(x) ? nextafter(nearest, To(0)) : nearest;
}
inline float __double2float_rn(double x) { return x; }
#define __double2float_rz emu_toward_zero<float>
#define __ll2float_rz(x) emu_toward_zero<float>((long long)(x))
#define __ull2float_rz(x) emu_toward_zero<float>((unsigned long long)(x))
#define __ll2double_rz(x) emu_toward_zero<double>((long long)(x))
#define __ull2double_rz(x) emu_toward_zero<double>((unsigned long long)(x))

// ---- Bits ----

#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
  return reversed;
}
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> shift % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; i++)
    result |= (((unsigned long long)high << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 255)
              << 8 * i;
  return result;
}

#endif
