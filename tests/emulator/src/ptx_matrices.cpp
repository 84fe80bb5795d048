// Tensor cores: ldmatrix, stmatrix, mma and wgmma, each done once for a whole warp. In a fragment,
// lane / 4 picks the row and lane % 4 the columns. A wgmma reaches its accumulators only at its
// wait, and its operands in shared memory must not change until then.
#include "ptx.hpp"
#include "tensor_map.hpp"

#include <cmath>
#include <cstdio>
#include <memory>

namespace {

using Frames = Frame *const *;

// Runs `action` on the frames of all 32 lanes, which must be at the same instruction.
Action for_whole_warp(const Instruction &in, std::function<void(Frames)> action) {
  struct Request {
    Frame *frame;
    const std::function<void(Frames)> *action;
  };
  return [&in, action = std::move(action)](Frame &frame) {
    Request own = {&frame, &action};
    const WarpAction run = [](void *const requests[WARP_SIZE]) {
      Frame *frames[WARP_SIZE];
      const auto *first = static_cast<Request *>(requests[0]);
      for (int lane = 0; lane < WARP_SIZE; lane++) {
        const auto *request = static_cast<Request *>(requests[lane]);
        if (!request || request->action != first->action)
          fault("lane %d misses an instruction that needs the whole warp", lane);
        frames[lane] = request->frame;
      }
      (*first->action)(frames);
    };
    meet_warp(ALL_LANES, in.words[0].c_str(), run, &own);
  };
}

// ---- ldmatrix and stmatrix ----

// Lane 8 m + r gives the address of row r of matrix m, and register m holds two of its elements.
Action move_matrices(const Instruction &in) {
  if (!in.has("m8n8")) in.refuse();
  const bool loads = in.has("ldmatrix"), transposes = in.has("trans");
  return for_whole_warp(in, [=, &in, space = state_space(in)](Frames frames) {
    const std::vector<Value> &registers = in[!loads].values;
    uint16_t *rows[WARP_SIZE];
    for (size_t lane = 0; lane < 8 * registers.size(); lane++) {
      rows[lane] = reinterpret_cast<uint16_t *>(resolve_address(*frames[lane], in[loads], space));
      check_access(rows[lane], 16, 16);
    }
    for (size_t matrix = 0; matrix < registers.size(); matrix++)
      for (int lane = 0; lane < WARP_SIZE; lane++) {
        const auto element = [&](int half) -> uint16_t & {
          const int row = lane / 4, column = lane % 4 * 2 + half;
          return transposes ? rows[8 * matrix + column][row] : rows[8 * matrix + row][column];
        };
        if (loads) {
          frames[lane]->set(registers[matrix], uint32_t{element(1)} << 16 | element(0));
        } else {
          element(0) = frames[lane]->get(registers[matrix]);
          element(1) = frames[lane]->get(registers[matrix]) >> 16;
        }
      }
  });
}

// ---- Products ----

struct Shape {
  int m, n, k;
};

Shape shape_of(const Instruction &in) {
  Shape shape = {};
  for (const std::string &word : in.words)
    // NOLINTNEXTLINE(cert-err34-c): the real assembler has the last word on the text.
    if (sscanf(word.c_str(), "m%dn%dk%d", &shape.m, &shape.n, &shape.k) == 3) return shape;
  in.refuse();
}

// Rows of A or columns of B, each with its k values together.
using Operand = std::vector<double>;

// Registers alternate between the first `halves` groups of 8 rows, and then go on along k.
Operand read_fragments(Frames frames, const Argument &argument, const NumberType &type, int halves,
                       int depth) {
  Operand operand(8 * halves * depth);
  const int packed = std::max(32 / type.bits, 1), count = int(argument.values.size());
  if (size_t(WARP_SIZE * count * packed) != operand.size()) fault("a fragment has the wrong size");
  for (int lane = 0; lane < WARP_SIZE; lane++)
    for (int i = 0; i < count; i++) {
      const uint64_t bits = frames[lane]->get(argument.values[i]);
      const int row = lane / 4 + i % halves * 8, k = (i / halves * 4 + lane % 4) * packed;
      for (int j = 0; j < packed; j++)
        operand[row * depth + k + j] = type.decode(bits >> j * type.bits);
    }
  return operand;
}

// What the product adds to a lane's accumulator number `i`.
double product_at(const Operand &a, const Operand &b, int depth, int lane, int i) {
  const int row = lane / 4 + i / 2 % 2 * 8, column = i / 4 * 8 + lane % 4 * 2 + i % 2;
  double sum = 0;
  for (int k = 0; k < depth; k++) sum += a[row * depth + k] * b[column * depth + k];
  return sum;
}

// Tensor cores round an f32 sum toward zero.
uint64_t accumulate(const NumberType &type, uint64_t so_far, double product) {
  if (type.kind != NumberType::FLOAT) return so_far + int64_t(product);
  const double sum = type.decode(so_far) + product;
  if (type.bits == 64) return type.encode(sum);
  const auto nearest = float(sum);
  return __builtin_bit_cast(uint32_t, nearest) -
         (std::isfinite(nearest) && std::fabs(nearest) > std::fabs(sum));
}

Action multiply(const Instruction &in) {
  const Shape shape = shape_of(in);
  const NumberType sum = in.type(0), a_type = in.type(1), b_type = in.type(2);
  if (sum.bits < 32 || in.has("satfinite") || in.has("sp")) in.refuse();
  return for_whole_warp(in, [=, &in](Frames frames) {
    const Operand a = read_fragments(frames, in[1], a_type, shape.m / 8, shape.k);
    const Operand b = read_fragments(frames, in[2], b_type, 1, shape.k);
    for (int lane = 0; lane < WARP_SIZE; lane++)
      for (int i = 0; i < shape.m / 4; i++)
        frames[lane]->set(in[0].values.at(i), accumulate(sum, frames[lane]->get(in[3].values.at(i)),
                                                         product_at(a, b, shape.k, lane, i)));
  });
}

// ---- wgmma ----

// An operand in shared memory, as a descriptor lays it out.
struct SharedOperand {
  const char *shared;
  uint64_t descriptor;
  NumberType type;
  bool is_k_major;
  int first_row, rows, depth;

