"""Decides which zone of another thread or process a wait was for.

Nothing records who woke whom. So a run of a zone's calls is *linked* to a wait by its times:

    the slow call   |==|. . . . . . . . . . . . . . . . . . . .|==|
    another thread  |=========== a zone that grew ===========|
                                                             |-| the lag

The zone must have grown, and have ended just before the call went on, in more waits than chance
would give. A bystander or a fellow victim ends just after as often as just before. A zone that was
itself waiting for others is no cause, as it may have been waiting for the slow call.
"""

from __future__ import annotations

import collections
import heapq
import re
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perfzone.analysis.explain.waits import Wait
from perfzone.analysis.pytorch_zones import is_collective
from perfzone.analysis.stats.significance import FAMILY_ALPHA, binomial_tail, bonferroni
from perfzone.recording.process import Process
from perfzone.recording.runs import Run
from perfzone.recording.stacks import State

LEAST_COVER = 1 / 8  # of a wait's extra time, for a run to be read
_DENSE = 0.8  # Calls that fill so much of their run are one piece of work.
FEWEST_WAITS = 3
_HITS_FOR_EACH_NEAR_MISS = 4
_HITS_FOR_EACH_OUTLASTED = 8
# A wait is tested if it has this share of the extra time of the shortest of so many longest.
_SHARE_OF_LONGEST, _LONGEST_WAITS = 0.25, 5
# These are shares of a wait's length: how soon after it any end is a near miss, and how far to
# either side of its end one can be.
_NEAR_MISS = 0.1
_WIDEST_WINDOW = 0.5
_NEARLY = 0.9
_LATE_SHARE = 0.25  # of a wait's extra time: a further lag, for a zone that is known to be linked
_BATCHES_AHEAD = 2
_LEAST_SHARE_UNPREEMPTED = 0.05  # of the growth, for a zone whose own time has doubled

_LOCAL_PEER = re.compile(r"127\.|\[::1\]|\[::ffff:127\.|[/@]|a (new )?client of ")


class _Slack(NamedTuple):
    """The most lag: a time, and a share of the wait's length."""

    ns: float
    share: float


# A thread that spins goes on at once, and one that sleeps must be woken. A process's result must
# also be pickled and sent, often by another thread.
_SPIN_SLACK = _Slack(20_000, 0.002)
_THREAD_SLACK = _Slack(300_000, 0.03)
_PROCESS_SLACK = _Slack(2_000_000, 0.1)
_SHARE_OF_PREEMPTION = 0.1  # A worker that often lost its CPU may do so again before it signals.
_SHARE_AFTER_SPIN = 0.01  # The call's usual work may follow an unconfirmed spin, up to this much.


