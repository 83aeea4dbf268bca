"""A program whose zone `step` has a tail that allocation or I/O causes, or only seems to.

    perfzone run -e memory,io planted_resources.py SEED DIRECTORY [ACTION...]

About one call in thirty also does each ACTION, and no tag says which. DIRECTORY is for a file that
the program reads, and must be on a disk. It prints what planted.py does.
"""

import hashlib
import json
import mmap
import os
import random
import sys
import tempfile
import time
import zlib

from planted import CALLS, RATE, USUAL_S, Witness, each_costs, work

import perfzone as pz

MIB = 1 << 20
FILE_SIZE, READ_SIZE = 16 * MIB, 4 * MIB
SLEEP_S = 0.03


class Program:
    """Each method from `temporary` on is an action."""

    def __init__(self, seed: int, fd: int, actions: list[str]) -> None:
        self.random, self.fd, self.actions = random.Random(seed), fd, actions
        self.rounds = USUAL_S / each_costs(work, 20_000)
        self.data = self.random.randbytes(MIB)
        self.cache: list[bytes] = []
        self.numpy = __import__("numpy") if "array" in actions else None
        for _ in range(FILE_SIZE // MIB):
            os.write(fd, self.data)
        os.fsync(fd)  # The kernel keeps a dirty page in its cache, whatever it is advised.

    def run(self) -> None:
        witness = Witness()
        for _ in range(CALLS):
            struck = self.actions if self.random.random() < RATE else []
            tags = {"user": self.random.randrange(100_000), "colour": self.random.choice("rgb")}
            if "tagged" in self.actions:
                tags["size"] = round(self.random.uniform(900, 1100) * (30 if struck else 1))
            if "evicted" in struck:
                os.posix_fadvise(self.fd, 0, 0, os.POSIX_FADV_DONTNEED)
            with witness, pz.zone("step", **tags):
                self.usual_work()
                for action in struck:
                    getattr(self, action)()
        print(json.dumps({"slowed_pid": None, "calls": witness.calls}))

    def usual_work(self) -> None:
        work(self.rounds * self.random.uniform(0.9, 1.1))
        self.data[: self.random.randrange(8000, 16_000)].upper()
        if "evicted" in self.actions and "mapped" not in self.actions:
            os.pread(self.fd, READ_SIZE, 0)
        if "warm_up" in self.actions and len(self.cache) < 8:
            self.cache.append(self.data * 8)

    # ---- These take time ----

    def temporary(self) -> None:
        len(self.data * 48)

    def reused(self) -> None:
        """The C library keeps a block of this size, and so it takes no page faults."""
        len(self.data * 16)

    def array(self) -> None:
        """NumPy asks for huge pages, and so it may take few page faults."""
        self.numpy.ones(48 * MIB // 8)

    def objects(self) -> None:
        """These set off collections."""
        len([{"rows": [index]} for index in range(30_000)])

    def nested(self) -> None:
        with pz.zone("decode"):
            self.temporary()

    def evicted(self) -> None:
        """Every call reads the file, but this one finds that it has left the page cache."""

    def mapped(self) -> None:
        with mmap.mmap(self.fd, READ_SIZE, prot=mmap.PROT_READ) as memory:
            len(memory[:: mmap.PAGESIZE])

    def large_read(self) -> None:
        os.pread(self.fd, FILE_SIZE, 0)

    def small_writes(self) -> None:
        for offset in range(2000):
            os.pwrite(self.fd, b".", offset)

    def sync(self) -> None:
        os.pwrite(self.fd, self.data * 4, 0)
        os.fsync(self.fd)

    def sleep(self) -> None:
        time.sleep(SLEEP_S)

    def loop(self) -> None:
        """It allocates an integer in each round."""
        work(15 * self.rounds)

    def digest(self) -> None:
        """It allocates next to nothing."""
        for _ in range(16):
            hashlib.sha256(self.data)

    def compress(self) -> None:
        """Each round allocates a quarter of a megabyte."""
        for _ in range(4):
            zlib.compress(self.data[:65536])

    # ---- These take next to none ----

    def untouched(self) -> None:
        len(bytes(1 << 30))

    def kilobytes(self) -> None:
        len(self.data[:40_000])

    def cached_read(self) -> None:
        os.pread(self.fd, READ_SIZE, 0)

    def log(self) -> None:
        os.write(self.fd, self.data[:5000])

    def tagged(self) -> None:
        """The calls have a tag that tells the slow ones."""

    def warm_up(self) -> None:
        """The first calls fill a cache."""


def main() -> None:
    seed, directory, *actions = sys.argv[1:]
    with tempfile.TemporaryFile(dir=directory) as file:
        Program(int(seed), file.fileno(), actions).run()


if __name__ == "__main__":
    main()
