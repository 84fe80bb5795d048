// Sorting. A key becomes a code, an unsigned integer in the same order. A record is a code and its
// position, packed into one or two words, the more significant first. All ones is padding.

// -0 comes just before 0, and every NaN last. `infinity` is the bits of the greatest number.
template <class Code, class Float> __device__ inline Code hd_float_code(Float key, Code infinity) {
  constexpr Code sign = Code(1) << (8 * sizeof key - 1), ones = sign | (sign - 1);
  Code bits = 0;
  memcpy(&bits, &key, sizeof key);
  const Code code = bits ^ (((0 - (bits >> (8 * sizeof key - 1))) & ones) | sign);
  if constexpr (sizeof key == 4) return key != key ? ones : code;
  else return (bits & ~sign) > infinity ? ones : code;
}

// The float, of the second argument's type, that has this code.
template <class Code, class Float> __device__ inline Float hd_code_float(Code code, Float key) {
  constexpr Code sign = Code(1) << (8 * sizeof key - 1), ones = sign | (sign - 1);
  const Code bits = code ^ (code & sign ? sign : ones);
  memcpy(&key, &bits, sizeof key);
  return key;
}

template <class Word, int WORDS>
__device__ __forceinline__ bool hd_precedes(const Word (&a)[WORDS], const Word (&b)[WORDS]) {
  if constexpr (WORDS == 1) return a[0] < b[0];
  else return (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]));
}

template <class Word, int WORDS>
__device__ __forceinline__ void hd_assign(Word (&to)[WORDS], const Word (&from)[WORDS]) {
#pragma unroll
  for (int w = 0; w < WORDS; w++) to[w] = from[w];
}

// Leaves the lesser in `a`, and returns whether that took a swap. It chooses halves, because the
// compiler would see a minimum and a maximum in whole words, and compare them twice.
__device__ __forceinline__ bool hd_order_words(unsigned long long &a, unsigned long long &b) {
  unsigned swaps, least[2], most[2];
  asm("{ .reg .pred p; setp.lt.u64 p, %6, %5; selp.b32 %0, 1, 0, p;"
      "  selp.b32 %1, %9, %7, p; selp.b32 %2, %10, %8, p;"
      "  selp.b32 %3, %7, %9, p; selp.b32 %4, %8, %10, p; }"
      : "=r"(swaps), "=r"(least[0]), "=r"(least[1]), "=r"(most[0]), "=r"(most[1])
      : "l"(a), "l"(b), "r"((unsigned)a), "r"((unsigned)(a >> 32)), "r"((unsigned)b),
        "r"((unsigned)(b >> 32)));
  a = (unsigned long long)least[1] << 32 | least[0];
  b = (unsigned long long)most[1] << 32 | most[0];
  return swaps;
}

// The same for records.
template <class Word, int WORDS>
__device__ __forceinline__ bool hd_order(Word (&a)[WORDS], Word (&b)[WORDS]) {
  if constexpr (sizeof a == 8) {
    return hd_order_words(a[0], b[0]);
  } else {
    const bool swaps = hd_precedes(b, a);
#pragma unroll
    for (int w = 0; w < WORDS; w++) {
      const Word first = a[w], second = b[w];
      a[w] = WORDS == 1 ? min(first, second) : swaps ? second : first;
      b[w] = WORDS == 1 ? max(first, second) : swaps ? first : second;
    }
    return swaps;
  }
}

// Batcher's merge exchange, from the step that orders records GAP apart where i & BIT == SIDE.
template <int BIT = 32, int SPAN = 32, int SIDE = 0, int GAP = BIT, class Record, int ITEMS>
__device__ __forceinline__ void hd_sort_registers(Record (&records)[ITEMS]) {
  static_assert(ITEMS <= 64, "the first step spans 32");
#pragma unroll
  for (int i = 0; i < ITEMS - GAP; i++)
    if ((i & BIT) == SIDE) hd_order(records[i], records[i + GAP]);
  if constexpr (SPAN > BIT) hd_sort_registers<BIT, SPAN / 2, BIT, SPAN - BIT>(records);
  else if constexpr (BIT > 1) hd_sort_registers<BIT / 2>(records);
}

template <bool IS_IN_WARP> __device__ __forceinline__ void hd_team_sync() {
  if constexpr (IS_IN_WARP) __syncwarp();
  else __syncthreads();
}

// Takes the records that follow the first `skipped` in the merge of two runs. One rises from
// `first` to `middle`, and the other from `end` backwards to meet it. A run that is used up thus
// offers the other's greatest record, so the loop tests for no end.
template <class Record, int ITEMS>
__device__ __forceinline__ void hd_merge(Record (&records)[ITEMS], const Record *row, int first,
                                         int middle, int end, int skipped) {
  const int apart = end - 1 - first - skipped; // the two runs' next records, at the start
  int low = max(middle - 1 - apart, first), high = min(first + skipped, middle);
  while (low < high) {
    const int probe = (low + high) >> 1;
    if (hd_precedes(row[probe + apart + 1], row[probe])) high = probe;
    else low = probe + 1;
  }
  // `at` is the place of the record just read, negated in the falling run, so it always goes up.
  // The other run's is held, and the two places add up to i - apart.
  Record held;
  hd_assign(held, row[low + apart]);
  int at = low;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    int place; // abs() would become three instructions.
    asm("abs.s32 %0, %1;" : "=r"(place) : "r"(at));
    hd_assign(records[i], row[place]);
    at = hd_order(records[i], held) ? i + 1 - apart - at : at + 1;
  }
}

