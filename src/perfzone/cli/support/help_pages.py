"""Lays out what --help prints. Cyclopts finds the flags and their descriptions.

Its own layout puts them in boxes, from which an example cannot be copied. Here a command's
docstring gives the description and the examples, and its module may have FLAG_GROUPS, which
groups the flags, and PLACEHOLDERS, which names their values.
"""

import inspect
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from cyclopts import App, Argument
from rich.text import Text

_LEAST_WIDTH = 60
_MOST_WIDTH = 100
_FLAG_COLUMN = 24
_COMMAND_COLUMN = 11

# Flags that mean the same in many commands are grouped alike, after the command's own.
_SHARED_GROUPS = {"Choosing calls": "--where --since --until", "Output": "--format --output"}

# What stands for a value, where that is not the parameter's name in capitals.
_PLACEHOLDERS = {
    "[REC ...]": "recordings",
    "PROGRAM ...": "program",
    "PID ...": "pids",
    "[WORD ...]": "words",
    "[ZONE]": "--lines",
    "N": "--buckets --counter-sample --depth --group-size --last --max-series --nth --runs",
    "TIME": "--budget --interval --keep --min-ms --seconds --since --skip-start --timeout --until "
    "--window",
    "TAG": "--by --history-by --per",
    "ZONE": "--gate --only --roi --wait",
    "SIZE": "--max-size --max-total",
    "SHARE": "--fail-above --tail",
    "FILE": "--events-file --output",
    "DIR": "--local-dir",
    "PATTERN": "--zone",
    "COMMAND": "--base --head",
    "CONDITION": "--where",
    "HZ": "--stacks",
    "ID": "--run-id",
    "ITEM": "--capture",
    "KEY": "--partition-by --sort",
    "FROM:TO": "--time",
    "FIRST:LAST": "--frames",
}

_INTRODUCTION = "It records every call of a program's zones, and says why the slow ones are slow."
_WHERE_TO_START = """\
Record a program. The report ends with the command to run next:
    perfzone run app.py
If it has no zones, make zones of its own functions:
    perfzone run --auto app.py
Then explain the slow calls of the newest recording here:
    perfzone explain"""
_CLOSING = (
    "A zone is a named part of a program, such as a function marked with @pz.zone.",
    "`perfzone COMMAND --help` has each command's flags and examples.",
    "`perfzone --version` prints the version.",
)


def overview_lines(groups: Mapping[str, Mapping[str, str]]) -> Iterator[Text]:
    """`groups` has the summary of each command, under the title of its group."""
    yield Text("Usage: perfzone COMMAND ...", "bold")
    yield Text()
    yield from _wrapped(_INTRODUCTION)
    yield from _heading("Start here")
    yield from _example_lines(_WHERE_TO_START)
    for title, summaries in groups.items():
        yield from _heading(title)
        for name, summary in summaries.items():
            yield from _entry(name, summary, _COMMAND_COLUMN)
    yield Text()
    for sentence in _CLOSING:
        yield from _wrapped(sentence)


def command_help_lines(app: App, name: str) -> Iterator[Text]:
    command = app[name].default_command
    module = sys.modules[command.__module__]
    description, _, rest = (inspect.getdoc(command) or "").partition("\nParameters\n")
    _, _, examples = rest.partition("\nExamples\n--------\n")
    collected = app[name].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    arguments = [argument for argument in collected if not argument.children]
    flags = {argument.name: argument for argument in arguments if argument.name.startswith("-")}
    positionals = [argument for argument in arguments if argument.name not in flags]
    placeholders = _placeholders(getattr(module, "PLACEHOLDERS", {}))

    labels = [_placeholder(argument, placeholders) for argument in positionals]
    yield Text(" ".join(["Usage: perfzone", name, "[OPTIONS]", *labels]), "bold")
    for text in description.strip().split("\n\n"):
        yield Text()
        yield from _wrapped(text)
    yield from _heading("Examples")
    yield from _example_lines(examples)
    if positionals:
        yield from _heading("Arguments")
    for label, argument in zip(labels, positionals, strict=True):
        yield from _entry(label, _describe(argument), _FLAG_COLUMN)
    for title, names in _grouped(list(flags), getattr(module, "FLAG_GROUPS", {})).items():
        yield from _heading(title)
        for flag in (flags[each] for each in names):
            label = f"{', '.join(reversed(flag.names))} {_placeholder(flag, placeholders)}"
            yield from _entry(label.rstrip(), _describe(flag), _FLAG_COLUMN)


def _grouped(flags: Sequence[str], own_groups: Mapping[str, str]) -> dict[str, list[str]]:
    """The flags under their titles. Those that are in no group come first."""
    left = list(flags)
    groups = {}
    for title, names in (*own_groups.items(), *_SHARED_GROUPS.items()):
        groups[title] = [name for name in names.split() if name in left]
        left = [name for name in left if name not in groups[title]]
    return {title: names for title, names in {"Options": left, **groups}.items() if names}


def _placeholders(own: Mapping[str, str]) -> dict[str, str]:
    shared = {name: word for word, names in _PLACEHOLDERS.items() for name in names.split()}
    return {**shared, **own}


def _placeholder(argument: Argument, placeholders: Mapping[str, str]) -> str:
    if bool in (argument.hint, *get_args(argument.hint)):
        return ""
    name = argument.name
    choices = "|".join(argument.get_choices() or ())
    return placeholders.get(name.lower()) or choices or name.lstrip("-").upper()


def _describe(argument: Argument) -> str:
    text = argument.parameter.help or ""
    default = argument.field_info.default
    if default and default is not argument.field_info.empty and "Default" not in text:
        text += f" Default: {default}."
    return text


def _width() -> int:
    return min(max(shutil.get_terminal_size().columns, _LEAST_WIDTH), _MOST_WIDTH)


def _wrapped(text: str, indent: int = 0) -> Iterator[Text]:
    words = " ".join(text.split())
    for line in textwrap.wrap(words, _width() - indent, break_on_hyphens=False):
        yield Text(" " * indent + line)


def _heading(title: str) -> list[Text]:
    return [Text(), Text(f"{title}:", "bold")]


def _entry(label: str, description: str, column: int) -> Iterator[Text]:
    """A name with its description beside it, or below it if the name is too long for that."""
    start = Text(f"  {label}", "cyan")
    lines = list(_wrapped(description, column))
    if lines and len(start) + 2 <= column:
        start = Text.assemble(start, lines.pop(0)[len(start) :])
    yield start
    yield from lines


def _example_lines(examples: str) -> Iterator[Text]:
    """Each command is indented under what it is for, and is never wrapped."""
    for line in examples.strip().splitlines():
        yield from [Text(line, "green")] if line.startswith(" ") else _wrapped(line, 2)
