"""Reads the header of a file of stack samples, and words the warnings that headers give rise to.

A plain report needs this much, so it does not load NumPy. docs/format.md describes the bytes.
"""

from __future__ import annotations

import contextlib
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from perfzone import _replay
from perfzone._base.text import counted, list_some
from perfzone.recording.boots import Boot
from perfzone.recording.folders import File, Folder
from perfzone.recording.names import decode

if TYPE_CHECKING:
    from perfzone.recording.directory import Source

# These are those of native/format/samples.h.
HEADER_BYTES = 4096
_VERSION = 1
_MAGIC = b"PZSTACKS"
_IDENTITY = struct.Struct("<8sI4xQQqq64s8x")
_STATUS = struct.Struct("<qQQQQIHH8x")
_NOTES_OFFSET = _IDENTITY.size + _STATUS.size
CHECKSUM_BYTES = 8

_ERRNO_MASK = 0xFFFF  # keeps the value from a damaged file within what strerror accepts
_LIVE_READ_ATTEMPTS = 10
_MAX_NAMED = 3

# Torn stacks earn a warning only above both of these.
_MIN_TORN = 100
_MIN_TORN_SHARE = 0.2

_Item = TypeVar("_Item")


class Status(NamedTuple):
    end_ns: int
    size: int  # that the file should have
    taken: int  # how many samples were taken, whether or not the file still has them
    torn: int
    lost: int
    failure: int
    is_closed: int
    has_reached_limit: int


@dataclass(frozen=True)
class Header:
    path: Path
    host: str
    pid: int
    pid_namespace: int  # 0 if it is not known
    start_ns: int
    start_wall_ns: int
    status: Status | None  # None if it is damaged
    notes: tuple[tuple[str, str], ...]
    is_live: bool  # Its sampler is still writing.
    is_damaged: bool  # The header is, or the file is shorter than that says.

    def note(self, key: str) -> str | None:
        return dict(self.notes).get(key)

    @property
    def boot(self) -> Boot:
        return Boot.of_file(self.path, self.host, self.note("boot"))


def is_intact(structure: bytes) -> bool:
    """Whether a structure ends with the checksum of its other words."""
    checksum = int.from_bytes(structure[-CHECKSUM_BYTES:], "little")
    return bool(structure) and _replay.checksum(structure[:-CHECKSUM_BYTES]) == checksum


def with_checksum(fields: bytes) -> bytes:
    return fields + _replay.checksum(fields).to_bytes(CHECKSUM_BYTES, "little")


def with_status(header: bytes, **changes: int) -> bytes:
    """A header with some fields of its Status changed, unless that part is damaged."""
    old = header[_IDENTITY.size : _NOTES_OFFSET]
    if not is_intact(old):
        return header
    new = _STATUS.pack(*Status(*_STATUS.unpack(old))._replace(**changes))[:-CHECKSUM_BYTES]
    return header[: _IDENTITY.size] + with_checksum(new) + header[_NOTES_OFFSET:]


def with_notes(header: bytes, keys: Sequence[str]) -> bytes:
    """A header with only the notes of those keys."""
    old = header[_NOTES_OFFSET:-CHECKSUM_BYTES]
    notes = (note + b"\0" for note in old.split(b"\0") if decode(note.partition(b"=")[0]) in keys)
    return header[:_NOTES_OFFSET] + with_checksum(
        b"".join(notes).ljust(len(old), b"\0")[: len(old)]
    )


def identity_in(header: bytes) -> bytes:
    """The part of a header that never changes."""
    return header[: _IDENTITY.size]


def open_samples(folder: Folder, path: Path) -> tuple[Header, File]:
    """Reads the header, and returns the file for the caller to close.

    Raises OSError, ValueError, or NotImplementedError for a newer format.
    """
    attempts_left = _LIVE_READ_ATTEMPTS
    while True:
        attempts_left -= 1
        file = folder.open(path)
        try:
            header, _ = read_header_of(file, path)
            # At its size limit, the sampler replaces the file.
            is_replaced = file.is_replaced()
        except BaseException:
            file.close()
            raise
        if not attempts_left or not is_replaced:
            return header, file
        file.close()


