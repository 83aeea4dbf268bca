"""Estimates how much of each node's time and counts is that of the marks themselves."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

# By slot, and under None the time. It is empty if the process measured no cost.
Overhead = dict[int | None, int]


def estimate_overheads(process: Process, nodes: list[RawNode]) -> list[Overhead]:
    """A node pays a whole zone for each call inside it, and the inner part for each of its own."""
    within: list[collections.Counter[int | None]] = [collections.Counter() for _ in nodes]
    overheads: list[Overhead] = [{} for _ in nodes]
    for index in reversed(range(len(nodes))):  # children come after their parents
        node = nodes[index]
        if node["parent"] < 0 or process.zone(node["zone"]).gpu:
            continue
        language = "c" if process.zone(node["zone"]).native else "python"
        for slot, cost in process.costs.get(language, {}).items():
            overheads[index][slot] = within[index][slot] + node["calls"] * cost.inside
            within[node["parent"]][slot] += within[index][slot] + node["calls"] * cost.whole
    return overheads
