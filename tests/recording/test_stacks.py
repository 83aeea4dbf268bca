"""Reading files of stack samples, whole or damaged, and their place in a recording."""

import os
import random
import shutil
import struct
import sys
from pathlib import Path

import handmade
import numpy as np
import pytest
from handmade_stacks import MS, Samples, sealed, section
from helpers import WITHOUT_SANITIZER, error_line, perfzone, run, strict_json

import perfzone as pz
from perfzone.recording.directory import Remark, Source, copy_into, discard
from perfzone.recording.opening import open_source
from perfzone.recording.process import read_processes
from perfzone.recording.stack_files import has_stacks
from perfzone.recording.stacks import Frame, Holder, State, read_stacks, stacks_of

MAIN = Frame("app.py", 1, "main")


def recorded(**identity):
    """One call of 10 ms, with its samples."""
    file = handmade.File(**identity)
    thread = file.thread()
    start_ns = identity.get("start_ns", 0)
    thread.call("request", start_ns, start_ns + 10 * MS)
    samples = Samples(file)
    samples.fill(thread, start_ns, start_ns + 10 * MS, [MAIN])
    return samples


def read(path="handmade"):
    """The samples of the only process, and all warnings."""
    source = open_source(path)
    (stacks,), warnings = read_stacks(source)
    return stacks, read_processes(source)[1] + warnings


def states_in(stacks):
    states, indices = stacks.states(stacks.samples)
    return [states[index] for index in indices]


def four_sections():
    """Each covers 10 ms. The first and the third define a stack, which the next uses again."""
    samples = Samples()
    for at, function in enumerate("aabb"):
        samples.fill(1, at * 10 * MS, (at + 1) * 10 * MS, [Frame(f"{function}.py", 2, function)])
        samples.flush((at + 1) * 10 * MS)
    return samples


def watched_sections(stacks):
    starts_ns = 10 * MS * np.arange(4)
    return stacks.is_watched(1, starts_ns, starts_ns + 10 * MS).tolist()


def test_a_sample_has_its_stack_wait_and_holder():
    samples = Samples()
    native = Frame("libz.so", None, "deflate", True)
    samples.name(2, "worker")
    samples.add(1, 3 * MS, [MAIN], "lock", holder=(2, [MAIN, native]))
    samples.add(1, 1 * MS, [MAIN, "db.py:0 wait"], "socket", "10.0.0.1:5432")
    samples.add(1, 4 * MS, [MAIN], "await", holder=(0, [MAIN]))
    samples.add(3, 5 * MS, [MAIN], "await")
    samples.write()
    stacks, warnings = read()
    assert states_in(stacks) == [
        State((MAIN, Frame("db.py", None, "wait")), "socket", "10.0.0.1:5432"),
        State((MAIN,), "lock", None, Holder("worker", (MAIN, native))),
        *[State((MAIN,), "await")] * 2,
    ]
    assert [stacks.state(sample) for sample in stacks.samples] == states_in(stacks)
    assert len(stacks.states(stacks.samples)[0]) == 3
    assert (stacks.thread_name(3), warnings) == ("3", [])


def test_threads_that_share_a_name_are_told_apart_unless_they_are_given_others():
    samples = Samples()
    for tid in (2, 3):
        samples.name(tid, "python")
        samples.add(1, tid, [MAIN], "gil", holder=(tid, [MAIN]))
    (stacks,), _ = read_stacks(samples.source())
    states, _ = stacks.states(stacks.samples, {3: "worker"})
    assert [state.holder.thread for state in states] == ["python 2", "worker"]


def test_a_native_frame_gets_its_name_only_from_an_unchanged_library():
    Path("library.c").write_text("int planted(void) { return 1; }")
    run(["cc", "-shared", "library.c", "-o", "library.so"], env=WITHOUT_SANITIZER)
    samples = Samples()
    evaluation = Frame("python", None, "_PyEval_EvalFrameDefault", True)
    for offset in range(1, os.path.getsize("library.so"), 4):
        samples.add(1, offset, [MAIN, evaluation, Frame("library.so", None, offset, True)])
    samples.write()
    assert State((MAIN, Frame("library.so", None, "planted", True))) in states_in(read()[0])
    os.utime("library.so", ns=(1, 1))
    assert set(states_in(read()[0])) == {State((MAIN, Frame("library.so", None, "", True)))}


