// PTX's instructions on registers.
#include "ptx.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace {

using Rounding = NumberType::Rounding;

Rounding rounding_of(const Instruction &instruction) {
  if (instruction.has("rz") || instruction.has("rzi")) return NumberType::TOWARD_ZERO;
  if (instruction.has("rm") || instruction.has("rmi")) return NumberType::DOWN;
  if (instruction.has("rp") || instruction.has("rpi")) return NumberType::UP;
  return instruction.has("rna") ? NumberType::NEAREST_AWAY : NumberType::NEAREST_EVEN;
}

double flush(double x) { return std::fabs(x) < FLT_MIN ? std::copysign(0.0, x) : x; }

template <class Function> struct Named {
  const char *name;
  Function *function;
};

#define ON_FLOATS(name, result)                                                                    \
  {                                                                                                \
    name, [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double {           \
      return result;                                                                               \
    }                                                                                              \
  }
constexpr Named<double(double, double, double)> FLOAT_OPERATIONS[] = {
    ON_FLOATS("add", a + b),
    ON_FLOATS("sub", a - b),
    ON_FLOATS("mul", (a * b)),
    ON_FLOATS("div", a / b),
    ON_FLOATS("fma", std::fma(a, b, c)),
    ON_FLOATS("min", std::fmin(a, b)),
    ON_FLOATS("max", std::fmax(a, b)),
    ON_FLOATS("neg", -a),
    ON_FLOATS("abs", std::fabs(a)),
    ON_FLOATS("rcp", 1 / a),
    ON_FLOATS("sqrt", std::sqrt(a)),
    ON_FLOATS("rsqrt", 1 / std::sqrt(a)),
    ON_FLOATS("ex2", std::exp2(a)),
    ON_FLOATS("lg2", std::log2(a)),
    ON_FLOATS("sin", std::sin(a)),
    ON_FLOATS("cos", std::cos(a)),
    ON_FLOATS("tanh", std::tanh(a)),
};

// Operands of either signedness fit in this.
using Wide = __int128;
#define ON_INTEGERS(name, result)                                                                  \
  {                                                                                                \
    name,                                                                                          \
        []([[maybe_unused]] Wide a, [[maybe_unused]] Wide b,                                       \
           [[maybe_unused]] Wide c) -> uint64_t { return result; }                                 \
  }
constexpr Named<uint64_t(Wide, Wide, Wide)> INTEGER_OPERATIONS[] = {
    ON_INTEGERS("add", a + b),
    ON_INTEGERS("sub", a - b),
    ON_INTEGERS("min", std::min(a, b)),
    ON_INTEGERS("max", std::max(a, b)),
    ON_INTEGERS("abs", a < 0 ? -a : a),
    ON_INTEGERS("and", (a & b)),
    ON_INTEGERS("or", a | b),
    ON_INTEGERS("xor", a ^ b),
    ON_INTEGERS("not", ~a),
    ON_INTEGERS("shl", uint32_t(b) < 64 ? uint64_t(a) << b : 0),
    ON_INTEGERS("shr", a >> std::min(uint32_t(b), 64U)),
    ON_INTEGERS("inc", a >= b ? 0 : a + 1),
    ON_INTEGERS("exch", b),
    ON_INTEGERS("cas", a == b ? c : a),
};

Wide widen(const NumberType &type, uint64_t raw) {
  const uint64_t value = type.integer(raw);
  return type.kind == NumberType::SIGNED ? Wide{int64_t(value)} : Wide{value};
}

// div.full multiplies by a reciprocal, which it scales into range. So 41 / 82 is not 0.5.
double full_quotient(double a, double b, double) {
  int exponent = 0;
  const auto fraction = float(std::frexp(1 / b, &exponent));
  return a * std::ldexp(double{fraction}, exponent);
}

// In div.approx the reciprocal of the largest divisors is flushed to zero.
double quick_quotient(double a, double b, double) {
  return full_quotient(a, std::fabs(b) > 0x1p126 ? b * INFINITY : b, 0);
}

Operation on_floats(const Instruction &instruction, double (*function)(double, double, double)) {
  const NumberType type = instruction.type();
  const Rounding rounding = rounding_of(instruction);
  const bool flushes = instruction.has("ftz"), keeps_nan = instruction.has("NaN");
  const bool is_approximate = instruction.has("approx") || instruction.has("full");
  const ErrorBound bound = is_approximate ? error_bound(instruction) : ErrorBound{};
  if (is_approximate && instruction.has("div"))
    function = instruction.has("full") ? full_quotient : quick_quotient;
  return [=](uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result = 0;
    for (int shift = 0; shift < type.bits * type.count; shift += type.bits) {
      double x = type.decode(a >> shift), y = type.decode(b >> shift), z = type.decode(c >> shift);
      if (flushes) x = flush(x), y = flush(y), z = flush(z);
      double value = keeps_nan && std::isunordered(x, y) ? NAN : function(x, y, z);
      if (is_approximate) value = approximate(type, bound, value, x, y);
      result |= type.encode(flushes ? flush(value) : value, rounding) << shift;
    }
    return result;
  };
}

Action arithmetic(const Instruction &in) {
  return [&in, operation = decode_operation(in, in.words[0])](Frame &frame) {
    uint64_t inputs[3] = {};
    for (size_t i = 1; i < in.arguments.size() && i <= 3; i++) inputs[i - 1] = frame.get(in[i]);
    frame.set(in[0], operation(inputs[0], inputs[1], inputs[2]));
  };
}

// With a list on either side, it packs or unpacks.
Action move(const Instruction &in) {
  const int bits = in.type().bits;
  return [&in, bits](Frame &frame) {
    const std::vector<Value> &to = in[0].values, &from = in[1].values;
    const NumberType part = {NumberType::UNSIGNED, bits / int(from.size()), 0, 0, 1};
    uint64_t whole = 0;
    for (size_t i = 0; i < from.size(); i++)
      whole |= part.integer(frame.get(from[i])) << i * part.bits;
    for (size_t i = 0; i < to.size(); i++) frame.set(to[i], whole >> i * bits / to.size());
  };
}

uint64_t saturate(const NumberType &to, const NumberType &from, long double value) {
  const uint64_t top_bit = uint64_t{1} << (to.bits - 1);
  if (std::isnan(value)) return to.bits < 64 && from.bits < 64 ? 0 : top_bit;
  const Wide lowest = to.kind == NumberType::SIGNED ? -Wide{top_bit} : 0;
  const Wide highest = lowest + 2 * Wide{top_bit} - 1;
  return uint64_t(Wide(std::clamp<long double>(value, lowest, highest)));
}

Action convert(const Instruction &in) {
  const NumberType to = in.type(0), from = in.type(1);
  const Rounding rounding = rounding_of(in);
  const bool is_integral = in.has("rni") || in.has("rzi") || in.has("rmi") || in.has("rpi");
  if (in.has("relu") || in.has("satfinite") != (to.kind == NumberType::FLOAT && to.bits == 8) ||
      (in.has("sat") && to.kind == NumberType::FLOAT))
    in.refuse();
  const auto one = [=, wraps = !in.has("sat")](uint64_t raw) {
    const bool is_float = from.kind == NumberType::FLOAT;
    if (!is_float && to.kind != NumberType::FLOAT && wraps) return to.integer(from.integer(raw));
    long double value = is_float ? from.decode(raw) : static_cast<long double>(widen(from, raw));
    if (is_integral) value = round_to_integer(value, rounding);
    return to.kind == NumberType::FLOAT ? to.encode(value, rounding) : saturate(to, from, value);
  };
  if (from.count == 2)
    return [&in, one, to, from](Frame &frame) {
      const uint64_t pair = frame.get(in[1]);
      frame.set(in[0], one(pair >> from.bits) << to.bits | one(pair));
    };
  // Of two inputs, the first goes to the high half.
  return [&in, one, to](Frame &frame) {
    const uint64_t first = one(frame.get(in[1]));
    frame.set(in[0], to.count == 2 ? first << to.bits | one(frame.get(in[2])) : first);
  };
}

Action compare(const Instruction &in) {
  const NumberType type = in.type();
  const std::string &test = in.words[1];
  if (in.arguments.size() != 3 || test.size() != 2) in.refuse();
  const bool if_less = test[0] == 'l' || test == "ne", if_greater = test[0] == 'g' || test == "ne";
  const bool if_equal = test == "eq" || test == "le" || test == "ge";
  return [=, &in](Frame &frame) {
    const auto read = [&](const Argument &argument) -> long double {
      const uint64_t raw = frame.get(argument);
      if (type.kind == NumberType::FLOAT) return type.decode(raw);
      return widen(type, raw);
    };
    const long double a = read(in[1]), b = read(in[2]);
    frame.set(in[0], (if_less && a < b) || (if_greater && a > b) || (if_equal && a == b));
  };
}

Action select(const Instruction &in) {
  return [&in](Frame &frame) { frame.set(in[0], frame.get(in[frame.get(in[3]) ? 1 : 2])); };
}

Action permute(const Instruction &in) {
  if (in.words.size() != 2) in.refuse();
  return [&in](Frame &frame) {
    const uint64_t bytes = frame.get(in[2]) << 32 | uint32_t(frame.get(in[1]));
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) {
      const unsigned selector = frame.get(in[3]) >> 4 * i;
      const auto byte = int8_t(bytes >> 8 * (selector & 7));
      result |= uint32_t{uint8_t(selector & 8 ? byte >> 7 : byte)} << 8 * i;
    }
    frame.set(in[0], result);
  };
}

