"""hierc's options, files and messages. Nothing here needs a GPU."""

import os
import pty
import re
import resource
import signal
import stat
import subprocess
import unittest
from pathlib import Path

import numpy as np
from support import HIERC, MATMUL, NO_GPU, HiercTest

RUN = "k.hd --run --device cpu"
SMALL = "-D M=2 -D N=3 -D K=4"


def copy(declared, rank=1):
    sizes, indices = ", ".join("LMN"[:rank]), ", ".join("ijl"[:rank])
    signature = f"(X: {declared}[{sizes}]) -> (Y: {declared}[{sizes}])"
    return f"kernel copy{signature} {{ Y[{indices}] = X[{indices}] }}"


class Usage(HiercTest):
    def test_a_backward_kernel_runs_on_what_the_forward_one_saves(self):
        self.source("kernel k(X: f32[N]) -> (y: f32) { t = sum[i](X[i] ** 2); y = log(t) }")
        self.save(x=np.array([3, 4], np.float32), dy=np.float32(25))
        self.hierc("k.hd --forward X --run --device cpu --in X=x.npy --out t=t.npy")
        given = "--in X=x.npy --in t=t.npy --in dy=dy.npy"
        self.hierc(f"k.hd --backward X --run --device cpu {given} --out dX=dx.npy")
        self.assertEqual(self.load("dx").tolist(), [6, 8])
        self.hierc("k.hd --backward X,Z", status=2, says="no input 'Z'")
        self.hierc("k.hd --backward X --forward X", status=2, says="give one")

    def test_no_action_checks_silently(self):
        done = self.hierc("k.hd")
        self.assertEqual(done.stdout + done.stderr, "")
        self.hierc("-", 1, "<stdin>:1:", input="kernel k(")

    def test_help_and_version(self):
        self.assertIn("--expect", self.hierc("k.hd --run -h").stdout)
        self.assertRegex(self.hierc("--version").stdout, r"^hierc \d+\.\d+\.\d+\n$")

    def test_the_manuals_have_every_option(self):
        options = set(re.findall(r"(?<= )--?[a-zA-Z][a-z0-9]*", self.hierc("--help").stdout)) - {
            "-h"
        }
        self.assertGreater(len(options), 20)
        for manual in ("docs/command-line.md", "docs/hierc.1"):
            text = Path(manual).read_text().replace("\\-", "-")
            self.assertEqual([option for option in options if option not in text], [])

    def test_options_take_both_forms_in_any_order(self):
        spaced = self.hierc(f"{RUN} {SMALL} --seed 3").stdout
        self.assertEqual(
            self.hierc("--seed=3 -DM=2 -DN=3 --device=cpu -D K=4 --run k.hd").stdout, spaced
        )
        self.assertNotEqual(self.hierc(f"{RUN} {SMALL}").stdout, spaced)

    def test_wrong_usage_is_explained(self):
        for line, words in {
            "": "no file",
            "k.hd --chekc": "did you mean --check?",
            "k.hd --emit": "needs a value",
            "k.hd --emit llvm": "cuda, header, ptx",
            "k.hd --run=yes": "takes no value",
            "k.hd --run --bench": "one at a time",
            "k.hd other.hd": "one file",
            "k.hd -D M=1 N=2": "its own -D",
            "run k.hd": "did you mean --run?",
            "k.hd -D M=x": "hierc: error: 'M' cannot",
            "k.hd --check -o page.html": "web page",
            "k.hd -D M": "a name and a value",
            "k.hd -D M=1 -D M=2": "twice",
            "k.hd -D Z=1": "'Z'",
            "k.hd --kernel gemm": "'gemm'",
            "k.hd --emit cuda --out C=c.npy": "goes with --run",
            "k.hd --check --device cpu": "runs on a GPU",
            "k.hd --run --device gpu:one": "whole number",
            "k.hd --tune --budget -1": "positive",
            "k.hd --emit cuda -o k.hd": "source file",
            RUN: "-D M=4 -D K=4 -D N=4",
            f"{RUN} --in C=random": "its inputs are: A, B",
            f"{RUN} --in M=4": "-D M=",
            f"{RUN} {SMALL} --out A=a.npy": "not an output",
            f"{RUN} {SMALL} --in A=random --out C=c.npy": "--in B=",
            f"{RUN} {SMALL} --in A=random:5..1": "not a range",
        }.items():
            with self.subTest(line):
                self.hierc(line, 2, words)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["k.hd"])

    def test_text_never_replaces_what_the_command_reads(self):
        self.source("kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] }")
        self.save(x=np.float32([1, 2]), y=np.float32([1, 2]))
        (self.folder / "s.txt").write_text("Y: vector(1)")
        for name in ("x.npy", "y.npy"):
            line = f"k.hd --run --device cpu --in X=x.npy --expect Y=y.npy -o {name}"
            self.hierc(line, 2, "would overwrite")
        self.hierc("k.hd --schedule s.txt --emit cuda -o s.txt", 2, "would overwrite")
        self.hierc("k.hd --schedule s.txt --emit schedule -o s.txt")
        self.assertIn("skeleton(map)", (self.folder / "s.txt").read_text())

    def test_a_descriptor_is_appended_to(self):
        log = self.folder / "log"
        log.write_text("earlier\n")
        with log.open("a") as file:
            self.hierc(f"k.hd --emit header -o /dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
        self.assertRegex(log.read_text(), r"(?s)^earlier\n.*hd_matmul")

    def test_one_of_several_kernels_must_be_chosen_to_run(self):
        self.source(MATMUL + MATMUL.replace("matmul", "again"))
        self.hierc("k.hd")
        self.hierc(f"{RUN} {SMALL}", 2, ["matmul, again", "--kernel"])
        self.hierc(f"{RUN} {SMALL} --kernel again")

    def test_without_a_gpu(self):
        self.hierc(f"k.hd --run {SMALL}", 0, "interpreter", NO_GPU)
        for action in ("--run --device gpu", "--check", "--bench", "--tune"):
            self.hierc(f"k.hd {action} {SMALL}", 1, "error", NO_GPU)
        self.assertEqual(self.json("--devices", status=1, env=NO_GPU)["gpus"], [])

    def test_arrays_too_large_for_the_machine_are_named(self):
        self.hierc(f"{RUN} -D M=90000000 -D N=90000000 -D K=1", 1, ["'C'", "GiB"])

    def test_file_names_cannot_drive_the_terminal(self):
        self.assertNotIn("\033", self.hierc("'\033[2J.hd'", 1, "\\x1b[2J.hd").stderr)


class Terminal(HiercTest):
    def on_terminal(self, *words, **env):
        leader, follower = pty.openpty()
        env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
        process = subprocess.Popen(
            [*HIERC, *words], cwd=self.folder, env=env, stdout=subprocess.DEVNULL, stderr=follower
        )
        os.close(follower)
        shown = b""
        with process, open(leader, "rb", buffering=0) as terminal:
            try:
                while part := terminal.read(4096):
                    shown += part
            except OSError:  # Linux ends a terminal's output so.
                pass
        return shown

    def test_colour_honours_no_color(self):
        self.source("kernel k(")
        for name in ("k.hd", "missing.hd"):
            self.assertRegex(self.on_terminal(name), rb"\033\[[0-9;]+m")
            self.assertNotRegex(self.on_terminal(name, NO_COLOR="1"), rb"\033\[[0-9;]+m")
            self.assertNotIn("\033", self.hierc(name, 1).stderr)

    def test_long_work_shows_progress_only_there(self):
        line = f"{RUN} -D M=150 -D N=150 -D K=200"
        self.assertIn(b"% interpreting", self.on_terminal(*line.split()))
        self.assertNotIn("interpreting", self.hierc(line).stderr)


class Arrays(HiercTest):
    def round_trip(self, declared, array, says=()):
        self.source(copy(declared, array.ndim))
        self.save(x=array)
        self.hierc(f"{RUN} --in X=x.npy --out Y=y.npy", 0, says)
        return self.load("y")

    def test_every_type_in_every_layout(self):
        for code in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"):
            declared = "bool" if code == "?" else f"{code[0]}{8 * int(code[1])}"
            array = (np.arange(24).reshape(2, 3, 4) * 5 - 7).astype(code)
            for stored in (array, np.asfortranarray(array.astype(">" + code))):
                result = self.round_trip(declared, stored)
                np.testing.assert_array_equal(result, array, strict=True)

    def test_later_versions_rank_0_and_empty(self):
        self.source(copy("f32"))
        for version in ((2, 0), (3, 0)):
            with open(self.folder / "x.npy", "wb") as file:
                np.lib.format.write_array(file, np.float32([1, 2]), version)
            self.assertIn("[1.0 2.0]", self.hierc(f"{RUN} --in X=x.npy").stdout)
        self.assertEqual(self.round_trip("f32", np.array(2.5)).shape, ())
        self.assertEqual(self.round_trip("f32", np.zeros((2, 0, 4))).shape, (2, 0, 4))

    def test_conversions_are_noted_or_refused(self):
        self.assertEqual(self.round_trip("i16", np.array([3.0]), "from float64 to i16").dtype, "i2")
        self.save(x=np.array([1, 2.5]))
        self.hierc(f"{RUN} --in X=x.npy", 1, ["'X'", "2.5 at [1]"])

    def test_an_overflow_is_counted_and_located(self):
        array = np.array([[np.inf, 1], [-1e300, 1e39]])
        result = self.round_trip("f32", array, ["2 of its elements overflowed", "at [1, 0]"])
        self.assertEqual(result.tolist(), [[np.inf, 1], [-np.inf, np.inf]])
        self.round_trip("f16", np.array([65519, 65520]), ["1 of its", "65520 at [1]"])
        self.save(x=np.array([np.inf, np.nan, 65504]))
        self.assertNotIn("overflow", self.hierc(f"{RUN} --in X=x.npy").stderr)

    def test_a_type_may_be_spelt_as_numpy_allows(self):
        letters = "? b B h H i I l L q Q p P e f d <f >d =i |? >H"
        names = "bool int8 uint16 float16 float32 float64 half single double float short int uint"
        self.source(copy("f64"))
        for spelling in f"{letters} {names}".split():
            array = np.array([-3, 0, 100]).astype(spelling)
            header = {"descr": spelling, "fortran_order": False, "shape": array.shape}
            with open(self.folder / "x.npy", "wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                file.write(array.tobytes())
            self.hierc(f"{RUN} --in X=x.npy --out Y=y.npy")
            np.testing.assert_array_equal(self.load("y"), self.load("x").astype("f8"), spelling)

    def test_bf16_comes_from_void_and_goes_to_float32(self):
        result = self.round_trip("bf16", np.uint16([0x3FC0, 0xC000]).view("V2"))
        np.testing.assert_array_equal(result, np.float32([1.5, -2]), strict=True)

    def test_other_files_are_named_for_what_they_are(self):
        self.source(copy("f32"))
        np.savez(self.folder / "x.npz", x=[1])
        self.save(square=np.zeros((2, 2)))
        for name, words in {
            "x.npz": "zip",
            "k.hd": "not a .npy",
            "no.npy": "No such",
            ".": "directory",
            "square.npy": "rank 2",
        }.items():
            self.hierc(f"{RUN} --in X={name}", 1, ["'X'", words])

    def test_random_data_fills_its_range(self):
        for declared, count in (("i8", 2000), ("i8", 70000), ("u64", 2000), ("bf16", 70000)):
            self.source(copy(declared))
            self.hierc(f"{RUN} -D L={count} --in X=random:3..9 --out Y=y.npy")
            self.assertEqual(set(np.floor(self.load("y"))), {3, 4, 5, 6, 7, 8})
        self.source(copy("u8"))
        self.hierc(f"{RUN} -D L=4 --in X=random:0..256")
        self.hierc(f"{RUN} -D L=4 --in X=random:0..257", 2, "cannot hold")

    def test_default_random_integers_can_be_subscripts(self):
        self.source("kernel k(T: f32[V], I: i32[N]) -> (Y: f32[N]) { Y[n] = T[I[n]] }")
        self.hierc(f"{RUN} -D V=7 -D N=500", 0, "I (0..7)")

    def test_printing_is_abridged(self):
        self.source("kernel k() -> (Y: i32[40, 50], s: f32) { Y[i, j] = 100 * i + j  s = 0.1 }")
        whole = np.arange(40)[:, None] * 100 + np.arange(50)
        self.assertEqual(self.hierc(RUN).stdout, f"Y: i32[40, 50] =\n{whole}\ns: f32[] = 0.1\n")


class Outputs(HiercTest):
    def setUp(self):
        super().setUp()
        self.source("""kernel k(inout X: f32[N], I: i32[N]) -> (Y: f32[N]) {
                         T[i] = X[I[i]] * 2   Y[i] = T[i] + 1   X[i] = -X[i] }""")
        self.save(x=np.float32([1, 2, 3]), i=np.int32([2, 1, 0]), y=np.float32([0]))
        self.line = f"{RUN} --in X=x.npy --in I=i.npy"

    def assert_nothing_was_written(self):
        self.assertEqual(sorted(os.listdir(self.folder)), ["i.npy", "k.hd", "x.npy", "y.npy"])
        self.assertEqual(self.load("y").tolist(), [0])

    def test_temporaries_and_inout_arrays_can_be_saved(self):
        done = self.hierc(f"{self.line} --out T=t.npy --out X=x.npy")
        self.assertEqual(self.load("t").tolist(), [6, 4, 2])
        self.assertEqual(self.load("x").tolist(), [-1, -2, -3])
        self.assertEqual(done.stdout, "Y: f32[3] =\n[7.0 5.0 3.0]\n")

    def test_an_error_writes_nothing(self):
        self.hierc(f"{self.line} --out Y=y.npy --out X=missing/x.npy", 1, "missing/x.npy")
        self.hierc(f"{self.line} --out Y=y.npy --out X=./y.npy", 2, "both")
        self.save(i=np.int32([2, 3, 0]))
        self.hierc(f"{self.line} --out Y=y.npy", 1, ["k.hd:2:", "'X'", "is 3"])
        self.assert_nothing_was_written()

    def test_a_name_of_another_format_is_refused(self):
        for name in ("y.csv", "Y.TXT", "y.npz", "y.npy.gz"):
            self.hierc(f"{self.line} --out Y={name}", 2, ["writes .npy", Path(name).suffix])
        self.hierc(f"{self.line} -o y.npy", 2, "--out")
        self.assert_nothing_was_written()
        for name in ("y", "y.step3", "y.csv.npy"):
            self.hierc(f"{self.line} --out Y={name}")
            self.assertEqual(np.load(self.folder / name).tolist(), [7, 5, 3])

    def test_a_full_disk_leaves_the_old_file(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130))

        # The limit would also cut short the counts that a coverage build shares between runs.
        no_counts = {"GCOV_PREFIX": os.devnull}
        self.hierc(f"{self.line} --out Y=y.npy", 1, "y.npy", no_counts, preexec_fn=limit_files)
        self.assert_nothing_was_written()

    def test_links_and_permissions_are_kept(self):
        (self.folder / "y.npy").chmod(0o640)
        (self.folder / "link.npy").symlink_to("y.npy")
        self.hierc(f"{self.line} --out Y=link.npy")
        self.assertTrue((self.folder / "link.npy").is_symlink())
        self.assertEqual(stat.S_IMODE((self.folder / "y.npy").stat().st_mode), 0o640)
        self.assertEqual(self.load("y").tolist(), [7, 5, 3])

    def test_expect_passes_numpy_and_fails_a_wrong_element(self):
        self.source(MATMUL)
        a, b = np.random.default_rng(1).uniform(-1, 1, (2, 20, 20)).astype(np.float32)
        self.save(a=a, b=b, c=a @ b, wrong=a @ b + 1e-3 * (np.arange(400).reshape(20, 20) == 47))
        line = f"{RUN} --in A=a.npy --in B=b.npy"
        self.assertIn("passed", self.hierc(f"{line} --expect C=c.npy --out C=got.npy").stdout)
        np.testing.assert_allclose(self.load("got"), a @ b, atol=1e-5)
        self.assertIn(
            "C[2, 7]", self.hierc(f"{line} --expect C=wrong.npy --out C=no.npy", 1).stdout
        )
        self.assertFalse((self.folder / "no.npy").exists())
        array = self.json(f"{line} --expect C=wrong.npy", status=1)["checks"][0]["arrays"][0]
        self.assertEqual((array["wrong"], array["worst"]["at"]), (1, [2, 7]))
        self.save(c=np.zeros((20, 19)))
        self.hierc(f"{line} --expect C=c.npy", 1, "[20, 19]")


if __name__ == "__main__":
    unittest.main()
