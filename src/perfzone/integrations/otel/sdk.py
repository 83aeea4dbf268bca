"""Joins the providers of OpenTelemetry's SDK, whether or not they are the global one.

Each span of the SDK's gets a *shadow*, a span of ours that starts and ends with it. A span
processor could not do this, as it never hears of the spans that the sampler drops.
"""

import functools
import sys
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

from perfzone.integrations import patches
from perfzone.integrations.otel.spans import SHADOW, AddedSpan, Span, Tracer


class _Shadow(Span):
    """It also takes the place of a span that the sampler has dropped."""

    # The exception that was already being handled as the span started.
    handled: BaseException | None = None

    def is_recording(self) -> bool:
        # An instrumentation gives a statement or a status only to a span that says it is recording.
        return bool(self._tracer.library) and not self._has_ended

    def end(self, end_time: int | None = None) -> None:
        exception = sys.exception()
        if exception is not None and exception is not self.handled:
            # OpenTelemetry gives no status for a cancellation, or to a span that is not recording.
            is_told = isinstance(exception, Exception) and self._is_told_of_errors()
            if self._failure or not is_told:
                self._failure = type(exception)
        self.handled = None
        super().end()

    def _is_told_of_errors(self) -> bool:
        return self.get_span_context().trace_flags.sampled or self.is_recording()


@functools.lru_cache(256)
def _tracer_for(scope: str) -> Tracer:
    return Tracer(scope, _Shadow)


def install() -> None:
    start_span = sdk.Tracer.start_span
    end = sdk.Span.end
    get_tracer = sdk.TracerProvider.get_tracer

    @functools.wraps(start_span)
    def start_with_shadow(
        tracer: sdk.Tracer,
        name: str,
        context: Any = None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        attributes: Any = None,
        links: Any = (),
        start_time: int | None = None,
        *args: Any,
        **keywords: Any,
    ) -> trace.Span:
        parent = trace.get_current_span(context)
        own_context = context
        if isinstance(parent, AddedSpan):
            own_context = trace.set_span_in_context(parent.displaced, context)
        span = start_span(
            tracer, name, own_context, kind, attributes, links, start_time, *args, **keywords
        )
        our_tracer = _tracer_for(getattr(tracer._instrumentation_scope, "name", ""))
        shadow: _Shadow = our_tracer.prepare_span(name, context, kind, attributes, None, start_time)
        shadow._origin = trace.NonRecordingSpan(span.get_span_context())
        shadow.handled = sys.exception()
        shadow._start()
        if not span.is_recording():
            return shadow
        setattr(span, SHADOW, shadow)
        return span

    @functools.wraps(end)
    def end_with_shadow(span: sdk.Span, *args: Any, **keywords: Any) -> None:
        shadow: _Shadow | None = getattr(span, SHADOW, None)
        if shadow is not None and not shadow._has_ended:
            _finish(shadow, span)
        end(span, *args, **keywords)

    @functools.wraps(get_tracer)
    def get_tracer_even_if_disabled(
        provider: sdk.TracerProvider, instrumenting_module_name: str, *args: Any, **keywords: Any
    ) -> trace.Tracer:
        tracer = get_tracer(provider, instrumenting_module_name, *args, **keywords)
        is_disabled = isinstance(tracer, trace.NoOpTracer)
        return Tracer(instrumenting_module_name) if is_disabled else tracer

    patches.replace(sdk.Tracer, "start_span", start_with_shadow)
    patches.replace(sdk.Span, "end", end_with_shadow)
    patches.replace(sdk.TracerProvider, "get_tracer", get_tracer_even_if_disabled)


def _finish(shadow: _Shadow, span: sdk.Span) -> None:
    known = shadow.attributes
    now = span.attributes or {}
    shadow.set_attributes({key: value for key, value in now.items() if known.get(key) is not value})
    shadow.set_status(span.status)
    shadow.end()
