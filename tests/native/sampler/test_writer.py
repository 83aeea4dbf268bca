"""The writer of stack samples, given scripted samples and times, and read by the real reader."""

import ctypes
import os
import random
import resource
import shutil
import struct
import time
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from helpers import MS, ROOT, support_program, wait_for

from perfzone.recording.opening import open_source
from perfzone.recording.stacks import WAITS, Frame, Holder, State, read_stacks

SOURCES = [f"sampler/{name}" for name in ("writer", "store", "sections", "runs", "retention")]
SOURCES += ["sampler/spans", "format/checksum"]
SOURCES += [f"support/{name}" for name in ("text", "map", "system", "secrets", "secret_names")]
SOURCES += ["support/own_io", "support/own_io_ledgers"]
START = 1000 * MS
MIB = 1 << 20
MAIN = Frame("app.py", 1, "main")


class Process(ctypes.Structure):
    _fields_ = (
        *(("directory", c_char_p), ("run_id", c_char_p), ("pid", c_int), ("own_pid", c_int)),
        *(("host", c_char_p), ("start_ns", c_int64), ("max_bytes", c_uint64)),
    )


@pytest.fixture
def library(tmp_path_factory):
    """Each test loads a copy of its own, with fresh static variables."""
    flags = ["-O0", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT}/native"]
    sources = [ROOT / "native" / f"{name}.c" for name in SOURCES]
    built = support_program("scripted_slow_calls.c", *flags, *sources)
    library = ctypes.CDLL(shutil.copy(built, tmp_path_factory.mktemp("writer")))
    library.pz_samples_open.restype = c_void_p
    for name in ("string", "path", "stack"):
        getattr(library, f"pz_samples_{name}").restype = c_uint32
    claim()
    return library


def claim(run="ours"):
    Path("rec").mkdir(exist_ok=True)
    Path("rec/perfzone.run").write_text(f"run={run}\n")


class Writer:
    """Ticks come every millisecond."""

    def __init__(self, library, max_bytes=0, pid=7):
        self.library, self.now_ns = library, START
        directory = os.fsencode(Path("rec").absolute())
        process = Process(directory, b"ours", os.getpid(), pid, b"node.1", START, max_bytes)
        self.file = c_void_p(library.pz_samples_open(ctypes.byref(process)))

    def call(self, name, *arguments):
        return getattr(self.library, f"pz_samples_{name}")(self.file, *arguments)

    def string(self, text):
        return self.call("string", text.encode(), c_size_t(len(text.encode())))

    def stack(self, frames):
        caller = 0
        for file, line, function, _ in frames:
            fields = self.string(function), self.call("path", file.encode()), line, 0
            caller = self.call("stack", struct.pack("<4IQ", caller, *fields))
        return caller

    def add(self, tid, state, is_unchanged=False, task=0, stack=None):
        fields = [self.now_ns, 0, MS, tid, task, stack or self.stack(state.stack)]
        fields += [self.string(state.on or "")]
        fields += [9, self.stack(state.holder.stack), 0] if state.holder else [0, 0, 0]
        record = struct.pack("<Q9IHBB", *fields, 0, WAITS.index(state.waiting), 0)
        self.call("add", record, is_unchanged)

    def stay(self, ticks, state, is_unchanged=False):
        for _ in range(ticks):
            self.now_ns += MS
            self.add(1, state, is_unchanged)
            if self.now_ns % (100 * MS) == 0:
                self.flush()

    def note(self, key, value):
        self.call("note", key.encode(), value.encode())

    def flush(self):
        """Also waits until the file has been made smaller, if that has begun."""

        def is_settled():
            self.call("flush", c_int64(self.now_ns))
            return not any(Path("rec").glob("*~"))

        wait_for(is_settled)

    def close(self):
        self.call("close", c_int64(self.now_ns))


def read():
    source = open_source("rec")
    (stacks,), warnings = read_stacks(source)
    return stacks, source.survey_samples().warnings + warnings


def ticks_in(stacks):
    """The state of each single sample, by its tid and time."""
    states, indices = stacks.states(stacks.samples)
    return {
        (int(run["tid"]), int(run["from_ns"]) + tick * MS): states[index]
        for run, index in zip(stacks.samples, indices, strict=True)
        for tick in range(run["count"])
    }


def random_state(chooser, functions=30):
    def frames():
        numbers = [chooser.randrange(functions) for _ in range(chooser.randrange(3))]
        return (MAIN, *(Frame(f"é{each % 3}.py", each + 1, f"f{each}") for each in numbers))

    if chooser.random() < 0.5:
        return State(frames())
    if chooser.random() < 0.5:
        return State(frames(), "socket", f"10.0.0.{chooser.randrange(4)}:80")
    return State(frames(), "lock", None, Holder("holder", frames()))


