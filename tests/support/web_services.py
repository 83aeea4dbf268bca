"""Runs a web server under `perfzone run`, and sends it requests."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import servers
from helpers import PERFZONE, ROOT, TIMEOUT_SECONDS

APPS = ROOT / "tests/services/apps"
# By default, every gunicorn of a user's takes over one socket in the home directory.
_GUNICORN_OPTIONS = {"GUNICORN_CMD_ARGS": f"--no-control-socket --timeout {TIMEOUT_SECONDS}"}


class Answer(NamedTuple):
    status: int
    body: bytes
    span_ns: int  # from before the connection until the server had closed it


class Service:
    def __init__(self, port):
        self.port = port

    @contextlib.contextmanager
    def connection(self, path, method="GET", **headers):
        """A socket on which the request has been sent."""
        lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", "Connection: close"]
        lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT_SECONDS) as client:
            client.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
            yield client

    def ask(self, path, method="GET", **headers):
        start_ns = time.monotonic_ns()
        with self.connection(path, method, **headers) as client, client.makefile("rb") as stream:
            head, _, body = stream.read().partition(b"\r\n\r\n")
        return Answer(int(head.split()[1]), body, time.monotonic_ns() - start_ns)

    @property
    def output(self):
        """That of the server, and once it has stopped, the report."""
        return Path("server.log").read_text()


@contextlib.contextmanager
def serving(command, *flags, env=None, stop_signal=signal.SIGTERM):
    """Records `python -m COMMAND` in `rec`. The command has {port} where its port goes.

    SIGINT goes to the whole process group, as a terminal's does.
    """
    port = servers.free_port()
    program = [sys.executable, "-m", *command.format(port=port).split()]
    run = [*PERFZONE, "run", "-o", "rec", *flags, "--", *program]
    path = os.pathsep.join(filter(None, [str(APPS), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **_GUNICORN_OPTIONS, "PYTHONPATH": path, **(env or {})}
    with open("server.log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        # A shell's background job ignores SIGINT, and so would any server that it starts.
        run = ["env", "--default-signal=INT", *run]
        process = subprocess.Popen(run, env=environment, start_new_session=True, **streams)
    try:
        servers.wait_until(lambda: servers.is_listening(port), process)
        yield Service(port)
        (os.killpg if stop_signal == signal.SIGINT else os.kill)(process.pid, stop_signal)
        process.wait(TIMEOUT_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
