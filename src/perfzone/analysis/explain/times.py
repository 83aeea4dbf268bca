"""Divides the self time of one node of a call's tree into work, waiting and the like.

Where a call's steps are seen, its own counters say how it spent its time. Under Trio
they are not, and the call has no counters. Its thread's are still known: while the thread was idle,
or ran other calls, the call was waiting.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from perfzone.recording.focus import ThreadTime
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_NO_THREAD_TIME = ThreadTime(0, 0, 0, 0, 0, 0, 0)


@dataclass
class Times:
    """The times of a node. They become its self times once its children's are subtracted."""

    elapsed_ns: int  # less the time for which a generator had yielded
    suspended_ns: int
    off_cpu_ns: int  # while not suspended
    preempted_ns: int  # a part of `off_cpu_ns`
    overhead_ns: int
    steps: int  # how many times it was suspended

    # These cover all that its thread did from its begin to its end.
    thread_off_cpu_ns: int
    thread_preempted_ns: int
    thread_preemptions: int
    thread_seen_cpu_ns: int  # in calls that are known to have been running
    thread_calls: int  # that began, its own included

    def subtract(self, child: Times) -> None:
        own = vars(self)
        for name, amount in vars(child).items():
            own[name] -= amount

    def with_yields_as_waits(self, yielded_ns: int) -> Times:
        """For the call being explained, whose duration includes the time for which it had yielded.

        This is not done for a generator inside that call. While such a generator has yielded its
        caller is running, so the time is already the caller's.
        """
        return replace(
            self,
            elapsed_ns=self.elapsed_ns + yielded_ns,
            suspended_ns=self.suspended_ns + yielded_ns,
        )

    def unseen_cpu_ns(self) -> int:
        """The thread's time on a CPU in which nobody knows which call was running."""
        return max(self.elapsed_ns - self.thread_off_cpu_ns - self.thread_seen_cpu_ns, 0)


class Shares(NamedTuple):
    """The ways in which a self time was spent. They add up to it."""

    work_ns: float = 0
    blocked_ns: float = 0
    suspended_ns: float = 0  # at an await or a yield
    idle_ns: float = 0  # either blocked or suspended
    preempted_ns: float = 0
    overhead_ns: float = 0
    unknown_ns: float = 0


def has_seen_steps(node: RawNode) -> bool:
    return not node["unseen"] and not node["broken"]


def event_total(process: Process, node: RawNode, name: str) -> int | None:
    """Returns None unless the event was counted in every call of the node."""
    for event in process.events:
        if event.name == name:
            total, calls_left_out, _ = node["events"][event.slot]
            return None if calls_left_out else total
    return None


def times_of(process: Process, node: RawNode, thread: ThreadTime | None) -> Times:
    thread = thread or _NO_THREAD_TIME
    elapsed_ns = node["total_ns"] - node["yielded_ns"]
    if has_seen_steps(node):
        cpu_ns = event_total(process, node, "task-clock")
        suspended_ns = elapsed_ns - node["active_ns"]
        off_cpu_ns = 0 if cpu_ns is None else node["active_ns"] - cpu_ns
        preempted_ns = node["events"][process.preempted_slot][0] if process.preempted_slot else 0
    else:
        suspended_ns, off_cpu_ns, preempted_ns = 0, thread.off_cpu_ns, thread.preempted_ns
    return Times(
        elapsed_ns=elapsed_ns,
        suspended_ns=suspended_ns,
        off_cpu_ns=off_cpu_ns,
        preempted_ns=preempted_ns,
        overhead_ns=node["stall_ns"],
        steps=thread.steps,
        thread_off_cpu_ns=thread.off_cpu_ns,
        thread_preempted_ns=thread.preempted_ns,
        thread_preemptions=thread.preemptions,
        thread_seen_cpu_ns=thread.seen_cpu_ns,
        thread_calls=thread.calls + node["calls"],
    )


def divide_seen(times: Times) -> Shares:
    """The times come from several clocks, so each is clamped to what the others leave."""
    elapsed_ns = max(times.elapsed_ns, 0)
    suspended_ns = _clamp(times.suspended_ns, elapsed_ns)
    off_cpu_ns = _clamp(times.off_cpu_ns, elapsed_ns - suspended_ns)
    preempted_ns = _clamp(times.preempted_ns, off_cpu_ns)
    overhead_ns = _clamp(times.overhead_ns, elapsed_ns - suspended_ns - off_cpu_ns)
    preempted_meanwhile_ns = _clamp(times.thread_preempted_ns - preempted_ns, suspended_ns)
    delayed_ns = _delay_in_resuming(times, preempted_meanwhile_ns)
    return Shares(
        work_ns=elapsed_ns - suspended_ns - off_cpu_ns - overhead_ns,
        blocked_ns=off_cpu_ns - preempted_ns,
        suspended_ns=suspended_ns - delayed_ns,
        preempted_ns=preempted_ns + delayed_ns,
        overhead_ns=overhead_ns,
    )


def divide_unseen(
    times: Times, calls: int, thread: ThreadTime | None, usual_cpu_of_a_call_ns: float
) -> Shares:
    """For a node whose `calls` may have stopped and gone on with no record of it.

    Each call that another task began meanwhile is taken to have used the usual CPU time. Any more
    than that could be the node's own work or anyone else's, so it is unknown.
    """
    elapsed_ns = max(times.elapsed_ns, 0)
    if thread is None:
        return Shares(unknown_ns=elapsed_ns)
    off_cpu_ns = _clamp(times.thread_off_cpu_ns, elapsed_ns)
    preempted_ns = _clamp(times.thread_preempted_ns, off_cpu_ns)
    cpu_ns = elapsed_ns - off_cpu_ns
    seen_cpu_ns = _clamp(times.thread_seen_cpu_ns, cpu_ns)
    work_ns = _clamp(thread.own_cpu_ns, seen_cpu_ns)
    usual_ns = _clamp((times.thread_calls - calls) * usual_cpu_of_a_call_ns, cpu_ns - seen_cpu_ns)
    others_ns = seen_cpu_ns - work_ns + usual_ns

    preempted_meanwhile_ns = preempted_ns * others_ns / cpu_ns if cpu_ns else 0
    harmless_ns = preempted_meanwhile_ns - _delay_in_resuming(times, preempted_meanwhile_ns)
    return Shares(
        work_ns=work_ns,
        suspended_ns=others_ns + harmless_ns,
        idle_ns=off_cpu_ns - preempted_ns,
        preempted_ns=preempted_ns - harmless_ns,
        unknown_ns=cpu_ns - work_ns - others_ns,
    )


def _delay_in_resuming(times: Times, preempted_meanwhile_ns: float) -> float:
    """How much of its thread's preemption can have delayed a call that was suspended.

    A call that is not ready to go on loses nothing, so each resumption is given one preemption.
    """
    share = max(times.steps, 1) / max(times.thread_preemptions, 1)
    return preempted_meanwhile_ns * min(share, 1)


def _clamp(ns: float, most_ns: float) -> float:
    return min(max(ns, 0), most_ns)
