"""Imports, and what calls mean for the command line: the default kernel, definitions, schedules."""

import os
import unittest

import numpy as np
from support import DEVICE, HiercTest

SCALE = """
const FACTOR = 2
fn scaled(x) = FACTOR * x
kernel scale(X: f32[N], shift: f32 = 0) -> (Y: f32[N]) { Y[i] = scaled(X[i]) + shift }
"""
CALLER = "kernel k(X: f32[M]) -> (Y: f32[M]) { Y = scale(X) }\n"
PICK = "kernel pick(X: f32[N], At: i32[N]) -> (Y: f32[N]) {\n  Y[i] = X[At[i]]\n}\n"


class FilesTest(HiercTest):
    def write(self, **files):
        """`lib__a` is lib/a.hd."""
        for name, text in files.items():
            path = self.folder / f"{name.replace('__', '/')}.hd"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    def result(self, line="k.hd", device="cpu", **options):
        self.save(x=np.float32([1, 2]))
        self.hierc(f"{line} --run --device {device} --in X=x.npy --out Y=y.npy", **options)
        return self.load("y").tolist()


class Imports(FilesTest):
    def test_a_path_is_relative_to_the_importing_file(self):
        self.write(
            app__main='import "../lib/outer.hd"\n' + CALLER.replace("scale", "outer"),
            lib__outer='import "scale.hd"\n' + CALLER.replace("k(", "outer("),
            lib__scale=SCALE,
        )
        self.assertEqual(self.result("app/main.hd"), [2, 4])

    def test_a_file_counts_once_by_whatever_path(self):
        self.write(lib__scale=SCALE, middle='import "lib/scale.hd"\nfn again(x) = scaled(x)')
        (self.folder / "link.hd").symlink_to("lib/scale.hd")
        paths = ("middle.hd", "lib/scale.hd", "link.hd", f"{self.folder}/lib/../lib/scale.hd")
        self.source("".join(f'import "{path}"\n' for path in paths) + CALLER)
        self.assertEqual(self.result(), [2, 4])

    def test_constants_and_types_stay_their_files_own(self):
        self.write(scale=SCALE)
        self.source('import "scale.hd"\nconst FACTOR = 5\n' + CALLER)
        self.assertEqual(self.result("k.hd -D FACTOR=7"), [2, 4])
        self.source('import "scale.hd"\n' + CALLER)
        self.hierc("k.hd -D FACTOR=7", status=2, says="it belongs to scale.hd")
        self.source('import "scale.hd"\nkernel k() -> (y: f32) { y = FACTOR }')
        self.hierc("k.hd", status=1, says=["scale.hd:2:7: note", "stay its own"])

    def test_a_name_is_visible_only_after_a_direct_import(self):
        self.write(scale=SCALE, middle='import "scale.hd"')
        self.source('import "middle.hd"\n' + CALLER)
        self.hierc("k.hd", status=1, says="in a file that is not imported")
        self.source(CALLER + 'import "scale.hd"')
        self.hierc("k.hd", status=1, says="is imported after it is used")

    def test_a_later_import_does_not_change_a_function(self):
        self.write(own="fn abs(x) = 100")
        self.source(
            'fn early(x) = abs(x)\nimport "own.hd"\n'
            "kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = early(X[i]) + abs(X[i]) }"
        )
        self.assertEqual(self.result(), [101, 102])

    def test_an_imported_kernel_is_never_the_default(self):
        self.write(scale=SCALE)
        self.source('import "scale.hd"\nkernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = -X[i] }')
        self.assertEqual(self.result(), [-1, -2])
        self.assertEqual(self.result("k.hd --kernel scale -D shift=1"), [3, 5])
        self.source('import "scale.hd"')
        self.hierc("k.hd", status=2, says="only imported kernels")

    def test_cycles_and_clashes_are_errors(self):
        self.write(a='import "b.hd"', b='\nimport "a.hd"', scale=SCALE, twin=SCALE)
        self.source('import "a.hd"')
        self.hierc("k.hd", status=1, says=["b.hd:2:8: error", "a.hd imports b.hd imports a.hd"])
        self.source('import "k.hd"')
        self.hierc("k.hd", status=1, says="k.hd imports k.hd")
        self.source('import "scale.hd"\nimport "twin.hd"')
        self.hierc("k.hd", status=1, says=["brings in 'scale'", "scale.hd:4:8", "twin.hd:4:8"])
        self.source('import "scale.hd"\nfn scaled(x) = x')
        self.hierc("k.hd", status=1, says=["'scaled' is defined twice", "scale.hd:3:4"])

    def test_what_is_no_file_is_refused(self):
        self.write(scale=SCALE, lib__a="")
        os.mkfifo(self.folder / "pipe.hd")
        for path, says in [
            ("absent.hd", "cannot import 'absent.hd': No such file"),
            ("scale", 'did you mean "scale.hd"?'),
            ("lib", "it is not a file"),
            ("pipe.hd", "it is not a file"),
        ]:
            self.source(f'import "{path}"\n' + CALLER)
            self.hierc("k.hd", status=1, says=says)
        self.source("import scale\n" + CALLER)
        self.hierc("k.hd", status=1, says="'import \"layers.hd\"'")

    def test_standard_input_reads_no_file_without_a_folder(self):
        self.write(scale=SCALE, lib__scale=SCALE.replace("= 2", "= 3"))
        text = 'import "scale.hd"\n' + CALLER
        self.hierc("-", input=text, status=1, says="--import-dir")
        self.assertEqual(self.result("- --import-dir lib", input=text), [3, 6])

    def test_imports_are_bounded(self):
        self.write(**{f"d{i}": f'import "d{i + 1}.hd"' for i in range(33)}, d33="")
        self.source('import "d1.hd"')
        self.hierc("k.hd", status=1, says="imports are nested more than 32 deep")
        self.write(**{f"w{i}": "" for i in range(1025)}, large="#234567\n" * (1 << 18))
        self.source("".join(f'import "w{i}.hd"\n' for i in range(1025)))
        self.hierc("k.hd", status=1, says="more than 1024 files")
        self.source('import "large.hd"')
        self.hierc("k.hd", status=1, says="larger than the limit of 2 MiB")

    def test_no_result_overwrites_an_import(self):
        self.write(scale=SCALE)
        self.source('import "scale.hd"\n' + CALLER)
        self.hierc("k.hd --emit schedule -o scale.hd", status=2, says="would be overwritten")
        self.assertEqual((self.folder / "scale.hd").read_text(), SCALE)

    def test_messages_name_the_imported_file(self):
        self.write(pick=PICK, broken="\nfn f(x) = y")
        self.source('import "broken.hd"\n' + PICK)
        self.hierc("k.hd", status=1, says="broken.hd:2:11: error")
        self.source(
            'import "pick.hd"\nkernel k(X: f32[N], At: i32[N]) -> (Y: f32[N]) { Y = pick(X, At) }'
        )
        self.assertIn("at line 2 of pick.hd", self.hierc("k.hd --emit header").stdout)
        self.assertEqual(
            self.json("k.hd --explain")["launches"][0]["bounds_checks"][0]["file"], "pick.hd"
        )
        self.save(at=np.int32([0, 2]))
        cache = {"HIER_CACHE_DIR": str(self.folder / "cache")}
        # The last run takes its plan from the disk.
        for device in ["cpu"] + ["gpu"] * 2 * (DEVICE != "none"):
            says = ["pick.hd:2:12: error", "k.hd:2:54: note: in this call of 'pick'"]
            self.hierc(
                f"k.hd --run --device {device} --in At=at.npy", status=1, says=says, env=cache
            )

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_an_edit_to_an_import_is_not_hidden_by_the_cache(self):
        self.source('import "scale.hd"\n' + CALLER)
        cache = {"HIER_CACHE_DIR": str(self.folder / "cache")}
        for factor in (2, 3):
            self.write(scale=SCALE.replace("= 2", f"= {factor}"))
            self.assertEqual(self.result(device="gpu", env=cache), [factor, 2 * factor])


