"""A call's waits go to the tasks that it waited for, and to no others. Times are in ms."""

import numpy as np
import pytest
from handmade_tasks import MS, Service

from perfzone.recording.critical_path import AWAITS, QUEUED, RUNS, critical_path
from perfzone.recording.directory import ignore_progress
from perfzone.recording.families import read_families
from perfzone.recording.opening import open_source
from perfzone.recording.rows import Rows


def families_of(service):
    service.load()
    source = open_source("handmade")
    rows = Rows(source, {"request"}, ignore_progress)
    return read_families(source, rows, np.arange(len(rows)))


def time_on_path(service):
    """By the name of the call and the kind of stretch, leaving out all that is under 1 ms."""
    family = families_of(service).family(0)
    stretches = critical_path(family)
    bounds = [family.root.start_ns, *(stretch.to_ns for stretch in stretches)]
    assert [stretch.from_ns for stretch in stretches] == bounds[:-1]
    assert bounds[-1] == family.root.end_ns
    totals = {}
    for stretch in stretches:
        key = stretch.member.name, stretch.kind
        totals[key] = totals.get(key, 0) + stretch.to_ns - stretch.from_ns
    return {key: round(ns / MS) for key, ns in totals.items() if ns >= MS}


def test_a_family_has_the_calls_of_its_tasks_on_any_thread_and_no_others():
    service = Service()
    for start in 0, 100:
        request = service.request(start)
        request.waits(start + 0.1, start + 20.1)
        task = request.spawns(start + 0.2, end=start + 20)
        task.waits(start + 0.3, start + 19.9)
        job = task.submits(start + 0.25, start=start + 5, end=start + 19.8)
        job.calls("query", start + 6, start + 19, statement=f"SELECT {start}")
        request.ends(start + 20.2)
    request, task, job, query = families_of(service).family(1).members
    assert [each.name for each in (request, task, job, query)] == [
        *("request", "(task)", "(task)", "query")
    ]
    assert [each.parent for each in (request, task, job, query)] == [None, request, task, job]
    assert (job.queued_ns, query.detail) == (4.75 * MS, "SELECT 100")
    assert (query.start_ns, query.end_ns) == (106 * MS, 119 * MS)


def test_of_parallel_tasks_only_the_last_to_end_is_on_the_path():
    service = Service()
    request = service.request(0).waits(0.1, 50.2).ends(50.3)
    request.spawns(0.2, end=48).awaits_in("quick", 0.25, 47.9)
    request.spawns(0.4, end=50.1).awaits_in("slow", 0.45, 50)
    assert time_on_path(service) == {("slow", AWAITS): 50}


@pytest.mark.parametrize("end", [5, 25, 30.5, 80])
@pytest.mark.parametrize("in_pool", [False, True])
def test_work_that_nobody_waited_for_is_not_on_the_path(end, in_pool):
    service = Service()
    request = service.request(0).waits(0.1, 30.1).ends(30.2)
    if in_pool:
        request.submits(0.05, start=0.2, end=end).calls("forgotten", 0.3, end - 0.1)
    else:
        request.spawns(0.2, end=end).awaits_in("forgotten", 0.3, end - 0.1)
    assert time_on_path(service) == {("request", AWAITS): 30}


def test_a_task_that_keeps_running_in_the_background_is_not_on_the_path():
    service = Service()
    request = service.request(0).waits(0.1, 30.1).ends(30.2)
    poller = request.spawns(0.2, end=60.05)
    for start in range(0, 60, 5):
        poller.waits(start + 0.3 if start == 0 else start + 0.05, start + 5)
    assert time_on_path(service) == {("request", AWAITS): 30}


def test_a_busy_loop_does_not_hide_the_task_that_was_awaited():
    service = Service()
    request = service.request(0).waits(0.1, 16).ends(16.1)
    request.spawns(0.2, end=10.1).awaits_in("fetch", 0.3, 10)
    service.request(10.1).ends(16)
    assert time_on_path(service) == {("fetch", AWAITS): 10, ("request", AWAITS): 6}


def test_a_loop_that_never_goes_idle_does_not_make_a_forgotten_task_awaited():
    service = Service()
    request = service.request(0).waits(0.1, 16).ends(16.1)
    request.spawns(0.2, end=10.1).awaits_in("forgotten", 0.3, 10)
    other = service.request(10.1).ends(16)
    for turn in range(1, 20):
        other.waits(10.1 + 0.3 * turn, 10.101 + 0.3 * turn)
    assert time_on_path(service) == {("request", AWAITS): 16}


