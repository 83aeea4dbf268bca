"""The notes of control groups and of the machine's own counts, on fake trees of files."""

import os
import shutil

import pytest
from fake_kernel import LAUNCHER, MIB, MS, FakeKernel

from perfzone.noting.cgroups import find_chain, read_mounts
from perfzone.recording.machine import NO_LIMIT

V1_MOUNTS = """31 20 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
33 20 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"""
V1_MEMBERSHIP = "4:memory:/pod/app\n3:cpuset:/\n2:cpu,cpuacct:/pod/app\n0::/session"


def cpu_stat(periods=0, throttled=0, usec=0):
    return {
        "usage_usec": 9,
        "nr_periods": periods,
        "nr_throttled": throttled,
        "throttled_usec": usec,
    }


def stalls(some_us, full_us=0):
    averages = "avg10=0.00 avg60=0.00 avg300=0.00"
    return f"some {averages} total={some_us}\nfull {averages} total={full_us}"


def throttling(period):
    return period.cpu_limit, period.quota_periods, period.throttled_periods, period.throttled_ns


def memory(period):
    return period.memory_bytes, period.memory_limit_bytes, period.memory_limit_hits


@pytest.mark.parametrize(
    ("root", "point", "path", "expected"),
    [
        ("/", "/cg", "/a/b", ["/cg/a/b", "/cg/a", "/cg"]),
        ("/", "/cg", "/", ["/cg"]),  # in a cgroup namespace
        ("/docker/1", "/cg", "/docker/1/a", ["/cg/a", "/cg"]),  # in a container with none
        ("/", r"/c\040g", "/a:b", ["/c g/a:b", "/c g"]),
        ("/docker/1", "/cg", "/docker/12", None),
        ("/", "/cg", "/../a", None),  # outside our namespace
        ("/../..", "/cg", "/", None),  # in a namespace, with the mount of the one outside
        ("/", "/cg", "/a (deleted)", None),
    ],
)
def test_a_group_is_found_under_its_mount(root, point, path, expected):
    kernel = FakeKernel(mounts=f"30 20 0:26 {root} {point} rw - cgroup2 none rw")
    for directory in ("cg/a/b", "cg/2", "c g/a:b", "a"):
        (kernel.root / directory).mkdir(parents=True)
    chain = find_chain(kernel.files, read_mounts(kernel.files), f"0::{path}\n".encode(), "cpu")
    assert (chain and list(chain.directories)) == expected


def test_the_throttling_is_that_of_the_group_whose_quota_ran_out():
    kernel = FakeKernel()
    kernel.group("pod", cpu_max="100000 50000", cpu_stat=cpu_stat(100, 7, 1000))
    kernel.group("pod/app", cpu_max="50000 100000", cpu_stat=cpu_stat())
    kernel.observe()
    kernel.group("pod/app", cpu_stat=cpu_stat(2))
    assert throttling(kernel.note()) == (0.5, 2, 0, 0)
    kernel.group("pod", cpu_stat=cpu_stat(105, 10, 61_000))
    period = kernel.note()
    assert (throttling(period), period.quota_period_ns) == ((2, 5, 3, 60 * MS), 50 * MS)


def test_a_limit_may_come_and_go():
    kernel = FakeKernel()
    kernel.group("pod", cpu_max="max 100000", cpu_stat=cpu_stat(9, 9, 9000))
    kernel.observe()
    assert throttling(kernel.note()) == (NO_LIMIT, 0, 0, 0)
    kernel.group("pod", cpu_max="25000 100000", cpu_stat=cpu_stat(11, 10, 10_000))
    assert throttling(kernel.note()) == (0.25, 2, 1, MS)
    kernel.group("pod", cpu_max="max 100000", cpu_stat=cpu_stat(12, 11, 12_000))
    assert throttling(kernel.note()) == (0.25, 1, 1, 2 * MS)
    assert throttling(kernel.note()) == (NO_LIMIT, 0, 0, 0)


def test_throttling_by_a_hidden_ancestor_has_no_limit():
    kernel = FakeKernel("0::/")
    kernel.group("", cpu_max="max 100000", cpu_stat_local={"throttled_usec": 5})
    kernel.observe()
    kernel.group("", cpu_stat_local={"throttled_usec": 4005})
    assert throttling(kernel.note()) == (None, None, None, 4 * MS)


def test_memory_is_that_of_the_limit_which_was_hit_and_leaves_out_the_page_cache():
    kernel = FakeKernel()
    cache = {"file": 99, "inactive_file": 10 * MIB, "active_file": 20 * MIB}
    for path, limit in (("pod", 900 * MIB), ("pod/app", "max")):
        kernel.group(path, memory_max=limit, memory_high="max", memory_stat=cache)
        kernel.group(path, memory_events_local={"high": 0, "max": 4, "oom": 0, "oom_kill": 0})
    kernel.group("pod", memory_current=830 * MIB)
    kernel.group("pod/app", memory_current=130 * MIB, memory_high=200 * MIB)
    kernel.observe()
    assert memory(kernel.note()) == (100 * MIB, 200 * MIB, 0)
    kernel.group("pod", memory_events_local={"high": 0, "max": 9, "oom": 0, "oom_kill": 0})
    assert memory(kernel.note()) == (800 * MIB, 900 * MIB, 5)


