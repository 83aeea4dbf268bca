"""`-e io`, with known answers from the real kernel."""

import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from helpers import (
    assert_in_some_run,
    compiled,
    flat,
    perfzone,
    python,
    recorded,
    row,
    rows,
    run,
    script,
)
from machines import WITHOUT_PERF, sandboxed

import perfzone as pz

pytestmark = pytest.mark.unsanitized  # A sanitizer reads and writes for itself.

EVENTS = (
    *("read-bytes", "written-bytes", "read-syscalls", "write-syscalls"),
    *("disk-read-bytes", "disk-written-bytes"),
)
SIZE = 5_000_000
IO = {"PERFZONE_EVENTS": "io"}
COPY = "dd bs=65536 status=none"  # Some versions of cat use splice(), which is not counted.
STARTS = {"with perf": (), "without perf": WITHOUT_PERF}

# Source that gives a program `read(size)`, which makes one system call.
READ = """
        zeros = os.open("/dev/zero", os.O_RDONLY)
        def read(size):
            assert len(os.read(zeros, size)) == size
"""


def made(call):
    """The counts that depend on nothing but the program. A cold page of code is a disk's read."""
    return tuple(call[event] for event in EVENTS[:4])


def reading(size, calls=1):
    return (size, 0, calls, 0)


def totals(recording, zone):
    counters = flat(recording)[zone]["counters"]
    return {event: counters[event]["value"] for event in EVENTS}


def record_with(start, source, events="io", **variables):
    shutil.rmtree("rec", ignore_errors=True)
    env = {"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": events, **variables}
    run([*STARTS[start], sys.executable, script(source)], env=env)
    return pz.load("rec")


def kernel_counts():
    lines = Path("/proc/thread-self/io").read_text().splitlines()
    return {name: int(value) for name, value in (line.split(": ") for line in lines)}


@pytest.fixture
def data():
    Path("data").write_bytes(bytes(SIZE))
    with open("data", "rb", buffering=0) as file:
        yield file


def test_a_call_has_its_own_reads_beside_a_thread_and_a_task(data):
    source = f"""
        import asyncio, threading
        fd = os.open("data", os.O_RDONLY)
        turn = threading.Barrier(2)

        def in_thread():
            with pz.zone("thread"):
                for _ in range(5):
                    turn.wait()
                    os.pread(fd, {SIZE // 5}, 0)
                    turn.wait()

        async def in_task(name):
            with pz.zone(name):
                for _ in range(5):
                    if name == "first":
                        turn.wait()
                    os.pread(fd, {SIZE // 5}, 0)
                    if name == "first":
                        turn.wait()
                    await asyncio.sleep(0)

        async def main():
            await asyncio.gather(in_task("first"), in_task("second"))

        threading.Thread(target=in_thread).start()
        asyncio.run(main())
    """
    recording = recorded(source, env=IO)
    for name in "thread", "first", "second":
        assert made(row(recording, name)) == reading(SIZE, 5)


def test_writes_are_counted_and_go_to_the_parent_too():
    with open("out", "wb", 0) as file, pz.record(events="io") as recording, pz.zone("parent"):
        file.write(bytes(1000))
        with pz.zone("child"):
            os.writev(file.fileno(), [bytes(SIZE), b"!"])
    assert made(row(recording, "child")) == (0, SIZE + 1, 0, 1)
    assert made(row(recording, "parent")) == (0, SIZE + 1001, 0, 2)


def test_the_disks_part_is_what_the_kernel_saw(data):
    """The answer is taken from the kernel, as tmpfs has no disk and gives 0."""

    def measure():
        os.fsync(data.fileno())
        os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with pz.record(events="io") as recording, open("out", "wb", buffering=0) as out:
            before = kernel_counts()
            with pz.zone("cold"):
                os.pread(data.fileno(), SIZE, 0)
            with pz.zone("cached"):
                os.pread(data.fileno(), SIZE, 0)
            with pz.zone("write"):
                out.write(bytes(SIZE))
            seen = {name: value - before[name] for name, value in kernel_counts().items()}
        return (
            row(recording, "cold")["disk-read-bytes"] - seen["read_bytes"],
            row(recording, "cached")["disk-read-bytes"],
            row(recording, "write")["disk-written-bytes"] - seen["write_bytes"],
        )

    assert_in_some_run(measure, (0, 0, 0))


