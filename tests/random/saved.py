"""A case as a folder of files, which another machine can replay and hierc can read."""

import json
from dataclasses import fields

import numpy as np
from kernel import Array, Case, dtype_of, kind_of


def save(case, folder):
    """Returns the options with which hierc checks the same case, if with contiguous arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "case.hd").write_text(case.source)
    facts = {each.name: getattr(case, each.name) for each in fields(case) if each.name != "source"}
    facts["arrays"] = [(a.name, a.role, a.type, a.data.shape) for a in case.arrays]
    (folder / "case.json").write_text(json.dumps(facts))
    words = [str(folder / "case.hd"), "--check", "--fp32", case.fp32]
    for name, value in {**case.fixed, **case.passed}.items():
        words += ["-D", f"{name}={value}"]
    for array in (array for array in case.arrays if array.role != "output"):
        path = folder / f"{array.name}.npy"
        np.save(path, array.data.view("V2") if array.type == "bf16" else array.data)
        words += ["--in", f"{array.name}={path}"]
    return words + ["--schedule", case.schedule] * bool(case.schedule)


def load_array(folder, name, role, type_name, shape):
    dtype = dtype_of(type_name)
    data = np.zeros(shape, dtype) if role == "output" else np.load(folder / f"{name}.npy")
    return Array(name, role, kind_of(type_name), (), type_name, data.view(dtype))


def load(folder):
    facts = json.loads((folder / "case.json").read_text())
    facts["arrays"] = [load_array(folder, *array) for array in facts["arrays"]]
    return Case(source=(folder / "case.hd").read_text(), **facts)
