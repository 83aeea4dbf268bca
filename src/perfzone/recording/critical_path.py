"""Finds a call's *critical path*: which of its family it was waiting for at each moment.

The recording does not say what a task awaited. So a wait is given to another task only if the
waiter went on when that task let it. Working back from the end of each wait, that is a task which

- was created by the waiter, directly or not, and ended;
- was so created, and keeps waking the waiter, as one that hands it messages does;
- was so created, and itself ended the call, as one that sends a response's last byte does; or
- kept the waiter's event loop for one long step.

    request    |==|. . . . . . . . . . . . . .|==|
    awaited        |==|. . . . . . . . . .|==|
    quicker           |=|. . . .|=|
    forgotten           |=|. . . . . . . . . . . . . .|=|
    path       rrrrraaaaaaaaaaaaaaaaaaaaaaaaarrrrr

Once a waiter is ready, its loop neither goes idle nor has more than a few turns before it runs it.
So "when" is measured to the earliest that it can have been ready, and a busy loop hides no link.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from perfzone._base.service_names import DETAIL_TAGS, REQUEST, TASK
from perfzone.recording.families import Family, Member
from perfzone.recording.stretches import AWAITS as AWAITS
from perfzone.recording.stretches import QUEUED as QUEUED
from perfzone.recording.stretches import RUNS as RUNS
from perfzone.recording.stretches import Step, Task, steps_of, tasks_of
from perfzone.recording.stretches import Stretch as Stretch

# A waiter may seem not to be ready for this long after a task has ended, as it waits for a CPU or
# the GIL: the share of the time waited for that task, or else the time.
_IDLE_SHARE = 0.1
_IDLE_NS = 500_000
_IDLE_ACROSS_THREADS_NS = 2_000_000
_IDLE_AFTER_STEP_NS = 100_000  # A step is weaker evidence than an end.

_LONGEST_DELAY_NS = 20_000_000  # that a busy loop may add, unless the wait was longer than that
_LONG_STEP_NS = 1_000_000
_FEWEST_HAND_OVERS = 2

# A call of one of these waits for another process, whatever the tasks around it do.
CLIENT_ZONES = DETAIL_TAGS.keys() - {REQUEST, TASK}


class Path(NamedTuple):
    family: Family
    stretches: list[Stretch]  # in order of time, from the root's start to its end
    spawned: list[Stretch]  # all in which a spawned task ran, on the path or not


def critical_path(family: Family) -> list[Stretch]:
    return find_path(family).stretches


def find_path(family: Family) -> Path:
    own, *spawned = tasks_of(family)
    stretches = _Search(own, spawned).path() if spawned and own.stretches else own.stretches
    running = [each for task in spawned for each in task.stretches if each.kind == RUNS]
    return Path(family, stretches, running)


class _Window(NamedTuple):
    """A time for which the path goes through one task."""

    task: Task
    from_ns: int
    to_ns: int
    waiter: Stretch | None = None


class _Search:
    def __init__(self, own: Task, spawned: list[Task]) -> None:
        self._own = own
        self._steps = [step for task in spawned for step in steps_of(task)]
        self._steps.sort(key=lambda step: step.to_ns)
        self._ends_ns = [step.to_ns for step in self._steps]
        self._closing = self._find_closing_step()
        self._hands_over: dict[tuple[Task, Task], bool] = {}
        self._path: list[Stretch] = []
        self._windows = [_Window(own, own.stretches[0].from_ns, own.stretches[-1].to_ns)]

    def path(self) -> list[Stretch]:
        while self._windows:
            window = self._windows.pop()
            for stretch in _stretches_in(window):
                if stretch.kind == AWAITS or stretch.blocked_ns:
                    self._divide_wait(window.task, stretch)
                else:
                    self._path.append(stretch)
        return sorted(self._path, key=lambda stretch: stretch.from_ns)

    def _steps_ending_in(self, from_ns: int, to_ns: int) -> Iterator[Step]:
        """The latest comes first."""
        first = bisect.bisect_right(self._ends_ns, from_ns)
        last = bisect.bisect_right(self._ends_ns, to_ns)
        return (self._steps[at] for at in reversed(range(first, last)))

    # ---- Dividing one wait ----

    def _divide_wait(self, waiter: Task, whole: Stretch) -> None:
        """`wait` is the earlier part that is still to be divided, and `kept` the waiter's own."""
        wait = whole._replace(blocked_ns=whole.blocked_ns + self._work_within(whole))
        kept = []
        while wait.to_ns > wait.from_ns and (found := self._awaited(waiter, wait)):
            window, ready_ns = found
            kept.append((window.to_ns, wait.to_ns))
            self._enter(window, wait)
            blocked_ns = max(wait.blocked_ns - (window.to_ns - window.from_ns), 0)
            wait = wait._replace(to_ns=window.from_ns, blocked_ns=blocked_ns, ready_ns=ready_ns)
        if not kept:
            self._path.append(whole)
            return
        kept.append((wait.from_ns, wait.to_ns))
        kept_ns = sum(to_ns - from_ns for from_ns, to_ns in kept)
        for from_ns, to_ns in kept:
            if to_ns > from_ns:
                # The waiter needed no CPU while it waited, so all its waits for one are here.
                part, length_ns = whole.cut(from_ns, to_ns), to_ns - from_ns
                preempted_ns = min(whole.preempted_ns / kept_ns, 1) * length_ns
                blocked_ns = min(wait.blocked_ns / kept_ns * length_ns, part.blocked_ns)
                blocked_ns = min(blocked_ns, length_ns - preempted_ns)
                self._path.append(part._replace(blocked_ns=blocked_ns, preempted_ns=preempted_ns))

    def _work_within(self, wait: Stretch) -> float:
        """A blocked thread may be lent to the tasks that it waits for, as asgiref's is."""
        if wait.kind != RUNS:
            return 0
        steps = self._steps_ending_in(wait.from_ns, wait.to_ns)
        return sum(
            stretch.to_ns - stretch.from_ns - stretch.blocked_ns - stretch.preempted_ns
            for step in steps
            if step.first.leg.tid == wait.leg.tid and step.from_ns > wait.from_ns
            for stretch in _stretches_in(_Window(step.task, step.from_ns, step.to_ns))
        )

    def _enter(self, window: _Window, wait: Stretch) -> None:
        """Before a job's start, the stack that is worth seeing is the waiter's."""
        job = window.task.outermost
        if window.from_ns < job.start_ns:
            queued = wait.cut(window.from_ns, job.start_ns)
            self._path.append(
                queued._replace(member=job, kind=QUEUED, blocked_ns=0, preempted_ns=0)
            )
        self._windows.append(window)

    def _awaited(self, waiter: Task, wait: Stretch) -> tuple[_Window, int] | None:
        """What ended the wait, and how early the waiter can have been ready as that began."""
        if window := self._toward_closing_step(waiter, wait):
            return window, window.from_ns
        for step in self._steps_ending_in(wait.from_ns, wait.to_ns):
            window = _since_creation(step.task, wait, step.to_ns)
            if step.task is waiter or window.from_ns >= window.to_ns:
                continue
            if _may_wait_for(step.task, waiter, wait.member) and (
                _ended_wait(step, wait, window) or self._handed_over(step, waiter, wait)
            ):
                return window, _ready_before(step.task.stretches[0], wait, window)
            if _held_loop(step, wait):
                from_ns = max(step.from_ns, wait.from_ns)
                window = _Window(step.task, from_ns, step.to_ns, wait.waiter)
                return window, _ready_before(step.first, wait, window)
        return None

    # ---- A task that wakes its creator without ending ----

    def _handed_over(self, step: Step, waiter: Task, wait: Stretch) -> bool:
        """One step may come just before the waiter's by chance, but not time after time."""
        if not _came_just_before(step, wait):
            return False
        if (step.task, waiter) not in self._hands_over:
            outcomes = []
            first, final = step.task.stretches[0], step.task.stretches[-1]
            for each in _overlapping(waiter, first.from_ns, final.to_ns):
                steps = self._steps_ending_in(each.from_ns, each.to_ns)
                last = next((other for other in steps if other.task is step.task), None)
                if last and each.kind == AWAITS:
                    outcomes.append(_came_just_before(last, each))
            is_usual = sum(outcomes) >= _FEWEST_HAND_OVERS and sum(outcomes) > len(outcomes) / 2
            self._hands_over[step.task, waiter] = is_usual
        return self._hands_over[step.task, waiter]

    # ---- A task that ends the call ----

    def _find_closing_step(self) -> tuple[Task, int] | None:
        """The task in whose step the call was last resumed, only to be ended, and when that was."""
        last = next((each for each in reversed(self._own.stretches) if each.kind == AWAITS), None)
        if not last:
            return None
        for step in self._steps:
            is_on_its_thread = step.first.kind == RUNS and step.first.leg.tid == last.leg.tid
            if is_on_its_thread and step.from_ns < last.to_ns < step.to_ns:
                return step.task, last.to_ns
        return None

    def _toward_closing_step(self, waiter: Task, wait: Stretch) -> _Window | None:
        """The task that ended the call is waited for by its creator, and that by its own."""
        if not self._closing or self._closing[1] != wait.to_ns:
            return None
        task: Task | None = self._closing[0]
        while task and task.creator is not waiter:
            task = task.creator
        window = _since_creation(task, wait, wait.to_ns) if task else None
        if window and window.from_ns < window.to_ns <= (window.task.outermost.end_ns or wait.to_ns):
            return window
        return None


