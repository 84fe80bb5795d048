"""The language tests' runner must fail a test whose directives are not met."""

import os
import sys
import unittest
from argparse import Namespace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import language
from harness.core import Failure, Machine

DOUBLE = "kernel f(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }\n#: in X = [1, 2]\n"
UNDEFINED = "kernel f() -> (y: f32) {\n  y = nowhere\n}"
SUSPICIOUS = "kernel f(x: i32) -> (y: i32) { y = x ^ 2 }\n"


class RunnerTest(unittest.TestCase):
    def judge(self, text):
        options = Namespace(device="none", why_no_device="", ways="cpu")
        options.build = Path(os.environ["HIER_BUILD"])
        options.checked_build = options.thread_build = None
        with Machine(options) as machine:
            path = machine.new_folder() / "case.hd"
            path.write_text(text)
            for test in language.tests_of_file(machine, path):
                test.run()

    def assert_fails(self, text, because):
        with self.assertRaisesRegex(Failure, because):
            self.judge(text)

    def test_values(self):
        self.judge(DOUBLE + "#: out Y = 2 * X")
        self.assert_fails(DOUBLE + "#: out Y = [2, 4.01]", r"Y\[1\] is 4.0, not 4.01")
        self.assert_fails(DOUBLE + "#: out Y = [2, nan]", "not nan")
        self.assert_fails(DOUBLE + "#: out Y = [[2, 4]]", "shape")
        self.assert_fails(
            DOUBLE + "#: out Y = [2, 4]\n#: case\n#: case\n#: in X = [0, 0]", "case 2"
        )

    def test_errors(self):
        self.judge(UNDEFINED.replace("nowhere", "nowhere #: error 'nowhere'"))
        self.assert_fails(UNDEFINED, "exit status 1")
        self.assert_fails(UNDEFINED + "\n#: error other words", "no error")
        self.assert_fails(UNDEFINED + " #: error 'nowhere'", "on line 3")

    def test_warnings(self):
        self.judge(SUSPICIOUS + "#: warning ^")
        self.assert_fails(SUSPICIOUS, "a warning")

    def test_a_misspelt_directive(self):
        self.assert_fails(DOUBLE + "#: output Y = X", "not a directive")


if __name__ == "__main__":
    unittest.main()
