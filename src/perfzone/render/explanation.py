"""The text that `perfzone explain` prints: one screen, or else all that it found."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from perfzone._base.text import amount, approx_duration, printable, shorten
from perfzone.analysis.explain.model import Explained, Findings, Group, Rank, Statement, Throughput
from perfzone.analysis.explain.sizes import per_item
from perfzone.analysis.lines.model import SourceLine
from perfzone.render.explanation_tables import (
    all_tables,
    group_name,
    group_table,
    part_rows,
    part_table,
    section,
    slowest_lines,
)
from perfzone.render.table import NARROW_WIDTH
from perfzone.render.text import command_lines, hanging, paragraph

_SCREEN_ROWS = 22  # A terminal has 24, of which the command and the next prompt each take one.
_MOST_ROWS = 38  # for when the pieces that are needed do not fit a screen
_MOST_GROUPS_ON_SCREEN = 4
_MOST_CALLS_ON_SCREEN = 3
_PLACE_WIDTH = 30
_FEWEST_ROWS_OF_PARTS = 5  # With its headings, its sum and its rest, a shorter one adds nothing.


class _Priority(enum.IntEnum):
    """Pieces get room on the one screen in this order, and then in the order of reading."""

    EVIDENCE = enum.auto()
    ASKED_FOR = enum.auto()  # by --by or --per
    CAVEAT = enum.auto()  # This and those above are shown even if the screen must scroll a little.
    GROUP = enum.auto()
    ADVICE = enum.auto()
    LESSER_EVIDENCE = enum.auto()
    REPEATED_GROUP = enum.auto()  # Its cause has been said already.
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
            yield from all_tables(explained, recording)
        yield from _next_step(explained)
    else:
        yield from _one_screen(explained, "--statistics" if recording else "statistics=True")


def _wrapped(text: str, style: str = "") -> Iterator[Text]:
    return paragraph(text, style, width=NARROW_WIDTH)


# ---- One screen ----


def _one_screen(explained: Explained, flag: str) -> Iterator[Text]:
    top = [_title(explained), *_opening(explained)]
    more = f"{flag} adds the rest: lesser findings, a histogram, correlations."
    bottom = _next_step(explained)
    if explained.calls:
        bottom = [Text(), Text(more, "dim"), *bottom[1:]]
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
    yield _Piece(section(group_table(explained, groups)), _Priority.ASKED_FOR)
    for group in _explained_groups(groups):
        name = group_name(explained, group)
        lines = [*_wrapped(f"{name}: {group.repeats or group.verdict.opening.text}")]
        lines[0].stylize("cyan", 0, len(name))
        yield _Piece(lines, _Priority.REPEATED_GROUP if group.repeats else _Priority.GROUP)

    if len(part_rows(explained)) >= _FEWEST_ROWS_OF_PARTS:
        yield _Piece(section(part_table(explained)), _Priority.TABLE)
    yield _Piece(section(slowest_lines(explained.slowest[:_MOST_CALLS_ON_SCREEN])), _Priority.TABLE)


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
    yield from section(group_table(explained, explained.groups))
    for group in _explained_groups(explained.groups):
        yield Text()
        yield Text(shorten(group_name(explained, group), NARROW_WIDTH), "cyan")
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
    return section(command_lines(step.purpose, step.command, NARROW_WIDTH) if step else ())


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


def _explained_groups(groups: Iterable[Group]) -> list[Group]:
    """Those that have enough calls for a verdict."""
    return [group for group in groups if group.tail or group.sampling]
