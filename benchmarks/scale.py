"""What grows with a recording, and what must not: its files, and the time and memory of reading it.
Also what `import perfzone` adds to Python's start.

Times are those of whole commands, as multiples of the loop that recorded so many empty zones. Each
command's answer is checked. The arguments may give two other numbers of calls.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from measuring import PERFZONE, Cost, cost_of, judge, scratch
from profiling import profile_command

SIZES, VARIED_CALLS, STARTS = (10_000_000, 100_000_000), 2_000_000, 200
MOST_MIB, MOST_PACKED_BYTES = 300, 4
MOST_TIME_GROWTH = 1.25  # of the time for each call
REPEATS, LONGEST_REPEATED_SECONDS = 5, 2

# The tag `size` is 1, 2, 3 and 4 in turn. The varied zones take about 0.1 to 100 microseconds.
PROGRAM = """
import itertools, random, sys, time
import perfzone as pz
def empty(calls):
    for _ in itertools.repeat(None, calls):
        with pz.zone("x"):
            pass
def tagged(calls):
    for size in itertools.islice(itertools.cycle((1, 2, 3, 4)), calls):
        with pz.zone("x", size=size):
            pass
def varied(calls):
    chance = random.Random(1)
    for _ in range(calls):
        work = range(int(chance.lognormvariate(4, 1.5)))
        with pz.zone("x"):
            sum(work)
start = time.perf_counter()
globals()[sys.argv[1]](int(sys.argv[2]))
print(time.perf_counter() - start)
"""

# This runs apart, so that PyArrow does not add to the peaks of later commands.
PARQUET_TOTALS = """
import sys, pyarrow.compute, pyarrow.parquet
sums = [(len(batch), pyarrow.compute.sum(batch[0]).as_py())
        for batch in pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches(columns=["duration_ns"])]
