"""Waits for a CPU under a real cgroup's quota, and after quick wake-ups. Run `make test-pmu`."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, row, rows, run, warnings_of

import perfzone as pz


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    task, package = tmp_path_factory.mktemp("guest"), ROOT / "build/arm64/perfzone"
    here = Path(__file__).parent
    for source in here / "waking.sh", package / "lib/libperfzone.so":
        shutil.copy(source, task)
    library = f"-I{package}/include", f"-L{task}", "-lperfzone"
    run(["aarch64-linux-gnu-gcc", "-O1", here / "waking.c", *library, "-o", task / "waking"])
    task.chmod(0o755)
    machine = [ROOT / "tools/arm-pmu-vm", "--python", "--timeout", "900"]
    result = run([*machine, task, "sh -e waking.sh"], timeout=1000, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return task / "out"


def run_delays_ns(out, name, zone):
    lines = map(str.split, (out / f"{name}.txt").read_text().splitlines())
    return [int(ns) for each, ns in lines if each == zone]


@pytest.mark.parametrize("zone", ["sleeps", "computes"])
@pytest.mark.parametrize("name", ["throttled", "polled", "jailed"])
def test_a_throttled_thread_is_waiting_for_a_cpu(out, name, zone):
    rec, expected_ns = pz.load(out / name), sum(run_delays_ns(out, name, zone))
    assert expected_ns > 1e8
    assert sum(call["preempted_ns"] for call in rows(rec, zone)) == pytest.approx(expected_ns, 0.3)
    warnings = rec.report().as_dict()["warnings"]
    assert any("getrusage" in warning for warning in warnings) == (name == "polled")
    assert not any("schedstat" in warning for warning in warnings)


def test_quick_wake_ups_are_part_of_the_sleeps(out):
    (delay_ns,) = run_delays_ns(out, "quick", "sleeps")
    assert delay_ns > 5e6
    assert row(pz.load(out / "quick"), "sleeps")["preempted_ns"] < delay_ns / 4


def test_a_kernel_that_gives_zeros_still_shows_preemption_and_the_report_says_so(out):
    rec = pz.load(out / "zeros")
    for call in rows(rec, "computes"):
        assert call["preempted_ns"] == call["duration_ns"] - call["task-clock"] > 1e7
    assert any("keeps no figures" in warning for warning in warnings_of(rec))
