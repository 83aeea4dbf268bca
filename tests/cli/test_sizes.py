"""Every command shows an event's bytes as sizes, and takes sizes for it, whatever its label."""

import handmade
import pytest
from helpers import error_line, perfzone, strict_json

import perfzone as pz
from perfzone._base.resource_names import SET_OF
from perfzone._base.text import byte_size
from perfzone._base.units import Dimension, parse_amount

EVENTS = list(SET_OF)
HEAP, ALLOCATIONS, _, READ = range(handmade.DEFAULT_SLOTS, handmade.DEFAULT_SLOTS + 4)
MS = 10**6
SMALL, BETWEEN, LARGE = 1024, 2_050_000, 48 << 20  # 2M < BETWEEN < 2MiB


@pytest.fixture(autouse=True)
def recording():
    """Thirty calls of `step`, in a frame each. All read 1 MiB, and two allocate more than usual."""
    file = handmade.File()
    file.events = ["heap\0allocated-bytes", *EVENTS[1:]]
    thread, shared = file.thread(0), file.thread(handmade.SHARED)
    for index in range(30):
        shared.frame(index, 2 * index * MS)
        thread.begin("step", 2 * index * MS)
        thread.count(HEAP, {5: BETWEEN, 9: LARGE}.get(index, SMALL))
        thread.count(ALLOCATIONS, 4)
        thread.count(READ, 1 << 20)
        thread.call("inner", 2 * index * MS + 10, 2 * index * MS + 20)
        thread.end((2 * index + 1) * MS + index)
    file.write("rec/process.pzr")


@pytest.mark.parametrize(
    ("size", "text"),
    [
        *((None, "-"), (0, "0B"), (0.25, "0.25B"), (999, "999B"), (1000, "0.98KiB")),
        *((12 << 10, "12.0KiB"), (1023 << 10, "1.00MiB"), (-3 << 30, "-3.00GiB")),
        (2**63, "8.00EiB"),
    ],
)
def test_a_size_has_three_digits(size, text):
    assert byte_size(size) == text


def test_a_size_that_is_shown_can_be_typed_again():
    assert parse_amount(byte_size(LARGE), Dimension.SIZE).value == LARGE


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["report"], "step 50.0MiB 120 0B 30.0MiB"),
        (["report", "--per", "read-bytes"], "step 30.0MiB 0.95ns 0.98GiB"),
        (["top", "--once"], "1.67MiB"),
        (["frames"], "1.00MiB"),
        (["show", "--where", "heap>3M"], "heap 48.0MiB 1.00KiB"),
        (["explain", "step", "--no-tables"], "heap: mean: 1.67MiB"),
        (["check", "step: heap <= 48MB"], "is 48.0MiB"),
        (["check", "step: allocated-bytes < 51M"], "is 50,331,648B"),
    ],
)
def test_commands_show_sizes(command, expected):
    printed = perfzone(command[0], "rec", *command[1:]).stdout
    assert expected in " ".join(printed.split())


def test_the_report_of_all_nine_events_fits_the_width():
    lines = perfzone("report", "rec", "--sort", "allocated-bytes").stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert set(EVENTS[1:]) <= set(" ".join(lines).split())


def test_json_has_whole_numbers():
    shown = strict_json(perfzone("show", "rec", "--where", "heap>3M", "--format", "json").stdout)
    assert shown["counters"]["heap"] == {"value": LARGE, "p50": SMALL}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("heap > 2M", [BETWEEN, LARGE]),
        ("heap > 2MB", [LARGE]),
        ("allocated-bytes>2MiB", [LARGE]),
        ("heap=48MiB", [LARGE]),
        ("heap!=1KiB", [BETWEEN, LARGE]),
        ("allocations>1k", []),
    ],
)
def test_where_takes_an_event(condition, expected):
    assert pz.load("rec").calls("step", where=condition)["heap"].to_pylist() == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["report", "--where", "heap>2ms"], "must be compared with a size"),
        (["report", "--where", "allocations>2MB"], "must be compared with a count"),
        (["report", "--by", "heap"], "--by takes a tag, but heap is an event"),
        (["check", "step: heap < 2ms"], "gives a time"),
        (["check", "step: mean(heap) < 5%"], "gives a share"),
        (["check", "step: allocations < 2MiB"], "gives a size"),
    ],
)
def test_a_unit_that_does_not_suit_the_event_is_refused(command, message):
    assert message in error_line(perfzone(command[0], "rec", *command[1:], status=2))


def test_an_event_that_was_not_recorded_is_said_to_need_its_option():
    file = handmade.File()
    file.thread().call("step", 0, 10)
    with pytest.raises(ValueError, match="run with -e io"):
        file.load().calls(where="read-bytes>1M")
