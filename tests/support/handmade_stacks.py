"""Writes files of stack samples by hand from docs/format.md, to go beside a handmade.File.

    file = handmade.File()
    thread = file.thread()
    thread.call("request", 0, 5 * MS)
    samples = Samples(file)
    samples.fill(thread, 0, 2 * MS, ["app.py:3 main", "app.py:9 parse"])
    samples.fill(thread, 2 * MS, 5 * MS, ["app.py:3 main"], waiting="socket", on="10.0.0.1:5432")
    source = samples.source()

A frame is "FILE:LINE FUNCTION", a tuple of those three, or a Frame, which may be native. A thread
is a handmade.Thread or a tid.
"""

import os
import struct
from pathlib import Path

from handmade import checksum, words

from perfzone.recording.opening import open_source
from perfzone.recording.stacks import WAITS, Frame

MS = 10**6
FOREVER = 2**61


def sealed(data):
    return data + struct.pack("<Q", checksum(words(data), 0))


def section(body, counts, times=(0, 0, 0), first_ids=(1, 1), generation=0):
    """`counts` are of strings, words of text, stacks, threads, spans and samples."""
    fields = generation, *times, *first_ids, *counts, checksum(words(body), 0)
    return sealed(b"PZsc" + struct.pack("<I3q8IQ", *fields)) + body


def as_frame(frame):
    if not isinstance(frame, str):
        return Frame(*frame)
    place, _, function = frame.partition(" ")
    file, _, line = place.rpartition(":")
    return Frame(file, int(line) or None, function)


def tid_of(thread):
    return thread if isinstance(thread, int) else 100 + thread.serial