print(*map(sum, zip(*sums)))
"""


class Row(NamedTuple):
    cost: Cost
    most_ratio: float | None = None  # None if only its memory is judged
    arguments: tuple[object, ...] = ()  # with which to profile it, if it misses that


def record(recording: Path, kind: str, calls: int) -> float:
    """Returns the seconds of the loop."""
    command = sys.executable, "-c", PROGRAM, kind, calls
    return float(cost_of(*command, PERFZONE_OUTPUT=recording, PERFZONE_MAX_SIZE="64G").printed)


def best_of(*arguments: object) -> Cost:
    """A short command is run again, as noise is a large part of its time."""
    costs = [cost_of(*PERFZONE, *arguments)]
    while len(costs) < REPEATS and costs[0].seconds < LONGEST_REPEATED_SECONDS:
        costs.append(cost_of(*PERFZONE, *arguments))
    return Cost(min(costs).seconds, max(cost.mib for cost in costs), costs[0].printed)


def with_target(most_ratio: float, *arguments: object) -> Row:
    return Row(best_of(*arguments), most_ratio, arguments)


def profile_misses(rows: dict[str, Row], calls: int, empty_seconds: float) -> None:
    for name, row in rows.items():
        if row.most_ratio and row.cost.seconds > row.most_ratio * empty_seconds:
            profile_command(f"{calls:,} calls: {name}", *PERFZONE, *row.arguments)


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"{what} gave {found}, and not {expected}")


def report_of(*arguments: object) -> tuple[Cost, dict]:
    cost = best_of("report", *arguments, "--format", "json")
    return cost, json.loads(cost.printed)


def counting(marker: bytes) -> Callable[[IO[bytes]], str]:
    """Counts a marker in an export that is too large to keep."""

    def count(stream: IO[bytes]) -> str:
        found, tail = 0, b""
        while piece := stream.read(1 << 20):
            found += (tail + piece).count(marker)
            tail = piece[len(piece) - len(marker) + 1 :]
        return str(found)

    return count


def packed_bytes(recording: Path, calls: int) -> float:
    """For each call. The pack is left beside the recording."""
    pack = recording.with_suffix(".pzz")
    cost_of(*PERFZONE, "pack", recording, "-o", pack)
    expect("the pack", report_of(pack)[1]["flat"], report_of(recording)[1]["flat"])
    return pack.stat().st_size / calls


def read_empty(recording: Path, calls: int) -> dict[str, Row]:
    page, table = recording.with_suffix(".html"), recording.with_suffix(".parquet")
    _, report = report_of(recording)
    expect("report", report["retained_calls"], calls)
    (zone,) = report["flat"]
    rows = {
        "report": with_target(0.2, "report", recording),
        "report of the pack": Row(best_of("report", recording.with_suffix(".pzz"))),
        "explain": with_target(3, "explain", recording, "x", "--format", "json"),
        "the page": with_target(3, "report", recording, "-o", page),
        "Parquet": with_target(3, "export", recording, "-o", table),
    }
    expect("report's text", rows["report"].cost.printed.split()[0], f"{calls:,}")
    explained = json.loads(rows["explain"].cost.printed)
    expect("explain", explained["calls"], calls)
    expect("the page", f"{calls:,}" in page.read_text(), True)
    totals = cost_of(sys.executable, "-c", PARQUET_TOTALS, table).printed.split()
    expect("Parquet", [*map(int, totals)], [calls, zone["total_ns"]])
    table.unlink()

    rules = f"x: calls == {calls}", f"x: duration <= {zone['max_ns']}ns"
    rows["check"] = Row(best_of("check", recording, *rules))
    return rows | read_periods(recording, report) | export(recording, calls)


def read_periods(recording: Path, report: dict) -> dict[str, Row]:
    """The calls before, in and after a hundredth of the recording must add up."""
    start = report["processes"][0]["start_wall_ns"] / 1e9
    since, until = (f"{start + share * report['duration_ns'] / 1e9:.6f}" for share in (0.5, 0.51))
    cost, inside = report_of(recording, "--since", since, "--until", until)
    _, before = report_of(recording, "--until", since)
    _, after = report_of(recording, "--since", until)
    expect("--since", before["calls"] + inside["calls"] + after["calls"], report["calls"])
    return {"--since, a hundredth": Row(cost)}


def export(recording: Path, calls: int) -> dict[str, Row]:
    """Each format has some bytes that come once for a call, and so many more times in all.

    The regions take Python's time for each call, so they are left to export_memory.py.
    """
    markers = {
        "csv": (b"\n", 1),
        "trace": (b'"ph":"X"', 0),
        "speedscope": (b'"type":"O"', 0),
        "perfetto": (b"\x48\x01\x58", None),  # These may also be part of some number.
    }
    rows = {}
    for name, (marker, more) in markers.items():
        cost = cost_of(*PERFZONE, "export", recording, "--format", name, take=counting(marker))
        found = int(cost.printed)
        expect(name, min(found, calls) if more is None else found - more, calls)
        rows[name] = Row(cost)
    rows["hatchet"] = Row(best_of("export", recording, "--format", "hatchet"))
    expect("hatchet", json.loads(rows["hatchet"].cost.printed)[0]["metrics"]["calls"], calls)
    return rows


def read_tagged(recording: Path, calls: int) -> dict[str, Row]:
    by = with_target(3, "report", recording, "--by", "size", "--format", "json")
    grouped = json.loads(by.cost.printed)
    expect("--by", [group["flat"][0]["calls"] for group in grouped["groups"]], [calls // 4] * 4)
    where, chosen = report_of(recording, "--where", "size>2")
    expect("--where", chosen["calls"], calls // 2)
    per, divided = report_of(recording, "--per", "size")
    expect("--per", divided["flat"][0]["per_item"]["items"], calls * 2.5)
    return {"--by": by, "--where": Row(where), "--per": Row(per)}


def measure(calls: int) -> tuple[dict[str, Row], list[tuple[str, float, float]]]:
    """What each command cost, and the checks of this size alone."""
    seconds = []
    for _ in range(REPEATS // 2):
        with scratch() as directory:
            seconds.append(record(directory / "empty", "empty", calls))
    with scratch() as directory:
        recording = directory / "empty"
        seconds.append(record(recording, "empty", calls))
        size = sum(file.stat().st_size for file in recording.iterdir()) / calls
        checks = [
            ("bytes a call", size, 17),
            ("bytes a call, packed", packed_bytes(recording, calls), MOST_PACKED_BYTES),
        ]
        rows = read_empty(recording, calls)
        profile_misses(rows, calls, min(seconds))
    with scratch() as directory:
        record(directory / "tagged", "tagged", calls)
        tagged = read_tagged(directory / "tagged", calls)
        profile_misses(tagged, calls, min(seconds))
        rows |= tagged

    print(f"{calls:,} empty zones were recorded in {min(seconds):.2f} s")
    for name, (cost, most_ratio, _) in rows.items():
        ratio = cost.seconds / min(seconds)
        print(f"  {name:<22}{cost.seconds:8.2f} s {ratio:7.2f}x {cost.mib:6.0f} MiB", flush=True)
        if most_ratio:
            checks.append((f"{name} / recording", ratio, most_ratio))
    largest = max(rows, key=lambda name: rows[name].cost.mib)
    checks.append((f"the highest peak, of {largest}, in MiB", rows[largest].cost.mib, MOST_MIB))
    return rows, [(f"{calls:,} calls: {label}", *figures) for label, *figures in checks]


def import_ratio() -> float:
    starts = [
        [cost_of(sys.executable, "-c", program).seconds for program in ("pass", "import perfzone")]
        for _ in range(STARTS)
    ]
    bare, importing = map(min, zip(*starts, strict=True))
    print(f"Python starts in {bare * 1000:.1f} ms, or {importing * 1000:.1f} ms with perfzone")
    return importing / bare


def main() -> int:
    few, many = map(int, sys.argv[1:] or SIZES)
    small, checks = measure(few)
    large, more_checks = measure(many)
    checks += more_checks
    for name, row in large.items():
        if row.most_ratio:
            growth = row.cost.seconds / small[name].cost.seconds / (many / few)
            checks.append((f"{name}: growth of the time for each call", growth, MOST_TIME_GROWTH))
    with scratch() as directory:
        record(directory / "varied", "varied", VARIED_CALLS)
        varied = packed_bytes(directory / "varied", VARIED_CALLS)
    return judge(
        *checks,
        ("growth of report's peak", large["report"].cost.mib / small["report"].cost.mib, 1.1),
        ("bytes a call of varied length, packed", varied, MOST_PACKED_BYTES),
        ("start with perfzone / without", import_ratio(), 1.3),
    )


if __name__ == "__main__":
    sys.exit(main())
