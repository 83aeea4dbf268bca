"""Reads a recording again, for where some of one zone's calls spent their time.

Most calls need only a tree of totals each. Those that spawn tasks, or contain calls with a detail,
are followed along their critical path. That takes a row for each call inside them, so there is a
limit to how many are read.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS, TASK_CALL
from perfzone.analysis.explain.accounts import Accounts
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.nesting import places_of, zones_around
from perfzone.analysis.profile import build_profile
from perfzone.queries.zone_calls import is_large
from perfzone.recording.allocation_samples import AllocationSamples, samples_in_calls
from perfzone.recording.critical_path import Path, find_path
from perfzone.recording.directory import Source
from perfzone.recording.families import has_task_calls, read_families
from perfzone.recording.focus import read_focus
from perfzone.recording.paths import Paths
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls
from perfzone.recording.stacks import Stacks, read_stacks
from perfzone.recording.summary import read_summary

# A tree is made for each of so many slow calls, and as many typical ones. A zone with a large tree
# gets fewer, to keep the nodes of each set near the limit. So does one whose calls are followed.
_MOST_CLOSE_LOOKS = 400
_FEWEST_CALLS = 20
_MOST_NODES = 100_000
_MOST_MEMBERS = 50_000

# A large recording has a lower limit, which its zones or groups share, as they do the close looks.
_MOST_MEMBERS_IF_LARGE = 6000
_SETS_WITH_FULL_EFFORT = 2
_PROCESSES_WITH_FULL_EFFORT = 100  # Each that has a close look is read again.
_FEWEST_CLOSE_LOOKS_IF_LARGE = 100
_FEWEST_FOLLOWED_IF_LARGE = 8
_MOST_BURSTS_READ_IF_LARGE = 3
_MOST_MEMBERS_READ = 60_000  # at a time. With any more, no call is followed.

# Following a call takes some tenths of a millisecond. So a set has only enough to last this long.
_FOLLOWED_NS = 2e9
_MOST_FOLLOWED = 1000


class Look(NamedTuple):
    accounts: Accounts
    sampled: SampledSpans | None  # if there are samples


class Background:
    """What is the same for every zone of a recording. Each part is read when it is first needed."""

    def __init__(self, source: Source, profile: Profile) -> None:
        """`profile` is that of the whole recording."""
        self.source = source
        self.profile = profile
        self.is_large = is_large(profile)
        self._bursts_read = 0

    def may_read_burst(self) -> bool:
        """Asks for two more replays, to find which other zones ran during a burst."""
        self._bursts_read += 1
        return not self.is_large or self._bursts_read <= _MOST_BURSTS_READ_IF_LARGE

    @functools.cached_property
    def stacks(self) -> list[Stacks]:
        stacks, _ = read_stacks(self.source)  # The profile has the warnings already.
        return stacks

    @functools.cached_property
    def zones_that_spawn(self) -> set[str]:
        """Those with a call that led to a task."""
        with_tasks = build_profile(read_summary(self.source.with_task_calls(), False))
        return zones_around(TASK_CALL, with_tasks)


class Insides:
    def __init__(self, background: Background, rows: Rows, zone: Node, sets: int = 1) -> None:
        """`sets` is how many zones or groups are being explained."""
        self._effort = 1.0
        if background.is_large:
            of_processes = _PROCESSES_WITH_FULL_EFFORT / len(rows.processes)
            self._effort = min(_SETS_WITH_FULL_EFFORT / sets, of_processes, 1)
        self._is_one_of_several = background.is_large and sets > 1
        self._followed: dict[int, Path | None] = {}  # by position
        self.background = background
        self._source = background.source
        self._rows = rows
        self._zone = zone
        places = places_of(zone, background.profile)
        inside = [node for place in places for node in _nodes_under(place)]
        self.zones_inside = {node.name for node in inside}
        self._nodes = len(places) + len(inside)
        self._family_size = 1 + sum(node.calls for node in inside) / max(zone.calls, 1)
        self._has_details = not zone.gpu and not self.zones_inside.isdisjoint(DETAIL_TAGS)

    @functools.cached_property
    def stacks(self) -> list[Stacks]:
        """No stack says anything of a GPU's zone, or of a garbage collection."""
        if self._zone.gpu or self._zone.automatic:
            return []
        return self.background.stacks

    @functools.cached_property
    def may_spawn(self) -> bool:
        if self._zone.gpu or not has_task_calls(self._rows):
            return False
        return self._zone.name in self.background.zones_that_spawn

    def most_close_looks(self, slow_ns: float) -> int:
        """How many slow calls of that duration can be given accounts."""
        most = max(round(self._effort * _MOST_CLOSE_LOOKS), _FEWEST_CLOSE_LOOKS_IF_LARGE)
        most = min(most, round(self._effort * _MOST_NODES) // self._nodes)
        return self.most_accounts(max(most, _FEWEST_CALLS), slow_ns)

    def most_followed(self, duration_ns: float) -> int:
        """A call that is longer than the mean is taken to contain that many more calls."""
        mean_ns = self._zone.mean_ns or 1
        members = 1 + (self._family_size - 1) * max(duration_ns / mean_ns, 1)
        enough = np.clip(_FOLLOWED_NS / max(duration_ns, 1), _MOST_CLOSE_LOOKS, _MOST_FOLLOWED)
        if not self.background.is_large:
            return max(int(min(_MOST_MEMBERS / members, enough)), _FEWEST_CALLS)
        affordable = _MOST_MEMBERS_IF_LARGE / members
        fewest = np.clip(affordable, _FEWEST_FOLLOWED_IF_LARGE, _FEWEST_CALLS)
        return int(max(self._effort * min(affordable, enough), fewest))

    def most_accounts(self, wanted: int, duration_ns: float) -> int:
        return min(wanted, self.most_followed(duration_ns)) if self.is_followed else wanted

    @property
    def is_followed(self) -> bool:
        return self.may_spawn or self._has_details

    @property
    def is_followed_once(self) -> bool:
        """To follow calls takes several replays, so a large recording's sets do it only once."""
        return self._is_one_of_several and self.is_followed

    def for_groups(self, groups: int) -> Insides:
        return Insides(self.background, self._rows, self._zone, groups)

    def follow_ahead(self, looks: Iterable[tuple[Positions, int]]) -> None:
        """Takes the arguments of some calls of `look`, so that they share one reading."""
        at = np.unique(np.concatenate([self._to_follow(*look) for look in looks]))
        self._followed = dict(zip(at.tolist(), self._paths(at), strict=False))

    def _to_follow(self, at: Positions, close_looks: int) -> Positions:
        return at if self.may_spawn and self.stacks else at[:close_looks]

    def accounts(self, at: Positions) -> Accounts:
        return self._accounts(at, self._paths(at))

    def look(self, at: Positions, close_looks: int) -> Look:
        """Gives the samples of all those calls, and the accounts of the first `close_looks`."""
        paths = self._paths(self._to_follow(at, close_looks))
        accounts = self._accounts(at[:close_looks], paths[:close_looks])
        if not self.stacks:
            return Look(accounts, None)
        sampled = samples_of_calls(self.stacks, self._source, self._rows, at, Paths.of(paths))
        return Look(accounts, sampled)

    def allocation_samples(self, at: Positions) -> AllocationSamples:
        paths = Paths.of(self._paths(at)) if self.may_spawn else None
        return samples_in_calls(self._source, self._rows, at, paths)

    def _paths(self, at: Positions) -> list[Path | None]:
        if not self.is_followed:
            return []
        if self._followed.keys() >= set(at.tolist()):
            return [self._followed[position] for position in at.tolist()]
        most = _MOST_MEMBERS_READ if self.background.is_large else None
        families = read_families(self._source, self._rows, at, most=most)
        if families.unread:  # Part of a family would give its time to the wrong calls.
            return []
        return [find_path(family) if family else None for family in families]

    def _accounts(self, at: Positions, paths: Sequence[Path | None]) -> Accounts:
        focuses = read_focus(
            self._source,
            self._rows,
            at,
            np.arange(len(at)),
            with_overlaps=True,
            with_long_stretches=self.background.profile.thread_count > 1,
        )
        accounts = Accounts(len(at), focuses, paths)
        is_recent = self._rows.is_after_snapshot()
        if is_recent is not None and not is_recent[at].all():
            accounts.meanwhile.clear()  # An old call would seem to have run alone.
        return accounts


def _nodes_under(node: Node) -> Iterator[Node]:
    """Leaves out the zones that perfzone adds itself."""
    for child in node.children:
        if not child.automatic:
            yield child
            yield from _nodes_under(child)