  unsigned field(int shift) const { return (descriptor >> shift & 0x3fff) << 4; }

  unsigned address(unsigned row, unsigned k) const {
    const unsigned mode = descriptor >> 62, span = mode ? 256 >> mode : 16, size = type.bits / 8;
    const unsigned leading = field(16), stride = field(32);
    // One index runs along lines of `span` bytes, and the other across them, in groups of 8.
    const unsigned along = (is_k_major ? k : row) * size, across = is_k_major ? row : k;
    const bool swaps = !is_k_major && !mode;
    return swizzled(field(0) + along % span + along / span * (swaps ? stride : leading) +
                        across % 8 * span + across / 8 * (swaps ? leading : stride),
                    span);
  }

  Operand read() const {
    Operand operand(rows * depth);
    const int size = type.bits / 8, run = 16 / size;
    // Sixteen bytes along the contiguous axis always stay together.
    for (int row = 0; row < rows; row += is_k_major ? 1 : run)
      for (int k = 0; k < depth; k += is_k_major ? run : 1) {
        const char *from = shared + address(first_row + row, k);
        check_access(from, 16, 16);
        uint64_t words[2];
        memcpy(words, from, sizeof words);
        for (int i = 0; i < run; i++)
          operand[row * depth + k + i * (is_k_major ? 1 : depth)] =
              type.decode(words[i * size / 8] >> i * size % 8 * 8);
      }
    return operand;
  }

