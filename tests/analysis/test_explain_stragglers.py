"""explain on calls that wait for a zone of another thread or process, or only seem to."""

from pathlib import Path

import handmade
import handmade_stragglers as scenes
import pytest
from explaining import causes, found, kinds_and_names
from handmade_stacks import MS
from handmade_stragglers import STEPPING, WORKING, record, running, waiting
from helpers import perfzone

from perfzone.analysis.stats.significance import binomial_tail
from perfzone.recording.stacks import Frame

WORK = ("straggler", "work")
IN_BARRIER = [Frame("/bin/app", None, "main", True), Frame("/lib/libgomp.so.1", None, "", True)]
IN_REGION = [*IN_BARRIER, Frame("/bin/app", None, "main._omp_fn.0", True)]
BLOCKED = {"blocked": 0.99}


def stragglers(recording):
    whole = found(recording)
    views = [view for view in (whole, whole["without_preemption"]) if view]
    return [cause["name"] for view in views for cause in view["causes"] if cause["straggler"]]


def fork_and_join(lag=0.005, worker=None, pid=42, **how):
    """The step does as `how` says until `work`, which does as `worker` says, has ended."""

    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker", pid), "work", 0.01, end, **(worker or {}))
        scene.step(end + lag, **how)

    return write_step


# ---- A thread ----


@pytest.mark.parametrize(
    ("how", "verb"),
    [
        (BLOCKED, "waiting"),
        (waiting("lock"), "waiting"),
        ({}, "spinning"),
        (running(IN_BARRIER), "spinning"),
        ({"preempted": 0.7, **running(IN_BARRIER)}, "spinning"),
    ],
    ids=["blocked", "seen blocked", "spins", "seen spinning", "spins with few CPUs"],
)
def test_a_zone_that_grew_and_ended_last_is_the_cause(how, verb):
    result = found(record(fork_and_join(**how), with_samples="seen" in how))
    (cause,) = result["causes"]
    assert (cause["kind"], cause["name"]) == WORK
    assert cause["extra_ns"] == pytest.approx(39 * MS, rel=0.03)
    assert result["verdict"][0] == "Slow calls wait for thread worker to finish the zone work."
    assert ("spinning" in result["verdict"][2]) == (verb == "spinning")
    straggler = cause["straggler"]
    assert [each["thread"] for each in straggler["workers"]] == ["worker"]
    assert straggler["slow_ns"] == pytest.approx(40 * MS, rel=0.03)
    assert straggler["typical_ns"] == pytest.approx(MS, rel=0.03)
    assert result["next_command"] == "perfzone explain stragglers work"
    assert sum(part["extra_ns"] for part in result["parts"]) == pytest.approx(
        result["tail"]["extra_ns"]
    )
    assert abs(result["parts"][-1]["extra_ns"]) < MS


def test_the_line_that_waits_for_a_straggler_is_not_a_second_cause():
    result = found(record(fork_and_join(**waiting("lock")), with_samples=True))
    assert [line["waiting"] for line in result["lines"]] == ["lock"]
    assert [sentence for sentence in result["verdict"] if "app.py:5" in sentence] == [
        "The slow calls do their waiting at app.py:5 in main."
    ]


def test_the_waits_of_a_child_zone_go_to_the_straggler():
    recording = record(fork_and_join(zones=["step", "barrier"], **BLOCKED), with_samples=False)
    assert causes(recording) == [WORK]
    assert "in that wait, inside barrier" in found(recording)["verdict"][2]


