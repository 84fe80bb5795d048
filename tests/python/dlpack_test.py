"""Device arrays from a DLPack producer that hierrt has never heard of."""

import ctypes
import unittest

import hierrt
import numpy as np
from hierrt import dlpack
from hierrt.library import check, lib
from numpy.testing import assert_array_equal
from support import DEVICES, GATHER, SCALE, X


class DeviceArray:
    """NumPy does the bookkeeping of views, over device memory that it never touches."""

    def __init__(self, host, view=lambda array: array, device_type=dlpack.CUDA):
        self.host, self.device_type, self.streams = host.copy(), device_type, []
        self.pointer, self.bytes = ctypes.c_void_p(), ctypes.c_size_t(host.nbytes)
        check(lib.hier_device_alloc(self.bytes, ctypes.byref(self.pointer)))
        check(lib.hier_copy_to_device(self.pointer, self.host.ctypes, self.bytes, None))
        memory = (ctypes.c_char * host.nbytes).from_address(self.pointer.value)
        self.view = view(np.frombuffer(memory, host.dtype).reshape(host.shape))

    def __del__(self):
        lib.hier_device_free(self.pointer)

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.view.__dlpack__()
        dlpack.tensor_of(capsule).device_type = self.device_type
        return capsule

    def fetch(self):
        check(lib.hier_copy_to_host(self.host.ctypes, self.pointer, self.bytes, None))
        return self.host


@unittest.skipUnless("gpu" in DEVICES, "there is no GPU, real or emulated")
class DlpackTest(unittest.TestCase):
    def test_views_are_used_in_place(self):
        x = DeviceArray(X, lambda array: array[1:, 1:].T)
        y = DeviceArray(np.zeros((5, 4), np.float32), lambda array: array[:, 1:])
        self.assertIs(hierrt.compile(SCALE)(x, Y=y), y)
        assert_array_equal(y.fetch(), np.pad(2 * X[1:, 1:].T, ((0, 0), (1, 0))))
        self.assertEqual(x.streams, [dlpack.DEFAULT_STREAM])

    def test_host_and_device_arrays_mix(self):
        y = np.empty_like(X)
        hierrt.compile(SCALE).prepare(DeviceArray(X), Y=y)()
        assert_array_equal(y, 2 * X)

    def test_a_bounds_error_comes_from_the_call_itself(self):
        x, at = DeviceArray(X[0]), DeviceArray(np.array([6], np.int32))
        with self.assertRaises(hierrt.BoundsError):
            hierrt.compile(GATHER)(x, at, Y=DeviceArray(X[0, :1]))

    def test_what_cannot_be_done_is_explained(self):
        with self.assertRaisesRegex(hierrt.UsageError, "pass the output 'Y'"):
            hierrt.compile(SCALE)(DeviceArray(X))
        with self.assertRaisesRegex(hierrt.ArgumentError, "CUDA device"):
            hierrt.compile(SCALE)(DeviceArray(X, device_type=10))


if __name__ == "__main__":
    unittest.main()
