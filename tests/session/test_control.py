"""`run --paused` and `perfzone ctl`: a call is recorded exactly if it begins while that is on."""

import os
import resource
import shutil
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    PERFZONE,
    STACKS,
    compiled,
    error_line,
    flat,
    outline,
    perfzone,
    rows,
    script,
    strict_json,
    support_program,
    wait_for,
    warnings_of,
)
from live_sampling import finish, processes_in, started
from puppets import Puppet, puppet

import perfzone as pz
from perfzone.recording.pauses import parse_switches
from perfzone.session import control

CONTROL = Path("rec/perfzone.control")
RECORDING = {"PERFZONE_OUTPUT": "rec"}
PAUSED = {**RECORDING, "PERFZONE_PAUSED": "1"}
WORK = """
import perfzone as pz

def work(name, calls=1):
    for _ in range(calls):
        with pz.zone(name):
            pass

def in_fork(function):
    if not (pid := os.fork()):
        function()
        os._exit(0)
    os.waitpid(pid, 0)

def in_spawn(name):
    code = f"import perfzone as pz\\nwith pz.zone({name!r}): pass"
    os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c", code)
"""


def stop():
    control.switch(Path("rec"), pauses=True, interval_ns=control.INTERVAL_NS)


def start():
    control.switch(Path("rec"), pauses=False, interval_ns=control.INTERVAL_NS)


def ctl(action, **options):
    return strict_json(perfzone("ctl", "rec", action, "--format", "json", **options).stdout)


def states(action="status"):
    return [process["state"] for process in ctl(action)["processes"]]


def calls():
    return {name: node["calls"] for name, node in flat(pz.load("rec")).items()}


def test_a_run_that_begins_paused_with_workers_of_every_kind():
    def everywhere(name):
        program(f"work('{name}'), in_fork(lambda: work('{name}')), in_spawn('{name}')")

    with puppet(WORK, launcher=[*PERFZONE, "run", "--paused", "-o", "rec"]) as program:
        everywhere("before")
        assert (ctl("status")["state"], states()) == ("paused", ["paused"])
        assert states("start") == ["idle"]
        everywhere("during")
        assert states() == ["recording"]
        said = perfzone("ctl", "rec", "stop").stdout
        assert f"  {Path(sys.executable).name} " in said  # The command has lost its directory.
        assert said.startswith("rec is paused since 20")
        assert f"process {program.pid}  idle" in said
        everywhere("after")
        errors = program.finish()
    assert calls() == {"during": 3}
    assert errors.startswith("perfzone: paused; `perfzone ctl rec start` starts recording\n")
    assert "Recording was paused for" in errors
    assert not warnings_of(pz.load("rec"))
    assert "has no running process" in perfzone("ctl", "rec", "status").stdout


def test_a_run_that_was_never_started_says_so_and_leaves_nothing():
    errors = perfzone("run", "--paused", "--", "true").stderr
    assert "the recording is paused" in errors
    assert not list(Path().glob("*.pz"))


def test_a_plain_run_has_no_control_file_until_it_is_stopped():
    with puppet(WORK, env=RECORDING) as program:
        program("work('first')")
        assert (ctl("status")["since"], states(), CONTROL.exists()) == (None, ["recording"], False)
        stop()
        stop()
        program("work('left out')")
        start()
        program("work('last')")
        assert not program.finish()
    assert calls() == {"first": 1, "last": 1}
    assert [switch.pauses for switch in parse_switches(CONTROL.read_bytes())] == [True, False]


C_PROGRAM = """
    #include <perfzone.h>
    #include <stdio.h>
    #include <unistd.h>
    int main(void)
    {
        char name[64];
        pz_end(pz_begin("joining"));
        printf("%d\\n", getpid());
        while (!fflush(stdout) && scanf("%63s", name) == 1) {
            /* The end of this call has just renewed the fast path as the next one begins. */
            pz_call idle = pz_begin("idle");
            puts("0");
            if (fflush(stdout) || scanf("%63s", name) != 1)
                return 1;
            pz_end(idle);
            for (int call = 0; call < 1000; call++)
                pz_end(pz_begin(name));
            puts("0");
        }
    }
"""


