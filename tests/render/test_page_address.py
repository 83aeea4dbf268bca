"""The page's view is in its address, and so survives a reload, Back and a copied link."""

import pytest
from browsers import address, card, go_back, rows_in

pytestmark = pytest.mark.extras

REFUSE_STORAGE = """Object.defineProperty(window, "localStorage", {
    get() { throw new DOMException("refused", "SecurityError"); }})"""


def view_of(page):
    """All that the overview's controls change."""
    place = card(page, "Where the time went")
    return {
        "rows": [row[0] for row in rows_in(place)],
        "boxes": place.locator(".box").all_inner_texts(),
        "search": place.get_by_label("Find a zone").input_value(),
        "flat": place.get_by_label("One row for each zone").is_checked(),
    }


def notices_of(page):
    return page.locator(".notices span").all_inner_texts()


def theme_of(page):
    return page.evaluate("getComputedStyle(document.documentElement).colorScheme")


def test_the_overview_is_restored_by_a_reload_a_link_and_back(screen, job, job_page):
    place = card(job_page, "Where the time went")
    steps = [
        lambda: screen.press(place.locator(".flame").get_by_text("work")),
        lambda: screen.press(place.get_by_role("button", name="calls")),
        lambda: screen.press(place.get_by_role("button", name="zone", exact=True)),
        lambda: place.get_by_label("Find a zone").press_sequentially("rA"),
        lambda: screen.press(place.get_by_label("Zones inside").first),
        lambda: screen.press(place.get_by_label("One row for each zone")),
    ]
    earlier = []
    for step in steps:
        earlier.append(view_of(job_page))
        step()
    last = view_of(job_page)
    assert last == {
        "rows": ["draw"],
        "boxes": ["all", "step", "work", "parse", "draw"],
        "search": "rA",
        "flat": True,
    }
    job_page.reload()
    assert view_of(job_page) == last
    copied = address(job_page)
    for view in reversed(earlier):
        go_back(job_page)
        assert view_of(job_page) == view
    assert view_of(screen.open(job.with_suffix(".html"), **copied)) == last


def test_the_tab_the_zone_and_its_menus_are_restored(screen, job_page):
    screen.press(job_page.get_by_role("tab", name="Zone"))
    assert job_page.locator("h2").first.inner_text() == "parse"
    job_page.get_by_role("combobox").first.select_option("work")
    menu = job_page.get_by_role("combobox").nth(1)
    usual = menu.input_value()
    menu.select_option("page-faults")
    assert address(job_page) == {"tab": "Zone", "zone": "work", "against": "page-faults"}
    job_page.reload()
    assert job_page.locator("h2").first.inner_text() == "work"
    assert menu.input_value() == "page-faults"
    go_back(job_page)
    assert menu.input_value() == usual
    go_back(job_page)
    go_back(job_page)
    assert job_page.get_by_role("tab", selected=True).inner_text() == "Overview"


def test_an_address_that_names_nothing_says_so(screen, job):
    wrong = {"tab": "<b>", "sort": "size", "flat": "2", "flame": "99", "folded": "x", "colour": "a"}
    page = screen.open(job.with_suffix(".html"), **wrong)
    notices = notices_of(page)
    assert len(notices) == len(wrong)
    for words in ('tab "<b>"', 'sort "size"', 'flat "2"', 'box "99"', "folds a row", '"colour"'):
        assert any(words in notice for notice in notices)
    assert len(view_of(page)["rows"]) == 7
    for _ in wrong:
        screen.press(page.get_by_role("button", name="Dismiss").first)
    assert (notices_of(page), address(page)) == ([], {})

    page.evaluate("location.hash = 'zone=prase'")
    page.get_by_text('zone "prase", which is not on this page. It shows "parse"').wait_for()
    page.get_by_role("combobox").first.select_option("draw")
    assert notices_of(page) == []


def test_the_addresses_of_earlier_pages_still_open(screen, job):
    page = screen.open(job.with_suffix(".html"), "Zone/1")
    second = page.get_by_role("combobox").first.locator("option").nth(1).inner_text()
    assert address(page) == {"tab": "Zone", "zone": second}
    page.evaluate("location.hash = 'Frames'")
    page.get_by_role("tab", name="Frames", selected=True).wait_for()
    assert notices_of(page) == []


@pytest.mark.parametrize("is_storage_refused", [False, True])
def test_the_theme_survives_back_and_a_reload(screen, job, is_storage_refused):
    if is_storage_refused:
        screen.context.add_init_script(REFUSE_STORAGE)
    page = screen.open(job.with_suffix(".html"))
    screen.press(page.get_by_role("tab", name="Ranks"))
    assert theme_of(page) == "light"
    screen.press(page.get_by_role("button", name="Dark theme"))
    assert ("theme" in address(page)) == is_storage_refused
    go_back(page)
    assert theme_of(page) == "dark"
    page.reload()
    assert theme_of(page) == "dark"
    screen.press(page.get_by_role("button", name="Light theme"))
    page.reload()
    assert theme_of(page) == "light"
