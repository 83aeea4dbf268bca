"""What the page holds of each call and frame. test_calls_in_browser.py has how that is shown."""

import random
import shlex

import handmade_culprits
import handmade_history
import handmade_job
import pytest
from handmade import SHARED, TASK_CALL, File
from helpers import MS, perfzone, script, strict_json
from page_packs import calls_of, data_in, items_of, page_data, unpack

import perfzone as pz
from perfzone._base.text import duration
from perfzone.queries import drawn_calls, overview
from perfzone.render.html import calls as html_calls
from perfzone.render.html.page import page

US = 1000

SERVICE = """
import asyncio, time
import perfzone as pz

@pz.zone
def rows(count):
    for _ in range(count):
        with pz.zone("row"):
            time.sleep(0.0002)
        yield

@pz.zone
def depth(levels):
    return depth(levels - 1) if levels else time.sleep(0.001)

async def query(number):
    with pz.zone("query", statement=f"SELECT {number}"):
        await asyncio.sleep(0.001 * number)

async def handle(number):
    with pz.zone("request", route="/" + "ab"[number % 2], id=f"r{number}"):
        with pz.zone("view"):
            await asyncio.gather(query(1), query(2 + number % 3))
            await asyncio.to_thread(lambda: list(rows(number)))
        depth(3)
        pz.tag(size=number)

async def serve():
    await asyncio.gather(*map(handle, range(10)))

asyncio.run(serve())
"""


def data_of(recording):
    """In this process, so that its limits can be lowered."""
    return data_in(page(overview.read_overview(recording._source, recording.report()._profile)))


def shown_by_its_command(call):
    _, *arguments = shlex.split(call["command"])
    return strict_json(perfzone(*arguments, "--format", "json").stdout)


def rows_of(steps):
    return [(step["name"][0], step["depth"], step["start"], step["ns"]) for step in steps]


def lanes_of(view):
    return {lane["name"]: rows_of(lane["rows"]) for lane in view["lanes"]}


def assert_agrees_with_show(call):
    shown = shown_by_its_command(call)
    facts = dict(call["facts"])
    assert call["ns"] == shown["call"]["duration_ns"]
    assert facts["process"] == f"{shown['call']['pid']} on {shown['call']['host']}"
    assert facts["thread"] == shown["call"]["thread"]
    assert {key: str(value) for key, value in shown["call"]["tags"].items()}.items() <= dict(
        call["tags"]
    ).items()

    assert [row[1:] for row in rows_of(call["steps"])] == [
        (step["depth"], step["offset_ns"], step["total_ns"]) for step in shown["steps"]
    ]
    for row, step in zip(call["steps"], shown["steps"], strict=True):
        assert step["kind"] != "call" or step["name"] in row["name"][0]
        assert (row["tone"] == "running") == (step["time"]["running_ns"] > step["total_ns"] / 2)
        lines = row.get("lines", ())
        assert [line["ns"] for line in lines] == [line["estimated_ns"] for line in step["lines"]]
        assert {line["source"] for line in lines if "source" in line} == {
            line["source"].strip() for line in step["lines"] if line["source"]
        }
    typical = shown["typical"]
    if typical and "not inside another" not in call["sentences"][0]:
        assert call["sentences"][0].startswith(f"Of {typical['calls']:,} calls of this ")
        median, p99 = duration(typical["p50_ns"]), duration(typical["p99_ns"])
        assert f"the median took {median} and the p99 {p99}." in call["sentences"][0]
    return shown


@pytest.fixture(scope="module")
def job_data(job):
    return data_in(job.with_suffix(".html").read_text())


@pytest.mark.parametrize("zone", ["step", "parse", "wait", "request", "fetch"])
def test_a_jobs_calls_agree_with_show(job_data, zone):
    calls = calls_of(job_data, zone)
    # Of the same step on several ranks, which took just as long, `show` finds the first.
    for call in calls[0], next(each for each in calls[50:] if dict(each["facts"])["rank"] == "0"):
        shown = assert_agrees_with_show(call)
        beside = {row[2:] for rows in lanes_of(call).values() for row in rows}
        for other in shown["meanwhile"]["calls"]:
            assert (other["offset_ns"], other["elapsed_ns"]) in beside


