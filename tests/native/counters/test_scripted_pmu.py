"""Hardware counters on a PMU that misbehaves to order. There, `work(n)` is n cycles."""

import errno
import json
import textwrap

import pytest
from helpers import MS, PERFZONE, flat, perfzone, python, row, rows, script, warnings_of
from machines import CONTROLS, HYBRID, ONE_PMU, refusing_perf, scripted

import perfzone as pz

TWELVE = [f"r{7 * number + 1:x}" for number in range(1, 13)]  # each counts 2 a cycle


def near(value):
    """Each of the recorder's own reads takes a nanosecond."""
    return pytest.approx(value, abs=20)


def record(source, events, *options, pmus=ONE_PMU, read="syscall", status=0, **machine):
    program = script(CONTROLS + textwrap.dedent(source))
    env = {**scripted(pmus, **machine), "PERFZONE_READ": read}
    result = perfzone(
        "run", "-o", "rec", "-e", ",".join(events), *options, program, env=env, status=status
    )
    return (pz.load("rec") if status == 0 else None), result.stderr


def sources(rec, event):
    return rec.report().as_dict()["processes"][0]["sources"][event]


LONG_AND_SHORT = """
    with pz.zone("long"):
        work(50_000_000)
    for trial in range(200):
        with pz.zone("short"):
            work(30_000)
"""


def test_twelve_events_on_six_counters_are_marked_as_estimates():
    rec, report = record(LONG_AND_SHORT, TWELVE)
    for event in TWELVE:
        for zone, cycles in (("long", 50 * MS), ("short", 6 * MS)):
            counter = flat(rec)[zone]["counters"][event]
            assert counter["status"] == "estimated"
            assert counter["value"] == pytest.approx(2 * cycles, rel=0.001)
        assert row(rec, "long")[f"coverage.{event}"] == pytest.approx(0.5, abs=0.01)

    calls = [(call["r8"], call["coverage.r8"]) for call in rows(rec, "short")]
    assert {count for count, coverage in calls if coverage == 0} == {None}
    assert all(count == near(60_000) for count, coverage in calls if coverage == 1)
    assert any(0 < coverage < 1 for _, coverage in calls)
    partial = sum(coverage < 1 for _, coverage in calls)
    assert (
        f"{partial} of 200 calls not wholly covered"
        in flat(rec)["short"]["counters"]["r8"]["reason"]
    )
    assert "~100M" in report
    assert max(map(len, report.splitlines())) <= 100

    verdict = perfzone("check", "rec", "short: p99(r8) < 70000", status=3).stdout
    assert f"{partial} of 200 calls have no exact r8" in verdict


def test_passes_make_twelve_events_exact():
    rec, report = record(LONG_AND_SHORT, TWELVE, "--passes", "auto")
    assert "pass 2 of 2" in report
    assert flat(rec)["short"]["calls"] == 200
    for event in TWELVE:
        assert flat(rec)["long"]["counters"][event] == {
            "value": near(100 * MS),
            "status": "exact",
            "reason": None,
        }
        assert [call[event] for call in rows(rec, "short")] == [near(60_000)] * 200


def test_the_trial_attribute_rotates_the_groups():
    source = """
        with pz.zone("all"):
            for trial in range(-1, 3):
                pz.set_attrs(trial=trial)
                with pz.zone("trial"):
                    work(1_000_000)
    """
    rec, _ = record(source, [*TWELVE, "minor-faults"], read="register")
    for call in rows(rec, "trial"):
        counted = TWELVE[6:] if call["tag.trial"] % 2 else TWELVE[:6]
        assert {event: call[event] for event in TWELVE if call[event] is not None} == dict.fromkeys(
            counted, near(2 * MS)
        )
    assert all(row(rec, "all")[event] is None for event in TWELVE)
    assert row(rec, "all")["minor-faults"] is not None
    assert "2 of 4 calls" in flat(rec)["trial"]["counters"]["r8"]["reason"]


ONE_CALL = "with pz.zone('z'): work(1_000_000)"


def test_a_group_that_opens_but_never_runs_is_split():
    rec, report = record(ONE_CALL, TWELVE[:6], "--passes", "auto", watchdog=1)
    assert "pass 2 of 2" in report
    assert [row(rec, "z")[event] for event in TWELVE[:6]] == [near(2 * MS)] * 6


