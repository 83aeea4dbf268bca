"""Reads the close-ups of all the calls and frames that the page can open.

`show` takes several readings for one call. This takes three for thousands: one finds the calls that
belong in each close-up, one reads their rows, and one their legs. The waterfalls are then `show`'s.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.analysis.page.calls import DrawnCall, Head, Inside, Meanwhile, members_of_each
from perfzone.analysis.page.meanwhile import CANDIDATE, most_telling, places_within
from perfzone.analysis.show.calls import CallReader
from perfzone.analysis.show.culprits import find_culprit
from perfzone.analysis.show.folding import MOST_STEPS, Folding
from perfzone.analysis.show.notes import describe_history, describe_samples, describe_size_limit
from perfzone.analysis.show.waterfall import Waterfall, divide_time, split_of
from perfzone.queries.insides import Background
from perfzone.queries.one_call import CallFinder
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.close_ups import CLOSE_UP, find_calls
from perfzone.recording.critical_path import Path as CriticalPath
from perfzone.recording.critical_path import find_path
from perfzone.recording.directory import Source
from perfzone.recording.families import Family, link_families, read_legs_of
from perfzone.recording.machine import Machine
from perfzone.recording.paths import Paths
from perfzone.recording.picked import PickedRows
from perfzone.recording.process import Process
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls
from perfzone.recording.stacks import stacks_of
from perfzone.recording.summary import Summary

# A zone's slowest calls are those most often opened, so they may have more members than the rest.
_MOST_MEMBERS = 500
_SHARES_OF_SLOWEST = 8

# These are of the calls that ran meanwhile in the same process.
_MOST_BESIDE_A_CALL = 8
_MOST_IN_A_FRAME = 24

_CANDIDATES_FOR_EACH_PLACE = 2
_CANDIDATES_OF_ANOTHER_PROCESS = 3
_MOST_ANCESTORS_ALLOWED_FOR = 32
_MOST_CANDIDATES_HELD = 500_000

_MEMBER = np.dtype([(name, "<i8") for name in ("close_up", "id")])


class Window(NamedTuple):
    """The time of a close-up. That of a frame has no call."""

    file: Path
    timestamp_ns: int
    length_ns: int
    call: int = 0
    ids_above: Sequence[int] = ()
    shares: int = 0  # of the budget of members


def read_drawn_calls(
    background: Background,
    summary: Summary,
    machines: Sequence[Machine],
    heads: Sequence[Head],
    frames: Sequence[Window],
    most_members: int,
) -> tuple[list[DrawnCall], list[Meanwhile]]:
    """The close-up of each of those calls, and what ran in each of those frames."""
    if not heads and not frames:
        return [], []
    source = background.source
    finder = CallFinder(source, summary, background.profile)
    search = _Search([*map(_window_of, heads), *frames], finder.processes)
    search.run(source, finder.ends_ns)
    search.limit_members(most_members)

    rows = PickedRows(
        source.with_task_calls(), finder.processes, search.ids(), with_ancestors=False
    )
    reading = _Reading(rows, finder.ends_ns, machines, has_history=summary.history is not None)
    meanwhiles = reading.meanwhiles(search)
    drawn = [DrawnCall(None, each) for each in meanwhiles[: len(heads)]]

    families = dict(_read_families(rows, search))
    paths = [find_path(family) for family in families.values()]
    roots = np.array([family.root.position for family in families.values()], np.intp)
    stacks = background.stacks
    samples = samples_of_calls(stacks, source, rows, roots, Paths.of(paths), with_unwatched=True)
    for span, (at, path) in enumerate(zip(families, paths, strict=True)):
        sampled = stacks_of(stacks, path.family.process)
        own = replace(samples.of_span(span), stacks=[sampled] if sampled else [])
        members = int(search.member_counts[at])
        drawn[at] = reading.drawn_call(heads[at], path, own, members, meanwhiles[at])
    return drawn, meanwhiles[len(heads) :]


def _window_of(head: Head) -> Window:
    shares = _SHARES_OF_SLOWEST if head.is_among_slowest else 1
    call = head.call
    return Window(head.file, call.timestamp_ns, call.elapsed_ns, head.id, head.ids_above, shares)


class _Search:
    """Finds the ids of each window's members, and of the calls to draw beside it."""

    def __init__(self, windows: Sequence[Window], processes: Sequence[Process]) -> None:
        self.windows, self.processes = windows, processes
        numbers = {process.file: number for number, process in enumerate(processes)}
        self.homes = np.array([numbers.get(window.file, -1) for window in windows])
        self.members = np.empty(0, _MEMBER)  # each window's longest first
        self.member_counts = np.zeros(len(windows), np.int64)
        self.levels = np.zeros(len(windows), np.int64)
        self.others = np.empty(0, CANDIDATE)
        self.other_counts = np.zeros(len(windows), np.int64)

        self._shares = np.array([window.shares for window in windows])
        self._most_own = np.where(self._shares, _MOST_BESIDE_A_CALL, _MOST_IN_A_FRAME)
        self._names: dict[str, int] = {}
        self._ancestors = np.array(
            [_key(at, id_) for at, window in enumerate(windows) for id_ in window.ids_above],
            np.int64,
        )

    def run(self, source: Source, ends_ns: Mapping[Path, int]) -> None:
        """A process is read only for the windows in which it lived."""
        at_home = self._close_ups_at_home()
        shifts_ns = shifts_to_wall_clock(self.processes)
        for number, process in enumerate(self.processes):
            close_ups, is_home = at_home.copy(), self.homes == number
            for name in ("from_ns", "to_ns"):
                close_ups[name] = (close_ups[name] - shifts_ns[process.boot] % 2**63).clip(0)
            for name in ("call", "most_members", "wants_longest"):
                close_ups[name] *= is_home
            close_ups["most_others"][~is_home] = _CANDIDATES_OF_ANOTHER_PROCESS
            has_begun = close_ups["to_ns"] > process.start_ns
            at = np.flatnonzero(
                is_home | has_begun & (close_ups["from_ns"] < ends_ns[process.file])
            )
            if len(at):
                self._take(number, at, *find_calls(source, process, close_ups[at]))
        self.others = most_telling(self.others, self._most_own)

    def _close_ups_at_home(self) -> NDArray[np.void]:
        """Their times are by the wall clock."""
        close_ups = np.zeros(len(self.windows), CLOSE_UP)
        close_ups["from_ns"] = [window.timestamp_ns for window in self.windows]
        close_ups["to_ns"] = close_ups["from_ns"] + [window.length_ns for window in self.windows]
        close_ups["call"] = [window.call for window in self.windows]
        close_ups["most_members"] = _MOST_MEMBERS * self._shares
        close_ups["wants_longest"] = close_ups["call"] == 0
        # Replay cannot tell the calls around a call from those beside it.
        depths = np.array([len(window.ids_above) for window in self.windows])
        close_ups["most_others"] = _CANDIDATES_FOR_EACH_PLACE * self._most_own
        close_ups["most_others"] += depths.clip(max=_MOST_ANCESTORS_ALLOWED_FOR)
        return close_ups

    def _take(
        self, number: int, at: NDArray[np.intp], tallies: NDArray[np.void], calls: NDArray[np.void]
    ) -> None:
        """Takes what was found in one process, for the windows at those places."""
        self.member_counts[at] += tallies["members"]
        self.other_counts[at] += tallies["others"]
        self.levels[at] += tallies["level"]
        calls["close_up"] = at[calls["close_up"]]
        is_member = calls["is_member"] > 0
        self.members = np.append(self.members, calls[is_member][["close_up", "id"]].astype(_MEMBER))

        is_own = self.homes[calls["close_up"]] == number
        is_around = is_own & np.isin(_key(calls["close_up"], calls["id"]), self._ancestors)
        np.subtract.at(self.other_counts, calls["close_up"][is_around], 1)
        is_other = ~is_member & ~is_around
        found = np.empty(np.count_nonzero(is_other), CANDIDATE)
        for name in ("close_up", "score", "id"):
            found[name] = calls[name][is_other]
        found["is_own"], found["process"] = is_own[is_other], number
        zones, zone_of_each = np.unique(calls["zone"][is_other], return_inverse=True)
        names = (self.processes[number].zone(zone).name for zone in zones.tolist())
        codes = [self._names.setdefault(name, len(self._names)) for name in names]
        found["name"] = np.array(codes, np.int64)[zone_of_each]
        self.others = np.append(self.others, found)
        if len(self.others) > _MOST_CANDIDATES_HELD:
            self.others = most_telling(self.others, self._most_own)

    def limit_members(self, most: int) -> None:
        """Keeps only the longest members of the largest families, if there are over so many."""
        windows = self.members["close_up"]
        sizes = np.bincount(windows, minlength=len(self.windows))
        allowed = members_of_each(sizes, self._shares.clip(1), most)
        self.members = self.members[places_within(windows) < allowed[windows]]

    def ids(self) -> dict[Path, NDArray[np.int64]]:
        ids = np.append(self.members["id"], self.others["id"])
        numbers = np.append(self.homes[self.members["close_up"]], self.others["process"])
        return {self.processes[each].file: ids[numbers == each] for each in np.unique(numbers)}