@pytest.mark.parametrize("events", ["", "none", "minor-faults", "cpu-clock"])
def test_a_c_program_obeys_at_its_first_call_after_a_long_one(events):
    with started([compiled(C_PROGRAM)], {**RECORDING, "PERFZONE_EVENTS": events}) as process:
        program = Puppet(process)
        for switch, name in [(stop, "off"), (start, "on")]:
            program("enter")
            switch()
            program(name)
        program.finish()
    assert calls() == {"joining": 1, "idle": 1, "on": 1000}


def test_busy_threads_lose_no_call_before_a_stop_and_record_none_after_it():
    source = f"""{WORK}
import itertools, threading
is_over = False
def spin():
    for number in itertools.takewhile(lambda _: not is_over, itertools.count()):
        with pz.zone("turn", number=number):
            time.sleep(0.0002)
threads = [threading.Thread(target=spin) for _ in range(3)]
for thread in threads:
    thread.start()
"""
    with puppet(source, env=RECORDING, main="serve(); is_over = True") as program:
        wait_for(lambda: calls().get("turn"))
        stop()
        wait_for(lambda: states() == ["paused"])
        stopped_ns = program("time.monotonic_ns()")
        program("work('late')")
        program.finish()
    turns = rows(pz.load("rec"), "turn")
    assert "late" not in calls()
    assert sum(turn["start_ns"] > stopped_ns for turn in turns) <= 3  # Each may have been held up.
    for thread in {turn["tid"] for turn in turns}:
        numbers = [turn["tag.number"] for turn in turns if turn["tid"] == thread]
        assert numbers == list(range(len(numbers)))


def test_both_switches_must_be_on():
    with puppet(WORK, env=PAUSED) as program:
        assert program("pz.get_enabled()") == {"cpu": True, "gpu": True}
        program("pz.set_enabled(True), work('paused'), pz.set_enabled(False)")
        start()
        program("work('disabled'), pz.set_enabled(True), work('both')")
        program("pz.set_enabled(False)")
        stop()
        program("pz.set_enabled(True), work('paused')")
        program.finish()
    assert calls() == {"both": 1}


SERVICE = """
import asyncio, perfzone as pz

loop = asyncio.new_event_loop()
gates, tasks = {}, {}

async def child(name):
    with pz.zone(name):
        await asyncio.sleep(0)

async def application(scope, receive, send):
    name = scope["path"]
    await asyncio.create_task(child(f"{name} early"))
    gates[name] = loop.create_future()
    await gates[name]
    await asyncio.create_task(child(f"{name} late"))
    await send({"type": "http.response.start", "status": 201, "headers": []})
    await send({"type": "http.response.body", "body": b""})

async def ignore(*message):
    pass

layer = pz.ASGIMiddleware(application, route=lambda scope: scope["path"])

def begin(name):
    scope = {"type": "http", "method": "GET", "path": name, "headers": []}
    tasks[name] = loop.create_task(layer(scope, ignore, ignore))
    while name not in gates:
        loop.run_until_complete(asyncio.sleep(0))

def end(name):
    gates.pop(name).set_result(None)
    loop.run_until_complete(tasks.pop(name))

def size():
    from perfzone import _marks
    return os.path.getsize(_marks.own_file())
"""


def test_requests_in_flight_end_as_they_began_and_a_paused_file_does_not_grow():
    with puppet(SERVICE, env=RECORDING) as program:
        program("begin('a'), begin('b')")
        stop()
        program("begin('c'), end('a')")
        before = program("size()")
        program("any(begin('x') or pz.set_attrs(n=n) or end('x') for n in range(1000))")
        assert program("size()") == before
        start()
        program("end('c'), end('b')")
        assert not program.finish()
    recording = pz.load("rec")
    requests = rows(recording, "request")
    assert [(each["tag.route"], each["tag.status"], each["status"]) for each in requests] == [
        ("a", 201, "ok"),
        ("b", 201, "ok"),
    ]
    assert set(calls()) == {"request", "a early", "b early", "b late", "c late"}
    ((of_b,), (of_c,)) = rows(recording, "b late"), rows(recording, "c late")
    assert (of_b["parent_id"], of_b["tag.n"], of_c["parent_id"]) == (None, 999, None)
    assert of_c["spawned_by"] is None
    assert of_b["spawned_by"] == requests[1]["call_id"]
    assert not warnings_of(recording)