def test_a_real_services_calls_agree_with_show():
    perfzone("run", "-o", "rec", "--stacks", "0", script(SERVICE))
    data = page_data("rec")
    assert all(call["steps"] and "cut" not in call for call in items_of(data["calls"]))
    for zone in ("request", "view", "query", "rows", "depth"):
        # Of two calls that took just as long, the command may find the other.
        durations_ns = pz.load("rec").calls(zone)["duration_ns"].to_pylist()
        calls = [call for call in calls_of(data, zone) if durations_ns.count(call["ns"]) == 1]
        assert_agrees_with_show(calls[0])
        assert_agrees_with_show(calls[len(calls) // 2])
    recursive = calls_of(data, "depth")[0]["sentences"][0]
    assert recursive.startswith("Of 10 calls of this zone that were not inside another, ")
    assert dict(calls_of(data, "row")[0]["tags"]).keys() >= {"route", "id", "size"}


def test_every_call_of_a_job_has_its_own_waterfall(job_data):
    parses = {
        (call["facts"][2][1], call["steps"][2]["ns"], call["steps"][2]["name"][0].split(", ")[1])
        for call in calls_of(job_data, "step")
    }
    assert parses == {
        (
            str(rank),
            handmade_job.parse_ns(rank, frame),
            f"tokens={handmade_job.tokens_of(rank, frame)}",
        )
        for rank in range(handmade_job.RANKS)
        for frame in range(handmade_job.FRAMES)
    }


def test_the_rank_at_work_is_drawn_beside_a_wait_however_many_others_wait():
    for rank in range(30):
        file = File(pid=100 + rank, start_ns=rank * MS, start_wall_ns=10**18)
        file.properties = [f"rank={rank} 30", f"host=node{rank}"]
        thread, shift_ns = file.thread(0, "Main"), rank * MS  # Each host has its own clock.
        thread.begin("step", MS + shift_ns)
        arrival_ns = (90 if rank == 17 else 2) * MS + shift_ns
        thread.call("work", MS + shift_ns, arrival_ns)
        thread.call("wait", arrival_ns, 100 * MS + shift_ns)
        thread.end(100 * MS + shift_ns)
        file.write(f"rec/{rank}.pzr")
    call = calls_of(page_data("rec"), "wait")[0]
    lanes = lanes_of(call)
    assert ("work", -MS, 89 * MS) in [
        (name, *times) for name, _, *times in lanes["Main, in rank 17 (process 117 on node17)"]
    ]
    assert sum(map(len, lanes.values())) == 8
    assert call["has_more"]


def test_a_job_that_comes_before_its_spawner_in_the_file_is_inside_it():
    file = File()
    worker, main = file.thread(1, "worker"), file.thread(0, "Main")
    main.begin("outer", MS)
    spawner = main.begin("inner", 2 * MS)
    main.end(8 * MS)
    main.end(9 * MS)
    worker.task(file.task(spawner))
    worker.begin(TASK_CALL, 3 * MS)
    worker.call("job", 4 * MS, 6 * MS)
    worker.end(7 * MS)
    worker.task(None)
    worker.call("unrelated", 7 * MS, 12 * MS)
    file.write("rec/0.pzr")
    data = page_data("rec")
    (outer,) = calls_of(data, "outer")
    assert ("job", 3, 3 * MS, 2 * MS) in rows_of(outer["steps"])
    assert lanes_of(outer) == {"worker, in this process": [("unrelated", 0, 6 * MS, 5 * MS)]}
    assert_agrees_with_show(outer)
    (job,) = calls_of(data, "job")
    assert [phrase[0] for phrase, _ in job["around"]] == ["outer, 8.00ms", "inner, 6.00ms"]
    assert job["lanes"] == []


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_job_is_found_whose_spawner_is_late_in_a_large_family(monkeypatch, comes_first):
    file = File()
    threads = [file.thread(), file.thread()]
    worker, main = threads if comes_first else reversed(threads)
    main.begin("main", MS)
    for number in range(200):
        main.call("tiny", 2 * MS + number * US, 2 * MS + number * US + 10)
    worker.task(file.task(main.call("spawner", 3 * MS, 8 * MS)))
    main.end(9 * MS)
    worker.begin(TASK_CALL, 4 * MS)
    worker.call("job", 5 * MS, 6 * MS)
    worker.end(7 * MS)
    monkeypatch.setattr(overview, "_MAX_STUDIES", 1)
    monkeypatch.setattr(drawn_calls, "_MOST_MEMBERS", 4)
    (call,) = calls_of(data_of(file.load()), "main")
    assert ("job", 3, 4 * MS, MS) in rows_of(call["steps"])
    assert call["cut"].startswith("It has 203 calls inside it")
    assert call["lanes"] == []


def test_a_large_family_is_cut_to_its_longest_calls_and_says_so(monkeypatch):
    file = File()
    thread = file.thread()
    thread.begin("main", MS)
    for number in range(1000):
        start_ns = (2 + number) * MS
        thread.call("query", start_ns, start_ns + (900 if number == 700 else 100) * US)
    thread.end(1003 * MS)
    recording = file.load()
    monkeypatch.setattr(overview, "_MEMBERS", 100)
    (main,) = calls_of(data_of(recording), "main")
    assert main["cut"].startswith("It has 1,000 calls inside it, counting any tasks. Only the ")
    names = [name for name, *_ in rows_of(main["steps"])]
    assert "(own time, and calls that are not drawn)" in names
    assert any(name.endswith("x query, max 900µs") for name in names)
    assert not any("own work" in name for name in names)
    assert not main["sentences"]
    assert {step["calls"] for step in shown_by_its_command(main)["steps"]} >= {1000}


def test_with_few_dots_every_bar_has_one_and_their_weights_add_up(monkeypatch):
    file, rng, now_ns = File(), random.Random(1), MS
    thread = file.thread()
    for _ in range(3000):
        thread.call("x", now_ns, now_ns := now_ns + round(1000 * rng.lognormvariate(0, 1)))
    recording = file.load()
    monkeypatch.setattr(overview, "_MEMBERS", 200)
    (study,) = overview.read_overview(recording._source, recording.report()._profile).studies
    dots = list(zip(study.points.durations_ns, study.points.weights, strict=True))
    assert len(dots) < 200
    for each in study.histogram:
        is_last = each is study.histogram[-1]
        weights = [weight for ns, weight in dots if each.from_ns <= ns < each.to_ns + is_last]
        assert sum(weights) == pytest.approx(each.calls, abs=0.1)


def test_long_tags_are_shortened_to_keep_the_page_small(monkeypatch):
    rng = random.Random(1)
    with pz.record("rec") as recording:
        for _ in range(200):
            with pz.zone("x", token=rng.randbytes(150).hex()):
                pass
    (_, whole), *_ = calls_of(data_of(recording), "x")[0]["tags"]
    monkeypatch.setattr(html_calls, "_MOST_BYTES", 30_000)
    data = data_of(recording)
    (_, short), *_ = calls_of(data, "x")[0]["tags"]
    assert (len(whole), short[:8]) == (300, whole[:8])
    assert len(short) <= 80
    assert "…" in short


def test_an_unfinished_call_is_drawn_beside_and_a_missing_count_is_marked():
    file = File()
    stuck, main = file.thread(1, "stuck"), file.thread(0, "Main")
    stuck.begin("hangs", MS)
    main.begin("x", 5 * MS)
    main.gap(1)
    main.end(9 * MS)
    file.write("rec/0.pzr")
    (call,) = calls_of(page_data("rec"), "x")
    assert lanes_of(call) == {"stuck, in this process": [("hangs, unfinished", 0, -4 * MS, 8 * MS)]}
    assert call["counts"] == [["cpu", "4.00ms", "-"], ["faults", "-", "-"], ["switches", "0", "-"]]


def test_a_gpu_zone_opens_with_the_zones_inside_it():
    file = File()
    shared, thread = file.thread(SHARED), file.thread(0, "Main")
    thread.call("submit", MS, 9 * MS)
    shared.interval("pass", 2 * MS, 6 * MS, 0)
    shared.interval("shadows", 3 * MS, 4 * MS, 0, depth=1)
    file.write("rec/0.pzr")
    (call,) = calls_of(page_data("rec"), "pass")
    assert ("shadows", 1, MS, MS) in rows_of(call["steps"])
    assert "submit" in str(call["lanes"])
    assert "command" not in call
    assert "queue" in dict(call["facts"])
    assert call["notes"] == []


def test_a_slow_call_has_its_culprit():
    handmade_culprits.record({"processes": [handmade_culprits.own(), handmade_culprits.rival()]})
    call = calls_of(page_data("handmade"), "step")[0]
    assert "backup" in call["sentences"][-1]
    assert call["sentences"][-1] == shown_by_its_command(call)["culprit"]["evidence"]


def test_an_old_call_of_a_service_has_its_waterfall_and_no_timeline():
    handmade_history.compacted_shop(slow=[40])
    call = calls_of(page_data("rec"), "request")[0]
    assert ("query", 1, 0, 501 * MS) in rows_of(call["steps"])
    assert "lanes" not in call
    assert any("meanwhile" in note for note in call["notes"])


def test_each_frames_breakdown_agrees_with_the_frames_command(job, job_data):
    found = strict_json(perfzone("frames", job, "--format", "json").stdout)
    listed = unpack(job_data["frames"]["listed"])
    parts = listed["parts"]
    assert sorted(listed["indices"]) == list(range(handmade_job.FRAMES))
    assert len(found["slowest"]) == 5
    for at, frame in enumerate(found["slowest"]):
        first = sum(parts["lengths"][:at])
        place, growth = parts["place"][first], frame["grew"][0]
        assert (listed["indices"][at], listed["durations"][at] / MS) == (
            frame["index"],
            frame["ms"],
        )
        assert [name for name, _ in parts["places"][place]["zones"]] == growth["path"]
        assert parts["self_ns"][first] / MS == growth["ms"]
        assert parts["typical_ns"][place] / MS == pytest.approx(growth["typical_ms"], rel=1e-5)
        assert job_data["frames"]["typical_ns"] / MS == frame["typical_ms"]
