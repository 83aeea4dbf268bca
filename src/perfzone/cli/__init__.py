"""The `perfzone` command. Each subcommand has a module, which loads only when it is used."""

import signal
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

import perfzone
from perfzone.cli.support.program import separate_program
from perfzone.cli.support.terminal import BAD_USAGE, UsageError, complain, die_of

_COMMANDS = (
    "run",
    "report",
    "explain",
    "frames",
    "ranks",
    "top",
    "export",
    "check",
    "compare",
    "iree",
    "stat",
    "events",
    "doctor",
    "config",
)


def _app() -> App:
    app = App(
        name="perfzone",
        help="Record every call of the zones you name, and see where the time went.",
        version=perfzone.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for order, name in enumerate(_COMMANDS):
        app.command(f"perfzone.cli.{name}:{name}", name=name, sort_key=order)
    return app


def main() -> NoReturn:
    try:
        arguments = sys.argv[1:]
        if arguments and arguments[0] in ("run", "stat"):
            arguments[1:] = separate_program(arguments[0], arguments[1:])
        status = _app()(arguments, print_error=False, exit_on_error=False)
        sys.stdout.flush()
    except (CycloptsError, UsageError, perfzone.RecordingError) as error:
        complain(str(error).strip())
        status = BAD_USAGE
    except BrokenPipeError:
        die_of(signal.SIGPIPE)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = BAD_USAGE
    except KeyboardInterrupt:
        die_of(signal.SIGINT)
    sys.exit(status)