class Usual(NamedTuple):
    """What the whole recording says of a zone."""

    call_ns: float  # the median
    mean_ns: float
    calls_per_wait: float  # for each call of the zone that is being explained
    is_shared: bool  # The waiting thread runs it too, inside its own calls.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A run that overlaps a wait."""

    wait: Wait
    process: Process
    run: Run
    zone: str
    usual: Usual
    holds_gil: bool = False  # The wait was for its GIL, and not for its end; see gil_links.py.

    @property
    def thread(self) -> tuple[Path, int]:
        return self.process.file, self.run.thread

    @property
    def is_of_same_process(self) -> bool:
        return self.process.file == self.wait.process.file

    @property
    def has_longer_calls(self) -> bool:
        run, usual = self.run, self.usual
        # Many calls add up to their mean. But a few very slow ones can have made that mean.
        each_ns = min(usual.mean_ns, 2 * usual.call_ns) if run.calls > 1 else usual.call_ns
        growth_ns = run.total_ns - run.calls * each_ns
        return run.calls > 0 and growth_ns >= min(run.covered_ns, self.wait.extra_ns) / 2

    @property
    def has_stopped(self) -> bool:
        """Whether it was one piece of work, after which the thread left the zone."""
        run = self.run
        is_dense = run.total_ns >= _DENSE * (run.to_ns - run.from_ns)
        return run.calls > 0 and is_dense and not run.late_to_ns

    @property
    def end_ns(self) -> int:
        return self.run.to_ns if self.has_stopped else self.run.long_to_ns

    @property
    def ends(self) -> float:
        """About how many ends `end_ns` is the last of. Chance could have put any of them there."""
        return 1 if self.has_stopped else max(self.covered_ns / max(self.run.longest_ns, 1), 1)

    @property
    def covered_ns(self) -> int:
        """Of the wait, up to `end_ns`."""
        covered_ns = self.run.covered_ns - (self.run.to_ns - self.end_ns)
        return max(min(covered_ns, self.end_ns - self.wait.stretch.from_ns), 0)

    @property
    def lag_ns(self) -> int:
        return self.wait.stretch.to_ns - self.end_ns

    @property
    def most_lag_ns(self) -> float:
        """The call may go on with its usual work before its next probe, and may wait for a CPU."""
        wait = self.wait
        usual_ns, length_ns, slack = wait.usual_ns, wait.length_ns, _THREAD_SLACK
        if wait.may_be_work:
            length_ns, slack = length_ns - wait.stretch.preempted_ns, _SPIN_SLACK
            if not self.usual.is_shared:
                usual_ns = min(usual_ns, _SHARE_AFTER_SPIN * length_ns)
        elif not self.is_of_same_process and wait.is_confirmed:
            slack = _PROCESS_SLACK
        slack_ns = min(slack.ns, wait.extra_ns / 2) + slack.share * length_ns
        if not wait.may_be_work:
            slack_ns += _SHARE_OF_PREEMPTION * self.run.preempted_ns
        return usual_ns + wait.delay_ns + slack_ns + self._rest_of_batch_ns

    @property
    def _rest_of_batch_ns(self) -> float:
        """A worker whose zone is one item sends nothing until its batch is whole."""
        run, usual = self.run, self.usual
        has_gone_on = run.late_to_ns or run.to_ns > self.end_ns
        if not has_gone_on or not self.wait.is_confirmed:
            return 0
        return min(_BATCHES_AHEAD * usual.calls_per_wait * usual.call_ns, run.longest_ns / 2)

    @property
    def is_hit(self) -> bool:
        return self.run.calls > 0 and self.lag_ns <= self.most_lag_ns

    @property
    def is_sure_hit(self) -> bool:
        """On a busy machine, any two like pieces of work end within a preemption of each other."""
        is_doubtful = self.wait.may_be_work and not self.usual.is_shared
        return self.lag_ns <= self.most_lag_ns - (self.wait.delay_ns if is_doubtful else 0)

    def late_call_ns(self, window: float = _WIDEST_WINDOW) -> int:
        """The duration of a call that ended after the wait, within that share of it, or else 0."""
        run, wait = self.run, self.wait
        after_ns = run.late_to_ns - wait.stretch.to_ns
        covered_ns = wait.stretch.to_ns - max(run.late_from_ns, wait.stretch.from_ns)
        is_near = 0 < after_ns <= window * wait.length_ns and covered_ns >= wait.extra_ns / 4
        return run.late_to_ns - run.late_from_ns if is_near else 0

    @property
    def may_be_linked(self) -> bool:
        return self.has_longer_calls or self.has_stopped


def can_wait_for(wait: Wait, process: Process, run: Run) -> bool:
    """A task's jobs are on its critical path. A spin for another process is left to `ranks`."""
    zone = process.zone(run.zone).name
    if zone in wait.path:
        return False  # Whoever is in the same zone has the same wait.
    if process.file == wait.process.file:
        return run.thread != wait.stretch.thread and not wait.stretch.is_await and not wait.peer
    # Another rank's collective ends with this one's, whichever of them came late.
    return wait.is_blocked and not is_collective(zone)


def zones_in_question(candidates: Iterable[Candidate]) -> set[str]:
    """Those that ended just before enough waits to be read again."""
    waits: dict[str, set[Wait]] = collections.defaultdict(set)
    for each in candidates:
        if each.may_be_linked and each.is_hit:
            waits[each.zone].add(each.wait)
    return {zone for zone in waits if len(waits[zone]) >= FEWEST_WAITS}


# ---- Whether it grew ----


class Growth(NamedTuple):
    """A thread's time in a zone during a whole slow call, against that during a typical one."""

    whole: Run
    usual_ns: float  # on the thread that has most of it
    usual_unpreempted_ns: float
    usual_calls: float
    began_in_call: bool
    is_new_thread: bool  # It has no part in any other call.

    @property
    def ns(self) -> float:
        return self.whole.total_ns - self.usual_ns

    @property
    def is_preemption(self) -> bool:
        """A busy machine stretches real work too, so that is known by its own time's doubling."""
        own_ns = self.whole.total_ns - self.whole.preempted_ns - self.usual_unpreempted_ns
        has_doubled = own_ns >= max(self.usual_unpreempted_ns, _LEAST_SHARE_UNPREEMPTED * self.ns)
        return own_ns < self.ns / 2 and not has_doubled


def has_grown(candidate: Candidate, growth: Growth) -> bool:
    """A thread that is always in the zone fills any wait, and has not grown for all that."""
    wait = candidate.wait
    if growth.ns < min(candidate.covered_ns, wait.extra_ns) / 2 or not candidate.covered_ns:
        return False
    if not growth.usual_calls and not wait.is_confirmed and not candidate.has_longer_calls:
        return False  # It may only be set off by whatever makes the call slow.
    return candidate.has_longer_calls or (candidate.has_stopped and growth.began_in_call)


# ---- Whether it was itself waiting ----


