"""How `perfzone ranks` and `report` grow with a job's size. The ranks are real, but run in turn."""

import json
import subprocess
import sys
from pathlib import Path

from measuring import LINK, PERFZONE, cost_of, judge, scratch

SIZES, REPEATS, LATE = (256, 1024), 3, 77
RANK = """
#include <perfzone.h>
#include <stdlib.h>
int main(int count, char **arguments)
{
    for (int step = 0; step < 100 && count > 1; step++) {
        pz_frame();
        PZ_ZONE("step");
        for (int cell = 0; cell < 200; cell++) {
            PZ_ZONE("cell");
            for (volatile int spin = atoi(arguments[1]); spin; spin--)
                continue;
        }
    }
}
"""


def record_job(program: Path, directory: Path, ranks: int) -> None:
    job = {"SLURM_STEP_NUM_TASKS": ranks, "SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0}
    for rank in range(ranks):
        work = 20_000 if rank == LATE else 10
        cost_of(program, work, PERFZONE_OUTPUT=directory, SLURM_PROCID=rank, **job)


def main() -> int:
    costs = {}
    with scratch() as directory:
        program = directory / "rank"
        subprocess.run(["cc", "-O1", "-xc", "-", *LINK, "-o", program], input=RANK, text=True)
        for ranks in SIZES:
            record_job(program, directory / str(ranks), ranks)
        for command in ("report", "ranks") * REPEATS:
            for ranks in SIZES:
                cost = cost_of(*PERFZONE, command, directory / str(ranks), "--format", "json")
                costs[command, ranks] = min(costs.get((command, ranks), cost), cost)
    found = json.loads(costs["ranks", SIZES[1]].printed)
    if (len(found["ranks"]), found["straggler"]["rank"]) != (SIZES[1], LATE):
        sys.exit(f"the straggler was not found: {found['straggler']}")
    checks = []
    for (command, ranks), cost in costs.items():
        print(f"{command:6} of {ranks:5,} ranks {cost.seconds:6.2f} s {cost.mib:5.0f} MiB")
        if ranks == SIZES[1]:
            growth = cost.seconds / costs[command, SIZES[0]].seconds * SIZES[0] / ranks
            checks += [(f"{command}: growth / linear", growth, 1.15)]
            checks += [(f"{command}: peak in MiB", cost.mib, 300)]
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
