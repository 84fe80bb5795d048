"""A GPU and the interpreter would share a wrong derivative, so this compares first and second
derivatives of random programs with central differences, and their backward kernels too. SEEDS=1000
tries more programs, FIRST=17 starts further on, and DEVICE=gpu runs them there."""

import multiprocessing
import os
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np

os.environ["HIER_LIBRARY"] = str(
    Path(os.environ.get("HIER_BUILD", "build"), "libhierrt.so").resolve()
)
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import differentiable
import hierrt

HIERC = Path(os.environ.get("HIER_BUILD", "build"), "hierc")
STEP = 1e-6
DEVICE = os.environ.get("DEVICE", "cpu")
FIRST, COUNT = int(os.environ.get("FIRST", "0")), int(os.environ.get("SEEDS", "100"))
KINK = "the step crosses a kink, or is too long"


def judge(source, exact, ahead, behind, here):
    """None if the derivative is right."""
    difference = (ahead - behind) / (2 * STEP)
    room = 1e-5 * (1 + np.abs(difference))
    if np.any(np.abs(ahead + behind - 2 * here) / STEP > 100 * room):
        return KINK
    error = np.abs(difference - exact)
    return None if np.all(error <= room) else f"{exact} is off by {error}\n{source}"


def try_statement(seed):
    """A GPU takes every first derivative, and one second in eight, as those compile slowly."""
    sources = differentiable.generate(seed)

    def at(name, device, *steps):
        kernel = hierrt.compile(sources[name], device=device)
        return [float(kernel(*point(step=step), s=0.7 + step)) for step in steps]

    point, steps = hierrt.compile(sources["point"], device="cpu"), (STEP, -STEP, 0)
    exact = at("slope", DEVICE, 0) + at("curvature", "cpu" if seed % 8 else DEVICE, 0)
    around = zip(at("f", "cpu", *steps), at("slope", "cpu", *steps), strict=True)
    return judge(sources["curvature"], np.array(exact), *map(np.array, around))


def run(kernel, values):
    """The values after a call that takes what it needs of them."""
    after = {name: np.copy(value) if np.ndim(value) else value for name, value in values.items()}
    outputs = [name for name, each in kernel.parameters.items() if each.role == "output"]
    results = kernel(**{name: after[name] for name in kernel.parameters if name not in outputs})
    return after | dict(zip(outputs, results if len(outputs) > 1 else [results], strict=True))


def derive(source, option, inputs):
    command = [HIERC, "-", option, ",".join(inputs), "--emit", "hd"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{done.stderr}\n{source}"
    return hierrt.compile(done.stdout, device=DEVICE)


def try_kernels(seed):
    source, rng = differentiable.Writer(seed).layer(), np.random.default_rng(seed)
    kernel, sizes = hierrt.compile(source, device="cpu"), {"N": 4, "M": 3}

    def draw(*roles):
        chosen = [name for name, each in kernel.parameters.items() if each.role in roles]
        return {name: rng.normal(size=kernel.shape(name, **sizes)) for name in chosen}

    def moved(step):
        return (
            sizes
            | {name: np.asarray(start[name] + step * direction[name]) for name in start}
            | {"s": 0.7 + step}
        )

    def weighed(step):
        after = run(kernel, moved(step))
        return sum(np.sum(after[name] * weight) for name, weight in weights.items())

    start, direction, weights = (
        draw("input", "inout"),
        draw("input", "inout"),
        draw("inout", "output"),
    )
    incoming = {f"d{name}" + "_new" * (name in start): each for name, each in weights.items()}
    values = run(derive(source, "--forward", [*start, "s"]), moved(0))
    values = run(derive(source, "--backward", [*start, "s"]), values | incoming)
    exact = values["ds"] + sum(np.sum(values[f"d{name}"] * direction[name]) for name in start)
    return judge(source, exact, weighed(STEP), weighed(-STEP), weighed(0))


class Gradients(unittest.TestCase):
    def agree(self, attempt, count):
        seeds = range(FIRST, FIRST + count)
        # Each worker opens the GPU for itself, so this process must not have.
        with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
            verdicts = pool.map(attempt, seeds, chunksize=1)
        for seed, verdict in zip(seeds, verdicts, strict=True):
            with self.subTest(seed=seed):
                self.assertTrue(verdict in (None, KINK), verdict)
        self.assertLessEqual(verdicts.count(KINK), 1 + count // 25)

    def test_derivatives_agree_with_differences(self):
        self.agree(try_statement, COUNT)

    def test_backward_kernels_agree_with_differences(self):
        self.agree(try_kernels, COUNT // 4)


if __name__ == "__main__":
    unittest.main(warnings="ignore")
