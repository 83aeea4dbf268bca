"""Tells the options of `perfzone run` from the program that follows them."""

import os
import shutil
import sys

from perfzone.cli.terminal import UsageError

_TAKE_A_VALUE = {
    "-o",
    "--output",
    "-e",
    "--events",
    "--run-id",
    "--max-size",
    "--zone",
    "--only",
    "--skip-start",
}


def separate_program(arguments: list[str]) -> list[str]:
    """Rewrite `OPTIONS SCRIPT ...` and `OPTIONS -m MODULE ...` as `OPTIONS -- COMMAND ...`."""
    at = 0
    while at < len(arguments):
        options, word, rest = arguments[:at], arguments[at], arguments[at + 1 :]
        if word in ("--", "-h", "--help"):
            break
        if word == "-m" and not rest:
            raise UsageError("-m needs the name of a module")
        if word.startswith("-m") or word == "-" or not word.startswith("-"):
            _check_script(word)
            return [*options, "--", sys.executable, word, *rest]
        at += 2 if word in _TAKE_A_VALUE else 1
    return arguments


def _check_script(word: str) -> None:
    if word.startswith("-"):
        return
    if not os.path.exists(word) and not shutil.which(word):
        raise UsageError(f"there is no script {word}")
    if not os.path.exists(word) or _is_binary(word):
        raise UsageError(f"{word} is not a Python script; run it as `perfzone run -- {word} ...`")


def _is_binary(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
