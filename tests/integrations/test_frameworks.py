"""--requests on Django, Flask and FastAPI, which are called here with no server."""

import contextlib
import os
import sys
from pathlib import Path

import pytest
from gateways import call_asgi, call_wsgi, outcome
from helpers import ROOT, outline, perfzone, python, recorded, row, rows, script, warnings_of
from web_services import APPS

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.analysis.lines.frames import nearest_own
from perfzone.recording.stacks import Frame

UNMATCHED = "(unmatched)"
FAILED = 500, "error", "KeyError"

# Each request, with its route and its outcome or plain status.
COMMON = {
    "GET /slow": ("/slow", 200),
    "GET /stream": ("/stream", 200),
    "GET /file": ("/file", 200),
    "GET /boom": ("/boom", FAILED),
    "GET /broken": ("/broken", FAILED),
    "GET /secret/path": (UNMATCHED, 404),
}
DJANGO = {
    "GET /items/7": ("/items/<int:id>", 200),
    "GET /old": ("/old", 302),
    "GET /api/v1/users/ann/": ("/api/v<int:version>/users/<slug:name>/", 200),
    "PUT /api/v1/users/ann/": ("/api/v<int:version>/users/<slug:name>/", 405),
    "GET /api/v1/articles/1999.json": ("/api/v<int:version>/articles/<year>.json", 200),
    "GET /api/v1/articles/1999.json?cached": ("/api/v<int:version>/articles/<year>.json", 200),
    "GET /secret?cached": (UNMATCHED, 200),
}
FLASK = {
    "GET /items/7": ("/items/<int:id>", 200),
    "PUT /items/7": ("/items/<int:id>", 405),
    "GET /api/users/ann": ("/api/users/<name>", 200),
    "GET /static/missing.css": ("/static/<path:filename>", 404),
    "GET /v2/api/users/ann": ("/v2/api/users/<name>", 200),
    "GET /v2/metrics/all": ("/v2/metrics/{path}", 200),
    "GET /v2/secret": (UNMATCHED, 404),
}
FASTAPI = {
    "GET /items/7": ("/items/{id}", 200),
    "GET /items/x": ("/items/{id}", 422),
    "PUT /items/7": ("/items/{id}", 405),
    "GET /api/users/ann": ("/api/users/{name}", 200),
    "PUT /api/users/ann": ("/api/users/{name}", 405),
    "GET /admin/staff/ann": ("/admin/staff/{name}", 200),
    "GET /admin/secret": (UNMATCHED, 404),
    "GET /tenants/a/books/1/pages/2": ("/tenants/{tenant}/books/{book}/pages/{number}", 200),
    "GET /static/bodies.py": ("/static/{path}", 200),
}
CLIENT = """
import contextlib, pkgutil
import gateways

application = pkgutil.resolve_name({application!r})
for request in {requests!r}:
    method, target = request.split()
    with contextlib.suppress(KeyError):
        gateways.call_{protocol}(application, target, method, x_request_id=request)
"""
SEARCH_PATH = {"PYTHONPATH": f"{APPS}{os.pathsep}{ROOT}/tests/support"}


@pytest.mark.parametrize(
    ("application", "protocol", "cases"),
    [
        ("django_app:app", "wsgi", DJANGO),
        ("django_app:asgi_app", "asgi", DJANGO),
        ("flask_app:dispatcher", "wsgi", FLASK),
        ("fastapi_app:app", "asgi", FASTAPI),
    ],
)
def test_each_request_is_there_once_with_its_route_and_outcome(application, protocol, cases):
    cases = COMMON | cases
    source = CLIENT.format(application=application, protocol=protocol, requests=list(cases))
    recording = recorded(source, env=SEARCH_PATH | {"PERFZONE_REQUESTS": "1"})
    found = [(call["tag.id"], call["tag.route"], outcome(call)) for call in rows(recording)]
    assert found == [
        (request, route, end if end == FAILED else (end, "ok", None))
        for request, (route, end) in cases.items()
    ]
    assert warnings_of(recording) == []


@pytest.fixture
def flask_app():
    import flask

    app = flask.Flask("shop")
    app.get("/items/<id>")(lambda id: id)
    return app


@pytest.mark.parametrize("requests", [False, True])
def test_the_middleware_knows_a_frameworks_routes_with_or_without_the_option(flask_app, requests):
    flask_app.wsgi_app = pz.WSGIMiddleware(flask_app.wsgi_app)
    with pz.record(requests=requests) as recording:
        call_wsgi(flask_app, "/items/7")
    assert row(recording, "request")["tag.route"] == "/items/<id>"


