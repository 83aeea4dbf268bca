"""The report as lines of text."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from perfzone._words import MISSING, counted, duration, printable, quantity, shorten
from perfzone.analysis.model import Location, Node, Profile
from perfzone.analysis.naming import spelling
from perfzone.render.table import WIDTH, table_lines, walk

_NOTES_OF_A_KIND = 5
_LOCATIONS_OF_A_ZONE = 3
_MUCH_OVERHEAD = 0.1

_HOW_TO_BEGIN = """\
No calls of your own zones were recorded. Mark the parts that you want to measure:

    import perfzone as pz

    @pz.zone
    def step(): ...

    with pz.zone("load"):
        ...

Or, with no edits: perfzone run --auto, or --zone 'module:function'."""


def report_lines(
    profile: Profile,
    *,
    flat: bool = False,
    said: Sequence[str] = (),
    explain: Callable[[str], str] = lambda zone: f"rec.explain({zone!r})",
) -> Iterator[Text]:
    """`said` are warnings that the user has already been given. `explain` words a command."""
    if profile.zone_count > sum(node.automatic for node in profile.flat):
        yield from _findings(profile, flat)
        yield from _pointer(profile, explain)
    elif (
        profile.by is not None
        or profile.per is not None
        or any("Only calls with" in note for note in profile.notes)
    ):
        yield Text("No call of your own zones has all of that.")
    else:
        yield from map(Text, _HOW_TO_BEGIN.splitlines())
        for note in profile.notes:
            yield from paragraph(note, "dim")
    warnings = [warning for warning in profile.warnings if warning not in said]
    if warnings:
        yield Text()
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def paragraph(text: str, style: str = "", indent: int = 0) -> Iterator[Text]:
    """Wraps by the width that characters take in a terminal. With no `indent`, later lines hang."""
    line, margin, width = "", " " * indent, WIDTH - indent
    for word in printable(shorten(text, 20 * WIDTH)).split(" "):
        for piece in chop_cells(word, width - 2) or [""]:
            if line and cell_len(line) + 1 + cell_len(piece) > width:
                yield Text(margin + line, style)
                line = "" if indent else " "
            line += f" {piece}" if line else piece
    yield Text(margin + line, style)


def _findings(profile: Profile, flat: bool) -> Iterator[Text]:
    yield Text(_headline(profile), "bold")
    shown: list[Node] = []
    for title, roots in _sections(profile, flat):
        yield Text()
        if title:
            yield Text(shorten(printable(title), WIDTH), "bold")
        yield from table_lines(roots, profile)
        shown += (node for _, node in walk(roots))
    yield Text()
    yield from _locations(shown)
    for note in _notes(profile, shown):
        yield from paragraph(note, "dim")


def _pointer(profile: Profile, explain: Callable[[str], str]) -> Iterator[Text]:
    for node in profile.flat:
        if profile.costliest_tail == (spelled := spelling(node, profile.flat)):
            name = shorten(node.name, WIDTH // 2)
            yield from paragraph(
                f"The costliest tail is that of {name}, {duration(node.tail_ns)} over its median. "
                "To see why:"
            )
            yield Text(f"  {shorten(printable(explain(spelled)), 20 * WIDTH)}", "green")


def _headline(profile: Profile) -> str:
    where = counted(profile.thread_count, "thread")
    if len(profile.processes) > 1:
        where += f" of {counted(len(profile.processes), 'process')}"
    running = any(process.state == "running" for process in profile.processes)
    return (
        f"{counted(profile.calls, 'call')} of {counted(profile.zone_count, 'zone')} "
        f"in {duration(profile.duration_ns)}, on {where}{' (still recording)' * running}"
    )


def _sections(profile: Profile, flat: bool) -> Iterator[tuple[str, Sequence[Node]]]:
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


def _locations(shown: list[Node]) -> Iterator[Text]:
    places: dict[str, dict[Location, None]] = {}
    for node in shown:
        if node.locations:
            places.setdefault(node.name, {}).update(dict.fromkeys(node.locations))
    names = {name: shorten(printable(name), WIDTH // 3) for name in places}
    name_width = max(map(cell_len, names.values()), default=0) + 2
    for name, locations in places.items():
        lines = [f"{_near(place.file)}:{place.line}" for place in locations]
        if len(lines) > _LOCATIONS_OF_A_ZONE + 1:
            lines[_LOCATIONS_OF_A_ZONE:] = [f"and {len(lines) - _LOCATIONS_OF_A_ZONE:,} more"]
        for at, line in enumerate(lines):
            label = Text("" if at else names[name])
            label.align("left", name_width)
            yield label.append(shorten(printable(line), WIDTH - name_width), "dim")
    if places:
        yield Text()


def _near(file: str) -> str:
    try:
        return file.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        return file


def _notes(profile: Profile, shown: list[Node]) -> Iterator[str]:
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
            yield f"{words}: {_some(calls)}."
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
    for (mark, _), found in list(cases.items())[:_NOTES_OF_A_KIND]:
        zones, events, reasons = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
        if any(
            warning.startswith("cannot count") and reasons[0] in warning
            for warning in profile.warnings
        ):
            continue
        which = f" ({_some(events)})" if len(events) < len(profile.events) else ""
        example = (
            f"for {events[0]} in {shorten(zones[0], WIDTH // 2)}, " if len(reasons) > 1 else ""
        )
        where = _some([shorten(zone, WIDTH // 2) for zone in zones])
        yield f"{mark} in {where}{which}: {example}{reasons[0]}."
    if len(cases) > _NOTES_OF_A_KIND:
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
        yield f"The marks' own overhead is about {_some(parts)}."


def _some(items: list[str]) -> str:
    more = len(items) - _NOTES_OF_A_KIND
    return ", ".join(items[:_NOTES_OF_A_KIND]) + (f" and {more:,} more" if more > 0 else "")
