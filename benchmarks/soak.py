"""A service under --max-total, whose workers, compactors and launchers are killed at random.

The server is gunicorn with soak_server.py, under `run --requests --append`. A restart is a SIGTERM
to the launcher. A launcher that is killed leaves its server running, and a second one starts beside
it. The directory's size is watched throughout, and reports are read meanwhile.

Each route's count must equal the answers that the load generator got. A request that a kill cuts
short gets no answer and never finishes, so neither side counts it. But from the first byte of an
answer to the end of its call, a kill would leave the two sides entitled to differ. So a worker is
first stopped, at a random instant, and let go on if it is in those few microseconds.
"""

import argparse
import collections
import contextlib
import http.client
import mmap
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from measuring import PERFZONE, judge, scratch

import perfzone as pz

MIB = 1 << 20
MOST_PIDS = 1 << 22
WORKERS = CLIENTS = 4
PATHS = {
    "/items/<int:number>": "/items/7",
    "/cart": "/cart",
    "/search/<word>": "/search/tea",
    "/checkout": "/checkout",
}
VICTIMS = {"worker": 6, "compactor": 3, "launcher": 1}  # with how often each is chosen
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Scale:
    lifetimes: int = 2000
    restarts: int = 20
    kills: int = 200
    total_mib: int = 64
    requests: int = 40  # in the life of most workers
    steps: int = 150  # zones in each request
    seed: int = 1


@dataclass
class Outcome:
    answered: collections.Counter[str] = field(default_factory=collections.Counter)
    reported: dict[str, int] = field(default_factory=dict)
    cut: int = 0  # requests that got no answer
    lifetimes: int = 0
    done: collections.Counter[str] = field(default_factory=collections.Counter)
    peak_bytes: int = 0
    history_bytes: int = 0
    slowest_stop_seconds: float = 0
    readings: int = 0
    wrong_readings: int = 0  # of the running service
    warnings: list[str] = field(default_factory=list)


def size_of(directory: Path) -> int:
    """Each file counts for its length or its blocks, whichever is more."""
    total = 0
    for parent, directories, files in os.walk(directory):
        for name in (*directories, *files):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(os.path.join(parent, name))
                total += max(status.st_size, status.st_blocks * 512)
    return total


def _status_of(pid: int) -> list[str]:
    """Its state, its parent and more."""
    with contextlib.suppress(OSError):
        if fields := Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split():
            return fields
    return ["Z", ""]


def state_of(pid: int) -> str:
    """One that has ended is Z, whether or not it has been reaped."""
    return _status_of(pid)[0]


def children_of(pid: int, word: str) -> list[int]:
    """Those that have that word in their command."""
    found = []
    for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if _status_of(other)[1] == str(pid):
            with contextlib.suppress(OSError):
                if word.encode() in Path(f"/proc/{other}/cmdline").read_bytes().split(b"\0"):
                    found.append(other)
    return found


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the service has stalled")
        time.sleep(0.01)


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


