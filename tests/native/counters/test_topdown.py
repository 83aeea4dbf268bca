"""`-e topdown` on each kind of CPU, with known answers from the scripted PMU."""

import json
import textwrap

import pytest
from helpers import flat, perfzone, python, script, warnings_of
from machines import CONTROLS, HYBRID, NEOVERSE, SKYLAKE, ZEN, scripted

import perfzone as pz

SHARES = [
    f"topdown-{name}-rate"
    for name in ("retiring", "bad-spec", "fe-bound", "be-bound", "smt-contention")
]
ONE_CALL = "with pz.zone('z'): work(1_000_000)"


def listed(pmu, **events):
    """The files of sysfs. The terms are those of Linux 6.12's arch/x86/events/intel/core.c."""
    return {
        f"{pmu}/events/topdown-{name.replace('_scale', '.scale').replace('_', '-')}": text
        for name, text in events.items()
    }


def with_metrics(pmu):
    """The script gives these one to four of a cycle's ten slots."""
    names = "retiring", "bad_spec", "fe_bound", "be_bound"
    metrics = {name: f"event=0x00,umask={0x80 + at:#x}" for at, name in enumerate(names)}
    return {f"{pmu}/events/slots": "event=0x00,umask=0x4", **listed(pmu, **metrics)}


def like_gracemont(pmu):
    return listed(
        pmu,
        retiring="event=0xc2",
        bad_spec="event=0x73",
        fe_bound="event=0x71",
        be_bound="event=0x74",
    )


# These machines are the arguments of `scripted`, and a PERF_CPUID. `rates` are counts in a cycle.
ICE_LAKE = {"cpu": SKYLAKE, "topdown": 1, "sysfs": with_metrics("cpu")}
ATOM_RATES = "0xc2=4,0x73=1,0x71=2,0x74=1"
GRACEMONT = {"cpu": SKYLAKE, "sysfs": like_gracemont("cpu"), "rates": ATOM_RATES}
OLDER_EVENTS = listed(
    "cpu",
    total_slots="event=0x3c,umask=0x0",
    total_slots_scale=4,
    slots_issued="event=0xe,umask=0x1",
    slots_retired="event=0xc2,umask=0x2",
    fetch_bubbles="event=0x9c,umask=0x1",
)
RECOVERY = listed("cpu", recovery_bubbles="event=0xd,umask=0x3,cmask=1", recovery_bubbles_scale=4)
OLDER_RATES = "0x3c=10,0x10e=14,0x2c2=12,0x19c=6,0x100030d=1"
OLDER = {"cpu": SKYLAKE, "sysfs": OLDER_EVENTS | RECOVERY, "rates": OLDER_RATES}


def zen(generation, cycles, retired=6, dispatched=9, front=3, back=10, smt=2, **script):
    rates = {0x76: cycles, 0xC1: retired, 0x7AA: dispatched}
    rates |= {0x1_0000_01A0: front, 0x1_0000_1EA0: back, 0x1_0000_60A0: smt}
    text = ",".join(f"{config:#x}={rate}" for config, rate in rates.items())
    return {"cpu": ZEN[generation], "rates": text, **script}


ZEN_SHARES = [6 / 24, 3 / 24, 3 / 24, 10 / 24, 2 / 24]


def environment(cpu, read="syscall", **machine):
    return {**scripted(**machine), "PERF_CPUID": cpu, "PERFZONE_READ": read}


def record(source, machine, events="topdown", *options):
    program = script(CONTROLS + textwrap.dedent(source))
    perfzone("run", "-o", "rec", "-e", events, *options, program, env=environment(**machine))
    return pz.load("rec")


def shares(values):
    return pytest.approx(dict(zip(SHARES, values, strict=False)), abs=1e-4)


def report_text():
    return " ".join(perfzone("report", "rec").stdout.split())


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        pytest.param(ICE_LAKE, [0.1, 0.2, 0.3, 0.4], id="Ice Lake"),
        pytest.param(GRACEMONT, [4 / 8, 1 / 8, 2 / 8, 1 / 8], id="Gracemont"),
        pytest.param(OLDER, [12 / 40, 6 / 40, 6 / 40, 16 / 40], id="Skylake"),
        pytest.param(zen(4, cycles=4), ZEN_SHARES, id="Zen 4"),
        pytest.param(zen(5, cycles=3), ZEN_SHARES, id="Zen 5"),
        pytest.param(zen(5, cycles=3, read="register"), ZEN_SHARES, id="by register"),
        pytest.param(zen(4, cycles=4, watchdog=1), ZEN_SHARES, id="beside the watchdog"),
        # The shares are of the cycles' slots, even if the other counts come to a little less.
        pytest.param(
            zen(4, cycles=4, back=9), [6 / 24, 3 / 24, 3 / 24, 9 / 24, 2 / 24], id="AMD's formula"
        ),
    ],
)
def test_the_shares_of_a_zone(machine, expected):
    node = flat(record(ONE_CALL, machine))["z"]
    assert node["ratios"] == shares(expected)
    assert node["ratio_reasons"] == {}
    assert {
        counter["status"] for name, counter in node["counters"].items() if "topdown" in name
    } == {"exact"}


def test_the_report_and_its_rules_have_them():
    record(ONE_CALL, zen(4, cycles=4))
    assert all(words in report_text() for words in (*SHARES, "25.00%", "41.67%", "8.33%"))
    perfzone("check", "rec", "z: topdown-be-bound-rate < 50%")
    perfzone("check", "rec", "z: topdown-be-bound-rate < 40%", status=1)


