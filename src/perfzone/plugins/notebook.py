"""IPython's `%%perfzone` magic, which records a cell and shows its report below it."""

from __future__ import annotations

import argparse
import ast
import contextlib
import shlex
import sys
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
from perfzone._base.installation import why_no_recorder
from perfzone.session.option_kinds import Option
from perfzone.session.options import DECLARED

# The pure build cannot load these.
if not why_no_recorder():
    from perfzone.instrument import functions
    from perfzone.queries.overview import read_overview
    from perfzone.render.html.inline import inline_page

_USAGE = "%%perfzone [NAME] [-o DIR] [-e EVENTS] [--zone MODULE:FUNCTION] [--auto] [--table]"

# The magic has a flag for each keyword of `pz.record`, but for these.
_WITHOUT_FLAG = ("events_file", "group_size")
_OPTIONS = [
    each for each in DECLARED.values() if each.is_keyword and each.name not in _WITHOUT_FLAG
]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; write {_USAGE}")


def _parse(line: str) -> tuple[str | None, bool, dict[str, Any]]:
    """The variable's name, whether --table is given, and the keywords for `record`."""
    parser = _Parser(add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("-o", "--output", dest="path")
    for option in _OPTIONS:
        _add_flag(parser, option)
    parser.add_argument("--table", action="store_true")
    try:
        parsed = parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error).lower())
    if parsed.name and not parsed.name.isidentifier():
        parser.error(f"{parsed.name!r} cannot name a variable")
    keywords = {option.name: option.from_flag(getattr(parsed, option.name)) for option in _OPTIONS}
    return parsed.name, parsed.table, {"path": parsed.path, **keywords}


def _add_flag(parser: _Parser, option: Option) -> None:
    flags = [option.alias, option.flag] if option.alias else [option.flag]
    if not option.takes_value:
        action = "store_true"
    elif option.is_repeatable:
        action = "append"
    else:
        action = "store"
    parser.add_argument(*flags, dest=option.name, action=action, default=None)


@magics_class
class Magic(Magics):  # type: ignore[misc]
    @no_var_expand  # type: ignore[untyped-decorator]
    @cell_magic  # type: ignore[untyped-decorator]
    def perfzone(self, line: str, cell: str) -> object:
        """Record the cell, and show its report, even if it raises or is interrupted.

        %%perfzone [NAME] [-o DIR] [-e EVENTS] [--zone MODULE:FUNCTION] [--auto] [--table]

        NAME is a variable for the Recording. --table shows the plain table in place of the whole
        page. The other options, and --only, --no-gc, --scope, --counter-sample, --max-size,
        --skip-start, --stacks and --strict, are those of `perfzone run`.
        """
        name, as_table, options = _parse(line)
        body, last = self._compile(cell)
        namespaces = self.shell.user_global_ns, self.shell.user_ns
        if reason := why_no_recorder():
            print(f"perfzone: {reason}", file=sys.stderr)
            exec(body, *namespaces)
            return eval(last, *namespaces)
        with _recording_shown(options, as_table, is_kept=bool(name)) as recording:
            if name:
                self.shell.user_ns[name] = recording
            functions.mark(body, ("__main__",))
            with _marks.zone_at("cell", "", 0):
                exec(body, *namespaces)
                return eval(last, *namespaces)

    def _compile(self, cell: str) -> tuple[CodeType, CodeType]:
        """The cell's statements, and apart from them a final expression, whose value it shows."""
        shell = self.shell
        source = shell.transform_cell(cell)
        file = shell.compile.cache(source, shell.execution_count, raw_code=cell)
        tree = shell.transform_ast(shell.compile.ast_parse(source, file))
        has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = ast.Expression(tree.body.pop().value if has_value else ast.Constant(None))
        ast.fix_missing_locations(last)
        return shell.compile(tree, file, "exec"), shell.compile(last, file, "eval")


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
    if as_table:
        forms["text/html"] = report._repr_html_()
    else:
        overview = read_overview(recording._source, report._profile, name="This cell")
        forms["text/html"] = inline_page(overview)
    display(forms, raw=True)


def register(shell: Any) -> None:
    shell.register_magics(Magic)
