"""OpenTelemetry's spans as zones, with no provider of the program's and with the SDK's."""

import asyncio
import copy
import gc
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest
from helpers import MS, outline, perfzone, recorded, row, rows, run, warnings_of
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import perfzone as pz

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"
OTEL = {"PERFZONE_OTEL": "1"}

PROVIDERS = {
    "none": trace.ProxyTracerProvider,
    "sampled": lambda: TracerProvider(sampling.ALWAYS_ON, shutdown_on_exit=False),
    "dropped": lambda: TracerProvider(sampling.ALWAYS_OFF, shutdown_on_exit=False),
}


@pytest.fixture(autouse=True)
def without_instrumentations(monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "*")


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return PROVIDERS[request.param]()


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("shop")


def tags_of(call):
    tags = {key[4:]: value for key, value in call.items() if key.startswith("tag.")}
    return {key: value for key, value in tags.items() if value is not None and key != "trace_id"}


def end_of(call):
    return call["start_ns"] + call["duration_ns"]


def test_spans_nest_with_zones_and_keep_their_plain_attributes(tracer):
    @tracer.start_as_current_span("decorated", attributes={"size": 1})
    def decorated():
        return trace.get_current_span()

    with pz.record(otel=True) as rec:
        for _ in range(2):
            with tracer.start_as_current_span("outer", attributes={"shop": "north"}) as span:
                assert trace.get_current_span() is span
                with pz.zone("zone"):
                    assert decorated() is not span
                    span.set_attribute("items", 3)
                span.set_attributes({"ratio": 0.5, "is_new": True, "list": [1], "none": None})
                span.set_attribute(key="items", value=4)
                span.add_event("event")
            assert trace.get_current_span() is trace.INVALID_SPAN
    assert outline(rec) == ["outer", "outer/zone", "outer/zone/decorated"] * 2
    expected = {"shop": "north", "items": 4, "ratio": 0.5, "is_new": True}
    assert [tags_of(call) for call in rows(rec, "outer")] == [expected] * 2
    assert not warnings_of(rec)


def test_a_decorated_coroutine_is_timed_to_its_end(tracer):
    with pz.record(otel=True) as rec:

        @tracer.start_as_current_span("nap")
        async def nap():
            await asyncio.sleep(0.005)

        async def main():
            await asyncio.gather(nap(), nap())

        asyncio.run(main())
    assert outline(rec) == ["nap", "nap"]
    assert all(call["duration_ns"] >= 4 * MS for call in rows(rec))


PRIVATE = {
    "http.url": "https://ann:hunter2@shop.example:8443/a/hunter2?q=hunter2",
    "http.target": "/a?q=hunter2",
    "url.query": "q=hunter2",
    "http.request.header.x_user": "hunter2",
    "db.statement": "SELECT 'hunter2'",
    "db.statement.parameters": "('hunter2',)",
    "sql": "SELECT 'hunter2'",
    "user.password": "hunter2",
    "apiKey": "hunter2",
    "session_token": "hunter2",
    "link": "https://shop.example/a?q=hunter2",
    "database": "postgresql://ann:hunter2@db/shop",
    "note": "ghp_hunter2hunter2hunter2hunter2hunter2",
}


def test_private_attributes_are_left_out_unless_they_are_captured(tracer):
    with pz.record("plain", otel=True) as plain:
        tracer.start_span("GET /a?q=hunter2", attributes=PRIVATE).end()
    assert tags_of(row(plain, "GET /a")) == {
        "upstream": "shop.example:8443",
        "statement": "SELECT ?",
        "link": "https://shop.example/a",
        "database": "postgresql://ann:***@db/shop",
        "note": "***",
    }
    assert not any(b"hunter2" in file.read_bytes() for file in Path("plain").rglob("*.*"))
    with pz.record(otel=True, capture=["sql", "url"]) as captured:
        tracer.start_span("work", attributes=PRIVATE).end()
    call = row(captured, "work")
    assert call["tag.sql"] == "SELECT 'hunter2'"
    assert call["tag.upstream_url"] == "https://ann:***@shop.example:8443/a/hunter2?q=hunter2"


