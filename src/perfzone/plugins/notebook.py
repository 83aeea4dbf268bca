"""The `%%perfzone` magic."""

import argparse
import ast
import contextlib
import shlex
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from types import CodeType
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.display import display

from perfzone import _marks
from perfzone._api.reading import Recording
from perfzone._api.record import record
from perfzone.instrument import functions
from perfzone.queries.overview import read_overview
from perfzone.render.html.inline import inline_page

_USAGE = "%%perfzone [NAME] [-o DIR] [-e EVENTS] [--zone MODULE:FUNCTION] [--auto] [--table]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; write {_USAGE}")


def _parse(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("-o", "--output", dest="path")
    parser.add_argument("-e", "--events", action="append")
    parser.add_argument("--zone", action="append", dest="zones")
    parser.add_argument("--only", action="append")
    parser.add_argument("--no-gc", action="store_false", dest="gc", default=None)
    for switch in ("--auto", "--strict", "--table"):
        parser.add_argument(switch, action="store_true", default=None)
    for option in ("--scope", "--counter-sample", "--max-size", "--skip-start"):
        parser.add_argument(option)
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error).lower())
    if options.name and not options.name.isidentifier():
        parser.error(f"{options.name!r} cannot name a variable")
    options.events = options.events and ",".join(options.events)
    return options


@magics_class
class Magic(Magics):  # type: ignore[misc]
    @no_var_expand  # type: ignore[untyped-decorator]
    @cell_magic  # type: ignore[untyped-decorator]
    def perfzone(self, line: str, cell: str) -> object:
        """Record the cell, and show its report, even if it raises or is interrupted.

        %%perfzone [NAME] [-o DIR] [-e EVENTS] [--zone MODULE:FUNCTION] [--auto] [--table]

        NAME is a variable for the Recording. --table shows the plain table in place of the whole
        page. The other options, and --only, --no-gc, --scope, --counter-sample, --max-size,
        --skip-start and --strict, are those of `perfzone run`.
        """
        options, (body, last) = vars(_parse(line)), self._compile(cell)
        name, as_table = options.pop("name"), options.pop("table")
        with _recording_shown(options, as_table, is_kept=bool(name)) as recording:
            if name:
                self.shell.user_ns[name] = recording
            functions.mark(body, ("__main__",))
            spaces = self.shell.user_global_ns, self.shell.user_ns
            with _marks.zone_at("cell", "", 0):
                exec(body, *spaces)
                return eval(last, *spaces)

    def _compile(self, cell: str) -> tuple[CodeType, CodeType]:
        """All but a final expression, whose value the cell gives as any other does; and that."""
        shell = self.shell
        source = shell.transform_cell(cell)
        file = shell.compile.cache(source, shell.execution_count, raw_code=cell)
        tree = shell.transform_ast(shell.compile.ast_parse(source, file))
        has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = ast.Expression(tree.body.pop().value if has_value else ast.Constant(None))
        return shell.compile(tree, file, "exec"), shell.compile(
            ast.fix_missing_locations(last), file, "eval"
        )


@contextlib.contextmanager
def _recording_shown(options: dict[str, Any], as_table: bool, is_kept: bool) -> Iterator[Recording]:
    """A traceback may keep the Recording alive for long, so files that nobody named go at once."""
    with contextlib.ExitStack() as afterwards, contextlib.ExitStack() as running:
        if not (is_kept or options["path"] or _marks.running()):
            options["path"] = afterwards.enter_context(TemporaryDirectory(prefix="perfzone-"))
        try:
            recording = running.enter_context(record(**options))
        except (OSError, ValueError) as error:
            raise UsageError(getattr(error, "strerror", None) or error) from None
        afterwards.callback(_show, recording, as_table)
        yield recording


def _show(recording: Recording, as_table: bool) -> None:
    report = recording.report()
    forms: dict[str, Any] = {"text/plain": str(report)}
    forms["text/html"] = (
        report._repr_html_()
        if as_table
        else inline_page(read_overview(recording._source, report._profile, name="This cell"))
    )
    display(forms, raw=True)


def register(shell: Any) -> None:
    shell.register_magics(Magic)
