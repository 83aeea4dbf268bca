"""Reads what other threads and processes did while a zone's slow calls waited.

One replay of each process finds the runs that ended during the waits. In most recordings that is
all. Only a zone that ended just before several of them is read again, to see if it had grown.
"""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfzone.analysis.explain import gil_links, links
from perfzone.analysis.explain.accounts import Accounts
from perfzone.analysis.explain.gap import Gap
from perfzone.analysis.explain.links import Candidate, Growth, Usual
from perfzone.analysis.explain.stragglers import Stragglers, link_waits
from perfzone.analysis.explain.waits import Wait, find_waits
from perfzone.analysis.model import Node
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.stats.subsamples import stratified_sample, systematic_sample
from perfzone.queries.insides import Insides
from perfzone.recording.boots import Boot
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.runs import Run, read_runs
from perfzone.recording.sampled_spans import SampledSpans, samples_of_threads
from perfzone.recording.stacks import State, stacks_of

# Each thread may have a run in each span, so there are fewer spans if there are many threads. A
# sample of the waits then shows first whether there is any zone to look for in all of them.
_MOST_RUNS = 40_000
_MOST_RUNS_OF_SAMPLE = 8000
_MOST_WAITS = 4000
_FEWEST_WAITS_OF_SAMPLE = 30
_FEWEST_TYPICAL_CALLS, _MOST_TYPICAL_CALLS = 15, 50

UsualCalls = dict[str, dict[Path, set[int]]]  # some calls' ids, by zone and by file


class Found(NamedTuple):
    stragglers: Stragglers
    usual_calls: UsualCalls


_NOTHING = Found(Stragglers(), {})


class _Span(NamedTuple):
    boot: Boot
    from_ns: int
    to_ns: int
    least_ns: int = 0
    only_in: Path | None = None  # the file of the one process that matters