@pytest.mark.parametrize(
    ("machine", "missing", "words"),
    [
        ({"watchdog": 6}, ["cycles", "instructions", "r8"], "never gets a counter"),
        ({"silent": 99}, ["cycles", "instructions", "r8"], "reads 0 for a busy loop"),
        ({"silent": 0}, ["cycles"], "reads 0 for a busy loop"),
        ({"lacks": 0}, ["cycles"], "this CPU does not have it"),
    ],
)
def test_an_event_that_cannot_count_is_null_and_named_once(machine, missing, words):
    rec, report = record(ONE_CALL, ["ipc", "r8"], **machine)
    call = row(rec, "z")
    assert [event for event in ("cycles", "instructions", "r8") if call[event] is None] == missing
    (warning,) = warnings_of(rec)
    assert warning.startswith(f"cannot count {', '.join(missing)}: ")
    assert words in warning
    assert " ".join(report.split()).count(words) == 1
    assert flat(rec)["z"]["ratios"] == {}


@pytest.mark.parametrize("read", ["syscall", "register"])
def test_a_falling_scale_factor_gives_no_negative_count(read):
    source = """
        pmu.pmu_take(6)
        with pz.zone("starved"):
            work(9_000_000)
        with pz.zone("half"):
            work(1_000_000)
            pmu.pmu_take(0)
            work(1_000_000)
        with pz.zone("whole"):
            work(1_000)
    """
    rec, _ = record(source, ["ipc"], read=read)
    starved, half, whole = ((call["cycles"], call["coverage.cycles"]) for call in rows(rec))
    assert starved == (None, 0)
    assert half == (near(2 * MS), pytest.approx(0.5, abs=0.001))
    assert whole == (near(1000), 1)
    assert flat(rec)["starved"]["counters"]["cycles"]["status"] == "missing"


def test_ratios_are_only_of_events_counted_together():
    events = ["r8", "cycles", "branches", "rf", "instructions", "branch-misses"]
    rec, report = record("with pz.zone('z'): work(10_000_000)", events, counters=3)
    assert flat(rec)["z"]["ratios"] == {"ipc": 2, "branch-miss-rate": 6 / 5}
    assert "ipc" in report


def test_no_ratio_is_made_of_two_groups():
    rec, _ = record("with pz.zone('z'): work(10_000_000)", ["ipc"], counters=1)
    assert row(rec, "z")["instructions"] == pytest.approx(20 * MS, rel=0.001)
    assert flat(rec)["z"]["ratios"] == {}


@pytest.mark.parametrize("events", [["ipc"], ["ipc", "cpu-clock"]], ids=["alone", "with others"])
@pytest.mark.parametrize("read", ["syscall", "register"])
def test_registers_give_the_same_differences_as_read(read, events):
    source = """
        def call(name, before=int, during=int, after=int, cycles=1_000_000):
            before()
            with pz.zone(name):
                work(cycles // 2), during(), work(cycles // 2)
            after()
        call("short", cycles=100)
        call("wraps")
        call("index 0 at the end", during=lambda: pmu.pmu_hide(1))
        call("index 0 at both")
        call("index 0 at the start", during=lambda: pmu.pmu_hide(0))
        call("lock changes at the end", during=lambda: pmu.pmu_flicker(3))
        call("lock changes at the start", before=lambda: pmu.pmu_flicker(3))
        call("moves register", during=lambda: pmu.pmu_move(4))
        call("past 32 bits", cycles=2**40)
        call("past 48 bits", during=lambda: pmu.pmu_move(4), cycles=2**47 + 2**40)
        print(ctypes.c_long.in_dll(pmu, "pmu_register_reads").value, file=open("reads", "w"))
    """
    rec, _ = record(source, events, read=read)
    assert sources(rec, "cycles") == [{"syscall": "perf read"}.get(read, read)]
    with open("reads") as reads:
        assert (int(reads.read()) > 40) == (read == "register")
    counts = [(call["cycles"], call["instructions"]) for call in rows(rec)]
    expected = [100, *[MS] * 7, 2**40]
    assert counts[:-1] == [(near(cycles), near(2 * cycles)) for cycles in expected]
    assert counts[-1] == (near(2**47 + 2**40), None)  # too many for one record
    assert "coverage.cycles" not in rec.calls().column_names


@pytest.mark.parametrize(
    ("machine", "source"),
    [
        ({}, "perf read"),
        ({"slow_read": 1}, "register"),
        ({"slow_read": 1, "no_rdpmc": 1}, "perf read"),
        ({"slow_read": 1, "register_error": 12345}, "perf read"),
    ],
)
def test_the_trial_picks_the_fastest_way_that_is_right(machine, source):
    rec, _ = record(ONE_CALL, ["ipc"], read="", **machine)
    assert sources(rec, "cycles") == [source]
    assert row(rec, "z")["cycles"] == near(MS)


