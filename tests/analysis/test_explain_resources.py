"""explain names an allocation, a read or a write only if that can have cost the extra time."""

import itertools

import handmade
import pytest
from explaining import FAULTS, PREEMPTED, causes, found, is_slow, kinds_and_names, steps
from sampled_steps import FETCH, WORK, Program

from perfzone._base.resource_names import SET_OF

EVENTS = list(SET_OF)
KIB, MIB, GIB = 2**10, 2**20, 2**30
ALLOCATION, DISK_READ = ("counter", "allocated-bytes"), ("counter", "disk-read-bytes")
BLOCKED = ("blocked", "blocked")


def count(step, faults=0, **counts):
    step.thread.count(FAULTS, faults)
    for name, value in counts.items():
        slot = handmade.DEFAULT_SLOTS + EVENTS.index(name.replace("_", "-"))
        step.thread.count(slot, value)


def recorded(slow, usual=None, events=EVENTS, is_slow=is_slow):
    """Every call allocates 12 KiB or so, and counts what is `usual`. `slow(step)` adds to some."""

    def body(step, index, rng):
        count(step, allocated_bytes=12 * KIB + rng.randrange(32), allocations=100, **usual or {})
        if is_slow(index):
            slow(step)

    file = handmade.File()
    file.events, file.automatic = events, {"gc"}
    return steps(body, file=file)


def doing(work_us=0, waits_us=(), **counts):
    def slow(step):
        count(step, **counts)
        step.work(work_us)
        for us in waits_us:
            step.wait(us)

    return slow


TEMPORARY = doing(30_000, allocated_bytes=48 * MIB, allocations=2, faults=12_289)

# ---- Memory ----


def test_a_large_temporary_is_the_only_finding_and_has_its_amounts():
    result = found(recorded(TEMPORARY))
    (cause,) = result["causes"]
    assert (cause["kind"], cause["name"]) == ALLOCATION
    assert cause["slow_count"] == pytest.approx(48 * MIB + 12 * KIB, abs=32)
    assert cause["typical_count"] == pytest.approx(12 * KIB, abs=32)
    assert result["verdict"][0] == (
        "Slow calls allocate more memory: 48.0MiB, where 12.0KiB is typical."
    )
    assert result["verdict"][2] == (
        "The extra memory costs 12,300 more page faults, which can explain nearly all of the "
        "extra time."
    )
    assert "also differ" not in " ".join(result["verdict"])
    assert "reuse one buffer" in result["suggestions"][0]


def test_an_event_is_known_by_its_full_name():
    events = ["heap\0allocated-bytes", *EVENTS[1:]]
    (cause,) = found(recorded(TEMPORARY, events=events))["causes"]
    assert cause["name"] == "heap"
    assert cause["evidence"].startswith("Slow calls allocate more memory: 48.0MiB")


@pytest.mark.parametrize(
    "slow",
    [
        doing(600, allocated_bytes=16 * MIB, allocations=2),
        doing(5000, allocated_bytes=80 * MIB, allocations=40),
        doing(3600, allocated_bytes=48 * MIB, allocations=4, faults=25),
        doing(8000, allocated_bytes=8 * MIB, allocations=200_000, faults=1300),
    ],
    ids=["reused", "several reused", "huge pages", "small objects that are kept"],
)
def test_memory_that_was_filled_is_a_cause(slow):
    assert causes(recorded(slow)) == [ALLOCATION]


@pytest.mark.parametrize(
    "slow",
    [
        doing(100_000, allocated_bytes=GIB, allocations=2, faults=1),
        doing(30_000, allocated_bytes=GIB, allocations=100_000, faults=3),
        doing(5000, allocated_bytes=48 * MIB, allocations=2, faults=1),
        doing(5000, allocated_bytes=40 * KIB, allocations=2, faults=10),
        doing(3000, allocated_bytes=10 * MIB, allocations=330_000),
        doing(12_000, allocated_bytes=8 * MIB, allocations=3),
        doing(5000, peak_rss_growth=48 * MIB),
    ],
    ids=["untouched", "beside a loop", "less untouched", "a few kB", "a loop", "a sort", "peak"],
)
def test_memory_is_not_blamed_for_work_that_it_cannot_have_cost(slow):
    result = found(recorded(slow))
    assert result["causes"] == []
    assert "allocate" not in " ".join(result["verdict"])


