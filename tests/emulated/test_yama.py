"""The stack sampler under each scope of a real kernel's Yama, unprivileged. Run `make test-pmu`."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, flat, run
from live_sampling import processes_in

import perfzone as pz


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    task = tmp_path_factory.mktemp("guest")
    for source in Path(__file__).parent, ROOT / "build/arm64":
        shutil.copytree(source, task, dirs_exist_ok=True)
    task.chmod(0o755)
    machine = [ROOT / "tools/arm-pmu-vm", "--python", "--timeout", "900"]
    result = run([*machine, task, "sh -e yama.sh"], timeout=1000, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return task / "out"


def test_at_scope_1_a_program_its_fork_and_its_subprocess_are_sampled(out):
    processes = [each for each in processes_in(out / "family-1") if len(each.samples)]
    assert len({process.pid for process in processes}) == 3
    assert not any(process.refusal for process in processes_in(out / "family-1"))


def test_what_mpi_has_told_yama_still_holds(out):
    """The guest has checked that another process could still read the program."""
    assert len(processes_in(out / "like_mpi-1")[0].samples)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("other_tracer-1", "has named another tracer"),
        ("alone-2", "sysctl kernel.yama.ptrace_scope=1"),
        ("alone-3", "only a reboot can lower"),
    ],
)
def test_a_refusal_gives_its_fix_and_zones_go_on(out, name, words):
    (process,) = processes_in(out / name)
    assert words in process.refusal
    assert flat(pz.load(out / name))["all"]["calls"] == 1
