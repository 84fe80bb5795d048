"""How a program is spelt must not change its predicted time. Every program of the benchmark and the
field has its statements shuffled, unrelated ones put among them, and temporaries named and nested.

SEEDS=5 tries more spellings of each.
"""

import importlib
import itertools
import json
import os
import random
import sys
import unittest
from dataclasses import replace
from functools import cache
from pathlib import Path

import respell

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
snapshot, cases = map(importlib.import_module, ("snapshot", "cases"))

HIERC = Path(os.environ.get("HIER_BUILD", "build"), "hierc")
SEEDS = int(os.environ.get("SEEDS", "1"))
TOLERANCE = 0.05
# The rows that are made from tables differ only in their sizes and layouts, and the repeats
# are spellings of others already.
ROWS = {case.name: case for case in cases.load() if "->" not in case.formula}
PROGRAMS = [case for case in ROWS.values() if case.suite not in cases.REPEATS]


@cache
def predict(name, source):
    """The seconds, less those of launches that only do the unrelated work."""
    (case,) = (replace(each, source=source) for each in PROGRAMS if each.name == name)
    report = json.loads(snapshot.ask(HIERC, case, False, "--explain", "--json"))
    return report["kernels"][0]["predicted_seconds"] - sum(
        launch["predicted_seconds"]
        for launch in report["launches"]
        if all(each.startswith(respell.SPARE) for each in launch.get("statements", ["repeated"]))
    )


class Spelling(unittest.TestCase):
    def check(self, spell, least_changed):
        changed, strays = 0, {}
        for case in PROGRAMS:
            for seed in range(SEEDS):
                source = spell(case.source, random.Random(f"{case.name} {seed}"))
                if respell.names(source) == respell.names(
                    respell.joined(*respell.parts(case.source))
                ):
                    continue
                changed += 1
                ratio = predict(case.name, source) / predict(case.name, case.source)
                if abs(ratio - 1) > TOLERANCE:
                    strays[case.name] = round(ratio, 2)
        self.assertGreaterEqual(changed, least_changed)
        self.assertEqual(strays, {})

    def test_order(self):
        self.check(respell.shuffled, 30)

    def test_unrelated_statements(self):
        self.check(respell.with_unrelated, len(PROGRAMS))

    def test_named_temporaries(self):
        self.check(respell.named, 100)

    def test_nested_temporaries(self):
        self.check(respell.nested, 20)


class Composition(unittest.TestCase):
    def test_calls_cost_nothing(self):
        composed = [case for case in ROWS.values() if case.suite == "composed"]
        self.assertGreaterEqual(len(composed), 10)
        for case, is_open in itertools.product(composed, (False, True)):
            with self.subTest(case.name, is_open=is_open):
                called, spelt = (
                    json.loads(snapshot.ask(HIERC, each, is_open, "--explain", "--json"))
                    for each in (case, ROWS[case.formula])
                )
                self.assertEqual(self.skeletons(called), self.skeletons(spelt))
                self.assertLessEqual(called["scratch_bytes"], spelt["scratch_bytes"])
                seconds = [each["kernels"][0]["predicted_seconds"] for each in (called, spelt)]
                # A built-in may save work: `x - logsumexp` has one subtraction for two.
                self.assertLessEqual(seconds[0] / seconds[1], 1.03)

    def test_derived_gradients_cost_little_more(self):
        derived = [case for case in ROWS.values() if case.suite == "derived"]
        self.assertGreaterEqual(len(derived), 10)
        for case in derived:
            with self.subTest(case.name):
                ours, by_hand = (
                    json.loads(snapshot.ask(HIERC, each, False, "--explain", "--json"))
                    for each in (case, ROWS[case.original])
                )
                # There is room for another number for each row, and none for scores.
                room = sum(each.bytes for each in case.arrays("input")) / 100
                self.assertLessEqual(ours["scratch_bytes"], by_hand["scratch_bytes"] + room)
                seconds = [each["kernels"][0]["predicted_seconds"] for each in (ours, by_hand)]
                self.assertLessEqual(seconds[0] / seconds[1], 1.1)

    def skeletons(self, report):
        return [launch.get("skeleton") for launch in report["launches"]]


if __name__ == "__main__":
    unittest.main()
