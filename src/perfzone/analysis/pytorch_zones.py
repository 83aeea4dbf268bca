"""What is known of the zones that --torch records, from their names."""

from collections.abc import Mapping

NEXT_BATCH = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"

_BACKWARD = "autograd::backward"
_PARALLEL_FORWARD = "DistributedDataParallel.forward"


def is_operator(zone: str) -> bool:
    return zone.startswith("aten::")


def is_collective(zone: str) -> bool:
    """Whether it lasts until other ranks have joined in. NCCL's ranges only launch a kernel."""
    return zone.startswith("gloo:")


def waits_for_ranks(calls: Mapping[str, int]) -> set[str]:
    """The zones whose self time is a rank's wait for the others, given its calls of each zone.

    DistributedDataParallel runs several collectives at once, beside the backward pass, so their
    total is more than the wait. The trainer itself waits at the end of that pass, and at the start
    of the forward one if the model has buffers to broadcast.
    """
    if any(zone.startswith("nccl:") for zone in calls):
        return set()  # The waits are then on the GPUs, and gloo only has chores.
    if not calls.keys() >= {_PARALLEL_FORWARD, "gloo:all_reduce"}:
        return set(filter(is_collective, calls))
    waits = calls.keys() & {_BACKWARD, "gloo:barrier"}
    if calls.get("gloo:broadcast", 0) > calls[_PARALLEL_FORWARD] / 2:
        waits.add(_PARALLEL_FORWARD)
    return waits
