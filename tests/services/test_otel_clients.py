"""--otel with real drivers, clients and servers, in programs that know nothing of it."""

import json
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
import servers
from helpers import MS, needs, outline, row, rows, run, warnings_of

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
    assert not result.stderr
    return result.stdout


def recording():
    rec = pz.load("rec")
    assert not warnings_of(rec)
    return rec


def tags(rec, zone, *keys):
    return [tuple(call.get(f"tag.{key}") for key in keys) for call in rows(rec, zone)]


def statements(rec, zone="query"):
    return [statement for (statement,) in tags(rec, zone, "statement")]


def holds_secret():
    return any(SECRET.encode() in file.read_bytes() for file in Path("rec").rglob("*.*"))


@pytest.fixture
def database(postgres_port):
    return f"postgresql://postgres@127.0.0.1:{postgres_port}/postgres"


@needs_otel
@pytest.mark.parametrize("conventions", ["", "database,http"])
def test_each_statement_of_each_postgresql_driver_is_one_call(database, conventions):
    unedited(
        """
        import asyncio, asyncpg, psycopg, psycopg2.sql, psycopg_pool, sqlalchemy
        def sql(name):
            return f"SELECT pg_sleep(0.002), '{SECRET}' AS {name}"
        with psycopg.connect(URL) as connection:
            connection.execute(sql("psycopg"))
            try:
                connection.execute("SELECT nothing")
            except psycopg.Error:
                pass
        psycopg.connect(URL).execute("/* a health check */")
        psycopg2.connect(URL).cursor().execute(sql("psycopg2"))
        from psycopg2.extras import RealDictConnection, RealDictCursor
        for name, cursor in {
            "dict_connection": psycopg2.connect(URL, RealDictConnection).cursor(),
            "dict_cursor": psycopg2.connect(URL).cursor(cursor_factory=RealDictCursor),
        }.items():
            cursor.execute(psycopg2.sql.SQL(sql(name)))
            assert cursor.fetchone()[name] == SECRET
        with psycopg_pool.ConnectionPool(URL, min_size=1) as pool, pool.connection() as connection:
            connection.execute(sql("pool"))
        with sqlalchemy.create_engine(URL.replace(":", "+psycopg:", 1)).connect() as connection:
            connection.execute(sqlalchemy.text(sql("sqlalchemy")))
        async def main():
            async with psycopg_pool.AsyncConnectionPool(URL, min_size=1, open=False) as pool:
                async with pool.connection() as connection:
                    await connection.execute(sql("async_pool"))
            connection = await asyncpg.connect(URL)
            await connection.fetch(query=sql("asyncpg"))
            await connection.close()
        asyncio.run(main())
        """,
        env=OTEL | {"OTEL_SEMCONV_STABILITY_OPT_IN": conventions},
        URL=database,
        SECRET=SECRET,
    )
    rec = recording()
    sleeps = [call for call in rows(rec, "query") if "pg_sleep" in call["tag.statement"]]
    drivers = ["psycopg", "psycopg2", "dict_connection", "dict_cursor", "pool", "sqlalchemy"]
    drivers += ["async_pool", "asyncpg"]
    expected = [f"SELECT pg_sleep(?), ? AS {driver}" for driver in drivers]
    assert [call["tag.statement"] for call in sleeps] == expected
    assert all(call["duration_ns"] >= 2 * MS and call["depth"] == 0 for call in sleeps)
    (failed,) = [call for call in rows(rec, "query") if call["tag.statement"] == "SELECT nothing"]
    assert (failed["status"], failed["error"]) == ("error", "UndefinedColumn")
    assert not holds_secret()


@needs_otel
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pool"])
def test_django_s_own_connections_are_covered(postgres_port, driver):
    printed = unedited(
        """
        import sys
        if DRIVER == "psycopg2":
            sys.modules["psycopg"] = None
        import django
        from django.conf import settings
        options = {"pool": True} if DRIVER == "pool" else {}
        engine = "django.db.backends.postgresql"
        address = {"NAME": "postgres", "USER": "postgres", "HOST": "127.0.0.1", "PORT": PORT}
        settings.configure(DATABASES={"default": {"ENGINE": engine, "OPTIONS": options, **address}})
        django.setup()
        from django.db import connection
        with connection.cursor() as cursor:
            cursor.execute("SELECT %s AS mine", [SECRET])
        print(connection.Database.__name__)
        connection.close()
        connection.close_pool()
        """,
        DRIVER=driver,
        PORT=postgres_port,
        SECRET=SECRET,
    )
    assert printed.strip() == driver.replace("pool", "psycopg")
    assert statements(recording()).count("SELECT ? AS mine") == 1
    assert not holds_secret()


