"""Device arrays from a DLPack producer that hierrt has never heard of."""

import unittest

import hierrt
import numpy as np
from device_array import DeviceArray
from hierrt import dlpack
from numpy.testing import assert_array_equal
from raw import major_version_in, tensor_in
from support import DEVICES, GATHER, SCALE, X

PER_THREAD_STREAM = 2


class UnsignedStrides(DeviceArray):
    """It gets negative strides wrong as CuPy does."""

    def on_device(self, capsule):
        tensor = tensor_in(capsule)
        for axis, stride in enumerate(self.view.strides):
            tensor.strides[axis] = stride % 2**64 // self.view.itemsize
        return super().on_device(capsule)


class HostArray:
    """A producer of DLPack 1.0, which may be one that can only give copies."""

    def __init__(self, array, only_copies=False):
        self.array, self.only_copies, self.requests = array, only_copies, []

    def __dlpack_device__(self):
        return dlpack.CPU, 0

    def __dlpack__(self, *, stream, max_version, copy):
        self.requests.append((max_version, copy))
        if self.only_copies and copy is False:
            raise BufferError("it is compressed")
        return self.array.__dlpack__(max_version=max_version, copy=self.only_copies)


@unittest.skipIf(np.lib.NumpyVersion(np.__version__) < "2.1.0", "NumPy is older than DLPack 1.0")
class VersionedTest(unittest.TestCase):
    def setUp(self):
        self.scale, self.y = hierrt.compile(SCALE, device="cpu"), np.zeros_like(X)

    def test_a_read_only_array_is_an_input_and_never_an_output(self):
        x = HostArray(np.broadcast_to(X, X.shape))
        self.scale(x, Y=HostArray(self.y))
        assert_array_equal(self.y, 2 * X)
        self.assertEqual(x.requests, [((1, 0), False)])
        with self.assertRaisesRegex(hierrt.ArgumentError, "'Y'.* read-only"):
            self.scale(self.y, Y=x)

    def test_a_copy_serves_only_as_the_input_of_one_run(self):
        self.scale(HostArray(X, only_copies=True), Y=self.y)
        assert_array_equal(self.y, 2 * X)
        with self.assertRaisesRegex(hierrt.ArgumentError, "'Y'.* compressed"):
            self.scale(X, Y=HostArray(self.y, only_copies=True))
        with self.assertRaisesRegex(hierrt.ArgumentError, "'X' must need no copy"):
            self.scale.prepare(HostArray(X, only_copies=True), Y=self.y)

    def test_a_later_major_version_is_refused(self):
        class Later(HostArray):
            def __dlpack__(self, **request):
                capsule = super().__dlpack__(**request)
                major_version_in(capsule).value = 2
                return capsule

        with self.assertRaisesRegex(hierrt.ArgumentError, "DLPack 2"):
            self.scale(Later(X), Y=self.y)


@unittest.skipUnless("gpu" in DEVICES, "there is no GPU, real or emulated")
class DlpackTest(unittest.TestCase):
    def test_views_are_used_in_place(self):
        x = DeviceArray(X, lambda array: array[1:, 1:].T)
        y = DeviceArray(np.zeros((5, 4), np.float32), lambda array: array[:, 1:])
        self.assertIs(hierrt.compile(SCALE)(x, Y=y), y)
        assert_array_equal(y.fetch(), np.pad(2 * X[1:, 1:].T, ((0, 0), (1, 0))))
        self.assertEqual(x.streams, [dlpack.DEFAULT_STREAM])

    def test_reversed_arrays(self):
        x, y = UnsignedStrides(X, lambda array: array[::-1, ::-1]), np.empty_like(X)
        hierrt.compile(SCALE)(x, Y=y)
        assert_array_equal(y, 2 * X[::-1, ::-1])

    def test_each_prepared_run_is_ordered_after_the_producer(self):
        x = DeviceArray(X)
        call = hierrt.compile(SCALE).prepare(x, Y=np.empty_like(X))
        x.streams.clear()
        call()
        call(PER_THREAD_STREAM)
        self.assertEqual(x.streams, [dlpack.DEFAULT_STREAM, PER_THREAD_STREAM])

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