// A merge sort of the records of a team's first `members` threads, which leaves them in `row`, in
// shared memory. With an odd number of items, their stores fall in different banks.
template <bool IS_IN_WARP, class Record, int ITEMS>
__device__ __forceinline__ void hd_sort_team(Record (&records)[ITEMS], Record *row, int member,
                                             int members) {
  const bool takes_part = member < members;
  if (takes_part) hd_sort_registers(records);
#pragma unroll 1
  for (int width = 1;; width *= 2) {
    const int first = member & -2 * width;
    const int middle = min(first + width, members), end = min(first + 2 * width, members);
    if (takes_part) {
      const bool falls = member >= middle;
      Record *to = row + (falls ? (middle + end - member) * ITEMS - 1 : member * ITEMS);
#pragma unroll
      for (int i = 0; i < ITEMS; i++) hd_assign(to[falls ? -i : i], records[i]);
    }
    hd_team_sync<IS_IN_WARP>();
    if (width >= members) break;
    if (takes_part)
      hd_merge(records, row, first * ITEMS, middle * ITEMS, end * ITEMS, (member - first) * ITEMS);
    hd_team_sync<IS_IN_WARP>();
  }
}

// Sorts the block's `count` candidates, with padding after them up to `wanted`.
template <int THREADS, class Word, int WORDS, int ROOM>
__device__ __forceinline__ void hd_sort_candidates(Word (&candidates)[ROOM][WORDS], int count,
                                                   int wanted) {
  constexpr int ITEMS = ROOM / THREADS;
  Word records[ITEMS][WORDS];
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const int at = threadIdx.x * ITEMS + i;
    hd_fill(records[i], ~Word(0));
    if (at < count) hd_assign(records[i], candidates[at]);
  }
  __syncthreads();
  hd_sort_team<false>(records, candidates, threadIdx.x, (max(count, wanted) + ITEMS - 1) / ITEMS);
}

// Adds the block's records that precede `bound` to the candidates. Whenever there is no more room,
// it keeps only the least `wanted`, and the last of those becomes the bound.
template <int THREADS, class Record, int ITEMS, int ROOM>
__device__ __forceinline__ void hd_filter(const Record (&records)[ITEMS], Record &bound,
                                          Record (&candidates)[ROOM], int *count, int wanted) {
  unsigned waiting = ~0u;
  for (;;) {
    unsigned passing = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (hd_precedes(records[i], bound)) passing |= 1u << i;
    waiting &= passing;
    if (waiting) {
      int at = atomicAdd(count, __popc(waiting));
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (!(waiting >> i & 1) || at >= ROOM) continue;
        hd_assign(candidates[at++], records[i]);
        waiting ^= 1u << i;
      }
    }
    if (!__syncthreads_or(waiting != 0)) return;
    if (threadIdx.x == 0) *count = wanted;
    hd_sort_candidates<THREADS>(candidates, ROOM, wanted);
    hd_assign(bound, candidates[wanted - 1]);
  }
}

// If it `drops`, makes padding of the records that do not follow `last`.
template <class Word, int WORDS, int ITEMS>
__device__ __forceinline__ void hd_drop_up_to(Word (&records)[ITEMS][WORDS],
                                              const Word (&last)[WORDS], bool drops) {
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (drops && !hd_precedes(last, records[i])) hd_fill(records[i], ~Word(0));
}

// The steps that hd_scattered_tile() takes to reach all of so many tiles.
__device__ inline long long hd_scattered_steps(long long tiles) {
  return tiles > 1 ? 1ll << (64 - __clzll(tiles - 1)) : tiles;
}

// Counts with reversed bits, so that keys with a trend soon give a filter a tight bound.
__device__ inline long long hd_scattered_tile(long long step, long long steps) {
  return step ? (long long)(__brevll(step) >> (__clzll(steps) + 1)) : 0;
}

// The sum of the values in the lanes up to this one.
template <class Count> __device__ __forceinline__ Count hd_sum_lanes_so_far(Count value) {
#pragma unroll
  for (int bit = 0; bit < 5; bit++) value += hd_lane_below<32>(value, bit, Count(0));
  return value;
}

