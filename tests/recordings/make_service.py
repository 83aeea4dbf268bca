"""Makes `service-1.tar.xz`, which has a service's directory, and a pack of it.

A released recording is never made again. For a new format, add one beside it. Run this in an empty
directory, with tests/support on PYTHONPATH.
"""

import subprocess
import sys
import tarfile
from pathlib import Path

from service_directory import Service, recent_tier_of, step

PERFZONE = [sys.executable, "-m", "perfzone"]
SAMPLED = {"PERFZONE_STACKS": "1000"}

with Service() as service:
    service.worker(**SAMPLED).serve("/dull", 900).serve("/old", 3).exit()
    service.worker(**SAMPLED).serve("/dull", 150).exit()
    service.worker().serve("/old", 2).kill()
    lasting = service.worker().serve("/dull", 30)
    with recent_tier_of(size=1):
        step(service.path)
    for state in ("stop", "start"):
        subprocess.run([*PERFZONE, "ctl", "rec", state], check=True)
    lasting.serve("/new", 4).exit()
    step(service.path)
    service.worker().serve("/newest", 1).exit()

subprocess.run([*PERFZONE, "pack", "rec"], check=True)
with tarfile.open("service-1.tar.xz", "w:xz") as archive:
    for file in filter(Path.is_file, [*sorted(Path("rec").iterdir()), Path("rec.pzz")]):
        archive.add(file, file.name)
