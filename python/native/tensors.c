// The short way for a call on plain PyTorch tensors and numbers, which must cost no more than one
// of PyTorch's own operations. It declines anything else before it has any effect, and
// the package's Binding then takes the call.
#include "native.h"

#include <math.h>

// Past this many parameters, the call itself takes longer than binding it.
enum { MOST_PARAMETERS = 64 };

// What frameworks.py finds in PyTorch. It is all null until a tensor has been passed.
static struct {
  const DLExchange *exchange;
  PyObject *tensor_type, *parameter_type;
  PyObject *is_neg, *increment_version, *is_grad_enabled;
  PyObject *dtypes;                                     // {"dtype": ...} for each hier_type
  PyObject *is_traced;                                  // functions
  PyObject *forward_mode;                               // torch.autograd.forward_ad
  PyObject *requires_grad, *level, *device, *new_empty; // the names of attributes
} torch;

PyObject *tensors_enable(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL;
  if (!PyArg_ParseTuple(args, "OOOOOOO!O!OUUUU", &capsule, &torch.tensor_type,
                        &torch.parameter_type, &torch.is_neg, &torch.increment_version,
                        &torch.is_grad_enabled, &PyTuple_Type, &torch.dtypes, &PyTuple_Type,
                        &torch.is_traced, &torch.forward_mode, &torch.requires_grad, &torch.level,
                        &torch.device, &torch.new_empty))
    return NULL;
  Py_INCREF(args);
  const DLExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  if (exchange && exchange->major == DLPACK_MAJOR && exchange->read) torch.exchange = exchange;
  return none_if(exchange);
}

// ---- Asking PyTorch ----

// Takes the answer, and counts an exception as true.
static bool is_false(PyObject *answer) {
  bool is_no = answer && PyObject_Not(answer) == 1;
  if (!is_no) PyErr_Clear();
  Py_XDECREF(answer);
  return is_no;
}

static bool is_traced(void) {
  for (Py_ssize_t i = PyTuple_Size(torch.is_traced) - 1; i >= 0; i--)
    if (!is_false(PyObject_CallObject(PyTuple_GetItem(torch.is_traced, i), NULL))) return true;
  return false;
}

bool tensors_are_usable(void) {
  PyObject *level = torch.exchange ? PyObject_GetAttr(torch.forward_mode, torch.level) : NULL;
  if (!level) PyErr_Clear();
  bool is_usable = level && PyLong_AsLong(level) < 0;
  Py_XDECREF(level);
  return is_usable;
}

bool tensor_read(PyObject *value, DLTensor *tensor) {
  PyObject *type = (PyObject *)Py_TYPE(value);
  if (type != torch.tensor_type && type != torch.parameter_type) return false;
  if (!is_false(PyObject_GetAttr(value, torch.requires_grad)) &&
      !is_false(PyObject_CallObject(torch.is_grad_enabled, NULL)))
    return false;
  if (!torch.exchange->read(value, tensor))
    return tensor->device.type == DL_CPU || tensor->device.type == DL_CUDA;
  PyErr_Clear();
  return false;
}

bool tensors_find_stream(DLDevice device, void **stream) {
  *stream = NULL;
  return device.type != DL_CUDA || !torch.exchange->find_stream(device.type, device.id, stream);
}

// By its version, autograd notices that a tensor saved for the backward pass has changed.
bool tensors_mark_written(PyObject *list) {
  PyObject *none = PyObject_CallFunctionObjArgs(torch.increment_version, list, NULL);
  Py_XDECREF(none);
  return none;
}

PyObject *written_among(const Kernel *kernel, PyObject *values) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < kernel->array_count; i++)
    if (kernel->parameters[i].role != HIER_INPUT && PyList_Append(list, PyList_GetItem(values, i)))
      Py_CLEAR(list);
  return list;
}

// ---- Binding ----

