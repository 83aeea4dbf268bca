"""Builds bfs.c and calls it on a random graph. Its zones and regions nest under Python's.

perfzone run -o bfs.pz examples/bfs.py
perfzone report bfs.pz --per num_traversed_edges
"""

import ctypes
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import perfzone as pz

DEGREE, TRIALS = 16, 8


@pz.zone
def build() -> ctypes.CDLL:
    config = [sys.executable, "-m", "perfzone", "config", "--cflags", "--libs"]
    flags = shlex.split(subprocess.check_output(config, text=True))
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        source = Path(__file__).with_suffix(".c")
        command = ["cc", "-O2", "-fopenmp", "-shared", "-fPIC", source, *flags, "-o", library.name]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library.name)


def main(vertices: int) -> None:
    search = build().search
    array = np.ctypeslib.ndpointer(np.intc)
    search.argtypes = [ctypes.c_int, array, array, ctypes.c_int, array]
    with pz.zone("make graph"):
        starts = np.arange(vertices + 1, dtype=np.intc) * DEGREE
        targets = np.random.default_rng(0).integers(vertices, size=vertices * DEGREE, dtype=np.intc)
    for source in range(TRIALS):
        with pz.zone("trial", source=source):
            search(vertices, starts, targets, source, np.full(vertices, -1, np.intc))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
