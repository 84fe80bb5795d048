"""Follows the manual: runs its commands and its first C programs, and visits its links."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
from support import DEVICE, HiercTest

ROOT = Path.cwd()
BUILD = Path(os.environ.get("HIER_BUILD", "build")).resolve()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/**/README.md")]
NEEDS_A_GPU = re.compile(r"--(check|bench|tune|devices)|native")


def code_blocks(page, language=r"\w*"):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [code for tag, code in blocks if re.fullmatch(language, tag)]


def commands(page):
    text = "".join(code_blocks(page)).replace("\\\n", " ")
    return re.findall(r"^(?:build/)?hierc ((?!FILE)[^#\n]*)", text, re.MULTILINE)


def made_quick(command):
    """The same at sizes that the emulated device can run, with one combination and no search."""
    command = re.sub(r"(-D \w+)=\d{3,}", r"\1=32", command)
    return re.sub(r"\|\d+", "", command).replace("--tune", "--tune --budget 0.01")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Manual(HiercTest):
    def follow(self, on_gpu):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        self.save(a=np.ones((2, 3), np.float32), b=np.ones((3, 4), np.float32))
        found = dict.fromkeys(command for page in PAGES for command in commands(page))
        chosen = [command for command in found if bool(NEEDS_A_GPU.search(command)) == on_gpu]
        self.assertGreater(len(chosen), 5)
        for command in chosen:
            self.hierc(made_quick(command) if on_gpu else command)

    def test_the_commands_that_need_no_gpu(self):
        self.follow(on_gpu=False)
        self.assertEqual(self.load("c").tolist(), [[3] * 4] * 2)

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_the_commands_that_need_a_gpu(self):
        self.follow(on_gpu=True)

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_the_first_c_programs(self):
        header = (ROOT / "include/hierrt.h").read_text()
        in_header = re.search(r"three calls:(.*?hier_free\(kernel\);)", header, re.DOTALL)[1]
        in_tour = code_blocks(ROOT / "docs/c-api.md", "c")[0]
        for code, last in ((in_header.replace("\n *", "\n"), "8"), (in_tour, "2")):
            main = f'int main(void) {{\n{code}\nprintf("%g", y[3]);\n}}'
            (self.folder / "app.c").write_text(f"#include <hierrt.h>\n#include <stdio.h>\n{main}")
            flags = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lhierrt"]
            subprocess.run(["cc", "-Werror", "app.c", *flags], cwd=self.folder, check=True)
            self.assertEqual(subprocess.check_output(self.folder / "a.out", text=True), last)

    def test_the_first_program_has_the_figures_in_its_table(self):
        page = ROOT / "docs/first-program.md"
        (self.folder / "examples").symlink_to(ROOT / "examples")
        rows = []
        for command in (command for command in commands(page) if "--explain" in command):
            (launch,) = self.json(command)["launches"]
            load = next(access for access in launch["accesses"] if access["array"] == "X")
            blocks, threads = np.prod(launch["grid"]), np.prod(launch["block"])
            sectors, occupancy = load["sectors_per_request"], launch["occupancy"]
            rows.append(f"{blocks:,} | {threads} | {sectors:g} | {occupancy:.0%}")
        self.assertEqual(re.findall(r"\| (\d.*%) \|", page.read_text()), rows)

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page}: {path}")
                if anchor:
                    self.assertIn(anchor, anchors(target), f"{page}: {path}")


if __name__ == "__main__":
    unittest.main()
