"""A replay that skips blocks gives the chosen calls exactly as one of every block does."""

import random
from dataclasses import astuple
from datetime import datetime

import numpy as np
import pytest
from handmade import TASK_CALL
from helpers import recorded
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_programs import SERVICE, MemoryFolder, Program, Traits, counted, reading, tuned
from simulated_traits import seeds, traits

from perfzone import _replay
from perfzone._base.wall_times import Span
from perfzone.analysis.notes import describe_span
from perfzone.recording import call_sets
from perfzone.recording.directory import ignore_progress
from perfzone.recording.focus import read_focus
from perfzone.recording.legs import read_timed_legs
from perfzone.recording.periods import read_period
from perfzone.recording.rows import Rows


def assert_same_with_skipping(read, part_blocks=0):
    """Returns the share of the blocks that were read."""
    with tuned():
        expected, of_all = counted(read)
    with tuned(2, part_blocks, skips=True):
        found, of_some = counted(read)
    assert found == expected
    return of_some.blocks_read / of_all.blocks_read


def some_ids(program, count=3):
    chosen = random.Random(count).sample(program.calls, min(count, len(program.calls)))
    return np.array(sorted(call["id"] for call in chosen), np.int64)


def by_path(nodes):
    """A call that waits for another thread's records can change the order of the nodes."""
    paths, found = [], {}
    for node in nodes:
        above = paths[node["parent"]] if node["parent"] >= 0 else (node["thread"],)
        paths.append((*above, node["zone"], node["spawned"]))
        found[paths[-1]] = {**node, "parent": None}
    return found


def summary_of(given):
    process, nodes = _replay.summarize(given, True)
    open_calls = {each["index"]: each["open_calls"] for each in process["threads"]}
    return (
        by_path(nodes),
        {thread: calls for thread, calls in open_calls.items() if calls},
        len(open_calls) + process["skipped_threads"],
        [process[key] for key in ("waiting_calls", "end_ns", "frames", "damaged")],
    )


def rows_of(given):
    return sorted_rows(_replay.tabulate(given, None)[1])


def sorted_rows(table):
    """Each row with its task, and its tags."""
    row_words = 12 + 4  # The last are the events.
    rows = np.frombuffer(table["rows"], "<i8").reshape(-1, row_words)
    tasks = np.frombuffer(table["tasks"], "<i8").reshape(-1, 3)[:, [0, 2]].tolist()
    cells = np.frombuffer(table["cells"], "<i8").reshape(-1, 3)
    return sorted(
        (row[1:], tasks[row[0] >> 32] if row[0] >= 0 else [], cells[cells[:, 0] == at, 2].tolist())
        for at, row in enumerate(rows.tolist())
    )


@settings(max_examples=100)
@given(seeds, traits, st.sampled_from((1, 3, 30)), st.integers(0, 2))
def test_any_chosen_calls_are_the_same(seed, traits, count, part_blocks):
    program = Program(seed, traits._replace(zones=("request", "query", "a")))
    contents, ids = program.contents(), some_ids(program, count)
    narrowed = reading(contents, chosen=call_sets.pack(ids))
    excerpt = reading(contents, excerpt=(0, 0, -1, -1, ids.tobytes()))

    def legs():
        _, (packed, _) = _replay.legs(reading(contents), ids.tobytes(), False, False)
        return sorted(np.frombuffer(packed, "<u8").reshape(-1, 5).tolist())

    assert_same_with_skipping(lambda: summary_of(narrowed), part_blocks)
    assert_same_with_skipping(lambda: summary_of(excerpt), part_blocks)
    assert_same_with_skipping(lambda: rows_of(narrowed))
    assert_same_with_skipping(lambda: rows_of(excerpt))
    assert_same_with_skipping(legs)


def picked(contents, ids):
    _, table = _replay.pick(reading(contents), ids.tobytes(), True, None)
    return sorted_rows(table)


