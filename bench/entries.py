"""What the coordinator asks of its workers, and what they answer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from cases import Case


@dataclass(frozen=True)
class Settings:
    device: str  # "cuda", or "cpu" to try the benchmark itself with the interpreter.
    batch_us: float
    check_peers: bool


@dataclass(frozen=True)
class Entry:
    """One contestant on one row."""

    case: Case
    contestant: str  # "hierc" or a peer.
    open_sizes: bool = False
    schedule: str | None = None
    baseline: Path | None = None  # The checkout of another build of hierc, to time instead.

    @property
    def label(self) -> str:
        parts = [self.open_sizes and "open", self.schedule, self.baseline and "baseline"]
        return " ".join([self.contestant, *(part for part in parts if part)])

    @property
    def compared_with(self) -> Entry | None:
        """The entry before it, with which it takes turns to be timed."""
        if self.baseline:
            return replace(self, baseline=None)
        return replace(self, open_sizes=False) if self.open_sizes else None


@dataclass(frozen=True)
class Result:
    us: float | None = None
    error: float | None = None  # Against the reference, where it was checked.
    failure: str | None = None
    noise: float | None = None  # Where it took turns: half the range of the ratios, as a share.
