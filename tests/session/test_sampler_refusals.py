"""Where the kernel refuses the sampler, zones go on, and one line gives the cause and the fix."""

import errno
import os
import platform
import sys
import textwrap

import pytest
from helpers import PERFZONE, flat, run, script, wait_for, warnings_of
from live_sampling import finish, processes_in, sampled, under_run, wait_until_seen
from machines import refusing_perf

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY

__test__ = not PUBLIC_API_ONLY  # Such a build reads no Python stacks.

PROCESS_VM_READV = {"x86_64": 310, "aarch64": 270}[platform.machine()]
PR_SET_DUMPABLE, PR_CAPBSET_DROP, CAP_SYS_PTRACE = 4, 24, 19


def after(source):
    """The start of a command that runs that source, and then becomes the rest of the command."""
    execute = "\nimport os, sys; os.execvp(sys.argv[1], sys.argv[1:])"
    return sys.executable, "-S", "-c", textwrap.dedent(source) + execute


WITH_SECCOMP = after(refusing_perf(errno.EPERM, PROCESS_VM_READV))
# This makes root like the root of a container. Any other user lacks the capability already.
WITHOUT_CAPABILITY = after(
    f"import ctypes; ctypes.CDLL(None).prctl({PR_CAPBSET_DROP}, {CAP_SYS_PTRACE}, 0, 0, 0)"
)
CHANGES = {"not dumpable": f"ctypes.CDLL(None).prctl({PR_SET_DUMPABLE}, 0, 0, 0, 0)"}
if os.geteuid() == 0:
    CHANGES["it has changed its user"] = "os.setuid(65534)"


def refusals():
    return [process.refusal for process in processes_in() if process.refusal]


def test_a_seccomp_filter_is_named_once_for_all_the_processes():
    source = """
        child = os.fork()
        with pz.zone("work"):
            os.read(0, 1)
        if child:
            os.wait()
    """
    with under_run(script(source), before=WITH_SECCOMP) as launcher:
        wait_for(lambda: len(refusals()) >= 2)
        errors = " ".join(finish(launcher)[1].split())
    assert errors.count("forbids process_vm_readv; allow that one system call") == 1
    assert flat(pz.load("rec"))["work"]["calls"] == 2


def test_the_doctor_names_a_seccomp_filter():
    report = " ".join(run([*WITH_SECCOMP, *PERFZONE, "doctor"], status=None).stdout.split())
    assert "limited stacks stacks are not sampled: a seccomp filter" in report


@pytest.mark.unsanitized
@pytest.mark.parametrize("cause", CHANGES)
def test_a_process_that_becomes_unreadable_keeps_its_earlier_samples(cause):
    source = f"""
        import ctypes
        def before(): os.read(0, 1)
        with pz.zone("work"):
            before()
            {CHANGES[cause]}
            os.read(0, 1)
    """
    with sampled(source, before=WITHOUT_CAPABILITY) as program:
        wait_until_seen("before")
        print(file=program.stdin, flush=True)
        wait_for(refusals)
        finish(program)
    wait_until_seen("before")
    assert sum(cause in warning for warning in warnings_of(pz.load("rec"))) == 1
    assert flat(pz.load("rec"))["work"]["calls"] == 1


@pytest.mark.hardware
def test_the_proc_of_another_namespace_is_not_used():
    unshare = ["unshare", "--pid", "--fork"]
    if run([*unshare, "true"], status=None).returncode:
        pytest.skip("this user may not make namespaces")
    with sampled("with pz.zone('work'): pass", before=unshare) as program:
        (line,) = finish(program)[1].splitlines()
    assert line.startswith("perfzone: stacks are not sampled: /proc is missing, or is that of")
    assert flat(pz.load("rec"))["work"]["calls"] == 1
