// What a test can ask of the emulated driver, beyond CUDA's own calls. Find these with dlsym in the
// library that HIER_CUDA_DRIVER names.
#ifndef EMULATOR_H
#define EMULATOR_H

#ifdef __cplusplus
extern "C" {
#endif

// Makes the nth call from now fail for lack of memory, counting from 1; 0 makes none fail. Calls
// that only release something never fail. Returns how many calls the last request still had to go,
// so 0 means that it took effect.
long emulator_fail_call(long nth);

// How often a function has been called, such as "cuMemAlloc" or "nvrtcCompileProgram".
long emulator_call_count(const char *name);

// How many allocations, modules, streams, events and graphs have been made and not released.
long emulator_live_objects(void);

// A CUcontext like a green one: it shares GPU 0's memory and code, but its streams hold clusters of
// no more than this many blocks, from 1 to 16.
void *emulator_partition(int cluster_limit);

#ifdef __cplusplus
}
#endif

#endif
