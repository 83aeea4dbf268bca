"""Stands in for a tracer provider while the program has none.

No provider is set, so the program may still set its own, and code that asks whether tracing has
been configured is told that it has not. Instead the API's placeholder tracers lead to ours.
"""

from typing import Any

from opentelemetry import trace

from perfzone import _marks
from perfzone.integrations import patches
from perfzone.integrations.otel import zones
from perfzone.integrations.otel.spans import Tracer


class _MethodOfOurTracer:
    """Takes the place of a method of ProxyTracer, whose own would cost more than our whole span."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, proxy: trace.ProxyTracer | None, owner: type) -> Any:
        if proxy is None:
            return self
        tracer = Tracer(proxy._instrumenting_module_name, real_tracer=lambda: proxy._tracer)
        method = getattr(tracer, self._name)
        setattr(proxy, self._name, method)
        return method

    def __call__(self, proxy: trace.ProxyTracer, *args: Any, **keywords: Any) -> Any:
        return self.__get__(proxy, type(proxy))(*args, **keywords)


def _start_span_of_no_op(tracer: trace.NoOpTracer, *args: Any, **keywords: Any) -> trace.Span:
    """This serves a disabled SDK, and functions that were decorated before the recording began."""
    if "perfzone_tracer" not in vars(tracer):
        vars(tracer)["perfzone_tracer"] = Tracer(None)
    span: trace.Span = vars(tracer)["perfzone_tracer"].start_span(*args, **keywords)
    return span


def install() -> None:
    _marks.note("otel", "hooked")
    zones.start_afresh()
    for name in ("start_span", "start_as_current_span"):
        patches.replace(trace.ProxyTracer, name, _MethodOfOurTracer(name))
    patches.replace(trace.NoOpTracer, "start_span", _start_span_of_no_op)
