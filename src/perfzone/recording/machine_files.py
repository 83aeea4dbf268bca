"""The file of the machine's notes, in which each line is a checksum and a record in JSON."""

from __future__ import annotations

import contextlib
import functools
import json
import signal
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from perfzone._base.units import MILLISECOND_NS
from perfzone.recording.boots import Boot
from perfzone.recording.machine import (
    NO_LIMIT,
    BusyProcess,
    BusyThread,
    EndedProcess,
    Machine,
    OomKill,
    Period,
)

if TYPE_CHECKING:
    from perfzone.recording.directory import Source

VERSION = 1
_FILES_REMEMBERED = 2  # One command may read a recording several times.


class Start(NamedTuple):
    """A launcher has begun to take notes."""

    version: int
    host: str
    cpu_count: int
    allowed_cpus: list[int]
    memory_bytes: int | None
    pressure_scope: Any
    missing: Mapping[str, str]
    boot_id: str | None = None


class Launcher(NamedTuple):
    """These notes apply to a launcher's program, though another launcher may be taking them."""

    pid: int
    rank: int | None
    at_ns: int


class Exit(NamedTuple):
    """How a launcher's program ended."""

    pid: int
    status: int  # or minus the signal
    resident_bytes: int  # the peak of it or of a descendant, or 0 if the launcher's was higher
    at_ns: int


class Stop(NamedTuple):
    """The launcher has taken its last note."""

    has_failed: bool


Record = Start | Launcher | Exit | Period | OomKill | Stop
_KINDS: dict[str, type[Record]] = {
    "start": Start,
    "launcher": Launcher,
    "exit": Exit,
    "period": Period,
    "oom": OomKill,
    "stop": Stop,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def encode(record: Record) -> bytes:
    """The line begins with a newline, which parts it from one that a full disk has cut short."""
    fields = _packed(record) if isinstance(record, Period) else record
    text = _to_json([_NAMES[type(record)], *fields]).encode()
    return b"\n%08x %s" % (zlib.crc32(text), text)


def decode(line: bytes) -> Record | None:
    """None if the line is damaged, or is of a kind that a later release has added."""
    checksum, _, text = line.strip().partition(b" ")
    if checksum != b"%08x" % zlib.crc32(text):
        return None
    try:
        name, *fields = json.loads(text)
        record = _made(_KINDS[name], fields)
        if isinstance(record, Period):
            return _unpacked(record)
        if isinstance(record, OomKill):
            ended = tuple(_made(EndedProcess, each) for each in record.ended)
            return record._replace(ended=ended, newborn=tuple(record.newborn))
    except (ValueError, TypeError, KeyError):
        return None
    return record  # type: ignore[no-any-return]


def _made(kind: Any, fields: Sequence[Any]) -> Any:
    """A later release may have added fields at the end."""
    return kind(*fields[: len(kind._fields)])


def _packed(period: Period) -> Period:
    """JSON has no infinity, so a limit of 0 stands for none. Times by CPU go in milliseconds."""

    def in_ms(by_cpu: Mapping[int, int] | None) -> dict[int, int] | None:
        return None if by_cpu is None else {cpu: ns // MILLISECOND_NS for cpu, ns in by_cpu.items()}

    def finite(limit: float | None) -> float | None:
        return 0 if limit == NO_LIMIT else limit

    return period._replace(
        cpu_limit=finite(period.cpu_limit),
        memory_limit_bytes=finite(period.memory_limit_bytes),
        busy_ns=in_ms(period.busy_ns),
        stolen_ns=in_ms(period.stolen_ns),
    )


def _unpacked(period: Period) -> Period:
    def in_ns(by_cpu: Mapping[Any, int] | None) -> dict[int, int] | None:
        if by_cpu is None:
            return None
        return {int(cpu): ms * MILLISECOND_NS for cpu, ms in by_cpu.items()}

    processes = None
    if period.processes is not None:
        processes = tuple(_busy_process(fields) for fields in period.processes)
    return period._replace(
        cpu_limit=NO_LIMIT if period.cpu_limit == 0 else period.cpu_limit,
        memory_limit_bytes=NO_LIMIT
        if period.memory_limit_bytes == 0
        else period.memory_limit_bytes,
        busy_ns=in_ns(period.busy_ns),
        stolen_ns=in_ns(period.stolen_ns),
        processes=processes,
    )


def _busy_process(fields: Sequence[Any]) -> BusyProcess:
    process: BusyProcess = _made(BusyProcess, fields)
    threads = tuple(_made(BusyThread, each) for each in process.threads)
    return process._replace(cpus=tuple(process.cpus), threads=threads)


def read_machines(source: Source) -> tuple[Machine, ...]:
    """The notes of each host that has any. A file that is damaged gives what is whole of it."""
    found = []
    for path in source.machine_files():
        with contextlib.suppress(OSError, ValueError), source.folder_of(path).open(path) as file:
            # The launcher writes its last line before it lets go of the lock.
            is_live = file.has_writer()
            machine, launchers = _parse(path, file.read_all(), is_live)
            if machine:
                found.append((machine, launchers))
    # A rank whose program went to control groups of its own is in two files. The later one holds.
    joined = sorted(
        (each.at_ns, each.rank, place)
        for place, (_, launchers) in enumerate(found)
        for each in launchers
        if each.rank is not None
    )
    places = {rank: place for _, rank, place in joined}
    return tuple(
        replace(machine, ranks=frozenset(rank for rank in places if places[rank] == place))
        for place, (machine, _) in enumerate(found)
    )


@functools.lru_cache(_FILES_REMEMBERED)
def _parse(path: Path, text: bytes, is_live: bool) -> tuple[Machine | None, list[Launcher]]:
    records = [record for record in map(decode, text.split(b"\n")) if record is not None]
    starts = [each for each in records if isinstance(each, Start)]
    if not starts or starts[0].version > VERSION:
        return None, []
    last = [each for each in records if isinstance(each, Start | Stop)][-1]
    state: Any = "running" if is_live else "ended"
    if isinstance(last, Stop):
        state = "failed" if last.has_failed else "closed"
    exits = {each.pid: each for each in records if isinstance(each, Exit)}
    machine = Machine(
        boot=Boot.of_file(path, starts[0].host, starts[0].boot_id),
        periods=tuple(each for each in records if isinstance(each, Period)),
        cpu_count=starts[0].cpu_count,
        allowed_cpus=frozenset(cpu for start in starts for cpu in start.allowed_cpus),
        memory_bytes=starts[0].memory_bytes,
        pressure_scope=starts[-1].pressure_scope,
        missing=starts[-1].missing,
        oom_kills=tuple(_with_exits(each, exits) for each in records if isinstance(each, OomKill)),
        state=state,
    )
    return machine, [each for each in records if isinstance(each, Launcher)]


def _with_exits(kill: OomKill, exits: Mapping[int, Exit]) -> OomKill:
    """Add what each launcher learnt as it reaped its program."""
    seen = {process.pid for process in kill.ended}
    unseen = [
        EndedProcess(each.pid, "", 0, None)
        for each in exits.values()
        if each.pid not in seen and kill.start_ns <= each.at_ns <= kill.end_ns
    ]
    ended = []
    for process in (*kill.ended, *unseen):
        if known := exits.get(process.pid):
            process = process._replace(was_killed=known.status == -signal.SIGKILL)
            # The peak of one that lived on is likely to be that of a worker which did not.
            if process.was_killed:
                resident_bytes = max(process.resident_bytes, known.resident_bytes)
                process = process._replace(resident_bytes=resident_bytes, has_exact_peak=True)
        ended.append(process)
    return kill._replace(ended=tuple(ended))
