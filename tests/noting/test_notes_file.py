"""The file of the machine's notes: its size limit, its sharing, and damage to it."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
from handmade_machine import MS, Notes, busy, line

from perfzone.noting.budget import Budget
from perfzone.noting.journal import Journal
from perfzone.recording.directory import Source
from perfzone.recording.machine import (
    NO_LIMIT,
    BusyProcess,
    BusyThread,
    OomKill,
    Period,
    machine_of,
)
from perfzone.recording.machine_files import Launcher, Start, Stop, decode, encode, read_machines

START = Start(1, "host", 2, [0, 1], 1 << 30, "group", {})
PATH = Path("notes.pzm")
STEP_NS = 250 * MS


def machines(directory="."):
    return read_machines(Source(Path(directory)))


def test_a_period_comes_back_as_it_went():
    process = BusyProcess(1, 'é\n"\udcff', 5, (0, 1), True, True, 2, -5, (BusyThread(2, 3, 1),))
    period = Period(1, 2, NO_LIMIT, busy_ns={1: 10 * MS}, stolen_ns={}, processes=(process,))
    assert decode(encode(period)) == period


def test_a_long_run_stays_within_its_limit_and_keeps_its_totals_and_its_trouble():
    journal, steps, troubled = Journal(PATH, 32_000), 3000, range(500, 504)
    assert journal.try_to_lead()
    journal.add(START, Launcher(1, 3, 0))
    for step in range(steps):
        throttled_ns = MS * (step in troubled)
        journal.add(Period(step * STEP_NS, (step + 1) * STEP_NS, 0.5, None, 2, 0, throttled_ns))
        if step == troubled[0]:
            journal.add(OomKill(1, 2, 1, (), 0, None))
        journal.flush()
        journal.thin_a_little()
        assert PATH.stat().st_size <= 32_000
    (machine,) = machines()
    periods = machine.periods
    assert (machine.state, machine.ranks, len(machine.oom_kills)) == ("running", {3}, 1)
    assert (periods[0].start_ns, periods[-1].end_ns) == (0, steps * STEP_NS)
    assert all(one.end_ns == other.start_ns for one, other in itertools.pairwise(periods))
    assert sum(each.quota_periods for each in periods) == 2 * steps
    assert sum(each.length_ns for each in periods if each.throttled_ns) == 4 * STEP_NS
    assert periods[-20].length_ns == STEP_NS < periods[0].length_ns / 10
    journal.close()
    assert [path.name for path in Path().iterdir()] == [PATH.name]


def test_kills_without_end_are_bounded_too():
    journal = Journal(PATH, 8000)
    journal.add(START, Launcher(1, 3, 0))
    for step in range(600):
        journal.add(Period(step, step + 1), OomKill(step, step + 1, 1, (), 0, None))
        journal.flush()
        journal.thin_a_little()
    journal.close()
    (machine,) = machines()
    assert (machine.oom_kills[-1].end_ns, machine.ranks) == (600, {3})
    assert PATH.stat().st_size <= 8000


def test_one_launcher_leads_and_hears_of_the_others_until_it_goes():
    leader, follower = Journal(PATH, 4000), Journal(PATH, 4000)
    assert leader.try_to_lead()
    follower.add(Launcher(7, 1, 0))
    follower.flush()
    first_inode = PATH.stat().st_ino
    leader.add(START)
    for step in itertools.takewhile(lambda _: PATH.stat().st_ino == first_inode, range(1000)):
        leader.add(Period(step, step + 1))
        leader.flush()
        leader.thin_a_little()
    assert list(filter(None, map(decode, leader.lines_of_others()))) == [Launcher(7, 1, 0)]
    assert not follower.try_to_lead()
    leader.add(Stop(False))
    leader.close()
    assert follower.try_to_lead()
    follower.add(START)
    follower.close()
    assert machines()[0].state == "ended"


def three_periods():
    notes = Notes()
    for step in range(3):
        notes.period(step, step + 1, processes=[busy(9, "rival", 1)])
    return notes


def test_a_cut_file_gives_what_is_whole():
    lines = three_periods().lines
    whole = b"".join(lines)
    for size in range(0, len(whole) + 1, 7):
        PATH.write_bytes(whole[:size])
        kept = sum(end <= size for end in itertools.accumulate(map(len, lines)))
        assert [len(each.periods) for each in machines()] == ([kept - 1] if kept else [])


def test_damage_costs_only_its_lines():
    start, first, second, third = three_periods().lines
    later = line("period", 5, 6, *[None] * 30) + line("of a later release", 1) + line("period")
    damaged = start[:-3], first, second.replace(b"rival", b"rivet"), bytes(50), third, later, start
    PATH.write_bytes(b"\n".join(damaged))
    Path("directory.pzm").mkdir()
    (machine,) = machines()
    assert [each.start_ns for each in machine.periods] == [0, 2, 5]


@pytest.mark.parametrize(("rank", "cpu_count"), [(0, 2), (1, 4), (2, None)])
def test_ranks_under_different_limits_each_have_their_own_notes(rank, cpu_count):
    shared, own = Notes("node", cpus=2), Notes("node", cpus=4)
    shared.rank(0)
    shared.rank(1)
    own.rank(1, at_ns=5)
    shared.write("rec/shared.pzm")
    own.write("rec/own.pzm")
    both = machines("rec")
    found = machine_of(both, SimpleNamespace(boot=both[0].boot, rank=rank, start_ns=0))
    assert (found and found.cpu_count) == cpu_count


def test_a_debt_is_repaid_at_the_budget_s_share():
    budget = Budget(0.001, 0)
    budget.earn(10**12)  # Savings have a bound.
    budget.spend(12 * MS)
    assert (budget.has_savings, budget.time_to_repay_ns) == (False, pytest.approx(2000 * MS))
    budget.earn(10**12 + 2001 * MS)
    assert (budget.has_savings, budget.time_to_repay_ns) == (True, 0)
