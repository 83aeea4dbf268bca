"""The servers of request_share.py load this. It notes the CPU time at which each request comes.

A request for /unrecorded, /recorded, /requests or /paused switches to that way of running. It is
answered with the CPU times of the requests since the last such switch, and the worker's pid.
"""

import contextlib
import importlib
import json
import os
import time

import perfzone as pz
from perfzone.session import lifecycle
from perfzone.session.options import Options

SWITCHES = ("/unrecorded", "/recorded", "/requests", "/paused")

application = importlib.import_module(os.environ["APPLICATION"]).app
recording = contextlib.ExitStack()
arrivals_ns: list[int] = []


def switch(path: str) -> bytes:
    answer = json.dumps({"arrivals_ns": arrivals_ns, "pid": os.getpid()}).encode()
    arrivals_ns.clear()
    recording.close()
    directory = os.path.join(os.environ["RECORDINGS"], f"{path[1:]}-{time.time_ns()}")
    if path == "/paused":
        lifecycle.start(Options.choose(output=directory, requests=True, paused=True))
        recording.callback(lifecycle.stop)
    elif path != "/unrecorded":
        recording.enter_context(pz.record(directory, requests=path == "/requests"))
    return answer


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
