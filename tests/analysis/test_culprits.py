"""What the notes of the machine blame, and what they must not, on handmade recordings."""

import json
import shutil
import subprocess
import sys

import pytest
from explaining import FAULTS, OFF_CPU, PREEMPTED, found, is_slow
from handmade_culprits import (
    PERIOD_NS,
    RIVAL,
    THROTTLED,
    TID,
    faulting,
    in_a_burst,
    own,
    preempted,
    record,
    rival,
    write_calls,
    write_notes,
)
from handmade_machine import GB, MS, busy
from helpers import assert_in_some_run, perfzone, script
from sampled_steps import Program

import perfzone as pz

SWAPPING = {"swapped_in_bytes": 10**7, "memory_stall_ns": 90 * MS, "io_stall_ns": 90 * MS}
AT_LIMIT = {"memory_limit_bytes": 2**30, "memory_limit_hits": 900, "memory_stall_ns": 90 * MS}


def culprit_of(findings):
    """Its kind, and the names of its processes."""
    culprit = findings["causes"][0]["culprit"]
    return culprit and (culprit["kind"], *(each["name"] for each in culprit["rivals"]))


def as_json(*arguments):
    return json.loads(perfzone(*arguments, "--format", "json").stdout)


def test_throttling_that_lasts_the_whole_run_is_named_with_its_limit():
    result = found(record(THROTTLED))
    sentence = (
        "Slow calls were held up at times when the container was throttled: its limit is 0.5 CPU."
    )
    assert result["verdict"][0] == sentence
    assert result["verdict"][2] == "All of the extra 8.01ms is spent waiting for a CPU."
    cause = result["causes"][0]
    assert (cause["kind"], cause["name"], result["parts"][0]["kind"]) == ("preempted",) * 3
    assert cause["culprit"] == {
        "kind": "throttling",
        "evidence": sentence,
        "hosts": [""],
        "limit": 0.5,
        "rivals": [],
    }
    assert result["suggestions"][0].startswith("Raise the container's CPU limit")


def test_a_culprit_of_a_few_slow_calls_says_so_and_is_not_what_to_act_on():
    def body(step, index):
        if index % 400 == 7:
            step.wait(8000, PREEMPTED)
        elif index % 100 == 7 or index % 400 == 57:
            step.wait(8000)

    result = found(record(RIVAL, body))
    (cause,) = (each for each in result["causes"] if each["culprit"])
    assert cause["evidence"].startswith("Some slow calls were held up")
    assert not any("backup" in advice for advice in result["suggestions"])


