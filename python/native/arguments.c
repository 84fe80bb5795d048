// From Python's values to the library's arguments.
#include "native.h"

#include <structmember.h>

// ---- Arrays ----

static hier_type type_of(const DLTensor *tensor) {
  static const struct {
    uint8_t kind, bits;
  } TYPES[] = {
      [HIER_BOOL] = {DL_BOOL, 8},    [HIER_I8] = {DL_INT, 8},      [HIER_U8] = {DL_UINT, 8},
      [HIER_I16] = {DL_INT, 16},     [HIER_U16] = {DL_UINT, 16},   [HIER_F16] = {DL_FLOAT, 16},
      [HIER_BF16] = {DL_BFLOAT, 16}, [HIER_I32] = {DL_INT, 32},    [HIER_U32] = {DL_UINT, 32},
      [HIER_I64] = {DL_INT, 64},     [HIER_U64] = {DL_UINT, 64},   [HIER_F32] = {DL_FLOAT, 32},
      [HIER_F64] = {DL_FLOAT, 64},   [HIER_F8E4M3] = {DL_E4M3, 8}, [HIER_F8E5M2] = {DL_E5M2, 8}};
  for (size_t type = HIER_BOOL; tensor->lanes == 1 && type < sizeof TYPES / sizeof *TYPES; type++)
    if (TYPES[type].kind == tensor->kind && TYPES[type].bits == tensor->bits)
      return (hier_type)type;
  return 0;
}

hier_arg array_arg(const DLTensor *tensor) {
  bool is_on_gpu = tensor->device.type == DL_CUDA || tensor->device.type == DL_CUDA_MANAGED;
  return (hier_arg){sizeof(hier_arg),
                    .kind = is_on_gpu ? HIER_DEVICE_ARRAY : HIER_HOST_ARRAY,
                    .type = type_of(tensor),
                    .rank = tensor->rank,
                    .data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
                    .shape = tensor->shape,
                    .strides = tensor->strides};
}

// Where an array lies. It keeps that memory's owner alive.
typedef struct {
  PyObject ob_base;
  PyObject *owner;
  hier_arg arg;
  unsigned long long flags; // DLPack's
  int64_t shape[HIER_MAX_RANK], strides[HIER_MAX_RANK];
} View;

// The strides of `arg` count units of `stride_bytes`.
static PyObject *view_create(PyObject *owner, hier_arg arg, int stride_bytes, int element_bytes) {
  if (arg.rank > HIER_MAX_RANK)
    return PyErr_Format(PyExc_BufferError, "it has over %d dimensions", HIER_MAX_RANK);
  View *view = (View *)PyType_GenericAlloc((PyTypeObject *)view_type, 0);
  if (!view) return NULL;
  for (int axis = 0; axis < arg.rank; axis++) {
    view->shape[axis] = arg.shape[axis];
    // CuPy divides a stride's bytes as unsigned, so -4 bytes of f32 come as 2^62 - 1 elements.
    if (arg.strides && arg.type)
      view->strides[axis] = (int64_t)((uint64_t)arg.strides[axis] * stride_bytes) / element_bytes;
  }
  arg.shape = view->shape;
  if (arg.strides) arg.strides = view->strides;
  view->arg = arg;
  view->owner = retained(owner);
  return (PyObject *)view;
}

// The capsule is only borrowed, never marked as used, so its own destructor releases the array.
PyObject *view_of_capsule(PyObject *module, PyObject *capsule) {
  (void)module;
  const char *name = "dltensor_versioned";
  const DLVersioned *whole =
      PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  if (whole && whole->major != DLPACK_MAJOR)
    return PyErr_Format(PyExc_BufferError, "it speaks DLPack %u, and hierrt speaks %d",
                        whole->major, DLPACK_MAJOR);
  const DLTensor *tensor = whole ? &whole->tensor : PyCapsule_GetPointer(capsule, "dltensor");
  if (!tensor) return NULL;
  PyObject *view = view_create(capsule, array_arg(tensor), tensor->bits / 8, tensor->bits / 8);
  if (view && whole) ((View *)view)->flags = whole->flags;
  return view;
}

