"""explain on real programs whose slow calls wait for another thread or process.

The slow calls take far longer than a busy machine could make the others.
"""

import json

import pytest
from helpers import compiled, needs, perfzone, script

OPENMP = """
    #include <omp.h>
    #include <perfzone.h>
    #include <time.h>

    static double cpu_ms(void)
    {
        struct timespec now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    }

    static void compute(double ms)
    {
        for (double end = cpu_ms() + ms; cpu_ms() < end;) {}
    }

    int main(void)
    {
        for (int step = 0; step < 44; step++) {
            PZ_ZONE("step");
    #pragma omp parallel num_threads(2)
            if (omp_get_thread_num()) {
                PZ_ZONE("work");
                compute(step % 4 == 3 ? 80 : 1);
            } else {
                PZ_ZONE(OWN_SHARE);
                compute(1);
            }
        }
    }
"""

POOL = """
    import multiprocessing, time
    import perfzone as pz

    def work(seconds):
        time.sleep(seconds)

    with multiprocessing.get_context("fork").Pool(1) as pool:
        for step in range(44):
            with pz.zone("step"):
                pool.apply(work, [0.3 if step % 4 == 3 else 0])
"""

LOADER = """
    import time, torch
    import perfzone as pz

    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return 120

        def __getitem__(self, index):
            time.sleep(0.6 if index % 10 == 7 else 0)
            return index

    batches = iter(torch.utils.data.DataLoader(Items(), num_workers=2))
    for _ in range(120):
        with pz.zone("step"):
            next(batches)
"""


def stragglers():
    result = json.loads(perfzone("explain", "rec", "step", "--format", "json").stdout)
    return {cause["name"]: cause["straggler"] for cause in result["causes"] if cause["straggler"]}


@pytest.mark.parametrize(("policy", "own_share"), [("passive", "mine"), ("active", "work")])
def test_an_openmp_worker(policy, own_share):
    """On a starved machine with no samples, a spin is known only in a team that shares the zone."""
    program = compiled(OPENMP, "-fopenmp", f'-DOWN_SHARE="{own_share}"')
    perfzone("run", "-o", "rec", "--", program, env={"OMP_WAIT_POLICY": policy})
    found = stragglers()
    assert list(found) == ["work"]
    (worker,) = found["work"]["workers"]
    assert worker["tid"] != worker["pid"]
    assert found["work"]["slow_ns"] >= 79e6


@pytest.mark.unsanitized
def test_a_pools_worker_with_no_marks_of_its_own():
    perfzone("run", "-o", "rec", "--stacks", "200", "--zone", "program:work", script(POOL))
    found = stragglers()
    assert list(found) == ["program:work"]
    assert found["program:work"]["line"]["waiting"] == "sleep"


@needs("torch")
def test_a_dataloaders_worker():
    perfzone("run", "-o", "rec", "--torch", script(LOADER))
    assert list(stragglers()) == ["DataLoader.fetch"]
