"""The slow lines that planted_lines.py can plant, each with the answer that is right for it.

A comment marks each line that is `planted`, and each at which another thread `holds` what the call
waits for. Only `await` lets the event loop go on. The other waits block it, as they do when a
coroutine calls the wrong library, so gevent's monkey patches are not applied.
"""

import importlib
import mmap
import os
import py_compile
import random
import re
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

USUAL_SHARE = 0.05  # of a typical call, for a line that runs in every call
WAKING_S = 100e-6  # roughly what a timer's slack and two wake-ups add to a wait


class Setting(NamedTuple):
    directory: Path
    chance: random.Random
    runtime: str
    usual_s: float
    extra_s: float

    @property
    def wait_s(self) -> float:
        return max(0, self.extra_s - WAKING_S)


def cpu_seconds(function: Callable, *arguments: object) -> float:
    times = []
    for _ in range(3):
        start = time.thread_time()
        function(*arguments)
        times.append(time.thread_time() - start)
    return sorted(times)[1]


def size_for(function: Callable[[int], object], seconds: float, power: float = 1) -> int:
    """The size at which a function takes so long, if its cost grows by about that power."""
    size = 200
    for _ in range(3):
        size = max(1, round(size * (seconds / cpu_seconds(function, size)) ** (1 / power)))
    return size


class Helper:
    """A process that acts each time it is asked, and ends when the program does."""

    def __init__(self, action: Callable[[int], object]) -> None:
        requests, self.requests = os.pipe()
        if not os.fork():
            os.close(self.requests)
            while request := os.read(requests, 4):
                action(int.from_bytes(request))
            os._exit(0)

    def ask(self, number: int = 0) -> None:
        os.write(self.requests, number.to_bytes(4))


def closed_gate() -> threading.Lock:
    gate = threading.Lock()
    gate.acquire()
    return gate


class Plant:
    waiting: str | None = None
    on: str | None = None  # a part of what the wait should be said to be on
    native: str | None = None  # a pattern for a native frame's library or function

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def prepare(self, is_slow: bool) -> None:
        """This runs before the call's zone begins."""

    def run(self, is_slow: bool) -> None:
        raise NotImplementedError

    async def run_in_task(self, is_slow: bool) -> None:
        self.run(is_slow)

    def marked(self, word: str) -> list[int]:
        """The lines of this class that end in a comment of that one word."""
        lines, is_inside = [], False
        for number, text in enumerate(Path(__file__).read_text().splitlines(), 1):
            if text.startswith("class "):
                is_inside = text.startswith(f"class {type(self).__name__}(")
            elif is_inside and text.endswith(f"# {word}"):
                lines.append(number)
        return lines

    def answer(self) -> dict[str, object]:
        return {
            "planted": self.marked("planted"),
            "holds": self.marked("holds"),
            "waiting": self.waiting,
            "on": self.on,
            "native": self.native,
        }


class Computation(Plant):
    """It runs in every call, and a slow call gives it a larger input."""

    power = 1

    def __init__(self, setting: Setting) -> None:
        usual_s = USUAL_SHARE * setting.usual_s
        self.usual_size = size_for(self.compute, usual_s, self.power)
        self.slow_size = size_for(self.compute, usual_s + setting.extra_s, self.power)

    def compute(self, size: int) -> object:
        raise NotImplementedError

    def run(self, is_slow: bool) -> None:
        self.compute(self.slow_size if is_slow else self.usual_size)


class Loop(Computation):
    def compute(self, size: int) -> object:
        checksum = 0
        for number in range(size):  # planted
            checksum = (checksum * 31 + number) % 65521  # planted
        return checksum


class RegularExpression(Computation):
    power, native = 2, "sre_"
    trailing_space = re.compile(r"\s+$")

    def compute(self, size: int) -> object:
        text = " " * size + "."
        return self.trailing_space.search(text)  # planted


class CallIntoC(Computation):
    native = "libz|zlib|deflate|longest_match"

    def __init__(self, setting: Setting) -> None:
        letters = bytes(b"etaoin s"[byte % 8] for byte in range(256))
        self.data = memoryview(setting.chance.randbytes(2_000_000).translate(letters))
        super().__init__(setting)

    def compute(self, size: int) -> object:
        return zlib.compress(self.data[:size])  # planted


class LazyImport(Plant):
    """A slow call finds that the module is not loaded, as the first to need a plug-in would."""

    def __init__(self, setting: Setting) -> None:
        self.path = setting.directory / "lazy_plugin.py"
        sys.path.insert(0, str(setting.directory))
        tables = 50
        for _ in range(3):
            self.write_module(tables)
            tables = max(1, round(tables * setting.extra_s / cpu_seconds(self.load_again)))
        self.write_module(tables)
        self.load_again()

    def write_module(self, tables: int) -> None:
        line = "TABLE_{0} = dict.fromkeys(map(str, range({0}, {0} + 400)))\n"
        self.path.write_text("".join(map(line.format, range(tables))))
        py_compile.compile(str(self.path), doraise=True)
        importlib.invalidate_caches()

    def load_again(self) -> None:
        self.prepare(is_slow=True)
        self.run(is_slow=True)

    def prepare(self, is_slow: bool) -> None:
        if is_slow:
            sys.modules.pop("lazy_plugin", None)

    def run(self, is_slow: bool) -> None:
        import lazy_plugin  # noqa: F401  # planted


