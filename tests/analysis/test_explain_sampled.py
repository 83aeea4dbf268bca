"""`explain`, the page and `show` on recordings that are too large to be read whole.

The limits are forced low, so that some thousands of handmade calls are that large.
"""

import random

import handmade
import handmade_history
import numpy as np
import pytest
from explaining import FAULTS, PREEMPTED, US, Step, is_slow, kinds_and_names
from handmade import TASK_CALL

import perfzone as pz
from perfzone.analysis.choice import EVERY_CALL
from perfzone.analysis.show import others
from perfzone.analysis.stats import weighted
from perfzone.queries import insides, show, zone_calls
from perfzone.queries.overview import read_overview
from perfzone.recording.census import Plan, take_census
from perfzone.recording.directory import ignore_progress
from perfzone.recording.names import ZoneKey
from perfzone.recording.picked import PickedRows
from perfzone.recording.sampling import draws
from perfzone.recording.summary import read_summary
from perfzone.render.html.page import page

CALLS = 12_000
SAMPLE = 800
BLOCK_WORDS = 8000


def write(body, calls=CALLS, pid=42, threads=1, seed=1):
    """`body(step, index, rng)` fills in each call of `step`, which also works for about 100 µs."""
    process = handmade_history.Process(BLOCK_WORDS, pid=pid)
    writers = [process.writer() for _ in range(threads)]
    rng, now = random.Random(seed), 0
    for index in range(calls):
        thread = writers[index % threads]
        thread.begin("step", now)
        step = Step(thread, now)
        step.work(rng.uniform(95, 105))
        body(step, index, rng)
        thread.end(step.now)
        now = step.now + US
    process.write(f"rec/{pid}.pzr")
    return pz.load("rec")


@pytest.fixture
def both(monkeypatch):
    """Explains a zone from all of its calls, and then from a sample."""

    def explain_both(recording, zone="step", **options):
        whole = recording.explain(zone, **options).as_dict()
        with monkeypatch.context() as patched:
            force_sampling(patched)
            return whole, recording.explain(zone, **options).as_dict()

    return explain_both


def force_sampling(monkeypatch):
    monkeypatch.setattr(zone_calls, "MOST_ROWS", 4 * SAMPLE)
    monkeypatch.setattr(zone_calls, "SAMPLED_CALLS", SAMPLE)


def patterns(findings):
    return {pattern["kind"]: pattern for pattern in findings["patterns"]}


def heavy_tail(step, index, rng):
    size = round(rng.lognormvariate(3, 1)) + 1
    step.thread.tag("size", size)
    step.thread.tag("route", "/rare" if index % 300 == 7 else "/a" if index % 3 else "/b")
    step.thread.count(FAULTS, index % 4)
    step.work(size * rng.uniform(1.9, 2.1))


# ---- What stays exact ----


def test_the_totals_and_the_slowest_calls_are_exact_and_the_rest_is_marked(both, monkeypatch):
    recording = write(heavy_tail)
    whole, sampled = both(recording)
    assert whole["sampled_calls"] is None
    assert all(series["is_exact"] for series in whole["series"])
    assert sampled["has_exact_totals"]
    assert SAMPLE <= sampled["sampled_calls"] < 2 * SAMPLE
    assert sampled["calls"] == CALLS
    assert sampled["slowest"] == whole["slowest"]
    assert sampled["tail"] == pytest.approx(whole["tail"], rel=0.008)
    for key in ("p50_ns", "p99_ns"):
        assert sampled[key] == pytest.approx(whole[key], rel=0.008)

    durations = recording.calls("step")["duration_ns"].to_numpy()
    edges = [each["from_ns"] for each in sampled["histogram"]] + [durations.max()]
    assert edges[0] == durations.min()
    counts, _ = np.histogram(durations, edges)
    assert [each["calls"] for each in sampled["histogram"]] == counts.tolist()

    for true, found in zip(whole["series"], sampled["series"], strict=True):
        assert found["is_exact"] == (found["name"] != "tag.size")
        assert found["mean"] == pytest.approx(true["mean"], rel=1e-9 if found["is_exact"] else 0.1)
    for true, found in zip(whole["correlations"], sampled["correlations"], strict=True):
        assert found["calls"] == CALLS
        assert found["pearson"] == pytest.approx(true["pearson"], abs=0.1)

    force_sampling(monkeypatch)
    text = " ".join(str(recording.explain("step", statistics=True)).split())
    assert f"a sample of {sampled['sampled_calls']:,} was read closely" in text
    assert "tag.size: mean: ~" in text


