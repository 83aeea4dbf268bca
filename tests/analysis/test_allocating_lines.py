"""explain names a line that allocates only if that matters, and is beyond its samples' error."""

import numpy as np
import pytest
from explaining import FAULTS, OFF_CPU, PREEMPTED, SWITCHES, found, is_slow, steps
from handmade import AWAITS, TASK_CALL
from handmade_allocations import (
    ALLOCATED_BYTES,
    ARRAY,
    EXPLICIT_COLLECTION,
    FULL_COLLECTION,
    MALLOC,
    OBJECT,
    File,
    allocate,
    collect,
    fill,
    sample,
)
from handmade_stacks import MS, Samples
from helpers import perfzone

import perfzone as pz
from perfzone.recording.allocation_samples import samples_in_calls
from perfzone.recording.directory import ignore_progress
from perfzone.recording.opening import open_source
from perfzone.recording.rows import Rows

KIB, MIB = 2**10, 2**20
PANDAS = "/env/site-packages/pandas"
MAIN = "/app/main.py:9 <module>"
LOAD = [MAIN, "/app/main.py:3 load"]
OTHER = [MAIN, "/app/main.py:5 other"]
MERGE = [
    MAIN,
    "/app/pipeline.py:41 features",
    f"{PANDAS}/util.py:7 deprecate.<locals>.wrapper",
    f"{PANDAS}/frame.py:100 DataFrame.merge",
    f"{PANDAS}/take.py:20 take",
]


def recorded(slow, usual=lambda step: None, is_slow=is_slow):
    def body(step, index, rng):
        step.thread.count(ALLOCATED_BYTES, 1000 + rng.randrange(32))
        usual(step)
        if is_slow(index):
            slow(step)

    return steps(body, file=File())


def places(result):
    return [(each["kind"], each["line"]) for each in result["allocations"]]


# ---- Bytes ----


def test_the_line_is_the_users_and_follows_the_cause():
    def slow(step):
        fill(step, 160 * MIB, MERGE)
        fill(step, 20 * MIB, MERGE, kind=MALLOC)

    result = found(recorded(slow, usual=lambda step: allocate(step, 200 * MIB, LOAD)))
    (line,) = result["allocations"]
    assert (line["file"], line["line"], line["function"]) == ("/app/pipeline.py", 41, "features")
    assert (line["extra_bytes"], line["is_exact"]) == (pytest.approx(180 * MIB), True)
    assert (line["allocator"], line["largest_bytes"], line["calls"]) == ("numpy", 160 * MIB, 10)
    assert result["verdict"][0].startswith("Slow calls allocate more memory: 380MiB")
    assert result["verdict"][3] == (
        "Of the extra memory, 180MiB is allocated at /app/pipeline.py:41 in features, through "
        "pandas.frame.DataFrame.merge, inside pandas/take.py:20 in take, mostly in one NumPy array "
        "of 160MiB."
    )
    page = perfzone("report", "handmade", "--format", "html").stdout
    assert "mostly in one NumPy array of 160MiB" in page


def test_a_line_with_several_callers_is_not_said_to_be_inside_one_of_them():
    far = [MAIN, *(f"/app/layers.py:{line} layer{line}" for line in range(1, 9)), LOAD[-1]]

    def slow(step):
        fill(step, 60 * MIB, far)
        fill(step, 40 * MIB, LOAD)

    (line,) = found(recorded(slow))["allocations"]
    assert "at /app/main.py:3 in load, mostly in" in line["evidence"]
    assert line["stack"][-1]["function"] == "load"


def test_a_librarys_decorator_is_not_the_place_that_allocates():
    merging, wrapper = MERGE[:-1], MERGE[2]

    def slow(step):
        fill(step, 40 * MIB, [*merging, wrapper, f"{PANDAS}/take.py:20 take"])
        fill(step, 40 * MIB, [*merging, f"{PANDAS}/join.py:30 join"])

    (line,) = found(recorded(slow))["allocations"]
    assert "in features, inside pandas/frame.py:100 in DataFrame.merge," in line["evidence"]


def test_only_the_excess_of_a_line_counts_and_only_if_it_is_a_fair_share():
    def slow(step):
        fill(step, 60 * MIB, LOAD)
        fill(step, 30 * MIB, MERGE)
        fill(step, 10 * MIB, OTHER)

    result = found(recorded(slow, usual=lambda step: allocate(step, 50 * MIB, LOAD)))
    extras = [(each["line"], round(each["extra_bytes"] / MIB)) for each in result["allocations"]]
    assert extras == [(3, 60), (41, 30)]


