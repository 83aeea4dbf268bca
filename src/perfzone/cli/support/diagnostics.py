"""Examines this machine: what it can count, how well, and what would let it count more."""

from __future__ import annotations

import contextlib
import mmap
import os
import platform
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import perfzone
from perfzone import _meters
from perfzone._base.text import duration
from perfzone.analysis.model import Profile
from perfzone.counting import libpfm
from perfzone.counting.catalogue import problem_of

_PAGES, _SLEEPS, _ROUNDS, _TRIES = 200, 20, 1_000_000, 5


@dataclass(frozen=True)
class Finding:
    topic: str
    state: Literal["ok", "limited", "wrong"]
    text: str


def _setting(path: str) -> str | None:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip()
    return None


def _finding(topic: str, good: str, problem: str | None) -> Finding:
    return Finding(topic, "limited" if problem else "ok", problem or good)


def examine() -> Iterator[Finding]:
    yield Finding("system", "ok", f"Linux {platform.release()}, {platform.machine()}")
    yield from _access()
    hardware = _meters.plan_recording(b"instructions", False, 0)
    problem = hardware["events"][0]["problem"]
    yield _finding("PMU", "" if problem else _describe_pmu(), problem)
    if not problem:
        yield _read_method(hardware["by_register"])
    yield from _names()

    events = "" if problem else "instructions"
    yield from _recording(events)
    yield _self_test("page-faults", _touch_pages, _PAGES, 0, f"{_PAGES} fresh pages")
    yield _self_test("context-switches", _sleep, _SLEEPS, 0, f"{_SLEEPS} sleeps")
    yield _self_test("task-clock", _compute, 20_000_000, 0.05, "20 ms of work")
    if events:
        yield _self_test(events, _spin, 2 * _ROUNDS, 0.005, f"a loop of {2 * _ROUNDS:,}")


def _access() -> Iterator[Finding]:
    filtered = "\nSeccomp:\t2" in (_setting("/proc/self/status") or "")
    contained = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))) or any(
        name in os.environ for name in ("container", "KUBERNETES_SERVICE_HOST", "APPTAINER_NAME")
    )
    text = ("in a container" if contained else "none found") + ", with a seccomp filter" * filtered
    yield Finding("container", "ok", text)

    level = _setting("/proc/sys/kernel/perf_event_paranoid")
    who = f"uid {os.geteuid()} at perf_event_paranoid {level}"
    refusal = problem_of("alignment-faults")  # which has no stand-in
    yield _finding("permissions", f"{who} may count its own programs", refusal)
    if not refusal:
        problem = problem_of("alignment-faults:k")
        yield _finding("kernel mode", "allowed", problem and f"no :k or tracepoints: {problem}")
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    low = f"a limit of {limit} leaves room for few threads' named events; raise `ulimit -n`"
    yield _finding("descriptors", f"a limit of {limit:,}", low if 0 <= limit < 1024 else None)


def _describe_pmu() -> str:
    many = ",".join(f"{number}=instructions" for number in range(20))
    event_sets = [
        event["event_set"] for event in _meters.plan_recording(many.encode(), False, 0)["events"]
    ]
    pmus = " and ".join(_meters.core_pmus())
    text = f"{pmus}; {event_sets.count(0)} counters can count instructions at once"
    if _setting("/proc/sys/kernel/nmi_watchdog") == "1":
        text += ". The NMI watchdog holds another, which `sysctl kernel.nmi_watchdog=0` frees"
    return text


def _read_method(by_register: bool) -> Finding:
    if by_register:
        return Finding("read method", "ok", "registers, with no system call")
    for path, fix in (
        ("/proc/sys/kernel/perf_user_access", "sysctl kernel.perf_user_access=1"),
        (
            "/sys/bus/event_source/devices/cpu/rdpmc",
            "echo 1 > /sys/bus/event_source/devices/cpu/rdpmc",
        ),
    ):
        if _setting(path) == "0":
            return Finding(
                "read method",
                "limited",
                f"one read() an edge; `{fix}` allows registers, which are faster",
            )
    return Finding("read method", "ok", "one read() an edge; registers are no better here")


def _names() -> Iterator[Finding]:
    helpers = [*["libpfm4"] * bool(libpfm.load()), *["perf"] * bool(shutil.which("perf"))]
    lacking = None if helpers else "install libpfm4 or perf to name the vendor's own events"
    yield _finding("vendor names", f"from {' and '.join(helpers)}", lacking)
    try:
        problem = _meters.resolve(b"sched:sched_switch")["events"][0]["problem"]
    except LookupError:
        problem = "this kernel has none"
    yield _finding("tracepoints", "listed in tracefs", problem)


def _record(events: str, work: Callable[[], None]) -> Profile:
    with perfzone.record(events=events, gc=False) as recording:
        work()
    return recording.report()._profile


def _recording(hardware: str) -> Iterator[Finding]:
    process = _record("", lambda: None).processes[0]
    source = _setting("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    slow = f"clock_gettime, as the kernel keeps time by {source} and not by the CPU's own counter"
    yield _finding("clock", process.clock, slow if process.clock == "clock_gettime" else None)

    costs = process.zone_cost_ns
    text = f"{duration(costs.get('python'))} in Python, {duration(costs.get('c'))} in C"
    if hardware:
        named = _record(hardware, lambda: None).processes[0].zone_cost_ns
        text += f"; with {hardware}, {duration(named.get('python'))} and {duration(named.get('c'))}"
    state: Literal["ok", "limited"] = "ok"
    if process.sources["page-faults"] != ("perf ring",):
        state, text = "limited", f"{text}, as the default counters need a system call without perf"
    yield Finding("cost of a zone", state, text)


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
        end_ns = time.thread_time_ns() + 20_000_000
        while time.thread_time_ns() < end_ns:
            pass


def _spin() -> None:
    with perfzone.zone("test"):
        _meters.spin(_ROUNDS)


def _self_test(
    event: str, work: Callable[[], None], answer: int, tolerance: float, what: str
) -> Finding:
    """A busy machine can add to a count, so a wrong one is given a few more tries."""
    for _ in range(_TRIES):
        counter = _record(event, work).flat[0].counters[event]
        if counter.value is None:
            return Finding("self-test", "limited", f"{event} is not counted: {counter.reason}")
        excess = counter.value - answer
        if abs(excess) <= answer * tolerance or (work is _sleep and 0 <= excess <= answer):
            break
    else:
        return Finding(
            "self-test",
            "wrong",
            f"{event} reads {counter.value:,} for {what}; do not trust it here",
        )
    value = duration(counter.value) if work is _compute else f"{counter.value:,}"
    return Finding("self-test", "ok", f"{event} reads {value} for {what}")
