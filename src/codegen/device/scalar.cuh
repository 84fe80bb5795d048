// The language's scalar operations, where C's differ or are undefined.

__host__ __device__ inline float hd_infinity() {
#ifdef __CUDA_ARCH__
  return __uint_as_float(0x7f800000);
#else
  return __builtin_huge_valf();
#endif
}

__host__ __device__ inline float hd_nan() {
#ifdef __CUDA_ARCH__
  return __uint_as_float(0x7fc00000);
#else
  return __builtin_nanf("");
#endif
}

// Signed overflow is undefined, so integers wrap by way of an unsigned type.
template <class T> __host__ __device__ inline T hd_add(T a, T b) {
  return (T)((unsigned long long)a + (unsigned long long)b);
}

template <class T> __host__ __device__ inline T hd_sub(T a, T b) {
  return (T)((unsigned long long)a - (unsigned long long)b);
}

template <class T> __host__ __device__ inline T hd_mul(T a, T b) {
  return (T)((unsigned long long)a * (unsigned long long)b);
}

// From sm_90, ptxas 13.0 joins min(min(a, -b), c) into one instruction and drops the minus. It does
// not see one in ~(x - 1), whose halves the empty statement keeps apart.
template <class T> __host__ __device__ inline T hd_negate(T x) {
  unsigned long long less = (unsigned long long)x - 1;
#ifdef __CUDA_ARCH__ // The driver compiles PTX for older GPUs anew.
  asm("" : "+l"(less));
#endif
  return (T)~less;
}

template <class T> __host__ __device__ inline T hd_abs(T x) { return x < 0 ? hd_sub(T(0), x) : x; }

template <class T> __host__ __device__ inline T hd_sign(T x) {
  return x > 0 ? T(1) : x == 0 ? T(0) : x == x ? T(-1) : x;
}

// Replaces the divisors that C may trap on, 0 and -1, by 1. The divisions below have no branches,
// because NVRTC takes minutes over an unrolled loop of ones that do.
template <class T> __host__ __device__ inline T hd_safe_divisor(T b) {
  return (b == 0) | (T(-1) < T(0) && b == T(-1)) ? T(1) : b;
}

// Rounds toward minus infinity, and gives 0 for a divisor of 0.
template <class T> __host__ __device__ inline T hd_floor_div(T a, T b) {
  const T d = hd_safe_divisor(b), quotient = a / d - ((a % d != 0) & ((a ^ d) < T(0)));
  return hd_mul(quotient, d == b ? T(1) : b);
}

// Has the divisor's sign, and is 0 for a divisor of 0.
template <class T> __host__ __device__ inline T hd_floor_mod(T a, T b) {
  const T d = hd_safe_divisor(b), remainder = a % d;
  return remainder + ((remainder != 0) & ((a ^ d) < T(0)) ? d : T(0));
}

// The same for an index from -size to 2 * size - 1.
__device__ inline int hd_wrap(int index, int size) {
  return index < 0 ? index + size : index < size ? index : index - size;
}

template <class T> __host__ __device__ inline T hd_shift_left(T x, unsigned long long count) {
  return count < 8 * sizeof(T) ? (T)((unsigned long long)x << count) : 0;
}

template <class T> __host__ __device__ inline T hd_shift_right(T x, unsigned long long count) {
  return count < 8 * sizeof(T) ? x >> count : x >> (8 * sizeof(T) - 1) >> 1;
}

// x // (1 << n). That divisor is negative for an n of 63, and 0 beyond.
__device__ inline long long hd_div_power(long long x, unsigned long long n) {
  return n < 63 ? x >> n : hd_floor_div(x, hd_shift_left(1LL, n));
}

// x % (1 << n).
__device__ inline long long hd_mod_power(long long x, unsigned long long n) {
  return n < 63 ? x & ((1LL << n) - 1) : hd_floor_mod(x, hd_shift_left(1LL, n));
}

template <class T> __host__ __device__ inline T hd_popcount(T x) {
#ifdef __CUDA_ARCH__
  return sizeof(T) == 4 ? __popc((unsigned)x) : __popcll((unsigned long long)x);
#else
  return __builtin_popcountll((unsigned long long)x << (64 - 8 * sizeof(T)));
#endif
}

template <class To, class From> __host__ __device__ inline To hd_bitcast(From x) {
  To same;
  memcpy(&same, &x, sizeof same);
  return same;
}

