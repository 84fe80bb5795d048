// hierc: reads a file, compiles it through libhierrt, and carries out one action. Files are written
// last and together, so that an error leaves none.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/devices.h"
#include "cli/session.h"

// The frontend's own limit is lower, and it words the refusal.
enum { LONGEST_SOURCE = 1 << 26 };

static const char *const *as_strings(Arena *arena, const PairList *pairs) {
  const char **strings = NEW_ARRAY(arena, const char *, pairs->count + 1);
  for (int i = 0; i < pairs->count; i++)
    strings[i] = text_format(arena, "%s=%s", pairs->items[i].name, pairs->items[i].value);
  return strings;
}

// --schedule takes a file if there is one of that name, or if no schedule could be written so.
static bool is_schedule_file(const char *schedule) {
  return schedule && *schedule && (access(schedule, F_OK) == 0 || !strpbrk(schedule, ":({"));
}

static void set_schedule(Arena *arena, const char *schedule, hier_options *settings) {
  settings->schedule = schedule;
  if (!is_schedule_file(schedule)) return;
  Bytes file = file_read(arena, schedule, LONGEST_SOURCE, "for --schedule, ");
  if (strlen(file.bytes) != file.length)
    console_fail(EXIT_FAULT, "the schedule '%s' is not UTF-8 text", schedule);
  settings->schedule = file.bytes;
  settings->schedule_name = schedule;
}

static hier_options compile_options(Arena *arena, const Options *options) {
  hier_options settings = hier_default_options();
  bool is_piped = text_equal(options->file, "-");
  settings.source_name = is_piped ? "<stdin>" : options->file;
  settings.import_dir =
      options->import_dir || is_piped ? options->import_dir : text_folder_of(arena, options->file);
  settings.kernel = options->kernel;
  settings.definitions = as_strings(arena, &options->definitions);
  settings.assumptions = as_strings(arena, &options->assumptions);
  settings.arch = options->arch;
  settings.progress = session_show_progress;
  settings.device = options->action == ACTION_RUN ? options->device : HIER_DEVICE_GPU;
  settings.fp32 = options->fp32;
  settings.flags = console_has_colour() ? HIER_COLOUR : 0;
  set_schedule(arena, options->schedule, &settings);
  return settings;
}

static bool is_parameter(const hier_kernel *kernel, const char *name) {
  hier_parameter parameter = {.struct_size = sizeof parameter};
  for (size_t i = 0; i < hier_parameter_count(kernel); i++)
    if (hier_get_parameter(kernel, i, &parameter) == HIER_OK && text_equal(parameter.name, name))
      return true;
  return false;
}

// The names that --out and --expect give and the signature lacks, or null if there are none.
static const char *const *wanted_temporaries(const Session *session) {
  const PairList *outputs = &session->options.outputs;
  const PairList *expectations = &session->options.expectations;
  const char **names =
      NEW_ARRAY(session->arena, const char *, outputs->count + expectations->count + 1);
  int count = 0;
  for (int i = 0; i < outputs->count + expectations->count; i++) {
    const char *name =
        i < outputs->count ? outputs->items[i].name : expectations->items[i - outputs->count].name;
    bool is_repeat = i >= outputs->count && pairs_find(outputs, name);
    if (!is_repeat && !is_parameter(session->kernel, name)) names[count++] = name;
  }
  return count ? names : NULL;
}

static void require_one_kernel(const Session *session) {
  const Options *options = &session->options;
  bool takes_all = options->action == ACTION_NONE || options->action == ACTION_EMIT ||
                   options->action == ACTION_EXPLAIN;
  if (hier_name(session->kernel) ||
      (takes_all && !options->inputs.count && options->pass == PASS_AS_WRITTEN))
    return;
  Text names = {.arena = session->arena};
  for (size_t i = 0; hier_source_kernel(session->kernel, i); i++)
    text_printf(&names, "%s%s", i ? ", " : "", hier_source_kernel(session->kernel, i));
  console_fail(EXIT_USAGE, "the file has several kernels: %s\nchoose one, as in --kernel %s",
               text_string(&names), hier_source_kernel(session->kernel, 0));
}

// Replaces the kernel by its forward or backward one. Input files have no say in what is saved, so
// that the two agree.
static void take_pass(Session *session, const char *schedule) {
  hier_gradient_options options = hier_default_gradient_options();
  options.inputs = session->options.differentiated;
  hier_kernel *original = session->kernel, **derived = &session->kernel;
  bool is_forward = session->options.pass == PASS_FORWARD;
  *(is_forward ? &options.forward_schedule : &options.backward_schedule) = schedule;
  console_require(hier_differentiate(original, &options, is_forward ? derived : NULL,
                                     is_forward ? NULL : derived),
                  NULL);
  hier_free(original);
  console_show(hier_warnings(session->kernel));
}

static void compile(Session *session) {
  Bytes source = file_read(session->arena, session->options.file, LONGEST_SOURCE, "");
  hier_options settings = compile_options(session->arena, &session->options);
  settings.source_length = source.length;
  const char *schedule = settings.schedule;
  bool is_derived = session->options.pass != PASS_AS_WRITTEN;
  if (is_derived) settings.schedule = NULL;
  console_require(hier_compile(source.bytes, &settings, &session->kernel), NULL);
  console_show(hier_warnings(session->kernel));
  require_one_kernel(session);
  if (is_derived) {
    take_pass(session, schedule);
    return;
  }
  settings.temporaries = wanted_temporaries(session);
  if (!settings.temporaries) return;
  hier_free(session->kernel);
  console_require(hier_compile(source.bytes, &settings, &session->kernel), NULL);
}

