"""All that a kernel was compiled from, so that it can be compiled again: for other types, with
further dimensions, or in another process."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from . import library
from .library import native

if TYPE_CHECKING:
    from ._native import Kernel


@dataclass(frozen=True)
class Recipe:
    """A pickled Kernel holds these members by name, so a later release may only add defaults."""

    text: bytes
    name: bytes | None
    kernel: bytes | None
    definitions: Mapping[str, bytes]  # NAME=VALUE, by name.
    schedule: bytes | None
    schedule_name: bytes | None
    arch: bytes | None
    device: str
    fp32: str
    disk_cache: bool
    folder: bytes | None
    imports: Mapping[bytes, bytes] = field(default_factory=dict)  # Each file's text, by its path.

    def compile(self) -> Kernel:
        with self._folder_of_imports() as folder:
            return native.compile(
                self.text,
                source_name=self.name,
                kernel=self.kernel,
                definitions=tuple(self.definitions.values()),
                schedule=self.schedule,
                schedule_name=self.schedule_name,
                arch=self.arch,
                device=library.DEVICES[self.device],
                fp32=library.FP32_MODES[self.fp32],
                flags=0 if self.disk_cache else library.NO_DISK_CACHE,
                import_dir=folder,
            )

    def with_imports_of(self, compiled: Kernel) -> Recipe:
        texts = {os.path.abspath(path): _read(path) or b"" for path in compiled.imports()}
        return (
            replace(self, imports=texts, folder=os.path.abspath(self.folder or b"."))
            if texts
            else self
        )

    @contextlib.contextmanager
    def _folder_of_imports(self) -> Iterator[bytes | None]:
        """If the files have changed or gone, their old texts stand in a copy of their folders."""
        if all(_read(path) == text for path, text in self.imports.items()):
            yield self.folder
            return
        with tempfile.TemporaryDirectory(prefix=b"hierrt-") as root:
            folder = root + (self.folder or b"")
            os.makedirs(folder, exist_ok=True)
            for path, text in self.imports.items():
                copy = Path(os.fsdecode(root + os.path.normpath(b"/" + path)))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(text)
            yield folder


def _read(path: bytes) -> bytes | None:
    try:
        return Path(os.fsdecode(path)).read_bytes()
    except OSError:
        return None
