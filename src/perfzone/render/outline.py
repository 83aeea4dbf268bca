"""The parts of a report that its text and HTML forms share: headline, sections and notes."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perfzone._base.text import MISSING, counted, duration, list_some, shorten
from perfzone.analysis.model import (
    Location,
    Node,
    Profile,
    QueueProfile,
    ThreadProfile,
    WaitingTail,
)
from perfzone.analysis.ratios import NOT_COUNTED
from perfzone.analysis.warnings import is_about_counters
from perfzone.recording.labels import process_label
from perfzone.render.table import SPAWNED_MARK, WIDTH

_MAX_COUNTER_NOTES = 5
_MIN_OVERHEAD_SHARE = 0.1  # A smaller share of a zone's time or count gets no note.

# The words for the calls that did not end normally, by the field of `Node` that counts them.
_OUTCOME_WORDS = {
    "errors": "Ended by an exception",
    "cancelled": "Cancelled",
    "unfinished": "Unfinished, and in none of the figures",
}
# How a note on a counter starts, by the counter's status. A symbol is the one in the table's cell.
_STATUS_WORDS = {
    "missing": f"{MISSING} Not counted",
    "estimated": "~ Estimated",
    "dummy": "Not real",
}

_MAX_NAME_WIDTH = 50

NO_ZONES = "No calls of your own zones were recorded."
HOW_TO_BEGIN = f"""\
{NO_ZONES} Mark the parts to measure:

    import perfzone as pz

    @pz.zone
    def step(): ...

    with pz.zone("load"):
        ...