def _key(window: int | NDArray[np.int64], id_: int | NDArray[np.int64]) -> NDArray[np.int64]:
    return np.left_shift(window, _replay.CALL_ID_BITS) | id_


def _read_families(rows: PickedRows, search: _Search) -> Iterator[tuple[int, Family]]:
    """Each window's place and its family. The calls of one level have no members in common."""
    windows = search.members["close_up"]
    for number in np.unique(search.homes[windows]).tolist():
        file = search.processes[number].file
        members = search.members[search.homes[windows] == number]
        positions = rows.positions_of(file, members["id"])
        members, positions = members[positions >= 0], positions[positions >= 0]
        if not len(members):
            continue
        process = rows.processes[rows.process_numbers(positions[:1])[0]]
        place_of = {search.windows[at].call: at for at in np.unique(members["close_up"]).tolist()}
        levels = search.levels[members["close_up"]]
        families = []
        for level in np.unique(levels):
            places = np.unique(members["close_up"][levels == level]).tolist()
            root_ids = {search.windows[at].call for at in places}
            families += link_families(
                rows, np.unique(positions[levels == level]), process, root_ids
            )
        read_legs_of(rows.source, process, families)
        yield from ((place_of[family.root.id], family) for family in families)


class _Reading:
    """Describes the calls of some rows, which are all that the close-ups have."""

    def __init__(
        self,
        rows: PickedRows,
        ends_ns: Mapping[Path, int],
        machines: Sequence[Machine],
        *,
        has_history: bool,
    ) -> None:
        self._rows, self._machines, self._has_history = rows, machines, has_history
        self._calls = CallReader(rows, ends_ns).calls(np.arange(len(rows)))
        self._statuses = rows.column("status").tolist()
        self._is_recent = rows.is_after_snapshot()

    def meanwhiles(self, search: _Search) -> list[Meanwhile]:
        found = defaultdict(list)
        for number in np.unique(search.others["process"]).tolist():
            others = search.others[search.others["process"] == number]
            positions = self._rows.positions_of(search.processes[number].file, others["id"])
            for at, position in zip(others["close_up"].tolist(), positions.tolist(), strict=True):
                if position >= 0:
                    found[at].append(self._calls[position])
        return [
            Meanwhile(found[at], count > len(found[at]))
            for at, count in enumerate(search.other_counts.tolist())
        ]

    def drawn_call(
        self, head: Head, path: CriticalPath, samples: SampledSpans, members: int, beside: Meanwhile
    ) -> DrawnCall:
        family, position = path.family, path.family.root.position
        folding = Folding(family.root, self._statuses, family.end_ns, MOST_STEPS)
        steps = Waterfall(folding, path.stretches, samples).steps(
            lambda positions: [self._calls[at] for at in positions]
        )
        culprit = None
        if head.is_among_slowest and self._machines:  # It would take too long for every call.
            at, split = np.array([position]), split_of(path.stretches)
            culprit = find_culprit(self._machines, self._rows, at, split, steps)

        is_old = self._is_recent is not None and not self._is_recent[position]
        if self._has_history:
            on_age = describe_history(is_old, family)
        else:
            on_age = describe_size_limit(self._is_recent, position)
        on_samples = () if head.is_on_gpu else describe_samples(samples)
        inside = Inside(
            steps=steps,
            division=divide_time(family.root, path.stretches),
            culprit=culprit,
            members=members,
            unread=members - len(family.members),
            notes=(*on_samples, *on_age),
        )
        # A history's sample of the calls that ran meanwhile would mislead.
        return DrawnCall(inside, None if is_old and self._has_history else beside)
