"""perfzone top: its figures from known recordings, and the program itself in tmux."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from handmade import File
from helpers import MS, PERFZONE, ROOT, error_line, perfzone, run, script, wait_for
from released import unpacked

import perfzone as pz
from perfzone.analysis.delta import Reading, delta_since
from perfzone.recording.summary import read_summary


def test_the_figures_are_those_of_the_calls_between_two_readings():
    def read(at_ns):
        summary = read_summary(file.load()._source, False)
        for process, _ in summary.processes:
            vars(process)["state"] = "running"
        return Reading(summary, at_ns, 0)

    file = File()
    thread = file.thread(name="worker")
    thread.begin("main", MS)
    thread.call("old", 2 * MS, 3 * MS)
    thread.call("step", 3 * MS, 900 * MS)
    before = read(1000 * MS)
    for start in range(1000, 1500, 10):
        thread.begin("step", start * MS)
        thread.count(1, 3)
        thread.end((start + 2) * MS)
    thread.begin("stuck", 1600 * MS)
    found = delta_since(read(3000 * MS), before, "")

    nodes = {node.name: node for node in found.profile.flat}
    assert ("old" in nodes, nodes["main"].calls, found.all_calls) == (False, 0, 52)
    step = nodes["step"]
    assert (found.per_second(step.calls), found.per_call(step, "page-faults")) == (25, 3)
    assert (step.total_ns, step.p99_ns, step.max_ns) == pytest.approx(
        (100 * MS, 2 * MS, 2 * MS), 0.008
    )
    (call,) = found.open_calls
    assert (call.thread, call.zones, call.age_ns) == ("worker", ("main", "stuck"), 1400 * MS)


def test_an_idle_interval_at_the_size_limit_has_no_calls():
    summary = read_summary(unpacked(1)._source, False)
    assert any(process.snapshot for process, _ in summary.processes)
    for process, _ in summary.processes:
        vars(process)["state"] = "running"
    idle = delta_since(Reading(summary, 2000 * MS, 0), Reading(summary, 1000 * MS, 0), "")
    assert (idle.profile.calls, idle.profile.retained_calls) == (0, 0)


def test_in_a_pipe_it_prints_one_interval_of_a_running_program_at_its_size_limit():
    program = script("""
    import threading
    def sleep():
        with pz.zone("asleep\\x1b[2J"):
            time.sleep(600)
    threading.Thread(target=sleep, name="sleeper", daemon=True).start()
    for _ in range(200_000):
        with pz.zone("early"):
            pass
    print(flush=True)
    while True:
        with pz.zone("tick"):
            time.sleep(0.001)
    """)

    def interval_with_ticks():
        text = perfzone("top", "rec", "--interval", "300ms").stdout
        assert "1 process recording" in text
        assert "early" not in text
        rate = re.search(r"^tick +([\d,.]+) ", text, re.M)
        return text if rate and 0 < float(rate[1].replace(",", "")) <= 1100 else None

    variables = {**os.environ, "PERFZONE_OUTPUT": "rec", "PERFZONE_MAX_SIZE": "1M"}
    with subprocess.Popen(
        [sys.executable, program], env=variables, stdout=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            # A stall can leave an interval with no tick, or come between a reading and its time.
            text = wait_for(interval_with_ticks, seconds=30)
        finally:
            child.kill()
    assert re.search(rf"{child.pid} sleeper  asleep\\x1b\[2J", text)
    after = perfzone("top", "rec").stdout
    assert all(
        words in after for words in ("not running", "the whole run", "early", "ended inside")
    )


@pytest.mark.parametrize(
    ("options", "words"), [("--interval 0", "takes a time"), ("--sort speed", "cannot sort by")]
)
def test_bad_options_name_the_fix(options, words):
    with pz.record("rec"):
        pass
    assert words in error_line(perfzone("top", "rec", *options.split(), status=2))


@contextlib.contextmanager
def terminal(command):
    def tmux(*arguments):
        return run(["tmux", "-u", "-f", "/dev/null", "-S", "socket", *arguments]).stdout

    tmux("new-session", "-d", "-x", 100, "-y", 24, command)
    try:
        yield tmux
    finally:
        tmux("kill-server")


@pytest.mark.extras
@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_it_watches_the_service_in_a_real_terminal():
    def shows(pattern):
        return wait_for(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.M | re.S)).string

    serve = [*PERFZONE, "run", "-o", "rec", ROOT / "examples/service.py", "10000000"]
    service = subprocess.Popen(serve, stderr=subprocess.DEVNULL, start_new_session=True)
    top = shlex.join([*PERFZONE, "top", "--interval", "200ms"])
    try:
        wait_for(Path("rec/perfzone.run").exists)
        with terminal(f"stty -g >before; {top}; echo status $?; stty -g >after; sleep 600") as tmux:
            shows(r"the last.*^request +\d.*^  fetch_names +\d.*Open now.*awaiting")
            tmux("send-keys", "f", "s")
            shows(r"^fetch_names.*s sort \(self\)")
            tmux("send-keys", "w", "Space")
            paused = shows(r"\(paused\).*the whole run.*space pause")
            tmux("resize-window", "-x", 50, "-y", 12)
            narrow = shows(r"\Arec: .*^zone +calls/s +share +p50( +p99)?( +max)?$.*^q quit")
            assert "switches" in paused
            assert "switches" not in narrow
            tmux("send-keys", "Space")
            os.killpg(service.pid, signal.SIGKILL)
            shows("not running")
            tmux("send-keys", "q")
            assert "calls/s" not in shows("status 0")
            wait_for(lambda: Path("after").exists() and Path("after").read_text())
            assert Path("after").read_text() == Path("before").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)
        service.wait()
