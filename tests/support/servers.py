"""Starts PostgreSQL and Redis for tests and benchmarks, from Debian's or conda-forge's packages.

Each listens on a free port of the loopback interface, and keeps its files in a directory that goes
with it.
"""

import contextlib
import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time

_SECONDS_TO_START = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgres_directory():
    """Where PostgreSQL's programs are, or None. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    return os.path.dirname(os.path.realpath(found)) if found else None


def wait_until(is_ready, process):
    deadline = time.monotonic() + _SECONDS_TO_START
    while not is_ready():
        assert process.poll() is None, f"{process.args} ended with status {process.returncode}"
        assert time.monotonic() < deadline, f"{process.args} did not start"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, stop_signal=signal.SIGTERM, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop_signal)
            try:
                process.wait(_SECONDS_TO_START)
            except subprocess.TimeoutExpired:
                process.kill()
                raise


@contextlib.contextmanager
def postgres():
    """Gives the port. The user and the database are both `postgres`, and there is no password."""
    programs = postgres_directory()
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        options = {"cwd": directory, "stdout": subprocess.DEVNULL, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [f"{programs}/initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8"]
        subprocess.run([*initdb, directory], check=True, **options)

        port = str(free_port())
        server = [f"{programs}/postgres", "-F", "-D", directory, "-k", directory]
        server += ["-h", "127.0.0.1", "-p", port]
        ask = [f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
        with running(server, signal.SIGQUIT, stderr=subprocess.DEVNULL, **options) as process:
            wait_until(lambda: subprocess.run(ask, **options).returncode == 0, process)
            yield int(port)


@contextlib.contextmanager
def redis():
    """Gives the port."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with (
        tempfile.TemporaryDirectory(prefix="redis-") as directory,
        running(
            command, cwd=directory, stdout=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]}
        ) as process,
    ):
        wait_until(lambda: is_listening(port), process)
        yield port
