"""Heat spreading over a plate, split among MPI ranks by rows. Rank 1 is given four shares of them.

pip install mpi4py mpich
perfzone run -o stencil.pz -- mpiexec -n 4 python examples/stencil.py
perfzone ranks stencil.pz
"""

import sys

import numpy as np
from mpi4py import MPI

import perfzone as pz

WIDTH, ROWS_A_SHARE = 2048, 400


def main(steps: int) -> None:
    world = MPI.COMM_WORLD
    above = world.rank - 1 if world.rank else MPI.PROC_NULL
    below = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL
    rows = ROWS_A_SHARE * (4 if world.rank == 1 else 1)
    plate, change = np.zeros((rows + 2, WIDTH)), 0.0
    plate[:, 0] = 100

    world.Barrier()
    for _ in range(steps):
        pz.frame()
        with pz.zone("exchange"):
            world.Sendrecv(plate[1], above, recvbuf=plate[-1], source=below)
            world.Sendrecv(plate[-2], below, recvbuf=plate[0], source=above)
        with pz.zone("compute", rows=rows):
            new = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
            change = np.abs(new - plate[1:-1, 1:-1]).max()
            plate[1:-1, 1:-1] = new
        with pz.zone("converge"):
            change = world.allreduce(change, MPI.MAX)
    pz.frame()
    if not world.rank:
        print(f"After {steps} steps no cell changes by more than {change:.3f} degrees.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
