"""compare --by, on handmade recordings of a service before and after a deploy."""

import json
import statistics
from pathlib import Path

import handmade
import numpy as np
import pytest
from handmade_service import MS, WALL_NS, Call, record, requests
from handmade_stacks import Samples
from helpers import error_line, perfzone
from simulated_deploys import PRODUCT, more_queries, simulate, slower

from perfzone._base.service_names import TASK_CALL
from perfzone.analysis.choice import Choice
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.gate import Gate
from perfzone.analysis.stats.clustered import quantile_interval, student_t
from perfzone.queries import tagged_groups
from perfzone.queries.compare_by import compare_by

HOUR_NS = 3600 * 10**9


def deploy(old, new):
    record(old, "old")
    record(new, "new", WALL_NS + HOUR_NS)


def compare(*options, by="route", status=0):
    return perfzone("compare", "old", "new", "--by", by, *options, status=status)


def groups(*options, **keywords):
    found = json.loads(compare("--format", "json", *options, **keywords).stdout)
    return {group["value"]: group for group in found["groups"]}


def words(*options, **keywords):
    return " ".join(compare(*options, **keywords).stdout.split())


def changed(found, metric="p50"):
    return [value for value, group in found.items() if group["changes"][metric]["significant"]]


# ---- The intervals ----


@pytest.mark.parametrize(
    ("confidence", "degrees", "tabled"), [(0.95, 9, 2.262), (0.999, 9, 4.781), (0.99, 6, 3.707)]
)
def test_students_t(confidence, degrees, tabled):
    assert student_t(confidence, degrees) == pytest.approx(tabled, rel=0.02)


@pytest.mark.parametrize("share", [0.5, 0.99])
def test_an_interval_covers_the_truth_although_calls_come_in_slow_stretches(share):
    rng, truth = np.random.default_rng(0), statistics.NormalDist(0, 2**0.5).inv_cdf(share)
    blocks = np.arange(4000) // 400
    covered = 0
    for _ in range(200):
        values = rng.normal(size=4000) + rng.normal(size=200).repeat(20)
        _, low, high = quantile_interval(values, share, [blocks], 0.95)
        covered += low <= truth <= high
    assert 180 <= covered < 200


def test_the_same_code_has_no_change():
    deploy(simulate(1), simulate(2))
    assert words().startswith("No change of p50 was found in any route. The intervals leave room")
    assert words("--fail-above", "25%").startswith("Passed")


def test_one_slower_route_is_found_and_gated():
    old, new = simulate(1), simulate(2, change=slower(1.3))
    deploy(old, new)
    found = groups()
    assert changed(found) == ["/2"]
    p50 = found["/2"]["changes"]["p50"]
    assert 0.1 < p50["low"] < 0.3 < p50["high"] < 0.6
    assert p50["base"] == pytest.approx(5 * MS, rel=0.05)
    assert found["/2"]["head_calls"] == sum(call.tags["route"] == "/2" for call in new)

    assert words("--fail-above", "10%", status=1).startswith(
        "Regression: p50 rose by more than 10%"
    )
    compare("--fail-above", "30%", status=3)
    compare("--fail-above", "25%", "--gate", "/[01]", "--gate", "route=/3")
    compare("--fail-above", "10%", "--gate", "request", status=1)


def test_a_tail_that_grew_is_in_the_p99_alone():
    deploy(simulate(1, 6000), simulate(2, 6000, change=more_queries(300, share=0.05)))
    found = groups("--metric", "p99", "--fail-above", "10%", status=1)
    assert (changed(found), changed(found, "p99")) == ([], ["/2"])
    (behind,) = found["/2"]["behind"]
    assert (behind["metric"], behind["parts"][0]["head_calls"]) == ("p99", 301)


def test_each_of_several_recordings_is_one_sample():
    for side in ("old", "new"):
        Path(side).mkdir()
        for run in range(4):
            change = slower(1.5 if side == "new" else 1)
            record(simulate(f"{side}{run}", 600, 0.03, change), f"{side}/{run}")
    found = json.loads(
        perfzone("compare", "old/*", "new/*", "--by", "route", "--format", "json").stdout
    )
    assert (found["is_by_runs"], found["base_runs"]) == (True, 4)
    assert changed({group["value"]: group for group in found["groups"]}) == ["/2"]


# ---- What one recording a side cannot tell ----


def test_too_few_calls():
    deploy(requests(1, 300), requests(2, 300))
    assert "too few calls for a p99, which needs 500 a side" in words()
    assert groups()["/a"]["changes"]["p99"]["low"] is None
    compare("--metric", "p99", "--fail-above", "500%", status=3)
    assert "needs 4 runs a side" in words("--metric", "time", status=3)


def test_every_route_moving_alike_is_not_put_down_to_the_deploy():
    deploy(simulate(1), simulate(2, change=slower(1.4, None)))
    assert changed(groups()) == []
    said = words("--fail-above", "10%", status=3)
    assert "Nearly every route moved alike" in said
    assert "A change with ? may be luck" in said
    assert "one recording a side cannot tell" in words()


