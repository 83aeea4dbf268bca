"""What the breakdown and the stack samples have shown, before any counter is tested."""

from __future__ import annotations

from typing import NamedTuple

from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import Tail
from perfzone.analysis.lines.model import Lines

_CPU_BOUND_EFFECT = 0.5
_WAITS_FOR_NO_DISK = ("gil", "sleep", "lock", "socket", "pipe", "child", "poll")


class Clues(NamedTuple):
    """These are about the slow calls' extra time."""

    is_cpu_bound: bool  # It is mostly work, rather than waiting.
    gc_effect: float
    waits_on_file: bool  # for longer than in the other waits
    share_of_other_waits: float  # those that no disk can have caused, and that have no holder


def find_clues(breakdown: Breakdown | None, found: Lines, tail: Tail) -> Clues:
    """Samples that are too few to name a line can still tell one sort of wait from another."""

    def share_of(waits: tuple[str, ...]) -> float:
        times = (each for each in found.stacks if each.state.waiting in waits)
        extra_ns = sum(each.slow_ns - each.typical_ns for each in times if not each.state.holder)
        return max(extra_ns / tail.extra_ns, 0)

    other_waits = share_of(_WAITS_FOR_NO_DISK)
    timed = breakdown.causes if breakdown else ()
    return Clues(
        is_cpu_bound=not breakdown or breakdown.work_effect >= _CPU_BOUND_EFFECT,
        gc_effect=sum(cause.effect for cause in timed if cause.kind == "gc"),
        waits_on_file=share_of(("file",)) > other_waits,
        share_of_other_waits=other_waits,
    )
