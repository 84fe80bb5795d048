// Fuses every multiply and add that the device's compiler may. A product on its way to a sum
// becomes an EmuProduct (include/product.hpp), and so does each local variable, parameter or result
// that carries one. All its other uses see it rounded:
//
//   const float z = x * s;        const EmuProduct<float> z = emu_times(x, s);
//   top = fmaxf(top, z);          top = fmaxf(top, z.rounded());
//   gap = z - top;                gap = z - top;
#include "compile.hpp"
#include "expressions.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>

namespace {

// A device function or kernel, by its tokens.
struct Function {
  size_t name;
  Range body;
  bool is_kernel;
};

// A local variable or array, a parameter or a function's result, whose address is never taken.
struct Carrier {
  size_t type;
  Ranges reads, sources;
  bool is_multiplied = false; // by *=
  bool holds_product = false;
};

// A product as written, with its last `*`, or the read of a carrier, with none.
struct Product {
  Range range;
  std::optional<size_t> star;
};

class Fuser : public Expressions {
public:
  using Expressions::Expressions;

  std::string fuse() {
    find_functions();
    mark_floats();
    for (const Function &function : functions) add_locals(function);
    for (const Function &function : functions) add_parameters_and_result(function);
    while (spread_products()) {}
    for (const Function &function : functions)
      for (const Range &addend : addends(function.body)) keep_unrounded(addend);
    for (const Carrier &carrier : carriers)
      if (carrier.holds_product) retype(carrier);
    for (const auto &[from, to] : product_reads)
      if (!unrounded_reads.count(from)) tokens[to - 1].after.insert(0, ".rounded()");
    for (const size_t star : stars) tokens[star].text = ",";
    return joined();
  }

private:
  using Names = std::set<std::string>;

  std::vector<Function> functions;
  Names type_parameters, takers_of_references;
  std::vector<bool> may_be_float; // by token
  std::vector<Carrier> carriers;
  std::map<size_t, size_t> product_reads; // from, to
  std::set<size_t> unrounded_reads;
  std::vector<size_t> stars; // of the products that became calls

  // ---- Functions ----

  void find_functions() {
    for (size_t at = 0; at < tokens.size(); at++) {
      if (is_any(at, {"class", "typename"}) && is_word(at + 1))
        type_parameters.insert(tokens[at + 1].text);
      if (!is_any(at, {"__device__", "__global__"})) continue;
      size_t name = at;
      while (name + 1 < tokens.size() && !is_any(name, {";", "=", "{"}) &&
             (!is(name + 1, "(") || tokens[name].text.rfind("__", 0) == 0))
        name = next(name);
      if (!is(name + 1, "(") || !is(next(name + 1), "{")) continue;
      const size_t brace = next(name + 1);
      functions.push_back({name, {brace + 1, next(brace) - 1}, is(at, "__global__")});
      if (contains({name, brace}, "&")) takers_of_references.insert(tokens[name].text);
      at = brace;
    }
  }

  bool contains(Range range, const char *text) const {
    for (size_t at = range.from; at < range.to; at++)
      if (is(at, text)) return true;
    return false;
  }

  // ---- Types. Index arithmetic is left alone only to save time, so a guess may err to floats.
  // ----

  bool is_scalar_type(size_t at) const {
    return is_any(at, {"float", "double"}) || type_parameters.count(tokens[at].text);
  }

  // As in float4, __int_as_float, 1.5f and 1e9.
  bool is_spelt_as_float(size_t at) const {
    const std::string &text = tokens[at].text;
    if (!is_word(at)) return false;
    if (text[0] == '.' || isdigit(static_cast<unsigned char>(text[0])))
      return text.find_first_of(text.rfind("0x", 0) == 0 ? "p" : ".e") != std::string::npos;
    return text.find("float") != std::string::npos || text.find("double") != std::string::npos;
  }

  void add_declared_floats(Range code, Names &names) const {
    for (size_t type = code.from; type < code.to; type++) {
      if (!is_scalar_type(type) && !is_any(type, {"auto", "float2", "float4", "double2"})) continue;
      for (size_t at = type; at == type || is(at, ","); at = right_side(at).to) {
        while (is_any(at + 1, {"*", "&", "(", "const", "__restrict__"})) at++;
        if (!is_word(at + 1) || is_word(at + 2)) break;
        names.insert(tokens[at + 1].text);
        if (is(at + 2, "(")) break;
      }
    }
  }

  void mark_floats() {
    may_be_float.resize(tokens.size());
    Names globals;
    for (size_t at = 0; at < tokens.size(); at++)
      if (is(at, "__constant__")) add_declared_floats({at, find(at, ";")}, globals);
    for (const Function &function : functions) {
      if (is_scalar_type(function.name - 1)) globals.insert(tokens[function.name].text);
      Names names = globals;
      add_declared_floats({function.name, function.body.to}, names);
      for (size_t at = function.body.from; at < function.body.to; at++)
        may_be_float[at] = is_spelt_as_float(at) || (is_word(at) && names.count(tokens[at].text));
    }
  }

  bool mentions_float(Range range) const {
    for (size_t at = range.from; at < range.to; at = is(at, "[") ? next(at) : at + 1)
      if (may_be_float[at]) return true;
    return false;
  }

  // ---- Carriers ----

  // Whether `use` is a whole argument of a call that may bind a reference to it, or of an asm.
  bool may_be_bound(Range use) const {
    if (is(use.from - 1, "&") || (is(use.from - 1, "=") && is(use.from - 3, "&"))) return true;
    if (!is_any(use.from - 1, {"(", ","}) || !is_any(use.to, {",", ")"})) return false;
    size_t open = use.from;
    for (int depth = 0; depth >= 0 && open > 1;) open--, depth += is(open, ")") - is(open, "(");
    size_t callee = open - 1;
    if (is(callee, ">"))
      while (callee > 0 && skip_template_arguments(callee + 1) != open) callee--;
    return tokens[callee].text[0] == '"' || takers_of_references.count(tokens[callee].text);
  }

