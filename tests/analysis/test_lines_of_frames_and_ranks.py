"""The lines behind a slow frame and a straggler, from samples with known answers."""

import pytest
from handmade import SHARED, File
from handmade_stacks import Samples
from helpers import MS, perfzone, strict_json

import perfzone as pz

USUAL = ["app.py:2 main", "app.py:10 compute"]
OTHER = ["app.py:3 main", "app.py:15 draw"]
PLANTED = ["app.py:4 main", "app.py:20 save"]
BARRIER = ["app.py:5 main"]


def write_frames(slow, period_ns=MS):
    """A frame is 8 ms at each of two lines. `slow` has others by index, as (ms, *state)."""
    file = File()
    thread, shared, samples = file.thread(0), file.thread(SHARED), Samples(file)
    now = MS
    for index in range(60):
        shared.frame(index, now)
        thread.begin("update", now)
        for ms, *state in slow.get(index, [(8, USUAL), (8, OTHER)]):
            samples.fill(thread, now, now + ms * MS, *state, period_ns=period_ns)
            now += ms * MS
        thread.end(now - 1)
    shared.frame(60, now)
    samples.fill(7, 0, now, ["app.py:99 background"], period_ns=period_ns)
    samples.write("rec")
    return pz.load("rec").frames()


def named(lines):
    return [(line["line"], line["waiting"], round(line["extra_ns"] / MS)) for line in lines]


def test_each_slow_frame_has_its_own_line():
    usual = [(8, USUAL), (8, OTHER)]
    frames = write_frames(
        {
            10: [*usual, (40, PLANTED, "file", "/saves/1")],
            30: [*usual, (30, ["app.py:30 load"])],
            50: [(16, USUAL), (16, OTHER)],  # The whole machine was slow.
        }
    )
    found = {frame["index"]: named(frame["lines"]) for frame in frames.as_dict()["slowest"]}
    assert found == {10: [(20, "file", 40)], 30: [(30, None, 30)], 50: []}
    expected = "~+40.0ms  at app.py:20 in save, waiting on the file /saves/1 (40 samples)"
    assert expected in perfzone("frames", "rec").stdout


@pytest.mark.parametrize("period_ms", [4, 20])
def test_a_frame_with_too_few_samples_says_so(period_ms):
    found = write_frames({10: [(16, USUAL), (20, PLANTED)]}, period_ms * MS).as_dict()
    assert found["slowest"][0]["lines"] == []
    assert "Frame 10 has too few stack samples" in found["notes"][0]


def straggler(late, *, ranks=4, steps=20, marked=("work", "wait")):
    """In each step a rank works for 10 ms and waits, but rank 2 does `late` as (ms, stack)."""
    longest_ns = sum(ms for ms, _ in late) * MS
    for rank in range(ranks):
        file = File(pid=100 + rank)
        file.properties = [f"rank={rank} {ranks}", "host=node"]
        thread, samples = file.thread(), Samples(file)
        for step in range(steps):
            start = now = MS + step * (longest_ns + MS)
            for ms, stack in late if rank == 2 else [(5, USUAL), (5, OTHER)]:
                samples.fill(thread, now, now + ms * MS, stack)
                now += ms * MS
            if "work" in marked:
                thread.call("work", start, now)
            if "wait" in marked:
                thread.call("wait", now, start + longest_ns + MS)
            samples.fill(thread, now, start + longest_ns + MS, BARRIER)
        samples.write("rec")
    found = strict_json(perfzone("ranks", "rec", "--format", "json").stdout)["straggler"]
    assert found["rank"] == 2
    return named(found["lines"])


def test_a_stragglers_calls_are_set_against_the_other_ranks():
    assert straggler([(5, USUAL), (5, OTHER), (15, PLANTED)], ranks=12) == [(20, None, 15)]
    text = perfzone("ranks", "rec").stdout
    assert "Where rank 2 spends more than the others, in each call of work" in text
    assert "~+15.0ms  at app.py:20 in save (300 samples)" in text


def test_a_late_threads_calls_are_set_against_those_of_its_team():
    file = File()
    samples = Samples(file)
    for work in ([(5, USUAL)], [(5, USUAL), (15, PLANTED)], [(5, USUAL)]):
        thread = file.thread()
        for step in range(20):
            start = now = (1 + 21 * step) * MS
            for ms, stack in work:
                samples.fill(thread, now, now + ms * MS, stack)
                now += ms * MS
            thread.call("work", start, now)
    samples.write("rec")
    found = strict_json(perfzone("ranks", "rec", "--threads", "--format", "json").stdout)
    assert (found["straggler"]["rank"], named(found["straggler"]["lines"])) == (1, [(20, None, 15)])


def test_a_few_long_calls_are_enough():
    late = [(5, USUAL), (5, OTHER), (200, PLANTED)]
    assert straggler(late, steps=2, marked=["work"]) == [(20, None, 200)]


def test_work_in_no_zone_is_found_between_the_waits():
    assert straggler([(5, USUAL), (5, OTHER), (15, PLANTED)], marked=["wait"]) == [(20, None, 15)]
    assert "from one wait to the next" in perfzone("ranks", "rec").stdout


def test_no_line_is_blamed_for_a_rank_that_is_slower_at_every_line():
    assert straggler([(10, USUAL), (10, OTHER)]) == []
