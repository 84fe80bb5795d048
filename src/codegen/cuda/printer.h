// What the files of the CUDA printer share.
#ifndef CODEGEN_CUDA_PRINTER_H
#define CODEGEN_CUDA_PRINTER_H

#include "codegen/codegen.h"
#include "codegen/cuda/code.h"
#include "codegen/kernel/kernel.h"

enum { LINE_WIDTH = 100 };

// The names in use, innermost last.
typedef struct {
  Table taken;
  LIST(const char *) order;
} Names;

typedef struct {
  Arena *arena;
  Text *out;
  int depth; // of indentation
  Names names;
  Table codes;            // the Code that stands for each symbol, memory, variable or array
  const Kernel *kernel;   // null in host code
  const PolyList *facts;  // where the instruction being printed stands
  const int *fault_codes; // by fault site; null to count from 1
  SymbolList unrolled;    // the counters of the fully unrolled loops that are open
  bool is_anonymous;      // names are only numbered, and comments are left out
  bool is_outlining;      // the kernel calls its long functions, and does not inline them
  Table buffers;          // in plain steps: the names of the buffers in scratch
  Table origins;          // the `#line` for each global array; empty without line information
  const char *origin;     // the one that comes before each line, or null
} Printer;

Printer printer_create(Text *out);

// ---- names.c ----

// The nearest name to `preferred` that is legal in C and CUDA and hides no other.
const char *names_claim(Printer *printer, const char *preferred);
void names_reserve(Printer *printer, const char *name);
// Frees the names claimed since `names.order.count` was `mark`.
void names_release(Printer *printer, int mark);

// Claims a name for a thing, and returns it.
const char *printer_name(Printer *printer, const void *thing, const char *preferred, Type type);
void printer_bind(Printer *printer, const void *thing, Code code);
Code printer_code(const Printer *printer, const void *thing);

// ---- lines.c ----

// Writes one line of code at the current depth, wrapped if it is too long.
void print_line(Printer *printer, const char *format, ...) PRINTF_LIKE(2);
// Writes any text as a comment, wrapped, keeping its line breaks.
void print_comment(Printer *printer, const char *text);
// Separates what follows with a blank line, unless it opens a block or one is there already.
void print_gap(Printer *printer);
void lines_add_gap(Text *out);
// Ends the block that a line ending in `{` opened, after `depth` was raised.
void print_close(Printer *printer);

// ---- indices.c and values.c ----

typedef enum {
  INDEX_NATURAL, // may be unsigned, if that saves a cast
  INDEX_SIGNED,
  INDEX_SMALL, // signed, and known to be an offset into a small array
} IndexUse;

Code cuda_index(Printer *printer, const Poly *index, IndexUse use);
Code cuda_value(Printer *printer, const Value *value);
Code cuda_address(Printer *printer, const Value *element);

// ---- statements.c and kernels.c ----

void cuda_print_block(Printer *printer, const Block *block);
// As in `[16][TILE]`.
const char *cuda_dimensions(Printer *printer, const Memory *memory);

// How a module's kernels appear in a file.
typedef struct {
  const Module *module;
  const char *suffix; // for their names, or null to keep those that the launch list knows
  bool is_exported;
  const int *fault_codes;
  Table *twins;              // the names of the file's kernels by their code, to share; or null
  const char **kernel_names; // by Launch.number; set by cuda_print_module()
  Table constant_names;      // by the name that the launch list knows; set likewise
} Listing;

void cuda_print_module(Printer *printer, Listing *listing);

// ---- origins.c ----

void origins_begin(Printer *printer, const struct Group *group);
// The line being made uses the global array at this address.
void origins_mention(Printer *printer, Address address);

// ---- outlining.c ----

bool outlining_is_needed(const Kernel *kernel);
// Given the code of an application, returns what the kernel being printed uses for it.
Code outlining_apply(const Printer *printer, const Value *value, Code call);

// ---- helpers.c ----

// Appends the paragraphs of device/*.cuh that `code` uses, each after those that it uses.
void cuda_print_helpers(const char *code, Text *out);
// The same in two steps, which print nothing twice. The first appends only what must come before
// the code: types, and prototypes of functions.
Table helpers_index(Arena *arena);
void helpers_declare(const Table *helpers, const char *code, Text *out);
void helpers_define(const Table *helpers, const char *code, Text *out);

// ---- host.c and signature.c ----

// These need the program's sizes, scalars and arrays to be bound.
Code cuda_host_expr(Printer *printer, const Expr *expr);
Code cuda_host_index(Printer *printer, const Poly *poly);
Code cuda_host_symbol(Printer *printer, const Symbol *symbol);

// Each binds the parameters' names, and writes a function's head followed by `end`.
void cuda_print_launcher_head(Printer *printer, const Launcher *launcher, const char *start,
                              const char *end);
void cuda_print_scratch_head(Printer *printer, const Launcher *launcher, const char *start,
                             const char *end);
// A fault's code is 1 + its place among the sites of both modules, each counted once.
const int *launcher_fault_codes(Arena *arena, const Launcher *launcher, const Module *module);
void cuda_print_launcher_comment(Printer *printer, const Launcher *launcher);

// ---- conditions.c ----

// Returns from a launcher if the call is not valid: for any module, and for one.
void cuda_print_call_tests(Printer *printer, const Program *program);
void cuda_print_list_tests(Printer *printer, const LaunchList *list);
// Whether the module can serve a valid call on `stream`.
Code cuda_module_test(Printer *printer, const Listing *listing);
// All that a module needs of the sizes and addresses, with no text if that is nothing.
Code cuda_module_assumptions(Printer *printer, const Module *module);

// ---- steps.c and launcher.c ----

// A launch's block and its shared memory, as arguments.
const char *cuda_block_text(Printer *printer, const Launch *launch);
// A launcher's code for the module's steps, which returns their status.
void cuda_print_steps(Printer *printer, const Listing *listing);
// The same steps as a person would write them: `kernel<<<grid, block>>>(...)`, and no statuses.
void cuda_print_plain_steps(Printer *printer, const Listing *listing);
// `listings` are by Tier.
void cuda_print_launcher(Printer *printer, const Launcher *launcher, const Listing *listings);

#endif