  // Adds the variable declared at `name`, unless some use of it in `scope` needs a real float.
  void add_variable(Carrier carrier, size_t name, int rank, Range scope) {
    for (size_t at = scope.from; at < scope.to; at++) {
      if (tokens[at].text != tokens[name].text || is_any(at - 1, {".", "->"})) continue;
      size_t end = at + 1;
      for (int i = 0; i < rank; i++, end = next(end))
        if (!is(end, "[")) return;
      const bool is_declared_again = is_word(at - 1) && !is_any(at - 1, {"return", "else"});
      if (is_declared_again || may_be_bound({at, end})) return;
      if (is_any(at - 1, {"++", "--"}) || is_any(end, {"++", "--", "[", "("})) return;
      if (is(end, "=")) carrier.sources.push_back(right_side(end));
      carrier.is_multiplied |= is(end, "*=");
      if (!is_any(end, {"=", "+=", "-=", "*=", "/="})) carrier.reads.push_back({at, end});
    }
    carriers.push_back(carrier);
  }

  void add_locals(const Function &function) {
    for (size_t type = function.body.from; type < function.body.to; type++) {
      const size_t start = type - is(type - 1, "const");
      if (!is_scalar_type(type) || !is_word(type + 1) || !is_any(start - 1, {";", "{", "}"}))
        continue;
      Carrier carrier = {type, {}, {}};
      size_t end = type + 2;
      int rank = 0;
      for (; is(end, "["); end = next(end)) rank++;
      if (is(end, "=")) {
        carrier.sources.push_back(right_side(end));
        end = carrier.sources[0].to;
      }
      if (is(end, ";")) add_variable(carrier, type + 1, rank, {end, find(end, "}")});
    }
  }

  // The calls of a function; none if it is overloaded, or also named without being called.
  Ranges calls_of(const Function &function) const {
    Ranges calls;
    for (size_t at = 0; at < tokens.size(); at++) {
      if (at == function.name || tokens[at].text != tokens[function.name].text) continue;
      const size_t open = skip_template_arguments(at + 1);
      if (!is(open, "(") || (is_word(at - 1) && !is_any(at - 1, {"return", "else"}))) return {};
      calls.push_back({at, next(open)});
    }
    return calls;
  }

  void add_parameters_and_result(const Function &function) {
    const Ranges calls = function.is_kernel ? Ranges{} : calls_of(function);
    if (calls.empty()) return;
    const Ranges parameters = list(function.name + 1);
    for (size_t i = 0; i < parameters.size(); i++) {
      const size_t name = parameters[i].to - 1;
      if (!is_any(name - 1, {"float", "double"}) || !is_word(name)) continue;
      Carrier parameter = {name - 1, {}, {}};
      for (const Range &call : calls)
        if (const Ranges given = list(skip_template_arguments(call.from + 1)); i < given.size())
          parameter.sources.push_back(given[i]);
      add_variable(parameter, name, 0, function.body);
    }
    if (!is_scalar_type(function.name - 1)) return;
    Carrier result = {function.name - 1, calls, {}};
    for (size_t at = function.body.from; at < function.body.to; at++) {
      if (is(at, "]") && is(at + 1, "(")) return; // A lambda's returns are its own.
      if (is(at, "return")) result.sources.push_back(right_side(at));
    }
    carriers.push_back(result);
  }

  // ---- Products ----

  // Looks through brackets and signs, as in -(a * b).
  std::optional<Product> as_product(Range range) const {
    const Ranges parts = factors(range.from);
    if (parts.empty() || parts.back().to != range.to) return {};
    if (parts.size() > 1) {
      const size_t star = parts.back().from - 1;
      if (is(star, "*") && mentions_float(range)) return Product{range, star};
      return {};
    }
    if (is(range.from, "-")) return as_product({range.from + 1, range.to});
    if (is(range.from, "(") && next(range.from) == range.to)
      return as_product({range.from + 1, range.to - 1});
    const auto read = product_reads.find(range.from);
    if (read != product_reads.end() && read->second == range.to) return Product{range, {}};
    return {};
  }

  // Finds more carriers that are given a product, and returns whether there were any.
  bool spread_products() {
    bool has_spread = false;
    for (Carrier &carrier : carriers) {
      if (carrier.holds_product) continue;
      carrier.holds_product = carrier.is_multiplied ||
                              std::any_of(carrier.sources.begin(), carrier.sources.end(),
                                          [&](Range source) { return bool(as_product(source)); });
      if (!carrier.holds_product) continue;
      for (const Range &read : carrier.reads) product_reads[read.from] = read.to;
      has_spread = true;
    }
    return has_spread;
  }

  void keep_unrounded(Range range) {
    const std::optional<Product> product = as_product(range);
    if (!product) return;
    if (!product->star) {
      unrounded_reads.insert(product->range.from);
      return;
    }
    tokens[product->range.from].before += "emu_times(";
    tokens[product->range.to - 1].after += ")";
    stars.push_back(*product->star);
  }

  void retype(const Carrier &carrier) {
    tokens[carrier.type].before += "EmuProduct<";
    tokens[carrier.type].after += ">";
    for (const Range &source : carrier.sources) keep_unrounded(source);
  }
};

} // namespace

std::string fuse_multiply_adds(const std::string &text) { return Fuser(text).fuse(); }
