"""pz.gpu_zone: finds the timer for what it is given, and marks the queue at each end of a block."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from perfzone import _marks
from perfzone.integrations.gpu import collector
from perfzone.integrations.gpu.collector import Queue, Timer, Tree, Zone

Site = tuple[str, str, int, dict[str, Any]]  # name, file, line and tags

# The module of this package that handles each library.
_ADAPTERS = {"pyopencl": "opencl", "wgpu": "webgpu", "torch": "cuda", "cupy": "cuda"}

# The library that a user means by each name, other than a device's.
_LIBRARY_BY_NAME = {
    "opencl": "pyopencl",
    "pyopencl": "pyopencl",
    "webgpu": "wgpu",
    "wgpu": "wgpu",
    "torch": "torch",
    "cupy": "cupy",
}

# The extra of perfzone that installs each library.
_EXTRAS = {"pyopencl": "opencl", "wgpu": "wgpu", "torch": "torch", "cupy": "cupy"}


class Target(NamedTuple):
    """What an adapter makes of the thing it is given. It has put no work on a device."""

    key: Hashable  # identifies the queue
    make_timer: Callable[[], Timer]
    mark_arguments: tuple[object, ...] = ()  # Zones nest only if theirs are the same objects.


def zone_on(on: object, queue: str | None, site: Site) -> AbstractContextManager[None]:
    """What pz.gpu_zone returns. On PyTorch's CPU device, that is an ordinary zone."""
    first_lane = None if queue is None else _marks.gpu_queue(queue)
    if target := _target_of(on):
        return _GpuZone(target, first_lane, site)
    name, file, line, tags = site
    return _marks.zone_at(name, file, line, **tags)


def _target_of(on: Any) -> Target | None:
    """None for PyTorch's CPU device, whose work is done by the time that the block ends."""
    if isinstance(on, str):
        return _adapter(_library_named(on)).target_of(on)  # type: ignore[no-any-return]
    if callable(getattr(on, "mark", None)) and callable(getattr(on, "read", None)):
        # This is the user's own timer. Naming its queue now raises if its name is not valid.
        _marks.gpu_queue(getattr(on, "name", None))  # type: ignore[arg-type]
        return Target(id(on), lambda: on)
    for kind in type(on).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in _ADAPTERS:
            return _adapter(library).target_of(on)  # type: ignore[no-any-return]
    raise TypeError(
        f"a GPU zone cannot be timed on a {type(on).__name__}; give a pyopencl queue, a wgpu "
        "command encoder, a PyTorch or CuPy stream, or an object with name, mark() and read()"
    )


def _adapter(library: str) -> Any:
    name = f"perfzone.integrations.gpu.{_ADAPTERS[library]}"
    return sys.modules.get(name) or importlib.import_module(name)


def _library_named(name: str) -> str:
    """The library that a name or a device means. It is imported, if the program has not done so."""
    if name in _LIBRARY_BY_NAME:
        choices = [_LIBRARY_BY_NAME[name]]
    elif name == "cuda":
        choices = ["torch", "cupy"]
    elif name.partition(":")[0] in ("cuda", "cpu"):
        choices = ["torch"]
    else:
        raise ValueError(f"{name!r} names no device; give 'cuda', 'torch', 'cupy', or a queue")
    for library in choices:
        if sys.modules.get(library):
            return library
    for library in choices:
        if importlib.util.find_spec(library):
            importlib.import_module(library)
            return library
    extras = " or ".join(f"perfzone[{_EXTRAS[library]}]" for library in choices)
    raise ImportError(f"a GPU zone on {name!r} needs {' or '.join(choices)}; install {extras}")


def _execution_context() -> Hashable:
    """The running asyncio task, or else the thread. Zones nest only within one of these."""
    asyncio = sys.modules.get("asyncio")
    try:
        task = asyncio.current_task() if asyncio else None
    except RuntimeError:  # No event loop is running.
        task = None
    return task or threading.get_ident()


# The trees that have a zone open. A new zone joins the tree with its key, if there is one.
_open_trees: dict[Hashable, Tree] = {}

# What __exit__ needs of a zone that has begun. The last item is its tree's key in _open_trees.
_Entry = tuple[Queue, Tree, Zone, Hashable]


class _GpuZone:
    """The context manager. It may be entered again inside itself, and by many threads or tasks."""

    def __init__(self, target: Target, first_lane: int | None, site: Site) -> None:
        self._target = target
        self._first_lane = first_lane
        self._site = site
        # A stack for each execution context, with None for a zone that is not being recorded.
        self._entered: dict[Hashable, list[_Entry | None]] = {}

    def __enter__(self) -> None:
        launch = _marks.gpu_launch(*self._site)
        context = _execution_context()
        entries = self._entered.setdefault(context, [])
        entries.append(self._begin(launch, context) if launch else None)

    def _begin(self, launch: bytes, context: Hashable) -> _Entry | None:
        """Mark the queue, and add the zone to a tree. Returns None if the zone is lost."""
        target = self._target
        zone = Zone(launch)
        queue = collector.queue_for(target.key, target.make_timer, zone)
        if queue is None:
            return None
        first_lane = self._first_lane or _marks.gpu_queue(queue.timer.name)
        key = context, queue, first_lane, *map(id, target.mark_arguments)
        tree = _open_trees.get(key) or Tree(first_lane)
        if not queue.add_probe(tree, zone, target.mark_arguments, is_exit=False):
            collector.after_skip()
            return None
        tree.open.append(zone)
        if key not in _open_trees:
            _open_trees[key] = tree
            queue.trees.append(tree)
        return queue, tree, zone, key

    def __exit__(self, *_: object) -> None:
        context = _execution_context()
        if context not in self._entered:  # A generator may have moved to another thread or task.
            context = next(iter(self._entered), None)
        entries = self._entered.get(context)
        entry = entries.pop() if entries else None
        if not entries:
            self._entered.pop(context, None)
        if entry:
            queue, tree, zone, key = entry
            queue.add_probe(tree, zone, self._target.mark_arguments, is_exit=True)
            tree.open.remove(zone)
            if not tree.open:
                _open_trees.pop(key, None)
            collector.collect(queue)
