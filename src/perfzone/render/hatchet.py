"""Writes a report's tree as the nested lists that Hatchet's `GraphFrame.from_literal` takes.

Times are in seconds. Hatchet gives an exclusive metric a bare name, and adds " (inc)" to the name
of the inclusive one.
"""

import json
from typing import Any, BinaryIO

from perfzone.analysis.model import Node, Profile


def write_hatchet(profile: Profile, file: BinaryIO) -> None:
    roots = [_node(node) for node in profile.zones]
    file.write(json.dumps(roots, indent=1, allow_nan=False).encode() + b"\n")


def _node(node: Node) -> dict[str, Any]:
    metrics = {
        "time": _seconds(node.self_ns),
        "time (inc)": _seconds(node.total_ns),
        "calls": node.calls,
    }
    for event in node.counters:
        # An event's label is the user's choice, and may be the name of another metric.
        label = f"event.{event}" if event in metrics else event
        metrics[label] = _exclusive_count(node, event)
        metrics[f"{label} (inc)"] = _exact_count(node, event)
    return {
        "frame": {"name": node.name, "type": _type_of(node)},
        "metrics": metrics,
        "children": list(map(_node, node.children)),
    }


def _type_of(node: Node) -> str:
    if node.gpu:
        return "gpu zone"
    return "spawned zone" if node.spawned else "zone"


def _seconds(ns: int | None) -> float | None:
    return None if ns is None else ns / 1e9


def _exact_count(node: Node, event: str) -> int | None:
    counter = node.counters[event]
    return counter.value if counter.status == "exact" else None


def _exclusive_count(node: Node, event: str) -> int | None:
    """The node's count less its children's. None if any is inexact, or if that is negative."""
    remaining = _exact_count(node, event)
    if remaining is None:
        return None
    for child in node.children:
        if child.spawned:  # Its counts are not in the node's.
            continue
        count = _exact_count(child, event)
        if count is None:
            return None
        remaining -= count
    return remaining if remaining >= 0 else None
