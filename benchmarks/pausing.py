"""What zones and requests cost while their recording is paused, beside recorded ones.

Each figure is the thread's CPU time in the quickest of many batches, less that of the same loop
with no zone or no recording. request_share.py has the requests of real servers.
"""

import asyncio
import collections
import ctypes
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import fastapi
import flask
from measuring import LINK, judge, scratch

import perfzone as pz
from perfzone.session import control, lifecycle
from perfzone.session.options import Options

ROUNDS, BATCHES, CALLS = 4, 50, 10_000
REQUEST_ROUNDS, REQUESTS = 10, 20
WAYS = ("recorded", "switched off", "paused")

Zones = Callable[[bool], None]

C_SOURCE = f"""
#include <perfzone.h>
__attribute__((visibility("default"))) void zones(int is_marked)
{{
    for (volatile int call = 0; call < {CALLS}; call++)
        if (is_marked) {{
            PZ_ZONE("empty");
        }}
}}
"""


def python_zones(is_marked: bool) -> None:
    if not is_marked:
        for _ in range(CALLS):
            pass
        return
    for _ in range(CALLS):
        with pz.zone("empty"):
            pass


def build_c_zones(directory: Path) -> Zones:
    source, library = directory / "zones.c", directory / "zones.so"
    source.write_text(C_SOURCE)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, *LINK, "-o", library], check=True)
    return ctypes.CDLL(str(library)).zones


def quickest_ns(batch: Callable[..., None], *arguments: object) -> int:
    times_ns = []
    for _ in range(BATCHES):
        start_ns = time.thread_time_ns()
        batch(*arguments)
        times_ns.append(time.thread_time_ns() - start_ns)
    return min(times_ns)


def measure_zones() -> list[tuple[str, float, float]]:
    with scratch() as directory, pz.record(directory / "rec") as recording:
        languages = {"Python": python_zones, "C": build_c_zones(directory)}
        found = collections.defaultdict(list)
        for way in WAYS * ROUNDS:
            pz.set_enabled(way != "switched off")
            control.switch(recording.path, pauses=way == "paused", interval_ns=control.INTERVAL_NS)
            for language, zones in languages.items():
                added_ns = quickest_ns(zones, True) - quickest_ns(zones, False)
                found[language, way].append(added_ns / CALLS)
        if recording.report().as_dict()["calls"] < len(languages) * ROUNDS * BATCHES * CALLS:
            sys.exit("the calls were not all recorded")

    checks = []
    for language in languages:
        ns = {way: min(found[language, way]) for way in WAYS}
        print(f"{language}: " + "; ".join(f"{way} {ns[way]:.1f} ns" for way in WAYS))
        label = f"a paused zone of {language}, times a recorded one"
        checks.append((label, ns["paused"] / ns["recorded"], 1))
    return checks


def flask_requests() -> Callable[[], None]:
    application = flask.Flask("benchmark")
    application.get("/items/<id>")(lambda id: id)
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/items/7", "wsgi.url_scheme": "http"}

    def ask() -> None:
        for _ in range(REQUESTS):
            body = application(environ | {"HTTP_HOST": "localhost"}, lambda *response: None)
            list(body)
            body.close()

    return ask


def fastapi_requests() -> Callable[[], None]:
    application, loop = fastapi.FastAPI(), asyncio.new_event_loop()
    scope = {"type": "http", "method": "GET", "path": "/items/7", "query_string": b""}

    @application.get("/items/{id}")
    async def item(id: int) -> int:
        return id

    async def ignore(*message: object) -> None:
        pass

    async def ask() -> None:
        for _ in range(REQUESTS):
            await asyncio.create_task(application(scope | {"headers": []}, ignore, ignore))

    return lambda: loop.run_until_complete(ask())


def measure_requests() -> None:
    frameworks = {"Flask": flask_requests(), "FastAPI": fastapi_requests()}
    found = collections.defaultdict(list)
    for way in ("unrecorded", "recorded", "paused") * REQUEST_ROUNDS:
        with scratch() as directory:
            if way != "unrecorded":
                options = Options.choose(output=directory, requests=True, paused=way == "paused")
                lifecycle.start(options)
            for framework, ask in frameworks.items():
                found[framework, way].append(quickest_ns(ask) / REQUESTS / 1000)
            lifecycle.stop()
    for framework in frameworks:
        plain_us = min(found[framework, "unrecorded"])
        added = (f"{way} {min(found[framework, way]) - plain_us:+.1f} µs" for way in WAYS[::2])
        print(f"A request of {framework} takes {plain_us:.0f} µs; {'; '.join(added)}")


def main() -> int:
    checks = measure_zones()
    measure_requests()
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
