// --run, --check, --bench and --tune. Each makes a call from the command line and hands it to the
// library, which does the work and words the report.
#include "cli/session.h"

#include <signal.h>

#include "base/json.h"
#include "cli/console.h"
#include "cli/npy.h"

void session_require_gpu(const Session *session) {
  const char *advice = session->options.action == ACTION_RUN
                           ? "--device cpu runs the kernel in the interpreter"
                           : "--run, --emit and --explain work without a GPU";
  console_require(hier_gpu_ready(), advice);
  if (session->options.gpu >= 0)
    console_require(hier_select_gpu(session->options.gpu), "hierc --devices lists the GPUs");
}

static void choose_device(const Session *session) {
  if (session->options.device == HIER_DEVICE_GPU) session_require_gpu(session);
  if (session->options.device == HIER_DEVICE_AUTO && hier_gpu_ready() != HIER_OK)
    console_note("no GPU can be used, so the interpreter runs this (hierc --devices says why)");
}

static bool is_written(const Argument *argument) {
  return argument->declared.role == HIER_OUTPUT || argument->declared.role == HIER_INOUT;
}

static void deliver_outputs(Session *session, const Call *call, bool prints_the_rest) {
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    const char *name = argument->declared.name;
    if (!is_written(argument)) continue;
    const char *path = pairs_find(&session->options.outputs, name);
    if (path) {
      NpyFile file = npy_format(session->arena, &argument->array);
      LIST_PUSH(
          session->arena, &session->arrays,
          (FileWrite){path, {file.header, file.data}, {file.header_length, file.data_length}});
    } else if (prints_the_rest && !pairs_find(&session->options.expectations, name)) {
      text_printf(&session->text, "%s: %s =%s", name,
                  array_signature(session->arena, &argument->array),
                  argument->array.rank ? "\n" : " ");
      array_print(&argument->array, &session->text);
      text_add(&session->text, "\n");
    }
  }
}

// A signal handler can tell the program of an interrupt in no other way.
static volatile sig_atomic_t is_interrupted; // NOLINT(*-avoid-non-const-global-variables)

static void note_interrupt(int signal_number) {
  (void)signal_number;
  is_interrupted = 1;
}

int session_show_progress(void *context, const char *activity, double fraction) {
  (void)context;
  console_progress(activity, fraction);
  return !is_interrupted;
}

static hier_trial_options trial_options(const Session *session) {
  hier_trial_options options = {.struct_size = sizeof options,
                                .seconds = session->options.seconds,
                                .progress = session_show_progress};
  if (options_want_page(&session->options)) options.format = HIER_REPORT_HTML;
  if (session->options.as_json) options.format = HIER_REPORT_JSON;
  return options;
}

// Random subscripts are a likely cause of an access outside an array, and an easy one to mend.
static void require_success(const Call *call, hier_status status) {
  const char *name = status == HIER_ERROR_BOUNDS ? call_random_integers(call) : NULL;
  console_require(status, name ? text_format(call->arena,
                                             "'%s' is random; --in %s=random:0..N sets its range",
                                             name, name)
                               : NULL);
}

typedef hier_status (*TrialCall)(hier_kernel *, const hier_arg *, size_t,
                                 const hier_trial_options *, hier_report **);

// Returns the report's text.
static const char *conduct(Session *session, const Call *call, TrialCall trial,
                           const hier_trial_options *options) {
  ArgList args = call_args(call);
  hier_report *report = NULL;
  require_success(call, trial(session->kernel, args.items, (size_t)args.count, options, &report));
  const char *text = text_format(session->arena, "%s", hier_report_text(report));
  session->has_failed |= !hier_report_passed(report);
  session->is_wrong |= !hier_report_passed(report) && !hier_report_inconclusive(report);
  hier_report_free(report);
  return text;
}

