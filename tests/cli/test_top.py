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
from handmade_stacks import Samples
from helpers import MS, PERFZONE, ROOT, STACKS, error_line, perfzone, run, script, wait_for
from service_directory import Service, names, recent_tier_of, step

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.analysis.choice import EVERY_CALL
from perfzone.analysis.delta import Reading, delta_of
from perfzone.queries.open_calls import with_places
from perfzone.queries.recent import read_lately
from perfzone.queries.windows import open_window
from perfzone.recording.summary import read_summary
from perfzone.render.top import View, screen


def test_the_figures_are_those_of_the_calls_that_ended_in_the_window():
    def read(at_ns, window_ns):
        source = file.load()._source
        now = Reading(read_summary(source, False), at_ns, 10**18)
        ((process, _),) = now.summary.processes
        vars(process)["state"] = "running"
        return delta_of(now, read_lately(source, now, window_ns, process.host), process.host)

    file = File()
    thread = file.thread(name="worker")
    thread.begin("main", MS)
    thread.call("old", 2 * MS, 3 * MS)
    thread.call("step", 3 * MS, 900 * MS)
    for start in range(1000, 1500, 10):
        thread.begin("step", start * MS)
        thread.count(1, 3)
        thread.end((start + 2) * MS)
    thread.begin("stuck", 1600 * MS)
    found = read(3000 * MS, 2000 * MS)

    nodes = {node.name: node for node in found.profile.flat}
    assert ("old" in nodes, nodes["main"].calls, found.all_calls) == (False, 0, 52)
    step = nodes["step"]
    assert (found.per_second(step.calls), found.per_call(step, "page-faults")) == (25, 3)
    assert (step.total_ns, step.p99_ns, step.max_ns) == pytest.approx(
        (100 * MS, 2 * MS, 2 * MS), 0.008
    )
    (call,) = found.open_calls
    assert (call.thread, call.zones, call.age_ns) == ("worker", ("main", "stuck"), 1400 * MS)
    assert found.shortfall is None

    # A call that began before the window belongs to it all the same.
    step = next(node for node in read(3000 * MS, 2500 * MS).profile.flat if node.name == "step")
    assert (step.calls, step.max_ns) == (51, 897 * MS)
    longer = read(3000 * MS, 30_000 * MS)
    assert (longer.span_ns, longer.profile.calls) == (3000 * MS, 52)
    assert "nothing earlier" in longer.shortfall


def test_once_with_a_window_answers_from_what_is_recorded_and_says_if_that_is_less():
    def top(window):
        # It would outlast the test if it waited for its interval or its window.
        text = perfzone("top", "rec", "--once", "--window", window, "--interval", "1h").stdout
        return " ".join(text.split())

    with Service() as service:
        (service.path / "perfzone.run").write_text("run=test\n")
        worker = service.worker().serve("/a", 10)
        assert all(words in top("1h") for words in ("request", "the recording has nothing earlier"))
        text = wait_for(lambda: "request" not in (text := top("20ms")) and text)
        assert "in the last 20.0ms" in text
        assert "covers only" not in text
        worker.serve("/a", 600)
        assert "as the size limit has kept only the totals" in top("1h")
        (service.path / "perfzone.run").write_text("run=test\nservice=1\n")
        step(service.path)
        assert "as earlier calls are in the history" in top("1h")
        (service.path / "perfzone.run").write_text("run=test\nservice=1\nkeep=1000000ns\n")
        assert "covers only 1.00ms, as --keep removes earlier calls" in top("1h")


def test_it_follows_a_service_whose_workers_leave_and_are_folded():
    def requests():
        window.read()
        delta = delta_of(window.now, window.lately, "")
        calls = {node.name: node.calls for node in delta.profile.flat}
        return calls.get("request", 0), delta.is_whole_run

    with Service() as service:
        staying, leaving = service.worker().serve("/a", 600), service.worker().serve("/a", 50)
        window = open_window(pz.load(service.path)._source, EVERY_CALL, None, looks_back=False)
        assert requests() == (650, True)
        assert requests() == (0, False)
        staying.serve("/a", 100)
        leaving.serve("/a", 7).exit()
        with recent_tier_of(files=1, size=1):
            for _ in range(3):
                step(service.path)
        assert len(names(service.path, "*.pzr")) == 1
        assert requests() == (107, False)
        staying.exit()
        assert requests() == (757, True)


def test_an_open_call_is_placed_only_by_a_recent_sample_from_within_it():
    file = File()
    samples = Samples(file)
    samples.end_ns = 10_000 * MS
    library = "/lib/python3.11/" + "long/" * 9 + "wire.py:7 read"
    for name, start_ms, last_sample_ms in (
        ("stuck", 1000, 9990),
        ("stale", 2000, 5000),
        ("new", 9995, 9990),
    ):
        thread = file.thread(name=name)
        thread.begin("request", start_ms * MS)
        samples.fill(thread, 0, 500 * MS, ["app.py:1 early"])
        stack = ["app.py:8 query\x1b", library]
        samples.fill(thread, 500 * MS, last_sample_ms * MS, stack, "socket", "10.0.0.1:5432")
    source = samples.source()
    summary = read_summary(source, False)
    vars(summary.processes[0][0])["state"] = "running"
    found = with_places(delta_of(Reading(summary, 10_000 * MS, 0), None, ""), source)

    assert [calls.thread for calls in found.open_calls if calls.state] == ["stuck"]
    lines = [line.plain for line in screen("rec", found, View("total", False), 80, 24)]
    assert r"         at app.py:8 in query\x1b, waiting on a socket to 10.0.0.1:5432" in lines


def test_it_shows_where_a_stuck_thread_and_a_suspended_task_are():
    program = script("""
    import asyncio, threading
    def stuck():
        with pz.zone("in a thread"):
            time.sleep(600)
    async def suspended():
        with pz.zone("in a task"):
            await asyncio.Event().wait()
    threading.Thread(target=stuck, daemon=True).start()
    print(flush=True)
    asyncio.run(suspended())
    """)
    wanted = ["in a thread", "in a task"]
    if not PUBLIC_API_ONLY:  # Such a build reads no Python stacks.
        wanted = [
            r"in a thread at program.py:7 in stuck, [^>]*asleep",
            r"in a task at program.py:10 in suspended, inside asyncio/locks.py:\d+ in Event.wait",
        ]

    def has_all():
        text = " ".join(perfzone("top", "rec", "--interval", "10ms").stdout.split())
        return all(re.search(pattern, text) for pattern in wanted)

    with subprocess.Popen(
        [*PERFZONE, "run", "-o", "rec", program],
        env={**os.environ, **STACKS},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as child:
        try:
            child.stdout.readline()
            wait_for(has_all)
        finally:
            os.killpg(child.pid, signal.SIGKILL)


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