def test_a_very_deep_stack_keeps_its_innermost_frames():
    frames = tuple(Frame("app.py", line, "f") for line in range(1, 5001))
    samples = Samples()
    numbers = {depth: samples.stack(frames[:depth]) for depth in (5000, 910, 3, 300, 4500)}
    (stacks,), _ = read_stacks(samples.source())
    for depth, number in numbers.items():
        assert stacks.stack(number) == frames[:depth][-4096:]


def test_a_kept_span_is_of_one_thread_and_joins_the_newest_samples():
    samples = Samples()
    samples.skip(50 * MS)
    samples.keep(1, 10 * MS, 20 * MS)
    samples.keep(1, 40 * MS, 50 * MS)
    samples.flush(60 * MS, complete_ns=58 * MS)
    spans = {(1, 10, 20): 1, (2, 10, 20): 0, (1, 15, 45): 0, (1, 45, 58): 1, (2, 45, 58): 0}
    spans |= {(2, 50, 58): 1, (2, 50, 59): 0}
    tids, from_ms, to_ms = np.array(list(spans)).T
    (stacks,), _ = read_stacks(samples.source())
    assert stacks.is_watched(tids, from_ms * MS, to_ms * MS).tolist() == list(spans.values())


def test_a_window_cuts_the_runs_and_what_is_watched():
    path = four_sections().write()
    (stacks,), _ = read_stacks(Source(path.parent, 7 * MS, 22 * MS))
    assert stacks.samples["count"].tolist() == [3, 10, 2]
    assert watched_sections(stacks) == [False, True, False, False]


def test_the_newest_samples_of_some_processes_can_be_read_alone():
    four_sections().write()
    source = recorded(pid=43).source()
    (stacks,), _ = read_stacks(source, only={("", 42)}, last_ns=5 * MS)
    assert states_in(stacks) == [State((Frame("b.py", 2, "b"),))]
    assert watched_sections(stacks) == [False, False, False, True]


def test_each_process_finds_its_own_samples_despite_exec_reuse_and_namespaces():
    expected = []
    cases = [("a", 0, 1), ("a", 20, 1), ("a", 40, 1), ("a", 1, 2), ("b", 2, 1)]
    for host, start_ms, namespace in cases:
        file = handmade.File(pid=1, start_ns=start_ms * MS, start_wall_ns=10**18 + start_ms)
        file.properties = [f"host={host}", f"pid-namespace={namespace}"]
        samples = Samples(file)
        samples.pid_namespace = namespace
        samples.start_ns += MS  # The sampler may come after the recorder.
        samples.fill(1, samples.start_ns, samples.start_ns + 10 * MS, [MAIN])
        path = samples.write()
        expected.append((path.stem, path.name))
    handmade.File(pid=2).write("handmade/unsampled.pzr")
    source = open_source("handmade")
    stacks, _ = read_stacks(source)
    found = {each.file.stem: stacks_of(stacks, each) for each in read_processes(source)[0]}
    assert found.pop("unsampled") is None
    assert {stem: each.path.name for stem, each in found.items()} == dict(expected)
    for stem, name in expected:
        assert read(f"handmade/{stem}.pzr")[0].path.name == read(f"handmade/{name}")[0].path.name


# ---- Damage ----


