"""Links a wait for another process's answer to the zone that held that process's GIL.

Such a zone need not end with the wait. A DataLoader's worker hands over one batch through a socket,
from a second thread, while it is already computing the next:

    the slow call        |. . . . . . . . . .|
    the worker      |============ a slow call, on its CPU ============|
    its other thread     |..|..|..|..|..|..|     waits for the GIL at each exchange
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from dataclasses import replace

from perfzone.analysis.explain.links import Candidate, Growth
from perfzone.analysis.explain.waits import Wait

# A call is found if it began up to so many lengths of the wait before that. An older one causes a
# far longer wait for its end, which its times can show.
REACH = 8
_LEAST_SHARE_HELD = 0.5  # of the waits


def around_wait(candidate: Candidate) -> Candidate | None:
    """Takes one whose run is a call that outlasted the wait. If that was slow, it is cut there."""
    run, wait = candidate.run, candidate.wait
    covered_ns = min(
        wait.stretch.to_ns - max(run.from_ns, wait.stretch.from_ns), int(wait.extra_ns)
    )
    own_growth_ns = run.longest_ns - run.blocked_ns - run.preempted_ns - candidate.usual.call_ns
    if own_growth_ns < max(wait.extra_ns / 2, candidate.usual.call_ns):
        return None
    cut = run._replace(
        to_ns=wait.stretch.to_ns, long_to_ns=wait.stretch.to_ns, covered_ns=covered_ns
    )
    return replace(candidate, run=cut, holds_gil=True)


def outermost(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """For each wait and thread, the call that is around the others."""
    by_thread: dict[tuple[Wait, object], list[Candidate]] = collections.defaultdict(list)
    for each in candidates:
        by_thread[each.wait, each.thread].append(each)
    for nested in by_thread.values():
        yield max(nested, key=lambda each: each.run.longest_ns)


def has_held_gil(held_ns: dict[Candidate, int]) -> bool:
    """Takes the time for which other threads were seen to wait for the GIL of each of a zone's."""
    seen_ns = sum(min(ns, each.covered_ns) for each, ns in held_ns.items())
    return seen_ns >= _LEAST_SHARE_HELD * sum(each.covered_ns for each in held_ns)


def growth_of(candidate: Candidate) -> Growth:
    usual_ns = candidate.usual.call_ns
    return Growth(candidate.run, usual_ns, usual_ns, 1, began_in_call=False, is_new_thread=False)
