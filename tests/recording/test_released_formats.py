"""A recording of each released format opens whole, for ever. Never edit one, or its figures."""

import collections
from pathlib import Path

import pytest
from helpers import flat, perfzone, row, rows
from released import SENTENCES, expected_figures, figures, unpacked

import perfzone as pz
from perfzone.recording.opening import open_source
from perfzone.recording.process import read_processes
from perfzone.recording.stacks import read_stacks, stacks_of

KINDS = {*range(1, 5), *range(8, 17), *range(64, 74), *range(75, 79), *range(128, 134), 135}
KINDS |= {*range(160, 165)}


def kinds_in(data):
    words = memoryview(data).cast("Q")
    for block in range(0, len(words), 8192):
        at = block + 16
        while at < block + 8192 and (kind := words[at] & 255):
            yield kind
            at += max(words[at] >> 8 & 0xFFFF, 1) if kind >= 64 else 1


def assert_holds(found, expected, path):
    """A later release may add keys, and reword its sentences."""
    if isinstance(expected, dict):
        for key in expected.keys() - SENTENCES:
            assert_holds(found[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}[{at}]")
    else:
        assert found == (pytest.approx(expected) if type(expected) is float else expected), path


def test_format_1_has_every_kind_of_record():
    files = Path(unpacked(1).path).glob("*.pzr")
    assert {kind for file in files for kind in kinds_in(file.read_bytes())} == KINDS


def test_format_1_reads_as_it_did():
    assert_holds(figures(unpacked(1)), expected_figures(1), "")


def test_format_1_reads_as_it_did_once_it_is_packed():
    perfzone("pack", unpacked(1).path, "-o", "packed.pzz")
    assert_holds(figures(pz.load("packed.pzz")), expected_figures(1), "")


def test_format_1_is_read_whole_beside_a_recording_of_today():
    with pz.record("today"), pz.zone("filler"):
        pass
    assert flat(pz.load(unpacked(1).path, "today"))["filler"]["calls"] == 40_001


def test_format_1_says_what_its_program_did():
    rec = unpacked(1)
    zones = flat(rec)
    assert [zones[name]["calls"] for name in ("filler", "device filler", "step", "added")] == [
        *(40_000, 700, 60, 60)
    ]
    assert (zones["request"]["cancelled"], zones["failing"]["errors"]) == (2, 2)
    assert zones["added"]["total_ns"] == 60 * 500
    assert 4.4e9 < row(rec, "long")["duration_ns"] < 4.5e9
    assert (row(rec, "killed")["status"], row(rec, "uncounted")["page-faults"]) == (
        "unfinished",
        None,
    )
    assert {(call["tag.big"], call["tag.map"]) for call in rows(rec, "step")} == {(2**63, "cave")}
    assert "__main__:too_short" not in zones


@pytest.mark.parametrize("ending", ["csv", "json", "pftrace", "speedscope.json", "hatchet.json"])
def test_format_1_exports(ending):
    perfzone("export", unpacked(1).path, "-o", f"out.{ending}")
    assert b"device filler" in Path(f"out.{ending}").read_bytes()


def line_in_program(stack):
    return [frame.line for frame in stack if frame.file == "<stdin>"][-1] if stack else None


def test_samples_1_say_what_their_program_did():
    source = open_source(unpacked("samples-1").path)
    all_stacks, warnings = read_stacks(source)
    (process,), _ = read_processes(source)
    stacks = stacks_of(all_stacks, process)
    assert (stacks.command, stacks.rate, warnings) == (("python", "-"), 1000, [])
    assert (len(stacks.samples), stacks.samples["weight_ns"].sum()) == (1954, 3185997137)

    counts = collections.Counter()
    for sample in stacks.samples:
        state = stacks.state(sample)
        holders_line = state.holder and line_in_program(state.holder.stack)
        counts[state.waiting, line_in_program(state.stack), holders_line] += int(sample["count"])
    assert dict(counts.most_common(6)) == {
        ("sleep", 46, None): 180,
        ("lock", 29, 22): 190,
        ("await", 35, None): 186,
        ("poll", 48, None): 186,
        (None, 42, None): 1073,
        ("cpu", 42, None): 866,
    }

    # The size limit has kept the first call and the newest samples, but not all in between.
    spans_ns = [(12807827518202, 12808028329589), (12810061578987, stacks.end_ns)]
    spans_ns.append((12808028329589, 12810061578987))
    assert [stacks.is_watched(stacks.pid, *span) for span in spans_ns] == [True, True, False]


@pytest.mark.parametrize("name", ["released", "released/rec.pzz"])
def test_service_1_says_what_its_program_did(name):
    """It has a history with a gap, kept calls, recent calls, a pause, and a file not yet taken."""
    unpacked("service-1")
    rec = pz.load(name)
    report = rec.report().as_dict()
    served = {"/dull": 1080, "/old": 5, "/new": 4, "/newest": 1}
    assert {route["route"]: route["calls"] for route in report["routes"]} == served
    assert flat(rec)["step"]["calls"] == 16 * sum(served.values())
    assert (report["history"]["killed_processes"], len(report["pauses"])) == (1, 1)
    assert report["warnings"] == []
    assert len(rec.calls("step", where="route=/new")) == 64
    assert "16 x step" in perfzone("show", name, "--where", "route=/old").stdout