  void check_unchanged(const Operand &before) const {
    if (memcmp(read().data(), before.data(), before.size() * sizeof(double)) != 0)
      fault("shared memory changed between a wgmma that reads it and that wgmma's wait");
  }
};

// One warp's 16 rows of a wgmma.
struct PendingProduct {
  NumberType type;
  bool adds;
  SharedOperand shared_a, shared_b; // shared_a has no rows if A is in registers
  Operand a, b;
  std::vector<uint32_t *> accumulators; // lane by lane

  void land() const {
    if (shared_a.rows) shared_a.check_unchanged(a);
    shared_b.check_unchanged(b);
    auto next = accumulators.begin();
    for (int lane = 0; lane < WARP_SIZE; lane++)
      for (int i = 0; i < shared_b.rows / 2; i++, next++)
        **next = accumulate(type, adds ? **next : 0, product_at(a, b, shared_b.depth, lane, i));
  }
};

uint64_t uniform_value(Frames frames, const Argument &argument) {
  for (int lane = 1; lane < WARP_SIZE; lane++)
    if (frames[lane]->get(argument) != frames[0]->get(argument))
      fault("the lanes of a warp give a wgmma different descriptors");
  return frames[0]->get(argument);
}

// The arguments are d, a, b, whether to add, two signs, and for each 16-bit operand in shared
// memory whether it is transposed.
Action multiply_async(const Instruction &in) {
  const Shape shape = shape_of(in);
  const NumberType sum = in.type(0), a_type = in.type(1), b_type = in.type(2);
  const bool is_a_shared = !in[1].is_list, may_transpose = a_type.bits == 16;
  if (sum.bits != 32 || int(in[0].values.size()) != shape.n / 2) in.refuse();
  if (sum.kind == NumberType::FLOAT && (in[4].values[0].number != 1 || in[5].values[0].number != 1))
    in.refuse();
  const bool is_a_k_major = !(may_transpose && is_a_shared && in[6].values[0].number);
  const bool is_b_k_major = !(may_transpose && in[6 + is_a_shared].values[0].number);

  return for_whole_warp(in, [=, &in](Frames frames) {
    const Block &block = *running->block;
    const int first_row = int(running->warp - block.warps.data()) % 4 * 16;
    auto product = std::make_shared<PendingProduct>();
    product->type = sum;
    product->adds = uniform_value(frames, in[3]);
    if (is_a_shared)
      product->shared_a = {
          block.shared, uniform_value(frames, in[1]), a_type, is_a_k_major, first_row, 16, shape.k};
    product->shared_b = {
        block.shared, uniform_value(frames, in[2]), b_type, is_b_k_major, 0, shape.n, shape.k};
    product->a =
        is_a_shared ? product->shared_a.read() : read_fragments(frames, in[1], a_type, 2, shape.k);
    product->b = product->shared_b.read();
    product->accumulators.reserve(WARP_SIZE * shape.n / 2);
    for (int lane = 0; lane < WARP_SIZE; lane++)
      for (const Value &value : in[0].values)
        product->accumulators.push_back(
            static_cast<uint32_t *>(frames[lane]->operands[value.number].address));
    running->warp->products.open.emplace_back([product] { product->land(); });
  });
}

Action fence_products(const Instruction &in) {
  return for_whole_warp(in, [](Frames) {});
}

Action commit_products(const Instruction &in) {
  return for_whole_warp(in, [](Frames) { running->warp->products.commit(); });
}

Action wait_for_products(const Instruction &in) {
  return for_whole_warp(
      in, [&in](Frames frames) { running->warp->products.wait(frames[0]->get(in[0])); });
}

} // namespace

const Opcode MATRIX_OPCODES[] = {
    {"ldmatrix", move_matrices},
    {"stmatrix", move_matrices},
    {"mma", multiply},
    {"wgmma.mma_async", multiply_async},
    {"wgmma.fence", fence_products},
    {"wgmma.commit_group", commit_products},
    {"wgmma.wait_group", wait_for_products},
    {nullptr, nullptr},
};
