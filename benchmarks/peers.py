"""The other profilers, each set up so that it really records."""

import contextlib
import cProfile
import os
import socket
import subprocess
import sys
import time
import types
from collections.abc import Callable, Iterator

from viztracer import VizTracer

# Neither of these can yet be installed from wheels on Python 3.15.
HAS_SCOPE_PROFILER = sys.version_info < (3, 15)
HAS_TRACYPY = (3, 13) <= sys.version_info < (3, 15)

if HAS_SCOPE_PROFILER:
    from scope_profiler import ProfileManager

Loop = Iterator[None]

tracer = VizTracer(verbose=0, tracer_entries=40_000)
sys.setprofile(None)  # VizTracer's hook would slow every case, and log_event does not need it

# Tracy records only for a viewer. This one offers versions of the protocol until one is welcome,
# and then drops all that it is sent.
VIEWER = """
import socket, sys
for version in range(90, 60, -1):
    with socket.create_connection(("::1", int(sys.argv[1]))) as client:
        client.sendall(b"TracyPrf" + version.to_bytes(4, "little"))
        if client.recv(1) == b"\\1":
            while client.recv(1 << 20):
                pass
            break
"""


def log_events(loop: Loop) -> None:
    for _ in loop:
        with tracer.log_event("x"):
            pass


def profile_regions(loop: Loop) -> None:
    for _ in loop:
        with ProfileManager.profile_region("x"):
            pass


def copies_of(run: Callable[[Loop], None]) -> Iterator[Callable[[Loop], None]]:
    """Each with code of its own, as tracing undoes what the interpreter has learnt of some."""
    while True:
        names = {name: run.__globals__[name] for name in run.__code__.co_names}
        copies = {name: types.FunctionType(it.__code__.replace(), {}) for name, it in names.items()}
        yield types.FunctionType(run.__code__.replace(), copies)


@contextlib.contextmanager
def viztracer_cleared() -> Iterator[None]:
    tracer.clear()
    yield


@contextlib.contextmanager
def viztracer_tracing() -> Iterator[None]:
    tracer.clear()
    tracer.start()
    yield
    tracer.stop()


@contextlib.contextmanager
def tracypy_tracing() -> Iterator[None]:
    import tracypy

    with tracypy.profile():
        yield
    time.sleep(0.02)  # its own thread is still sending, which is not held against anyone


TRACERS = {"VizTracer": viztracer_tracing, "cProfile": cProfile.Profile}
if HAS_TRACYPY:
    TRACERS["tracypy"] = tracypy_tracing


@contextlib.contextmanager
def tracy_viewer() -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    os.environ.update(TRACY_PORT=port, TRACY_ONLY_LOCALHOST="1", TRACY_NO_SYS_TRACE="1")
    import tracypy

    time.sleep(1)
    with subprocess.Popen([sys.executable, "-c", VIEWER, port]) as viewer:
        while not tracypy.is_connected() and viewer.poll() is None:
            time.sleep(0.01)
        try:
            yield
            if not tracypy.is_connected():
                sys.exit("tracypy had no viewer, and so did not record")
        finally:
            viewer.kill()


@contextlib.contextmanager
def ready(batch: int) -> Iterator[None]:
    if HAS_SCOPE_PROFILER:
        ProfileManager.setup(deactivate_file_output=True)
    log_events(iter([None] * batch))
    if tracer.parse() != batch:
        sys.exit("VizTracer did not record its events")
    with tracy_viewer() if HAS_TRACYPY else contextlib.nullcontext():
        yield
