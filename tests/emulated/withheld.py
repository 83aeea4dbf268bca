"""The programs from which machine.sh withholds CPU time or memory."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import perfzone as pz

HOG = "keep = []\nwhile True: keep.append(b'x' * (4 << 20))"


def spin():
    end = time.monotonic() + 0.8
    while time.monotonic() < end:
        with pz.zone("spin"):
            sum(range(10_000))


def hog(pause=0.0):
    keep = []
    with pz.zone("main"):
        with pz.zone("prepare"):
            keep.append(b"x" * (1 << 20))
        with pz.zone("load"):
            while True:
                keep.append(b"x" * (4 << 20))
                time.sleep(pause)


def leak():
    hog(pause=0.05)


def worker():
    with pz.zone("supervise"):
        time.sleep(0.1)
        if not os.fork():
            hog()
        os.wait()


def bystander():
    """Asks for a stranger to be killed for lack of memory, and is then killed in the plain way."""
    with pz.zone("wait"):
        time.sleep(0.1)
        Path("/tmp/stranger").write_text("")
        Path("/tmp/stranger").read_text()
        os.kill(os.getpid(), signal.SIGKILL)


def stranger():
    Path("/tmp/stranger").read_text()
    subprocess.run([sys.executable, "-S", "-c", HOG])
    Path("/tmp/stranger").write_text("")


globals()[sys.argv[1]]()
