"""Every spelling of an event, against the kernel's numbers, perf and libpfm4."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import compiled, error_line, perfzone, row, run, script
from machines import HYBRID, ONE_PMU, describe_pmus, scripted

import perfzone as pz
from perfzone import _meters
from perfzone.counting import libpfm
from perfzone.counting.events import resolve
from perfzone.counting.events_file import read_events_file

needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
needs_libpfm = pytest.mark.skipif(not libpfm.load(), reason="libpfm4 is not installed")


def encoding(name):
    (event,) = resolve(name)
    return event["encodings"][0][:2]


def encoded_by_command(name, env):
    (event,) = json.loads(perfzone("events", name, "--format", "json", env=env).stdout)["resolved"]
    return event


def encoded_by_perf(name, env=None):
    output = run(["perf", "stat", "-vv", "-e", name, "true"], status=None, env=env).stderr
    if not (attributes := re.search(r"perf_event_attr:\n(.*?)\n---", output, re.DOTALL)):
        return None
    fields = dict(re.findall(r"^  (\w+) +(\w+)", attributes[1], re.MULTILINE))
    return tuple(int(fields.get(field, "0"), 0) for field in ("type", "config"))


def test_the_sixty_generic_names(golden):
    generic = [event for event in golden("events.json")["events"] if event["type"] != 4]
    assert len(generic) == 60
    for event in generic:
        for name in event["name"], event["name"].upper(), event["name"].lower():
            assert encoding(name) == (event["type"], int(event["config"], 16))


def cache(level, operation, result):
    return 3, level | operation << 8 | result << 16


# ThreadPerf's channels, in its order, with the kernel's type and config.
CHANNELS = {
    "SW_CPU_CLOCK": (1, 0),
    "SW_TASK_CLOCK": (1, 1),
    "SW_CONTEXT_SWITCHES": (1, 3),
    "SW_CPU_MIGRATIONS": (1, 4),
    "SW_PAGE_FAULTS": (1, 2),
    "SW_PAGE_FAULTS_MIN": (1, 5),
    "SW_PAGE_FAULTS_MAJ": (1, 6),
    "HW_CPU_CYCLES": (0, 0),
    "HW_INSTRUCTIONS": (0, 1),
    "HW_CACHE_REFERENCES": (0, 2),
    "HW_CACHE_MISSES": (0, 3),
    "HW_BRANCH_INSTRUCTIONS": (0, 4),
    "HW_BRANCH_MISSES": (0, 5),
    "HW_BUS_CYCLES": (0, 6),
    "HW_CACHE_L1D_LOADS": cache(0, 0, 0),
    "HW_CACHE_L1D_LOADS_MISSES": cache(0, 0, 1),
    "HW_CACHE_L1D_STORES": cache(0, 1, 0),
    "HW_CACHE_L1D_STORES_MISSES": cache(0, 1, 1),
    "HW_CACHE_L1D_PREFETCHES": cache(0, 2, 0),
    "HW_CACHE_L1I_LOADS": cache(1, 0, 0),
    "HW_CACHE_L1I_LOADS_MISSES": cache(1, 0, 1),
    "HW_CACHE_LL_LOADS": cache(2, 0, 0),
    "HW_CACHE_LL_LOADS_MISSES": cache(2, 0, 1),
    "HW_CACHE_LL_STORES": cache(2, 1, 0),
    "HW_CACHE_LL_STORES_MISSES": cache(2, 1, 1),
    "HW_CACHE_DTLB_LOADS": cache(3, 0, 0),
    "HW_CACHE_DTLB_LOADS_MISSES": cache(3, 0, 1),
    "HW_CACHE_DTLB_STORES": cache(3, 1, 0),
    "HW_CACHE_DTLB_STORES_MISSES": cache(3, 1, 1),
    "HW_CACHE_ITLB_LOADS": cache(4, 0, 0),
    "HW_CACHE_ITLB_LOADS_MISSES": cache(4, 0, 1),
    "HW_CACHE_BPU_LOADS": cache(5, 0, 0),
    "HW_CACHE_BPU_LOADS_MISSES": cache(5, 0, 1),
}


def test_the_thirty_three_channels_of_thread_perf():
    assert len(CHANNELS) == 33
    assert {name: encoding(f"COUNT_{name}") for name in CHANNELS} == CHANNELS


def test_the_constants_are_those_of_the_kernels_header():
    plain = [name for name in CHANNELS if not re.search("LOADS|STORES|PREFETCHES", name)]
    plain += ["HW_STALLED_CYCLES_FRONTEND", "HW_STALLED_CYCLES_BACKEND", "HW_REF_CPU_CYCLES"]
    values = {name: f"PERF_COUNT_{name}" for name in plain}
    for level in ("L1D", "L1I", "LL", "DTLB", "ITLB", "BPU", "NODE"):
        for operation in ("READ", "WRITE", "PREFETCH"):
            for result in ("ACCESS", "MISS"):
                values[f"HW_CACHE_{level}_{operation}_{result}"] = (
                    f"PERF_COUNT_HW_CACHE_{level} | PERF_COUNT_HW_CACHE_OP_{operation} << 8 | "
                    f"PERF_COUNT_HW_CACHE_RESULT_{result} << 16"
                )
    lines = "".join(f'printf("%d\\n", {value});' for value in values.values())
    source = f"#include <linux/perf_event.h>\n#include <stdio.h>\nint main(void) {{ {lines} }}"
    configs = map(int, run([compiled(source, link=False)]).stdout.split())
    assert [encoding(f"PERF_COUNT_{name}")[1] for name in values] == list(configs)


@pytest.mark.parametrize(
    ("spelling", "name"),
    {
        "cpuCycle": "cycles",
        "cacheRefs": "cache-references",
        "cacheMiss": "cache-misses",
        "cpuClock": "cpu-clock",
        "taskClock": "task-clock",
        "memRead": "L1-dcache-loads",
        "PAPI_TOT_INS": "instructions",
        "instructions-retired": "instructions",
        "l1d-cache-load-misses": "L1-dcache-load-misses",
        "l1d-cache-store-misses": "L1-dcache-store-misses",
        "l1i-cache-load-misses": "L1-icache-load-misses",
        "data-tlb-load-misses": "dTLB-load-misses",
        "data-tlb-store-misses": "dTLB-store-misses",
        "instruction-tlb-load-misses": "iTLB-load-misses",
        "branch-prediction-misses": "branch-misses",
        "R01C7": "r1c7",
        "Cycles:U": "cycles",
        "cs:k": "context-switches",
        "faults:ku": "page-faults:uk",
    }.items(),
)
def test_other_spellings(spelling, name):
    (event,) = resolve(spelling)
    assert (event["label"], event["name"]) == (spelling, name)


def test_modes_and_breakpoints():
    modes = [(event["user"], event["kernel"]) for event in resolve("cycles r8:k faults:uk cs")]
    assert modes == [(True, False), (False, True), (True, True), (True, True)]
    encodings = [event["encodings"] for event in resolve("mem:0x1000/8:w,mem:4096,cycles")]
    assert encodings[:2] == [[(5, 0, 0x1000, 8, 2)], [(5, 0, 0x1000, 4, 3)]]


@needs_perf
@pytest.mark.unsanitized
def test_perf_agrees_wherever_it_knows_the_name():
    generic = [name for name, kind, _ in _meters.listed_events() if kind not in ("set", "pmu")]
    names = [*generic, "cpu-cycles", "branch-instructions", "cs", "r1000000c7"]
    known = {name: found for name in names if (found := encoded_by_perf(name))}
    assert len(known) > 50
    assert {name: encoding(name) for name in known} == known


def test_terms_follow_the_pmus_format():
    env = scripted()
    for name, configs in {
        "cpu/event=0x1c7,umask=0xff,inv,cmask=2/k": (0x1_0280_FFC7, 0),
        "cpu/config=5,config1=6/": (5, 6),
        "cpu/mem-loads,ldlat=30/": (0x1CD, 30),
        "MEM-LOADS": (0x1CD, 3),
    }.items():
        event = encoded_by_command(name, env)
        (found,) = event["encodings"]
        assert (found["type"], found["config"], found["config1"]) == (4, *configs)
        assert event["kernel"] == name.endswith("k")
    for name, words in {"cpu/umask=0x100/": "does not fit", "cpu/evnt=1/": "no term"}.items():
        assert words in error_line(perfzone("events", name, env=env, status=2))


def test_a_generic_name_among_terms_or_on_a_device_is_the_pmus_own():
    env = scripted({"cpu": 4, "device": 12})
    pmus = Path("machine/sys/bus/event_source/devices")
    (pmus / "device/cpus").unlink()
    for pmu in ("cpu", "device"):
        (pmus / pmu / "events/instructions").write_text("event=0xc0\n")
    for name, expected in {
        "cpu/cmask=1,instructions/": (4, 0x10000C0),
        "cpu/instructions,cmask=1/": (4, 0x10000C0),
        "device/instructions/": (12, 0xC0),
    }.items():
        (found,) = encoded_by_command(name, env)["encodings"]
        assert (found["type"], found["config"]) == expected


def test_modes_may_be_given_one_by_one():
    assert resolve("x=cycles:u:k") == resolve("x=cycles:uk")


def test_a_name_that_two_kinds_of_core_list_is_encoded_for_both():
    event = encoded_by_command("mem-loads", scripted(HYBRID))
    assert sorted(found["type"] for found in event["encodings"]) == [4, 10]


@needs_libpfm
def test_libpfm_encodes_a_vendors_name_and_its_full_form_is_kept():
    event = encoded_by_command("skl::MEM_LOAD_RETIRED:L3_MISS", {"LIBPFM_ENCODE_INACTIVE": "1"})
    assert (event["encodings"][0]["type"], event["encodings"][0]["config"]) == (4, 0x20D1)
    assert event["name"].startswith("skl::MEM_LOAD_RETIRED:L3_MISS:e=0:")
    assert "another processor" in resolve("core::INSTRUCTION_RETIRED")[0]["problem"]

    env = {**scripted(), "LIBPFM_FORCE_PMU": "skl"}
    perfzone(
        "run",
        "-o",
        "rec",
        "-e",
        "mem_load_retired.l3_miss",
        script("with pz.zone('z'): pass"),
        env=env,
    )
    names = pz.load("rec").report().as_dict()["event_names"]
    assert names["mem_load_retired.l3_miss"].startswith("skl::MEM_LOAD_RETIRED:L3_MISS")
    assert row(pz.load("rec"), "z")["mem_load_retired.l3_miss"] is not None


@needs_perf
@pytest.mark.unsanitized
def test_perf_resolves_its_own_vendor_names(monkeypatch):
    """perf takes the word of these two variables for what machine it is on."""
    describe_pmus("zen", ONE_PMU)
    os.makedirs("zen/sys/devices/system")
    os.symlink("/sys/devices/system/cpu", "zen/sys/devices/system/cpu")
    monkeypatch.setenv("SYSFS_PATH", str(Path("zen/sys").absolute()))
    monkeypatch.setenv("PERF_CPUID", "AuthenticAMD-25-1-1")
    assert encoding("ex_ret_brn") == (4, 0xC2)
    assert encoding("ex_ret_msprd_brnch_instr_dir_msmtch") == (4, 0x1000000C7)
    assert "ex_ret_brn_misp" in perfzone("events", "ex_ret_brn").stdout
    with pytest.raises(ValueError, match="did you mean ex_ret_brn"):
        resolve("ex_ret_brm")


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ("instrucions", "did you mean instructions"),
        ("L1-dcache-lod-misses:u", "did you mean L1-dcache-load-misses"),
        ("PERF_COUNT_HW_NONSENSE", "there is no event"),
        ("cycles:pp", "takes :u, :k or :uk"),
        ("cs:u", "happens in the kernel"),
        ("task-clock:k", "covers both"),
        ("mem:nowhere", "not a breakpoint"),
        ("cpu/event=1", "PMU/TERM=VALUE"),
        ("nopmu/event=1/", "there is no event"),
        ("../../etc/passwd", "not an event"),
        ("x=cycles,x=faults", "given to both"),
        ("x=ipc", "takes one event"),
        ("=cycles", "the label of cycles"),
        ("task-clock=cycles", "another label"),
        ("none,cycles", "must stand alone"),
        (",".join(f"r{number}" for number in range(41)), "at most 40"),
        ("x" * 5000, "too long"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_event_is_refused_before_the_program_starts(events, words):
    result = perfzone("run", "-e", events, script("open('started', 'w')"), status=2)
    assert words in error_line(result)
    assert os.listdir() == ["program.py"]


def test_c_uses_the_same_resolver():
    program = compiled('#include <perfzone.h>\nint main(void) { PZ_ZONE("z"); }')
    events = "COUNT_SW_PAGE_FAULTS_MAJ my%20label=not-really-an-event"
    run([program], env={"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": events})
    call = row(pz.load("rec"), "z")
    assert (call["COUNT_SW_PAGE_FAULTS_MAJ"], call["my label"]) == (0, 42)
    result = run([program], env={"PERFZONE_OUTPUT": "other", "PERFZONE_EVENTS": "cycels"})
    assert "there is no event 'cycels'" in result.stderr


@pytest.mark.parametrize(
    "data",
    [
        b'"a, b",minor-faults\n\xc3\xa9,cpu/event=1,umask=2/\n',
        '\ufeffLabel,Event\r\n"a, b",minor-faults\r\n,\r\né,"cpu/event=1,umask=2/"\r\n'.encode(),
        b"sep=;\nMy events;\n\nEvent;Label\nminor-faults;a, b\ncpu/event=1,umask=2/;\xc3\xa9",
        "a, b\tminor-faults\né\tcpu/event=1,umask=2/\n".encode("utf-16"),
        b'key,value,type\n"a, b", minor-faults ,String\n\xc3\xa9,"cpu/event=1,umask=2/",String\n',
    ],
)
def test_an_events_file_as_spreadsheets_save_it(data):
    Path("events.csv").write_bytes(data)
    events = _meters.resolve(read_events_file("events.csv").encode())["events"]
    found = {event["label"]: event["name"] for event in events}
    assert found == {"a, b": "minor-faults", "é": "cpu/event=1,umask=2/"}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"a,faults\nb,cycels\n", "line 2: there is no event 'cycels'"),
        (b"a,faults\nb,\n", "line 2: the label 'b' has no event"),
        (b"label,event\n", "names no events"),
        (b"\xe9,faults\n", "CSV UTF-8"),
    ],
)
def test_a_bad_events_file_names_its_line(data, words):
    Path("events.csv").write_bytes(data)
    assert words in error_line(perfzone("run", "--events-file", "events.csv", script(""), status=2))


def test_events_lists_and_searches_what_can_be_counted():
    listed = json.loads(perfzone("events", "--format", "json").stdout)["events"]
    assert {"minor-faults", "sched"} <= {entry["name"] for entry in listed}
    assert not any(entry["problem"] for entry in listed)
    found = perfzone("events", "branches", "MISPREDICTED", env=scripted()).stdout
    assert "  branch-misses   " in found
    assert "minor-faults" not in found
    assert max(map(len, perfzone("events", "--all").stdout.splitlines())) <= 100
