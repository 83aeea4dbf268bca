"""perfzone events"""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from rich.text import Text

from perfzone._base.text import counted, printable
from perfzone.cli.support.terminal import UsageError, show
from perfzone.counting import catalogue
from perfzone.counting.catalogue import Entry
from perfzone.counting.events import resolve
from perfzone.render.json.events import events_as_dict
from perfzone.render.table import WIDTH
from perfzone.render.text import paragraph

_TITLES = {
    "set": "Sets",
    "pmu": "Named by a PMU",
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
        text or json.
    """
    wanted = [word.lower() for word in words]
    listed = [
        entry
        for entry in catalogue.entries()
        if all(word in f"{entry.name} {entry.kind} {entry.description}".lower() for word in wanted)
    ]
    resolved = _resolved(words[0], must=not listed) if len(words) == 1 else []
    if not listed and not resolved:
        raise UsageError(f"no event matches {' '.join(words)!r}; try fewer words")
    listed = catalogue.probed(listed)
    shown = [entry for entry in listed if words or everything or _is_usual(entry)]
    if format == "json":
        print(json.dumps(events_as_dict(shown, resolved), indent=2))
    else:
        show(
            [*_encoding_lines(resolved), *_listing_lines(shown), *_notes(listed, shown)], sys.stdout
        )


def _is_usual(entry: Entry) -> bool:
    return not entry.problem and entry.kind != "tracepoint"


def _resolved(text: str, *, must: bool) -> list[dict[str, Any]]:
    try:
        found = resolve(text)
    except ValueError as error:
        if must:
            raise UsageError(error) from None
        return []
    keys = ("type", "config", "config1", "config2", "bp_type")
    return [
        {
            "label": event["label"],
            "name": event["name"],
            "user": event["user"],
            "kernel": event["kernel"],
            "encodings": [dict(zip(keys, each, strict=True)) for each in event["encodings"]],
            "problem": event["problem"] or catalogue.problem_of(event["name"]),
        }
        for event in found
    ]


def _encoding_lines(resolved: list[dict[str, Any]]) -> Iterator[Text]:
    for event in resolved:
        modes = " and ".join(mode for mode in ("user", "kernel") if event[mode])
        encodings = " or ".join(
            ", ".join(
                f"{key} {value:#x}" if "config" in key else f"{key} {value}"
                for key, value in encoding.items()
                if value or key in ("type", "config")
            )
            for encoding in event["encodings"]
        )
        same = "" if event["label"] == event["name"] else f" is {event['name']}"
        yield from paragraph(
            f"{event['label']}{same}: {encodings or 'no encoding'}; {modes} mode", "bold"
        )
        if event["problem"]:
            yield from paragraph(f"It cannot be counted here: {event['problem']}.", "yellow")
    if resolved:
        yield Text()


def _listing_lines(shown: list[Entry]) -> Iterator[Text]:
    for kind in dict.fromkeys(entry.kind for entry in shown):
        yield Text(_TITLES.get(kind, kind.title()), "bold")
        for entry in (entry for entry in shown if entry.kind == kind):
            name = Text(
                f"{'-' if entry.problem else ' '} {printable(entry.name)}",
                "dim" if entry.problem else "cyan",
            )
            lines = (
                list(paragraph(entry.description, indent=_NAME_WIDTH)) if entry.description else []
            )
            if lines and name.cell_len < _NAME_WIDTH:
                name = Text.assemble(name, lines.pop(0)[name.cell_len :])
            yield name[:WIDTH]
            yield from lines
        yield Text()


def _notes(listed: list[Entry], shown: list[Entry]) -> Iterator[Text]:
    hidden = len(shown) < len(listed)
    for problem in dict.fromkeys(entry.problem for entry in listed if entry.problem):
        number = counted(
            sum(entry.problem == problem and entry.kind != "set" for entry in listed), "event"
        )
        yield from paragraph(
            f"{'' if hidden else '- '}{number} cannot be counted: {problem}.", "dim"
        )
    if hidden:
        yield Text("--all lists every event and tracepoint. Add a word to search them.", "dim")