Or, with no edits: perfzone run --auto, or --zone 'module:function'."""


class Section(NamedTuple):
    """One table of a report."""

    title: str  # empty for the main table
    roots: Sequence[Node]


class _InexactCounter(NamedTuple):
    zone: str
    event: str
    reason: str


def why_no_zones(profile: Profile) -> str:
    """What a report says in place of its table."""
    if profile.is_paused and not profile.is_of_chosen_calls:
        return "No call has been recorded, and the recording is paused; `perfzone ctl` starts it."
    if profile.pauses.spans and not profile.is_of_chosen_calls:
        return "No call of your own zones began while the recording was on."
    if not profile.is_of_chosen_calls:
        return HOW_TO_BEGIN
    if profile.where or not profile.span:
        return "No call of your own zones meets those conditions."
    return "The recording has no call of your own zones from that time."


def headline(profile: Profile) -> str:
    paused = f" ({duration(profile.pauses.length_ns)} paused)" if profile.pauses.spans else ""
    text = (
        f"{counted(profile.calls, 'call')} of {counted(profile.zone_count, 'zone')} "
        f"in {duration(profile.duration_ns)}{paused}"
    )
    if not profile.history:  # Nobody knows how many threads that had.
        text += f", on {counted(profile.thread_count, 'thread')}"
        if len(profile.processes) > 1:
            text += f" of {counted(len(profile.processes), 'process')}"
    if any(process.state == "running" for process in profile.processes):
        text += " (now paused)" if profile.is_paused else " (still recording)"
    return text


def sections(profile: Profile, flat: bool) -> Iterator[Section]:
    """The tables: one for each tag value, each thread or the whole, and one for each GPU queue."""
    for group in profile.groups or ():
        title = f"{profile.by}={group.value}"
        yield from _split_by_device(title, group.flat if flat else group.zones)

    if profile.threads is None and profile.groups is None:
        nodes: Sequence[Node] = profile.flat if flat else profile.zones
        if profile.queues:  # The GPU's zones are then in their queues' tables.
            nodes = [node for node in nodes if not node.gpu]
        yield from _split_by_device("", nodes)

    several_hosts = len({process.host for process in profile.processes}) > 1
    for thread in profile.threads or ():
        yield Section(_thread_title(thread, several_hosts), thread.flat if flat else thread.zones)

    for queue in profile.queues:
        nodes = queue.flat if flat else queue.zones
        if nodes:
            yield Section(_queue_title(queue), nodes)


def _split_by_device(title: str, nodes: Sequence[Node]) -> Iterator[Section]:
    on_cpu = [node for node in nodes if not node.gpu]
    on_gpu = [node for node in nodes if node.gpu]
    if on_cpu:
        yield Section(title, on_cpu)
    if on_gpu:
        yield Section(f"{title} on the GPU" if title else "GPU", on_gpu)


def _thread_title(thread: ThreadProfile, with_host: bool) -> str:
    tid = "" if thread.tid is None else f" (tid {thread.tid})"
    return f"Thread {thread.name}{tid} of {process_label(thread, with_host)}"


def describe_waiting_tail(tail: WaitingTail) -> str:
    """Says whom the slowest calls of a job wait for, as far as that is known."""
    text = f"The slowest calls of {shorten(tail.zone, _MAX_NAME_WIDTH)} are waits for "
    text += "other ranks" if tail.late_rank is None else f"rank {tail.late_rank}"
    if tail.slow_zone is None:
        return f"{text}, and no one zone was found to cause them. `perfzone ranks` has more."
    return f"{text}, caused by slow calls of {shorten(tail.slow_zone, _MAX_NAME_WIDTH)}."


def _queue_title(queue: QueueProfile) -> str:
    if queue.start_error_ns is None:
        alignment = "its clock is not aligned with the CPU's"
    else:
        alignment = f"aligned with the CPU's clock within {duration(queue.start_error_ns)} at worst"
    return f"GPU queue {shorten(queue.name, WIDTH // 3)} ({alignment})"


def place(location: Location) -> str:
    """A source location as FILE:LINE, relative to the working directory if it is inside that.

    An installed package's file is given from the package's name on.
    """
    _, is_installed, in_package = location.file.rpartition("-packages/")
    if is_installed:
        return f"{in_package}:{location.line}"
    try:
        file = location.file.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:  # The working directory has been removed.
        file = location.file
    return f"{file}:{location.line}"


def notes(profile: Profile, shown: list[Node]) -> Iterator[str]:
    """The sentences that follow the tables. `shown` has the nodes that are in those tables."""
    hidden = profile.zone_count - len({(node.name, node.gpu) for node in shown})
    if hidden:
        yield f"{counted(hidden, 'zone')} not shown, for being too deep or too small."
    if any(node.spawned for node in shown):
        yield (
            f"{SPAWNED_MARK} marks a zone in a task or job that the one above it spawned. It runs "
            "beside that zone, so its time is not taken from that one's, and can be greater."
        )
    yield from _outcome_notes(profile)
    yield from _counter_notes(shown, profile)
    yield from _ratio_notes(shown)
    yield from _overhead_notes(shown, profile)
    yield from profile.notes

    ranks = {process.rank for process in profile.processes if process.rank is not None}
    if len(ranks) > 1:
        yield f"The table adds up {len(ranks):,} ranks, which `perfzone ranks` compares."
    if profile.frames:
        frames = counted(profile.frames, "frame")
        if len(profile.processes) > 1:
            frames += " over all its processes"
        yield f"The run has {frames}, which `perfzone frames` shows."

    accuracy = f"p50 and p99 are exact to {profile.percentile_error:.1%}."
    if profile.stall_ns:
        accuracy += f" Times include {duration(profile.stall_ns)} of perfzone's own work."
    yield accuracy


def _short(name: str) -> str:
    return shorten(name, WIDTH // 2)


def _outcome_notes(profile: Profile) -> Iterator[str]:
    for field, words in _OUTCOME_WORDS.items():
        parts = []
        for node in profile.flat:
            calls = getattr(node, field)
            if calls:
                parts.append(f"{counted(calls, 'call')} of {_short(node.name)}")
        if parts:
            yield f"{words}: {list_some(parts)}."


def _counter_notes(shown: list[Node], profile: Profile) -> Iterator[str]:
    """Says why counters are missing or estimated, unless a warning has said so already."""
    groups = _group_inexact_counters(shown)
    counter_warnings = [warning for warning in profile.warnings if is_about_counters(warning)]
    for (status, _), counters in list(groups.items())[:_MAX_COUNTER_NOTES]:
        if not any(counters[0].reason in warning for warning in counter_warnings):
            yield _counter_note(status, counters, profile)
    if len(groups) > _MAX_COUNTER_NOTES:
        yield "The JSON report has the reason for every such counter."


def _ratio_notes(shown: list[Node]) -> Iterator[str]:
    """Says why ratios are missing, unless that is because their counts are."""
    places: dict[str, list[tuple[str, str]]] = {}
    for node in shown:
        if node.calls and not node.gpu:
            for ratio, reason in node.ratio_reasons.items():
                if reason != NOT_COUNTED:
                    places.setdefault(reason, []).append((_short(node.name), ratio))
    for reason, pairs in places.items():
        zones, ratios = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
        yield f"{MISSING} No ratio in {list_some(zones)} ({list_some(ratios)}): {reason}."


def _group_inexact_counters(shown: list[Node]) -> dict[tuple[str, str], list[_InexactCounter]]:
    """Groups them by status and reason. Reasons that differ only in their numbers go together."""
    groups: dict[tuple[str, str], list[_InexactCounter]] = {}
    for node in shown:
        if node.gpu or not node.calls:
            continue
        for event, counter in node.counters.items():
            if counter.reason:
                without_numbers = re.sub(r"\d[\d,.]*", "", counter.reason)
                group = groups.setdefault((counter.status, without_numbers), [])
                group.append(_InexactCounter(node.name, event, counter.reason))
    return groups


def _counter_note(status: str, counters: list[_InexactCounter], profile: Profile) -> str:
    zones = dict.fromkeys(counter.zone for counter in counters)
    events = list(dict.fromkeys(counter.event for counter in counters))
    where = list_some([_short(zone) for zone in zones])
    if len(events) < len(profile.events):
        where += f" ({list_some(events)})"

    first = counters[0]
    reason = first.reason
    if any(counter.reason != first.reason for counter in counters):
        reason = f"for {first.event} in {_short(first.zone)}, {reason}"
    return f"{_STATUS_WORDS[status]} in {where}: {reason}."


def _overhead_notes(shown: list[Node], profile: Profile) -> Iterator[str]:
    """A note on the zones whose figures owe much to the cost of measuring."""
    parts = []
    for node in sorted(shown, key=lambda node: -(node.overhead_ns or 0)):
        metric, share = _most_affected_metric(node)
        if share < _MIN_OVERHEAD_SHARE:
            continue
        if metric == "time":
            amount = duration(node.overhead_ns)
        else:
            amount = f"{profile.unit(metric).text(node.overhead[metric])} {metric}"
        parts.append(f"{amount} of {_short(node.name)} ({share:.0%})")
    if parts:
        yield f"Measuring itself took about {list_some(parts)}."


def _most_affected_metric(node: Node) -> tuple[str, float]:
    """Returns "time" or an event, and the share of it that is overhead.

    Time is chosen whenever its share deserves a note, even if an event's share is larger.
    """
    shares = {"time": (node.overhead_ns or 0) / (node.total_ns or 1)}
    for event, overhead in node.overhead.items():
        shares[event] = overhead / (node.counters[event].value or 1)
    if shares["time"] >= _MIN_OVERHEAD_SHARE:
        return "time", shares["time"]
    metric = max(shares, key=shares.__getitem__)
    return metric, shares[metric]
