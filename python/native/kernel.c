// A hier_kernel. The package decides when it is freed, since that waits for the GPU and may warn.
#include "native.h"

// ---- Compiling ----

static bool add_parameter(Kernel *kernel, int number) {
  hier_parameter *parameter = &kernel->parameters[number];
  parameter->struct_size = sizeof *parameter;
  if (!succeeded(hier.get_parameter(kernel->handle, (size_t)number, parameter))) return false;
  kernel->array_count += parameter->role <= HIER_OUTPUT;
  PyObject *place = PyLong_FromLong(number);
  bool is_added = place && !PyDict_SetItemString(kernel->numbers, parameter->name, place);
  Py_XDECREF(place);
  return is_added;
}

static PyObject *kernel_create(hier_kernel *handle) {
  Kernel *kernel = (Kernel *)PyType_GenericAlloc((PyTypeObject *)kernel_type, 0);
  bool is_good = kernel;
  if (is_good) {
    kernel->handle = handle;
    kernel->parameter_count = (int)hier.parameter_count(handle);
    kernel->parameters = PyMem_Malloc((size_t)kernel->parameter_count * sizeof(hier_parameter));
    kernel->numbers = kernel->parameters ? PyDict_New() : PyErr_NoMemory();
    is_good = kernel->parameters && kernel->numbers;
  }
  for (int i = 0; is_good && i < kernel->parameter_count; i++) is_good = add_parameter(kernel, i);
  if (is_good) return (PyObject *)kernel;
  hier.free(handle);
  Py_XDECREF((PyObject *)kernel);
  return NULL;
}

// The strings of a tuple of bytes, and then a null. The caller frees the list.
static const char **list_strings(PyObject *tuple) {
  Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;
  const char **strings = count < 0 ? NULL : PyMem_Malloc((size_t)(count + 1) * sizeof *strings);
  if (count >= 0 && !strings) PyErr_NoMemory();
  for (Py_ssize_t i = 0; strings && i <= count; i++)
    strings[i] = i < count ? PyBytes_AsString(PyTuple_GetItem(tuple, i)) : NULL;
  return strings;
}

PyObject *kernel_compile(PyObject *module, PyObject *args, PyObject *keywords) {
  (void)module;
  static char *names[] = {"source",   "source_name",   "kernel", "definitions",
                          "schedule", "schedule_name", "arch",   "import_dir",
                          "device",   "fp32",          "flags",  NULL};
  hier_options options = hier_default_options();
  const char *source = NULL;
  PyObject *definitions = NULL;
  if (!PyArg_ParseTupleAndKeywords(
          args, keywords, "y#|$O&O&OO&O&O&O&iiK", names, &source, &options.source_length, as_string,
          &options.source_name, as_string, &options.kernel, &definitions, as_string,
          &options.schedule, as_string, &options.schedule_name, as_string, &options.arch, as_string,
          &options.import_dir, &options.device, &options.fp32, &options.flags))
    return NULL;
  const char **strings = list_strings(definitions);
  options.definitions = strings;
  options.progress = report_progress;
  hier_kernel *handle = NULL;
  bool is_made =
      !PyErr_Occurred() && succeeded(WITHOUT_GIL(hier.compile(source, &options, &handle)));
  PyMem_Free((void *)strings);
  return is_made ? kernel_create(handle) : NULL;
}

static void free_wrapper(PyObject *self) {
  PyMem_Free(((Kernel *)self)->parameters);
  Py_XDECREF(((Kernel *)self)->numbers);
  free_object(self);
}

// ---- What other files use too ----

int kernel_find(const Kernel *kernel, PyObject *name) {
  PyObject *number = PyDict_GetItem(kernel->numbers, name);
  return number ? (int)PyLong_AsLong(number) : -1;
}

bool kernel_warn(Kernel *kernel, int stack_level) {
  const char *news = hier.warnings(kernel->handle) + kernel->warned_bytes;
  if (!*news) return true;
  kernel->warned_bytes += strlen(news);
  return !PyErr_WarnFormat(PyExc_SyntaxWarning, stack_level, "%s", news + strspn(news, "\n"));
}

// Runs repeat an earlier one's fault until a wait takes it, and raising it once is enough.
bool kernel_run(Kernel *kernel, const hier_arg *args, size_t count, void *stream) {
  hier_status status = WITHOUT_GIL(hier.run(kernel->handle, args, count, stream));
  bool has_run = succeeded(status);
  if (status == HIER_ERROR_BOUNDS && has_device_array(args, count))
    (void)WITHOUT_GIL(hier.wait(kernel->handle, stream));
  return has_run;
}

PyObject *kernel_shape(const Kernel *kernel, const hier_arg *args, size_t count, const char *name) {
  int rank = 0;
  int64_t dimensions[HIER_MAX_RANK];
  if (!succeeded(hier.shape(kernel->handle, args, count, name, &rank, dimensions))) return NULL;
  PyObject *shape = PyTuple_New(rank);
  for (int axis = 0; shape && axis < rank; axis++) {
    PyObject *dimension = PyLong_FromLongLong(dimensions[axis]);
    if (!dimension || PyTuple_SetItem(shape, axis, dimension)) Py_CLEAR(shape);
  }
  return shape;
}

// ---- Methods ----

static PyObject *name(PyObject *self, PyObject *unused) {
  (void)unused;
  return decode(hier.name(((Kernel *)self)->handle));
}

static PyObject *parameters(PyObject *self, PyObject *unused) {
  (void)unused;
  const Kernel *kernel = (Kernel *)self;
  PyObject *list = PyTuple_New(kernel->parameter_count);
  for (int i = 0; list && i < kernel->parameter_count; i++) {
    const hier_parameter *each = &kernel->parameters[i];
    PyObject *fields =
        Py_BuildValue("siiisizz", each->name, each->role, each->type, each->rank, each->declaration,
                      each->has_value, each->type_name, each->gradient_of);
    if (!fields || PyTuple_SetItem(list, i, fields)) Py_CLEAR(list);
  }
  return list;
}

