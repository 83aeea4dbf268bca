"""Whether `explain` finds the function that was changed to mend a real slowdown.

Each library is installed under build/ at its faulty release and at the next that has the fix. Its
driver in slowdowns/ has one zone, around the library's call. A case passes if the changed function
is in the stack of the first of the JSON's `lines`, and the verdict opens with that line. The fixed
release is timed too, to show that the driver does hit the fault. The cases were chosen before
`explain` could name lines. They need Python 3.11.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from line_accuracy_runs import add_options, first_line_of, record
from measuring import BUILD, judge, scratch
from openings import opening_of

import perfzone as pz

DRIVERS = Path(__file__).with_name("slowdowns")
LEAST_GAIN = 1.25


class Case(NamedTuple):
    library: str
    faulty: str
    fixed: str
    fault: str
    file: str  # of the function that the fix changed
    function: str
    driver: str
    report: str
    needs: tuple[str, ...] = ()


CASES = [
    Case(
        library="tornado",
        faulty="6.5.2",
        fixed="6.5.3",
        fault="A quadratic loop",
        file="tornado/httputil.py",
        function="_parseparam",
        driver="tornado_uploads.py",
        report="https://github.com/tornadoweb/tornado/pull/3554",
    ),
    Case(
        library="markdown",
        faulty="3.3.2",
        fixed="3.3.3",
        fault="A regular expression that backtracks",
        file="markdown/blockprocessors.py",
        function="HRProcessor.test",
        driver="markdown_comments.py",
        report="https://github.com/Python-Markdown/markdown/issues/1055",
    ),
    Case(
        library="pygments",
        faulty="2.19.2",
        fixed="2.20.0",
        fault="A search that is not cached",
        file="pygments/plugin.py",
        function="iter_entry_points",
        driver="pygments_snippets.py",
        report="https://github.com/pygments/pygments/pull/2979",
    ),
    Case(
        library="xarray",
        faulty="0.19.0",
        fixed="0.20.0",
        fault="An import that fails each time",
        file="xarray/coding/cftimeindex.py",
        function="assert_all_valid_date_type",
        driver="xarray_labels.py",
        report="https://github.com/pydata/xarray/pull/5640",
        needs=(
            "numpy==1.26.4",
            "pandas==1.5.3",
            "python-dateutil==2.9.0.post0",
            "pytz==2024.1",
            "setuptools==69.5.1",
            "six==1.16.0",
        ),
    ),
    Case(
        library="redis",
        faulty="7.1.1",
        fixed="7.2.0",
        fault="A lock held while connecting",
        file="redis/asyncio/connection.py",
        function="ConnectionPool.get_connection",
        driver="redis_pool.py",
        report="https://github.com/redis/redis-py/issues/3842",
        needs=("async-timeout==5.0.1",),
    ),
]


def installed(requirement: str) -> Path:
    directory = BUILD / "slowdowns" / requirement.replace("==", "-")
    if not directory.exists():
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
        with scratch() as partial:
            options = ["--no-deps", "--only-binary", ":all:", "--target", partial / "target"]
            subprocess.run([*pip, *options, requirement], check=True)
            directory.parent.mkdir(exist_ok=True)
            (partial / "target").rename(directory)
    return directory


def run(case: Case, version: str, seed: int, directory: Path) -> Path:
    recording = directory / f"{case.library}-{version}-{seed}.pz"
    requirements = [f"{case.library}=={version}", *case.needs]
    path = ":".join(str(installed(each)) for each in requirements)
    record(recording, DRIVERS / case.driver, seed, PYTHONPATH=path)
    return recording


def tail_ms(recording: Path) -> float:
    """The 99th percentile, by the driver's own clock."""
    durations_ns = json.loads(recording.with_suffix(".json").read_text())
    return statistics.quantiles(durations_ns, n=100)[-1] / 1e6


def names_the_function(lines: list[dict], case: Case) -> bool:
    return bool(lines) and any(
        frame["file"].endswith(f"/{case.file}")
        and frame["function"] in (case.function, case.function.rpartition(".")[2])
        for frame in lines[0]["stack"]
    )


def measure(case: Case, directory: Path, arguments: argparse.Namespace) -> tuple[int, bool]:
    """Returns how many runs missed the function, and whether the fix shortened the slow calls."""
    missed, faulty_ms, fixed_ms = 0, [], []
    for seed in arguments.seeds:
        recording = run(case, case.faulty, seed, directory)
        faulty_ms.append(tail_ms(recording))
        fixed_ms.append(tail_ms(run(case, case.fixed, seed, directory)))
        explanation = pz.load(recording).explain("call", brief=True)
        lines = explanation.as_dict()["lines"]
        if not names_the_function(lines, case) or opening_of(explanation).line != lines[0]:
            missed += 1
            if arguments.verbose:
                print(f"{recording.name}: {first_line_of(lines)}\n{explanation}\n")
    before, after = statistics.median(faulty_ms), statistics.median(fixed_ms)
    runs = len(arguments.seeds)
    print(
        f"| [{case.library} {case.faulty}]({case.report}) | {case.fault} "
        f"| {before:.2g} ms, then {after:.2g} | `{case.function}` | {runs - missed}/{runs} "
        f"| {first_line_of(lines)} |"
    )
    return missed, before > LEAST_GAIN * after


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help="default: all")
    add_options(parser, default_seeds="1000-1002")
    arguments = parser.parse_args()
    known = [case.library for case in CASES]
    if not set(arguments.libraries) <= set(known):
        sys.exit(f"the libraries are {', '.join(known)}")
    if sys.version_info[:2] != (3, 11):
        sys.exit("these old releases need Python 3.11")
    cases = [case for case in CASES if case.library in (arguments.libraries or known)]
    print(
        "| Release | Fault | p99, and once fixed | The fix changed | In the first line's stack "
        "| First line, in the last run |\n|---|---|---|---|---|---|"
    )
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        results = [measure(case, directory, arguments) for case in cases]
    return judge(
        ("runs that miss the function", sum(missed for missed, _ in results), 0),
        ("drivers that the fix does not speed up", sum(not gains for _, gains in results), 0),
    )


if __name__ == "__main__":
    sys.exit(main())
