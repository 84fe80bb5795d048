// The Kernel IR: one GPU kernel as a small structured tree, and the builder that makes it.
//
// The builder folds as it goes, so a skeleton always asks for the general thing. A guard that the
// algebra proves is dropped, a loop of one trip is its body, and a name that nothing uses is
// removed at the end. Host symbols, scalars and global memories that the body mentions become the
// kernel's parameters. Names are only hints: the printer makes them legal and distinct.
#ifndef CODEGEN_KERNEL_H
#define CODEGEN_KERNEL_H

#include "ir/launch.h"
#include "ir/target.h"

typedef struct Value Value;
typedef struct Instruction Instruction;
typedef struct Kernel Kernel;
typedef struct Builder Builder;
typedef LIST(const Value *) ValueList;
typedef LIST(Instruction *) Block;

// ---- Memory ----

typedef enum { SPACE_REGISTER, SPACE_SHARED, SPACE_GLOBAL, SPACE_CONSTANT } Space;

// An array that a kernel can index. A variable is a register array of rank 0, and a global array
// has rank 1: it is indexed by an offset in elements.
typedef struct Memory Memory;
struct Memory {
  Space space;
  const char *name;
  Type type;
  int rank;
  const Poly **dims; // constants, named or not; null for a global array
  int alignment;     // bytes; the builder raises it for register and shared arrays as copies need
  int shared_offset; // bytes into the block's shared memory
  Address address;   // SPACE_GLOBAL
  bool is_small;     // SPACE_GLOBAL: at most 2^30 elements, so offsets into it fit 32 bits
  bool is_written;   // set by the builder
  bool may_alias;    // SPACE_GLOBAL: not __restrict__, as other blocks write what this one reads
  bool is_cursor;    // see build_cursor()
  // Of a name made by build_let() or build_call_result(), which is never stored to.
  const Value *definition;
  const Array *table; // whose elements it holds; see build_table()
};

// More shared memory than this must be asked for at launch.
enum { STATIC_SHARED_LIMIT = 48 << 10 };

// Of any array but a global one.
int64_t memory_bytes(const Memory *memory);

// ---- Values ----

typedef enum {
  VALUE_CONSTANT,
  VALUE_INDEX,   // a Poly, as an i64; the printer uses 32 bits where the result is the same
  VALUE_SCALAR,  // a scalar parameter of the program, as type_widened() of its type
  VALUE_ELEMENT, // read where the value is used, not where it was made
  VALUE_APPLY,   // typed as ops.h says, with the language's semantics
  VALUE_CAST,    // the language's cast
  VALUE_CALL,    // of a device helper or a CUDA built-in
  // The rest stand only as arguments of calls.
  VALUE_ADDRESS, // of an element
  VALUE_TENSOR_MAP,
} ValueKind;

struct Value {
  ValueKind kind;
  Type type;
  ValueList operands; // of an application, a cast or a call
  union {
    Scalar constant;
    const Poly *index;
    const Var *scalar;
    // As an argument of a call it may have fewer indices than its rank, and is then a subarray.
    struct {
      Memory *memory;
      PolyList indices;
    } element; // VALUE_ADDRESS too
    Op op;
    struct {
      const char *name;
      PolyList template_arguments; // constants
    } call;
    struct {
      const char *name;
      const TensorMap *map;
    } tensor_map;
  };
};

const Value *value_constant(Builder *b, Scalar constant);
const Value *value_int(Builder *b, Type type, int64_t value); // of any type
const Value *value_index(Builder *b, const Poly *index);
const Value *value_scalar(Builder *b, const Var *scalar);
const Value *value_element(Builder *b, Memory *memory, PolyList indices);
const Value *value_address(Builder *b, const Value *element);
const Value *value_cast(Builder *b, const Value *value, Type to);
const Value *value_apply(Builder *b, Op op, const Value *const *operands);
const Value *value_unary(Builder *b, Op op, const Value *x);
const Value *value_binary(Builder *b, Op op, const Value *x, const Value *y);
const Value *value_select(Builder *b, const Value *condition, const Value *yes, const Value *no);
// A call with no effect but its result, so it is removed if that goes unused. `name` may spell its
// own template arguments, as "hd_shuffle<float>" does.
const Value *value_call(Builder *b, Type type, const char *name, PolyList template_arguments,
                        ValueList arguments);
// A float OP_ADD, OP_SUB or OP_MUL that the CUDA compiler may not fuse with another, and x * y + z.
const Value *value_unfused(Builder *b, Op op, const Value *x, const Value *y);
const Value *value_fused(Builder *b, const Value *x, const Value *y, const Value *z);
const Value *value_tensor_map(Builder *b, const char *name, const TensorMap *map);

