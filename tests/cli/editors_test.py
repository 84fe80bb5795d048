"""Shell completion offers what the table of options holds, and the grammars colour a program.

tests/unit/editors_test.c compares the grammars' words with the compiler's.
"""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

from support import HiercTest

EDITORS = Path("editors").resolve()
BINARY = Path(os.environ.get("HIER_BUILD", "build"), "hierc").resolve()
LINE = "  for t in 0..10 { sum[i] = max(sum[k](f32(A[k]) * 1.5e3), 0) } # where"
COLOURS = "for in 0 10 sum max sum f32 1.5e3 0 # where"


class EditorsTest(HiercTest):
    def complete(self, *words):
        script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _hierc "$1"'
        script += '; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", script, EDITORS / "shell/hierc", BINARY, *words]
        return subprocess.check_output(command, cwd=self.folder, text=True).split()

    def test_every_option_and_choice_is_offered(self):
        table = Path("src/cli/options.c").read_text()
        self.assertCountEqual(
            self.complete("-"), re.findall(r'^    \{"(-[-\w]+)", OPTION', table, re.MULTILINE)
        )
        for option, name in (("--emit", "FORMATS"), ("--fp32", "MODES")):
            choices = re.findall(
                r'"(\w+)"', re.search(rf"{name}\[\] = \{{(.*?)\}}", table, re.DOTALL)[1]
            )
            self.assertCountEqual(self.complete(option, ""), choices)
        self.assertEqual(self.complete("--device", "g"), ["gpu"])
        for arch in self.complete("--arch", "sm"):
            subprocess.run([BINARY, "k.hd", "--arch", arch], cwd=self.folder, check=True)

    def test_files_and_kernels_are_offered(self):
        self.save(a=[1])
        self.assertEqual(self.complete(""), ["k.hd"])
        self.assertEqual(self.complete("--in", "A", "=", "a"), ["a.npy"])
        self.assertEqual(self.complete("k.hd", "--kernel", ""), ["matmul"])

    def test_the_textmate_grammar_finds_the_tokens(self):
        grammar = json.loads((EDITORS / "vscode/hd.tmLanguage.json").read_text())
        rules = [*grammar["patterns"], *grammar["repository"].values()]
        pattern = "|".join(rule["match"] for rule in rules if "match" in rule)
        self.assertEqual(" ".join(found[0] for found in re.finditer(pattern, LINE)), COLOURS)


if __name__ == "__main__":
    unittest.main()
