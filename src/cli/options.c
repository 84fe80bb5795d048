// One table lists the options. Both `--option value` and `--option=value` work, in any order, and
// an option that could have no effect on the chosen action is refused rather than ignored.
#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/diagnostics.h"
#include "cli/console.h"

static const char HELP[] =
    "Usage: hierc FILE [action] [options]\n"
    "\n"
    "Compiles array mathematics to CUDA. With no action, it checks FILE and prints nothing.\n"
    "FILE may be - for standard input.\n"
    "\n"
    "Actions:\n"
    "  --emit FORMAT         print kernel, cuda, header, ptx, cubin, schedule, ir or hd; no GPU\n"
    "  --explain             show the mapping to the GPU and its costs; needs no GPU\n"
    "  --run                 run the kernel, and print the outputs that have no --out\n"
    "  --check               compare the GPU's results with the interpreter's\n"
    "  --bench               time the kernel, or rank a schedule's alternatives\n"
    "  --tune                search for a faster schedule, and print it\n"
    "  --devices             list the GPUs, the driver and NVRTC; takes no FILE\n"
    "  -h, --help            print this\n"
    "  --version             print the version\n"
    "\n"
    "The program:\n"
    "  --kernel NAME         which of the file's kernels\n"
    "  --backward X,W        take its backward kernel, for the gradients of these inputs\n"
    "  --forward X,W         take the forward kernel that saves what that one needs\n"
    "  --import-dir DIR      what FILE's imports are relative to; by default, its own folder\n"
    "  -D NAME=VALUE         set a size, a scalar parameter, a const or a type\n"
    "  --assume NAME=VALUE   plan for a size without fixing it\n"
    "  --schedule FILE|TEXT  replace the file's schedule: 'C: block(i=64, j=64|128)'\n"
    "  --arch sm_90          the GPU to plan for; native means this machine's\n"
    "  --fp32 MODE           how f32 contractions multiply: auto (default), ieee, tf32 or "
    "emulated\n"
    "\n"
    "Data:\n"
    "  --in A=a.npy          an input or inout array; also A=random, A=random:0..100\n"
    "  --out C=c.npy         where an output, inout array or temporary goes\n"
    "  --expect C=c.npy      with --run, compare an output with your own reference\n"
    "  --seed N              the seed of random inputs (default 0)\n"
    "\n"
    "Running and reporting:\n"
    "  --device DEVICE       auto (default), cpu, gpu or gpu:N\n"
    "  --budget SECONDS      how long --tune may take (default 10)\n"
    "  -o FILE               where the text goes; FILE.html makes a page of --explain or --bench\n"
    "  --json                JSON from --check, --expect, --bench, --tune, --explain and "
    "--devices\n"
    "\n"
    "Examples:\n"
    "  hierc matmul.hd --emit cuda\n"
    "  hierc matmul.hd --run --in A=a.npy --in B=b.npy --out C=c.npy\n"
    "  hierc matmul.hd --bench -D M=4096 -D N=4096 -D K=4096\n"
    "\n"
    "Exit status: 0; 1 for a fault in the program, data, device or a check; 2 for wrong usage.\n";

const char *options_help(void) { return HELP; }

typedef enum {
  OPTION_ACTION,
  OPTION_EMIT,
  OPTION_OUTPUT,
  OPTION_KERNEL,
  OPTION_FORWARD,
  OPTION_BACKWARD,
  OPTION_IMPORT_DIR,
  OPTION_DEFINE,
  OPTION_ASSUME,
  OPTION_IN,
  OPTION_OUT,
  OPTION_EXPECT,
  OPTION_DEVICE,
  OPTION_ARCH,
  OPTION_SCHEDULE,
  OPTION_FP32,
  OPTION_JSON,
  OPTION_BUDGET,
  OPTION_SEED,
} OptionKind;

enum {
  RUNS = 1 << ACTION_RUN | 1 << ACTION_CHECK,
  TIMES = 1 << ACTION_BENCH | 1 << ACTION_TUNE,
  REPORTS = RUNS | TIMES | 1 << ACTION_EXPLAIN | 1 << ACTION_DEVICES,
};

