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
_COMMANDS = {
    "run": "Record a program, print the report on stderr, and exit as the program did.",
    "attach": "Record a Python program that is already running, and print the report.",
    "ctl": "Start or stop the recording of a running program, or show its state.",
    "report": "Show where the time went.",
    "explain": "Say why a zone's slow calls were slow.",
    "show": "Show one request, or any other call, close up.",
    "frames": "Show the average frame, and what grew in the slowest.",
    "ranks": "Show the imbalance between processes, and which one the others wait for.",
    "top": "Watch a running recording: rates, percentiles, counters, and the calls now open.",
    "serve": "Give Prometheus histograms and counters for each zone and route.",
    "export": "Write the calls for other tools: as a table, a timeline or a tree.",
    "pack": "Write a recording as one compressed file, which every reading command opens.",
    "check": "Test rules on a recording.",
    "compare": "Compare two versions of a program.",
    "iree": "Print the statistics of IREE's workgroups, as its call hook does.",
    "stat": "Count the events of a whole program, or of one that is running.",
    "events": "List the events that this machine can count.",
    "doctor": "Say what this machine can count, test it, and give the fix for each limit.",
    "config": "Print how to build C and C++ against perfzone.",
}


def _app(chosen: "str | None" = None) -> "App":
    """The `chosen` command has no summary, which would replace its docstring in its own help."""
    from cyclopts import App, Parameter

    app = App(
        name="perfzone",
        help="Record every call of the zones you name, and see where the time went.",
        version=perfzone.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(_COMMANDS.items()):
        description = None if name == chosen else summary
        app.command(f"perfzone.cli.{name}:{name}", name=name, sort_key=order, help=description)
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

    from perfzone.cli.support.program import separate_program
    from perfzone.cli.support.terminal import UsageError

    if command in _COMMANDS:
        importlib.import_module(f"perfzone.cli.{command}")
    if command in ("run", "stat"):
        arguments[1:] = separate_program(command, arguments[1:])

    def parse_and_run() -> "int | None":
        try:
            status: int | None = _app(command)(arguments, print_error=False, exit_on_error=False)
        except CycloptsError as error:
            raise UsageError(error) from None
        return status

    return parse_and_run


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
