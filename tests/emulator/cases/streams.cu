// One stream doubles a number in mapped host memory, and a graph on another then adds one, twice.
// -DNO_WAIT_BETWEEN_STREAMS: wrong result
// -DNO_WAIT_ON_HOST: wrong result
// -DALLOCATES_IN_CAPTURE: the capture was spoiled
#include "check.cuh"
#include <cuda.h>

__global__ void step(int *number, int factor, int term) { *number = *number * factor + term; }

int main() {
  cudaFree(nullptr); // makes a context current
  int *number;
  CUstream first, second;
  CUevent doubled;
  CUgraph graph;
  CUgraphExec add_one;
  cuMemHostAlloc(reinterpret_cast<void **>(&number), sizeof *number, CU_MEMHOSTALLOC_DEVICEMAP);
  cuStreamCreate(&first, CU_STREAM_NON_BLOCKING);
  cuStreamCreate(&second, CU_STREAM_NON_BLOCKING);
  cuEventCreate(&doubled, 0);

  cuStreamBeginCapture(second, CU_STREAM_CAPTURE_MODE_GLOBAL);
  step<<<1, 1, 0, second>>>(number, 1, 1);
#ifdef ALLOCATES_IN_CAPTURE
  CUdeviceptr more;
  cuMemAlloc(&more, 1);
#endif
  require(!cuStreamEndCapture(second, &graph), "the capture was spoiled");
  cuGraphInstantiateWithFlags(&add_one, graph, 0);

  *number = 10;
  step<<<1, 1, 0, first>>>(number, 2, 0);
  cuEventRecord(doubled, first);
#ifndef NO_WAIT_BETWEEN_STREAMS
  cuStreamWaitEvent(second, doubled, 0);
#endif
  cuGraphLaunch(add_one, second);
  cuGraphLaunch(add_one, second);
#ifndef NO_WAIT_ON_HOST
  cuStreamSynchronize(second);
#endif
  require(*number == 22, "wrong result");
}
