"""The export as OpenTelemetry's traces, read back by OpenTelemetry's own protobuf classes."""

import contextlib
import http.server
import threading
from pathlib import Path

from handmade import File
from helpers import error_line, needs, perfzone, python

import perfzone as pz

needs_exporter = needs("opentelemetry.proto")
MS = 10**6
WALL_NS = 1_800_000_000 * 10**9 + 7
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def parsed(data):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return ExportTraceServiceRequest.FromString(data).resource_spans


def spans_in(data):
    return [span for each in parsed(data) for scope in each.scope_spans for span in scope.spans]


def attributes(owner):
    return {each.key: each.value.ListFields()[0][1] for each in owner.attributes}


def exported(*arguments, **options):
    perfzone("export", *arguments, "-o", "out.otlp", **options)
    return spans_in(Path("out.otlp").read_bytes())


def write_service():
    """Request N of 30 takes N ms. The last fails, is part of a trace, and spawns a task."""
    file = File(start_wall_ns=WALL_NS)
    file.properties += ["host=web-1", "command=python3\0-m\0shop\0"]
    thread, other = file.thread(name="main"), file.thread(name="pool")
    for number in range(1, 31):
        start_ns = number * 100 * MS
        request = thread.begin("request", start_ns)
        thread.tag("route", "/items/{id}")
        thread.tag("method", "GET")
        thread.tag("status", 503 if number == 30 else 200)
        thread.begin("query", start_ns + 1)
        thread.tag("statement", "SELECT ?")
        thread.end(start_ns + 1001)
        if number == 30:
            thread.tag("trace_id", TRACE_ID)
            other.task(file.task(request))
            other.call("resize", start_ns + MS, start_ns + 2 * MS)
        thread.end(start_ns + number * MS)
    file.write("rec/process.pzr")


@needs_exporter
def test_the_slowest_requests_are_traces_with_their_times_tags_and_children():
    write_service()
    spans = exported("rec")
    roots = [span for span in spans if not span.parent_span_id]
    durations_ns = [span.end_time_unix_nano - span.start_time_unix_nano for span in roots]
    assert durations_ns == [number * MS for number in range(21, 31)]
    assert len({span.trace_id for span in spans}) == 10
    assert len({span.span_id for span in spans}) == len(spans) == 21

    slowest = roots[-1]
    assert (slowest.name, slowest.kind) == ("GET /items/{id}", slowest.SPAN_KIND_SERVER)
    assert (slowest.trace_id.hex(), slowest.start_time_unix_nano) == (TRACE_ID, WALL_NS + 3000 * MS)
    assert [root.status.code for root in roots[-2:]] == [0, slowest.status.STATUS_CODE_ERROR]
    expected = {"http.route": "/items/{id}", "http.response.status_code": 503}
    assert attributes(slowest).items() >= (expected | {"perfzone.page-faults": 0}).items()

    query, spawned = (span for span in spans if span.parent_span_id == slowest.span_id)
    assert (query.kind, attributes(query)["db.query.text"]) == (query.SPAN_KIND_CLIENT, "SELECT ?")
    assert (spawned.name, spawned.trace_id) == ("resize", slowest.trace_id)
    assert attributes(spawned)["thread.name"] == "pool"


@needs_exporter
def test_the_resource_names_the_program_unless_the_usual_variable_does():
    write_service()
    for env, name in [({}, "shop"), ({"OTEL_SERVICE_NAME": "checkout"}, "checkout")]:
        exported("rec", env=env)
        (only,) = parsed(Path("out.otlp").read_bytes())
        expected = {"service.name": name, "host.name": "web-1", "process.pid": 42}
        assert attributes(only.resource) == expected


@needs_exporter
def test_a_call_has_the_same_ids_in_every_export():
    write_service()
    few = {(span.trace_id, span.span_id) for span in exported("rec", "--slowest", "2")}
    chosen = {(span.trace_id, span.span_id) for span in exported("rec", "--where", "status=200")}
    assert (len(few), len(few & chosen)) == (5, 2)


@needs_exporter
def test_a_huge_trace_is_cut_with_a_warning_and_odd_values_survive():
    with pz.record("rec"), contextlib.suppress(KeyError), pz.zone("all", big=2**63, odd="\udcff"):
        for _ in range(5_100):
            with pz.zone("outer"), pz.zone("inner"):
                pass
        raise KeyError
    said = perfzone("export", "rec", "--zone", "all", "-o", "out.otlp").stderr
    root, *inside = spans_in(Path("out.otlp").read_bytes())
    assert len(inside) == 9_999
    assert "leaves out 201" in said
    assert {span.trace_id for span in inside} == {root.trace_id}
    assert (root.status.message, attributes(root)["big"]) == ("KeyError", str(2**63))


@contextlib.contextmanager
def collector(status):
    """Gives its address, and a list of the path, headers and body of what it is sent."""
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, self.headers, body))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@needs_exporter
def test_an_address_gets_what_a_file_does():
    write_service()
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=shop", "no_proxy": "127.0.0.1"}
    with collector(200) as (url, received):
        assert "sent 21 spans" in perfzone("export", "rec", "-o", url, env=env).stderr
    ((path, headers, body),) = received
    assert (path, headers["x-team"]) == ("/v1/traces", "shop")
    assert spans_in(body) == exported("rec")


@needs_exporter
def test_a_server_that_refuses_is_an_error_with_the_cause():
    write_service()
    with collector(401) as (url, _):
        done = perfzone("export", "rec", "-o", url, env={"no_proxy": "127.0.0.1"}, status=2)
    assert "took 0 spans" in done.stderr
    assert "401" in done.stderr


@needs_exporter
def test_what_otlp_cannot_do_is_refused():
    write_service()
    for arguments, words in [
        (["--time", "1s:2s", "-o", "out.otlp"], "--since"),
        (["--format", "csv", "-o", "http://127.0.0.1:1"], "only otlp"),
    ]:
        assert words in error_line(perfzone("export", "rec", *arguments, status=2))


def test_without_the_exporter_the_error_says_what_to_install():
    write_service()
    done = python(
        """
        import sys
        from perfzone.cli import main
        sys.modules["opentelemetry.exporter"] = None
        sys.argv[1:] = ["export", "rec", "-o", "out.otlp"]
        main()
        """,
        status=2,
    )
    assert "pip install 'perfzone[otlp]'" in error_line(done)
