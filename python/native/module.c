// The module itself: opening the library, and what surrounds each call to it.
#include "native.h"

#include <dlfcn.h>

Library hier;
PyObject *view_type, *kernel_type;

// From load().
static PyObject *exceptions; // by status
static PyObject *show_progress;

// ---- Around a call ----

static _Thread_local PyThreadState *paused;
static _Thread_local bool has_shown_progress;

void leave_python(void) { paused = PyEval_SaveThread(); }

hier_status return_to_python(hier_status status) {
  PyEval_RestoreThread(paused);
  paused = NULL;
  if (!has_shown_progress) return status;
  has_shown_progress = false;
  PyObject *kind, *value, *trace;
  PyErr_Fetch(&kind, &value, &trace);
  Py_XDECREF(PyObject_CallObject(show_progress, NULL));
  if (kind) PyErr_Restore(kind, value, trace);
  return status;
}

// Signal handlers run because `show_progress` is Python code.
int report_progress(void *context, const char *activity, double fraction) {
  (void)context;
  if (!paused) return true; // in a thread of XLA's
  PyEval_RestoreThread(paused);
  paused = NULL;
  has_shown_progress = true;
  if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(show_progress, "sd", activity, fraction));
  bool goes_on = !PyErr_Occurred();
  leave_python();
  return goes_on;
}

static PyObject *raise_message(hier_status status, PyObject *message) {
  PyObject *kind = message ? PySequence_GetItem(exceptions, status) : NULL;
  if (kind) PyErr_SetObject(kind, message);
  Py_XDECREF(kind);
  Py_XDECREF(message);
  return NULL;
}

bool succeeded(hier_status status) {
  if (PyErr_Occurred()) return false;
  if (status != HIER_OK) raise_message(status, decode(hier.error_message()));
  return status == HIER_OK;
}

PyObject *fail(hier_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyObject *message = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  return raise_message(status, message);
}

// ---- Small conversions ----

PyObject *decode(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : retained(Py_None);
}

int as_string(PyObject *bytes, void *string) {
  return bytes == Py_None || (*(const char **)string = PyBytes_AsString(bytes)) != NULL;
}

int as_pointer(PyObject *number, void *pointer) {
  *(void **)pointer = PyLong_AsVoidPtr(number);
  return !PyErr_Occurred();
}

void free_object(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

// ---- The module's functions ----

static PyObject *load(PyObject *module, PyObject *args) {
  (void)module;
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "yOO", &path, &exceptions, &show_progress)) return NULL;
  Py_INCREF(exceptions);
  Py_INCREF(show_progress);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  bool is_whole = library;
#define LIBRARY_LOOKUP(member)                                                                     \
  is_whole = is_whole && (hier.member = dlsym(library, "hier_" #member));
  LIBRARY_FUNCTIONS(LIBRARY_LOOKUP)
  return is_whole ? decode(hier.version()) : PyErr_Format(PyExc_OSError, "%s", dlerror());
}

static PyObject *open_library(PyObject *module, PyObject *args) {
  (void)module;
  const char *path = NULL;
  return PyArg_ParseTuple(args, "y", &path) ? PyBool_FromLong(dlopen(path, RTLD_NOW) != NULL)
                                            : NULL;
}

static PyObject *why_no_gpu(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  return decode(WITHOUT_GIL(hier.gpu_ready()) == HIER_OK ? NULL : hier.error_message());
}

static PyObject *gpu_count(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  int count = 0;
  (void)WITHOUT_GIL(hier.gpu_count(&count));
  return PyLong_FromLong(count);
}

// _native.pyi describes them.
static PyMethodDef functions[] = {
    {"load", load, METH_VARARGS, NULL},
    {"open_library", open_library, METH_VARARGS, NULL},
    {"why_no_gpu", why_no_gpu, METH_NOARGS, NULL},
    {"gpu_count", gpu_count, METH_NOARGS, NULL},
    {"compile", (PyCFunction)(void (*)(void))kernel_compile, METH_VARARGS | METH_KEYWORDS, NULL},
    {"trial", conduct_trial, METH_VARARGS, NULL},
    {"view_of_numpy", view_of_numpy, METH_VARARGS, NULL},
    {"view_of_capsule", view_of_capsule, METH_O, NULL},
    {"enable_tensors", tensors_enable, METH_VARARGS, NULL},
    {"call_on_tensors", tensors_call, METH_VARARGS, NULL},
    {"register_with_xla", xla_register, METH_VARARGS, NULL},
    {"xla_handler", xla_handler, METH_O, NULL},
    {0}};

static PyObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyObject *type = PyType_FromSpec(spec);
  return type && !PyModule_AddObject(module, strrchr(spec->name, '.') + 1, retained(type)) ? type
                                                                                           : NULL;
}

PyMODINIT_FUNC PyInit__native(void); // NOLINT(bugprone-reserved-identifier)
PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && (view_type = add_type(module, &view_spec)) &&
      (kernel_type = add_type(module, &kernel_spec)) && add_type(module, &call_spec))
    return module;
  Py_XDECREF(module);
  return NULL;
}
