"""Collects the timestamps of GPU zones as they come, and records them. It never waits for one.

A zone has a *probe* at its entry and another at its exit, each of which asks the device for a
timestamp. An outermost zone and those inside it are a *tree*, whose probes the device reaches in
order. Trees do not wait for each other, so work that is never submitted holds up nothing else.
Trees that overlap on one queue are recorded on different *lanes* of it.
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

# Past these limits, zones that are still waiting for a timestamp are counted as lost.
_MAX_TREES_PER_QUEUE = 4096
_MAX_PROBES_PER_TREE = 16384

_QUEUES_KEPT = 64  # Any queue older than the newest so many is closed once it is idle.
_LANES_PER_QUEUE = 4096  # as PZ_LANE_BITS in native/format/format.h allows
_SKIPS_PER_COLLECTION = 256
_DURATION_LIMIT_NS = 2**62
_UNKNOWN_DURATION = -1
_MAX_HEAD_START = 0.05  # as a fraction of a zone's duration; past it the duration is unknown
_MAX_WARNING_CHARACTERS = 400

# How long to wait for the last results as the recording stops, and how often to look for them.
_GRACE_SECONDS = 0.1
_POLL_SECONDS = 0.001


class Timer(Protocol):
    """What a GPU library must offer. docs/reference/frames.md adds optional flush() and close()."""

    name: str

    def mark(self) -> Any:
        """Put a timestamp in the queue and return a handle for it, or None if that cannot be."""

    def read(self, mark: Any, /) -> int | tuple[int, int] | None:
        """The device's time at the mark, or None if it is not known yet. A pair adds the device's
        time during the call of mark()."""


class OutOfOrderTimer:
    """A base for the timer of a queue that may begin work before an earlier mark is reached.

    Its marks wait for all earlier work, and hold up no later work. Its read() returns a pair.
    """


@dataclass(eq=False, slots=True)
class Zone:
    """One call of a GPU zone."""

    launch: bytes  # from _marks.gpu_launch
    id: int = 0  # set once its begin is recorded
    start_ns: int = 0  # on the device's clock
    head_start_ns: int = 0  # how long before `start_ns` its work may have begun
    is_over: bool = False  # recorded whole, or counted as lost


@dataclass(slots=True)
class _Probe:
    """The request for a timestamp at a zone's entry or exit."""

    zone: Zone
    is_exit: bool
    mark: Any  # the timer's handle, or None once there is nothing to wait for
    asked_ns: int  # the CPU's time before the call of mark()
    marked_ns: int  # the CPU's time after it
    device_ns: int | None = None  # the timestamp, if it has come
    seen_ns: int = 0  # the CPU's time when it came


class Tree:
    """An outermost zone and those inside it."""

    def __init__(self, first_lane: int) -> None:
        self.first_lane = first_lane  # of its queue
        self.lane = 0  # its own, chosen when its outermost zone's begin is recorded
        self.open: list[Zone] = []  # entered by the program, and not yet left
        self.probes: collections.deque[_Probe] = collections.deque()  # not yet recorded
        self.begun: list[Zone] = []  # begun in the recording, and not yet ended there
        self.is_abandoned = False

    @property
    def is_done(self) -> bool:
        return self.is_abandoned or not (self.open or self.probes)


