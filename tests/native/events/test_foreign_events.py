"""An event of another CPU is reported as that, and a tracepoint as a tracepoint."""

import json
from pathlib import Path

import pytest
from helpers import compiled, flat, perfzone, python, run, script
from machines import NEOVERSE, SKYLAKE, ZEN, sandboxed, without_vendors_tools

import perfzone as pz
from perfzone.counting.events import resolve

INTELS = [
    "uops_dispatched_port:port_0",
    "mem_load_retired.l3_miss",
    "CYCLE_ACTIVITY:STALLS_TOTAL:k",
]
INTELS += ["idq:mite_uops", "l2_rqsts.miss", "skl::BR_MISP_RETIRED:ALL_BRANCHES"]
AMDS = ["ls_dispatch.ld_dispatch", "ls_dispatch:ld_dispatch", "RETIRED_OPS", "ex_ret_brn"]
ARMS = ["l1d_cache_refill", "STALL_BACKEND"]
TRACEPOINTS = ["sched:sched_switch", "tlb:tlb_flush", "lock:contention_begin", "power:cpu_idle"]
TRACEPOINTS += ["page_pool:page_pool_release", "exceptions:page_fault_user", "my_driver:my_event"]
HIDDEN = "/sys/kernel/tracing", "/sys/kernel/debug", "/sys/bus/event_source"


def problems(names, cpu, tools):
    """Each name's problem or error, where there is no tracefs and no PMU.

    With `tools`, any perf and libpfm4 are there, but know no events of the real CPU.
    """
    source = f"""
        import json
        from perfzone.counting.events import resolve
        def problem(name):
            try:
                return resolve(name)[0]["problem"]
            except ValueError as error:
                return str(error)
        print(json.dumps([problem(name) for name in {names!r}]))
    """
    Path("empty").mkdir(exist_ok=True)
    env = {"LIBPFM_FORCE_PMU": "perf", "SYSFS_PATH": "empty"} if tools else without_vendors_tools()
    return json.loads(python(source, env={**sandboxed(*HIDDEN), **env, "PERF_CPUID": cpu}).stdout)


@pytest.mark.parametrize("tools", [False, True], ids=["bare", "with what is installed"])
@pytest.mark.parametrize(
    ("cpu", "described", "foreign"),
    [
        (ZEN[3], "AMD Zen 3", {"Intel": INTELS, "Arm": ARMS}),
        (SKYLAKE, "Intel family 6, model 0x55", {"AMD": AMDS, "Arm": ARMS}),
        (NEOVERSE, "Arm", {"Intel": INTELS, "AMD": AMDS}),
    ],
    ids=["AMD", "Intel", "Arm"],
)
def test_another_vendors_event(cpu, described, foreign, tools):
    vendors = {name: vendor for vendor, names in foreign.items() for name in names}
    for (name, vendor), problem in zip(
        vendors.items(), problems(list(vendors), cpu, tools), strict=True
    ):
        expected = f"it is an event of {vendor}'s CPUs, and this CPU is {described};"
        if tools and "::" in name:  # libpfm4 knows the PMU by its name.
            assert problem.startswith((expected, "it is an event of another processor"))
        else:
            assert problem.startswith(expected), name


@pytest.mark.parametrize(
    ("name", "generation", "whose"),
    [
        ("dispatch_stalls_1:be_stalls", 3, "Zen 4 and Zen 5"),
        ("BP_REDIRECTS.RESYNC", 4, "Zen 5"),
        ("any_data_cache_fills_from_system.mem_io_lcl", 4, "Zen 3"),
    ],
)
def test_another_generations_event_has_no_code(monkeypatch, name, generation, whose):
    monkeypatch.setenv("PERF_CPUID", ZEN[generation])
    (event,) = resolve(name)
    assert event["encodings"] == []
    assert f"an event of {whose}, and this CPU is AMD Zen {generation};" in event["problem"]


@pytest.mark.parametrize(
    ("name", "cpu", "words"),
    [
        (
            "uops_dispatched_port:port_0",
            SKYLAKE,
            "need a libpfm4 or perf that knows this CPU (Intel",
        ),
        ("ls_any_fills_from_sys:all", ZEN[4], "need a perf that knows this CPU (AMD Zen 4)"),
        ("ls_dispatch:ld_dispatch", "AuthenticAMD-26-50-0", "(AMD family 0x1a, model 0x50)"),
        ("l2_cache_req_stat:ic_fill_miss", SKYLAKE, "it may be another CPU's"),
    ],
)
def test_a_name_that_this_cpu_might_have_is_not_called_foreign(name, cpu, words):
    (error,) = problems([name], cpu, tools=False)
    assert error.startswith(f"there is no event '{name}'; ")
    assert words in error

    env = {**without_vendors_tools(), "PERF_CPUID": cpu, "PERFZONE_OUTPUT": "rec"}
    program = compiled('#include <perfzone.h>\nint main(void) { PZ_ZONE("z"); }')
    assert words in run([program], env={**env, "PERFZONE_EVENTS": name}).stderr


@pytest.mark.parametrize("cpu", [ZEN[4], SKYLAKE, NEOVERSE])
def test_a_tracepoint_is_still_one(cpu):
    for problem in problems(TRACEPOINTS, cpu, tools=False):
        assert "mount -t tracefs" in problem


def test_the_program_runs_with_one_warning_and_nulls():
    name = "uops_dispatched_port:port_0"
    env = {"PERF_CPUID": ZEN[3], **without_vendors_tools()}
    arguments = "-e", f"{name},minor-faults", script("with pz.zone('z'): pass")
    result = perfzone("run", "-o", "rec", *arguments, env=env)
    assert f"cannot count {name}: it is an event of Intel's CPUs" in result.stderr.splitlines()[0]
    assert "tracefs" not in result.stderr
    counters = flat(pz.load("rec"))["z"]["counters"]
    assert (counters[name]["value"], counters["minor-faults"]["status"]) == (None, "exact")
    perfzone("run", "-o", "strict", "--strict", *arguments, env=env, status=3)
