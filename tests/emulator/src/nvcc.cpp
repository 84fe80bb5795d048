// A stand-in for nvcc: `nvcc [-arch=sm_90] [-c] FILE... -o OUTPUT`. It builds .cu and .c files into
// a sanitized program that runs on the emulated device, or with -c one file into an object.
#include "compile.hpp"

#include <cstdio>
#include <filesystem>
#include <fstream>

static bool build(const Words &words, std::string &log) {
  Words options, files;
  std::string output = "a.out";
  bool links = true;
  for (size_t i = 0; i < words.size(); i++) {
    if (words[i] == "-o" && i + 1 < words.size())
      output = words[++i];
    else if (words[i] == "-gencode" && i + 1 < words.size())
      options.push_back(words[++i]);
    else if (words[i] == "-c")
      links = false;
    else
      (words[i][0] == '-' ? options : files).push_back(words[i]);
  }
  if (!links && files.size() == 1 && std::filesystem::path(files[0]).extension() == ".c")
    return compile_host_code({"-c", "-xc", files[0], "-o", output}, log);
  Words link = {"-o", output};
  for (const std::string &file : files) {
    const std::filesystem::path extension = std::filesystem::path(file).extension();
    link.push_back(extension == ".c" ? "-xc" : "-xnone");
    link.push_back(extension == ".cu" ? compile_cuda({read_file(file), options, true, true}, log)
                                      : file);
    if (link.back().empty()) return false;
  }
  if (links) return link_program(link, log);
  return bool(std::ofstream(output) << read_file(link.back()));
}

int main(int count, char **words) {
  std::string log;
  if (build(Words(words + 1, words + count), log)) return 0;
  fputs(log.c_str(), stderr);
  return 1;
}