def test_with_no_limit_the_memory_is_the_machine_s():
    kernel = FakeKernel()
    kernel.observe()
    assert memory(kernel.note()) == (2048 * MIB, NO_LIMIT, 0)
    assert kernel.observer.describe().memory_bytes == 8192 * MIB


def test_a_hybrid_has_its_limits_in_version_1_and_its_pressure_in_version_2():
    kernel = FakeKernel(V1_MEMBERSHIP, V1_MOUNTS)
    cpu, counts = "cpu,cpuacct/pod", {"nr_periods": 1, "nr_throttled": 1, "throttled_time": 1}
    kernel.group(cpu, cpu_cfs_quota_us=150_000, cpu_cfs_period_us=100_000, cpu_stat=counts)
    kernel.group(f"{cpu}/app", cpu_cfs_quota_us=-1, cpu_cfs_period_us=100_000)
    kernel.group("memory/pod", memory_limit_in_bytes=9223372036854771712)
    cache = {"inactive_file": 1, "total_inactive_file": MIB, "total_active_file": MIB}
    kernel.group("memory/pod/app", memory_limit_in_bytes=64 * MIB, memory_failcnt=3)
    kernel.group("memory/pod/app", memory_usage_in_bytes=50 * MIB, memory_stat=cache)
    kernel.write("/sys/fs/cgroup/memory/pod/app/memory.memsw.failcnt", "1\n")
    kernel.group(
        "unified/session", cgroup_type="domain", cpu_pressure=stalls(1), io_pressure=stalls(1)
    )
    kernel.observe()
    kernel.group(cpu, cpu_stat={"nr_periods": 4, "nr_throttled": 3, "throttled_time": 501})
    kernel.write("/sys/fs/cgroup/memory/pod/app/memory.memsw.failcnt", "8\n")
    kernel.group("unified/session", cpu_pressure=stalls(3001), io_pressure=stalls(2001, 1000))
    period = kernel.note()
    assert throttling(period) == (1.5, 3, 2, 500)
    assert memory(period) == (48 * MIB, 64 * MIB, 7)
    assert (period.cpu_stall_ns, period.io_stall_ns, period.io_full_stall_ns) == (
        3 * MS,
        2 * MS,
        MS,
    )
    assert period.memory_stall_ns is None
    assert kernel.observer.describe().pressure_scope == "group"


def test_the_machine_s_own_counts():
    kernel = FakeKernel()
    kernel.write("/proc/pressure/cpu", stalls(10))
    cpu = min(os.sched_getaffinity(0))
    kernel.cpu_ticks = {cpu: [5, 5], 100_000: [5, 5]}
    kernel.observe()
    kernel.write("/proc/pressure/cpu", stalls(1010))
    kernel.cpu_ticks = {cpu: [17, 8], 100_000: [6, 6]}
    kernel.vmstat |= {"pswpin": 2, "pswpout": 3}
    period, page = kernel.note(), os.sysconf("SC_PAGE_SIZE")
    assert (period.busy_ns, period.stolen_ns) == ({cpu: 120 * MS}, {cpu: 30 * MS})
    assert (period.swapped_in_bytes, period.swapped_out_bytes) == (2 * page, 3 * page)
    assert (period.cpu_stall_ns, kernel.observer.describe().pressure_scope) == (MS, "machine")


def test_the_groups_are_the_program_s_and_not_the_launcher_s():
    kernel = FakeKernel("0::/session")
    kernel.group("session")
    kernel.group("pod/app", cpu_max="50000 100000", cpu_stat=cpu_stat(50, 50, 50))
    kernel.observe()
    wrapper = kernel.spawn("sudo systemd-run", LAUNCHER)
    program = kernel.spawn("python app.py", wrapper, membership="0::/pod/app")
    kernel.work(program, 100)
    assert throttling(kernel.note()) == (0.5, None, None, None)
    kernel.group("pod/app", cpu_stat=cpu_stat(52, 51, 1050))
    assert throttling(kernel.note()) == (0.5, 2, 1, MS)


def test_what_is_not_offered_is_none_with_a_reason():
    kernel = FakeKernel()
    kernel.vmstat, kernel.cpu_ticks = {}, {0: [0, 0]}
    shutil.rmtree(kernel.root / "proc/self")
    (kernel.root / "proc/meminfo").unlink()
    kernel.observe()
    missing = kernel.observer.describe().missing
    assert set(kernel.note()[2:]) == {None}
    assert len(missing) == 7
    assert missing["throttling"] == "cannot read /proc/self/cgroup: No such file or directory"
    assert missing["swap"] == "/proc/vmstat does not have it"