typedef struct {
  const char *name;
  OptionKind kind;
  const char *example; // of its value; null if it takes none
  Action action;       // that it selects
  unsigned only_with;  // the actions that it applies to, as bits; 0 for all
  const char *needs;   // the same, in words
} Option;

static const Option OPTIONS[] = {
    {"--emit", OPTION_EMIT, "cuda", .action = ACTION_EMIT},
    {"--run", OPTION_ACTION, .action = ACTION_RUN},
    {"--check", OPTION_ACTION, .action = ACTION_CHECK},
    {"--bench", OPTION_ACTION, .action = ACTION_BENCH},
    {"--tune", OPTION_ACTION, .action = ACTION_TUNE},
    {"--explain", OPTION_ACTION, .action = ACTION_EXPLAIN},
    {"--devices", OPTION_ACTION, .action = ACTION_DEVICES},
    {"--help", OPTION_ACTION, .action = ACTION_HELP},
    {"-h", OPTION_ACTION, .action = ACTION_HELP},
    {"--version", OPTION_ACTION, .action = ACTION_VERSION},
    {"-o", OPTION_OUTPUT, "FILE", .only_with = REPORTS | 1 << ACTION_EMIT,
     "an action, such as --emit cuda"},
    {"--kernel", OPTION_KERNEL, .example = "NAME"},
    {"--forward", OPTION_FORWARD, .example = "X,W"},
    {"--backward", OPTION_BACKWARD, .example = "X,W"},
    {"--import-dir", OPTION_IMPORT_DIR, .example = "DIR"},
    {"-D", OPTION_DEFINE, .example = "N=1024"},
    {"--assume", OPTION_ASSUME, .example = "N=4096"},
    {"--in", OPTION_IN, "A=a.npy", .only_with = REPORTS | 1 << ACTION_EMIT,
     "an action, such as --run"},
    {"--out", OPTION_OUT, "C=c.npy", .only_with = RUNS, "--run or --check"},
    {"--expect", OPTION_EXPECT, "C=c.npy", .only_with = 1 << ACTION_RUN, "--run"},
    {"--device", OPTION_DEVICE, .example = "gpu"},
    {"--arch", OPTION_ARCH, .example = "sm_90"},
    {"--schedule", OPTION_SCHEDULE, .example = "'C: block(i=64, j=64)'"},
    {"--fp32", OPTION_FP32, .example = "tf32"},
    {"--json", OPTION_JSON, .only_with = REPORTS,
     "--check, --expect, --bench, --tune, --explain or --devices"},
    {"--budget", OPTION_BUDGET, "30", .only_with = 1 << ACTION_TUNE, "--tune"},
    {"--seed", OPTION_SEED, "1", .only_with = RUNS | TIMES, "--run, --check, --bench or --tune"},
};

typedef struct {
  Arena *arena;
  Options options;
  const char *action_name;
  bool is_given[COUNT_OF(OPTIONS)];
} Parser;

const char *pairs_find(const PairList *pairs, const char *name) {
  for (int i = 0; i < pairs->count; i++)
    if (text_equal(pairs->items[i].name, name)) return pairs->items[i].value;
  return NULL;
}

static void add_pair(Arena *arena, PairList *pairs, const Option *option, const char *text) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text || !equals[1])
    console_fail(EXIT_USAGE, "%s needs a name and a value, not '%s'\nfor example, %s %s",
                 option->name, text, option->name, option->example);
  Pair pair = {text_copy(arena, text, (size_t)(equals - text)), equals + 1};
  const char *earlier = pairs_find(pairs, pair.name);
  if (earlier && !text_equal(earlier, pair.value))
    console_fail(EXIT_USAGE, "%s gives '%s' twice: as '%s' and as '%s'", option->name, pair.name,
                 earlier, pair.value);
  if (!earlier) LIST_PUSH(arena, pairs, pair);
}

