// NVRTC, which turns CUDA text into machine code. Finding it and loading it are separate steps,
// because loading takes tens of milliseconds and the disk cache needs only to know which it is.
#ifndef RUNTIME_NVRTC_H
#define RUNTIME_NVRTC_H

#include "runtime/failure.h"

typedef struct Nvrtc Nvrtc;

// Finds the newest NVRTC whose code a driver of `driver_version` can run; 0 allows any.
hier_status nvrtc_find(int driver_version, Nvrtc **nvrtc);

// A string that changes whenever the library's file or the options that it is given do.
const char *nvrtc_identity(const Nvrtc *nvrtc);

hier_status nvrtc_version(Nvrtc *nvrtc, int *version, const char **path);

typedef struct {
  const char *text;
  int sm;
  bool needs_arch_features; // as in sm_90a
  bool wants_ptx;           // instead of a cubin
  bool has_lines;           // for profilers
} NvrtcRequest;

// One allocation: the code, then the terminated log, which holds ptxas's report. Free `code`.
typedef struct {
  char *code;
  size_t code_bytes;
  const char *log;
} NvrtcOutput;

hier_status nvrtc_compile(Nvrtc *nvrtc, const NvrtcRequest *request, NvrtcOutput *output);

#endif
