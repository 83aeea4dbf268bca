"""Events that only some kinds of core have, top-down events and scales, on the scripted PMU."""

import errno
import json
import os
import textwrap
from pathlib import Path

import pytest
from helpers import MS, flat, perfzone, python, row, rows, script, warnings_of
from machines import BIG_LITTLE, CONTROLS, HYBRID, ONE_PMU, scripted

import perfzone as pz
from perfzone import _meters
from perfzone.analysis.ratios import describe_tlb_rates

L1_MISSES = 0x10000  # the config of L1-dcache-load-misses, which counts 3 a cycle
METRICS = ("retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops")  # 1 to 5 a cycle
ONE_CALL = "with pz.zone('z'): work(1_000_000)"


def moving_to(pmu):
    return f"""
        with pz.zone("first"):
            work(5_000_000)
        with pz.zone("moves"):
            work(3_000_000), pmu.pmu_move({pmu}), work(7_000_000)
        with pz.zone("second"):
            work(5_000_000)
    """


def near(value):
    """Each of the recorder's own reads takes a nanosecond."""
    return pytest.approx(value, rel=1e-4, abs=100)


def record(source, events, *options, read="syscall", **machine):
    program = script(CONTROLS + textwrap.dedent(source))
    env = {**scripted(**machine), "PERFZONE_READ": read}
    perfzone("run", "-o", "rec", "-e", events, *options, program, env=env)
    return pz.load("rec")


def printed(source, **machine):
    """What the source prints as JSON."""
    result = python(f"import json{CONTROLS}{textwrap.dedent(source)}", env=scripted(**machine))
    return json.loads(result.stdout)


def statuses(rec, zone, events):
    return {flat(rec)[zone]["counters"][event]["status"] for event in events}


def topdown_files(pmu):
    metrics = {
        f"{pmu}/events/topdown-{name}": f"event=0x00,umask={0x80 + number:#x}"
        for number, name in enumerate(METRICS)
    }
    return {f"{pmu}/events/slots": "event=0x00,umask=0x4", **metrics}


@pytest.mark.parametrize(
    ("lacking", "error", "counting", "coverage"),
    [("second", errno.ENOENT, "first", 0.3), ("first", errno.EINVAL, "second", 0.7)],
)
def test_an_event_that_one_kind_of_core_lacks_is_counted_on_the_other(
    lacking, error, counting, coverage
):
    event = "L1-dcache-load-misses"
    machine = {f"{lacking}_lacks": L1_MISSES, "lacks_errno": error}
    rec = record(moving_to(10), f"{event},ipc", "--strict", pmus=HYBRID, **machine)
    found = {call["name"]: (call[event], call[f"coverage.{event}"]) for call in rows(rec)}
    assert found == {
        counting: (near(15 * MS), 1),
        "moves": (near(30 * MS), pytest.approx(coverage, abs=0.001)),
        lacking: (None, 0),
    }
    counters = {zone: node["counters"][event] for zone, node in flat(rec).items()}
    assert counters[counting]["status"] == "exact"
    assert counters["moves"]["status"] == "estimated"
    assert f"{coverage:.1%} of the time" in counters["moves"]["reason"]
    for zone in "moves", lacking:
        assert counters[zone]["reason"].startswith("only some kinds of core count it")
        assert "--passes" not in counters[zone]["reason"]

    assert row(rec, "moves")["cycles"] == near(10 * MS)
    assert statuses(rec, "moves", ["cycles", "instructions"]) == {"exact"}
    assert not warnings_of(rec)


def test_counters_and_events_name_the_cores_too():
    machine = {"pmus": HYBRID, "second_lacks": L1_MISSES}
    source = """
        with pz.Counters("L1-dcache-load-misses") as moves:
            work(1_000_000), pmu.pmu_move(10), work(3_000_000)
        with pz.Counters("L1-dcache-load-misses") as elsewhere:
            work(1_000_000)
        print(json.dumps([moves[0], moves.reason(0), elsewhere[0], elsewhere.reason(0)]))
    """
    estimate, reason, missing, advice = printed(source, **machine)
    assert (estimate, missing) == (near(12 * MS), None)
    assert reason == "only some kinds of core count it, and it is scaled up from 25.0% of the time"
    assert "taskset" in advice
    listing = perfzone("events", "L1-dcache-load-misses", env=scripted(**machine)).stdout
    assert "Only the cores of cpu_core count it." in listing