// One that may round to infinity is left for the package to warn of.
static bool may_overflow(hier_type type, PyObject *number) {
  double largest = type == HIER_F16                        ? 65504
                   : type == HIER_BF16 || type == HIER_F32 ? 3e38
                                                           : INFINITY;
  double magnitude = fabs(PyFloat_AsDouble(number));
  return magnitude > largest && magnitude < INFINITY;
}

bool tensors_bind(const hier_parameter *parameter, PyObject *value, DLDevice *device,
                  hier_arg *arg) {
  DLTensor tensor;
  if (parameter->role > HIER_OUTPUT) {
    if (!read_number(value, arg) || may_overflow(parameter->type, value)) return false;
  } else {
    if (!tensor_read(value, &tensor) ||
        !is_false(PyObject_CallFunctionObjArgs(torch.is_neg, value, NULL)))
      return false;
    if (!device->type) *device = tensor.device;
    if (tensor.device.type != device->type || tensor.device.id != device->id) return false;
    *arg = array_arg(&tensor);
  }
  arg->name = parameter->name;
  return true;
}

typedef struct {
  Kernel *kernel;
  PyObject *values[MOST_PARAMETERS]; // by parameter; null for one that is not passed
  hier_arg args[MOST_PARAMETERS];
  int parameters[MOST_PARAMETERS]; // of each argument
  int count;
  DLDevice device;
} Binding;

static bool place_values(Binding *binding, PyObject *inputs, PyObject *named) {
  const Kernel *kernel = binding->kernel;
  Py_ssize_t taken = 0, given = PyTuple_Size(inputs);
  for (int i = 0; i < kernel->parameter_count; i++) {
    bool takes_one = kernel->parameters[i].role < HIER_OUTPUT && taken < given;
    binding->values[i] = takes_one ? PyTuple_GetItem(inputs, taken++) : NULL;
  }
  PyObject *name, *value;
  for (Py_ssize_t at = 0; PyDict_Next(named, &at, &name, &value);) {
    int number = kernel_find(kernel, name);
    if (number < 0 || binding->values[number]) return false;
    if (value != Py_None || kernel->parameters[number].role != HIER_OUTPUT)
      binding->values[number] = value;
  }
  return taken == given;
}

static bool bind_one(Binding *binding, int number) {
  binding->parameters[binding->count] = number;
  return tensors_bind(&binding->kernel->parameters[number], binding->values[number],
                      &binding->device, &binding->args[binding->count++]);
}

static bool bind_given(Binding *binding) {
  for (int i = 0; i < binding->kernel->parameter_count; i++)
    if (binding->values[i] ? !bind_one(binding, i)
                           : binding->kernel->parameters[i].role < HIER_OUTPUT)
      return false;
  return binding->device.type;
}

static bool suits(const Binding *binding, const Kernel *kernel) {
  for (int i = 0; i < binding->count && binding->parameters[i] < kernel->array_count; i++) {
    const hier_parameter *parameter = &kernel->parameters[binding->parameters[i]];
    if (parameter->type != binding->args[i].type || parameter->rank != binding->args[i].rank)
      return false;
  }
  return true;
}

// The kernels differ only in their arrays' types and ranks.
static bool choose_kernel(Binding *binding, PyObject *kernels) {
  for (Py_ssize_t i = 0; i < PyList_Size(kernels); i++)
    if (suits(binding, binding->kernel = (Kernel *)PyList_GetItem(kernels, i))) return true;
  return false;
}

// ---- Running ----

// PyTorch reads dimensions quicker as arguments than as a tuple, which only an empty shape needs.
static PyObject *allocate(const Binding *binding, const hier_parameter *output) {
  PyObject *example = binding->values[binding->parameters[0]];
  PyObject *shape =
      kernel_shape(binding->kernel, binding->args, (size_t)binding->count, output->name);
  PyObject *method = shape ? PyObject_GetAttr(example, torch.new_empty) : NULL;
  PyObject *keywords =
      output->type == binding->args[0].type ? NULL : PyTuple_GetItem(torch.dtypes, output->type);
  PyObject *args = method && !output->rank ? PyTuple_Pack(1, shape) : retained(shape);
  PyObject *tensor = method && args ? PyObject_Call(method, args, keywords) : NULL;
  Py_XDECREF(args);
  Py_XDECREF(method);
  Py_XDECREF(shape);
  return tensor;
}

