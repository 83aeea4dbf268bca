"""What allocating, reading and writing cost on this machine.

The most that `explain` allows each of them is in analysis/explain/usage.py. Sorting and hashing are
work that must not pass for a cost of memory. Each figure is the median of several tries.
"""

import hashlib
import os
import resource
import statistics
import time
from collections.abc import Callable

import numpy as np
from measuring import scratch

MIB = 1 << 20
TRIES = 15


def measure(name: str, action: Callable[[], object], units: int, before=lambda: None) -> None:
    cpu_ns, off_cpu_ns = [], []
    for _ in range(TRIES):
        before()
        start_ns, start_cpu_ns = time.perf_counter_ns(), time.thread_time_ns()
        action()
        cpu_ns.append(time.thread_time_ns() - start_cpu_ns)
        off_cpu_ns.append(time.perf_counter_ns() - start_ns - cpu_ns[-1])
    on, off = (statistics.median(times) / units for times in (cpu_ns, off_cpu_ns))
    print(f"{name:44}{on:12,.3f}{off:12,.3f}")


def faults_of(action: Callable[[], object]) -> int:
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    action()
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def measure_memory() -> None:
    def fresh() -> bytes:
        return b"." * 48 * MIB

    numbers = np.random.default_rng(0).random(MIB)
    measure("a fault on a fresh page", fresh, faults_of(fresh))
    measure("a byte of reused memory, filled", lambda: np.ones(MIB), numbers.nbytes)
    measure("a byte of reused memory, copied", numbers.copy, numbers.nbytes)
    measure("a byte that is never touched", lambda: bytes(1 << 30), 1 << 30)
    measure("a byte that is sorted", lambda: np.sort(numbers), numbers.nbytes)
    measure("a byte that is hashed", lambda: hashlib.sha256(numbers), numbers.nbytes)


def measure_io(fd: int) -> None:
    def evict() -> None:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)

    data = os.urandom(4 * MIB)
    size = len(data)
    measure("a byte written", lambda: os.pwrite(fd, data, 0), size, lambda: os.ftruncate(fd, 0))
    measure("a system call to write", lambda: [os.pwrite(fd, b".", 0) for _ in range(1000)], 1000)
    os.fsync(fd)
    measure("a byte read from the page cache", lambda: os.pread(fd, size, 0), size)
    measure("a system call to read", lambda: [os.pread(fd, 1, 0) for _ in range(1000)], 1000)
    measure("a byte read from the disk", lambda: os.pread(fd, size, 0), size, evict)
    measure("a request to the disk", lambda: os.pread(fd, 4096, size // 2), 1, evict)


def main() -> None:
    print(f"{'nanoseconds for':44}{'on a CPU':>12}{'off it':>12}")
    measure_memory()
    with scratch() as directory, open(directory / "data", "w+b") as file:
        measure_io(file.fileno())


if __name__ == "__main__":
    main()
