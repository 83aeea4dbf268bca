"""Runs `python -m perfzone` in a fork of a process that has already imported what it needs.

Importing is most of the cost of a short command, and the tests run hundreds of commands. Each
still gets a process of its own, in which no command has run before, with the caller's directory
and environment and with pipes for its output. It runs its exit handlers, but does not take
the interpreter apart, which would cost as much as a short command does.

`run` is the client. The server is this file, run as a script.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import os
import pkgutil
import runpy
import selectors
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle

LIBRARIES = ["numpy.ma", "numpy.random", "pyarrow.acero", "rich.console"]
PACKAGES = ["recording", "analysis", "queries", "render", "cli"]  # These are perfzone's own.
WITH_EXTRAS = ("perfzone.render.otlp", "perfzone.render.prometheus")  # Those may not be installed.
# The loader, the interpreter and libperfzone read such variables as a process starts, so a fork
# cannot change them. The exceptions are read later, or choose the server.
STARTUP_PREFIXES = ("LD_", "PYTHON", "LC_", "LANG", "PERFZONE_")
STARTUP_EXCEPTIONS = (
    "LD_PRELOAD",
    "PERFZONE_NO_GC",
    "PERFZONE_NO_MACHINE",
    "PERFZONE_READ",
    "PERFZONE_STACKS",
)
SERVER_ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("PERFZONE_")},
    # Only a process with one thread is safe to fork, and NumPy and PyArrow would each start more.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}


def startup_variables(environment):
    names = [name for name in environment if name.startswith(STARTUP_PREFIXES)]
    return {name: environment[name] for name in names if name not in STARTUP_EXCEPTIONS}


def can_run_with(environment):
    """Say whether a fork would behave like a new process with this environment."""
    if "libtsan" in environment.get("LD_PRELOAD", ""):
        return False  # ThreadSanitizer does not fully support a fork without an exec.
    return startup_variables(environment) == startup_variables(SERVER_ENVIRONMENT)


@functools.cache
def connection_to_server(preload):
    """Start a server with this LD_PRELOAD. It ends when the connection closes."""
    ours, theirs = Pipe()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # so that sys.stdout is set up for a pipe
            cwd="/",
            env={**SERVER_ENVIRONMENT, "LD_PRELOAD": preload},
        )
    atexit.register(stop, server, ours)
    return ours


def stop(server, connection):
    connection.close()
    server.stdout.close()
    server.kill()
    server.wait()


def run(arguments, environment, timeout):
    """Like `subprocess.run` of `python -m perfzone`, with the output captured as text."""
    server = connection_to_server(environment.get("LD_PRELOAD", ""))
    server.send((arguments, environment, os.getcwd()))
    with pipe_to(server) as stdout, pipe_to(server) as stderr:
        pid = server.recv()
        try:
            output = read_to_end([stdout, stderr], timeout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        finally:
            status = server.recv()
    return subprocess.CompletedProcess(arguments, status, *output)


def pipe_to(server):
    """Hand the writing end of a new pipe to the server, and return the reading end."""
    reading, writing = os.pipe()
    send_handle(server, writing, None)
    os.close(writing)
    return open(reading, "rb", buffering=0)


def read_to_end(pipes, timeout):
    """Return the text of each pipe. They are read together, as either may fill up."""
    deadline = time.monotonic() + timeout
    received = {pipe: bytearray() for pipe in pipes}
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("perfzone", timeout)
            for key, _ in selector.select(deadline - time.monotonic()):
                data = key.fileobj.read(1 << 16)
                received[key.fileobj] += data
                if not data:
                    selector.unregister(key.fileobj)
    return [io.TextIOWrapper(io.BytesIO(data)).read() for data in received.values()]


def import_for_good():
    for library in LIBRARIES:
        importlib.import_module(library)
    for name in PACKAGES:
        package = importlib.import_module(f"perfzone.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name not in WITH_EXTRAS:
                importlib.import_module(module.name)
    with contextlib.suppress(ImportError):
        importlib.import_module("pandas")  # PyArrow loads it, wherever it is installed.
    gc.freeze()  # A child that collected the libraries would copy their pages.


def serve(client):
    """Fork for each request. Only the children return, each set up to be its command."""
    import_for_good()
    while True:
        try:
            arguments, environment, directory = client.recv()
        except EOFError:
            sys.exit()
        streams = [recv_handle(client), recv_handle(client)]
        pid = os.fork()
        if pid == 0:
            client.close()
            become_command(arguments, environment, directory, streams)
            return
        for descriptor in streams:
            os.close(descriptor)
        client.send(pid)
        client.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def become_command(arguments, environment, directory, streams):
    for number, descriptor in enumerate(streams, start=1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    # This is how `python -m` leaves them while it imports the package, which looks at them.
    sys.path.insert(0, directory)
    sys.argv = ["-m", *arguments]
    sys.orig_argv = [sys.executable, "-m", "perfzone", *arguments]


def run_command():
    status = 0
    try:
        runpy.run_module("perfzone", run_name="__main__", alter_sys=True)
    except SystemExit as leaving:
        status = leaving.code or 0
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    run_command()
