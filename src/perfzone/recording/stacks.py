"""The stack samples of a recording's processes."""

from __future__ import annotations

import collections
import functools
import math
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfzone.recording.boots import Boot
from perfzone.recording.directory import WHOLE_RECORDING, Remark, Source
from perfzone.recording.names import decode
from perfzone.recording.process import Process
from perfzone.recording.sample_chunks import (
    LAST_NS,
    Records,
    Window,
    in_order,
    join_records,
    put_aside,
    windows,
)
from perfzone.recording.sample_runs import find_pieces
from perfzone.recording.source_files import is_unchanged, read_source
from perfzone.recording.spool import Spool
from perfzone.recording.stack_files import (
    Header,
    Recorded,
    describe_damage,
    describe_unreadable,
    find_match,
    flush_own_samples,
    open_samples,
)
from perfzone.recording.stack_sections import (
    EVERY_THREAD,
    SAMPLE,
    SPAN,
    Contents,
    Text,
    read_sections,
)
from perfzone.recording.symbols import function_names, is_evaluation_loop

# What a sample was waiting for, by `enum pz_waiting`. None is running.
WAITS = (
    None,
    "gil",
    "lock",
    "sleep",
    "socket",
    "pipe",
    "file",
    "child",
    "poll",
    "cpu",
    "await",
    "blocked",
)

_MAX_DEPTH = 4096  # A deeper stack loses its outermost frames.
_MAX_REMEMBERED_DEPTH = 256  # of a caller's stack, as the memory grows with the square of this
_STATE_FIELDS = "stack", "waiting", "on", "holder_tid", "holder_stack"


class Frame(NamedTuple):
    """A native frame's file is its library, and its function is empty if it has no symbol."""

    file: str
    line: int | None
    function: str
    is_native: bool = False


# This is the whole stack of a holder that was collecting garbage. No file has a stack of that id.
COLLECTION = Frame("", None, "gc")
COLLECTION_STACK = 2**32 - 1


class Holder(NamedTuple):
    """The thread that held the GIL, the lock or the event loop, and where it was."""

    thread: str
    stack: tuple[Frame, ...]

    @property
    def is_collecting(self) -> bool:
        return self.stack == (COLLECTION,)


class State(NamedTuple):
    """What a sample saw. It holds no ids, so those of different processes can be compared."""

    stack: tuple[Frame, ...]  # outermost first
    waiting: str | None = None
    on: str | None = None
    holder: Holder | None = None


