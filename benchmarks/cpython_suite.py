"""CPython's own tests, alone and with their functions marked by --zone, must give the same results.

    cpython_suite.py [TEST_MODULE ...]

It needs a Python that has its `test` package, which Debian ships as libpython3-testsuite.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import judge

import perfzone as pz

# Each test module, and the modules under test, whose functions are marked too.
SUITES = {
    "test_generators": [],
    "test_yield_from": [],
    "test_coroutines": [],
    "test_asyncgen": [],
    "test_contextlib": ["contextlib"],
    "test_contextlib_async": ["contextlib"],
    "test_functools": ["functools"],
    "test_inspect": ["inspect"],
    "test_logging": ["logging", "logging.*"],
    "test_pickle": ["pickle", "copyreg", "test.pickletester"],
    "test_asyncio.test_tasks": ["asyncio.*"],
    "test_exceptions": [],
    "test_traceback": ["traceback"],
    "test_warnings": ["warnings"],
    "test_types": ["types"],
    "test_with": [],
}

# This runs one module of tests, and writes the outcome of each to a file.
DRIVER = """
import json, sys, unittest

class Outcomes(unittest.TextTestResult):
    started = []
    def startTest(self, test):
        super().startTest(test)
        self.started.append(test.id())

if __name__ == "__main__":
    tests = unittest.defaultTestLoader.loadTestsFromName(sys.argv[1])
    result = unittest.TextTestRunner(resultclass=Outcomes).run(tests)
    outcomes = dict.fromkeys(result.started, "passed")
    for outcome in ("skipped", "failures", "errors"):
        outcomes.update({test.id(): outcome for test, _ in getattr(result, outcome)})
    with open(sys.argv[2], "w") as file:
        json.dump(outcomes, file)
"""


def outcomes_of(suite: str, launcher: list[str], directory: Path) -> dict[str, str]:
    directory.mkdir()
    (directory / "driver.py").write_text(DRIVER)
    results = directory / "outcomes.json"
    with (directory / "log").open("w") as log:
        command = [*launcher, "driver.py", f"test.{suite}", str(results)]
        subprocess.run(command, cwd=directory, stdout=log, stderr=log, check=True)
    return json.loads(results.read_text())


def compare(suite: str, directory: Path) -> tuple[int, int, dict[str, tuple[str, str]]]:
    """The number of tests, the number of calls recorded, and each pair of outcomes that differs."""
    modules = [f"test.{suite}", f"test.{suite}.*", *SUITES.get(suite, [])]
    recording = directory / "recording"
    run = [sys.executable, "-m", "perfzone", "run", "-o", str(recording), "--no-gc"]
    zones = [f"--zone={module}:*" for module in modules]
    alone = outcomes_of(suite, [sys.executable], directory / "alone")
    marked = outcomes_of(suite, [*run, *zones], directory / "marked")
    pairs = {test: (alone.get(test, "none"), marked.get(test, "none")) for test in alone | marked}
    calls = sum(zone["calls"] for zone in pz.load(recording).report().as_dict()["flat"])
    return len(alone), calls, {test: pair for test, pair in pairs.items() if pair[0] != pair[1]}


def main() -> int:
    all_tests = all_different = 0
    for suite in sys.argv[1:] or SUITES:
        with tempfile.TemporaryDirectory() as directory:
            tests, calls, different = compare(suite, Path(directory))
        print(f"{suite}: {tests} tests, {calls:,} calls, {len(different)} different", flush=True)
        for test, (alone, marked) in different.items():
            print(f"    {test}: {alone} alone, {marked} when marked")
        if not calls:
            sys.exit(f"{suite} recorded no calls")
        all_tests += tests
        all_different += len(different)
    return judge((f"of {all_tests:,} tests, those with another result", all_different, 0))


if __name__ == "__main__":
    sys.exit(main())
