"""Words the mistakes in a command line, each with the way to mend it."""

import difflib
import os
import shlex
from collections.abc import Collection, Sequence

from cyclopts import CoercionError, CycloptsError, MissingArgumentError, UnusedCliTokensError


def did_you_mean(word: str, known: Collection[str]) -> str:
    """The question after a semicolon, or nothing if no known word is close."""
    close = difflib.get_close_matches(word, known, 1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""


def describe_unknown_command(arguments: Sequence[str], commands: Collection[str]) -> str:
    word = arguments[0]
    problem = f"there is no command {word!r}"
    if word == "-m" or word.endswith(".py"):
        return f"{problem}; to record a program, type `perfzone run {shlex.join(arguments)}`"
    if guess := did_you_mean(word, commands):
        return problem + guess
    if os.path.exists(word):
        return f"{problem}; to read a recording, type `perfzone report {shlex.quote(word)}`"
    return f"{problem}; `perfzone --help` lists them"


def describe_mistake(command: str, error: CycloptsError) -> str:
    """Cyclopts's own words serve, except where they are those of a parser."""
    problem = str(error).strip()
    name = error.argument.name if error.argument else ""
    if isinstance(error, UnusedCliTokensError):
        problem = f"{command} does not take {shlex.join(error.unused_tokens or ())}."
    elif isinstance(error, MissingArgumentError):
        problem = (
            f"{name} needs a value." if name.startswith("-") else f"{command} needs its {name}."
        )
    elif isinstance(error, CoercionError) and error.token and error.target_type in (int, float):
        kind = "a whole number" if error.target_type is int else "a number"
        problem = f"{name} takes {kind}, not {error.token.value!r}."
    if problem.endswith("?"):
        return problem
    return f"{problem} See `perfzone {command} --help`."
