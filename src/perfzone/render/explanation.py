"""The text that `perfzone explain` prints."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from perfzone._base.instants import instant
from perfzone._base.service_names import ID
from perfzone._base.text import (
    approx_duration,
    counted,
    duration,
    percent,
    printable,
    shorten,
    throughput,
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.commands import show_command
from perfzone.analysis.explain.details import short_detail
from perfzone.analysis.explain.model import Explained, Findings, SlowCall, Statistics
from perfzone.analysis.lines.model import SourceLine
from perfzone.render.statistics import estimate_mark, statistics_lines
from perfzone.render.table import WIDTH, lay_out
from perfzone.render.text import hanging, paragraph

_BAR_WIDTH = 60
_EIGHTHS = " ▏▎▍▌▋▊▉"  # Each fills as many eighths of a cell as its index.
_TAG_VALUE_WIDTH = 40
_ID_WIDTH = 200  # An id is of use only whole.
_PLACE_WIDTH = 30

# A part of any other kind is labelled with its name alone.
_PART_LABELS = {
    "child": "in {}",
    "task": "waiting: task in {}",
    "thread": "waiting: thread in {}",
    "straggler": "waiting: for {} to end",
}


def explanation_lines(
    explained: Explained, *, brief: bool = False, recording: Sequence[Path] | None = None
) -> Iterator[Text]:
    """With the `recording`'s path, the slowest calls come with a command that shows one."""
    yield from _summary(explained)
    sections = [_groups(explained)]
    if not brief:
        slowest = itertools.chain(_slowest(explained.slowest), _suggest_show(explained, recording))
        sections += [_parts(explained), _histogram(explained), slowest]
        if explained.threads:
            sections += [_statistics(f"thread {each.name}", each) for each in explained.threads]
        else:
            sections.append(_statistics("all threads", explained))
    for section in sections:
        if lines := list(section):
            yield Text()
            yield from lines


def _summary(explained: Explained) -> Iterator[Text]:
    yield Text(shorten(printable(explained.zone), WIDTH), "bold cyan")
    yield from _verdict(explained)
    if per := explained.per:
        yield from paragraph(f"Over all calls: {throughput(per.ns_per_item, per.tag)}.")
    for suggestion in explained.suggestions:
        yield from paragraph(f"Next: {suggestion[0].lower()}{suggestion[1:]}", "green")
    for note in explained.notes:
        yield from paragraph(note, "dim")
    for warning in explained.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def _verdict(findings: Findings) -> Iterator[Text]:
    yield from paragraph(findings.verdict.opening.text, "bold")
    yield from source_lines(findings.verdict.opening.source)
    for statement in findings.verdict.evidence:
        yield from hanging(Text("- "), statement.text)
        yield from source_lines(statement.source)


def source_lines(source: Sequence[SourceLine]) -> Iterator[Text]:
    """The source of the frames that a line's sentence names, to go under that sentence."""
    places = [printable(f"{Path(frame.file).name}:{frame.line}") for frame, _ in source]
    places = [shorten(place, _PLACE_WIDTH) for place in places]
    width = max(map(cell_len, places), default=0)
    for place, (_, text) in zip(places, source, strict=True):
        label = f"    {set_cell_size(place, width)}  "
        shown = Text.assemble((label, "dim"), (printable(text.strip()), "cyan"))
        shown.truncate(WIDTH, overflow="ellipsis")
        yield shown


def _groups(explained: Explained) -> Iterator[Text]:
    """A table of the groups of --by, and then the verdict of each that has enough calls."""
    groups = explained.groups
    if not groups or explained.by is None:
        return
    slow_calls = sum(group.slow_calls for group in groups)
    slow_shares = [group.slow_calls / slow_calls if slow_calls else None for group in groups]
    marks = [estimate_mark(group.sampling) for group in groups]

    def column(heading: str, cells: Iterable[str]) -> tuple[str, ...]:
        return heading, *(mark + cell for mark, cell in zip(marks, cells, strict=True))

    of_slow = "~" if explained.sampling else ""
    columns = [
        column("calls", (f"{group.calls:,}" for group in groups)),
        column("of all", (percent(group.calls / explained.calls) for group in groups)),
        ("of the slow", *(of_slow + percent(share) for share in slow_shares)),
        column("p50", (approx_duration(group.p50_ns) for group in groups)),
        column("p99", (approx_duration(group.p99_ns) for group in groups)),
    ]
    if explained.per:
        means_ns = [group.per.ns_per_item if group.per else None for group in groups]
        columns.append(column("mean", map(approx_duration, means_ns)))
    tag = _label(explained.by)
    values = [_label(group.value) for group in groups]
    yield from lay_out([tag, *values], columns)

    for value, group in zip(values, groups, strict=True):
        if group.tail or group.sampling:
            yield Text()
            yield Text(f"{tag}={value}"[:WIDTH], "cyan")
            yield from _verdict(group)