def read_header(folder: Folder, path: Path) -> Header:
    header, file = open_samples(folder, path)
    file.close()
    return header


def read_header_of(file: File, path: Path) -> tuple[Header, bytes]:
    """Also returns its bytes. The sampler rewrites them in place, so this may take a few tries."""
    for _ in range(_LIVE_READ_ATTEMPTS):
        # The writer closes the file before it lets go of the lock, so the lock is looked at first.
        is_locked = file.has_writer()
        data = file.read(0, HEADER_BYTES)
        if not data:
            raise ValueError("it is empty, as when the disk was full")
        data = data.ljust(HEADER_BYTES, b"\0")
        header = _parse_header(data, path, file.size(), is_locked)
        if not (header.is_live and header.is_damaged):
            break
    return header, data


def _parse_header(data: bytes, path: Path, file_size: int, is_locked: bool) -> Header:
    magic, version, pid, namespace, start_ns, start_wall_ns, host = _IDENTITY.unpack_from(data)
    if magic != _MAGIC:
        raise ValueError("it is not a file of stack samples")
    if version > _VERSION:
        raise NotImplementedError(
            f"it has format version {version}, and this perfzone reads up to version {_VERSION}; "
            "upgrade perfzone"
        )
    if not is_intact(data[: _IDENTITY.size]):
        raise ValueError("its header is damaged")

    status = None
    if is_intact(data[_IDENTITY.size : _NOTES_OFFSET]):
        status = Status(*_STATUS.unpack_from(data, _IDENTITY.size))
    has_notes = is_intact(data[_NOTES_OFFSET:])
    is_whole = status is not None and status.size <= file_size
    return Header(
        path=path,
        host=decode(host.partition(b"\0")[0]),
        pid=pid,
        pid_namespace=namespace,
        start_ns=start_ns,
        start_wall_ns=start_wall_ns,
        status=status,
        notes=_parse_notes(data[_NOTES_OFFSET:-CHECKSUM_BYTES]) if has_notes else (),
        is_live=is_locked and not (status and status.is_closed),
        is_damaged=not (has_notes and is_whole),
    )


def _parse_notes(text: bytes) -> tuple[tuple[str, str], ...]:
    pairs = (note.partition(b"=") for note in text.rstrip(b"\0").split(b"\0") if note)
    return tuple((decode(key), decode(value)) for key, _, value in pairs)


def copy_samples(folder: Folder, path: Path) -> Iterator[bytes]:
    """A file's bytes, in pieces. A live one is marked as closed, as nothing more will come."""
    try:
        header, file = open_samples(folder, path)
    except (ValueError, NotImplementedError):
        with contextlib.suppress(ValueError), folder.open(path) as file:
            yield from file.pieces(0, file.size())
        return
    with file:
        if not (header.is_live and header.status):
            yield from file.pieces(0, file.size())
            return
        header, data = read_header_of(file, path)
        yield with_status(data, is_closed=True)
        yield from file.pieces(HEADER_BYTES, header.status.size if header.status else file.size())


class Recorded(NamedTuple):
    """What a file of calls says of its process, as far as that serves to find its samples."""

    boot: Boot
    pid: int
    pid_namespace: str | None
    start_ns: int


def find_match(
    items: Sequence[_Item], header_of: Callable[[_Item], Header], process: Recorded
) -> _Item | None:
    """The samples of the process that recorded those calls, or None.

    One pid may have several files, after exec or when it is used again. Their times never overlap,
    so the right one is the first that was not over when the calls' file began.
    """

    def is_candidate(header: Header) -> bool:
        if (header.boot, header.pid) != (process.boot, process.pid):
            return False
        is_namespace_known = header.pid_namespace and process.pid_namespace
        if is_namespace_known and str(header.pid_namespace) != process.pid_namespace:
            return False
        return header.is_live or not header.status or header.status.end_ns > process.start_ns

    candidates = (item for item in items if is_candidate(header_of(item)))
    return min(candidates, key=lambda item: header_of(item).start_ns, default=None)


class Survey(NamedTuple):
    headers: list[Header]  # of the files to read, in the order in which they began
    warnings: list[str]


