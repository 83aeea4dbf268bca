"""`perfzone run` takes notes of this machine, which the tests only read."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PERFZONE, perfzone, run, script, wait_for

import perfzone as pz
from perfzone.recording.directory import Source, copy_into
from perfzone.recording.machine import SOURCES
from perfzone.recording.machine_files import read_machines

WORK = "with pz.zone('work'): pass"
BUSY_UNTIL_TOLD = "while not os.path.exists('stop'):\n    with pz.zone('work'): sum(range(100_000))"


@pytest.fixture(autouse=True)
def with_notes(in_empty_directory, monkeypatch):
    monkeypatch.delenv("PERFZONE_NO_MACHINE")


@pytest.fixture
def start():
    """Starts processes that end once there is a file named stop."""
    started = []

    def start_one(*command, **variables):
        options = {"env": os.environ | variables, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield start_one
    Path("stop").touch()
    for process in started:
        process.wait()


def machines(directory="rec"):
    return read_machines(Source(Path(directory)))


def busy_processes():
    periods = [period for machine in machines() for period in machine.periods]
    return {
        (each.name.partition(" ")[2], each.is_own)
        for period in periods
        for each in period.processes
    }


def test_the_notes_cover_the_run_and_have_each_source_or_its_reason():
    perfzone("run", "-o", "rec", "--no-stacks", script(WORK))
    (machine,) = machines()
    (process,) = pz.load("rec").report().as_dict()["processes"]
    assert (machine.host, machine.state) == (process["host"], "closed")
    assert machine.allowed_cpus == os.sched_getaffinity(0)
    fields = {
        "throttling": "throttled_ns",
        "memory": "memory_limit_bytes",
        "swap": "swapped_in_bytes",
    }
    fields |= {"pressure": "cpu_stall_ns", "cpu-time": "busy_ns", "processes": "processes"}
    for source, field in fields.items():
        assert (getattr(machine.periods[-1], field) is None) == (source in machine.missing)


def test_a_real_rival_is_named_without_its_arguments_and_a_signal_is_passed_on(start):
    name = f"rival{os.getpid()}.py"
    rival = start(sys.executable, script(BUSY_UNTIL_TOLD, name), "hunter2")
    launcher = start(*PERFZONE, "run", "-o", "rec", script(BUSY_UNTIL_TOLD))
    wait_for(lambda: {(name, False), ("program.py", True)} <= busy_processes())
    assert machines()[0].state == "running"
    launcher.terminate()
    assert launcher.wait() == -signal.SIGTERM
    (machine,) = machines()
    pids = {each.pid for period in machine.periods for each in period.processes}
    assert (machine.state, rival.pid in pids, launcher.pid in pids) == ("closed", True, False)
    assert b"hunter2" not in next(Path("rec").glob("*.pzm")).read_bytes()


def test_ranks_share_one_file_and_the_second_takes_over(start):
    def start_rank(rank, source):
        job = {
            "OMPI_COMM_WORLD_RANK": str(rank),
            "OMPI_COMM_WORLD_SIZE": "2",
            "PMIX_NAMESPACE": "j",
        }
        return start(*PERFZONE, "run", "-o", "rec", script(source, f"rank{rank}.py"), **job)

    first = start_rank(0, "while not os.path.exists('stop'): time.sleep(0.01)")
    wait_for(machines)
    start_rank(1, BUSY_UNTIL_TOLD)
    wait_for(lambda: ("rank1.py", True) in busy_processes())
    first.terminate()
    first.wait()
    ended_ns = machines()[0].periods[-1].end_ns
    wait_for(lambda: machines()[0].periods[-1].end_ns > ended_ns)
    (machine,) = machines()
    assert machine.ranks == {0, 1}
    assert all(
        one.end_ns <= other.start_ns
        for one, other in zip(machine.periods, machine.periods[1:], strict=False)
    )


@pytest.mark.parametrize(
    "failure",
    ["Observer.read", "Observer.__init__", "Journal._append", "Journal.__init__", "Thread.start"],
)
def test_no_failure_of_the_notes_touches_the_run(failure):
    error = "RuntimeError" if failure == "Thread.start" else "OSError(28, 'No space left')"
    launcher = f"""
        from threading import Thread
        from perfzone.noting.noter import Journal, Observer
        from perfzone.cli import main

        def fail(*arguments):
            raise {error}

        real_start = Thread.start
        {failure} = fail if {failure} is not real_start else (
            lambda thread: fail() if thread.name == "noter" else real_start(thread)
        )
        main()
    """
    program = script(f"{WORK}\nsys.exit(7)")
    result = run(
        [sys.executable, script(launcher, "launcher.py"), "run", "-o", "rec", program], status=7
    )
    assert "Traceback" not in result.stderr
    assert "1 call of 1 zone" in result.stderr
    assert [each.state for each in machines()] == (["failed"] if failure == "Observer.read" else [])


def test_the_notes_leave_the_launcher_enough_descriptors():
    run(["sh", "-c", 'ulimit -n 20; exec "$@"', "sh", *PERFZONE, "run", "-o", "rec", "--", "true"])
    assert machines()[0].periods


def test_a_plain_kill_is_not_called_out_of_memory():
    program = script("with pz.zone('work'): os.kill(os.getpid(), 9)")
    report = perfzone("run", "-o", "rec", program, status=-signal.SIGKILL).stderr
    assert "ended inside work" in report
    assert "out of memory" not in report


@pytest.mark.parametrize(
    ("flags", "env"), [(["--no-machine"], {}), ([], {"PERFZONE_NO_MACHINE": "1"})]
)
def test_the_notes_can_be_turned_off(flags, env):
    perfzone("run", "-o", "rec", *flags, script(WORK), env=env)
    assert not list(Path("rec").glob("*.pzm"))


def test_the_notes_alone_do_not_keep_a_recording():
    perfzone("run", "--", "true")
    assert not list(Path().iterdir())


def test_the_notes_go_with_a_saved_recording_and_with_a_later_attempt():
    Path("local").mkdir()
    perfzone("run", "-o", "rec", "--local-dir", "local", script(WORK))
    Path("copy").mkdir()
    copy_into(Source(Path("rec")), Path("copy"))
    Path("rec/attempt-2").mkdir()
    assert machines()[0].periods
    assert machines() == machines("copy") == machines("rec/attempt-2")


def test_the_doctor_lists_every_source():
    lines = [
        each
        for each in perfzone("doctor", status=None).stdout.split("\nok")
        if "machine notes" in each
    ]
    assert all(source in "".join(lines) for source in SOURCES)
