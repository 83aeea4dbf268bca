"""The tables that follow an explanation's verdict, as text."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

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
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.commands import show_command
from perfzone.analysis.explain.details import short_detail
from perfzone.analysis.explain.model import (
    Explained,
    Group,
    SlowCall,
)
from perfzone.render.columns import GROUPS, PARTS, STATISTICS
from perfzone.render.statistics import estimate_mark, statistics_lines
from perfzone.render.table import NARROW_WIDTH, Legend
from perfzone.render.text import command_lines, hanging

_BAR_WIDTH = 48
_EIGHTHS = " ▏▎▍▌▋▊▉"  # Each fills as many eighths of a cell as its index.
_TAG_VALUE_WIDTH = 40
_ID_WIDTH = 200  # An id is of use only whole.
_LABEL_WIDTH = 50

# A part of any other kind is labelled with its name alone.
_PART_LABELS = {
    "child": "in {}",
    "own": "in its own code",
    "blocked": "waiting, in its own code",
    "preempted": "waiting for a CPU",
    "gc": "collecting garbage",
    "task": "waiting: task in {}",
    "thread": "waiting: thread in {}",
    "straggler": "waiting: for {} to end",
}


def section(lines: Iterable[Text]) -> list[Text]:
    """The lines after a blank one, unless there are none."""
    listed = list(lines)
    return [Text(), *listed] if listed else []


def group_name(explained: Explained, group: Group) -> str:
    return f"{_label(explained.by or '')}={_label(group.value)}"


def group_table(explained: Explained, groups: Sequence[Group]) -> Iterator[Text]:
    if not groups or explained.by is None:
        return
    slow_calls = sum(group.slow_calls for group in explained.groups)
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
    labels = [_label(explained.by), *(_label(group.value) for group in groups)]
    if len(groups) < len(explained.groups):
        labels[0] += f" ({len(groups)} of {len(explained.groups)} rows)"
    yield from Legend(NARROW_WIDTH).table(labels, columns, GROUPS)


def _label(name: str) -> str:
    return shorten(printable(name), _LABEL_WIDTH)


def all_tables(explained: Explained, recording: Sequence[Path] | None) -> Iterator[Text]:
    yield from section(part_table(explained))
    yield from section(_histogram(explained))
    slowest = itertools.chain(slowest_lines(explained.slowest), _suggest_show(explained, recording))
    yield from section(slowest)
    yield from section(iree_tables(explained))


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
                label += f": {short_detail(printable(part.detail), _LABEL_WIDTH)}"
            rows.append(row(label, part.slow_ns, part.typical_ns, part.extra_ns))
    rows.append(row("the whole call", tail.mean_ns, tail.typical_ns, tail.extra_ns))
    return rows


def part_table(explained: Explained) -> Iterator[Text]:
    if rows := part_rows(explained):
        labels, *columns = zip(*rows, strict=True)
        labels = tuple(shorten(label, NARROW_WIDTH) for label in labels)
        yield from Legend(NARROW_WIDTH).table(labels, columns, PARTS)


def _histogram(explained: Explained) -> Iterator[Text]:
    most = max((each.calls for each in explained.histogram), default=0)
    if most:
        how = ", estimated" if estimate_mark(explained.sampling) else ""
        title = f"Durations of {counted(explained.calls, 'call')}{how}"
        yield Text.assemble((title, "bold"), (": how many took each range of time", "dim"))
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


def slowest_lines(calls: Sequence[SlowCall]) -> Iterator[Text]:
    if calls:
        key = ": how long each took, and how far into the run it began"
        yield Text.assemble(("The slowest calls", "bold"), (key, "dim"))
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
        first, *rest = hanging(Text(f"{times}  "), ", ".join(facts), width=NARROW_WIDTH)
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
        purpose = "To see the first close up, or another by its id"
        condition = f"{ID}={id_}"
    else:
        purpose = "To see the first close up, or the second with --nth 2"
        condition = f"duration<={call.duration_ns}ns"
    yield from command_lines(purpose, show_command(recording, explained.zone, condition))


def iree_tables(explained: Explained) -> Iterator[Text]:
    """They are in IREE's layout, whose terms are defined first."""
    yield from Legend(NARROW_WIDTH).define(STATISTICS, STATISTICS)
    for thread in explained.threads:
        yield from section(map(Text, statistics_lines(f"thread {thread.name}", thread)))
    if not explained.threads:
        yield from section(map(Text, statistics_lines("all threads", explained)))