def run_two_threads(writer, ticks, seed, after_flush=lambda: None):
    chooser, truth, states = random.Random(seed), {}, {}
    for _ in range(ticks):
        writer.now_ns += MS
        writer.note("thread-9", "holder")
        for tid, chance_of_moving in ((1, 0.9), (2, 0.002)):
            has_moved = tid not in states or chooser.random() < chance_of_moving
            if has_moved:
                states[tid] = random_state(chooser)
            writer.add(tid, states[tid], not has_moved)
            truth[tid, writer.now_ns] = states[tid]
        if writer.now_ns % (100 * MS) == 0:
            writer.flush()
            after_flush()
    return truth


def assert_what_is_watched_is_whole(stacks, truth):
    found = ticks_in(stacks)
    assert len(found) == stacks.samples["count"].sum()
    assert found.items() <= truth.items()
    tids, times_ns = np.array(list(truth)).T
    is_watched = stacks.is_watched(tids, times_ns - 1, times_ns)
    assert all(key in found for key, is_wanted in zip(truth, is_watched, strict=True) if is_wanted)


def test_every_sample_comes_back(library):
    writer = Writer(library)
    truth = run_two_threads(writer, 2050, seed=1)
    writer.call("count_torn")
    writer.note("rate", "500")
    writer.note("rate", "1000")
    writer.close()
    stacks, warnings = read()
    assert ticks_in(stacks) == truth
    assert stacks.samples["weight_ns"].sum() == len(truth) * MS
    assert (stacks.host, stacks.pid, stacks.rate, stacks.torn) == ("node.1", 7, 1000, 1)
    assert stacks.header.pid_namespace == os.stat("/proc/self/ns/pid").st_ino
    assert stacks.command[0] == Path("/proc/self/cmdline").read_text().partition("\0")[0]
    assert stacks.path.name.startswith("node_1-7-")
    assert (stacks.start_ns, stacks.end_ns) == (START, writer.now_ns)
    assert stacks.is_watched(1, [START - 1, START], writer.now_ns).tolist() == [False, True]
    assert (stacks.is_live, warnings) == (False, [])


def test_a_live_file_claims_only_the_samples_that_it_has(library):
    writer = Writer(library)
    seen = []
    truth = run_two_threads(writer, 1500, seed=2, after_flush=lambda: seen.append(read()))
    writer.close()
    for flushes, (stacks, warnings) in enumerate(seen, 1):
        assert (stacks.is_live, warnings) == (True, [])
        assert stacks.is_watched(2, START, START + max(flushes - 11, 1) * 100 * MS)
        assert_what_is_watched_is_whole(stacks, truth)


def test_a_thread_that_stays_shows_at_once_and_then_takes_one_record_a_second(library):
    writer = Writer(library)
    asleep = State((MAIN,), "sleep")
    writer.stay(100, asleep, is_unchanged=True)
    assert read()[0].samples["count"].tolist() == [100]
    writer.stay(2500, asleep, is_unchanged=True)
    assert read()[0].samples["count"].tolist() == [100, 1001, 1001]
    writer.call("end_runs")
    writer.flush()
    assert read()[0].samples["count"].tolist() == [100, 1001, 1001, 498]
    writer.stay(2, asleep)
    writer.close()
    assert read()[0].samples["count"].tolist()[4:] == [1, 1]


def test_each_suspended_task_has_runs_of_its_own(library):
    writer = Writer(library)
    for _ in range(10):
        writer.now_ns += MS
        writer.add(1, State((MAIN,), "poll"), True)
        for task in (5, 6):
            writer.add(1, State((MAIN,), "await"), True, task)
    writer.close()
    assert sorted(read()[0].samples[["task", "count"]].tolist()) == [(0, 10), (5, 10), (6, 10)]


def test_skipped_time_is_not_watched(library):
    writer = Writer(library)
    writer.stay(300, State((MAIN,), "sleep"), is_unchanged=True)
    writer.now_ns += 500 * MS
    writer.call("skip", c_int64(writer.now_ns))
    writer.stay(50, State((MAIN,)))
    writer.close()
    spans_ns = START + MS * np.array([[0, 300], [299, 301], [400, 500], [800, 850]])
    assert read()[0].is_watched(1, *spans_ns.T).tolist() == [True, False, False, True]


def test_a_process_without_samples_leaves_no_file_and_only_a_few_refusals_do(library):
    Writer(library).close()
    assert os.listdir("rec") == ["perfzone.run"]
    for pid in range(1, 100):
        writer = Writer(library, pid=pid)
        writer.note("refusal", "stacks are not sampled: allow it")
        writer.now_ns += MS
        writer.close()
    source = open_source("rec")
    assert len(source.sample_files()) == 8
    assert source.survey_samples().warnings == ["stacks are not sampled: allow it"]
    assert not read_stacks(source)[0][0].is_watched(1, START, START + 1)


def test_memory_is_bounded_by_generations_and_a_stale_id_is_never_taken_for_another(library):
    writer = Writer(library)
    stale = writer.stack([MAIN])
    writer.stay(1, State((MAIN,)))
    for number in range(2100):
        writer.string(f"{number:4000}")
    assert writer.call("generation") == 0
    writer.flush()
    assert writer.call("generation") == 1
    other = State((Frame("other.py", 2, "other"),))
    writer.stay(1, other)
    writer.add(2, other, stack=stale)
    writer.close()
    stacks, (warning,) = read()
    assert list(ticks_in(stacks).values()) == [State((MAIN,)), other]
    assert warning.startswith("1 stack sample of process 7 could not be kept")
    assert stacks.is_watched(2, START, [START + MS, START + 2 * MS]).tolist() == [True, False]


