"""The table of Zen events: known codes, the choice of a generation, and other sources' word."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import compiled, error_line, perfzone, python, row, run
from machines import ONE_PMU, ZEN, describe_pmus, scripted, without_vendors_tools

import perfzone as pz
from perfzone import _meters
from perfzone.counting import libpfm
from perfzone.counting.events import resolve


def config_of(code, mask):
    return code & 0xFF | mask << 8 | code >> 8 << 32


def table(monkeypatch, generation):
    """The config of each of that generation's names for the core's PMU."""
    monkeypatch.setenv("PERF_CPUID", ZEN[generation])
    names = [name for name, _ in _meters.zen_events() if not name.startswith("UNC_L3_")]
    return {name: resolve(name)[0]["encodings"][0][1] for name in names}


def resolved(names, cpu, **env):
    """The events, as a machine with neither perf nor libpfm4 has them."""
    source = f"""
        import json
        from perfzone.counting import events, libpfm
        assert not libpfm.load()
        print(json.dumps(events.resolve({names!r})))
    """
    env = {**without_vendors_tools(), "PERF_CPUID": cpu, **env}
    return json.loads(python(source, env=env).stdout)


def test_names_resolve_with_nothing_installed():
    expected = {
        "ls_dispatch.ld_dispatch": ("LS_DISPATCH:LD_DISPATCH", 0x129),
        "LS_DISPATCH:STORE_DISPATCH:k": ("LS_DISPATCH:STORE_DISPATCH:k", 0x229),
        "ls_dispatch.ld_dispatch.store_dispatch": ("LS_DISPATCH:LD_DISPATCH:STORE_DISPATCH", 0x329),
        "retired_ops": ("RETIRED_OPS", 0xC1),
        "RETIRED_SSE_AVX_FLOPS": ("RETIRED_SSE_AVX_FLOPS", 0x1F03),
        "op_cache_hit_miss.oc_miss": ("OP_CACHE_HIT_MISS:OC_MISS", 0x2_0000_048F),
        "RETIRED_FUSED_INSTRUCTIONS": ("RETIRED_FUSED_INSTRUCTIONS", 0x1_0000_00D0),
    }
    events = resolved(",".join(expected), ZEN[4])
    assert {each["label"]: (each["name"], each["encodings"][0][1]) for each in events} == expected
    assert {(each["encodings"][0][0], each["problem"]) for each in events} == {(4, "")}


def test_a_c_program_counts_them():
    source = """
        #include <perfzone.h>
        __attribute__((weak)) void pmu_work(unsigned long ns);
        int main(void) {
            PZ_ZONE("z");
            pmu_work(1000000);
        }
    """
    env = {**scripted(rates="0x129=5"), **without_vendors_tools(), "PERF_CPUID": ZEN[4]}
    env |= {"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": "ls_dispatch.ld_dispatch"}
    run([compiled(source)], env={**env, "PERFZONE_READ": "syscall"})
    assert row(pz.load("rec"), "z")["ls_dispatch.ld_dispatch"] == pytest.approx(5_000_000, abs=100)


@pytest.mark.parametrize(
    ("family", "model", "mask"),
    [
        (23, 0x71, 0x0F),
        (25, 0x21, 0x0F),
        (25, 0x50, 0x0F),
        (25, 0x61, 0x1F),
        (25, 0xA0, 0x1F),
        (26, 0x44, 0x0F),
    ],
)
def test_the_generation_goes_by_family_and_model(monkeypatch, family, model, mask):
    """Only Zen 4 has a fifth kind of operation in this event."""
    monkeypatch.setenv("PERF_CPUID", f"AuthenticAMD-{family}-{model:X}-0")
    assert resolve("RETIRED_SSE_AVX_FLOPS:ANY")[0]["encodings"][0][1] == config_of(3, mask)


@pytest.mark.parametrize(
    "cpu", ["AuthenticAMD-26-50-0", "AuthenticAMD-21-2-0", "HygonGenuine-24-0-1", "-", "x"]
)
def test_a_cpu_that_is_not_in_the_table_gets_no_code_from_it(monkeypatch, cpu):
    monkeypatch.setenv("PERF_CPUID", cpu)
    assert _meters.zen_events() == []


def test_the_real_cpu_is_the_one_that_the_kernel_sees(monkeypatch):
    fields = dict(re.findall(r"^(.*?)\t*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "vendor_id" not in fields:
        pytest.skip("this is not an x86")
    monkeypatch.delenv("PERF_CPUID", raising=False)
    names = "l1d_cache_refill,topdown"
    real = resolve(names), _meters.zen_events()
    cpu = f"{fields['vendor_id']}-{fields['cpu family']}-{int(fields['model']):X}-0"
    monkeypatch.setenv("PERF_CPUID", cpu)
    assert (resolve(names), _meters.zen_events()) == real


def test_an_l3_event_goes_to_its_own_pmu_or_nowhere():
    (event,) = resolved("unc_l3_requests.l3_miss", ZEN[5], **scripted())
    assert event["encodings"] == []
    assert "no PMU named 'amd_l3'" in event["problem"]
    (event,) = resolved("unc_l3_requests.l3_miss", ZEN[5], **scripted(sysfs={"amd_l3/type": 21}))
    assert event["encodings"][0][:2] == [21, 0x104]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ls_dispatch", "needs one or more of the masks"),
        ("ls_dispatch.ld_dispatc", "`perfzone events LS_DISPATCH` lists for Zen 4"),
        # Together, these two would be the mask for multiplications.
        ("retired_fp_ops_by_type.scalar_add.scalar_sub", "exactly one"),
        ("RETIRED_OPS:c=1", "needs libpfm4"),
        ("RETIRED_OSP", "did you mean RETIRED_OPS"),
        ("ex_ret_brn", "need a perf that knows this CPU (AMD Zen 4). `perfzone events zen` lists"),
    ],
)
def test_a_bad_name_is_refused(name, words):
    env = {**without_vendors_tools(), "PERF_CPUID": ZEN[4]}
    result = perfzone("run", "-e", name, "--", "/bin/true", env=env, status=2)
    assert words in error_line(result)


def test_events_lists_this_generations():
    env = {**scripted(), **without_vendors_tools(), "PERF_CPUID": ZEN[4]}
    listed = json.loads(perfzone("events", "zen", "--format", "json", env=env).stdout)["events"]
    entries = {entry["name"]: (entry["description"], entry["problem"]) for entry in listed}
    assert entries["DISPATCH_STALLS_1:BE_STALLS"] == ("event=0x1a0,umask=0x1e", None)
    assert "BP_REDIRECTS:RESYNC" not in entries


@pytest.mark.parametrize("generation", ZEN)
def test_every_listed_name_has_its_listed_code(monkeypatch, generation):
    configs = table(monkeypatch, generation)
    assert len(configs) > 130
    for name, terms in _meters.zen_events():
        code, mask = (int(number, 16) for number in re.findall(r"0x\w+", terms))
        assert configs.get(name, config_of(code, mask)) == config_of(code, mask)


def test_irees_events_have_the_same_codes(monkeypatch, golden):
    """Its names are perf's, so most are matched by their codes."""
    configs = table(monkeypatch, 4)
    theirs = {
        event["name"]: int(event.get("corrected_config", event["config"]), 16)
        for event in golden("events.json")["events"]
        if event["type"] == 4 and "unusable" not in event
    }
    ours = {name.lower().replace(":", "."): config for name, config in configs.items()}
    alike = theirs.keys() & ours.keys()
    assert "ls_dispatch.ld_dispatch" in alike
    assert all(ours[name] == theirs[name] for name in alike)
    assert sum(config in configs.values() for config in theirs.values()) == 276
    unconfirmed = {name.split(":")[0] for name in configs if configs[name] not in theirs.values()}
    # The hook has no events of the dispatch stage.
    others = {name for name in unconfirmed if not name.startswith(("DISPATCH_", "OPS_"))}
    assert others == {"RESYNCS", "RETIRED_MMX_FP_INSTRUCTIONS", "TAGGED_IBS_OPS"}


