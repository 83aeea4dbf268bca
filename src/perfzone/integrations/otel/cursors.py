"""Traces the cursors of sqlite3 and psycopg2, whose instrumentations would change the program.

That of sqlite3 gives proxies, which `backup` refuses and which miss `connection.execute`. That of
psycopg2 takes away the rows of a `RealDictConnection`, and misses `cursor(cursor_factory=...)`.
Both drivers take a class for their connections, so these subclass whichever the program gave.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from opentelemetry.trace import SpanKind
from wrapt import wrap_function_wrapper

from perfzone.integrations.otel.spans import AddedSpan, Tracer

_MAX_CLASSES = 64


def _traced(method: Callable[..., Any], tracer: Tracer, system: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(self: object, *args: Any, **keywords: Any) -> Any:
        statement = args[0] if args else keywords.get("query")
        if as_string := getattr(statement, "as_string", None):
            statement = as_string(self)
        attributes = {"db.system": system, "db.statement": statement}
        with tracer.start_as_current_span("", kind=SpanKind.CLIENT, attributes=attributes):
            return method(self, *args, **keywords)

    return run


@functools.lru_cache(_MAX_CLASSES)
def _with_traced_statements(base: Any, driver: str, system: str) -> Any:
    if not isinstance(base, type):
        return base  # A factory may be any function.
    tracer = Tracer(f"opentelemetry.instrumentation.{driver}", AddedSpan)
    methods = {
        name: _traced(getattr(base, name), tracer, system)
        for name in ("execute", "executemany", "executescript", "callproc")
        if hasattr(base, name)
    }
    return _subclass((base,), methods)


def _subclass(bases: tuple[type, ...], methods: dict[str, Any]) -> type:
    return type(bases[0].__name__, bases, {"__module__": bases[0].__module__, **methods})


def _change_class_of_connections(
    module: object, keyword: str, position: int, ours: Any, finish: Callable[[type], type]
) -> None:
    """`ours` goes after the program's class, so that it sees the cursor which that has chosen."""

    @functools.lru_cache(_MAX_CLASSES)
    def class_for(given: Any) -> Any:
        plain = ours.__base__
        if given is None or given is plain:
            return finish(ours)
        is_class = isinstance(given, type) and issubclass(given, plain)
        return finish(_subclass((given, ours), {})) if is_class else given

    def connect(original: Any, instance: object, args: Any, keywords: dict[str, Any]) -> Any:
        if len(args) > position:
            return original(
                *args[:position], class_for(args[position]), *args[position + 1 :], **keywords
            )
        return original(*args, **{**keywords, keyword: class_for(keywords.get(keyword))})

    wrap_function_wrapper(module, "connect", connect)


def instrument_sqlite3(**options: object) -> None:
    sqlite3 = sys.modules["sqlite3"]
    traced = functools.partial(_with_traced_statements, driver="sqlite3", system="sqlite")

    def cursor(self: object, factory: Any = sqlite3.Cursor) -> Any:
        return sqlite3.Connection.cursor(self, traced(factory))

    ours = _subclass((sqlite3.Connection,), {"cursor": cursor})
    for module in (sqlite3, sqlite3.dbapi2):
        _change_class_of_connections(module, "factory", 5, ours, traced)


def instrument_psycopg2(**options: object) -> None:
    psycopg2 = sys.modules["psycopg2"]
    plain = psycopg2.extensions

    def cursor(
        self: Any, name: Any = None, cursor_factory: Any = None, *args: Any, **keywords: Any
    ) -> Any:
        chosen = cursor_factory or self.cursor_factory or plain.cursor
        traced = _with_traced_statements(chosen, "psycopg2", "postgresql")
        return plain.connection.cursor(self, name, traced, *args, **keywords)

    ours = _subclass((plain.connection,), {"cursor": cursor})
    _change_class_of_connections(psycopg2, "connection_factory", 1, ours, lambda same: same)
