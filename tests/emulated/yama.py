"""Runs in the emulated machine: yama.py CASE RECORDING. Each process is sampled or refused."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import perfzone as pz
from perfzone.recording.directory import Source

PR_SET_PTRACER, ANY = 0x59616D61, -1
case, directory = sys.argv[1:]


def name_tracer(pid):
    assert ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(pid), 0, 0, 0) == 0


def wait_for_sampler(is_refusal_needed=False):
    def is_settled(header):
        is_sampled = header.status and header.status.taken and not is_refusal_needed
        return header.pid == os.getpid() and (is_sampled or header.note("refusal"))

    while not any(map(is_settled, Source(Path(directory)).survey_samples().headers)):
        time.sleep(0.1)


def in_child(work):
    if not os.fork():
        work()
        os._exit(0)
    assert os.wait()[1] == 0


if case == "subprocess":
    wait_for_sampler()
    sys.exit()
if case == "like_mpi":
    name_tracer(ANY)
with pz.record(directory, stacks=100), pz.zone("all"):
    wait_for_sampler()
    if case == "family":
        in_child(wait_for_sampler)
        subprocess.run([sys.executable, __file__, "subprocess", directory], check=True)
    elif case == "like_mpi":
        in_child(lambda: os.open(f"/proc/{os.getppid()}/mem", os.O_RDONLY))
    elif case == "other_tracer":
        name_tracer(0)
        wait_for_sampler(is_refusal_needed=True)
