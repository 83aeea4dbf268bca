"""Kept calls are a fair sample that has the slowest, within a budget, however they are thinned."""

import functools
import random

import numpy as np
import pytest
from handmade_history import MINUTE, MS, SECOND, Process
from handmade_service import WALL_NS
from handmade_stacks import Samples
from helpers import session_directory
from keeping_calls import KeepingService, bundle_of, keep_at, listed

from perfzone._base.wall_times import Span
from perfzone.compacting.kept_segments import describe_segment, update_kept
from perfzone.recording.directory import ignore_progress
from perfzone.recording.folders import MemoryFile
from perfzone.recording.kept import gathering
from perfzone.recording.kept.bundles import merge
from perfzone.recording.kept.old_calls import with_old_calls
from perfzone.recording.kept.segments import encode_segment, read_segment
from perfzone.recording.kept.thinning import chances_at, thin
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import samples_of_calls
from perfzone.recording.stacks import read_stacks

MINUTES, EACH_MINUTE, RARE = 6, 3000, 20
HOUR = 60 * MINUTE


@functools.cache
def busy():
    """The bundle of a busy process, and each request's start and duration."""
    rng, process, requests = random.Random(1), Process(block_words=8000), []
    thread = process.writer()
    for number in range(MINUTES * EACH_MINUTE):
        start_ns = 1 + number * MINUTE // EACH_MINUTE
        duration_ns = min(int(rng.lognormvariate(0, 0.7) * MS), 19 * MS)
        thread.begin("request", start_ns)
        thread.tag("route", "/common" if number % (EACH_MINUTE // RARE) else "/rare")
        thread.tag("id", f"r{number}")
        thread.end(start_ns + duration_ns)
        requests.append((start_ns, duration_ns))
    contents = process.contents(session_directory() / "busy/process.pzr")
    bundles, *_ = keep_at(contents, [3, 7, 8, None])
    return merge(bundles), *np.array(requests).T


def weights_of(bundle):
    return 1 / chances_at(bundle["units"]["level"])


@pytest.mark.parametrize("shares", [(), (0.5,), (0.7, 0.7, 0.7, 0.7)])
def test_the_weights_give_the_counts_and_the_total(shares):
    bundle, _, durations_ns = busy()
    for share in shares:
        cells = bundle.cells().sum()
        bundle = thin(bundle, share)
        assert 0.85 * share < bundle.cells().sum() / cells <= share
    weights, kept_ns = weights_of(bundle), bundle.roots()["duration_ns"]
    assert len(bundle) < len(durations_ns) / 3
    assert weights.sum() == pytest.approx(len(durations_ns), rel=0.08)
    assert weights @ kept_ns == pytest.approx(durations_ns.sum(), rel=0.08)
    assert weights @ (kept_ns > 4 * MS) == pytest.approx(np.sum(durations_ns > 4 * MS), rel=0.25)


def test_each_minutes_slowest_call_outlasts_the_sample():
    bundle, starts_ns, durations_ns = busy()
    bundle = thin(bundle, 0.03)
    minutes = (starts_ns + WALL_NS) // MINUTE
    kept_minutes, kept_ns = bundle.wall_spans_ns()[0] // MINUTE, bundle.roots()["duration_ns"]
    for minute in np.unique(minutes):
        assert kept_ns[kept_minutes == minute].max() == durations_ns[minutes == minute].max()


def test_the_slowest_call_of_all_is_the_last_to_go():
    bundle, _, durations_ns = busy()
    bundle = thin(bundle, 5 / len(bundle))
    assert len(bundle) <= 5
    assert bundle.roots()["duration_ns"].max() == durations_ns.max()


def test_a_rare_route_is_kept_more_often():
    calls = listed(with_old_calls(KeepingService([thin(busy()[0], 0.25)]).source(), None))
    share = sum(call["tag.route"] == "/rare" for call in calls) / len(calls)
    assert share > 5 * RARE / EACH_MINUTE


def test_a_segment_gives_back_what_it_was_given_in_few_bytes():
    bundle = busy()[0].select()
    data, _ = encode_segment(bundle)
    again = read_segment(MemoryFile(data))
    assert again.blobs == bundle.blobs
    np.testing.assert_equal(again.tables, bundle.tables)
    assert len(data) < 25 * len(bundle)


class Store(dict):
    def open(self, name):
        return MemoryFile(self[name])

    def write(self, data):
        self[name := f"segment-{len(self)}"] = data
        return name


def of_hour(hour, share=0.1):
    """Some of the same requests, by a process of its own, so many hours later."""
    bundle = thin(busy()[0], share)
    noise = np.random.default_rng(hour).integers(2**60, size=len(bundle))  # which cannot compress
    bundle = bundle.with_table("calls", stall_ns=noise)
    names = np.array([len(bundle.blobs)])
    bundle.blobs.append(b"%d.pzr" % hour)
    shifts_ns = bundle["processes"]["shift_ns"] + hour * HOUR
    return bundle.with_table("processes", name=names, shift_ns=shifts_ns)


def add_hours(hours, budget, keep_ns=None):
    store, segments = Store(), []
    for hour in range(hours):
        limits = {"budget": budget, "now_ns": WALL_NS + (hour + 1) * HOUR, "keep_ns": keep_ns}
        segments = update_kept(segments, [encode_segment(of_hour(hour))[0]], store, **limits)
        while sum(each.size for each in segments) > budget:
            segments = update_kept(segments, [], store, **limits)
    assert [describe_segment(each.name, store.open(each.name)) for each in segments] == segments
    return segments, merge([read_segment(store.open(each.name)) for each in segments])


def test_a_long_history_stays_within_its_budget_and_has_something_of_every_hour():
    segments, bundle = add_hours(40, budget=90_000)
    assert 60_000 < sum(each.size for each in segments) <= 90_000
    assert len(segments) <= 40
    hours = (bundle.wall_spans_ns()[0] - WALL_NS) // HOUR
    counts = np.bincount(hours)
    assert 10 < counts.min() <= counts[:10].mean() < counts[-10:].mean()
    assert weights_of(bundle).sum() == pytest.approx(40 * MINUTES * EACH_MINUTE, rel=0.3)


def test_calls_past_their_age_are_removed():
    _, bundle = add_hours(8, budget=10**7, keep_ns=3 * HOUR - 3 * MINUTE)
    assert set((bundle.wall_spans_ns()[0] - WALL_NS) // HOUR) == {5, 6, 7}


def test_a_budget_of_nothing_keeps_nothing():
    added, _ = encode_segment(of_hour(0))
    assert update_kept([], [added], Store(), budget=0, now_ns=WALL_NS, keep_ns=None) == []


def test_a_reader_holds_only_so_many_calls_and_processes(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_CELLS", 20_000)
    monkeypatch.setattr(gathering, "MOST_PROCESSES", 8)
    bundle, is_thinned, _ = gathering.gather(KeepingService(map(of_hour, range(20))), None, ())
    assert is_thinned
    assert 0 < bundle.cells().sum() <= 20_000
    assert len(bundle["processes"]["name"]) <= 8


def test_a_reader_thins_neither_a_short_span_nor_the_call_that_is_asked_for(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_CELLS", 50_000)
    service = KeepingService([busy()[0]])
    span = Span(WALL_NS + MINUTE, WALL_NS + MINUTE + SECOND)
    few = listed(with_old_calls(service.source(), span))
    starts_ns = busy()[0].roots()["start_ns"]
    assert len(few) >= np.sum(abs(starts_ns - MINUTE) < 9 * SECOND)

    def ids(*texts):
        return {call["tag.id"] for call in listed(with_old_calls(service.source(), None, texts))}

    wanted = min({call["tag.id"] for call in few} - ids())
    assert wanted in ids(wanted)


def test_a_damaged_segment_costs_only_itself_and_is_reported():
    service = KeepingService([of_hour(0), of_hour(1)])
    service.kept[0] = service.kept[0][:-20]
    bundle, _, (warning,) = gathering.gather(service, None, ())
    assert len(bundle) == len(of_hour(1))
    assert "1 damaged segment" in warning


def test_a_very_long_call_keeps_fewer_samples_that_stand_for_the_same_time():
    process = Process(block_words=8000)
    thread, samples = process.writer(), Samples(process)
    thread.call("request", MS, 9001 * MS)
    for tick in range(1, 9001):
        samples.add(thread._thread, tick * MS + 5000, [f"app.py:{1 + (tick > 3000)} work"])
    old = with_old_calls(KeepingService([bundle_of(samples.source())]).source(), None)
    rows = Rows(old, None, ignore_progress)
    found = samples_of_calls(read_stacks(old)[0], old, rows, np.arange(1))
    assert len(found.span) <= 2000
    assert np.bincount(found.state, found.weight_ns) == pytest.approx([3e9, 6e9], rel=0.01)
