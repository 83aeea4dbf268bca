"""A day of a service at 200 requests a second, on a scripted clock, under --max-total 64M.

The workers have the real recorder and the sampler's real writer, and the real compactor takes a
step after every few scripted seconds. For ten minutes of the third hour, one customer's query waits
for its database. Afterwards `explain` must find those minutes and their causes, and none elsewhere.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from measuring import PERFZONE, ROOT, cost_of, judge, scratch

from perfzone.compacting.compactor import Compactor
from perfzone.compacting.limits import MIB, Limits

MINUTE, HOUR = 60, 3600
EPOCH = 1_780_000_000 // (24 * HOUR) * (24 * HOUR)  # a midnight, on the scripted wall clock
SLOW_STATEMENT = "SELECT count FROM stock WHERE item = ?"
TRUE_CAUSES = {("child", SLOW_STATEMENT), ("tag", "c7"), ("tag", "/items/{id}")}

_RUN = "0123456789abcdef"
_WRAPPED = (
    *("system_monotonic_ns", "system_wall_ns", "system_thread_cpu_ns", "system_process_cpu_ns"),
    *(
        "system_clock_ns",
        "system_trusts_ticks",
        "system_perf_open",
        "system_thread_usage",
        "run_delay_ns",
    ),
)
_LAYERS = "format", "support", "events", "allocations", "counters", "record", "replay"
_WRITER = "writer", "runs", "store", "sections", "retention", "slow_calls", "spans"


class Script(NamedTuple):
    """Its times are seconds from the start."""

    length: int = 24 * HOUR
    incident: tuple[int, int] = (2 * HOUR + 10 * MINUTE, 2 * HOUR + 20 * MINUTE)
    quiet: tuple[int, int] = (5 * HOUR, 6 * HOUR)
    max_total: int = 64_000_000
    workers: int = 4
    lifetime: int = 4 * HOUR  # of a worker, which is then replaced
    rate: int = 200  # requests a second, in all
    stacks: int = 50  # samples a second
    step: int = 20


class Outcome(NamedTuple):
    requests: int
    peak_bytes: int


def build(directory: Path, *flags: str) -> Path:
    native, program = ROOT / "native", directory / "scripted_service"
    sources = [file for layer in _LAYERS for file in (native / layer).rglob("*.c")]
    sources += [native / "sampler" / f"{name}.c" for name in _WRITER]
    sources += [native / "api/marks.c", Path(__file__).with_name("scripted_service.c")]
    options = ["-D_GNU_SOURCE", '-DPZ_VERSION="0"', "-DPZ_SCRIPTED_TICKS", "-pthread", *flags]
    options += [
        f"-I{native}",
        f"-I{native}/include",
        *(f"-Wl,--wrap=pz_{each}" for each in _WRAPPED),
    ]
    subprocess.run(["cc", *options, *dict.fromkeys(sources), "-lm", "-o", program], check=True)
    return program


class Worker:
    def __init__(self, program: Path, directory: Path, script: Script, start: int, seed: int):
        process_bytes = Limits(script.max_total).process_bytes
        settings = {
            "PERFZONE_OUTPUT": directory,
            "PERFZONE_RUN_ID": _RUN,
            "PERFZONE_MAX_SIZE": max(process_bytes * 3 // 4, MIB),  # The samples have the rest.
            "SCRIPT_MAX_BYTES": process_bytes,
            "SCRIPT_EPOCH": EPOCH,
            "SCRIPT_START": start,
            "SCRIPT_SEED": seed,
            "SCRIPT_RATE": script.rate / script.workers,
            "SCRIPT_STACKS": script.stacks,
            "SCRIPT_INCIDENT_FROM": script.incident[0],
            "SCRIPT_INCIDENT_TO": script.incident[1],
        }
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        self._child = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, bufsize=0
        )
        self.requests = 0
        self.serve_until(start)
        self.wait()

    def serve_until(self, seconds: int) -> None:
        self._child.stdin.write(b"%d\n" % seconds)

    def wait(self) -> None:
        self.requests = int(self._child.stdout.readline())

    def close(self) -> None:
        self._child.communicate()


def size_of(directory: Path) -> int:
    sizes = []
    for entry in os.scandir(directory):
        with contextlib.suppress(FileNotFoundError):  # A draft has been renamed.
            sizes.append(entry.stat().st_size)
    return sum(sizes)


def play(program: Path, directory: Path, script: Script) -> Outcome:
    """The workers are replaced in turn, at even intervals."""
    directory.mkdir()
    (directory / "perfzone.run").write_text(f"run={_RUN}\n")
    with contextlib.ExitStack() as stack:
        all_workers: list[Worker] = []

        def start_worker(seconds: int) -> None:
            all_workers.append(Worker(program, directory, script, seconds, len(all_workers)))

        stack.callback(lambda: [each.close() for each in all_workers[-script.workers :]])
        for _ in range(script.workers):
            start_worker(0)
        compactor = stack.enter_context(Compactor(directory, Limits(script.max_total)))
        peak_bytes = 0
        for seconds in range(script.step, script.length + 1, script.step):
            workers = all_workers[-script.workers :]
            for worker in workers:
                worker.serve_until(seconds)
            for worker in workers:
                worker.wait()
            if seconds % (script.lifetime // script.workers) == 0:
                workers[0].close()
                start_worker(seconds)
            peak_bytes = max(peak_bytes, size_of(directory))
            compactor.step((EPOCH + seconds) * 10**9)
    return Outcome(sum(each.requests for each in all_workers), peak_bytes)


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(EPOCH + seconds, UTC)


def faults_in(directory: Path, script: Script, outcome: Outcome) -> Iterator[str]:
    """Prints what `explain` says, and yields each way in which an answer is wrong."""

    def ask(command: str, *arguments: str, span: tuple[int, int] | None = None) -> dict:
        since, until = (moment(seconds).isoformat() for seconds in span or (0, 0))
        times = ["--since", since, "--until", until] if span else []
        cost = cost_of(*PERFZONE, command, directory, *arguments, *times, "--format", "json")
        answer = json.loads(cost.printed)
        print(f"{command} {' '.join(times)}: {cost.seconds:.1f} s, {cost.mib:.0f} MiB")
        print(*(f"  {line}\n" for line in answer.get("verdict", ())), sep="", end="")
        return answer

    (zone,) = (each for each in ask("report")["flat"] if each["name"] == "request")
    if zone["calls"] != outcome.requests:
        yield f"report counts {zone['calls']:,} of {outcome.requests:,} requests"

    bursts = [each for each in ask("explain", "request")["patterns"] if each["kind"] == "burst"]
    spans = [tuple(map(datetime.fromisoformat, (each["since"], each["until"]))) for each in bursts]
    if spans != [tuple(map(moment, script.incident))]:
        yield "the explanation of the whole time does not lead to the incident"

    incident = ask("explain", "request", span=script.incident)
    causes = {(each["kind"], each.get("detail") or each["name"]) for each in incident["causes"]}
    if not {("child", SLOW_STATEMENT), ("tag", "c7")} <= causes <= TRUE_CAUSES:
        yield f"the incident's causes are given as {sorted(causes)}"
    lines = [(each["function"], each["line"], each["on"]) for each in incident["lines"]]
    if lines != [("check_stock", 27, "10.0.0.5:5432")]:
        yield f"the incident's lines are given as {lines}"
    if not incident["sampled_calls"]:
        yield "the incident's calls were still recent"

    quiet = ask("explain", "request", span=script.quiet)
    if quiet["causes"] or quiet["lines"] or quiet["patterns"] or not quiet["tail"]:
        yield "the quiet time is given a cause, or has too few calls"


def main() -> int:
    script = Script()
    with scratch() as directory:
        program = build(directory, "-O2")
        start = time.perf_counter()
        outcome = play(program, directory / "day", script)
        print(f"{outcome.requests:,} requests in {time.perf_counter() - start:.0f} s")
        faults = list(faults_in(directory / "day", script, outcome))
    print(*faults, sep="\n")
    return judge(
        ("largest size, in MB", outcome.peak_bytes / 1e6, script.max_total / 1e6),
        ("wrong answers", len(faults), 0),
    )


if __name__ == "__main__":
    sys.exit(main())