def _label(name: str) -> str:
    return shorten(printable(name), WIDTH // 2)


def part_rows(explained: Explained) -> list[tuple[str, ...]]:
    """The table of where the extra time went, headings first. It is empty if there are no parts."""
    tail = explained.tail
    if not explained.parts or not tail:
        return []

    def row(label: str, slow_ns: float, typical_ns: float, extra_ns: float) -> tuple[str, ...]:
        share = f"{round(100 * extra_ns / tail.extra_ns)}%"
        return (
            label,
            approx_duration(slow_ns),
            approx_duration(typical_ns),
            approx_duration(extra_ns),
            share,
        )

    rows: list[tuple[str, ...]] = [
        ("where the extra time went", "slow", "typical", "extra", "share")
    ]
    for part in explained.parts:
        if abs(part.extra_ns) >= tail.extra_ns / 1000:  # "The rest" may be only a rounding error.
            label = _PART_LABELS.get(part.kind, "{}").format(_label(part.name))
            if part.detail is not None:
                label += f": {short_detail(printable(part.detail), WIDTH // 2)}"
            rows.append(row(label, part.slow_ns, part.typical_ns, part.extra_ns))
    rows.append(row("in all", tail.mean_ns, tail.typical_ns, tail.extra_ns))
    return rows


def _parts(explained: Explained) -> Iterator[Text]:
    if rows := part_rows(explained):
        labels, *columns = zip(*rows, strict=True)
        yield from lay_out(list(labels), columns)


def _histogram(explained: Explained) -> Iterator[Text]:
    most = max((each.calls for each in explained.histogram), default=0)
    if most:
        how = ", estimated" if estimate_mark(explained.sampling) else ""
        yield Text(f"Durations of {counted(explained.calls, 'call')}{how}", "bold")
    count_width = len(f"{most:,}") + 1
    for each in explained.histogram:
        span = f"{approx_duration(each.from_ns):>8} to {approx_duration(each.to_ns):>7}"
        is_slow = explained.tail and each.to_ns > explained.tail.from_ns
        line = Text.assemble(
            f"{span} {each.calls:>{count_width},} ",
            (_bar(each.calls, most), "red" if is_slow else "cyan"),
        )
        line.rstrip()
        yield line


def _bar(calls: int, most: int) -> str:
    eighths = round(8 * _BAR_WIDTH * calls / most)
    if calls > 0:
        eighths = max(eighths, 1)  # Even a single call must show.
    return "█" * (eighths // 8) + _EIGHTHS[eighths % 8]


def _slowest(calls: Sequence[SlowCall]) -> Iterator[Text]:
    if calls:
        yield Text("The slowest calls", "bold")
    several_threads = len({call.thread for call in calls}) > 1
    starts = [instant(call.at_ns, call.duration_ns) for call in calls]
    start_width = max(map(len, starts), default=0)
    for call, start in zip(calls, starts, strict=True):
        facts = [f"in {call.process}", wall_time(call.timestamp_ns)]
        if several_threads:
            facts.append(f"on {call.thread}")
        for key, value in call.tags.items():
            width = _ID_WIDTH if key == ID else _TAG_VALUE_WIDTH
            facts.append(f"{key}={shorten(str(value), width)}")
        times = f"{duration(call.duration_ns):>8} at {start:>{start_width}}"
        first, *rest = hanging(Text(f"{times}  "), ", ".join(facts))
        first.rstrip()
        yield first
        yield from rest


def _suggest_show(explained: Explained, recording: Sequence[Path] | None) -> Iterator[Text]:
    """A call with no id is found as the slowest of those that took no longer than it."""
    if recording is None or explained.gpu or not explained.slowest:
        return
    call = explained.slowest[0]
    id_ = str(call.tags.get(ID, ""))
    if id_ and id_.isprintable() and len(id_) <= _ID_WIDTH:
        yield Text("To see the first close up, or another by its id:")
        condition = f"{ID}={id_}"
    else:
        yield Text("To see the first close up, or the second with --nth 2:")
        condition = f"duration<={call.duration_ns}ns"
    yield Text(f"  {show_command(recording, explained.zone, condition)}", "green")


def _statistics(subject: str, statistics: Statistics) -> Iterator[Text]:
    return map(Text, statistics_lines(subject, statistics))
