"""The `perfzone` command. Each subcommand has a module, which loads only when it is used.

This module must load in the pure build and without the dependencies, to say what is lacking. So
its functions import what they need.
"""

import gc
import importlib
import signal
import sys
from typing import TYPE_CHECKING, NoReturn

import perfzone
from perfzone._base.installation import describe_missing_packages, say_once, why_no_recorder

if TYPE_CHECKING:
    from collections.abc import Callable

    from cyclopts import App

_NOT_INSTALLED = 2  # the exit status, which is that of bad usage

# These summaries let --help list the commands without loading them.
_GROUPS = {
    "Record": {
        "run": "Record a program, and report where its time went.",
        "attach": "Record a Python program that is already running.",
        "ctl": "Start or stop the recording of a running program.",
    },
    "Find what is slow, and why": {
        "report": "Show where the time went, as text or as a page for a browser.",
        "explain": "Say why a zone's slow calls were slow.",
        "show": "Show one request, or any other call, close up.",
        "frames": "Show the average frame of a loop, and what grew in the slowest.",
        "ranks": "Find the process or thread that the others wait for.",
    },
    "Watch a running service": {
        "top": "Show its calls as they happen.",
        "serve": "Serve its metrics to Prometheus.",
    },
    "Catch a regression": {
        "check": "Test rules such as 'parse: p99 < 2ms' on a recording.",
        "compare": "Say whether a change made a program slower.",
    },
    "Share a recording": {
        "export": "Write the calls for other tools, such as pandas or Perfetto.",
        "pack": "Write a recording as one compressed file.",
    },
    "Counters and native code": {
        "stat": "Count the events of a whole program, such as its cache misses.",
        "events": "List the events that this machine can count.",
        "doctor": "Test what this machine allows, and give the fix for each limit.",
        "config": "Print the flags that build C and C++ against perfzone.",
        "iree": "Print the statistics of IREE's workgroups.",
    },
}
_COMMANDS = [name for group in _GROUPS.values() for name in group]
_HELP_FLAGS = {"-h", "--help"}


def _app() -> "App":
    from cyclopts import App, Parameter

    app = App(
        name="perfzone",
        version=perfzone.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for name in _COMMANDS:
        app.command(f"perfzone.cli.{name}:{name}", name=name)
    return app


def main() -> NoReturn:
    # PYTHON_LAZY_IMPORTS is meant for the program, which still inherits it. PyArrow fails under it.
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports("normal")
    problem = why_no_recorder()
    if not problem:
        try:
            _run_command()
        except ImportError as error:
            # Cyclopts wraps the error of a command's module that cannot be loaded.
            cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
            problem = describe_missing_packages(cause, for_command=True)
            if not problem:
                raise
    say_once(problem)
    sys.exit(_NOT_INSTALLED)


def _load(arguments: list[str]) -> "Callable[[], int | None]":
    """Imports what a command needs, and returns the function that runs it."""
    command = arguments[0] if arguments else None
    if command == "report" and all(word and word[0] != "-" for word in arguments):
        from perfzone.cli.support.plain_report import plain_report

        return lambda: plain_report(arguments[1:])

    from cyclopts import CycloptsError

    from perfzone.cli.support.mistakes import describe_mistake, describe_unknown_command
    from perfzone.cli.support.program import separate_program
    from perfzone.cli.support.terminal import UsageError

    if command == "help":
        return _load([*arguments[1:2], "--help"])
    if command is None or command in _HELP_FLAGS:
        return lambda: _print_help(None)
    if command in _COMMANDS:
        importlib.import_module(f"perfzone.cli.{command}")
    elif command != "--version":
        raise UsageError(describe_unknown_command(arguments, _COMMANDS))
    if command in ("run", "stat"):
        arguments[1:] = separate_program(command, arguments[1:])
    own_words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if command in _COMMANDS and _HELP_FLAGS.intersection(own_words):
        return lambda: _print_help(command)

    def parse_and_run() -> "int | None":
        try:
            status: int | None = _app()(arguments, print_error=False, exit_on_error=False)
        except CycloptsError as error:
            raise UsageError(describe_mistake(command, error)) from None
        return status

    return parse_and_run


def _print_help(command: "str | None") -> None:
    from perfzone.cli.support.help_pages import command_help_lines, overview_lines
    from perfzone.cli.support.terminal import show

    show(command_help_lines(_app(), command) if command else overview_lines(_GROUPS), sys.stdout)


def _run_command() -> NoReturn:
    # Importing makes no garbage, yet the collector would take a fifth of its time.
    gc.disable()
    from perfzone.cli.support.lean_arrow import refuse_pandas
    from perfzone.cli.support.streams import abandon_stdout, guard_streams
    from perfzone.cli.support.terminal import BAD_USAGE, UsageError, complain, die_of

    guard_streams()
    refuse_pandas()
    try:
        run = _load(sys.argv[1:])
        gc.freeze()
        gc.enable()
        status = run()
        sys.stdout.flush()
    except (UsageError, perfzone.RecordingError) as error:
        complain(str(error).strip())
        status = BAD_USAGE
    except BrokenPipeError:
        die_of(signal.SIGPIPE)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = BAD_USAGE
    except KeyboardInterrupt:
        die_of(signal.SIGINT)
    try:
        sys.stdout.flush()
    except OSError:  # It has been reported above.
        abandon_stdout()
    sys.exit(status)
