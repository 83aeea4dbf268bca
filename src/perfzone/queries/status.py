"""Whether a recording is paused, and how each of its running processes stands to that."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from perfzone import _replay
from perfzone._base.text import counted
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.folders import Folder
from perfzone.recording.pauses import Switch, control_error, noted_switches, read_switches
from perfzone.recording.process import Process, describe
from perfzone.recording.roster import CONTROL, MACHINE_SUFFIX, SAMPLES_SUFFIX, SUFFIX, read_roster

# An idle process has begun no call since the switch, and will obey it before its next.
State = Literal["recording", "paused", "idle", "unreachable"]


class ProcessStatus(NamedTuple):
    process: Process
    state: State
    reason: str | None = None  # why it is unreachable


class Status(NamedTuple):
    latest: Switch | None
    has_control_file: bool
    processes: tuple[ProcessStatus, ...]  # those that are running
    unseen: int  # how many more have a file that is still in their --local-dir
    warnings: tuple[str, ...]
    is_running: bool  # whether the program is, even if none of its processes has joined

    @property
    def is_paused(self) -> bool:
        return self.latest is not None and self.latest.pauses

    @property
    def is_on_shared_disk(self) -> bool:
        return bool(self.unseen) or any(each.process.buffered for each in self.processes)


def read_status(directory: Path) -> Status:
    """This reads only the live files, however much else the directory holds. Raises OSError."""
    folder = Folder(directory)
    processes = sorted(_running(folder), key=lambda process: process.start_wall_ns)
    logged = read_switches(folder)
    noted = sorted(switch for process in processes for switch in noted_switches(process))
    latest = next(reversed(logged or noted), None)
    statuses = tuple(_status_of(process, latest if logged else None) for process in processes)
    present = {file.name for file in folder.files()}
    listed = read_roster(folder).files
    return Status(
        latest=latest,
        has_control_file=CONTROL in present,
        processes=statuses,
        unseen=sum(1 for name, local in listed.items() if local and name not in present),
        warnings=tuple(_warnings(statuses, is_log_lost=bool(noted) and not logged)),
        is_running=bool(processes) or is_watched(folder),
    )


def has_running_process(directory: Path) -> bool:
    try:
        return any(_live_files(Folder(directory)))
    except OSError:
        return False


def is_watched(folder: Folder) -> bool:
    """Whether a sampler or a launcher is writing there, as they do from a program's start.

    A process itself has no file until its first zone.
    """
    try:
        return any(any(_live_files(folder, each)) for each in (SAMPLES_SUFFIX, MACHINE_SUFFIX))
    except OSError:
        return False


def _live_files(folder: Folder, suffix: str = SUFFIX) -> Iterator[Path]:
    for file in folder.with_suffix(suffix):
        try:
            with folder.open(file) as opened:
                is_live = opened.has_writer()
        except (OSError, ValueError):
            continue
        if is_live:
            yield file


def _running(folder: Folder) -> Iterator[Process]:
    source = Source(folder.path, folders=(folder,))
    for file in _live_files(folder):
        try:
            raw, _ = _replay.describe(source.reading(file, ignore_progress))
        except (OSError, ValueError, NotImplementedError):
            continue  # It may have ended and been compacted just now.
        yield describe(file, raw)


def _status_of(process: Process, wanted: Switch | None) -> ProcessStatus:
    if error := control_error(process):
        return ProcessStatus(process, "unreachable", os.strerror(error))
    noted = noted_switches(process)
    is_paused = bool(noted) and noted[-1].pauses
    if wanted and wanted.pauses != is_paused:
        return ProcessStatus(process, "idle")
    return ProcessStatus(process, "paused" if is_paused else "recording")


def _warnings(statuses: Sequence[ProcessStatus], is_log_lost: bool) -> Iterator[str]:
    if is_log_lost:
        yield (
            f"{CONTROL} has been removed or emptied, so each process stays as it is and new ones "
            "record; `start` or `stop` brings them together again"
        )
    if reasons := [each.reason for each in statuses if each.reason]:
        yield (
            f"{counted(len(reasons), 'process')} cannot read {CONTROL} ({reasons[0]}), and so "
            "will not be switched; let every user of the run read it and search its directory"
        )
