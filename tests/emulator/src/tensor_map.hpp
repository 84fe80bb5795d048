// What the emulated driver puts in a CUtensorMap, for the emulated TMA unit to read.
#ifndef EMULATOR_TENSOR_MAP_HPP
#define EMULATOR_TENSOR_MAP_HPP

#include <cstdint>

struct TensorMap {
  static constexpr uint32_t MAGIC = 0x746d6170;
  static constexpr unsigned MAX_RANK = 5;

  char *base;
  uint64_t dims[MAX_RANK], strides[MAX_RANK]; // innermost first; strides in bytes
  uint16_t box[MAX_RANK];                     // the elements that a copy takes
  uint8_t steps[MAX_RANK];                    // and how far apart they are
  uint16_t rank, element_bytes;
  uint16_t swizzle_bytes; // 16 for none
  bool rounds_to_tf32;
  uint32_t magic;
};

// Where a swizzle of 32, 64 or 128 bytes puts a shared address. One of 16 leaves it alone.
constexpr unsigned swizzled(unsigned address, unsigned swizzle_bytes) {
  return address ^ (address >> 3 & (swizzle_bytes - 16));
}

#endif
