"""The fixture, in a real run of pytest."""

import sys
from pathlib import Path

from helpers import run

# These are installed for our own tests, and take far longer to load than pytest does.
OTHER_PLUGINS = ["anyio", "hypothesispytest", "xdist", "xdist.looponfail"]
WITHOUT_OTHER_PLUGINS = {"PYTEST_ADDOPTS": " ".join(f"-p no:{name}" for name in OTHER_PLUGINS)}

TESTS = """
import mmap, sys
import pytest

def work(pages):
    import perfzone as pz
    memory = mmap.mmap(-1, 4096 * 64)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    with pz.zone("touch", pages=pages):
        for page in range(pages):
            memory[4096 * page] = 1

def test_it_costs_nothing_unless_used():
    assert "perfzone" not in sys.modules

def test_passes(perfzone):
    work(20), work(30)
    perfzone.check("touch: calls == 2", "touch: page-faults >= 20")
    assert perfzone.calls("touch")["tag.pages"].to_pylist() == [20, 30]

@pytest.mark.perfzone(zones="test_them:work")
def test_has_only_its_own_calls(perfzone):
    work(1)
    assert perfzone.calls()["name"].to_pylist() == ["test_them:work", "touch"]

def test_breaks_a_rule(perfzone):
    work(50)
    perfzone.check("touch: page-faults < 10")

def test_mistypes_a_zone(perfzone):
    work(1)
    perfzone.check("tuoch: calls == 1")

@pytest.mark.perfzone(events="software/config=99/")
def test_needs_an_event(perfzone):
    pass

@pytest.mark.perfzone(events="cpu-clock", counter_sample=1000000)
def test_needs_an_exact_count(perfzone):
    work(1)
    perfzone.check("touch: cpu-clock < 1s")
"""


def outcomes(text):
    return [line.split()[1] for line in text.splitlines() if line.startswith("test_them.py::")]


def test_the_fixture_passes_fails_and_skips_clearly():
    Path("test_them.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-v", "-rs", "-W", "error", "--strict-markers"]
    text = run(command, status=1, env=WITHOUT_OTHER_PLUGINS).stdout
    assert outcomes(text) == ["PASSED"] * 3 + ["FAILED"] * 2 + ["SKIPPED"] * 2
    for words in (
        "1 of 1 call broke it",
        "pages=50",
        "did you mean 'touch'",
        "perfzone: cannot count software/config=99/",
        "--counter-sample did not pick them",
    ):
        assert words in text
    assert text.count("1 call of 1 zone") == 2
    strictly = run(
        [*command, "--perfzone-strict", "-k", "needs"], status=1, env=WITHOUT_OTHER_PLUGINS
    ).stdout
    assert outcomes(strictly) == ["ERROR", "FAILED"]


ALLOCATING_TESTS = """
import json
import perfzone as pz
import pytest

def parse(records):
    text = json.dumps([{"id": 1000 + number} for number in range(records)])
    with pz.zone("parse"):
        json.loads(text)

budget = {}

def test_finds_the_budget(perfzone):
    for _ in range(3):
        parse(5000)
    budget["bytes"] = sorted(perfzone.calls("parse")["allocated-bytes"].to_pylist())[1] * 1.005

@pytest.mark.parametrize("records", [5000] * 5 + [5050])
def test_keeps_to_it(perfzone, records):
    for _ in range(3):
        parse(records)
    perfzone.check(f"parse: median(allocated-bytes) < {budget['bytes']:.0f}")

def test_needs_a_marker(perfzone):
    parse(1)
    perfzone.check("parse: allocations < 1k", "parse: read-bytes == 0")
"""


def test_the_fixture_catches_one_percent_more_bytes_with_no_marker():
    Path("test_them.py").write_text(ALLOCATING_TESTS)
    text = run([sys.executable, "-m", "pytest", "-v"], status=1, env=WITHOUT_OTHER_PLUGINS).stdout
    assert outcomes(text) == ["PASSED"] * 6 + ["FAILED"] * 2
    assert "with events='io'" in text


def test_pytest_can_itself_be_recorded_with_no_warning():
    Path("test_it.py").write_text("def test_it(): pass")
    command = "perfzone", "run", "--zone", "test_it:*", "-m", "pytest", "-W", "error"
    assert (
        "test_it:test_it" in run([sys.executable, "-m", *command], env=WITHOUT_OTHER_PLUGINS).stderr
    )