// Each bit of the table stands for one combination of the three inputs' bits.
Action apply_truth_table(const Instruction &in) {
  if (in.arguments.size() != 5) in.refuse();
  return [&in](Frame &frame) {
    uint32_t result = 0;
    for (unsigned row = 0; row < 8; row++) {
      uint32_t matches = frame.get(in[4]) >> row & 1 ? ~0U : 0;
      for (int i = 0; i < 3; i++)
        matches &= row >> (2 - i) & 1 ? frame.get(in[1 + i]) : ~frame.get(in[1 + i]);
      result |= matches;
    }
    frame.set(in[0], result);
  };
}

} // namespace

Operation decode_operation(const Instruction &instruction, const std::string &name) {
  const NumberType type = instruction.type();
  for (const auto &operation : FLOAT_OPERATIONS)
    if (type.kind == NumberType::FLOAT && name == operation.name)
      return on_floats(instruction, operation.function);
  for (const auto &operation : INTEGER_OPERATIONS)
    if (type.kind != NumberType::FLOAT && name == operation.name)
      return [type, function = operation.function](uint64_t a, uint64_t b, uint64_t c) {
        return type.integer(function(widen(type, a), widen(type, b), widen(type, c)));
      };
  instruction.refuse();
}

const Opcode ARITHMETIC_OPCODES[] = {
    {"mov", move},
    {"cvt", convert},
    {"setp", compare},
    {"selp", select},
    {"prmt", permute},
    {"add", arithmetic},
    {"sub", arithmetic},
    {"mul", arithmetic},
    {"div", arithmetic},
    {"fma", arithmetic},
    {"min", arithmetic},
    {"max", arithmetic},
    {"neg", arithmetic},
    {"abs", arithmetic},
    {"rcp", arithmetic},
    {"sqrt", arithmetic},
    {"ex2", arithmetic},
    {"lg2", arithmetic},
    {"rsqrt", arithmetic},
    {"sin", arithmetic},
    {"cos", arithmetic},
    {"tanh", arithmetic},
    {"and", arithmetic},
    {"or", arithmetic},
    {"xor", arithmetic},
    {"not", arithmetic},
    {"shl", arithmetic},
    {"shr", arithmetic},
    {"lop3", apply_truth_table},
    {nullptr, nullptr},
};