class Gil(Plant):
    """The call waits a moment for a thread to start a job, and then for the GIL until it ends."""

    waiting = "gil"

    def __init__(self, setting: Setting) -> None:
        self.size = size_for(lambda size: sum(range(size)), setting.wait_s)
        self.submitted, self.started = closed_gate(), closed_gate()
        threading.Thread(target=self.do_jobs, name="jobs", daemon=True).start()

    def do_jobs(self) -> None:
        while self.submitted.acquire():
            self.started.release()
            sum(range(self.size))  # holds

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.submitted.release()
            self.started.acquire()  # planted


class Lock(Plant):
    """Every call takes the lock. Before a slow one, another thread has taken it."""

    waiting = "lock"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.lock = setting.chance.choice([threading.Lock, threading.RLock])()
        self.wanted, self.taken, self.arrived = closed_gate(), closed_gate(), closed_gate()
        threading.Thread(target=self.refresh, name="refresher", daemon=True).start()

    def refresh(self) -> None:
        while self.wanted.acquire():
            with self.lock:
                self.taken.release()
                self.arrived.acquire()
                time.sleep(self.setting.wait_s)  # holds

    def prepare(self, is_slow: bool) -> None:
        if is_slow:
            self.wanted.release()
            self.taken.acquire()

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.arrived.release()
        with self.lock:  # planted
            pass


class Sleep(Plant):
    waiting = "sleep"

    def run(self, is_slow: bool) -> None:
        if is_slow:
            time.sleep(self.setting.wait_s)  # planted


class Client(Plant):
    """It has a connection to a process that takes a while to answer."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self.connection = socket.create_connection(("127.0.0.1", self.port))
            self.far_end, _ = listener.accept()
        self.far_end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.server = Helper(self.reply)

    def reply(self, _: int) -> None:
        time.sleep(self.setting.wait_s)
        self.far_end.send(b".")


class Socket(Client):
    waiting = "socket"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.on = f"127.0.0.1:{self.port}"
        self.connection.settimeout(setting.chance.choice([None, 60]))

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.server.ask()
            self.connection.recv(1)  # planted


class Poll(Client):
    waiting = "poll"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        kinds = [selectors.SelectSelector, selectors.PollSelector, selectors.EpollSelector]
        self.selector = setting.chance.choice(kinds)()
        for source in self.connection, os.pipe()[0]:
            self.selector.register(source, selectors.EVENT_READ)

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.server.ask()
            self.selector.select()  # planted
            self.connection.recv(1)


class Await(Client):
    waiting = "await"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.connection.setblocking(False)
        if setting.runtime == "gevent":
            import gevent.socket

            self.connection = gevent.socket.socket(fileno=self.connection.detach())

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.server.ask()
            self.connection.recv(1)  # planted

    async def run_in_task(self, is_slow: bool) -> None:
        import asyncio

        if is_slow:
            self.server.ask()
            await asyncio.get_running_loop().sock_recv(self.connection, 1)  # planted


class Pipe(Plant):
    waiting = "pipe"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.replies, self.far_end = os.pipe()
        self.server = Helper(self.reply)

    def reply(self, _: int) -> None:
        time.sleep(self.setting.wait_s)
        os.write(self.far_end, b".")

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.server.ask()
            os.read(self.replies, 1)  # planted


class File(Plant):
    """A slow call writes through to the disk, so the directory must be on a real one."""

    waiting, on = "file", "journal.bin"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.journal = os.open(setting.directory / self.on, os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
        self.block = bytes(4096)
        os.pwrite(self.journal, self.block, 0)

    def run(self, is_slow: bool) -> None:
        if is_slow:
            deadline_s = time.perf_counter() + self.setting.wait_s
            while time.perf_counter() < deadline_s:
                os.pwrite(self.journal, self.block, 0)  # planted


class Child(Plant):
    """The child is started before the call, and is ended once the call has waited long enough."""

    waiting = "child"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.timer = Helper(self.end)

    def end(self, pid: int) -> None:
        time.sleep(max(0, self.setting.wait_s - WAKING_S))
        os.kill(pid, signal.SIGKILL)

    def prepare(self, is_slow: bool) -> None:
        if is_slow:
            self.child = subprocess.Popen("cat", 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.child.stdin.write(b".")
            self.child.stdout.read(1)

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.timer.ask(self.child.pid)
            self.child.wait()  # planted


class Cpu(Plant):
    """The call wakes a process that has a higher priority on the same CPU, and stays runnable."""

    waiting = "cpu"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        os.sched_setaffinity(0, [setting.chance.choice(sorted(os.sched_getaffinity(0)))])
        self.is_busy = mmap.mmap(-1, 1)
        self.rival = Helper(self.compute)
        os.nice(10)

    def compute(self, _: int) -> None:
        deadline_s = time.perf_counter() + self.setting.extra_s
        while time.perf_counter() < deadline_s:
            pass
        self.is_busy[0] = False

    def run(self, is_slow: bool) -> None:
        if is_slow:
            self.is_busy[0] = True
            os.write(self.rival.requests, bytes(4))  # planted
            while self.is_busy[0]:
                os.sched_yield()  # planted


PLANTS: dict[str, type[Plant]] = {
    "loop": Loop,
    "regex": RegularExpression,
    "import": LazyImport,
    "c-call": CallIntoC,
    **{
        plant.waiting: plant
        for plant in (Gil, Lock, Sleep, Socket, Pipe, File, Child, Poll, Cpu, Await)
    },
}
