"""Adds what Celery's instrumentation lacks: a task's id from its start, and its wait in the queue.

Celery's messages do not say when they were sent, so a recorded publisher adds headers.
"""

import sys
import time

from perfzone import _marks
from perfzone.integrations import patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HEADER = "perfzone_sent"
_TRACE_HEADER = "perfzone_trace_id"

_calls: dict[int, _marks.CallHandle] = {}  # of the running tasks, by the id() of their requests


def install() -> None:
    signals = __import__("celery.signals").signals
    patches.connect(signals.before_task_publish, _stamp)
    patches.connect(signals.task_postrun, _end_if_interrupted)


def _stamp(headers: "dict[str, object] | None" = None, **others: object) -> None:
    """A retry copies the headers, so the stamp says which attempt of which task it is for."""
    if headers and "id" in headers:
        headers[_HEADER] = f"{headers['id']} {headers.get('retries', 0)} {time.time_ns()}"
        if trace_id := _current_trace_id():
            headers[_TRACE_HEADER] = trace_id


def _current_trace_id() -> str | None:
    """This is not sent as a traceparent, which would change what the worker's own SDK samples."""
    if trace := sys.modules.get("opentelemetry.trace"):
        ids = trace.get_current_span().get_span_context()
        if ids.is_valid:
            return f"{ids.trace_id:032x}"
    task = _running_task()
    return _marks.request_trace_id() or (_trace_id_of(task.request) if task else None)


def _trace_id_of(request: object) -> str | None:
    trace_id = getattr(request, _TRACE_HEADER, None)
    return trace_id if isinstance(trace_id, str) else None


def _running_task() -> "Any":
    return sys.modules["celery._state"].get_current_task()


def describe_running_task(handle: _marks.CallHandle) -> None:
    if task := _running_task():
        request = task.request
        handle.tag(task=task.name, id=str(request.id), queue_wait_ns=_queue_wait_ns(request))
        handle.tag(trace_id=_trace_id_of(request))
        _calls[id(request)] = handle


def _end_if_interrupted(task: "Any" = None, state: str | None = None, **others: object) -> None:
    """A time limit or a revocation stops a task by SystemExit, which Celery reports as no state
    at all. The instrumentation, which is told after this, would end the span as a success."""
    handle = _calls.pop(id(getattr(task, "request", None)), None)
    if handle and state is None:
        handle.end(sys.exc_info()[0])


def _queue_wait_ns(request: "Any") -> int | None:
    """From when the task was sent, or from when it was due if that is later."""
    attempt, _, sent = str(getattr(request, _HEADER, "")).rpartition(" ")
    if attempt != f"{request.id} {request.retries}" or not sent.isdecimal():
        return None
    if (request.delivery_info or {}).get("redelivered"):
        return None  # The time since it was sent includes another worker's.
    now_ns, sent_ns = time.time_ns(), int(sent)
    due_ns = _nanoseconds_of(str(request.eta)) if request.eta else sent_ns
    if due_ns is None or now_ns < sent_ns:  # In the second case, the two hosts' clocks differ.
        return None
    return max(now_ns - max(sent_ns, due_ns), 0)  # The worker's timer may go off a little early.


def _nanoseconds_of(date: str) -> int | None:
    from datetime import datetime

    try:
        parsed = datetime.fromisoformat(date)
    except ValueError:
        return None
    return round(parsed.timestamp() * 1e9) if parsed.tzinfo else None
