"""Collects the timestamps of GPU zones as they come, and records them. It never waits for one.

An outermost zone and those inside it are a *tree*, whose edges the device reaches in order. Trees
do not wait for each other, so work that is never submitted holds up nothing else.
"""

from __future__ import annotations

import atexit
import collections
import itertools
import os
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from perfzone import _marks
from perfzone._marks import now_ns
from perfzone.integrations.gpu.alignment import Alignment

_MOST_TREES, _MOST_EDGES = 4096, 16384  # that wait on a queue, and in a tree
_IDLE_QUEUES, _LANES = 64, 4096
_SKIPS_A_COLLECTION, _skips = 256, itertools.count()
_GRACE_SECONDS = 0.1  # for the last results, as the recording stops


class Timer(Protocol):
    """What a GPU library must offer. It may also have flush() and close(): see docs/frames.md."""

    name: str

    def mark(self) -> Any:
        """Put a timestamp in the queue and return a handle for it, or None if that cannot be."""

    def read(self, mark: Any, /) -> int | tuple[int, int] | None:
        """The device's time at the mark, or None if it is not known yet. A pair adds the device's
        time during the call of mark()."""


@dataclass(eq=False, slots=True)
class Zone:
    launch: bytes
    id: int = 0  # once its begin is recorded
    start_ns: int = 0
    is_over: bool = False  # recorded whole, or counted as lost


@dataclass(slots=True)
class _Edge:
    zone: Zone
    is_end: bool
    mark: Any
    asked_ns: int
    marked_ns: int
    device_ns: int | None = None
    seen_ns: int = 0


class Tree:
    def __init__(self, first_lane: int) -> None:
        self.first_lane, self.lane = first_lane, 0
        self.open: list[Zone] = []  # in the program
        self.edges: collections.deque[_Edge] = collections.deque()
        self.begun: list[Zone] = []  # in the recording
        self.is_given_up = False

    @property
    def is_done(self) -> bool:
        return self.is_given_up or not (self.open or self.edges)


class Queue:
    def __init__(self, timer: Timer) -> None:
        self.timer = timer
        self.trees: collections.deque[Tree] = collections.deque()
        self._alignment = Alignment()

    def add_edge(self, tree: Tree, zone: Zone, is_end: bool, mark: Callable[[], Any]) -> bool:
        """False if the queue took no timestamp, and the zone has been counted as lost."""
        asked_ns, made, failed = now_ns(), None, True
        try:
            if not tree.is_given_up:
                made, failed = mark(), False
        except Exception as error:
            _warn(error)
        if made is None:
            _lose(zone, skipped=not failed)
        if made is not None or is_end:
            tree.edges.append(_Edge(zone, is_end, made, asked_ns, now_ns()))
        return made is not None

    def ask(self, method: str) -> None:
        """Call one that a timer need not have."""
        try:
            getattr(self.timer, method, lambda: None)()
        except Exception as error:
            _warn(error)

    def collect(self, *, thoroughly: bool) -> None:
        """Unless `thoroughly`, it stops at the first tree that has to wait."""
        trees, is_crowded = [], len(self.trees) > _MOST_TREES
        for at in range(len(self.trees)):  # others may append meanwhile
            trees.append(self.trees[at])
            if not self._read(trees[-1]) and not thoroughly and not is_crowded:
                break
        for tree in trees:  # only now, so that each has the benefit of all the readings
            self._record(tree)
            must_go = is_crowded and len(self.trees) > _MOST_TREES // 2 and not tree.open
            if must_go or len(tree.edges) > _MOST_EDGES:
                give_up(tree)
            if tree.is_done:
                self.trees.remove(tree)

    def _read(self, tree: Tree) -> bool:
        for at in range(len(tree.edges)):
            edge = tree.edges[at]
            if edge.device_ns is not None or edge.mark is None:
                continue
            try:
                if (result := self.timer.read(edge.mark)) is None:
                    return False
                self._take(edge, result)
            except Exception as error:
                _warn(error)
            edge.mark = None
        return True

    def _take(self, edge: _Edge, result: int | tuple[int, int]) -> None:
        device_ns, *queued_ns = map(int, result if isinstance(result, tuple) else [result])
        edge.device_ns, edge.seen_ns = device_ns, now_ns()
        self._alignment.observe(device_ns, edge.asked_ns, edge.seen_ns)
        for each_ns in queued_ns:
            self._alignment.observe(each_ns, edge.asked_ns, edge.marked_ns)

    def _record(self, tree: Tree) -> None:
        while tree.edges and tree.edges[0].mark is None:
            edge = tree.edges.popleft()
            if edge.is_end:
                _end(tree, edge.zone, edge.device_ns)
            elif edge.device_ns is None:
                _lose(edge.zone)
            else:
                self._begin(tree, edge, edge.device_ns)

    def _begin(self, tree: Tree, edge: _Edge, device_ns: int) -> None:
        earliest_ns, latest_ns = self._alignment.bounds(device_ns)
        if not earliest_ns <= latest_ns or earliest_ns > edge.seen_ns or latest_ns < edge.asked_ns:
            earliest_ns, latest_ns = edge.asked_ns, edge.seen_ns  # the clock has jumped since
        if not tree.begun:
            lanes = range(tree.first_lane + 1, tree.first_lane + _LANES)
            tree.lane = next(itertools.filterfalse(_busy_lanes.__contains__, lanes), 0)
            if not tree.lane:
                return _lose(edge.zone)
            _busy_lanes.add(tree.lane)
        zone, bounds = edge.zone, (max(earliest_ns, edge.asked_ns), min(latest_ns, edge.seen_ns))
        zone.start_ns = device_ns
        zone.id = _marks.gpu_begin(zone.launch, tree.lane, len(tree.begun), device_ns, *bounds)
        tree.begun.append(zone)