// Checks each call, and leaves its results in its arrays if they are wanted.
static void check_calls(Session *session, const Call *calls, int count, const ArgList *expected) {
  const char **reports = NEW_ARRAY(session->arena, const char *, count);
  for (int i = 0; i < count; i++) {
    ArgList results = {0};
    for (int j = 0;
         j < calls[i].arguments.count && (expected->count || session->options.outputs.count); j++) {
      const Argument *argument = &calls[i].arguments.items[j];
      if (is_written(argument))
        LIST_PUSH(session->arena, &results,
                  call_array_arg(argument->declared.name, &argument->array));
    }
    hier_trial_options options = trial_options(session);
    options.expected = expected->items;
    options.expected_count = (size_t)expected->count;
    options.results = results.items;
    options.result_count = (size_t)results.count;
    reports[i] = conduct(session, &calls[i], hier_check, &options);
    if (!session->options.as_json) text_add(&session->text, reports[i]);
  }
  if (!session->options.as_json) return;
  Json json = {.out = &session->text};
  json_open_object(&json, NULL);
  json_bool(&json, "passed", !session->has_failed);
  json_bool(&json, "inconclusive", session->has_failed && !session->is_wrong);
  json_open_array(&json, "checks");
  for (int i = 0; i < count; i++) json_embed(&json, NULL, reports[i]);
  json_close(&json);
  json_close(&json);
}

void session_run(Session *session) {
  const Options *options = &session->options;
  Call call = call_begin(session->arena, options, session->kernel);
  call_assume_sizes(&call);
  call_complete(&call, false);
  ArgList expected = {0};
  for (int i = 0; i < options->expectations.count; i++) {
    const Pair *pair = &options->expectations.items[i];
    HostArray *array = NEW(session->arena, HostArray);
    *array = call_load(&call, call_find(&call, "--expect", pair->name, true), pair->value);
    LIST_PUSH(session->arena, &expected, call_array_arg(pair->name, array));
  }
  choose_device(session);
  ArgList args = call_args(&call);
  if (expected.count)
    check_calls(session, &call, 1, &expected);
  else
    require_success(&call, hier_run(session->kernel, args.items, (size_t)args.count, NULL));
  deliver_outputs(session, &call, !options->as_json);
}

void session_check(Session *session) {
  Call calls[2] = {call_begin(session->arena, &session->options, session->kernel)};
  session_require_gpu(session);
  call_assume_sizes(&calls[0]);
  // With --out there must be one result to write, so the sizes are the user's to give.
  int count = call_has_open_sizes(&calls[0]) && !session->options.outputs.count ? 2 : 1;
  if (count == 2) {
    calls[1] = call_copy(&calls[0]);
    call_choose_sizes(&calls[0], SHAPE_AWKWARD);
    call_choose_sizes(&calls[1], SHAPE_ALIGNED);
  }
  for (int i = 0; i < count; i++) call_complete(&calls[i], i > 0);
  check_calls(session, calls, count, &(ArgList){0});
  deliver_outputs(session, &calls[0], false);
}

void session_time(Session *session) {
  Call call = call_begin(session->arena, &session->options, session->kernel);
  session_require_gpu(session);
  call_assume_sizes(&call);
  call_complete(&call, false);
  bool is_search = session->options.action == ACTION_TUNE;
  // The first interrupt ends a search with its best so far, and the second ends the process.
  struct sigaction action = {.sa_handler = note_interrupt,
                             .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
  if (is_search) sigaction(SIGINT, &action, NULL);
  hier_trial_options options = trial_options(session);
  text_add(&session->text, conduct(session, &call, is_search ? hier_tune : hier_bench, &options));
}

void session_finish(Session *session) {
  if (session->has_failed) session->arrays.count = 0;
  FileWrite text = {session->options.output, {session->text.bytes}, {session->text.length}};
  if (text.path || text.lengths[0]) LIST_PUSH(session->arena, &session->arrays, text);
  files_write(session->arena, session->arrays.items, session->arrays.count);
}
