"""Each kind of wait is named rightly, for a real thread that is held in it."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from typing import NamedTuple

import pytest
from helpers import ROOT, support_program, wait_for

from perfzone.recording.stacks import WAITS

SOURCES = ["sampler/waits", "sampler/peers", "sampler/memory"]
SOURCES += ["support/text", "support/map", "support/system"]
SOURCES += ["support/own_io", "support/own_io_ledgers"]

# A case calls expect() with the `on` that is right, just before it blocks for good.
PRELUDE = """
import ctypes, fcntl, os, select, signal, socket, sys, threading, time
libc = ctypes.CDLL(None)
libc.prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # Under Yama, let any process read this one.

# A Python that was built on an old system lacks these.
P_PIDFD, F_OFD_SETLK = 3, 37
def pidfd_open(pid):
    return libc.syscall(434, pid, 0)

def expect(on=""):
    print(on, flush=True)

def name(address):
    if isinstance(address, tuple):
        return ("[%s]:%d" if ":" in address[0] else "%s:%d") % address[:2]
    return os.fsdecode(address).replace("\\0", "@")

def connection(family=socket.AF_INET, address=("127.0.0.1", 0)):
    global server, client, accepted, at
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    at = name(server.getsockname())
    client = socket.socket(family)
    client.connect(server.getsockname())
    accepted, _ = server.accept()

def datagrams(family=socket.AF_INET, host="127.0.0.1"):
    global server, client, at
    server, client = (socket.socket(family, socket.SOCK_DGRAM) for _ in range(2))
    server.bind((host, 0))
    client.connect(server.getsockname())
    at = name(server.getsockname())

def child():
    pipe = os.pipe()
    actions = [(os.POSIX_SPAWN_DUP2, pipe[0], 0)]
    pid = os.posix_spawnp("cat", ["cat", "-"], {}, file_actions=actions)
    while open(f"/proc/{pid}/comm").read() != "cat\\n":
        time.sleep(0.001)
    return pid
"""

UNIX = "connection(socket.AF_UNIX, 'db.sock'); "
LOCKED = "first, second = open('f', 'w'), open('f', 'w'); "
CASES = {
    "sleep": [
        "expect(); time.sleep(999)",
        "expect(); select.select([], [], [], 999)",
        "expect(); select.poll().poll()",
    ],
    "socket": [
        "connection(); expect(at); client.recv(1)",
        "connection(); expect(at); os.read(client.fileno(), 1)",
        "connection(); expect(at); client.sendall(bytes(1 << 28))",
        "connection(); expect(at); client.settimeout(999); client.recv(1)",
        "connection(); expect(at); select.select([client], [], [client])",
        "connection(); expect('a client of ' + at); accepted.recv(1)",
        "connection(); expect('a new client of ' + at); server.accept()",
        "connection(socket.AF_INET6, ('::1', 0)); expect(at); client.recv(1)",
        "connection(socket.AF_INET6, ('::1', 0)); expect('a client of ' + at); accepted.recv(1)",
        "connection(); both = socket.socket(socket.AF_INET6); "
        "both.connect(('::ffff:127.0.0.1', server.getsockname()[1])); expect(at); both.recv(1)",
        "datagrams(); expect(at); client.recv(1)",
        "datagrams(socket.AF_INET6, '::1'); expect(at); client.recv(1)",
        "datagrams(); expect(); server.recv(1)",
        UNIX + "expect('db.sock'); client.recv(1)",
        UNIX + "expect('a client of db.sock'); accepted.recv(1)",
        UNIX + "expect('a new client of db.sock'); server.accept()",
        "connection(socket.AF_UNIX, ''); expect(at); client.recv(1)",
        "pair = socket.socketpair(); expect(); pair[0].recv(1)",
        # A full backlog holds the next connect.
        UNIX + "server.listen(0); expect('db.sock'); all = []\n"
        "while True: all.append(socket.socket(socket.AF_UNIX)); all[-1].connect('db.sock')",
        "connection(); server.listen(0); expect(at); all = []\n"
        "while True: all.append(socket.create_connection(server.getsockname()))",
        "connection(); server.listen(0); expect(at); all = []\n"
        "while True: all.append(socket.create_connection(server.getsockname(), 999))",
    ],
    "pipe": [
        "expect(); os.read(os.pipe()[0], 1)",
        "expect(); os.write(os.pipe()[1], bytes(1 << 24))",
        "os.mkfifo('f'); expect(os.path.abspath('f')); os.read(os.open('f', os.O_RDWR), 1)",
    ],
    "file": [
        LOCKED + "fcntl.flock(first, fcntl.LOCK_EX); expect(os.path.abspath('f')); "
        "fcntl.flock(second, fcntl.LOCK_EX)",
        LOCKED + "fcntl.fcntl(first, F_OFD_SETLK, bytes([fcntl.F_WRLCK]) + bytes(31)); "
        "expect(os.path.abspath('f')); fcntl.lockf(second, fcntl.LOCK_EX)",
        "os.mkfifo('f'); expect(os.path.abspath('f')); open('f')",
        "os.mkdir('d'); os.mkfifo('d/f'); expect(os.path.abspath('d/f')); "
        "os.open('f', os.O_RDONLY, dir_fd=os.open('d', os.O_RDONLY))",
        "_, fd = os.openpty(); expect(os.ttyname(fd)); os.read(fd, 1)",
    ],
    "child": [
        "pid = child(); expect('cat'); os.waitpid(pid, 0)",
        "pid = child(); expect('cat'); os.waitid(os.P_PID, pid, os.WEXITED)",
        "fd = pidfd_open(child()); expect('cat'); os.waitid(P_PIDFD, fd, os.WEXITED)",
        "fd = pidfd_open(child()); expect('cat'); select.select([fd], [], [])",
        "child(); expect(); os.wait()",
        # The child is held before its exec, and so the parent is held in vfork.
        "os.mkfifo('f'); expect(); os.posix_spawnp('true', ['true'], {}, "
        "file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'f', os.O_RDONLY, 0)])",
    ],
    "poll": [
        "expect(); select.select([os.pipe()[0], os.pipe()[0]], [], [])",
        "poll = select.poll(); poll.register(os.pipe()[0]); poll.register(os.pipe()[0]); "
        "expect(); poll.poll()",
        "expect(); select.epoll().poll()",
        "expect(); select.select([libc.eventfd(0, 0)], [], [])",
    ],
    "blocked": ["expect(); signal.pause()", "expect(); os.read(libc.eventfd(0, 0), 8)"],
    None: ["expect()\nwhile True: pass"],
}


class Wait(NamedTuple):
    waiting: str | None
    on: str
    futex_address: int = 0


@pytest.fixture(scope="module")
def wait_of():
    """Gives a process's Wait, or None while the answer is pending."""
    sources = [ROOT / f"native/{name}.c" for name in SOURCES]
    program = support_program("print_waits.c", "-D_GNU_SOURCE", f"-I{ROOT}/native", *sources)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program], **pipes) as printer:

        def ask(pid):
            print(pid, pid, file=printer.stdin, flush=True)
            line = printer.stdout.readline().removesuffix("\n")
            if line == "gone":
                return line
            waiting, is_pending, futex_address, on = line.split("\t")
            return None if int(is_pending) else Wait(WAITS[int(waiting)], on, int(futex_address))

        yield ask