// Comparisons of indices become constants where the ranges and the enclosing ifs decide them.
const Value *value_less(Builder *b, const Poly *x, const Poly *y);
const Value *value_within(Builder *b, const Poly *x, const Poly *end); // 0 <= x && x < end
const Value *value_and(Builder *b, const Value *x, const Value *y);    // either may be null
bool value_is_true(const Value *value);
bool value_is_false(const Value *value);

// Lists for the calls above, which copy them: `value_element(b, tile, POLYS(k, i))`.
#define POLYS(...) LIST_OF(PolyList, const Poly *, __VA_ARGS__)
#define VALUES(...) LIST_OF(ValueList, const Value *, __VA_ARGS__)
#define NO_POLYS ((PolyList){0})
#define NO_VALUES ((ValueList){0})

// ---- Instructions ----

typedef enum {
  INSTRUCTION_DECLARE, // a register array or variable, with a first value for all of it or none
  INSTRUCTION_INDEX,   // gives a SYMBOL_LOCAL its value
  INSTRUCTION_STORE,
  INSTRUCTION_COPY, // consecutive elements in one aligned access of 4, 8 or 16 bytes
  INSTRUCTION_ATOMIC,
  INSTRUCTION_CALL,
  INSTRUCTION_FOR,
  INSTRUCTION_IF,
  INSTRUCTION_BARRIER,
  INSTRUCTION_FAULT, // reports a failed bounds check, and goes on
  INSTRUCTION_RETURN,
  INSTRUCTION_COMMENT,
} InstructionKind;

// Any other positive number asks for that factor.
enum { UNROLL_FULLY = -1, UNROLL_AUTO = 0, UNROLL_NEVER = 1 };

struct Instruction {
  InstructionKind kind;
  const PolyList *facts; // what is known where it stands
  union {
    struct {
      Memory *memory;
      const Value *value;
    } declare;
    struct {
      const Symbol *symbol;
      const Value *value;
    } index;
    // A store, a copy or an atomic. `to` is an element, and so is a copy's `from`.
    struct {
      const Value *to, *from;
      int count;     // copy
      Monoid monoid; // atomic
    } move;
    // A call with effects, and the variable that it declares for its result, if any.
    struct {
      const Value *call;
      Memory *result;
    } call;
    struct {
      const Symbol *counter;
      const Poly *start, *end, *step;
      int unroll;
      Block body;
    } loop;
    struct {
      const Value *condition;
      Block yes, no;
      const Value *ends_loop; // of a build_while(): the opposite of its condition
      bool is_rare;           // only unusual data takes it, so reports leave it out
    } branch;
    int fault_site;      // its place in LaunchList.fault_sites
    const char *comment; // empty for just a blank line
  };
};

// ---- Kernels ----

// What a launch passes, and what the kernel knows it as.
typedef struct {
  LaunchArgument argument;
  const Memory *memory; // ARGUMENT_POINTER
  const Symbol *symbol; // ARGUMENT_INDEX
  const char *name;     // ARGUMENT_TENSOR_MAP
} Parameter;

typedef struct {
  const char *name;
  const char *comment; // on the mapping; the printer wraps it, and keeps its line breaks
  const Poly *grid[3]; // null means 1
  int block[3];        // 0 means 1
  int min_blocks;      // per multiprocessor, for __launch_bounds__; 0 to say nothing
  int cluster;         // blocks along x; 0 or 1 for none
  bool is_cooperative; // as in a Launch
  bool wants_divisors; // even for a lone division of the block's number
  // Tells the CUDA compiler which sizes are not negative, so that it tests both ends of a range at
  // once. That gains a wide stencil a tenth on an H100, and upsets other kernels' loops as much.
  bool states_signs;
  // Host Polys known not to be negative; among them, what the class says of the arrays' sizes.
  PolyList facts;
} KernelShape;

struct Kernel {
  KernelShape shape;
  const Symbol *thread_index[3], *block_index[3];
  SymbolList constants; // the named ones that it uses, and the sizes that its class fixes
  LIST(Memory *) shared, constant_arrays, tables;
  int shared_bytes;
  bool has_dynamic_shared; // else it fits the static limit, and is printed as plain arrays
  bool has_overflow;       // some index outgrew the algebra, so the kernel must not be used
  LIST(Parameter) parameters;
  Block body;
};

Builder *builder_create(Algebra *algebra, const Target *target, KernelShape shape);
// Removes what is unused, finds the parameters, and verifies the result.
const Kernel *builder_finish(Builder *b);

Algebra *builder_algebra(const Builder *b);
Arena *builder_arena(const Builder *b);
// What is known here: the shape's facts, and the comparisons of indices in the enclosing ifs.
const PolyList *builder_facts(const Builder *b);

// ---- Names ----

