"""Jobs under a real Slurm: their steps, their requeues, and the terminal of `srun --pty`."""

import shlex
import sys
from pathlib import Path

import pytest
import slurm
from helpers import PERFZONE, rows, run, script, wait_for
from interactive import SHELL, on_terminal

import perfzone as pz

pytestmark = [
    pytest.mark.extras,
    pytest.mark.skipif(not slurm.IS_INSTALLED, reason="slurmctld, slurmd or srun is missing"),
]

RUN = shlex.join([*PERFZONE, "run"])
# The ranks meet, as under MPI, so that none has left before the last has come.
MEETING = """
    import glob
    attempt = os.environ.get("SLURM_RESTART_COUNT", "0")
    with pz.zone(f"attempt {attempt}"):
        step = f"met-{attempt}-{os.environ['SLURM_STEP_ID']}"
        open(f"{step}-{os.environ['SLURM_PROCID']}", "w").close()
        while len(glob.glob(f"{step}-*")) < int(os.environ["SLURM_STEP_NUM_TASKS"]):
            time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def cluster():
    with slurm.cluster() as variables:
        yield variables


def calls_in(recording):
    return sorted((call["name"], call["rank"]) for call in rows(pz.load(recording)))


def test_a_step_gives_one_recording_and_one_report(cluster):
    report = run(["srun", "-n", 3, *PERFZONE, "run", script(MEETING)], env=cluster).stderr
    (recording,) = Path().glob("program-slurm-*.0.pz")
    assert calls_in(recording) == [("attempt 0", rank) for rank in range(3)]
    assert report.count("Recorded in") == 1
    assert "The table adds up 3 ranks" in report


def test_a_requeued_job_runs_again_and_its_attempts_are_kept_apart(cluster):
    program = script(MEETING)
    python = shlex.quote(sys.executable)
    Path("job.sh").write_text(f"""#!/bin/sh
        srun {RUN} {program}
        srun {RUN} -o inside {program}
        {RUN} -o outside -- srun {python} {program}
        PERFZONE_OUTPUT=variable srun {python} {program}
        touch finished-${{SLURM_RESTART_COUNT:-0}}
        test -n "$SLURM_RESTART_COUNT" || sleep 600
    """)
    submit = ["sbatch", "--parsable", "--requeue", "-n", 2, "-o", "log", "job.sh"]
    job = run(submit, env=cluster).stdout.strip()
    wait_for(Path("finished-0").exists, 180)
    run(["scontrol", "requeue", job], env=cluster)
    wait_for(Path("finished-1").exists, 180)

    attempts = {f"program-slurm-{job}.0.pz": f"program-slurm-{job}.0-attempt-2.pz"}
    attempts |= {name: f"{name}/attempt-2" for name in ("inside", "outside", "variable")}
    for first, second in attempts.items():
        assert calls_in(first) == [("attempt 0", 0), ("attempt 0", 1)]
        assert calls_in(second) == [("attempt 1", 0), ("attempt 1", 1)]
    assert "Attempt 2 is recorded in inside/attempt-2" in Path("log").read_text()


def test_each_command_in_the_shell_of_a_pty_gets_a_recording_and_a_report(cluster):
    program = script("with pz.zone(sys.argv[1]): pass")
    typed = [f"{RUN} {program} {name}" for name in ("first", "second")]
    typed += [
        f"PERFZONE_OUTPUT=rec {shlex.quote(sys.executable)} {program} {name}" for name in "ab"
    ]
    shown = on_terminal(["srun", "-n", 4, "--pty", *SHELL], [*typed, "exit"], env=cluster)
    assert shown.count("1 call of 1 zone") == 2
    assert shown.count("has not been started for ranks 1, 2, 3") == 2
    recordings = [*Path().glob("*.0.pz"), *Path().glob("*.0-attempt-2.pz"), "rec", "rec/attempt-2"]
    assert [calls_in(each) for each in recordings] == [
        [(name, 0)] for name in ("first", "second", "a", "b")
    ]


def test_the_report_comes_on_the_pty_though_another_rank_ends_last(cluster):
    program = script(MEETING + "    time.sleep(0.5 * int(os.environ['SLURM_PROCID']))")
    shown = on_terminal(["srun", "-n", 2, "--pty", *PERFZONE, "run", program], env=cluster)
    assert "The table adds up 2 ranks" in shown
