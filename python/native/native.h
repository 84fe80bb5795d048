// hierrt._native: libhierrt for Python. It uses only the stable ABI, so one build serves every
// version. A call on plain PyTorch tensors is bound here from start to finish (tensors.c). For any
// other, the package first makes a View of each array.
#ifndef NATIVE_NATIVE_H
#define NATIVE_NATIVE_H

#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

#include "dlpack.h"
#include "hierrt.h"

// ---- module.c ----

// clang-format off
#define LIBRARY_FUNCTIONS(X)                                                                       \
  X(version) X(error_message) X(compile) X(free) X(warnings) X(name) X(parameter_count)            \
  X(get_parameter) X(shape) X(size) X(run) X(wait) X(finish) X(prepare) X(call_run) X(call_wait)   \
  X(call_update) X(call_free) X(get_statistics) X(emit) X(text_free) X(check) X(bench) X(tune)     \
  X(report_passed) X(report_inconclusive) X(report_text) X(report_schedule) X(report_seconds)      \
  X(report_free) X(gpu_ready) X(gpu_count) X(source_import) X(differentiate)
// clang-format on

// The library is opened by its path, which HIER_LIBRARY may give, and not linked.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is declared here.
#define LIBRARY_MEMBER(member) __typeof__(hier_##member) *member;
typedef struct {
  LIBRARY_FUNCTIONS(LIBRARY_MEMBER)
} Library;
extern Library hier;

// Gives the status of a call to the library, during which other threads run.
#define WITHOUT_GIL(call) (leave_python(), return_to_python(call))
void leave_python(void);
hier_status return_to_python(hier_status status);

// A hier_progress. It runs Python's signal handlers, and stops the work if one raises.
int report_progress(void *context, const char *activity, double fraction);

// Raises what a failure stands for. What a signal handler raised meanwhile comes first.
bool succeeded(hier_status status);
// Raises the exception of `status` with a message of our own, and returns null.
PyObject *fail(hier_status status, const char *format, ...);

// The library's text, or None. Bytes that are not UTF-8 are replaced.
PyObject *decode(const char *text);
// Converters for PyArg_Parse's "O&": bytes or None to a C string, and an int to a pointer.
int as_string(PyObject *bytes, void *string);
int as_pointer(PyObject *number, void *pointer);

static inline PyObject *retained(PyObject *object) {
  Py_XINCREF(object);
  return object;
}

// The result of a function that returns nothing, or null if it raised.
static inline PyObject *none_if(bool is_good) { return is_good ? retained(Py_None) : NULL; }

// Ends the tp_dealloc of any of our types.
void free_object(PyObject *object);

// ---- arguments.c ----

extern PyType_Spec view_spec;
extern PyObject *view_type;
PyObject *view_of_numpy(PyObject *module, PyObject *args);
PyObject *view_of_capsule(PyObject *module, PyObject *capsule);

// Its `type` is 0 if the language has none such. It points to the tensor's shape and strides.
hier_arg array_arg(const DLTensor *tensor);
// Returns false, and raises nothing, for what is not an int of 64 bits or a float.
bool read_number(PyObject *number, hier_arg *arg);

typedef struct {
  hier_arg *items;
  size_t count;
} Arguments;

// A converter for "O&", from a dict of Views and numbers by name, which must outlast the result.
int as_arguments(PyObject *values, void *arguments);
void arguments_free(Arguments *arguments);
bool has_device_array(const hier_arg *args, size_t count);

// ---- kernel.c ----

typedef struct {
  PyObject ob_base;
  hier_kernel *handle; // null once it is freed
  hier_parameter *parameters;
  int parameter_count, array_count;
  PyObject *numbers; // a dict, from each parameter's name to its place
  size_t warned_bytes;
} Kernel;

extern PyType_Spec kernel_spec;
extern PyObject *kernel_type;
PyObject *kernel_compile(PyObject *module, PyObject *args, PyObject *keywords);

// The place of the parameter with this name, or -1.
int kernel_find(const Kernel *kernel, PyObject *name);
// Issues the warnings that are new. Returns false if that raised.
bool kernel_warn(Kernel *kernel, int stack_level);
bool kernel_run(Kernel *kernel, const hier_arg *args, size_t count, void *stream);
// Null on failure.
PyObject *kernel_shape(const Kernel *kernel, const hier_arg *args, size_t count, const char *name);

// ---- trials.c and call.c ----

PyObject *conduct_trial(PyObject *module, PyObject *args);
extern PyType_Spec call_spec;

// ---- xla.c ----

PyObject *xla_register(PyObject *module, PyObject *args);
PyObject *xla_handler(PyObject *module, PyObject *is_for_gpu);

// ---- tensors.c ----

PyObject *tensors_enable(PyObject *module, PyObject *args);
PyObject *tensors_call(PyObject *module, PyObject *args);

// False without PyTorch, and while it differentiates in forward mode.
bool tensors_are_usable(void);
// Reads a tensor that autograd need not hear of. Returns false, raising nothing, for anything else.
bool tensor_read(PyObject *value, DLTensor *tensor);
// The same for the value of any parameter. An array must be on `device`, which the first one sets.
bool tensors_bind(const hier_parameter *parameter, PyObject *value, DLDevice *device,
                  hier_arg *arg);
// Each returns false if it raised.
bool tensors_find_stream(DLDevice device, void **stream);
bool tensors_mark_written(PyObject *list);

// Those that the kernel writes, of a list that begins with its arrays.
PyObject *written_among(const Kernel *kernel, PyObject *values);
// What a call returns, from a list that begins with the kernel's arrays: an output, a tuple, or
// None.
PyObject *results_of(const Kernel *kernel, PyObject *values);

#endif
