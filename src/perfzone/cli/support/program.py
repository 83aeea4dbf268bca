"""Tells the options of `perfzone run` and `stat` from the program that follows them."""

import os
import shutil
import sys

from perfzone.cli.support.terminal import UsageError

_TAKE_A_VALUE = {
    *("-o", "--output", "-e", "--events", "--events-file"),
    *("--run-id", "--max-size", "--zone", "--only", "--skip-start"),
    *("--scope", "--counter-sample", "--group-size", "--passes"),
    *("--local-dir", "--simulator", "--roi"),
    *("-p", "--pid", "--cpu", "--seconds", "--format"),
}


def require_program(command: str, program: tuple[str, ...], alternative: str = "") -> None:
    if not program or program[0].startswith("-") or not program[0]:
        problem = f"has no option {program[0]}" if program else f"needs a program {alternative}"
        raise UsageError(
            f"{command} {problem.strip()}; give [OPTIONS] and then SCRIPT, -m MODULE or -- COMMAND"
        )


def separate_program(command: str, arguments: list[str]) -> list[str]:
    """Rewrite `OPTIONS SCRIPT ...` and `OPTIONS -m MODULE ...` as `OPTIONS -- COMMAND ...`."""
    at = 0
    while at < len(arguments):
        options, word, rest = arguments[:at], arguments[at], arguments[at + 1 :]
        if word in ("--", "-h", "--help"):
            break
        if word == "-m" and not rest:
            raise UsageError("-m needs the name of a module")
        if word.startswith("-m") or word == "-" or not word.startswith("-"):
            _check_script(command, word)
            return [*options, "--", sys.executable, word, *rest]
        at += 2 if word in _TAKE_A_VALUE else 1
    return arguments


def _check_script(command: str, word: str) -> None:
    if word.startswith("-"):
        return
    if not os.path.exists(word) and not shutil.which(word):
        raise UsageError(f"there is no script {word}")
    if not os.path.exists(word) or _is_binary(word):
        raise UsageError(
            f"{word} is not a Python script; run it as `perfzone {command} -- {word} ...`"
        )


def _is_binary(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