@pytest.mark.extras
@pytest.mark.skipif(not libpfm.load(), reason="libpfm4 is not installed")
def test_libpfm_encodes_every_name_alike(monkeypatch):
    """The installed version may lack the newer generations."""
    checked = []
    for generation, family in {1: 17, 2: 17, 3: 19, 4: 19, 5: "1a"}.items():
        configs = table(monkeypatch, generation)
        source = f"""
            import json, sys
            from perfzone.counting import events, libpfm
            pmu = "amd64_fam{family}h_zen{generation}"
            names = json.load(sys.stdin) if list(libpfm.events(pmu)) else []
            print(json.dumps({{
                name: events.resolve(f"{{pmu}}::{{name}}")[0]["encodings"][0][1] for name in names
            }}))
        """
        env = {"LIBPFM_ENCODE_INACTIVE": "1"}
        if theirs := json.loads(python(source, env=env, input=json.dumps(list(configs))).stdout):
            assert theirs == configs
            checked.append(generation)
    assert checked


# perf has nothing under the codes of these.
NOT_IN_PERF = {
    1: {
        "DISPATCH_RESOURCE_STALL_CYCLES_1",
        "HARDWARE_PREFETCH_DATA_CACHE_FILLS",
        "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS_MISPREDICTED",
        "SOFTWARE_PREFETCH_DATA_CACHE_FILLS",
    },
    2: {"RETIRED_BRANCH_MISPREDICTED_DIRECTION_MISMATCH"},
    3: {"OPS_SOURCE_DISPATCHED_FROM_DECODER"},
}
# It has these, but lacks some of their masks.
PREFETCHES = {"L2_PREFETCH_HIT_L2", "L2_PREFETCH_HIT_L3", "L2_PREFETCH_MISS_L3"}
OTHER_MASKS = {
    1: {
        "L1_ITLB_MISS_L2_ITLB_MISS",
        "LOCKS",
        "LS_TO_L2_WBC_REQUESTS",
        "MAB_ALLOCATION_BY_PIPE",
        "UOPS_DISPATCHED_FROM_DECODER",
    },
    2: {"MAB_ALLOCATION_BY_PIPE", "STORE_COMMIT_CANCELS_2", "TLB_FLUSHES"},
    3: {"OPS_TYPE_DISPATCHED_FROM_DECODER"},
}