@needs_otel
def test_sqlite_keeps_real_connections_and_is_not_instrumented_before_gevent_has_patched():
    unedited(
        """
        import sys
        from sqlite3 import Cursor, connect, dbapi2
        assert not {"ssl", "socket", "opentelemetry"} & set(sys.modules)
        from gevent import monkey
        monkey.patch_all()
        first, second = dbapi2.connect(":memory:"), connect(":memory:")
        first.execute("CREATE TABLE t (a)")
        first.cursor().executemany("INSERT INTO t VALUES (?)", [[1], [2]])
        first.execute("/* nothing */")
        first.commit()
        first.backup(second)
        second.execute("SELECT 'copied'")
        assert Cursor(second).execute("SELECT count(*) FROM t").fetchone() == (2,)
        """
    )
    expected = ["CREATE TABLE t (a)", "INSERT INTO t VALUES (?)", "(blank)", "SELECT ?"]
    assert statements(recording()) == expected


@needs_otel
def test_redis_commands_lose_their_keys_and_arguments(redis_port):
    unedited(
        """
        import asyncio, redis, redis.asyncio
        client = redis.Redis("127.0.0.1", PORT)
        client.set(f"session:{SECRET}", SECRET)
        client.pipeline().get("a").get("b").incr("c").execute()
        async def main():
            async with redis.asyncio.Redis(host="127.0.0.1", port=PORT) as client:
                await client.mget("a", "b", "c")
        asyncio.run(main())
        """,
        PORT=redis_port,
        SECRET=SECRET,
    )
    assert statements(recording(), "redis") == ["SET ?", "GET ?; INCRBY ?", "MGET ?"]
    assert not holds_secret()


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
def test_grpc_calls_are_rpcs_and_requests_and_add_nothing_to_the_program_s_exports():
    program = [
        EXPORTING,
        """
        import asyncio, threading, time, grpc
        from concurrent.futures import ThreadPoolExecutor
        def echo(request, context):
            with tracer.start_as_current_span("handle"):
                time.sleep(0.002)
            return request
        def fail(request, context):
            context.abort(grpc.StatusCode.INTERNAL, "no")
        methods = {"Echo": echo, "Fail": fail}
        handlers = {name: grpc.unary_unary_rpc_method_handler(methods[name]) for name in methods}
        handlers["Watch"] = grpc.unary_stream_rpc_method_handler(lambda *_: iter([b"a"]))
        shop = grpc.method_handlers_generic_handler("Shop", handlers)
        server = grpc.server(ThreadPoolExecutor(1), [shop])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        with grpc.insecure_channel(address) as channel:
            call = channel.unary_unary("/Shop/Echo")
            call(b"", metadata=[("traceparent", TRACEPARENT)])
            futures = [call.future(b"") for _ in range(2)]
            for future in futures:
                is_done = threading.Event()
                future.add_done_callback(lambda _: is_done.set())
                is_done.wait()
            try:
                channel.unary_unary("/Shop/Fail")(b"")
            except grpc.RpcError:
                pass
        async def main():
            async with grpc.aio.insecure_channel(address) as channel:
                await channel.unary_unary("/Shop/Echo")(b"")
        asyncio.run(main())
        with grpc.insecure_channel(address) as channel:
            stream = channel.unary_stream("/Shop/Watch")(b"")
            assert (list(stream), stream.code()) == ([b"a"], grpc.StatusCode.OK)
        server.stop(None).wait()
        print(json.dumps(exported()))
        """,
    ]
    printed = unedited(*program, env=OTEL | {"GRPC_VERBOSITY": "NONE"}, TRACEPARENT=TRACEPARENT)
    assert json.loads(printed) == [["app", "handle", None, []]] * 4
    rec = recording()
    methods = ["/Shop/Echo"] * 3 + ["/Shop/Fail", "/Shop/Echo"]
    for zone, key in (("rpc", "upstream_method"), ("request", "route")):
        calls = rows(rec, zone)[: len(methods)]
        assert [call[f"tag.{key}"] for call in calls] == methods
        assert [call["status"] for call in calls] == ["ok"] * 3 + ["error", "ok"]
        assert all(call["depth"] == 0 for call in calls)
        assert all(call["duration_ns"] >= 2 * MS for call in calls if call["status"] == "ok")
    assert tags(rec, "request", "id", "trace_id")[:2] == [(TRACE_ID, TRACE_ID), (None, None)]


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


@needs_otel
def test_a_program_that_instruments_celery_after_its_first_task_exports_the_rest():
    printed = unedited(
        EXPORTING,
        """
        from opentelemetry.instrumentation.celery import CeleryInstrumentor
        import celery
        @celery.Celery("jobs", broker="memory://").task(name="work")
        def work():
            pass
        work.apply()
        CeleryInstrumentor().instrument()
        work.apply()
        print(*(name for _, name, _, _ in exported()))
        """,
    )
    assert printed.split() == ["run/work"]
    assert tags(recording(), "task", "task") == [("work",)] * 2