_queues: dict[Hashable, Queue] = {}
_busy_lanes: set[int] = set()
_collecting, _making = threading.Lock(), threading.RLock()


def _warn(error: Exception) -> None:
    cause = " ".join(f"{type(error).__name__}: {error}".replace("\0", " ").split())
    _marks.warn(f"a GPU zone could not be timed: {cause[:400]}".encode(errors="backslashreplace"))


def _lose(zone: Zone, *, skipped: bool = False) -> None:
    if not zone.is_over:
        zone.is_over = True
        _marks.gpu_lose(zone.launch, skipped)


def _end(tree: Tree, zone: Zone, device_ns: int | None) -> None:
    if zone not in tree.begun:
        return
    while tree.begun[-1] is not zone:
        _end(tree, tree.begun[-1], None)
    duration_ns = -1 if device_ns is None else device_ns - zone.start_ns
    if not 0 <= duration_ns < 2**62:
        _lose(zone)
        duration_ns = -1
    zone.is_over = True
    _marks.gpu_end(zone.launch, tree.lane, zone.id, duration_ns)
    tree.begun.pop()
    if not tree.begun:
        _busy_lanes.discard(tree.lane)


def give_up(tree: Tree) -> None:
    tree.is_given_up = True
    if tree.begun:
        _end(tree, tree.begun[0], None)
    while tree.edges:
        _lose(tree.edges.popleft().zone)


def queue_for(key: Hashable, make_timer: Callable[[], Timer], zone: Zone) -> Queue | None:
    """None if no timer can be made, and the zone has been counted as lost."""
    try:
        with _making:
            return _queues.get(key) or _queues.setdefault(key, Queue(make_timer()))
    except Exception as error:
        _warn(error)
        _lose(zone)
        return None


def collect(only: Queue | None = None) -> None:
    """If another thread is at it, that will do."""
    if not _queues or not _collecting.acquire(blocking=False):
        return
    try:
        for queue in [only] if only else list(_queues.values()):
            queue.collect(thoroughly=not only)
        for key, queue in list(_queues.items())[:-_IDLE_QUEUES]:
            if not queue.trees:
                _queues.pop(key).ask("close")
    finally:
        _collecting.release()


def after_skip() -> None:
    """Now and then, looks past work that was never submitted, so as to free the timer's marks."""
    if not next(_skips) % _SKIPS_A_COLLECTION:
        collect()


@atexit.register
def uninstall() -> None:
    """Takes what comes in a short while, and counts the rest as lost."""
    deadline = time.monotonic() + _GRACE_SECONDS
    queues = list(_queues.values())
    for queue in queues:
        queue.ask("flush")
    try:
        collect()
        while time.monotonic() < deadline and any(
            tree.edges for queue in queues for tree in list(queue.trees)
        ):
            time.sleep(0.001)
            collect()
    finally:
        _forget(queues)


def _forget(queues: list[Queue]) -> None:
    with _collecting:
        _queues.clear()
        for queue in queues:
            while queue.trees:
                give_up(queue.trees.popleft())
            queue.ask("close")


def _forget_parent() -> None:
    """A forked child must not touch its parent's devices, even to release them."""
    global _collecting, _making
    _collecting, _making = threading.Lock(), threading.RLock()
    _inherited.extend(_queues.values())
    _queues.clear()
    _busy_lanes.clear()


_inherited: list[Queue] = []
os.register_at_fork(after_in_child=_forget_parent)
_marks.gpu_set_collector(collect)
