"""`perfzone show` finds one call, and prints what it did and what went on around it."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import handmade
import pytest
from handmade_stacks import Samples
from handmade_tasks import Service
from helpers import MS, error_line, perfzone, recorded, script, strict_json
from rich.cells import cell_len


def show(*arguments, recording="handmade"):
    return strict_json(perfzone("show", recording, "--format", "json", *arguments).stdout)


def text(*arguments, recording="handmade", **options):
    return perfzone("show", recording, *arguments, **options).stdout


def steps(shown):
    """Each as its depth, what it is, its calls, its offset and its total, in ms."""
    return [
        (
            step["depth"],
            step["detail"] or step["name"] or step["kind"],
            step["calls"],
            round(step["offset_ns"] / MS),
            round(step["total_ns"] / MS),
        )
        for step in shown["steps"]
    ]


def ids(listing):
    return [call["tags"].get("id", call["name"]) for call in listing["calls"]]


def shop():
    """Nine requests of 10 ms, and then one of 200 ms with many queries and a slow upstream."""
    service = Service()
    tags = {"method": "GET", "route": "/orders/{id}"}
    for number in range(9):
        service.request(20 * number, id=f"r{number}", status=200, **tags).ends(20 * number + 10)
    slow = service.request(1000, id="slow", trace_id="t1", status=502, **tags).ends(1200)
    for number in range(41):
        slow.awaits_in("query", 1010 + 2 * number, 1011 + 2 * number, statement="SELECT ?")
    slow.awaits_in("http", 1100, 1200 - 0.001, upstream="pay:443", upstream_status=503)
    service.request(1150, id="quick", route="/health", status=200).ends(1151)
    service.request(3000, id="socket", route="/chat", status=101).ends(9000)
    service.request(2000, id="long", route="/export", status=200).ends(2100)
    return service


def test_a_request_is_found_by_its_id_and_laid_out_in_time():
    shop().load()
    shown = show("--where", "id=slow")
    assert steps(shown) == [
        (0, "GET /orders/{id}", 1, 0, 200),
        (1, "gap", 0, 0, 10),
        (1, "SELECT ?", 41, 10, 41),
        (1, "gap", 0, 11, 40),
        (1, "gap", 0, 91, 9),
        (1, "pay:443", 1, 100, 100),
    ]
    assert shown["call"]["timestamp"] == "2001-09-09T01:46:41.000000Z"
    assert shown["typical"] == {
        "is_exact": True,
        "calls": 10,
        "slower_calls": 0,
        "p50_ns": 10 * MS,
        "p99_ns": 200 * MS,
    }
    assert sum(shown["time"].values()) == 200 * MS
    assert shown["time"]["waiting_ns"] == pytest.approx(140 * MS, rel=0.01)
    assert ids(shown["meanwhile"]) == ["quick"]
    assert len([step for step in steps(show("--all")) if step[1] == "SELECT ?"]) == 41

    lines = text("--where", "id=slow", env={"TZ": "UTC"}).splitlines()
    assert lines[:4] == [
        "request GET /orders/{id} took 200ms",
        "id=slow, status=502, trace_id=t1",
        "Began 2001-09-09 01:46:41.000 in process 42, thread loop.",
        "Its time: 100ms in http, 41.0ms in query, 59.0ms running.",
    ]
    assert "      0 10.0ms |#               |   (own work)" in lines
    assert " 10.0ms 41.0ms |........        |   41 x query SELECT ?, max 1.00ms" in lines
    assert "  100ms  100ms |        ........|   http pay:443, upstream_status=503" in lines


@pytest.mark.parametrize(
    ("arguments", "wanted", "matches"),
    [
        ([], "slow", 12),
        (["--slowest", "request", "--nth", "2"], "long", 12),
        (["--slowest", "request", "--where", "status<500"], "long", 11),
        (["--where", "route=/orders/*", "--until", "2001-09-09T01:46:40.010Z"], "r0", 1),
        (["--since", "2001-09-09T01:46:41.500Z"], "long", 1),
        (["--where", "id=t1"], "slow", 1),
        (["--where", "route=/chat"], "socket", 1),
    ],
)
def test_the_slowest_of_the_matches_is_shown(arguments, wanted, matches):
    shop().load()
    shown = show(*arguments)
    assert (shown["call"]["tags"]["id"], shown["matches"]) == (wanted, matches)
    assert ("shows the next" in text(*arguments)) == (matches > 1)


@pytest.mark.parametrize("arguments", [["--slowest", "http"], ["--where", "upstream=pay:443"]])
def test_an_inner_call_names_its_request(arguments):
    shop().load()
    assert "Inside request GET /orders/{id}, 200ms, id=slow." in text(*arguments)
    assert ids(show(*arguments)["meanwhile"]) == ["quick"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--where", "id=slw"], "no call has id=slw"),
        (["--where", "colour=red"], "no call has the tag 'colour'"),
        (["--where", "status>600"], "no call matches"),
        (["--slowest", "reqest"], "no zone 'reqest'"),
        (["--nth", "0"], "counts from 1"),
        (["--nth", "13"], "only 12"),
    ],
)
def test_a_call_that_cannot_be_found_gives_one_line(arguments, words):
    shop().load()
    assert words in error_line(perfzone("show", "handmade", *arguments, status=2))


def test_a_recording_with_no_zones_says_how_to_get_some():
    recorded("")
    assert "--requests" in error_line(perfzone("show", "rec", status=2))


def test_spawned_work_is_shown_and_only_what_was_awaited_has_the_time():
    service = Service()
    request = service.request(0, id="a").waits(0.1, 100.1).ends(100.2)
    job = request.submits(0.05, start=40, end=100)
    job.calls("query", 50, 99.9, blocked_ms=49, statement="SELECT ?")
    request.spawns(1, 300).awaits_in("http", 2, 299, upstream="audit")
    service.load()
    shown = show()
    assert steps(shown) == [
        (0, "request", 1, 0, 100),
        (1, "(task)", 1, 0, 100),
        (2, "gap", 0, 0, 40),
        (2, "gap", 0, 40, 10),
        (2, "SELECT ?", 1, 50, 50),
        (1, "(task)", 1, 1, 299),
        (2, "audit", 1, 2, 297),
    ]
    assert shown["time"]["queued_ns"] == pytest.approx(40 * MS, rel=0.01)
    assert sum(shown["steps"][-1]["time"].values()) == 0
    assert "(waiting for a pool's thread)" in text()
    assert "spawned job, on thread pool-0" in text()
    assert "================>     http audit" in text()


def test_a_slow_call_among_quick_ones_keeps_its_row():
    service = Service()
    request = service.request(0).ends(100)
    for start, end in [(1, 2), (3, 4), (5, 95), (96, 97)]:
        request.calls("query", start, end, statement="SELECT ?")
    service.load()
    calls = [step for step in steps(show()) if step[1] == "SELECT ?"]
    assert calls == [(1, "SELECT ?", 3, 1, 3), (1, "SELECT ?", 1, 5, 90)]


def test_samples_give_each_step_its_lines_and_a_holder():
    Path("app.py").write_text("rows = fetch()\nwith lock:\nsave()\n")
    file = handmade.File()
    thread, other, samples = file.thread(), file.thread(name="saver"), Samples(file)
    thread.begin("step", 0)
    thread.call("load", 0, 30 * MS)
    thread.count(0, 70 * MS)
    thread.end(100 * MS)
    other.call("save", 20 * MS, 150 * MS)
    samples.fill(thread, 0, 40 * MS, ["app.py:1 step"])
    holder = other, ["app.py:3 save"]
    samples.fill(thread, 40 * MS, 100 * MS, ["app.py:2 step"], "lock", holder=holder)
    samples.write()

    shown = show("--slowest", "step")
    assert [
        [(line["line"], line["waiting"], line["estimated_ns"] // MS) for line in step["lines"]]
        for step in shown["steps"]
    ] == [[], [(1, None, 30)], [(2, "lock", 60), (1, None, 10)]]
    words = " ".join(text("--slowest", "step").split())
    assert (
        "~60.0ms app.py:2 in step, waiting for a lock, which thread saver held at app.py:3 in save "
        "(60 samples) | with lock:"
    ) in words
    assert "Meanwhile in this process 20.0ms 130ms | =============> save, on thread saver" in words


def test_a_trace_id_also_finds_the_tasks_of_other_processes():
    shop().load()
    worker = handmade.File(pid=43)
    thread = worker.thread()
    for start_ms, end_ms, id_, trace_id in [
        (1100, 1200, "other", "t2"),
        (1250, 2000, "mail", "t1"),
    ]:
        thread.begin("task", start_ms * MS)
        for key, value in {"task": "send", "id": id_, "trace_id": trace_id}.items():
            thread.tag(key, value)
        thread.end(end_ms * MS)
    worker.write("handmade/worker.pzr")
    shown = show("--where", "trace_id=t1")
    assert (shown["call"]["name"], ids(shown["meanwhile"])) == ("request", ["quick"])
    (task,) = shown["same_trace"]["calls"]
    assert (task["tags"]["id"], task["pid"], task["offset_ns"]) == ("mail", 43, 250 * MS)
    assert ids(show("--where", "id=mail")["same_trace"]) == ["slow"]


def test_a_task_with_no_trace_is_linked_to_the_request_that_published_it():
    recorded("""
        for number in "12":
            with pz.zone("request", id=f"r{number}"), pz.zone("view"):
                with pz.zone("publish", published_id=f"t{number}"):
                    pass
            with pz.zone("task", id=f"t{number}"):
                pass
    """)
    assert ids(show("--where", "id=r1", recording="rec")["same_trace"]) == ["t1"]
    assert ids(show("--where", "id=t2", recording="rec")["same_trace"]) == ["r2"]


def test_past_the_size_limit_a_slow_call_is_kept_and_an_old_id_is_said_to_be_dropped():
    source = """
        for number in range(30_000):
            with pz.zone("request", id=f"r{number}"), pz.zone("query"):
                time.sleep(0.2) if number == 5 else None
    """
    rec = recorded(source, env={"PERFZONE_MAX_SIZE": "1M"})
    shown = show("--where", "id=r5", recording="rec")
    assert [step["name"] for step in shown["steps"] if step["name"]] == ["request", "query"]
    assert "may be missing" in " ".join(shown["notes"])
    assert "Of the newest " in text("--where", "id=r5", recording="rec")
    gone = min({f"r{number}" for number in range(999)} - {*rec.calls()["tag.id"].to_pylist()})
    assert "dropped" in error_line(perfzone("show", "rec", "--where", f"id={gone}", status=2))


def test_a_huge_or_deep_call_gives_a_short_waterfall_that_counts_every_call():
    recorded("""
        def descend(levels):
            with pz.zone("level"):
                if levels:
                    descend(levels - 1)

        sys.setrecursionlimit(3000)
        with pz.zone("request"):
            for number in range(5000):
                with pz.zone("query", statement=f"SELECT {number % 1000}"):
                    pass
            descend(1499)
    """)
    assert sum(step["calls"] for step in show(recording="rec")["steps"]) == 6501
    assert len(text(recording="rec").splitlines()) < 150
    assert max(step["depth"] for step in show("--all", recording="rec")["steps"]) == 1500


def test_hostile_text_stays_text_and_fits_80_columns():
    recorded(r"""
        bad = "\x1b[2J\r\n[bold]\u202e\udcff" + "長" * 300
        pz.set_thread_name(bad)
        tags = {bad: bad, "nan_ns": float("nan"), "id": bad, "route": bad, "statement": bad}
        with pz.zone("request", **tags), pz.zone(bad, other=bad), pz.zone("query", **tags):
            pass
    """)
    for arguments in ([], ["--slowest", "query"]):
        lines = text(*arguments, recording="rec").splitlines()
        assert all(line.isprintable() and cell_len(line) <= 80 for line in lines)
    assert show(recording="rec")["call"]["tags"]["nan_ns"] is None
    assert text(recording="rec", env={"PYTHONIOENCODING": "ascii"}).isascii()


def test_an_unfinished_call_is_shown_while_it_runs_and_after_a_kill():
    program = script("""
        with pz.record("rec"), pz.zone("request", id="stuck"):
            with pz.zone("auth"):
                pass
            with pz.zone("query", statement="LOCK"):
                print(flush=True)
                input()
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, program], **pipes) as process:
        process.stdout.readline()
        live = show("--where", "id=stuck", recording="rec")
        process.send_signal(signal.SIGKILL)
    for shown in (live, show(recording="rec")):
        assert shown["call"]["duration_ns"] is None
        calls = [(step["name"], step["status"]) for step in shown["steps"] if step["name"]]
        assert calls == [("request", "unfinished"), ("auth", "ok"), ("query", "unfinished")]
    assert text(recording="rec").startswith("request is unfinished after at least ")


