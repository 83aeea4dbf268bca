"""The page's overview in a browser: its findings, table, flame graph, links and layout."""

import shlex

import pytest
from browsers import address, card, rows_in, scrolls_sideways
from handmade import File
from helpers import MS, perfzone

pytestmark = pytest.mark.extras

TREE = ["step", "work", "parse", "draw", "wait", "request", "+ fetch"]


def names_in(place):
    return [row[0] for row in rows_in(place)]


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def open_zone(page):
    return page.locator("h2").first.inner_text()


def test_the_overview_opens_with_one_finding_whose_zones_are_links(screen, job_page):
    first = job_page.locator("section").first
    assert first.locator("h3").all_inner_texts() == ["parse"]
    assert first.locator(".lead").bounding_box()["y"] < 300
    assert "resolve(token)" in first.locator(".quote").inner_text()
    screen.press(first.get_by_text("The same cause also slows").get_by_role("link", name="work"))
    assert open_zone(job_page) == "work"
    screen.press(
        job_page.locator("section").first.locator("p").get_by_role("link", name="parse").first
    )
    assert open_zone(job_page) == "parse"


def test_the_overview_opens_the_slowest_call_frame_and_request(screen, job_page):
    for name, title in (
        ("Open the slowest call", "parse took 33.7ms"),
        ("Open the slowest frame", "Frame 197 took 36.8ms"),
        ("/items", "request /items took 4.55ms"),
    ):
        screen.press(job_page.get_by_role("link", name=name))
        dialog = job_page.get_by_role("dialog", name=title)
        screen.press(dialog.get_by_role("button", name="Close"))
        dialog.wait_for(state="hidden")
        assert address(job_page) == {}


def test_a_sentence_shows_its_code_without_the_backticks_around_it(desktop, job):
    page = desktop.open(job.with_suffix(".html"))
    for sentence, code in {
        "Use `renice`, or `perfzone run`.": ["renice", "perfzone run"],
        "They run this query: `SELECT `id` FROM `orders``.": ["SELECT `id` FROM `orders`"],
        "Most have name=a`b`c, or one ` alone.": [],
    }.items():
        found = "text => drawSentence(text).flatMap(piece => piece.textContent ?? [])"
        assert page.evaluate(found, sentence) == code


def test_the_sort_holds_in_both_forms_of_the_table(screen, job_page):
    place = card(job_page, "Where the time went")
    assert names_in(place) == TREE
    screen.press(place.get_by_role("button", name="total"))
    screen.press(place.get_by_role("button", name="total"))
    assert names_in(place) == ["request", "+ fetch", "step", "wait", "work", "draw", "parse"]
    screen.press(place.get_by_label("One row for each zone"))
    assert names_in(place) == ["fetch", "request", "wait", "draw", "parse", "work", "step"]
    assert place.locator("[aria-sort=ascending]").inner_text() == "total"


def test_a_search_finds_a_folded_zone_and_its_rows_can_be_folded(screen, job_page):
    place = card(job_page, "Where the time went")
    twists = place.get_by_label("Zones inside")
    screen.press(twists.first)
    assert names_in(place) == ["step", "request", "+ fetch"]
    place.get_by_label("Find a zone").fill("PAR")
    assert names_in(place) == ["step", "work", "parse"]
    screen.press(twists.nth(1))
    assert names_in(place) == ["step", "work"]
    screen.press(twists.nth(1))
    assert names_in(place) == ["step", "work", "parse"]
    place.get_by_label("Find a zone").fill("nothing")
    assert names_in(place) == ["No zone in this table has that in its name."]


def test_the_keyboard_folds_a_row_and_opens_a_zone(job_page):
    place = card(job_page, "Where the time went")
    place.locator("thead button").last.focus()
    for key in ("Tab", "ArrowLeft"):
        job_page.keyboard.press(key)
    assert names_in(place) == ["step", "request", "+ fetch"]
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        job_page.keyboard.press(key)
    assert open_zone(job_page) == "work"
    assert job_page.evaluate("[scrollY, document.activeElement.tagName]") == [0, "MAIN"]


def test_the_flame_graph_by_pointer_and_by_keyboard(screen, job_page):
    place = card(job_page, "Where the time went")
    flame, facts = place.locator(".flame"), place.locator(".flame-facts")
    screen.press(flame.get_by_text("draw"))
    assert flame.locator(".box").all_inner_texts() == ["all", "step", "work", "draw"]
    screen.press(place.get_by_role("button", name="Show all"))
    assert focused(job_page) == "all"

    moves = ["ArrowDown", "ArrowDown", "ArrowRight", "ArrowLeft", "ArrowDown", "ArrowUp"]
    for key, name in zip(moves, ["step", "work", "wait", "work", "parse", "work"], strict=True):
        job_page.keyboard.press(key)
        assert focused(job_page) == name
    assert facts.inner_text().startswith("work: 4.05s in 600 calls")
    for key, count in (("Enter", 5), ("Escape", 6)):
        job_page.keyboard.press(key)
        assert flame.locator(".box").count() == count
    screen.press(flame.get_by_role("link", name="step"))
    assert (open_zone(job_page), address(job_page)) == ("step", {"tab": "Zone", "zone": "step"})


def test_every_tab_fits_the_width_and_defines_its_columns(screen, job_page):
    for tab in job_page.get_by_role("tab").all():
        screen.press(tab)
        legend = job_page.locator(".meanings:visible").first
        screen.press(legend.locator("summary"))
        assert legend.locator("dd").first.is_visible()
        assert not scrolls_sideways(job_page)


def test_a_zone_without_charts_and_a_missing_figure_are_explained(screen):
    file = File()
    thread = file.thread()
    thread.begin("never ends", 0)
    for number in range(45):
        thread.call(f"it's {number}", 100 * number * MS, (101 * number + 1) * MS)
    file.write("rec/process.pzr")
    page = screen.report("rec")
    place = card(page, "Where the time went")
    screen.press(place.locator(".inexact").first)
    assert "total: no call finished." in place.locator(".reasons").inner_text()

    screen.press(place.locator("tbody").get_by_role("link", name="it's 0"))
    assert open_zone(page) == "it's 0"
    assert "It took 1.00ms in 1 call" in page.inner_text(".lead")
    _, *arguments = shlex.split(page.inner_text(".command"))
    assert "it's 0" in perfzone(*arguments).stdout
