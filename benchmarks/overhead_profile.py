"""Where the time of one of overhead.py's cases goes, by sampling it with `perf`.

    python benchmarks/overhead_profile.py [--refused] CASE [PYTHON ...]

CASE is a row's label, such as `with` or `decorator`. The shares are of the whole loop, so the
interpreter's includes the loop itself and any plain call. A CPU overlaps neighbouring instructions,
so a share says where it waited, and is not quite what would be saved without that part.
"""

import argparse
import collections
import functools
import re
import subprocess
import sys
from pathlib import Path

from measuring import scratch, without_perf

SAMPLES_A_SECOND = 10_000
CLOCK = "the clock"
RECORDER = "the recorder"
# The first pattern that matches the name of a sample's file gives its part.
PARTS = {
    "the interpreter": r"^(lib)?python",
    "the extension": r"^_marks",
    RECORDER: r"^libperfzone|^ld-",  # The loader finds the recorder's thread-local state.
    "the kernel": r"kernel",
    "work and vDSO": r"^yardsticks|vdso",
    "the rest": "",
}
SAMPLE = re.compile(r"\s*(?P<seconds>[\d.]+):\s+\w+ (?P<place>.*) \((?P<file>.*)\)")


@functools.cache
def places_after_clock_reads(library: str) -> set[str]:
    """A sample is given to the instruction after the one that was running, as `symbol+0x1f`."""
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", library], text=True)
    places = set()
    symbol, start, follows_read = "", 0, False
    for line in listing.splitlines():
        if heading := re.fullmatch(r"(\w+) <(.*)>:", line):
            start, symbol = int(heading[1], 16), heading[2]
        elif instruction := re.match(r"\s*(\w+):\t(.*)", line):
            if follows_read:
                places.add(f"{symbol}+{int(instruction[1], 16) - start:#x}")
            follows_read = "rdtsc" in instruction[2] or "cntvct" in instruction[2]
    return places


def part_of(place: str, file: str) -> str:
    part = next(part for part, pattern in PARTS.items() if re.search(pattern, Path(file).name))
    if part == RECORDER and place in places_after_clock_reads(file):
        return CLOCK
    return part


def profile(python: str, group: str, case: str) -> collections.Counter[str]:
    """The number of samples in each part."""
    launcher = without_perf() if group == "refused" else []
    script = Path(__file__).with_name("overhead_cases.py")
    with scratch() as directory:
        data = directory / "perf.data"
        record = ["perf", "record", "-q", "-e", "cpu-clock", "-k", "CLOCK_MONOTONIC", "-o", data]
        command = [*record, f"-F{SAMPLES_A_SECOND}", *launcher, python, script, group, case]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if child.returncode:
            sys.exit(f"{case!r} could not be profiled on {python}")
        start, end = map(float, child.stdout.split())
        read = ["perf", "script", "-i", data, "-F", "time,ip,sym,symoff,dso"]
        samples = map(SAMPLE.fullmatch, subprocess.check_output(read, text=True).splitlines())
    return collections.Counter(
        part_of(sample["place"], sample["file"])
        for sample in samples
        if sample and start <= float(sample["seconds"]) <= end
    )


def describe_profile(python: str, group: str, case: str) -> str:
    samples = profile(python, group, case)
    shares = (f"{part} {count / samples.total():.0%}" for part, count in samples.most_common())
    return f"{samples.total():,} samples: {', '.join(shares)}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Where the time of a zone goes.")
    parser.add_argument("case", metavar="CASE")
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--refused", action="store_true", help="with perf refused to the program")
    arguments = parser.parse_args()

    group = "refused" if arguments.refused else "zones"
    for python in arguments.pythons:
        print(f"{python}, {describe_profile(python, group, arguments.case)}")


if __name__ == "__main__":
    main()
