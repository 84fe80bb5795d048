// A hier_call. The package's Call derives from it, so that running one on plain PyTorch tensors
// passes through no Python code. Any other run goes to the subclass's `_run`.
#include "native.h"

#include <structmember.h>

enum { MOST_QUICK_UPDATES = 16 };

typedef struct {
  PyObject ob_base;
  hier_call *handle;
  Kernel *kernel;
  PyObject *owner;   // of the kernel, which must not be freed before the call is
  PyObject *values;  // a list, by parameter, with None for a scalar or size that is not passed
  PyObject *bound;   // the subclass's record of those, which a quick update clears
  PyObject *written; // those that the kernel writes, or null until a quick run lists them
  void **addresses;  // that each array had when it was bound
  bool is_on_gpu;
  DLDevice device; // all zeros unless every array is a tensor there
  void *stream;    // of the latest run
  bool was_named;  // that stream, so that its order with the current one is unknown
} Call;

// ---- Any arrays ----

static PyObject *array_of(const Call *call, int number) {
  return PyList_GetItem(call->values, number);
}

static bool take_arguments(Call *call, const Arguments *all) {
  hier_kernel *kernel = call->kernel->handle;
  if (!succeeded(WITHOUT_GIL(call->handle
                                 ? hier.call_update(call->handle, all->items, all->count)
                                 : hier.prepare(kernel, all->items, all->count, &call->handle))))
    return false;
  for (size_t i = 0; i < all->count; i++)
    for (int number = 0; number < call->kernel->array_count; number++)
      if (!strcmp(all->items[i].name, call->kernel->parameters[number].name))
        call->addresses[number] = all->items[i].data;
  call->is_on_gpu = has_device_array(all->items, all->count);
  return true;
}

static PyObject *bind(PyObject *self, PyObject *args) {
  Call *call = (Call *)self;
  Arguments all = {0};
  PyObject *values = NULL;
  DLDevice device = {0};
  if (!PyArg_ParseTuple(args, "O&O!(ii)", as_arguments, &all, &PyList_Type, &values, &device.type,
                        &device.id))
    return NULL;
  bool is_bound = take_arguments(call, &all);
  arguments_free(&all);
  if (!is_bound) return NULL;
  call->device = device;
  Py_CLEAR(call->written);
  return none_if(!PyList_SetSlice(call->values, 0, PY_SSIZE_T_MAX, values));
}

// Runs repeat an earlier one's fault until a wait takes it, and raising it once is enough.
static bool run_on(Call *call, void *stream, bool is_named) {
  call->stream = stream;
  call->was_named = is_named;
  hier_status status = WITHOUT_GIL(hier.call_run(call->handle, stream));
  bool has_run = succeeded(status);
  if (status == HIER_ERROR_BOUNDS && call->is_on_gpu)
    (void)WITHOUT_GIL(hier.call_wait(call->handle, stream));
  return has_run;
}

static PyObject *launch(PyObject *self, PyObject *args) {
  void *stream = NULL;
  int is_named = 0;
  return none_if(PyArg_ParseTuple(args, "O&p", as_pointer, &stream, &is_named) &&
                 run_on((Call *)self, stream, is_named));
}

static PyObject *wait_for_stream(PyObject *self, PyObject *number) {
  void *stream = ((Call *)self)->stream;
  return none_if((number == Py_None || as_pointer(number, &stream)) &&
                 succeeded(WITHOUT_GIL(hier.call_wait(((Call *)self)->handle, stream))));
}

// ---- Plain tensors ----

typedef struct {
  hier_arg args[MOST_QUICK_UPDATES];
  PyObject *values[MOST_QUICK_UPDATES];
  int numbers[MOST_QUICK_UPDATES];
  int count;
} Update;

static bool read_update(const Call *call, PyObject *named, Update *update) {
  if (call->was_named || PyDict_Size(named) > MOST_QUICK_UPDATES) return false;
  DLDevice device = call->device;
  PyObject *name, *value;
  for (Py_ssize_t at = 0; PyDict_Next(named, &at, &name, &value); update->count++) {
    int number = update->numbers[update->count] = kernel_find(call->kernel, name);
    update->values[update->count] = value;
    if (number < 0 || !PyUnicode_CompareWithASCIIString(name, "stream") ||
        !tensors_bind(&call->kernel->parameters[number], value, &device,
                      &update->args[update->count]))
      return false;
  }
  return true;
}

