"""Makes OpenTelemetry's spans of calls. Each of a zone's chosen calls is the root of a trace."""

from __future__ import annotations

import functools
import hashlib
import logging.handlers
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urljoin, urlsplit

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from perfzone import _replay
from perfzone._base import service_names as names
from perfzone._base.text import counted, printable
from perfzone.recording.calls import CallStream
from perfzone.recording.critical_path import CLIENT_ZONES
from perfzone.recording.process import Process

MAX_SPANS_IN_A_TRACE = 10_000  # The servers that store traces refuse or cut much larger ones.
_SPANS_IN_A_BATCH = 512  # as in OpenTelemetry's own batches

_SCOPE = InstrumentationScope("perfzone")
_TRACE_ID = re.compile("(?!0{32})[0-9a-f]{32}")
_LEAST_SERVER_ERROR = 500
_MAX_INTEGER = 2**63 - 1

_KINDS = {
    **dict.fromkeys(CLIENT_ZONES, SpanKind.CLIENT),
    names.REQUEST: SpanKind.SERVER,
    names.TASK: SpanKind.CONSUMER,
    names.PUBLISH: SpanKind.PRODUCER,
}
# By zone and tag, the attribute that OpenTelemetry's conventions have for it.
_CONVENTIONS = {
    (names.REQUEST, names.ROUTE): "http.route",
    (names.REQUEST, names.METHOD): "http.request.method",
    (names.REQUEST, names.STATUS): "http.response.status_code",
    (names.HTTP, names.UPSTREAM_METHOD): "http.request.method",
    (names.HTTP, names.UPSTREAM_STATUS): "http.response.status_code",
    (names.QUERY, names.STATEMENT): "db.query.text",
    (names.REDIS, names.STATEMENT): "db.query.text",
}
_ATTRIBUTES_OF_COLUMNS = {
    "thread": "thread.name",
    "tid": "thread.id",
    "error": "error.type",
    **{name: f"perfzone.{name}" for name in ("self_ns", "active_ns", "preempted_ns", "status")},
}

_Call = Mapping[str, Any]  # a row of the table of calls


@dataclass
class _Trace:
    id: int
    spans: int = 0


class _Place(NamedTuple):
    """Where the calls that are inside a call go."""

    trace: _Trace
    parent: SpanContext


class Spans:
    """The counts are complete once the batches have all been taken."""

    def __init__(self, calls: CallStream, zone: str, origin_ns: int) -> None:
        """`calls` are some of the zone's, with what is inside them.

        `origin_ns` is when the recording began by the wall clock.
        """
        self.written = 0
        self.unfinished = 0  # These have no duration, and so no span.
        self.past_the_limit = 0
        self._calls = calls
        self._zone = zone
        self._origin_ns = origin_ns
        self._places: dict[int, _Place] = {}
        self._resource_of = functools.cache(lambda number: _resource(calls.processes[number]))
        events = (event.name for process in calls.processes for event in process.events)
        self._columns = _ATTRIBUTES_OF_COLUMNS | {name: f"perfzone.{name}" for name in events}

    def batches(self) -> Iterator[list[ReadableSpan]]:
        """The calls come in the order of their starts, so a parent is known before its children."""
        for rows in self._calls.batches():
            for offset in range(0, len(rows), _SPANS_IN_A_BATCH):
                calls = rows.slice(offset, _SPANS_IN_A_BATCH).to_pylist()
                if spans := [span for call in calls if (span := self._add(call))]:
                    self.written += len(spans)
                    yield spans

    def _add(self, call: _Call) -> ReadableSpan | None:
        above = self._places.get(call["parent_id"]) or self._places.get(call["spawned_by"])
        if above:
            has_room = above.trace.spans < MAX_SPANS_IN_A_TRACE
        else:  # It is a root, or else it is inside a call for which there was no room.
            has_room = call["parent_id"] is None and call["name"] == self._zone
        if not has_room:
            self.past_the_limit += 1
            return None
        if call["duration_ns"] is None:
            self.unfinished += 1
            if above:
                self._places[call["call_id"]] = above
            return None

        number, id_in_process = divmod(call["call_id"], 1 << _replay.CALL_ID_BITS)
        own_id = _stable_id(self._calls.processes[number], id_in_process)
        trace = above.trace if above else _Trace(_given_trace_id(call) or own_id)
        trace.spans += 1
        context = SpanContext(trace.id, own_id >> 64, False, TraceFlags(TraceFlags.SAMPLED))
        self._places[call["call_id"]] = _Place(trace, context)
        start_ns = self._origin_ns + call["at_ns"]
        return ReadableSpan(
            name=_name(call),
            context=context,
            parent=above.parent if above else None,
            resource=self._resource_of(number),
            attributes=dict(self._attributes(call)),
            kind=_KINDS.get(call["name"], SpanKind.INTERNAL),
            status=_status(call),
            start_time=start_ns,
            end_time=start_ns + call["duration_ns"],
            instrumentation_scope=_SCOPE,
        )

    def _attributes(self, call: _Call) -> Iterator[tuple[str, Any]]:
        """What was not measured is left out, and so is a count that is only an estimate."""
        for column, value in call.items():
            if value is None or call.get(f"coverage.{column}") not in (None, 1):
                continue
            if isinstance(value, int) and value > _MAX_INTEGER:
                value = str(value)
            if column.startswith("tag."):
                key = column.removeprefix("tag.")
                yield _CONVENTIONS.get((call["name"], key), key), value
            elif column in self._columns:
                yield self._columns[column], value