def test_the_size_limit_keeps_the_newest_and_the_wanted_calls_whole(library):
    too_long, slow, stuck, too_late = (1, 9000, 1), (150, 230, 1), (20, None, 2), (30, 110, 1)
    fillers = [(at, at + 80, 1) for at in range(300, 5000, 100)]
    for from_ms, to_ms, tid in (too_long, slow, stuck, *fillers, too_late):
        to_ns = START + to_ms * MS if to_ms else 2**63 - 1
        library.want_call(c_int64(START + from_ms * MS), c_int64(to_ns), c_uint64(tid))
    writer, sizes = Writer(library, 2 * MIB), []
    truth = run_two_threads(
        writer, 12_000, 3, lambda: sizes.extend(map(os.path.getsize, Path("rec").glob("*.pzs")))
    )
    writer.close()
    assert max(sizes) <= 2 * MIB // 4 * 5 // 8
    assert np.sum(np.diff(sizes) < 0) >= 3

    stacks, (warning,) = read()
    assert "reached their share of --max-size" in warning
    assert_what_is_watched_is_whole(stacks, truth)
    calls = [slow, stuck, (11_500, 12_000, 1), too_long, too_late]
    is_kept = [
        stacks.is_watched(tid, START + from_ms * MS, START + (to_ms or 12_000) * MS)
        for from_ms, to_ms, tid in calls
    ]
    assert is_kept == [True, True, True, False, False]


def test_the_limit_holds_while_the_smaller_file_is_made_and_however_many_stacks_there_are(library):
    writer, truth = Writer(library, MIB), {}
    for tick in range(8000):
        writer.now_ns += MS
        state = truth[1, writer.now_ns] = State((MAIN, Frame("app.py", 2, f"{tick:200}")))
        writer.add(1, state)
        if tick % 50 == 0:
            writer.call("flush", c_int64(writer.now_ns))
            assert sum(map(os.path.getsize, Path("rec").glob("*.pz?"))) <= MIB // 4
    writer.flush()
    writer.close()
    assert_what_is_watched_is_whole(read()[0], truth)
    assert len(os.listdir("rec")) == 2


def test_a_write_that_fails_loses_only_its_own_samples(library):
    writer, state = Writer(library), State((MAIN,))
    writer.stay(100, state)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        writer.stay(200, state)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.stay(100, state)
    writer.close()
    stacks, warnings = read()
    assert warnings == ["200 stack samples of process 7 could not be written (File too large)"]
    assert list(ticks_in(stacks).values()) == [state] * 200
    starts_ns = START + 100 * MS * np.arange(4)
    assert stacks.is_watched(1, starts_ns, starts_ns + 100 * MS).tolist() == [1, 0, 0, 1]


def test_with_no_room_for_a_header_an_empty_file_says_so(library):
    writer = Writer(library)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        writer.stay(200, State((MAIN,)))
        writer.close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (warning,) = open_source("rec").survey_samples().warnings
    assert "it is empty, as when the disk was full" in warning


def test_nothing_is_written_to_a_removed_directory_or_to_that_of_another_run(library):
    writer, state = Writer(library), State((MAIN,))
    writer.stay(100, state)
    shutil.rmtree("rec")
    writer.stay(100, state)
    assert not Path("rec").exists()
    claim("theirs")
    writer.stay(100, state)
    assert os.listdir("rec") == ["perfzone.run"]
    claim()
    writer.stay(100, state)
    writer.close()
    stacks, _ = read()
    assert list(ticks_in(stacks).values()) == [state] * 100
    assert stacks.is_watched(1, [START, START + 300 * MS], writer.now_ns).tolist() == [False, True]


def test_the_file_has_the_mode_that_the_umask_gives(library):
    before = os.umask(0o027)
    try:
        writer = Writer(library, MIB)
        writer.stay(3500, State((MAIN,)))
        writer.close()
    finally:
        os.umask(before)
    stacks, _ = read()
    assert stacks.header.status.has_reached_limit
    assert stacks.path.stat().st_mode & 0o777 == 0o640


def test_a_source_that_changed_after_the_process_began_is_not_shown(library):
    old, edited = Path("old.py").absolute(), Path("edited.py").absolute()
    old.write_text("old()\n")
    wait_for(lambda: time.time_ns() > old.stat().st_ctime_ns)
    writer = Writer(library)
    began_ns = time.time_ns()
    wait_for(lambda: edited.write_text("new()\n") and edited.stat().st_ctime_ns > began_ns)
    frames = Frame(str(old), 1, "f"), Frame("old.py", 1, "g"), Frame(str(edited), 1, "h")
    writer.stay(1, State(frames))
    writer.close()
    assert list(map(read()[0].source_line, frames)) == ["old()", "old()", None]