class StragglerSearch:
    def __init__(self, insides: Insides, rows: Rows, zone: Node) -> None:
        self._background = insides.background
        self._insides = insides
        self._rows = rows
        self._zone = zone
        profile = insides.background.profile
        self._threads = profile.thread_count
        # A peer's call of the same zone has the same waits, and so do the calls around that.
        self._ignored = {zone.name, *zones_around(zone.name, profile)}
        self._usual = {
            node.name: Usual(
                node.p50_ns,
                node.mean_ns or 0,
                node.calls / max(zone.calls, 1),
                node.name in insides.zones_inside,
            )
            for node in profile.flat
            if node.p50_ns is not None and not node.gpu and not node.automatic
        }

    def find(
        self, at: Positions, accounts: Accounts, gap: Gap, sampled: SampledSpans | None
    ) -> Found:
        """`at` has the calls of the accounts."""
        wanted = self._usual.keys() - self._ignored
        has_others = self._threads > 1 and wanted
        if not has_others or self._zone.gpu or self._zone.automatic or not gap.exists():
            return _NOTHING
        most = min(_MOST_RUNS // self._threads, _MOST_WAITS)
        waits = find_waits(self._zone.name, accounts, gap, sampled, most)
        size = max(_MOST_RUNS_OF_SAMPLE // self._threads, _FEWEST_WAITS_OF_SAMPLE)
        if len(waits) > 2 * size:
            some = [waits[index] for index in stratified_sample(len(waits), size)]
            seen = self._link(some, wanted, at, accounts, gap).stragglers
            wanted = {*seen.links, *seen.doubtful, *(link.candidate.zone for link in seen.starved)}
        return self._link(waits, wanted, at, accounts, gap) if waits and wanted else _NOTHING

    def _link(
        self, waits: Sequence[Wait], wanted: Set[str], at: Positions, accounts: Accounts, gap: Gap
    ) -> Found:
        holders = self._gil_holders(waits, wanted)
        rest = [wait for wait in waits if wait not in holders]
        candidates = list(self._candidates(rest, wanted, accounts.followed_ids))
        zones = links.zones_in_question([*candidates, *holders.values()])
        if not zones:
            return _NOTHING
        candidates = [each for each in candidates if each.zone in zones]
        growths, usual_calls = self._growths([*candidates, *holders.values()], zones, at, gap)
        grown = {
            each: growth
            for each, growth in growths.items()
            if not each.holds_gil and links.has_grown(each, growth)
        }
        is_waiting = self._which_are_waiting(grown)

        by_wait: dict[Wait, list[Candidate]] = collections.defaultdict(list)
        doubtful = []
        linked = []
        for zone in sorted(zones):
            of_zone = [each for each in candidates if each.zone == zone]
            possible = [each for each in of_zone if each in grown and not is_waiting[each]]
            sure = [each for each in possible if is_waiting[each] is not None]
            holding = [each for each in holders.values() if each.zone == zone]
            is_seen = len(holding) >= links.FEWEST_WAITS
            if is_seen or links.is_beyond_chance(sure, of_zone, len(zones)):
                linked += [(each, gil_links.growth_of(each)) for each in holding]
                for each in sure:
                    by_wait[each.wait].append(each)
            elif links.is_beyond_chance(possible, of_zone, len(zones)):
                doubtful.append(zone)
        lasts = [each for of_wait in by_wait.values() for each in links.ended_last(of_wait)]
        linked += [(each, grown[each]) for each in lasts]
        return Found(link_waits(linked, doubtful), usual_calls)

    def _gil_holders(self, waits: Sequence[Wait], wanted: Set[str]) -> dict[Wait, Candidate]:
        """The waits for an answer from a process whose GIL was held by a slow call."""
        by_zone: dict[str, list[Candidate]] = collections.defaultdict(list)
        for each in gil_links.outermost(self._calls_around(waits, wanted)):
            by_zone[each.zone].append(each)
        holders: dict[Wait, Candidate] = {}
        for of_zone in by_zone.values():
            held_ns = self._gil_held_ns(of_zone)
            if gil_links.has_held_gil(held_ns):
                # Several threads of the process may have been in slow calls.
                holders |= {each.wait: each for each in sorted(of_zone, key=held_ns.__getitem__)}
        return holders

    def _calls_around(self, waits: Sequence[Wait], wanted: Set[str]) -> Iterator[Candidate]:
        """The slow calls that were open as a wait ended, in the process that serves its socket."""
        servers = {
            address: [each for each in self._rows.processes if self._serves(each, address)]
            for address in {address for wait in waits for address in wait.sockets}
        }
        served = [
            (wait, server)
            for wait in waits
            for address in sorted(wait.sockets)
            for server in servers[address]
            if server.boot == wait.process.boot and server.file != wait.process.file
        ]
        spans = [
            _Span(
                server.boot,
                max(wait.stretch.from_ns - gil_links.REACH * wait.length_ns, 0),
                wait.stretch.to_ns,
                only_in=server.file,
            )
            for wait, server in served
        ]
        late: list[tuple[Wait, Run]] = []
        whole_spans = []
        for process, index, run in self._read(spans, wanted.__contains__):
            wait = served[index][0]
            is_around = (
                run.late_to_ns and wait.stretch.to_ns - run.late_from_ns >= wait.extra_ns / 2
            )
            if is_around and links.can_wait_for(wait, process, run):
                late.append((wait, run))
                whole_spans.append(
                    spans[index]._replace(
                        from_ns=run.late_from_ns,
                        to_ns=run.late_to_ns,
                        least_ns=run.late_to_ns - run.late_from_ns,
                    )
                )
        # Only the times of such a call are known so far.
        for process, index, run in self._read(whole_spans, wanted.__contains__):
            wait, sought = late[index]
            zone = process.zone(run.zone).name
            if zone not in wanted or (run.thread, run.zone) != (sought.thread, sought.zone):
                continue
            if around := gil_links.around_wait(
                Candidate(wait, process, run, zone, self._usual[zone])
            ):
                yield around

    def _gil_held_ns(self, candidates: Sequence[Candidate]) -> dict[Candidate, int]:
        """For how long each one's other threads were seen to wait for its GIL, during its wait."""
        owners, spans = [], []
        for each in candidates:
            stacks = stacks_of(self._insides.stacks, each.process)
            for tid in stacks.tids if stacks else ():
                owners.append(each)
                spans.append((each.process, tid, each.end_ns - each.covered_ns, each.end_ns))
        sampled = samples_of_threads(self._insides.stacks, spans)
        held_ns = dict.fromkeys(candidates, 0)
        pieces = sampled.span.tolist(), sampled.state.tolist(), sampled.weight_ns.tolist()
        for span, number, weight_ns in zip(*pieces, strict=True):
            each, state = owners[span], sampled.states[number]
            holder = state.holder.thread if state.waiting == "gil" and state.holder else None
            if holder == each.process.thread_name(each.run.thread):
                held_ns[each] += weight_ns
        return held_ns

    def _read(
        self, spans: Sequence[_Span], is_wanted: Callable[[str], bool]
    ) -> Iterator[tuple[Process, int, Run]]:
        """Each run, with the index of its span. Only the processes of one boot share a clock."""
        times = np.array([span[1:4] for span in spans], np.int64).reshape(-1, 3)
        groups = collections.defaultdict(list)
        for index, span in enumerate(spans):
            groups[span.boot, span.only_in].append(index)
        for process in self._rows.processes:
            indices = np.array(groups[process.boot, None] + groups[process.boot, process.file], int)
            is_alive = times[indices, 1] > process.start_ns
            if process.state != "running":
                is_alive &= times[indices, 0] < process.end_ns
            indices = indices[is_alive]
            if len(indices) and any(is_wanted(zone.name) for zone in process.zones.values()):
                process, runs = read_runs(
                    self._background.source, process, times[indices], is_wanted
                )
                for run in map(Run._make, runs.tolist()):
                    yield process, int(indices[run.span]), run

    def _candidates(
        self, waits: Sequence[Wait], wanted: Set[str], followed_ids: Set[tuple[int, int]]
    ) -> Iterator[Candidate]:
        spans = [
            _Span(
                wait.process.boot,
                wait.stretch.from_ns,
                wait.stretch.to_ns,
                round(links.LEAST_COVER * wait.extra_ns),
                None if wait.is_blocked else wait.process.file,
            )
            for wait in waits
        ]
        for process, index, run in self._read(spans, wanted.__contains__):
            wait, zone = waits[index], process.zone(run.zone).name
            if zone not in wanted or not links.can_wait_for(wait, process, run):
                continue
            candidate = Candidate(wait, process, run, zone, self._usual[zone])
            if candidate.is_of_same_process and (wait.call, run.longest_id) in followed_ids:
                continue
            is_telling = candidate.may_be_linked or candidate.late_call_ns()
            if is_telling and (not wait.peer or self._serves(process, wait.peer)):
                yield candidate

    def _serves(self, process: Process, address: str) -> bool:
        stacks = stacks_of(self._insides.stacks, process)
        return bool(stacks and stacks.has_served(address))

    def _growths(
        self, candidates: Sequence[Candidate], zones: Set[str], at: Positions, gap: Gap
    ) -> tuple[dict[Candidate, Growth], UsualCalls]:
        """Reads those zones' runs in whole calls, both slow and typical."""
        slow = sorted({each.wait.call for each in candidates})
        typical = self._typical_calls(candidates, at, gap)
        calls = [*slow, *typical]
        spans = self._spans_of(at[calls])
        # A worker that keeps ahead of the calls ends few of its own during them.
        reach_ns = round(statistics.median(each.wait.length_ns for each in candidates))
        before = [
            span._replace(from_ns=max(span.from_ns - reach_ns, 0)) for span in spans[len(slow) :]
        ]
        own_threads = self._threads_of(at[calls])

        wholes: dict[tuple[str, int], dict[tuple[Path, int], Run]] = collections.defaultdict(dict)
        usual_calls: UsualCalls = {zone: collections.defaultdict(set) for zone in zones}
        for process, index, run in self._read([*spans, *before], zones.__contains__):
            zone, thread = process.zone(run.zone).name, (process.file, run.thread)
            if zone not in zones or not run.calls:
                continue
            if index >= len(slow):
                usual_calls[zone][process.file].add(run.last_id)
            if index < len(calls) and thread != own_threads[index]:
                wholes[zone, calls[index]][thread] = run

        usual = {zone: _usual_of([wholes[zone, call] for call in typical]) for zone in zones}
        uses = collections.Counter(
            (zone, each) for (zone, _), runs in wholes.items() for each in runs
        )
        starts_ns = {call: span.from_ns for call, span in zip(calls, spans, strict=True)}
        growths = {}
        for each in candidates if typical else ():
            if whole := wholes[each.zone, each.wait.call].get(each.thread):
                began_in_call = whole.from_ns >= starts_ns[each.wait.call]
                is_new = uses[each.zone, each.thread] == 1
                growths[each] = Growth(whole, *usual[each.zone], began_in_call, is_new)
        return growths, usual_calls

    def _typical_calls(self, candidates: Sequence[Candidate], at: Positions, gap: Gap) -> list[int]:
        """A size limit has left nothing of what ran beside the older ones."""
        snapshots = (each.process.snapshot for each in candidates)
        known_from_ns = max((each.until_ns for each in snapshots if each), default=0)
        is_known = gap.typical & (self._rows.column("start_ns", at) >= known_from_ns)
        size = np.clip(
            _MOST_RUNS_OF_SAMPLE // self._threads, _FEWEST_TYPICAL_CALLS, _MOST_TYPICAL_CALLS
        )
        return list(systematic_sample(np.flatnonzero(is_known), int(size)).tolist())

    def _spans_of(self, at: Positions) -> list[_Span]:
        rows = self._rows
        boots = [rows.processes[number].boot for number in rows.process_numbers(at)]
        starts_ns = rows.column("start_ns", at)
        ends_ns = starts_ns + rows.column("duration_ns", at)
        return list(map(_Span, boots, starts_ns.tolist(), ends_ns.tolist()))

    def _threads_of(self, at: Positions) -> list[tuple[Path, int]]:
        files = [self._rows.processes[number].file for number in self._rows.process_numbers(at)]
        return list(zip(files, self._rows.column("thread", at).tolist(), strict=True))

    def _which_are_waiting(self, grown: dict[Candidate, Growth]) -> dict[Candidate, bool | None]:
        blocked = [each for each, growth in grown.items() if links.was_mostly_blocked(each, growth)]
        seen = self._samples_by_zone(blocked)
        return dict.fromkeys(grown, False) | {
            each: links.is_waiting_too(each, grown[each], seen[each.zone]) for each in blocked
        }

    def _samples_by_zone(self, candidates: Sequence[Candidate]) -> dict[str, dict[State, int]]:
        seen: dict[str, dict[State, int]] = collections.defaultdict(collections.Counter)
        known = [each for each in candidates if each.run.thread in each.process.threads]
        if not known or not self._insides.stacks:
            return seen
        spans = [
            (
                each.process,
                each.process.threads[each.run.thread].tid,
                each.end_ns - each.covered_ns,
                each.end_ns,
            )
            for each in known
        ]
        sampled = samples_of_threads(self._insides.stacks, spans)
        pieces = sampled.span.tolist(), sampled.state.tolist(), sampled.count.tolist()
        for span, state, count in zip(*pieces, strict=True):
            seen[known[span].zone][sampled.states[state]] += count
        return seen


def _usual_of(calls: Sequence[dict[tuple[Path, int], Run]]) -> tuple[float, float, float]:
    """The medians of a Growth, from each typical call's runs by thread."""
    busiest = [max(runs.values(), key=lambda run: run.total_ns, default=None) for runs in calls]
    figures = [
        (run.total_ns, run.total_ns - run.preempted_ns, run.calls) if run else (0, 0, 0)
        for run in busiest
    ]
    total_ns, unpreempted_ns, count = np.median(figures or [(0, 0, 0)], axis=0).tolist()
    return total_ns, unpreempted_ns, count
