"""Recording where a system call takes the thread off its CPU, as each does under strace."""

from helpers import compiled, flat, run, warnings_of

import perfzone as pz

PROGRAM = """
#include <perfzone.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This replaces the C library's. Like a tracer, it stops before and after the call. */
int getrusage(int who, struct rusage *usage)
{
    usleep(200);
    long result = syscall(SYS_getrusage, who, usage);
    usleep(200);
    return (int)result;
}

int main(void)
{
    for (int call = 0; call < 5; call++) {
        PZ_ZONE("nap");
        usleep(1000);
    }
}
"""


def test_a_program_starts_though_every_system_call_switches():
    run([compiled(PROGRAM)], env={"PERFZONE_OUTPUT": "rec"})
    rec = pz.load("rec")
    assert flat(rec)["nap"]["calls"] == 5
    assert flat(rec)["nap"]["counters"]["context-switches"]["value"] >= 5
    assert not warnings_of(rec)
