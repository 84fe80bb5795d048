"""What a test needs of hierrt.h and DLPack that the package does not offer."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint32, c_void_p

import hierrt

_lib = ctypes.CDLL(hierrt.library.PATH)
_lib.hier_error_message.restype = c_char_p


def call(name, *arguments):
    if status := getattr(_lib, f"hier_{name}")(*arguments):
        raise hierrt.errors.BY_STATUS[status](_lib.hier_error_message().decode())


class DeviceMemory:
    """A copy of a contiguous array. NumPy may make views of `buffer`, but not read it."""

    def __init__(self, host):
        self._pointer, self._bytes = c_void_p(), ctypes.c_size_t(host.nbytes)
        call("device_alloc", self._bytes, ctypes.byref(self._pointer))
        call("copy_to_device", self._pointer, host.ctypes, self._bytes, None)
        self.buffer = (ctypes.c_char * host.nbytes).from_address(self._pointer.value or 0)

    def __del__(self, free=_lib.hier_device_free):
        free(self._pointer)

    def fetch(self, host):
        call("copy_to_host", host.ctypes, self._pointer, self._bytes, None)
        return host


class Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id_rank_and_type", c_int32 * 3),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


_open = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule):
    return Tensor.from_address(_open(capsule, b"dltensor"))


def major_version_in(capsule):
    return c_uint32.from_address(_open(capsule, b"dltensor_versioned"))
