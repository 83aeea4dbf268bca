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

_ADAPTERS = {"pyopencl": "opencl", "wgpu": "webgpu", "torch": "cuda", "cupy": "cuda"}
_LIBRARIES = {"opencl": "pyopencl", "pyopencl": "pyopencl", "webgpu": "wgpu", "wgpu": "wgpu"}
_EXTRAS = {"pyopencl": "opencl", "wgpu": "wgpu", "torch": "torch", "cupy": "cupy"}


class Target(NamedTuple):
    """What an adapter makes of the thing it is given. It has put no work on a device."""

    key: Hashable  # of the queue
    make_timer: Callable[[], Timer]
    within: tuple[object, ...] = ()  # passed to mark(); zones nest only if theirs are the same


def zone_on(on: object, queue: str | None, site: Site) -> AbstractContextManager[None]:
    first_lane = None if queue is None else _marks.gpu_queue(queue)
    if target := _target_of(on):
        return _GpuZone(target, first_lane, site)
    return _marks.zone_at(*site[:3], **site[3])


def _target_of(on: Any) -> Target | None:
    """None for PyTorch's CPU device, whose work is done by the time that the block ends."""
    if isinstance(on, str):
        return _adapter(_library_named(on)).target_of(on)  # type: ignore[no-any-return]
    if callable(getattr(on, "mark", None)) and callable(getattr(on, "read", None)):
        _marks.gpu_queue(getattr(on, "name", None))  # type: ignore[arg-type]
        return Target(id(on), lambda: on)
    for kind in type(on).__mro__:
        if (library := kind.__module__.partition(".")[0]) in _ADAPTERS:
            return _adapter(library).target_of(on)  # type: ignore[no-any-return]
    raise TypeError(
        f"a GPU zone cannot be timed on a {type(on).__name__}; give a pyopencl queue, a wgpu "
        "command encoder, a PyTorch or CuPy stream, or an object with name, mark() and read()"
    )


def _adapter(library: str) -> Any:
    name = f"perfzone.integrations.gpu.{_ADAPTERS[library]}"
    return sys.modules.get(name) or importlib.import_module(name)


def _library_named(name: str) -> str:
    """Imports it, if the program has not."""
    if name in _LIBRARIES or name in ("torch", "cupy"):
        choices = [_LIBRARIES.get(name, name)]
    elif name.partition(":")[0] in ("cuda", "cpu"):
        choices = ["torch", "cupy"] if name == "cuda" else ["torch"]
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


def _strand() -> Hashable:
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    return task or threading.get_ident()


_open_trees: dict[Hashable, Tree] = {}


class _GpuZone:
    def __init__(self, target: Target, first_lane: int | None, site: Site) -> None:
        self._target, self._first_lane, self._site = target, first_lane, site
        self._entered: dict[Hashable, list[tuple[Queue, Tree, Zone, Hashable] | None]] = {}

    def __enter__(self) -> None:
        launch, strand = _marks.gpu_launch(*self._site), _strand()
        self._entered.setdefault(strand, []).append(self._begin(launch, strand) if launch else None)

    def _begin(self, launch: bytes, strand: Hashable) -> tuple[Queue, Tree, Zone, Hashable] | None:
        target, zone = self._target, Zone(launch)
        if not (queue := collector.queue_for(target.key, target.make_timer, zone)):
            return None
        first_lane = self._first_lane or _marks.gpu_queue(queue.timer.name)
        key = strand, queue, first_lane, *map(id, target.within)
        tree = _open_trees.get(key) or Tree(first_lane)
        if not queue.add_edge(tree, zone, False, lambda: queue.timer.mark(*target.within)):
            collector.after_skip()
            return None
        tree.open.append(zone)
        if key not in _open_trees:
            _open_trees[key] = tree
            queue.trees.append(tree)
        return queue, tree, zone, key

    def __exit__(self, *_: object) -> None:
        strand = _strand()
        if strand not in self._entered:  # a generator may have moved
            strand = next(iter(self._entered), None)
        entries = self._entered.get(strand)
        entry = entries.pop() if entries else None
        if not entries:
            self._entered.pop(strand, None)
        if entry:
            queue, tree, zone, key = entry
            queue.add_edge(tree, zone, True, lambda: queue.timer.mark(*self._target.within))
            tree.open.remove(zone)
            if not tree.open:
                _open_trees.pop(key, None)
            collector.collect(queue)