// The place of `value` among `choices`.
static int choose(Arena *arena, const Option *option, const char *value, const char *const *choices,
                  int count) {
  Text all = {.arena = arena};
  for (int i = 0; i < count; i++) {
    if (text_equal(value, choices[i])) return i;
    text_printf(&all, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", choices[i]);
  }
  console_fail(EXIT_USAGE, "%s takes %s, not '%s'", option->name, text_string(&all), value);
}

static uint64_t parse_count(const char *what, const char *text, uint64_t most) {
  char *end;
  errno = 0;
  unsigned long long count = strtoull(text, &end, 10);
  if (!isdigit((unsigned char)*text) || *end || errno || count > most)
    console_fail(EXIT_USAGE, "%s needs a whole number, not '%s'", what, text);
  return count;
}

static double parse_seconds(const char *text) {
  char *end;
  double seconds = strtod(text, &end);
  if (end == text || (*end && !text_equal(end, "s")) || !(seconds > 0) || isinf(seconds))
    console_fail(EXIT_USAGE, "--budget needs a positive number of seconds, not '%s'", text);
  return seconds;
}

static void set_device(Parser *parser, const Option *option, const char *value) {
  static const char *const NAMES[] = {"auto", "cpu", "gpu", "gpu:N"};
  static const hier_device DEVICES[] = {HIER_DEVICE_AUTO, HIER_DEVICE_CPU, HIER_DEVICE_GPU};
  bool is_numbered = strncmp(value, "gpu:", 4) == 0;
  parser->options.gpu = is_numbered ? (int)parse_count("--device gpu:N", value + 4, INT_MAX) : -1;
  parser->options.device =
      is_numbered ? HIER_DEVICE_GPU
                  : DEVICES[choose(parser->arena, option, value, NAMES, COUNT_OF(NAMES))];
}

static void set_pass(Parser *parser, Pass pass, const char *names) {
  Options *options = &parser->options;
  if (options->pass != PASS_AS_WRITTEN)
    console_fail(EXIT_USAGE, "give one --forward or one --backward\nit takes a list, such as X,W");
  options->pass = pass;
  const char **list = NEW_ARRAY(parser->arena, const char *, strlen(names) + 2);
  options->differentiated = list;
  do {
    size_t length = strcspn(names, ",");
    *list++ = text_copy(parser->arena, names, length);
    names += length;
  } while (*names++);
}

static void set_action(Parser *parser, const Option *option) {
  Action *action = &parser->options.action;
  if (*action == ACTION_HELP || *action == ACTION_VERSION) return;
  bool overrides = option->action == ACTION_HELP || option->action == ACTION_VERSION;
  if (*action != ACTION_NONE && !overrides && (*action != option->action || *action == ACTION_EMIT))
    console_fail(EXIT_USAGE, "%s and %s are both actions; give one at a time", parser->action_name,
                 option->name);
  *action = option->action;
  parser->action_name = option->name;
}

static void apply(Parser *parser, const Option *option, const char *value) {
  static const char *const FORMATS[] = {"kernel", "cuda",     "header", "ptx",
                                        "cubin",  "schedule", "ir",     "hd"};
  static const hier_format EMITTED[] = {HIER_EMIT_KERNEL, HIER_EMIT_CUDA,  HIER_EMIT_HEADER,
                                        HIER_EMIT_PTX,    HIER_EMIT_CUBIN, HIER_EMIT_SCHEDULE,
                                        HIER_EMIT_IR,     HIER_EMIT_HD};
  static const char *const MODES[] = {"auto", "tf32", "emulated", "ieee"};
  Arena *arena = parser->arena;
  Options *options = &parser->options;
  if (option->action != ACTION_NONE) set_action(parser, option);
  switch (option->kind) {
  case OPTION_ACTION: break;
  case OPTION_EMIT:
    options->format = EMITTED[choose(arena, option, value, FORMATS, COUNT_OF(FORMATS))];
    break;
  case OPTION_OUTPUT: options->output = text_equal(value, "-") ? NULL : value; break;
  case OPTION_KERNEL: options->kernel = value; break;
  case OPTION_FORWARD: set_pass(parser, PASS_FORWARD, value); break;
  case OPTION_BACKWARD: set_pass(parser, PASS_BACKWARD, value); break;
  case OPTION_DEFINE: add_pair(arena, &options->definitions, option, value); break;
  case OPTION_ASSUME: add_pair(arena, &options->assumptions, option, value); break;
  case OPTION_IN: add_pair(arena, &options->inputs, option, value); break;
  case OPTION_OUT: add_pair(arena, &options->outputs, option, value); break;
  case OPTION_EXPECT: add_pair(arena, &options->expectations, option, value); break;
  case OPTION_DEVICE: set_device(parser, option, value); break;
  case OPTION_ARCH: options->arch = value; break;
  case OPTION_IMPORT_DIR: options->import_dir = value; break;
  case OPTION_SCHEDULE: options->schedule = value; break;
  case OPTION_FP32:
    options->fp32 = HIER_FP32_AUTO + choose(arena, option, value, MODES, COUNT_OF(MODES));
    break;
  case OPTION_JSON: options->as_json = true; break;
  case OPTION_BUDGET: options->seconds = parse_seconds(value); break;
  case OPTION_SEED: options->seed = parse_count("--seed", value, UINT64_MAX); break;
  }
}

static const Option *find_option(Arena *arena, const char *name) {
  const char *names[COUNT_OF(OPTIONS)];
  for (int i = 0; i < COUNT_OF(OPTIONS); i++) {
    if (text_equal(name, OPTIONS[i].name)) return &OPTIONS[i];
    names[i] = OPTIONS[i].name;
  }
  const char *closest = spelling_closest(name, names, COUNT_OF(OPTIONS));
  console_fail(EXIT_USAGE, "unknown option '%s'\n%s", name,
               closest ? text_format(arena, "did you mean %s?", closest)
                       : "hierc --help lists the options");
}

// Takes the option that begins `words`, and returns how many of them it used.
static int parse_option(Parser *parser, int count, char **words) {
  const char *word = words[0];
  // As with a C compiler, -DN=5 and -oFILE need no space.
  bool is_joined = (word[1] == 'D' || (word[1] == 'o' && strncmp(word, "-out", 4) != 0)) && word[2];
  size_t length = is_joined ? 2 : strcspn(word, "=");
  const Option *option = find_option(parser->arena, text_copy(parser->arena, word, length));
  const char *value = word[length] ? word + length + (word[length] == '=') : NULL;
  if (value && !option->example) console_fail(EXIT_USAGE, "%s takes no value", option->name);
  bool takes_next = option->example && !value && count > 1 && strncmp(words[1], "--", 2) != 0;
  if (takes_next) value = words[1];
  if (option->example && (!value || (!*value && option->kind != OPTION_SCHEDULE)))
    console_fail(EXIT_USAGE, "%s needs a value\nfor example, %s %s", option->name, option->name,
                 option->example);
  parser->is_given[option - OPTIONS] = true;
  apply(parser, option, value ? value : "");
  return 1 + takes_next;
}

static void set_file(Parser *parser, const char *word) {
  const char *earlier = parser->options.file;
  parser->options.file = word;
  if (!earlier) return;
  if (strchr(word, '='))
    console_fail(EXIT_USAGE,
                 "'%s' follows no option\neach NAME=VALUE needs its own -D, --in or --out", word);
  for (int i = 0; i < COUNT_OF(OPTIONS); i++) {
    const char *name = OPTIONS[i].name;
    if (name[1] == '-' && (text_equal(name + 2, word) || text_equal(name + 2, earlier)))
      console_fail(EXIT_USAGE, "'%s' was taken for a second file\ndid you mean %s?", name + 2,
                   name);
  }
  console_fail(EXIT_USAGE, "hierc takes one file, but was given '%s' and '%s'", earlier, word);
}

static bool has_extension(const char *path, const char *extension) {
  const char *own = path ? strrchr(path, '.') : NULL;
  return own && strcasecmp(own, extension) == 0;
}

static bool goes_to(const Options *options, const char *extension) {
  return has_extension(options->output, extension);
}

bool options_want_page(const Options *options) {
  return goes_to(options, ".html") || goes_to(options, ".htm");
}

static bool names_another_format(const char *path) {
  static const char *const EXTENSIONS[] = {
      ".csv",     ".tsv",         ".txt",     ".json", ".jsonl", ".xml",  ".yaml",
      ".yml",     ".md",          ".html",    ".htm",  ".xls",   ".xlsx", ".ods",
      ".parquet", ".arrow",       ".feather", ".npz",  ".pt",    ".pth",  ".pkl",
      ".pickle",  ".safetensors", ".gguf",    ".onnx", ".h5",    ".hdf5", ".nc",
      ".mat",     ".mtx",         ".fits",    ".raw",  ".png",   ".jpg",  ".jpeg",
      ".gif",     ".bmp",         ".tif",     ".tiff", ".pgm",   ".ppm",  ".wav",
      ".gz",      ".bz2",         ".xz",      ".zst",  ".zip",   ".hd",   ".cu"};
  for (int i = 0; i < COUNT_OF(EXTENSIONS); i++)
    if (has_extension(path, EXTENSIONS[i])) return true;
  return false;
}

void options_check_file_names(const Options *options) {
  if (goes_to(options, ".npy"))
    console_fail(EXIT_USAGE,
                 "-o writes text, not the array that '%s' suggests\n"
                 "save an array with --out NAME=%s",
                 options->output, options->output);
  for (int i = 0; i < options->outputs.count; i++) {
    Pair output = options->outputs.items[i];
    if (!names_another_format(output.value)) continue;
    const char *extension = strrchr(output.value, '.');
    console_fail(EXIT_USAGE,
                 "--out writes .npy files, not %s\ngive --out %s=%.*s.npy, and convert what "
                 "numpy.load() reads from it",
                 extension, output.name, (int)(extension - output.value), output.value);
  }
}

static void check_combination(const Parser *parser) {
  const Options *options = &parser->options;
  Action action = options->action;
  if (action == ACTION_DEVICES && options->file)
    console_fail(EXIT_USAGE, "--devices takes no file");
  if (action != ACTION_DEVICES && !options->file)
    console_fail(EXIT_USAGE, "no file was given\ntry hierc FILE --emit cuda, or hierc --help");
  for (int i = 0; i < COUNT_OF(OPTIONS); i++)
    if (parser->is_given[i] && OPTIONS[i].only_with && !(OPTIONS[i].only_with >> action & 1))
      console_fail(EXIT_USAGE, "%s goes with %s", OPTIONS[i].name, OPTIONS[i].needs);
  if (action == ACTION_RUN && options->as_json && !options->expectations.count)
    console_fail(EXIT_USAGE, "--run has no JSON form\nwrite the outputs as .npy files with --out");
  if (options_want_page(options) &&
      (options->as_json || (action != ACTION_EXPLAIN && action != ACTION_BENCH)))
    console_fail(EXIT_USAGE, "only --explain and --bench make a web page, and not with --json");
  if (options->device == HIER_DEVICE_CPU && (action == ACTION_CHECK || TIMES >> action & 1))
    console_fail(EXIT_USAGE, "%s runs on a GPU, so it cannot go with --device cpu",
                 parser->action_name);
}

Options options_parse(Arena *arena, int count, char **words) {
  Parser parser = {arena, .options = {.device = HIER_DEVICE_AUTO, .gpu = -1}};
  bool has_options = true;
  for (int i = 0; i < count;) {
    if (!has_options || words[i][0] != '-' || !words[i][1]) {
      set_file(&parser, words[i++]);
    } else if (text_equal(words[i], "--")) {
      has_options = false;
      i++;
    } else {
      i += parse_option(&parser, count - i, words + i);
    }
  }
  if (REPORTS >> parser.options.action & 1)
    parser.options.as_json |= goes_to(&parser.options, ".json");
  if (parser.options.action != ACTION_HELP && parser.options.action != ACTION_VERSION)
    check_combination(&parser);
  return parser.options;
}
