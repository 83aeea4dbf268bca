"""perfzone top"""

import collections
import contextlib
import itertools
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from perfzone._base.text import parse_time
from perfzone.analysis.delta import Lately, Reading, lately
from perfzone.analysis.selection import Selection
from perfzone.cli.support.terminal import UsageError, find_recording, for_encoding, show
from perfzone.recording.directory import Source
from perfzone.recording.summary import read_summary
from perfzone.render.table import WIDTH
from perfzone.render.top import View, screen

_ORDERS = ("total", "self", "calls", "p99", "max", "name")
_REST = 4  # times as long as a reading took, so that watching takes a fifth of a core at most
_KEY_SECONDS = 0.2  # at which the terminal's size is looked at too


def top(
    recording: Path | None = None,
    /,
    *,
    interval: str = "1s",
    window: str = "5s",
    flat: bool = False,
    sort: str = "total",
    once: bool = False,
) -> None:
    """Watch a running recording: rates, percentiles, counters, and the calls now open.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    interval
        Between readings. A large recording is read less often.
    window
        The figures cover the calls that ended in this much time.
    flat
        One row for each zone.
    sort
        total, self, calls, p50, p99, max, name, or an event.
    once
        Print one interval's figures and exit, as it does in a pipe.
    """
    seconds, window_ns = _time("--interval", interval) / 1e9, _time("--window", window)
    watch, view = _Watch(find_recording(recording), seconds, window_ns), View(sort, flat)
    watch.read()
    try:
        Selection(sort=sort).apply(watch.found.profile)
    except ValueError as error:
        raise UsageError(error) from None
    if not once and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        _interact(watch, view)
        return
    if watch.found.running:
        time.sleep(seconds)
        watch.read()
    show(screen(watch.name, watch.found, view, WIDTH, None), sys.stdout)


def _time(option: str, text: str) -> int:
    if not (ns := parse_time(text, "s")):
        raise UsageError(f"{option} takes a time, such as 2s or 500ms, not {text!r}")
    return ns


class _Watch:
    def __init__(self, source: Source, seconds: float, window_ns: int) -> None:
        self._source, self._seconds, self._window_ns = source, seconds, window_ns
        self._readings: collections.deque[Reading] = collections.deque()
        self.name, self.due = source.path.name, 0.0

    def read(self, *, whole: bool = False) -> None:
        readings, at_ns, wall_ns = self._readings, time.monotonic_ns(), time.time_ns()
        readings.append(Reading(read_summary(self._source, False), at_ns, wall_ns))
        while len(readings) > 2 and at_ns - readings[1].at_ns >= self._window_ns:
            readings.popleft()
        self.cover(whole=whole)
        now = time.monotonic()
        self.due = now + max(self._seconds, _REST * (now - at_ns / 1e9))

    def cover(self, *, whole: bool) -> None:
        before = None if whole or len(self._readings) < 2 else self._readings[0]
        self.found: Lately = lately(self._readings[-1], before, os.uname().nodename)


def _interact(watch: _Watch, view: View) -> None:
    console, shown = Console(), None
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _keyboard() as keys, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            if not view.paused and time.monotonic() >= watch.due:
                watch.read(whole=view.whole)
                shown = None
            if shown != (size := _size()):
                console.size = size
                lines = screen(watch.name, watch.found, view, *size)
                text = Text("\n", no_wrap=True, overflow="crop").join(lines)
                text.plain = for_encoding(text.plain, console.encoding)
                live.update(text, refresh=True)
                shown = size
            for key in next(keys):
                if key in "qQ":
                    return
                _press(key, watch, view)
                shown = None


def _size() -> tuple[int, int]:
    """Not by COLUMNS and LINES, which do not follow a window that is resized."""
    columns, lines = os.get_terminal_size(sys.stdout.fileno())
    return columns or 80, lines or 24


def _press(key: str, watch: _Watch, view: View) -> None:
    view.flat ^= key == "f"
    view.paused ^= key == " "
    if key == "s":
        view.sort = dict(itertools.pairwise(_ORDERS)).get(view.sort, _ORDERS[0])
    if key == "w":
        view.whole = not view.whole
        watch.cover(whole=view.whole)


@contextlib.contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Gives what has been typed, or after a short while nothing. A closed terminal types q."""

    def keys(inputs: list[int]) -> Iterator[str]:
        while True:
            is_ready = select.select(inputs, [], [], _KEY_SECONDS)[0]
            yield (os.read(0, 64).decode(errors="ignore") or "q") if is_ready else ""

    if not os.isatty(0):
        yield keys([])
        return
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(0))  # the shell will have reset it
        yield keys([0])
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
