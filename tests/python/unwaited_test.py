"""A bounds fault in a call that returned at once must not be lost."""

import gc
import subprocess
import sys
import unittest
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import hierrt
import numpy as np
from device_array import DeviceArray
from support import DEVICES, GATHER, X

# Only calls on PyTorch's and CuPy's arrays return at once, and neither runs on the emulated device.
LIKE_CUPY = SimpleNamespace(
    ndarray=DeviceArray, cuda=SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=0))
)


def arrays(subscript):
    hosts = {"X": X[0], "At": np.array([subscript], np.int32), "Y": X[0, :1]}
    made = {name: DeviceArray(host) for name, host in hosts.items()}
    for array in made.values():
        array.device = SimpleNamespace(id=0)
    return made


@unittest.skipUnless("gpu" in DEVICES, "there is no GPU, real or emulated")
class UnwaitedTest(unittest.TestCase):
    def setUp(self):
        patch = mock.patch.dict(sys.modules, cupy=LIKE_CUPY)
        patch.start()
        self.addCleanup(patch.stop)
        self.bad, self.good = arrays(6), arrays(5)

    def test_a_later_call_raises_it_once(self):
        gather = hierrt.compile(GATHER)
        gather(**self.bad).fetch()
        with self.assertRaisesRegex(hierrt.BoundsError, "earlier run"):
            gather(**self.good)
        self.assertEqual(gather(**self.good).fetch(), [5])
        gather.wait()

    def test_a_later_prepared_run_raises_it(self):
        call = hierrt.compile(GATHER).prepare(**self.bad)
        call().fetch()
        self.assertRaises(hierrt.BoundsError, call)
        call.wait()

    def test_a_dropped_call_leaves_it_to_the_kernel(self):
        gather = hierrt.compile(GATHER)
        gather.prepare(**self.bad)()
        self.assertRaises(hierrt.BoundsError, gather, **self.good)

    def test_collecting_the_kernel_warns_of_it(self):
        with self.assertWarnsRegex(RuntimeWarning, "(?s)never waited for.*outside 'X'"):
            hierrt.compile(GATHER)(**self.bad)
            gc.collect()
        with warnings.catch_warnings(record=True) as said:
            hierrt.compile(GATHER)(**self.good)
            gc.collect()
        self.assertEqual(said, [])

    def test_exiting_warns_of_it(self):
        script = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from unwaited_test import GATHER, LIKE_CUPY, arrays, hierrt
sys.modules["cupy"], gather, bad = LIKE_CUPY, hierrt.compile(GATHER), arrays(6)
gather(**bad)"""
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
        self.assertIn(b"outside 'X'", done.stderr)


if __name__ == "__main__":
    unittest.main()
