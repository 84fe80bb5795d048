// One warp multiplies A[16, 16] by B[16, 8] with cp.async, ldmatrix and mma.
// -DNO_WAIT: wrong result
// -DNO_WARP_BARRIER: wrong result
#include "check.cuh"

__global__ void product(const unsigned short *operands, float *c) {
  __shared__ __align__(16) unsigned short a[16][16], b[16][8];
  const int lane = threadIdx.x;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(a) + 16 * lane),
               "l"(operands + 8 * lane));
  // B's last row is filled with zeros.
  if (lane < 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(b[lane])),
                 "l"(operands + 256 + 8 * lane), "r"(lane < 15 ? 16 : 0));
  asm volatile("cp.async.commit_group;");
#ifndef NO_WAIT
  asm volatile("cp.async.wait_group %0;" ::"n"(0) : "memory");
#endif
#ifndef NO_WARP_BARRIER
  __syncwarp();
#endif
  c[128 + lane] = a[15 - lane / 2][0];

  unsigned x[4], y[2];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(shared_address(&a[lane % 16][lane / 16 * 8])));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(y[0]), "=r"(y[1])
               : "r"(shared_address(b[lane % 16])));
  float d[4] = {};
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int i = 0; i < 4; i++) c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
}

int main() {
  float *c = allocate<float>(160);
  product<<<1, 32>>>(upload<unsigned short>(384, small_bf16), c);
  expect(c, 160, [](int i) {
    if (i >= 128) return int(small_bf16((15 - (i - 128) / 2) * 16));
    int sum = 0;
    for (int k = 0; k < 15; k++) sum += small(i / 8 * 16 + k) * small(256 + k * 8 + i % 8);
    return sum;
  });
}
