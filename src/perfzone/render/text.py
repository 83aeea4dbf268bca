"""Shows a report as lines of text, and wraps paragraphs for every command."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells
from rich.text import Text

from perfzone._base.text import counted, duration, printable, shorten
from perfzone._base.wall_times import wall_minutes
from perfzone.analysis.commands import explain_command, show_command
from perfzone.analysis.model import Location, Node, Profile, walk
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.routes import RouteTable
from perfzone.analysis.selection import largest_rows
from perfzone.render.outline import (
    describe_waiting_tail,
    headline,
    notes,
    place,
    sections,
    why_no_zones,
)
from perfzone.render.routes import word_routes
from perfzone.render.table import NARROW_WIDTH, WIDTH, lay_out, table_lines

if TYPE_CHECKING:
    from perfzone.analysis.timeline import Timeline

_MAX_ROUTES = 16
_MAX_LOCATIONS_OF_A_ZONE = 3
_MAX_PARAGRAPH_LENGTH = 20 * WIDTH
_HANGING_INDENT = 2


def report_lines(
    profile: Profile,
    *,
    flat: bool = False,
    most_rows: int | None = None,
    said: Sequence[str] = (),
    recording: Sequence[Path] | None = None,
) -> Iterator[Text]:
    """The whole report, with at most `most_rows` rows in each table.

    `said` has the warnings that the user has already been given, which are not repeated. With
    the `recording`'s path, the hints at its end are commands rather than Python.
    """
    if profile.has_own_zones:
        yield from _tables_and_notes(profile, flat, most_rows)
        yield from _suggest_for_spell(profile, recording)
        if profile.route_tables:
            yield from _suggest_for_service(profile, recording)
        else:
            yield from _suggest_explain(profile, recording)
    else:
        yield from map(Text, why_no_zones(profile).splitlines())
        for note in profile.notes:
            yield from paragraph(note, "dim")
    yield from warning_lines([warning for warning in profile.warnings if warning not in said])


def warning_lines(warnings: Sequence[str]) -> Iterator[Text]:
    if warnings:
        yield Text()
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def paragraph(text: str, style: str = "", indent: int = 0, width: int = WIDTH) -> Iterator[Text]:
    """Wraps text by the width that its characters take in a terminal.

    Every line is indented by `indent`. If that is 0, the lines after the first hang instead.
    """
    margin = " " * indent
    width -= indent
    # The space that goes before the next word completes the hanging indent.
    continuation = "" if indent else " " * (_HANGING_INDENT - 1)
    line = ""
    for word in printable(shorten(text, _MAX_PARAGRAPH_LENGTH)).split(" "):
        # A word that is longer than a line is cut up. An empty one keeps a double space.
        for piece in chop_cells(word, width - _HANGING_INDENT) or [""]:
            if line and cell_len(line) + 1 + cell_len(piece) > width:
                yield Text(margin + line, style)
                line = continuation
            line += f" {piece}" if line else piece
    yield Text(margin + line, style)


def hanging(start: Text, text: str, style: str = "", width: int = WIDTH) -> Iterator[Text]:
    """An indented paragraph, with `start` written into the indent of its first line."""
    first, *rest = paragraph(text, style, len(start), width)
    yield Text.assemble(start, first[len(start) :])
    yield from rest


def _tables_and_notes(profile: Profile, flat: bool, most_rows: int | None) -> Iterator[Text]:
    yield Text(headline(profile), "bold")
    for table in profile.route_tables:
        yield Text()
        yield from _route_lines(table, _MAX_ROUTES if most_rows else None)
    if profile.timeline:
        yield Text()
        yield from _timeline_lines(profile.timeline)
    shown: list[Node] = []
    for title, roots in sections(profile, flat):
        yield Text()
        if title:
            yield Text(shorten(printable(title), WIDTH), "bold")
        kept = largest_rows(roots, most_rows) if most_rows and not flat else roots[:most_rows]
        yield from table_lines(kept, profile)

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


def _route_lines(table: RouteTable, most_rows: int | None) -> Iterator[Text]:
    labels, columns, sentences = word_routes(table, most_rows)
    labels = [shorten(printable(label), NARROW_WIDTH) for label in labels]
    yield from lay_out(labels, columns, NARROW_WIDTH)
    if most_rows and len(table.routes) > most_rows:
        sentences.append("`report --min-ms 0` shows every row.")
    if sentences:
        yield from paragraph(" ".join(sentences), "dim", width=NARROW_WIDTH)


def _timeline_lines(timeline: "Timeline") -> Iterator[Text]:
    # Only a service with a history has one, and other reports have no time for the import.
    from perfzone.render.timeline import describe_usual, sparkline, spell_rows

    zone = shorten(printable(timeline.zone), WIDTH // 3)
    yield Text(f"The p99 of {zone}, from {wall_minutes(timeline.span)}", "bold")
    yield Text(sparkline(timeline, NARROW_WIDTH), "cyan")
    yield from paragraph(describe_usual(timeline, "It"))
    if timeline.slow_spells:
        labels, *columns = zip(*spell_rows(timeline.slow_spells), strict=True)
        yield from lay_out(list(labels), columns, NARROW_WIDTH)


def _suggest_for_spell(profile: Profile, recording: Sequence[Path] | None) -> Iterator[Text]:
    if profile.timeline and profile.timeline.slow_spells:
        span = profile.timeline.slow_spells[0].span
        yield Text(f"To see why it was slow from {wall_minutes(span)}:")
        yield _command_line(explain_command(recording, profile.timeline.zone, profile.where, span))


def _suggest_for_service(profile: Profile, recording: Sequence[Path] | None) -> Iterator[Text]:
    """Its requests and tasks are what matter, even if a worker's polling has a longer tail."""
    with_tails = {node.name for node in profile.flat if node.tail_ns}
    for table in profile.route_tables:
        if table.zone in with_tails:
            yield Text(f"To see why the slow {table.zone}s are slow:")
            yield _command_line(explain_command(recording, table.zone, profile.where, profile.span))
    if recording:
        zone = profile.route_tables[0].zone
        yield Text(f"To see the slowest {zone} close up:")
        yield _command_line(show_command(recording, zone, *profile.where, span=profile.span))


def _command_line(command: str) -> Text:
    return Text(f"  {shorten(command, _MAX_PARAGRAPH_LENGTH)}", "green")


def _suggest_explain(profile: Profile, recording: Sequence[Path] | None) -> Iterator[Text]:
    """Names the zone whose slow calls cost most, and gives the command that explains it."""
    node = costliest_node(profile)
    if profile.waiting_tail:
        finding = describe_waiting_tail(profile.waiting_tail)
    elif node:
        name = shorten(node.name, WIDTH // 2)
        finding = f"The costliest tail is that of {name}, {duration(node.tail_ns)} over its median."
    else:
        return
    if profile.costliest_tail is None:
        yield from paragraph(finding)
        return
    yield from paragraph(f"{finding} To see why:")
    yield _command_line(
        explain_command(recording, profile.costliest_tail, profile.where, profile.span)
    )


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
    for zone, locations in locations_by_zone.items():
        lines = list(map(place, locations))
        extra = len(lines) - _MAX_LOCATIONS_OF_A_ZONE
        if extra > 1:  # "and 1 more" would take as much room as the location itself.
            lines[_MAX_LOCATIONS_OF_A_ZONE:] = [f"and {extra:,} more"]
        for at, line in enumerate(lines):
            label = Text(labels[zone] if at == 0 else "")
            label.align("left", label_width)
            yield label.append(shorten(printable(line), WIDTH - label_width), "dim")
    yield Text()