class Queue:
    """A device's queue: its timer, and the trees that are waiting on it, the oldest first."""

    def __init__(self, timer: Timer) -> None:
        self.timer = timer
        self.trees: collections.deque[Tree] = collections.deque()
        self._alignment = Alignment()

    def add_probe(
        self, tree: Tree, zone: Zone, mark_arguments: tuple[object, ...], *, is_exit: bool
    ) -> bool:
        """Ask for a timestamp. Returns False if none was taken, and the zone is counted as lost."""
        asked_ns = now_ns()
        mark = None
        timer_declined = False
        if not tree.is_abandoned:
            try:
                mark = self.timer.mark(*mark_arguments)
                timer_declined = mark is None
            except Exception as error:
                _warn(error)
        if mark is None:
            _count_as_lost(zone, skipped=timer_declined)
        # An exit is kept even with no timestamp, since its zone must still be ended.
        if mark is not None or is_exit:
            tree.probes.append(_Probe(zone, is_exit, mark, asked_ns, now_ns()))
        return mark is not None

    def call_optional(self, method: str) -> None:
        """Call the timer's method of that name, if it has one."""
        try:
            getattr(self.timer, method, lambda: None)()
        except Exception as error:
            _warn(error)

    def collect(self, *, thoroughly: bool) -> None:
        """Record what has come. Unless `thoroughly`, stop at the first tree that has to wait."""
        is_crowded = len(self.trees) > _MAX_TREES_PER_QUEUE
        trees = []
        for at in range(len(self.trees)):  # An iterator would fail if another thread appended.
            tree = self.trees[at]
            trees.append(tree)
            is_complete = self._read(tree)
            if not is_complete and not thoroughly and not is_crowded:
                break
        # Nothing is recorded until now, so that every tree is aligned by all of the readings.
        for tree in trees:
            self._record(tree)
            # A crowded queue drops its oldest closed trees, down to half of the limit.
            must_go = is_crowded and len(self.trees) > _MAX_TREES_PER_QUEUE // 2 and not tree.open
            if must_go or len(tree.probes) > _MAX_PROBES_PER_TREE:
                _abandon(tree)
            if tree.is_done:
                self.trees.remove(tree)

    def _read(self, tree: Tree) -> bool:
        """Read the tree's timestamps in order. Returns False at the first that has not come."""
        for at in range(len(tree.probes)):
            probe = tree.probes[at]
            if probe.device_ns is not None or probe.mark is None:
                continue
            try:
                result = self.timer.read(probe.mark)
                if result is None:
                    return False
                self._accept(probe, result)
            except Exception as error:
                _warn(error)
            probe.mark = None
        return True

    def _accept(self, probe: _Probe, result: int | tuple[int, int]) -> None:
        """Store what Timer.read() returned, and use it to align the clocks."""
        times = result if isinstance(result, tuple) else (result,)
        device_ns, *during_mark_ns = map(int, times)
        probe.seen_ns = now_ns()
        probe.device_ns = device_ns
        self._alignment.observe(device_ns, probe.asked_ns, probe.seen_ns)
        for each_ns in during_mark_ns:
            self._alignment.observe(each_ns, probe.asked_ns, probe.marked_ns)
            if isinstance(self.timer, OutOfOrderTimer) and not probe.is_exit:
                probe.zone.head_start_ns = device_ns - each_ns

    def _record(self, tree: Tree) -> None:
        """Record the tree's probes, up to the first that is still waiting."""
        while tree.probes and tree.probes[0].mark is None:
            probe = tree.probes.popleft()
            if probe.is_exit:
                _record_end(tree, probe.zone, probe.device_ns)
            elif probe.device_ns is None:
                _count_as_lost(probe.zone)
            else:
                self._record_begin(tree, probe, probe.device_ns)

    def _record_begin(self, tree: Tree, probe: _Probe, device_ns: int) -> None:
        zone = probe.zone
        if not tree.begun:
            tree.lane = _free_lane(tree.first_lane)
            if not tree.lane:
                _count_as_lost(zone)
                return
            _busy_lanes.add(tree.lane)

        # The begin lies both within the alignment's bounds and between the probe's two times. If
        # those ranges do not meet, a clock has jumped since, and only the second is trusted.
        earliest_ns, latest_ns = self._alignment.bounds(device_ns)
        if earliest_ns > latest_ns or earliest_ns > probe.seen_ns or latest_ns < probe.asked_ns:
            earliest_ns = probe.asked_ns
            latest_ns = probe.seen_ns
        else:
            earliest_ns = max(earliest_ns, probe.asked_ns)
            latest_ns = min(latest_ns, probe.seen_ns)

        depth = len(tree.begun)
        zone.start_ns = device_ns
        zone.id = _marks.gpu_begin(zone.launch, tree.lane, depth, device_ns, earliest_ns, latest_ns)
        tree.begun.append(zone)


_queues: dict[Hashable, Queue] = {}  # by Target.key, the oldest first
_busy_lanes: set[int] = set()
_skip_counter = itertools.count()
_collect_lock = threading.Lock()
_new_queue_lock = threading.RLock()

# In a forked child this keeps the parent's queues alive, so that their timers are never released.
_inherited_queues: list[Queue] = []


def _warn(error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}"
    one_line = " ".join(cause.replace("\0", " ").split())
    message = f"a GPU zone could not be timed: {one_line[:_MAX_WARNING_CHARACTERS]}"
    _marks.warn(message.encode(errors="backslashreplace"))


