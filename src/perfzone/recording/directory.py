"""Finding a recording's files, and reading each of them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from perfzone import _marks, _replay
from perfzone._base.errors import RecordingError
from perfzone.recording.sharing import Team, read_in_parallel

if TYPE_CHECKING:
    from perfzone._replay import RawExcerpt, RawProcess, Reading

MANIFEST = "perfzone.run"
SUFFIX = ".pzr"
END_OF_TIME = 2**64 - 1
_LIVE_TRIES = 10

Progress = Callable[[float], object]
_Contents = TypeVar("_Contents")


@dataclass(eq=False)
class Source:
    """Where a recording is, and the span in which a call must begin to be part of it."""

    path: Path
    from_ns: int = 0
    to_ns: int = END_OF_TIME
    keeps: object = None  # alive, because the files go when it does
    excerpts: Mapping[Path, RawExcerpt] | None = None  # narrow it further, for each file
    team: Team | None = None  # that shares out the files, and whose members all get every result

    @property
    def window(self) -> tuple[int, int]:
        return self.from_ns, self.to_ns

    def reading(self, file: Path, progress: Progress) -> Reading:
        return bytes(file), self.window, self.excerpts[file] if self.excerpts else None, progress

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
        if self.excerpts is not None:  # times and ids mean nothing in another run
            return []
        paths = (pass_directory(self.path, number) for number in itertools.count(2))
        return list(map(Source, itertools.takewhile(os.path.isdir, paths)))


def pass_directory(recording: Path, number: int) -> Path:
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
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            manifest = (source.path / MANIFEST).read_bytes()
            if window := re.search(rb"^window=(\d{1,19}) (\d{1,19})$", manifest, re.MULTILINE):
                source.from_ns, source.to_ns = map(int, window.groups())
    except FileNotFoundError:
        raise RecordingError(
            f"there is no recording at {path}; `perfzone run -o DIR` makes one"
        ) from None
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from None
    read_each(source, lambda file, progress: _replay.describe(source.reading(file, progress))[1])
    return source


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


def read_each(
    source: Source,
    read: Callable[[Path, Progress], _Contents],
    progress: Progress = ignore_progress,
) -> tuple[list[_Contents], list[str]]:
    """Read every file. Returns the results, and a warning for each file that had to be left out."""
    _marks.flush()

    def attempt(file: Path, file_progress: Progress) -> tuple[_Contents] | str | RecordingError:
        try:
            return (read(file, file_progress),)
        except NotImplementedError as error:
            return RecordingError(f"cannot read {file}: {error}")
        except (OSError, ValueError) as error:
            return f"cannot read {file}: {getattr(error, 'strerror', error)}"

    results, problems = [], []
    for outcome in read_in_parallel(source.files(), attempt, progress, source.team):
        if isinstance(outcome, RecordingError):
            raise outcome
        if isinstance(outcome, str):
            problems.append(outcome)
        else:
            results.append(outcome[0])
    if problems and not results:
        raise RecordingError(problems[0])
    return results, [f"{problem}; its calls are left out" for problem in problems]


def mark_over(directory: Path) -> None:
    """Tell processes that inherited the recording, but have not joined it yet, to stay out."""
    with contextlib.suppress(OSError), (directory / MANIFEST).open("r+") as manifest:
        manifest.seek(0, os.SEEK_END)
        manifest.write("over=1\n")


def read_steadily(read: Callable[[], tuple[RawProcess, _Contents]]) -> tuple[RawProcess, _Contents]:
    """A live file at its size limit can reuse a block before it is read. Then start again."""
    for _ in range(_LIVE_TRIES):
        process, contents = read()
        if not (process["live"] and process["damaged"]):
            break
    return process, contents


def read_again(
    file: Path, read: Callable[[], tuple[RawProcess, _Contents]]
) -> tuple[RawProcess, _Contents]:
    """For a file that has been read once, and can no longer just be left out."""
    try:
        return read_steadily(read)
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot read {file} again: {error}") from None


def copy_into(source: Source, destination: Path) -> None:
    """Make a claimed directory a recording of the source's window, and move the source there."""
    _marks.flush()
    for file in source.files():
        shutil.copyfile(file, destination / f"{file.stem}{SUFFIX}")
    with (destination / MANIFEST).open("a") as manifest:
        manifest.write(f"window={source.from_ns} {source.to_ns}\n")
    source.path, source.keeps = destination, None