def test_more_queries_in_every_route_are_no_matter_of_luck():
    deploy(simulate(1), simulate(2, change=more_queries(10, None)))
    assert len(changed(groups("--fail-above", "10%", status=1))) == 6


def test_drift_as_large_as_the_change():
    old, new = requests(1, 900), requests(2, 900)
    for index, call in enumerate(new):
        call.ms *= 1 + 0.6 * index / 900 * (call.tags["route"] == "/a")
    deploy(old, new)
    assert "within the head its p50 drifts by" in groups()["/a"]["changes"]["p50"]["reason"]
    assert words().startswith("Inconclusive: one recording a side cannot tell whether /a changed.")


# ---- What is behind a change ----


def test_an_n_plus_one_is_named_by_its_statement_and_count():
    deploy(simulate(1), simulate(2, change=more_queries(40)))
    assert f'more in query "{PRODUCT}": 41 calls, against 1' in words()
    (part,) = groups()["/2"]["behind"][0]["parts"]
    assert part["head_ns"] - part["base_ns"] == pytest.approx(20 * MS, rel=0.05)
    assert changed(groups("--metric", "mean", "--fail-above", "100%", status=1), "mean") == ["/2"]
    compare("--metric", "page-faults", "--fail-above", "1%")


def test_more_queries_are_named_although_a_faster_machine_hides_their_time():
    old, new = requests(1), requests(2)
    for calls, count in (old, 1), (new, 20):
        for call in calls:
            call.inside = [("query", {"statement": PRODUCT}, 1 / count)] * count
    deploy(old, new)
    said = words()
    assert "More queries or other calls are made in" in said
    assert f'/a: 20 calls of query "{PRODUCT}", against 1' in said


def test_an_n_plus_one_in_some_calls_is_not_put_down_to_the_rest():
    deploy(simulate(1), simulate(2, change=more_queries(40, share=0.45)))
    parts = groups()["/2"]["behind"][0]["parts"]
    assert [part["detail"] for part in parts] == [PRODUCT]


def test_a_reworded_statement_is_not_blamed():
    old, new = requests(1, routes="a"), requests(2, routes="a")
    for calls, statement, extra_ms in (old, "SELECT a", 0), (new, "SELECT a, b", 2):
        for call in calls:
            call.inside = [("query", {"statement": statement}, 3)]
            call.ms += extra_ms
    deploy(old, new)
    group = groups()["/a"]
    assert [part["kind"] for part in group["behind"][0]["parts"]] == ["own"]
    assert group["recounted"] == []


def test_an_upstream_that_a_spawned_task_waits_for():
    for side, upstream_ms in ("old", 2), ("new", 9):
        file = handmade.File()
        thread, pool = file.thread(), file.thread()
        for start in range(0, 40 * 20 * MS, 20 * MS):
            end = start + upstream_ms * MS
            spawner = thread.begin("request", start)
            thread.tag("route", "/a")
            suspended = thread.suspend(handmade.AWAITS, start + 1000)
            pool.task(file.task(spawner=spawner))
            pool.begin(TASK_CALL, start + 2000)
            pool.begin("http", start + 3000)
            pool.tag("upstream", "tax:80")
            pool.end(end)
            pool.end(end + 1000)
            thread.resume(suspended, end + 2000)
            thread.end(end + 3000)
        file.write(f"{side}/process.pzr")
    assert 'spends 7.00ms more in http "tax:80"' in words()


def sampled(side, steps):
    """Each request goes through the steps, which are a stack and its milliseconds."""
    file = handmade.File()
    thread, samples = file.thread(), Samples(file)
    now = 0
    for _ in range(60):
        thread.begin("request", now)
        thread.tag("route", "/a")
        for stack, ms in steps:
            samples.fill(thread, now, now + ms * MS, stack)
            now += ms * MS
        thread.end(now)
    samples.write(side)


def lines_behind():
    (behind,) = groups()["/a"]["behind"]
    return [(line["file"], line["line"]) for line in behind["lines"]]


def test_lines_are_matched_although_they_moved_and_the_source_is_gone():
    old, new = "/srv/1/app/views.py", "/srv/2/app/views.py"
    sampled(
        "old",
        [
            ([f"{old}:10 view"], 6),
            ([f"{old}:11 view", f"{old}:30 render"], 8),
            ([f"{old}:12 view"], 9),
        ],
    )
    sampled(
        "new",
        [
            ([f"{new}:15 view"], 6),
            ([f"{new}:16 view", f"{new}:50 audit"], 20),
            ([f"{new}:17 view", f"{new}:40 draw"], 8),
            ([f"{new}:18 view"], 9),
        ],
    )
    assert lines_behind() == [(new, 50)]


