"""What a report and a comparison say of the machine, and of an out-of-memory kill."""

import json
import re
import signal
from pathlib import Path

import pytest
from handmade import File
from handmade_machine import GB, MS, Notes, busy
from helpers import perfzone, script

import perfzone as pz
from perfzone.recording.directory import Source
from perfzone.recording.process import read_processes

MIB = 1 << 20
LIMIT = 512 * MIB
STEP_NS = 250 * MS
KILL = 7 * STEP_NS, 8 * STEP_NS  # the last of the eight periods
QUOTA = {"cpu_limit": 0.5, "quota_period_ns": 100 * MS, "quota_periods": 2}
LIMITED = {"memory_limit_bytes": LIMIT, "memory_bytes": 300 * MIB}


def eight_periods(troubled=None, host="", **usual):
    """`troubled` has more fields for the last four."""
    notes = Notes(host, **usual)
    for step in range(8):
        notes.period(
            step * STEP_NS, (step + 1) * STEP_NS, **(troubled if step >= 4 and troubled else {})
        )
    return notes


def write_process(pid=42, directory="rec", host="", start_ns=0, is_inside=False):
    file = File(pid=pid, start_ns=start_ns)
    file.properties = [f"host={host}"]
    thread = file.thread()
    if is_inside:
        thread.begin("main", start_ns + 1)
        thread.begin("load", start_ns + 2)
    else:
        thread.call("work", start_ns + 1, 8 * STEP_NS)
    file.write(f"{directory}/{pid}.pzr")


def report(notes, **options):
    notes.write("rec/host.pzm", **options)
    return pz.load("rec").report().as_dict()


@pytest.mark.parametrize(
    ("troubled", "sentence"),
    [
        (
            QUOTA | {"throttled_periods": 2, "throttled_ns": 900 * MS},
            "The container was throttled in 40.0% of the run's quota periods of 100ms: "
            "its limit is 0.5 CPU.",
        ),
        (
            {"cpu_limit": None, "throttled_periods": None, "throttled_ns": 100 * MS},
            "The container was throttled for 400ms in all, by the CPU limit of a control group "
            "above it, such as its pod's.",
        ),
        (
            {"busy_ns": {0: 150 * MS, 1: 150 * MS}, "stolen_ns": {1: 100 * MS}},
            "25.0% of the CPU time that this virtual machine wanted was stolen by its hypervisor.",
        ),
        (
            {"swapped_in_bytes": 5 * MIB, "swapped_out_bytes": MIB, "memory_stall_ns": 90 * MS},
            "The machine was swapping: 20.0MiB in and 4.00MiB out.",
        ),
        (
            LIMITED | {"memory_bytes": 500 * MIB, "memory_limit_hits": 9},
            "The container's memory was at its limit of 512MiB in 50.0% of the run, so the "
            "kernel had to reclaim some as the program ran.",
        ),
    ],
)
def test_the_report_has_a_sentence_for_what_was_withheld(troubled, sentence):
    write_process()
    assert report(eight_periods(troubled))["notes"] == [sentence]


@pytest.mark.parametrize(
    "harmless",
    [
        QUOTA,
        {"processes": [busy(9, "rival", 200 * MS)], "cpu_stall_ns": 200 * MS},
        {"busy_ns": {0: 5000 * MS}, "stolen_ns": {0: 100 * MS}},
        {"swapped_out_bytes": 100 * MIB},  # which stalled nothing
        LIMITED | {"memory_limit_hits": 500},  # by the page cache
        dict.fromkeys(("cpu_limit", "throttled_ns", "memory_bytes", "busy_ns", "stolen_ns")),
    ],
)
def test_the_report_is_silent_on_what_did_no_harm(harmless):
    write_process()
    found = report(eight_periods(harmless))
    assert (found["notes"], found["warnings"]) == ([], [])


def test_a_note_covers_only_the_chosen_time_and_names_the_worst_host():
    for pid, host, periods in ((1, "a", 1), (2, "b", 2), (3, "c", 0)):
        write_process(pid, host=host)
        eight_periods(QUOTA | {"throttled_periods": periods}, host).write(f"rec/{host}.pzm")
    text = " ".join(perfzone("report", "rec").stdout.split())
    assert "On b, the worst of 2 hosts, the container was throttled in 40.0%" in text
    assert "throttled" not in perfzone("report", "rec", "--until", "1.1s").stdout


@pytest.mark.parametrize(
    ("head_limit", "is_warned"), [(2, True), (0, True), (0.5, False), (None, False)]
)
def test_compare_warns_of_different_cpu_limits(head_limit, is_warned):
    for side, limit in (("base", 0.5), ("head", head_limit)):
        write_process(directory=side)
        if limit is not None:
            eight_periods(cpu_limit=limit).write(f"{side}/host.pzm")
    found = json.loads(perfzone("compare", "base", "head", "--format=json", status=None).stdout)
    head = "2 CPUs" if head_limit else "none"
    warning = f"the runs differ in their CPU limit: 0.5 CPU, against {head} in the head"
    assert [each for each in found["warnings"] if "limit" in each] == [warning] * is_warned


def memory_warnings(notes, **options):
    warnings = report(notes, **options)["warnings"]
    return [re.sub(r" by \d[^k]*: ", ": ", each) for each in warnings if "ended inside" not in each]


