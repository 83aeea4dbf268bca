"""Applies one instrumentation so that only perfzone hears from it.

Some instrumentations would break a correct program, or disturb its own traces. The program did not
choose them, so those are mended here.
"""

import functools
import sys
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from wrapt import wrap_function_wrapper

from perfzone.integrations import patches
from perfzone.integrations.otel import cursors
from perfzone.integrations.otel.spans import AddedProvider

_PROVIDER = AddedProvider()
_PACKAGE = "opentelemetry.instrumentation"


def apply(name: str, instrumentor: type) -> Any:
    """Returns the instance, whose `uninstrument` undoes this."""
    instance: Any = object.__new__(instrumentor)
    instance.__init__()
    instance.applied_by_perfzone = True
    if name in _REPLACED_METHODS:
        setattr(instance, *_REPLACED_METHODS[name])
    if name == "asyncpg":
        instance._do_execute = _taking_query_by_keyword(instance._do_execute)
    if name in ("psycopg", "pymysql", "mysqlclient"):
        cursor_tracer = sys.modules[f"{_PACKAGE}.dbapi"].CursorTracer
        patches.wrap(cursor_tracer, "get_operation_name", _allowing_blank_statements)
    instance.instrument(
        tracer_provider=_PROVIDER,
        meter_provider=NoOpMeterProvider(),
        raise_exception_on_conflict=True,
    )
    return instance


def _taking_query_by_keyword(do_execute: "patches.Method") -> "patches.Method":
    def execute(method: object, connection: object, args: Any, keywords: dict[str, Any]) -> Any:
        for name in ("query", "command"):
            if not args and name in keywords:
                args = (keywords.pop(name),)
        return do_execute(method, connection, args, keywords)

    return execute


def _allowing_blank_statements(get_operation_name: "patches.Method") -> "patches.Method":
    def get_name(*args: object) -> Any:
        try:
            return get_operation_name(*args)
        except IndexError:  # The statement is only a comment, as some health checks are.
            return ""

    return get_name


def _instrument_aiohttp(**providers: object) -> None:
    """A second set of callbacks would detach the program's span and ours in the wrong order."""
    instrumentation = sys.modules[f"{_PACKAGE}.aiohttp_client"]

    def initialise(original: Any, session: object, args: Any, keywords: dict[str, Any]) -> Any:
        configs = list(keywords.get("trace_configs") or ())
        callbacks = [callback for config in configs for callback in config.on_request_start]
        if instrumentation.__name__ not in (getattr(each, "__module__", "") for each in callbacks):
            configs.append(instrumentation.create_trace_config(**providers))
        return original(*args, **{**keywords, "trace_configs": configs})

    wrap_function_wrapper("aiohttp", "ClientSession.__init__", initialise)


def _intercept_channel(open_channel: Any, instance: object, args: Any, keywords: Any) -> object:
    """The instrumentation's own function ignores the provider, and so would use the program's."""
    instrumentation = sys.modules[f"{_PACKAGE}.grpc"]
    interceptor = instrumentation.client_interceptor(tracer_provider=_PROVIDER)
    for name in ("intercept_unary", "intercept_stream"):
        setattr(interceptor, name, functools.partial(_if_harmless, getattr(interceptor, name)))
    return instrumentation.intercept_channel(open_channel(*args, **keywords), interceptor)


def _if_harmless(intercept: Any, request: object, metadata: Any, call: Any, invoke: Any) -> Any:
    """It would drop repeated metadata, and give a stream of responses no `cancel` or `code`."""
    metadata = tuple(metadata or ())
    streams_responses = getattr(call, "is_server_stream", False) and not call.is_client_stream
    if streams_responses or len(dict(metadata)) < len(metadata):
        return invoke(request, metadata)
    return intercept(request, metadata, call, invoke)


_REPLACED_METHODS = {
    "aiohttp-client": ("_instrument", _instrument_aiohttp),
    "grpc_client": ("wrapper_fn", _intercept_channel),
    "psycopg2": ("_instrument", cursors.instrument_psycopg2),
    "sqlite3": ("_instrument", cursors.instrument_sqlite3),
}