@pytest.mark.parametrize(
    ("fields", "words", "advice"),
    [
        (RIVAL, "another process had their CPU: backup (pid 7).", "Stop `backup`,"),
        (
            {"processes": [own(), rival(70), *(rival(12, 0, "cc1", pid) for pid in range(50, 54))]},
            "other processes had their CPU: backup (pid 7), 4 processes of cc1.",
            "Stop `backup`,",
        ),
        (
            {"processes": [own(), busy(9, "make", 370 * MS, [0, 1], processes=30)]},
            "other processes had their CPU: 30 processes of make.",
            "Stop `make`,",
        ),
        (
            # They used more than the CPU that they were last seen on had.
            {
                "processes": [own(), rival(185, 1, "cc1", 50), rival(190, 1, "cc1", 51)],
                "busy_ns": {0: 250 * MS, 1: 250 * MS},
            },
            "other processes had their CPU: 2 processes of cc1.",
            "Stop `cc1`,",
        ),
        (
            {"processes": [own(), rival(name="python app.py", is_own=True)]},
            "another process of this run had their CPU: python app.py (pid 7).",
            "Run fewer processes",
        ),
        (
            {"processes": [own(250, threads=[(TID, 125 * MS, 0), (102, 125 * MS, 0)])]},
            "other threads of the same process had their CPU.",
            "Run fewer threads",
        ),
        (
            {"busy_ns": {0: 250 * MS}, "unseen_ns": 125 * MS},
            "processes that could not be seen had their CPU",
            "Look for the other work",
        ),
        ({"stolen_ns": {0: 120 * MS}}, "host took their CPU away", "Use a virtual"),
        (THROTTLED | {"cpu_limit": None}, "throttled, by a limit that cannot be seen", "Raise"),
        (THROTTLED | {"processes": None}, "its limit is 0.5 CPU.", "Raise"),
        (THROTTLED | RIVAL, "its limit is 0.5 CPU.", "Raise"),
        (
            THROTTLED | {"processes": [own(60), rival(60, cpu=1, shares_quota=True)]},
            "its limit is 0.5 CPU, which it shares with backup (pid 7).",
            "Move `backup` out",
        ),
        (
            # Sixteen CPUs were each throttled for 3 ms, three times.
            THROTTLED | RIVAL | {"cpu_limit": 15.5, "throttled_ns": 150 * MS},
            "another process had their CPU: backup",
            "Stop `backup`,",
        ),
    ],
)
def test_each_culprit_is_worded_and_has_advice(fields, words, advice):
    result = found(record(fields))
    assert words in result["verdict"][0]
    assert result["suggestions"][0].startswith(advice)


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({}, id="a quiet machine"),
        pytest.param({"processes": [own(), rival(250, cpu=1)]}, id="busy on another CPU"),
        pytest.param(
            {
                "processes": [own(), rival(185, 1, "cc1", 50), rival(190, 1, "cc1", 51)],
                "busy_ns": {0: 125 * MS, 1: 250 * MS, 2: 125 * MS},
            },
            id="moved between two other CPUs",
        ),
        pytest.param({"processes": [own(), rival(250)]}, id="only last seen on this CPU"),
        pytest.param({"processes": [own(), busy(7, "lost", 120 * MS)]}, id="on an unknown CPU"),
        pytest.param({"processes": [own(), rival(nice=19)]}, id="too nice"),
        pytest.param({"processes": [own(), rival(10)]}, id="too small"),
        pytest.param({"processes": [own(250)]}, id="its own process"),
        pytest.param(
            {"processes": [own(375, threads=[(TID, 125 * MS, 0), (102, 250 * MS, 1)])]},
            id="its own thread on another CPU",
        ),
        pytest.param({"stolen_ns": {1: 200 * MS}}, id="stolen from another CPU"),
        pytest.param({"stolen_ns": {0: 120 * MS}, "processes": None}, id="rivals unknown"),
        pytest.param({"busy_ns": {0: 130 * MS, 1: 250 * MS}, "unseen_ns": 250 * MS}, id="unseen"),
        pytest.param(THROTTLED | {"throttled_ns": 10 * MS}, id="throttled too little"),
        pytest.param(THROTTLED | {"throttled_ns": 0, "throttled_periods": 0}, id="only a limit"),
        pytest.param(RIVAL | {"stolen_ns": {0: 120 * MS}}, id="two as good"),
        pytest.param(lambda number: RIVAL if number < 3 else {}, id="for a few of the calls"),
        pytest.param(lambda number: RIVAL if number < 3 else None, id="notes that stop"),
    ],
)
def test_otherwise_the_calls_are_only_preempted(fields):
    result = found(record(fields), tail="4%")
    assert result["verdict"][0] == "Slow calls are ready to run, but have to wait for a CPU."
    assert culprit_of(result) is None


def test_without_notes_the_advice_is_to_take_them():
    write_calls(preempted)
    assert "`perfzone run`" in found(pz.load("handmade"))["suggestions"][0]
    assert not any("Record" in advice for advice in found(record({}))["suggestions"])


def test_a_rival_counts_only_in_the_periods_of_the_slow_calls():
    def during(period):
        return found(record(lambda n: {"processes": [own(50), rival(200)]} if n == period else {},
                            in_a_burst))  # fmt: skip

    assert culprit_of(during(4)) == ("rival", "backup")
    assert culprit_of(during(6)) is None
    (burst,) = (each for each in during(4)["patterns"] if each["kind"] == "burst")
    evidence = "backup had the CPU for 80% of the time, where 0% is usual"
    assert {"kind": "machine", "name": "rival", "evidence": evidence} in burst["meanwhile"]
    assert "backup" not in str(during(6))