class Calls(FilesTest):
    def test_the_default_is_the_only_kernel_that_is_not_called(self):
        self.source(SCALE + CALLER)
        self.assertEqual(self.result(), [2, 4])
        self.assertNotIn("scale(", self.hierc("k.hd --emit header").stdout)
        self.source(SCALE + CALLER + CALLER.replace("k(", "other("))
        self.hierc("k.hd --run", status=2, says="several kernels")

    def test_a_definition_does_not_reach_a_callee(self):
        self.source(SCALE + CALLER)
        for name in ("shift", "N"):
            self.hierc(f"k.hd -D {name}=1", status=2, says="it belongs to 'scale'")
        self.source(SCALE + CALLER.replace("X: f32[M]", "X: f32[M], shift: f32"))
        self.assertEqual(self.result("k.hd -D shift=5 -D FACTOR=3"), [3, 6])

    def test_a_callee_warns_once(self):
        self.source("""type T = f32
            kernel top(X: T[N]) -> (y: T) { y max= X[i] }
            kernel k(A: f64[N], B: i32[N]) -> (a: f64, b: i32) { a = top(A)  b = top(B) }""")
        self.assertEqual(self.hierc("k.hd").stderr.count("warning"), 1)

    def test_a_broken_callee_is_reported_once(self):
        self.source(SCALE.replace("+ shift", "+ absent") + CALLER)
        self.assertEqual(self.hierc("k.hd", status=1).stderr.count("error"), 1)

    def test_a_callees_temporary_can_be_saved(self):
        self.source("""kernel f(X: f32[N]) -> (Y: f32[N]) { T[i] = X[i] + 1  Y[i] = T[i] }
            kernel k(X: f32[N]) -> (Y: f32[N]) { Z = f(X)  Y = f(Z) }""")
        self.result("k.hd --out f@2.T=t.npy")
        self.assertEqual(self.load("t").tolist(), [3, 4])


if __name__ == "__main__":
    unittest.main()
