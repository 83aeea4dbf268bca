"""Unedited services on real servers, under `perfzone run --requests`."""

import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gateways import outcome
from helpers import MS, TIMEOUT_SECONDS, needs, rows, wait_for
from web_services import APPS, serving

import perfzone as pz

PLANTED_NS = 30 * MS
OK = 200, "ok", None
FAILED = 500, "error", "KeyError"
HUNG_UP = 499, "cancelled", None

GUNICORN = "gunicorn -b 127.0.0.1:{port} "
UVICORN = "uvicorn --port {port} "


def requests_by_id():
    calls = rows(pz.load("rec"), "request")
    by_id = {call["tag.id"]: call for call in calls}
    assert len(by_id) == len(calls)
    return by_id


def wait_until_ended(id):
    wait_for(lambda: requests_by_id().get(id, {}).get("duration_ns"))


def reset(client):
    """Close the socket so that the server's very next write fails."""
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def check_service(command, more_cases, **options):
    # Each path has its route, its outcome and the least time that it can take.
    cases = {
        "/slow": ("/slow", OK, PLANTED_NS),
        "/stream": ("/stream", OK, PLANTED_NS),
        "/file": ("/file", OK, 0),
        "/boom": ("/boom", FAILED, 0),
        "/broken": ("/broken", FAILED, 0),
        "/secret": ("(unmatched)", (404, "ok", None), 0),
    } | more_cases
    paths = {f"{path}-{turn}": path for turn in range(3) for path in cases}
    with serving(command, "--requests", **options) as service, ThreadPoolExecutor(4) as pool:
        asked = pool.map(lambda id: service.ask(paths[id], x_request_id=id), paths)
        answers = dict(zip(paths, asked, strict=True))
        with service.connection("/endless", x_request_id="gone") as client:
            client.recv(1)
            reset(client)
        wait_until_ended("gone")

    calls = requests_by_id()
    assert outcome(calls.pop("gone")) == HUNG_UP
    assert calls.keys() == paths.keys()
    for id, call in calls.items():
        route, end, least_ns = cases[paths[id]]
        assert (call["tag.route"], call["tag.method"], outcome(call)) == (route, "GET", end)
        assert least_ns <= call["duration_ns"]
        # A server may send an error page, or close the socket, before the application has returned.
        assert call["duration_ns"] <= answers[id].span_ns or end == FAILED
    assert answers["/file-0"].body == (APPS / "bodies.py").read_bytes()
    assert "GET /stream" in service.output.partition("route ")[2]
    assert "Recorded in rec" in service.output


@needs("gunicorn")
@needs("psycopg")
@pytest.mark.parametrize(
    ("worker", "stop_signal"),
    [
        ("sync --preload", signal.SIGINT),
        ("gthread --threads 3", signal.SIGTERM),
        ("gevent", signal.SIGTERM),
    ],
)
def test_django_on_postgresql_under_gunicorn(postgres_port, worker, stop_signal):
    cases = {
        "/items/7": ("/items/<int:id>", OK, 0),
        "/orders/3": ("/orders/<int:count>", OK, PLANTED_NS),
    }
    command = f"{GUNICORN} -w 2 -k {worker} django_app:app"
    database = {"POSTGRES_PORT": str(postgres_port)}
    check_service(command, cases, env=database, stop_signal=stop_signal)


@needs("gunicorn")
def test_flask_under_gunicorn():
    cases = {"/v2/api/users/ann": ("/v2/api/users/<name>", OK, 0)}
    check_service(f"{GUNICORN} flask_app:dispatcher", cases)


@needs("httptools")
def test_fastapi_on_uvloop_with_several_workers():
    cases = {"/admin/staff/ann": ("/admin/staff/{name}", OK, 0)}
    workers = f"--workers 2 --timeout-worker-healthcheck {TIMEOUT_SECONDS}"
    check_service(f"{UVICORN} --loop uvloop {workers} fastapi_app:app", cases)


@needs("websockets")
def test_websockets_a_silent_hang_up_and_a_connection_that_is_kept():
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    def chat(room):
        address = f"ws://127.0.0.1:{service.port}/chat/{room}"
        headers = {"X-Request-ID": room}
        return connect(address, additional_headers=headers, proxy=None, open_timeout=None)

    command = f"{UVICORN} --loop uvloop fastapi_app:app"
    with serving(command, "--requests", stop_signal=signal.SIGINT) as service:
        with chat("open") as websocket:
            websocket.send("hello")
            assert websocket.recv() == "hello"
        with pytest.raises(InvalidStatus), chat("closed"):
            pass

        with service.connection("/until/go", x_request_id="gone") as client:
            wait_for(Path("go.waiting").exists)
            # The server closes its side once it has seen that the client has.
            client.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""
        Path("go").touch()

        with socket.create_connection(("127.0.0.1", service.port)) as client:
            request = b"GET /items/7 HTTP/1.1\r\nHost: a\r\nX-Request-ID: %s\r\n\r\n"
            client.sendall(request % b"first" + request % b"second")
            for id in ("open", "gone", "second"):
                wait_until_ended(id)

    assert {id: (call["tag.route"], outcome(call)) for id, call in requests_by_id().items()} == {
        "open": ("/chat/{room}", (101, "ok", None)),
        "closed": ("/chat/{room}", (403, "ok", None)),
        "gone": ("/until/{name}", HUNG_UP),
        "first": ("/items/{id}", OK),
        "second": ("/items/{id}", OK),
    }
    assert "Recorded in rec" in service.output


@pytest.mark.extras
@pytest.mark.parametrize(
    "command",
    [
        "django_app runserver 127.0.0.1:{port}",
        "flask --app flask_app run --debug --port {port}",
        f"{UVICORN} --reload fastapi_app:app",
    ],
)
def test_development_servers_which_reload(command):
    with serving(command, "--requests", stop_signal=signal.SIGINT) as service:
        assert service.ask("/stream", x_request_id="one").status == 200
    ((id, call),) = requests_by_id().items()
    assert (id, call["tag.route"], outcome(call)) == ("one", "/stream", OK)
    assert "Recorded in rec" in service.output
