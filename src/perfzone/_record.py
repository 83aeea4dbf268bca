"""pz.record: starts and stops a recording from inside the program."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from perfzone import _marks
from perfzone._api import Recording
from perfzone._environment import VARIABLES
from perfzone.recording.directory import Source, copy_into

# The sources being recorded, so that a view can keep a temporary directory from being removed.
_running: weakref.WeakValueDictionary[Path, Source] = weakref.WeakValueDictionary()


def recording(
    path: str | os.PathLike[str] | None, events: str | Iterable[str] | None
) -> contextlib.AbstractContextManager[Recording]:
    names = [events] if isinstance(events, str) else list(events or ())
    if not all(isinstance(name, str) for name in names):
        raise TypeError('events are named by strings, as in events=["page-faults"]')
    return _recording(None if path is None else os.fsencode(path), os.fsencode(",".join(names)))


@contextlib.contextmanager
def _recording(path: bytes | None, events: bytes) -> Iterator[Recording]:
    running = _marks.running()
    with _view(running, path, events) if running else _own(path, events) as source:
        yield Recording(source)


@contextlib.contextmanager
def _own(path: bytes | None, events: bytes) -> Iterator[Source]:
    source = _temporary() if path is None else Source(Path(os.fsdecode(path)).absolute())
    # The path as given, so that an error repeats it and an empty one is refused.
    _marks.start(bytes(source.path) if path is None else path, b"", events)
    _running[source.path] = source
    before = {variable: os.environb.get(variable) for variable in VARIABLES}
    try:
        os.environb.update(zip(VARIABLES, _marks.running() or (), strict=False))
        yield source
    finally:
        _marks.stop()
        for variable, value in before.items():
            if value is None:
                os.environb.pop(variable, None)
            else:
                os.environb[variable] = value


def _temporary() -> Source:
    source = Source(Path(tempfile.mkdtemp(prefix="perfzone-")).absolute())
    weakref.finalize(source, _remove, source.path, os.getpid())
    return source


def _remove(directory: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def _view(
    running: tuple[bytes, bytes, bytes], path: bytes | None, events: bytes
) -> Iterator[Source]:
    directory = Path(os.fsdecode(running[0]))
    # Claiming the running directory again changes nothing, but checks the events.
    _marks.claim(*(running[:2] if path is None else (path, b"")), events)
    destination = None if path is None else Path(os.fsdecode(path)).absolute()
    source = Source(directory, from_ns=_marks.now_ns(), keeps=_running.get(directory))
    try:
        yield source
    finally:
        source.to_ns = _marks.now_ns()
        if destination:
            copy_into(source, destination)