class Stacks:
    """The samples of one process. Times are on that process's own clock."""

    def __init__(
        self,
        header: Header,
        contents: Contents,
        window: tuple[int, int],
        spool: Spool | None = None,
    ) -> None:
        """Its frames wait in `spool` while they are not in use."""
        self.header = header
        self.path = header.path
        self.host = header.host
        self.boot = header.boot
        self.pid = header.pid
        self.start_ns = header.start_ns
        self.start_wall_ns = header.start_wall_ns
        self.is_live = header.is_live
        self.torn = header.status.torn if header.status else None
        self.refusal = header.note("refusal")
        self.native_note = header.note("native")  # why native frames are missing, or only leaves
        self.rate = _parse_rate(header.note("rate"))  # as it was asked for, in samples a second
        self.command = _command_in(header)

        self.has_coroutines = contents.has_coroutines

        self._window = window
        self._chunks = [
            each
            for each in contents.chunks
            if each.from_ns <= window[1] and each.to_ns >= window[0]
        ]
        self._watched = _watched_within(contents.watched, window)
        ends_ns = [header.status.end_ns] if header.status else self._watched["to_ns"].tolist()
        self.end_ns: int = max([self.start_ns, *ends_ns])

        self._strings = contents.strings
        self._load_frames = put_aside(contents.stacks, spool or Spool())
        self._thread_names = _distinct_names(
            {tid: self.string(name) for tid, name in contents.thread_names.items()}
        )
        self._known_sources: dict[str, list[str] | None] = {}
        self.forget()

    def forget(self) -> None:
        """Frees what has been worked out for its stacks, for one who goes on to other processes."""
        vars(self).pop("_frames", None)
        self._known_frames: dict[int, tuple[int, Frame]] = {}
        self._known_stacks: dict[int, tuple[Frame, ...]] = {0: (), COLLECTION_STACK: (COLLECTION,)}
        self._known_symbols: dict[Text, dict[int, str]] = {}

    @functools.cached_property
    def _frames(self) -> Records:
        return self._load_frames()

    # ---- The samples. Each is a pz_sample_record, whose ids are for `string` and `stack`. ----

    def windows(self, from_ns: ArrayLike = 0, to_ns: ArrayLike = LAST_NS) -> Iterator[Window]:
        """Those that overlap any of some spans of time, so many at a time."""
        starts_ns, ends_ns = (np.array(each, np.int64, ndmin=1) for each in (from_ns, to_ns))
        order = np.argsort(starts_ns)
        starts_ns = starts_ns[order]
        # This is how far the first so many spans reach.
        reach_ns = np.append(-1, np.maximum.accumulate(ends_ns[order]))

        def overlaps(first_ns: Any, last_ns: Any) -> Any:
            return reach_ns[np.searchsorted(starts_ns, last_ns, "right")] >= first_ns

        def select(samples: Records) -> Records:
            # A run is taken to have a nanosecond between its samples, even if its span is 0.
            last_ns = samples["from_ns"] + samples["span_ns"] + samples["count"]
            return _within(samples[overlaps(samples["from_ns"], last_ns)], self._window)

        chunks = [each for each in self._chunks if overlaps(each.from_ns, each.to_ns)]
        return windows(chunks, SAMPLE, select)

    def batches(self) -> Iterator[Records]:
        """All of them, in order of time. No batch is empty."""
        return filter(len, (window.beginning() for window in self.windows()))

    @property
    def has_samples(self) -> bool:
        return any(len(_within(chunk.load(), self._window)) for chunk in self._chunks)

    @functools.cached_property
    def samples(self) -> Records:
        """All of them at once, in order of time, for one who has read only a short time's."""
        return join_records(list(self.batches()), SAMPLE)

    # ---- What they mean ----

    def string(self, number: int) -> str:
        return decode(self._strings[number].data)

    @property
    def tids(self) -> list[int]:
        return list(self._thread_names)

    def thread_name(self, tid: int) -> str:
        return self._thread_names.get(int(tid)) or str(tid)

    def stack(self, number: int) -> tuple[Frame, ...]:
        """The frames, outermost first."""
        number = outer = int(number)
        unknown: list[tuple[int, Frame]] = []
        while outer not in self._known_stacks and len(unknown) < _MAX_DEPTH:
            caller, frame = self._caller_and_frame(outer)
            unknown.append((outer, frame))
            outer = caller
        if unknown:
            frames = list(self._known_stacks.get(outer, ()))
            for inner, frame in reversed(unknown):
                if _is_shown(frame):
                    frames.append(frame)
                if outer in self._known_stacks and len(frames) <= _MAX_REMEMBERED_DEPTH:
                    self._known_stacks[inner] = tuple(frames)
            self._known_stacks[number] = tuple(frames[-_MAX_DEPTH:])
        return self._known_stacks[number]

    def state(self, sample: np.void) -> State:
        return self._state([int(sample[name]) for name in _STATE_FIELDS], {})

    def states(
        self, samples: Records, thread_names: Mapping[int, str] | None = None
    ) -> tuple[list[State], NDArray[np.intp]]:
        """The distinct states of those samples, and each sample's index among them.

        A holder goes by its name in `thread_names`, if it has one there.
        """
        # Sorting one column of integers after another is much quicker than sorting records.
        kinds = np.zeros(len(samples), np.int64)
        for name in _STATE_FIELDS:
            _, examples, kinds = np.unique(
                kinds << 32 | samples[name], return_index=True, return_inverse=True
            )
        numbers: dict[State, int] = {}
        fields = zip(*(samples[name][examples].tolist() for name in _STATE_FIELDS), strict=True)
        states = (self._state(each, thread_names or {}) for each in fields)
        indices = [numbers.setdefault(state, len(numbers)) for state in states]
        return list(numbers), np.array(indices, np.intp)[kinds]

    def is_watched(self, tid: ArrayLike, from_ns: ArrayLike, to_ns: ArrayLike) -> NDArray[np.bool_]:
        """For each span of a thread, whether the sampler covered it and its samples are kept."""
        columns = (np.asarray(column, np.int64) for column in (tid, from_ns, to_ns))
        tids, starts_ns, ends_ns = np.broadcast_arrays(*columns)
        owners = self._watched["tid"]
        is_shared = owners == EVERY_THREAD
        is_watched = np.asarray(_contains(self._watched[is_shared], starts_ns, ends_ns))
        for owner in np.intersect1d(owners[~is_shared], tids):
            is_own = tids == owner
            spans = self._watched[is_shared | (owners == owner)]
            is_watched[is_own] = _contains(spans, starts_ns[is_own], ends_ns[is_own])
        return is_watched

    def has_served(self, address: str) -> bool:
        """Whether it was seen to wait for a client of that address, or of its port on any."""
        port = address.rpartition(":")[2]
        names = {
            f"a {client} of {served}".encode()
            for client in ("client", "new client")
            for served in (address, f"0.0.0.0:{port}", f"[::]:{port}")
        }
        return any(text.data in names for text in self._strings)

    def source_lines(self, file: str) -> list[str] | None:
        """A source file's lines, or None if it is gone or has changed since it was sampled."""
        if file not in self._known_sources:
            texts = (each for each in reversed(self._strings) if each.stamp)
            text = next((each for each in texts if decode(each.data) == file), None)
            lines = read_source(text.data, text.stamp) if text and text.stamp else None
            self._known_sources[file] = lines
        return self._known_sources[file]

    def source_line(self, frame: Frame) -> str | None:
        """The text of a frame's line, with its indentation, or None as for `source_lines`."""
        if frame.is_native or frame.line is None:
            return None
        lines = self.source_lines(frame.file) or []
        return lines[frame.line - 1] if 0 < frame.line <= len(lines) else None

    def _state(self, fields: Sequence[int], thread_names: Mapping[int, str]) -> State:
        stack, waiting, on, tid, holder_stack = fields
        holder_name = thread_names.get(tid) or self.thread_name(tid)
        return State(
            stack=self.stack(stack),
            waiting=WAITS[min(waiting, len(WAITS) - 1)],  # A newer kind of wait is "blocked".
            on=self.string(on) or None,
            holder=Holder(holder_name, self.stack(holder_stack)) if tid else None,
        )

    def _caller_and_frame(self, number: int) -> tuple[int, Frame]:
        if number not in self._known_frames:
            caller, function, file, line, offset = self._frames[number].item()
            name = self.string(function) if function else self._symbol(file, offset)
            is_native = not function or bool(offset)
            frame = Frame(self.string(file), line or None, name, is_native)
            self._known_frames[number] = caller, frame
        return self._known_frames[number]

    def _symbol(self, library: int, offset: int) -> str:
        """A library's symbols are all looked up at once, and only if it has not changed."""
        text = self._strings[library]
        if not text.stamp:
            return ""
        names = self._known_symbols.setdefault(text, {})
        if offset not in names:
            is_in_library = (self._frames["file"] == library) & (self._frames["function"] == 0)
            offsets = np.unique(self._frames["offset"][is_in_library]).tolist()
            names.update(dict.fromkeys(offsets, ""))
            if is_unchanged(text.data, text.stamp):
                names.update(
                    zip(offsets, function_names(os.fsdecode(text.data), offsets), strict=True)
                )
        return names[offset]


