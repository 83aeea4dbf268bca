"""Old calls get the causes that they had when they were recent, or none."""

import random
from datetime import UTC, datetime

import pytest
from explaining import OFF_CPU, SWITCHES
from handmade_history import MINUTE, MS, Process, fold_at, service
from handmade_service import WALL_NS
from handmade_stacks import Samples
from keeping_calls import KeepingService, keep_at, samples_beside

from perfzone.analysis.choice import Choice
from perfzone.compacting import kept_units
from perfzone.queries.overview import read_overview
from perfzone.queries.reports import read_profile
from perfzone.queries.show import read_close_up
from perfzone.recording.kept.bundles import merge
from perfzone.recording.kept.thinning import thin

MINUTES, EACH_MINUTE = 8, 1200
STOCK = "SELECT stock"


def shop(is_slow, seed=0):
    """A process whose requests wait for the stock if `is_slow(rng, minute, customer)`.

    Its rare route and its version have no part in that, though the sample favours them both.
    """
    rng, process = random.Random(seed), Process(block_words=8000)
    thread = process.writer()
    samples = Samples(process)
    for number in range(MINUTES * EACH_MINUTE):
        now_ns, minute = 1 + number * MINUTE // EACH_MINUTE, number // EACH_MINUTE
        customer = f"c{rng.randrange(20)}"
        thread.begin("request", now_ns)
        thread.tag("route", "/rare" if rng.random() < 0.04 else "/common")
        thread.tag("customer", customer)
        thread.tag("version", "new" if minute >= MINUTES - 1 else "old")
        thread.tag("id", f"r{number}")
        wait_ns = int(rng.uniform(0.9, 1.1) * MS * (25 if is_slow(rng, minute, customer) else 1))
        thread.begin("query", now_ns)
        thread.tag("statement", STOCK)
        thread.count(OFF_CPU, wait_ns)
        thread.count(SWITCHES, 1)
        samples.fill(101, now_ns, now_ns + wait_ns, ["shop.py:27 check_stock"], "socket", "db:5432")
        thread.end(now_ns := now_ns + wait_ns)
        work_ns = int(rng.uniform(1.9, 2.1) * MS)
        thread.call("render", now_ns, now_ns + work_ns)
        samples.fill(101, now_ns, now_ns + work_ns, ["shop.py:50 render"])
        thread.end(now_ns + work_ns)
    return process, samples


def aged(process, samples, share, is_over=True):
    """The recording once it has been folded, but for its last minute unless it is over."""
    source = samples.source("recent")
    contents = process.contents("blocks/process.pzr")
    ordinals = max(block.ordinal for block in contents.blocks)
    stops = [ordinals // 3, ordinals * (MINUTES - 1) // MINUTES, *[None] * is_over]
    joined = samples_beside(source, source.files()[0])
    bundles, *rest = keep_at(contents, stops, samples=joined)
    return KeepingService([thin(merge(bundles), share)], *rest)


def findings(recording, **options):
    found = recording.explain("request", **options).as_dict()
    causes = {(each["kind"], each["detail"] or each["name"]) for each in found["causes"]}
    return found, causes, [(each["line"], each["on"]) for each in found["lines"]]


def at(minute):
    return datetime.fromtimestamp((WALL_NS + minute * MINUTE) // 10**9, UTC)


def in_incident(rng, minute, customer):
    return minute == 2 and customer == "c7"


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("incident"))
        return aged(*shop(in_incident), share=0.3)


def test_an_old_incident_has_its_child_its_tag_and_its_line(incident):
    found, causes, lines = findings(incident.load(), since=at(2), until=at(3))
    assert causes == {("child", STOCK), ("tag", "c7")}
    assert lines == [(27, "db:5432")]
    assert found["sampled_calls"] < EACH_MINUTE / 3
    assert not found["has_exact_totals"]
    assert found["calls"] == pytest.approx(EACH_MINUTE, rel=0.2)
    assert any("weighted sample" in note for note in found["notes"])


def test_the_page_explains_old_calls_too(incident):
    source = incident.source()
    shown = read_profile(source, False, Choice(), None, None, is_for_page=True)
    study = next(
        each for each in read_overview(source, shown).studies if each.node.name == "request"
    )
    assert list(study.explained.notes) == findings(incident.load())[0]["notes"]
    assert any("estimates, from a sample" in note for note in study.explained.notes)


def test_a_quiet_time_has_no_cause(incident):
    found, causes, lines = findings(incident.load(), since=at(4), until=at(8))
    assert found["verdict"][0] == "No requests are much slower than the rest."
    assert not causes
    assert not lines


def test_the_whole_history_leads_to_the_incident(incident):
    found, *_ = findings(incident.load())
    (spell,) = (each for each in found["patterns"] if each["kind"] == "burst")
    assert [datetime.fromisoformat(spell[key]) for key in ("since", "until")] == [at(2), at(3)]
    assert spell["value"] == EACH_MINUTE
    assert found["verdict"][2] == spell["evidence"]
    assert f"since={spell['since']!r}, until={spell['until']!r}" in found["next_command"]


@pytest.mark.parametrize("is_over", [False, True])
def test_what_the_sample_favours_is_no_cause(is_over):
    aged_service = aged(*shop(lambda rng, *_: rng.random() < 0.02), share=0.1, is_over=is_over)
    found, causes, _ = findings(aged_service.load())
    assert causes == {("child", STOCK)}
    assert not found["patterns"]


def test_slow_calls_whose_insides_are_gone_get_no_breakdown(monkeypatch):
    monkeypatch.setattr(kept_units, "_MOST_MEMBERS_OF_A_REQUEST", 3)
    process = Process(block_words=8000)
    thread = process.writer()
    for number in range(400):
        now_ns = 1 + number * 200 * MS
        thread.begin("request", now_ns)
        for _ in range(50 if number % 80 == 7 else 1):
            thread.call("query", now_ns, now_ns := now_ns + MS)
        thread.call("render", now_ns, now_ns := now_ns + MS * (4 if number % 80 == 9 else 1))
        thread.end(now_ns)
    aged_service = KeepingService(*keep_at(process.contents("rec/process.pzr"), [None]))
    found, causes, _ = findings(aged_service.load())
    assert found["tail"]["extra_ns"] > 20 * MS
    assert not causes

    close_up = read_close_up(aged_service.source(), None, Choice())
    assert any("much of what ran inside it" in note for note in close_up.notes)


def test_show_has_an_old_calls_family_and_line(incident):
    close_up = read_close_up(incident.source(), None, Choice())
    assert close_up.call.tags["customer"] == "c7"
    assert "check_stock" in repr(close_up.steps)
    assert any("what else ran meanwhile is not known" in note for note in close_up.notes)
    again = read_close_up(incident.source(), None, Choice.of({"id": close_up.call.tags["id"]}))
    assert again.call == close_up.call


def test_a_table_of_old_calls_has_their_weights_and_a_warning(incident):
    with pytest.warns(RuntimeWarning, match="only the slowest and a sample"):
        table = incident.load().calls("request", since=at(4), until=at(8))
    assert len(table) < EACH_MINUTE
    assert sum(table["sample_weight"].to_pylist()) == pytest.approx(4 * EACH_MINUTE, rel=0.2)


def test_a_history_that_has_kept_no_call_says_so():
    periods, _ = fold_at(service(0, count=30).contents("rec/process.pzr"), [None])
    found, causes, _ = findings(KeepingService([], periods).load())
    assert (found["calls"], causes) == (0, set())
    assert any("only their totals" in note for note in found["notes"])