@pytest.mark.parametrize("how", [BLOCKED, {}], ids=["sleeps", "spins"])
def test_any_thread_of_a_team_may_be_the_last(how):
    def write_step(scene):
        main, ends = scene.thread(), [1.0] * 5
        ends[scene.index // 20 % 5] = scene.ms()
        for number, end in enumerate(ends[1:]):
            scene.call(scene.thread(f"worker {number}"), "work", 0.01, end)
        main.begin("step", scene.ns(0))
        scene.call(main, "work", 0.01, ends[0])
        scene.spend(main, ends[0], max(ends) + 0.005, **how)
        main.end(scene.ns(max(ends) + 0.005))

    result = found(record(write_step, with_samples=False))
    parts = {(part["kind"], part["name"]): part["extra_ns"] / MS for part in result["parts"][:2]}
    assert parts == pytest.approx({WORK: 0.8 * 39, ("child", "work"): 0.2 * 39}, rel=0.05)
    assert "The thread is not always the same one." in result["verdict"][2]
    assert len(result["causes"][0]["straggler"]["workers"]) == 4


@pytest.mark.parametrize("has_own_zones", [True, False])
def test_the_stragglers_of_several_regions_add_up(has_own_zones):
    def write_step(scene):
        main, start = scene.thread(), 0
        main.begin("step", scene.ns(0))
        for region in range(3):
            end = start + (scene.ms(20) if region < 2 else 1)
            scene.call(scene.thread(f"worker {region}"), "work", start + 0.01, end)
            if has_own_zones:
                scene.call(main, "own share", start, start + 0.5)
            scene.spend(main, start + 0.5, end, **BLOCKED)
            start = end + 0.05
        main.end(scene.ns(start))

    (cause,) = found(record(write_step, with_samples=False))["causes"]
    assert (cause["name"], cause["extra_ns"]) == ("work", pytest.approx(38 * MS, rel=0.05))


def test_a_thread_may_have_more_calls_and_not_longer_ones():
    def write_step(scene):
        calls = 40 if scene.is_slow else 2
        for start in range(calls):
            scene.call(scene.thread("worker"), "work", start + 0.01, start + 1)
        scene.step(calls + 0.05, **BLOCKED)

    result = found(record(write_step, with_samples=False))
    assert kinds_and_names(result) == [WORK]
    assert "It has 40 calls, where 2 is typical." in result["verdict"][3]
    assert result["next_command"] == "perfzone report stragglers --by-thread"


def test_one_of_very_many_threads_is_found_in_all_its_waits():
    def write_step(scene):
        end = 40 if scene.index % 4 == 3 else 1
        if not scene.index:
            for number in range(300):
                scene.call(scene.thread(f"idle {number}"), "work", -2, -1)
        scene.call(scene.thread("worker"), "work", 0.01, end)
        scene.step(end + 0.05, **BLOCKED)

    (cause,) = found(record(write_step, with_samples=False), tail="25%")["causes"]
    assert (cause["name"], cause["effect"]) == ("work", pytest.approx(1, abs=0.02))


def test_the_usual_work_may_follow_the_wait_with_no_probe_between():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, end)
        main = scene.thread()
        main.begin("step", scene.ns(0))
        scene.spend(main, 0, end, **waiting("lock"))
        scene.spend(main, end, end + 60, **running(STEPPING))
        main.end(scene.ns(end + 60))

    assert causes(record(write_step)) == [WORK]


def test_of_two_zones_that_grew_only_the_last_to_end_is_named():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, end)
        scene.call(scene.thread("other"), "nearly as slow", 0.01, 0.99 * end)
        scene.step(end + 0.05, **waiting("lock"))

    assert causes(record(write_step)) == [WORK]


def test_a_straggler_of_some_slow_calls_gets_only_those():
    def write_step(scene):
        is_asleep = scene.index % 40 == 7
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, 1 if is_asleep else end)
        scene.step(end + 0.05, **waiting("sleep" if is_asleep else "lock"))

    effects = {cause["kind"]: cause["effect"] for cause in found(record(write_step))["causes"]}
    assert effects == pytest.approx({"straggler": 0.5, "blocked": 0.5}, abs=0.02)


def test_the_noise_of_a_wide_tail_does_not_hide_a_straggler():
    def write_step(scene):
        end = scene.ms(usual=3 if scene.index % 5 == 1 else 1)
        scene.call(scene.thread("worker"), "work", 0.01, end)
        scene.step(end + (2 if scene.index % 5 == 1 else 0.05), **BLOCKED)

    assert WORK in causes(record(write_step, with_samples=False), tail="25%")


def test_a_zone_that_only_slow_calls_have_needs_samples_of_the_wait():
    def write_step(scene):
        end = scene.ms()
        if scene.is_slow:
            scene.call(scene.thread("worker"), "work", 0.01, end)
        scene.step(end + 0.05, **waiting("lock"))

    assert stragglers(record(write_step, with_samples=False, directory="unsampled")) == []
    result = found(record(write_step))
    assert kinds_and_names(result) == [WORK]
    assert result["next_command"] == "perfzone show stragglers --slowest work"


