"""Real processes that record into a service's directory, with no launcher and no compactor.

A test steps the compactor itself, so that it knows what has been taken and folded.
"""

import collections
import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import perfzone as pz
from perfzone.compacting.compactor import Compactor
from perfzone.compacting.limits import MIB, Limits
from perfzone.recording.folders import FLOCK, DiskFile

LIMITS = Limits(total_bytes=2 * MIB)
ROOMY = Limits(total_bytes=64 * MIB, ring_bytes=MIB)
IN_A_BLOCK = 14  # requests, or so

# Each request has some 4 KiB of tags, of which half cannot be compressed, except for /dull.
PROGRAM = """
import os, random, sys
import perfzone as pz

rng = random.Random(1)

def serve(route, count):
    for _ in range(count):
        with pz.zone("request", route=route, method="GET"):
            for _ in range(16):
                noise = bytes(120) if route == "/dull" else rng.randbytes(120)
                with pz.zone("step", noise=noise.hex()):
                    pass

def serve_in_forks(route, count):
    for _ in range(count):
        if not (pid := os.fork()):
            serve(route, 1)
            os._exit(0)
        os.waitpid(pid, 0)

if __name__ == "__main__":
    for line in sys.stdin:
        route, count = line.split()
        (serve_in_forks if route == "/forked" else serve)(route, int(count))
        print(flush=True)
"""


class Worker:
    def __init__(self, service, **variables):
        self._service = service
        environment = {
            **os.environ,
            "PERFZONE_OUTPUT": str(service.path),
            "PERFZONE_RUN_ID": "test",
            "PERFZONE_MAX_SIZE": "1M",
            **variables,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, **pipes)

    def serve(self, route, count):
        self.process.stdin.write(f"{route} {count}\n".encode())
        self.process.stdin.flush()
        assert self.process.stdout.readline()
        self._service.served[route] += count
        return self

    @property
    def file(self):
        (file,) = self._service.path.glob(f"*-{self.process.pid}-*.pzr")
        return file

    def exit(self):
        if not self.process.stdin.closed:
            self.process.communicate()

    def kill(self):
        self.process.kill()
        self.exit()


class Service:
    def __init__(self, path="rec"):
        self.path = Path(path).absolute()
        self.path.mkdir()
        (self.path / "perfzone.run").write_text("run=test\nservice=0123\n")
        self.served = collections.Counter()
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self._workers:
            worker.kill()

    def worker(self, **variables):
        self._workers.append(Worker(self, **variables))
        return self._workers[-1]


@contextlib.contextmanager
def recent_tier_of(**most):
    """Lowers MOST_RECENT_FILES or MOST_RECENT_SIZE, so that a few calls make a history."""
    changes = {f"MOST_RECENT_{name.upper()}": value for name, value in most.items()}
    with (
        mock.patch.multiple("perfzone.compacting.compactor", **changes),
        mock.patch.multiple("perfzone.compacting.log", **changes),
    ):
        yield


def step(directory, limits=LIMITS, later_seconds=0):
    """By a compactor that has just started."""
    with Compactor(Path(directory), limits) as compactor:
        compactor.step(time.time_ns() + later_seconds * 10**9)


def read(recording):
    """The count of each route, and the warnings that tell of lost calls."""
    report = (
        (pz.load(recording) if isinstance(recording, str | Path) else recording).report().as_dict()
    )
    counts = {row["route"]: row["calls"] for row in report["routes"]}
    words = ("lack", "damage", "missing", "mixes", "cannot read", "twice")
    losses = [text for text in report["warnings"] if any(word in text for word in words)]
    return counts, [text for text in losses if "getrusage" not in text]


def names(directory, pattern):
    return sorted(file.name for file in Path(directory).glob(pattern))


def size_of(directory):
    statuses = [path.lstat() for path in Path(directory).rglob("*")]
    return sum(max(status.st_size, status.st_blocks * 512) for status in statuses)


def live_files(directory):
    found = []
    for path in Path(directory).glob("*.pzr"):
        with DiskFile(path) as file:
            found += [path.name] if file.has_writer() else []
    return found


@contextlib.contextmanager
def as_live(directory, live):
    """Holds the locks of those files, as their processes would."""
    with contextlib.ExitStack() as stack:
        for name in live:
            file = stack.enter_context(open(Path(directory, name), "r+b"))
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 1, 0))
        yield


def copy(directory, name):
    shutil.rmtree(name, ignore_errors=True)
    return Path(shutil.copytree(directory, name)).absolute()
