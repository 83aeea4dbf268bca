"""`perfzone top`: watches a running recording, by reading its totals again and again."""

import collections
import contextlib
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from perfzone._base.units import SECOND_NS, parse_time
from perfzone.analysis.choice import Choice
from perfzone.analysis.delta import Delta, Reading, delta_since
from perfzone.analysis.selection import Selection
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import UsageError, find_recording, for_encoding, show
from perfzone.queries.narrowing import narrow
from perfzone.recording.directory import Source
from perfzone.recording.stack_files import has_stacks
from perfzone.recording.summary import Summary, read_summary
from perfzone.render.table import WIDTH
from perfzone.render.top import View, screen

_SORT_CYCLE = ("total", "self", "calls", "p99", "max", "name")  # what the key s steps through
# After a reading, it rests this many times as long as the reading took. Watching therefore takes
# a fifth of a core at most.
_REST_FACTOR = 4
_POLL_SECONDS = 0.2  # the longest wait for a key, and so between looks at the terminal's size
_DEFAULT_COLUMNS = 80
_DEFAULT_LINES = 24
_STDIN = 0


def top(
    *recordings: Path,
    interval: str = "1s",
    window: str = "5s",
    flat: bool = False,
    sort: str = "total",
    once: bool = False,
    choosing: ChoiceFlags = NO_FLAGS,
) -> None:
    """Watch a running recording: rates, percentiles, counters, and the calls now open.

    Parameters
    ----------
    recordings
        Directories or packs, or a directory of those. Default: the newest one here.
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
    interval_seconds = _parse_time_option("--interval", interval) / 1e9
    window_ns = _parse_time_option("--window", window)
    watcher = _Watcher(find_recording(recordings), choosing.choice(), interval_seconds, window_ns)
    view = View(sort, flat)
    try:
        watcher.read()
        # A bad --sort is reported now, before the screen is taken over.
        Selection(sort=sort).apply(watcher.delta.profile)
    except ValueError as error:
        raise UsageError(error) from None
    if not once and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        _interact(watcher, view)
        return
    if watcher.delta.running_processes:
        time.sleep(interval_seconds)
        watcher.read()
    show(screen(watcher.name, watcher.delta, view, WIDTH, None), sys.stdout)


def _parse_time_option(option: str, text: str) -> int:
    ns = parse_time(text, SECOND_NS)
    if not ns:
        raise UsageError(f"{option} takes a time, such as 2s or 500ms, not {text!r}")
    return ns


class _Watcher:
    """Keeps the readings of a sliding window, and the difference between its two ends."""

    delta: Delta  # set by the first call of read()

    def __init__(
        self, source: Source, choice: Choice, interval_seconds: float, window_ns: int
    ) -> None:
        self._source = source
        self._choice = choice
        self._interval_seconds = interval_seconds
        self._window_ns = window_ns
        self._readings: collections.deque[Reading] = collections.deque()
        self.name = source.path.name
        self.next_read_time = 0.0  # by time.monotonic()

    def read(self, *, whole_run: bool = False) -> None:
        """Take a new reading, update `delta`, and schedule the next."""
        readings = self._readings
        start_ns = time.monotonic_ns()
        wall_ns = time.time_ns()
        # The oldest reading goes once the one after it is old enough to span the window.
        while len(readings) > 1 and start_ns - readings[1].monotonic_ns >= self._window_ns:
            readings.popleft()
        try:
            readings.append(Reading(self._read_totals(), start_ns, wall_ns))
        except ValueError:
            # The size limit has dropped the last call with the wanted value. Another may come.
            if not readings or not self._choice:
                raise
        self.update_delta(whole_run=whole_run)

        now = time.monotonic()
        seconds_taken = now - start_ns / 1e9
        self.next_read_time = now + max(self._interval_seconds, _REST_FACTOR * seconds_taken)

    def _read_totals(self) -> Summary:
        readings, choice = self._readings, self._choice
        if not readings or not choice.where or choice.has_times:
            return read_summary(narrow(self._source, choice), by_thread=False)
        from perfzone.queries.recent import read_now_and_before  # This loads NumPy and PyArrow.

        now, before = read_now_and_before(self._source, choice, readings[0].wall_ns)
        readings[0] = replace(readings[0], summary=before)
        return now

    def update_delta(self, *, whole_run: bool) -> None:
        before = None if whole_run or len(self._readings) < 2 else self._readings[0]
        self.delta = delta_since(self._readings[-1], before, os.uname().nodename)
        if self.delta.open_calls and has_stacks(self._source):
            # This is imported late because it loads NumPy, which is needed only for samples.
            from perfzone.queries.open_calls import with_places

            self.delta = with_places(self.delta, self._source)


def _interact(watcher: _Watcher, view: View) -> None:
    """Take over the terminal, and keep it up to date until the user quits."""
    console = Console()
    drawn_size = None  # the terminal's size at the last drawing, or None if that is out of date
    # Exiting by an exception lets the `with` block below restore the terminal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _keyboard() as typed, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            if not view.paused and time.monotonic() >= watcher.next_read_time:
                watcher.read(whole_run=view.whole_run)
                drawn_size = None
            size = _terminal_size()
            if size != drawn_size:
                console.size = size
                lines = screen(watcher.name, watcher.delta, view, *size)
                text = Text("\n", no_wrap=True, overflow="crop").join(lines)
                text.plain = for_encoding(text.plain, console.encoding)
                live.update(text, refresh=True)
                drawn_size = size
            for key in next(typed):
                if key in "qQ":
                    return
                _handle_key(key, watcher, view)
                drawn_size = None


def _terminal_size() -> tuple[int, int]:
    """Ask the terminal itself, as COLUMNS and LINES do not follow a window that is resized."""
    columns, lines = os.get_terminal_size(sys.stdout.fileno())
    return columns or _DEFAULT_COLUMNS, lines or _DEFAULT_LINES


def _handle_key(key: str, watcher: _Watcher, view: View) -> None:
    if key == "f":
        view.flat = not view.flat
    elif key == " ":
        view.paused = not view.paused
    elif key == "s":
        view.sort = _next_sort(view.sort)
    elif key == "w":
        view.whole_run = not view.whole_run
        watcher.update_delta(whole_run=view.whole_run)


def _next_sort(sort: str) -> str:
    if sort not in _SORT_CYCLE:  # --sort can name others, such as an event
        return _SORT_CYCLE[0]
    return _SORT_CYCLE[(_SORT_CYCLE.index(sort) + 1) % len(_SORT_CYCLE)]


@contextlib.contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Make the terminal pass keys on at once, and give `_poll_keys` for it."""
    if not os.isatty(_STDIN):
        yield _poll_keys([])
        return
    saved_settings = termios.tcgetattr(_STDIN)
    try:
        tty.setcbreak(_STDIN)
        # The shell resets the terminal when the process is suspended.
        signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(_STDIN))
        yield _poll_keys([_STDIN])
    finally:
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, saved_settings)


def _poll_keys(descriptors: list[int]) -> Iterator[str]:
    """Yield what has been typed, or "" after a short wait. A closed terminal counts as typing q."""
    while True:
        ready, _, _ = select.select(descriptors, [], [], _POLL_SECONDS)
        if ready:
            yield os.read(_STDIN, 64).decode(errors="ignore") or "q"
        else:
            yield ""
