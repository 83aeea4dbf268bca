"""explain on a handmade service: awaited tasks, queries, upstream calls and pools.

Requests come 200 ms apart, and every time in a body is in ms from its request's start.
"""

import json
import random

import pytest
from explaining import is_slow, kinds_and_names
from handmade_stacks import Samples
from handmade_tasks import MS, Service
from helpers import perfzone

import perfzone as pz

LIBRARY = "/usr/lib/python3.11/site-packages"
VIEW = "app.py:10 view"
GATHER = f"{LIBRARY}/starlette/base.py:5 call_next"
DRIVER = f"{LIBRARY}/psycopg/connection.py:70 Connection.wait"
PRICE = "SELECT price FROM products WHERE id = ?"


def serve(body, with_samples=False, tags=lambda slow: {}):
    """`body(request, start, slow, samples)` fills in each request, and returns when it ends."""
    service, rng = Service(), random.Random(1)
    samples = Samples(service.file)
    for index in range(200):
        slow, start = is_slow(index), 200 * index + 1
        service.change_loop()
        usual_tags = {"route": "/orders", "method": "GET", "status": 200, "id": f"id{index}"}
        request = service.request(start, **(usual_tags | tags(slow)))
        request.ends(body(request, start, slow, samples) + rng.uniform(0.1, 0.15))
    if not with_samples:
        return service.load()
    service.play()
    samples.write()
    return pz.load("handmade")


def explained(recording, **options):
    found = recording.explain("request", **options).as_dict()
    assert sum(part["extra_ns"] for part in found["parts"]) == pytest.approx(
        found["tail"]["extra_ns"]
    )
    assert abs(found["parts"][-1]["extra_ns"]) < 0.05 * found["tail"]["extra_ns"]
    return found


def sample(samples, task, from_ms, to_ms, stack, waiting=None, **more):
    times = round(from_ms * MS), round(to_ms * MS)
    samples.fill(task.thread, *times, stack, waiting, task=task.number, **more)


def awaited_task(request, start, end):
    request.waits(start + 0.1, end + 0.05)
    return request.spawns(start + 0.2, end)


def awaited_job(request, start, end, queued=0.1):
    request.waits(start + 0.1, end + 0.05)
    return request.submits(start + 0.05, start + 0.05 + queued, end)


# ---- What a call waited for ----


def test_the_cause_is_the_parallel_task_that_held_the_call_up():
    def body(request, start, slow, samples):
        end = start + (50 if slow else 10)
        awaited_task(request, start, end).awaits_in("fetch", start + 0.25, end - 0.1)
        other_end = start + (40 if slow else 2)
        request.spawns(start + 0.4, other_end).awaits_in("other", start + 0.5, other_end - 0.1)
        return end

    found = explained(serve(body))
    assert kinds_and_names(found) == [("child", "fetch")]
    assert found["causes"][0]["extra_ns"] == pytest.approx(40 * MS, rel=0.01)


def test_work_that_was_not_awaited_is_no_cause_and_did_not_run_meanwhile():
    def body(request, start, slow, samples):
        if slow:
            request.submits(start + 0.05, start + 1, start + 35).calls("log", start + 2, start + 34)
        end = start + (50 if slow else 10)
        request.waits(start + 0.1, end)
        return end

    found = explained(serve(body))
    assert kinds_and_names(found) == [("blocked", "blocked")]
    assert "log" not in " ".join(found["verdict"])


def test_a_wait_for_a_thread_of_the_pool_is_named():
    def body(request, start, slow, samples):
        queued = 30 if slow else 0.1
        awaited_job(request, start, start + queued + 5, queued)
        return start + queued + 5

    found = explained(serve(body))
    assert kinds_and_names(found) == [("queued", "queued")]
    assert found["verdict"][0] == "Slow requests wait for a thread of a pool, as none is free."
    assert found["verdict"][2] == "All of the extra 29.9ms is in the pool's queue."


def test_a_collection_in_an_awaited_job_is_the_cause():
    def body(request, start, slow, samples):
        request.service.file.automatic.add("gc")
        end = start + (25 if slow else 5)
        job = awaited_job(request, start, end)
        if slow:
            job.calls("gc", start + 1, start + 21)
        return end

    found = explained(serve(body))
    assert kinds_and_names(found) == [("gc", "gc")]
    assert "once in a slow call, and not at all in a typical one" in found["verdict"][2]


def sleeping_job(request, start, slow, samples):
    end = start + (35 if slow else 5)
    job = awaited_job(request, start, end)
    sample(samples, request, start, end, [GATHER], "await")
    sample(samples, job, start, start + 5, ["app.py:20 endpoint"])
    if slow:
        job.blocks(30)
        sample(samples, job, start + 5, end, ["app.py:21 endpoint"], "sleep")
    return end


