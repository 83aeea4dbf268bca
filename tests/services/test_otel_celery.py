"""--otel with Celery's real publishers and workers."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
import servers
from helpers import MS, outline, rows
from otel_programs import (
    EXPORTING,
    OTEL,
    TRACE_ID,
    TRACEPARENT,
    needs_otel,
    recording,
    tags,
    unedited,
)

import perfzone as pz


@needs_otel
def test_a_program_that_instruments_celery_after_its_first_task_exports_the_rest():
    printed = unedited(
        EXPORTING,
        """
        from opentelemetry.instrumentation.celery import CeleryInstrumentor
        import celery
        @celery.Celery("jobs", broker="memory://").task(name="work")
        def work():
            pass
        work.apply()
        CeleryInstrumentor().instrument()
        work.apply()
        print(*(name for _, name, _, _ in exported()))
        """,
    )
    assert printed.split() == ["run/work"]
    assert tags(recording(), "task", "task") == [("work",)] * 2


CELERY_APP = """
import sqlite3, time
from celery import Celery
app = Celery("jobs", broker=URL, backend=URL)
app.conf.task_default_queue = QUEUE
@app.task
def work():
    sqlite3.connect(":memory:").execute("SELECT 1")
    time.sleep(0.01)
@app.task
def fail():
    raise KeyError
@app.task(bind=True)
def again(self):
    if not self.request.retries:
        raise self.retry(countdown=0)
"""

PUBLISHER = """
import json, time
import perfzone as pz
from jobs import again, fail, work
before_ns = time.time_ns()
results = {}
def view(environ, start_response):
    results["early"] = work.delay()
    start_response("200 OK", [])
    return []
list(pz.WSGIMiddleware(view)({"HTTP_TRACEPARENT": TRACEPARENT}, lambda *_: None))
results["due"] = work.apply_async(countdown=0.5)
results |= {"fail": fail.delay(), "again": again.delay()}
print(json.dumps([before_ns, time.time_ns(), {name: each.id for name, each in results.items()}]))
"""


@needs_otel
def test_a_celery_task_that_is_stopped_is_an_error():
    source = """if True:
        import contextlib, sys
        from celery import Celery
        app = Celery("jobs")
        @app.task
        def work(is_stopped):
            if is_stopped:
                sys.exit()  # A worker's handler of SIGTERM does this.
        for is_stopped in (False, True, False):
            with contextlib.suppress(SystemExit):
                work.apply([is_stopped])
    """
    unedited(source, env=OTEL)
    outcomes = [(task["status"], task["error"]) for task in rows(pz.load("rec"), "task")]
    assert outcomes == [("ok", None), ("error", "SystemExit"), ("ok", None)]


@needs_otel
@pytest.mark.parametrize("pool", ["prefork", "solo", "threads", "gevent"])
def test_celery_s_tasks_have_their_names_ids_and_waits(redis_port, pool):
    import redis

    constants = f"URL = 'redis://127.0.0.1:{redis_port}'\nQUEUE = {pool!r}\n"
    Path("jobs.py").write_text(constants + CELERY_APP)
    unrecorded_id = unedited("import jobs\nprint(jobs.work.delay().id)", env={}).strip()
    printed = unedited(PUBLISHER, env=OTEL | {"PERFZONE_OUTPUT": "sent"}, TRACEPARENT=TRACEPARENT)
    before_ns, sent_ns, ids = json.loads(printed)

    all_ids = [unrecorded_id, *ids.values()]

    def have_finished():
        # The results show only that there is a recording, as a retry's may be stored out of order.
        if not all(store.mget([f"celery-task-meta-{each}" for each in all_ids])):
            return False
        ended = [task for task in rows(pz.load("rec"), "task") if task["duration_ns"]]
        return len(ended) > len(all_ids)

    command = [sys.executable, "-m", "celery", "-q", "-A", "jobs", "worker", "-P", pool]
    # The instrumentation confuses two attempts of a task that overlap in one process.
    command += ["-c", "2" if pool == "prefork" else "1"]
    command += ["--without-mingle", "--without-gossip", "--logfile", "worker.log"]
    stop_signal = signal.SIGTERM if pool == "prefork" else signal.SIGKILL
    started_ns = time.time_ns()
    with (
        redis.Redis("127.0.0.1", redis_port) as store,
        servers.running(command, stop_signal, env={**os.environ, **OTEL}) as worker,
    ):
        servers.wait_until(have_finished, worker)
    ended_ns = time.time_ns()

    published = tags(pz.load("sent"), "publish", "published", "published_id")
    assert published[0] == ("jobs.work", ids["early"])
    rec = pz.load("rec")
    tasks = rows(rec, "task")
    assert sorted(task["tag.id"] for task in tasks) == sorted([*all_ids, ids["again"]])
    by_id = {task["tag.id"]: task for task in tasks}
    early, due, failed = (by_id[ids[name]] for name in ("early", "due", "fail"))
    assert (early["tag.task"], early["status"], early["depth"]) == ("jobs.work", "ok", 0)
    assert (early["tag.trace_id"], due["tag.trace_id"]) == (TRACE_ID, None)
    assert early["duration_ns"] >= 10 * MS
    assert started_ns - sent_ns <= early["tag.queue_wait_ns"] <= ended_ns - before_ns
    assert 0 <= due["tag.queue_wait_ns"] <= ended_ns - before_ns - 500 * MS
    assert by_id[ids["again"]]["tag.queue_wait_ns"] <= ended_ns - started_ns
    assert by_id[unrecorded_id]["tag.queue_wait_ns"] is None
    assert (failed["status"], failed["error"]) == ("error", "KeyError")
    assert outline(rec).count("task/query") == 3