def _stable_id(process: Process, call_id: int) -> int:
    """128 bits that every export gives to that call, so that a server can tell it has had it."""
    identity = repr((process.host, process.pid, process.start_wall_ns, call_id)).encode()
    return int.from_bytes(hashlib.blake2b(identity, digest_size=16).digest())


def _given_trace_id(call: _Call) -> int | None:
    """That of the trace which the request or task was part of, if it is known."""
    given = str(call.get(f"tag.{names.TRACE_ID}"))
    return int(given, 16) if _TRACE_ID.fullmatch(given) else None


def _name(call: _Call) -> str:
    """A request is named by its method and route, and a task by its own name."""
    keys = {names.REQUEST: (names.METHOD, names.ROUTE), names.TASK: (names.TASK_NAME,)}
    values = (call.get(f"tag.{key}") for key in keys.get(call["name"], ()))
    return " ".join(str(value) for value in values if value is not None) or call["name"]


def _status(call: _Call) -> Status:
    code = call.get(f"tag.{names.STATUS}") if call["name"] == names.REQUEST else None
    if call["status"] == "error" or (isinstance(code, int) and code >= _LEAST_SERVER_ERROR):
        return Status(StatusCode.ERROR, call["error"])
    return Status()


def _resource(process: Process) -> Resource:
    """OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES replace and add to these."""
    attributes: dict[str, str | int] = {
        "service.name": printable(_program_name(process.command)),
        "host.name": printable(process.host),
        "process.pid": process.pid,
    }
    return Resource(attributes).merge(OTELResourceDetector().detect())


def _program_name(command: Sequence[str]) -> str:
    """That of the script or module, if the command is Python's."""
    words = [os.path.basename(word) for word in command if word and not word.startswith("-")]
    if len(words) > 1 and words[0].startswith("python") and "-c" not in command:
        del words[0]
    return words[0].removesuffix(".py") if words else "unknown_service"


def write_spans(spans: Spans, file: BinaryIO) -> None:
    """Protobuf messages that follow each other read as one, so the file is a single request."""
    for batch in spans.batches():
        file.write(encode_spans(batch).SerializeToString())


def send_spans(spans: Spans, url: str) -> None:
    """Posts them by OTLP/HTTP. Raises ValueError if the server does not take them all."""
    if urlsplit(url).path in ("", "/"):
        url = urljoin(url, "/v1/traces")
    exporter = OTLPSpanExporter(url)
    sent = 0
    # The exporter gives the cause of a failure only to its log.
    log = logging.handlers.BufferingHandler(capacity=sys.maxsize)
    logging.getLogger("opentelemetry").addHandler(log)
    try:
        for batch in spans.batches():
            log.flush()
            if exporter.export(batch) != SpanExportResult.SUCCESS:
                causes = "; ".join(dict.fromkeys(each.getMessage() for each in log.buffer[-2:]))
                raise ValueError(
                    f"the server took {counted(sent, 'span')} and then no more ({causes}); check "
                    "that the address is that of OTLP over HTTP, usually on port 4318"
                )
            sent += len(batch)
    finally:
        logging.getLogger("opentelemetry").removeHandler(log)
        exporter.shutdown()  # type: ignore[no-untyped-call]
