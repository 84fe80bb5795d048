"""This build of hierc, and another beside it in the same process."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import hierrt
from cases import Case


@functools.cache
def package(checkout: Path | None) -> Any:
    """The hierrt of a built checkout, or with None this one's."""
    if checkout is None:
        return hierrt
    source = checkout / "python" / "hierrt" / "__init__.py"
    library = checkout / "build" / hierrt.library.SONAME
    for path in (source, library):
        if not path.is_file():
            raise ValueError(f"{checkout} is not a built checkout: it lacks {path}")
    spec = importlib.util.spec_from_file_location("baseline_hierrt", source)
    assert spec and spec.loader
    sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
    with mock.patch.dict(os.environ, HIER_LIBRARY=str(library.resolve())):
        spec.loader.exec_module(loaded)
    return loaded


def without_comments(cuda: str) -> list[str]:
    return [line for line in cuda.splitlines() if not line.lstrip().startswith("//")]


def differ(case: Case, is_open: bool, checkout: Path) -> bool:
    """Whether the two builds give the row other CUDA for an H100, or one of them refuses it."""
    codes = []
    for build in (hierrt, package(checkout)):
        try:
            kernel = build.compile(
                case.source,
                define={} if is_open else case.sizes,
                schedule=case.schedule,
                device="cpu",
                arch="sm_90",
                **case.fp32_option,
            )
            codes.append(without_comments(kernel.emit("cuda", **(case.sizes if is_open else {}))))
        except build.Error:
            return True
    return codes[0] != codes[1]