@contextlib.contextmanager
def running(source):
    command = [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, process_group=0, **pipes) as program:
        try:
            yield program
        finally:
            os.killpg(program.pid, 9)


def expected_on(program):
    line = program.stdout.readline()
    assert line, "the program failed"
    return line.removesuffix("\n")


@pytest.mark.parametrize(
    ("waiting", "source"), [(waiting, case) for waiting, cases in CASES.items() for case in cases]
)
def test_a_wait_is_named(wait_of, waiting, source):
    with running(source) as program:
        expected = Wait(waiting, expected_on(program))
        wait_for(lambda: wait_of(program.pid) == expected)


def test_a_lock_has_its_address(wait_of):
    source = """
        mutex = ctypes.create_string_buffer(64)
        libc.pthread_mutex_lock(mutex)
        expect(ctypes.addressof(mutex))
        libc.pthread_mutex_lock(mutex)
    """
    with running(source) as program:
        expected = Wait("lock", "", int(expected_on(program)))
        wait_for(lambda: wait_of(program.pid) == expected)


@pytest.mark.parametrize(
    "again",
    [
        "client.close(); connection(); client = socket.socket(fileno=os.dup2(client.fileno(), 99))",
        "other = socket.socket(type=socket.SOCK_DGRAM); other.bind(('127.0.0.1', 0)); "
        "client.connect(other.getsockname()); at = name(other.getsockname())",
    ],
)
def test_a_descriptor_with_a_new_peer_never_has_its_old_one(wait_of, again):
    source = f"""
        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        datagrams()
        kept = server
        client = socket.socket(fileno=os.dup2(client.fileno(), 99))
        try:
            expect(at)
            client.recv(1)
        except KeyboardInterrupt:
            {again}
        expect(at)
        client.recv(1)
    """
    with running(source) as program:
        old = Wait("socket", expected_on(program))
        wait_for(lambda: wait_of(program.pid) == old)
        program.send_signal(signal.SIGUSR1)
        new = Wait("socket", expected_on(program))
        assert new != old
        assert wait_for(lambda: {wait_of(program.pid)} & {old, new}) == {new}


def test_a_wait_keeps_its_peer_when_another_thread_reuses_the_descriptor(wait_of):
    source = """
        def replace(fd):
            sys.stdin.readline()
            connection()
            os.dup2(client.fileno(), fd)
            expect()

        datagrams()
        first = client
        threading.Thread(target=replace, args=[first.fileno()]).start()
        expect(at)
        first.recv(1)
    """
    with running(source) as program:
        expected = Wait("socket", expected_on(program))
        wait_for(lambda: wait_of(program.pid) == expected)
        print(file=program.stdin, flush=True)
        expected_on(program)
        assert wait_of(program.pid) == expected


def test_a_socket_is_found_among_more_than_one_read_holds(wait_of):
    source = """
        others = [socket.create_server(("127.0.0.1", 0)) for _ in range(900)]
        connection()
        expect("a client of " + at)
        accepted.recv(1)
    """
    with running(source) as program:
        expected = Wait("socket", expected_on(program))
        wait_for(lambda: wait_of(program.pid) == expected)


def test_a_thread_that_has_ended_has_no_wait(wait_of):
    with running("expect(); time.sleep(999)") as program:
        expected_on(program)
        wait_for(lambda: wait_of(program.pid) == Wait("sleep", ""))
    assert wait_of(program.pid) == "gone"
