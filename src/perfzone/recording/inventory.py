"""Checks a recording's files against what it says of itself: is it whole, and is it one run?"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.text import counted, list_some
from perfzone.recording.boots import Boot
from perfzone.recording.folders import Folder
from perfzone.recording.names import decode
from perfzone.recording.roster import MANIFEST, Roster
from perfzone.recording.stack_files import Recorded

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

DEFINE_PROPERTY = 131  # This number is that of native/format/format.h.
_MAX_NAMED = 3


class Identity(NamedTuple):
    """Which process a file is of, whatever the file is called now."""

    process: tuple[object, ...]  # the same only in copies of one file
    run: str | None
    listed_as: str | None  # its name in the roster, if it added itself to that
    is_intact: bool
    is_closed: bool
    recorded: Recorded

    @staticmethod
    def of(file: Path, raw: RawProcess) -> Identity:
        properties = {}
        for kind, _, _, text in raw["definitions"]:
            if kind == DEFINE_PROPERTY:
                key, _, value = decode(text).partition("=")
                properties[key] = value
        place = properties.get("host"), properties.get("rank"), raw["pid"]
        return Identity(
            process=(*place, raw["start_ns"], raw["start_wall_ns"]),
            run=properties.get("run"),
            listed_as=properties.get("listed"),
            is_intact=not raw["damaged"],
            is_closed=raw["closed"],
            recorded=Recorded(
                Boot.of_file(file, properties.get("host", ""), properties.get("boot")),
                raw["pid"],
                properties.get("pid-namespace"),
                raw["start_ns"],
            ),
        )


# The files of a directory. The identity is None for one that cannot be read.
Found = Mapping[Path, Identity | None]


def find_copies(found: Found) -> dict[Path, Path]:
    """Each file that repeats another, with that other, which is the most complete of them."""
    known = [(file, each) for file, each in found.items() if each and each.run is not None]

    def preference(pair: tuple[Path, Identity]) -> tuple[bool, ...]:
        file, identity = pair
        return identity.is_intact, identity.is_closed, identity.listed_as == file.name

    originals: dict[tuple[object, ...], Path] = {}
    copies = {}
    for file, identity in sorted(known, key=preference, reverse=True):
        original = originals.setdefault(identity.process, file)
        if original != file:
            copies[file] = original
    return copies


def describe_copies(copies: Mapping[Path, Path]) -> Iterator[str]:
    if copies:
        pairs = [f"{copy.name} repeats {original.name}" for copy, original in copies.items()]
        yield (
            f"the recording has a process's file twice ({_some(pairs)}); each process is counted "
            "once, but remove the copy"
        )


def find_copied_folders(folders: Iterable[Folder]) -> tuple[list[Folder], dict[Path, Path]]:
    """The folders to read, and for each of the others the one of which it is a copy.

    The original is the one with most processes, and among equals a directory, which may be newer.
    """
    marks = {folder: folder.marks() for folder in folders}
    owners: dict[str, Folder] = {}
    copies = {}
    for folder in sorted(marks, key=lambda each: (-len(marks[each]), each.path.is_file())):
        if shared := marks[folder] & owners.keys():
            copies[folder.path] = owners[min(shared)].path
        else:
            owners |= dict.fromkeys(marks[folder], folder)
    return [folder for folder in marks if folder.path not in copies], copies


def describe_copied_folders(copies: Mapping[Path, Path]) -> Iterator[str]:
    if copies:
        pairs = [f"{copy} is a copy of {original}" for copy, original in copies.items()]
        yield f"{_some(pairs)}; the calls are counted once, and only from the latter"


def describe_manifest(
    manifest: Mapping[str, str] | None, found: Found, has_files: bool
) -> Iterator[str]:
    if not manifest:
        # A recording of the first release needs no manifest, and a new one's is empty at first.
        is_bare = manifest is None and not has_files
        if is_bare or any(each and each.listed_as for each in found.values()):
            yield f"the recording's {MANIFEST} is missing or empty; copy the whole directory"
    elif "remade" in manifest:
        yield (
            "the recording's directory was removed during the run and then made again, so all that "
            "was recorded before is lost"
        )


def describe_missing(roster: Roster, found: Found) -> Iterator[str]:
    """`roster` must have been read before the files were found, as a live one grows."""
    present = {(each and each.listed_as) or file.name for file, each in found.items()}
    missing = {name: local for name, local in roster.files.items() if name not in present}
    if lost := [name for name, local in missing.items() if not local]:
        yield (
            f"the recording lacks the calls of {counted(len(lost), 'process')} whose file is "
            f"missing: {_some(lost)}"
        )
    if unmoved := [f"{local}/{name}" for name, local in missing.items() if local]:
        yield (
            f"the recording lacks the calls of {counted(len(unmoved), 'process')} whose file has "
            f"not come from --local-dir; if the process has ended, look on its host for "
            f"{_some(unmoved)}"
        )

    failures = [
        f"process {pid} on {host} ({os.strerror(errno)})"
        for pid, errno, host in sorted(roster.failures)
    ]
    if failures:
        yield f"the recording lacks the calls of {_some(failures)}, which could not record"
    if roster.has_unnamed_failure:
        yield (
            "the recording lacks the calls of a process that could write nothing to it, as when "
            "the disk is full or a limit on files has been reached"
        )
    for path in roster.unreadable:
        yield f"{path} is damaged or unreadable, so a missing process might not be noticed"


def run_of(manifest: Mapping[str, str] | None) -> str | None:
    """The run that the files should be of. A copy of a window has an id of its own instead."""
    if not manifest or "window" in manifest:
        return None
    return manifest.get("run")


def describe_strangers(
    roster: Roster, manifest: Mapping[str, str] | None, found: Found
) -> Iterator[str]:
    """`roster` must have been read after the files were, for the same reason."""
    known = {file: each for file, each in found.items() if each}
    runs = {each.run for each in known.values() if each.run is not None}
    if (run := run_of(manifest)) is not None:
        runs.add(run)
    if len(runs) > 1:
        yield (
            f"the directory mixes the files of {len(runs)} runs ({_some(sorted(runs))}); give each "
            "run a directory of its own"
        )
        return
    unlisted = [
        file.name
        for file, each in known.items()
        if each.listed_as and each.listed_as not in roster.files
    ]
    if unlisted:
        yield (
            f"the recording's list of processes lacks {_some(unlisted)}: either two runs were put "
            "in one directory, or only part of it was copied"
        )


def _some(items: Sequence[str]) -> str:
    return list_some(list(items), _MAX_NAMED)