@pytest.mark.parametrize(("quickest_us", "expected"), [(10_000, [ALLOCATION]), (200_000, [])])
def test_slow_huge_pages_are_blamed_only_if_the_same_bytes_are_sometimes_quick(
    quickest_us, expected
):
    times_us = itertools.cycle([quickest_us, 200_000, 200_000])

    def slow(step):
        doing(next(times_us), allocated_bytes=110 * MIB, allocations=4, faults=56)(step)

    assert causes(recorded(slow)) == expected


def test_more_blocks_of_the_usual_size_are_more_of_the_same_work():
    def body(step, index, _):
        rounds = 50 if is_slow(index) else 1
        count(step, allocated_bytes=rounds * 256 * KIB, allocations=rounds * 6)
        step.work(2000 * is_slow(index))

    file = handmade.File()
    file.events = EVENTS
    assert causes(steps(body, file=file)) == []


def test_memory_keeps_its_part_of_calls_that_were_mostly_preempted():
    def slow(step):
        TEMPORARY(step)
        step.wait(45_000, PREEMPTED)

    result = found(recorded(slow))
    assert kinds_and_names(result) == [("preempted", "preempted"), ALLOCATION]
    assert result["causes"][1]["effect"] == pytest.approx(0.4, abs=0.01)
    assert " ".join(result["verdict"]).count("Slow calls allocate") == 1


def test_memory_cannot_cost_a_wait():
    assert causes(recorded(doing(300, [9000], allocated_bytes=16 * MIB))) == [BLOCKED]


@pytest.mark.parametrize("size", [4 * KIB, 8 * GIB])
def test_faults_of_memory_that_was_not_allocated_keep_the_blame(size):
    slow = doing(9000, allocated_bytes=size, allocations=1, faults=4000)
    assert causes(recorded(slow)) == [("counter", "page-faults")]


def test_an_allocation_comes_before_the_zone_that_made_it():
    def slow(step):
        step.thread.begin("decode", step.now)
        TEMPORARY(step)
        step.thread.end(step.now)

    assert causes(recorded(slow)) == [ALLOCATION, ("child", "decode")]


@pytest.mark.parametrize(("faults", "expected"), [(2000, [ALLOCATION]), (0, [])])
def test_objects_come_before_collections_only_if_they_were_kept(faults, expected):
    def slow(step):
        doing(4000, allocated_bytes=8 * MIB, allocations=100_000, faults=faults)(step)
        step.call("gc", us=40_000)

    assert causes(recorded(slow)) == [*expected, ("gc", "gc")]


def test_a_tag_that_describes_the_input_takes_the_credit_and_one_resource_is_told():
    def slow(step):
        step.thread.tag("size", "large")
        TEMPORARY(step)

    result = found(recorded(slow))
    assert kinds_and_names(result) == [("tag", "size")]
    assert "in allocated-bytes, but that explains nothing that size does" in result["verdict"][3]
    assert result["verdict"][4].startswith("Slow calls allocate more memory: 48")


def test_first_calls_that_raise_the_peak_are_a_warm_up():
    slow = doing(5000, allocated_bytes=8 * MIB, peak_rss_growth=8 * MIB, faults=2048)
    result = found(recorded(slow, is_slow=lambda index: index < 10))
    assert result["verdict"][0].startswith("The first 10 calls are slow (a warm-up)")
    assert "peak-rss-growth" not in " ".join(result["verdict"])


def test_a_warm_up_tells_of_a_first_call_that_is_far_slower_than_the_rest_of_it():
    def body(step, index, _):
        step.work(300_000 if index == 0 else 5000 if index < 10 else 0)

    verdict = found(steps(body))["verdict"]
    assert verdict[0].startswith("The first 10 calls are slow (a warm-up): they usually take 5.")
    assert verdict[2].endswith("The very first call took 300ms.")


def test_a_slight_warm_up_is_not_blamed_for_far_slower_calls_that_fall_within_it():
    def body(step, index, _):
        step.work(200 if index < 70 else 0)
        step.work(30_000 if index in (9, 20, 33, 41, 58, 64, 110, 170, 205, 290) else 0)

    result = found(steps(body))
    (warm_up,) = [pattern for pattern in result["patterns"] if pattern["kind"] == "warm-up"]
    assert warm_up["effect"] == 0
    assert "The warm-up has" not in " ".join(result["verdict"])


def test_page_faults_with_no_count_of_bytes_suggest_recording_it():
    def body(step, index, _):
        if is_slow(index):
            step.thread.count(FAULTS, 4000)
            step.work(9000)

    assert "-e memory" in found(steps(body))["suggestions"][0]


