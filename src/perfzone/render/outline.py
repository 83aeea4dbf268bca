"""What a report has besides its figures, in any format: its headline, sections and notes."""

import os
import re
from collections.abc import Iterator, Sequence

from perfzone._base.text import MISSING, counted, duration, quantity, shorten, some
from perfzone.analysis.model import Location, Node, Profile
from perfzone.analysis.warnings import is_about_counters
from perfzone.render.table import WIDTH

_KINDS_OF_NOTE = 5
_MUCH_OVERHEAD = 0.1

HOW_TO_BEGIN = """\
No calls of your own zones were recorded. Mark the parts that you want to measure:

    import perfzone as pz

    @pz.zone
    def step(): ...

    with pz.zone("load"):
        ...

Or, with no edits: perfzone run --auto, or --zone 'module:function'."""


def has_own_zones(profile: Profile) -> bool:
    return profile.zone_count > sum(node.automatic for node in profile.flat)


def headline(profile: Profile) -> str:
    where = counted(profile.thread_count, "thread")
    if len(profile.processes) > 1:
        where += f" of {counted(len(profile.processes), 'process')}"
    running = any(process.state == "running" for process in profile.processes)
    return (
        f"{counted(profile.calls, 'call')} of {counted(profile.zone_count, 'zone')} "
        f"in {duration(profile.duration_ns)}, on {where}{' (still recording)' * running}"
    )


def sections(profile: Profile, flat: bool) -> Iterator[tuple[str, Sequence[Node]]]:
    for group in profile.groups or ():
        yield from _by_side(f"{profile.by}={group.value}", group.flat if flat else group.zones)
    if profile.threads is None and profile.groups is None:
        nodes = profile.flat if flat else profile.zones
        yield from _by_side("", [node for node in nodes if not (node.gpu and profile.queues)])
    several_hosts = len({process.host for process in profile.processes}) > 1
    for thread in profile.threads or ():
        host = f" on {thread.host}" if several_hosts else ""
        tid = "" if thread.tid is None else f"tid {thread.tid}, "
        title = f"Thread {thread.name} ({tid}pid {thread.pid}{host})"
        yield title, thread.flat if flat else thread.zones
    for queue in profile.queues:
        error_ns = queue.start_error_ns
        aligned = (
            "its clock is not aligned with the CPU's"
            if error_ns is None
            else f"aligned with the CPU's clock within {duration(error_ns)} at worst"
        )
        if nodes := queue.flat if flat else queue.zones:
            yield f"GPU queue {shorten(queue.name, WIDTH // 3)} ({aligned})", nodes


def _by_side(title: str, nodes: Sequence[Node]) -> Iterator[tuple[str, Sequence[Node]]]:
    on_cpu, on_gpu = ([node for node in nodes if node.gpu == gpu] for gpu in (False, True))
    if on_cpu:
        yield title, on_cpu
    if on_gpu:
        yield f"{title} on the GPU" if title else "GPU", on_gpu


def place(location: Location) -> str:
    try:
        file = location.file.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        file = location.file
    return f"{file}:{location.line}"


def notes(profile: Profile, shown: list[Node]) -> Iterator[str]:
    if hidden := profile.zone_count - len({(node.name, node.gpu) for node in shown}):
        yield f"{counted(hidden, 'zone')} not shown, for depth or a small total."
    for outcome, words in (
        ("errors", "Ended by an exception"),
        ("cancelled", "Cancelled"),
        ("unfinished", "Unfinished, and in none of the figures"),
    ):
        calls = [
            f"{counted(getattr(node, outcome), 'call')} of {shorten(node.name, WIDTH // 2)}"
            for node in profile.flat
            if getattr(node, outcome)
        ]
        if calls:
            yield f"{words}: {some(calls)}."
    yield from _counter_notes(shown, profile)
    yield from _overhead_notes(shown)
    yield from profile.notes
    if len(ranks := {process.rank for process in profile.processes} - {None}) > 1:
        yield f"It adds up {len(ranks):,} ranks, which `perfzone ranks` compares."
    if profile.frames:
        yield f"It has {counted(profile.frames, 'frame')}, which `perfzone frames` shows."
    stall = f" Times include {duration(profile.stall_ns)} in which the recorder stalled."
    yield (
        f"p50 and p99 are within {profile.percentile_error:.1%}.{stall if profile.stall_ns else ''}"
    )


def _counter_notes(shown: list[Node], profile: Profile) -> Iterator[str]:
    """One note for all the reasons that differ only in their figures."""
    marks = {"missing": f"{MISSING} Not counted", "estimated": "~ Estimated", "dummy": "Not real"}
    cases: dict[tuple[str, str], list[tuple[str, str, str]]] = {}
    for node in shown:
        for event, counter in node.counters.items():
            if counter.reason and node.calls and not node.gpu:
                kind = marks[counter.status], re.sub(r"\d[\d,.]*", "", counter.reason)
                cases.setdefault(kind, []).append((node.name, event, counter.reason))
    for (mark, _), found in list(cases.items())[:_KINDS_OF_NOTE]:
        zones, events, reasons = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
        if any(
            is_about_counters(warning) and reasons[0] in warning for warning in profile.warnings
        ):
            continue
        which = f" ({some(events)})" if len(events) < len(profile.events) else ""
        example = (
            f"for {events[0]} in {shorten(zones[0], WIDTH // 2)}, " if len(reasons) > 1 else ""
        )
        where = some([shorten(zone, WIDTH // 2) for zone in zones])
        yield f"{mark} in {where}{which}: {example}{reasons[0]}."
    if len(cases) > _KINDS_OF_NOTE:
        yield "The JSON report has the reason for every such counter."


def _overhead_notes(shown: list[Node]) -> Iterator[str]:
    parts = []
    for node in sorted(shown, key=lambda node: -(node.overhead_ns or 0)):
        shares = {
            "time": (node.overhead_ns or 0) / (node.total_ns or 1),
            **{
                event: part / (node.counters[event].value or 1)
                for event, part in node.overhead.items()
            },
        }
        what, share = max(
            shares.items(), key=lambda item: (item[1] >= _MUCH_OVERHEAD, item[0] == "time", item[1])
        )
        if share >= _MUCH_OVERHEAD:
            amount = (
                duration(node.overhead_ns)
                if what == "time"
                else f"{quantity(node.overhead[what])} {what}"
            )
            parts.append(f"{amount} of {shorten(node.name, WIDTH // 2)} ({share:.0%})")
    if parts:
        yield f"The marks' own overhead is about {some(parts)}."
