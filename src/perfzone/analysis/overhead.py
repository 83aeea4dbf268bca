"""Estimates how much of each node's time and counts was spent on measuring zones."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

# The overhead in each event, by its slot, and in time, under the key None. It is empty if the
# process did not measure the cost of a zone.
Overhead = dict[int | None, int]


def estimate_overheads(process: Process, nodes: list[RawNode]) -> list[Overhead]:
    """The overhead of each node.

    A node pays the whole cost of a zone for each call nested in it, in its own task. For each of
    its own calls, it pays the part of that cost which falls inside the call.
    """
    nested: list[collections.Counter[int | None]] = [collections.Counter() for _ in nodes]
    overheads: list[Overhead] = [{} for _ in nodes]
    # Children come after their parents, so going backwards finishes them first.
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if node["parent"] < 0:
            continue
        zone = process.zone(node["zone"])
        if zone.gpu:
            continue
        language = "c" if zone.native else "python"
        for slot, cost in process.costs.get(language, {}).items():
            overheads[index][slot] = nested[index][slot] + node["calls"] * cost.inside
            if not node["spawned"]:
                nested[node["parent"]][slot] += nested[index][slot] + node["calls"] * cost.whole
    return overheads
