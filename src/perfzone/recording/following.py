"""Follows a recording as it grows. Each reading gives the calls that ended since the last one.

Calls are counted from their processes' tracks. A service's history is needed only for the first
reading, for a process that has passed wholly into it before its last calls were seen, and for one
whose file has not yet been readable.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from perfzone._base.service_names import REQUEST, TASK
from perfzone.recording.directory import (
    Progress,
    Source,
    ignore_progress,
    read_files,
    take_inventory,
)
from perfzone.recording.finding import recordings_at
from perfzone.recording.folders import Folder
from perfzone.recording.history_changes import HeldSegment, HistoryChange
from perfzone.recording.inventory import Identity
from perfzone.recording.opening import open_source
from perfzone.recording.pauses import Pauses, read_pauses
from perfzone.recording.period_totals import (
    Numbering,
    Period,
    RouteKey,
    Subject,
    ZonePath,
    add_up,
    as_other_routes,
)
from perfzone.recording.process import Process
from perfzone.recording.service import is_service
from perfzone.recording.tracks import NO_CALLS, Track, difference, follow, total

_MOST_DEPARTED = 1000  # processes that are remembered, in case their files come back
_SHORT_HISTORY = "the history lacks calls that were dropped or damaged"


class Update(NamedTuple):
    calls: Period  # those that are new, without tags
    processes: list[Process]  # all that have a file, in the order in which they started
    open_paths: set[ZonePath]
    pauses: Pauses
    warnings: list[str]  # about the set of files


class _Followed(NamedTuple):
    """What is known of one folder. A file keeps its name when it is moved out of a drop box."""

    tracks: dict[str, Track]
    departed: dict[str, Track]
    history: dict[str, HeldSegment]
    unread: set[str]  # These have no track yet, so their folded calls are taken from the history.


class _KnownSource(Source):
    def identify(self, file: Path) -> Identity:
        """A file that has grown is still of the same process, so it is not read for that again."""
        known = self._identities.get(file)
        return known[1] if known else super().identify(file)

    def keep_identities(self, earlier: Source) -> None:
        known = earlier._identities
        self._identities = {file: known[file] for file in self.files() if file in known}


class Follower:
    def __init__(self, source: Source) -> None:
        """The source must have neither a window nor chosen calls."""
        self.source = source  # as it stood at the latest reading
        self._found = self._find()
        self._folders: dict[Path, _Followed] = {}

    def read(self) -> Update:
        """The first reading gives all the calls, as a report would.

        Raises RecordingError or OSError, and then the next reading gives this one's calls too.
        """
        found = self._find()
        source = self._refreshed(found)
        files, warnings = take_inventory(source)
        folders = source.recordings() or (source.folder_of(source.path),)
        by_path = {folder.path: folder for folder in folders}

        def home_of(file: Path) -> Path:
            return next(path for path in file.parents if path in by_path)

        def read(file: Path, _: Progress) -> tuple[Path, Track, Period]:
            known = self._folders.get(home_of(file))
            track = known and (known.tracks.get(file.name) or known.departed.get(file.name))
            return file, *follow(source.folder_of(file), file, track)

        results, unreadable = read_files(source, files, read, ignore_progress)
        names: dict[Path, set[str]] = collections.defaultdict(set)
        tracks: dict[Path, dict[str, Track]] = collections.defaultdict(dict)
        gained: dict[Path, dict[str, Period]] = collections.defaultdict(dict)
        for file in files:
            names[home_of(file)].add(file.name)
        for file, track, calls in results:
            tracks[home_of(file)][file.name] = track
            gained[home_of(file)][file.name] = calls

        followed = dict(self._folders)
        new_calls = []
        for path, folder in by_path.items():
            followed[path], calls = _move_on(
                folder, followed.get(path), names[path], tracks[path], gained[path]
            )
            new_calls.append(calls)
            if not all(
                each.is_readable and not each.has_losses for each in followed[path].history.values()
            ):
                warnings.append(_SHORT_HISTORY)
        processes = [track.process for _, track, _ in results]
        processes.sort(key=lambda process: process.start_wall_ns)
        update = Update(
            total(new_calls),
            processes,
            {path for _, track, _ in results for path in track.open_paths},
            read_pauses(source, processes),
            [*unreadable, *warnings],
        )
        self.source, self._found, self._folders = source, found, followed
        return update

    def _find(self) -> list[Path]:
        return [each for name in self.source.names for each in recordings_at(name)]

    def _refreshed(self, found: list[Path]) -> Source:
        """A host can join a directory of recordings, and a restart can make a service of one."""
        source = self.source
        plain = (folder for folder in source.recordings() if type(folder) is Folder)
        if found != self._found or any(map(_may_be_service, plain)):
            source = open_source(*source.names or [source.path])
        else:
            source = source.as_it_stands()
        known = _KnownSource(
            source.path, folders=source.folders, names=source.names, remarks=source.remarks
        )
        known.keep_identities(source)
        return known


def _may_be_service(folder: Folder) -> bool:
    """Opening one that cannot be read gives the reason."""
    try:
        return is_service(folder)
    except OSError:
        return True


def _move_on(
    folder: Folder,
    before: _Followed | None,
    names: set[str],
    tracks: dict[str, Track],
    gained: dict[str, Period],
) -> tuple[_Followed, Period]:
    """`names` are those of the folder's files, and `tracks` are of the ones that could be read."""
    change = HistoryChange(folder, before.history if before else {})
    if not before:
        followed = _Followed(tracks, {}, change.segments, names - tracks.keys())
        return followed, total(map(_recent_calls, tracks.values()), change.added())

    new_calls = [
        _recent_calls(tracks[name]) if name in before.unread else calls
        for name, calls in gained.items()
    ]
    tracks = {name: each for name, each in before.tracks.items() if name in names} | tracks
    unread = names - tracks.keys() - before.departed.keys()
    gone = {name: each for name, each in before.tracks.items() if name not in names}
    seen_to_end = sum(not each.is_running for each in gone.values())
    may_have_missed = seen_to_end < len(gone) or unread or before.unread
    if change.ended_processes > seen_to_end or (change.segments and may_have_missed):
        in_history = total(change.added(), (each.folded for each in before.tracks.values()))
        accounted_for = total(
            change.replaced(),
            (each.folded for name, each in tracks.items() if name not in before.unread),
            (each.counted for each in gone.values()),
        )
        new_calls.append(_unseen(in_history, accounted_for))
    # Nothing comes back out of a history.
    departed = [*before.departed.items(), *(() if change.ended_processes > 0 else gone.items())]
    remembered = {name: each for name, each in departed[-_MOST_DEPARTED:] if name not in tracks}
    return _Followed(tracks, remembered, change.segments, unread), total(new_calls)


def _recent_calls(track: Track) -> Period:
    return difference([track.counted], [track.folded])


def _unseen(in_history: Period, accounted_for: Period) -> Period:
    """The history may have apart some routes that a track has only in its overflow.

    Those would seem new, which shows as more calls by route than by zone. All then go in that.
    """
    unseen = difference([in_history], [accounted_for])
    excess = 0
    for row in add_up([unseen]).rows():
        calls = sum(row.durations[3].values())
        if isinstance(row.subject, RouteKey):
            excess += 0 if row.subject.of_waits else calls
        elif row.subject.steps and row.subject.steps[-1].zone.name in (REQUEST, TASK):
            excess -= calls
    if excess <= 0:
        return unseen
    return difference(_without_route_names(in_history), _without_route_names(accounted_for))


def _without_route_names(period: Period) -> Sequence[Period]:
    def unnamed(subject: Subject) -> Subject:
        return as_other_routes(subject) if isinstance(subject, RouteKey) else subject

    return [add_up([NO_CALLS, period], Numbering(subjects=unnamed)).period()]
