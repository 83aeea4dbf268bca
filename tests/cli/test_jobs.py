"""The attempts of one job are kept apart, and some rank reports on the ranks that came."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PERFZONE, needs, perfzone, python, rows, run, script, warnings_of

import perfzone as pz

NAMED = "with pz.zone(sys.argv[1]): pass"
PYTHON = shlex.quote(sys.executable)
LAUNCHERS = [
    "SLURM_PROCID={} SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=9 SLURM_STEP_ID=0",
    "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=prterun-a@1 SLURM_PROCID=0",
    "RANK={} WORLD_SIZE=2 TORCHELASTIC_RUN_ID=a/b SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
]
SLURM, _, TORCHRUN = LAUNCHERS


def of_rank(rank, launcher=TORCHRUN, **more):
    return dict(pair.split("=") for pair in launcher.format(rank).split()) | more


def calls_in(recording):
    return sorted((call["name"], call["rank"]) for call in rows(pz.load(recording)))


def start_rank(rank, launcher=TORCHRUN):
    """Start a rank whose program runs until its standard input is closed."""
    Path("waiting.py").write_text(
        "import sys, perfzone as pz\nwith pz.zone('x'): print(flush=True)\nsys.stdin.read()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = os.environ | of_rank(rank, launcher)
    process = subprocess.Popen([*PERFZONE, "run", "waiting.py"], env=variables, text=True, **pipes)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.extras
def test_the_last_rank_out_reports_on_all(launcher):
    last = start_rank(1, launcher)
    assert not perfzone("run", "waiting.py", env=of_rank(0, launcher)).stderr
    assert "The table adds up 2 ranks" in last.communicate()[1]
    (directory,) = Path().glob("*.pz")
    assert calls_in(directory) == [("x", 0), ("x", 1)]


@pytest.mark.extras
def test_a_rank_that_was_killed_does_not_keep_the_report_back():
    with start_rank(1) as killed:
        killed.kill()
    assert "The table adds up 2 ranks" in perfzone("run", "waiting.py", env=of_rank(0)).stderr


def test_variables_left_in_a_shell_give_each_run_a_recording_and_a_report():
    for name in ("first", "second"):
        result = perfzone("run", script(NAMED), name, env={"RANK": "1", "WORLD_SIZE": "2"})
        assert "1 call of 1 zone" in result.stderr
        assert "has not been started for rank 0" in result.stderr
        assert "there is no file" not in result.stderr
    assert "Attempt 2 is recorded in program-torch-attempt-2.pz" in result.stderr
    assert calls_in("program-torch.pz") == [("first", 1)]
    assert calls_in("program-torch-attempt-2.pz") == [("second", 1)]


def test_a_job_that_is_started_again_with_the_same_id_is_a_second_attempt():
    for name in ("first", "second"):
        for rank in (0, 1):
            run([sys.executable, script(NAMED), name], env=of_rank(rank, PERFZONE_OUTPUT="rec"))
    assert calls_in("rec") == [("first", 0), ("first", 1)]
    assert calls_in("rec/attempt-2") == [("second", 0), ("second", 1)]
    (warning,) = warnings_of(pz.load("rec"))
    assert "started 2 times" in warning
    assert "rec/attempt-2" in warning
    assert not warnings_of(pz.load("rec/attempt-2"))


@pytest.mark.parametrize(
    ("launcher", "change"),
    [
        (SLURM, {"SLURM_RESTART_COUNT": "1"}),
        (SLURM, {"SLURM_RESTART_COUNT": "1", "SLURM_STEP_ID": "1"}),
        (f"{TORCHRUN} GROUP_RANK=0", {"TORCHELASTIC_RESTART_COUNT": "1"}),
        (f"{TORCHRUN} GROUP_RANK=0", {"TORCHELASTIC_ERROR_FILE": "/new/attempt_0/1/error.json"}),
        (TORCHRUN, {"WORLD_SIZE": "3"}),
    ],
)
@pytest.mark.extras
def test_a_rank_that_missed_the_first_attempt_does_not_join_it_later(launcher, change):
    source = "with pz.record('rec') as rec, pz.zone('x'): print(os.path.relpath(rec.path))"
    assert python(source, env=of_rank(0, launcher)).stdout == "rec\n"
    assert python(source, env=of_rank(1, launcher, **change)).stdout == "rec/attempt-2\n"
    assert calls_in("rec") == [("x", 0)]
    assert calls_in("rec/attempt-2") == [("x", 1)]


@pytest.mark.extras
def test_the_copies_of_a_block_are_kept_apart_too():
    for name in ("first", "second"):
        python(f"with pz.record(), pz.record('part'), pz.zone({name!r}): pass", env=of_rank(0))
    assert calls_in("part") == [("first", 0)]
    assert calls_in("part/attempt-2") == [("second", 0)]


@pytest.mark.extras
def test_nodes_that_count_their_restarts_differently_are_in_one_attempt():
    for node in (0, 1):
        variables = {"GROUP_RANK": str(node), "TORCHELASTIC_RESTART_COUNT": str(node)}
        python("with pz.record('rec'), pz.zone('x'): pass", env=of_rank(node, **variables))
    assert calls_in("rec") == [("x", 0), ("x", 1)]


def test_the_programs_of_one_task_are_in_one_attempt():
    line = f"{PYTHON} {script(NAMED)} a; {PYTHON} program.py b; true"
    run(["sh", "-c", line], env=of_rank(0, SLURM, PERFZONE_OUTPUT="rec"))
    assert calls_in("rec") == [("a", 0), ("b", 0)]


def test_a_child_that_outlives_its_parent_stays_in_its_attempt():
    orphan = f"exec 3<&0; (read line; {PYTHON} {script(NAMED, 'late.py')} late) <&3 &"
    source = f"""
        import subprocess
        reading, writing = os.pipe()
        subprocess.run(["sh", "-c", {orphan!r}], stdin=reading, env=dict(os.environ))
        with pz.zone("early"): pass
    """
    python(source, env=of_rank(0, PERFZONE_OUTPUT="rec"))  # It waits for the orphan's output.
    assert calls_in("rec") == [("early", 0), ("late", 0)]


def test_the_children_of_a_program_that_sets_its_own_rank_are_no_attempts():
    source = f"""
        import subprocess
        os.environ.update(RANK="0", WORLD_SIZE="1")
        for name in "ab":
            subprocess.run([sys.executable, {script(NAMED, "child.py")!r}, name])
    """
    python(source, env={"PERFZONE_OUTPUT": "rec"})
    assert calls_in("rec") == [("a", 0), ("b", 0)]


# Rank 1 fails the first attempt, once rank 0 has made its call.
FAILS_ONCE = """
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    with pz.zone(sys.argv[1] + attempt):
        pass
    done = f"done-{sys.argv[1]}-{attempt}-"
    open(done + os.environ["RANK"], "w").close()
    if attempt == "0" and os.environ["RANK"] == "1":
        while not os.path.exists(done + "0"):
            time.sleep(0.01)
        sys.exit(1)
"""


def torchrun(*arguments):
    return [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2),
        *("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"),
        *arguments,
    ]


@needs("torch")
def test_an_elastic_restart_is_a_second_attempt_with_a_report_of_its_own():
    job = torchrun("--max-restarts", 1, script(FAILS_ONCE), "try")
    report = perfzone("run", "-o", "rec", "--", *job).stderr
    assert calls_in("rec") == [("try0", 0), ("try0", 1)]
    assert calls_in("rec/attempt-2") == [("try1", 0), ("try1", 1)]
    assert report.index("try0") < report.index("Recorded in rec") < report.rindex("try1")
    assert "Attempt 2 is recorded in rec/attempt-2" in report


@needs("torch")
def test_two_jobs_of_torchrun_with_one_id_are_kept_apart():
    program = script(NAMED)
    for name in ("first", "second"):
        run(torchrun("--rdzv-id", "exp7", "--no-python", *PERFZONE, "run", program, name))
    assert calls_in("program-torch-exp7.pz") == [("first", 0), ("first", 1)]
    assert calls_in("program-torch-exp7-attempt-2.pz") == [("second", 0), ("second", 1)]
