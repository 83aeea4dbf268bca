"""pz.record: starts and stops a recording from inside the program."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from perfzone import _marks
from perfzone._api.reading import Recording
from perfzone.recording.directory import Source, copy_into, mark_over
from perfzone.recording.frames import History
from perfzone.session import lifecycle, workers
from perfzone.session.options import (
    LOCAL_DIR,
    OUTPUT,
    RUN_ID,
    STRICT,
    Settings,
    for_recorder,
    is_on,
    named_events,
    plan_events,
)

# The sources being recorded, so that a view can keep a temporary directory from being removed.
_running: weakref.WeakValueDictionary[Path, Source] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def recording(
    path: str | os.PathLike[str] | None, in_memory: bool, settings: Settings
) -> Iterator[Recording]:
    given = None if path is None else os.fsdecode(path)
    if in_memory and given is not None:
        raise ValueError("a recording is either in memory or at a path; give just one")
    running, settings = _marks.running(), {**settings, LOCAL_DIR: ""}  # it reads its own files
    if named_events(settings):
        _check_events(settings)
    if running:
        block = _view(running, given, settings)
    else:
        block = _in_memory(settings) if in_memory else _own(given, settings)
    with block as source:
        recording = Recording(source)
        recording._history = History(source.from_ns)
        try:
            yield recording
        finally:
            recording._history = None


def _check_events(settings: Settings) -> None:
    from perfzone.counting.events import resolve
    from perfzone.counting.meter import object_to

    if is_on(settings, STRICT):
        object_to(plan_events(settings)["warnings"], strict=True)
    else:
        resolve(named_events(settings))


@contextlib.contextmanager
def _own(path: str | None, settings: Settings) -> Iterator[Source]:
    source = _temporary() if path is None else Source(Path(path).absolute())
    # The path as given, so that an error repeats it and an empty one is refused.
    settings = lifecycle.start({**settings, OUTPUT: str(source.path) if path is None else path})
    _running[source.path] = source
    owner = os.getpid()
    try:
        with workers.following(settings):
            yield source
    finally:
        lifecycle.stop()
        if os.getpid() == owner:
            mark_over(source.path)


@contextlib.contextmanager
def _in_memory(settings: Settings) -> Iterator[Source]:
    lifecycle.start({**settings, OUTPUT: _marks.IN_MEMORY})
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
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def _view(running: tuple[bytes, bytes], path: str | None, settings: Settings) -> Iterator[Source]:
    directory, run_id = Path(os.fsdecode(running[0])), os.fsdecode(running[1])
    # Claiming the running directory again changes nothing, but checks the options.
    where = {OUTPUT: str(directory), RUN_ID: run_id} if path is None else {OUTPUT: path}
    _marks.claim(*for_recorder({**settings, **where}))
    destination = None if path is None else Path(path).absolute()
    whole = _running.get(directory)
    in_memory = whole and directory == Path(_marks.IN_MEMORY)
    source = Source(whole.path if whole and in_memory else directory, _marks.now_ns(), keeps=whole)
    try:
        yield source
    finally:
        source.to_ns = _marks.now_ns()
        if destination:
            copy_into(source, destination)
