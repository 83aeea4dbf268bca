"""The page's view is in its address, and so survives a reload, Back and a copied link."""

import pytest
from browsers import address, go_back

pytestmark = pytest.mark.extras


def test_a_tab(screen, job_page):
    screen.press(job_page.get_by_role("tab", name="Ranks"))
    assert address(job_page) == {"tab": "Ranks"}
    job_page.reload()
    assert job_page.get_by_role("tab", selected=True).inner_text() == "Ranks"
    go_back(job_page)
    assert job_page.get_by_role("tab", selected=True).inner_text() == "Overview"
