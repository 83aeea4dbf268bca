"""The standard library's threaded server, with 20 requests always in flight, for blame_server.py.

    perfzone run blame_server_program.py SCENE SEED

Every request takes a lock for a moment, and then sleeps as if for a database. In the scene `sleep`,
a few sleep much longer, and wake at the same instant as requests of another zone that wait too.
One of those holds a lock that nobody wants. In the other scenes, a few requests hold the lock that
all need. The program prints the lines that are marked below, as JSON.
"""

import contextlib
import hashlib
import http.client
import http.server
import json
import os
import random
import sys
import threading
import time
from pathlib import Path

import perfzone as pz

CLIENTS, REQUESTS_EACH, SLOW_RATE, REFRESHES = 20, 70, 0.03, 4

scene, seed = sys.argv[1], int(sys.argv[2])
chance = random.Random(f"{scene} {seed}")
usual_s = chance.uniform(0.012, 0.022)
extra_s = usual_s * chance.uniform(3, 6)
holder_zone = chance.choice([None, "request", "refresh"])
holder_computes = chance.random() < 0.5
cache_lock = threading.RLock() if "rlock" in scene else threading.Lock()
unwanted_lock, never_set = threading.Lock(), threading.Event()


def until_tick() -> float:
    """The time to the next tick but one of a clock that all the long waits share."""
    return 2 * extra_s - time.monotonic() % extra_s


def rebuild_cache() -> None:
    if holder_computes:
        block, deadline_s = bytes(4_000_000), time.monotonic() + extra_s
        while time.monotonic() < deadline_s:
            hashlib.sha256(block)  # holds
    else:
        time.sleep(extra_s)  # holds


def holding_the_lock(action) -> None:
    if scene.startswith("with"):
        with cache_lock:  # locks
            action()
    else:
        cache_lock.acquire()  # locks
        try:
            action()
        finally:
            cache_lock.release()


class Handler(http.server.BaseHTTPRequestHandler):
    # With the first, each request has a thread of its own. With the second, each client has.
    protocol_version = chance.choice(["HTTP/1.0", "HTTP/1.1"])
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        zone = {"/refresh": holder_zone, "/watch": "watch", "/report": "report"}.get(
            self.path, "request"
        )
        with pz.zone(zone) if zone else contextlib.nullcontext():
            self.serve()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def serve(self) -> None:
        if self.path == "/refresh":
            holding_the_lock(rebuild_cache)
        elif self.path == "/watch":
            never_set.wait(until_tick())
        elif self.path == "/report":
            with unwanted_lock:
                time.sleep(until_tick())
        else:
            holding_the_lock(time.monotonic)
            json.dumps(list(range(200)))
            time.sleep(usual_s * random.uniform(0.8, 1.2))
            if self.path == "/slow":
                time.sleep(until_tick())  # sleeps

    def log_message(self, *_: object) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 5 * CLIENTS


def plan_requests() -> list[list[str]]:
    """The paths that each client asks for, in order."""
    plans = [["/"] * REQUESTS_EACH for _ in range(CLIENTS)]
    if scene == "sleep":
        for plan in plans:
            for index in chance.sample(range(REQUESTS_EACH), round(SLOW_RATE * REQUESTS_EACH)):
                plan[index] = "/slow"
        ticks = round(REQUESTS_EACH * usual_s / extra_s / 2) + 2
        plans[:2] = ["/watch"] * ticks, ["/report"] * ticks
    else:
        for index in chance.sample(range(5, REQUESTS_EACH - 5, 5), REFRESHES):
            plans[0][index] = "/refresh"
    return plans


def ask(port: int, paths: list[str], answered: list[str]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    for path in paths:
        connection.request("GET", path)
        connection.getresponse().read()
        answered.append(path)


def run_clients(port: int) -> bool:
    plans, answered = plan_requests(), []
    clients = [threading.Thread(target=ask, args=(port, plan, answered)) for plan in plans]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    return len(answered) == sum(map(len, plans))


def main() -> None:
    server = Server(("127.0.0.1", 0), Handler)
    if not (clients := os.fork()):
        os._exit(0 if run_clients(server.server_port) else 1)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    if os.waitpid(clients, 0)[1]:
        sys.exit("a request failed")
    source = list(enumerate(Path(__file__).read_text().splitlines(), 1))
    marked = {
        word: [number for number, text in source if text.endswith(f"# {word}")]
        for word in ("sleeps", "locks", "holds")
    }
    print(json.dumps(marked))


if __name__ == "__main__":
    main()
