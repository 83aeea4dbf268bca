"""What `perfzone ranks` says. A rank that lacks a zone is in none of its figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    rank: int
    host: str
    pid: int
    complete: bool  # it closed its file, or is still running
    busy_ns: int | None  # its time in zones, less its waiting; None if it is not compared


@dataclass(frozen=True)
class ZoneSpread:
    name: str
    waiting: bool
    ranks: int  # that have it
    absent: tuple[int, ...]
    calls: int
    min_ns: int
    mean_ns: float
    max_ns: int
    imbalance: float | None  # max / mean - 1
    straggler: int | None  # that took longest or, in a wait, least


@dataclass(frozen=True)
class Straggler:
    rank: int
    host: str
    late_ns: float  # against the mean of the others
    zone: str | None  # that it spent most of that in


@dataclass(frozen=True)
class FrameSpread:
    index: int
    ranks: int
    mean_busy_ns: float
    max_busy_ns: int
    imbalance: float | None
    straggler: int


@dataclass(frozen=True)
class Imbalance:
    ranks: tuple[Rank, ...]
    missing: tuple[int, ...]
    straggler: Straggler | None
    zones: tuple[ZoneSpread, ...]
    frames: tuple[FrameSpread, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
