"""A request's tags and its place in the tree follow it into the tasks and jobs that it spawns."""

from dataclasses import replace
from pathlib import Path

import handmade
from handmade import AWAITS, TASK_CALL

from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.rows import Rows

RECORDING = Path("handmade")


def write_requests(count=2):
    """Each request spawns two overlapping fetches, and a job in which `render` calls `query`.

    The pool's block comes first in the file, so each job is replayed before its spawner.
    """
    file = handmade.File()
    pool, loop = file.thread(name="pool"), file.thread(name="loop")
    for number in range(count):
        at = 1000 * number
        own_task = file.task()
        loop.task(own_task)
        request = loop.begin("request", at)
        loop.tag("route", f"/{number}")
        loop.suspend(AWAITS, at + 10)
        fetches = []
        for _ in range(2):
            loop.task(file.task(request))
            loop.begin(TASK_CALL, at + 10)
            loop.begin("fetch", at + 10)
            fetches.append([loop.suspend(AWAITS, at + 10) for _ in range(2)])
        for fetch, task_call in fetches:
            loop.task(fetch["task"])
            loop.resume(task_call, at + 90)
            loop.resume(fetch, at + 90)
            loop.end(at + 90)
            loop.end(at + 90)
        loop.task(own_task)
        loop.resume(request, at + 100)
        loop.end(at + 100)

        pool.task(file.task(request))
        pool.begin(TASK_CALL, at + 20)
        pool.tag("queued_ns", 15)
        pool.begin("render", at + 30)
        pool.call("query", at + 40, at + 45)
        pool.end(at + 60)
        pool.end(at + 70)
    return file.load()


def rows_of(source):
    return Rows(source, None, ignore_progress)


def names_in(rows):
    return [rows.processes[0].zone(zone).name for zone in rows.column("zone").tolist()]


def links(rows, above):
    names = names_in(rows)
    return {(names[at], names[to]) for at, to in enumerate(above.tolist()) if at != to}


def test_rows_link_a_call_to_its_parent_or_else_to_its_spawner():
    write_requests()
    rows = rows_of(Source(RECORDING))
    spawned = {("fetch", "request"), ("render", "request")}
    assert links(rows, rows.parents) == {("query", "render")}
    assert links(rows, rows.spawners) == {*spawned, ("query", "request")}
    assert links(rows, rows.ancestors) == {*spawned, ("query", "render")}
    routes = [f"/{start // 1000}" for start in rows.column("start_ns").tolist()]
    assert rows.tag("route").to_pylist() == routes


def test_task_calls_are_hidden_unless_asked_for():
    calls = write_requests().calls().to_pylist()
    depths = {"request": 0, "fetch": 0, "render": 0, "query": 1}
    assert {call["name"]: call["depth"] for call in calls} == depths
    assert "tag.queued_ns" not in calls[0]

    rows = rows_of(Source(RECORDING).with_task_calls())
    assert links(rows, rows.ancestors) == {
        (TASK_CALL, "request"),
        ("fetch", TASK_CALL),
        ("render", TASK_CALL),
        ("query", "render"),
    }
    assert rows.own_tags["queued_ns"].drop_null().to_pylist() == [15, 15]


def test_an_excerpt_follows_work_that_two_threads_hand_back_and_forth():
    file = handmade.File()
    threads = file.thread(), file.thread()
    threads[1].call("other", 0, 1)
    first = spawner = threads[1].call("request", 1, 2)
    for hop in range(9):
        threads[hop % 2].task(file.task(spawner))
        spawner = threads[hop % 2].call(f"hop {hop}", 10 + hop, 11 + hop)
    file.load()
    excerpt = 0, 0, -1, -1, handmade.pack([first["id"]])
    source = replace(Source(RECORDING), excerpts={RECORDING / "process.pzr": excerpt})
    assert set(names_in(rows_of(source))) == {"request", *(f"hop {hop}" for hop in range(9))}