def test_lines_are_matched_by_their_text():
    for release, text in ("1", "a()\nb()\n"), ("2", "a()\nadded()\nb()\n"):
        Path(release).mkdir()
        Path(release, "views.py").write_text(text)
    old, new = (Path(release, "views.py").absolute() for release in "12")
    sampled("old", [([f"{old}:1 view"], 4), ([f"{old}:2 view"], 9)])
    sampled("new", [([f"{new}:1 view"], 4), ([f"{new}:2 view"], 9), ([f"{new}:3 view"], 9)])
    assert lines_behind() == [(str(new), 2)]


# ---- Which calls, and how they are shown ----


def test_new_and_vanished_routes_and_errors():
    old, new = requests(1, routes="abc"), requests(2, routes="abd")
    for call in [call for call in new if call.tags["route"] == "/a"][::4]:
        call.tags["status"] = 500
    deploy(old, new)
    said = words()
    assert "More calls fail in /a." in said
    assert "errors went from 0.0% to 25." in said
    assert "/d: new, with" in said
    found = groups("--fail-above", "50%", status=3)
    outcomes = {value: group["outcome"] for value, group in found.items()}
    assert outcomes == {"/a": "unknown", "/b": "pass", "/c": "unknown", "/d": None}
    assert "was it renamed to /d?" in found["/c"]["reason"]
    assert list(groups("--where", "route=/d", status=3)) == ["/d"]


def test_times_are_found_in_each_recording():
    deploy(requests(1, routes="a"), requests(2, routes="a"))

    def calls(*options):
        group = groups(*options)["/a"]
        return group["base_calls"], group["head_calls"]

    assert calls("--since", "2s") == (100, 100)
    assert calls("--since", "2027-01-15T08:00:10Z", "--until", "2027-01-15T09:00:01Z") == (100, 50)
    assert calls("--since", "2027-01-15T09:00:10Z") == (600, 100)
    assert "not in old, so all of that is taken" in words("--since", "2027-01-15T09:00:10Z")
    assert "is after the recording" in compare("--since", "2028-01-01", status=2).stderr


def test_another_tag_takes_the_outermost_zones_that_set_it():
    def jobs(ms):
        inside = [("load", {"kind": "inner"}, 1)]
        return [Call(0, 10 + 20 * at, ms, {"kind": "big"}, inside, "job") for at in range(50)]

    deploy(jobs(4), jobs(9))
    found = groups(by="kind")
    assert list(found) == ["big"]
    assert found["big"]["zone"] == "job"
    assert found["big"]["changes"]["p50"]["change"] == pytest.approx(1)


def test_names_stay_text_in_markdown():
    old, new = requests(1, routes="a"), requests(2, routes="a")
    for call in old + new:
        call.tags["route"] = "/<b>|\x1b"
    for call in new:
        call.inside = [("query", {"statement": "SELECT * <i>"}, 9)]
    deploy(old, new)
    compare("-o", "result.md")
    text = Path("result.md").read_text()
    assert text.startswith("**Slower: <code>/&#60;b&#62;&#124;")
    assert '  - the average call spends 9.00ms more in `query` "SELECT &#42; &#60;i&#62;"' in text
    assert "\x1b" not in text + words()


def test_without_by_it_points_there_and_chooses_calls():
    deploy(requests(1), requests(2))
    assert "Add --by route" in perfzone("compare", "old", "new", status=3).stdout
    chosen = perfzone("compare", "old", "new", "--since", "2s", "--format", "json", status=3)
    assert json.loads(chosen.stdout)["zones"][0]["changes"]["calls"]["base"] == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("old new --by rout", "no call in old has the tag 'rout'; did you mean"),
        ("old new --by route --gate /z", "no call has route=/z for --gate"),
        ("old new --by route --where route=/z", "no call has route=/z"),
        ("old new --by route --where status>600", "no finished call is chosen"),
        ("old new --by route --metric p90", "no run has the metric 'p90'"),
        ("--base true --head true --by route", "are for recordings"),
    ],
)
def test_bad_usage(options, message):
    deploy(requests(1, 30), requests(2, 30))
    assert message in error_line(perfzone("compare", *options.split(), status=2))


def test_of_very_many_calls_the_counts_are_exact_and_the_change_is_found_in_a_sample(monkeypatch):
    deploy(simulate(1), simulate(2, change=slower(1.3)))

    def compared():
        return compare_by(
            Pair([Path("old")], [Path("new")]), "route", Choice(), Gate(metric="mean")
        )

    whole = compared()
    monkeypatch.setattr(tagged_groups, "MOST_CALLS", 200)
    monkeypatch.setattr(tagged_groups, "_SMALLEST_SAMPLE", 200)
    sampled = compared()
    assert not whole.notes
    assert "the percentiles and the intervals are estimates, from 100 calls" in sampled.notes[0]
    assert sampled.calls_a_second == whole.calls_a_second
    for value, exact in zip(sampled.values, whole.values, strict=True):
        assert (value.value, value.calls, value.errors) == (exact.value, exact.calls, exact.errors)
        assert value.changes["mean"].change == pytest.approx(exact.changes["mean"].change)
        assert value.changes["p50"].significant == (value.value == "/2")
