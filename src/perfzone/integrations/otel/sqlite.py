"""Takes the place of the sqlite3 instrumentation, whose connections are proxies.

Those miss `connection.execute`, and break a program that gives one to `backup` or to `Cursor`.
"""

import functools
import sqlite3
from typing import Any

from opentelemetry.trace import SpanKind, TracerProvider
from wrapt import wrap_function_wrapper

_FACTORY_POSITION = 5


def instrument(tracer_provider: TracerProvider, **others: object) -> None:
    tracer = tracer_provider.get_tracer("opentelemetry.instrumentation.sqlite3")

    def traced(method: Any) -> Any:
        @functools.wraps(method)
        def run(self: object, *args: Any, **keywords: Any) -> Any:
            attributes = {"db.system": "sqlite", "db.statement": args[0] if args else ""}
            with tracer.start_as_current_span("", kind=SpanKind.CLIENT, attributes=attributes):
                return method(self, *args, **keywords)

        return run

    def giving_traced_cursors(method: Any) -> Any:
        @functools.wraps(method)
        def cursor(self: object, factory: Any = sqlite3.Cursor) -> Any:
            return method(self, subclass_of(factory))

        return cursor

    @functools.lru_cache(64)
    def subclass_of(base: Any) -> Any:
        if not isinstance(base, type) or not issubclass(base, sqlite3.Connection | sqlite3.Cursor):
            return base
        methods = {
            name: traced(getattr(base, name))
            for name in ("execute", "executemany", "executescript")
        }
        if issubclass(base, sqlite3.Connection) and base.cursor is sqlite3.Connection.cursor:
            methods["cursor"] = giving_traced_cursors(base.cursor)
        return type(base.__name__, (base,), {"__module__": base.__module__, **methods})

    def connect(original: Any, instance: object, args: Any, keywords: dict[str, Any]) -> Any:
        if len(args) <= _FACTORY_POSITION:
            factory = subclass_of(keywords.get("factory", sqlite3.Connection))
            keywords = {**keywords, "factory": factory}
        return original(*args, **keywords)

    for module in (sqlite3, sqlite3.dbapi2):
        wrap_function_wrapper(module, "connect", connect)