def test_a_view_that_calls_an_application_keeps_its_own_route(flask_app):
    flask_app.get("/outer", endpoint="outer")(lambda: call_wsgi(flask_app, "/items/7"))
    with pz.record(requests=True) as recording:
        assert call_wsgi(flask_app, "/outer") == b"7"
    assert row(recording, "request")["tag.route"] == "/outer"


@pytest.mark.filterwarnings("error::UserWarning")  # asgiref checks that send() is asynchronous.
def test_flask_mounted_in_fastapi(flask_app):
    from asgiref.wsgi import WsgiToAsgi
    from fastapi import FastAPI

    app = FastAPI()
    app.mount("/old", WsgiToAsgi(flask_app))
    with pz.record(requests=True) as recording:
        call_asgi(app, "/old/items/7")
    assert row(recording, "request")["tag.route"] == "/old/items/<id>"


def test_a_background_task_is_outside_the_call_even_behind_a_middleware():
    from fastapi import BackgroundTasks, FastAPI

    @pz.zone("email")
    async def email():
        raise KeyError

    app = FastAPI()

    @app.get("/orders")
    async def order(background: BackgroundTasks):
        background.add_task(email)

    app.add_middleware(pz.ASGIMiddleware)
    with pz.record(requests=True) as recording, contextlib.suppress(KeyError):
        call_asgi(app, "/orders")
    assert outline(recording) == ["request", "email"]
    assert outcome(row(recording, "request")) == (200, "ok", None)


@pytest.mark.skipif(PUBLIC_API_ONLY, reason="that build does not record tasks as calls")
def test_a_request_that_never_ends_has_the_route_that_a_spawned_task_found():
    source = """if True:
        import os
        import fastapi, gateways
        app = fastapi.FastAPI()
        @app.middleware("http")
        async def pass_on(request, call_next):
            return await call_next(request)
        @app.get("/items/{item}")
        async def crash(item):
            os._exit(0)
        gateways.call_asgi(app, "/items/1")
    """
    request = row(recorded(source, env=SEARCH_PATH | {"PERFZONE_REQUESTS": "1"}), "request")
    assert (request["status"], request["tag.route"]) == ("unfinished", "/items/{item}")


def test_the_hooks_last_only_as_long_as_the_recording():
    source = """
    import django.core.signals, fastapi, flask, starlette.routing
    from django.core.handlers import base, wsgi
    from starlette.applications import Starlette

    def hooked():
        classes = fastapi.routing.APIRoute, flask.Flask, wsgi.WSGIHandler, base.BaseHandler
        classes += Starlette, starlette.routing.Route, starlette.routing.Mount
        signals = django.core.signals.got_request_exception, flask.got_request_exception
        return [dict(vars(each)) for each in classes] + [len(each.receivers) for each in signals]

    before = hooked()
    with pz.record(requests=True):
        assert all(now != then for now, then in zip(hooked(), before))
    assert hooked() == before
    from django.core.handlers.asgi import ASGIHandler
    assert not hasattr(ASGIHandler.__call__, "__wrapped__")
    """
    assert python(source).stderr == ""


@pytest.mark.parametrize(
    ("source", "cause"), [("", "no process loaded Django"), ("import flask", "no request reached")]
)
def test_an_option_that_hooked_nothing_says_so_in_every_report(source, cause):
    first = perfzone("run", "-o", "rec", "--requests", script(source)).stderr
    for report in (first, perfzone("report", "rec").stdout):
        assert " ".join(report.split()).count(f"--requests recorded nothing: {cause}") == 1


def test_an_option_that_no_python_took_up_says_so():
    report = perfzone("run", "--requests", "--", sys.executable, "-S", "-c", "").stderr
    assert "no Python process took up --requests" in report


def test_a_capture_that_nothing_uses_says_so():
    report = perfzone("run", "--capture", "url", "--capture", "sql", script("")).stderr
    assert "--capture url does nothing without --requests" in report
    assert "--capture sql does nothing without --otel" in report


def test_the_option_loads_nothing_that_gevent_would_patch():
    Path("program.py").write_text("import sys; print(*sys.modules)")
    loaded = perfzone("run", "--requests", "program.py").stdout.split()
    assert "perfzone.integrations.web.serving" in loaded
    assert not {"socket", "ssl", "select", "threading", "typing"} & set(loaded)


def test_our_wrappers_are_never_the_users_line():
    own = Frame("/srv/shop.py", 3, "main")
    ours = Frame("/srv/vendor/perfzone/integrations/web/routes.py", 50, "handle")
    assert nearest_own((own, ours)) == own
