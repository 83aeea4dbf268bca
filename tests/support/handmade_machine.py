"""Writes the machine's notes by hand from docs/format.md, beside a handmade recording."""

import json
import os
import zlib
from pathlib import Path

MS = 1_000_000
GB = 10**9
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

# A period's fields after its two times, in the file's order, as a quiet machine has them.
QUIET = {
    "cpu_limit": 0,  # A limit of 0 is none.
    "quota_period_ns": None,
    "quota_periods": 0,
    "throttled_periods": 0,
    "throttled_ns": 0,
    "memory_bytes": GB,
    "memory_limit_bytes": 0,
    "memory_limit_hits": 0,
    "cpu_stall_ns": 0,
    "io_stall_ns": 0,
    "memory_stall_ns": 0,
    "io_full_stall_ns": 0,
    "memory_full_stall_ns": 0,
    "swapped_in_bytes": 0,
    "swapped_out_bytes": 0,
    "busy_ns": {},
    "stolen_ns": {},
    "processes": [],
    "unseen_ns": 0,
}


def line(*record):
    text = json.dumps(record).encode()
    return b"\n%08x %s" % (zlib.crc32(text), text)


def busy(
    pid, name, cpu_ns, cpus=(), is_own=False, shares_quota=False, processes=1, nice=0, threads=()
):
    """An entry for a period's `processes`. Each of `threads` is a tid, its time and its CPU."""
    return [pid, name, cpu_ns, cpus, is_own, shares_quota, processes, nice, threads]


class Notes:
    """The host of a handmade File is "", unless it is given the property."""

    def __init__(self, host="", cpus=2, pressure_scope="group", missing=None, **usual):
        """`usual` has the fields that every period is to have, unless it is given others."""
        self.usual = QUIET | usual
        about = host, cpus, list(range(cpus)), 16 * GB, pressure_scope, missing or {}
        # Notes of this very host go beside a real recording, which states its boot.
        boot_id = BOOT_ID.read_text().strip() if host == os.uname().nodename else None
        self.lines = [line("start", 1, *about, boot_id)]

    def period(self, start_ns, end_ns, **given):
        fields = self.usual | given
        assert fields.keys() == QUIET.keys()
        for name in ("busy_ns", "stolen_ns"):
            if fields[name]:
                fields[name] = {cpu: ns // MS for cpu, ns in fields[name].items()}
        self.lines.append(line("period", start_ns, end_ns, *fields.values()))

    def rank(self, rank, at_ns=0):
        self.lines.append(line("launcher", 1, rank, at_ns))

    def exit(self, pid, status, resident_bytes=0, at_ns=0):
        self.lines.append(line("exit", pid, status, resident_bytes, at_ns))

    def oom_kill(self, start_ns, end_ns, ended, kills=1, strangers=0, limit_bytes=None, newborn=()):
        """Each of `ended` is a pid, a name, its resident bytes, and whether SIGKILL ended it."""
        self.lines.append(
            line("oom", start_ns, end_ns, kills, ended, strangers, limit_bytes, newborn)
        )

    def write(self, path="handmade/host.pzm", is_closed=True):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(b"".join(self.lines) + line("stop", False) * is_closed)
