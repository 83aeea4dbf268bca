"""`perfzone events`: lists and searches this machine's events, and shows how one is encoded."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.text import Text

from perfzone._base import resource_names
from perfzone._base.text import counted, printable
from perfzone.cli.support.terminal import UsageError, show
from perfzone.counting import catalogue
from perfzone.counting.catalogue import Encoding, Entry, ResolvedEvent
from perfzone.counting.events import resolve
from perfzone.render.json.events import events_as_dict
from perfzone.render.table import table_width
from perfzone.render.text import paragraph

# The heading for each kind of entry, where it is not just the kind's name.
_TITLES = {
    "set": "Sets, each of which stands for the events beside it",
    "pmu": "Named by the kernel, with their encodings",
    "zen": "AMD's, for this generation of Zen",
    "libpfm4": "The vendor's, from libpfm4",
    "perf": "The vendor's, from perf",
    "tracepoint": "Tracepoints",
}
_NAME_WIDTH = 30


def events(
    *words: str,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    format: Literal["text", "json"] = "text",
) -> None:
    """List the events that this machine can count.

    Parameters
    ----------
    words
        Search names and descriptions. For an event in any spelling, show how it is encoded.
    everything
        Also list the tracepoints, and what this machine cannot count.
    format
        json is for scripts.

    Examples
    --------
    Search for the events about caches:
        perfzone events cache
    """
    matching = [entry for entry in catalogue.entries() if _matches(entry, words)]
    resolved = _resolve_word(words[0], required=not matching) if len(words) == 1 else []
    if not matching and not resolved:
        raise UsageError(f"no event matches {' '.join(words)!r}; try fewer words")
    matching = catalogue.with_problems(matching)
    shown = [entry for entry in matching if words or everything or _is_shown_by_default(entry)]
    if format == "json":
        print(json.dumps(events_as_dict(shown, resolved), indent=2))
    else:
        lines = [*_resolved_lines(resolved), *_listing_lines(shown), *_notes(matching, shown)]
        show(lines, sys.stdout)


def _matches(entry: Entry, words: tuple[str, ...]) -> bool:
    text = f"{entry.name} {entry.kind} {entry.description}".lower()
    return all(word.lower() in text for word in words)


def _is_shown_by_default(entry: Entry) -> bool:
    return not entry.problem and entry.kind != "tracepoint"


def _resolve_word(word: str, *, required: bool) -> list[ResolvedEvent]:
    """The events that a search word spells. Unless `required`, it need not spell any."""
    try:
        found = resolve(word)
    except ValueError as error:
        if required:
            raise UsageError(error) from None
        return []
    return [catalogue.describe_resolved(event) for event in found]


def _resolved_lines(resolved: list[ResolvedEvent]) -> Iterator[Text]:
    for event in resolved:
        title = event.label if event.label == event.name else f"{event.label} is {event.name}"
        yield from paragraph(f"{title}: {_how_counted(event)}", "bold")
        if event.problem:
            yield from paragraph(f"It cannot be counted here: {event.problem}.", "yellow")
        if event.only_on:
            pmus = " and ".join(event.only_on)
            yield from paragraph(f"Only the cores of {pmus} count it.", "yellow")
    if resolved:
        yield Text()


def _how_counted(event: ResolvedEvent) -> str:
    if event.name in resource_names.SET_OF:
        return "counted without perf"
    encodings = " or ".join(map(_encoding_text, event.encodings)) or "no encoding"
    return f"{encodings}; {_modes_text(event)} mode"


def _encoding_text(encoding: Encoding) -> str:
    fields = [f"type {encoding.type}", f"config {encoding.config:#x}"]
    if encoding.config1:
        fields.append(f"config1 {encoding.config1:#x}")
    if encoding.config2:
        fields.append(f"config2 {encoding.config2:#x}")
    if encoding.bp_type:
        fields.append(f"bp_type {encoding.bp_type}")
    return ", ".join(fields)


def _modes_text(event: ResolvedEvent) -> str:
    modes = []
    if event.user:
        modes.append("user")
    if event.kernel:
        modes.append("kernel")
    return " and ".join(modes)


def _listing_lines(shown: list[Entry]) -> Iterator[Text]:
    """The entries, under a heading for each kind."""
    for kind in dict.fromkeys(entry.kind for entry in shown):
        yield Text(_TITLES.get(kind, kind.title()), "bold")
        for entry in shown:
            if entry.kind == kind:
                yield from _entry_lines(entry)
        yield Text()


def _entry_lines(entry: Entry) -> Iterator[Text]:
    """The name, with a dash if it cannot be counted, and the description beside it or below it."""
    if entry.problem:
        first = Text(f"- {printable(entry.name)}", "dim")
    else:
        first = Text(f"  {printable(entry.name)}", "cyan")
    lines = list(paragraph(entry.description, indent=_NAME_WIDTH)) if entry.description else []
    if lines and first.cell_len < _NAME_WIDTH:
        # The name takes the place of the first line's indent.
        first = Text.assemble(first, lines.pop(0)[first.cell_len :])
    yield first[: table_width()]
    yield from lines


def _notes(matching: list[Entry], shown: list[Entry]) -> Iterator[Text]:
    """How many events have each problem, and how to see any entries that were left out."""
    some_are_hidden = len(shown) < len(matching)
    dash = "" if some_are_hidden else "- "  # It is the key to the dashes in the listing.
    for problem in dict.fromkeys(entry.problem for entry in matching if entry.problem):
        number = sum(entry.problem == problem and entry.kind != "set" for entry in matching)
        yield from paragraph(
            f"{dash}{counted(number, 'event')} cannot be counted: {problem}.", "dim"
        )
    if some_are_hidden:
        yield Text("--all lists every event and tracepoint. Add a word to search them.", "dim")
    if any(not entry.problem for entry in shown):
        yield Text(
            "To count some, give their names to -e, as in `perfzone run -e io app.py`.", "dim"
        )
