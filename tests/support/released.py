"""The recordings of released formats, and what was read from them at the time."""

import hashlib
import json
import lzma
import tarfile
from pathlib import Path

import perfzone as pz

RECORDINGS = Path(__file__).parents[1] / "recordings"
SENTENCES = ("notes", "warnings", "reason")


def unpacked(version):
    Path("released").mkdir(exist_ok=True)
    with tarfile.open(RECORDINGS / f"{version}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path("released", member.name).write_bytes(archive.extractfile(member).read())
    return pz.load("released")


def figures(rec):
    """Its report and frames, and a checksum of each column of its calls."""
    return {
        "report": rec.report(by_thread=True).as_dict(),
        "frames": rec.frames().as_dict(),
        "calls": {
            name: hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]
            for name, values in rec.calls().sort_by("call_id").to_pydict().items()
        },
    }


def expected_figures(version):
    return json.loads(lzma.decompress((RECORDINGS / f"{version}.json.xz").read_bytes()))
