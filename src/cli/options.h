// The command line, parsed. Wrong usage is reported here, and ends the process.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "base/list.h"
#include "hierrt.h"

typedef enum {
  ACTION_NONE,
  ACTION_EMIT,
  ACTION_RUN,
  ACTION_CHECK,
  ACTION_BENCH,
  ACTION_TUNE,
  ACTION_EXPLAIN,
  ACTION_DEVICES,
  ACTION_HELP,
  ACTION_VERSION,
} Action;

typedef enum { PASS_AS_WRITTEN, PASS_FORWARD, PASS_BACKWARD } Pass;

// NAME=VALUE.
typedef struct {
  const char *name, *value;
} Pair;
typedef LIST(Pair) PairList;

typedef struct {
  Action action;
  hier_format format; // of --emit
  const char *file;   // "-" for standard input
  const char *output; // or null for standard output
  const char *kernel, *import_dir, *arch, *schedule;
  Pass pass;
  const char *const *differentiated; // the pass's inputs, and then a null
  PairList definitions, assumptions, inputs, outputs, expectations;
  hier_device device;
  int gpu; // -1 unless --device names one
  hier_fp32 fp32;
  bool as_json;
  double seconds; // 0 unless --budget is given
  uint64_t seed;
} Options;

Options options_parse(Arena *arena, int count, char **words);

// Whether -o names a web page.
bool options_want_page(const Options *options);

const char *options_help(void);

// The value bound to a name, or null.
const char *pairs_find(const PairList *pairs, const char *name);

// Fails if a file would get a name that makes other programs misread it.
void options_check_file_names(const Options *options);

#endif