const Poly *build_int(Builder *b, int64_t value);
const Poly *build_constant(Builder *b, const char *name, int64_t value); // once for each name
const Poly *build_thread_index(Builder *b, int dimension);
// The thread's number in its block. If that has several dimensions and `names_parts`, they become
// the ints tx, ty and tz, which need no casts where they are used.
const Poly *build_thread_number(Builder *b, bool names_parts);
const Poly *build_block_index(Builder *b, int dimension);

// Names an index, unless it is a number or one symbol already.
const Poly *build_index(Builder *b, const char *name, const Poly *value);
// The same, and promises that it lies in low..high inclusive. Either may be null.
const Poly *build_ranged_index(Builder *b, const char *name, const Poly *value, const Poly *low,
                               const Poly *high);
// The same for a digit or other share of `whole`: it lies in 0..end, and never exceeds the most
// that `whole` can be.
const Poly *build_share(Builder *b, const char *name, const Poly *value, const Poly *end,
                        const Poly *whole);
// An index from any integer value, such as one read from memory.
const Poly *build_index_from(Builder *b, const char *name, const Value *value, const Poly *low,
                             const Poly *high);
// Promises that a Poly is not negative, until the current block ends.
void build_assume(Builder *b, const Poly *fact);

// Evaluates a value here, once. Constants and values that are already named come back as they are.
const Value *build_let(Builder *b, const char *name, const Value *value);
// A variable to store to, as an element. `first` may be null.
const Value *build_variable(Builder *b, const char *name, Type type, const Value *first);
// One that counts round a ring of buffers that are all alike.
const Value *build_cursor(Builder *b, const char *name, const Value *first);

Memory *build_registers(Builder *b, const char *name, Type type, PolyList dims, const Value *first);
// Lives for the whole kernel, after the shared arrays before it; 0 asks for natural alignment.
Memory *build_shared(Builder *b, const char *name, Type type, PolyList dims, int alignment);
Memory *build_global(Builder *b, const char *name, Type type, Address address, bool is_small);
// Its name is unique in the module, and is the one that a STEP_SET_CONSTANT must give.
Memory *build_constant_array(Builder *b, const char *name, Type type, int64_t count);
// A table's elements as `type`, in rank 1. It counts as registers, since the CUDA compiler folds
// what it can into instructions. The rest is read through the cache.
Memory *build_table(Builder *b, const Array *table, Type type);

// ---- Statements ----

void build_store(Builder *b, const Value *element, const Value *value); // of the same type
// With a count of 1 it is a store. From f32 registers to f16 or bf16, it also rounds, in pairs.
void build_copy(Builder *b, const Value *to, const Value *from, int count);
// On a shared or global element of an arithmetic type: sum, product, max or min.
void build_atomic(Builder *b, Monoid monoid, const Value *element, const Value *value);
// Makes a value_call() for its effects. It may write what its elements and addresses refer to.
void build_call(Builder *b, const char *name, PolyList template_arguments, ValueList arguments);
const Value *build_call_result(Builder *b, const char *result_name, const Value *call);
void build_barrier(Builder *b);
// Waits for the launch before, outside any block. Later loads of the program's inputs move above
// it.
void build_wait_for_previous(Builder *b);
void build_fault(Builder *b, int site);
void build_comment(Builder *b, const char *format, ...) PRINTF_LIKE(2);
void build_blank_line(Builder *b);
// Returns from the kernel unless `condition` holds, which is a fact from then on.
void build_return_unless(Builder *b, const Value *condition);

// Each of these opens a block, which build_end() closes.
void build_if(Builder *b, const Value *condition);
void build_else(Builder *b);
void build_rarely(Builder *b, const Value *condition); // an if that only unusual data takes
// An if that is a loop's whole body. It promises that once the condition fails, it fails in every
// later trip. The loop then ends there, and an unrolled trip may reuse what those before it
// computed.
void build_while(Builder *b, const Value *condition);
// Builds the same code twice: where the condition holds, and so drops guards, and where it does
// not, unless that is nowhere. It closes its own blocks: `for (int n = 0; build_both(b, is_whole,
// n); n++)`.
bool build_both(Builder *b, const Value *condition, int copy);
// Returns the counter, or `start` if there is provably one trip. `step` is positive.
const Poly *build_for(Builder *b, const char *name, const Poly *start, const Poly *end,
                      const Poly *step, int unroll);
// A slot counts 0..extent, a constant, through a thread's registers. It exists apart from any loop,
// so coordinates can be written in it once and then walked by several fully unrolled loops.
// With an extent of 1 the slot is the number 0, and build_for_slot() opens no loop for it.
const Poly *build_slot(Builder *b, const char *name, const Poly *extent);
void build_for_slot(Builder *b, const Poly *slot);
void build_end(Builder *b);

#endif
