"""Tells the options of `perfzone run` and `stat` from the program that follows them."""

import errno
import os
import shutil
import sys

from perfzone.cli.support.mistakes import did_you_mean
from perfzone.cli.support.terminal import UsageError
from perfzone.session.options import DECLARED

_ELF = b"\x7fELF"


def _flags_that_take_a_value() -> set[str]:
    """The word after one of these is its value, and so is not the script."""
    # These are the commands' own flags. A test checks them against the commands.
    flags = {"--simulator", "--roi", "-p", "--pid", "--cpu", "--seconds", "--format"}
    for option in DECLARED.values():
        if option.takes_value:
            flags.update(name for name in (option.flag, option.alias) if name)
    return flags


TAKE_A_VALUE = _flags_that_take_a_value()
_FLAGS = {"--no-stacks", "--no-machine", "--iree", *TAKE_A_VALUE}.union(
    option.flag for option in DECLARED.values()
)


def require_program(command: str, program: tuple[str, ...], alternative: str = "") -> None:
    """An unknown flag also ends up in `program`, and is reported here."""
    if program and program[0] and not program[0].startswith("-"):
        return
    if command == "run" and program and (guess := did_you_mean(program[0], _FLAGS)):
        raise UsageError(f"{command} has no option {program[0]}{guess}")
    problem = f"has no option {program[0]}" if program else f"needs a program {alternative}"
    raise UsageError(
        f"{command} {problem.strip()}; give [OPTIONS] and then SCRIPT, -m MODULE or -- COMMAND"
    )


def separate_program(command: str, arguments: list[str]) -> list[str]:
    """Rewrite `OPTIONS SCRIPT ...` and `OPTIONS -m MODULE ...` as `OPTIONS -- COMMAND ...`."""
    at = 0
    has_unknown_flag = False
    while at < len(arguments):
        word = arguments[at]
        rest = arguments[at + 1 :]
        if word == "--" and rest and _needs_python(rest[0]):
            return [*arguments[:at], "--", sys.executable, *rest]
        if word in ("--", "-h", "--help"):
            break
        if word == "-m" and not rest:
            raise UsageError("-m needs the name of a module")
        if word.startswith("-m") or word == "-" or not word.startswith("-"):
            # After an unknown flag, the word may be its value. The flag is reported instead.
            if not has_unknown_flag:
                _check_script(command, word)
            return [*arguments[:at], "--", sys.executable, word, *rest]
        has_unknown_flag |= word.startswith("--") and word.partition("=")[0] not in _FLAGS
        at += 2 if word in TAKE_A_VALUE else 1
    return arguments


def _needs_python(word: str) -> bool:
    """Whether the word after `--` is -m, or a script that cannot be run as a command."""
    if word == "-m":
        return True
    if not word.endswith(".py") or not os.path.isfile(word):
        return False
    command = shutil.which(word)
    return command is None or not _starts_with(command, (b"#!", _ELF))


def cannot_run(program: tuple[str, ...], error: OSError) -> UsageError:
    """The error for a program that did not start."""
    name = program[0]
    advice = ""
    if error.errno == errno.ENOENT and os.path.isfile(name):
        if os.sep in name:
            advice = "; it is there, but the interpreter or loader that it names is not"
        else:
            advice = f"; it is not on the PATH, so write ./{name}"
    return UsageError(f"cannot run {name}: {error.strerror}{advice}")


def _check_script(command: str, word: str) -> None:
    if word.startswith("-"):
        return
    if not os.path.exists(word) and not shutil.which(word):
        raise UsageError(f"there is no script {word}")
    if not os.path.exists(word) or _starts_with(word, (_ELF,)):
        raise UsageError(
            f"{word} is not a Python script; run it as `perfzone {command} -- {word} ...`"
        )


def _starts_with(path: str, signatures: tuple[bytes, ...]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(_ELF)).startswith(signatures)