def test_a_call_that_hung_is_followed_as_far_as_its_samples_go():
    file = handmade.File()
    thread, samples = file.thread(), Samples(file)
    thread.call("request", 0, 50 * MS)
    thread.begin("request", 100 * MS)
    samples.fill(thread, 100 * MS, 2100 * MS, ["app.py:7 view"], "socket", "db:5432")
    samples.flush(2100 * MS)
    samples.end_ns = 3100 * MS  # The newest samples have not been written.
    samples.write()
    shown = show()
    assert shown["call"]["elapsed_ns"] == pytest.approx(3000 * MS, rel=0.001)
    (line,) = shown["steps"][-1]["lines"]
    assert (line["line"], line["on"]) == (7, "db:5432")
    assert line["estimated_ns"] == 2000 * MS
    assert shown["notes"] == [
        "The stack samples cover only part of this call, so lines may be missing."
    ]
    assert shown["time"]["running_ns"] == 0


@pytest.mark.parametrize("tags", [{}, {"id": "it's *$1* " + "x" * 60}])
def test_explain_gives_the_command_that_shows_its_slowest_call(tags):
    service = Service()
    for number in range(30):
        own = {key: f"{value}{number}" for key, value in tags.items()}
        service.request(100 * number, size=number, **own).ends(101 * number + 1)
    service.load()
    lines = perfzone(
        "explain", "handmade", "request", "--where", "size<25", "--statistics"
    ).stdout.splitlines()
    command, *_ = [line for line in lines if line.startswith("  perfzone show")]
    assert "size=24" in perfzone(*shlex.split(command)[1:]).stdout


def test_a_collection_in_one_of_many_queries_does_not_put_their_time_between_them():
    file = handmade.File()
    file.automatic.add("gc")
    thread = file.thread()
    thread.begin("request", 0)
    for number in range(5):
        thread.begin("query", 10 * number * MS)
        if number == 2:
            thread.call("gc", 21 * MS, 22 * MS)
        thread.end(10 * (number + 1) * MS)
    thread.end(50 * MS)
    file.load()
    assert steps(show())[1:] == [(1, "query", 5, 0, 50), (2, "gc", 1, 21, 1)]


def test_a_long_statement_keeps_its_table():
    columns = ", ".join(f"orders.column{number}" for number in range(12))
    service = Service()
    request = service.request(0).ends(10)
    request.calls("query", 1, 9, statement=f"SELECT {columns} FROM orders WHERE id = ?")
    service.load()
    assert "FROM orders WHERE id = ?" in " ".join(text().split())
    assert "column" not in text()