static PyObject *imports(PyObject *self, PyObject *unused) {
  (void)unused;
  PyObject *list = PyList_New(0);
  const char *name = NULL;
  for (size_t i = 0; list && (name = hier.source_import(((Kernel *)self)->handle, i)); i++) {
    PyObject *path = PyBytes_FromString(name);
    if (!path || PyList_Append(list, path)) Py_CLEAR(list);
    Py_XDECREF(path);
  }
  return list;
}

static PyObject *differentiate(PyObject *self, PyObject *args) {
  PyObject *names = NULL;
  Arguments typical = {0};
  if (!PyArg_ParseTuple(args, "OO&", &names, as_arguments, &typical)) return NULL;
  const char **inputs = list_strings(names);
  hier_gradient_options options = {sizeof options, inputs, .args = typical.items,
                                   .count = typical.count};
  hier_kernel *forward = NULL, *backward = NULL;
  bool is_made = !PyErr_Occurred() &&
                 succeeded(WITHOUT_GIL(
                     hier.differentiate(((Kernel *)self)->handle, &options, &forward, &backward)));
  PyMem_Free((void *)inputs);
  arguments_free(&typical);
  return is_made ? Py_BuildValue("NN", kernel_create(forward), kernel_create(backward)) : NULL;
}

static PyObject *statistics(PyObject *self, PyObject *unused) {
  (void)unused;
  hier_statistics counts = {.struct_size = sizeof counts};
  if (!succeeded(hier.get_statistics(((Kernel *)self)->handle, &counts))) return NULL;
  return Py_BuildValue("KKKK", counts.plans, counts.compilations, counts.cache_hits,
                       counts.kernels_compiled);
}

static PyObject *warn(PyObject *self, PyObject *args) {
  int stack_level = 0;
  return none_if(PyArg_ParseTuple(args, "i", &stack_level) &&
                 kernel_warn((Kernel *)self, stack_level));
}

static PyObject *shape(PyObject *self, PyObject *args) {
  Arguments known = {0};
  const char *array = NULL;
  if (!PyArg_ParseTuple(args, "O&s", as_arguments, &known, &array)) return NULL;
  PyObject *found = kernel_shape((Kernel *)self, known.items, known.count, array);
  arguments_free(&known);
  return found;
}

static PyObject *size(PyObject *self, PyObject *args) {
  Arguments known = {0};
  const char *wanted = NULL;
  int64_t value = 0;
  if (!PyArg_ParseTuple(args, "O&s", as_arguments, &known, &wanted)) return NULL;
  hier_status status =
      hier.size(((Kernel *)self)->handle, known.items, known.count, wanted, &value);
  arguments_free(&known);
  return succeeded(status) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *emit(PyObject *self, PyObject *args) {
  Arguments known = {0};
  hier_format format = 0;
  char *text = NULL;
  if (!PyArg_ParseTuple(args, "O&i", as_arguments, &known, &format)) return NULL;
  hier_status status = WITHOUT_GIL(
      hier.emit(((Kernel *)self)->handle, format, known.items, known.count, &text, NULL));
  PyObject *decoded = succeeded(status) ? decode(text) : NULL;
  hier.text_free(text);
  arguments_free(&known);
  return decoded;
}

static PyObject *run(PyObject *self, PyObject *args) {
  Arguments all = {0};
  void *stream = NULL;
  if (!PyArg_ParseTuple(args, "O&O&", as_arguments, &all, as_pointer, &stream)) return NULL;
  bool has_run = kernel_run((Kernel *)self, all.items, all.count, stream);
  arguments_free(&all);
  return none_if(has_run);
}

static PyObject *wait_for_stream(PyObject *self, PyObject *number) {
  void *stream = NULL;
  return none_if(as_pointer(number, &stream) &&
                 succeeded(WITHOUT_GIL(hier.wait(((Kernel *)self)->handle, stream))));
}

static PyObject *finish(PyObject *self, PyObject *unused) {
  (void)unused;
  hier_status status = WITHOUT_GIL(hier.finish(((Kernel *)self)->handle));
  return decode(status == HIER_ERROR_BOUNDS ? hier.error_message() : NULL);
}

static PyObject *free_handle(PyObject *self, PyObject *unused) {
  (void)unused;
  hier_kernel *handle = ((Kernel *)self)->handle;
  ((Kernel *)self)->handle = NULL;
  (void)WITHOUT_GIL((hier.free(handle), HIER_OK));
  return retained(Py_None);
}

static PyMethodDef methods[] = {{"name", name, METH_NOARGS, NULL},
                                {"parameters", parameters, METH_NOARGS, NULL},
                                {"imports", imports, METH_NOARGS, NULL},
                                {"differentiate", differentiate, METH_VARARGS, NULL},
                                {"statistics", statistics, METH_NOARGS, NULL},
                                {"warn", warn, METH_VARARGS, NULL},
                                {"shape", shape, METH_VARARGS, NULL},
                                {"size", size, METH_VARARGS, NULL},
                                {"emit", emit, METH_VARARGS, NULL},
                                {"run", run, METH_VARARGS, NULL},
                                {"wait", wait_for_stream, METH_O, NULL},
                                {"finish", finish, METH_NOARGS, NULL},
                                {"free", free_handle, METH_NOARGS, NULL},
                                {0}};

PyType_Spec kernel_spec = {
    "hierrt._native.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT,
    (PyType_Slot[]){{Py_tp_dealloc, free_wrapper}, {Py_tp_methods, methods}, {0}}};
