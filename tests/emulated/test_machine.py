"""The notes of real control groups: throttling and out-of-memory kills. Run `make test-pmu`."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, run

import perfzone as pz
from perfzone.recording.directory import Source
from perfzone.recording.machine import joined
from perfzone.recording.machine_files import read_machines

LIMIT = "The container had reached its limit of 96.0MiB"


def boot(tmp_path_factory, version):
    task = tmp_path_factory.mktemp("guest")
    for source in Path(__file__).parent, ROOT / "build/arm64":
        shutil.copytree(source, task, dirs_exist_ok=True)
    task.chmod(0o755)
    # The guest's Python is Debian's, and would take long to compile the package for each run.
    run(
        ["/usr/bin/python3", "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash", task],
        status=None,
    )
    machine = [ROOT / "tools/arm-pmu-vm", "--python", "--timeout", "900"]
    result = run([*machine, task, f"sh -e machine.sh {version}"], timeout=1000, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return task / "out"


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    return boot(tmp_path_factory, "v1")


@pytest.fixture(scope="module")
def v2(tmp_path_factory):
    return boot(tmp_path_factory, "v2")


@pytest.fixture(params=["v1", "v2"])
def out(request):
    return request.getfixturevalue(request.param)


def said(recording):
    report = pz.load(recording).report().as_dict()
    return "\n".join([*report["notes"], *report["warnings"]])


def test_a_group_is_throttled_by_its_parent_s_limit(out):
    assert re.search(r"throttled in .* of 100ms: its limit is 0.25 CPU\.", said(out / "throttled"))
    (machine,) = read_machines(Source(out / "throttled"))
    whole = joined([each for each in machine.periods if each.throttled_periods])
    assert whole.throttled_ns / whole.length_ns == pytest.approx(0.75, abs=0.15)


def test_explain_names_the_limit_though_a_call_is_shorter_than_the_kernel_s_tick(out):
    first = pz.load(out / "throttled").explain("spin").as_dict()["causes"][0]
    assert first["evidence"].count("the container was throttled: its limit is 0.25 CPU.") == 1
    assert first["culprit"]["kind"] == "throttling"


def test_a_program_is_killed_at_its_parent_s_limit(out):
    assert (out / "killed.status").read_text() == "-9\n"
    assert re.search(rf"killed process \d+ \(python3 withheld.py\)\. {LIMIT}", said(out / "killed"))


def test_the_call_that_had_allocated_most_is_named(v1, v2):
    assert "The open calls were main > load; record with -e memory" in said(v1 / "killed")
    allocated = re.search(r"load had allocated most: ([\d.]+)MiB", said(v2 / "killed"))
    assert 48 < float(allocated[1]) < 104


def test_a_worker_is_killed_and_the_program_goes_on(v2):
    assert (v2 / "worker.status").read_text() == "0\n"
    text = said(v2 / "worker")
    worker = re.search(r"process (\d+) ended inside main > load", text)[1]
    assert re.search(rf"the kernel killed .*process {worker}\b.*{LIMIT}", text)


def test_a_plain_kill_is_not_blamed_on_a_stranger_s_lack_of_memory(v2):
    (machine,) = read_machines(Source(v2 / "bystander"))
    assert (len(machine.oom_kills), (v2 / "bystander.status").read_text()) == (1, "-9\n")
    assert "out of memory" not in said(v2 / "bystander")


def test_the_launcher_is_killed_with_its_group(v2):
    assert not (v2 / "group.status").exists()
    assert re.search("probably out of memory.*limit of 96.0MiB.*main > load", said(v2 / "group"))