def test_an_exception_or_an_error_status_ends_the_call_as_an_error(tracer):
    with pz.record(otel=True) as rec:
        for exception in (KeyError, asyncio.CancelledError):
            with pytest.raises(exception), tracer.start_as_current_span("raises"):
                raise exception
        with tracer.start_as_current_span("status") as span:
            span.set_status(StatusCode.ERROR, "it failed")
        try:
            raise KeyError
        except KeyError:
            tracer.start_span("cleans up").end()
    outcomes = [(call["status"], call["error"]) for call in rows(rec)]
    assert outcomes == [("error", "KeyError"), ("cancelled", None), ("error", None), ("ok", None)]


def test_overlapping_spans_nest_only_in_their_parents(tracer):
    with pz.record(otel=True) as rec, tracer.start_as_current_span("root"):
        first, second = tracer.start_span("first"), tracer.start_span("second")
        with trace.use_span(first):
            tracer.start_span("child").end()
        tracer.start_span("sibling").end()
        time.sleep(0.002)
        first.set_attribute("late", 1)
        first.end()
        second.end()
        second.end()
    paths = ["root", "root/first", "root/second", "root/first/child", "root/sibling"]
    assert outline(rec) == paths
    first, second = row(rec, "first"), row(rec, "second")
    assert first["start_ns"] + 2 * MS <= end_of(first) <= end_of(second)
    assert first["tag.late"] == 1
    assert not warnings_of(rec)


def test_a_span_that_stops_being_current_before_it_ends_has_no_more_children(tracer):
    with pz.record(otel=True) as rec:
        with tracer.start_as_current_span("sent", end_on_exit=False) as span:
            pass
        tracer.start_span("meanwhile").end()
        with span:
            time.sleep(0.002)
    assert outline(rec) == ["sent", "meanwhile"]
    assert row(rec, "sent")["duration_ns"] >= 2 * MS
    assert row(rec, "sent")["status"] == "ok"


def test_a_span_may_end_on_another_thread_or_task(tracer):
    async def end_soon(span):
        await asyncio.sleep(0.003)
        span.end()

    async def main():
        await asyncio.create_task(end_soon(tracer.start_span("by task")))
        tracer.start_span("after").end()

    with pz.record(otel=True) as rec:
        for name in ("by thread", "set aside"):
            span = tracer.start_span(name)
            if name == "set aside":
                tracer.start_span("meanwhile").end()
                span.set_attribute("late", 1)
            thread = threading.Timer(0.003, span.end)
            thread.start()
            thread.join()
        asyncio.run(main())
    assert outline(rec) == ["by thread", "set aside", "meanwhile", "by task", "after"]
    for name, later in (("by thread", "set aside"), ("set aside", "by task"), ("by task", "after")):
        call = row(rec, name)
        assert call["start_ns"] + 2 * MS <= end_of(call) <= row(rec, later)["start_ns"] + MS
        assert call["status"] == "ok"
    assert row(rec, "set aside")["tag.late"] == 1
    assert not warnings_of(rec)


@pytest.mark.parametrize(
    ("kind", "attributes", "zone", "tags"),
    [
        ("CLIENT", {"db.system.name": "mysql", "db.query.text": 'DO "a"'}, "query", ["DO ?"]),
        ("CLIENT", {"db.system": "redis", "db.statement": "GET user:7"}, "redis", ["GET ?"]),
        (
            "CLIENT",
            {"db.system": "mongodb", "db.statement": "find {1}", "db.mongodb.collection": "items"},
            "query",
            ["find items"],
        ),
        (
            "CLIENT",
            {"http.request.method": "PUT", "server.address": "db", "server.port": 80},
            "http",
            ["PUT", "db:80"],
        ),
        ("CLIENT", {"http.method": "GET", "http.url": "http://a:b/c@d/"}, "http", ["GET"]),
        ("CLIENT", {"rpc.system": "grpc"}, "rpc", ["name"]),
        ("CLIENT", {}, "name", []),
        ("PRODUCER", {}, "publish", ["name"]),
    ],
)
def test_a_span_s_kind_and_attributes_choose_its_zone(tracer, kind, attributes, zone, tags):
    with pz.record(otel=True) as rec:
        tracer.start_span("name", kind=SpanKind[kind], attributes=attributes).end()
    assert sorted(tags_of(row(rec, zone)).values()) == sorted(tags)


