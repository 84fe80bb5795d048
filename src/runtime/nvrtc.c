// Finds, loads and runs NVRTC. Like the driver it belongs to the process, and is never unloaded.
// The search is our own, by file name, since the toolkit's folder is seldom on the loader's path;
// the loader's own search comes last.
#include "runtime/nvrtc.h"

#ifdef HIER_HAVE_CUDA
#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/list.h"
#include "runtime/library.h"

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };

// NVRTC recurses deeply on long expressions, and the caller's thread may have little stack.
enum { COMPILER_STACK_BYTES = 256 << 20 };

// A log is shown only when hierc has a bug, and its beginning is what matters then.
enum { LONGEST_LOG_SHOWN = 4000 };

#define NVRTC_FUNCTIONS(X)                                                                         \
  X(Version)                                                                                       \
  X(GetErrorString)                                                                                \
  X(CreateProgram)                                                                                 \
  X(CompileProgram)                                                                                \
  X(DestroyProgram)                                                                                \
  X(GetProgramLogSize)                                                                             \
  X(GetProgramLog)                                                                                 \
  X(GetCUBINSize)                                                                                  \
  X(GetCUBIN)                                                                                      \
  X(GetPTXSize)                                                                                    \
  X(GetPTX)

// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is declared here.
#define NVRTC_MEMBER(member) __typeof__(nvrtc##member) *member;
#define NVRTC_SYMBOL(member) {"nvrtc" #member, offsetof(Nvrtc, member)},

struct Nvrtc {
  NVRTC_FUNCTIONS(NVRTC_MEMBER)
  char path[LIBRARY_PATH_BYTES]; // empty until it is found
  char identity[LIBRARY_PATH_BYTES + 256];
  int version; // 0 until it is loaded
};

static const LibrarySymbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)};