@pytest.mark.extras
@pytest.mark.unsanitized
@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
@pytest.mark.parametrize("generation", NOT_IN_PERF)
def test_perf_has_the_same_codes(monkeypatch, generation):
    """Its tables were made apart from libpfm4's. A mask agrees if some of perf's make it up."""
    configs = table(monkeypatch, generation)
    describe_pmus("zen", ONE_PMU)
    os.makedirs("zen/sys/devices/system")
    os.symlink("/sys/devices/system/cpu", "zen/sys/devices/system/cpu")
    # Without `pmu`, perf would list the tracepoints too, and mount tracefs to do so.
    command = ["perf", "list", "--details", "pmu"]
    listing = run(command, env={"SYSFS_PATH": os.path.abspath("zen/sys")}).stdout
    masks_by_code = {}
    for terms in re.findall(r"cpu/(\S*event=\S*)/", listing):
        fields = dict(re.findall(r"(\w+)=(\w+)", terms))
        code = config_of(int(fields["event"], 0), 0)
        masks_by_code.setdefault(code, set()).add(int(fields.get("umask", "0"), 0))

    def agrees(config):
        mask = config >> 8 & 0xFF
        masks = masks_by_code.get(config & ~0xFF00, set())
        bits = [1 << bit for bit in range(8) if mask >> bit & 1]
        return mask in masks or (bool(bits) and masks.issuperset(bits))

    unconfirmed = {name.split(":")[0] for name, config in configs.items() if not agrees(config)}
    assert unconfirmed <= NOT_IN_PERF[generation] | OTHER_MASKS[generation] | PREFETCHES