def survey(folder: Folder, paths: Sequence[Path], run: str | None) -> Survey:
    """Reads the headers. A copy is left out, and so is a file that is not of that run, if given."""
    headers: dict[tuple[object, ...], Header] = {}
    unreadable = []
    foreign = []
    for path in paths:
        try:
            header = read_header(folder, path)
        except (OSError, ValueError, NotImplementedError) as error:
            unreadable.append(describe_unreadable(path, error))
            continue
        if run is not None and header.note("run") not in (None, run):
            foreign.append(path.name)
            continue
        process = header.host, header.pid, header.start_ns, header.start_wall_ns
        headers[process] = max(headers.get(process, header), header, key=_completeness)

    warnings = _first_few(unreadable)
    if foreign:
        warnings.append(
            f"the stack samples in {list_some(foreign, _MAX_NAMED)} are of another run, and are "
            "left out"
        )
    in_order = sorted(headers.values(), key=lambda header: header.start_wall_ns)
    return Survey(in_order, [*warnings, *_describe(in_order)])


def _completeness(header: Header) -> tuple[bool, int]:
    return not header.is_damaged, header.status.end_ns if header.status else 0


def has_stacks(source: Source) -> bool:
    """Whether any stack samples were taken."""
    flush_own_samples()
    headers = source.survey_samples().headers
    return any(not header.status or header.status.taken for header in headers)


def flush_own_samples() -> None:
    """If this very process is being sampled, has its file brought up to date."""
    if enrolment := sys.modules.get("_perfzone_stacks"):
        enrolment.flush()


def _first_few(warnings: list[str]) -> list[str]:
    if len(warnings) <= _MAX_NAMED + 1:
        return warnings
    more = len(warnings) - _MAX_NAMED
    return [*warnings[:_MAX_NAMED], f"{more:,} more files of stack samples have such trouble"]


def describe_unreadable(path: Path, error: Exception) -> str:
    cause = getattr(error, "strerror", error)
    return f"cannot read {path}: {cause}; its stack samples are left out"


def describe_damage(path: Path) -> str:
    return f"{path} is damaged or cut short; the stack samples in that part are left out"


def _describe(headers: Sequence[Header]) -> Iterator[str]:
    """Each kind of trouble gets one line, however many processes have it."""
    sentences = (
        text
        for header in headers
        for key, text in header.notes
        if text and (key == "refusal" or key.startswith("warning"))
    )
    yield from _first_few(list(dict.fromkeys(sentences)))
    yield from _first_few([describe_damage(each.path) for each in headers if each.is_damaged])

    known = [(each, each.status) for each in headers if each.status]
    if cut := [each for each, status in known if not (status.is_closed or each.is_live)]:
        yield f"the stack sampler died while it watched {_who(cut)}, so later samples are missing"
    if full := [each for each, status in known if status.has_reached_limit]:
        yield (
            f"the stack samples of {_who(full)} reached their share of --max-size, so only the "
            "newest and those of the slowest calls are left"
        )
    yield from _describe_losses([(each, status) for each, status in known if status.lost])
    yield from _describe_torn([status for _, status in known])


def _describe_losses(losers: Sequence[tuple[Header, Status]]) -> Iterator[str]:
    if not losers:
        return
    lost = counted(sum(status.lost for _, status in losers), "stack sample")
    who = _who([header for header, _ in losers])
    if failure := max(status.failure for _, status in losers):
        yield f"{lost} of {who} could not be written ({os.strerror(failure & _ERRNO_MASK)})"
    else:
        yield f"{lost} of {who} could not be kept; a larger --max-size or a lower --stacks may help"


def _describe_torn(statuses: Sequence[Status]) -> Iterator[str]:
    torn = sum(status.torn for status in statuses)
    read = torn + sum(status.taken for status in statuses)
    if torn >= _MIN_TORN and torn > _MIN_TORN_SHARE * read:
        yield (
            f"{torn / read:.0%} of the stack samples were dropped because the stack changed as it "
            "was read, so code that makes many short calls has too few"
        )


def _who(headers: Sequence[Header]) -> str:
    if len(headers) == 1:
        return f"process {headers[0].pid}"
    return counted(len(headers), "process")
