// A stand-in for NVRTC. Its "cubin" is a shared library of host code, which only the emulated
// driver can load.
#include "compile.hpp"
#include "device.hpp"

#include <cstring>
#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

struct _nvrtcProgram {
  std::string source, log, image;
};

static constexpr char NO_PTX[] = "// The emulated device makes no PTX.\n";

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = CUDA_VERSION / 1000;
  *minor = CUDA_VERSION / 10 % 100;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION"
                                           : "NVRTC_ERROR_OUT_OF_MEMORY";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int,
                               const char *const *, const char *const *) {
  const Lock lock;
  if (count_call(__func__)) return NVRTC_ERROR_OUT_OF_MEMORY;
  *program = new _nvrtcProgram{source, "", ""};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  if (const Lock lock; count_call(__func__)) return NVRTC_ERROR_OUT_OF_MEMORY;
  const HiddenFromThreadSanitizer hidden;
  const CompileJob job = {program->source, Words(options, options + count), false,
                          has_address_sanitizer()};
  const std::string path = compile_cuda(job, program->log);
  if (path.empty()) return NVRTC_ERROR_COMPILATION;
  program->image = read_file(path);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) {
  program->image.copy(image, program->image.size());
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t *size) {
  *size = sizeof NO_PTX;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram, char *text) {
  memcpy(text, NO_PTX, sizeof NO_PTX);
  return NVRTC_SUCCESS;
}