static const struct {
  const char *text;
  int since;
} options[] = {
    {"--std=c++17", 0},
    {"--ptxas-options=-v", 0},
    {"--minimal", 12040},              // skips declarations that kernels never use
    {"--modify-stack-limit=false", 0}, // the limit is the caller's
    {"--no-cache", 12090},             // its own cache starts the driver and loses the log
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Nvrtc by_newest_major[NEWEST_MAJOR - OLDEST_MAJOR + 1];

// ---- Finding ----

static bool take_file(Nvrtc *nvrtc, const char *path) {
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode)) return false;
  (void)snprintf(nvrtc->path, sizeof nvrtc->path, "%s", path);
  size_t used = (size_t)snprintf(nvrtc->identity, sizeof nvrtc->identity, "%s %lld %lld.%ld",
                                 nvrtc->path, (long long)file.st_size,
                                 (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  for (int i = 0; i < COUNT_OF(options); i++)
    used += (size_t)snprintf(nvrtc->identity + used, sizeof nvrtc->identity - used, " %s",
                             options[i].text);
  return true;
}

static bool take_from_loader(Nvrtc *nvrtc, const char *name) {
  char path[LIBRARY_PATH_BYTES];
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (!library) return false;
  library_find_path(library, path);
  return take_file(nvrtc, path);
}

// `folders` is a list parted by colons, or null.
static bool take_from_folders(Nvrtc *nvrtc, const char *folders, const char *below,
                              const char *name) {
  while (folders && *folders) {
    char path[LIBRARY_PATH_BYTES];
    int length = (int)strcspn(folders, ":");
    int written = snprintf(path, sizeof path, "%.*s%s/%s", length, folders, below, name);
    if (length && written < (int)sizeof path && take_file(nvrtc, path)) return true;
    folders += length + (folders[length] == ':');
  }
  return false;
}

static bool take_major(Nvrtc *nvrtc, int major) {
  char name[32];
  (void)snprintf(name, sizeof name, "libnvrtc.so.%d", major);
  if (take_from_folders(nvrtc, library_setting("LD_LIBRARY_PATH"), "", name)) return true;
  const char *roots[] = {library_setting("CUDA_HOME"), library_setting("CUDA_PATH"),
                         "/usr/local/cuda:/opt/cuda", library_setting("CONDA_PREFIX"), "/usr"};
  const char *below[] = {"/lib64", "/lib", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu"};
  for (int i = 0; i < COUNT_OF(roots); i++)
    for (int j = 0; j < COUNT_OF(below); j++)
      if (take_from_folders(nvrtc, roots[i], below[j], name)) return true;
  return take_from_loader(nvrtc, name);
}

static hier_status search(Nvrtc *nvrtc, int newest_major) {
  const char *chosen = library_setting("HIER_NVRTC");
  if (chosen) {
    if (strchr(chosen, '/') ? take_file(nvrtc, chosen) : take_from_loader(nvrtc, chosen))
      return HIER_OK;
    return FAIL(HIER_ERROR_NO_GPU, "HIER_NVRTC names %s, but there is no such NVRTC library",
                chosen);
  }
  for (int major = newest_major; major >= OLDEST_MAJOR; major--)
    if (take_major(nvrtc, major)) return HIER_OK;
  return FAIL(HIER_ERROR_NO_GPU,
              "NVRTC, which compiles code for the GPU, was not found; install CUDA Toolkit %d, or "
              "set HIER_NVRTC to the path of libnvrtc.so.%d",
              newest_major, newest_major);
}

hier_status nvrtc_find(int driver_version, Nvrtc **nvrtc) {
  int major = driver_version / 1000;
  if (major < OLDEST_MAJOR || major > NEWEST_MAJOR) major = NEWEST_MAJOR;
  *nvrtc = &by_newest_major[major - OLDEST_MAJOR];
  pthread_mutex_lock(&lock);
  hier_status status = (*nvrtc)->path[0] ? HIER_OK : search(*nvrtc, major);
  pthread_mutex_unlock(&lock);
  return status;
}

const char *nvrtc_identity(const Nvrtc *nvrtc) { return nvrtc->identity; }

// ---- Loading ----

// NVRTC asks the loader for its built-ins by name, and the loader does not look beside NVRTC. It
// does find a library that is already open.
static void open_builtins(const Nvrtc *nvrtc, int major, int minor) {
  char path[LIBRARY_PATH_BYTES + 64];
  const char *slash = strrchr(nvrtc->path, '/');
  if (!slash) return;
  (void)snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - nvrtc->path),
                 nvrtc->path, major, minor);
  (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static hier_status open_library(Nvrtc *nvrtc) {
  int major = 0, minor = 0;
  void *library = dlopen(nvrtc->path, RTLD_LAZY | RTLD_LOCAL);
  if (!library) return FAIL(HIER_ERROR_NO_GPU, "NVRTC could not be loaded (%s)", dlerror());
  if (library_bind(library, symbols, COUNT_OF(symbols), nvrtc) ||
      nvrtc->Version(&major, &minor) != NVRTC_SUCCESS || major < OLDEST_MAJOR)
    return FAIL(HIER_ERROR_NO_GPU, "%s is not the NVRTC of CUDA 12 or later; set HIER_NVRTC to one",
                nvrtc->path);
  open_builtins(nvrtc, major, minor);
  nvrtc->version = 1000 * major + 10 * minor;
  return HIER_OK;
}

static hier_status load(Nvrtc *nvrtc) {
  pthread_mutex_lock(&lock);
  hier_status status = nvrtc->version ? HIER_OK : open_library(nvrtc);
  pthread_mutex_unlock(&lock);
  return status;
}

hier_status nvrtc_version(Nvrtc *nvrtc, int *version, const char **path) {
  TRY(load(nvrtc));
  if (version) *version = nvrtc->version;
  if (path) *path = nvrtc->path;
  return HIER_OK;
}

// ---- Compiling ----

typedef struct {
  const Nvrtc *nvrtc;
  const NvrtcRequest *request;
  nvrtcProgram program;
  nvrtcResult result;
} Compilation;

static void *compile(void *context) {
  Compilation *compilation = context;
  const NvrtcRequest *request = compilation->request;
  char arch[32];
  (void)snprintf(arch, sizeof arch, "-arch=sm_%d%s", request->sm,
                 request->needs_arch_features ? "a" : "");
  const char *given[COUNT_OF(options) + 2] = {arch, "--generate-line-info"};
  int count = 1 + request->has_lines;
  for (int i = 0; i < COUNT_OF(options); i++)
    if (compilation->nvrtc->version >= options[i].since) given[count++] = options[i].text;
  compilation->result = compilation->nvrtc->CompileProgram(compilation->program, count, given);
  return NULL;
}

static void compile_on_large_stack(Compilation *compilation) {
  pthread_attr_t attributes;
  pthread_t thread;
  bool is_started = false;
  if (pthread_attr_init(&attributes) == 0) {
    is_started = pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES) == 0 &&
                 pthread_create(&thread, &attributes, compile, compilation) == 0;
    pthread_attr_destroy(&attributes);
  }
  if (is_started)
    pthread_join(thread, NULL);
  else
    compile(compilation);
}

static hier_status check(const Nvrtc *nvrtc, nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return HIER_OK;
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) return FAIL_OUT_OF_MEMORY();
  return FAIL(HIER_ERROR_DEVICE, "NVRTC failed: %s", nvrtc->GetErrorString(result));
}

