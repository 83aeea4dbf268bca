"""Gives a zone of another thread or process the time for which the slow calls waited for it.

links.py has found which waits those were. Such a zone is a *straggler*.
"""

from __future__ import annotations

import collections
import functools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perfzone._base.text import approx_duration, counted
from perfzone.analysis.explain.accounts import Accounts, Amounts, Path, describe_zones, zones_of
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, Gap, Suspect, Words
from perfzone.analysis.explain.links import Candidate, Growth
from perfzone.analysis.explain.model import LEAST_EFFECT, Statement, Straggler, Worker
from perfzone.analysis.explain.phrases import short, where_typical
from perfzone.recording.labels import process_label

_MOST_PREEMPTION = 15  # A thread that spins has a CPU for at least one part in so many.
_LEAST_SHARE_OF_GAP = 0.05  # Busy threads hold each other up a little all the time.
_MOSTLY = 0.7
_LEAST_SHARE_HELD = 0.1  # of the waiting, for the GIL to be mentioned


class Link(NamedTuple):
    candidate: Candidate
    growth: Growth
    ns: float  # of the wait, that goes to the run


class Hint(NamedTuple):
    """What is known of a wait for which no zone can be blamed."""

    statement: Statement
    advice: str


@dataclass(frozen=True)
class Stragglers:
    links: Mapping[str, Sequence[Link]] = field(default_factory=dict)  # by zone
    starved: Sequence[Link] = ()  # those whose runs grew only by waiting for a CPU
    doubtful: Sequence[str] = ()  # zones that only samples could tell from an idle worker's


def link_waits(lasts: Sequence[tuple[Candidate, Growth]], doubtful: Sequence[str]) -> Stragglers:
    """A thread's zone gets no more of a call's waits than it grew by during that call."""
    links: dict[str, list[Link]] = collections.defaultdict(list)
    starved: list[Link] = []
    left_ns: dict[Growth, float] = {}
    for candidate, growth in lasts:
        ns = min(candidate.covered_ns, left_ns.setdefault(growth, growth.ns))
        left_ns[growth] -= ns
        if ns > 0:
            group = starved if growth.is_preemption else links[candidate.zone]
            group.append(Link(candidate, growth, ns))
    return Stragglers(dict(links), starved, doubtful)


def straggler_suspects(accounts: Accounts, gap: Gap, stragglers: Stragglers) -> Iterator[Suspect]:
    """The time that a straggler is blamed for is *removed* from the accounts."""
    for zone, links in stragglers.links.items():
        if gap.extra(_amounts_of(links, gap)) < _LEAST_SHARE_OF_GAP * gap.extra(gap.durations_ns):
            continue
        by_path: dict[Path, list[Link]] = collections.defaultdict(list)
        for link in links:
            by_path[link.candidate.wait.path].append(link)
        taken_ns = {path: _take(accounts, gap, path, each) for path, each in by_path.items()}
        path = max(taken_ns, key=lambda path: taken_ns[path].sum())
        describe = functools.partial(_describe_wait, zone, path, links)
        yield Suspect("straggler", zone, sum(taken_ns.values(), gap.zeros()), describe)


def _amounts_of(links: Sequence[Link], gap: Gap) -> Amounts:
    amounts_ns = gap.zeros()
    for link in links:
        amounts_ns[link.candidate.wait.call] += link.ns
    return amounts_ns


def _take(accounts: Accounts, gap: Gap, path: Path, links: Sequence[Link]) -> Amounts:
    """A thread that spins is on its CPU or is preempted, and neither is then why it was slow."""
    wanted_ns, preempted_ns = gap.zeros(), gap.zeros()
    for candidate, _, ns in links:
        wait = candidate.wait
        before_end_ns = max(wait.stretch.preempted_ns - candidate.lag_ns, 0)
        share = before_end_ns / max(wait.length_ns - candidate.lag_ns, 1)
        preempted_ns[wait.call] += share * ns
        wanted_ns[wait.call] += (1 - share) * ns
    taken_ns = gap.zeros()
    for source in accounts.wait_ns[path], accounts.work_ns[path]:
        part_ns = np.minimum(wanted_ns - taken_ns, gap.excess(source))
        source -= part_ns
        taken_ns += part_ns
    preempted_ns = np.min(
        [preempted_ns, accounts.preempted_ns, _MOST_PREEMPTION * taken_ns], axis=0
    )
    accounts.preempted_ns -= preempted_ns
    taken_ns += preempted_ns
    return taken_ns


