"""The real arm64 driver on QEMU's PMU, whose instruction counts are exact. Run `make test-pmu`."""

import collections
import importlib.metadata
import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, flat, row, rows, run
from packaging.requirements import Requirement
from simulator_markers import MARKERS

import perfzone as pz

HERE = Path(__file__).parent
TWELVE = "abcdefghijkl"


def copy_distribution(name, destination):
    """The command line's libraries are plain Python, and so run in the guest as they are."""
    distribution = importlib.metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {".."}:
        source = Path(distribution.locate_file(top))
        if source.is_dir():
            shutil.copytree(source, destination / top, dirs_exist_ok=True)
        else:
            shutil.copy2(source, destination)
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            copy_distribution(requirement.name, destination)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    task = tmp_path_factory.mktemp("guest")
    for source in HERE, ROOT / "build/arm64":
        shutil.copytree(source, task, dirs_exist_ok=True)
    for name in "cyclopts", "rich":
        copy_distribution(name, task)
    library = [f"-L{task}/perfzone/lib", "-Wl,-rpath,$ORIGIN/perfzone/lib", "-lperfzone"]
    compiler = ["aarch64-linux-gnu-gcc", "-O2", f"-I{task}/perfzone/include"]
    for program in "loops", "short_calls", "interrupted", "validated":
        run([*compiler, HERE / f"{program}.c", *library, "-o", task / program])
    run([*compiler, ROOT / "tests/support/marked_regions.c", *library, "-o", task / "marked"])
    run([*compiler, ROOT / "tests/support/marker_tracer.c", "-o", task / "tracer"])
    task.chmod(0o755)
    machine = [ROOT / "tools/arm-pmu-vm", "--python", "--timeout", "1200"]
    result = run([*machine, task, "sh -e guest.sh"], timeout=1500, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return task / "out"


def excesses(recording, event="instructions"):
    """What each loop measured, beyond its own two instructions a round."""
    return [
        (call["name"], call[event] - 2 * int(call["name"]))
        for call in rows(recording)
        if call["name"].isdecimal() and ("tag.rounds" not in call or call["tag.rounds"])
    ]


def constants(recording, event="instructions"):
    """A probe is tried again only once. If a switch spoils that too, it takes a longer way, so one
    call of a recording may have a few more of the recorder's instructions."""
    found = sorted(excess for _, excess in excesses(recording, event))
    if len(found) > 2 and found[-1] - found[-2] <= 200:
        del found[-1]
    return set(found)


@pytest.mark.parametrize("way", ["syscall", "register"])
@pytest.mark.parametrize("language", ["c", "python"])
def test_a_loop_measures_twice_its_rounds_and_a_constant(out, language, way):
    rec = pz.load(out / f"{language}-{way}")
    assert len({size for size, _ in excesses(rec)}) == 9
    (constant,) = constants(rec)
    assert 0 < constant < (500 if language == "c" else 2000)
    sources = rec.report().as_dict()["processes"][0]["sources"]
    assert sources["instructions"] == [{"syscall": "perf read"}.get(way, way)]
    assert flat(rec)["100000000"]["ratios"]["ipc"] == pytest.approx(1)


@pytest.mark.parametrize("way", ["syscall", "register"])
def test_counters_and_bench_do_too(out, way):
    found = json.loads((out / f"counters-{way}.json").read_text())
    excess = [
        count - 2 * int(size) for size, counts in found["counters"].items() for count in counts
    ]
    assert 0 < min(excess) <= max(excess) < min(excess) + 100
    assert found["bench"][1] - found["bench"][0] == pytest.approx(2 * (10**5 - 10), abs=200)
    assert found["bench"][0] < 1000 < min(excess)
    assert found["on_cpu"] == [pytest.approx(2 * 10**6, rel=0.01), "exact"]


@pytest.mark.parametrize("way", ["syscall", "register"])
def test_a_main_event_and_its_validation_events_are_one_kernel_group(out, way):
    """The main event is the least of five runs, and a validation event their sum."""
    lines = (out / f"validated-{way}.txt").read_text().splitlines()
    excess = []
    for rounds, main, retired, cycles, group_size in (map(int, line.split()) for line in lines):
        assert group_size == 3
        assert [retired, cycles] == pytest.approx([5 * main] * 2, abs=2000)
        excess.append(main - 2 * rounds)
    assert len(excess) == 3
    assert 0 < min(excess) <= max(excess) < min(excess) + 10


def test_a_switch_just_before_a_call_adds_nothing_to_its_count(out):
    """A probe is made again only once, so two switches in a row may still show."""
    rec = pz.load(out / "interrupted")
    assert rec.report().as_dict()["processes"][0]["sources"]["instructions"] == ["perf read"]
    calls = rows(rec, "call")
    assert sum(call["context-switches"] for call in calls) > 20
    counts = collections.Counter(call["instructions"] for call in calls)
    assert max(counts.values()) >= len(calls) - 10


def test_the_trial_prefers_registers(out):
    assert pz.load(out / "chosen").report().as_dict()["processes"][0]["sources"]["cycles"] == [
        "register"
    ]


@pytest.mark.parametrize("language", ["c", "python"])
def test_twelve_events_multiplex_to_within_one_percent_and_are_marked(out, language):
    rec = pz.load(out / f"multiplexed-{language}")
    long = [call for call in rows(rec) if call["duration_ns"] > 10**8]
    assert len(long) == 3
    for event in TWELVE:
        counter = flat(rec)["100000000"]["counters"][event]
        assert (counter["value"], counter["status"]) == (pytest.approx(6e8, rel=0.01), "estimated")
        assert [call[event] for call in long] == [pytest.approx(2e8, rel=0.01)] * 3
        assert all(0.3 < call[f"coverage.{event}"] < 0.7 for call in long)


def test_passes_are_exact(out):
    rec = pz.load(out / "passes")
    assert "pass 2 of 2" in (out / "passes.txt").read_text()
    for event in TWELVE:
        assert {node["counters"][event]["status"] for node in flat(rec).values()} == {"exact"}
        short, long = ({call[event] for call in rows(rec, size)} for size in ("1000", "1000000"))
        assert [count - 2 * (10**6 - 1000) for count in long] == list(short)
        assert len({call[event] for call in rows(rec, "77777") if call["tag.rounds"]}) == 1


@pytest.mark.parametrize("language", ["c", "python"])
def test_an_unprivileged_user_gets_advice_at_level_3_and_counts_at_2(out, language):
    (advice,) = (out / f"paranoid-3-{language}.txt").read_text().splitlines()
    assert "cannot count cycles, instructions: kernel.perf_event_paranoid is 3" in advice
    assert "`sysctl kernel.perf_event_paranoid=2`" in advice
    assert {call["instructions"] for call in rows(pz.load(out / f"paranoid-3-{language}"))} == {
        None
    }

    assert not (out / f"paranoid-2-{language}.txt").read_text()
    assert constants(pz.load(out / f"paranoid-2-{language}")) == constants(
        pz.load(out / f"{language}-register")
    )


def test_without_perf_this_kernel_shows_every_switch_among_short_calls(out):
    """It is older than Linux 6.19, so a sleep clears the rseq area's pointer too."""
    rec = pz.load(out / "short-calls")
    assert rec.report().as_dict()["processes"][0]["sources"]["page-faults"] == ["getrusage"]
    calls = rec.calls()
    assert calls["context-switches"].null_count == calls["task-clock"].null_count == 0
    assert [bool(call["context-switches"]) for call in rows(rec, "switch")] == [True] * 5
    assert {call["page-faults"] for call in rows(rec, "faults")} - {2} == {None}
    assert {call["page-faults"] for call in rows(rec, "plain")[1:]} == {0, None}


def test_a_new_threads_counts_and_tracepoints_are_shown_apart(out):
    call = row(pz.load(out / "others"), "z")
    assert call["instructions"] == pytest.approx(4e7, rel=0.02)
    assert call["others.instructions"] == pytest.approx(1e8, rel=0.01)
    assert 0 < call["instructions:k"] < 1e7
    assert [call[f"{who}syscalls:sys_enter_getppid"] for who in ("", "others.")] == [3, 7]
    assert "mount -t tracefs" in (out / "untraced.txt").read_text()


def test_stat_and_doctor(out):
    stat = json.loads((out / "stat.json").read_text())
    assert stat["counters"]["instructions"]["value"] == pytest.approx(6e7, rel=0.01)
    assert stat["ratios"] == {"ipc": pytest.approx(1, rel=0.001)}
    doctor = (out / "doctor.txt").read_text()
    assert "6 counters" in doctor
    assert "registers, with no system call" in doctor
    assert "ok       self-test       instructions reads 2,00" in doctor


@pytest.mark.parametrize("simulator", ["gem5", "sniper", "callgrind"])
def test_the_simulators_markers_on_arm64(out, simulator):
    begin, end = MARKERS[simulator]
    lines = (out / f"markers-{simulator}.txt").read_text().splitlines()
    assert lines == ["before", *begin, "solving", *end, "in the region", "after"]
    assert "run the program inside gem5" in (out / "outside-gem5.txt").read_text()