def test_a_hybrid_cpus_counts_are_added_and_not_scaled():
    source = """
        with pz.zone("moves"):
            work(3_000_000), pmu.pmu_move(10), work(7_000_000)
        with pz.zone("efficient"):
            work(5_000_000)
        with pz.zone("starved there"):
            work(5_000_000), pmu.pmu_take(6), work(5_000_000)
    """
    rec, _ = record(source, ["ipc", "cpu_core/cycles/", "cpu_atom/event=8/"], pmus=HYBRID)
    events = ["cycles", "instructions", "cpu_core/cycles/", "cpu_atom/event=8/"]
    assert [row(rec, "moves")[event] for event in events] == [near(n * MS) for n in (10, 20, 3, 14)]
    assert [row(rec, "efficient")[event] for event in events] == [
        near(n * MS) for n in (5, 10, 0, 10)
    ]
    statuses = {
        zone: {node["counters"][event]["status"] for event in events}
        for zone, node in flat(rec).items()
    }
    assert statuses == {"moves": {"exact"}, "efficient": {"exact"}, "starved there": {"estimated"}}


@pytest.mark.parametrize("level", [3, 4])
def test_a_paranoid_kernel_is_named_with_the_narrowest_fix(level):
    rec, report = record(ONE_CALL, ["instructions"], paranoid=level)
    assert f"paranoid is {level}; `sysctl kernel.perf_event_paranoid=2`" in report.splitlines()[0]
    assert row(rec, "z")["instructions"] is None
    assert row(rec, "z")["page-faults"] is not None


@pytest.mark.parametrize("machine", [{"pmus": {}, "lacks": 1}, {"paranoid": 3}])
def test_strict_exits_3_before_the_program_starts(machine):
    _, errors = record("open('started', 'w')", ["instructions"], "--strict", status=3, **machine)
    (line,) = errors.splitlines()
    assert ("no hardware counters" if "pmus" in machine else "paranoid") in line
    with pytest.raises(FileNotFoundError):
        open("started")  # noqa: SIM115


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS])
def test_seccomp_is_told_from_other_refusals(error):
    def refused(*arguments, status):
        command = [*PERFZONE, "run", "-e", "alignment-faults,minor-faults", *arguments]
        source = textwrap.dedent(refusing_perf(error)) + f"os.execv(sys.executable, {command})"
        return python(source, status=status).stderr.splitlines()[0]

    script("with pz.zone('z'): bytearray(10**7)", "zone.py")
    for line in refused("-o", "rec", "zone.py", status=0), refused("--strict", "zone.py", status=3):
        assert line.startswith("perfzone: cannot count alignment-faults: a seccomp filter")
        assert line.endswith("--cap-add PERFMON")
    assert row(pz.load("rec"), "z")["minor-faults"] > 0


def test_a_refused_read_never_swells_the_next_call():
    source = """
        for name, refusals in ("before", 0), ("at the end", 99), ("at the start", 0), ("next", 0):
            with pz.zone(name):
                pmu.pmu_refuse(0)
                work(1_000_000)
                pmu.pmu_refuse(refusals)
    """
    rec, _ = record(source, ["cycles"])
    assert [call["cycles"] for call in rows(rec)] == [near(MS), None, None, near(MS)]


def test_counters_and_bench_on_a_pmu_that_is_too_small():
    source = """
        import json
        with pz.Counters(EVENTS) as long:
            work(10_000_000)
        with pz.Counters(EVENTS) as short:
            work(1000)
        with pz.Counters("ipc", validate="branch-prediction-misses") as together:
            work(1000)
        result = pz.bench(lambda: work(1000), EVENTS, expect="cycles == 1000", repeat=3)
        each = long, short, together, result
        found = [[[counts[label], counts.status(label)] for label in counts] for counts in each]
        print(json.dumps([*found, together.ratios(), result.runs, result.kept]))
    """
    output = python(f"{CONTROLS}EVENTS = {TWELVE}" + textwrap.dedent(source), env=scripted()).stdout
    long, short, together, result, ratios, runs, kept = json.loads(output)
    assert long == [[pytest.approx(20 * MS, rel=0.001), "estimated"]] * 12
    assert sorted(short, key=str) == [[near(2000), "exact"]] * 6 + [[None, "missing"]] * 6
    assert together == [[near(count), "exact"] for count in (1000, 2000, 6000)]
    assert ratios == {"ipc": 2}
    assert result == [[2000, "exact"]] * 12 + [[1000, "exact"]]
    assert runs == kept == 9


def test_the_doctor_catches_a_pmu_that_counts_wrongly():
    report = perfzone("doctor", env=scripted(watchdog=1), status=1).stdout
    assert "cpu; 5 counters" in report
    assert "wrong    self-test       instructions reads" in report