def test_a_census_is_unbiased_over_many_processes():
    for pid in range(1, 31):
        recording = write(heavy_tail, calls=20 * pid, pid=pid, seed=pid)
    source = recording._source
    processes = [process for process, _ in read_summary(source, False).processes]
    plan = Plan([ZoneKey("step", False, False)], calls=500, slowest=10, first_calls=2)
    (census,) = take_census(source, processes, plan, ignore_progress)
    totals, picks = census.chosen
    durations = recording.calls("step")["duration_ns"].to_numpy()
    assert (totals.calls, totals.total_ns) == (len(durations), durations.sum())
    assert len(picks) < 750
    assert np.count_nonzero(picks["is_first"]) == 2 * len(processes)
    assert np.sort(picks["size"])[-10:].tolist() == np.sort(durations)[-10:].tolist()
    assert (1 / picks["chance"]).sum() == pytest.approx(totals.calls, rel=0.06)
    assert (picks["size"] / picks["chance"]).sum() == pytest.approx(totals.total_ns, rel=0.06)

    of_one = picks[picks["file"] == 0]
    rows = PickedRows(source, processes, {processes[0].file: of_one["id"]})
    starts_ns = rows.column("start_ns", rows.positions_of(processes[0].file, of_one["id"]))
    assert draws(of_one["id"], starts_ns).tolist() == of_one["draw"].tolist()


def test_few_chosen_calls_are_explained_whole(both):
    whole, sampled = both(write(heavy_tail), where="route=/rare")
    assert sampled == whole
    assert "Left out: 11,960 calls without route=/rare." in sampled["notes"]


def test_calls_that_are_left_out_are_counted_exactly(both):
    def body(step, index, rng):
        step.thread.tag("items", index % 5)
        step.thread.tag("kind", "odd" if index % 2 else "even")
        if index % 7 == 0:
            step.call("step", us=rng.uniform(1, 30))

    whole, sampled = both(write(body), where="kind=odd", per="items")
    assert len(whole["notes"]) == 3
    assert sampled["notes"][:3] == whole["notes"]
    assert sampled["calls"] == whole["calls"]
    assert sampled["per"] == pytest.approx(whole["per"])


def test_each_group_has_exact_totals_and_a_rare_one_is_read_whole(both):
    whole, sampled = both(write(heavy_tail), by="route")
    assert [each["value"] for each in sampled["groups"]] == ["/a", "/b", "/rare"]
    for true, found in zip(whole["groups"], sampled["groups"], strict=True):
        assert found["calls"] == true["calls"]
        assert found["p99_ns"] == pytest.approx(true["p99_ns"], rel=0.008)
        assert kinds_and_names(found) == kinds_and_names(true)
    assert sampled["groups"][-1]["sampled_calls"] is None


def test_ranges_of_a_number_are_groups_too(both):
    whole, sampled = both(write(heavy_tail), by="size")
    assert [(each["value"], each["calls"]) for each in sampled["groups"]] == [
        (each["value"], each["calls"]) for each in whole["groups"]
    ]


def test_the_calls_that_are_slow_for_their_size_are_the_true_ones(both):
    def body(step, index, rng):
        size = rng.choice([100, 1000, 10_000])
        step.thread.tag("size", size)
        step.work(size / 10)
        if index % 900 == 5:
            step.call("retry", us=size * rng.uniform(5, 6))

    whole, sampled = both(write(body), per="size")
    assert sampled["slowest"] == whole["slowest"]
    assert sampled["per"] == pytest.approx(whole["per"])


def test_a_quiet_thread_has_its_own_statistics(both):
    write(heavy_tail, threads=2)
    whole, sampled = both(write(heavy_tail, calls=3, pid=43), by_thread=True)
    for true, found in zip(whole["threads"], sampled["threads"], strict=True):
        assert (found["tid"], found["calls"]) == (true["tid"], true["calls"])
        assert found["series"][0]["mean"] == pytest.approx(true["series"][0]["mean"])
    assert sampled["threads"][-1] == whole["threads"][-1]