def test_a_killed_program_has_its_limit_and_its_open_calls():
    write_process(is_inside=True)
    notes = eight_periods(**LIMITED)
    notes.oom_kill(*KILL, [[42, "python app.py", 9 * MIB, None]], limit_bytes=LIMIT)
    notes.exit(42, -signal.SIGKILL, 480 * MIB)
    assert memory_warnings(notes) == [
        "out of memory: the kernel killed process 42 (python app.py). The container had reached "
        "its limit of 512MiB. The open calls were main > load; record with -e memory to see which "
        "had allocated most"
    ]


def test_a_process_that_was_not_recorded_may_be_killed_at_the_machine_s_limit():
    write_process()
    notes = eight_periods()
    notes.oom_kill(*KILL, [[50, "sort", 12 * GB, None], [51, "cat", MIB, None]], strangers=4)
    assert memory_warnings(notes) == [
        "out of memory: the kernel killed process 50 (sort). The machine has 14.9GiB, and no lower "
        "limit could be seen"
    ]


@pytest.mark.parametrize(
    ("ended", "strangers", "status"),
    [
        ([], 0, None),
        ([[42, "app", 150 * MIB, None]], 1, -9),  # A stranger is as likely.
        ([[42, "app", 9 * MIB, None]], 0, -9),  # It was too small to have used up the memory.
        ([[42, "app", 400 * MIB, None]], 0, -15),
        ([[42, "app", 400 * MIB, False]], 0, None),
        ([[50, "ls", MIB, None]], 0, None),
    ],
)
def test_somebody_else_s_kill_is_not_reported(ended, strangers, status):
    write_process(is_inside=True)
    notes = eight_periods(**LIMITED)
    notes.oom_kill(*KILL, ended, strangers=strangers, limit_bytes=LIMIT)
    if status:
        notes.exit(42, status)
    assert memory_warnings(notes) == []


@pytest.mark.parametrize(
    ("other_bytes", "whom"),
    [
        (20 * MIB, "process 42 (a)."),
        (140 * MIB, "1 of these, which all ended then: process 42 (a), process 43 (b)."),
    ],
)
def test_of_workers_that_ended_together_the_largest_is_named_if_it_stands_out(other_bytes, whom):
    for pid in (42, 43):
        write_process(pid, is_inside=True)
    notes = eight_periods(**LIMITED)
    notes.oom_kill(*KILL, [[42, "a", 150 * MIB, None], [43, "b", other_bytes, None]])
    assert f"the kernel killed {whom} The machine has" in memory_warnings(notes)[0]


@pytest.mark.parametrize("has_survived", [False, True])
def test_a_worker_that_no_note_saw_is_only_likely(has_survived):
    write_process(is_inside=True, start_ns=KILL[0] + MS)
    notes = eight_periods(**LIMITED)
    notes.oom_kill(*KILL, [], newborn=[42] * has_survived)
    found = memory_warnings(notes)
    assert ["most likely process 42, which ended then" in each for each in found] == [True] * (
        not has_survived
    )


def test_only_the_last_of_many_kills_are_told():
    write_process()
    notes = eight_periods(**LIMITED)
    for pid in range(50, 60):
        notes.oom_kill(*KILL, [[pid, "worker", 400 * MIB, True]])
    count, *kills = memory_warnings(notes)
    assert count == "memory ran out 10 times, of which the last 3 follow"
    assert [re.search(r"process (\d+)", each)[1] for each in kills] == ["57", "58", "59"]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (
            LIMITED | {"memory_bytes": 490 * MIB},
            "probably out of memory.*490MiB was in use.*main > load",
        ),
        (LIMITED | {"memory_bytes": 400 * MIB}, "probably out of memory.*rising fast"),
        (
            LIMITED,
            "the cause is not known. At its last note, 300MiB was in use, of the container's",
        ),
        ({"memory_limit_bytes": 0}, None),
    ],
)
def test_if_the_launcher_was_killed_too_the_last_note_tells_what_it_can(last, words):
    write_process(is_inside=True)
    notes = eight_periods(**LIMITED)
    notes.period(8 * STEP_NS, 9 * STEP_NS, **last)
    found = memory_warnings(notes, is_closed=False)
    assert [bool(re.search(words, each)) for each in found] == [True] * bool(words)
    assert memory_warnings(notes) == []


@pytest.mark.parametrize(
    ("earlier_mb", "last_mb", "words"),
    [
        (
            200,
            40,
            r"load had allocated most: 40\.\dMiB, 100% of it at program.py:\d+ in <module>, in",
        ),
        (
            200,
            1,
            r"main had allocated most: 20\dMiB, with what it had freed.*it, load had allocated 1",
        ),
    ],
)
def test_a_call_with_no_probe_inside_it_is_known_to_have_allocated(earlier_mb, last_mb, words):
    """The program kills itself, and notes that are written by hand say that the kernel did."""
    program = script(f"""
        with pz.zone("main"):
            for _ in range({earlier_mb}):
                with pz.zone("earlier"):
                    bytes(1 << 20)
            with pz.zone("load"):
                keep = []
                for _ in range({last_mb}):
                    keep.append(bytes(1 << 20))
                os.kill(os.getpid(), 9)
    """)
    perfzone("run", "-o", "rec", "-e", "memory", "--stacks=1", program, status=-signal.SIGKILL)
    (process,), _ = read_processes(Source(Path("rec")))
    notes = Notes(process.host)
    ended = [[process.pid, "app", 60 * MIB, True]]
    notes.oom_kill(process.start_ns, process.start_ns + 1, ended, limit_bytes=64 * MIB)
    assert re.search(words, memory_warnings(notes)[0])
