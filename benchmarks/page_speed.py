"""The HTML report of ten million calls: its size, and how soon Chromium can use it."""

import shutil
import sys
from time import perf_counter

from measuring import PERFZONE, cost_of, judge, scratch
from playwright.sync_api import sync_playwright

PROGRAM = """
import perfzone as pz
names = [f"stage {number}" for number in range(19)]
for request in range(500_000):
    if not request % 50:
        pz.frame()
    with pz.zone("request", size=request * 7919 % 1000, route="abc"[request % 3]):
        for name in names:
            with pz.zone(name):
                pass
"""


def main() -> int:
    if not (chromium := shutil.which("chromium")):
        sys.exit("this needs chromium on the PATH")
    with scratch() as directory, sync_playwright() as playwright:
        recording, file = directory / "rec", directory / "page.html"
        cost_of(sys.executable, "-c", PROGRAM, PERFZONE_OUTPUT=recording)
        making = cost_of(*PERFZONE, "report", recording, "-o", file)
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        start = perf_counter()
        page.goto(file.as_uri())
        page.get_by_role("tab", name="Zone").click()
        page.locator("canvas").nth(2).wait_for()
        seconds, megabytes = perf_counter() - start, file.stat().st_size / 1e6
        print(page.locator("header p").first.inner_text())
    print(f"Making the page: {making.seconds:.1f} s, {making.mib:.0f} MiB")
    return judge(("MB", megabytes, 5), ("seconds until a zone's charts are drawn", seconds, 2))


if __name__ == "__main__":
    sys.exit(main())
