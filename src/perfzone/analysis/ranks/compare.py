"""Compares a job's ranks, or a run's processes or threads, in groups that do the same work."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from perfzone._base.text import ranks_in_words
from perfzone.analysis.naming import find_zones
from perfzone.analysis.pytorch_zones import waits_for_ranks
from perfzone.analysis.ranks.group import Group
from perfzone.analysis.ranks.likeness import group_by_lifetime, group_by_work
from perfzone.analysis.ranks.members import Member, members_of
from perfzone.analysis.ranks.model import GroupSpread, Imbalance, Rank, ThreadId, ZoneSpread
from perfzone.analysis.ranks.waiting import is_waiting
from perfzone.analysis.warnings import describe_missing_ranks, missing_ranks, recording_warnings
from perfzone.recording.ranks import RankTimings


class RankComparison:
    """It takes two steps, as frames can be read only once the waits are known.

    The constructor makes the groups, and finds the straggler. `result` adds the rest.
    """

    def __init__(
        self,
        recorded: Sequence[RankTimings],
        waits: Sequence[str] | None,
        window: tuple[int, int],
        *,
        of_threads: bool,
    ) -> None:
        """`waits` names the zones in which members wait. Without it, they are inferred."""
        self.processes = list({each.process.file: each.process for each in recorded}.values())
        self.keys = {name: zone.key for each in recorded for name, zone in each.zones.items()}
        self._window = window
        self._of_threads = of_threads
        self._members = members_of(recorded, of_threads=of_threads)
        self._cpu_zones = {name for name, key in self.keys.items() if not key.gpu}
        # Every Python process collects garbage, which is no wait and says nothing of its work.
        self._marked_zones = {name for name, key in self.keys.items() if not key.automatic}

        # A rank whose recording ends early would skew the figures, so it is left out if possible.
        # The threads of one process all end with it.
        complete = [member for member in self._members if member.is_complete]
        self._compared = complete if len(complete) > 1 and not of_threads else self._members

        self._groups: list[Group] = []
        named_waits = self._find_named(waits) if waits else None
        for peers in _by_process(self._compared) if of_threads else [self._compared]:
            peer_waits = self._infer_waits(peers) if named_waits is None else named_waits
            self._add_groups(peers, peer_waits)

        self._groups.sort(key=lambda group: -len(group.members))
        stragglers = {group: found for group in self._groups if (found := group.straggler(window))}
        self._straggler = max(stragglers.values(), key=lambda each: each.late_ns, default=None)
        if self._straggler:
            self._groups.sort(key=lambda group: stragglers.get(group) is not self._straggler)

    @property
    def main_group(self) -> Group | None:
        """The one whose frames are compared: the straggler's, or else the largest if it has two."""
        return next((group for group in self._groups if len(group.members) > 1), None)

    def _find_named(self, waits: Sequence[str]) -> set[str]:
        names = dict.fromkeys(name for member in self._compared for name in member.calls)
        named = find_zones("--wait", waits, [self.keys[name] for name in names])
        return {name for name in names if self.keys[name] in named}

    def _infer_waits(self, peers: Sequence[Member]) -> set[str]:
        if not self._of_threads:
            # Among PyTorch's hundred zones, some would look like waits by chance.
            known = {name for member in peers for name in waits_for_ranks(member.calls)}
            if known:
                return known
        samples = collections.defaultdict(list)
        for member in peers:
            for name, sample in member.samples.items():
                samples[name].append(sample)
        possible = samples.keys() & self._cpu_zones & self._marked_zones
        return {name for name in possible if is_waiting(samples[name])}

    def _add_groups(self, peers: Sequence[Member], waits: set[str]) -> None:
        for alike in group_by_work(peers, self._marked_zones, waits):
            for members in group_by_lifetime(alike) if self._of_threads else [alike]:
                self._groups.append(Group(members, self._cpu_zones, waits))

    def result(self, with_frames: Sequence[RankTimings], warnings: Sequence[str]) -> Imbalance:
        """`with_frames` has each frame's time in the main group's waits, or else in its work."""
        group_of = {member: group for group in self._groups for member in group.members}
        ranks = {member: self._describe(member, group_of.get(member)) for member in self._members}
        groups = [
            GroupSpread(tuple(ranks[each] for each in group.members), tuple(group.zone_spreads()))
            for group in self._groups
        ]
        busy_frames = self.main_group.busy_frames(with_frames) if self.main_group else {}
        return Imbalance(
            of_threads=self._of_threads,
            ranks=tuple(ranks.values()),
            missing=tuple(missing_ranks(self.processes)),
            straggler=self._straggler,
            groups=tuple(groups),
            zones=tuple(self._zones_over_all(groups)),
            frames=tuple(Group.frame_spreads(busy_frames)),
            busy_frames=busy_frames,
            notes=tuple(self._notes()),
            warnings=(*warnings, *self._warnings()),
        )

    def _describe(self, member: Member, group: Group | None) -> Rank:
        process = member.process
        busy_ns = thread = None
        # The zones of one that is like no other may be nothing but waits for them.
        if group and (len(group.members) > 1 or len(self._groups) == 1):
            busy_ns = member.self_ns_in(group.work)
        if member.thread is not None:
            known = process.threads.get(member.thread)
            name = process.thread_name(member.thread)
            thread = ThreadId(name, known.tid if known else None, process.rank)
        return Rank(
            rank=member.number,
            host=process.host,
            pid=process.pid,
            thread=thread,
            complete=member.is_complete,
            busy_ns=busy_ns,
            waiting_ns=group.waiting_ns(member) if group else None,
        )

    def _zones_over_all(self, groups: Sequence[GroupSpread]) -> list[ZoneSpread]:
        """A zone's imbalance and straggler are those of the group in which it is least even."""
        by_name = collections.defaultdict(list)
        for group in groups:
            for zone in group.zones:
                by_name[zone.name].append(zone)
        zones = []
        for name, parts in by_name.items():
            ranks = sum(part.ranks for part in parts)
            whole = replace(
                max(parts, key=lambda part: -1 if part.imbalance is None else part.imbalance),
                ranks=ranks,
                absent=tuple(each.number for each in self._compared if name not in each.calls),
                calls=sum(part.calls for part in parts),
                min_ns=min(part.min_ns for part in parts),
                mean_ns=sum(part.mean_ns * part.ranks for part in parts) / ranks,
                max_ns=max(part.max_ns for part in parts),
            )
            zones.append(whole)
        return sorted(zones, key=lambda zone: -zone.mean_ns)

    def _notes(self) -> Iterator[str]:
        if self._of_threads:
            if self.main_group and not self._straggler:
                yield "These are totals; `perfzone explain` finds one that is late now and then."
            return
        if self._members and not self._members[0].is_rank:
            yield "No launcher gave ranks, so the processes are numbered in the order they started."
        has_waits = any(group.waits for group in self._groups)
        if has_waits and len({process.host for process in self.processes}) > 1:
            yield "Waits are found by the hosts' wall clocks; --wait ZONE names them instead."

    def _warnings(self) -> Iterator[str]:
        yield from describe_missing_ranks(self.processes)
        incomplete = [member.number for member in self._members if not member.is_complete]
        if incomplete and not self._of_threads:
            warning = f"the recording of {ranks_in_words(incomplete)} ends early"
            if len(self._compared) < len(self._members):
                warning += ", and is in none of the figures"
            yield warning
        yield from recording_warnings(self.processes, self._window)


def _by_process(threads: Sequence[Member]) -> list[list[Member]]:
    by_file: dict[Path, list[Member]] = collections.defaultdict(list)
    for thread in threads:
        by_file[thread.process.file].append(thread)
    return list(by_file.values())
