"""Finds a recording's files, and reads each of them with the handling of errors that all share."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from perfzone import _marks, _replay
from perfzone._base.errors import RecordingError
from perfzone.recording import inventory, stack_files
from perfzone.recording.attempts import describe_attempts, later_attempts
from perfzone.recording.inventory import Identity
from perfzone.recording.parallel import Team, read_in_parallel
from perfzone.recording.roster import (
    DRAFTS,
    DROPBOXES,
    INCOMPLETE,
    MACHINE_SUFFIX,
    ROSTERS,
    Roster,
    read_manifest,
    read_roster,
)
from perfzone.recording.roster import MANIFEST as MANIFEST
from perfzone.recording.roster import SAMPLES_SUFFIX as SAMPLES_SUFFIX
from perfzone.recording.roster import SUFFIX as SUFFIX

if TYPE_CHECKING:
    from perfzone._base.wall_times import Span
    from perfzone._replay import RawExcerpt, RawProcess, Reading

END_OF_TIME = 2**64 - 1
WHOLE_RECORDING = (0, END_OF_TIME)  # the window that leaves no call out
_LIVE_READ_ATTEMPTS = 10

Progress = Callable[[float], object]  # is told what fraction of the work is done
_Contents = TypeVar("_Contents")


class Remark(str):
    """A warning about a recording that leaves it whole."""


@dataclass(frozen=True)
class Chosen:
    """The calls that a user has narrowed a recording to, and how."""

    ids: Mapping[Path, bytes]  # by file, as `call_sets` packs them
    where: tuple[str, ...]
    span: Span | None  # by the wall clock, if times were given
    windows: Mapping[str, tuple[int, int]]  # the same by host, on its own clock
    dropped: str | None  # words, if the size limit may have dropped some that were asked for
    has_later_passes: bool  # Those are not read.
    has_old_calls: bool = False  # that --where found among the few that the size limit kept


def cut_window(window: tuple[int, int], chosen: Chosen | None, host: str) -> tuple[int, int]:
    """A window, cut to the span that was chosen, on one host's clock."""
    from_ns, to_ns = chosen.windows.get(host, WHOLE_RECORDING) if chosen else WHOLE_RECORDING
    return max(from_ns, window[0]), min(to_ns, window[1])


@dataclass(eq=False)
class Source:
    """Where a recording is, and the span in which a call must begin to be part of it."""

    path: Path
    from_ns: int = 0
    to_ns: int = END_OF_TIME
    # An object to keep alive, because the files are removed when it is collected.
    keep_alive: object = None
    # If given, only these files are read, and of each only the calls in its excerpt, if any.
    excerpts: Mapping[Path, RawExcerpt | None] | None = None
    # MPI ranks that divide the files among them. Each of them gets every result.
    team: Team | None = None
    shows_task_calls: bool = False
    chosen: Chosen | None = None
    # What each file was found to be, with the inode, size and time of change that it then had.
    _identities: dict[Path, tuple[tuple[int, ...], Identity]] = field(default_factory=dict)

    @property
    def window(self) -> tuple[int, int]:
        return self.from_ns, self.to_ns

    def window_on(self, host: str) -> tuple[int, int]:
        return cut_window(self.window, self.chosen, host)

    def reading(self, file: Path, progress: Progress) -> Reading:
        """The first argument of `_replay`'s functions, which says what to read."""
        excerpt = self.excerpts[file] if self.excerpts else None
        ids = self.chosen.ids.get(file, b"") if self.chosen else None
        return bytes(file), self.window, excerpt, progress, self.shows_task_calls, ids

    def with_task_calls(self) -> Source:
        """The same, but each spawned task is also a call of the zone `(task)`, around its calls."""
        return replace(self, shows_task_calls=True)

    def files(self) -> list[Path]:
        """The files of calls."""
        if self.excerpts is not None:
            return list(self.excerpts)
        if self.path.is_file():
            return [] if self.path.suffix == SAMPLES_SUFFIX else [self.path]
        return self._listed(SUFFIX)

    def sample_files(self) -> list[Path]:
        """The files of stack samples. A single file of calls brings the one that is beside it."""
        if not self.path.is_file():
            return self._listed(SAMPLES_SUFFIX)
        if self.path.suffix == SAMPLES_SUFFIX:
            return [self.path]
        try:
            process = self.identify(self.path).recorded
        except (OSError, ValueError, NotImplementedError):
            return []
        beside = sorted(self.path.parent.glob(f"*-{process.pid}-*{SAMPLES_SUFFIX}"))
        headers = stack_files.survey(beside, self.identify(self.path).run).headers
        match = stack_files.find_match(headers, lambda header: header, process)
        return [match.path] if match else []

    def machine_files(self) -> list[Path]:
        """The files of the machine's notes. A single file brings those that are beside it.

        If the launcher's own program started its job again, all attempts share the first's notes.
        """
        directory = self.path.parent if self.path.is_file() else self.path
        files = sorted(directory.glob(f"*{MACHINE_SUFFIX}"))
        if not files and directory in later_attempts(directory.parent):
            return Source(directory.parent).machine_files()
        return files

    def survey_samples(self) -> stack_files.Survey:
        """The headers of the files of samples that belong to the recording, and their warnings."""
        try:
            manifest = read_manifest(self.path)
        except OSError:
            manifest = None
        return stack_files.survey(self.sample_files(), inventory.run_of(manifest))

    def _listed(self, suffix: str) -> list[Path]:
        try:
            paths = list(self.path.iterdir())
            # Only root can look into a drop box. For others, the roster names what is in there.
            for dropbox in [path for path in paths if path.match(DROPBOXES)]:
                with contextlib.suppress(OSError):
                    paths += dropbox.glob("*/*")
            return sorted(path for path in paths if path.suffix == suffix)
        except OSError as error:
            raise RecordingError(f"cannot read {self.path}: {error.strerror}") from None

    def identify(self, file: Path) -> Identity:
        """Raises what `_replay` does for a file that it cannot read."""
        status = file.stat()
        version = status.st_ino, status.st_size, status.st_ctime_ns
        known_version, identity = self._identities.get(file, (None, None))
        if identity is None or known_version != version:
            raw, _ = _replay.describe(Source(file).reading(file, ignore_progress))
            identity = Identity.of(raw)
            self._identities[file] = version, identity
        return identity

    def later_passes(self) -> list[Source]:
        """The recordings of the further runs that were made to count more events."""
        if (
            self.excerpts is not None or self.chosen
        ):  # its times and ids mean nothing in another run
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
        has_files = source.files() or source.sample_files()
        if not has_files and not (source.path / MANIFEST).exists():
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

    _read_files(source.files(), lambda file, _: source.identify(file), ignore_progress, None)
    if not source.files():
        _read_files(source.sample_files(), _check_samples, ignore_progress, None)
    return source