def test_the_line_in_an_awaited_job_is_named_with_no_zone_there():
    found = explained(serve(sleeping_job, with_samples=True))
    (line,) = found["lines"]
    assert [frame["function"] for frame in line["stack"]] == ["call_next", "endpoint"]
    assert (line["line"], line["waiting"]) == (21, "sleep")
    assert line["extra_ns"] == pytest.approx(30 * MS, rel=0.02)


def test_the_lines_of_a_zone_are_those_of_the_jobs_that_it_awaited():
    serve(sleeping_job, with_samples=True)
    text = perfzone("report", "handmade", "--lines", "request").stdout
    assert text.index("app.py:20") < text.index("app.py:21")


@pytest.mark.parametrize("is_own", [False, True])
def test_a_child_that_waits_for_a_blocked_loop_names_the_holder_unless_that_is_its_own(is_own):
    def body(request, start, slow, samples):
        end = start + (45 if slow else 5)
        task = awaited_task(request, start, end).waits(start + 0.3, end - 0.1)
        sample(samples, task, start, start + 5, [VIEW], "await")
        if slow:
            holder = task.thread, ["app.py:30 sign"]
            sample(samples, task, start + 5, end, [VIEW], "await", holder=holder)
        if slow and is_own:
            request.spawns(start + 4, end - 1)
        return end

    found = explained(serve(body, with_samples=True))
    holders = [line["holder"] and line["holder"]["function"] for line in found["lines"]]
    assert holders == [None if is_own else "sign"]


# ---- Queries and upstream calls ----


def queries(count, each_ms, between_ms=0.05, stack=(VIEW, DRIVER)):
    """Both are functions of whether the request is slow."""

    def body(request, start, slow, samples):
        step = each_ms(slow) + between_ms
        end = start + 3 + count(slow) * step
        task = awaited_task(request, start, end)
        task.awaits_in("query", start + 0.3, start + 2, statement="SELECT ?")
        for number in range(count(slow)):
            begin = start + 2.5 + number * step
            task.awaits_in("query", begin, begin + each_ms(slow), statement=PRICE)
        sample(samples, task, start, start + 2.5, ["app.py:9 view", DRIVER], "await")
        sample(samples, task, start + 2.5, end, stack, "await")
        return end

    return body


def test_an_n_plus_one_query_is_told_by_its_counts_and_its_line():
    body = queries(lambda slow: 41 if slow else 1, lambda slow: 1)
    found = explained(serve(body, with_samples=True))
    (cause,) = found["causes"]
    assert (cause["name"], cause["detail"]) == ("query", PRICE)
    assert (cause["slow_count"], cause["typical_count"]) == (41, 1)
    assert found["verdict"][0] == (
        f"Slow requests run this query 41 times, where once is typical (an N+1 pattern): `{PRICE}`."
    )
    assert found["verdict"][2].startswith("They do that at app.py:10 in view (")
    assert sum("app.py:10" in sentence for sentence in found["verdict"]) == 1
    assert found["parts"][0]["detail"] == PRICE