def tagged_from_outside(how):
    """Each `step` is in a `job`, whose tags are set `how`. The jobs of one kind are slow."""
    process = handmade_history.Process(BLOCK_WORDS)
    worker, main = process.writer(), process.writer()
    rng, now = random.Random(1), 0

    def set_tags(index):
        main.tag("kind", "heavy" if is_slow(index) else "light")
        main.tag("items", 2)

    for index in range(6000):
        main.begin("job", now)
        spawner = main.begin("inner", now)
        if how != "late":
            main.end(now)
            set_tags(index)
            spawner = main.begin("inner", now)
        end = now + round(rng.uniform(95, 105) * US * (5 if is_slow(index) else 1))
        if how == "spawned":
            worker.task(process.task(spawner))
            worker.begin(TASK_CALL, now)
            worker.call("step", now, end)
            worker.end(end)
        else:
            main.call("step", now, end)
        main.end(end)
        if how == "late":
            set_tags(index)
        main.end(end)
        now = end + US
    process.write("rec/process.pzr")
    return pz.load("rec")


@pytest.mark.parametrize("how", ["early", "late", "spawned"])
def test_inherited_tags_are_found_and_counts_are_exact_or_marked(both, how):
    recording = tagged_from_outside(how)
    whole, sampled = both(recording, by="kind")
    assert kinds_and_names(sampled) == kinds_and_names(whole) == [("tag", "kind")]
    for true, found in zip(whole["groups"], sampled["groups"], strict=True):
        is_exact = found["has_exact_totals"]
        assert is_exact == (how == "early")
        assert found["calls"] == pytest.approx(true["calls"], rel=0 if is_exact else 0.15)

    whole, sampled = both(recording, per="items")
    assert sampled["has_exact_totals"] == (how == "early")
    assert sampled["per"]["ns_per_item"] == pytest.approx(whole["per"]["ns_per_item"], rel=0.03)


@pytest.mark.parametrize("where", [None, "status=101"])
def test_websockets_are_left_out_unless_they_are_chosen(both, where):
    process = handmade_history.Process(BLOCK_WORDS)
    thread, now = process.writer(), 0
    for index in range(6000):
        thread.begin("request", now)
        thread.tag("status", 101 if index % 4 == 0 else 200)
        now += (10_000 if index % 4 == 0 else 100) * US + index
        thread.end(now)
    process.write("rec/process.pzr")
    whole, sampled = both(pz.load("rec"), "request", where=where)
    assert sampled["calls"] == whole["calls"] == (1500 if where else 4500)
    assert sampled["notes"][0] == whole["notes"][0]
    assert sampled["slowest"] == whole["slowest"]


def test_a_recording_at_its_size_limit_is_sampled_from_its_newest_calls(both):
    with pz.record("rec", max_size="1M") as recording:
        for index in range(100_000):
            with pz.zone("step", odd=index % 2):
                pass
    whole, sampled = both(recording)
    assert 4 * SAMPLE < sampled["calls"] == whole["calls"] < 100_000
    assert sampled["sampled_calls"]
    assert sampled["has_exact_totals"]
    assert set(whole["notes"]) < set(sampled["notes"])


# ---- Causes ----


def with_decoys(plant):
    def body(step, index, rng):
        step.thread.tag("user", f"u{rng.randrange(8)}")
        step.thread.tag("length", rng.randrange(1000))
        step.thread.tag("phase", index // 1000)
        step.call("parse", us=rng.uniform(20, 40))
        plant(step, index, rng)

    return body


def slow_child(step, index, rng):
    if rng.random() < 0.02:
        step.call("load", "retry", us=rng.uniform(300, 900))


def sleep(step, index, rng):
    if rng.random() < 0.02:
        step.wait(rng.randrange(300, 900))


def slow_route(step, index, rng):
    is_export = rng.random() < 0.012
    step.thread.tag("route", "/export" if is_export else rng.choice(["/a", "/b"]))
    step.work(rng.uniform(400, 600) * is_export)


def preempted_route(step, index, rng):
    slow_route(step, index, rng)
    if rng.random() < 0.02:
        step.wait(rng.randrange(2000, 4000), PREEMPTED)


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (slow_child, ("child", "retry")),
        (sleep, ("blocked", "waiting")),
        (slow_route, ("tag", "route")),
    ],
)
def test_a_planted_cause_is_the_only_one(both, plant, cause):
    whole, sampled = both(write(with_decoys(plant)))
    assert kinds_and_names(sampled) == kinds_and_names(whole)
    assert [kind for kind, _ in kinds_and_names(sampled)] == [cause[0]]
    assert sampled["causes"][0]["effect"] == pytest.approx(whole["causes"][0]["effect"], abs=0.05)