def _check_samples(file: Path, _: Progress) -> None:
    # A full disk leaves an empty file, which earns only a warning.
    if file.stat().st_size:
        stack_files.read_header(file)


def has_process_files(directory: Path) -> bool:
    """Whether a directory has any file of calls or of stack samples."""
    return any(any(directory.glob(f"*{suffix}")) for suffix in (SUFFIX, SAMPLES_SUFFIX))


def _saved_window(recording: Path) -> tuple[int, int]:
    """The window that `copy_into` wrote in the manifest, or else the whole recording."""
    manifest = read_manifest(recording) or {}
    window = re.fullmatch(r"(\d{1,19}) (\d{1,19})", manifest.get("window", ""))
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
    """Call `read` on every file. Return the results, and a warning for each way in which they are
    not those of one whole run: a file that is missing, foreign, repeated or unreadable. Trouble
    with the stack samples leaves the calls whole, so each warning of that is a Remark.

    Raises RecordingError if a file is of a newer format, or if none of the files can be read.
    """
    _marks.flush()  # this very process may be recording into one of the files
    files, faults = _take_inventory(source)
    results, unreadable = _read_files(files, read, progress, source.team)
    remarks = source.survey_samples().warnings if source.excerpts is None else []
    return results, [*unreadable, *faults, *map(Remark, remarks)]


def _identify_all(source: Source) -> inventory.Found:
    found: dict[Path, Identity | None] = {}
    for file in source.files():
        try:
            found[file] = source.identify(file)
        except (OSError, ValueError, NotImplementedError):
            found[file] = None  # Reading it fails in the same way, and reports that.
    return found


def _take_inventory(source: Source) -> tuple[list[Path], list[str]]:
    """The files to read, and warnings. Whoever asks for some of the files needs no others."""
    if source.excerpts is not None or not source.path.is_dir():
        return source.files(), []
    roster = read_roster(source.path)
    found = _identify_all(source)
    try:
        manifest = read_manifest(source.path)
    except OSError as error:
        raise RecordingError(f"cannot read {source.path / MANIFEST}: {error.strerror}") from None
    copies = inventory.find_copies(found)
    warnings = [
        *inventory.describe_manifest(manifest, found, has_process_files(source.path)),
        *inventory.describe_missing(roster, found),
        *inventory.describe_strangers(read_roster(source.path), manifest, found),
        *inventory.describe_copies(copies),
        *map(Remark, describe_attempts(source.path)),
    ]
    return [file for file in found if file not in copies], warnings


def _read_files(
    files: list[Path],
    read: Callable[[Path, Progress], _Contents],
    progress: Progress,
    team: Team | None,
) -> tuple[list[_Contents], list[str]]:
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
    for outcome in read_in_parallel(files, attempt, progress, team):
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
    """Remove what perfzone keeps in a directory, once it is known to hold no file of calls."""
    for pattern in (ROSTERS, INCOMPLETE, DRAFTS, f"*{SAMPLES_SUFFIX}", f"*{MACHINE_SUFFIX}"):
        for file in list(directory.glob(pattern)):
            file.unlink()
    for dropbox in directory.glob(DROPBOXES):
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
    """Copy the source's files, roster and window to `destination`, and point the source there.

    The caller must already have claimed the destination as a recording's directory.
    """
    _marks.flush()
    is_directory = source.path.is_dir()
    roster = read_roster(source.path) if is_directory else Roster()
    files = source.files()
    for file in files:
        shutil.copyfile(file, destination / f"{file.stem}{SUFFIX}")
    stack_files.flush_own_samples()
    for file in source.sample_files():
        stack_files.copy_samples(file, destination / file.name)
    for file in source.machine_files():
        shutil.copyfile(file, destination / file.name)
    if is_directory:
        # A process may have listed itself since. The copy lists it only if it has its file.
        listed_now = read_roster(source.path).files
        roster.files |= {file.name: "" for file in files if file.name in listed_now}
    roster.save(destination)
    with (destination / MANIFEST).open("a") as manifest:
        manifest.write(f"window={source.from_ns} {source.to_ns}\n")
        if "remade" in (read_manifest(source.path) or {}):
            manifest.write("remade=1\n")
    source.path = destination
    source.keep_alive = None