def test_a_job_waits_for_a_thread_and_then_runs():
    service = Service()
    request = service.request(0).waits(0.1, 30.2).ends(30.3)
    request.submits(0.05, start=20, end=30).calls("resize", 20.01, 29.99)
    assert time_on_path(service) == {("(task)", QUEUED): 20, ("resize", RUNS): 10}


def test_a_thread_waits_for_one_job_after_another_and_then_for_itself():
    service = Service()
    request = service.request(0).ends(50).blocks(49.5)
    request.submits(0.1, start=0.2, end=2).calls("forgotten", 0.3, 1.9)
    request.submits(20, start=20.1, end=30).calls("first", 20.1, 30)
    request.submits(30.1, start=30.2, end=49.9).calls("second", 30.2, 49.9)
    assert time_on_path(service) == {
        ("request", RUNS): 20,
        ("first", RUNS): 10,
        ("second", RUNS): 20,
    }


def test_a_thread_that_works_beside_its_job_waits_only_for_the_rest_of_it():
    service = Service()
    request = service.request(0).ends(40.1).blocks(10)
    request.submits(0.1, start=0.2, end=40).calls("job", 0.2, 40)
    assert time_on_path(service) == {("request", RUNS): 30, ("job", RUNS): 10}


@pytest.mark.parametrize("awaits", [False, True])
def test_a_wait_for_a_cpu_hides_no_job_and_is_the_waiters(awaits):
    service = Service()
    request = service.request(0).ends(15.1)
    if awaits:
        request.waits(0.05, 15.05).wakes_late(15.05, by_ms=5)
    else:
        request.blocks(15).wakes_late(15.1, by_ms=5)
    request.submits(0.04, start=0.1, end=10).calls("job", 0.1, 10)
    assert time_on_path(service) == {("request", AWAITS if awaits else RUNS): 5, ("job", RUNS): 10}
    stretches = critical_path(families_of(service).family(0))
    assert sum(each.preempted_ns for each in stretches) == pytest.approx(5 * MS, rel=0.01)
    assert sum(each.lag_ns + each.blocked_ns for each in stretches) < 0.2 * MS


def test_a_loop_is_not_taken_for_busy_while_it_waits_for_a_cpu():
    service = Service()
    service.request(0).waits(0.1, 20).wakes_late(20, by_ms=8).ends(20.1)
    service.request(1, "other").wakes_late(1, by_ms=0.2).ends(1.1)
    stretches = critical_path(families_of(service).family(0))
    (wait,) = (each for each in stretches if each.kind == AWAITS)
    assert (wait.preempted_ns, wait.lag_ns) == (8 * MS, 0)


def test_a_task_that_hands_over_messages_is_followed_though_it_outlives_the_call():
    service = Service()
    request = service.request(0).waits(0.1, 40.1).waits(40.2, 40.3).ends(40.4)
    app = request.spawns(0.2, end=90).awaits_in("fetch", 0.3, 40).waits(40.1, 40.2)
    app.waits(40.3, 89.9)
    assert time_on_path(service) == {("fetch", AWAITS): 40}


def test_a_task_that_ends_the_call_is_followed_through_its_creator():
    service = Service()
    request = service.request(0).waits(0.1, 40).ends(40.01)
    view = request.spawns(0.2, end=41).awaits_in("fetch", 0.3, 10).waits(10.1, 40.9)
    view.spawns(10.2, end=40.5).awaits_in("stream", 10.3, 39.9)
    assert time_on_path(service) == {("fetch", AWAITS): 10, ("stream", AWAITS): 30}


def test_a_sibling_that_blocks_the_loop_is_on_the_path_and_not_the_task_that_it_delayed():
    service = Service()
    request = service.request(0).waits(0.1, 50.3).ends(50.4)
    request.spawns(0.2, end=50.2).awaits_in("query", 0.3, 50.1)
    request.spawns(0.5, end=50.1).calls("render", 0.5, 50)
    assert time_on_path(service) == {("render", RUNS): 50}


def test_a_cancelled_task_is_not_what_was_waited_for():
    service = Service()
    request = service.request(0).waits(0.1, 30.3).ends(30.4)
    request.spawns(0.2, end=30.2, is_cancelled=True).awaits_in("listen", 0.3, 30.1)
    request.spawns(0.4, end=30.05).awaits_in("stream", 0.5, 30)
    assert time_on_path(service) == {("stream", AWAITS): 29}


def test_a_query_waits_for_its_database_whatever_ends_meanwhile():
    service = Service()
    request = service.request(0).awaits_in("query", 0.1, 30.1).ends(30.2)
    request.spawns(0.2, end=30.05).awaits_in("forgotten", 0.3, 30)
    assert time_on_path(service) == {("query", AWAITS): 30}
