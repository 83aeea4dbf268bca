"""The text that `perfzone explain` prints: one screen, or else all that it found."""

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from perfzone._base.instants import instant
from perfzone._base.service_names import ID
from perfzone._base.text import (
    amount,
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
    Findings,
    Group,
    Rank,
    SlowCall,
    Statement,
    Throughput,
)
from perfzone.analysis.explain.sizes import per_item
from perfzone.analysis.lines.model import SourceLine
from perfzone.render.columns import GROUPS, PARTS, STATISTICS
from perfzone.render.statistics import estimate_mark, statistics_lines
from perfzone.render.table import NARROW_WIDTH, Legend
from perfzone.render.text import command_lines, hanging, paragraph

_SCREEN_ROWS = 22  # A terminal has 24, of which the command and the next prompt each take one.
_MOST_ROWS = 38  # for when the pieces that are needed do not fit a screen
_MOST_GROUPS_ON_SCREEN = 4
_MOST_CALLS_ON_SCREEN = 3
_FEWEST_ROWS_OF_PARTS = 5  # With its headings, its sum and its rest, a shorter one adds nothing.

_BAR_WIDTH = 48
_EIGHTHS = " ▏▎▍▌▋▊▉"  # Each fills as many eighths of a cell as its index.
_TAG_VALUE_WIDTH = 40
_ID_WIDTH = 200  # An id is of use only whole.
_PLACE_WIDTH = 30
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


class _Priority(enum.IntEnum):
    """Pieces get room on the one screen in this order, and then in the order of reading."""

    EVIDENCE = enum.auto()
    ASKED_FOR = enum.auto()  # by --by or --per
    CAVEAT = enum.auto()  # This and those above are shown even if the screen must scroll a little.
    GROUP = enum.auto()
    ADVICE = enum.auto()
    LESSER_EVIDENCE = enum.auto()
    TABLE = enum.auto()


class _Piece(NamedTuple):
    """Some lines of the one screen, which are shown whole or not at all."""

    lines: list[Text]
    priority: _Priority


def explanation_lines(
    explained: Explained,
    *,
    brief: bool = False,
    statistics: bool = False,
    recording: Sequence[Path] | None = None,
) -> Iterator[Text]:
    """`brief` gives the whole verdict alone, and `statistics` gives everything.

    With neither, it gives what fits one screen. With the `recording`'s path, its hints are for a
    shell rather than for Python.
    """
    if brief or statistics:
        yield from _whole_verdict(explained)
        if not brief:
            yield from _tables(explained, recording)
        yield from _next_step(explained)
    else:
        yield from _one_screen(explained, "--statistics" if recording else "statistics=True")


def _wrapped(text: str, style: str = "") -> Iterator[Text]:
    return paragraph(text, style, width=NARROW_WIDTH)


def _section(lines: Iterable[Text]) -> list[Text]:
    """The lines after a blank one, unless there are none."""
    listed = list(lines)
    return [Text(), *listed] if listed else []


# ---- One screen ----


def _one_screen(explained: Explained, flag: str) -> Iterator[Text]:
    top = [_title(explained), *_opening(explained)]
    more = f"{flag} adds the rest: lesser findings, a histogram, correlations."
    bottom = [Text(), Text(more, "dim"), *_next_step(explained)[1:]]
    pieces = list(_pieces(explained))

    rows = _rows([*top, *bottom])
    shown = set()
    for at, piece in sorted(enumerate(pieces), key=lambda each: each[1].priority):
        most_rows = _MOST_ROWS if piece.priority <= _Priority.CAVEAT else _SCREEN_ROWS
        if rows + _rows(piece.lines) <= most_rows:
            rows += _rows(piece.lines)
            shown.add(at)

    yield from top
    for at in sorted(shown):
        yield from pieces[at].lines
    if any(at not in shown for at, each in enumerate(pieces) if each.priority is _Priority.CAVEAT):
        yield Text(f"There are more notes or warnings, which {flag} shows.", "yellow")
    yield from bottom


