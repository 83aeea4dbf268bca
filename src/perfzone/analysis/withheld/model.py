"""Waits, and their culprits. Times are on the host's monotonic clock."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from perfzone.recording.machine import Machine

CulpritKind = Literal[
    "throttling", "stolen", "rival", "workers", "threads", "unseen", "swap", "memory-limit"
]


class Wait(NamedTuple):
    """The time that one call or frame lost, at unknown moments between its start and its end."""

    machine: Machine | None
    from_ns: int
    to_ns: int
    lost_ns: float
    pid: int
    tid: int | None
    cpu: int | None
    was_switched: bool = True  # This is false only if its thread is known never to have left a CPU.
    weight: float = 1  # how many calls it stands for


class Holder(NamedTuple):
    """Something that can keep a thread waiting."""

    kind: CulpritKind
    name: str = ""  # of its processes


class Rival(NamedTuple):
    """The processes of one name."""

    name: str
    pids: tuple[int, ...]  # those that are known, the busiest first
    processes: int  # the most that ran in one period
    is_own: bool  # They are part of the recorded run.


@dataclass(frozen=True)
class Culprit:
    kind: CulpritKind
    hosts: tuple[str, ...]
    limit: float | None = None  # in CPUs or in bytes
    rivals: tuple[Rival, ...] = ()  # that had the CPU, or that used up the quota
    evidence: str = ""  # a sentence
