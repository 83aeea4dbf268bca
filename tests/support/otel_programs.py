"""Runs programs under --otel that know nothing of it, and reads what they record."""

import sys
import textwrap
from pathlib import Path

from helpers import needs, rows, run, warnings_of

import perfzone as pz

OTEL = {"PERFZONE_OUTPUT": "rec", "PERFZONE_OTEL": "1"}
SECRET = "hunter2"
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"

needs_otel = needs("opentelemetry.instrumentation")

# It answers with the status that the path names, and keeps each request's traceparent.
UPSTREAM = """
import http.server, threading
received = []
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        received.append(self.headers.get("traceparent"))
        self.send_response(int(self.path[1:4]))
        self.send_header("Content-Length", "0")
        self.end_headers()
    def log_message(self, *arguments):
        pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
host = f"127.0.0.1:{server.server_port}"
"""

EXPORTING = """
import json
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry import metrics
exporter, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
metrics.set_meter_provider(MeterProvider([reader]))
tracer = trace.get_tracer("app")
def exported():
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    def parent_of(span):
        return span.parent and names.get(span.parent.span_id, "remote")
    return [
        [span.instrumentation_scope.name, span.name, parent_of(span), sorted(span.attributes)]
        for span in spans
    ]
"""


def unedited(*parts, env=OTEL, **values):
    """Runs the program, and gives what it printed."""
    constants = "".join(f"{name} = {value!r}\n" for name, value in values.items())
    Path("service.py").write_text(constants + "".join(map(textwrap.dedent, parts)))
    result = run([sys.executable, "service.py"], env=env)
    assert not result.stderr, result.stderr
    return result.stdout


def recording():
    rec = pz.load("rec")
    assert not warnings_of(rec), warnings_of(rec)
    return rec


def tags(rec, zone, *keys):
    return [tuple(call.get(f"tag.{key}") for key in keys) for call in rows(rec, zone)]


def statements(rec, zone="query"):
    return [statement for (statement,) in tags(rec, zone, "statement")]


def holds_secret():
    return any(SECRET.encode() in file.read_bytes() for file in Path("rec").rglob("*.*"))
