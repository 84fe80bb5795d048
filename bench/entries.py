"""What the coordinator asks of its workers, and what they answer."""

from __future__ import annotations

from dataclasses import dataclass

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

    @property
    def label(self) -> str:
        parts = [self.contestant, "open" if self.open_sizes else None, self.schedule]
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Result:
    us: float | None = None
    error: float | None = None  # Against the reference, where it was checked.
    failure: str | None = None
