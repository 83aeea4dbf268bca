"""pz.Counters, pz.bench, and the stat and doctor commands: counting with no recording."""

import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from pathlib import Path

import pytest
from helpers import (
    MS,
    PERFZONE,
    error_line,
    join_fully,
    needs_perf,
    perfzone,
    python,
    script,
    spin,
    wait_for,
)
from machines import UNPRIVILEGED, USERS, scripted
from watched import poke, watch

import perfzone as pz


@needs_perf
def test_start_and_stop_any_number_of_times():
    counters = pz.Counters({"pokes": watch()}, "task-clock")
    assert (counters[0], counters.status(0), counters.elapsed_ns) == (None, "missing", None)
    for times in (5, 0, 3):
        poke(9)
        before_ns = time.monotonic_ns()
        counters.start()
        poke(times)
        assert counters["pokes"] == times
        spin(2)
        counters.stop()
        around_ns = time.monotonic_ns() - before_ns
        poke(9)
        counters.stop()
        assert counters["pokes"] == counters[0] == counters[-2] == times
        assert (counters.status("pokes"), counters.reason("pokes")) == ("exact", None)
        assert 1.9 * MS < counters["task-clock"] < around_ns * 1.01
        assert 1.9 * MS < counters.elapsed_ns <= around_ns
    assert list(counters) == list(counters.as_dict()) == ["pokes", "task-clock"]
    with pytest.raises(KeyError, match="did you mean 'pokes'"):
        counters["poke"]
    with pytest.raises(IndexError, match="2 events"):
        counters[2]


def test_the_default_is_thread_perfs_six_with_one_warning_for_those_missing():
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        with pz.Counters() as counters:
            spin(1)
    labels = ["cpuCycle", "instructions", "cacheRefs", "cacheMiss", "cpuClock", "taskClock"]
    assert list(counters) == labels
    assert counters["taskClock"] >= 0.9 * MS
    missing = [label for label in labels if counters[label] is None]
    assert [warning.filename for warning in given] == ([__file__] if missing else [])
    assert all(label in str(given[0].message) and counters.reason(label) for label in missing)


