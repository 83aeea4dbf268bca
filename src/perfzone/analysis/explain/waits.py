"""Lists the stretches in which the slow calls may have waited for another thread or process.

A stretch lies between two probes of the call's thread, so a wait in it was over by its end. It need
not be off the CPU, as a barrier may spin. Stack samples can show that it was a wait for others, or
that it was a wait for something else.
"""

from __future__ import annotations

import collections
import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perfzone.analysis.explain.accounts import Accounts, Amounts, Path
from perfzone.analysis.explain.gap import SLOWS_A_CALL, Gap
from perfzone.analysis.lines.frames import is_own, python_part
from perfzone.analysis.lines.wording import without_system_call
from perfzone.analysis.pytorch_zones import NEXT_BATCH
from perfzone.recording.focus import LongStretch
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.process import Process
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import State

_LEAST_EXCESS_NS = 100_000  # Threads take about this long to wake each other.
_SHORTEST_WAIT_NS = 20_000
_USUAL_QUANTILE = 0.75
_FEWEST_SAMPLES = 3  # A wait with fewer is judged by all those at its path.

_JOBLIB = "joblib/parallel.py"
_PARALLEL_RUNTIME = re.compile(r"/lib(gomp|i?omp\d*|tbb\w*)[.-][^/]*$")
_WAITING_FUNCTION = re.compile(r"barrier|spin_?(lock|wait)|sched_yield|^(__kmp|gomp)_\w*wait", re.I)


class Seen(enum.Enum):
    """What samples saw a wait to be for."""

    UNKNOWN = enum.auto()
    OTHERS = enum.auto()  # a barrier, a join, a queue, a pipe or a child
    PEER = enum.auto()  # a socket with an address, which may be that of one of the run's processes
    ELSE = enum.auto()  # a sleep, a file, or something that has a holder


@dataclass(frozen=True, eq=False)
class Wait:
    call: int
    path: Path
    process: Process
    stretch: LongStretch
    usual_ns: float  # the length of a typical call's longest stretch at that path
    seen: Seen = Seen.UNKNOWN
    peer: str | None = None  # with Seen.PEER
    sockets: frozenset[str] = frozenset()  # the addresses in any of its own samples

    @property
    def length_ns(self) -> int:
        return self.stretch.to_ns - self.stretch.from_ns

    @property
    def extra_ns(self) -> float:
        return self.length_ns - self.usual_ns

    @property
    def is_blocked(self) -> bool:
        """If not, it either spun or was no wait at all."""
        stretch = self.stretch
        cpu_ns = self.length_ns - stretch.blocked_ns - stretch.preempted_ns
        return stretch.blocked_ns >= min(cpu_ns, self.extra_ns / 2) and stretch.blocked_ns > 0

    @property
    def is_confirmed(self) -> bool:
        return self.seen in (Seen.OTHERS, Seen.PEER)

    @property
    def may_be_work(self) -> bool:
        """Nothing but its times can then tell a spin from the call's own work."""
        return not self.is_blocked and not self.is_confirmed

    @property
    def delay_ns(self) -> float:
        """For how long a lack of CPUs may have kept it from going on: two of its preemptions."""
        return min(2 / max(self.stretch.preemptions, 1), 1) * self.stretch.preempted_ns


