"""Cuts the time of each of a family's tasks into stretches.

A *stretch* is a time in which one call was the task's innermost, and either ran or was suspended.
A *step* is all the stretches from the task's start or resumption to its next suspension or its end.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from perfzone.recording import legs
from perfzone.recording.families import Family, Member
from perfzone.recording.legs import ENDED, IN_TASK, UNKNOWN, YIELDED, TimedLeg

# The kinds of stretch. One that is QUEUED comes before a job's start, as it waits for a thread.
RUNS, AWAITS, UNSEEN, QUEUED = range(4)


class Stretch(NamedTuple):
    member: Member
    kind: int
    from_ns: int
    to_ns: int
    blocked_ns: float  # the part of one that RUNS in which its thread was waiting
    preempted_ns: float  # For one that AWAITS, this is what may have delayed its resumption.
    has_clocks: bool  # Without its thread's CPU time, those two are unknown and given as 0.
    ready_ns: int  # For one that AWAITS, this is the earliest that it can have been ready to go on.
    leg: TimedLeg  # of the task's outermost call, which says whose stack samples are its own
    waiter: Stretch | None = None  # on a critical path, the wait that led to its task

    @property
    def lag_ns(self) -> float:
        """The part of an await for which it may have been ready, and waiting for its event loop."""
        if self.kind != AWAITS or self.leg.kind == YIELDED:
            return 0
        return max(self.to_ns - max(self.from_ns, self.ready_ns) - self.preempted_ns, 0)

    def cut(self, from_ns: int, to_ns: int) -> Stretch:
        """The part between those times, which must overlap it."""
        if from_ns <= self.from_ns and to_ns >= self.to_ns:
            return self
        from_ns, to_ns = max(from_ns, self.from_ns), min(to_ns, self.to_ns)
        share = (to_ns - from_ns) / (self.to_ns - self.from_ns)
        return self._replace(
            from_ns=from_ns,
            to_ns=to_ns,
            blocked_ns=self.blocked_ns * share,
            preempted_ns=self.preempted_ns * share,
        )


@dataclass(eq=False)
class Task:
    """A spawned task, or the part of a task or thread that is inside the family's root."""

    outermost: Member
    creator: Task | None
    stretches: list[Stretch] = field(default_factory=list)

    def is_under(self, other: Task) -> bool:
        """Whether the other created this one, or created one that did, and so on."""
        task = self.creator
        while task and task is not other:
            task = task.creator
        return task is other


class Step(NamedTuple):
    task: Task
    from_ns: int
    to_ns: int
    first: Stretch


def tasks_of(family: Family) -> list[Task]:
    """The root's own comes first. One that did not finish is cut off at the root's end."""
    tasks = [Task(family.root, None)]
    task_of = {family.root.id: tasks[0]}
    members = [family.root]
    for member in members:  # The list grows as it is read.
        for child in member.children:
            task = task_of[member.id]
            if child.is_outermost:
                task = Task(child, creator=task)
                tasks.append(task)
            task_of[child.id] = task
        members += member.children

    by_id = {member.id: member for member in members}
    legs_of: dict[Task, list[TimedLeg]] = {task: [] for task in tasks}
    for leg in _with_ends(family):
        legs_of[task_of[leg.call_id]].append(leg)
    for task in tasks:
        task.stretches = _stretches(task.outermost, legs_of[task], by_id)
    return tasks


def steps_of(task: Task) -> list[Step]:
    steps: list[Step] = []
    was_running = False
    for stretch in task.stretches:
        is_running = stretch.kind != AWAITS
        if is_running and was_running:
            steps[-1] = steps[-1]._replace(to_ns=stretch.to_ns)
        elif is_running:
            steps.append(Step(task, stretch.from_ns, stretch.to_ns, stretch))
        was_running = is_running
    return steps


def _with_ends(family: Family) -> list[TimedLeg]:
    """Adds an end for each call that has none, being unfinished or kept by the size limit."""
    ended = {leg.call_id for leg in family.legs if leg.kind == ENDED}
    lacking = [
        TimedLeg(member.id, ENDED, member.end_ns or max(family.end_ns, member.start_ns))
        for member in family.members
        if member.id not in ended
    ]
    return sorted([*family.legs, *lacking], key=lambda leg: leg.from_ns) if lacking else family.legs


def _stretches(outermost: Member, found: list[TimedLeg], by_id: dict[int, Member]) -> list[Stretch]:
    """`found` has the legs of all the task's calls, in order of time."""
    is_unknown = any(leg.kind == UNKNOWN and leg.call_id == outermost.id for leg in found)
    own_leg = previous = TimedLeg(outermost.id, UNKNOWN, outermost.start_ns)
    open_calls = [outermost]
    stretches = []
    for leg in found:
        if leg.kind == UNKNOWN:
            continue
        if leg.from_ns > previous.from_ns:
            stretches.append(_stretch(open_calls[-1], own_leg, previous, leg))
        if leg.from_ns >= previous.from_ns:
            previous = leg
        member = by_id[leg.call_id]
        if member is not outermost:
            if member in open_calls and leg.kind in (YIELDED, ENDED):
                open_calls.remove(member)
            elif member not in open_calls and leg.kind != ENDED:
                open_calls.append(member)
        elif leg.kind == ENDED:
            break
        elif is_unknown:
            own_leg = leg._replace(kind=UNKNOWN)
        elif leg.kind != YIELDED and not outermost.has_seen_steps:
            own_leg = leg._replace(kind=IN_TASK)
        else:
            own_leg = leg
    return stretches


def _stretch(member: Member, own_leg: TimedLeg, start: TimedLeg, end: TimedLeg) -> Stretch:
    length_ns = end.from_ns - start.from_ns
    off_cpu_ns, preempted_ns, ready_ns = 0, 0, end.from_ns
    has_clocks = start.has_clocks and end.has_clocks and start.tid == end.tid == own_leg.tid
    if has_clocks:
        off_cpu_ns = min(max(end.off_cpu_ns - start.off_cpu_ns, 0), length_ns)
        preempted_ns = min(max(end.preempted_ns - start.preempted_ns, 0), off_cpu_ns)
        ready_ns = end.ready_ns
    if own_leg.kind == legs.RUNS:
        kind, blocked_ns = RUNS, off_cpu_ns - preempted_ns
    elif own_leg.kind in (legs.AWAITS, YIELDED):
        kind, blocked_ns = AWAITS, 0
        preempted_ns = _delay_in_resuming(start, end, preempted_ns)
    else:
        kind, blocked_ns, preempted_ns, has_clocks = UNSEEN, 0, 0, False
    return Stretch(
        member,
        kind,
        start.from_ns,
        end.from_ns,
        blocked_ns,
        preempted_ns,
        has_clocks,
        ready_ns,
        own_leg,
    )


def _delay_in_resuming(start: TimedLeg, end: TimedLeg, preempted_ns: int) -> int:
    """How much of its thread's waiting for a CPU can have delayed a call that was suspended.

    A call that is not ready to go on loses nothing. So it is given the wait after the thread's last
    wake-up, or else one preemption, and no more than the time since it can have been ready.
    """
    delay_ns = preempted_ns // max(end.preemptions - start.preemptions, 1)
    if end.ready_ns > start.from_ns:
        delay_ns = min(max(delay_ns, end.waking_ns), preempted_ns, end.from_ns - end.ready_ns)
    return max(delay_ns, 0)
