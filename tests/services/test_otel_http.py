"""--otel with real HTTP clients and servers."""

import json
import sys
from pathlib import Path

import pytest
from helpers import outline, row, rows, run
from otel_programs import (
    EXPORTING,
    OTEL,
    SECRET,
    TRACEPARENT,
    UPSTREAM,
    holds_secret,
    needs_otel,
    recording,
    tags,
    unedited,
)

import perfzone as pz

HTTP_CLIENTS = """
import asyncio, urllib.request, aiohttp, httpx, requests, urllib3
session_options = {}
def call_each(url):
    requests.get(url)
    urllib3.request("GET", url)
    httpx.get(url)
    async def main():
        async with httpx.AsyncClient() as client:
            await client.get(url)
        async with aiohttp.ClientSession(**session_options) as session:
            await session.get(url)
    asyncio.run(main())
"""


@needs_otel
@pytest.mark.parametrize("conventions", ["", "http"])
def test_each_http_call_is_one_call_and_only_an_incoming_trace_is_sent_on(conventions):
    printed = unedited(
        UPSTREAM,
        HTTP_CLIENTS,
        """
        import json
        from opentelemetry import context, propagate
        call_each(f"http://user:{SECRET}@{host}/200/{SECRET}?q={SECRET}")
        urllib.request.urlopen(f"http://{host}/200?q={SECRET}").close()
        context.attach(propagate.extract({"traceparent": TRACEPARENT}))
        call_each(f"http://{host}/503")
        print(json.dumps([host, received]))
        """,
        env=OTEL | {"OTEL_SEMCONV_STABILITY_OPT_IN": conventions},
        SECRET=SECRET,
        TRACEPARENT=TRACEPARENT,
    )
    host, received = json.loads(printed)
    assert received == [None] * 6 + [TRACEPARENT] * 5
    rec = recording()
    assert outline(rec) == ["http"] * 11
    found = tags(rec, "http", "upstream", "upstream_method", "upstream_status")
    assert found == [(host, "GET", 200)] * 6 + [(host, "GET", 503)] * 5
    assert [call["status"] for call in rows(rec)] == ["ok"] * 6 + ["error"] * 5
    assert not holds_secret()


WITH_OPTIONS = """
RequestsInstrumentor().instrument(request_hook=lambda span, _: span.set_attribute("hooked", 1))
"""
UNDER_OURS = """
from opentelemetry.instrumentation.aiohttp_client import create_trace_config
URLLib3Instrumentor().instrument()
session_options["trace_configs"] = [create_trace_config()]
"""


@needs_otel
@pytest.mark.parametrize("set_up", [WITH_OPTIONS, UNDER_OURS], ids=["with options", "under ours"])
def test_a_program_exports_and_sends_what_it_would_have(set_up):
    program = [
        UPSTREAM,
        EXPORTING,
        """
        from opentelemetry.instrumentation.requests import RequestsInstrumentor
        from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
        assert not RequestsInstrumentor().is_instrumented_by_opentelemetry
        """,
        HTTP_CLIENTS,
        set_up,
        """
        with tracer.start_as_current_span("work"):
            call_each(f"http://{host}/200")
        data = reader.get_metrics_data()
        meters = data and [each.scope.name for each in data.resource_metrics[0].scope_metrics]
        print(json.dumps([exported(), meters, list(map(bool, received))]))
        """,
    ]
    assert unedited(*program) == unedited(*program, env={})
    rec = recording()
    assert [status for (status,) in tags(rec, "http", "upstream_status")] == [200] * 5
    assert outline(rec)[:4] == ["work"] + ["work/http"] * 3


@needs_otel
def test_a_program_under_opentelemetry_instrument_is_joined():
    Path("service.py").write_text(UPSTREAM + "import requests\nrequests.get(f'http://{host}/200')")
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable]
    provider = {"OTEL_PYTHON_TRACER_PROVIDER": "sdk_tracer_provider"}
    result = run([*command, "service.py"], env=OTEL | provider)
    assert "already instrumented" not in result.stderr
    assert row(pz.load("rec"), "http")["tag.upstream_status"] == 200


SERVERS = {
    "wsgi": """
        import flask
        from opentelemetry.instrumentation.wsgi import OpenTelemetryMiddleware
        app = flask.Flask("shop")
        app.get("/items/<id>")(lambda id: id)
        if WHERE == "inside":
            app.wsgi_app = OpenTelemetryMiddleware(app.wsgi_app)
        from werkzeug.test import Client
        client = Client(app if WHERE == "inside" else OpenTelemetryMiddleware(app))
        for headers in ({}, {"X-Request-ID": "mine"}):
            client.get("/items/7", headers=headers, buffered=True)
        """,
    "asgi": """
        import asyncio, httpx
        from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
        from starlette.applications import Starlette
        from starlette.responses import Response
        async def item(request):
            return Response()
        app = Starlette()
        app.add_route("/items/{id}", item)
        if WHERE == "inside":
            app.add_middleware(OpenTelemetryMiddleware)
        transport = httpx.ASGITransport(app if WHERE == "inside" else OpenTelemetryMiddleware(app))
        client = httpx.AsyncClient(transport=transport)
        for headers in ({}, {"X-Request-ID": "mine"}):
            asyncio.run(client.get("http://127.0.0.1/items/7", headers=headers))
        """,
}


@needs_otel
@pytest.mark.parametrize("where", ["inside", "outside"])
@pytest.mark.parametrize(("protocol", "route"), [("wsgi", "/items/<id>"), ("asgi", "/items/{id}")])
def test_the_program_s_server_span_gives_its_trace_id_to_the_one_request(protocol, route, where):
    printed = unedited(
        EXPORTING,
        SERVERS[protocol],
        """
        for span in exporter.get_finished_spans():
            if span.kind is trace.SpanKind.SERVER:
                print(trace.format_trace_id(span.context.trace_id))
        """,
        env=OTEL | {"PERFZONE_REQUESTS": "1"},
        WHERE=where,
    )
    first, second = printed.split()
    rec = recording()
    assert outline(rec) == ["request", "request"]
    found = tags(rec, "request", "route", "status", "trace_id", "id")
    assert found == [(route, 200, first, first), (route, 200, second, "mine")]


@needs_otel
def test_a_recording_that_begins_late_instruments_what_is_loaded_and_then_lets_go():
    unedited(
        """
        import celery, requests, sqlite3, ssl
        import perfzone as pz
        app = celery.Celery("jobs", broker="memory://")
        @app.task(name="work")
        def work():
            sqlite3.connect(":memory:").execute("SELECT 1")
        originals = requests.Session.send, sqlite3.connect
        with pz.record("rec", otel=True):
            work.apply()
        assert (requests.Session.send, sqlite3.connect) == originals
        """,
        env={},
    )
    rec = recording()
    assert outline(rec) == ["task", "task/query"]
    assert tags(rec, "task", "task", "queue_wait_ns") == [("work", None)]
