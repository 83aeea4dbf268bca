"""Examines this machine: what it can count, how well, and what would let it count more."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import platform
import resource
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import perfzone
from perfzone import _marks, _meters
from perfzone._base.event_units import Unit, unit_of
from perfzone._base.resource_names import PEAK_RSS_GROWTH, READ_BYTES
from perfzone._base.text import byte_size, duration
from perfzone.analysis.machine_notes import cpus_in_words
from perfzone.analysis.model import Profile
from perfzone.counting import libpfm
from perfzone.counting.catalogue import problem_of
from perfzone.counting.processes import resident_bytes
from perfzone.noting.budget import Budget
from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.observer import Observer
from perfzone.recording import machine
from perfzone.recording.stack_files import has_stacks

if TYPE_CHECKING:
    from perfzone._meters import RawPlan

# The amounts of work in the self-tests.
_PAGES = 200
_SLEEPS = 20
_COMPUTE_NS = 20_000_000
_SPIN_ROUNDS = 1_000_000
_READ_BYTES = 1 << 20
_GROWTH_BYTES = 32 << 20
_SELF_TEST_TRIES = 5
_SAMPLE_SECONDS = 10

_ENOUGH_DESCRIPTORS = 1024
_MORE_THAN_ANY_PMU_FITS = 20

_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST", "APPTAINER_NAME")
# gVisor gives this as the version of its kernel, whatever the host's is.
_GVISOR_VERSION = "#1 SMP Sun Jan 10 15:06:54 PST 2016"
# The files in which 0 forbids reading registers, on arm64 and on x86, and how to allow it.
_REGISTER_SETTINGS = {
    "/proc/sys/kernel/perf_user_access": "sysctl kernel.perf_user_access=1",
    "/sys/bus/event_source/devices/cpu/rdpmc": "echo 1 > /sys/bus/event_source/devices/cpu/rdpmc",
}


@dataclass(frozen=True)
class Finding:
    """One line of the doctor's report. Only a self-test can be "wrong"."""

    topic: str
    state: Literal["ok", "limited", "wrong"]
    text: str


@dataclass(frozen=True)
class _SelfTest:
    """Work whose count of one event is known beforehand."""

    event: str
    work: Callable[[], None]
    expected: int
    description: str
    tolerance: float = 0  # as a fraction of `expected`, either way
    may_double: bool = False  # Anything up to twice `expected` passes.

    def accepts(self, value: int) -> bool:
        excess = value - self.expected
        if self.may_double and 0 <= excess <= self.expected:
            return True
        return abs(excess) <= self.expected * self.tolerance


def _read_setting(path: str) -> str | None:
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace").strip() or None
    return None


def _ok_unless(topic: str, good: str, problem: str | None) -> Finding:
    """A finding that is limited by the problem if there is one, and otherwise says `good`."""
    if problem:
        return Finding(topic, "limited", problem)
    return Finding(topic, "ok", good)


def examine() -> Iterator[Finding]:
    """Run every check, in the order of the report."""
    yield Finding("system", "ok", f"Linux {platform.release()}, {platform.machine()}")
    yield _python()
    yield _container()
    # Nothing but perf can count this event, so no fallback can hide a refusal.
    perf_refusal = problem_of("alignment-faults")
    pmu_plan = _meters.plan_recording(b"instructions", False, 0)
    has_pmu = not pmu_plan["events"][0]["problem"]
    yield from _permissions(perf_refusal)
    yield from _checked("descriptors", lambda: [_descriptors()])
    yield from _checked("PMU", lambda: _pmu(pmu_plan))
    yield from _checked("vendor names", lambda: [_vendor_names()])
    yield from _checked("tracepoints", lambda: [_tracepoints(perf_refusal)])
    yield from _checked("stacks", lambda: [_stacks()])
    yield from _checked("machine notes", _machine_notes)
    yield from _checked("recording", lambda: _test_recordings(has_pmu))