def test_a_statement_that_two_instrumentations_describe_is_one_call(provider):
    with pz.record(otel=True) as rec:
        orm, driver = (
            provider.get_tracer(f"opentelemetry.instrumentation.{library}")
            for library in ("sqlalchemy", "psycopg")
        )
        outer = orm.start_span("SELECT shop", kind=SpanKind.CLIENT)
        assert outer.is_recording()
        outer.set_attribute("db.statement", "SELECT 1")
        with driver.start_as_current_span("SELECT", kind=SpanKind.CLIENT):
            pass
        outer.end()
    assert (outline(rec), row(rec, "query")["tag.statement"]) == (["query"], "SELECT ?")


def test_a_server_span_is_a_request_and_passes_its_trace_on(tracer):
    incoming, sent = propagate.extract({"traceparent": TRACEPARENT}), {}
    attributes = {"http.method": "GET", "http.target": "/items/7"}
    with pz.record(otel=True) as rec:
        with tracer.start_as_current_span("GET /items/7", incoming, SpanKind.SERVER, attributes):
            trace.get_current_span().set_attributes({"http.route": "/i", "http.status_code": 201})
            with tracer.start_as_current_span("again", kind=SpanKind.SERVER):
                propagate.inject(sent)
        tracer.start_span("GET /nowhere", context.Context(), SpanKind.SERVER, attributes).end()
    assert outline(rec) == ["request", "request"]
    found, unmatched = rows(rec)
    assert tags_of(found) == {"route": "/i", "method": "GET", "status": 201, "id": TRACE_ID}
    assert found["tag.trace_id"] == sent["traceparent"].split("-")[1] == TRACE_ID
    assert unmatched["tag.route"] == "(unmatched)"


def test_server_spans_that_overlap_on_one_thread_are_separate_requests(tracer):
    with pz.record(otel=True) as rec:
        spans = [tracer.start_span(name, kind=SpanKind.SERVER) for name in ("a", "b")]
        for span in spans:
            span.end()
    assert outline(rec) == ["request", "request"]
    assert [call["tag.route"] for call in rows(rec)] == ["a", "b"]


def test_with_no_provider_no_trace_is_begun_and_an_incoming_one_is_unchanged():
    tracer, alone, passed_on = trace.get_tracer("shop"), {}, {}
    with pz.record(otel=True):
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        with tracer.start_as_current_span("alone"):
            propagate.inject(alone)
        incoming = propagate.extract({"traceparent": TRACEPARENT})
        with tracer.start_as_current_span("a", incoming), tracer.start_as_current_span("b"):
            propagate.inject(passed_on)
    assert (alone, passed_on) == ({}, {"traceparent": TRACEPARENT})


def test_names_are_bounded(tracer):
    with pz.record(otel=True) as rec:
        for number in range(300):
            tracer.start_span(f"item {number}").end()
    others = rows(rec, "(other spans)")
    assert [call["tag.span"] for call in others] == [f"item {n}" for n in range(256, 300)]


def test_spans_that_outlive_their_parents_do_not_keep_them():
    tracer = trace.get_tracer("shop")
    with pz.record(otel=True):
        span = tracer.start_span("link")
        first = weakref.ref(span)
        for _ in range(10):
            span, parent = tracer.start_span("link", trace.set_span_in_context(span)), span
            parent.end()
        gc.collect()
        assert first() is None
        span.end()


def test_the_sdk_exports_and_samples_as_it_would_have():
    def exported():
        exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracer = provider.get_tracer("shop")
        for flags in ("01", "00"):
            incoming = propagate.extract({"traceparent": TRACEPARENT[:-2] + flags})
            outer = tracer.start_as_current_span("outer", incoming, attributes={"password": "a"})
            with outer, tracer.start_as_current_span("inner") as inner:
                assert inner.is_recording() == (flags == "01")
        spans = exporter.get_finished_spans()
        assert spans[0].parent == spans[1].context
        return [(span.name, dict(span.attributes), span.status.status_code) for span in spans]

    with pz.record(otel=True) as rec:
        joined = exported()
    assert joined == exported()
    assert outline(rec) == ["outer", "outer/inner"] * 2
    assert [call["tag.trace_id"] for call in rows(rec, "outer")] == [TRACE_ID] * 2


