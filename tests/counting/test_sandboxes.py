"""The commands and the recorder, where system calls and files of /proc and /sys are missing."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import MS, PERFZONE, needs_perf, python, run, script
from machines import IOCTL, refusing_perf, sandboxed, scripted

from perfzone.counting import libpfm

pytestmark = pytest.mark.unsanitized

NO_PERF = "this kernel or sandbox has no perf events"
HIDDEN_BY_GVISOR = (
    *("/proc/sys/kernel/perf_", "/proc/sys/kernel/nmi_watchdog"),
    *("/sys/bus/", "/sys/kernel/", "/sys/devices/system/clocksource"),
)


def in_gvisor():
    """The start of a command that runs in gVisor, with no network, and writes only to memory."""
    state = os.path.abspath("runsc")
    command = ["runsc", "--network=none", "--ignore-cgroups", f"--root={state}", "do"]
    if not shutil.which("runsc") or run([*command, "true"], status=None).returncode:
        pytest.skip("runsc is not installed, or cannot start a sandbox here")
    return command


@pytest.fixture(
    params=[
        "like gVisor",
        pytest.param("no /proc or /sys", marks=pytest.mark.extras),
        pytest.param("gVisor", marks=[pytest.mark.extras, pytest.mark.hardware]),
    ]
)
def shell(request):
    """Runs a line of shell in a sandbox, where "$@" is perfzone, and returns its JSON."""
    if request.param == "gVisor":
        start, env = in_gvisor(), {}
    else:
        hidden = HIDDEN_BY_GVISOR if request.param == "like gVisor" else ("/proc", "/sys")
        start, env = [], sandboxed(*hidden)

    def run_line(line):
        return json.loads(run([*start, "sh", "-ec", line, "sh", *PERFZONE], env=env).stdout)

    run_line.sandbox = request.param
    return run_line


def test_the_doctor_reports_what_is_missing(shell):
    findings = shell('"$@" doctor --format json')["findings"]
    by_topic = {finding["topic"]: finding for finding in findings}
    for topic in "permissions", "PMU":
        assert (by_topic[topic]["state"], by_topic[topic]["text"]) == ("limited", NO_PERF)
    assert "need perf events" in by_topic["tracepoints"]["text"]
    assert "sysfs does not say" in by_topic["clock"]["text"]
    tests = [finding for finding in findings if finding["topic"] == "self-test"]
    assert "wrong" not in {test["state"] for test in tests}
    assert all(test["state"] == "limited" and NO_PERF in test["text"] for test in tests[:3])
    assert "peak-rss-growth is not counted" in " ".join(test["text"] for test in tests)
    assert ("gVisor" in by_topic["container"]["text"]) == (shell.sandbox == "gVisor")
    assert ("without /proc" in by_topic["container"]["text"]) == ("/proc" in shell.sandbox)


def test_calls_are_timed_and_counters_are_null(shell):
    script("for _ in range(3):\n    with pz.zone('nap'): time.sleep(0.01)")
    line = '"$@" run -o rec -e cycles,cpu-clock program.py; "$@" report rec --format json'
    (nap,) = shell(line)["flat"]
    assert nap["calls"] == 3
    assert nap["total_ns"] >= 30 * MS
    assert len(nap["counters"]) == 5
    for counter in nap["counters"].values():
        assert counter["value"] is None
        assert counter["reason"].startswith(NO_PERF)


def test_stat_gives_no_false_zero(shell):
    line = """
        "$@" stat -e cs,faults -o program.json -- sleep 0.01
        "$@" stat -e cs,faults -o process.json --cpu 0 -p $$ --seconds 0.01
        echo [; cat program.json; echo ,; cat process.json; echo ]
    """
    for reading in shell(line):
        counts = [(count["value"], count["reason"]) for count in reading["counters"].values()]
        assert counts == [(None, NO_PERF)] * 2


def test_the_end_of_a_process_is_seen_without_pidfd_open(shell):
    script("""
        import subprocess, threading
        from perfzone.counting.processes import wait_for_end
        began = time.monotonic()
        child = subprocess.Popen(["sleep", "0.2"])
        if not os.path.exists("/proc/self"):  # Then a zombie cannot be told from the living.
            threading.Thread(target=child.wait).start()
        wait_for_end(child.pid, 100)
        print(time.monotonic() - began)
    """)
    assert 0.2 <= shell('"$1" program.py') < 100


def test_events_lists_what_cannot_be_counted_and_why(shell):
    listing = shell('"$@" events page-faults --format json')
    assert {entry["problem"] for entry in listing["events"] + listing["resolved"]} == {NO_PERF}


@pytest.mark.skipif(not libpfm.load(), reason="libpfm4 is not installed")
def test_without_perf_a_vendors_event_is_a_warning_and_a_misspelling_an_error():
    env = {**sandboxed(*HIDDEN_BY_GVISOR), "LIBPFM_FORCE_PMU": "skl"}
    result = run([*PERFZONE, "stat", "-e", "MEM_LOAD_RETIRED:L3_MISS", "--", "true"], env=env)
    assert "no perf events" in " ".join(result.stderr.split())
    result = run([*PERFZONE, "stat", "-e", "cycels", "--", "true"], env=env, status=2)
    assert "did you mean cycles" in result.stderr


@needs_perf
def test_a_processs_threads_that_proc_does_not_list_are_not_taken_for_one():
    source = """
        for target in {"scope": "process"}, {"pid": os.getppid()}:
            with pz.Counters("alignment-faults", **target) as counts:
                pass
            print(counts[0], counts.reason(0))
    """
    lines = python(source, env={**sandboxed("/proc"), "SANDBOX_HAS_PERF": "1"}).stdout.splitlines()
    assert lines == ["None /proc does not list the process's threads"] * 2


@pytest.mark.parametrize("setting", [None, b"", b"\xff\xfe"])
def test_a_refusal_is_not_blamed_on_a_setting_that_cannot_be_read(setting):
    env = scripted(paranoid=3)
    file = Path("machine/proc/sys/kernel/perf_event_paranoid")
    file.unlink()
    if setting is not None:
        file.write_bytes(setting)
    reason = python("print(pz.Counters('cycles').reason(0))", env=env).stdout
    assert "/proc does not show kernel.perf_event_paranoid, which must be at most 2" in reason


@needs_perf
def test_a_refused_ioctl_is_named_and_leaks_no_descriptor():
    source = """
        before = os.listdir("/proc/self/fd")
        with pz.Counters("alignment-faults") as counts:
            pass
        print(counts[0], counts.reason(0))
        assert os.listdir("/proc/self/fd") == before
    """
    output = python(refusing_perf(errno.EPERM, IOCTL) + source).stdout
    assert output == "None a sandbox refuses ioctl, which perf events need\n"


def test_the_doctor_goes_on_if_it_cannot_record():
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        os.execv(sys.executable, [sys.executable, "-m", "perfzone", "doctor", "--format", "json"])
    """
    *others, last = json.loads(python(source).stdout)["findings"]
    assert (last["topic"], last["state"]) == ("recording", "limited")
    assert "File too large" in last["text"]
    assert {"PMU", "tracepoints"} <= {finding["topic"] for finding in others}