CELERY_APP = """
import sqlite3, time
from celery import Celery
app = Celery("jobs", broker=URL, backend=URL)
app.conf.task_default_queue = QUEUE
@app.task
def work():
    sqlite3.connect(":memory:").execute("SELECT 1")
    time.sleep(0.01)
@app.task
def fail():
    raise KeyError
@app.task(bind=True)
def again(self):
    if not self.request.retries:
        raise self.retry(countdown=0)
"""

PUBLISHER = """
import json, time
import perfzone as pz
from jobs import again, fail, work
before_ns = time.time_ns()
results = {}
def view(environ, start_response):
    results["early"] = work.delay()
    start_response("200 OK", [])
    return []
list(pz.WSGIMiddleware(view)({"HTTP_TRACEPARENT": TRACEPARENT}, lambda *_: None))
results["due"] = work.apply_async(countdown=0.5)
results |= {"fail": fail.delay(), "again": again.delay()}
print(json.dumps([before_ns, time.time_ns(), {name: each.id for name, each in results.items()}]))
"""


@needs_otel
def test_a_celery_task_that_is_stopped_is_an_error():
    source = """if True:
        import contextlib, sys
        from celery import Celery
        app = Celery("jobs")
        @app.task
        def work(is_stopped):
            if is_stopped:
                sys.exit()  # A worker's handler of SIGTERM does this.
        for is_stopped in (False, True, False):
            with contextlib.suppress(SystemExit):
                work.apply([is_stopped])
    """
    unedited(source, env=OTEL)
    outcomes = [(task["status"], task["error"]) for task in rows(pz.load("rec"), "task")]
    assert outcomes == [("ok", None), ("error", "SystemExit"), ("ok", None)]


@needs_otel
@pytest.mark.parametrize("pool", ["prefork", "solo", "threads", "gevent"])
def test_celery_s_tasks_have_their_names_ids_and_waits(redis_port, pool):
    import redis

    constants = f"URL = 'redis://127.0.0.1:{redis_port}'\nQUEUE = {pool!r}\n"
    Path("jobs.py").write_text(constants + CELERY_APP)
    unrecorded_id = unedited("import jobs\nprint(jobs.work.delay().id)", env={}).strip()
    printed = unedited(PUBLISHER, env=OTEL | {"PERFZONE_OUTPUT": "sent"}, TRACEPARENT=TRACEPARENT)
    before_ns, sent_ns, ids = json.loads(printed)

    all_ids = [unrecorded_id, *ids.values()]

    def have_finished():
        # The results show only that there is a recording, as a retry's may be stored out of order.
        if not all(store.mget([f"celery-task-meta-{each}" for each in all_ids])):
            return False
        ended = [task for task in rows(pz.load("rec"), "task") if task["duration_ns"]]
        return len(ended) > len(all_ids)

    command = [sys.executable, "-m", "celery", "-q", "-A", "jobs", "worker", "-P", pool]
    # The instrumentation confuses two attempts of a task that overlap in one process.
    command += ["-c", "2" if pool == "prefork" else "1"]
    command += ["--without-mingle", "--without-gossip", "--logfile", "worker.log"]
    stop_signal = signal.SIGTERM if pool == "prefork" else signal.SIGKILL
    started_ns = time.time_ns()
    with (
        redis.Redis("127.0.0.1", redis_port) as store,
        servers.running(command, stop_signal, env={**os.environ, **OTEL}) as worker,
    ):
        servers.wait_until(have_finished, worker)
    ended_ns = time.time_ns()

    published = tags(pz.load("sent"), "publish", "published", "published_id")
    assert published[0] == ("jobs.work", ids["early"])
    rec = pz.load("rec")
    tasks = rows(rec, "task")
    assert sorted(task["tag.id"] for task in tasks) == sorted([*all_ids, ids["again"]])
    by_id = {task["tag.id"]: task for task in tasks}
    early, due, failed = (by_id[ids[name]] for name in ("early", "due", "fail"))
    assert (early["tag.task"], early["status"], early["depth"]) == ("jobs.work", "ok", 0)
    assert (early["tag.trace_id"], due["tag.trace_id"]) == (TRACE_ID, None)
    assert early["duration_ns"] >= 10 * MS
    assert started_ns - sent_ns <= early["tag.queue_wait_ns"] <= ended_ns - before_ns
    assert 0 <= due["tag.queue_wait_ns"] <= ended_ns - before_ns - 500 * MS
    assert by_id[ids["again"]]["tag.queue_wait_ns"] <= ended_ns - started_ns
    assert by_id[unrecorded_id]["tag.queue_wait_ns"] is None
    assert (failed["status"], failed["error"]) == ("error", "KeyError")
    assert outline(rec).count("task/query") == 3
