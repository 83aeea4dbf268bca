"""What --requests adds to a small JSON request on a real server, as a share of its CPU time.

One worker answers batches of requests with recording off, on, and off again, in turn. Each batch
gives the median CPU time of a request, the server's own work included. The figure is the median,
over the rounds, of the difference between batches of one round; the second "off" shows the noise.
"""

import contextlib
import json
import os
import socket
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import ROOT, judge, scratch

import perfzone as pz

sys.path.insert(0, str(ROOT / "tests/support"))
import servers

TARGET = 0.02
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 60
BATCH = 300
LABELS = ("off", "on", "off again")

GUNICORN = (
    "gunicorn --log-level warning --no-control-socket -b 127.0.0.1:{port} request_share_server:wsgi"
)
UVICORN = (
    "uvicorn --log-level warning --lifespan off --loop uvloop --http httptools --port {port} "
    "request_share_server:asgi"
)
SERVERS = {"django_app": GUNICORN, "flask_app": GUNICORN, "fastapi_app": UVICORN}
REQUEST = (
    "GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: benchmark\r\nAccept: */*\r\n"
    "X-Request-ID: 0f8fad5bd9cb469fa16570867728950e\r\n\r\n"
)


class Client:
    """It keeps its connection open if the server does."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.connection: socket.socket | None = None

    def get(self, path: str) -> bytes:
        self.connection = self.connection or socket.create_connection(("127.0.0.1", self.port))
        self.connection.sendall(REQUEST.format(path=path).encode())
        response = b""
        while b"}" not in response:
            if not (received := self.connection.recv(4096)):
                sys.exit(f"the server failed: {response!r}")
            response += received
        head, _, body = response.partition(b"\r\n\r\n")
        if b"Connection: close" in head:
            self.connection.close()
            self.connection = None
        return body


@contextlib.contextmanager
def serving(application: str, recordings: Path) -> Iterator[Client]:
    port = servers.free_port()
    command = [sys.executable, "-m", *SERVERS[application].format(port=port).split()]
    variables = {
        "APPLICATION": application,
        "RECORDINGS": str(recordings),
        "PYTHONPATH": f"{ROOT}/benchmarks:{ROOT}/tests/services/apps",
    }
    with servers.running(command, env=os.environ | variables) as process:
        servers.wait_until(lambda: servers.is_listening(port), process)
        yield Client(port)


def time_batch(client: Client, is_recorded: bool) -> int:
    client.get("/on" if is_recorded else "/off")
    for _ in range(BATCH):
        client.get("/items/7")
    return json.loads(client.get("/off"))["ns"]


def measure(application: str) -> tuple[str, float, float]:
    rounds = []
    with scratch() as recordings, serving(application, recordings) as client:
        for turn in range(ROUNDS):
            order = (*LABELS, *LABELS)[turn % 3 : turn % 3 + 3]
            rounds.append({label: time_batch(client, label == "on") for label in order})
        routes = pz.load(max(recordings.iterdir())).calls("request")["tag.route"].to_pylist()
        if sum(route.startswith("/items/") for route in routes) != BATCH:
            sys.exit(f"{application}: the requests were not all recorded")

    def added_by(label: str) -> float:
        return statistics.median(each[label] / each["off"] - 1 for each in rounds)

    request_us = statistics.median(each["off"] for each in rounds) / 1000
    changes = [f"{label} {added_by(label) * request_us:+.1f} µs" for label in LABELS[1:]]
    print(f"{application}: {request_us:.0f} µs a request; {'; '.join(changes)}")
    return f"share of a request of {application}", added_by("on"), TARGET


if __name__ == "__main__":
    sys.exit(judge(*map(measure, SERVERS)))