@needs_perf
def test_the_dummy_reads_42_and_leads_no_group():
    with pz.Counters("not-really-an-event", validate={"pokes": watch()}) as counters:
        poke(2)
    assert counters.as_dict() == {"not-really-an-event": 42, "pokes": 2}
    assert counters.status(0) == "dummy"


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"validate": "cycels"}, ValueError, "did you mean cycles"),
        ({"validate": 3}, TypeError, "strings"),
        ({"validate": {"x": "cs,faults"}}, ValueError, "one event"),
        ({"validate": "cpu_atom/event=1/,cpu/event=1/", "strict": True}, OSError, "no PMU named"),
        ({"pid": 2**22 + 5}, ProcessLookupError, "no process"),
        ({"pid": -1}, ValueError, "one CPU"),
        ({"cpu": 99999}, ValueError, "no CPU 99999"),
        ({"scope": "all"}, ValueError, "'thread' or 'process'"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        pz.Counters("cs", **arguments)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    join_fully(thread)


@needs_perf
def test_the_scope_is_the_thread_that_starts_it_or_the_process():
    own, whole = pz.Counters(watch()), pz.Counters(watch(), scope="process")
    with own, whole:
        poke(1)
        in_thread(lambda: poke(10))
    assert (own[0], whole[0]) == (1, 11)
    in_thread(lambda: (own.start(), poke(3)))
    poke(100)
    own.stop()
    assert own[0] == 3


def test_a_forked_child_does_not_see_its_parents_counts():
    python("""
        counters = pz.Counters("task-clock")
        counters.start()
        if not os.fork():
            assert counters[0] is None
            with counters:
                pass
            os._exit(counters[0] is None)
        assert os.wait()[1] == 0
        before = counters[0]
        assert counters[0] > before
    """)


def test_descriptors_are_released():
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        pz.Counters("cs", "faults").start()
        with pz.Counters("faults") as kept:
            pass
    assert len(os.listdir("/proc/self/fd")) == before
    assert kept[0] is not None


@needs_perf
def test_one_cpu():
    cpus = sorted(allowed := os.sched_getaffinity(0))
    try:
        with pz.Counters(watch(), cpu=cpus[0]) as counters:
            for cpu, times in (cpus[0], 3), (cpus[-1], 20):
                os.sched_setaffinity(0, [cpu])
                poke(times)
    finally:
        os.sched_setaffinity(0, allowed)
    assert (counters[0], counters.status(0)) == (3 if len(cpus) > 1 else 23, "exact")


WORKER = """
    import threading
    def work():
        for _ in range(25):  # Some are spare: a sleep that a stall outlasts is no switch.
            time.sleep(0.001)
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass
"""


@pytest.mark.parametrize("user", ["", UNPRIVILEGED], ids=["this user", "unprivileged"])
@needs_perf
def test_another_process(user):
    source = """
        (orders, order), (replies, reply) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            os.close(order)
            while wanted := os.read(orders, 1):
                thread = threading.Thread(target=work)
                (thread.start(), thread.join()) if wanted == b"t" else work()
                while os.path.exists(f"/proc/self/task/{thread.native_id}"):
                    time.sleep(0.001)
                os.write(reply, b".")
            os._exit(0)
        counters = pz.Counters("task-clock", "cs", pid=pid)
        for how in b"m", b"t":
            before_ns = time.monotonic_ns()
            with counters:
                os.write(order, how), os.read(replies, 1)
            assert 49e6 < counters[0] < 2 * (time.monotonic_ns() - before_ns), counters[0]
            # Without the kernel's own event, a new thread's switches cannot be known.
            if counters[1] is None:
                assert how == b"t" and "started threads" in counters.reason(1)
            else:
                assert counters[1] >= 20
    """
    python("".join(map(textwrap.dedent, (WORKER, user, source))))


@pytest.mark.parametrize("user", USERS)
def test_a_sleeping_function_fails_validation_for_any_user(user):
    source = """
        with pz.Counters("task-clock", validate=["context-switches"]) as counters:
            for _ in range(55):  # As in WORKER, some are spare.
                time.sleep(0.0005)
        assert counters["context-switches"] >= 50
        rule = "context-switches == 0"
        naps = lambda: [time.sleep(0.001) for _ in range(3)]
        result = pz.bench(naps, "task-clock", expect=rule, repeat=5)
        assert result.set_aside == {"broke context-switches == 0": 5}, result.set_aside
        assert (result.kept, result["task-clock"], result.elapsed_ns) == (0, None, None)
    """
    python(textwrap.dedent(USERS[user]) + textwrap.dedent(source))


@pytest.mark.parametrize(
    ("aggregate", "value"), {"min": 1, "max": 9, "mean": 4, "median": 2}.items()
)
@needs_perf
def test_bench_aggregates_the_runs_that_keep_the_rules(aggregate, value):
    runs = iter([(50, 0), (1, 0), (70, 1), (2, 0), (9, 0), (0, 2)])

    def function():
        times, disturbances = next(runs)
        poke(times)
        poke(disturbances, 1)

    events = {"pokes": watch(), "noise": watch(1)}
    result = pz.bench(function, events, expect=["noise < 1"], repeat=5, aggregate=aggregate)
    assert (result["pokes"], result.status("pokes")) == (value, "exact")
    assert (result.runs, result.kept, result.set_aside) == (5, 3, {"broke noise < 1": 2})
    assert "Set aside 2: broke noise < 1" in repr(result)


def test_bench_subtracts_its_own_cost():
    """The machine's pace can change between the runs of one bench, so this compares medians."""
    counters, plain_ns, bench_ns = pz.Counters("task-clock"), [], []
    for _ in range(9):
        for _ in range(30):
            with counters:
                pass
            plain_ns.append(counters[0])
        bench_ns.append(pz.bench(lambda: None, "task-clock", repeat=30)[0])
    assert statistics.median(bench_ns) < statistics.median(plain_ns) / 4


@needs_perf
def test_bench_gives_events_that_do_not_fit_their_own_runs():
    calls = itertools.count()
    events = {str(number): watch(number) for number in range(9)}
    result = pz.bench(lambda: (next(calls), [poke(n, n) for n in range(9)]), events, repeat=2)
    assert list(result.as_dict().values()) == list(range(9))
    assert next(calls) == result.runs + 1 > 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"expect": "cs = 0"}, "is not a rule"),
        ({"expect": "contxt-switches == 0"}, "did you mean context-switches"),
        ({"expect": "duration < 5"}, "needs a unit"),
        ({"expect": "cs < 5ms"}, "is not one"),
        ({"aggregate": "best"}, "min, max, mean, median"),
        ({"repeat": 0}, "1 or more"),
    ],
)
def test_bench_refuses_bad_arguments_before_any_run(arguments, words):
    with pytest.raises(ValueError, match=words):
        pz.bench(pytest.fail, "task-clock", **arguments)


