// Compiles CUDA text with the host's C++ compiler: preprocess, fuse, translate, compile. Results
// are cached under a hash of everything that went into them, beside their source, so that a
// sanitizer's report names a file and line that can be looked at.
#include "compile.hpp"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <spawn.h>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace {

constexpr const char *SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow";

Words operator+(Words a, const Words &b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Where libemulator.so and its include/ are.
std::string home() {
  Dl_info library;
  dladdr(reinterpret_cast<void *>(home), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}

void write_file(const std::string &path, const std::string &text) { std::ofstream(path) << text; }

// The sanitizer that is preloaded here would only slow the compiler down.
std::vector<char *> environment_for_compiler() {
  std::vector<char *> kept;
  for (char **entry = environ; *entry; entry++)
    if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0) kept.push_back(*entry);
  kept.push_back(nullptr);
  return kept;
}

// Runs the compiler, and leaves what it prints in `output`.
bool run_compiler(const Words &arguments, std::string &output) {
  std::vector<char *> words = {const_cast<char *>(EMULATOR_CXX)};
  for (const std::string &word : arguments) words.push_back(const_cast<char *>(word.c_str()));
  words.push_back(nullptr);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(),
                                 environment_for_compiler().data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  output = error ? "cannot run " EMULATOR_CXX : "";
  char buffer[1 << 14];
  for (ssize_t count; (count = read(ends[0], buffer, sizeof buffer)) > 0;)
    output.append(buffer, count);
  close(ends[0]);
  int status = 1;
  return !error && waitpid(child, &status, 0) == child && status == 0;
}

Words preprocessor_flags(const CompileJob &job) {
  std::string arch = "75";
  Words flags = {"-E", "-w", "-xc++", "-std=c++17", "-D__CUDACC__"};
  for (const std::string &option : job.options) {
    if (option.rfind("-D", 0) == 0 || option.rfind("-I", 0) == 0)
      flags.push_back(option);
    else if (option.find("arch") != std::string::npos)
      arch = option.substr(option.rfind('_') + 1);
  }
  const std::string sm = std::to_string(std::stoi(arch));
  if (arch.back() == 'a') flags.push_back("-D__CUDA_ARCH_FEAT_SM" + sm + "_ALL");
  return flags + Words{"-D__CUDA_ARCH__=" + sm + "0"} +
         (job.has_host_code ? Words{"-idirafter", EMULATOR_CUDA_INCLUDE}
                            : Words{"-nostdinc", "-D__CUDACC_RTC__"});
}

// -Og compiles sanitized code several times faster than -O1, and runs it nearly as fast.
Words compiler_flags(const CompileJob &job) {
  Words flags = {"-xc++",
                 "-std=c++17",
                 "-w",
                 "-pipe",
                 "-fPIC",
                 "-fvisibility-inlines-hidden",
                 "-fno-gnu-unique",
                 "-fno-exceptions",
                 "-fno-rtti",
                 "-fno-strict-aliasing",
                 "-fno-math-errno",
                 "-ffp-contract=off",
                 "-fno-stack-protector",
                 "-Wno-narrowing",
                 "-Wno-psabi",
                 "-Wfatal-errors",
                 "-g1"};
  if (__builtin_cpu_supports("fma")) flags.push_back("-mfma");
#if __GNUC__ >= 12
  flags.push_back("-ftrivial-auto-var-init=pattern");
#endif
  return flags + (job.has_host_code ? Words{"-c"} : Words{"-shared", "-Wl,-Bsymbolic"}) +
         (job.is_sanitized
              ? Words{"-Og", SANITIZERS, "-fno-sanitize=shift-base,pointer-overflow,object-size",
                      "-fno-sanitize-recover=all", "-fno-sanitize-address-use-after-scope",
                      "--param=asan-use-after-return=0"}
              : Words{"-O1"});
}

Words link_flags() { return {"-fuse-ld=" EMULATOR_LINKER, "-xnone", home() + "/libemulator.so"}; }

std::string cache_key(const CompileJob &job) {
  std::string all = read_file(home() + "/version") + job.source;
  for (const std::string &flag : preprocessor_flags(job) + compiler_flags(job)) all += '\0' + flag;
  return std::to_string(XXH3_64bits(all.data(), all.size()));
}

std::string cache_folder() {
  const char *chosen = getenv("HIER_EMULATOR_CACHE");
  const std::string folder = chosen ? chosen : home() + "/cache";
  std::error_code ignored; // the compiler will say that it cannot write there
  std::filesystem::create_directories(folder, ignored);
  return folder;
}

bool compile_file(const CompileJob &job, const std::string &source, const std::string &output,
                  std::string &log) {
  const std::string include = home() + "/include", translated = output + ".cpp";
  const Words runtime = {"-I", include, "-include", include + "/cuda_runtime.h"};
  const Words reading = preprocessor_flags(job) + (job.has_host_code ? runtime : Words{});
  if (!run_compiler(reading + Words{source}, log)) return false;
  write_file(translated, translate_cuda(fuse_multiply_adds(log)));
  const Words files = {"-include", include + "/prelude.hpp", translated, "-o", output};
  const bool succeeded =
      run_compiler(compiler_flags(job) + files + (job.has_host_code ? Words{} : link_flags()), log);
  unlink(translated.c_str());
  return succeeded;
}

} // namespace

std::string read_file(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string compile_cuda(const CompileJob &job, std::string &log) {
  const std::string stem = cache_folder() + "/" + cache_key(job), source = stem + ".cu";
  std::string result = stem + (job.has_host_code ? ".o" : ".so");
  if (access(result.c_str(), R_OK) == 0) return result;
  // Files are published by renaming, because other processes may be making the same ones.
  const std::string temporary = stem + "." + std::to_string(gettid());
  write_file(temporary, job.source);
  rename(temporary.c_str(), source.c_str());
  if (!compile_file(job, source, temporary, log)) return "";
  rename(temporary.c_str(), result.c_str());
  return result;
}

bool compile_host_code(const Words &arguments, std::string &log) {
  return run_compiler(arguments + Words{SANITIZERS, "-pipe", "-I", home() + "/include"}, log);
}

bool link_program(const Words &arguments, std::string &log) {
  return compile_host_code(arguments + link_flags() + Words{"-Wl,-rpath," + home()}, log);
}