@settings(max_examples=60)
@given(seeds, traits, st.sampled_from((1, 3, 30)))
def test_picked_calls_and_their_ancestors_are_as_in_a_table_of_all(seed, traits, count):
    program = Program(seed, traits)
    contents, ids = program.contents(), some_ids(program, count)
    assert_same_with_skipping(lambda: picked(contents, ids))
    of_all = rows_of(reading(contents))
    assert all(row in of_all for row in picked(contents, ids))


@settings(max_examples=60)
@given(seeds, traits)
def test_an_unbroken_call_is_off_its_cpu_for_as_long(seed, traits):
    source = MemoryFolder(Program(seed, traits._replace(oddities=False)).contents()).source()
    rows = Rows(source, None, ignore_progress, gpu=False)
    durations_ns = rows.column("duration_ns")
    is_unbroken = (rows.column("active_ns") == durations_ns) & (durations_ns > 0)
    ids = rows.column("call_id")[is_unbroken][::40]

    def gains():
        found = {}
        for leg in read_timed_legs(source, rows.processes[0], ids, ids[:0], may_wait=False):
            clocks = leg.from_ns, leg.has_clocks, leg.off_cpu_ns, leg.preempted_ns
            found.setdefault(leg.call_id, []).append(np.array(clocks))
        return {call: (legs[-1] - legs[0]).tolist() for call, legs in found.items()}

    assert_same_with_skipping(gains)


def focus_of(source, rows, at):
    (focus,) = read_focus(source, rows, at, np.arange(len(at)), with_overlaps=True)
    paths = list(by_path(focus.nodes))
    times = {paths[node]: time for node, time in focus.thread_times.items() if any(time)}
    return by_path(focus.nodes), sorted(map(astuple, focus.overlaps)), times


@given(seeds, traits)
def test_a_focus_is_the_same(seed, traits):
    source = MemoryFolder(Program(seed, traits._replace(oddities=False)).contents()).source()
    rows = Rows(source, None, ignore_progress)
    finished = np.flatnonzero(rows.column("duration_ns") >= 0)
    at = np.sort(np.random.default_rng(seed).choice(finished, 3, replace=False))
    assert_same_with_skipping(lambda: focus_of(source, rows, at))


def period_of(source, start, end):
    def find_span(recorded):
        return Span(*(recorded.from_ns + int(share * recorded.length_ns) for share in (start, end)))

    period = read_period(source, find_span, with_kept_rows=False)
    return period.span, period.ids


@settings(max_examples=80)
@given(seeds, traits, st.booleans(), st.floats(0, 0.95), st.sampled_from((0.02, 0.1, 0.3)))
def test_any_period_has_the_same_calls(seed, traits, is_service, start, length):
    if is_service:
        traits = traits._replace(zones=("request", "query", "a"))
    source = MemoryFolder(Program(seed, traits, steps=1500).contents()).source()
    assert_same_with_skipping(lambda: period_of(source, start, min(start + length, 1)))


@pytest.mark.parametrize(
    "traits",
    [Traits(), Traits(threads=3, churn=True), Traits(threads=2, zones=("request", "query"))],
)
def test_little_is_read_for_a_short_period_or_a_few_calls(traits):
    program = Program(2, traits._replace(deepest=2), steps=30_000, block_words=30)
    contents, ids = program.contents(), some_ids(program)
    source = MemoryFolder(contents).source()
    assert assert_same_with_skipping(lambda: period_of(source, 0.5, 0.55)) < 0.25
    narrowed = reading(contents, chosen=call_sets.pack(ids))
    excerpt = reading(contents, excerpt=(0, 0, -1, -1, ids.tobytes()))
    for few in (narrowed, excerpt):
        assert assert_same_with_skipping(lambda few=few: summary_of(few)) < 0.05
        assert assert_same_with_skipping(lambda few=few: rows_of(few)) < 0.15
    assert assert_same_with_skipping(lambda: picked(contents, ids)) < 0.25


