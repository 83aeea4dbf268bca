"""What --requests adds to a small JSON request on a real server, as a share of its CPU time.

One worker answers batches of requests in each way of running, in turn. A figure is the median, over
the rounds, of the difference from the round's unrecorded batch. A second such batch shows the
noise, and one that is recorded without --requests shows what any recording costs. The last has
--requests, but is paused.

The target is for a worker that is kept busy, since that is where the cost limits a service. One
that sleeps between requests pays more, as each wakes it with cold caches and a switch to record.
"""

import collections
import contextlib
import itertools
import json
import os
import socket
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import ROOT, judge, scratch
from profiling import can_profile, profiling_process

import perfzone as pz

sys.path.insert(0, str(ROOT / "tests/support"))
import servers

TARGET = 0.02
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 50
BUSY = 16  # requests in flight
WINDOW = 2 * BUSY  # A server reads several requests at a time, so they are timed in windows.
WARM_UP = 3 * WINDOW
BATCH = WARM_UP + 5 * WINDOW + 1
PROFILED_REQUESTS = 10_000
WAYS = {
    "unrecorded": "/unrecorded",
    "--requests": "/requests",
    "unrecorded again": "/unrecorded",
    "recorded without it": "/recorded",
    "--requests, paused": "/paused",
}

GUNICORN = (
    "gunicorn --log-level warning --no-control-socket -b 127.0.0.1:{port} request_share_server:wsgi"
)
UVICORN = (
    "uvicorn --log-level warning --lifespan off --loop uvloop --http httptools --port {port} "
    "--timeout-keep-alive 600 request_share_server:asgi"
)
SERVERS = {"django_app": GUNICORN, "flask_app": GUNICORN, "fastapi_app": UVICORN}
REQUEST = (
    "GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: benchmark\r\nAccept: */*\r\n"
    "X-Request-ID: 0f8fad5bd9cb469fa16570867728950e\r\n\r\n"
)


class Client:
    """It uses a connection again if the server keeps it open."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.idle: list[socket.socket] = []

    def send(self, path: str) -> socket.socket:
        if self.idle:
            connection = self.idle.pop()
        else:
            connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(REQUEST.format(path=path).encode())
        return connection

    def receive(self, connection: socket.socket) -> bytes:
        response = b""
        while b"}" not in response:
            if not (received := connection.recv(65536)):
                sys.exit(f"the server failed: {response!r}")
            response += received
        head, _, body = response.partition(b"\r\n\r\n")
        if b"Connection: close" in head:
            connection.close()
        else:
            self.idle.append(connection)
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


def send_requests(client: Client, count: int, in_flight: int) -> None:
    waiting: collections.deque[socket.socket] = collections.deque()
    for _ in range(count):
        if len(waiting) == in_flight:
            client.receive(waiting.popleft())
        waiting.append(client.send("/items/7"))
    for connection in waiting:
        client.receive(connection)


def time_batch(client: Client, switch: str, in_flight: int) -> float:
    """The median CPU time of a request in nanoseconds, with the server's own work."""
    client.receive(client.send(switch))
    send_requests(client, BATCH, in_flight)
    arrivals_ns = json.loads(client.receive(client.send("/unrecorded")))["arrivals_ns"]
    windows = itertools.pairwise(arrivals_ns[WARM_UP::WINDOW])
    return statistics.median(end - start for start, end in windows) / WINDOW


def measure(application: str, in_flight: int) -> float:
    """Print the figures, and return the share that --requests adds."""
    rounds = []
    ways = collections.deque(WAYS)
    with scratch() as recordings, serving(application, recordings) as client:
        for _ in range(ROUNDS):
            rounds.append({way: time_batch(client, WAYS[way], in_flight) for way in ways})
            ways.rotate()
        calls = pz.load(max(recordings.glob("requests-*"))).calls("request")
        if sum(route.startswith("/items/") for route in calls["tag.route"].to_pylist()) != BATCH:
            sys.exit(f"{application}: the requests were not all recorded")

    shares = {
        way: statistics.median(each[way] / each["unrecorded"] - 1 for each in rounds)
        for way in list(WAYS)[1:]
    }
    request_us = statistics.median(each["unrecorded"] for each in rounds) / 1000
    changes = "; ".join(f"{way} {share:+.1%}" for way, share in shares.items())
    print(f"{application}, {in_flight} in flight: {request_us:.0f} µs a request; {changes}")
    return shares["--requests"]


def profile(application: str) -> None:
    """The difference between the two profiles is what --requests adds."""
    with scratch() as recordings, serving(application, recordings) as client:
        pid = json.loads(client.receive(client.send("/unrecorded")))["pid"]
        for way in "unrecorded", "--requests":
            time_batch(client, WAYS[way], BUSY)
            client.receive(client.send(WAYS[way]))
            with profiling_process(f"{application}, {way}", pid):
                send_requests(client, PROFILED_REQUESTS, BUSY)


def main() -> int:
    checks = []
    for application in SERVERS:
        measure(application, 1)
        share = measure(application, BUSY)
        checks.append((f"share of a request of {application}", share, TARGET))
        if share > TARGET and can_profile():
            profile(application)
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