def _free_lane(first_lane: int) -> int:
    """A lane of the queue that no tree is using, or 0. The first is left to pz.add_gpu_zone."""
    for lane in range(first_lane + 1, first_lane + _LANES_PER_QUEUE):
        if lane not in _busy_lanes:
            return lane
    return 0


def _count_as_lost(zone: Zone, *, skipped: bool = False) -> None:
    """Count a zone once: as skipped if its queue could not time it, and else as unresolved."""
    if not zone.is_over:
        zone.is_over = True
        _marks.gpu_lose(zone.launch, skipped)


def _record_end(tree: Tree, zone: Zone, device_ns: int | None) -> None:
    """End a zone, if its begin was recorded. Any that are still begun inside it are lost."""
    if zone not in tree.begun:
        return
    while tree.begun[-1] is not zone:
        _record_end(tree, tree.begun[-1], None)
    duration_ns = _UNKNOWN_DURATION if device_ns is None else device_ns - zone.start_ns
    if not 0 <= duration_ns < _DURATION_LIMIT_NS:
        _count_as_lost(zone)
        duration_ns = _UNKNOWN_DURATION
    elif zone.head_start_ns > _MAX_HEAD_START * duration_ns:
        _marks.warn(
            b"a GPU zone has no duration, as its out-of-order queue may have begun its work before "
            b"its first timestamp; use an in-order queue, or let the queue finish before the zone"
        )
        _count_as_lost(zone, skipped=True)
        duration_ns = _UNKNOWN_DURATION
    zone.is_over = True
    _marks.gpu_end(zone.launch, tree.lane, zone.id, duration_ns)
    tree.begun.pop()
    if not tree.begun:
        _busy_lanes.discard(tree.lane)


def _abandon(tree: Tree) -> None:
    """Stop waiting for a tree, and count its unfinished zones as lost."""
    tree.is_abandoned = True
    if tree.begun:
        _record_end(tree, tree.begun[0], None)
    while tree.probes:
        _count_as_lost(tree.probes.popleft().zone)


def queue_for(key: Hashable, make_timer: Callable[[], Timer], zone: Zone) -> Queue | None:
    """Find or make a queue. If no timer can be made, count the zone as lost and return None."""
    try:
        with _new_queue_lock:
            return _queues.get(key) or _queues.setdefault(key, Queue(make_timer()))
    except Exception as error:
        _warn(error)
        _count_as_lost(zone)
        return None


def collect(only: Queue | None = None) -> None:
    """Record what has come: on every queue thoroughly, or on `only` as far as its first wait.

    It does nothing if another thread is already collecting.
    """
    if not _queues or not _collect_lock.acquire(blocking=False):
        return
    try:
        if only:
            only.collect(thoroughly=False)
        else:
            for queue in list(_queues.values()):
                queue.collect(thoroughly=True)
        for key, queue in list(_queues.items())[:-_QUEUES_KEPT]:
            if not queue.trees:
                _queues.pop(key).call_optional("close")
    finally:
        _collect_lock.release()


def after_skip() -> None:
    """Now and then, look past work that was never submitted, so as to free the timer's marks."""
    if next(_skip_counter) % _SKIPS_PER_COLLECTION == 0:
        collect()


@atexit.register
def uninstall() -> None:
    """Record the timestamps that come in a short while, and count the rest as lost."""
    deadline = time.monotonic() + _GRACE_SECONDS
    queues = list(_queues.values())
    for queue in queues:
        queue.call_optional("flush")
    try:
        collect()
        while time.monotonic() < deadline and any(map(_has_probes, queues)):
            time.sleep(_POLL_SECONDS)
            collect()
    finally:
        _close_queues(queues)


def _has_probes(queue: Queue) -> bool:
    return any(tree.probes for tree in list(queue.trees))


def _close_queues(queues: list[Queue]) -> None:
    with _collect_lock:
        _queues.clear()
        for queue in queues:
            while queue.trees:
                _abandon(queue.trees.popleft())
            queue.call_optional("close")


def _reset_after_fork() -> None:
    """A forked child must not touch its parent's devices, even to release them."""
    global _collect_lock, _new_queue_lock
    _collect_lock = threading.Lock()
    _new_queue_lock = threading.RLock()
    _inherited_queues.extend(_queues.values())
    _queues.clear()
    _busy_lanes.clear()


os.register_at_fork(after_in_child=_reset_after_fork)
_marks.gpu_set_collector(collect)
