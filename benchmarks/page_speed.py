"""The HTML page of ten million calls in several shapes: its size, how soon Chromium has drawn it
and has opened a call, and what it takes to make.

The argument may give another number of calls.
"""

import shutil
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import explain_speed
from explain_speed import CALLS, MOST_MIB, MOST_RATIO
from measuring import PERFZONE, cost_of, judge, scratch
from playwright.sync_api import Browser, sync_playwright

MOST_MB, MOST_SECONDS = 5, 1
MAKINGS, OPENINGS = 2, 3

# A tenth of the frames have one stage that does much more than usual.
FRAMES = """
import sys
import perfzone as pz

names = [f"stage {number}" for number in range(9)]
for frame in range(int(sys.argv[1]) // 10):
    pz.frame()
    with pz.zone("x", level=frame // 1000):
        for name in names:
            with pz.zone(name):
                if not frame % 10 and name == "stage 4":
                    sum(range(frame % 300))
pz.frame()
"""

# This resolves once the browser has painted whatever is now in the page.
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class Drawing(NamedTuple):
    seconds: float  # from asking for the file until the tab's charts and lists are painted
    opening_seconds: float  # from a click on the slowest call or frame until its view is


def record(directory: Path, shape: str, calls: int) -> None:
    if shape != "frames":
        explain_speed.record(directory, "empty" if shape == "plain" else shape, calls)
        return
    (directory / "program.py").write_text(FRAMES)
    options = "-o", directory / "rec", "--max-size", "64G"
    cost_of(*PERFZONE, "run", *options, directory / "program.py", calls)


def draw(browser: Browser, file: Path, shape: str) -> Drawing:
    """Opens the tab that has most to draw, with nothing cached."""
    address = "tab=Frames&budget=1us" if shape == "frames" else "tab=Zone&zone=x"
    with browser.new_context() as context:
        page = context.new_page()
        slowest = page.locator(".frame-list, .slowest-calls").locator("tbody a").first
        start = perf_counter()
        page.goto(f"{file.as_uri()}#{address}")
        page.locator("canvas").first.wait_for()
        slowest.wait_for()
        page.evaluate(PAINTED)
        drawn = perf_counter()
        slowest.evaluate("link => link.click()")
        page.locator("dialog .waterfall").first.wait_for()
        page.evaluate(PAINTED)
        return Drawing(drawn - start, perf_counter() - drawn)


def measure(
    browser: Browser, shape: str, calls: int, empty_seconds: float
) -> list[tuple[str, float, float]]:
    """Prints the shape's row, and returns its checks."""
    with scratch() as directory:
        record(directory, shape, calls)
        file = directory / "page.html"
        making = min(
            cost_of(*PERFZONE, "report", directory / "rec", "-o", file) for _ in range(MAKINGS)
        )
        megabytes = file.stat().st_size / 1e6
        drawings = [draw(browser, file, shape) for _ in range(OPENINGS)]
    seconds, opening_seconds = map(min, zip(*drawings, strict=True))
    ratio = making.seconds / empty_seconds
    print(
        f"  {shape:<8}{megabytes:6.2f} MB, drawn in {seconds:.2f} s, a call opened in "
        f"{opening_seconds:.2f} s; made in {making.seconds:.2f} s ({ratio:.2f}x) "
        f"and {making.mib:.0f} MiB"
    )
    return [
        (f"{shape}: MB", megabytes, MOST_MB),
        (f"{shape}: seconds to draw", seconds, MOST_SECONDS),
        (f"{shape}: seconds to open a call", opening_seconds, MOST_SECONDS),
        (f"{shape}: making / recording", ratio, MOST_RATIO),
        (f"{shape}: making, in MiB", making.mib, MOST_MIB),
    ]


def main() -> int:
    if not (chromium := shutil.which("chromium")):
        sys.exit("this needs chromium on the PATH")
    calls = int(sys.argv[1]) if sys.argv[1:] else CALLS
    seconds = []
    for _ in range(MAKINGS):
        with scratch() as directory:
            seconds.append(explain_speed.record(directory, "empty", calls))
    print(f"{calls:,} empty zones were recorded in {min(seconds):.2f} s")

    checks = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        for shape in ("plain", "tagged", "nested", "tasks", "frames"):
            checks += measure(browser, shape, calls, min(seconds))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
