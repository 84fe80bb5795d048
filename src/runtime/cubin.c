// A cache entry holds NVRTC's output as it lies in memory, followed by the length of the code.
#include "runtime/cubin.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// ---- The pool ----

hier_status cubin_with_key(CubinPool *pool, CacheKey key, Cubin **cubin) {
  for (*cubin = pool->first; *cubin; *cubin = (*cubin)->next)
    if (memcmp(&(*cubin)->key, &key, sizeof key) == 0) return HIER_OK;
  *cubin = malloc(sizeof **cubin);
  if (!*cubin) return FAIL_OUT_OF_MEMORY();
  **cubin = (Cubin){pool->first, key, .lock = PTHREAD_MUTEX_INITIALIZER};
  pool->first = *cubin;
  return HIER_OK;
}

hier_status cubin_for_request(CubinPool *pool, const NvrtcRequest *request, Cubin **cubin) {
  int settings[] = {request->sm, request->needs_arch_features, request->wants_ptx,
                    request->has_lines};
  CacheKey key = cache_key_add((CacheKey){0}, settings, sizeof settings);
  TRY(cubin_with_key(pool, cache_key_add(key, request->text, strlen(request->text)), cubin));
  if ((*cubin)->is_built || (*cubin)->request.text) return HIER_OK;
  (*cubin)->request = *request;
  (*cubin)->request.text = strdup(request->text);
  return (*cubin)->request.text ? HIER_OK : FAIL_OUT_OF_MEMORY();
}

void cubin_pool_free(CubinPool *pool) {
  while (pool->first) {
    Cubin *cubin = pool->first;
    pool->first = cubin->next;
    free((void *)cubin->request.text);
    free(cubin->output.code);
    free(cubin);
  }
}

// ---- Building ----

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

bool cubin_load(Cubin *cubin, const Nvrtc *nvrtc, const Cache *cache) {
  cubin->is_built = load(&cubin->output, cache, add_compiler(cubin->key, nvrtc));
  return cubin->is_built;
}

hier_status cubin_compile(Cubin *cubin, Nvrtc *nvrtc, const Cache *cache) {
  TRY(nvrtc_compile(nvrtc, &cubin->request, &cubin->output));
  store(&cubin->output, cache, add_compiler(cubin->key, nvrtc));
  cubin->is_built = true;
  return HIER_OK;
}

// ---- ptxas's report ----

static int number_before(const char *report, const char *words) {
  const char *digits = strstr(report, words);
  if (!digits) return 0;
  while (digits > report && isdigit((unsigned char)digits[-1])) digits--;
  return (int)strtol(digits, NULL, 10);
}

// The kernel comes before any function that it calls:
//   Compiling entry function 'NAME' for 'sm_90'
//       0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
//   Used 32 registers, ...
bool cubin_find_usage(const Cubin *cubin, CubinUsage *usage) {
  const char *report = strstr(cubin->output.log, "Compiling entry function");
  if (!report) return false;
  *usage = (CubinUsage){
      .registers = number_before(report, " registers"),
      .spill_store_bytes = number_before(report, " bytes spill stores"),
  };
  return usage->registers > 0;
}