@pytest.mark.parametrize("offset", [20, 100])  # in a section's header, and in its body
@pytest.mark.parametrize(
    ("damaged", "left"), [(0, [0, 0, 1, 1]), (1, [1, 0, 1, 1]), (3, [1, 1, 1, 0])]
)
def test_damage_loses_one_section_and_the_samples_of_its_stacks(damaged, left, offset):
    samples = four_sections()
    data = bytearray(samples.sections[damaged])
    data[offset] ^= 1
    samples.sections[damaged] = bytes(data)
    samples.write()
    stacks, (warning,) = read()
    assert "is damaged or cut short" in warning
    assert watched_sections(stacks) == left
    assert (stacks.samples["from_ns"] // (10 * MS)).tolist() == np.flatnonzero(left).tolist()


@pytest.mark.parametrize("bytes_cut", [1, 128])  # The last section has 128.
def test_a_file_that_is_cut_short_says_so_once(bytes_cut):
    path = four_sections().write()
    os.truncate(path, path.stat().st_size - bytes_cut)
    stacks, (warning,) = read()
    assert "is damaged or cut short" in warning
    assert watched_sections(stacks) == [True, True, True, False]


@pytest.mark.parametrize("offset", [130, 200])
def test_a_damaged_status_or_note_loses_no_sample(offset):
    path = four_sections().write()
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    stacks, (warning,) = read()
    assert "is damaged" in warning
    assert all(watched_sections(stacks))


def sample_of(stack):
    return struct.pack("<Q9IHBB", 5, 0, MS, 1, 0, stack, 0, 0, 0, 0, 1, 200, 0)


def test_a_cycle_of_callers_is_damage_and_an_unknown_wait_is_blocked():
    stacks = b"".join(struct.pack("<4IQ", caller, 0, 0, 0, 0) for caller in (2, 1, 3, 2, 0))
    samples = Samples()
    samples.sections = [section(stacks + b"".join(map(sample_of, range(1, 7))), (0, 0, 5, 0, 0, 6))]
    samples.write()
    found, (warning,) = read()
    assert states_in(found) == [State((Frame("", None, "", True),), "blocked")]
    assert "is damaged" in warning


def use_all_of(stacks):
    for state in stacks.states(stacks.samples)[0]:
        assert all(stacks.source_line(frame) is None for frame in state.stack)
    stacks.is_watched(stacks.samples["tid"], stacks.samples["from_ns"], stacks.samples["from_ns"])


def busy_file(chooser):
    samples = Samples()
    for at in range(40):
        frames = [f"{chooser.choice('abc')}.py:{chooser.randrange(9)} f" for _ in range(3)]
        samples.name(at % 3 + 1, f"thread {at % 3}")
        samples.keep(1, 0, at)
        samples.add(1, at * MS, frames, "lock", f"lock {at % 7}", holder=(0, frames[:1]))
        if at % 8 == 7:
            samples.flush(at * MS)
    return samples


def test_no_damage_makes_the_reader_fail_or_invent_a_sample():
    chooser = random.Random(1)
    path = busy_file(chooser).write()
    original, stacks = path.read_bytes(), read()[0]
    truth = dict(zip(stacks.samples["from_ns"].tolist(), states_in(stacks), strict=True))
    for _ in range(150):
        data = bytearray(original)
        at, size = chooser.randrange(4096, len(data)), chooser.choice([1, 8, 100, 1000])
        data[at : at + size] = chooser.choice([b"", bytes(size), chooser.randbytes(size), b"PZsc"])
        path.write_bytes(data)
        stacks, warnings = read()
        found = dict(zip(stacks.samples["from_ns"].tolist(), states_in(stacks), strict=True))
        assert found.items() <= truth.items()
        assert len(warnings) == (data != original)
        assert not any(stacks.is_watched(1, ns - 1, ns) for ns in truth.keys() - found.keys())


def test_no_values_under_valid_checksums_make_the_reader_fail():
    chooser = random.Random(2)
    samples = busy_file(chooser)
    intact = samples.sections
    header = samples.to_bytes()[:4096]
    path = samples.write()

    def spoiled(data):
        data = bytearray(data)
        for _ in range(chooser.choice([0, 0, 1, 5])):
            value = chooser.choice([0, 1, 2, 9, 2**31, 2**32 - 1, chooser.getrandbits(32)])
            struct.pack_into("<I", data, 4 * chooser.randrange(len(data) // 4), value)
        return bytes(data)

    for _ in range(120):
        parts = [sealed(header[:16] + spoiled(header[16:112])), sealed(spoiled(header[120:168]))]
        parts.append(header[176:])
        for data in chooser.choices(intact, k=5) if chooser.random() < 0.3 else intact:
            body = spoiled(data[80:])
            checksum = struct.pack("<Q", handmade.checksum(handmade.words(body), 0))
            parts += [sealed(b"PZsc" + spoiled(data[4:64]) + checksum), body]
        path.write_bytes(b"".join(parts))
        use_all_of(read()[0])
        for source in (Source(path, 5 * MS, 20 * MS), Source(path)):
            use_all_of(read_stacks(source, last_ns=10 * MS)[0][0])


def test_a_newer_version_is_refused_but_the_calls_are_still_read():
    samples = recorded()
    samples.version = 2
    path = samples.write()
    refusal = "it has format version 2, and this perfzone reads up to version 1; upgrade perfzone"
    assert refusal in error_line(perfzone("report", path, status=2))
    source = open_source("handmade")
    (process,), (warning,) = read_processes(source)
    assert (refusal in warning, process.pid, read_stacks(source)[0]) == (True, 42, [])


def test_a_fifo_or_a_directory_with_the_suffix_is_passed_over():
    recorded().write()
    os.mkfifo("handmade/fifo.pzs")
    os.mkdir("handmade/directory.pzs")
    _, warnings = read()
    assert ["not a regular file" in warning for warning in warnings] == [True, True]


# ---- Source lines ----


def test_a_source_line_is_given_only_while_its_file_is_unchanged():
    texts = {
        "kept.py": b"# coding: latin-1\r\n\x0c\n    caf\xe9()\n",
        "undecodable.py": b"\n\n\xff\n",
        "huge.py": b"\n" * (9 << 20),
        **dict.fromkeys(["edited.py", "gone.py", "replaced.py"], b"a\nb\nc\n"),
    }
    for name, text in texts.items():
        Path(name).write_bytes(text)
    os.mkfifo("fifo.py")
    frames = [Frame(name, 3, "f") for name in (*texts, "fifo.py", "/dev/zero", ".", "<string>")]
    samples = Samples()
    samples.add(1, 0, frames)
    source = samples.source()
    Path("edited.py").write_text("d\ne\nf\n")
    os.utime("edited.py", ns=(1, 1))
    os.remove("gone.py")
    os.remove("replaced.py")
    os.mkfifo("replaced.py")
    (stacks,), _ = read_stacks(source)
    assert list(map(stacks.source_line, frames)) == ["    café()", *[None] * 9]
    lines = [stacks.source_line(Frame("kept.py", line, "f")) for line in (None, 0, 1, 4)]
    assert lines == [None, None, "# coding: latin-1", None]


# ---- The directory ----


def test_samples_alone_are_a_recording_and_can_be_discarded():
    source = four_sections().source()
    assert has_stacks(source)
    assert read_processes(source) == ([], [])
    Path("handmade/perfzone.run").write_text("run=1\n")
    Path("handmade/left.pz~").touch()
    discard(source.path)
    assert os.listdir("handmade") == []


def test_a_directory_with_samples_cannot_be_claimed():
    four_sections().write()
    with pytest.raises(OSError, match="already holds"), pz.record("handmade"):
        pass


def test_a_copy_counts_once_and_another_runs_samples_are_left_out():
    ours, theirs = recorded(), Samples(pid=43, run="theirs")
    ours.notes["run"] = "ours"
    shutil.copy(ours.write(), "handmade/copy.pzs")
    foreign = theirs.write()
    Path("handmade/perfzone.run").write_text("run=ours\n")
    stacks, (warning,) = read()
    assert stacks.pid == 42
    assert warning == f"the stack samples in {foreign.name} are of another run, and are left out"


def test_a_copy_of_a_window_has_its_samples():
    samples = recorded()
    samples.notes["run"] = "whole"
    source = Source(samples.write().parent, 0, 4 * MS)
    Path("copy").mkdir()
    Path("copy/perfzone.run").write_text("run=copy\n")
    copy_into(source, Path("copy"))
    stacks, warnings = read("copy")
    assert (stacks.path.parent.name, stacks.samples["count"].sum(), warnings) == ("copy", 4, [])


def troubled_recording():
    for pid in range(40, 45):
        samples = recorded(pid=pid)
        samples.notes["refusal"] = "stacks are not sampled: allow it"
        samples.is_closed, samples.torn = False, 30
        samples.write()
    return [
        "stacks are not sampled: allow it",
        "the stack sampler died while it watched 5 processes, so later samples are missing",
        "75% of the stack samples were dropped because the stack changed as it was read, so code "
        "that makes many short calls has too few",
    ]


@pytest.mark.parametrize("command", [["report", "handmade"], ["explain", "handmade", "request"]])
def test_each_trouble_is_told_once(command):
    expected = troubled_recording()
    warnings = strict_json(perfzone(*command, "--format", "json").stdout)["warnings"]
    assert [warning for warning in warnings if "stack" in warning] == expected


def test_trouble_with_samples_fails_no_check():
    troubled_recording()
    Path("handmade/junk.pzs").write_text("junk")
    assert all(isinstance(each, Remark) for each in read_processes(open_source("handmade"))[1])
    perfzone("check", "handmade", "request: calls == 5")


def test_a_report_with_samples_does_not_load_numpy():
    troubled_recording()
    program = "import sys, perfzone; perfzone.load('handmade').report(); print(*sys.modules)"
    assert "numpy" not in run([sys.executable, "-c", program]).stdout.split()
