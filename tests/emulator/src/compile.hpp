// From CUDA text to host code.
#ifndef EMULATOR_COMPILE_HPP
#define EMULATOR_COMPILE_HPP

#include <string>
#include <vector>

using Words = std::vector<std::string>;

struct CompileJob {
  std::string source;
  Words options;      // of which -arch, -D and -I matter
  bool has_host_code; // so it gives an object file, not a shared library
  bool is_sanitized;
};

// Returns the path of the result, in the cache. On failure it returns "" and the compiler's `log`.
std::string compile_cuda(const CompileJob &job, std::string &log);
// Runs the compiler on code that has no CUDA in it, with the sanitizers.
bool compile_host_code(const Words &arguments, std::string &log);
// Links object files and libraries, as nvcc would, into a sanitized program.
bool link_program(const Words &arguments, std::string &log);

std::string read_file(const std::string &path);

// Makes device code fuse its multiplies and adds, keeping every line where it was.
std::string fuse_multiply_adds(const std::string &text);
// Rewrites what is not C++ in preprocessed CUDA, keeping every line where it was.
std::string translate_cuda(const std::string &text);

#endif
