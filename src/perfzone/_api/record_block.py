"""The `with` block of `pz.record`: starts and stops a recording from inside the program."""

import contextlib
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from perfzone import _marks
from perfzone._api.reading import Recording
from perfzone.recording.attempts import attempt_directory
from perfzone.recording.directory import Source, copy_into, mark_over
from perfzone.recording.folders import Folder
from perfzone.recording.frames import History
from perfzone.recording.service import UnreadService, is_service
from perfzone.recording.stack_files import flush_own_samples
from perfzone.session import lifecycle, sampler, workers
from perfzone.session.options import Options

# The sources being recorded, so that a view can keep a temporary directory from being removed.
_running: weakref.WeakValueDictionary[Path, Source] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def recording(
    path: str | os.PathLike[str] | None, in_memory: bool, options: Options
) -> Iterator[Recording]:
    given = None if path is None else os.fsdecode(path)
    if in_memory and given is not None:
        raise ValueError("a recording is either in memory or at a path; give just one")
    running = _marks.running()
    # The block may read its own files, so they cannot wait in a local directory until exit.
    options = options.replace(local_dir="")
    if options.named_events:
        _check_events(options)
    sampler.chosen_rate(options)
    if running:
        block = _view(running, given, options)
    elif in_memory:
        block = _in_memory(options)
    else:
        block = _in_directory(given, options)
    with block as source:
        recording = Recording(source)
        recording._history = History(source.from_ns)
        try:
            yield recording
        finally:
            recording._history = None


def _check_events(options: Options) -> None:
    from perfzone.counting.events import resolve
    from perfzone.counting.meter import warn_or_raise
    from perfzone.session.event_plan import plan_events

    if options.strict:
        warn_or_raise(plan_events(options)["warnings"], strict=True)
    else:
        resolve(options.named_events)


@contextlib.contextmanager
def _in_directory(path: str | None, options: Options) -> Iterator[Source]:
    source = _temporary() if path is None else Source(Path(path).absolute())
    # The recorder gets the path as given, so that an error repeats it and an empty one is refused.
    output = source.path if path is None else path
    options = lifecycle.start(options.replace(output=output, sampler=""))
    if not os.path.samefile(options.output, source.path):  # It is a later attempt of a job.
        source.path = Path(options.output)
    _running[source.path] = source
    owner = os.getpid()
    try:
        with _sampling(options) as options, workers.following(options):
            yield source
    finally:
        lifecycle.stop()
        if os.getpid() == owner:
            mark_over(source.path)


@contextlib.contextmanager
def _sampling(options: Options) -> Iterator[Options]:
    """Runs a sampler, if one is wanted and there is none. Gives the options that have its name."""
    is_wanted = options.stacks.is_asked_for and options.output != _marks.IN_MEMORY
    started = is_wanted and not options.sampler and sampler.try_to_start(options, is_child=False)
    if not started:
        yield options
        return
    owner = os.getpid()
    try:
        lifecycle.use_sampler(started.name)
        yield options.replace(sampler=started.name)
    finally:
        lifecycle.use_sampler("")
        if os.getpid() == owner:
            started.stop()


@contextlib.contextmanager
def _in_memory(options: Options) -> Iterator[Source]:
    lifecycle.start(options.replace(output=_marks.IN_MEMORY, sampler=""))
    try:
        descriptor = os.open(_marks.own_file(), os.O_RDONLY)
        source = _running[Path(_marks.IN_MEMORY)] = Source(Path(f"/proc/self/fd/{descriptor}"))
        weakref.finalize(source, os.close, descriptor)
        yield source
    finally:
        lifecycle.stop()


def _temporary() -> Source:
    source = Source(Path(tempfile.mkdtemp(prefix="perfzone-")).absolute())
    weakref.finalize(source, _remove, source.path, os.getpid())
    return source


def _remove(directory: Path, owner: int) -> None:
    """A forked child inherits the finalizer, but must leave its parent's directory alone."""
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def _view(running: tuple[bytes, bytes], path: str | None, options: Options) -> Iterator[Source]:
    """The part of the running recording that the block covers, copied to `path` at the end."""
    directory = Path(os.fsdecode(running[0]))
    if path is None:
        # Claiming the running directory again changes nothing, but checks the options.
        _marks.claim(*lifecycle.joining(running, options).for_recorder())
        destination = None
    else:
        destination = _claim_for_copy(path, options)
    whole = _running.get(directory)
    if whole and directory == Path(_marks.IN_MEMORY):
        directory = whole.path
    source = Source(directory, _marks.now_ns(), keep_alive=whole)
    with contextlib.suppress(OSError):
        if is_service(Folder(directory)):
            source.folders = (UnreadService(directory),)
    try:
        with _sampling(lifecycle.joining(running, options)):
            yield source
    finally:
        source.to_ns = _marks.now_ns()
        if destination:
            flush_own_samples()
            copy_into(source, destination)
            if source.folders:
                source.folders = (UnreadService(destination),)


def _claim_for_copy(path: str, options: Options) -> Path:
    """The ranks of a job share the directory, but its attempts must not."""
    for attempt in itertools.count(1):
        directory = path if attempt == 1 else attempt_directory(Path(path), attempt)
        _marks.claim(*options.replace(output=directory).for_recorder())
        if _marks.take_seat(os.fsencode(directory)):
            break
    return Path(directory).absolute()
