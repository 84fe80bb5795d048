// Turns preprocessed CUDA into C++ that include/prelude.hpp gives a meaning. It matches a few token
// patterns and copies the rest: kernels, __shared__ and __constant__ variables, inline PTX,
// <<<launches>>>, and while loops, which yield because they may be waiting for another thread.
#include "compile.hpp"
#include "tokens.hpp"

namespace {

class Translator : public Tokens {
public:
  using Tokens::Tokens;

  std::string translate() {
    for (size_t at = 0; at < tokens.size(); at++) {
      if (is(at, "__global__"))
        rewrite_kernel(at);
      else if (is(at, "__shared__"))
        rewrite_shared(at);
      else if (is(at, "__constant__"))
        rewrite_constant(at);
      else if (is(at, "asm"))
        rewrite_asm(at);
      else if (is(at, "<<<"))
        rewrite_launch(at);
      else if (is(at, "while") && is(at + 1, "("))
        tokens[at + 1].text = "(emu_poll(), ";
    }
    return joined();
  }

private:
  // Returns the tokens from..to on one line, and removes them.
  std::string take(size_t from, size_t to) {
    std::string text;
    for (; from < to; from++) {
      text += (tokens[from].space.empty() ? "" : " ") + tokens[from].text;
      tokens[from].text.clear();
    }
    return text;
  }

  // The names that the declaration from..to introduces: each is the last before [, = or a comma.
  Words declared_names(size_t from, size_t to) const {
    Words names(1);
    bool is_named = false;
    for (size_t at = from; at < to; at = next(at)) {
      if (is(at, ","))
        names.emplace_back(), is_named = false;
      else if (is(at, "[") || is(at, "="))
        is_named = true;
      else if (!is_named && is_word(at) && !is(at + 1, "("))
        names.back() = tokens[at].text;
    }
    return names;
  }

  void rewrite_kernel(size_t at) {
    std::string bounds = "()", cluster = "()";
    for (; at + 1 < tokens.size(); at++) {
      if (!is(at + 1, "(")) continue;
      const bool is_bounds = is(at, "__launch_bounds__");
      if (!is_bounds && !is(at, "__cluster_dims__")) break;
      (is_bounds ? bounds : cluster) = take(at + 1, next(at + 1));
      tokens[at].text.clear();
    }
    const size_t body = next(at + 1);
    if (!is(body, "{")) return;
    tokens[next(body) - 1].after += " EMU_KERNEL(" + tokens[at].text + ", emu_launch_bounds" +
                                    bounds + ", dim3" + cluster + ")";
  }

  void rewrite_shared(size_t at) {
    size_t start = at;
    bool is_dynamic = false;
    for (; start > 0 && !is(start - 1, ";") && !is(start - 1, "{") && !is(start - 1, "}");
         start--) {
      is_dynamic |= is(start - 1, "extern");
      if (is(start - 1, "extern") || is(start - 1, "static")) tokens[start - 1].text.clear();
    }
    const size_t end = find(at, ";");
    const std::string holder = "EmuShared" + std::to_string(at);
    std::string references = " };";
    for (const std::string &name : declared_names(at + 1, end))
      references += (is_dynamic ? " EMU_DYNAMIC_SHARED(" : " EMU_STATIC_SHARED(") + holder + ", " +
                    name + ")";
    // A struct may not hold only an array of no size.
    tokens[start].before += "struct " + holder + " { char emu_first; ";
    tokens[at].text.clear();
    tokens[end].after += references;
  }

  void rewrite_constant(size_t at) {
    const size_t end = find(at, ";");
    for (const std::string &name : declared_names(at + 1, end))
      tokens[end].after += " EMU_VARIABLE(" + name + ")";
  }

  // Rewrites `"constraint"(expression)` as an EmuOperand.
  std::string take_operand(size_t at) {
    const std::string constraint = tokens[at].text, value = take(at + 1, next(at + 1));
    if (constraint.find_first_of("=+") != std::string::npos)
      return "{&" + value + ", 0, sizeof" + value + "}, ";
    if (constraint == "\"n\"") return "{nullptr, (unsigned long long)" + value + ", 0}, ";
    return "{nullptr, emu_bits" + value + ", sizeof" + value + "}, ";
  }

  void rewrite_asm(size_t at) {
    const size_t open = find(at, "("), end = next(open);
    size_t part = open + 1;
    while (tokens[part].text[0] == '"') part++;
    const bool is_empty = part == open + 2 && is(open + 1, "\"\"");
    const std::string instructions = take(open + 1, part);
    std::string operands;
    for (; part < end; part++)
      if (tokens[part].text[0] == '"' && is(part + 1, "(")) operands += take_operand(part);
    take(at, end);
    if (is_empty) return;
    tokens[at].text = "({ static const void *emu_site; const EmuOperand emu_operands[] = {" +
                      operands + "{}}; emu_ptx(&emu_site, " + instructions + ", emu_operands); })";
  }

  void rewrite_launch(size_t at) {
    size_t start = at - 1;
    while (start >= 3 && is(start - 1, ":") && is(start - 2, ":")) start -= 3;
    tokens[find(at, ">>>")].text = ")";
    tokens[start].before += "emu_configure(";
    tokens[at].text = ", ";
  }
};

} // namespace

std::string translate_cuda(const std::string &text) { return Translator(text).translate(); }