class Soak:
    def __init__(self, place: Path, scale: Scale) -> None:
        self.outcome = Outcome()
        self._place, self._scale = place, scale
        self._recording = place / "rec"
        self._random = random.Random(scale.seed)
        # The socket outlives the servers, as under systemd, so no request is ever refused.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self._is_over = threading.Event()
        self._orphans: list[int] = []  # servers and compactors whose launcher has gone
        (place / "workers").touch()
        with (place / "flags").open("w+b") as flags:
            flags.truncate(MOST_PIDS)
            self._is_answering = mmap.mmap(flags.fileno(), 0)

    def run(self) -> Outcome:
        self._start()
        try:
            with self._in_threads(self._watch_size, self._read_meanwhile, *[self._load] * CLIENTS):
                self._disturb()
        finally:
            self._stop()
            self._listener.close()
        wait_until(lambda: all(state_of(pid) == "Z" for pid in self._orphans))
        outcome = self.outcome
        outcome.peak_bytes = max(outcome.peak_bytes, size_of(self._recording))
        outcome.history_bytes = sum(f.stat().st_size for f in self._recording.glob("*.history-*"))
        outcome.reported, outcome.warnings = self._report()
        return outcome

    @contextlib.contextmanager
    def _in_threads(self, *loops: Callable[[], None]) -> Iterator[None]:
        def repeat(loop: Callable[[], None]) -> None:
            while not self._is_over.is_set():
                loop()

        threads = [threading.Thread(target=repeat, args=(loop,)) for loop in loops]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._is_over.set()
            for thread in threads:
                thread.join()

    def _start(self) -> None:
        scale, descriptor = self._scale, self._listener.fileno()
        command = [
            *(*PERFZONE, "run", "-o", self._recording, "--append", "--requests"),
            *("--max-total", f"{scale.total_mib}M", "-m", "gunicorn", "soak_server:app"),
            *("--config", "python:soak_server", "--preload", "--bind", f"fd://{descriptor}"),
            *("--workers", WORKERS, "--max-requests", scale.requests, "--timeout", 0),
            *("--graceful-timeout", 20, "--no-control-socket"),
        ]
        variables = {
            "SOAK_STEPS": str(scale.steps),
            "SOAK_FLAGS": str(self._place / "flags"),
            "SOAK_WORKERS": str(self._place / "workers"),
            "PYTHONPATH": str(Path(__file__).parent),
        }
        with (self._place / "log").open("a") as log:
            self._launcher = subprocess.Popen(
                list(map(str, command)),
                env=os.environ | variables,
                cwd=self._place,
                stderr=log,
                pass_fds=[descriptor],
            )
        wait_until(lambda: self._launcher.poll() is not None or self._workers())
        if self._launcher.poll() is not None:
            raise RuntimeError(f"the service did not come up:\n{(self._place / 'log').read_text()}")

    def _stop(self) -> None:
        self._orphans += self._compactors()
        began = time.monotonic()
        self._launcher.terminate()
        self._launcher.wait()
        seconds = time.monotonic() - began
        self.outcome.slowest_stop_seconds = max(self.outcome.slowest_stop_seconds, seconds)

    def _servers(self) -> list[int]:
        return children_of(self._launcher.pid, "gunicorn")

    def _workers(self) -> list[int]:
        return [pid for server in self._servers() for pid in children_of(server, "gunicorn")]

    def _compactors(self) -> list[int]:
        """The launcher's own, and the child in which it is folding, if any."""
        own = children_of(self._launcher.pid, "perfzone.compacting")
        return own + [child for pid in own for child in children_of(pid, "perfzone.compacting")]

    def _load(self) -> None:
        route = random.choice(list(PATHS))
        address = self._listener.getsockname()
        with contextlib.closing(http.client.HTTPConnection(*address)) as connection:
            try:
                connection.request("GET", PATHS[route])
                is_answered = connection.getresponse().read() == b"done"
            except (OSError, http.client.HTTPException):
                is_answered = False
        with self._lock:
            self.outcome.answered[route] += is_answered
            self.outcome.cut += not is_answered

    def _watch_size(self) -> None:
        self.outcome.peak_bytes = max(self.outcome.peak_bytes, size_of(self._recording))
        time.sleep(0.02)

    def _report(self) -> tuple[dict[str, int], list[str]]:
        report = pz.load(self._recording).report().as_dict()
        calls = {row["route"]: row["calls"] for row in report["routes"] if row["calls"]}
        return calls, report["warnings"]

    def _read_meanwhile(self) -> None:
        """Each client may be one answer behind the server, and each worker one call behind."""
        before = self.outcome.answered.total()
        self.outcome.wrong_readings += 1  # This stands if the reading fails.
        found = sum(self._report()[0].values())
        is_right = before - 2 * WORKERS <= found <= self.outcome.answered.total() + CLIENTS
        self.outcome.wrong_readings -= is_right
        self.outcome.readings += 1
        self._is_over.wait(5)

    def _count_lifetimes(self) -> int:
        self.outcome.lifetimes = (self._place / "workers").read_bytes().count(b"\n")
        return self.outcome.lifetimes

    def _disturb(self) -> None:
        """The events are spread evenly over the workers' lifetimes."""
        scale = self._scale
        others = scale.kills - len(VICTIMS)
        victims = [*VICTIMS, *self._random.choices(list(VICTIMS), list(VICTIMS.values()), k=others)]
        events = victims + ["restart"] * scale.restarts
        self._random.shuffle(events)
        actions = {
            "worker": self._kill_worker,
            "compactor": self._kill_compactor,
            "launcher": self._kill_launcher,
            "restart": self._restart,
        }
        for number, event in enumerate(events, 1):
            due = number * scale.lifetimes // len(events)
            wait_until(lambda due=due: self._count_lifetimes() >= due)
            time.sleep(self._random.random() * 0.05)
            wait_until(actions[event])
            self.outcome.done[event] += 1
        wait_until(lambda: any(self._recording.glob("*.history-*")))

    def _kill_worker(self) -> bool:
        """Like the next three, this returns False if it must be tried again."""
        if not (workers := self._workers()):
            return False
        pid = self._random.choice(workers)
        send(pid, signal.SIGSTOP)
        wait_until(lambda: state_of(pid) in "TZ")
        if state_of(pid) == "T" and not self._is_answering[pid]:
            return send(pid, signal.SIGKILL)
        send(pid, signal.SIGCONT)
        return False

    def _kill_compactor(self) -> bool:
        compactors = self._compactors()
        self._orphans += compactors
        return bool(compactors) and send(self._random.choice(compactors), signal.SIGKILL)

    def _kill_launcher(self) -> bool:
        if not (servers := self._servers()):
            return False
        self._orphans += [*servers, *self._compactors()]
        self._launcher.kill()
        self._launcher.wait()
        try:
            self._start()
        finally:
            for server in servers:
                send(server, signal.SIGTERM)
        wait_until(lambda: all(state_of(server) == "Z" for server in servers))
        return True

    def _restart(self) -> bool:
        self._stop()
        self._start()
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Scale()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    scale = Scale(**vars(parser.parse_args()))
    began = time.monotonic()
    with scratch() as place:
        outcome = Soak(place, scale).run()
    done = ", ".join(f"{event} {count}" for event, count in sorted(outcome.done.items()))
    print(f"{outcome.lifetimes:,} worker lifetimes in {time.monotonic() - began:.0f} s; {done}")
    print(f"{outcome.answered.total():,} requests answered, and {outcome.cut:,} cut short")
    for route, count in sorted(outcome.answered.items()):
        print(f"  {route}: {count:,} answered, {outcome.reported.get(route, 0):,} in the report")
    print(f"History {outcome.history_bytes / 1024:,.0f} KiB; {outcome.readings} readings meanwhile")
    print(f"The slowest stop took {outcome.slowest_stop_seconds:.2f} s")
    routes = {*outcome.answered, *outcome.reported}
    miscounted = sum(abs(outcome.answered[each] - outcome.reported.get(each, 0)) for each in routes)
    return judge(
        ("Largest size, as a share of the bound", outcome.peak_bytes / scale.total_mib / MIB, 1.1),
        ("Requests miscounted", miscounted, 0),
        ("Wrong readings of the running service", outcome.wrong_readings, 0),
    )


if __name__ == "__main__":
    sys.exit(main())
