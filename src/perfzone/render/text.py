"""Shows a report as lines of text, and wraps paragraphs for every command."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells
from rich.text import Text

from perfzone._base.text import counted, duration, printable, shorten
from perfzone._base.wall_times import wall_minutes
from perfzone.analysis.commands import explain_command, reading_command, show_command
from perfzone.analysis.model import Location, Node, Profile, walk
from perfzone.analysis.naming import spelling
from perfzone.analysis.profile import deepest_tail
from perfzone.analysis.routes import RouteTable
from perfzone.analysis.selection import largest_rows
from perfzone.render.columns import SPELLS
from perfzone.render.outline import (
    describe_waiting_tail,
    headline,
    notes,
    place,
    sections,
    why_no_zones,
)
from perfzone.render.table import NARROW_WIDTH, WIDTH, Legend, table_lines, table_width, text_width

if TYPE_CHECKING:
    from perfzone.analysis.timeline import Timeline

_MAX_ROUTES = 16
_MAX_LOCATIONS_OF_A_ZONE = 3
_MAX_PARAGRAPH_LENGTH = 20 * WIDTH
_HANGING_INDENT = 2
# A command in backticks counts as one word, so that it can be copied whole.
_WORD = re.compile(r" (`perfzone [^`]{1,200}`[^ ]?(?= |$)|[^ ]*)")


def report_lines(
    profile: Profile,
    *,
    flat: bool = False,
    most_rows: int | None = None,
    said: Sequence[str] = (),
    recording: Sequence[Path] | None = None,
    closing: Sequence[Text] = (),
) -> Iterator[Text]:
    """The whole report, with at most `most_rows` rows in each table.

    `said` has the warnings that the user has already been given, which are not repeated. With
    the `recording`'s path, the hint at its end is a command rather than Python. The `closing`
    lines go just before that hint.
    """
    if profile.has_own_zones:
        yield from _tables_and_notes(profile, flat, most_rows)
    else:
        yield from map(Text, why_no_zones(profile).splitlines())
        for note in profile.notes:
            yield from paragraph(note, "dim")
    yield from warning_lines([warning for warning in profile.warnings if warning not in said])
    yield from closing
    if profile.has_own_zones:
        yield from _next_step(profile, recording)


def warning_lines(warnings: Sequence[str]) -> Iterator[Text]:
    if warnings:
        yield Text()
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def paragraph(
    text: str, style: str = "", indent: int = 0, width: int | None = None
) -> Iterator[Text]:
    """Wraps text by the width that its characters take in a terminal.

    Every line is indented by `indent`. If that is 0, the lines after the first hang instead.
    """
    margin = " " * indent
    width = (width or text_width()) - indent
    # The space that goes before the next word completes the hanging indent.
    continuation = "" if indent else " " * (_HANGING_INDENT - 1)
    line = ""
    longest_word = width if indent else width - _HANGING_INDENT
    for word in _WORD.findall(f" {printable(shorten(text, _MAX_PARAGRAPH_LENGTH))}"):
        for at, piece in enumerate(_pieces(word, longest_word)):
            # The rest of a word that was cut begins a line, or a space would appear inside it.
            if at > 0 or (line and cell_len(line) + 1 + cell_len(piece) > width):
                yield Text(margin + line, style)
                line = continuation
            line += f" {piece}" if line else piece
    yield Text(margin + line, style)


def _pieces(word: str, width: int) -> list[str]:
    """A word longer than a line is cut up, but no command is. An empty one keeps a double space."""
    if " " in word:
        return [word]
    return chop_cells(word, width) or [""]


def hanging(start: Text, text: str, style: str = "", width: int | None = None) -> Iterator[Text]:
    """An indented paragraph, with `start` written into the indent of its first line."""
    first, *rest = paragraph(text, style, len(start), width)
    yield Text.assemble(start, first[len(start) :])
    yield from rest


def command_lines(purpose: str, command: str, width: int | None = None) -> Iterator[Text]:
    """What to do next. The command has a line of its own and is never wrapped, to be copied."""
    yield from paragraph(f"{purpose}:", width=width)
    yield Text(f"  {shorten(command, _MAX_PARAGRAPH_LENGTH)}", "green")


def _tables_and_notes(profile: Profile, flat: bool, most_rows: int | None) -> Iterator[Text]:
    legend = Legend()
    yield from paragraph(headline(profile), "bold")
    for table in profile.route_tables:
        yield Text()
        yield from _route_lines(table, legend, _MAX_ROUTES if most_rows else None)
    if profile.timeline:
        yield Text()
        yield from _timeline_lines(profile.timeline, legend)
    shown: list[Node] = []
    for title, roots in sections(profile, flat):
        yield Text()
        if title:
            yield Text(shorten(printable(title), table_width()), "bold")
        kept = largest_rows(roots, most_rows) if most_rows and not flat else roots[:most_rows]
        yield from table_lines(kept, profile, legend)

        kept_nodes = [node for _, node in walk(kept)]
        shown += kept_nodes
        left_out = len(list(walk(roots))) - len(kept_nodes)
        if left_out > 0:
            more_rows = counted(left_out, "more row")
            yield Text(f"and {more_rows}, which `report --min-ms 0` shows", "dim")
    yield Text()
    yield from _location_lines(shown)
    for note in notes(profile, shown):
        yield from paragraph(note, "dim")


def _route_lines(table: RouteTable, legend: Legend, most_rows: int | None) -> Iterator[Text]:
    from perfzone.render.routes import word_routes  # Only a service's report needs it.

    labels, columns, meanings = word_routes(table, most_rows)
    labels = [shorten(printable(label), NARROW_WIDTH) for label in labels]
    yield from legend.table(labels, columns, meanings, NARROW_WIDTH)
    if most_rows and len(table.routes) > most_rows:
        yield Text("`report --min-ms 0` shows every row.", "dim")


def _timeline_lines(timeline: "Timeline", legend: Legend) -> Iterator[Text]:
    # Only a service with a history has one, and other reports have no time for the import.
    from perfzone.render.timeline import describe_usual, sparkline, spell_rows

    zone = shorten(printable(timeline.zone), WIDTH // 3)
    yield from paragraph(f"The p99 of {zone}, from {wall_minutes(timeline.span)}", "bold")
    yield Text(sparkline(timeline, NARROW_WIDTH), "cyan")
    yield from paragraph(describe_usual(timeline, "It"))
    if timeline.slow_spells:
        labels, *columns = zip(*spell_rows(timeline.slow_spells), strict=True)
        yield from legend.table(labels, columns, SPELLS, NARROW_WIDTH)


def _next_step(profile: Profile, recording: Sequence[Path] | None) -> Iterator[Text]:
    """The one command that is most worth running next."""
    waiting = profile.waiting_tail
    if waiting and profile.costliest_tail is None and not profile.route_tables:
        yield from paragraph(describe_waiting_tail(waiting))
    step = _explaining_step(profile, recording)
    if recording and not step:
        step = _viewing_step(profile, recording)
    if step:
        yield Text()
        yield from command_lines(*step)


def _explaining_step(profile: Profile, recording: Sequence[Path] | None) -> tuple[str, str] | None:
    """The purpose and the command that say why some calls are slow, if any are."""
    if profile.timeline and profile.timeline.slow_spells:
        span = profile.timeline.slow_spells[0].span
        command = explain_command(recording, profile.timeline.zone, profile.where, span)
        return f"To see why it was slow from {wall_minutes(span)}", command

    if profile.route_tables:
        # A service's requests and tasks are what matter, even if some polling varies more.
        with_tails = {node.name for node in profile.flat if node.tail_ns}
        zone = next((each.zone for each in profile.route_tables if each.zone in with_tails), None)
        purpose = f"To see why the slow {zone}s are slow"
    elif profile.waiting_tail:
        zone = profile.costliest_tail
        purpose = f"{describe_waiting_tail(profile.waiting_tail)} To see why"
    elif node := deepest_tail(profile):
        zone = spelling(node, profile.flat)
        purpose = (
            f"The slowest calls of {shorten(node.name, WIDTH // 2)} took {duration(node.tail_ns)} "
            "longer in all than typical ones would. To see why"
        )
    else:
        return None
    if zone is None:
        return None
    return purpose, explain_command(recording, zone, profile.where, profile.span)


def _viewing_step(profile: Profile, recording: Sequence[Path]) -> tuple[str, str]:
    """The same for a recording that has no slow calls to explain."""
    where, span = profile.where, profile.span
    if profile.route_tables:
        zone = profile.route_tables[0].zone
        command = show_command(recording, zone, *where, span=span)
        return f"To see the slowest {zone} close up", command
    if len({process.rank for process in profile.processes} - {None}) > 1:
        return "To compare the ranks", reading_command("ranks", recording, where, span)
    command = reading_command("report", recording, where, span)
    return "To look through the calls in a browser", f"{command} -o report.html"


def _location_lines(shown: list[Node]) -> Iterator[Text]:
    """Lists the places in the source at which each zone is marked."""
    locations_by_zone: dict[str, dict[Location, None]] = {}  # The inner dicts are ordered sets.
    for node in shown:
        if node.locations:
            locations_by_zone.setdefault(node.name, {}).update(dict.fromkeys(node.locations))
    if not locations_by_zone:
        return

    labels = {zone: shorten(printable(zone), WIDTH // 3) for zone in locations_by_zone}
    label_width = max(map(cell_len, labels.values())) + 2
    yield Text("Where each zone is marked", "bold")
    for zone, locations in locations_by_zone.items():
        lines = list(map(place, locations))
        extra = len(lines) - _MAX_LOCATIONS_OF_A_ZONE
        if extra > 1:  # "and 1 more" would take as much room as the location itself.
            lines[_MAX_LOCATIONS_OF_A_ZONE:] = [f"and {extra:,} more"]
        for at, line in enumerate(lines):
            label = Text(labels[zone] if at == 0 else "")
            label.align("left", label_width)
            yield label.append(shorten(printable(line), table_width() - label_width), "dim")
    yield Text()
