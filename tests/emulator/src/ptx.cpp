// Parses inline PTX statements and steps through them.
#include "ptx.hpp"

#include <algorithm>
#include <cctype>
#include <memory>
#include <optional>

namespace {

struct Special {
  const char *name;
  unsigned (*read)();
};

unsigned cluster_size() { return running->block->cluster->blocks.size(); }

constexpr Special SPECIALS[] = {
    {"laneid", emu_lane},
    {"lanemask_lt", [] { return (1U << emu_lane()) - 1; }},
    {"clock64", [] { return 0U; }},
    {"tid.x", [] { return threadIdx.x; }},
    {"ctaid.x", [] { return blockIdx.x; }},
    {"cluster_ctarank", [] { return running->block->rank; }},
    {"cluster_ctaid.x", [] { return running->block->rank; }},
    {"cluster_nctarank", cluster_size},
    {"clusterid.x", [] { return blockIdx.x / cluster_size(); }},
    {"nclusterid.x", [] { return gridDim.x / cluster_size(); }},
};

struct Step {
  Instruction instruction;
  std::optional<Value> guard;
  bool runs_if = true;
  std::string jumps_to; // a label, for a branch
  Action action;
};

struct Statement {
  std::vector<std::unique_ptr<Step>> steps;
  std::map<std::string, size_t> labels;
};

Action decode(const Instruction &instruction) {
  std::string name;
  for (const std::string &word : instruction.words) name += word + ".";
  const Opcode *best = nullptr;
  for (const Opcode *opcode :
       {ARITHMETIC_OPCODES, MEMORY_OPCODES, SYNC_OPCODES, COPY_OPCODES, MATRIX_OPCODES})
    for (; opcode->prefix; opcode++)
      if (name.rfind(opcode->prefix + std::string("."), 0) == 0 &&
          (!best || strlen(opcode->prefix) > strlen(best->prefix)))
        best = opcode;
  if (!best) instruction.refuse();
  return best->decode(instruction);
}

class Parser {
public:
  explicit Parser(const std::string &source) : text(source) {}

  Statement parse() {
    Statement statement;
    while (peek()) {
      if (accept('{') || accept('}') || accept(';')) continue;
      const size_t start = at;
      if (accept('.')) { // a declaration: registers are made on first use instead
        at = std::min(text.find(';', at), text.size());
      } else if (const std::string label = word(); !label.empty() && accept(':')) {
        statement.labels[label] = statement.steps.size();
      } else {
        at = start;
        statement.steps.push_back(step());
      }
    }
    return statement;
  }

private:
  const std::string &text;
  size_t at = 0;
  std::vector<std::string> registers;

  char peek() {
    while (isspace(text[at])) at++;
    return text[at];
  }

  bool accept(char wanted) { return peek() == wanted && ++at; }

  std::string word() {
    peek();
    const size_t start = at;
    for (; text[at]; at++) {
      if (text.compare(at, 2, "::") == 0)
        at++;
      else if (!isalnum(text[at]) && !strchr("_.%$=-", text[at]))
        break;
    }
    return text.substr(start, at - start);
  }

  Value named_value(const std::string &name) {
    for (const Special &special : SPECIALS)
      if (name[0] == '%' && name.substr(name.rfind('%') + 1) == special.name)
        return {Value::SPECIAL, uint64_t(&special - SPECIALS)};
    if (name[0] == '%') fault("the register %s is not emulated", name.c_str());
    const size_t number = std::find(registers.begin(), registers.end(), name) - registers.begin();
    if (number == registers.size()) registers.push_back(name);
    if (number >= Frame::MAX_REGISTERS) fault("too many registers in: %s", text.c_str());
    return {Value::REGISTER, number};
  }

  Value value() {
    const std::string name = word();
    if (name.empty()) fault("cannot parse PTX at: %s", text.c_str() + at);
    if (name == "_") return {Value::SINK, 0};
    if (name[0] == '%' && isdigit(name[1])) return {Value::OPERAND, std::stoul(name.substr(1))};
    if (!isdigit(name[0]) && name[0] != '-') return named_value(name);
    if (name.find('.') != std::string::npos) fault("write the constant %s in hex", name.c_str());
    const bool is_float = name.size() > 2 && name[0] == '0' && strchr("fFdD", name[1]);
    return {Value::CONSTANT, strtoull(name.c_str() + (is_float ? 2 : 0), nullptr, is_float * 16)};
  }

