"""Calls a WSGI or an ASGI application as a server would, but in this process."""

import asyncio
import wsgiref.util


def environ_for(target="/", method="GET", **headers):
    path, _, query = target.partition("?")
    environ = {"REQUEST_METHOD": method, "SCRIPT_NAME": "", "PATH_INFO": path}
    environ |= {f"HTTP_{name.upper()}": value for name, value in headers.items()}
    wsgiref.util.setup_testing_defaults(environ)
    return environ | {"QUERY_STRING": query, "wsgi.file_wrapper": wsgiref.util.FileWrapper}


def start_response(status, headers, exc_info=None):
    return len  # as write()


def call_wsgi(application, target="/", method="GET", **headers):
    body = application(environ_for(target, method, **headers), start_response)
    try:
        return b"".join(body)
    finally:
        if hasattr(body, "close"):
            body.close()


def scope_for(target="/", method="GET", kind="http", **headers):
    path, _, query = target.partition("?")
    pairs = [(name.replace("_", "-"), value) for name, value in {"host": "a", **headers}.items()]
    return {
        "type": kind,
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": method,
        "path": path,
        "query_string": query.encode(),
        "headers": [(name.encode(), value.encode("latin-1")) for name, value in pairs],
    }


async def serve_asgi(application, scope, *incoming):
    """Returns the messages that were sent. After those given, receive() waits for ever."""
    waiting = list(incoming) or [{"type": "http.request"}]
    sent = []

    async def receive():
        return waiting.pop(0) if waiting else await asyncio.Future()

    async def send(message):
        sent.append(message)

    await application(scope, receive, send)
    return sent


def call_asgi(application, target="/", method="GET", **headers):
    return asyncio.run(serve_asgi(application, scope_for(target, method, **headers)))


def outcome(call):
    """The `status` tag of a request's row, the call's own status, and its exception."""
    return call["tag.status"], call["status"], call["error"]
