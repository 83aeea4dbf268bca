"""Reads when a recording was paused.

The control file has every switch. Each process repeats those that it has obeyed, so they are still
known if that file is removed, or if a process's file is read alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perfzone._base.wall_times import Span
from perfzone.recording.directory import Source
from perfzone.recording.folders import Folder
from perfzone.recording.process import Process
from perfzone.recording.roster import CONTROL

# These keys are those of native/format/control.h and native/record/storage/pausing.c.
PAUSED, RESUMED, CONTROL_ERROR = "paused", "resumed", "control-error"

NO_END_NS = 2**63 - 1


class Switch(NamedTuple):
    wall_ns: int
    pauses: bool

    def as_line(self) -> bytes:
        return f"{PAUSED if self.pauses else RESUMED}={self.wall_ns:019}\n".encode()


class Pauses(NamedTuple):
    """When calls were left out, by the wall clock."""

    spans: tuple[Span, ...] = ()  # in order. The last ends at NO_END_NS if it has not ended.
    is_partial: bool = False  # Some processes recorded during them.

    @property
    def length_ns(self) -> int:
        return sum(span.length_ns for span in self.spans)

    @property
    def since_ns(self) -> int | None:
        """When the pause began that has not ended, if there is one."""
        is_open = self.spans and self.spans[-1].to_ns == NO_END_NS
        return self.spans[-1].from_ns if is_open else None

    def within(self, span: Span) -> Pauses:
        cut = (Span(max(start, span.from_ns), min(end, span.to_ns)) for start, end in self.spans)
        spans = tuple(each for each in cut if each.length_ns > 0)
        return Pauses(spans, self.is_partial and bool(spans))

    def counted_from(self, origin_ns: int) -> Pauses:
        """With times that count from that one."""
        spans = (Span(start - origin_ns, end - origin_ns) for start, end in self.spans)
        return Pauses(tuple(spans), self.is_partial)

    def recorded_ns(self, span: Span) -> int | None:
        """What to divide the span's calls by for a rate. None if no one time fits them all."""
        inside = self.within(span)
        return None if inside.is_partial else span.length_ns - inside.length_ns


NO_PAUSES = Pauses()


def _as_switches(pairs: Iterable[tuple[str, str]]) -> list[Switch]:
    return [
        Switch(int(text), key == PAUSED)
        for key, text in pairs
        if key in (PAUSED, RESUMED) and re.fullmatch("[0-9]{19}", text)
    ]


def parse_switches(contents: bytes) -> list[Switch]:
    """Those of a control file. A line that is damaged, or still being written, is passed over."""
    *lines, _unfinished = contents.decode(errors="replace").split("\n")
    return _as_switches(line.partition("=")[::2] for line in lines)


def read_switches(folder: Folder) -> list[Switch]:
    try:
        return parse_switches(folder.read(folder.path / CONTROL))
    except (OSError, ValueError):
        return []


def noted_switches(process: Process) -> list[Switch]:
    """An idle process may have missed some, as it had no call to leave out or to record."""
    return _as_switches(process.notes)


def control_error(process: Process) -> int:
    """The errno with which the process last failed to read the control file, or 0."""
    text = dict(process.notes).get(CONTROL_ERROR, "")
    return int(text) if re.fullmatch("[0-9]{1,4}", text) else 0


def _spans(switches: Iterable[Switch]) -> Iterator[Span]:
    from_ns = None
    for switch in sorted(switches):
        if switch.pauses and from_ns is None:
            from_ns = switch.wall_ns
        elif not switch.pauses and from_ns is not None:
            yield Span(from_ns, switch.wall_ns)
            from_ns = None
    if from_ns is not None:
        yield Span(from_ns, NO_END_NS)


def _lifetime(process: Process) -> Span:
    """Until its last record, if it is still running."""
    return Span(process.start_wall_ns, process.start_wall_ns + process.end_ns - process.start_ns)


def _has_ignored(process: Process, pauses: Pauses) -> bool:
    """A process that is born in a pause knows nothing of it if the control file has gone."""
    if control_error(process):
        return bool(pauses.within(_lifetime(process)).spans)
    at_birth = Span(process.start_wall_ns, process.start_wall_ns + 1)
    return bool(pauses.within(at_birth).spans) and not noted_switches(process)


def read_pauses(source: Source, processes: Sequence[Process]) -> Pauses:
    """`processes` are those of the source. A time counts if any of its recordings was paused."""
    folders = source.recordings() or (source.folder_of(source.path),)
    by_folder = []
    for folder in folders:
        own = [each for each in processes if len(folders) == 1 or folder.path in each.file.parents]
        switches = {*read_switches(folder), *(it for each in own for it in noted_switches(each))}
        by_folder.append((Pauses(tuple(_spans(switches))), own))
    if len(by_folder) == 1:
        ((pauses, _),) = by_folder
        is_partial = any(_has_ignored(process, pauses) for process in processes)
        return Pauses(pauses.spans, is_partial)
    return _joined(by_folder)


def _joined(recordings: Sequence[tuple[Pauses, Sequence[Process]]]) -> Pauses:
    """One recording's pause says nothing of the time after it ended, when another may have run."""
    spans: list[Span] = []
    lives = []
    for pauses, processes in recordings:
        if processes:
            is_running = any(each.state == "running" for each in processes)
            starts_ns, ends_ns = zip(*map(_lifetime, processes), strict=True)
            life = Span(min(starts_ns), NO_END_NS if is_running else max(ends_ns))
            lives.append((life, pauses.within(life), processes))
    for span in sorted(span for _, pauses, _ in lives for span in pauses.spans):
        if spans and span.from_ns <= spans[-1].to_ns:
            spans[-1] = Span(spans[-1].from_ns, max(spans[-1].to_ns, span.to_ns))
        else:
            spans.append(span)
    joined = Pauses(tuple(spans))
    is_partial = any(
        joined.within(life) != own or any(_has_ignored(each, own) for each in processes)
        for life, own, processes in lives
    )
    return Pauses(joined.spans, is_partial)