def hint_at_wait(stragglers: Stragglers, gap: Gap, noun: str) -> Hint | None:
    """A zone that was starved of CPU time is a victim of the machine, and so is not named."""
    starved_ns = _amounts_of(stragglers.starved, gap)
    if gap.effect(starved_ns) >= LEAST_EFFECT:
        is_thread = all(link.candidate.is_of_same_process for link in stragglers.starved)
        words = (
            f"For about {approx_duration(gap.extra(starved_ns))}, a slow {noun} waits for another "
            f"{'thread' if is_thread else 'process'} that is itself waiting for a CPU."
        )
        advice = "Give the threads or processes that it waits for more CPUs, or start fewer."
        return Hint(Statement(words), advice)
    if stragglers.doubtful and not stragglers.links:
        zone = stragglers.doubtful[0]
        words = (
            f"Meanwhile the zone {short(zone)} was waiting too, until just before a slow {noun} "
            "went on. Either may have been waiting for the other."
        )
        advice = "Record with `perfzone run --stacks 1000`, to see what each of them waits for."
        return Hint(Statement(words, zones=(zone,)), advice)
    return None


# ---- Wording ----


def _describe_wait(zone: str, path: Path, links: Sequence[Link]) -> Words:
    if all(link.candidate.is_of_same_process for link in links):
        noun = "thread"
        labels = [(f"thread {short(each.thread)}", n) for each, n in _workers(links).most_common()]
    else:
        noun = "process"
        labels = collections.Counter(
            process_label(each, False) for each in _each_worker(links)
        ).most_common()
    who, count = labels[0]
    more = ""
    if count < len(links):
        which = f"mostly {who}" if count >= _MOSTLY * len(links) else "not always the same one"
        who, more = f"another {noun}", f"The {noun} is {which}."

    total_ns = sum(link.ns for link in links)
    action = f"finish the zone {short(zone)}"
    if all(link.candidate.holds_gil for link in links):
        action = f"let go of its GIL, which it holds in the zone {short(zone)}"
    elif sum(link.ns for link in links if link.candidate.holds_gil) >= _LEAST_SHARE_HELD * total_ns:
        action += ", or to let go of its GIL there"

    place = "in that wait"
    if sum(link.ns for link in links if not link.candidate.wait.is_blocked) > total_ns / 2:
        place += ", spinning on a CPU"
    if path:
        place += f", inside {describe_zones(zones_of(path))}"
    return Words(f"wait for {who} to {action}", place, more, (zone, *zones_of(path)))


def _each_worker(links: Sequence[Link]) -> Iterator[Worker]:
    """The threads of a C program all have its name, so those are told apart by their ids."""
    uses: dict[object, collections.Counter[str]] = {}
    for candidate, _, _ in links:
        process, number = candidate.process, candidate.run.thread
        if process.file not in uses:
            uses[process.file] = collections.Counter(each.name for each in process.threads.values())
        name, thread = process.thread_name(number), process.threads.get(number)
        tid = thread.tid if thread else None
        if uses[process.file][name] > 1:
            name += f" {tid}"
        yield Worker(process.host, process.pid, process.rank, tid, name)


def _workers(links: Sequence[Link]) -> collections.Counter[Worker]:
    return collections.Counter(_each_worker(links))


def with_longer_calls(links: Sequence[Link]) -> list[Link]:
    """Those in which single calls grew, if most of the time is in such. Else there were more."""
    longer = [link for link in links if link.candidate.has_longer_calls]
    is_most = sum(link.ns for link in longer) >= sum(link.ns for link in links) / 2
    return longer if is_most else []


def describe_growth(links: Sequence[Link]) -> tuple[Straggler, str]:
    """Its figures, and a sentence of them. A slow call's is a mean, as those of its parts are."""

    def takes(slow_ns: float) -> str:
        zone = short(links[0].candidate.zone)
        return f"At those times, the zone {zone} takes {approx_duration(slow_ns)}"

    workers = tuple(worker for worker, _ in _workers(links).most_common())
    if longer := with_longer_calls(links):
        slow_ns = statistics.fmean(link.candidate.run.longest_ns for link in longer)
        typical_ns = longer[0].candidate.usual.call_ns
        words = f"{takes(slow_ns)}, where {approx_duration(typical_ns)} is typical."
        return Straggler(workers, slow_ns, typical_ns, 1, 1), words

    growth = links[0].growth
    slow_ns = statistics.median(link.growth.whole.total_ns for link in links)
    calls = statistics.median_high(link.growth.whole.calls for link in links)
    straggler = Straggler(workers, slow_ns, growth.usual_ns, calls, growth.usual_calls)
    if not growth.usual_calls:
        return straggler, f"{takes(slow_ns)}, and usually it does not run at all."
    words = f"{takes(slow_ns)} in all, where {approx_duration(growth.usual_ns)} is typical."
    if calls > TIMES_AS_OFTEN * growth.usual_calls:
        words += f" It has {counted(calls, 'call')}, {where_typical(growth.usual_calls)}."
    return straggler, words