def test_an_event_that_every_kind_of_core_lacks_is_named():
    rec = record(ONE_CALL, "L1-dcache-load-misses", pmus=HYBRID, lacks=L1_MISSES)
    (warning,) = warnings_of(rec)
    assert warning.startswith("cannot count L1-dcache-load-misses: this CPU does not have it")


def test_passes_fit_the_kind_of_core_that_the_trial_did_not_run_on():
    events = ["cycles", "instructions", "L1-dcache-load-misses"]
    machine = {"pmus": HYBRID, "first_lacks": L1_MISSES, "second_counters": 2}
    rec = record(moving_to(10), ",".join(events), "--passes", "auto", **machine)
    assert [row(rec, "second")[event] for event in events] == [near(n * MS) for n in (5, 10, 15)]
    assert statuses(rec, "second", events) == {"exact"}


def test_one_cpu_of_a_hybrid_is_counted_by_its_own_pmu():
    source = """
        with pz.Counters("ipc", "cpu_core/cycles/", pid=-1, cpu=0, strict=True) as counts:
            work(1_000_000)
        print(json.dumps([[counts[label], counts.status(label)] for label in counts]))
    """
    assert printed(source, pmus=HYBRID) == [[near(n * MS), "exact"] for n in (1, 2, 1)]


@pytest.mark.parametrize("kernel", [{}, {"no_extended_type": 1}], ids=["6.6", "older"])
def test_both_pmus_of_big_little_count(kernel):
    listed = {"cpu_cycles": "event=0x0011", "inst_retired": "event=0x0008"}
    sysfs = {f"{pmu}/events/{name}": listed[name] for pmu in BIG_LITTLE for name in listed}
    events = ["cycles", "instructions", "r8", "inst_retired", "armv8_cortex_a76/cycles/"]
    rec = record(moving_to(9), ",".join(events), pmus=BIG_LITTLE, sysfs=sysfs, **kernel)
    counts = [row(rec, "moves")[event] for event in events]
    assert counts == [near(n * MS) for n in (10, 20, 20, 20, 7)]
    assert statuses(rec, "moves", events) == {"exact"}
    assert flat(rec)["moves"]["ratios"] == {"ipc": pytest.approx(2, rel=1e-4)}


@pytest.mark.unsanitized
def test_a_vendors_raw_event_counts_on_big_little_only_if_all_cores_number_it_alike(monkeypatch):
    """A stand-in for perf gives `event_N` the raw type and the config N, and names no PMU."""
    answer = "perf_event_attr:\\n  type 4\\n  config %s\\n  read_format ID\\n---"
    Path("perf").write_text(f'#!/bin/sh\nprintf "{answer}" "${{4#event_}}"\n')
    Path("perf").chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=":")
    rec = record(moving_to(9), "event_8,event_192", pmus=BIG_LITTLE)
    assert [row(rec, "moves")[event] for event in ("event_8", "event_192")] == [near(20 * MS), None]
    (warning,) = warnings_of(rec)
    assert "name the PMU, as in armv8_cortex_a55/event=0xc0/" in warning


@pytest.mark.parametrize(
    ("events", "per_cycle", "ratios"),
    [
        ("topdown-bad-spec", [2], {}),
        ("cycles,r8200,cpu/topdown-retiring/", [1, 3, 1], {}),
        (
            "topdown-retiring,instructions,topdown-be-bound,slots",
            [1, 2, 4, 10],
            {"topdown-retiring-rate": 0.1, "topdown-be-bound-rate": 0.4},
        ),
    ],
)
def test_slots_leads_the_topdown_metrics_whether_or_not_it_is_named(events, per_cycle, ratios):
    machine = {"topdown": 1, "sysfs": topdown_files("cpu")}
    rec = record(ONE_CALL, events, "--strict", read="register", **machine)
    names = events.split(",")
    assert [row(rec, "z")[name] for name in names] == [near(n * MS) for n in per_cycle]
    assert statuses(rec, "z", names) == {"exact"}
    assert flat(rec)["z"]["ratios"] == pytest.approx(ratios)
    assert not warnings_of(rec)


def test_topdown_metrics_of_different_modes_have_different_leaders():
    events = ["topdown-retiring:k", "topdown-bad-spec"]
    machine = {"topdown": 1, "sysfs": topdown_files("cpu")}
    rec = record(ONE_CALL, ",".join(events), "--passes", "auto", **machine)
    assert [row(rec, "z")[event] for event in events] == [0, near(2 * MS)]