// After a failed compilation there is only the log.
static hier_status collect(const Compilation *compilation, NvrtcOutput *output) {
  const Nvrtc *nvrtc = compilation->nvrtc;
  nvrtcProgram program = compilation->program;
  bool is_ptx = compilation->request->wants_ptx;
  size_t code_bytes = 0, log_bytes = 0;
  if (compilation->result == NVRTC_SUCCESS)
    TRY(check(nvrtc, (is_ptx ? nvrtc->GetPTXSize : nvrtc->GetCUBINSize)(program, &code_bytes)));
  TRY(check(nvrtc, nvrtc->GetProgramLogSize(program, &log_bytes)));
  char *code = calloc(1, code_bytes + log_bytes + 1);
  if (!code) return FAIL_OUT_OF_MEMORY();
  *output = (NvrtcOutput){.code = code, .code_bytes = code_bytes, .log = code + code_bytes};
  if (code_bytes) TRY(check(nvrtc, (is_ptx ? nvrtc->GetPTX : nvrtc->GetCUBIN)(program, code)));
  return check(nvrtc, nvrtc->GetProgramLog(program, code + code_bytes));
}

static hier_status judge(const Compilation *compilation, const char *log) {
  const Nvrtc *nvrtc = compilation->nvrtc;
  int major = nvrtc->version / 1000, minor = nvrtc->version % 1000 / 10;
  if (compilation->result == NVRTC_ERROR_INVALID_OPTION)
    return FAIL(HIER_ERROR_NO_GPU,
                "NVRTC %d.%d cannot compile for sm_%d; install a CUDA Toolkit that supports that "
                "GPU, or set HIER_NVRTC to its libnvrtc",
                major, minor, compilation->request->sm);
  if (compilation->result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    return FAIL(HIER_ERROR_NO_GPU, "NVRTC needs libnvrtc-builtins.so.%d.%d; install it beside %s",
                major, minor, nvrtc->path);
  if (nvrtc->version < 12010 && strstr(log, "Formal parameter space overflowed"))
    return FAIL(HIER_ERROR_NO_GPU, "a launch has more than the 4 KiB of parameters that NVRTC 12.0 "
                                   "allows; install a later CUDA Toolkit");
  if (compilation->result == NVRTC_ERROR_COMPILATION)
    return FAIL(HIER_ERROR_DEVICE,
                "NVRTC %d.%d refused the generated code, which is a bug in hierc:\n%.*s", major,
                minor, LONGEST_LOG_SHOWN, log);
  return check(nvrtc, compilation->result);
}

hier_status nvrtc_compile(Nvrtc *nvrtc, const NvrtcRequest *request, NvrtcOutput *output) {
  Compilation compilation = {.nvrtc = nvrtc, .request = request};
  *output = (NvrtcOutput){0};
  TRY(load(nvrtc));
  TRY(check(nvrtc, nvrtc->CreateProgram(&compilation.program, request->text, "kernels.cu", 0, NULL,
                                        NULL)));
  compile_on_large_stack(&compilation);
  hier_status status = collect(&compilation, output);
  nvrtc->DestroyProgram(&compilation.program);
  if (status == HIER_OK) status = judge(&compilation, output->log);
  if (status != HIER_OK) {
    free(output->code);
    *output = (NvrtcOutput){0};
  }
  return status;
}

#endif