def _is_shown(frame: Frame) -> bool:
    """The interpreter's own loop says nothing that the Python frame above it does not."""
    return not (frame.is_native and is_evaluation_loop(frame.function))


def _distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """Threads that have not been named all have their process's name, so those get their tids."""
    uses = collections.Counter(names.values())
    return {tid: name if uses[name] == 1 else f"{name} {tid}" for tid, name in names.items()}


def _parse_rate(text: str | None) -> float | None:
    try:
        rate = float(text or "")
    except ValueError:
        return None
    return rate if 0 < rate < math.inf else None


def _command_in(header: Header) -> tuple[str, ...]:
    return tuple(text for key, text in header.notes if key == "argument")


def _within(samples: Records, window: tuple[int, int]) -> Records:
    if window == WHOLE_RECORDING:
        return samples
    from_ns, to_ns = (np.int64(min(time_ns, LAST_NS)) for time_ns in window)
    starts_ns = samples["from_ns"]
    samples = in_order(samples[(starts_ns <= to_ns) & (starts_ns + samples["span_ns"] >= from_ns)])
    # Each run has a key of its own, and a span with that key which is the window.
    keys = np.arange(len(samples))
    spans = np.full(len(samples), from_ns), np.full(len(samples), to_ns + 1)
    return find_pieces(samples, keys, keys, *spans).samples