def find_waits(
    zone: str, accounts: Accounts, gap: Gap, sampled: SampledSpans | None, most: int
) -> list[Wait]:
    """Gives each slow call's longest, and about `most` in all. `sampled` begins with the calls."""
    by_call: dict[int, list[Wait]] = collections.defaultdict(list)
    for wait in _unusual_stretches(accounts, gap):
        by_call[wait.call].append(wait)
    each = max(most // max(len(by_call), 1), 1)
    waits = [
        wait
        for of_call in by_call.values()
        for wait in sorted(of_call, key=lambda wait: -wait.length_ns)[:each]
    ]
    if sampled:
        waits = list(_with_samples(waits, sampled))
    return [_with_known_zone(wait, zone) for wait in waits if wait.seen != Seen.ELSE]


def _with_known_zone(wait: Wait, explained: str) -> Wait:
    """PyTorch's own range around its wait for a batch says as much as samples would."""
    is_for_batch = (explained, *wait.path)[-1] == NEXT_BATCH and wait.is_blocked
    return replace(wait, seen=Seen.OTHERS, peer=None) if is_for_batch else wait


def _unusual_stretches(accounts: Accounts, gap: Gap) -> Iterator[Wait]:
    """The slow calls' stretches that are longer than usual, at the paths that slowed them."""
    longest_ns: dict[Path, Amounts] = collections.defaultdict(gap.zeros)
    for (call, path), (_, stretches) in accounts.long_stretches.items():
        longest_ns[path][call] = (stretches["to_ns"] - stretches["from_ns"]).max()
    unpreempted_extra_ns = gap.excess(gap.durations_ns - accounts.preempted_ns)
    least_excess_ns = np.maximum(SLOWS_A_CALL * unpreempted_extra_ns, _LEAST_EXCESS_NS)

    for path, of_calls_ns in longest_ns.items():
        own_ns = accounts.work_ns.get(path, gap.zeros()) + accounts.wait_ns.get(path, gap.zeros())
        slowed = np.flatnonzero((gap.excess(own_ns) >= least_excess_ns) & (of_calls_ns > 0))
        if not len(slowed):
            continue
        usual_ns = float(np.quantile(of_calls_ns[gap.typical], _USUAL_QUANTILE))
        for call in slowed.tolist():
            process, stretches = accounts.long_stretches[call, path]
            is_long = stretches["to_ns"] - stretches["from_ns"] > usual_ns + _SHORTEST_WAIT_NS
            for stretch in stretches[is_long].tolist():
                yield Wait(call, path, process, LongStretch(*stretch), usual_ns)


# ---- What the samples saw ----

_Sighting = tuple[Seen, str | None]  # with the peer
_Samples = collections.Counter[_Sighting]


def _with_samples(waits: list[Wait], sampled: SampledSpans) -> Iterator[Wait]:
    sightings = list(map(_sighting_of, sampled.states))
    of_waits = [_samples_in(wait, sampled, sightings) for wait in waits]
    of_paths: dict[Path, _Samples] = collections.defaultdict(collections.Counter)
    for wait, samples in zip(waits, of_waits, strict=True):
        of_paths[wait.path].update(samples)
    for wait, own in zip(waits, of_waits, strict=True):
        samples = own if own.total() >= _FEWEST_SAMPLES else of_paths[wait.path]
        seen, peer = _judge(wait, samples)
        sockets = frozenset(address for _, address in own if address)
        yield replace(wait, seen=seen, peer=peer, sockets=sockets)


def _samples_in(wait: Wait, sampled: SampledSpans, sightings: list[_Sighting | None]) -> _Samples:
    """A piece that is only partly in the wait counts in proportion."""
    pieces = slice(*np.searchsorted(sampled.span, [wait.call, wait.call + 1]))
    from_ns, to_ns = sampled.from_ns[pieces], sampled.to_ns[pieces] + 1
    inside_ns = np.minimum(to_ns, wait.stretch.to_ns) - np.maximum(from_ns, wait.stretch.from_ns)
    counts = np.ceil(sampled.count[pieces] * inside_ns.clip(0) / (to_ns - from_ns))
    samples: _Samples = collections.Counter()
    for at in np.flatnonzero(counts).tolist():
        if sighting := sightings[sampled.state[pieces][at]]:
            samples[sighting] += int(counts[at])
    return samples


def _judge(wait: Wait, samples: _Samples) -> _Sighting:
    """The stretch's usual work and waits are in its samples too, so only the rest can decide."""
    if not samples:
        return Seen.UNKNOWN, None
    deciding = samples.total() * wait.extra_ns / wait.length_ns / 2
    for (seen, peer), count in samples.most_common():
        if seen in (Seen.OTHERS, Seen.PEER) and count >= deciding:
            return seen, peer
    if samples[Seen.ELSE, None] >= deciding:
        return Seen.ELSE, None
    return Seen.UNKNOWN, None


def _sighting_of(state: State) -> _Sighting | None:
    """None if the sample says nothing, as when a running thread's native frames were not taken."""
    if state.holder or state.on == CONNECTION_POOL:
        return Seen.ELSE, None
    if _is_in_barrier(state) or _is_polling_for_jobs(state):
        return Seen.OTHERS, None
    if state.waiting in (None, "cpu"):
        has_native_frames = bool(state.stack) and state.stack[-1].is_native
        return (Seen.UNKNOWN, None) if has_native_frames else None
    if state.waiting == "socket" and state.on:
        return Seen.PEER, state.on
    if state.waiting == "await":
        return _what_is_awaited(state), None
    is_for_others = state.waiting in ("lock", "pipe", "poll", "child", "socket")
    return Seen.OTHERS if is_for_others else Seen.ELSE, None


def _is_in_barrier(state: State) -> bool:
    """A parallel region's work is called by the run time too, so only the last frames tell."""
    own = without_system_call(state.stack)
    last = [frame for frame in state.stack[max(len(own) - 1, 0) :] if frame.is_native]
    return any(
        _PARALLEL_RUNTIME.search(frame.file) or _WAITING_FUNCTION.search(frame.function)
        for frame in last
    )


def _is_polling_for_jobs(state: State) -> bool:
    """joblib, and so scikit-learn's n_jobs, sleeps in a loop until its workers have finished."""
    stack = python_part(state.stack)
    return state.waiting == "sleep" and bool(stack) and stack[-1].file.endswith(_JOBLIB)


def _what_is_awaited(state: State) -> Seen:
    """The user's own line awaits a future, as of a process pool. A library's awaits its own I/O."""
    stack = python_part(state.stack)
    if any(frame.file.endswith("subprocess.py") for frame in stack):
        return Seen.OTHERS
    return Seen.UNKNOWN if not stack or is_own(stack[-1]) else Seen.ELSE