def test_one_long_wait_does_not_name_the_culprit_of_all():
    def body(step, index):
        preempted(step, index)
        if index == 0:
            step.wait(2_000_000, PREEMPTED)

    notes = {"processes": [own(0), rival(250)]}
    assert culprit_of(found(record(lambda number: notes if number < 8 else {}, body))) is None


def test_calls_of_seconds_need_a_culprit_throughout():
    def body(step, index):
        step.work(1_000_000)
        if index % 4 == 0:
            step.work(2_000_000)
            step.wait(3_000_000, PREEMPTED)

    def blamed(fields):
        return culprit_of(found(record(fields, body, calls=40)))

    assert blamed(THROTTLED) == ("throttling",)
    assert blamed(lambda number: THROTTLED if number % 10 == 0 else {}) is None


def test_a_thread_that_never_left_its_cpu_lost_it_to_no_process():
    def body(step, index):
        if is_slow(index):
            step.work(8000)
            for event in OFF_CPU, PREEMPTED:
                step.thread.count(event, 8 * MS)

    assert culprit_of(found(record(RIVAL, body))) is None
    assert culprit_of(found(record(RIVAL | {"stolen_ns": {0: 100 * MS}}, body))) == ("stolen",)


def test_a_sleep_is_not_put_down_to_the_machine():
    def body(step, index):
        if is_slow(index):
            step.wait(8000)
            step.thread.count(FAULTS, 3)

    result = found(record(THROTTLED | RIVAL | SWAPPING, body))
    assert [cause["culprit"] for cause in result["causes"]] == [None]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (SWAPPING, "the machine was swapping."),
        (SWAPPING | {"memory_stall_ns": None}, "the machine was swapping."),
        (SWAPPING | {"memory_stall_ns": 0}, "the machine was swapping."),
        (AT_LIMIT, "the container was at its memory limit of 1.00GiB."),
        (SWAPPING | AT_LIMIT, "the container was at its memory limit of 1.00GiB, and swapping."),
        (SWAPPING | {"memory_stall_ns": MS, "io_stall_ns": MS}, None),
        (SWAPPING | {"io_stall_ns": 240 * MS, "swapped_in_bytes": 10**5}, None),
        (AT_LIMIT | {"memory_stall_ns": None, "memory_bytes": GB // 10}, None),
        ({"memory_stall_ns": 90 * MS}, None),
    ],
)
def test_waits_for_faults_are_put_down_to_a_shortage_that_accounts_for_them(fields, words):
    cause = found(record(fields, faulting))["causes"][0]
    assert cause["kind"] == "blocked"
    if words:
        assert cause["evidence"].startswith(f"Slow calls waited for memory at times when {words}")
    else:
        assert cause["culprit"] is None


def test_faults_that_reclaim_memory_are_a_cause_though_they_are_too_dear_for_plain_faults():
    def body(step, index):
        if is_slow(index):
            step.work(8000)
            step.thread.count(FAULTS, 200)

    assert found(record({}, body))["causes"] == []
    assert culprit_of(found(record(AT_LIMIT, body))) == ("memory-limit",)


def test_waits_that_samples_saw_on_a_socket_are_not_faults():
    def program(*wait):
        def slow_part(program):
            for _ in range(20):
                program.wait(1, ["app.py:3 handle"], *wait)
            program.thread.count(FAULTS, 20)

        write_notes(Program(slow_part).step.now, SWAPPING | {"memory_stall_ns": 200 * MS})
        return found(pz.load("handmade"))

    assert "swapping" not in str(program("socket"))
    assert "swapping" in " ".join(program("blocked")["verdict"])


def test_what_slows_every_call_alike_gets_a_note():
    result = found(record(THROTTLED, lambda step, _: step.wait(3000, PREEMPTED)))
    assert result["verdict"][0] == "No calls are much slower than the rest."
    assert result["notes"][0].startswith(
        "Even a typical call spends 50% of its time waiting for a CPU, at times when the "
        "container was throttled"
    )