static bool apply_update(Call *call, const Update *update) {
  if (!update->count) return true;
  if (!succeeded(WITHOUT_GIL(hier.call_update(call->handle, update->args, (size_t)update->count))))
    return false;
  for (int i = 0; i < update->count; i++) {
    PyList_SetItem(call->values, update->numbers[i], retained(update->values[i]));
    call->addresses[update->numbers[i]] = update->args[i].data;
  }
  Py_CLEAR(call->bound);
  Py_CLEAR(call->written);
  return kernel_warn(call->kernel, 1);
}

static bool is_as_bound(const Call *call) {
  DLTensor tensor;
  for (int i = 0; i < call->kernel->array_count; i++)
    if (!tensor_read(array_of(call, i), &tensor) || array_arg(&tensor).data != call->addresses[i])
      return false;
  return true;
}

static PyObject *run_on_tensors(Call *call) {
  const Kernel *kernel = call->kernel;
  if (!call->written) call->written = written_among(kernel, call->values);
  if (!call->written || !tensors_mark_written(call->written)) return NULL;
  void *stream = NULL;
  if (!tensors_find_stream(call->device, &stream) || !run_on(call, stream, false)) return NULL;
  return results_of(kernel, call->values);
}

static PyObject *call_it(PyObject *self, PyObject *args, PyObject *named) {
  Call *call = (Call *)self;
  Update update;
  update.count = 0;
  if (call->device.type && !PyTuple_Size(args) && tensors_are_usable() && is_as_bound(call) &&
      (!named || read_update(call, named, &update)))
    return apply_update(call, &update) ? run_on_tensors(call) : NULL;
  PyObject *method = PyObject_GetAttrString(self, "_run");
  PyObject *result = method ? PyObject_Call(method, args, named) : NULL;
  Py_XDECREF(method);
  return result;
}

// ---- The type ----

static int initialise(PyObject *self, PyObject *args, PyObject *keywords) {
  (void)keywords;
  Call *call = (Call *)self;
  PyObject *kernel = NULL, *owner = NULL;
  if (!PyArg_ParseTuple(args, "O!O", kernel_type, &kernel, &owner)) return -1;
  call->kernel = (Kernel *)retained(kernel);
  call->owner = retained(owner);
  call->addresses = PyMem_Malloc((size_t)call->kernel->parameter_count * sizeof(void *));
  call->values = call->addresses ? PyList_New(0) : PyErr_NoMemory();
  return call->values ? 0 : -1;
}

// The runs are waited for before their arrays are let go.
static void free_call(PyObject *self) {
  Call *call = (Call *)self;
  (void)WITHOUT_GIL((hier.call_free(call->handle), HIER_OK));
  PyMem_Free((void *)call->addresses);
  Py_XDECREF(call->bound);
  Py_XDECREF(call->written);
  Py_XDECREF(call->values);
  Py_XDECREF((PyObject *)call->kernel);
  Py_XDECREF(call->owner);
  free_object(self);
}

static PyMethodDef methods[] = {{"_bind", bind, METH_VARARGS, NULL},
                                {"_launch", launch, METH_VARARGS, NULL},
                                {"_wait", wait_for_stream, METH_O, NULL},
                                {0}};

static PyMemberDef members[] = {{"_values", T_OBJECT, offsetof(Call, values), READONLY, NULL},
                                {"_binding", T_OBJECT, offsetof(Call, bound), 0, NULL},
                                {"_was_named", T_BOOL, offsetof(Call, was_named), READONLY, NULL},
                                {0}};

PyType_Spec call_spec = {"hierrt._native.Call", sizeof(Call), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                         (PyType_Slot[]){{Py_tp_new, PyType_GenericNew},
                                         {Py_tp_init, initialise},
                                         {Py_tp_call, call_it},
                                         {Py_tp_dealloc, free_call},
                                         {Py_tp_methods, methods},
                                         {Py_tp_members, members},
                                         {0}}};
