"""`run --append` joins the recording that is in its directory."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
import released
from helpers import PERFZONE, error_line, flat, perfzone, python, script, warnings_of

import perfzone as pz
from perfzone.cli.support import run_report

WORK = "for _ in range(3):\n    with pz.zone('work'): pass\n"


def append(*arguments, to="rec", **options):
    return perfzone("run", "--append", "-o", to, *arguments, **options)


def test_a_restart_joins_and_is_refused_without_the_flag():
    program = script(WORK)
    perfzone("run", "-o", "rec", program)
    assert "add --append" in error_line(perfzone("run", "-o", "rec", program, status=2))
    assert "work" in append(program).stderr
    perfzone("run", "-o", "rec", program, env={"PERFZONE_APPEND": "1", "PERFZONE_RUN_ID": "new"})
    recording = pz.load("rec")
    assert (flat(recording)["work"]["calls"], warnings_of(recording)) == (9, [])


def test_it_joins_a_released_recording():
    before = released.unpacked("1").report().as_dict()
    append(script(WORK), to="released")
    after = pz.load("released").report().as_dict()
    assert after["calls"] == before["calls"] + 3
    assert not [text for text in after["warnings"] if "mixes" in text or "lacks" in text]


def test_it_joins_after_the_launcher_and_its_program_were_killed():
    killer = script(WORK + "os.kill(os.getppid(), 9); os.kill(os.getpid(), 9)", "killer.py")
    command = [*PERFZONE, "run", "--append", "-o", "rec", killer]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    append(script(WORK))
    assert flat(pz.load("rec"))["work"]["calls"] == 6


def test_it_mends_a_manifest_whose_maker_was_killed():
    Path("rec").mkdir()
    Path("rec/perfzone.run").touch()
    append(script(WORK))
    assert flat(pz.load("rec"))["work"]["calls"] == 3


def test_launchers_that_start_together_share_a_new_directory():
    command = [*PERFZONE, "run", "--append", "-o", "rec", script(WORK)]
    launchers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [launcher.wait() for launcher in launchers] == [0, 0]
    recording = pz.load("rec")
    assert (flat(recording)["work"]["calls"], warnings_of(recording)) == (6, [])


def test_a_job_that_starts_again_makes_no_attempt():
    program = script(WORK)
    for restart in range(2):
        for rank in (1, 0):
            job = {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 2}
            job |= {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_RESTART_COUNT": restart}
            result = append(program, env={name: str(value) for name, value in job.items()})
            assert ("work" in result.stderr) == (rank == 0)
    assert not [path for path in Path("rec").iterdir() if path.is_dir()]
    report = pz.load("rec").report().as_dict()
    assert sorted(each["rank"] for each in report["processes"]) == [0, 0, 1, 1]


def test_a_program_that_cannot_start_leaves_the_recording_alone():
    append("--", "true")
    append("--", "./missing", status=None)
    assert os.path.exists("rec/perfzone.run")


def test_a_large_recording_gets_no_report_at_each_restart():
    append(script(WORK))
    assert run_report.is_quick_to_read(Path("rec"))
    with open("rec/large", "wb") as file:
        file.truncate(1 << 30)
    assert "`perfzone report rec` reads it" in error_line(append("program.py"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--append"], "needs -o"),
        (["--append", "-o", "new", "--passes", "auto"], "--passes"),
        (["--append", "-o", "full"], "already holds other files"),
        (["--append", "-o", "part"], "a copy of a part"),
    ],
)
def test_what_cannot_be_joined_is_refused(arguments, words):
    Path("full").mkdir()
    Path("full/notes.txt").touch()
    if "part" in arguments:
        python("with pz.record('whole'), pz.record('part'), pz.zone('work'): pass")
    assert words in error_line(perfzone("run", *arguments, "--", "true", status=2))
    assert not os.path.exists("new")