// One word of Philox4x32-10. Calls that differ only in `word` share their work once inlined.
__host__ __device__ __forceinline__ unsigned
hd_philox(unsigned long long key, unsigned long long low, unsigned long long high, int word) {
  unsigned a = (unsigned)low, b = low >> 32, c = (unsigned)high, d = high >> 32;
#pragma unroll
  for (unsigned round = 0; round < 10; round++) {
    const unsigned long long first = 0xD2511F53ULL * a, second = 0xCD9E8D57ULL * c;
    a = (unsigned)(second >> 32) ^ b ^ ((unsigned)key + round * 0x9E3779B9u);
    b = (unsigned)second;
    c = (unsigned)(first >> 32) ^ d ^ ((unsigned)(key >> 32) + round * 0xBB67AE85u);
    d = (unsigned)first;
  }
  return word & 2 ? (word & 1 ? d : c) : (word & 1 ? b : a);
}

template <class T> __host__ __device__ inline T hd_integer_power(T x, long long n) {
  T power = 1;
  for (; n > 0; n /= 2, x = hd_mul(x, x))
    if (n % 2) power = hd_mul(power, x);
  return power;
}

template <class T> __host__ __device__ inline T hd_power(T x, int n) {
  T power = n % 2 ? x : T(1);
  for (n /= 2; n > 0; n /= 2) {
    x *= x;
    if (n % 2) power *= x;
  }
  return power;
}

// The library may miss a whole power by a unit in the last place. Up to 2^53, products do not.
__host__ __device__ inline double hd_pow(double x, double n) {
  if (x == rint(x) && n == rint(n) && fabs(n) <= 1023) {
    const double power = hd_power(x, (int)fabs(n));
    if (fabs(power) <= 0x1p53 || fabs(x) == 2) return n < 0 ? 1 / power : power;
  }
  return pow(x, n);
}

// Exact for a whole cube.
__host__ __device__ inline double hd_cbrt(double x) {
  const double root = cbrt(x), whole = rint(root);
  return whole * whole * whole == x ? whole : root;
}

// Exact for a power of two.
__host__ __device__ inline double hd_log2(double x) {
  const double logarithm = log2(x), whole = rint(logarithm);
  return exp2(whole) == x ? whole : logarithm;
}

// Exact for a power of ten. A double holds those up to 10^22.
__host__ __device__ inline double hd_log10(double x) {
  const double logarithm = log10(x), whole = rint(logarithm);
  const bool is_near = fabs(logarithm - whole) < 0x1p-40 && whole >= 0 && whole <= 22;
  return is_near && hd_power(10.0, (int)whole) == x ? whole : logarithm;
}

// x is its fraction, from 0.5 to 1, times 2 to its exponent.
template <class T> __device__ inline T hd_fraction(T x) {
  int exponent;
  return frexp(x, &exponent);
}

template <class T> __device__ inline int hd_exponent(T x) {
  int exponent = 0;
  frexp(x, &exponent);
  return exponent;
}

// Multiplies one such pair into another. The exponent stops long after any float would.
template <class T>
__device__ inline void hd_multiply_apart(T &fraction, int &exponent, T by, int more) {
  const T product = fraction * by;
  const bool is_small = fabs(product) < T(0.5);
  fraction = is_small ? product * 2 : product;
  exponent = max(-(1 << 29), min(exponent + more - is_small, 1 << 29));
}

// Moves as much of `pending` into `total` as that can hold, and leaves what rounding lost (Kahan).
__device__ inline void hd_carry(float &total, float &pending) {
  const float sum = __fadd_rn(total, pending), lost = pending - (sum - total);
  total = sum;
  pending = fabsf(lost) < 0x1p127f ? lost : 0;
}

// Passes NaN on.
template <class T> __host__ __device__ inline T hd_min(T a, T b) { return a < b || a != a ? a : b; }

// Passes NaN on.
template <class T> __host__ __device__ inline T hd_max(T a, T b) { return a > b || a != a ? a : b; }

// Passes NaN on, which fminf does not.
__host__ __device__ inline float hd_fmin(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float least;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
#else
  return a < b || a != a ? a : b;
#endif
}

// Passes NaN on, which fmaxf does not.
__host__ __device__ inline float hd_fmax(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float most;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(most) : "f"(a), "f"(b));
  return most;
#else
  return a > b || a != a ? a : b;
#endif
}

// The power of two that takes y toward 1, but not past it, so that its reciprocal is in range.
__device__ inline float hd_divisor_scale(float y) {
  const int exponent = __float_as_int(y) & 0x7f800000;
  return __int_as_float(max((fabsf(y) < 1.0f ? 253 << 23 : 254 << 23) - exponent, 1 << 23));
}

__device__ inline float hd_scaled_reciprocal(float y) { return 1.0f / (y * hd_divisor_scale(y)); }

// x / y, given y's scaled reciprocal. The product with that is corrected by its remainder, which
// rounds it as a division would, unless the quotient is so small that the remainder underflows.
__device__ inline float hd_divide(float x, float y, float reciprocal) {
  const float scale = hd_divisor_scale(y), dividend = x * scale, quotient = dividend * reciprocal;
  const float corrected = fmaf(fmaf(-quotient, y * scale, dividend), reciprocal, quotient);
  return fabsf(corrected) > 0.0f ? corrected : quotient; // Zero keeps its sign, and infinity stays.
}