// The digit of the key that has this rank among those counted. The rank becomes that key's among
// those with its digit. All of a warp calls it.
template <class Count> __device__ inline int hd_find_digit(const Count *counts, Count *rank) {
  const int lane = threadIdx.x % 32;
  Count own[8], total = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) total += own[i] = counts[8 * lane + i];
  Count before = hd_sum_lanes_so_far(total) - total;
  const int holder = 31 - __clz(__ballot_sync(~0u, before <= *rank) | 1);
  int digit = 8 * lane;
  bool is_past = true;
#pragma unroll
  for (int i = 0; i < 7; i++) {
    is_past &= before + own[i] <= *rank;
    before += is_past ? own[i] : 0;
    digit += is_past;
  }
  *rank -= (Count)__shfl_sync(~0u, before, holder);
  return __shfl_sync(~0u, digit, holder);
}

// The sum of the values in the threads before this one, for the block's first 256.
template <class Count> __device__ inline Count hd_sum_digits_before(Count value, Count *warp_sums) {
  const int warp = threadIdx.x / 32;
  Count sum = hd_sum_lanes_so_far(value);
  if (threadIdx.x % 32 == 31 && warp < 8) warp_sums[warp] = sum;
  __syncthreads();
#pragma unroll
  for (int earlier = 0; earlier < 7; earlier++) sum += earlier < warp ? warp_sums[earlier] : 0;
  return sum - value;
}

// The lanes that have this one's digit. It is quicker than __match_any_sync.
__device__ __forceinline__ unsigned hd_lanes_with_digit(unsigned digit) {
  unsigned lanes = ~0u;
#pragma unroll
  for (int bit = 0; bit < 8; bit++) {
    unsigned own; // Left to itself, the compiler tests the bit twice, in six instructions.
    asm("and.b32 %0, %1, %2;" : "=r"(own) : "r"(digit), "r"(1u << bit));
    unsigned alike = __ballot_sync(~0u, own != 0);
    asm("{ .reg .pred p; setp.eq.u32 p, %1, 0; @p not.b32 %0, %0; }" : "+r"(alike) : "r"(own));
    lanes &= alike;
  }
  return lanes;
}

// Stores a block's records to `tile` in order of one digit, and otherwise as they were: by warp, item
// and lane. Each digit's offset then leads from a place in the tile to one among the keys of that
// digit, or for a row's first tile to one in the row. It returns the count of the thread's digit.
//
// The chain has a cleared word for each tile and digit. A tile first leaves its own count there,
// plus 1. Later it leaves, complemented, where its keys of that digit end in the row.
template <class Record, int ITEMS, int WARPS, class Count>
__device__ __forceinline__ int hd_order_by_digit(const Record (&records)[ITEMS], int shift,
                                                 Record *tile, int (&counters)[WARPS][256],
                                                 Count (&warp_sums)[2][8], Count *offsets,
                                                 const Count *row_counts, Count *link,
                                                 bool is_first) {
  const int thread = threadIdx.x, lane = thread % 32;
  int *own = counters[thread / 32];
#pragma unroll
  for (int i = 0; i < 8; i++) own[32 * i + lane] = 0;
  __syncwarp();
#pragma unroll
  for (int i = 0; i < ITEMS; i++) atomicAdd(&own[records[i][0] >> shift & 255], 1);
  __syncthreads();
  const bool has_digit = WARPS == 8 || thread < 256;
  int count = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) count += has_digit ? counters[warp][thread] : 0;
  Count base = 0;
  if (is_first) base = hd_sum_digits_before(has_digit ? row_counts[thread] : 0, warp_sums[1]);
  if (has_digit) *(volatile Count *)&link[thread] = is_first ? ~(base + count) : count + 1;
  int start = (int)hd_sum_digits_before((Count)count, warp_sums[0]);
  if (has_digit) {
    offsets[thread] = base - start;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
      const int of_warp = counters[warp][thread];
      counters[warp][thread] = start;
      start += of_warp;
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const unsigned digit = records[i][0] >> shift & 255, peers = hd_lanes_with_digit(digit);
    const int place = own[digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) own[digit] = place + 1;
    __syncwarp();
    hd_assign(tile[place], records[i]);
  }
  return count;
}

// Adds to each digit's offset the keys that precede the tile's in the sorted row. Tiles are numbered
// by ticket, so those that it waits for are running.
template <class Count>
__device__ __forceinline__ void hd_look_back(Count *link, int tile, int count, Count *offsets) {
  constexpr int AT_ONCE = 4;
  if (tile > 0 && threadIdx.x < 256) {
    volatile Count *own = link + threadIdx.x, *earlier = own;
    Count before = 0;
    while (tile > 0) {
      Count words[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) words[i] = i < tile ? earlier[-256 * (i + 1)] : 0;
      bool goes_on = true;
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        goes_on &= words[i] != 0 && tile > 0;
        if (!goes_on) continue;
        before += words[i] < 0 ? ~words[i] : words[i] - 1;
        tile = words[i] < 0 ? 0 : tile - 1;
        earlier -= 256;
      }
    }
    *own = ~(before + count);
    offsets[threadIdx.x] += before;
  }
  __syncthreads();
}