def _overlapping(task: Task, from_ns: int, to_ns: int) -> list[Stretch]:
    first = bisect.bisect_right(task.stretches, from_ns, key=lambda stretch: stretch.to_ns)
    last = bisect.bisect_left(task.stretches, to_ns, key=lambda stretch: stretch.from_ns)
    return task.stretches[first:last]


def _stretches_in(window: _Window) -> Iterator[Stretch]:
    for whole in _overlapping(window.task, window.from_ns, window.to_ns):
        stretch = whole.cut(window.from_ns, window.to_ns)
        yield stretch._replace(waiter=window.waiter) if window.waiter else stretch


def _may_wait_for(task: Task, waiter: Task, waiting: Member) -> bool:
    """`waiting` is the waiter's innermost call."""
    if waiting.name not in CLIENT_ZONES:
        return task.is_under(waiter)
    member: Member | None = task.outermost
    while member and member is not waiting:
        member = member.parent
    return member is waiting


def _since_creation(task: Task, wait: Stretch, to_ns: int) -> _Window:
    """A thread cannot have waited for longer than it was blocked."""
    from_ns = max(task.outermost.start_ns - task.outermost.queued_ns, wait.from_ns)
    if wait.kind == RUNS:
        from_ns = max(from_ns, to_ns - int(wait.blocked_ns))
    return _Window(task, from_ns, to_ns, wait)


