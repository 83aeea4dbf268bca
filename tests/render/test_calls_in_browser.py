"""The page's view of one call, and its Frames tab, on the job of handmade_job.py."""

import handmade_job
import pytest
from awkward import AWKWARD, record_awkward_names
from browsers import address, card, go_back, rows_in, scrolls_sideways
from handmade import SHARED, File
from helpers import MS, perfzone, strict_json
from page_packs import calls_of, data_in
from plots import Chart

from perfzone._base.text import duration, printable
from perfzone.analysis.page import frames as listing
from perfzone.queries import drawn_frames, overview
from perfzone.queries.frames import parse_budget
from perfzone.render.html.page import page as page_of

pytestmark = pytest.mark.extras

WORST_FIRST = [f"Frame {index}" for index in reversed(handmade_job.SLOW_FRAMES)]

_CELLS = "rows => rows.map(row => [...row.cells].slice(0, 3).map(cell => cell.innerText))"
_BAR = """bar => {
    const [box, track] = [bar, bar.parentNode].map(each => each.getBoundingClientRect());
    return [box.left, box.right].map(x => (x - track.left) / track.width);
}"""


@pytest.fixture(scope="module")
def job_data(job):
    return data_in(job.with_suffix(".html").read_text())


def open_job(screen, job, **state):
    return screen.open(job.with_suffix(".html"), **state)


def opened(page, title):
    """Waits for the dialog that has this title."""
    dialog = page.get_by_role("dialog", name=title, exact=True)
    dialog.wait_for()
    return dialog


def wait_until_closed(page):
    page.locator("dialog[open]").wait_for(state="detached")


