"""The data of the page's charts, and how charts of awkward or sampled data are drawn."""

import numpy as np
import pytest
from browsers import card, rows_in, scrolls_sideways
from handmade import File
from helpers import MS, ROOT, perfzone
from page_packs import page_data
from plots import Chart, charts_in
from test_page import blocks

import perfzone as pz
from perfzone._base.event_units import Unit

CALLS = 400
AWKWARD_SERIES = {
    "mostly zero": lambda at: 0 if at % 10 else 10 ** (at // 10 % 7),
    "mostly one": lambda at: int(at % 5 > 0),
    "even": lambda at: at,
    "signed": lambda at: (-2) ** (at % 30),
    "close": lambda at: 10**12 + at,
    "huge": lambda at: 2**62 + at * 2**50,
    "tiny": lambda at: 1e-9 * 1.05**at,
    "constant": lambda at: 7,
    "route": lambda at: f"/api/v2/customers/<id>/orders/<id>/items/{'x' * 80}/{at % 30}",
}


def write_tagged(series, calls=CALLS, duration_of=lambda at: MS + at, period_ns=10 * MS):
    file = File()
    calls_in_a_block = 1000 // (len(series) + 1)  # A handmade thread has only one.
    for at in range(calls):
        if at % calls_in_a_block == 0:
            thread = file.thread()
        start_ns = (at + 1) * period_ns
        thread.begin("job", start_ns)
        for key, value_of in series.items():
            thread.tag(key, value_of(at))
        thread.end(start_ns + duration_of(at))
    file.write("rec/process.pzr")


def heat_maps():
    return {heat["name"]: heat for heat in blocks(page_data("rec"), "heat")}


def test_a_tag_that_never_varies_is_not_the_first_chart():
    write_tagged({"status": lambda at: 200, "size": lambda at: at % 7})
    menu = next(each for each in blocks(page_data("rec"), "choice") if each["key"] == "against")
    assert menu["options"][0]["name"] == "tag.size"


def test_a_heat_map_counts_every_call_in_bands_that_end_at_the_percentiles():
    write_tagged({"up": lambda at: at, "down": lambda at: -at})
    up, down = (heat_maps()[name] for name in ("tag.up", "tag.down"))
    assert up["columns"] == [[0, 99], [100, 199], [200, 299], [300, 359], [360, 395], [396, 399]]
    assert up["rows"] == [[MS + low, MS + high] for low, high in up["columns"]]
    assert up["counts"] == np.diag([100, 100, 100, 60, 36, 4]).tolist()
    assert down["counts"][0] == [0, 0, 0, 60, 36, 4]


def test_a_heat_map_has_no_empty_band_and_none_across_a_wide_gap():
    write_tagged(AWKWARD_SERIES, duration_of=lambda at: at + (8 * MS if at % 25 == 0 else MS))
    found = heat_maps()
    assert "tag.constant" not in found
    assert found["tag.mostly one"]["columns"] == [[0, 0], [1, 1]]
    assert found["tag.mostly zero"]["columns"][0] == [0, 0]
    for heat in found.values():
        counts = np.array(heat["counts"])
        assert (counts.sum(), counts.sum(axis=0)[-1]) == (CALLS, CALLS // 25)
        assert counts.sum(axis=0).all()
        assert counts.sum(axis=1).all()


@pytest.mark.extras
def test_awkward_series_get_fitting_scales_and_legible_labels(screen):
    write_tagged(AWKWARD_SERIES)
    page = screen.report("rec", tab="Zone")
    against = card(page, "Duration against a counter or tag")
    chart, labels, logarithmic = Chart(screen, against), {}, set()
    for key in AWKWARD_SERIES:
        against.get_by_role("combobox").select_option(f"tag.{key}")
        labels[key], _ = chart.check_labels()
        assert len(chart.marks()) == CALLS
        assert labels[key]
        assert chart.has_ink(*chart.marks()[CALLS // 2])
        if f"tag.{key} (log scale)" in chart.axis_names():
            logarithmic.add(key)
    assert logarithmic == {"mostly zero", "signed", "tiny"}
    assert (labels["mostly zero"][0], labels["mostly zero"][-1]) == ("0", "1M")
    assert labels["mostly one"] == ["0", "1"]
    assert not scrolls_sideways(page)

    names = against.locator(".level").evaluate_all(
        "names => names.map(name => name.getBoundingClientRect().top)"
    )
    assert np.diff(names).min() > 20
    assert against.locator(".level").first.evaluate("name => name.scrollWidth <= name.clientWidth")


@pytest.mark.extras
def test_a_zoom_into_a_sample_gives_estimates_and_marks_them(desktop):
    # The first half of the calls take 1 ms, and the second 2 ms.
    calls = 20_000
    write_tagged({"n": lambda at: at}, calls, lambda at: MS * (1 + 2 * at // calls) + at % 97)
    page = desktop.report("rec", tab="Zone")
    assert [count for _, count in rows_in(card(page, "Durations"))] == ["10,000", "10,000"]

    page = desktop.open("page.html", tab="Zone", **{"from": 50_000 * MS, "to": 125_000 * MS})
    counts = [count for _, count in rows_in(card(page, "Durations"))]
    assert [count[0] for count in counts] == ["~", "~"]
    numbers = [int(count[1:].replace(",", "")) for count in counts]
    assert numbers == pytest.approx([5000, 2500], rel=0.15)
    for title in ("Durations", "Heat map"):
        assert "the figures are estimates" in card(page, title).inner_text()
    assert all(total[0] == "~" for total in page.locator(".heat tfoot td").all_inner_texts())


@pytest.mark.extras
@pytest.mark.parametrize(
    ("calls", "duration_ns", "period_ns"), [(1, MS, MS), (9, 0, 1), (50, 5, 86_400_000 * MS)]
)
def test_calls_that_are_all_alike_are_drawn(desktop, calls, duration_ns, period_ns):
    write_tagged({}, calls, lambda at: duration_ns, period_ns)
    page = desktop.report("rec", tab="Zone")
    for chart in charts_in(desktop, page.locator("main")):
        assert all(chart.check_labels())
    over_time = Chart(desktop, card(page, "Over time"))
    assert over_time.has_ink(*over_time.marks()[-1])


@pytest.mark.extras
def test_the_charts_of_a_real_program_have_its_calls(desktop):
    perfzone("run", "-o", "rec", ROOT / "examples/stdlib.py")
    page = desktop.report("rec", tab="Zone", zone="compile")
    calls = pz.load("rec").calls("compile").to_pydict()
    over_time = Chart(desktop, card(page, "Over time"))
    marks = over_time.marks()
    assert set(marks) <= set(zip(calls["at_ns"], calls["duration_ns"], strict=True))
    assert sorted(ns for _, ns in marks)[-10:] == sorted(calls["duration_ns"])[-10:]
    histogram = Chart(desktop, card(page, "Durations"))
    assert sum(count for _, count in histogram.marks()) == len(calls["at_ns"])

    # The script words a number as the commands do.
    numbers = [0, 7, 999, 1000, 1024, 12_345, 99_999, 999_499, 999_500, 25 * 10**8, 7 * 10**13]
    for unit in Unit:
        words = page.evaluate(f"numbers => numbers.map(n => figure('{unit.value}', n))", numbers)
        assert words == [unit.text(number) for number in numbers]
