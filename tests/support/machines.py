"""Users and machines other than the one that runs the tests."""

import errno
import os
import platform
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import support_program

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}[platform.machine()]
IOCTL = {"x86_64": 16, "aarch64": 29}[platform.machine()]


def refusing_perf(error, call=PERF_EVENT_OPEN):
    """Source that has seccomp answer perf_event_open, or `call`, with this errno from then on."""
    return f"""
        import ctypes, struct
        refuse, allow = (6, 0, 0, 0x50000 + {error}), (6, 0, 0, 0x7FFF0000)
        rules = [(0x20, 0, 0, 0), (0x15, 0, 1, {call}), refuse, allow]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        libc = ctypes.CDLL(None)
        assert libc.prctl(38, 1, 0, 0, 0) == 0  # no new privileges
        assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
    """


# The start of a command that runs the rest as in a container that refuses perf. With -S, this
# Python does not load perfzone, whatever variables the command is given.
_EXECUTE = "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])"
WITHOUT_PERF = (sys.executable, "-S", "-c", textwrap.dedent(refusing_perf(errno.EPERM)) + _EXECUTE)

# Source that makes the program that user.
USERS = {"this user": "", "perf refused": refusing_perf(1)}
UNPRIVILEGED = ""
if os.geteuid() == 0:
    UNPRIVILEGED = USERS["unprivileged"] = """
        # These are loaded while their files can still be read.
        import ctypes, perfzone._api.record_block, perfzone.counting.bench
        os.setgroups([]), os.setgid(65534), os.setuid(65534)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # its own threads may inspect it again
    """

# Values of PERF_CPUID, which has perfzone and perf take the CPU for another.
ZEN = {
    1: "AuthenticAMD-23-1-1",
    2: "AuthenticAMD-23-31-0",
    3: "AuthenticAMD-25-1-1",
    4: "AuthenticAMD-25-11-1",
    5: "AuthenticAMD-26-2-1",
}
SKYLAKE = "GenuineIntel-6-55-4"
NEOVERSE = "0x00000000410fd0c0"

ONE_PMU = {"cpu": 4}
HYBRID = {"cpu_core": 4, "cpu_atom": 10}
BIG_LITTLE = {"armv8_cortex_a55": 8, "armv8_cortex_a76": 9}
_FORMATS = {"event": "config:0-7,32-35", "umask": "config:8-15", "edge": "config:18"}
_FORMATS |= {"inv": "config:23", "cmask": "config:24-31", "ldlat": "config1:0-15"}


def describe_pmus(root, pmus):
    """Writes what sysfs would hold."""
    for name, number in pmus.items():
        files = {
            "type": number,
            **({} if name == "cpu" else {"cpus": "0-1"}),
            **{f"format/{term}": bits for term, bits in _FORMATS.items()},
            "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
        }
        for file, text in files.items():
            path = Path(root, "sys/bus/event_source/devices", name, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")


def scripted(pmus=ONE_PMU, sysfs=None, **script):
    """The environment of a program that is to run on tests/support/scripted_pmu.c.

    `sysfs` has the texts of further files, by their paths in the directory of PMUs.
    """
    if platform.machine() != "x86_64":
        pytest.skip("the scripted PMU stands in for x86's rdpmc")
    root = Path("machine").absolute()
    library = support_program("scripted_pmu.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    describe_pmus(root, pmus)
    for file, text in (sysfs or {}).items():
        path = root / "sys/bus/event_source/devices" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    if len(pmus) > 1:
        script |= {"hybrid": 1, "first_pmu": min(pmus.values())}
    (root / "proc/sys/kernel").mkdir(parents=True, exist_ok=True)
    (root / "proc/sys/kernel/perf_event_paranoid").write_text(f"{script.get('paranoid', 2)}\n")
    (root / "proc/sys/kernel/nmi_watchdog").write_text(f"{script.get('watchdog', 0)}\n")
    return {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip(),
        "SCRIPT_ROOT": str(root),
        **{f"SCRIPT_{name.upper()}": str(value) for name, value in script.items()},
    }


# Source that gives such a program `pmu`, and `work(ns)`.
CONTROLS = """
import ctypes
pmu = ctypes.CDLL(None)
work = pmu.pmu_work
work.argtypes = [ctypes.c_uint64]
"""


def without_vendors_tools():
    """The environment of a machine that has neither perf nor libpfm4. Its libpfm.so.4 is empty."""
    directory = Path("no-tools").absolute()
    directory.mkdir(exist_ok=True)
    (directory / "libpfm.so.4").touch()
    return {"PATH": str(directory), "LD_LIBRARY_PATH": str(directory)}


def sandboxed(*hidden):
    """The environment of a program that is to run on tests/support/sandbox.c."""
    library = support_program("sandbox.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    return {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip(),
        "SANDBOX_HIDES": ":".join(hidden),
    }