def _watched_within(spans: Sequence[tuple[int, int, int]], window: tuple[int, int]) -> Records:
    """The spans, cut to the window and sorted."""
    watched = np.array(spans, SPAN)
    watched["from_ns"] = np.maximum(watched["from_ns"], min(window[0], LAST_NS))
    watched["to_ns"] = np.minimum(watched["to_ns"], min(window[1], LAST_NS))
    return in_order(watched[watched["from_ns"] < watched["to_ns"]])


def _contains(spans: Records, from_ns: NDArray[Any], to_ns: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether the union of the sorted spans contains each other span."""
    if not len(spans):
        return np.zeros(from_ns.shape, bool)
    reach_ns = np.maximum.accumulate(spans["to_ns"])
    has_gap_after = np.append(spans["from_ns"][1:] > reach_ns[:-1], True)
    starts_ns = spans["from_ns"][np.append(True, has_gap_after[:-1])]
    at = np.searchsorted(starts_ns, from_ns, "right") - 1
    is_inside: NDArray[np.bool_] = (at >= 0) & (to_ns <= reach_ns[has_gap_after][at])
    return is_inside


def source_line_in(stacks: Sequence[Stacks], frame: Frame) -> str | None:
    """The text of a frame's line, or None if its file is gone, has changed or was never sampled."""
    lines = (each.source_line(frame) for each in stacks)
    return next((line for line in lines if line is not None), None)


def read_stacks(
    source: Source, only: Container[tuple[str, int]] | None = None, last_ns: int | None = None
) -> tuple[list[Stacks], list[str]]:
    """Each process's samples, in the order in which they began, and warnings of damage.

    `only` has the host and pid of each process to read. With `last_ns`, each file is read only from
    about that long before its end. What the files' headers show, such as a refusal or a sampler
    that died, is among the warnings of `read_each`, and is not repeated here.
    """
    flush_own_samples()
    stacks, warnings = [], []
    spool = Spool()
    texts: dict[Text, Text] = {}  # Processes mostly have the same, and so share them.
    for surveyed in source.survey_samples().headers:
        if only is not None and (surveyed.host, surveyed.pid) not in only:
            continue
        try:
            header, file = open_samples(source.folder_of(surveyed.path), surveyed.path)
            with file:
                is_finished = bool(header.status and header.status.is_closed)
                contents = read_sections(file, is_finished, last_ns, spool)
        except (OSError, ValueError, NotImplementedError) as error:
            warnings.append(describe_unreadable(surveyed.path, error))
            continue
        contents.strings = [texts.setdefault(text, text) for text in contents.strings]
        stacks.append(Stacks(header, contents, _window_of(source, header.boot), spool))
        if contents.is_damaged and not header.is_damaged:
            warnings.append(describe_damage(header.path))
    return stacks, [Remark(warning) for warning in warnings]


def _window_of(source: Source, boot: Boot) -> tuple[int, int]:
    """Times alone cut the samples. With --where, a reader takes the chosen calls' own."""
    if source.chosen and source.chosen.where:
        return source.window
    return source.window_on(boot)


def stacks_of(stacks: Sequence[Stacks], process: Process) -> Stacks | None:
    """The samples of the process that recorded a file of calls, if it has any."""
    namespace = dict(process.notes).get("pid-namespace")
    recorded = Recorded(process.boot, process.pid, namespace, process.start_ns)
    with_its_pid = [each for each in stacks if each.pid == process.pid]
    return find_match(with_its_pid, lambda each: each.header, recorded)
