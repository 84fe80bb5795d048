"""--check, --bench and --tune, on the emulated device or a real one."""

import os
import pty
import signal
import subprocess
import sys
import unittest

import numpy as np
from support import DEVICE, HIERC, HiercTest

TWICE = "kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }"
SWEEP = "-D N=300 --schedule 'Y: block(i=32|64|4096) thread(i=1) vector(1)'"


class Device(HiercTest):
    def setUp(self):
        super().setUp()
        self.source(TWICE)

    def test_devices(self):
        self.assertRegex(self.hierc("--devices").stdout, r"gpu:0 .* sm_\d+")
        self.assertGreater(self.json("--devices")["gpus"][0]["multiprocessors"], 0)
        self.hierc("k.hd --run -D N=4 --device gpu:99", 1, "--devices")
        self.hierc("k.hd --emit schedule --arch native --device gpu:99", 1, "--devices")

    def test_open_sizes_are_checked_awkward_and_aligned(self):
        report = self.json("k.hd --check")
        self.assertTrue(report["passed"])
        self.assertEqual(
            [check["sizes"]["N"] % 128 == 0 for check in report["checks"]], [False, True]
        )

    def test_check_can_save_what_the_gpu_gave(self):
        self.save(x=np.float32([1, 2, 3]))
        done = self.hierc("k.hd --check --in X=x.npy --out Y=y.npy")
        self.assertRegex(done.stdout, r"twice with N=3, .*: passed\n  Y: all 3 elements agree")
        self.assertEqual(self.load("y").tolist(), [2, 4, 6])
        self.hierc("k.hd --run --device gpu --in X=x.npy --expect Y=y.npy")
        self.hierc("k.hd --run --device gpu --in X=x.npy --expect Y=x.npy", 1)

    def test_a_bad_subscript_stops_each_action(self):
        self.source("kernel k(X: f32[N], I: i32[N]) -> (Y: f32[N]) { Y[i] = X[I[i] + 9] }")
        for action in ("--check", "--bench", "--tune"):
            self.hierc(f"k.hd {action} -D N=9", 1, ["k.hd:1:", "I=random:0..N"])

    def test_bench_derives_its_rates_from_the_work(self):
        (timed,) = self.json("k.hd --bench -D N=300")["candidates"]
        self.assertEqual(timed["result"], "right")
        self.assertAlmostEqual(timed["bytes_per_second"] * timed["seconds"], 2 * 4 * 300)
        self.assertIn("defeat the L2", self.hierc("k.hd --bench --assume N=300").stdout)

    def test_a_sweep_is_ranked_and_lists_what_it_skipped(self):
        report = self.json(f"k.hd --bench {SWEEP}")
        timed = report["candidates"]
        self.assertEqual({entry["label"] for entry in timed}, {"Y: block(i=32)", "Y: block(i=64)"})
        self.assertLessEqual(timed[0]["seconds"], timed[1]["seconds"])
        self.assertTrue(
            all(entry["result"] == "right" and 0 < entry["occupancy"] <= 1 for entry in timed)
        )
        self.assertIn("4096", report["skipped"][0]["reason"])
        self.assertIn("skipped Y: block(i=4096): ", self.hierc(f"k.hd --bench {SWEEP}").stdout)
        self.hierc(f"k.hd --bench {SWEEP.replace('32|64', '2048')}", 1, "2048")

    def test_a_sweep_makes_a_page(self):
        self.hierc(f"k.hd --bench {SWEEP} -o sweep.html")
        page = (self.folder / "sweep.html").read_text()
        for words in ("<svg", "Y: block(i=32)", "Y: block(i=64)"):
            self.assertIn(words, page)

    @unittest.skipUnless(DEVICE == "emulated", "needs the emulated device")
    def test_a_device_that_cannot_be_used_says_why(self):
        for variable, value, reason in [
            ("HIER_EMULATOR_DEVICES", "0", "sees no GPU"),
            ("HIER_EMULATOR_FAIL_CALL", "1", "could not start the GPU (CUDA_ERROR_"),
            ("HIER_EMULATOR_ARCH", "sm_70", "needs sm_75"),
            ("HIER_CUDA_DRIVER", "libm.so.6", "lacks cuInit"),
            ("HIER_NVRTC", "/nonexistent/libnvrtc.so", "no such NVRTC"),
            ("HIER_NVRTC", "libm.so.6", "is not the NVRTC of CUDA 12"),
        ]:
            self.hierc("k.hd --check -D N=4", 1, reason, {variable: value})

    def test_a_tuned_schedule_can_be_given_back(self):
        report = self.json(f"k.hd --tune --budget 3 {SWEEP}")
        self.assertLessEqual(report["best"]["seconds"], report["automatic"]["seconds"])
        self.assertEqual(report["best"]["result"], "right")
        self.hierc("k.hd --tune --budget 0.5 -D N=300 -o best.hd")
        self.hierc("k.hd --check -D N=300 --schedule best.hd")

    def test_an_interrupted_search_keeps_its_best(self):
        leader, follower = pty.openpty()
        with subprocess.Popen(
            [*HIERC, "k.hd", "--tune", "--budget", "1000", "-D", "N=300"],
            cwd=self.folder,
            env=os.environ | {"TERM": "xterm"},
            stdout=subprocess.PIPE,
            stderr=follower,
            text=True,
        ) as process:
            shown = b""
            os.close(follower)
            while b"tuning" not in shown:
                shown += os.read(leader, 4096)
            process.send_signal(signal.SIGINT)
            printed = process.communicate(timeout=200)[0]
        os.close(leader)
        self.assertEqual(process.returncode, 0)
        self.assertIn("stopped", printed)
        self.assertIn("schedule twice {", printed)


if __name__ == "__main__":
    if DEVICE == "none":
        print("there is no GPU, real or emulated")
        sys.exit(77)
    unittest.main()