def _checked(topic: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """A check that the machine refuses is a finding too, and the other checks go on."""
    try:
        yield from check()
    except (OSError, ValueError) as error:
        yield Finding(topic, "limited", f"could not be tested: {error}")


def _python() -> Finding:
    version = f"CPython {platform.python_version()}"
    if not _marks.PUBLIC_API_ONLY:
        return Finding("python", "ok", f"{version}, whose internals perfzone knows")
    text = (
        f"{version}, through its public API alone. Zones cost more, and no task names its spawner. "
        "A `with` in a generator or around an await has no counters, nor has a cancelled call. "
        "A perfzone that knows this Python has none of these limits"
    )
    return Finding("python", "limited", text)


def _container() -> Finding:
    has_file = any(os.path.exists(path) for path in _CONTAINER_FILES)
    has_variable = any(name in os.environ for name in _CONTAINER_VARIABLES)
    status = _read_setting("/proc/self/status")
    if platform.version() == _GVISOR_VERSION:
        text = "in gVisor, which has no perf events and no counts of faults; calls are still timed"
        return Finding("container", "limited", text)
    text = "in a container" if has_file or has_variable else "none found"
    if status is None:
        text += "; without /proc, there is no --scope process and no recording in memory"
        return Finding("container", "limited", text)
    if "\nSeccomp:\t2" in status:
        text += ", with a seccomp filter"
    return Finding("container", "ok", text)


def _permissions(refusal: str | None) -> Iterator[Finding]:
    who = f"uid {os.geteuid()}"
    if level := _read_setting("/proc/sys/kernel/perf_event_paranoid"):
        who += f" at perf_event_paranoid {level}"
    yield _ok_unless("permissions", f"{who} may count its own programs", refusal)
    if refusal:
        return
    kernel_refusal = problem_of("alignment-faults:k")
    if kernel_refusal:
        yield Finding("kernel mode", "limited", f"no :k or tracepoints: {kernel_refusal}")
    else:
        yield Finding("kernel mode", "ok", "allowed")


def _descriptors() -> Finding:
    limit, _hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    # A negative limit means that there is none.
    if 0 <= limit < _ENOUGH_DESCRIPTORS:
        text = f"a limit of {limit} leaves room for few threads' named events; raise `ulimit -n`"
        return Finding("descriptors", "limited", text)
    return Finding("descriptors", "ok", f"a limit of {limit:,}")


def _pmu(plan: RawPlan) -> Iterator[Finding]:
    """`plan` is that for counting instructions."""
    if problem := plan["events"][0]["problem"]:
        yield Finding("PMU", "limited", problem)
        return
    yield Finding("PMU", "ok", _describe_pmu())
    yield _read_method(plan["by_register"])


def _describe_pmu() -> str:
    # The counters are counted by seeing how many copies of one event fit in the first event set.
    copies = ",".join(f"{number}=instructions" for number in range(_MORE_THAN_ANY_PMU_FITS))
    events = _meters.plan_recording(copies.encode(), False, 0)["events"]
    counters = sum(event["event_set"] == 0 for event in events)
    pmus = " and ".join(_meters.core_pmus()) or "sysfs does not name it"
    text = f"{pmus}; {counters} counters can count instructions at once"
    if _read_setting("/proc/sys/kernel/nmi_watchdog") == "1":
        text += ". The NMI watchdog holds another, which `sysctl kernel.nmi_watchdog=0` frees"
    return text


def _read_method(by_register: bool) -> Finding:
    if by_register:
        return Finding("read method", "ok", "registers, with no system call")
    for path, fix in _REGISTER_SETTINGS.items():
        if _read_setting(path) == "0":
            text = f"one read() for each probe; `{fix}` allows registers, which are faster"
            return Finding("read method", "limited", text)
    return Finding("read method", "ok", "one read() for each probe; registers are no better here")


def _vendor_names() -> Finding:
    sources = []
    if libpfm.load():
        sources.append("libpfm4")
    if shutil.which("perf"):
        sources.append("perf")
    problem = None if sources else "install libpfm4 or perf to name the vendor's own events"
    return _ok_unless("vendor names", f"from {' and '.join(sources)}", problem)


def _tracepoints(perf_refusal: str | None) -> Finding:
    if perf_refusal:
        return Finding("tracepoints", "limited", "they need perf events; see permissions")
    try:
        problem = _meters.resolve(b"sched:sched_switch")["events"][0]["problem"]
    except LookupError:
        problem = "this kernel has none"
    return _ok_unless("tracepoints", "listed in tracefs", problem)


def _stacks() -> Finding:
    """Have a real sampler read this process, until it has a sample or says why it cannot."""
    complaint = io.StringIO()
    deadline = time.monotonic() + _SAMPLE_SECONDS
    with contextlib.redirect_stderr(complaint), perfzone.record(stacks=True) as recording:
        while not complaint.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
            if has_stacks(recording._source):
                return Finding("stacks", "ok", "the sampler has read this process's stack")
            for header in recording._source.survey_samples().headers:
                complaint.write(header.note("refusal") or "")
    problem = complaint.getvalue().strip().removeprefix("perfzone: ")
    silence = f"no sample came in {_SAMPLE_SECONDS} s; a seccomp filter may have killed the sampler"
    return Finding("stacks", "limited", problem or silence)


def _machine_notes() -> Iterator[Finding]:
    """Take one note, as `perfzone run` does."""
    with contextlib.closing(KernelFiles()) as files:
        observer = Observer(files, time.monotonic_ns())
        period, _ = observer.read(time.monotonic_ns(), Budget(1, 0))
        missing = observer.describe().missing
    if offered := [source for source in machine.SOURCES if source not in missing]:
        yield Finding("machine notes", "ok", ", ".join(offered))
    for source, reason in missing.items():
        yield Finding("machine notes", "limited", f"no {source}: {reason}")
    if machine.PROCESSES not in missing and not os.access("/proc/1/stat", os.R_OK):
        text = "other users' processes cannot be named, as /proc is mounted with hidepid"
        yield Finding("machine notes", "limited", text)
    limits = []
    if period.cpu_limit and period.cpu_limit != machine.NO_LIMIT:
        limits.append(cpus_in_words(period.cpu_limit))
    if period.memory_limit_bytes and period.memory_limit_bytes != machine.NO_LIMIT:
        limits.append(f"{byte_size(period.memory_limit_bytes)} of memory")
    yield Finding("limits", "ok", " and ".join(limits) or "none seen, on CPU time or on memory")


def _record(events: str, work: Callable[[], None]) -> Profile:
    with perfzone.record(events=events, gc=False) as recording:
        work()
    return recording.report()._profile


def _test_recordings(has_pmu: bool) -> Iterator[Finding]:
    yield from _clock_and_zone_cost(has_pmu)
    for test in _self_tests(has_pmu):
        yield _run_self_test(test)


def _clock_and_zone_cost(has_pmu: bool) -> Iterator[Finding]:
    """Report what the recorder finds out about the machine as it makes an empty recording."""
    process = _record("", lambda: None).processes[0]
    source = _read_setting("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    slow = f"clock_gettime, as the kernel keeps time by {source} and not by the CPU's own counter"
    if not source:
        slow = "clock_gettime, as sysfs does not say whether the CPU's own counter can be trusted"
    yield _ok_unless("clock", process.clock, slow if process.clock == "clock_gettime" else None)

    costs = process.zone_cost_ns
    text = f"{duration(costs.get('python'))} in Python, {duration(costs.get('c'))} in C"
    if has_pmu:
        costs = _record("instructions", lambda: None).processes[0].zone_cost_ns
        text += (
            f"; with instructions, {duration(costs.get('python'))} and {duration(costs.get('c'))}"
        )
    if "getrusage" in process.sources["page-faults"]:
        text += "; without perf, a call of over 20 µs adds system calls, as does -e page-faults"
        yield Finding("cost of a zone", "limited", text)
    else:
        yield Finding("cost of a zone", "ok", text)


def _touch_pages() -> None:
    with mmap.mmap(-1, _PAGES * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as pages:
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        offsets = list(range(0, len(pages), mmap.PAGESIZE))
        with perfzone.zone("test"):
            for offset in offsets:
                pages[offset] = 1


def _sleep() -> None:
    with perfzone.zone("test"):
        for _ in range(_SLEEPS):
            time.sleep(0.0005)


def _compute() -> None:
    with perfzone.zone("test"):
        end_ns = time.thread_time_ns() + _COMPUTE_NS
        while time.thread_time_ns() < end_ns:
            pass


def _read() -> None:
    with open("/dev/zero", "rb", buffering=0) as zeros, perfzone.zone("test"):
        zeros.read(_READ_BYTES)


def _pass_peak() -> None:
    """Become resident up to the peak so far, and then raise it."""
    size, peak = resident_bytes()
    with _resident(peak - size + mmap.PAGESIZE), perfzone.zone("test"), _resident(_GROWTH_BYTES):
        pass


def _resident(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def _spin() -> None:
    with perfzone.zone("test"):
        _meters.spin(_SPIN_ROUNDS)


def _self_tests(has_pmu: bool) -> Iterator[_SelfTest]:
    yield _SelfTest("page-faults", _touch_pages, _PAGES, f"{_PAGES} fresh pages")
    # Each sleep is one switch, but the thread may be preempted as well.
    yield _SelfTest("context-switches", _sleep, _SLEEPS, f"{_SLEEPS} sleeps", may_double=True)
    yield _SelfTest("task-clock", _compute, _COMPUTE_NS, "20 ms of work", tolerance=0.05)
    yield _SelfTest(READ_BYTES, _read, _READ_BYTES, f"a read of {byte_size(_READ_BYTES)}")
    # The kernel adds up resident pages in batches, which grow with the machine.
    description = f"{byte_size(_GROWTH_BYTES)} of fresh pages"
    yield _SelfTest(PEAK_RSS_GROWTH, _pass_peak, _GROWTH_BYTES, description, tolerance=0.25)
    if has_pmu:
        instructions = 2 * _SPIN_ROUNDS
        description = f"a loop of {instructions:,}"
        yield _SelfTest("instructions", _spin, instructions, description, tolerance=0.005)


def _run_self_test(test: _SelfTest) -> Finding:
    """Record the work and check its count. A busy machine can add to it, so try a few times."""
    for _ in range(_SELF_TEST_TRIES):
        counter = _record(test.event, test.work).flat[0].counters[test.event]
        if counter.value is None:
            return Finding("self-test", "limited", f"{test.event} is not counted: {counter.reason}")
        if test.accepts(counter.value):
            unit = unit_of(test.event)
            value = f"{counter.value:,}" if unit is Unit.COUNT else unit.text(counter.value)
            return Finding("self-test", "ok", f"{test.event} reads {value} for {test.description}")
    text = f"{test.event} reads {counter.value:,} for {test.description}; do not trust it here"
    return Finding("self-test", "wrong", text)
