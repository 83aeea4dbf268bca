"""Finds where the calls that are open now have got to, from the newest stack samples."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from perfzone._base.units import SECOND_NS
from perfzone.analysis.delta import Delta, OpenCalls
from perfzone.recording.directory import Source
from perfzone.recording.stacks import WAITS, Stacks, State, read_stacks, stacks_of

_MOST_CALLS = 32  # Only the oldest are looked up, as each may be in another process.
_RECENT_NS = 3 * SECOND_NS  # An older sample does not say where a call is now.
_AWAIT = WAITS.index("await")


def with_places(delta: Delta, source: Source) -> Delta:
    """Only the end of each file of samples is read."""
    oldest, rest = delta.open_calls[:_MOST_CALLS], delta.open_calls[_MOST_CALLS:]
    only = {(calls.owner.process.host, calls.owner.process.pid) for calls in oldest}
    stacks, _ = read_stacks(source, only, last_ns=_RECENT_NS)
    placed = [
        replace(calls, state=_newest_state(calls, stacks_of(stacks, calls.owner.process)))
        for calls in oldest
    ]
    return replace(delta, open_calls=placed + rest)


def _newest_state(calls: OpenCalls, stacks: Stacks | None) -> State | None:
    """A sample from after the reading may be of another call, as may one from before the start."""
    if stacks is None:
        return None
    samples, owner = stacks.samples, calls.owner
    is_suspended = samples["waiting"] == _AWAIT
    if owner.tid is None:
        is_own = is_suspended & (samples["task"] == owner.task)
    else:
        is_own = ~is_suspended & (samples["tid"] == owner.tid)
    from_ns = samples["from_ns"].astype(np.int64)
    earliest_ns = owner.now_ns - min(calls.age_ns, _RECENT_NS)
    is_timely = (from_ns <= owner.now_ns) & (from_ns + samples["span_ns"] >= earliest_ns)
    found = np.flatnonzero(is_own & is_timely)
    return stacks.state(samples[found[-1]]) if len(found) else None