def test_groups_and_chosen_calls_each_have_their_own_culprit():
    def body(step, index):
        step.thread.tag("half", "first" if step.now < 5 * PERIOD_NS else "second")
        preempted(step, index)

    recording = record(lambda number: THROTTLED if number < 5 else RIVAL, body)
    result = found(recording, by="half", tail="4%")
    assert culprit_of(result) is None
    assert {group["value"]: culprit_of(group) for group in result["groups"]} == {
        "first": ("throttling",),
        "second": ("rival", "backup"),
    }
    assert culprit_of(found(recording, where="half=second")) == ("rival", "backup")


def test_each_host_has_its_own_notes():
    end_ns = write_calls(preempted, host="slow")
    write_calls(lambda *_: None, host="quick")

    def first_preempted(noted, other):
        write_notes(end_ns, RIVAL, noted)
        write_notes(end_ns, {}, other)
        causes = found(pz.load("handmade"))["causes"]
        return next(cause for cause in causes if cause["kind"] == "preempted")

    assert "had their CPU on host slow: backup" in first_preempted("slow", "quick")["evidence"]
    assert first_preempted("quick", "slow")["culprit"] is None


def test_show_and_frames_name_the_culprit_and_its_name_stays_text():
    record({"processes": [own(), rival(name="\x1b[31m[b]x")]}, with_frames=True)
    words = r"a time when another process had its CPU: \x1b[31m[b]x (pid 7)."
    assert f"It waited for a CPU at {words}" in " ".join(
        perfzone("show", "handmade").stdout.split()
    )
    assert f"It waited 8.00ms for a CPU, at {words}" in " ".join(
        perfzone("frames", "handmade").stdout.split()
    )
    processes = [{"name": "\x1b[31m[b]x", "pids": [7]}]
    assert as_json("show", "handmade")["culprit"]["rivals"] == processes
    assert as_json("frames", "handmade")["slowest"][0]["culprit"]["rivals"] == processes
    assert as_json("show", "handmade", "--nth", 400)["culprit"] is None


def test_show_names_swapping_and_a_frame_that_worked_blames_nobody():
    record(SWAPPING | RIVAL, faulting, with_frames=True)
    assert as_json("show", "handmade")["culprit"]["kind"] == "swap"
    assert [frame["culprit"] for frame in as_json("frames", "handmade")["slowest"]] == [None] * 5


PINNED = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
REAL_RIVAL = """
parent = os.getppid()
print(flush=True)
while os.getppid() == parent:
    sum(range(10_000))
"""
# It works until it has had so much CPU time, and prints the share of its wait that the rivals had.
REAL_PROGRAM = """
def rivals_ns():
    return sum(time.clock_gettime_ns(~int(pid) << 3 | 2) for pid in sys.argv[1:])

def waited_ns():
    return time.monotonic_ns() - time.thread_time_ns()

before = rivals_ns(), waited_ns()
end = time.thread_time() + 0.3
while time.thread_time() < end:
    with pz.zone("step"):
        sum(range(20_000))
print((rivals_ns() - before[0]) / (waited_ns() - before[1]))
"""


@pytest.mark.unsanitized
def test_real_rivals_are_named_if_they_had_most_of_the_cpu():
    """On a starved machine others may have had more, and then they or nobody must be named."""
    command = [sys.executable, script(PINNED + REAL_RIVAL, "rival.py")]
    rivals = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    pids = [each.pid for each in rivals]

    def is_right():
        shutil.rmtree("rec", ignore_errors=True)
        program, env = script(PINNED + REAL_PROGRAM), {"PERFZONE_NO_MACHINE": "0"}
        share = float(perfzone("run", "-o", "rec", program, *pids, env=env).stdout.split()[0])
        culprit = found(pz.load("rec"))["causes"][0]["culprit"]
        if share < 0.8:
            return not culprit or culprit["kind"] not in ("workers", "threads")
        first = culprit and culprit["kind"] == "rival" and culprit["rivals"][0]
        return first and first["name"].endswith("rival.py") and set(first["pids"]) <= set(pids)

    try:
        for each in rivals:
            each.stdout.readline()
        assert_in_some_run(is_right, True)
    finally:
        for each in rivals:
            each.kill()
            each.communicate()
