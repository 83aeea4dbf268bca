"""Lists a recording's files, and reads each of them with the handling of errors that all share."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from perfzone import _marks, _replay
from perfzone._base.errors import RecordingError
from perfzone.recording import inventory, stack_files
from perfzone.recording.attempts import describe_attempts, later_attempts
from perfzone.recording.boots import Boot
from perfzone.recording.folders import DROPBOXES, Folder
from perfzone.recording.inventory import Identity
from perfzone.recording.parallel import Team, read_in_parallel
from perfzone.recording.roster import (
    CONTROL,
    DRAFTS,
    INCOMPLETE,
    MACHINE_SUFFIX,
    ROSTERS,
    SEGMENT_SUFFIX,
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
LIVE_READ_ATTEMPTS = 10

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
    windows: Mapping[Boot, tuple[int, int]]  # the same on each monotonic clock
    dropped: str | None  # words, if the size limit may have dropped some that were asked for
    has_later_passes: bool  # Those are not read.
    has_old_calls: bool = False  # that --where found among the few that the size limit kept
    may_lack_tasks: bool = False  # as in `Period`


def cut_window(window: tuple[int, int], chosen: Chosen | None, boot: Boot) -> tuple[int, int]:
    """A window, cut to the span that was chosen, on one host's clock."""
    from_ns, to_ns = chosen.windows.get(boot, WHOLE_RECORDING) if chosen else WHOLE_RECORDING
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
    # The recordings that make it up, unless it is just the directory or the file at `path`.
    folders: tuple[Folder, ...] = ()
    names: tuple[Path, ...] = ()  # as the user gave them, for the commands that hints suggest
    remarks: tuple[str, ...] = ()  # on the choice of its folders
    # What each file was found to be, with the version that it then had.
    _identities: dict[Path, tuple[object, Identity]] = field(default_factory=dict)

    @property
    def window(self) -> tuple[int, int]:
        return self.from_ns, self.to_ns

    def window_on(self, boot: Boot) -> tuple[int, int]:
        return cut_window(self.window, self.chosen, boot)

    def reading(self, file: Path, progress: Progress) -> Reading:
        """The first argument of `_replay`'s functions, which says what to read."""
        excerpt = self.excerpts[file] if self.excerpts else None
        ids = self.chosen.ids.get(file, b"") if self.chosen else None
        folder = self.folder_of(file)
        calls = (folder.with_task_calls() if self.shows_task_calls else folder).calls(file)
        return calls, self.window, excerpt, progress, self.shows_task_calls, ids

    def with_task_calls(self) -> Source:
        """The same, but each spawned task is also a call of the zone `(task)`, around its calls."""
        return replace(self, shows_task_calls=True)

    def as_it_stands(self) -> Source:
        """For one who reads again and again, and wants what has been recorded meanwhile."""
        if not self.folders:
            return self
        return replace(self, folders=tuple(folder.as_it_stands() for folder in self.folders))

    def of_file(self, file: Path) -> Source:
        """All the calls of one of its files, in whatever way this source is narrowed."""
        return Source(file, excerpts={file: None}, folders=(self.folder_of(file),))

    def is_packed(self) -> bool:
        return bool(self.folders) and all(folder.packed_ns() for folder in self.folders)

    def now_ns(self) -> int:
        """By the wall clock. In a pack, time stopped as it was made."""
        times_ns = (folder.packed_ns() or time.time_ns() for folder in self.folders)
        return max(times_ns, default=time.time_ns())

    def has_history(self) -> bool:
        return any(folder.history() for folder in self.folders)

    def is_one_file(self) -> bool:
        return not self.folders and self.path.is_file()

    def recordings(self) -> tuple[Folder, ...]:
        """Its folders, or none if it is one file of a recording."""
        if self.is_one_file():
            return ()
        return self.folders or (Folder(self.path),)

    def folder_of(self, file: Path) -> Folder:
        return self._folders_by_path.get(file.parent) or Folder(file.parent)

    @functools.cached_property
    def _folders_by_path(self) -> dict[Path, Folder]:
        return {folder.path: folder for folder in self.folders}

    def size_of(self, file: Path) -> int:
        """In bytes that are not compressed, or 0 if it is gone."""
        try:
            return self.folder_of(file).size(file)
        except OSError:
            return 0

    def files(self) -> list[Path]:
        """The files of calls."""
        if self.excerpts is not None:
            return list(self.excerpts)
        if self.is_one_file():
            return [] if self.path.suffix == SAMPLES_SUFFIX else [self.path]
        return [file for folder in self.recordings() for file in _listed(folder, SUFFIX)]

    def sample_files(self) -> list[Path]:
        """The files of stack samples. A single file of calls brings the one that is beside it."""
        if not self.is_one_file():
            return [file for each in self.recordings() for file in _listed(each, SAMPLES_SUFFIX)]
        if self.path.suffix == SAMPLES_SUFFIX:
            return [self.path]
        try:
            identity = self.identify(self.path)
        except (OSError, ValueError, NotImplementedError):
            return []
        beside = sorted(self.path.parent.glob(f"*-{identity.recorded.pid}-*{SAMPLES_SUFFIX}"))
        headers = stack_files.survey(self.folder_of(self.path), beside, identity.run).headers
        match = stack_files.find_match(headers, lambda header: header, identity.recorded)
        return [match.path] if match else []

    def machine_files(self) -> list[Path]:
        """The files of the machine's notes. A single file brings those that are beside it."""
        folders = self.recordings() or (self.folder_of(self.path),)
        return [file for folder in folders for file in _machine_files(folder)]

    def survey_samples(self) -> stack_files.Survey:
        """The headers of the files of samples that belong to the recording, and their warnings."""
        if self.is_one_file():
            return stack_files.survey(self.folder_of(self.path), self.sample_files(), None)
        headers, warnings = [], []
        for folder in self.recordings():
            try:
                run = inventory.run_of(read_manifest(folder))
            except OSError:
                run = None
            survey = stack_files.survey(folder, _listed(folder, SAMPLES_SUFFIX), run)
            headers += survey.headers
            warnings += survey.warnings
        return stack_files.Survey(sorted(headers, key=lambda each: each.start_wall_ns), warnings)

    def identify(self, file: Path) -> Identity:
        """Raises what `_replay` does for a file that it cannot read."""
        version = self.folder_of(file).version(file)
        known_version, identity = self._identities.get(file, (None, None))
        if identity is None or known_version != version:
            raw, _ = _replay.describe(self.of_file(file).reading(file, ignore_progress))
            identity = Identity.of(file, raw)
            self._identities[file] = version, identity
        return identity

    def later_passes(self) -> list[Source]:
        """The recordings of the further runs that were made to count more events."""
        # The times and ids of some calls mean nothing in another run.
        if self.excerpts is not None or self.chosen or len(self.recordings()) != 1:
            return []
        later = self.recordings()[0].numbered("pass")
        return [Source(folder.path, folders=(folder,)) for folder in later]


