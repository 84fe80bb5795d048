// PTX's loads, stores, atomics and address conversions. Memory is sequentially consistent here, so
// cache hints mean nothing, and an ordering or a fence is only a chance for another thread to run.
#include "ptx.hpp"

namespace {

bool is_ordered(const Instruction &in) {
  return in.has("volatile") || in.has("relaxed") || in.has("acquire") || in.has("release");
}

char *checked_address(const Frame &frame, const Argument &address, Space space, size_t size) {
  char *memory = resolve_address(frame, address, space);
  check_access(memory, size, size);
  return memory;
}

uint64_t read_number(const char *memory, size_t size) {
  uint64_t bits = 0;
  memcpy(&bits, memory, size);
  return bits;
}

Action load(const Instruction &in) {
  return [&in, type = in.type(), space = state_space(in), yields = is_ordered(in)](Frame &frame) {
    if (yields) emu_interleave();
    const size_t size = type.bytes();
    const char *from = checked_address(frame, in[1], space, size * in[0].values.size());
    for (const Value &value : in[0].values) {
      const uint64_t bits = read_number(from, size);
      frame.set(value, type.kind == NumberType::SIGNED ? type.integer(bits) : bits);
      from += size;
    }
  };
}

Action store(const Instruction &in) {
  if (in.has("async")) in.refuse();
  return [&in, size = in.type().bytes(), space = state_space(in),
          yields = is_ordered(in)](Frame &frame) {
    if (yields) emu_interleave();
    char *to = checked_address(frame, in[0], space, size * in[1].values.size());
    for (const Value &value : in[1].values) {
      const uint64_t bits = frame.get(value);
      memcpy(to, &bits, size);
      to += size;
    }
  };
}

Operation atomic_operation(const Instruction &in) {
  for (const char *name : {"add", "min", "max", "and", "or", "xor", "inc", "exch", "cas"})
    if (in.has(name) && !in.has("async")) return decode_operation(in, name);
  in.refuse();
}

// `atom` has a result before the arguments that `red` has.
Action atomic(const Instruction &in) {
  return [&in, operation = atomic_operation(in), first = size_t{in.has("atom")},
          swaps = in.has("cas"), size = in.type().bytes(), space = state_space(in)](Frame &frame) {
    emu_interleave();
    const std::vector<Value> &values = in[first + 1].values;
    char *memory = checked_address(frame, in[first], space, size * values.size());
    for (size_t i = 0; i < values.size(); i++, memory += size) {
      const uint64_t old = read_number(memory, size);
      const uint64_t result =
          operation(old, frame.get(values[i]), swaps ? frame.get(in[first + 2]) : 0);
      memcpy(memory, &result, size);
      if (first) frame.set(in[0].values[i], old);
    }
  };
}

uint64_t bits_of(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }

Action convert_address(const Instruction &in) {
  return [&in, space = state_space(in), is_to_space = in.has("to")](Frame &frame) {
    if (is_to_space && space != Space::GENERIC)
      frame.set(in[0], emu_shared_address(resolve_address(frame, in[1], Space::GENERIC)));
    else
      frame.set(in[0], bits_of(resolve_address(frame, in[1], space)));
  };
}

Action map_address(const Instruction &in) {
  return [&in, space = state_space(in)](Frame &frame) {
    const unsigned own = emu_shared_address(resolve_address(frame, in[1], space));
    const unsigned other = unsigned(frame.get(in[2])) << RANK_SHIFT | shared_offset(own);
    const void *pointer = emu_shared_pointer(other);
    frame.set(in[0], space == Space::GENERIC ? bits_of(pointer) : other);
  };
}

Action hint(const Instruction &) {
  return [](Frame &) {};
}

Action fence(const Instruction &) {
  return [](Frame &) { emu_interleave(); };
}

} // namespace

Space state_space(const Instruction &instruction) {
  for (const std::string &word : instruction.words) {
    if (word == "global") break;
    if (word == "shared" || word == "shared::cta") return Space::BLOCK_SHARED;
    if (word == "shared::cluster") return Space::CLUSTER_SHARED;
  }
  return Space::GENERIC;
}

char *resolve_address(const Frame &frame, const Argument &address, Space space) {
  const uint64_t bits = frame.get(address) + address.offset;
  if (space == Space::GENERIC) return reinterpret_cast<char *>(bits);
  const unsigned own = running->block->rank << RANK_SHIFT | shared_offset(bits);
  return static_cast<char *>(emu_shared_pointer(space == Space::BLOCK_SHARED ? own : bits));
}

const Opcode MEMORY_OPCODES[] = {
    {"ld", load},           {"st", store},        {"atom", atomic},
    {"red", atomic},        {"fence", fence},     {"cvta", convert_address},
    {"mapa", map_address},  {"membar", fence},    {"prefetch", hint},
    {"createpolicy", hint}, {"setmaxnreg", hint}, {nullptr, nullptr},
};
