"""Says where the time went when a target is missed, by sampling with `perf`."""

import contextlib
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measuring import scratch

RECORD = ("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock", "-F", "4000")
MOST_FILES, MOST_FUNCTIONS = 6, 8


def can_profile() -> bool:
    """Prints why not, if it cannot."""
    with scratch() as directory:
        trial = [*RECORD, "-o", directory / "perf.data", "true"]
        if shutil.which("perf") and not subprocess.run(trial, capture_output=True).returncode:
            return True
    print("There is no profile of this miss, because `perf` is not installed or may not record.")
    return False


def profile_command(label: str, *command: object) -> None:
    """Runs the command once more, and prints the shares of its CPU time."""
    if not can_profile():
        return
    with scratch() as directory:
        data = directory / "perf.data"
        recording = [*RECORD, "-o", data, "--", *map(str, command)]
        subprocess.run(recording, stdout=subprocess.DEVNULL, check=True)
        _print_shares(label, data)


@contextlib.contextmanager
def profiling_process(label: str, pid: int) -> Iterator[None]:
    """The same for what a running process does during the block. Check `can_profile` first."""
    with scratch() as directory:
        data = directory / "perf.data"
        with subprocess.Popen([*RECORD, "-o", data, "-p", str(pid)]) as perf:
            try:
                yield
            finally:
                perf.send_signal(signal.SIGINT)
        _print_shares(label, data)


def _print_shares(label: str, data: Path) -> None:
    print(f"Profile of {label}")
    for key, most in ("dso", MOST_FILES), ("symbol", MOST_FUNCTIONS):
        report = ["perf", "report", "-i", data, "--stdio", "--quiet", "--sort", key]
        printed = subprocess.run(report, stdout=subprocess.PIPE, text=True, check=True).stdout
        shares = re.findall(r"^\s*([\d.]+)%\s+(?:\[.\] )?(\S+)", printed, re.MULTILINE)
        print(" ", ", ".join(f"{name} {float(share):.1f}%" for share, name in shares[:most]))
