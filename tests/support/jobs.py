"""Writes the recording of a job whose ranks work and wait in steps, with known times."""

from handmade import SHARED, File
from helpers import MS

# This begins a real MPI program. Its barrier sleeps, so the ranks need not have a core each.
MPI_PREAMBLE = """
from mpi4py import MPI
world = MPI.COMM_WORLD

def wait_for_all():
    request = world.Ibarrier()
    while not request.Test():
        time.sleep(0.0005)

wait_for_all()
"""


def write_job(work_ms, *, marked=("work", "wait"), neighbours_only=False, wait_ms=None, idle_ms=0):
    """In each frame every rank works for its time, and then waits for all or for its neighbours.

    `wait_ms` has, for each frame, what the wait itself costs once all have come. `idle_ms` passes
    before the first frame.
    """
    ranks = range(len(work_ms[0]))
    files = [File(pid=100 + rank) for rank in ranks]
    threads = [(file.thread(0), file.thread(SHARED)) for file in files]
    clocks = [(1 + idle_ms) * MS for _ in ranks]
    for index, times in enumerate(work_ms):
        arrivals = [clock + round(ms * MS) for clock, ms in zip(clocks, times, strict=True)]
        cost_ns = round(wait_ms[index] * MS) if wait_ms else 1000
        for rank, (thread, shared) in enumerate(threads):
            awaited = arrivals[max(rank - 1, 0) : rank + 2] if neighbours_only else arrivals
            start, clocks[rank] = clocks[rank], max(awaited) + cost_ns
            shared.frame(index, start)
            thread.begin("step", start)
            for name, *span in (
                ("work", start, arrivals[rank]),
                ("wait", arrivals[rank], clocks[rank] - 1),
            ):
                if name in marked:
                    thread.call(name, *span)
            thread.end(clocks[rank] - 1)
    for rank, file in enumerate(files):
        threads[rank][1].frame(len(work_ms), clocks[rank])
        file.properties = [f"rank={rank} {len(ranks)}", "host=node"]
        file.write(f"rec/{rank}.pzr")


def write_independent_ranks(work_ms):
    """Each rank makes its calls one after another, and never waits."""
    for rank, times in enumerate(zip(*work_ms, strict=True)):
        file = File(pid=100 + rank)
        thread, clock = file.thread(), MS
        for ms in times:
            thread.call("work", clock, clock + round(ms * MS))
            clock += round(ms * MS) + 1000
        file.properties = [f"rank={rank} {len(work_ms[0])}", "host=node"]
        file.write(f"rec/{rank}.pzr")
