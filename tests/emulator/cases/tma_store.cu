// TMA stores a box of 64 columns into the first 36 of each row. The last 16-byte piece that it
// touches is written whole, which destroys columns 36 to 39.
// -DKEEPS_DATA_BESIDE_THE_ROW: wrong result at 36
#include "tensor_map.cuh"

__global__ void store(const __grid_constant__ CUtensorMap map) {
  __shared__ __align__(1024) unsigned short box[64 * 64];
  for (unsigned short &element : box) element = 1;
  asm volatile("fence.proxy.async.shared::cta;"
               "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
               "cp.async.bulk.commit_group;"
               "cp.async.bulk.wait_group 0;" ::"l"(&map),
               "r"(shared_address(box))
               : "memory");
}

__global__ void fill_beside(unsigned short *rows) { rows[blockIdx.x * 64 + 36 + threadIdx.x] = 7; }

int main() {
  unsigned short *rows = upload<unsigned short>(64 * 64, [](int) { return 7; });
  store<<<1, 1>>>(describe(rows, 36, 60));
#ifndef KEEPS_DATA_BESIDE_THE_ROW
  fill_beside<<<60, 4>>>(rows);
#endif
  expect(rows, 64 * 64, [](int i) { return i / 64 < 60 && i % 64 < 36 ? 1 : 7; });
}
