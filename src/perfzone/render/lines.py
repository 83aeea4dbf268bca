"""Shows the costliest lines as text. The HTML page uses the same sentences."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from perfzone._base.text import (
    approx_duration,
    byte_size,
    counted,
    duration,
    percent,
    printable,
    quantity,
    shorten,
)
from perfzone.analysis.lines.allocations import (
    AllocatingLine,
    AllocationProfile,
    describe_allocating_line,
)
from perfzone.analysis.lines.frames import is_own, nearest_own
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.profile import LineCost, LineGroup, LineProfile
from perfzone.analysis.lines.wording import (
    describe_frame,
    describe_line,
    describe_place,
    describe_wait,
)
from perfzone.analysis.model import Profile
from perfzone.recording.stacks import Frame
from perfzone.render.columns import ALLOCATIONS, LINES
from perfzone.render.outline import HOW_TO_BEGIN, NO_ZONES
from perfzone.render.table import WIDTH, Legend, text_width
from perfzone.render.text import command_lines, hanging, paragraph, warning_lines

_MOST_GROUPS = 15
_FEWEST_COSTS = 5
_LEAST_SHARE = 0.01
_LEAST_SHARE_NOTED = 0.05
_NEARLY_ALL = 0.95  # A group with so much of its time in one cost takes a single row.
_FIGURES = "{:>7} {:>6} {:>8}  "
_FIGURES_WIDTH = len(_FIGURES.format("", "", ""))
_BYTE_FIGURES = "{:>8} {:>6} {:>7}  "
_EXTRA_WIDTH = 13
_MASKED = "***"  # what native/support/secrets.c puts in place of a secret

WHY_A_ZONE = "To time each call of a costly function, and see why the slow ones are slow"


def line_report(
    profile: Profile,
    lines: LineProfile,
    min_ns: float | None = None,
    said: Sequence[str] = (),
    closing: Sequence[Text] = (),
) -> Iterator[Text]:
    """Lines with less time than `min_ns` are hidden; without it, the table is kept short.

    `said` has the warnings that the user has already been given. The `closing` lines go just
    before the hint at the end.
    """
    if not profile.has_own_zones:
        yield Text(NO_ZONES)
    yield from paragraph(headline(lines), "bold")
    if lines.groups:
        yield Text()
        yield from _table(lines, min_ns)
        yield from Legend().define(LINES, LINES)
    if lines.allocations and lines.allocations.lines:
        yield Text()
        yield from _allocation_table(lines.allocations)
        yield from Legend().define(ALLOCATIONS, ALLOCATIONS)
    yield Text()
    for note in (*notes(lines), *profile.notes):
        yield from paragraph(note, "dim")
    warnings = dict.fromkeys((*profile.warnings, *lines.warnings))
    yield from warning_lines([warning for warning in warnings if warning not in said])
    yield from closing
    if lines.suggested_zone:
        yield Text()
        yield from command_lines(WHY_A_ZONE, command_with_zone(lines))
    elif not profile.has_own_zones:
        yield Text()
        yield from map(Text, HOW_TO_BEGIN.removeprefix(NO_ZONES).lstrip().splitlines())


def command_with_zone(lines: LineProfile) -> str:
    """The command that records the same program again, with the suggested zone."""
    assert lines.suggested_zone
    zone = shlex.quote(lines.suggested_zone)
    return printable(f"perfzone run --zone {zone} {_program_words(lines.command)}")


def _program_words(command: Sequence[str]) -> str:
    """What `perfzone run` takes for a command. One with a masked secret cannot be run again."""
    if not command or any(_MASKED in word for word in command):
        return "..."
    program, *arguments = command
    is_script = bool(arguments) and (arguments[0] == "-m" or not arguments[0].startswith("-"))
    return shlex.join(arguments if program == sys.executable and is_script else ["--", *command])


def headline(lines: LineProfile) -> str:
    what = "the program"
    if lines.zone is not None:
        what = f"{counted(lines.calls or 0, 'call')} of {shorten(lines.zone, WIDTH // 2)}"
    if not lines.groups:
        return f"No stack sample fell in {what}. Run for longer, or raise --stacks HZ."
    return f"The costliest lines of {what}, in about {duration(lines.total_ns)}"


def notes(lines: LineProfile) -> Iterator[str]:
    if lines.groups:
        yield f"~ Estimated from {counted(lines.samples, 'stack sample')}, over all threads."
    if lines.preempted_ns > _LEAST_SHARE_NOTED * lines.total_ns:
        yield f"Lines that were running spent ~{duration(lines.preempted_ns)} waiting for a CPU."
    if lines.idle:
        cost = lines.idle[0].costs[0]
        yield (
            f"Left out: ~{duration(lines.idle_ns)} in which threads were idle. The most was "
            f"{describe_place(cost.stack)}, {describe_wait(cost.waiting, cost.on)}."
        )
    if lines.allocations:
        yield from _allocation_notes(lines.allocations)
    yield from lines.notes


def allocations_headline(allocations: AllocationProfile) -> str:
    return f"The lines that allocate most, of about {byte_size(allocations.total_bytes)} in all"


def allocation_figures(line: AllocatingLine, total_bytes: float) -> tuple[str, str, str]:
    """Its bytes, its share and its samples."""
    size = f"{'' if line.is_exact else '~'}{byte_size(line.amount)}"
    return size, percent(line.amount / total_bytes), quantity(line.samples)


def _allocation_notes(allocations: AllocationProfile) -> Iterator[str]:
    if not allocations.samples:
        yield "Too little was allocated for any line to be named."
    elif allocations.unplaced_bytes > _LEAST_SHARE_NOTED * allocations.total_bytes:
        yield f"~{byte_size(allocations.unplaced_bytes)} was allocated with no Python stack."


def _allocation_table(allocations: AllocationProfile) -> Iterator[Text]:
    yield from paragraph(allocations_headline(allocations), "bold")
    yield Text()
    yield Text(_BYTE_FIGURES.format("bytes", "share", "samples") + "line", "bold")
    for line in allocations.lines:
        figures = _BYTE_FIGURES.format(*allocation_figures(line, allocations.total_bytes))
        words = describe_allocating_line(line).removeprefix("at ")
        yield from hanging(Text(figures), words, "cyan" if is_own(line.frame) else "")
        yield from _source_row(line.source, len(figures))


def extra_time_rows(lines: Sequence[Line]) -> Iterator[Text]:
    """The lines behind a slow frame or a straggler, each after its extra time."""
    for line in lines:
        extra = f"~+{approx_duration(line.extra_ns)}"
        words = f"{describe_line(line)} ({counted(line.samples, 'sample')})"
        yield from hanging(Text(f"{extra}  ".rjust(_EXTRA_WIDTH)), words)
        frame = nearest_own(line.stack) or Frame(line.file, line.line, line.function)
        yield from _source_row(dict(line.source).get(frame), _EXTRA_WIDTH)


def _source_row(text: str | None, indent: int) -> Iterator[Text]:
    """A line of source, if it is known."""
    if text:
        shown = shorten(printable(text.strip()), text_width() - indent - 2)
        yield Text(f"{'':{indent}}| {shown}", "dim")


def _table(lines: LineProfile, min_ns: float | None) -> Iterator[Text]:
    total_ns = lines.total_ns
    groups = lines.groups
    if min_ns is None:
        groups = groups[:_MOST_GROUPS]
        min_ns = _least_time_shown(lines)
    shown = [group for group in groups if group.total_ns >= min_ns]

    yield Text(_FIGURES.format("time", "share", "samples") + "line", "bold")
    for group in shown:
        yield from _group_rows(group, lines.source, total_ns, min_ns)
    if hidden := len(lines.groups) - len(shown):
        hidden_ns = total_ns - sum(group.total_ns for group in shown)
        yield from paragraph(
            f"and {counted(hidden, 'more line')} with ~{duration(hidden_ns)}, "
            "which `report --lines --min-ms 0` shows",
            "dim",
        )


def _least_time_shown(lines: LineProfile) -> float:
    """A hundredth of the total and two samples, but less if hardly anything would then show."""
    costs_ns = [cost.total_ns for group in lines.groups for cost in group.costs]
    largest_ns = sorted(costs_ns, reverse=True)[:_FEWEST_COSTS]
    if len(largest_ns) < _FEWEST_COSTS:
        return 0
    one_sample_ns = lines.total_ns / max(lines.samples, 1)
    return min(max(_LEAST_SHARE * lines.total_ns, 2 * one_sample_ns), largest_ns[-1])


def _group_rows(
    group: LineGroup, source: Mapping[Frame, str], total_ns: int, min_cost_ns: float
) -> Iterator[Text]:
    """The group's line, and under it how its time divides, unless it is nearly all of a kind."""
    place = describe_frame(group.frame) or "an unknown place"
    largest = group.costs[0]
    is_uniform = largest.total_ns >= _NEARLY_ALL * group.total_ns
    if is_uniform:
        place = ", ".join([place, *_details(group, largest)])
    yield from _row(group, total_ns, place, "cyan" if is_own(group.frame) else "", 0)
    yield from _source_row(source.get(group.frame), _FIGURES_WIDTH)
    if is_uniform:
        return
    for cost in group.costs:
        if cost.total_ns >= min_cost_ns:
            words = ", ".join(_details(group, cost)) or "running the line itself"
            yield from _row(cost, total_ns, words, "", 2)


def _details(group: LineGroup, cost: LineCost) -> Iterator[str]:
    """What there is to say of a cost, beyond its group's line."""
    if cost.frame != group.frame:
        yield f"inside {describe_frame(cost.frame)}"
    if not cost.waiting and cost.stack and cost.stack[-1] != cost.frame:
        yield f"in {describe_frame(cost.stack[-1])}"
    if cost.waiting:
        yield describe_wait(cost.waiting, cost.on, cost.holder)


def _row(
    time: LineGroup | LineCost, total_ns: int, words: str, style: str, indent: int
) -> Iterator[Text]:
    figures = _FIGURES.format(
        f"~{duration(time.total_ns)}", percent(time.total_ns / total_ns), quantity(time.samples)
    )
    return hanging(Text(figures + " " * indent, "dim" if indent else ""), words, style)