def test_a_cause_behind_preemption_is_found(both):
    _, sampled = both(write(with_decoys(preempted_route)), tail="0.3%")
    assert sampled["causes"][0]["kind"] == "preempted"
    assert kinds_and_names(sampled["without_preemption"]) == [("tag", "route")]
    assert not sampled["without_preemption"]["has_exact_totals"]


@pytest.mark.parametrize("seed", range(4))
def test_no_cause_and_no_pattern_is_invented(monkeypatch, seed):
    def noise(step, index, rng):
        step.work(rng.paretovariate(1.5) * 10)

    force_sampling(monkeypatch)
    recording = write(with_decoys(noise), seed=seed)
    for tail in (None, "0.2%", "20%"):
        found = recording.explain("step", tail=tail).as_dict()
        assert (found["causes"], found["patterns"]) == ([], [])


def test_a_rare_cause_is_found_without_overstating_its_share(both):
    """An even sample would have two of these calls, and one that favours them would have many."""

    def body(step, index, rng):
        is_export = index % 400 == 9 + index // 400
        step.thread.tag("route", "/export" if is_export else "/a")
        step.work(rng.uniform(4000, 6000) * is_export)

    whole, sampled = both(write(body), tail="0.25%")
    assert kinds_and_names(sampled) == [("tag", "route")]
    assert "Only 0.25% of all calls" in whole["causes"][0]["evidence"]
    assert "Only 0.25% of all calls" in sampled["causes"][0]["evidence"]


# ---- Patterns ----


@pytest.mark.parametrize(("calls", "error"), [(1, 0), (30, 0), (1500, 0.03)])
def test_a_warm_up_is_found(both, calls, error):
    whole, sampled = both(write(lambda step, index, _: step.work(2000 * (index < calls))))
    assert patterns(whole)["warm-up"]["value"] == calls
    assert patterns(sampled)["warm-up"]["value"] == pytest.approx(calls, rel=error)


@pytest.mark.parametrize("period", [7, 64, 100])
def test_a_period_is_found_on_the_busiest_thread(both, period):
    def body(step, index, rng):
        step.work(rng.uniform(500, 600) * (index % period == 3))

    write(lambda *_: None, calls=500, pid=41)
    _, sampled = both(write(body))
    assert patterns(sampled)["period"]["value"] == period


def test_a_drift_and_two_modes_are_found(both):
    _, sampled = both(write(lambda step, index, _: step.work(index / 100)))
    assert patterns(sampled)["drift"]["value"] == pytest.approx(2.02, rel=0.05)
    _, sampled = both(write(lambda step, _, rng: step.work(400 * (rng.random() < 0.2))))
    assert patterns(sampled)["modes"]["value"] == pytest.approx(0.2, abs=0.04)


def test_a_burst_is_found_with_what_ran_meanwhile(both):
    beside = handmade.File(pid=43, start_wall_ns=handmade_history.WALL_NS)
    beside.thread().call("backup", 505_000 * US, 600_000 * US)
    beside.write("rec/43.pzr")
    whole, sampled = both(write(lambda step, index, _: step.work(1000 * (5000 <= index < 5090))))
    true, found = patterns(whole)["burst"], patterns(sampled)["burst"]
    assert found["value"] == pytest.approx(true["value"], rel=0.1)
    assert [each["name"] for each in found["meanwhile"]] == ["backup"]
    assert found["meanwhile"] == true["meanwhile"]


def test_cold_workers_are_found(both):
    for pid in range(1, 21):
        recording = write(lambda step, index, _: step.work(9000 * (index < 2)), 600, pid, seed=pid)
    whole, sampled = both(recording)
    true, found = patterns(whole)["warm-up"], patterns(sampled)["warm-up"]
    assert (found["value"], len(found["processes"])) == (2, 20)
    assert found["effect"] == pytest.approx(true["effect"], rel=0.01)


def test_an_even_sample_does_not_favour_the_light():
    weights = np.tile([1, 1, 1, 100], 5000)
    even = weighted.even_sample(weights, 10_000)
    assert np.mean(weights[even] == 1) == pytest.approx(3 / 103, rel=0.2)


# ---- The page ----


