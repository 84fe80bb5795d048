// The handler that XLA calls for a kernel within a compiled JAX program. It runs in XLA's threads,
// without Python. The structs are those of XLA's foreign function interface 0.3, as far as they are
// used here. Each opens with its size and a list of extensions.
#include "native.h"

#include <stdatomic.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 3, XLA_METADATA = 1, XLA_INVALID_ARGUMENT = 3 };

typedef struct {
  size_t bytes;
  void *extensions;
} XlaHead;

typedef struct {
  XlaHead head;
  int major, minor;
} XlaVersion;

typedef struct {
  size_t bytes;
  int kind;
  void *next;
  struct {
    size_t bytes;
    XlaVersion version;
    uint32_t traits;
  } * metadata;
} XlaExtension;

typedef struct {
  XlaHead head;
  const char *message;
  int code;
} XlaFailure;

typedef struct {
  XlaHead head;
  void *context, *stream;
} XlaStream;

typedef struct {
  XlaHead head;
  XlaVersion version;
  void *internal;
  void *(*create_error)(XlaFailure *);
  void *unused[3];
  void *(*get_stream)(XlaStream *);
} XlaApi;

typedef struct {
  XlaHead head;
  int type;
  void *data;
  int64_t rank, *shape;
} XlaBuffer;

typedef struct {
  XlaHead head;
  int64_t count;
  void *kinds;
  XlaBuffer **items;
} XlaBuffers;

typedef struct {
  int type;
  void *value;
} XlaScalar;

typedef struct {
  XlaHead head;
  const XlaApi *api;
  void *context;
  int stage;
  XlaBuffers inputs, outputs;
  struct {
    XlaHead head;
    int64_t count;
    void *kinds, *names;
    XlaScalar **items; // the only one is the number of a Registration
  } attributes;
} XlaFrame;

// ---- Registrations ----

// A kernel with its scalars and sizes. None is ever removed, so finding one needs no lock.
typedef struct Registration Registration;
struct Registration {
  Registration *next;
  unsigned long long number;
  const Kernel *kernel;
  Arguments numbers;
};

static _Atomic(Registration *) registrations;

PyObject *xla_register(PyObject *module, PyObject *args) {
  (void)module;
  Registration made = {.next = registrations};
  if (!PyArg_ParseTuple(args, "KO!O&", &made.number, kernel_type, &made.kernel, as_arguments,
                        &made.numbers))
    return NULL;
  Registration *kept = malloc(sizeof *kept);
  if (!kept) {
    arguments_free(&made.numbers);
    return PyErr_NoMemory();
  }
  *kept = made;
  registrations = kept;
  Py_INCREF(args);
  return retained(Py_None);
}

// ---- Running ----

static void *report(const XlaFrame *frame, const char *message) {
  return frame->api->create_error(
      &(XlaFailure){{.bytes = sizeof(XlaFailure)}, message, XLA_INVALID_ARGUMENT});
}

static void list_arguments(const XlaFrame *frame, const Registration *call, hier_arg_kind kind,
                           hier_arg *args) {
  for (int i = 0; i < call->kernel->array_count; i++) {
    int64_t inputs = frame->inputs.count;
    const XlaBuffer *buffer =
        i < inputs ? frame->inputs.items[i] : frame->outputs.items[i - inputs];
    const hier_parameter *array = &call->kernel->parameters[i];
    *args =
        hier_host_array(array->name, buffer->data, array->type, (int)buffer->rank, buffer->shape);
    args++->kind = kind;
  }
  memcpy(args, call->numbers.items, call->numbers.count * sizeof *args);
}

static void *run(const XlaFrame *frame, hier_arg_kind kind, void *stream) {
  const Registration *call = registrations;
  while (call && call->number != *(const uint64_t *)frame->attributes.items[0]->value)
    call = call->next;
  if (!call) return report(frame, "the program has a kernel that this process has not traced");
  size_t count = (size_t)call->kernel->array_count + call->numbers.count;
  hier_arg *args = malloc(count * sizeof *args);
  if (!args) return report(frame, "out of host memory");
  list_arguments(frame, call, kind, args);
  hier_status status = hier.run(call->kernel->handle, args, count, stream);
  free(args);
  void *error = status == HIER_OK ? NULL : report(frame, hier.error_message());
  if (status == HIER_ERROR_BOUNDS && kind == HIER_DEVICE_ARRAY)
    hier.wait(call->kernel->handle, stream);
  return error;
}

// XLA first asks which version of the interface the handler speaks.
static bool answers_question(const XlaFrame *frame) {
  const XlaExtension *extension = frame->head.extensions;
  if (!extension || extension->kind != XLA_METADATA) return false;
  extension->metadata->version = (XlaVersion){{.bytes = sizeof(XlaVersion)}, XLA_MAJOR, XLA_MINOR};
  extension->metadata->traits = 0;
  return true;
}

static void *run_on_host(const XlaFrame *frame) {
  return answers_question(frame) ? NULL : run(frame, HIER_HOST_ARRAY, NULL);
}

static void *run_on_gpu(const XlaFrame *frame) {
  if (answers_question(frame)) return NULL;
  XlaStream found = {{.bytes = sizeof found}, .context = frame->context};
  void *error = frame->api->get_stream(&found);
  return error ? error : run(frame, HIER_DEVICE_ARRAY, found.stream);
}

PyObject *xla_handler(PyObject *module, PyObject *is_for_gpu) {
  (void)module;
  return PyCapsule_New(is_for_gpu == Py_True ? (void *)run_on_gpu : (void *)run_on_host, NULL,
                       NULL);
}