// Puts every array in `arrays`, which keeps the new ones alive.
static bool allocate_outputs(Binding *binding, PyObject *arrays) {
  for (int i = 0; i < binding->kernel->array_count; i++) {
    bool is_new = !binding->values[i];
    if (is_new && !(binding->values[i] = allocate(binding, &binding->kernel->parameters[i])))
      return false;
    PyList_SetItem(arrays, i, is_new ? binding->values[i] : retained(binding->values[i]));
    if (is_new && !bind_one(binding, i)) return false;
  }
  return true;
}

PyObject *results_of(const Kernel *kernel, PyObject *values) {
  int first = kernel->array_count;
  while (first && kernel->parameters[first - 1].role == HIER_OUTPUT) first--;
  int count = kernel->array_count - first;
  if (count < 2) return retained(count ? PyList_GetItem(values, first) : Py_None);
  PyObject *results = PyTuple_New(count);
  for (int i = 0; results && i < count; i++)
    PyTuple_SetItem(results, i, retained(PyList_GetItem(values, first + i)));
  return results;
}

static bool note_device(PyObject *latest, DLDevice device) {
  if (device.type != DL_CUDA) return true;
  PyObject *number = PyLong_FromLong(device.id);
  bool is_noted = number && !PyObject_SetAttr(latest, torch.device, number);
  Py_XDECREF(number);
  return is_noted;
}

// A new output's version does not matter, and marking it would take time.
static bool mark_given(const Binding *binding, int given, PyObject *arrays) {
  bool has_written = false;
  for (int i = 0; i < given && binding->parameters[i] < binding->kernel->array_count; i++)
    has_written |= binding->kernel->parameters[binding->parameters[i]].role != HIER_INPUT;
  PyObject *written = has_written ? written_among(binding->kernel, arrays) : NULL;
  bool is_marked = written ? tensors_mark_written(written) : !has_written;
  Py_XDECREF(written);
  return is_marked;
}

static bool run_bound(const Binding *binding, PyObject *latest) {
  Kernel *kernel = binding->kernel;
  void *stream = NULL;
  return tensors_find_stream(binding->device, &stream) && note_device(latest, binding->device) &&
         kernel_run(kernel, binding->args, (size_t)binding->count, stream) &&
         kernel_warn(kernel, 2);
}

PyObject *tensors_call(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *kernels = NULL, *latest = NULL, *inputs = NULL, *named = NULL, *is_seen = NULL;
  if (!PyArg_UnpackTuple(args, "call_on_tensors", 4, 5, &kernels, &latest, &inputs, &named,
                         &is_seen))
    return NULL;
  Binding binding;
  binding.kernel = PyList_Size(kernels) ? (Kernel *)PyList_GetItem(kernels, 0) : NULL;
  binding.count = 0;
  binding.device = (DLDevice){0};
  if (!binding.kernel || binding.kernel->parameter_count > MOST_PARAMETERS ||
      !tensors_are_usable() || !place_values(&binding, inputs, named) || !bind_given(&binding) ||
      (!is_seen && is_traced()) || !choose_kernel(&binding, kernels))
    return retained(Py_NotImplemented);
  int given = binding.count;
  PyObject *arrays = PyList_New(binding.kernel->array_count), *result = NULL;
  if (arrays && allocate_outputs(&binding, arrays) && mark_given(&binding, given, arrays) &&
      run_bound(&binding, latest))
    result = results_of(binding.kernel, arrays);
  Py_XDECREF(arrays);
  return result || PyErr_Occurred() ? result : retained(Py_NotImplemented);
}