def test_the_page_has_true_counts_and_the_true_slowest_calls(monkeypatch):
    recording = write(with_decoys(slow_child))
    force_sampling(monkeypatch)
    overview = read_overview(recording._source, recording.report()._profile)
    assert {study.node.name for study in overview.studies} == {"step", "parse", "load", "retry"}
    for study in overview.studies:
        durations = recording.calls(study.node.name)["duration_ns"].to_numpy()
        assert sum(each.calls for each in study.histogram) == len(durations)
        assert sorted(study.points.durations_ns)[-50:] == np.sort(durations)[-50:].tolist()
        assert (study.explained.sampling is None) == (study.node.name in ("load", "retry"))
    assert "The other figures are estimates." in page(overview)


# ---- Large families, and show ----


def family_of(children):
    process = handmade_history.Process(BLOCK_WORDS)
    thread, now = process.writer(), 0
    for index in range(30):
        thread.begin("step", now)
        for child in range(children - index if index % 4 == 0 else 2):
            thread.begin("query", now)
            thread.tag("statement", "SELECT 1")
            now += 1000 + child
            thread.end(now)
        thread.end(now)
    process.write("rec/process.pzr")
    return pz.load("rec")


def test_a_family_too_large_to_follow_is_explained_by_its_totals(monkeypatch):
    recording = family_of(500)
    assert recording.explain("step").as_dict()["causes"][0]["detail"] == "SELECT 1"
    force_sampling(monkeypatch)
    monkeypatch.setattr(insides, "_MOST_MEMBERS_READ", 100)
    (cause,) = recording.explain("step").as_dict()["causes"]
    assert (cause["name"], cause["detail"]) == ("query", None)


def test_groups_that_are_followed_together_each_get_their_own_statement(both):
    def body(step, index, rng):
        route = "/a" if index % 2 else "/b"
        step.thread.tag("route", route)
        step.thread.begin("query", step.now)
        step.thread.tag("statement", f"SELECT {route}")
        step.work(rng.uniform(900, 1100) if is_slow(index) else 10)
        step.thread.end(step.now)

    _, sampled = both(write(body, calls=4000), by="route")
    details = {group["value"]: group["causes"][0]["detail"] for group in sampled["groups"]}
    assert details == {"/a": "SELECT /a", "/b": "SELECT /b"}


def test_show_reads_the_longest_of_a_large_family_and_counts_the_rest(monkeypatch):
    source = family_of(500)._source
    force_sampling(monkeypatch)
    monkeypatch.setattr(show, "MOST_MEMBERS", 101)
    close_up = show.read_close_up(source, "step", EVERY_CALL)
    (queries,) = (step for step in close_up.steps if step.first and step.first.zone == "query")
    assert (queries.calls, queries.longest_ns) == (100, 1499)
    assert "400 of query" in close_up.notes[0]
    assert not close_up.meanwhile.calls
    in_full = show.read_close_up(source, "step", EVERY_CALL, in_full=True)
    assert sum(step.kind == "call" for step in in_full.steps) == 501


def test_show_counts_exactly_what_it_only_samples(monkeypatch):
    beside = write(heavy_tail, threads=2)
    exact = show.read_close_up(beside._source, "step", EVERY_CALL, nth=40)
    monkeypatch.setattr(others, "MOST_ALIKE", 2000)
    sampled = show.read_close_up(beside._source, "step", EVERY_CALL, nth=40)
    assert (sampled.call, sampled.matches) == (exact.call, CALLS)
    assert (sampled.typical.calls, sampled.typical.slower_calls) == (CALLS, 39)
    assert (sampled.typical.is_estimate, exact.typical.is_estimate) == (True, False)
    assert sampled.typical.p50_ns == pytest.approx(exact.typical.p50_ns, rel=0.03)


def test_show_counts_all_that_ran_meanwhile():
    process = handmade_history.Process(BLOCK_WORDS)
    process.writer().call("wait", 0, 10**9)
    busy = process.writer()
    for index in range(5000):
        busy.call("step", index * 10_000, index * 10_000 + 1000 + index)
    process.write("rec/process.pzr")
    meanwhile = show.read_close_up(pz.load("rec")._source, "wait", EVERY_CALL).meanwhile
    assert [call.duration_ns for call in meanwhile.calls] == list(range(5994, 6000))
    assert meanwhile.more == {"step": 4994}