def test_topdown_events_of_a_hybrid_cpu():
    """Its small cores have the first level as plain events, and neither the second nor `slots`."""
    sysfs = {**topdown_files("cpu_core"), "cpu_atom/events/topdown-retiring": "event=0xc2"}
    source = """
        def count(events):
            pmu.pmu_move(4)
            with pz.Counters(events, strict=True) as counts:
                work(1_000_000), pmu.pmu_move(10), work(1_000_000)
            return [[counts[label], counts.status(label)] for label in counts]
        print(json.dumps([count("topdown-retiring"), count("topdown-retiring,topdown-heavy-ops")]))
    """
    alone, together = printed(source, pmus=HYBRID, topdown=1, sysfs=sysfs)
    assert alone == [[near((1 + 6) * MS), "exact"]]
    assert together == [[near(2 * MS), "estimated"], [near(10 * MS), "estimated"]]


@pytest.mark.parametrize("read", ["syscall", "register"])
def test_a_whole_scale_multiplies_the_count(read):
    sysfs = {}
    for name, scale in {"wide": "4", "odd": "nonsense"}.items():
        sysfs |= {f"cpu/events/{name}": "event=0x8", f"cpu/events/{name}.scale": scale}
    events = ["wide", "cpu/WIDE/", "cpu/event=0x8/", "odd"]
    rec = record(ONE_CALL, ",".join(events), read=read, sysfs=sysfs)
    assert [row(rec, "z")[event] for event in events] == [near(n * MS) for n in (8, 8, 2, 2)]


def test_each_kind_of_core_has_its_own_scale():
    sysfs = {f"{pmu}/events/wide": "event=0x7" for pmu in HYBRID}
    sysfs |= {"cpu_core/events/wide.scale": 6, "cpu_atom/events/wide.scale": 5}
    rec = record(moving_to(10), "wide", pmus=HYBRID, sysfs=sysfs)
    assert row(rec, "moves")["wide"] == near((3 * 6 + 7 * 5) * MS)


def test_a_fractional_scale_and_a_unit_are_applied_to_a_devices_count():
    event = {"": "event=0x07", ".scale": "2.3283064365386962890625e-10", ".unit": "Joules"}
    sysfs = {"power/type": 20, "power/format/event": "config:0-7"}
    sysfs |= {f"power/events/energy-pkg{ending}": text for ending, text in event.items()}
    source = """
        from perfzone.render.json.counts import reading_as_dict
        with pz.Counters("power/energy-pkg/", pid=-1, cpu=0, strict=True) as counts:
            work(2**31)
        (in_json,) = reading_as_dict(counts._reading())["counters"].values()
        print(json.dumps([counts[0], in_json["value"], in_json["unit"], repr(counts)]))
    """
    value, json_value, unit, text = printed(source, pmus=ONE_PMU, sysfs=sysfs)
    assert (value, json_value, unit) == (pytest.approx(0.5), value, "Joules")
    assert "0.5 Joules  power/energy-pkg/" in text
    assert "in Joules" in perfzone("events", "energy", env=scripted(sysfs=sysfs)).stdout


def test_a_recording_says_that_it_has_not_applied_a_fractional_scale():
    event = {"": "event=0x7", ".scale": "6.103515625e-5", ".unit": "MiB"}
    sysfs = {f"cpu/events/traffic{ending}": text for ending, text in event.items()}
    rec = record(ONE_CALL, "traffic", sysfs=sysfs)
    assert row(rec, "z")["traffic"] == near(MS)
    assert warnings_of(rec) == ["traffic is a raw count, in units of 6.10352e-05 MiB"]


@pytest.mark.parametrize(
    ("processor", "explained"),
    [
        ("AMD EPYC 7B13 64-Core Processor x2", ["dTLB", "iTLB"]),
        ("Intel(R) Xeon(R) Platinum 8175M CPU @ 2.50GHz x4", ["iTLB"]),
        ("0x00000000413fd0c1 x2", []),
    ],
)
def test_a_tlb_rate_that_is_no_share_of_all_accesses_is_explained(processor, explained):
    ratios = ["ipc", "dTLB-load-miss-rate", "cpu_core/iTLB-load-miss-rate/:k"]
    notes = " ".join(describe_tlb_rates(ratios, processor))
    assert [tlb for tlb in ("dTLB", "iTLB") if f"{tlb}-load-miss-rate" in notes] == explained
    assert not list(describe_tlb_rates(["ipc"], processor))


def test_a_report_has_the_notes_of_its_processor():
    rec = record(ONE_CALL, "tlb")
    expected = list(describe_tlb_rates(flat(rec)["z"]["ratios"], _meters.processor()))
    assert [note for note in rec.report().as_dict()["notes"] if "TLB" in note] == expected
