// --run, --check, --bench and --tune. Each makes a call from the command line and hands it to the
// library, which does the work and words the report.
#include "cli/session.h"

#include <string.h>
#include <strings.h>

#include "cli/console.h"
#include "cli/npy.h"

bool session_wants_page(const Session *session) {
  const char *extension = session->options.output ? strrchr(session->options.output, '.') : NULL;
  return extension && (strcasecmp(extension, ".html") == 0 || strcasecmp(extension, ".htm") == 0);
}

static void require_gpu(const Session *session) {
  const char *advice = session->options.action == ACTION_RUN
                           ? "--device cpu runs the kernel in the interpreter"
                           : "--run, --emit and --explain work without a GPU";
  console_require(hier_gpu_ready(), advice);
  if (session->options.gpu >= 0)
    console_require(hier_select_gpu(session->options.gpu), "hierc --devices lists the GPUs");
}

static void choose_device(const Session *session) {
  if (session->options.device == HIER_DEVICE_GPU) require_gpu(session);
  if (session->options.device == HIER_DEVICE_AUTO && hier_gpu_ready() != HIER_OK)
    console_note("no GPU can be used, so the interpreter runs this (hierc --devices says why)");
}

static void deliver_outputs(Session *session, const Call *call, bool prints_the_rest) {
  for (int i = 0; i < call->arguments.count; i++) {
    const Argument *argument = &call->arguments.items[i];
    const char *name = argument->declared.name;
    if (argument->declared.role != HIER_OUTPUT && argument->declared.role != HIER_INOUT) continue;
    const char *path = bindings_find(&session->options.outputs, name);
    if (path) {
      NpyFile file = npy_format(session->arena, &argument->array);
      LIST_PUSH(
          session->arena, &session->arrays,
          (FileWrite){path, {file.header, file.data}, {file.header_length, file.data_length}});
    } else if (prints_the_rest && !bindings_find(&session->options.expectations, name)) {
      text_printf(&session->text, "%s: %s =%s", name,
                  array_signature(session->arena, &argument->array),
                  argument->array.rank ? "\n" : " ");
      array_print(&argument->array, &session->text);
      text_add(&session->text, "\n");
    }
  }
}

void session_run(Session *session) {
  Call call = call_begin(session->arena, &session->options, session->kernel);
  call_assume_sizes(&call);
  call_complete(&call, false);
  choose_device(session);
  ArgList args = call_args(&call);
  console_require(hier_run(session->kernel, args.items, (size_t)args.count, NULL), NULL);
  deliver_outputs(session, &call, true);
}

void session_check(Session *session) {
  require_gpu(session);
  console_fail(EXIT_FAULT, "--check is not built yet");
}
void session_time(Session *session) {
  require_gpu(session);
  console_fail(EXIT_FAULT, "timing is not built yet");
}

void session_finish(Session *session) {
  if (session->has_failed) session->arrays.count = 0;
  FileWrite text = {session->options.output, {session->text.bytes}, {session->text.length}};
  if (text.path || text.lengths[0]) LIST_PUSH(session->arena, &session->arrays, text);
  files_write(session->arena, session->arrays.items, session->arrays.count);
}