def test_a_zone_that_is_open_across_a_pause_keeps_its_later_children():
    with puppet(WORK, env=RECORDING, main="with pz.zone('main'): serve()") as program:
        stop()
        program("work('left out')")
        start()
        program("work('inside')")
        program.finish()
    assert outline(pz.load("rec")) == ["main", "main/inside"]


def test_frames_and_gpu_zones_pause_too():
    frames = "[(pz.frame(), pz.add_gpu_zone('draw', 0, 5)) for _ in range(3)] and 0"
    with puppet(WORK, env=RECORDING) as program:
        for switch in (stop, start):
            program(frames)
            switch()
        program(frames)
        assert program("pz.frame_index()") == 8
        program.finish()
    recording = pz.load("rec")
    assert len(recording.frames().times_ms()) == recording.report().as_dict()["frames"] == 4
    assert len(rows(recording, "draw")) == 6


def test_the_sampler_pauses_too():
    def sample_times():
        return [ns for each in processes_in() for ns in each.samples["from_ns"].tolist()]

    with puppet(WORK, env={**PAUSED, **STACKS}) as program:
        program("time.sleep(0.05)")
        before_ns = time.monotonic_ns()
        start()
        wait_for(sample_times)
        stop()
        stopped_ns = time.monotonic_ns()
        program("time.sleep(0.2)")
        resumed_ns = time.monotonic_ns()
        start()
        wait_for(lambda: max(sample_times()) > resumed_ns)
        program.finish()
    assert min(sample_times()) > before_ns
    # A starved sampler may have been in the middle of a tick.
    assert sum(stopped_ns < ns < resumed_ns for ns in sample_times()) <= 1


def make_fifo():
    CONTROL.unlink()
    os.mkfifo(CONTROL)


DAMAGE = {
    "removed": CONTROL.unlink,
    "truncated": lambda: os.truncate(CONTROL, 0),
    "cut": lambda: CONTROL.write_bytes(b"resumed=17"),
    "garbled": lambda: CONTROL.write_bytes(b"resumed=99999999999999999999\n" + bytes(range(256))),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_process_keeps_its_state_if_the_file_is_lost(damage):
    with puppet(WORK, env=PAUSED) as program:
        DAMAGE[damage]()
        program("time.sleep(0.11), work('left out'), in_fork(lambda: work('left out'))")
        status = ctl("status")
        assert (status["state"], status["processes"][0]["state"]) == ("paused", "paused")
        assert "has been removed or emptied" in status["warnings"][0]
        start()
        program("work('recorded')")
        assert not program.finish()
    assert calls() == {"recorded": 1}
    assert len(pz.load("rec").report().as_dict()["pauses"]) == 1


def test_a_file_that_cannot_be_read_or_written_stalls_nobody():
    with puppet(WORK, env=RECORDING) as program:
        start()
        make_fifo()
        program("time.sleep(0.11), work('recorded')")
        assert states() == ["unreachable"]
        refusal = error_line(perfzone("ctl", "rec", "stop", status=2))
        assert "it is not a regular file; nothing has been switched" in refusal
        CONTROL.unlink()
        stop()
        program("work('left out')")
        assert states() == ["paused"]
        assert not program.finish()
    assert calls() == {"recorded": 1}


def test_a_full_disk_switches_nothing():
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12, 12))

    with puppet(WORK, env=RECORDING) as program:
        # Python would leave its cached bytecode cut short.
        limited = {"preexec_fn": fill_disk, "env": {"PYTHONDONTWRITEBYTECODE": "1"}}
        refusal = error_line(perfzone("ctl", "rec", "stop", status=2, **limited))
        assert "nothing has been switched" in refusal
        program("time.sleep(0.16), work('recorded')")
        stop()
        program("work('left out')")
        program.finish()
    assert calls() == {"recorded": 1}