class Samples:
    """One process's samples. Unless told otherwise, it has been watched from its start for ever."""

    def __init__(self, file=None, pid=42, host="", start_ns=0, start_wall_ns=10**18, **notes):
        self.file = file
        if file:
            pid, start_ns, start_wall_ns = file.identity
            hosts = [text[5:] for text in file.properties if text.startswith("host=")]
            host = hosts[-1] if hosts else host
        self.pid, self.host, self.start_ns, self.start_wall_ns = pid, host, start_ns, start_wall_ns
        self.notes = {"rate": "1000", **notes}
        self.command = []
        self.version, self.pid_namespace, self.end_ns = 1, 0, None
        self.taken = self.torn = self.lost = self.failure = 0
        self.is_closed, self.has_reached_limit = True, False

        self.sections = []
        self._strings, self._stacks = {}, {}
        self._first_ids = 1, 1
        self._from_ns = self._last_ns = start_ns
        self._threads, self._spans, self._samples = [], [], []

    def string(self, text):
        return self._strings.setdefault(text, len(self._strings) + 1) if text else 0

    def stack(self, frames):
        """A native frame with a number for its function has that offset, and no name."""
        caller = 0
        for file, line, function, is_native in map(as_frame, frames):
            offset = int(is_native)
            if isinstance(function, int):
                function, offset = "", function
            record = caller, self.string(function), self.string(file), line or 0, offset
            caller = self._stacks.setdefault(record, len(self._stacks) + 1)
        return caller

    def name(self, thread, name):
        self._threads.append(struct.pack("<II", tid_of(thread), self.string(name)))

    def add(
        self,
        thread,
        at_ns,
        stack,
        waiting=None,
        on=None,
        *,
        weight_ns=MS,
        span_ns=0,
        count=1,
        task=0,
        holder=None,
        displaced_ns=0,
        loop_depth=0,
    ):
        """One record. `holder` is a thread and its stack."""
        holder_thread, holder_stack = holder or (0, ())
        fields = [at_ns, span_ns, weight_ns, tid_of(thread), task, self.stack(stack)]
        fields += [self.string(on), tid_of(holder_thread), self.stack(holder_stack), displaced_ns]
        self._samples.append(
            struct.pack("<Q9IHBB", *fields, count, WAITS.index(waiting), loop_depth)
        )
        self.taken += count
        self._last_ns = max(self._last_ns, at_ns + span_ns)

    def fill(self, thread, from_ns, to_ns, stack, waiting=None, on=None, period_ns=MS, **more):
        """The samples that ticks in the middle of every period would take between those times."""
        first_ns = from_ns + (period_ns // 2 - from_ns) % period_ns
        ticks = range(first_ns, to_ns, period_ns)
        at_once = min(max(1000 * MS // period_ns, 1), 65535)
        for at in range(0, len(ticks), at_once):
            run = ticks[at : at + at_once]
            sizes = {"span_ns": run[-1] - run[0], "weight_ns": len(run) * period_ns}
            self.add(thread, run[0], stack, waiting, on, count=len(run), **sizes, **more)

    def keep(self, thread, from_ns, to_ns):
        """Says that the size limit has kept all of a thread's samples in that span."""
        self._spans.append(struct.pack("<qqQ", from_ns, to_ns, tid_of(thread)))

    def flush(self, now_ns, complete_ns=None, generation=0):
        """Ends a section, up to which the process has been watched."""
        first_string, first_stack = self._first_ids
        strings = list(self._strings)[first_string - 1 :]
        stacks = [struct.pack("<4IQ", *each) for each in list(self._stacks)[first_stack - 1 :]]
        text = b"".join(map(os.fsencode, strings))
        text += bytes(-len(text) % 8)
        records = [*stacks, *self._threads, *self._spans, *self._samples]
        body = b"".join([*map(string_record, strings), text, *records])
        counts = [len(strings), len(text) // 8, len(stacks)]
        counts += [len(self._threads), len(self._spans), len(self._samples)]
        times = self._from_ns, now_ns, now_ns if complete_ns is None else complete_ns
        self.sections.append(section(body, counts, times, self._first_ids, generation))
        self._first_ids = len(self._strings) + 1, len(self._stacks) + 1
        self._threads, self._spans, self._samples = [], [], []
        self._from_ns = now_ns

    def skip(self, now_ns):
        """Says that the process was not watched from the last flush, or its start, until then."""
        self._from_ns = now_ns

    def to_bytes(self):
        if self._samples or self._spans or not self.sections:
            self.flush(FOREVER if self.end_ns is None else self.end_ns)
        body = b"".join(self.sections)
        identity = self.version, self.pid, self.pid_namespace, self.start_ns, self.start_wall_ns
        end_ns = self._last_ns + MS if self.end_ns is None else self.end_ns
        status = end_ns, 4096 + len(body), self.taken, self.torn, self.lost, self.failure
        notes = [*self.notes.items(), *(("argument", word) for word in self.command)]
        text = "".join(f"{key}={value}\0" for key, value in notes)
        header = [
            b"PZSTACKS" + struct.pack("<I4xQQqq64s", *identity, self.host.encode()),
            struct.pack("<q4QIHH", *status, self.is_closed, self.has_reached_limit),
            struct.pack("3912s", text.encode()),
        ]
        return b"".join(map(sealed, header)) + body

    def write(self, directory="handmade"):
        """Writes the samples, and the file of calls if there is one. Returns the samples' path."""
        stem = Path(directory, f"{self.host or 'host'}-{self.pid}-{self.start_ns:x}")
        stem.parent.mkdir(exist_ok=True)
        if self.file:
            self.file.write(f"{stem}.pzr")
        path = Path(f"{stem}.pzs")
        path.write_bytes(self.to_bytes())
        return path

    def source(self, directory="handmade"):
        self.write(directory)
        return open_source(directory)


def string_record(text):
    """Any string that names a file gets its stamp, so that its source can be shown."""
    size = len(os.fsencode(text))
    if not os.path.exists(text):
        return struct.pack("<IIqq", size, 0, 0, 0)
    status = os.stat(text)
    return struct.pack("<IIqq", size, 1, status.st_size, status.st_mtime_ns)
