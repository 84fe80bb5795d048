// A cache entry holds NVRTC's output as it lies in memory, followed by the length of the code.
#include "runtime/binary.h"

#include <ctype.h>
#include <stdlib.h>

CacheKey binary_key(const NvrtcRequest *request) {
  int settings[] = {request->sm, request->needs_arch_features, request->wants_ptx};
  CacheKey key = cache_key_add((CacheKey){0}, settings, sizeof settings);
  return cache_key_add(key, request->text, strlen(request->text));
}

static CacheKey add_compiler(CacheKey key, const Nvrtc *nvrtc) {
  const char *identity = nvrtc_identity(nvrtc);
  return cache_key_add(key, identity, strlen(identity));
}

static bool load(NvrtcOutput *output, const Cache *cache, CacheKey key) {
  size_t length = 0;
  uint64_t code_bytes = 0;
  char *bytes = cache_load(cache, key, &length);
  if (bytes && length > sizeof code_bytes) {
    length -= sizeof code_bytes;
    memcpy(&code_bytes, bytes + length, sizeof code_bytes);
    if (code_bytes < length && bytes[length - 1] == '\0') {
      *output = (NvrtcOutput){.code = bytes, .code_bytes = code_bytes, .log = bytes + code_bytes};
      return true;
    }
  }
  free(bytes);
  return false;
}

static void store(const NvrtcOutput *output, const Cache *cache, CacheKey key) {
  uint64_t code_bytes = output->code_bytes;
  size_t length = code_bytes + strlen(output->log) + 1;
  char *bytes = cache->folder ? malloc(length + sizeof code_bytes) : NULL;
  if (!bytes) return;
  memcpy(bytes, output->code, length);
  memcpy(bytes + length, &code_bytes, sizeof code_bytes);
  cache_store(cache, key, bytes, length + sizeof code_bytes);
  free(bytes);
}

hier_status binary_build(Binary *binary, const NvrtcRequest *request, const Cache *cache,
                         int driver_version) {
  Nvrtc *nvrtc = NULL;
  TRY(nvrtc_find(driver_version, &nvrtc));
  CacheKey key = add_compiler(binary_key(request), nvrtc);
  binary->is_from_cache = load(&binary->output, cache, key);
  if (binary->is_from_cache) return HIER_OK;
  TRY(nvrtc_compile(nvrtc, request, &binary->output));
  store(&binary->output, cache, key);
  return HIER_OK;
}

bool binary_load(Binary *binary, CacheKey key, const Cache *cache, int driver_version) {
  Nvrtc *nvrtc = NULL;
  binary->is_from_cache = nvrtc_find(driver_version, &nvrtc) == HIER_OK &&
                          load(&binary->output, cache, add_compiler(key, nvrtc));
  return binary->is_from_cache;
}

void binary_free(Binary *binary) {
  free(binary->output.code);
  *binary = (Binary){0};
}

// ptxas reports each kernel as:
//   Function properties for NAME
//       0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
//   Used 32 registers, ...
static const char *find_report(const char *log, const char *kernel) {
  const char *heading = "Function properties for ";
  size_t length = strlen(kernel);
  for (const char *at = strstr(log, heading); at; at = strstr(at, heading)) {
    at += strlen(heading);
    if (strncmp(at, kernel, length) == 0 && isspace((unsigned char)at[length])) return at + length;
  }
  return NULL;
}

static int number_before(const char *report, const char *words) {
  const char *digits = strstr(report, words);
  if (!digits) return 0;
  while (digits > report && isdigit((unsigned char)digits[-1])) digits--;
  return (int)strtol(digits, NULL, 10);
}

bool binary_find_usage(const Binary *binary, const char *kernel, BinaryUsage *usage) {
  const char *report = find_report(binary->output.log, kernel);
  if (!report) return false;
  *usage = (BinaryUsage){
      .registers = number_before(report, " registers"),
      .spill_store_bytes = number_before(report, " bytes spill stores"),
  };
  return usage->registers > 0;
}
