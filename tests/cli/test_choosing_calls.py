"""Every reading command takes --where, --since and --until, and says when and where a call ran."""

import csv
import io
import json
import os
import shlex
import sys
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from handmade import SHARED, TASK_CALL, File
from handmade_stacks import Samples
from helpers import MS, error_line, perfzone, recorded, run, warnings_of
from jobs import write_job
from page_packs import calls_of, page_data

import perfzone as pz
from perfzone._base.wall_times import as_ns, wall_time
from perfzone.analysis.choice import Choice
from perfzone.analysis.delta import Reading
from perfzone.queries.narrowing import narrow
from perfzone.queries.recent import read_lately
from perfzone.recording.summary import read_summary

SECOND = 1000 * MS
START = datetime(2026, 12, 31, 23, 59, 50, tzinfo=UTC)
HANDMADE_START = datetime.fromtimestamp(10**9, UTC)  # of a file that is given none


def at(seconds, start=START):
    return (start + timedelta(seconds=seconds)).isoformat()


# Requests 5 to 9 begin in it. The job of request 4 runs in it, and that of request 9 after it.
SPAN = {"since": at(4.5), "until": at(9.5)}
FLAGS = "--since", SPAN["since"], "--until", SPAN["until"]


@pytest.fixture
def service():
    """Two hosts each take a request a second for 20 s, inside one zone. Every fourth fails.

    A request lasts 0.8 s. After 0.6 s it makes a query, and gives a job to a pool, whose block
    comes first in the file.
    """
    for pid, host, boot_ns in ((100, "a", 5000 * SECOND), (200, "b", 70 * SECOND)):
        file = File(pid=pid, start_ns=boot_ns, start_wall_ns=as_ns(START))
        file.properties = [f"host={host}"]
        samples = Samples(file)
        samples.end_ns = boot_ns + 20 * SECOND
        pool, main = file.thread(name="pool"), file.thread(name="main")
        main.begin("serve", boot_ns)
        for number in range(20):
            start_ns = boot_ns + number * SECOND
            request = main.begin("request", start_ns)
            main.call("query", start_ns + 600 * MS, start_ns + 700 * MS)
            main.tag("route", "/a" if number % 2 else "/b")
            main.tag("status", 200 if number % 4 else 500)
            main.tag("n", number)
            main.end(start_ns + 800 * MS)
            samples.fill(main, start_ns, start_ns + 800 * MS, [f"app.py:{number + 1} view"])
            pool.task(file.task(request))
            pool.begin(TASK_CALL, start_ns + 600 * MS)
            pool.call("render", start_ns + 600 * MS, start_ns + 650 * MS)
            pool.end(start_ns + 700 * MS)
            samples.fill(pool, start_ns + 600 * MS, start_ns + 700 * MS, ["app.py:99 job"])
        main.end(boot_ns + 20 * SECOND)
        samples.write("rec")
    return pz.load("rec")


def as_json(*arguments):
    return json.loads(perfzone(*arguments, "--format", "json").stdout)


def tree(nodes):
    return {node["name"]: (node["calls"], tree(node["children"])) for node in nodes}


def whole_requests(count):
    return {"request": (count, {"query": (count, {}), "render": (count, {})})}


def test_a_request_is_chosen_whole_by_its_start_on_every_host(service):
    calls = service.calls(**SPAN).to_pylist()
    requests = [call for call in calls if call["name"] == "request"]
    assert sorted((call["tag.n"], call["host"]) for call in requests) == [
        (number, host) for number in range(5, 10) for host in "ab"
    ]
    ids = {call["call_id"] for call in requests}
    assert {call["spawned_by"] for call in calls if call["name"] == "render"} == ids
    assert {call["parent_id"] for call in calls if call["name"] == "query"} == ids
    assert len(calls) == 30


def test_the_report_has_the_chosen_calls_in_their_places_and_lasts_as_long_as_the_span(service):
    report = as_json("report", "rec", *FLAGS)
    assert tree(report["zones"]) == whole_requests(10)
    assert (report["calls"], report["duration_ns"]) == (30, 5 * SECOND)
    assert (report["since"], report["until"]) == (
        "2026-12-31T23:59:54.500000Z",
        "2026-12-31T23:59:59.500000Z",
    )
    assert sorted(route["calls"] for route in report["routes"]) == [4, 6]

    by_route = service.report(by="route", **SPAN).as_dict()["groups"]
    assert [tree(group["zones"]) for group in by_route] == [whole_requests(6), whole_requests(4)]
    both = service.report(where=["status>=500", "host=b"], **SPAN).as_dict()
    assert tree(both["zones"]) == whole_requests(1)
    assert len(service.report(by_thread=True, **SPAN).as_dict()["threads"]) == 4


