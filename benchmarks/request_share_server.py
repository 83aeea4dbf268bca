"""The servers of request_share.py load this. It notes the CPU time at which each request comes.

A request for /on starts a recording with requests=True, and one for /off stops it. Either is
answered with the median CPU time from one request to the next, since the last such switch.
"""

import contextlib
import importlib
import itertools
import os
import statistics
import time

import perfzone as pz

WARM_UP_REQUESTS = 100
SWITCHES = ("/on", "/off")

application = importlib.import_module(os.environ["APPLICATION"]).app
recording = contextlib.ExitStack()
arrivals_ns: list[int] = []


def switch(path: str) -> bytes:
    gaps_ns = [b - a for a, b in itertools.pairwise(arrivals_ns[WARM_UP_REQUESTS:])]
    arrivals_ns.clear()
    recording.close()
    if path == "/on":
        directory = os.path.join(os.environ["RECORDINGS"], str(time.time_ns()))
        recording.enter_context(pz.record(directory, requests=True))
    return b'{"ns": %d}' % statistics.median(gaps_ns or [0])


def wsgi(environ, start_response):
    if environ["PATH_INFO"] in SWITCHES:
        body = switch(environ["PATH_INFO"])
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return [body]
    arrivals_ns.append(time.thread_time_ns())
    return application(environ, start_response)


async def asgi(scope, receive, send):
    if scope["path"] in SWITCHES:
        body = switch(scope["path"])
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return
    arrivals_ns.append(time.thread_time_ns())
    await application(scope, receive, send)