static void protect_from_text(const Session *session, const char *option, const char *path) {
  const char *output = session->options.output;
  if (output && files_are_same(session->arena, output, path))
    console_fail(EXIT_USAGE, "-o would overwrite '%s', which %s reads", path, option);
}

// An array may replace an array, and a schedule a schedule. Any other text would destroy it.
static void protect_inputs(const Session *session) {
  const Options *options = &session->options;
  for (int i = 0; i < options->inputs.count; i++)
    protect_from_text(session, "--in", options->inputs.items[i].value);
  for (int i = 0; i < options->expectations.count; i++)
    protect_from_text(session, "--expect", options->expectations.items[i].value);
  bool writes_schedule = (options->action == ACTION_TUNE && !options->as_json) ||
                         (options->action == ACTION_EMIT && options->format == HIER_EMIT_SCHEDULE);
  if (is_schedule_file(options->schedule) && !writes_schedule)
    protect_from_text(session, "--schedule", options->schedule);
}

static void protect_sources(const Session *session, const char *path) {
  if (files_are_same(session->arena, path, session->options.file))
    console_fail(EXIT_USAGE, "'%s' is the source file, and would be overwritten", path);
  for (size_t i = 0; hier_source_import(session->kernel, i); i++)
    if (files_are_same(session->arena, path, hier_source_import(session->kernel, i)))
      console_fail(EXIT_USAGE, "'%s' is imported, and would be overwritten", path);
}

// No file may be written twice, nor the source overwritten.
static void check_destinations(const Session *session) {
  const Options *options = &session->options;
  protect_inputs(session);
  options_check_file_names(options);
  LIST(const char *) paths = {0};
  if (options->output) LIST_PUSH(session->arena, &paths, options->output);
  for (int i = 0; i < options->outputs.count; i++)
    LIST_PUSH(session->arena, &paths, options->outputs.items[i].value);
  for (int i = 0; i < paths.count; i++) {
    protect_sources(session, paths.items[i]);
    for (int j = 0; j < i; j++)
      if (files_are_same(session->arena, paths.items[i], paths.items[j]))
        console_fail(EXIT_USAGE, "two results would both go to '%s'", paths.items[i]);
    file_require_writable(session->arena, paths.items[i]);
  }
}

static void emit(Session *session, hier_format format) {
  if (format == HIER_EMIT_CUBIN && !session->options.output && isatty(STDOUT_FILENO))
    console_fail(EXIT_USAGE,
                 "a cubin is binary, and standard output is a terminal\nname a file with -o");
  Call call = call_begin(session->arena, &session->options, session->kernel);
  ArgList args = call_args(&call);
  char *text;
  size_t length;
  console_require(
      hier_emit(session->kernel, format, args.items, (size_t)args.count, &text, &length), NULL);
  text_add_bytes(&session->text, text, length);
  hier_text_free(text);
}

static hier_format explanation_format(const Session *session) {
  if (session->options.as_json) return HIER_EXPLAIN_JSON;
  return options_want_page(&session->options) ? HIER_EXPLAIN_HTML : HIER_EXPLAIN_TEXT;
}

static void list_devices(Session *session) {
  const char *lack = devices_describe(&session->text, session->options.as_json);
  if (!lack) return;
  session_finish(session);
  console_fail(EXIT_FAULT, "%s", lack);
}

static void act(Session *session) {
  const Options *options = &session->options;
  if (options->file && options->action != ACTION_HELP && options->action != ACTION_VERSION) {
    if (options->gpu >= 0 && options->arch && text_equal(options->arch, "native"))
      session_require_gpu(session);
    compile(session);
    check_destinations(session);
  }
  size_t warned = strlen(hier_warnings(session->kernel));
  switch (options->action) {
  case ACTION_NONE: break;
  case ACTION_EMIT: emit(session, options->format); break;
  case ACTION_EXPLAIN: emit(session, explanation_format(session)); break;
  case ACTION_RUN: session_run(session); break;
  case ACTION_CHECK: session_check(session); break;
  case ACTION_BENCH:
  case ACTION_TUNE: session_time(session); break;
  case ACTION_DEVICES: list_devices(session); break;
  case ACTION_HELP: text_add(&session->text, options_help()); break;
  case ACTION_VERSION: text_printf(&session->text, "hierc %s\n", hier_version()); break;
  }
  const char *later = hier_warnings(session->kernel) + warned;
  console_show(later + (*later == '\n'));
  session_finish(session);
}

typedef struct {
  Session session;
  int count;
  char **words;
} Command;

static void obey(void *context) {
  Command *command = context;
  command->session.options = options_parse(command->session.arena, command->count, command->words);
  act(&command->session);
}

int main(int argc, char **argv) {
  Arena arena = {0};
  Command command = {{.arena = &arena, .text.arena = &arena}, argc - 1, argv + 1};
  if (!arena_try(&arena, obey, &command))
    console_fail(EXIT_FAULT, "the arrays do not fit in this machine's memory");
  hier_free(command.session.kernel);
  arena_free(&arena);
  return command.session.has_failed ? EXIT_FAULT : EXIT_SUCCESS;
}