def _listed(folder: Folder, suffix: str) -> list[Path]:
    try:
        return folder.with_suffix(suffix)
    except OSError as error:
        raise RecordingError(f"cannot read {folder.path}: {error.strerror}") from None


def _machine_files(folder: Folder) -> list[Path]:
    """If the launcher's own program started its job again, all attempts share the first's notes."""
    try:
        files = folder.with_suffix(MACHINE_SUFFIX)
    except OSError:
        return []
    if not files and folder.path in later_attempts(folder.path.parent):
        return _machine_files(Folder(folder.path.parent))
    return files


def pass_directory(recording: Path, number: int) -> Path:
    """Where a pass is recorded. Passes are numbered from 1."""
    return recording if number == 1 else recording / f"pass-{number}"


def ignore_progress(fraction: float) -> None:
    """The default for a `progress` argument."""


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
    files, faults = take_inventory(source)
    results, unreadable = read_files(source, files, read, progress)
    remarks = source.survey_samples().warnings if source.excerpts is None else []
    return results, [*unreadable, *faults, *map(Remark, remarks)]


def _identify_all(source: Source, folder: Folder) -> inventory.Found:
    found: dict[Path, Identity | None] = {}
    for file in _listed(folder, SUFFIX):
        try:
            found[file] = source.identify(file)
        except (OSError, ValueError, NotImplementedError):
            found[file] = None  # Reading it fails in the same way, and reports that.
    return found


