"""`perfzone top`: watches a running recording, by reading its totals again and again."""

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
from perfzone.analysis.delta import Delta, delta_of
from perfzone.analysis.selection import Selection
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import UsageError, find_recording, for_encoding, show
from perfzone.queries.status import is_watched
from perfzone.queries.windows import Window, open_window
from perfzone.recording.stack_files import has_stacks
from perfzone.render.table import table_width
from perfzone.render.top import View, screen

_DEFAULT_WINDOW = "5s"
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
    window: str | None = None,
    flat: bool = False,
    sort: str = "total",
    once: bool = False,
    choosing: ChoiceFlags = NO_FLAGS,
) -> None:
    """Watch a running recording: rates, percentiles, counters, and the calls now open.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    interval
        The time between readings. A large recording is read less often.
    window
        The figures cover the calls that ended in this much time. Default: 5s.
    flat
        One row for each zone.
    sort
        By total, self, calls, p50, p99, max, name, or an event.
    once
        Print the figures and exit, as it does in a pipe. With --window they come at once from what
        is recorded. Otherwise it watches for one interval.

    Examples
    --------
    Watch a recording that `perfzone run -o app.pz` is making; q quits:
        perfzone top app.pz
    """
    interval_seconds = _parse_time_option("--interval", interval) / 1e9
    window_ns = _parse_time_option("--window", _DEFAULT_WINDOW if window is None else window)
    is_interactive = not once and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    looks_back = window is not None and not is_interactive
    length_ns = window_ns if is_interactive or looks_back else None
    watcher = _Watcher(
        open_window(
            find_recording(recordings), choosing.choice(), length_ns, looks_back=looks_back
        ),
        interval_seconds,
    )
    view = View(sort, flat)
    try:
        watcher.read()
        # A bad --sort is reported now, before the screen is taken over.
        Selection(sort=sort).apply(watcher.delta.profile)
    except ValueError as error:
        raise UsageError(error) from None
    if is_interactive:
        _interact(watcher, view)
        return
    if watcher.delta.running_processes and not looks_back:
        time.sleep(interval_seconds)
        watcher.read()
    show(screen(watcher.name, watcher.delta, view, table_width(), None), sys.stdout)


def _parse_time_option(option: str, text: str) -> int:
    ns = parse_time(text, SECOND_NS)
    if not ns:
        raise UsageError(f"{option} takes a time, such as 2s or 500ms, not {text!r}")
    return ns


class _Watcher:
    """Keeps `delta` up to date, and says when the next reading is due."""

    delta: Delta  # set by the first call of read()

    def __init__(self, window: Window, interval_seconds: float) -> None:
        self._window = window
        self._interval_seconds = interval_seconds
        self.name = window.source.path.name
        self.next_read_time = 0.0  # by time.monotonic()

    def read(self, *, whole_run: bool = False) -> None:
        start = time.monotonic()
        self._window.read()
        self.update_delta(whole_run=whole_run)
        now = time.monotonic()
        self.next_read_time = now + max(self._interval_seconds, _REST_FACTOR * (now - start))

    def update_delta(self, *, whole_run: bool) -> None:
        window = self._window
        lately = None if whole_run else window.lately
        self.delta = delta_of(window.now, lately, os.uname().nodename)
        if not self.delta.running_processes and any(map(is_watched, window.source.recordings())):
            self.delta = replace(self.delta, is_watched=True)
        if self.delta.open_calls and has_stacks(window.source):
            # This is imported late because it loads NumPy, which is needed only for samples.
            from perfzone.queries.open_calls import with_places

            self.delta = with_places(self.delta, window.source)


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
