"""`run --max-total` and `--keep`, with real launchers and compactors."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
import soak
from helpers import PERFZONE, STACKS, error_line, needs, perfzone, script, wait_for
from service_directory import IN_A_BLOCK, PROGRAM, names, read, size_of
from soak import MIB, children_of, state_of

import perfzone as pz
from perfzone.recording.folders import Folder
from perfzone.recording.history import StoredSegment
from perfzone.recording.period_totals import add_up
from perfzone.recording.roster import read_manifest
from perfzone.recording.service_index import read_index

COMPACTOR = "perfzone.compacting"


class Launcher:
    """Its program is one process, which serves requests as it is told to."""

    def __init__(self, *flags, env=None):
        Path("server.py").write_text(PROGRAM)
        command = [*PERFZONE, "run", "-o", "rec", "--append", *flags, "server.py"]
        self._log = Path(f"log-{id(self)}")
        with self._log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, env={**os.environ, **(env or {})}, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        compactors = children_of(self.process.pid, COMPACTOR)
        self.process.communicate()
        wait_for(lambda: all(state_of(pid) == "Z" for pid in compactors))

    def serve(self, route, count):
        self.process.stdin.write(f"{route} {count}\n".encode())
        self.process.stdin.flush()
        assert self.process.stdout.readline()

    def compactor(self):
        return wait_for(lambda: children_of(self.process.pid, COMPACTOR))[0]

    def said(self):
        return self._log.read_text()


def is_all_taken():
    return not names("rec", "*.pz[rs]")


@pytest.mark.extras
def test_hundreds_of_workers_stay_within_the_bound():
    program = script(
        """
        for number in range(300):
            if not (pid := os.fork()):
                with pz.zone("request", route=f"/{number % 3}", method="GET"):
                    pass
                os._exit(0)
            os.waitpid(pid, 0)
        """
    )
    perfzone("run", "-o", "rec", "--max-total", "1M", program)
    wait_for(lambda: is_all_taken() and size_of("rec") <= MIB)
    assert read("rec") == ({"/0": 100, "/1": 100, "/2": 100}, [])


def test_a_short_run_has_its_report_and_its_stack_samples():
    program = script(
        """
        from pathlib import Path
        def sampled_function():
            while not any(b"sampled_function" in f.read_bytes() for f in Path("rec").glob("*.pzs")):
                time.sleep(0.02)
        with pz.zone("work"):
            sampled_function()
        """
    )
    assert "work" in perfzone("run", "-o", "rec", "--keep", "7d", program, env=STACKS).stderr
    wait_for(is_all_taken)
    assert "sampled_function" in perfzone("export", "rec", "--format", "folded").stdout


def test_a_restart_has_the_limits_of_the_last_one_that_gave_any():
    def restart(*flags):
        command = ["sh", "-c", "echo $PERFZONE_MAX_SIZE"]
        result = perfzone("run", "-o", "rec", "--append", *flags, "--", *command)
        manifest = read_manifest(Folder(Path("rec")))
        return result.stdout.strip(), manifest["max-total"], manifest.get("keep")

    first = restart("--max-total", "64M", "--keep", "1min")
    assert first == restart() == (str(2 * MIB), str(64 * MIB), "60000000000ns")
    assert restart("--max-total", "8M", "--max-size", "3M") == ("3M", str(8 * MIB), "")


def test_a_killed_compactor_is_started_again():
    with Launcher("--max-total", "4M") as launcher:
        first = launcher.compactor()
        os.kill(first, signal.SIGKILL)
        launcher.serve("/a", 5 * IN_A_BLOCK)
        wait_for(lambda: launcher.compactor() != first and names("rec", "*.recent-*"))
        assert "killed by signal 9" in launcher.said()
    assert read("rec") == ({"/a": 5 * IN_A_BLOCK}, [])


def test_the_compactor_outlives_a_killed_launcher_and_hands_over_to_the_next():
    with Launcher("--max-total", "8M") as first:
        first.serve("/first", 1)
        orphan = first.compactor()
        first.process.kill()
        first.serve("/first", 3 * IN_A_BLOCK)
        wait_for(lambda: names("rec", "*.recent-*"))
        with Launcher() as second:
            second.serve("/second", 3 * IN_A_BLOCK)
            second.compactor()
            first.process.communicate()
            wait_for(lambda: state_of(orphan) == "Z")
            second.serve("/second", 3 * IN_A_BLOCK)
    wait_for(is_all_taken)
    assert read("rec") == ({"/first": 3 * IN_A_BLOCK + 1, "/second": 6 * IN_A_BLOCK}, [])


@pytest.mark.extras
def test_sigterm_ends_the_launcher_even_if_the_compactor_hangs():
    with Launcher("--max-total", "8M") as launcher:
        launcher.serve("/a", 2)
        compactor = launcher.compactor()
        os.kill(compactor, signal.SIGSTOP)
        try:
            launcher.process.terminate()
            assert launcher.process.wait(60) == -signal.SIGTERM
        finally:
            os.kill(compactor, signal.SIGCONT)
    wait_for(lambda: state_of(compactor) == "Z")
    assert (read("rec"), is_all_taken()) == (({"/a": 2}, []), True)


def test_the_service_runs_even_if_no_compactor_can():
    Path("broken").mkdir()
    Path("broken/sitecustomize.py").write_text(
        f"import os, sys\nif {COMPACTOR!r} in sys.orig_argv:\n    os._exit(7)\n"
    )
    with Launcher("--max-total", "8M", env={"PYTHONPATH": os.path.abspath("broken")}) as launcher:
        launcher.serve("/a", 30 * IN_A_BLOCK)
        wait_for(lambda: "cannot start the compactor" in launcher.said())
    assert launcher.process.returncode == 0
    assert launcher.said().count("cannot start the compactor") == 1
    assert read("rec") == ({"/a": 30 * IN_A_BLOCK}, [])


def test_a_compactor_that_cannot_write_says_so_and_goes_on_once_it_can():
    with Launcher("--max-total", "8M", env={"PYTHONDONTWRITEBYTECODE": "1"}) as launcher:
        compactor = launcher.compactor()
        limit = resource.prlimit(compactor, resource.RLIMIT_FSIZE)
        resource.prlimit(compactor, resource.RLIMIT_FSIZE, (1000, limit[1]))
        launcher.serve("/forked", 5)
        wait_for(lambda: "File too large" in launcher.said())
        assert read("rec") == ({"/forked": 5}, [])
        resource.prlimit(compactor, resource.RLIMIT_FSIZE, limit)
        wait_for(lambda: len(names("rec", "*.pzr")) <= 1)
    assert read("rec") == ({"/forked": 5}, [])


def test_a_block_inside_a_service_has_the_calls_that_were_taken_meanwhile():
    program = script(
        """
        import glob
        with pz.zone("before"): pass
        with pz.record() as viewed, pz.record("copied") as copied:
            if not (pid := os.fork()):
                with pz.zone("child"): pass
                os._exit(0)
            os.waitpid(pid, 0)
            while glob.glob(f"rec/*-{pid}-*.pzr"):
                time.sleep(0.01)
        for recording in (viewed, copied, pz.load("copied")):
            print(*recording.calls()["name"])
        """
    )
    result = perfzone("run", "-o", "rec", "--max-total", "8M", program)
    assert (result.stdout.split(), "Warning" in result.stderr.split("calls of")[0]) == (
        ["child"] * 3,
        False,
    )


def test_running_processes_that_need_more_than_the_bound_earn_a_warning():
    with Launcher("--max-total", "1M") as launcher:
        launcher.serve("/a", 20 * IN_A_BLOCK)
        wait_for(lambda: "may outgrow its --max-total" in launcher.said())
        assert "the files of 1 running process take" in launcher.said()
        assert re.search("raise it to [23]M or more", launcher.said())
    assert read("rec") == ({"/a": 20 * IN_A_BLOCK}, [])


@pytest.mark.extras
def test_the_history_can_be_by_another_tag():
    with Launcher("--max-total", "1M", "--history-by", "method") as launcher:
        launcher.serve("/forked", 300)
        wait_for(lambda: (index := read_index(Folder(Path("rec")))) and index.folded)
    assert "GET" in perfzone("report", "rec", "--by", "method").stdout
    (view,) = pz.load("rec")._source.folders
    periods = [period for file in view.history() for period in StoredSegment(file).periods()]
    assert {row.tags for row in add_up(periods).rows()} == {(("method", "GET"),)}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--max-total 10K", "give 1M or more"),
        ("--max-total lots", "not a size for --max-total"),
        ("--keep 7", "such as 12h or 7d"),
        ("--keep 0s", "not an age for --keep"),
        ("--max-total 8M --max-size 1G", "must be less than the --max-total"),
        ("--max-total 8M --max-size lots", "not a size limit"),
        ("--keep 1d --local-dir /tmp", "--local-dir would hide"),
        ("--keep 1d --passes auto", "--passes"),
        ("--history-by tenant", "needs --max-total or --keep"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_made(flags, words):
    assert words in error_line(perfzone("run", "-o", "rec", *flags.split(), "--", "true", status=2))
    assert not os.path.exists("rec")


@needs("gunicorn")
@needs("flask")
def test_a_small_soak(monkeypatch):
    monkeypatch.setenv("PERFZONE_STACKS", "100")
    scale = soak.Scale(lifetimes=24, restarts=2, kills=6, total_mib=8, requests=10, steps=2000)
    outcome = soak.Soak(Path.cwd(), scale).run()
    assert outcome.reported == +outcome.answered
    assert set(outcome.done) == {"worker", "compactor", "launcher", "restart"}
    assert outcome.history_bytes
    assert not outcome.wrong_readings
    assert size_of("rec") <= scale.total_mib * MIB
