"""Finds a recording's files, and reads each of them with the handling of errors that all share."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from perfzone import _marks, _replay
from perfzone._base.errors import RecordingError
from perfzone.recording.parallel import Team, read_in_parallel

if TYPE_CHECKING:
    from perfzone._replay import RawExcerpt, RawProcess, Reading

MANIFEST = "perfzone.run"  # a small text file that marks a directory as a recording
SUFFIX = ".pzr"
END_OF_TIME = 2**64 - 1
WHOLE_RECORDING = (0, END_OF_TIME)  # the window that leaves no call out
_LIVE_READ_ATTEMPTS = 10

Progress = Callable[[float], object]  # is told what fraction of the work is done
_Contents = TypeVar("_Contents")


@dataclass(eq=False)
class Source:
    """Where a recording is, and the span in which a call must begin to be part of it."""

    path: Path
    from_ns: int = 0
    to_ns: int = END_OF_TIME
    # An object to keep alive, because the files are removed when it is collected.
    keep_alive: object = None
    # If given, only these files are read, and of each only the calls in its excerpt.
    excerpts: Mapping[Path, RawExcerpt] | None = None
    # MPI ranks that divide the files among them. Each of them gets every result.
    team: Team | None = None

    @property
    def window(self) -> tuple[int, int]:
        return self.from_ns, self.to_ns

    def reading(self, file: Path, progress: Progress) -> Reading:
        """The first argument of `_replay`'s functions, which says what to read."""
        excerpt = self.excerpts[file] if self.excerpts else None
        return bytes(file), self.window, excerpt, progress

    def files(self) -> list[Path]:
        if self.excerpts is not None:
            return list(self.excerpts)
        if self.path.is_file():
            return [self.path]
        try:
            return sorted(path for path in self.path.iterdir() if path.suffix == SUFFIX)
        except OSError as error:
            raise RecordingError(f"cannot read {self.path}: {error.strerror}") from None

    def later_passes(self) -> list[Source]:
        """The recordings of the further runs that were made to count more events."""
        if self.excerpts is not None:  # its times and ids mean nothing in another run
            return []
        passes = []
        for number in itertools.count(2):
            path = pass_directory(self.path, number)
            if not os.path.isdir(path):
                break
            passes.append(Source(path))
        return passes


def pass_directory(recording: Path, number: int) -> Path:
    """Where a pass is recorded. Passes are numbered from 1."""
    return recording if number == 1 else recording / f"pass-{number}"


def ignore_progress(fraction: float) -> None:
    """The default for a `progress` argument."""


def open_source(path: str | os.PathLike[str]) -> Source:
    """Check that `path` is a recording, or one file of one, that this version can read."""
    source = Source(Path(path).absolute())
    try:
        os.stat(path)
        if not source.files() and not (source.path / MANIFEST).exists():
            raise RecordingError(
                f"{path} is not a perfzone recording; give the directory that `perfzone run` made"
            )
        source.from_ns, source.to_ns = _saved_window(source.path)
    except FileNotFoundError:
        raise RecordingError(
            f"there is no recording at {path}; `perfzone run -o DIR` makes one"
        ) from None
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from None

    def check_header(file: Path, progress: Progress) -> None:
        _replay.describe(source.reading(file, progress))

    read_each(source, check_header)
    return source


def _saved_window(recording: Path) -> tuple[int, int]:
    """The window that `copy_into` wrote in the manifest, or else the whole recording."""
    try:
        manifest = (recording / MANIFEST).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return WHOLE_RECORDING
    window = re.search(rb"^window=(\d{1,19}) (\d{1,19})$", manifest, re.MULTILINE)
    if not window:
        return WHOLE_RECORDING
    return int(window[1]), int(window[2])


def newest_recording(directory: Path) -> Path:
    """The recording in `directory` that began last."""
    started = {}
    for manifest in directory.glob(f"*/{MANIFEST}"):
        with contextlib.suppress(OSError):
            started[manifest.parent] = manifest.stat().st_mtime_ns
    if not started:
        raise RecordingError(
            "there is no recording here; name one, or make one with `perfzone run`"
        )
    return max(started, key=lambda path: (started[path], path))


class _ReadFailure(NamedTuple):
    """An error as a value, so that it can be sent to the other members of a team."""

    message: str
    is_fatal: bool  # if not, the file is only left out


def read_each(
    source: Source,
    read: Callable[[Path, Progress], _Contents],
    progress: Progress = ignore_progress,
) -> tuple[list[_Contents], list[str]]:
    """Call `read` on every file. Return the results, and a warning for each file left out.

    Raises RecordingError if a file is of a newer format, or if none of the files can be read.
    """
    _marks.flush()  # this very process may be recording into one of the files

    def attempt(file: Path, file_progress: Progress) -> _Contents | _ReadFailure:
        try:
            return read(file, file_progress)
        except NotImplementedError as error:
            return _ReadFailure(f"cannot read {file}: {error}", is_fatal=True)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            return _ReadFailure(f"cannot read {file}: {cause}", is_fatal=False)

    results = []
    problems = []
    for outcome in read_in_parallel(source.files(), attempt, progress, source.team):
        if not isinstance(outcome, _ReadFailure):
            results.append(outcome)
        elif outcome.is_fatal:
            raise RecordingError(outcome.message)
        else:
            problems.append(outcome.message)
    if problems and not results:
        raise RecordingError(problems[0])
    return results, [f"{problem}; its calls are left out" for problem in problems]


def mark_over(directory: Path) -> None:
    """Tell processes that inherited the recording, but have not joined it yet, to stay out."""
    with contextlib.suppress(OSError), (directory / MANIFEST).open("r+") as manifest:
        manifest.seek(0, os.SEEK_END)
        manifest.write("over=1\n")


def discard(directory: Path) -> None:
    """Remove what the recorder keeps in a directory, once it is known to hold no process's file."""
    for roster in directory.glob("perfzone.*.list"):
        roster.unlink()
    for dropbox in directory.glob(".dropbox-*"):
        shutil.rmtree(dropbox)
    (directory / MANIFEST).unlink()


def read_with_retries(
    read: Callable[[], tuple[RawProcess, _Contents]],
) -> tuple[RawProcess, _Contents]:
    """Call `read`, and retry a few times if the file is still being written and seems damaged.

    A live file at its size limit can reuse a block before the block has been read.
    """
    for _ in range(_LIVE_READ_ATTEMPTS):
        process, contents = read()
        if not (process["live"] and process["damaged"]):
            break
    return process, contents


def read_again(
    file: Path, read: Callable[[], tuple[RawProcess, _Contents]]
) -> tuple[RawProcess, _Contents]:
    """Read a file a second time. A failure is now an error, as it is too late to leave it out."""
    try:
        return read_with_retries(read)
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot read {file} again: {error}") from None


def copy_into(source: Source, destination: Path) -> None:
    """Copy the source's files and its window to `destination`, and point the source at the copy.

    The caller must already have claimed the destination as a recording's directory.
    """
    _marks.flush()
    for file in source.files():
        shutil.copyfile(file, destination / f"{file.stem}{SUFFIX}")
    with (destination / MANIFEST).open("a") as manifest:
        manifest.write(f"window={source.from_ns} {source.to_ns}\n")
    source.path = destination
    source.keep_alive = None