def test_stat_counts_a_command_with_its_threads_and_children():
    source = """
        if os.fork():
            thread = threading.Thread(target=work)
            thread.start(), thread.join(), os.wait()
            print(sys.argv[1:])
            sys.exit(5)
        work()
    """
    program = script(textwrap.dedent(WORKER) + textwrap.dedent(source))
    result = perfzone("stat", "-e", "task-clock,cs", "--format", "json", program, "-e", status=5)
    counters = json.loads(result.stderr)["counters"]
    assert counters["task-clock"]["value"] > 100 * MS
    assert counters["cs"]["value"] >= 40
    assert result.stdout == "['-e']\n"


def is_counting(pid):
    """`stat` opens a pidfd to wait on once it has started to count."""
    try:
        return any("pidfd" in os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:  # It has closed one of them meanwhile.
        return False


def cpu_ticks(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


@pytest.mark.parametrize("ending", ["--seconds", "Ctrl-C", "its exit"])
@needs_perf
def test_stat_counts_a_running_process(ending):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            command = [*PERFZONE, "stat", "-e", "task-clock", "-p", str(busy.pid), "-o", "out.json"]
            if ending == "--seconds":
                command += ["--seconds", "0.3"]
            before_ns = time.monotonic_ns()
            with subprocess.Popen(command) as stat:
                if ending != "--seconds":
                    wait_for(lambda: is_counting(stat.pid))
                    ticks = cpu_ticks(busy.pid)
                    wait_for(lambda: cpu_ticks(busy.pid) > ticks + 10)
                    stat.terminate() if ending == "Ctrl-C" else busy.send_signal(signal.SIGKILL)
            around_ns = time.monotonic_ns() - before_ns
            assert stat.returncode == 0
        finally:
            busy.kill()
    with open("out.json") as file:
        counts = json.load(file)
    assert 5 * MS < counts["counters"]["task-clock"]["value"] < 1.5 * counts["elapsed_ns"]
    assert counts["elapsed_ns"] < around_ns


def test_stat_with_an_event_that_cannot_be_counted():
    program, env = script("open('started', 'w')"), scripted(lacks=0)
    assert "cycles" in error_line(
        perfzone("stat", "--strict", "-e", "cycles", program, env=env, status=3)
    )
    assert "did you mean" in error_line(perfzone("stat", "-e", "cycels", program, status=2))
    assert "cannot run" in error_line(perfzone("stat", "-e", "cs", "--", "./absent", status=2))
    assert not os.path.exists("started")
    assert "-  cycles" in perfzone("stat", "-e", "cycles", program, env=env).stderr


@pytest.mark.unsanitized
def test_the_doctor_tests_this_machine():
    findings = json.loads(perfzone("doctor", "--format", "json").stdout)["findings"]
    topics = {finding["topic"] for finding in findings}
    assert {"PMU", "permissions", "container", "clock", "cost of a zone"} <= topics
    tests = [finding["state"] for finding in findings if finding["topic"] == "self-test"]
    assert tests[:5] == ["ok"] * 5
    assert not os.listdir()


@pytest.mark.unsanitized
def test_the_doctor_gives_the_fix_for_a_refusal():
    report = " ".join(perfzone("doctor", env=scripted(paranoid=3)).stdout.split())
    assert (
        "limited permissions kernel.perf_event_paranoid is 3; `sysctl kernel.perf_event_paranoid=2`"
        in report
    )