@pytest.mark.parametrize(
    "outside",
    [
        ["{venv}/bin/gunicorn:6 <module>", f"{LIBRARY}/gunicorn/arbiter.py:9 run"],
        ["shop/middleware.py:3 __call__", f"{LIBRARY}/django/core/handlers/exception.py:5 inner"],
        ["shop.py:30 <module>", f"{LIBRARY}/flask/app.py:15 Flask.wsgi_app"],
    ],
    ids=["launcher", "middleware", "main program"],
)
def test_a_generic_view_s_queries_are_not_blamed_on_what_passed_the_request_on(outside, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").touch()
    stack = [frame.format(venv=tmp_path) for frame in outside]
    stack += [f"{LIBRARY}/rest_framework/fields.py:99 get_attribute"]
    stack += [f"{LIBRARY}/django/db/models/query.py:6 get", DRIVER]
    body = queries(lambda slow: 41 if slow else 1, lambda slow: 1, stack=stack)
    verdict = explained(serve(body, with_samples=True))["verdict"]
    assert "They do that at rest_framework/fields.py:99 in get_attribute (" in verdict[2]
    assert sum(" samples" in sentence for sentence in verdict) == 1


def test_quick_queries_are_named_if_a_slow_request_makes_many_more():
    body = queries(lambda slow: 41 if slow else 1, lambda slow: 0.05, between_ms=0.9)
    (cause,) = explained(serve(body))["causes"]
    assert (cause["detail"], cause["slow_count"]) == (PRICE, 41)


def test_a_slow_query_is_told_by_its_times_though_it_is_most_of_every_request():
    found = explained(serve(queries(lambda slow: 1, lambda slow: 80 if slow else 20)))
    assert found["causes"][0]["evidence"] == (
        f"Slow requests wait longer for this query: `{PRICE}`. All of the extra 60.0ms is in that "
        "query. It takes 80.0ms, where 20.0ms is typical."
    )


def test_a_slow_upstream_is_named_in_a_request_that_spawns_nothing():
    def body(request, start, slow, samples):
        ms = 80 if slow else 1
        request.calls("http", start + 1, start + 2, blocked_ms=0.9, upstream="10.0.0.1:80")
        request.calls("http", start + 3, start + 3 + ms, ms - 0.1, upstream="127.0.0.1:9000")
        return start + 3 + ms

    serve(body)
    text = " ".join(perfzone("explain", "handmade", "request", "--statistics").stdout.split())
    assert "Slow requests wait longer for the service at 127.0.0.1:9000." in text
    assert "It takes 80.0ms, where 1.00ms is typical." in text
    assert "in http: 127.0.0.1:9000 80.0ms 1.00ms" in text
    assert "10.0.0.1" not in text
    assert "--otel" not in text


@pytest.mark.parametrize(("step_ms", "blocked_ms"), [(0.2, 0), (38, 0), (38, 39)])
def test_a_query_is_not_blamed_for_the_time_that_its_loop_took_to_resume_it(step_ms, blocked_ms):
    """The loop is never idle. Only if it keeps turning can the query have been unanswered."""

    def body(request, start, slow, samples):
        end = start + (40 if slow else 2)
        request.awaits_in("query", start + 0.1, end, statement=PRICE)
        if slow:
            other = request.service.request(start + 0.2, name="other").ends(end - 0.02)
            other.blocks(blocked_ms)
            for turn in range(1, int(39 / step_ms)):
                other.waits(start + 0.2 + turn * step_ms, start + 0.201 + turn * step_ms)
        return end

    found = explained(serve(body))
    cause = ("child", "query") if step_ms < 1 else ("loop", "a busy event loop")
    assert kinds_and_names(found) == [cause]


def test_slow_queries_of_many_shapes_are_put_down_to_their_zone():
    def body(request, start, slow, samples):
        ms = 2 if slow else 0.1
        for table in range(20):
            begin = start + 1 + table * (ms + 0.1)
            request.awaits_in("query", begin, begin + ms, statement=f"SELECT * FROM t{table}")
        return begin + ms

    (cause,) = explained(serve(body))["causes"]
    assert (cause["name"], cause["detail"], cause["slow_count"]) == ("query", None, 20)


@pytest.mark.parametrize(
    ("last_frame", "is_pool"),
    [("/usr/lib/python3.11/asyncio/locks.py:267 Condition.wait", True), (DRIVER, False)],
)
def test_a_wait_for_a_pools_connection_is_told_from_other_waits_in_the_pool(last_frame, is_pool):
    def body(request, start, slow, samples):
        end = start + (45 if slow else 5)
        if slow:
            getter = f"{LIBRARY}/psycopg_pool/pool_async.py:20 AsyncConnectionPool.getconn"
            task = awaited_task(request, start, start + 40).waits(start + 0.3, start + 39.9)
            sample(samples, request, start, start + 40, [VIEW, getter], "await")
            sample(samples, task, start, start + 40, [last_frame], "await")
        sample(samples, request, end - 5, end, ["app.py:11 view"])
        return end

    found = explained(serve(body, with_samples=True))
    assert found["lines"][0]["on"] == ("a connection pool" if is_pool else None)
    assert "at app.py:10 in view" in found["verdict"][0]
    assert ("the pool has none free" in found["verdict"][0]) == is_pool


# ---- Tags and suggestions ----


def waits(request, start, slow, samples):
    end = start + (50 if slow else 5)
    request.waits(start + 0.1, end)
    return end


def test_a_slower_route_is_said_to_be_that():
    found = explained(serve(waits, tags=lambda slow: {"route": "/export/{id}"} if slow else {}))
    assert (found["causes"][0]["name"], found["causes"][0]["detail"]) == ("route", "/export/{id}")
    assert found["verdict"][0] == "Slow requests are for the route /export/{id}."
    assert found["suggestions"][0].startswith("Record with --otel")
    # The route has too few requests of its own to be explained.
    assert found["next_command"] == "perfzone show handmade --slowest request"


def test_an_id_predicts_nothing_and_a_status_is_a_category():
    codes = iter(range(10**6))

    def tags(slow):
        status = 504 if slow else 200 + next(codes) % 30
        return {"id": "retry" if slow else "first", "trace_id": int(slow), "status": status}

    found = explained(serve(waits, tags=tags))
    assert [cause["name"] for cause in found["causes"] if cause["kind"] == "tag"] == ["status"]
    assert found["verdict"][0] == "Slow requests have status=504."
    assert "trace_id" not in " ".join(found["verdict"])


def test_websockets_are_left_out_unless_they_are_asked_for():
    serve(waits, tags=lambda slow: {"status": 101} if slow else {})
    command = "explain", "--format=json", "handmade", "request"
    found = json.loads(perfzone(*command).stdout)
    assert (found["calls"], found["causes"]) == (190, [])
    assert "10 calls of a websocket" in found["notes"][0]
    assert json.loads(perfzone(*command, "--where", "status=101").stdout)["calls"] == 10
