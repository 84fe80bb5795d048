// What the frontend refuses for its size alone. Each limit is far above real use, and together they
// bound the time, memory and stack that every later stage needs. docs/limits.md lists them, with
// MAX_RANK from ir/program.h.
#ifndef FRONTEND_LIMITS_H
#define FRONTEND_LIMITS_H

enum {
  // Some 30,000 statements, imported ones included. The syntax tree can take a hundred times the
  // size of its text.
  MAX_SOURCE_BYTES = 2 << 20,

  // Files within files, which the loader recurses on, and files in all.
  MAX_IMPORT_DEPTH = 32,
  MAX_IMPORTS = 1024,

  // Names are copied into messages, tables and generated code at every use.
  MAX_NAME_BYTES = 255,

  // Operands within operands, counting through the functions called. The checker recurses on these,
  // and must fit a thread's stack of 512 KB. Clang allows as many brackets.
  MAX_NESTING = 256,

  // The depth of a checked expression, which every later stage recurses on. A chain `a + b + c` is
  // as deep as it is long, and a 31 x 31 filter written out term by term still fits.
  MAX_DEPTH = 1024,

  // Symbols that the parser holds. A level of nesting takes at most eight: `sum[i, j in a..(`.
  MAX_PARSER_STACK = 8 * MAX_NESTING + 512,

  // With two iterations each, this many nested loops would run for hours.
  MAX_LOOP_NESTING = 32,

  // Indices in scope at once: four times the largest rank, and one bit each in a set.
  MAX_INDICES = 64,

  // Operations in one expression, and in a file, once constants and functions are expanded. A few
  // lines that each use the last one twice would otherwise unfold to billions.
  MAX_EXPRESSION_SIZE = 100 * 1000,
  MAX_FILE_SIZE = 4 * 1000 * 1000,

  // Each GPU kernel that reads a table holds a copy in its source. This covers every 16-bit value.
  MAX_TABLE_ELEMENTS = 1 << 16,

  // Calls within calls, which the checker recurses on, and the statements that a file's calls
  // expand
  // to: as many as its text could hold. Kernels that each call the last twice would unfold too.
  MAX_CALL_DEPTH = 32,
  MAX_CALLED_STATEMENTS = 1 << 16,

  // Looking for what a misspelt name meant takes time in proportion to the file.
  MAX_ERRORS = 25,
};

#endif
