// An interpreter for inline PTX, so that device helpers are tested as they are written. A statement
// is parsed once, and each instruction is decoded into a closure. To teach it an instruction, add a
// row to the table that ends one of the ptx_*.cpp files.
#ifndef EMULATOR_PTX_HPP
#define EMULATOR_PTX_HPP

#include "grid.hpp"
#include "report.hpp"

#include <cstring>
#include <string>

struct Value {
  enum Kind { OPERAND, REGISTER, SPECIAL, CONSTANT, SINK } kind;
  uint64_t number; // which one, or the constant itself
};

// `a`, `{a, b}`, `a|p` and `[a + 4, {x, y}]` each give their values in order.
struct Argument {
  std::vector<Value> values;
  int64_t offset = 0;
  bool is_list = false;
};

// One thread's registers during one statement.
struct Frame {
  static constexpr size_t MAX_REGISTERS = 32;

  const EmuOperand *operands;
  uint64_t registers[MAX_REGISTERS];

  uint64_t get(const Value &value) const;
  void set(const Value &value, uint64_t bits);
  uint64_t get(const Argument &argument) const { return get(argument.values[0]); }
  void set(const Argument &argument, uint64_t bits) { set(argument.values[0], bits); }
};

struct NumberType {
  enum Kind { UNSIGNED, SIGNED, FLOAT } kind;
  int bits;                         // of one number
  int exponent_bits, fraction_bits; // of a float
  int count;                        // 2 for f16x2

  size_t bytes() const { return bits * count / 8; }
  // Takes the low bits, extending a sign.
  uint64_t integer(uint64_t raw) const;
  double decode(uint64_t raw) const;
  enum Rounding { NEAREST_EVEN, NEAREST_AWAY, TOWARD_ZERO, DOWN, UP };
  uint64_t encode(long double value, Rounding rounding = NEAREST_EVEN) const;
};

struct Instruction {
  std::string text;
  std::vector<std::string> words; // the opcode, split at its dots
  std::vector<Argument> arguments;

  bool has(const char *word) const;
  // The nth type that the opcode names.
  NumberType type(int nth = 0) const;
  const Argument &operator[](size_t i) const;
  [[noreturn]] void refuse() const;
};

// A decoder's closure may refer to the instruction, which lives as long as it does.
using Action = std::function<void(Frame &)>;
struct Opcode {
  const char *prefix; // the longest that matches wins
  Action (*decode)(const Instruction &);
};
// Each ends with a null prefix.
extern const Opcode ARITHMETIC_OPCODES[], MEMORY_OPCODES[], SYNC_OPCODES[], COPY_OPCODES[],
    MATRIX_OPCODES[];

// ---- ptx_numbers.cpp ----

// Whether `word` names a type.
bool parse_type(const std::string &word, NumberType &type);
long double round_to_integer(long double value, NumberType::Rounding rounding);

// ---- approximations.cpp ----

// How far a result may lie from the true value: the greatest of these.
struct ErrorBound {
  double ulps, relative, absolute;
};
// The documented error of an approximate instruction.
ErrorBound error_bound(const Instruction &instruction);
// A number of `type` within `bound` of `exact`. The same operands always give the same one.
double approximate(const NumberType &type, ErrorBound bound, long double exact, double a, double b);

// ---- ptx_arithmetic.cpp ----

// One of add, max, and and so on, as the instruction's type and modifiers define it.
using Operation = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;
Operation decode_operation(const Instruction &instruction, const std::string &name);

// ---- ptx_memory.cpp ----

enum class Space { GENERIC, BLOCK_SHARED, CLUSTER_SHARED };
// The first state space that the opcode names.
Space state_space(const Instruction &instruction);
char *resolve_address(const Frame &frame, const Argument &address, Space space);

// ---- ptx_sync.cpp ----

MemoryBarrier &find_memory_barrier(const void *address);
// `land` runs when a thread waits on the barrier. Then its bytes and arrivals are counted.
void land_on_barrier(MemoryBarrier &barrier, Landing land, int64_t bytes, int arrivals);

#endif
