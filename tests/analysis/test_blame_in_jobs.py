"""In a job, blame goes to the rank and the zone that hold up the others, or else to none."""

import json
import random
import re
import sys
import textwrap

import pytest
from handmade import File
from helpers import MS, mpiexec, needs, perfzone, script
from jobs import MPI_PREAMBLE, write_independent_ranks, write_job

import perfzone as pz
from perfzone.queries.ranks import read_imbalance
from perfzone.recording.directory import ignore_progress
from perfzone.recording.opening import open_source


def straggler():
    found = read_imbalance(open_source("rec"), None, ignore_progress).straggler
    return found and found.rank


def jittered(steps, ranks, slow=(), ms=10):
    """Work of about `ms`. `slow` has pairs of a step and a rank, which take 50 ms more."""
    generator = random.Random(1)
    work_ms = [[ms * generator.uniform(0.98, 1.02) for _ in range(ranks)] for _ in range(steps)]
    for step, rank in slow:
        work_ms[step][rank] += 50
    return work_ms


@pytest.mark.parametrize(
    ("work_ms", "idle_ms"),
    [
        ([[0.0001, 0.00013]], 0),
        ([[0.001, 0.002, 0.001]] * 100, 0),
        ([[10, 12]], 0),
        ([[1, 3]] * 10, 60_000),
    ],
    ids=["30 ns", "steady but tiny", "one call", "nothing beside the run"],
)
@pytest.mark.parametrize("marked", [("work", "wait"), ("work",)])
def test_lateness_that_cannot_matter_makes_no_straggler(work_ms, idle_ms, marked):
    write_job(work_ms, marked=marked, idle_ms=idle_ms)
    assert straggler() is None


def test_nanoseconds_single_out_no_rank_in_a_zone_or_a_frame():
    write_job([[0.0001, 0.00013]] * 3)
    found = json.loads(perfzone("ranks", "rec", "--format", "json").stdout)
    assert [each["straggler"] for each in found["zones"] + found["frames"]] == [None] * 6
    assert "is the" not in perfzone("ranks", "rec").stdout


@pytest.mark.parametrize("write", [write_job, write_independent_ranks])
def test_the_unluckiest_of_equal_ranks_is_no_straggler_and_a_slower_one_is(write):
    """By chance, the last of these ranks is usually over a tenth behind the others."""
    false_alarms = found = 0
    for seed in range(20):
        generator = random.Random(seed)
        work_ms = [[generator.expovariate(1 / 10) for _ in range(4)] for _ in range(40)]
        write(work_ms)
        false_alarms += straggler() is not None
        write([[first, 2.5 * second, *rest] for first, second, *rest in work_ms])
        found += straggler() == 1
    assert false_alarms <= 1
    assert found >= 19


def test_one_long_stall_makes_a_straggler_but_not_stalls_that_every_rank_has():
    write_independent_ranks(jittered(1000, 3, [(333, 2)], ms=0.1))
    assert straggler() == 2
    stalls = [(101 + 90 * at, at % 3) for at in range(7)]
    write_independent_ranks(jittered(1000, 3, stalls, ms=0.1))
    assert straggler() is None


def tail():
    """The costliest tail, and what the report says of waits."""
    report = pz.load("rec").report().as_dict()
    return report["costliest_tail"], "".join(note for note in report["notes"] if "waits" in note)


RARE_STEPS = 13, 101, 203, 307, 411, 463  # None is in a systematic sample.
CAUSED_BY_RANK_1 = "The slowest calls of wait are waits for rank 1, caused by slow calls of work."


@pytest.mark.parametrize(("ranks", "neighbours_only"), [(2, False), (4, False), (6, True)])
def test_a_tail_of_waits_is_traced_to_the_rank_and_the_zone_that_were_slow(ranks, neighbours_only):
    work_ms = jittered(500, ranks, [(step, 1) for step in RARE_STEPS])
    write_job(work_ms, neighbours_only=neighbours_only, wait_ms=[5] * 500)
    assert tail() == ("work", CAUSED_BY_RANK_1)


def test_every_form_of_the_report_leads_to_the_cause():
    write_job(jittered(500, 4, [(step, 1) for step in RARE_STEPS]))
    text = " ".join(perfzone("report", "rec").stdout.split())
    assert text.endswith(f"{CAUSED_BY_RANK_1} To see why: perfzone explain rec work")
    page = perfzone("report", "rec", "--format", "html").stdout
    assert re.search(r"Rank 1 \(on node\) is the straggler[^\"]* mostly in work\.", page)
    assert "The same cause also slows wait and step." in page
    assert re.findall(r'"name": ?"(\w+)", ?"study": ?\d+, ?"blocks"', page) == ["work"]


def test_a_rank_that_is_always_slow_is_the_cause_of_the_waits():
    write_job([[first, 5 * second, *rest] for first, second, *rest in jittered(300, 4)])
    assert tail()[0] == "work"


def test_a_zone_that_is_slow_on_several_ranks_is_named_without_a_rank():
    write_job(jittered(500, 4, zip(RARE_STEPS, (0, 1, 0, 2, 0, 0), strict=True)))
    assert tail() == ("work", CAUSED_BY_RANK_1.replace("rank 1", "other ranks"))


def test_waits_for_work_that_is_not_marked_name_no_zone():
    write_job(jittered(500, 4, [(step, 1) for step in RARE_STEPS]), marked=["wait"])
    zone, note = tail()
    assert zone is None
    assert "waits for rank 1, and no one zone" in note
    assert "perfzone explain" not in perfzone("report", "rec").stdout


def test_an_exchange_that_is_slow_on_every_rank_keeps_its_tail():
    write_job(jittered(500, 4), wait_ms=[50 if step in RARE_STEPS else 0.01 for step in range(500)])
    assert tail() in [("wait", ""), ("step", "")]


def test_ranks_that_never_wait_and_drift_apart_keep_their_tail():
    """Each rank's slow call ends just as a rank that was slow earlier reaches the same call."""
    slow = [(32 * (1 + at), at % 2) for at in range(12)]
    write_independent_ranks(jittered(500, 2, slow, ms=1))
    assert tail() == ("work", "")


def test_work_that_only_one_rank_does_is_found_across_hosts():
    for rank, uptime_ns in enumerate((5000 * MS, 70 * MS)):
        file = File(start_ns=uptime_ns)
        thread, clock = file.thread(), uptime_ns + MS
        for step in range(200):
            saving_ns = 40 * MS if step % 19 == 7 else 0
            if saving_ns and rank == 0:
                thread.call("save", clock, clock + saving_ns)
            thread.call("wait", clock + (saving_ns if rank == 0 else 0), clock + saving_ns + MS)
            clock += saving_ns + 2 * MS
        file.properties = [f"rank={rank} 2", f"host=node{rank}"]
        file.write(f"rec/{rank}.pzr")
    zone, note = tail()
    assert (zone, "waits for rank 0" in note) == ("save", True)


@needs("mpi4py")
def test_under_real_mpi_the_report_points_past_the_barrier():
    steps = """
    for step in range(100):
        with pz.zone("work"):
            time.sleep(0.5 if world.rank == 2 and step in (13, 41, 77) else 0.001)
        with pz.zone("barrier"):
            wait_for_all()
    """
    program = script(MPI_PREAMBLE + textwrap.dedent(steps))
    perfzone("run", "-o", "rec", "--", *mpiexec(4), sys.executable, program)
    assert tail() == (
        "work",
        "The slowest calls of barrier are waits for rank 2, caused by slow calls of work.",
    )