def _rows(lines: Iterable[Text]) -> int:
    """How many rows they take in a narrow terminal, which folds a long command."""
    return sum(1 + max(line.cell_len - 1, 0) // NARROW_WIDTH for line in lines)


def _pieces(explained: Explained) -> Iterator[_Piece]:
    """All that may go between the opening and the next step, in the order in which it is read."""
    for statement in explained.verdict.evidence:
        if statement.rank is Rank.MAIN:
            yield _Piece([*_point(statement)], _Priority.EVIDENCE)
        elif statement.rank is Rank.SECONDARY:
            yield _Piece([*_point(statement)], _Priority.LESSER_EVIDENCE)
    yield _Piece([*_throughput(explained)], _Priority.ASKED_FOR)
    for suggestion in explained.suggestions[:1]:
        yield _Piece([*_wrapped(suggestion)], _Priority.ADVICE)
    for note in explained.notes:
        yield _Piece([*_wrapped(note, "dim")], _Priority.CAVEAT)
    for warning in explained.warnings:
        yield _Piece([*_warning(warning)], _Priority.CAVEAT)

    groups = _slowest_groups(explained.groups)
    yield _Piece(_section(_group_table(explained, groups)), _Priority.ASKED_FOR)
    for group in _explained_groups(groups):
        if not group.repeats:
            name = _group_name(explained, group)
            lines = [*_wrapped(f"{name}: {group.verdict.opening.text}")]
            lines[0].stylize("cyan", 0, len(name))
            yield _Piece(lines, _Priority.GROUP)

    if len(part_rows(explained)) >= _FEWEST_ROWS_OF_PARTS:
        yield _Piece(_section(_parts(explained)), _Priority.TABLE)
    yield _Piece(_section(_slowest(explained.slowest[:_MOST_CALLS_ON_SCREEN])), _Priority.TABLE)


def _slowest_groups(groups: Sequence[Group]) -> list[Group]:
    """The few that have most of the slow calls, in their existing order."""
    by_slow_calls = sorted(groups, key=lambda group: -group.slow_calls)
    values = {group.value for group in by_slow_calls[:_MOST_GROUPS_ON_SCREEN]}
    return [group for group in groups if group.value in values]


# ---- The verdict ----


def _whole_verdict(explained: Explained) -> Iterator[Text]:
    yield _title(explained)
    yield from _verdict(explained)
    yield from _throughput(explained)
    for suggestion in explained.suggestions:
        yield from _wrapped(suggestion)
    for note in explained.notes:
        yield from _wrapped(note, "dim")
    for warning in explained.warnings:
        yield from _warning(warning)
    yield from _section(_group_table(explained, explained.groups))
    for group in _explained_groups(explained.groups):
        yield Text()
        yield Text(shorten(_group_name(explained, group), NARROW_WIDTH), "cyan")
        yield from _wrapped(group.repeats) if group.repeats else _verdict(group)


def _title(explained: Explained) -> Text:
    return Text(shorten(printable(explained.zone), NARROW_WIDTH), "bold cyan")


def _verdict(findings: Findings) -> Iterator[Text]:
    yield from _opening(findings)
    for statement in findings.verdict.evidence:
        yield from _point(statement)


def _opening(findings: Findings) -> Iterator[Text]:
    yield from _wrapped(findings.verdict.opening.text, "bold")
    yield from _source_lines(findings.verdict.opening.source)


def _point(statement: Statement) -> Iterator[Text]:
    yield from hanging(Text("- "), statement.text, width=NARROW_WIDTH)
    yield from _source_lines(statement.source)


def describe_throughput(per: Throughput) -> str:
    if not per.ns_per_item:
        return f"Over all calls, no cost {per_item(per.tag)} is defined."
    cost = f"{approx_duration(per.ns_per_item)} {per_item(per.tag)}"
    return f"Over all calls, the cost is {cost}, which is {amount(1e9 / per.ns_per_item)} a second."


def _throughput(explained: Explained) -> Iterator[Text]:
    if per := explained.per:
        yield from _wrapped(describe_throughput(per))


def _warning(warning: str) -> Iterator[Text]:
    return _wrapped(f"Warning: {warning}", "yellow")


def _next_step(explained: Explained) -> list[Text]:
    step = explained.verdict.next_step
    return _section(command_lines(step.purpose, step.command, NARROW_WIDTH) if step else ())


def _source_lines(source: Sequence[SourceLine]) -> Iterator[Text]:
    """The source of the frames that a line's sentence names, to go under that sentence."""
    places = [printable(f"{Path(frame.file).name}:{frame.line}") for frame, _ in source]
    places = [shorten(place, _PLACE_WIDTH) for place in places]
    width = max(map(cell_len, places), default=0)
    for place, (_, text) in zip(places, source, strict=True):
        label = f"    {set_cell_size(place, width)}  "
        shown = Text.assemble((label, "dim"), (printable(text.strip()), "cyan"))
        shown.truncate(NARROW_WIDTH, overflow="ellipsis")
        yield shown


# ---- The groups of --by ----


def _explained_groups(groups: Iterable[Group]) -> list[Group]:
    """Those that have enough calls for a verdict."""
    return [group for group in groups if group.tail or group.sampling]


def _group_name(explained: Explained, group: Group) -> str:
    return f"{_label(explained.by or '')}={_label(group.value)}"


def _group_table(explained: Explained, groups: Sequence[Group]) -> Iterator[Text]:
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
        labels[0] += f" ({len(groups)} of {len(explained.groups)})"
    yield from Legend(NARROW_WIDTH).table(labels, columns, GROUPS)


def _label(name: str) -> str:
    return shorten(printable(name), _LABEL_WIDTH)


# ---- The tables ----


def _tables(explained: Explained, recording: Sequence[Path] | None) -> Iterator[Text]:
    yield from _section(_parts(explained))
    yield from _section(_histogram(explained))
    slowest = itertools.chain(_slowest(explained.slowest), _suggest_show(explained, recording))
    yield from _section(slowest)
    yield from _section(_statistics(explained))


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


def _parts(explained: Explained) -> Iterator[Text]:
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


def _slowest(calls: Sequence[SlowCall]) -> Iterator[Text]:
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


def _statistics(explained: Explained) -> Iterator[Text]:
    """They are in IREE's layout, whose terms are defined first."""
    yield from Legend(NARROW_WIDTH).define(STATISTICS, STATISTICS)
    for thread in explained.threads:
        yield from _section(map(Text, statistics_lines(f"thread {thread.name}", thread)))
    if not explained.threads:
        yield from _section(map(Text, statistics_lines("all threads", explained)))
