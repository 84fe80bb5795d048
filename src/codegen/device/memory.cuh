// Moving elements, finding them, and combining into them atomically.

// Moves COUNT elements in one access, to which both addresses are aligned. A guarded load of two
// doubles as four words would be followed by moves, which wait for it and so hold up the next.
template <int COUNT, class T> __device__ inline void hd_copy(T *to, const T *from) {
  constexpr int bytes = COUNT * sizeof(T);
  struct alignas(16) Pair {
    T first, second;
  };
  if constexpr (bytes == 16 && COUNT == 2)
    *(Pair *)to = *(const Pair *)from;
  else if constexpr (bytes == 16)
    *(uint4 *)to = *(const uint4 *)from;
  else if constexpr (bytes == 8)
    *(uint2 *)to = *(const uint2 *)from;
  else if constexpr (bytes == 4)
    *(unsigned *)to = *(const unsigned *)from;
  else
    *(unsigned short *)to = *(const unsigned short *)from;
}

template <class T> __device__ inline void hd_fill(T &element, T value) { element = value; }
template <class Row, int COUNT, class T>
__device__ inline void hd_fill(Row (&rows)[COUNT], T value) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) hd_fill(rows[i], value);
}

// Divides a number below 2^31 in two instructions, by a size that the host has prepared.
struct hd_divisor {
  unsigned value, multiplier, shift;
  __device__ friend int operator/(unsigned x, hd_divisor d) {
    return (unsigned long long)x * d.multiplier >> d.shift;
  }
  __device__ friend int operator%(unsigned x, hd_divisor d) { return x - x / d * d.value; }
};

// threadIdx.x, in a form that the compiler cannot trace to earlier uses. What derives from it is
// then computed here, and not kept in registers through a loop that has none to spare.
__device__ inline int hd_thread_index() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread < 1024);
  return thread;
}

// Describes an array to the tensor memory accelerator.
struct alignas(128) hd_tensor_map {
  unsigned long long opaque[16];
};

template <int BYTES> struct hd_unsigned { using Type = unsigned; };
template <> struct hd_unsigned<8> { using Type = unsigned long long; };

// Replaces *to by update(*to), atomically.
template <class T, class Update> __device__ inline void hd_atomic_update(T *to, Update update) {
  using Bits = typename hd_unsigned<sizeof(T)>::Type;
  Bits seen = *(volatile Bits *)to, expected, wanted;
  do {
    T value;
    memcpy(&value, &(expected = seen), sizeof value);
    value = update(value);
    memcpy(&wanted, &value, sizeof value);
  } while (wanted != expected && (seen = atomicCAS((Bits *)to, expected, wanted)) != expected);
}

// atomicAdd flushes subnormals to zero, which a value that is not tiny would swamp anyway.
__device__ inline void hd_atomic_add(float *to, float value) {
  if (!(fabsf(value) < 0x1p-100f))
    atomicAdd(to, value);
  else if (value != 0)
    hd_atomic_update(to, [=](float old) { return old + value; });
}

__device__ inline void hd_atomic_add_i64(long long *to, long long value) {
  atomicAdd((unsigned long long *)to, (unsigned long long)value);
}

// Returns what the counter held before.
template <class T> __device__ inline T hd_count_up(T *counter) {
  using Bits = typename hd_unsigned<sizeof(T)>::Type;
  return (T)atomicAdd((Bits *)counter, Bits(1));
}

template <class T> __device__ inline void hd_atomic_min(T *to, T value) {
  hd_atomic_update(to, [=](T old) { return hd_min(old, value); });
}

template <class T> __device__ inline void hd_atomic_max(T *to, T value) {
  hd_atomic_update(to, [=](T old) { return hd_max(old, value); });
}

template <class T> __device__ inline void hd_atomic_multiply(T *to, T value) {
  constexpr bool is_integer = T(0.5) == T(0);
  hd_atomic_update(to, [=](T old) {
    if constexpr (is_integer)
      return hd_mul(old, value);
    else
      return old * value;
  });
}

// Asks the L2 cache for the whole 16-byte pieces of `count` elements, where the GPU can.
template <class T> __device__ inline void hd_prefetch(const T *from, int count) {
#if __CUDA_ARCH__ >= 900
  const int skipped = -(unsigned long long)from % 16;
  const int bytes = (count * (int)sizeof(T) - skipped) & -16;
  if (bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((const char *)from + skipped),
                 "r"(bytes));
#endif
}

// Asks the L2 cache for the line that holds an element.
__device__ inline void hd_prefetch_line(const void *element) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(element));
}

// Reads 16 bytes that need not be aligned, out of the aligned 32 that they start in.
template <class T> __device__ inline void hd_copy_shifted(T *to, const T *from) {
  const unsigned shift = (unsigned long long)from % 16;
  const uint4 *around = (const uint4 *)(from - shift / sizeof(T));
  const uint4 low = around[0], high = around[1];
  unsigned words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; i++) words[i] = shift & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; i++) words[i] = shift & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; i++)
    words[i] = ((unsigned long long)words[i + 1] << 32 | words[i]) >> shift % 4 * 8;
  *(uint4 *)to = {words[0], words[1], words[2], words[3]};
}

// Keeps a failed bounds check in a register until its thread ends. A store at each check would be a
// branch, which the loads around it could not pass.
struct hd_fault_note {
  int *word, site;
  __device__ ~hd_fault_note() {
    if (site) *word = site;
  }
};
