"""The instructions that a C zone with two hardware counters adds, on the emulated arm64 machine.

They include its slow path. The recorder's overhead, as it copies a block, is in nobody's counts.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import ROOT, judge

import perfzone as pz

CALLS, TARGET = 1000, 350
GUEST = "sysctl -q kernel.perf_user_access=1; PERFZONE_OUTPUT=out/rec PERFZONE_EVENTS=ipc ./zones"


def main() -> int:
    with tempfile.TemporaryDirectory() as task:
        package = shutil.copytree(ROOT / "build/arm64/perfzone", f"{task}/perfzone")
        source = Path(__file__).with_suffix(".c")
        library = [f"-L{package}/lib", "-Wl,-rpath,$ORIGIN/perfzone/lib", "-lperfzone"]
        compiler = ["aarch64-linux-gnu-gcc", "-O2", f"-I{package}/include"]
        subprocess.run([*compiler, source, *library, "-o", f"{task}/zones"], check=True)
        subprocess.run([ROOT / "tools/arm-pmu-vm", "--python", task, GUEST], check=True)
        recording = pz.load(f"{task}/out/rec")
        zones, loop = (
            statistics.median(recording.calls(name)["instructions"].to_pylist())
            for name in ("zones", "loop")
        )
    added = (zones - loop) / CALLS
    return judge(("instructions of a PZ_ZONE with two counters in registers", added, TARGET))


if __name__ == "__main__":
    sys.exit(main())
