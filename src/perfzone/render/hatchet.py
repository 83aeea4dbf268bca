"""A report's tree as the nested lists that Hatchet's `GraphFrame.from_literal` takes."""

from typing import Any

from perfzone.analysis.model import Node, Profile


def hatchet_literal(profile: Profile) -> list[dict[str, Any]]:
    """Times are in seconds. Hatchet takes a bare name for a node's own part, and adds " (inc)"."""
    return [_node(node) for node in profile.zones]


def _seconds(ns: int | None) -> float | None:
    return None if ns is None else ns / 1e9


def _node(node: Node) -> dict[str, Any]:
    metrics = {"time": _seconds(node.self_ns), "time (inc)": _seconds(node.total_ns)}
    metrics["calls"] = node.calls
    for event in node.counters:
        whole, *parts = (_exact(each, event) for each in (node, *node.children))
        inner = [part for part in parts if part is not None]
        known = whole is not None and len(inner) == len(parts) and sum(inner) <= whole
        label = f"event.{event}" if event in metrics else event
        metrics[label] = whole - sum(inner) if whole is not None and known else None
        metrics[f"{label} (inc)"] = whole
    return {
        "frame": {"name": node.name, "type": "gpu zone" if node.gpu else "zone"},
        "metrics": metrics,
        "children": list(map(_node, node.children)),
    }


def _exact(node: Node, event: str) -> int | None:
    counter = node.counters[event]
    return counter.value if counter.status == "exact" else None