def test_a_disabled_sdk_still_gives_zones(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    early = TracerProvider(shutdown_on_exit=False).get_tracer("shop")
    with pz.record(otel=True) as rec, early.start_as_current_span("early"):
        TracerProvider(shutdown_on_exit=False).get_tracer("shop").start_span("late").end()
    assert outline(rec) == ["early", "early/late"]


def test_the_program_may_set_its_provider_after_its_first_spans():
    rec = recorded(
        """
        assert not any(name.startswith("opentelemetry") for name in sys.modules)
        from opentelemetry import trace
        tracer = trace.get_tracer("shop")
        @tracer.start_as_current_span("work", record_exception=False)
        def work():
            pass
        work()
        from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
        provider, ended = TracerProvider(), []
        class Keeper(SpanProcessor):
            on_end = ended.append
        provider.add_span_processor(Keeper())
        trace.set_tracer_provider(provider)
        assert trace.get_tracer_provider() is provider
        work()
        if os.fork() == 0:
            work()
            os._exit(0)
        os.wait()
        assert [span.name for span in ended] == ["work"]
        """,
        env=OTEL,
    )
    assert outline(rec) == ["work"] * 3


def test_nothing_stays_changed_after_the_recording():
    methods = trace.ProxyTracer.start_span, TracerProvider.get_tracer
    with pz.record(otel=True):
        assert trace.ProxyTracer.start_span is not methods[0]
    assert (trace.ProxyTracer.start_span, TracerProvider.get_tracer) == methods


# ---- Instrumentations ----


def test_a_failing_instrumentation_is_named_and_the_program_goes_on(monkeypatch):
    monkeypatch.delenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS")
    metadata = Path("opentelemetry_instrumentation_shelf-1.dist-info")
    metadata.mkdir()
    entry_points = "[opentelemetry_instrumentor]\nshelf = broken:A\nunused = unused:B\n"
    (metadata / "entry_points.txt").write_text(entry_points)
    Path("shelf.py").touch()
    Path("unused.py").write_text("os._exit(1)")
    Path("broken.py").write_text("raise RuntimeError('too old')")
    rec = recorded("import shelf\nwith pz.zone('on'): pass", env=OTEL | {"PYTHONPATH": "."})
    assert outline(rec) == ["on"]
    assert any("calls of shelf" in text and "too old" in text for text in warnings_of(rec))


def test_a_missing_instrumentation_is_named_with_the_fix(monkeypatch):
    monkeypatch.delenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS")
    # This Python sees perfzone and a driver, and no other package.
    Path("perfzone").symlink_to(Path(pz.__file__).parent)
    Path("asyncpg.py").touch()
    environment = OTEL | {"PERFZONE_OUTPUT": "rec", "PYTHONPATH": ""}
    run([sys.executable, "-S", "-c", "import perfzone, asyncpg"], env=environment)
    warnings = " ".join(warnings_of(pz.load("rec")))
    assert "does not record the calls of asyncpg" in warnings
    assert "--otel recorded nothing: OpenTelemetry's instrumentations are not installed" in warnings
    assert "pip install 'perfzone[otel]'" in warnings


def test_the_option_says_when_it_has_hooked_nothing():
    result = perfzone("run", "--otel", "-o", "rec", "--", sys.executable, "-c", "pass")
    assert "--otel recorded nothing" in result.stdout + result.stderr


def test_a_span_that_cannot_be_read_does_not_stop_the_program(tracer, capfd):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    with pz.record(otel=True) as recording:
        tracer.start_span(Unprintable()).end()
        tracer.start_span("next").end()
    assert outline(recording)[-1] == "next"
    assert "reading one raised RuntimeError" in capfd.readouterr().err


def test_a_span_can_be_copied_as_a_no_op_one_can():
    with pz.record(otel=True) as recording:
        span = trace.ProxyTracerProvider().get_tracer("shop").start_span("work")
        copy.deepcopy(span).end()
        assert span.is_recording()
        span.end()
    assert outline(recording) == ["work"]