def _ready_before(first: Stretch, wait: Stretch, window: _Window) -> int:
    is_known = first.leg.has_clocks and first.leg.tid == wait.leg.tid
    return min(first.leg.ready_ns, window.from_ns) if is_known else window.from_ns


def _idle_after(step: Step, wait: Stretch) -> float:
    """For how long after the step the waiter surely was still not ready."""
    ready_ns = wait.from_ns + wait.blocked_ns if wait.kind == RUNS else wait.ready_ns
    return min(ready_ns, wait.to_ns) - step.to_ns


def _ended_wait(step: Step, wait: Stretch, window: _Window) -> bool:
    """A task that was cancelled ended because the waiter had no more use for it."""
    task = step.task.outermost
    if step.to_ns != task.end_ns or task.is_cancelled:
        return False
    waited_ns = window.to_ns - window.from_ns
    if wait.kind == AWAITS and wait.to_ns - step.to_ns > max(waited_ns, _LONGEST_DELAY_NS):
        return False
    idle_ns = _IDLE_NS if step.first.leg.tid == wait.leg.tid else _IDLE_ACROSS_THREADS_NS
    return _idle_after(step, wait) <= max(idle_ns, _IDLE_SHARE * waited_ns)


def _came_just_before(step: Step, wait: Stretch) -> bool:
    """Whether it ran on the waiter's event loop, and may have made the waiter ready."""
    return (
        wait.kind == AWAITS
        and step.first.kind == RUNS
        and step.first.leg.tid == wait.leg.tid
        and _idle_after(step, wait) <= _IDLE_AFTER_STEP_NS
        and wait.to_ns - step.to_ns <= _LONGEST_DELAY_NS
    )


def _held_loop(step: Step, wait: Stretch) -> bool:
    least_ns = max(_LONG_STEP_NS, wait.to_ns - step.to_ns)
    return step.to_ns - step.from_ns >= least_ns and _came_just_before(step, wait)
