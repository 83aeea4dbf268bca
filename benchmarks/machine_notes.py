"""What the launcher's notes of the machine cost: a share of one CPU, and time at a run's ends.

The crowded case has 2,000 idle processes, and a shell that starts short ones without end. No
process accounts for their time, so the launcher scans as often as its budget allows.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import judge, scratch

from perfzone.noting.noter import Noter, Settings
from perfzone.recording.directory import Source
from perfzone.recording.machine_files import read_machines

TARGET_SHARE = 0.005
TARGET_DELAY_MS = 20
CROWD = 2000
SECONDS = 20
WARM_UP_SECONDS = 10  # The launcher begins with savings, and this is long enough to spend them.
BUSY = sys.executable, "-c", "while True: sum(range(10_000))"


@contextlib.contextmanager
def running(*commands: tuple[str, ...]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


@contextlib.contextmanager
def crowd() -> Iterator[None]:
    """Each shell leaves its work to init, so that it is a stranger's. It all ends with the pipe."""
    idle = f"exec 3<&0; for _ in $(seq {CROWD}); do cat <&3 >/dev/null & done; echo"
    churn = "exec 3<&0; (while /bin/true; do :; done & cat <&3; kill $!) >/dev/null &"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", f"{idle}; {churn}"], **options) as shell:
        shell.stdout.readline()
        yield


def noter_in(directory: Path) -> Noter:
    return Noter(Settings(directory, rank=None, limit_bytes=2 << 20, is_on_shared_disk=False))


def delay_ms() -> float:
    """What a run that ends at once waits for, at its start and its end together."""
    with scratch() as directory:
        start = time.perf_counter()
        noter = noter_in(directory)
        noter.start()
        noter.finish()
        return (time.perf_counter() - start) * 1000


def measure(name: str) -> list[tuple[str, float, float]]:
    with scratch() as directory:
        noter = noter_in(directory)
        noter.start()
        with running(BUSY):
            time.sleep(WARM_UP_SECONDS)
            from_ns, used_ns = time.monotonic_ns(), time.process_time_ns()
            time.sleep(SECONDS)
            to_ns, used_ns = time.monotonic_ns(), time.process_time_ns() - used_ns
        noter.finish()
        (machine,) = read_machines(Source(directory))
    print(f"{name}: {len(machine.between(from_ns, to_ns)) / SECONDS:.1f} notes a second")
    return [
        (f"{name}, share of one CPU", used_ns / (to_ns - from_ns), TARGET_SHARE),
        (f"{name}, ms at the start and end", min(delay_ms() for _ in range(10)), TARGET_DELAY_MS),
    ]


def main() -> int:
    checks = measure("quiet")
    with crowd():
        checks += measure("crowded")
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