  void add_values(Argument &argument) {
    const bool is_list = accept('{');
    argument.is_list |= is_list;
    do argument.values.push_back(value());
    while (accept(is_list ? ',' : '|'));
    if (is_list) accept('}');
  }

  Argument argument() {
    Argument result;
    const bool is_address = accept('[');
    add_values(result);
    if (!is_address) return result;
    if (accept('+')) result.offset = int64_t(value().number);
    if (accept(',')) add_values(result);
    accept(']');
    return result;
  }

  std::unique_ptr<Step> step() {
    auto result = std::make_unique<Step>();
    Instruction &instruction = result->instruction;
    instruction.text = text.substr(at, text.find(';', at) - at);
    if (accept('@')) {
      result->runs_if = !accept('!');
      result->guard = value();
    }
    const std::string opcode = word() + ".";
    for (size_t from = 0, to; (to = opcode.find('.', from)) != std::string::npos; from = to + 1)
      instruction.words.push_back(opcode.substr(from, to - from));
    if (instruction.words[0] == "bra") {
      result->jumps_to = word();
      return result;
    }
    if (peek() != ';') do
        instruction.arguments.push_back(argument());
      while (accept(','));
    result->action = decode(instruction);
    return result;
  }
};

// Constant operands are pasted in as text, since they may stand even within an opcode.
std::string paste_constants(const char *text, const EmuOperand *operands) {
  std::string result;
  while (*text) {
    char *end = nullptr;
    const EmuOperand *operand =
        text[0] == '%' && isdigit(text[1]) ? &operands[strtoul(text + 1, &end, 10)] : nullptr;
    if (operand && !operand->size) {
      result += std::to_string(int64_t(operand->bits));
      text = end;
    } else {
      result += *text++;
    }
  }
  return result;
}

const Statement &find_statement(const std::string &text) {
  static auto &statements = *new std::map<std::string, Statement>;
  const auto [entry, is_new] = statements.try_emplace(text);
  if (is_new) entry->second = Parser(text).parse();
  return entry->second;
}

// Sizes that the compiler knows become single moves, where memcpy would be intercepted.
void copy_register(void *to, const void *from, unsigned size) {
  if (size == 4)
    memcpy(to, from, 4);
  else if (size == 8)
    memcpy(to, from, 8);
  else if (size == 2)
    memcpy(to, from, 2);
  else
    memcpy(to, from, 1);
}

} // namespace

uint64_t Frame::get(const Value &value) const {
  switch (value.kind) {
  case Value::OPERAND: {
    const EmuOperand &operand = operands[value.number];
    uint64_t bits = operand.bits;
    if (operand.address) copy_register(&bits, operand.address, operand.size);
    return bits;
  }
  case Value::REGISTER: return registers[value.number];
  case Value::SPECIAL: return SPECIALS[value.number].read();
  case Value::CONSTANT:
  case Value::SINK: break;
  }
  return value.number;
}

void Frame::set(const Value &value, uint64_t bits) {
  if (value.kind == Value::REGISTER) registers[value.number] = bits;
  if (value.kind != Value::OPERAND) return;
  const EmuOperand &operand = operands[value.number];
  if (!operand.address) fault("inline PTX writes to its input %%%d", int(value.number));
  copy_register(operand.address, &bits, operand.size);
}

bool Instruction::has(const char *word) const {
  return std::find(words.begin(), words.end(), word) != words.end();
}

NumberType Instruction::type(int nth) const {
  NumberType result{};
  for (const std::string &word : words)
    if (parse_type(word, result) && nth-- == 0) return result;
  refuse();
}

const Argument &Instruction::operator[](size_t i) const {
  if (i >= arguments.size()) refuse();
  return arguments[i];
}

void Instruction::refuse() const {
  fault("this instruction is not emulated (see tests/emulator/src/ptx.hpp): %s", text.c_str());
}

void emu_ptx(const void **site, const char *text, const EmuOperand *operands) {
  if (!*site) *site = &find_statement(paste_constants(text, operands));
  const Statement &statement = *static_cast<const Statement *>(*site);
  Frame frame;
  frame.operands = operands;
  for (size_t at = 0; at < statement.steps.size();) {
    const Step &step = *statement.steps[at++];
    if (step.guard && (frame.get(*step.guard) != 0) != step.runs_if) continue;
    if (step.action) {
      step.action(frame);
      continue;
    }
    const size_t target = statement.labels.at(step.jumps_to);
    if (target < at) emu_poll();
    at = target;
  }
}