def facts_in(dialog):
    names, values = (dialog.locator(f".facts {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def waterfall_in(part):
    return part.locator(".waterfall tbody tr").evaluate_all(_CELLS)


def has_focus(target):
    return target.evaluate("element => element === document.activeElement")


def listed(page, sentence):
    """Waits for the list of frames to say that, and gives its rows."""
    place = card(page, "Frames over the budget")
    place.get_by_text(sentence).wait_for()
    return rows_in(place) if place.locator("table").count() else []


# ---- One call ----


def test_a_slow_call_opens_with_all_that_is_known_of_it(screen, job):
    page = open_job(screen, job, tab="Zone", zone="parse")
    slowest = card(page, "The slowest calls")
    first, *_ = rows = rows_in(slowest)
    assert [row[0] for row in rows] == [f"{33.7 - place:.1f}ms" for place in range(10)]
    assert first[2:] == ["MainThread, in rank 2 (process 102)", "tokens=31700, kind=table"]

    screen.press(slowest.get_by_role("link", name="33.7ms"))
    dialog = opened(page, "parse took 33.7ms")
    facts = facts_in(dialog)
    assert facts.pop("began").startswith(f"{first[1]} into the run, at 2001-09-0")
    assert facts.pop("inside").startswith("step, 36.8ms (open)\nwork, 36.7ms")
    assert facts == {
        "process": "102 on node",
        "rank": "2",
        "thread": "MainThread",
        "tokens": "31700",
        "kind": "table",
    }
    assert rows_in(card(page, "Counters").last)[0][:2] == ["cpu", "33.7ms"]
    own, _, slow_line, *_ = waterfall_in(card(page, "Where its time went"))
    assert own == ["parse", "0", "33.7ms"]
    assert "job.py:8 in parse (32 samples)" in slow_line[0]
    assert slow_line[0].endswith("return [resolve(token) for token in tokens]")

    meanwhile = waterfall_in(card(page, "What else ran meanwhile"))
    assert [row[0] for row in meanwhile if len(row) == 1] == [
        "MainThread, in rank 0 (process 100)",
        "loop, in rank 0 (process 100)",
        "MainThread, in rank 1 (process 101)",
    ]
    assert ["wait", "6.00ms", "30.8ms"] in meanwhile
    assert not scrolls_sideways(page)
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_the_waterfall_is_that_of_show_and_its_bars_are_in_place(screen, job, job_data):
    call = calls_of(job_data, "request")[0]
    page = open_job(screen, job, call=call["number"])
    dialog = opened(page, "request /items took 4.55ms")
    shown = strict_json(perfzone("show", job, "--slowest", "request", "--format", "json").stdout)
    part = card(page, "Where its time went")
    assert [row[1:] for row in waterfall_in(part)] == [
        [duration(step["offset_ns"]) if step["offset_ns"] else "0", duration(step["total_ns"])]
        for step in shown["steps"]
    ]
    fetch = part.get_by_role("row").filter(has=page.get_by_role("link", name="fetch", exact=True))
    assert fetch.locator("i").evaluate(_BAR) == pytest.approx(
        [0.5 / 4.549, 4.049 / 4.549], abs=0.01
    )
    assert dialog.locator(".command").inner_text() == call["command"]

    screen.press(fetch.get_by_role("link", name="3.55ms"))
    assert facts_in(opened(page, "fetch took 3.55ms"))["task"] == "fetcher"
    screen.press(page.get_by_role("dialog").get_by_role("link", name="request").first)
    wait_until_closed(page)
    assert address(page) == {"tab": "Zone", "zone": "request"}


def test_a_dot_opens_its_call_which_the_address_keeps(screen, job, job_data):
    page = open_job(screen, job, tab="Zone", zone="parse")
    chart = Chart(screen, card(page, "Over time"))
    chart.press(*sorted(chart.marks(), key=lambda mark: -mark[1])[3])
    opened(page, "parse took 30.7ms")
    assert address(page)["call"] == str(calls_of(job_data, "parse")[3]["number"])

    page.reload()
    screen.press(opened(page, "parse took 30.7ms").get_by_role("button", name="Close"))
    wait_until_closed(page)
    assert address(page) == {"tab": "Zone", "zone": "parse"}
    go_back(page)
    opened(page, "parse took 30.7ms")
    go_back(page)
    wait_until_closed(page)


def test_the_keyboard_opens_a_call_steps_to_others_and_comes_back(screen, job):
    page = open_job(screen, job, tab="Zone", zone="parse")
    link = card(page, "The slowest calls").get_by_role("link", name="33.7ms")
    link.press("Enter")
    dialog = opened(page, "parse took 33.7ms")
    assert has_focus(dialog.get_by_role("heading", level=2))
    assert dialog.get_by_role("button", name="Slower", exact=True).is_disabled()

    dialog.get_by_role("button", name="Faster", exact=True).press("Enter")
    opened(page, "parse took 32.7ms")
    page.keyboard.press("Enter")
    opened(page, "parse took 31.7ms")
    page.keyboard.press("Escape")
    wait_until_closed(page)
    assert "call" not in address(page)
    assert has_focus(link)


def test_the_steps_keep_to_the_rank_and_to_the_zoom(screen, job, job_data):
    fastest_slow = calls_of(job_data, "parse")[len(handmade_job.SLOW_FRAMES) - 1]
    page = open_job(screen, job, call=fastest_slow["number"], **{"from": 0, "to": 60 * MS})
    dialog = opened(page, "parse took 14.7ms")
    assert dialog.get_by_role("button", name="Slower", exact=True).is_disabled()
    screen.press(dialog.get_by_role("button", name="Faster in this rank"))
    tokens = max(handmade_job.tokens_of(2, frame) for frame in range(7))
    facts = facts_in(opened(page, f"parse took {duration(2 * MS + 1000 * tokens)}"))
    assert (facts["rank"], facts["tokens"]) == ("2", str(tokens))


def test_an_address_that_names_no_call_or_frame_says_so(screen, job):
    page = open_job(screen, job, call="3400")
    for key, value in [("call", "3400"), ("call", "-1"), ("frame", "200"), ("frame", "<b>x")]:
        page.evaluate("hash => { location.hash = hash; }", f"{key}={value}")
        page.get_by_text(f'asks for {key} "{value}", which is not on this page').wait_for()
        assert not page.locator("dialog[open]").count()


def test_names_stay_text_in_a_call(desktop):
    page = desktop.report(record_awkward_names().path)
    titles = []
    for number in range(page.evaluate("DATA.calls.length")):
        title, *_ = page.evaluate("number => itemOf(DATA.calls, number)", number)["title"]
        page.evaluate("number => openCall(number)", number)
        page.wait_for_function(
            "title => document.querySelector('dialog h2')?.textContent === title", arg=title
        )
        assert not page.locator("dialog :is(script, img, b)").count()
        titles.append(title.rpartition(" took ")[0])
    assert set(map(printable, AWKWARD[:5])) <= set(titles)


# ---- Frames ----


def test_every_frame_over_the_budget_is_listed_and_has_a_breakdown(screen, job):
    page = open_job(screen, job, tab="Frames")
    assert page.get_by_label("Budget").input_value() == handmade_job.BUDGET
    rows = listed(page, "20 of 200 frames (10.0%) are over the budget of 16.6ms.")
    assert [row[0] for row in rows] == WORST_FIRST
    assert rows[0][1:3] == ["36.8ms", "+20.2ms"]
    assert all(row[4].endswith("ms step > wait, on MainThread") for row in rows)
    assert not scrolls_sideways(page)

    screen.press(page.get_by_role("link", name="Frame 7", exact=True))
    dialog = opened(page, f"Frame 7 took {rows[-1][1]}")
    assert address(page) == {"tab": "Frames", "frame": "7"}
    assert "was step > wait, on MainThread." in dialog.inner_text()
    breakdown = {name: cells for name, *cells in rows_in(card(page, "Where its time went"))}
    assert next(iter(breakdown)) == "step > wait, on MainThread"
    parse = breakdown["step > work > parse, on MainThread"]
    assert (parse[0], parse[3]) == (duration(handmade_job.parse_ns(0, 7)), "1")
    assert "world.barrier()" in card(page, "Its lines, by the stack samples").inner_text()
    during = waterfall_in(card(page, "What ran during it"))
    assert ["parse, tokens=12700, kind=code", "0", "14.7ms"] in during
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")

    screen.press(dialog.get_by_role("button", name="Slower"))
    screen.press(opened(page, f"Frame 17 took {rows[-2][1]}").get_by_role("link", name="15.7ms"))
    assert facts_in(opened(page, "parse took 15.7ms"))["rank"] == "2"


def test_a_frame_opens_from_its_dot_and_from_the_ranks_chart(screen, job):
    page = open_job(screen, job, tab="Frames")
    chart = Chart(screen, card(page, "Frame times"))
    chart.press(*chart.marks()[187])
    screen.press(opened(page, "Frame 187 took 35.8ms").get_by_role("button", name="Close"))
    screen.press(page.get_by_role("tab", name="Ranks"))
    chart = Chart(screen, card(page, "In each frame"))
    chart.press(*chart.marks()[197])
    opened(page, "Frame 197 took 36.8ms")


def test_the_budget_is_typed_kept_in_the_address_and_checked(screen, job):
    page = open_job(screen, job, tab="Frames")
    field = page.get_by_label("Budget")
    field.fill("30fps")
    assert [row[0] for row in listed(page, "4 of 200 frames (2.00%)")] == WORST_FIRST[:4]
    card(page, "Frame times").get_by_text("budget of 33.3ms").wait_for()
    assert address(page)["budget"] == "30fps"
    page.reload()
    assert len(listed(page, "over the budget of 33.3ms")) == 4
    assert field.input_value() == "30fps"

    field.fill("soon")
    field.press("Enter")
    page.get_by_text('"soon" is not a budget. Give a time or a rate, as in 16.6ms').wait_for()
    assert field.get_attribute("aria-invalid") == "true"
    card(page, "The slowest frames").wait_for()
    assert [row[0] for row in rows_in(card(page, "The slowest frames"))] == WORST_FIRST[:10]
    go_back(page)
    assert len(listed(page, "over the budget of 33.3ms")) == 4
    assert (field.input_value(), field.get_attribute("aria-invalid")) == ("30fps", "false")

    field.fill("1s")
    assert listed(page, "No frame is over the budget of 1.00s.") == []


def test_the_field_reads_a_budget_as_the_flag_does(desktop, job):
    page = open_job(desktop, job)
    good = [
        "16.6",
        " 16.6 ms",
        "60fps",
        "144 Hz",
        "0.5s",
        ".5MS",
        "250us",
        "250µs",
        "1e3ns",
        "2min",
    ]
    assert page.evaluate("texts => texts.map(parseBudget)", good) == list(map(parse_budget, good))
    for bad in ["", "0", "0fps", "-5ms", "fps", "16,6", "5MB", "1e99s", "constructor", "1 2"]:
        assert page.evaluate("parseBudget", bad) is None
        with pytest.raises(ValueError, match="not a budget"):
            parse_budget(bad)


def test_a_zoom_limits_the_list_and_says_so(screen, job):
    page = open_job(screen, job, tab="Frames", **{"from": 0, "to": 200 * MS})
    rows = listed(page, "Of those listed, 3 began in the span of the zoom.")
    assert [row[0] for row in rows] == ["Frame 27", "Frame 17", "Frame 7"]


def test_of_too_many_frames_the_worst_are_listed_and_the_page_says_so(
    screen, monkeypatch, tmp_path
):
    file, now_ns = File(), MS
    shared = file.thread(SHARED)
    for index in range(2001):
        shared.frame(index, now_ns)
        now_ns += 10 * MS + 10_000 * (index * 7 % 2000)  # Each is as long as no other.
    recording = file.load()
    monkeypatch.setattr(listing, "_MOST_SLOWEST", 450)
    monkeypatch.setattr(listing, "_RUNGS", 200)
    monkeypatch.setattr(drawn_frames, "MOST_DRAWN_FRAMES", 100)
    monkeypatch.setattr(drawn_frames, "_CLOSE_UPS", 3)
    study = overview.read_overview(recording._source, recording.report()._profile, budget="12ms")
    (tmp_path / "page.html").write_text(page_of(study))

    page = screen.open(tmp_path / "page.html", tab="Frames")
    listed(page, "1,799 of 2,000 frames (90.0%) are over")
    place = card(page, "Frames over the budget")
    assert "only the worst 450 are listed" in place.inner_text()
    assert place.locator(".command").inner_text().endswith("--budget 12000000ns --format json")
    rows = place.locator("tbody tr")
    for count in (200, 400):
        rows.nth(count - 1).scroll_into_view_if_needed()
        rows.nth(count).wait_for()
    assert [row[1] for row in rows_in(place)] == [
        duration(30 * MS - 10_000 * (1 + at)) for at in range(450)
    ]
    screen.press(rows.last.get_by_role("link").first)
    assert (
        "only the 3 slowest frames have"
        in opened(page, rows.last.locator("th").inner_text() + " took 25.5ms").inner_text()
    )
    page.keyboard.press("Escape")
    wait_until_closed(page)

    page.get_by_label("Budget").fill("20ms")
    listed(page, "About 996 of 2,000 frames")  # There are 999.
    page.get_by_label("Budget").fill("28ms")
    assert len(listed(page, "199 of 2,000 frames")) == 199
    assert "only the worst" not in place.inner_text()