# ---- Reading and writing ----


@pytest.mark.parametrize(
    ("usual", "more_read", "typical_ones"),
    [(4 * MIB, 0, "find it in the page cache"), (0, 4 * MIB, "read nothing from it")],
)
def test_a_read_from_the_disk_takes_the_place_of_its_wait(usual, more_read, typical_ones):
    slow = doing(500, [2000, 2000], disk_read_bytes=4 * MIB, read_bytes=more_read)
    result = found(recorded(slow, {"read_bytes": usual}))
    assert kinds_and_names(result) == [DISK_READ, BLOCKED]
    assert result["verdict"][0] == (
        f"Slow calls wait to read from the disk: 4.00MiB, where typical ones {typical_ones}."
    )
    assert "stop and wait" not in " ".join(result["verdict"])


def test_a_call_that_read_the_disk_and_waited_once_waited_for_the_disk():
    assert causes(recorded(doing(100, [9000], disk_read_bytes=4 * KIB))) == [DISK_READ, BLOCKED]


@pytest.mark.parametrize(
    "slow",
    [
        doing(200, [9000], read_bytes=4 * MIB, allocated_bytes=4 * MIB),
        doing(100, [200, 9000], disk_read_bytes=4 * KIB),
        doing(100, [9000], written_bytes=MIB, disk_written_bytes=MIB, write_syscalls=1),
    ],
    ids=["a cached read", "a small miss", "a buffered write"],
)
def test_io_is_not_blamed_for_a_sleep_beside_it(slow):
    assert causes(recorded(slow)) == [BLOCKED]


def test_a_disk_cannot_cost_work_or_preemption():
    assert causes(recorded(doing(40_000, [1000], disk_read_bytes=4 * MIB))) == []

    def slow(step):
        count(step, disk_read_bytes=4 * MIB)
        step.wait(9000, PREEMPTED)

    assert causes(recorded(slow)) == [("preempted", "preempted")]


@pytest.mark.parametrize(
    ("slow", "name", "words"),
    [
        (
            doing(3000, read_bytes=16 * MIB, allocated_bytes=16 * MIB),
            "read-bytes",
            "read more data: 16.0MiB",
        ),
        (
            doing(3000, written_bytes=8 * MIB, disk_written_bytes=8 * MIB),
            "written-bytes",
            "write more data: 8",
        ),
        (
            doing(2000, read_bytes=2000, read_syscalls=2000),
            "read-syscalls",
            "make more system calls to read: 2,000",
        ),
    ],
)
def test_copying_and_system_calls_can_cost_work(slow, name, words):
    (cause,) = found(recorded(slow))["causes"]
    assert cause["name"] == name
    assert cause["evidence"].startswith(f"Slow calls {words}")


def test_a_read_is_not_blamed_for_the_parsing_of_it():
    assert causes(recorded(doing(40_000, read_bytes=4 * MIB, read_syscalls=64))) == []


def sampled(counts, *waits, events=EVENTS):
    """Each wait is its milliseconds, and what the samples saw."""

    def slow(program):
        if counts:
            count(program.step, **counts)
        for ms, waiting in waits:
            program.wait(ms, [FETCH if waiting == "file" else WORK], waiting)

    return found(Program(slow, events).recording)


@pytest.mark.parametrize("event", ["disk-read-bytes", "disk-written-bytes"])
def test_samples_can_show_a_slow_disk_and_their_line_follows(event):
    result = sampled({event: 8 * KIB}, (15, "file"), (15, "file"))
    assert kinds_and_names(result) == [("counter", event), BLOCKED]
    assert "8.00KiB" in result["verdict"][0]
    assert "app.py:3 in handle, waiting on a file" in result["verdict"][2]


@pytest.mark.parametrize("event", ["disk-read-bytes", "disk-written-bytes"])
def test_samples_can_clear_the_disk(event):
    assert kinds_and_names(sampled({event: 4 * MIB}, (2, "file"), (30, "sleep"))) == [BLOCKED]


@pytest.mark.parametrize("events", [(), EVENTS])
def test_a_wait_on_a_file_suggests_recording_io_unless_it_was(events):
    suggestions = sampled({}, (30, "file"), events=events)["suggestions"]
    assert any("-e io" in each for each in suggestions) == (not events)


def test_the_resources_are_correlated_with_the_duration_alone():
    pairs = found(recorded(TEMPORARY))["correlations"]
    assert {pair["a"] for pair in pairs if pair["b"] in EVENTS} == {"duration_ns"}
