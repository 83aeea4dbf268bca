"""The report as lines of text."""

from collections.abc import Callable, Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from perfzone._base.text import counted, duration, printable, shorten
from perfzone.analysis.model import Location, Node, Profile
from perfzone.analysis.naming import spelling
from perfzone.analysis.selection import largest_rows
from perfzone.render.outline import HOW_TO_BEGIN, has_own_zones, headline, notes, place, sections
from perfzone.render.table import WIDTH, table_lines, walk

_LOCATIONS_OF_A_ZONE = 3


def report_lines(
    profile: Profile,
    *,
    flat: bool = False,
    most_rows: int | None = None,
    said: Sequence[str] = (),
    explain: Callable[[str], str] = lambda zone: f"rec.explain({zone!r})",
) -> Iterator[Text]:
    """`said` are warnings that the user has already been given. `explain` words a command."""
    if has_own_zones(profile):
        yield from _findings(profile, flat, most_rows)
        yield from _pointer(profile, explain)
    elif profile.where or profile.by is not None or profile.per is not None:
        yield Text("No call of your own zones has all of that.")
    else:
        yield from map(Text, HOW_TO_BEGIN.splitlines())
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


def _findings(profile: Profile, flat: bool, most_rows: int | None) -> Iterator[Text]:
    yield Text(headline(profile), "bold")
    shown: list[Node] = []
    for title, roots in sections(profile, flat):
        yield Text()
        if title:
            yield Text(shorten(printable(title), WIDTH), "bold")
        kept = roots[:most_rows] if flat or not most_rows else largest_rows(roots, most_rows)
        yield from table_lines(kept, profile)
        shown += (node for _, node in walk(kept))
        if (left := len(list(walk(roots))) - len(list(walk(kept)))) > 0:
            yield Text(f"and {counted(left, 'more row')}, which `report --min-ms 0` shows", "dim")
    yield Text()
    yield from _locations(shown)
    for note in notes(profile, shown):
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


def _locations(shown: list[Node]) -> Iterator[Text]:
    places: dict[str, dict[Location, None]] = {}
    for node in shown:
        if node.locations:
            places.setdefault(node.name, {}).update(dict.fromkeys(node.locations))
    names = {name: shorten(printable(name), WIDTH // 3) for name in places}
    name_width = max(map(cell_len, names.values()), default=0) + 2
    for name, locations in places.items():
        lines = list(map(place, locations))
        if len(lines) > _LOCATIONS_OF_A_ZONE + 1:
            lines[_LOCATIONS_OF_A_ZONE:] = [f"and {len(lines) - _LOCATIONS_OF_A_ZONE:,} more"]
        for at, line in enumerate(lines):
            label = Text("" if at else names[name])
            label.align("left", name_width)
            yield label.append(shorten(printable(line), WIDTH - name_width), "dim")
    if places:
        yield Text()