// NumPy's DLPack knows no type of ml_dtypes, so its arrays come by their __array_struct__.
PyObject *view_of_numpy(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL;
  int type = 0, is_on_gpu = 0;
  if (!PyArg_ParseTuple(args, "Oi|p", &capsule, &type, &is_on_gpu)) return NULL;
  const struct {
    int two, rank;
    char kind;
    int element_bytes, flags;
    int64_t *shape, *strides;
    void *data;
  } *array = PyCapsule_GetPointer(capsule, NULL);
  if (!array) return NULL;
  hier_arg arg = hier_host_array(NULL, array->data, (hier_type)type, array->rank, array->shape);
  arg.strides = array->strides;
  if (is_on_gpu) arg.kind = HIER_DEVICE_ARRAY;
  return view_create(capsule, arg, 1, array->element_bytes);
}

static void view_free(PyObject *view) {
  Py_XDECREF(((View *)view)->owner);
  free_object(view);
}

static PyMemberDef view_members[] = {{"type", T_INT, offsetof(View, arg.type), READONLY, NULL},
                                     {"rank", T_INT, offsetof(View, arg.rank), READONLY, NULL},
                                     {"flags", T_ULONGLONG, offsetof(View, flags), READONLY, NULL},
                                     {0}};

PyType_Spec view_spec = {
    "hierrt._native.View", sizeof(View), 0, Py_TPFLAGS_DEFAULT,
    (PyType_Slot[]){{Py_tp_dealloc, view_free}, {Py_tp_members, view_members}, {0}}};

// ---- Numbers ----

bool read_number(PyObject *number, hier_arg *arg) {
  if (PyFloat_Check(number)) {
    *arg = hier_float(NULL, PyFloat_AsDouble(number));
    return true;
  }
  if (!PyLong_Check(number)) return false;
  int overflow = 0;
  *arg = hier_int(NULL, PyLong_AsLongLongAndOverflow(number, &overflow));
  if (!overflow) return true;
  *arg = hier_uint(NULL, PyLong_AsUnsignedLongLong(number));
  bool fits = !PyErr_Occurred();
  PyErr_Clear();
  return fits;
}

// ---- A whole call ----

static bool read_argument(PyObject *name, PyObject *value, hier_arg *arg) {
  if (Py_TYPE(value) == (PyTypeObject *)view_type)
    *arg = ((View *)value)->arg;
  else if (!read_number(value, arg))
    return fail(HIER_ERROR_USAGE, "'%S' cannot be %R", name, value);
  return PyArg_Parse(name, "s", &arg->name);
}

void arguments_free(Arguments *arguments) {
  PyMem_Free(arguments->items);
  *arguments = (Arguments){0};
}

bool has_device_array(const hier_arg *args, size_t count) {
  while (count && args[count - 1].kind != HIER_DEVICE_ARRAY) count--;
  return count;
}

static bool read_arguments(PyObject *values, Arguments *arguments) {
  Py_ssize_t count = PyDict_Size(values);
  if (count < 0) return false;
  arguments->items = PyMem_Malloc((size_t)count * sizeof(hier_arg));
  if (!arguments->items) PyErr_NoMemory();
  PyObject *name, *value;
  for (Py_ssize_t at = 0; arguments->items && PyDict_Next(values, &at, &name, &value);)
    if (!read_argument(name, value, &arguments->items[arguments->count++])) return false;
  return arguments->items;
}

// PyArg_Parse() calls again with null if a later argument is wrong.
int as_arguments(PyObject *values, void *arguments) {
  if (values && read_arguments(values, arguments)) return Py_CLEANUP_SUPPORTED;
  arguments_free(arguments);
  return 0;
}
