"""perfzone's tracer and span. Each span is a call of a zone, and is exported nowhere.

A span of ours has no ids of its own. Like one of OpenTelemetry's no-op tracer, it shows the span
context of its *origin*, the nearest span around it that is not ours. So an incoming trace is passed
on as it came, and no trace is begun that another service would have to sample or drop.

Calls nest by their place on the thread's stack, but spans by their parents. So a span that is open
but is not around the one that is starting has its call *set aside*, off the stack.
"""

import functools
import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation import _SPAN_KEY

from perfzone import _marks
from perfzone._base import service_names as names
from perfzone.integrations.otel import attributes as conventions
from perfzone.integrations.otel import celery_tasks, zones

# A span of the SDK's keeps ours under this name.
SHADOW = "_perfzone_span"

# One call of these may be described by several instrumentations, each inside the last.
_STACKING = (names.QUERY, names.REDIS, names.HTTP, names.RPC)

_CURRENT_CONTEXT = vars(context._RUNTIME_CONTEXT)["_current_context"]

# As a failure, this makes a call an error that has no exception.
_ERROR = object()


class Span(_marks.Span, trace.Span):
    """native/python/marks/span.c has the rest."""

    _tracer: "Tracer"
    _zone_name: str | None = None
    _exception: type[BaseException] | None = None

    def _begin(self, latest: "Span | None") -> None:
        try:
            self._begin_call(latest)
        except Exception as error:  # Another version of a library must not stop the program.
            cause = type(error).__name__
            _marks.warn(
                f"--otel lacks some spans or their tags, as reading one raised {cause}".encode()
            )

    def _begin_call(self, latest: "Span | None") -> None:
        zones.note_use()
        library = self._tracer.library
        self._parent = parent = self._parent and _our_span(self._parent)
        if library in zones.SERVERS and self._kind is not SpanKind.SERVER:
            return  # It repeats the request, or times one of its messages.
        zone_name = zones.service_zone(library, self._name, self._kind, self._attributes)
        if zone_name == names.REQUEST and (request := self._request_around(latest)):
            self._tag_trace(request, is_id=not _marks.request_has_id())
            return
        if latest and latest._zone_name == zone_name and self._repeats(latest):
            return
        if latest is not parent:
            self._make_room(latest)
        if zone_name is None:
            self._begin_own()
            return
        self._zone_name = zone_name
        self._rules = conventions.RULES[zone_name]
        handle = self._open(zones.SERVICE_ZONES[zone_name])
        if zone_name in _DESCRIBERS:
            _DESCRIBERS[zone_name](self, handle)

    def _request_around(self, latest: "Span | None") -> _marks.CallHandle | None:
        """A server that works by callbacks starts its next request while the last is still open."""
        is_after_another = latest and latest._zone_name == names.REQUEST and not self._parent
        if latest and is_after_another and latest._tracer is self._tracer:
            return None
        return _marks.current_request()

    def _repeats(self, latest: "Span") -> bool:
        """SQLAlchemy's span is not the parent of its driver's, but is open around it."""
        is_stacked = latest is self._parent or latest._tracer.library != self._tracer.library
        return latest._zone_name in _STACKING and is_stacked and latest._is_innermost()

    def _make_room(self, latest: "Span | None") -> None:
        around = []
        for span in (self._parent, _our_span(trace.get_current_span())):
            while span is not None:
                around.append(span)
                span = _our_span(span._parent)
        # A request or a task is around all that runs before it ends, except the next of its kind.
        is_root = self._kind in (SpanKind.SERVER, SpanKind.CONSUMER)
        while latest is not None and latest not in around:
            if latest._zone_name in (names.REQUEST, names.TASK) and not is_root:
                break
            latest = latest._set_aside()
        if self._parent is not None:
            self._parent._bring_back()

    def _begin_own(self) -> None:
        self._rules = conventions.OWN_RULES
        zone = zones.own_zone(self._name)
        handle = self._open(zone or zones.OTHER_SPANS)
        if zone is None:
            handle.tag(span=zones.shown_name(self._name))
        if self._parent is None:
            self._tag_trace(handle, is_id=False)
        if isinstance(self._start_time, int):
            # A call cannot begin in the past, so this says how much of the span it lacks.
            handle.tag(started_earlier_ns=time.time_ns() - self._start_time)

    def _tag_trace(self, handle: _marks.CallHandle, *, is_id: bool) -> None:
        ids = Span.get_span_context(self)
        if ids.is_valid:
            trace_id = trace.format_trace_id(ids.trace_id)
            handle.tag(trace_id=trace_id, id=trace_id if is_id else None)

    def _describe_request(self, handle: _marks.CallHandle) -> None:
        # The name of an HTTP span may hold the path. Its route comes as an attribute, if at all.
        is_http = conventions.first_text(self._attributes, conventions.METHOD_KEYS)
        if is_http or self._tracer.library in zones.SERVERS:
            handle.tag(route=names.UNMATCHED_ROUTE)
        else:
            handle.tag(route=zones.shown_name(self._name))
        self._tag_trace(handle, is_id=True)
        _marks.adopt_request(handle)

    def _describe_task(self, handle: _marks.CallHandle) -> None:
        is_celery = self._tracer.library == "celery"
        if is_celery:
            celery_tasks.describe_running_task(handle)
        else:
            handle.tag(task=zones.shown_name(self._name))
        self._tag_trace(handle, is_id=not is_celery)

    def _describe_publish(self, handle: _marks.CallHandle) -> None:
        handle.tag(published=zones.shown_name(self._name).removeprefix("apply_async/"))

    def _describe_rpc(self, handle: _marks.CallHandle) -> None:
        # gRPC's asynchronous client gives the name as bytes.
        name = self._name.decode(errors="replace") if isinstance(self._name, bytes) else self._name
        handle.tag(upstream_method=zones.shown_name(name))

    def _tag_masked(self, key: str, text: str) -> None:
        self._handle.tag(**{key: conventions.masked(text)})

    def _set_attribute_by_keyword(self, key: str, value: Any) -> None:
        self.set_attribute(key, value)

    # ---- The rest of OpenTelemetry's interface ----

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._add_attributes(attributes or {})

    def get_span_context(self) -> trace.SpanContext:
        if isinstance(self._origin, trace.Span):
            return self._origin.get_span_context()
        return trace.INVALID_SPAN_CONTEXT

    def is_recording(self) -> bool:
        return not self._has_ended

    def set_status(self, status: trace.Status | StatusCode, description: str | None = None) -> None:
        code = getattr(status, "status_code", status)
        if code is StatusCode.ERROR:
            self._failure = self._failure or self._exception or _ERROR
        elif code is StatusCode.OK:
            self._failure = None

    def record_exception(self, exception: BaseException, *args: Any, **keywords: Any) -> None:
        self._exception = type(exception)
        # gRPC's server gives an exception that escapes the handler no status.
        if self._failure is _ERROR or self._zone_name == names.REQUEST:
            self._failure = self._exception

    def update_name(self, name: str) -> None:
        self._name = name

    def add_event(self, *args: Any, **keywords: Any) -> None:
        pass

    def add_link(self, *args: Any, **keywords: Any) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the inert span that the program would have had without perfzone."""
        return trace.NonRecordingSpan, (self.get_span_context(),)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """start_as_current_span() is a decorator too."""
        new_span = functools.partial(
            self._tracer.start_as_current_span,
            self._name,
            self._context,
            attributes=self._attributes,
            links=self._links,
            start_time=self._start_time,
            record_exception=self._records_exception,
            set_status_on_exception=self._fails_on_exception,
            end_on_exit=self._ends_on_exit,
            **({"kind": self._kind} if self._kind else {}),
        )

        @functools.wraps(function)
        def traced(*args: Any, **keywords: Any) -> Any:
            with new_span():
                return function(*args, **keywords)

        @functools.wraps(function)
        async def traced_coroutine(*args: Any, **keywords: Any) -> Any:
            with new_span():
                return await function(*args, **keywords)

        return traced_coroutine if inspect.iscoroutinefunction(function) else traced

    # Instrumentations read these from any span that is recording, as the SDK's spans have them.

    @property
    def name(self) -> Any:
        return self._name

    @property
    def kind(self) -> Any:
        return self._kind or SpanKind.INTERNAL

    @property
    def attributes(self) -> dict[str, object]:
        return self._attributes or {}

    @property
    def context(self) -> trace.SpanContext:
        return self.get_span_context()


_DESCRIBERS = {
    names.REQUEST: Span._describe_request,
    names.TASK: Span._describe_task,
    names.PUBLISH: Span._describe_publish,
    names.RPC: Span._describe_rpc,
}


class AddedSpan(Span):
    """A span of an instrumentation that we have switched on. The program's traces ignore it."""

    # What the program's own span would have had as its parent, but for this one.
    displaced: trace.Span = trace.INVALID_SPAN

    def _begin(self, latest: Span | None) -> None:
        parent = self._parent
        if isinstance(parent, AddedSpan):
            self.displaced = parent.displaced
        elif isinstance(parent, trace.Span):
            # A server or a consumer has itself taken its remote parent from the message.
            is_receiver = self._kind in (SpanKind.SERVER, SpanKind.CONSUMER)
            if not (is_receiver and parent.get_span_context().is_remote):
                self.displaced = parent
        super()._begin(latest)

    def get_span_context(self) -> trace.SpanContext:
        """The program did not ask for its own traces to be sent on, so only a remote one is."""
        ids = super().get_span_context()
        return ids if ids.is_remote else trace.INVALID_SPAN_CONTEXT


def _our_span(span: object) -> Any:
    if isinstance(span, _marks.Span):  # This is far quicker than the check of an abstract class.
        return span
    return getattr(span, SHADOW, None)


class Tracer(_marks.Tracer, trace.Tracer):
    """With `real_tracer`, it gives way to that once the program has set a provider."""

    library: str
    _real_tracer: Callable[[], trace.Tracer] | None

    def __new__(
        cls,
        scope: object,
        span_type: type[Span] = Span,
        real_tracer: Callable[[], trace.Tracer] | None = None,
    ) -> Self:
        library = zones.library_of(scope)
        plain_zones = zones.own_zones if span_type is Span and not library else {}
        api_globals = vars(trace) if real_tracer else None
        parts = _CURRENT_CONTEXT, _SPAN_KEY, plain_zones, conventions.OWN_RULES, api_globals
        self = super().__new__(cls, span_type, *parts)
        self.library = library
        self._real_tracer = real_tracer
        return self


class AddedProvider(trace.TracerProvider):
    """For the instrumentations that perfzone switches on."""

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **keywords: Any) -> Tracer:
        return Tracer(instrumenting_module_name, AddedSpan)
