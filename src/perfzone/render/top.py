"""One screen of `perfzone top`. A narrow terminal loses whole columns, not parts of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from perfzone._base.text import about, amount, counted, duration, percent, printable, rate, shorten
from perfzone.analysis.delta import Lately, Open
from perfzone.analysis.model import Node
from perfzone.analysis.rules import CLOCKS
from perfzone.analysis.selection import Selection
from perfzone.render.table import HEADINGS, lay_out, side_by_side, walk

_LEAST_NAME, _MOST_NAME, _MOST_OPEN, _MOST_WARNINGS = 16, 48, 8, 2
_KEYS = "q quit  s sort ({})  f tree or flat  w whole run or lately  space pause"


@dataclass
class View:
    sort: str
    flat: bool
    whole: bool = False
    paused: bool = False


def screen(name: str, found: Lately, view: View, width: int, height: int | None) -> Iterator[Text]:
    """With no height it is for a pipe: every row, and no keys."""
    profile = Selection(sort=view.sort).apply(found.profile)
    rows = list(walk(profile.flat if view.flat else profile.zones))
    below = list(_open_lines(found.open, width, min(height // 4, _MOST_OPEN) if height else None))
    for warning in profile.warnings[: _MOST_WARNINGS if height else None]:
        below.append(Text(printable(f"Warning: {warning}"), "yellow"))
    room = max(height - len(below) - 6, 1) if height else len(rows)

    yield Text(f"{shorten(printable(name), width // 3)}: {_state(found, view)}", "bold")
    span = "the whole run" if found.is_whole else f"the last {duration(found.span_ns)}"
    yield Text(f"Calls that ended in {span}, with counters for each call", "dim")
    yield Text()
    yield from _table(rows[:room], found, width) if rows else [Text("No call has ended.")]
    yield Text(f"and {len(rows) - room:,} more", "dim") if len(rows) > room else Text()
    yield from below
    if height:
        yield Text(_KEYS.format(printable(view.sort)), "dim")


def _state(found: Lately, view: View) -> str:
    state = f"{counted(found.running, 'process')} recording" if found.running else "not running"
    return f"{state}, {counted(found.all_calls, 'call')}{' (paused)' * view.paused}"


def _table(rows: Sequence[tuple[int, Node]], found: Lately, width: int) -> Iterator[Text]:
    nodes, profile = [node for _, node in rows], found.profile
    columns = [
        ("calls/s", *(amount(found.a_second(node.calls)) for node in nodes)),
        ("share", *(percent(node.share) for node in nodes)),
        ("p50", *(duration(node.p50_ns) for node in nodes)),
        ("p99", *(duration(node.p99_ns) for node in nodes)),
        ("max", *(duration(node.max_ns) for node in nodes)),
    ]
    if any(node.errors for node in nodes):
        columns.append(("errors/s", *(amount(found.a_second(node.errors)) for node in nodes)))
    columns += (
        (name, *(rate(name, node.ratios[name]) for node in nodes)) for name in profile.ratios
    )
    for event in sorted(profile.events, key=HEADINGS.__contains__):
        words = about if profile.event_names[event] in CLOCKS else amount
        cells = (
            "~" * (node.counters[event].status == "estimated")
            + words(found.for_each_call(node, event))
            for node in nodes
        )
        columns.append((shorten(printable(HEADINGS.get(event, event)), _LEAST_NAME), *cells))

    names = [
        "  " * min(level, 6) + "gpu:" * node.gpu + printable(node.name) for level, node in rows
    ]
    fitting = next(side_by_side(columns, width - min(max(map(cell_len, names)), _LEAST_NAME)))
    room = width - sum(2 + max(map(cell_len, column)) for column in fitting)
    labels = ["zone", *(shorten(name, min(max(room, 4), _MOST_NAME)) for name in names)]
    yield from lay_out(labels, fitting, width)


def _open_lines(calls: Sequence[Open], width: int, most: int | None) -> Iterator[Text]:
    shown = calls[:most]
    if shown:
        more = f", the oldest {len(shown)} of {len(calls):,}" * (len(shown) < len(calls))
        yield Text(f"Open now{more}", "bold")
    for call in shown:
        who = f"{call.calls:,} awaiting" if call.thread is None else call.thread
        start = f"{duration(call.age_ns):>7}  {call.pid} {shorten(printable(who), 16)}  "
        path = shorten(printable(" > ".join(call.zones[-20:])), max(width - cell_len(start), 8))
        yield Text.assemble(start, (path, "cyan"))
    if shown:
        yield Text()