@pytest.mark.parametrize("write", ["mapped", "buffered"])
@pytest.mark.parametrize("start", STARTS)
def test_nothing_of_the_recorders_is_counted(start, write):
    """Blocks fill, names are defined, and the thread sleeps and faults, which all make it work."""
    source = """
        import mmap
        with pz.zone("parent"):
            for number in range(10_000):
                with pz.zone("empty", number=number):
                    pass
                if number % 500 == 0:
                    with pz.zone(f"new {number}"), mmap.mmap(-1, 1 << 20) as memory:
                        memory.write(bytes(1 << 20))
                        time.sleep(0.001)
                    pz.frame()
    """
    events = "io,cpu-clock,peak-rss-growth"

    def dirtied():
        counts = totals(record_with(start, source, events, PERFZONE_WRITE=write), "parent")
        assert made(counts) == reading(0, 0)
        return counts["disk-written-bytes"]

    assert_in_some_run(dirtied, 0)


@pytest.mark.parametrize("start", STARTS)
def test_stores_to_a_block_that_was_written_back_are_not_counted(start):
    source = """
        import glob, threading
        with pz.zone("first"):
            recording = open(*glob.glob("rec/*.pzr"), "rb")
        def write_back():
            # A file system may charge the caller of fdatasync() for its own structures.
            thread = threading.Thread(target=os.fdatasync, args=[recording])
            thread.start()
            thread.join()
        with pz.zone("parent"):
            with pz.zone("ends at once"):
                write_back()
            with pz.zone("is tagged"):
                write_back()
                pz.tag(number=1)
            write_back()
            for _ in range(600):
                with pz.zone("empty", number=1):
                    pass
    """
    assert_in_some_run(lambda: row(record_with(start, source), "parent")["disk-written-bytes"], 0)


def test_a_file_that_takes_the_descriptors_number_is_never_read():
    source = f"""{READ}
        import ctypes, select
        with pz.zone("before"):
            pass
        (ours,) = (
            int(fd) for fd in os.listdir("/proc/self/fd")
            if os.path.realpath(f"/proc/self/fd/{{fd}}").endswith("/io")
        )
        with open("theirs", "w") as file:
            file.write("rchar: 1\\n")
        libc = ctypes.CDLL(None)
        watcher = libc.inotify_init1(0)
        assert libc.inotify_add_watch(watcher, b"theirs", 1) > 0  # IN_ACCESS
        with pz.zone("replaces"):
            read(100)
            os.dup2(os.open("theirs", os.O_RDONLY), ours)
            read(100)
        with pz.zone("after"):
            read(300)
        assert select.select([watcher], [], [], 0)[0] == []
        assert os.read(ours, 5) == b"rchar"
    """
    recording = recorded(source, env=IO)
    assert made(row(recording, "replaces")) == reading(200, 2)
    assert made(row(recording, "after")) == reading(300)


def test_a_forked_child_counts_its_own():
    source = f"""{READ}
        with pz.zone("parent"):
            read(100)
            if not os.fork():
                with pz.zone("child"):
                    read(2000)
                os._exit(0)
            os.wait()
    """
    recording = recorded(source, env=IO)
    assert 100 <= row(recording, "parent")["read-bytes"] < 2000  # Python's fork may read /proc.
    assert made(row(recording, "child")) == reading(2000)


def test_sampled_calls_are_exact():
    source = f"""{READ}
        for _ in range(400):
            with pz.zone("call"):
                read(10)
            read(1000)
    """
    recording = recorded(source, env={**IO, "PERFZONE_COUNTER_SAMPLE": "4"})
    assert {made(call) for call in rows(recording, "call")} == {reading(10), (None,) * 4}


def test_the_other_threads_counts_leave_out_their_probes_and_blocks():
    source = f"""{READ}
        import threading
        def work():
            for _ in range(10_000):
                with pz.zone("empty"):
                    pass
            read({SIZE})
        def start_work():
            with pz.zone("joins"):
                ready.wait()
            ready.wait()
            work()
            ready.wait()
            ready.wait()
        ready = threading.Barrier(2)
        with pz.zone("first"):
            threading.Thread(target=start_work).start()
            ready.wait()
        with pz.zone("waits"):
            ready.wait()
            read(7)
            ready.wait()
        ready.wait()
    """
    call = row(recorded(source, env={**IO, "PERFZONE_SCOPE": "process"}), "waits")
    assert made(call) == reading(7)
    # A probe that another thread is making just then can move a few bytes to the next call.
    assert call["others.read-bytes"] == pytest.approx(SIZE, abs=1000)
    assert call["others.written-bytes"] == 0