// Has the divisor's sign.
template <class T> __host__ __device__ inline T hd_float_mod(T a, T b) {
  const T remainder = fmod(a, b);
  if (remainder == 0) return copysign(T(0), b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Starts from the exact remainder, so that the quotient agrees with it.
template <class T> __host__ __device__ inline T hd_float_div(T a, T b) {
  if (b == 0) return a / b;
  const double remainder = fmod(a, b);
  const double quotient =
      rint((a - remainder) / b) - (remainder != 0 && (remainder < 0) != (b < 0));
  return quotient == 0 ? copysign(T(0), a / b) : (T)quotient;
}

// The exponential never overflows, and the divisor lies in 1..2, where the quick division is exact
// to two units in the last place.
__host__ __device__ inline float hd_sigmoidf(float x) {
  const float small = expf(-fabsf(x));
#ifdef __CUDA_ARCH__
  return (x < 0 ? small : 1.0f) * __fdividef(1.0f, 1.0f + small);
#else
  return (x < 0 ? small : 1.0f) / (1.0f + small);
#endif
}

__host__ __device__ inline double hd_sigmoid(double x) {
  const double small = exp(-fabs(x));
  return (x < 0 ? small : 1.0) / (1.0 + small);
}

// tanh(log1p(exp(x))). From 20 on that is 1, and the square would soon overflow.
__device__ inline float hd_tanh_softplus(float x) {
  const float u = expf(x > 20.0f ? 20.0f : x), n = u * (u + 2.0f);
  return n * __fdividef(1.0f, n + 2.0f);
}

// rsqrtf tests for a subnormal before it scales one. This scales always, since whatever then
// overflows has a cube that underflows anyway.
__device__ inline float hd_rsqrt_cubed(float x) {
  float root;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x * 0x1p24f));
  root *= 0x1p12f;
  return root * root * root;
}

// The same with one instruction less, for an x that is not -0. A positive subnormal's cube
// overflows whether it is flushed or not, and a negative one is made normal, so that it still gives
// NaN.
__device__ inline float hd_rsqrt_cubed_of_sum(float x) {
  float root;
  const int least_negative = (int)0x80800000u;
  asm("rsqrt.approx.ftz.f32 %0, %1;"
      : "=f"(root)
      : "f"(__int_as_float(max(__float_as_int(x), least_negative))));
  return root * root * root;
}

// (float)((word >> shift & MASK) + offset), for a mask below 256 and a shift in 0..32. The field is
// left where it lies, as the fraction of a float whose exponent gives it its weight.
template <int MASK> __device__ inline float hd_field_to_float(int word, int shift, float offset) {
  const int exponent = (150 - shift % 16) << 23;
  int bits; // The compiler would take two instructions for this AND and OR.
  asm("lop3.b32 %0, %1, %2, %3, 0xea;"
      : "=r"(bits)
      : "r"(word >> (shift & 16)), "r"(MASK << shift % 16), "r"(exponent));
  return __int_as_float(bits) + (offset - __int_as_float(exponent));
}

// One instruction, exact to two units in the last place. A result below 2^-126 becomes 0.
__device__ inline float hd_fast_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// Rounds toward zero, saturates, and turns NaN into 0.
template <class T, class Float> __host__ __device__ inline T hd_truncate(Float x) {
  constexpr bool is_signed = T(-1) < T(0);
  constexpr T highest = (T)(~0ULL >> (64 - 8 * sizeof(T) + is_signed)), lowest = (T)~highest;
  const bool is_low = x <= (Float)lowest, is_high = x >= (Float)highest;
  const T within = (T)((x > (Float)lowest) & (x < (Float)highest) ? x : 0);
  return is_high ? highest : is_low ? lowest : within;
}

// Rounds toward zero, saturates to 8 or 16 bits, and turns NaN into 0, with no branch.
template <class T> __device__ inline T hd_truncate_narrow(float x) {
  constexpr int highest = (1 << (8 * sizeof(T) - (T(-1) < T(0)))) - 1, lowest = (T)~highest;
  return (T)min(max(__float2int_rz(x), lowest), highest);
}

// One copy of a long function, for a kernel that would otherwise hold hundreds.
template <float (*f)(float)> static __device__ __noinline__ float hd_outlined(float x) {
  return f(x);
}
template <double (*f)(double)> static __device__ __noinline__ double hd_outlined(double x) {
  return f(x);
}
template <float (*f)(float, float)>
static __device__ __noinline__ float hd_outlined(float x, float y) {
  return f(x, y);
}
template <double (*f)(double, double)>
static __device__ __noinline__ double hd_outlined(double x, double y) {
  return f(x, y);
}