def test_the_amount_is_that_of_the_slow_calls_that_have_it():
    def body(step, index, rng):
        step.thread.count(ALLOCATED_BYTES, 1000)
        if index % 50 == 7:
            fill(step, 40 * MIB, MERGE)

    (line,) = found(steps(body, file=File()))["allocations"]
    assert (line["extra_bytes"], line["calls"]) == (pytest.approx(40 * MIB), 6)
    assert line["evidence"].endswith("in one NumPy array of 40.0MiB (in 6 calls).")


def test_memory_that_cannot_have_cost_the_time_has_no_line():
    def slow(step):
        allocate(step, 500 * MIB, MERGE)
        step.wait(5000)

    assert found(recorded(slow))["allocations"] == []


@pytest.mark.parametrize(("samples", "named"), [(4, []), (40, [("allocation", 3)])])
def test_an_estimate_must_be_well_beyond_its_error(samples, named):
    """The slow calls' 400MiB are seen in so many samples of small objects."""
    left = [samples]

    def body(step, index, rng):
        step.thread.count(ALLOCATED_BYTES, 1000)
        if index % 30 == 7:
            for _ in range(min(left[0], 4)):
                sample(step.thread, OBJECT, 64, LOAD, weight=400 * MIB // samples)
                left[0] -= 1
            step.thread.count(ALLOCATED_BYTES, 40 * MIB)
            step.thread.count(FAULTS, 10_240)
            step.work(20_000)

    result = found(steps(body, file=File()))
    assert result["causes"][0]["name"] == "allocated-bytes"
    assert places(result) == named
    for line in result["allocations"]:
        assert line["evidence"].endswith(" at /app/main.py:3 in load, in small Python objects.")
        assert "about 40.0MiB" in line["evidence"]


def test_a_line_is_not_named_for_bytes_that_no_sample_placed():
    def slow(step):
        fill(step, 100 * MIB, [])
        fill(step, 10 * MIB, LOAD)

    assert found(recorded(slow))["allocations"] == []


def test_the_line_is_named_where_a_tag_takes_the_credit_and_for_each_item():
    def body(step, index, rng):
        rows = 1000 if is_slow(index) else 10
        step.thread.tag("rows", rows)
        step.thread.tag("files", 2)
        fill(step, rows * 20 * KIB, MERGE)

    rec = steps(body, file=File())
    result = found(rec)
    assert result["causes"][0]["name"] == "rows"
    assert result["allocations"][0]["extra_bytes"] == pytest.approx(990 * 20 * KIB)
    (line,) = found(rec, per="files")["allocations"]
    assert line["extra_bytes"] == pytest.approx(495 * 20 * KIB)
    assert "for each item is allocated at" in line["evidence"]


def test_a_line_that_preemption_hides_is_named_once():
    def body(step, index, rng):
        step.thread.count(ALLOCATED_BYTES, 1000)
        if index % 20 == 3:
            step.wait(90_000, PREEMPTED)
        elif is_slow(index):
            fill(step, 40 * MIB, MERGE)

    result = found(steps(body, file=File()))
    assert places(result) == places(result["without_preemption"]) == [("allocation", 41)]
    assert sum("pipeline.py:41" in sentence for sentence in result["verdict"]) == 1


def test_show_has_the_lines_of_one_call():
    recorded(lambda step: fill(step, 160 * MIB, MERGE))
    printed = " ".join(perfzone("show", "handmade", "--slowest", "step").stdout.split())
    assert "It allocated 160MiB at /app/pipeline.py:41 in features, through" in printed


def test_a_call_has_the_samples_of_a_task_that_it_awaited_and_of_no_other():
    file = File()
    loop = file.thread()
    request = loop.begin("request", 0)
    awaited, forgotten = file.task(request), file.task(request)
    loop.suspend(AWAITS, 1000)
    for task, stack, start_ns in [(forgotten, OTHER, 2000), (awaited, LOAD, 4000)]:
        loop.task(task)
        loop.begin(TASK_CALL, start_ns)
        sample(loop, ARRAY, MIB, stack)
        if task is forgotten:
            loop.suspend(AWAITS, 3000)
    loop.end(9_000_000)
    loop.task(None)
    loop.resume(request, 9_001_000)
    loop.end(9_002_000)
    allocations = file.load().report(lines="request").as_dict()["allocations"]
    assert [(line["line"], line["total_bytes"]) for line in allocations["by_line"]] == [(3, MIB)]


@pytest.mark.parametrize(("size", "named"), [(40 * MIB, [("allocation", 3)]), (MIB, [])])
def test_a_jobs_allocation_is_named_if_it_can_have_cost_the_time_at_its_line(size, named):
    file = File()
    caller, pool, samples = file.thread(), file.thread(), Samples(file)
    for index in range(100):
        now = index * 50 * MS
        end = now + (30 * MS if index % 10 == 3 else 2 * MS)
        request = caller.begin("step", now)
        pool.task(file.task(request))
        pool.begin(TASK_CALL, now + 1000)
        samples.fill(pool, now + 1000, now + 2 * MS, OTHER)
        if index % 10 == 3:
            samples.fill(pool, now + 2 * MS, end, LOAD)
            sample(pool, ARRAY, size, LOAD)
        pool.end(end)
        caller.count(OFF_CPU, end - now - 1000)
        caller.count(SWITCHES, 1)
        caller.end(end + 1000)
    samples.write()
    result = found(pz.load("handmade"))
    assert result["lines"][0]["line"] == 3
    assert places(result) == named


@pytest.mark.parametrize(("faults", "named"), [(50, [("allocation", 3)]), (1, [])])
def test_huge_pages_at_the_line_that_holds_the_time_are_told_unless_untouched(faults, named):
    file = File()
    thread, samples = file.thread(), Samples(file)
    for index in range(100):
        now = index * 500 * MS
        end = now + (300 * MS if index % 10 == 3 else 2 * MS)
        thread.begin("step", now)
        samples.fill(thread, now, now + 2 * MS, OTHER)
        if index % 10 == 3:
            samples.fill(thread, now + 2 * MS, end, LOAD)
            sample(thread, ARRAY, 100 * MIB, LOAD)
            thread.count(ALLOCATED_BYTES, 100 * MIB)
            thread.count(FAULTS, faults)
        thread.end(end)
    samples.write()
    result = found(pz.load("handmade"))
    assert result["lines"][0]["line"] == 3
    assert places(result) == named


def test_huge_pages_are_told_at_a_line_that_a_busy_machine_also_preempted():
    file = File()
    thread, samples = file.thread(), Samples(file)
    for index in range(100):
        now = index * 2000 * MS
        end = now + (1202 * MS if index % 10 == 3 else 2 * MS)
        thread.begin("step", now)
        samples.fill(thread, now, now + 2 * MS, OTHER)
        if index % 10 == 3:
            samples.fill(thread, now + 2 * MS, now + 802 * MS, LOAD)
            samples.fill(thread, now + 802 * MS, end, LOAD, "cpu")
            sample(thread, ARRAY, 100 * MIB, LOAD)
            thread.count(ALLOCATED_BYTES, 100 * MIB)
            thread.count(FAULTS, 50)
            thread.count(SWITCHES, 90)
            for event in (OFF_CPU, PREEMPTED):
                thread.count(event, 900 * MS)
        thread.end(end)
    samples.write()
    result = found(pz.load("handmade"))
    assert places(result) == [("allocation", 3)]
    assert sum("also allocate 100MiB more" in sentence for sentence in result["verdict"]) == 1


def test_a_call_whose_steps_were_not_seen_has_no_samples():
    file = File()
    thread = file.thread()
    for start_ns in (0, 100):
        thread.begin("step", start_ns)
        if start_ns:
            thread.unwatched()
        sample(thread, ARRAY, MIB, LOAD)
        thread.end(start_ns + 50)
    file.load()
    source = open_source("handmade")
    samples = samples_in_calls(source, Rows(source, None, ignore_progress), np.arange(2))
    assert (samples.is_known.tolist(), samples.samples["call"].tolist()) == ([True, False], [0])


# ---- Collections ----


def test_young_collections_are_put_down_to_the_lines_that_they_interrupt():
    def slow(step):
        for stack in [LOAD] * 9 + [OTHER]:
            collect(step, 100, stack)

    result = found(recorded(slow))
    assert places(result) == [("collection", 3)]
    assert result["allocations"][0]["extra_ns"] == pytest.approx(900_000)
    assert result["verdict"][3] == (
        "About 900µs of the collector's time is set off by the objects made at /app/main.py:3 "
        "in load."
    )


def test_a_full_collection_is_put_down_to_the_young_ones_before_it():
    def slow(step):
        collect(step, 5000, OTHER, FULL_COLLECTION)

    result = found(recorded(slow, usual=lambda step: collect(step, 20, MERGE)))
    assert places(result) == [("collection", 41)]
    assert result["allocations"][0]["extra_ns"] == pytest.approx(5_000_000)


def test_a_full_collection_with_no_young_ones_has_no_line():
    result = found(recorded(lambda step: collect(step, 5000, OTHER, FULL_COLLECTION)))
    assert (result["causes"][0]["kind"], result["allocations"]) == ("gc", [])


def test_a_collection_that_was_asked_for_is_no_fault_of_the_lines_that_allocate():
    def slow(step):
        collect(step, 5000, OTHER, EXPLICIT_COLLECTION)

    result = found(recorded(slow, usual=lambda step: collect(step, 20, MERGE)))
    assert places(result) == [("explicit-collection", 5)]
    assert "asked for with gc.collect() at /app/main.py:5 in other." in result["verdict"][3]