def test_without_samples_a_zone_that_slept_is_named_only_on_a_thread_of_its_own():
    def write_step(scene):
        end = scene.ms()
        name = f"worker {scene.index}" if scene.is_slow else "worker"
        scene.call(scene.thread(name), "work", 0.01, end, **BLOCKED)
        scene.step(end + 0.05, **BLOCKED)

    assert causes(record(write_step, with_samples=False)) == [WORK]
    shared = fork_and_join(worker=BLOCKED, **BLOCKED)
    result = found(record(shared, with_samples=False, directory="shared"))
    assert kinds_and_names(result) == [("blocked", "blocked")]
    assert "Either may have been waiting for the other" in result["verdict"][3]
    assert "--stacks" in result["suggestions"][0]


def test_pytorchs_wait_for_a_batch_needs_no_samples():
    zones = ["step", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"]
    write_step = fork_and_join(1, BLOCKED, 43, zones=zones, **BLOCKED)
    assert causes(record(write_step, with_samples=False)) == [WORK]


def test_a_straggler_may_wait_for_a_lock_that_a_third_thread_holds():
    held = waiting("lock", stack=WORKING, holder=(7, ["app.py:30 hog"]))
    (cause,) = found(record(fork_and_join(worker=held, **waiting("lock"))))["causes"]
    assert cause["straggler"]["line"]["holder"]["function"] == "hog"


# ---- A process ----


def test_the_verdict_goes_on_into_a_process():
    recording = record(scenes.slow_read)
    result = found(recording)
    (cause,) = result["causes"]
    straggler = cause["straggler"]
    assert (cause["name"], straggler["child"], straggler["tag"]) == ("fetch", "read", "bytes")
    assert (straggler["line"]["line"], straggler["line"]["waiting"]) == (20, "sleep")
    assert [each["pid"] for each in straggler["workers"]] == [43]
    assert result["verdict"][0] == "Slow calls wait for process 43 to finish the zone fetch."
    assert "that zone's extra time is at app.py:20 in worker, asleep" in cause["evidence"]
    assert "waiting: for fetch to end" in str(recording.explain("step", statistics=True))
    perfzone("report", "stragglers", "-o", "page.html")
    assert "process 43 to finish the zone fetch" in Path("page.html").read_text()


def test_joblibs_sleep_is_a_wait_for_its_workers():
    polling = waiting("sleep", stack=[*STEPPING, "/lib/joblib/parallel.py:1822 _retrieve"])

    def write_step(scene):
        end = scene.ms(slow=100) + scene.rng.uniform(0, 8)
        scene.call(scene.thread("worker", pid=43), "work", 0.01, end)
        scene.step(10 * (end // 10 + 1), **polling)

    assert stragglers(record(write_step)) == ["work"]


@pytest.mark.parametrize("with_samples", [True, False])
def test_a_prefetched_batch_began_before_the_wait(with_samples):
    def write_step(scene):
        worker = scene.thread("loader", pid=43 + scene.index // 20 % 2)
        end = scene.ms(slow=60, usual=3) - 20
        scene.call(worker, "work", -20, end)
        scene.call(worker, "work", end + 0.01, end + 3)
        scene.step(max(end, 0) + 0.5, **waiting("poll"))

    (cause,) = found(record(write_step, with_samples))["causes"]
    assert (cause["name"], cause["extra_ns"]) == ("work", pytest.approx(40 * MS, rel=0.05))
    assert cause["straggler"]["slow_ns"] == pytest.approx(60 * MS, rel=0.03)
    assert "The process is not always the same one." in cause["evidence"]


def test_the_rest_of_a_batch_may_follow_its_slow_item():
    def write_step(scene):
        start, unlucky = 0.01, scene.rng.randrange(12)
        for item in range(12):
            end = start + (scene.ms(60) if item == unlucky else 1)
            scene.call(scene.thread("loader", pid=43), "work", start - 13, end - 13)
            start = end + 0.3
        scene.step(max(start - 13, 0) + 0.5, **waiting("pipe"))

    assert causes(record(write_step))[0] == WORK


def test_a_thread_that_only_passes_the_result_on_is_not_the_cause():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("loader", pid=43), "work", 0.01, end)
        scene.call(scene.thread("pinner"), "receive", 0.01, end + 0.3, **waiting("pipe"))
        scene.step(end + 0.4, **waiting("lock"))

    assert causes(record(write_step)) == [WORK]


def test_an_await_may_be_for_a_process():
    def write_step(scene):
        main, end = scene.thread(), scene.ms()
        scene.call(scene.thread("worker", pid=43), "work", 0.02, end)
        main.begin("step", scene.ns(0))
        main.resume(main.suspend(handmade.AWAITS, scene.ns(0.01)), scene.ns(end + 0.3))
        main.end(scene.ns(end + 0.31))

    assert causes(record(write_step, with_samples=False)) == [WORK]


@pytest.mark.parametrize(("served", "expected"), [("0.0.0.0:80", ["work"]), ("0.0.0.0:81", [])])
def test_a_wait_on_a_socket_is_only_for_the_process_that_serves_it(served, expected):
    def write_step(scene):
        fork_and_join(pid=43, **waiting("socket", "127.0.0.1:80"))(scene)
        scene.spend(
            scene.thread("worker", 43), 50, 52, **waiting("socket", f"a client of {served}")
        )

    assert stragglers(record(write_step)) == expected


@pytest.mark.parametrize(
    ("served", "holder", "expected"),
    [
        ("/tmp/a", "worker", ["work"]),
        ("/tmp/b", "worker", []),
        ("/tmp/a", "another", []),
        ("/tmp/a", None, []),
    ],
    ids=["held", "by another server", "by another thread", "by nobody"],
)
def test_a_zone_that_outlasts_a_wait_is_named_if_it_held_the_servers_gil(served, holder, expected):
    def write_step(scene):
        worker, sharer = scene.thread("worker", 43), scene.thread("sharer", 43)
        scene.samples(43).name(sharer, "sharer")
        scene.call(worker, "work", -5 * scene.is_slow, scene.ms(60))
        end = scene.ms(20)
        if scene.is_slow and holder:
            held = {"stack": WORKING, "holder": (scene.thread(holder, 43), WORKING)}
            scene.spend(sharer, 0, end, **waiting("gil", **held))
        scene.spend(sharer, 70, 72, **waiting("socket", f"a new client of {served}"))
        scene.step(end, **waiting("socket", "/tmp/a"))

    recording = record(write_step)
    assert stragglers(recording) == expected
    if expected:
        result = found(recording)
        assert "for process 43 to let go of its GIL" in result["verdict"][0]
        assert result["causes"][0]["extra_ns"] == pytest.approx(19 * MS, rel=0.03)
        assert result["causes"][0]["straggler"]["slow_ns"] == pytest.approx(65 * MS, rel=0.03)


def test_the_clocks_of_two_boots_are_not_compared():
    def write_step(scene):
        fork_and_join(pid=43, **BLOCKED)(scene)
        for pid in 42, 43:
            scene.samples(pid).file.properties = [f"boot={pid}"]

    assert stragglers(record(write_step, with_samples=False)) == []


# ---- What must not be named ----


@pytest.mark.parametrize(
    "how",
    [
        waiting("sleep"),
        waiting("file", "/data"),
        waiting("socket", "10.0.0.1:5432"),
        waiting("gil"),
        waiting("lock", holder=(7, ["app.py:30 hog"])),
    ],
    ids=["sleep", "file", "socket", "gil", "held lock"],
)
@pytest.mark.parametrize("pid", [42, 43], ids=["thread", "process"])
def test_samples_of_a_wait_for_something_else_are_a_veto(how, pid):
    assert stragglers(record(fork_and_join(pid=pid, **how))) == []


@pytest.mark.parametrize("how", [{}, running(IN_REGION)], ids=["unseen", "seen in a region"])
def test_work_of_its_own_is_not_taken_for_a_spin(how):
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, 0.97 * end)
        scene.step(end, **how)

    assert stragglers(record(write_step)) == []


def test_a_zone_that_ends_well_before_the_call_goes_on_is_a_bystander():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, 0.8 * end)
        scene.step(end, **waiting("lock"))

    assert stragglers(record(write_step)) == []


@pytest.mark.parametrize(("every", "late_ms"), [(3, 0.05), (5, 10)])
def test_a_zone_that_now_and_then_ends_after_the_wait_is_a_bystander(every, late_ms):
    def write_step(scene):
        end = scene.ms()
        offset = late_ms if scene.is_slow and scene.index // 20 % every == 0 else -0.05
        scene.call(scene.thread("worker"), "work", 0.01, end + offset)
        scene.step(end, **waiting("lock"))

    assert stragglers(record(write_step)) == []


@pytest.mark.parametrize("mean_ms", [3, 10, 30])
def test_threads_that_are_always_busy_are_bystanders(mean_ms):
    def write_step(scene):
        for number in range(12):
            start = -30
            while (end := start + scene.rng.expovariate(1 / mean_ms)) < (
                80 if scene.is_slow else 9
            ):
                scene.call(scene.thread(f"worker {number}"), "work", start, end)
                start = end + 0.01
        scene.step(scene.ms(), **waiting("lock"))

    assert stragglers(record(write_step)) == []


def test_a_zone_that_is_as_long_in_typical_calls_did_not_grow():
    def write_step(scene):
        end = scene.ms(usual=2)
        scene.call(scene.thread("worker"), "work", end - 40, end)
        scene.step(end + 0.05, **waiting("lock"))

    assert stragglers(record(write_step)) == []


def test_a_zone_around_a_threads_whole_life_is_not_named():
    def write_step(scene):
        worker = scene.thread("worker")
        if not scene.index:
            worker.begin("loop", scene.ns(-1))
        fork_and_join(**BLOCKED)(scene)
        if scene.index == scenes.STEPS - 1:
            worker.end(scene.ns(50))

    assert causes(record(write_step, with_samples=False)) == [WORK]


def test_a_worker_that_was_only_preempted_is_a_victim():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, end, preempted=0.975 * scene.is_slow)
        scene.step(end + 0.05, **BLOCKED)

    result = found(record(write_step, with_samples=False))
    assert kinds_and_names(result) == [("blocked", "blocked")]
    assert "another thread that is itself waiting for a CPU" in result["verdict"][3]
    assert "more CPUs" in result["suggestions"][0]