def test_counters_and_bench_have_them():
    source = """
        with pz.Counters("topdown") as long:
            work(1_000_000)
        with pz.Counters("topdown") as short:
            work(100)
        best = pz.bench(lambda: work(1_000_000), "topdown", repeat=2)
        name = "topdown-retiring-rate"
        reasons = [long.reason(name), short.reason(name)]
        print(json.dumps([long.ratios(), best.ratios(), short.ratios(), reasons, repr(short)]))
    """
    env = environment(**zen(5, cycles=3))
    output = python(f"import json{CONTROLS}{textwrap.dedent(source)}", env=env).stdout
    long, best, short, reasons, text = json.loads(output)
    assert long == shares(ZEN_SHARES)
    assert best == shares(ZEN_SHARES)
    assert short == dict.fromkeys(SHARES)
    assert reasons[0] is None
    assert "under 10,000 slots" in reasons[1]
    assert reasons[1] in text


def test_each_kind_of_core_has_its_own_shares():
    sysfs = with_metrics("cpu_core") | like_gracemont("cpu_atom")
    machine = {"cpu": SKYLAKE, "pmus": HYBRID, "topdown": 1, "sysfs": sysfs, "rates": ATOM_RATES}
    source = """
        with pz.zone("big"):
            work(1_000_000)
        with pz.zone("both"):
            work(1_000_000), pmu.pmu_move(10), work(3_000_000)
    """
    nodes = flat(record(source, machine))
    big = {
        f"cpu_core/{name}/": value
        for name, value in zip(SHARES, (0.1, 0.2, 0.3, 0.4), strict=False)
    }
    small = {
        f"cpu_atom/{name}/": value / 8 for name, value in zip(SHARES, (4, 1, 2, 1), strict=False)
    }
    assert nodes["both"]["ratios"] == pytest.approx(big | small)
    assert nodes["big"]["ratios"] == pytest.approx(big | dict.fromkeys(small))
    assert nodes["big"]["ratio_reasons"].keys() == small.keys()
    assert "no slots were counted" in report_text()


@pytest.mark.parametrize("options", [(), ("--passes", "auto")], ids=["multiplexed", "in passes"])
def test_they_stay_together_among_other_events(options):
    source = "with pz.zone('z'): work(10_000_000)"
    node = flat(record(source, zen(4, cycles=4), "ipc,topdown,branch", *options))["z"]
    assert {name: node["ratios"][name] for name in SHARES} == shares(ZEN_SHARES)
    assert node["ratios"]["ipc"] == pytest.approx(2)


def test_with_five_counters_the_parts_stand_in_for_the_slots():
    node = flat(record(ONE_CALL, zen(4, cycles=4, counters=5)))["z"]
    assert node["ratios"] == shares(ZEN_SHARES)


def test_events_that_took_turns_give_no_share():
    node = flat(record(ONE_CALL, {**GRACEMONT, "counters": 3}))["z"]
    assert node["counters"]["topdown-be-bound"]["status"] == "estimated"
    assert node["ratios"] == dict.fromkeys(SHARES[:4])
    assert "did not fit the counters together" in report_text()


def test_many_short_calls_give_no_share():
    source = """
        with pz.zone("outer"):
            for _ in range(200):
                with pz.zone("short"):
                    work(900)
    """
    nodes = flat(record(source, ICE_LAKE))
    assert nodes["outer"]["ratios"] == shares([0.1, 0.2, 0.3, 0.4])
    assert nodes["short"]["ratios"] == dict.fromkeys(SHARES[:4])
    assert "No ratio in short (topdown-retiring-rate" in report_text()
    verdict = perfzone("check", "rec", "short: topdown-retiring-rate > 5%", status=None)
    assert verdict.returncode != 0
    assert "under 10,000 slots" in " ".join(verdict.stdout.split())


def test_a_share_whose_event_the_cpu_lacks_is_missing():
    rec = record(ONE_CALL, {**OLDER, "sysfs": OLDER_EVENTS})
    assert flat(rec)["z"]["ratios"] == shares([12 / 40, None, 6 / 40, None])
    assert "not counted" in flat(rec)["z"]["ratio_reasons"]["topdown-bad-spec-rate"]
    assert "topdown-recovery-bubbles: this CPU (Intel" in "".join(warnings_of(rec))


def test_counts_that_do_not_add_up_give_no_share():
    node = flat(record(ONE_CALL, zen(4, cycles=4, back=0)))["z"]
    assert node["ratios"] == dict.fromkeys(SHARES)
    assert set(node["ratio_reasons"].values()) == {"the top-down counts contradict each other"}


def test_a_difference_a_little_below_zero_is_zero():
    node = flat(record(ONE_CALL, zen(4, cycles=4, retired=10)))["z"]
    assert node["ratios"]["topdown-bad-spec-rate"] == 0


HYPER_THREADED = OLDER["sysfs"] | {"cpu/format/any": "config:21"}
HYPER_THREADED |= listed("cpu", total_slots="event=0x3c,umask=0x0,any=1")


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"cpu": ZEN[3]}, "for Zen 4 and 5, and this CPU is AMD Zen 3"),
        ({"cpu": NEOVERSE}, "this CPU is Arm"),
        ({"cpu": SKYLAKE}, "the kernel lists no top-down events for this CPU"),
        ({"cpu": SKYLAKE, "sysfs": HYPER_THREADED}, "with Hyper-Threading on"),
    ],
    ids=["Zen 3", "Arm", "a virtual machine", "Hyper-Threading"],
)
def test_a_cpu_without_it_says_so_once(machine, words):
    rec = record(ONE_CALL, machine, "topdown,ipc")
    (warning,) = (each for each in warnings_of(rec) if "topdown" in each)
    assert "cannot count topdown: " in warning
    assert words in warning
    assert flat(rec)["z"]["ratios"] == {"ipc": pytest.approx(2)}