def was_mostly_blocked(candidate: Candidate, growth: Growth) -> bool:
    return candidate.run.blocked_ns >= min(growth.ns, candidate.run.total_ns) / 2


def is_waiting_too(candidate: Candidate, growth: Growth, seen: Mapping[State, int]) -> bool | None:
    """For one that was mostly blocked. `seen` counts the samples of its zone's such runs.

    None means that nobody can tell. An idle worker's times are just those of a straggler's.
    """
    waits = {state: count for state, count in seen.items() if state.waiting not in (None, "cpu")}
    if not waits:
        is_joined = growth.is_new_thread and growth.began_in_call and candidate.wait.is_blocked
        return False if candidate.wait.is_confirmed or is_joined else None
    own = sum(count for state, count in waits.items() if _is_own_wait(state, candidate, growth))
    return own <= sum(waits.values()) / 2


def _is_own_wait(state: State, candidate: Candidate, growth: Growth) -> bool:
    """Whether it is a wait that the slow call can neither end nor share."""
    wait = candidate.wait
    if state.holder or state.waiting == "gil":
        waiter = wait.process.thread_name(wait.stretch.thread)
        is_held_by_waiter = state.holder and state.holder.thread == waiter
        if not candidate.is_of_same_process:
            return True
        return wait.is_confirmed and not is_held_by_waiter
    if state.waiting == "socket":
        # A client of the slow call began before that did.
        return bool(state.on and (growth.began_in_call or not _LOCAL_PEER.match(state.on)))
    return state.waiting in ("sleep", "file", "child", "blocked")


# ---- Whether it ended last ----


def is_beyond_chance(grown: Sequence[Candidate], others: Sequence[Candidate], zones: int) -> bool:
    """Takes one zone's runs that grew, and all its candidates. `zones` are being tested."""
    least_ns = _least_telling_ns({each.wait for each in grown})
    others = [each for each in others if each.wait.extra_ns >= least_ns]
    by_wait: dict[Wait, list[Candidate]] = collections.defaultdict(list)
    for each in grown:
        if each.wait.extra_ns >= least_ns:
            by_wait[each.wait].append(each)
    lasts = [min(of_wait, key=lambda each: each.lag_ns) for of_wait in by_wait.values()]
    hits = [each for each in lasts if each.is_sure_hit]
    if len(hits) < FEWEST_WAITS or sum(each.is_hit for each in lasts) < len(lasts) / 2:
        return False

    window = 2 * statistics.median(hit.lag_ns / hit.wait.length_ns for hit in hits)
    inside = sum(hit.lag_ns <= window * hit.wait.length_ns for hit in hits)
    # A lag can be most of a stretch that has much else in it. It is then taken to be an even
    # chance that a run grew there at all.
    window = min(window, _WIDEST_WINDOW)

    longest_ns = statistics.median(hit.run.longest_ns for hit in hits)
    long_ns = _NEARLY * (hits[0].usual.call_ns + longest_ns) / 2
    near_misses = sum(each.late_call_ns(max(window, _NEAR_MISS)) >= long_ns for each in others)
    if near_misses * _HITS_FOR_EACH_NEAR_MISS > len(hits):
        return False
    # Worse still is a wait that no call of the zone ended, and that a slow one outlasted.
    outlasted = {each.wait for each in others if each.late_call_ns() >= long_ns}
    outlasted -= {each.wait for each in lasts if each.is_hit}
    if len(outlasted) * _HITS_FOR_EACH_OUTLASTED > len(hits):
        return False

    # By chance, each end would fall anywhere in its wait.
    ends = (sum(each.ends for each in of_wait) for of_wait in by_wait.values())
    chances = [1 - (1 - window) ** count for count in ends]
    p_value = binomial_tail(inside, len(lasts), statistics.fmean(chances))
    return p_value < bonferroni(FAMILY_ALPHA, zones)


def _least_telling_ns(waits: Iterable[Wait]) -> float:
    """A wide tail has many waits that are only noise, and those must not outvote the long ones."""
    longest_ns = heapq.nlargest(_LONGEST_WAITS, (wait.extra_ns for wait in waits))
    return _SHARE_OF_LONGEST * min(longest_ns, default=0)


def ended_last(of_wait: Iterable[Candidate]) -> Iterator[Candidate]:
    """The run that a wait was for. Before that one began, it may have been for another, and so on.

    Of nested zones the outermost ends last, and so stands for those inside it.
    """
    until_ns = None
    for each in sorted(of_wait, key=lambda each: (-each.end_ns, -each.covered_ns)):
        lag_ns = each.lag_ns if until_ns is None else until_ns - each.end_ns
        leeway_ns = 0 if each.wait.may_be_work else _LATE_SHARE * each.wait.extra_ns
        if 0 <= lag_ns <= each.most_lag_ns + leeway_ns:
            yield each
            until_ns = each.end_ns - each.covered_ns