def test_a_process_with_no_descriptor_to_spare_switches_once_it_has_one():
    limit = "resource.setrlimit(resource.RLIMIT_NOFILE, ({}, 1024))"
    with puppet(f"{WORK}import resource", env=RECORDING) as program:
        program(limit.format(3))
        stop()
        program("work('recorded')")
        assert ctl("status")["processes"][0]["reason"] == "Too many open files"
        assert ctl("stop", status=1)["warnings"]
        program(f"{limit.format(1024)}, time.sleep(0.11), work('left out')")
        program.finish()
    assert calls() == {"recorded": 1}


def test_a_switch_from_a_host_whose_clock_is_far_ahead_is_obeyed_at_once():
    with puppet(WORK, env=RECORDING) as program:
        CONTROL.write_text(f"paused={time.time_ns() + 3600 * 10**9}\n")
        program("time.sleep(0.11), work('left out')")
        program.finish()
    assert not calls()


def test_a_restart_keeps_the_state_that_ctl_has_set():
    def launch(zone, *flags):
        program = script("with pz.zone(sys.argv[1]): pass")
        service = "-o", "rec", "--append", "--max-total", "64M"
        return perfzone("run", *service, *flags, program, zone).stderr

    launch("first", "--paused")
    assert "perfzone: paused;" in launch("second")
    start()
    assert "recording in spite of --paused" in launch("third", "--paused")
    assert calls() == {"third": 1}
    assert len(pz.load("rec").report().as_dict()["pauses"]) == 1


@pytest.mark.unsanitized
def test_on_a_network_file_system():
    library = support_program("stale_nfs.c", "-shared", "-fPIC")
    on_nfs = {**RECORDING, "STALE_NFS": "nothing", "LD_PRELOAD": str(library)}
    with started([compiled(C_PROGRAM)], on_nfs) as process:
        program = Puppet(process)
        program("enter")
        before_ns = time.time_ns()
        ctl("stop")
        program("off")
        finish(process)
    assert calls() == {"joining": 1, "idle": 1}
    assert parse_switches(CONTROL.read_bytes())[0].wall_ns > before_ns + control.SHARED_INTERVAL_NS


def test_with_a_local_directory_only_a_run_that_began_paused_is_controlled():
    Path("local").mkdir()
    local = {"PERFZONE_LOCAL_DIR": str(Path("local").absolute())}
    with puppet(WORK, env={**RECORDING, **local}) as program:
        assert (
            "begin it with `perfzone run --paused`"
            in perfzone("ctl", "rec", "stop", status=2).stderr
        )
        program.finish()
    shutil.rmtree("rec")
    with puppet(WORK, env={**PAUSED, **local}) as program:
        program("work('left out')")
        assert ctl("start")["unseen_processes"] == 1
        program("work('recorded')")
        program.finish()
    assert calls() == {"recorded": 1}


def test_bad_usage():
    assert "is not the directory of a recording" in error_line(
        perfzone("ctl", ".", "stop", status=2)
    )
    assert "start" in error_line(perfzone("ctl", ".", "pause", status=2))
    refusal = perfzone("run", "--paused", "--passes", "auto", script("pass"), status=2)
    assert "--passes takes no --paused" in error_line(refusal)


if os.geteuid() == 0:  # Only root has privileges to drop.

    @pytest.mark.parametrize("env", [RECORDING, PAUSED], ids=["plain", "paused"])
    def test_a_worker_that_can_no_longer_reach_the_recording(env):
        launcher = ["sh", "-c", 'umask 077; exec "$@"', "sh", sys.executable]
        with puppet(WORK, env=env, launcher=launcher) as program:
            program("os.setgid(65534), os.setuid(65534)")
            for switch, name in [(stop, "left out"), (start, "recorded")]:
                switch()
                program(f"work('{name}'), in_fork(lambda: work('{name}'))")
            assert states() == ["recording"]
            program.finish()
        assert calls() == {"recorded": 2}