def test_a_zone_that_only_took_the_calls_cpu_is_no_straggler():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("worker"), "work", 0.01, end)
        scene.step(end + 0.005, preempted=0.975 * scene.is_slow)

    recording = record(write_step, with_samples=False)
    assert (causes(recording)[0][0], stragglers(recording)) == ("preempted", [])


@pytest.mark.parametrize(
    "worker",
    [
        waiting("lock", stack=WORKING),
        waiting("pipe", stack=WORKING),
        waiting("poll", stack=WORKING),
        waiting("lock", stack=WORKING, holder=(102, STEPPING)),
    ],
    ids=["a queue or the same lock", "a pipe", "a poll", "a lock that the call holds"],
)
def test_a_zone_that_waits_for_others_may_be_waiting_for_the_call(worker):
    assert stragglers(record(fork_and_join(worker=worker, **waiting("lock")))) == []


@pytest.mark.parametrize(("peer", "expected"), [("127.0.0.1:80", []), ("10.0.0.9:443", ["work"])])
def test_a_zone_that_began_first_and_waits_on_a_local_socket_may_be_a_client(peer, expected):
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("other", 43), "work", -0.1, end, **waiting("socket", peer, WORKING))
        scene.step(end + 0.05, **waiting("lock"))

    assert stragglers(record(write_step)) == expected


def test_a_peer_in_the_same_zone_is_not_named():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("peer"), "query", 0.01, end)
        scene.step(end + 0.05, ["step", "query"], **BLOCKED)

    assert causes(record(write_step, with_samples=False)) == [("child", "query")]


def test_the_binomial_tail():
    assert binomial_tail(9, 10, 0.5) == pytest.approx(11 / 1024)
    assert (binomial_tail(0, 10, 0.5), binomial_tail(1, 10, 0), binomial_tail(9, 10, 1)) == (
        1,
        0,
        1,
    )