def test_a_zone_around_the_server_goes_by_its_own_start_and_takes_nothing_with_it(service):
    assert tree(service.report(until=at(2.5)).as_dict()["zones"]) == {
        "serve": (2, whole_requests(6))
    }
    assert tree(service.report(since="3s").as_dict()["zones"]) == whole_requests(6)
    assert tree(service.report(since="00:00:08Z").as_dict()["zones"]) == whole_requests(4)


def test_in_another_program_a_short_zone_that_repeats_is_whole():
    file = File()
    for _ in range(2):
        thread = file.thread()
        thread.begin("worker", 0)
        for number in range(20):
            thread.begin("item", number * SECOND)
            thread.call("part", number * SECOND + 600 * MS, number * SECOND + 700 * MS)
            thread.end(number * SECOND + 800 * MS)
        thread.end(20 * SECOND)
    calls = file.load().calls(since=at(4.5, HANDMADE_START), until=at(9.5, HANDMADE_START))
    starts_ms = sorted({start_ns // MS for start_ns in calls["at_ns"].to_pylist()})
    assert starts_ms == [1000 * number + ms for number in range(5, 10) for ms in (0, 600)]


def test_the_suggested_command_explains_the_same_calls():
    file = File()
    thread = file.thread()
    for number in range(200):
        thread.begin("work", number * SECOND)
        thread.tag("n", number)
        thread.end(number * SECOND + (500 if number % 20 == 0 else 1) * MS)
    file.load()
    report = perfzone("report", "handmade", "--where", "n>=50", "--until", "50s").stdout
    _, *words = shlex.split(report.partition("To see why:")[2].splitlines()[1])
    assert as_json(*words)["calls"] == 100


def test_times_alone_load_no_numpy(service):
    source = f"import perfzone, sys; print(perfzone.load('rec').report(**{SPAN}), [*sys.modules])"
    printed = run([sys.executable, "-c", source]).stdout
    assert "30 calls" in printed
    assert "numpy" not in printed


def test_explain_and_the_page(service):
    explained = as_json("explain", "rec", "request", *FLAGS, "--where", "pid=200")
    assert explained["calls"] == 5
    assert sorted((call["timestamp"], call["pid"]) for call in explained["slowest"]) == [
        (f"2026-12-31T23:59:{second}.000000Z", 200) for second in range(55, 60)
    ]
    assert service.explain("render", **SPAN).as_dict()["calls"] == 10

    when = wall_time(as_ns(START) + 5 * SECOND)
    assert f"in process 100 on a, {when}" in str(
        service.explain("request", statistics=True, **SPAN)
    )
    facts = [dict(call["facts"]) for call in calls_of(page_data("rec", *FLAGS), "request")]
    drawn = {(each["process"], each["began"].partition(", at ")[2]) for each in facts}
    assert ("100 on a", when) in drawn
    assert min(began for _, began in drawn) == when


def test_lines_of_the_program_are_cut_by_time_and_those_of_a_zone_go_by_its_calls(service):
    def samples(*words):
        lines = as_json("report", "rec", *FLAGS, "--lines", *words)["lines"]
        return {line["line"]: line["samples"] for line in lines if line["function"] == "view"}

    assert samples() == {5: 600, **dict.fromkeys(range(6, 10), 1600), 10: 1000}
    assert samples("query") == dict.fromkeys(range(6, 11), 200)


def test_check(service):
    perfzone("check", "rec", "request: calls == 10", "render: total <= 500ms", *FLAGS)
    perfzone("check", "rec", "request: calls == 0", "--where", "status>500")
    unknown = perfzone("check", "rec", "request: p99 < 1s", "--where", "status>500", status=3)
    assert "none of the zone's calls was chosen" in unknown.stdout
    failed = perfzone("check", "rec", "query: max < 1ms", "--where", "n=7", status=1).stdout
    assert "2 are past the bound" in failed
    assert "on main in process 200 on b" in failed
    assert wall_time(as_ns(START) + 7600 * MS) in failed


def test_tables_have_a_timestamp(service):
    perfzone("export", "rec", "-o", "calls.parquet", "--where", "n=10")
    table = pq.read_table("calls.parquet")
    assert table.equals(service.calls(where="n=10"))
    assert table["timestamp"].type == pa.timestamp("ns", "UTC")
    assert table["timestamp"][0].as_py() == datetime(2027, 1, 1, tzinfo=UTC)

    text = perfzone("export", "rec", "--format", "csv", "--where", "n=10").stdout
    assert [call["timestamp"] for call in csv.DictReader(io.StringIO(text))] == [
        f"2027-01-01T00:00:00.{fraction}00000Z" for fraction in "006666"
    ]


def test_a_real_call_has_the_time_of_the_wall_clock():
    before = datetime.now(UTC) - timedelta(seconds=1)
    with pz.record() as rec:
        with pz.zone("work"):
            pass
        time.sleep(0.05)
        # While it runs, a length counts back from now, and not from the last call.
        assert not rec.calls("work", since="20ms")
    (call,) = rec.calls("work", since=before).to_pylist()
    assert before < call["timestamp"] < datetime.now(UTC) + timedelta(seconds=1)


def test_timelines_trees_and_samples_are_exported_in_part(service):
    def exported(format, *flags):
        return perfzone("export", "rec", "--format", format, *flags).stdout

    def slices(*flags):
        events = json.loads(exported("trace", *flags))["traceEvents"]
        return sorted(event["name"] for event in events if event["ph"] == "X")

    assert slices(*FLAGS) == sorted(10 * ["query", "render", "request"])
    assert slices(*FLAGS, "--zone", "request", "--slowest", "1") == ["query", "render", "request"]
    assert slices("--where", "route=/a", "--time", "3.1:4.2") == sorted(2 * slices(*FLAGS)[::10])
    (root,) = json.loads(exported("hatchet", *FLAGS))
    assert root["frame"]["name"] == "request"

    def sampled(*flags):
        lines = exported("folded", *flags).splitlines()
        return {int(line.rpartition("app.py:")[2].partition(")")[0]) for line in lines}

    assert sampled("--where", "status=500") == {1, 5, 9, 13, 17, 99}
    assert sampled(*FLAGS) == {5, 6, 7, 8, 9, 10, 99}


def test_an_empty_answer_is_no_error(service):
    nothing = "--where", "status>500"
    assert (
        "No call of your own zones meets those conditions"
        in perfzone("report", "rec", *nothing).stdout
    )
    gap = "--since", at(4.85), "--until", at(4.95)
    assert "no call of your own zones from that time" in perfzone("report", "rec", *gap).stdout
    assert "no call is in that part" in perfzone("export", "rec", "-o", "a.csv", *gap).stderr
    for command in (
        ("report", "--format", "html"),
        ("report", "--lines", "query"),
        ("report", "--by", "route"),
        ("explain", "request"),
        ("export", "-o", "a.pftrace"),
        *(("ranks",), ("frames",), ("top",), ("iree",)),
    ):
        perfzone(command[0], "rec", *command[1:], *nothing)


def test_a_span_outside_the_recording_says_what_it_covers(service):
    for command in ("report", "export", "frames", "ranks", "top", "iree"):
        error = error_line(perfzone(command, "rec", "--since", at(21), status=2))
        assert f"which covers {wall_time(as_ns(START))} to" in error


def test_top(service):
    lines = perfzone("top", "rec", *FLAGS).stdout.splitlines()
    assert "30 calls" in lines[0]
    assert lines[4].split()[:2] == ["request", "2"]  # calls a second

    source = narrow(service._source, Choice.of("status=500"))
    now = Reading(read_summary(source, False), 0, as_ns(START) + 30 * SECOND)
    summaries = now.summary, read_lately(source, now, 21 * SECOND, "").summary
    calls = [
        sum(node["calls"] for _, nodes in each.processes for node in nodes) for each in summaries
    ]
    assert calls == [30, 12]


def test_top_shows_a_stuck_call_that_has_no_tags_yet_with_its_time():
    with pz.record() as rec:
        with pz.zone("request", route="/a"):
            pass
        with pz.zone("stuck"):
            shown = perfzone("top", rec.path, "--where", "route=/a", "--interval", "10ms").stdout
    (start,) = rec.calls("stuck")["timestamp"].to_pylist()
    _, time_of_day = wall_time(as_ns(start)).split()
    assert f"{time_of_day}  process {os.getpid()} MainThread  stuck" in shown


def test_frames_are_chosen_whole():
    file = File()
    thread, marks = file.thread(0), file.thread(SHARED)
    for index in range(21):
        marks.frame(index, (index + 1) * SECOND)
        thread.begin("update", (index + 1) * SECOND)
        thread.tag("level", index // 10)
        thread.end((index + 1) * SECOND + 10 * MS)
        thread.call("draw", (index + 1) * SECOND + 10 * MS, (index + 1) * SECOND + 30 * MS)
    marks.frame(21, 25 * SECOND)
    rec = file.load()

    frames = rec.frames(where="level=1")
    assert list(frames.times_ms()) == list(range(10, 20))
    assert [(row.name, row.ms) for row in frames.rows()[1:]] == [("update", 10), ("draw", 20)]
    since = at(10.5, HANDMADE_START)
    assert list(rec.frames(since=since, until=at(13.5, HANDMADE_START)).times_ms()) == [10, 11, 12]
    (slow,) = as_json("frames", "handmade", "--since", since)["slowest"]
    assert (slow["index"], slow["timestamp"], slow["pid"]) == (
        20,
        "2001-09-09T01:47:01.000000Z",
        42,
    )
    assert f"at {wall_time(10**18 + 21 * SECOND)} in process 42" in str(rec.frames())


def test_ranks_find_the_straggler_of_a_span_that_cuts_through_a_step():
    write_job([(30, 10, 10)] * 100 + [(10, 10, 30)] * 100)
    for flag, seconds, rank in (("--until", 2.9, 0), ("--since", 3.105, 2), ("--since", 3.135, 2)):
        found = as_json("ranks", "rec", flag, at(seconds, HANDMADE_START))
        assert (found["straggler"]["rank"], found["straggler"]["zone"]) == (rank, "work")
        assert [zone["name"] for zone in found["zones"] if zone["waiting"]] == ["wait"]
        assert {frame["straggler"] for frame in found["frames"]} == {rank}


def test_a_call_that_is_open_at_the_end_has_its_time():
    file = File()
    file.thread(name="main").begin("stuck", 5 * SECOND)
    rec = file.load()
    (warning,) = warnings_of(rec)
    assert warning.endswith(
        f"inside stuck (thread main), entered at {wall_time(10**18 + 5 * SECOND)}"
    )
    assert rec.report().as_dict()["processes"][0]["open_calls"] == [
        {"zone": "stuck", "thread": "main", "timestamp": "2001-09-09T01:46:45.000000Z"}
    ]


def test_what_the_size_limit_has_dropped_is_not_called_absent():
    rec = recorded(
        """
        import gc
        gc.disable()
        for number in range(30_000):
            with pz.zone("request", id=f"r{number}", route="/a"), pz.zone("query"):
                if number == 7:
                    time.sleep(0.3)
            if number == 29_990:
                time.sleep(0.01)
        """,
        env={"PERFZONE_MAX_SIZE": "1M"},
    )
    requests = rec.calls("request").to_pylist()
    kept = {call["tag.id"] for call in requests}
    gone = next(f"r{number}" for number in range(30_000) if f"r{number}" not in kept)
    error = error_line(perfzone("report", "rec", "--where", f"id={gone}", status=2))
    assert "may have been dropped" in error
    kept_from = error.partition("every call is kept from ")[2].partition(" on.")[0]

    # The slow request is there by its id, with its query, but it skews no statistics.
    (slow,) = rec.report(where="id=r7").as_dict()["zones"]
    assert tree([slow]) == {"request": (1, {"query": (1, {})})}
    assert slow["total_ns"] == next(c["duration_ns"] for c in requests if c["tag.id"] == "r7")
    assert rec.calls(where="id=r7")["name"].to_pylist() == ["request", "query"]
    assert rec.explain("request", where="id=r7").as_dict()["slowest"][0]["tags"]["id"] == "r7"
    slowest = rec.explain("request", where="route=/a").as_dict()["slowest"]
    assert "r7" not in [call["tags"]["id"] for call in slowest]

    early = requests[0]["timestamp"] + timedelta(milliseconds=100)
    assert "size limit has dropped" in " ".join(rec.report(until=early).as_dict()["notes"])
    with pytest.warns(RuntimeWarning, match="size limit has dropped"):
        rec.calls(until=early)
    rule = "request: calls >= 0"
    assert "size limit" in perfzone("check", "rec", rule, "--where", "route=/a", status=3).stdout
    perfzone("check", "rec", rule, "--where", "route=/a", "--since", kept_from)

    # From the time that was given, no request is missing.
    ids = rec.calls("request", since=kept_from)["tag.id"].to_pylist()
    assert ids == [f"r{number}" for number in range(30_000 - len(ids), 30_000)]
    assert ids