def take_inventory(source: Source) -> tuple[list[Path], list[str]]:
    """The files to read, and warnings. Whoever asks for some of the files needs no others."""
    if source.excerpts is not None or source.is_one_file():
        return source.files(), []
    found: dict[Path, Identity | None] = {}
    warnings: list[str] = list(map(Remark, source.remarks))
    for folder in source.recordings():
        try:
            in_folder, faults = _check_folder(source, folder)
        except OSError as error:
            where = error.filename or folder.path
            raise RecordingError(f"cannot read {where}: {error.strerror}") from None
        found |= in_folder
        if len(source.folders) > 1:
            name = folder.path.relative_to(source.path)
            faults = [type(fault)(f"in {name}, {fault}") for fault in faults]
        warnings += [*folder.warnings(), *faults]
    copies = inventory.find_copies(found)
    warnings += inventory.describe_copies(copies)
    return [file for file in found if file not in copies], warnings


def _check_folder(source: Source, folder: Folder) -> tuple[inventory.Found, list[str]]:
    roster = read_roster(folder)
    found = _identify_all(source, folder)
    manifest = read_manifest(folder)
    has_files = bool(found or _listed(folder, SAMPLES_SUFFIX))
    return found, [
        *inventory.describe_manifest(manifest, found, has_files),
        *inventory.describe_missing(roster, found),
        *inventory.describe_strangers(read_roster(folder), manifest, found),
        *map(Remark, describe_attempts(folder)),
    ]


def read_files(
    source: Source,
    files: list[Path],
    read: Callable[[Path, Progress], _Contents],
    progress: Progress,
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
    for outcome in read_in_parallel(files, attempt, source.size_of, progress, source.team):
        if not isinstance(outcome, _ReadFailure):
            results.append(outcome)
        elif outcome.is_fatal:
            raise RecordingError(outcome.message)
        else:
            problems.append(outcome.message)
    has_history = source.excerpts is None and source.has_history()
    if problems and not (results or has_history):
        raise RecordingError(problems[0])
    return results, [f"{problem}; its calls are left out" for problem in problems]


def mark_over(directory: Path) -> None:
    """Tell processes that inherited the recording, but have not joined it yet, to stay out."""
    with contextlib.suppress(OSError), (directory / MANIFEST).open("r+") as manifest:
        manifest.seek(0, os.SEEK_END)
        manifest.write("over=1\n")


def discard(directory: Path) -> None:
    """Remove what perfzone keeps in a directory, once it is known to hold no file of calls."""
    import shutil  # It is slow to load, and a report has no use for it.

    for pattern in (
        ROSTERS,
        INCOMPLETE,
        CONTROL,
        DRAFTS,
        f"*{SAMPLES_SUFFIX}",
        f"*{MACHINE_SUFFIX}",
    ):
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
    for _ in range(LIVE_READ_ATTEMPTS):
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
    if source.folders:
        _copy_service(source.folders[0].as_it_stands().as_stored(), destination)
    else:
        _copy_files(source, destination)
    with (destination / MANIFEST).open("a") as manifest:
        manifest.write(f"window={source.from_ns} {source.to_ns}\n")
        if "remade" in (read_manifest(Folder(source.path)) or {}):
            manifest.write("remade=1\n")
    source.path = destination
    source.keep_alive = None


def _copy_service(folder: Folder, destination: Path) -> None:
    for file in folder.files():
        if file.suffix in (SEGMENT_SUFFIX, SUFFIX, SAMPLES_SUFFIX, MACHINE_SUFFIX):
            with (
                contextlib.suppress(FileNotFoundError),
                folder.open(file) as original,
                (destination / file.name).open("wb") as copy,
            ):
                copy.writelines(original.pieces(0, original.size()))


def _copy_files(source: Source, destination: Path) -> None:
    import shutil  # as in `discard`

    is_directory = source.path.is_dir()
    folder = Folder(source.path)
    roster = read_roster(folder) if is_directory else Roster()
    files = source.files()
    for file in files:
        shutil.copyfile(file, destination / f"{file.stem}{SUFFIX}")
    stack_files.flush_own_samples()
    for file in source.sample_files():
        with (destination / file.name).open("wb") as copy:
            copy.writelines(stack_files.copy_samples(source.folder_of(file), file))
    for file in source.machine_files():
        shutil.copyfile(file, destination / file.name)
    if is_directory:
        # A process may have listed itself since. The copy lists it only if it has its file.
        listed_now = read_roster(folder).files
        roster.files |= {file.name: "" for file in files if file.name in listed_now}
    roster.save(destination)