def test_only_the_ends_are_read_of_a_file_outside_the_period():
    traits = Traits(zones=("request", "query"))
    first = Program(1, traits, steps=5000)
    second = Program(2, traits, steps=5000, start_ns=first.now + 1000, pid=43)
    read = []

    def watched(block):
        return block._replace(read=lambda: read.append(block.serial) or block.read())

    contents = first.contents()
    folder = MemoryFolder(contents.with_blocks(map(watched, contents.blocks)), second.contents())
    with tuned(skips=True):
        _, ids = period_of(folder.source(), 0.7, 0.8)
    assert [bool(each) for each in ids.values()] == [False, True]
    assert sorted(read) == [1, len(contents.blocks)]


def quiet_program():
    """It has done nothing yet, and `fill` gives it calls for some time."""
    program = Program(0, Traits(), steps=0, block_words=30)
    program.blocks.clear()
    (thread,) = program.threads

    def fill(zone, until_ns, each_ns):
        while thread.now < until_ns:
            thread.make_room()
            thread.begin(zone, thread.now + 10)
            thread.call("inner", thread.now + each_ns // 2, thread.now + each_ns - 20)
            thread.end(thread.now + 10)

    return program, thread, fill


def has_call(ids, call):
    (packed,) = ids.values()
    return call_sets.contains(packed, np.array([call["id"]]))[0]


def test_one_long_call_far_from_the_period_makes_its_zone_not_whole():
    found = []
    for long_ns in (2_000, 100_000):
        program, thread, fill = quiet_program()
        fill("step", 200_000, 1000)
        thread.begin("step", thread.now + 10)
        fill("other", thread.now + long_ns, 1000)
        thread.end(thread.now + 10)
        fill("other", 1_500_000, 1000)
        thread.begin("step", 1_502_000)
        late = thread.call("inner", 1_504_000, 1_504_100)
        thread.end(1_504_200)
        fill("other", 2_000_000, 1000)
        thread.seal()
        source = MemoryFolder(program.contents()).source()

        def read(source=source):
            span = Span(10**18 + 1_403_000, 10**18 + 1_503_000)
            return read_period(source, lambda _: span, with_kept_rows=False).ids

        assert assert_same_with_skipping(read) < 0.5
        with tuned(skips=True):
            found.append(has_call(read(), late))
    assert found == [True, False]


def request_with_a_job_at(job_seconds):
    """The job's id, and a function that reads the two seconds in which its request began."""
    second = 10**9
    program, thread, fill = quiet_program()
    fill("request", 100 * second, second // 10)
    request = thread.call("request", 101 * second, 102 * second)
    fill("request", job_seconds * second, second // 10)
    thread.task(program.file.task(request))
    job = thread.call(TASK_CALL, thread.now + 1, thread.now + 2)
    thread.task(None)
    fill("request", 1000 * second, second // 10)
    thread.seal()
    source = MemoryFolder(program.contents()).source()

    def read():
        span = Span(10**18 + 100 * second, 10**18 + 102 * second)
        return read_period(source, lambda _: span, with_kept_rows=False)

    return job, read


def test_a_job_that_starts_within_a_minute_of_its_request_is_found():
    job, read = request_with_a_job_at(160)
    assert assert_same_with_skipping(lambda: read().ids) < 0.25
    assert has_call(read().ids, job)


@pytest.mark.parametrize("skips", [False, True])
def test_a_later_job_is_found_or_else_said_to_be_missing(skips):
    job, read = request_with_a_job_at(500)
    with tuned(skips=skips):
        period = read()
    assert has_call(period.ids, job) != skips
    assert period.may_lack_tasks == skips
    assert ("over a minute after" in describe_span(period.span, period.may_lack_tasks)) == skips


@pytest.mark.parametrize("max_size", ["1G", "2M"])
def test_a_real_service_gives_the_same_answers(max_size):
    rec = recorded(SERVICE, env={"PERFZONE_MAX_SIZE": max_size})
    requests = rec.calls("request")
    times = [
        datetime.fromtimestamp(ns / 1e9) for ns in requests["timestamp"].cast("int64").to_pylist()
    ]
    span = {"since": times[-300], "until": times[-250]}

    def read():
        report = rec.report(**span).as_dict()
        return report, rec.calls(**span).to_pylist()

    assert_same_with_skipping(read)
    assert 40 <= sum(route["calls"] for route in read()[0]["routes"]) <= 60