def test_a_c_program_is_counted():
    source = """
        #include <fcntl.h>
        #include <perfzone.h>
        #include <unistd.h>

        int main(void)
        {
            static char buffer[12345];
            int fd = open("/dev/zero", O_RDWR);
            PZ_ZONE("copy");
            return read(fd, buffer, sizeof buffer) < 0 || write(fd, buffer, 99) < 0;
        }
    """
    perfzone("run", "-o", "rec", "-e", "io", "--", compiled(source))
    assert made(row(pz.load("rec"), "copy")) == (12345, 99, 1, 1)


def test_counters_and_a_recording_leave_each_other_out(data):
    counters = pz.Counters("io,cpu-clock")
    with pz.record(events="io") as recording, pz.zone("outer"), counters:
        for _ in range(10_000):
            with pz.zone("empty"):
                pass
        data.read(100)
    assert made(counters) == made(row(recording, "outer")) == reading(100)


@pytest.mark.parametrize(("scope", "expected"), [("thread", 100), ("process", 1100)])
def test_counters_cover_a_thread_or_the_process(scope, expected):
    source = f"""{READ}
        import threading
        with pz.Counters("io", scope="{scope}") as counters:
            read(100)
            thread = threading.Thread(target=read, args=[1000])
            thread.start()
            thread.join()
        print(counters["read-bytes"])
    """
    assert int(python(source).stdout) == expected


def test_counters_follow_another_process_until_it_is_gone():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(COPY.split(), **pipes) as child:

        def echo(size):
            child.stdin.write(bytes(size))
            assert len(child.stdout.read(size)) == size

        echo(1)
        echo(1)  # The kernel has now counted the first in full, but maybe not the second.
        with pz.Counters("io", pid=child.pid) as counters:
            echo(1000)
        assert counters["read-bytes"] == 1000
        counters.start()
    counters.stop()
    assert counters["read-bytes"] is None
    assert "the process has ended" in counters.reason("read-bytes")


def test_counters_that_another_thread_stops_are_null():
    counters = pz.Counters("io")
    counters.start()
    thread = threading.Thread(target=counters.stop)
    thread.start()
    thread.join()
    assert "only by that thread" in counters.reason("read-bytes")


def test_bench_gives_one_calls_counts(data):
    assert made(pz.bench(lambda: os.pread(data.fileno(), 500, 0), "io")) == reading(500)


def test_stat_counts_a_command_with_its_children(data):
    line = f"{COPY} < data | {COPY} > /dev/null"
    perfzone("stat", "-e", "io", "-o", "out.json", "--", "sh", "-c", line)
    counters = json.loads(Path("out.json").read_text())["counters"]
    assert counters["read-bytes"]["value"] == pytest.approx(2 * SIZE, rel=0.01)
    assert counters["written-bytes"]["value"] == 2 * SIZE


def test_the_report_says_that_sockets_are_left_out():
    first, second = socket.socketpair()
    with first, second, pz.record(events="io") as recording, pz.zone("talks"):
        threading.Timer(0.05, first.send, [b"hello"]).start()
        assert second.recv(5) == b"hello"
    assert made(row(recording, "talks")) == reading(0, 0)
    assert "leave out recv() and send()" in " ".join(recording.report().as_dict()["notes"])


NOT_DUMPABLE = """
    import ctypes
    if os.geteuid() == 0:
        os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
"""
NO_DESCRIPTORS = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    while os.dup(0) < 56:
        pass
"""


@pytest.mark.parametrize(
    ("setting_up", "hidden", "fix"),
    [
        (NOT_DUMPABLE, None, "prctl(PR_SET_DUMPABLE, 1)"),
        (NO_DESCRIPTORS, None, "raise `ulimit -n`"),
        ("", "/proc/thread-self/io", "CONFIG_TASK_IO_ACCOUNTING"),
        ("", "/proc", "not mounted here; mount it"),
    ],
    ids=["not dumpable", "no descriptors", "no accounting", "no /proc"],
)
def test_what_cannot_be_counted_is_null_with_the_fix(setting_up, hidden, fix):
    source = """
        import json, warnings
        warnings.simplefilter("ignore")
        pz.Counters("io").close()  # This loads what a process without privileges could not.
        {}
        with pz.Counters("io") as counters:
            pass
        print(json.dumps([(counters[at], counters.reason(at)) for at in range(6)]))
    """
    source = textwrap.dedent(source).format(textwrap.dedent(setting_up))
    counts = json.loads(python(source, env=sandboxed(hidden) if hidden else None).stdout)
    assert all(value is None and fix in reason for value, reason in counts)
