"""The JSON of `perfzone frames`. docs/reference/frames.md describes its keys."""

import json

from perfzone import _replay
from perfzone._base.wall_times import iso_time
from perfzone.analysis.frames.findings import (
    Budget,
    Findings,
    FrameNode,
    FrameTree,
    Growth,
    SlowFrame,
)
from perfzone.recording.frames import FrameTotals
from perfzone.render.json.culprits import culprit_as_dict
from perfzone.render.json.document import Json, document, gpu_losses


def trees_as_dict(totals: FrameTotals) -> Json:
    """Exactly what ernie's profiler writes: two trees, with no counters."""
    trees: Json = json.loads(_replay.frames_json(totals.raw, totals.names, totals.thread_name))
    return trees


def frames_as_dict(findings: Findings) -> Json:
    return document(
        {
            "cpu": _tree(findings.cpu),
            "gpu": _tree(findings.gpu),
            "first": findings.first,
            "last": findings.last,
            "frame_ms": findings.frame_ms,
            "budget": _budget(findings.budget) if findings.budget else None,
            "slowest": [_slow_frame(frame) for frame in findings.slowest],
            "gpu_lost": gpu_losses(findings.gpu_lost),
            "notes": findings.notes,
            "warnings": findings.warnings,
        }
    )


def _tree(tree: FrameTree) -> Json:
    return {
        "ms": tree.ms,
        "frames": tree.frames,
        "zones": [_node(node) for node in tree.zones],
    }


def _node(node: FrameNode) -> Json:
    return {
        "name": node.name,
        "ms": node.ms,
        "calls": node.calls,
        "percent": node.percent,
        "counters": node.counters,
        "children": [_node(child) for child in node.children],
    }


def _budget(budget: Budget) -> Json:
    return {"ms": budget.ms, "over": budget.over, "frames": budget.frames}


def _slow_frame(frame: SlowFrame) -> Json:
    return {
        "index": frame.index,
        "timestamp": iso_time(frame.timestamp_ns),
        **frame.process._asdict(),
        "ms": frame.ms,
        "typical_ms": frame.typical_ms,
        "grew": [_growth(growth) for growth in frame.grew],
        "lines": _lines(frame),
        "culprit": culprit_as_dict(frame.culprit),
    }


def _lines(frame: SlowFrame) -> list[Json]:
    if not frame.lines:
        return []
    # This is imported late because it loads NumPy, which frames with no samples do not need.
    from perfzone.render.json.lines import line_as_dict

    return [line_as_dict(line) for line in frame.lines]


def _growth(growth: Growth) -> Json:
    return {
        "thread": growth.thread,
        "gpu": growth.gpu,
        "path": growth.path,
        "ms": growth.ms,
        "typical_ms": growth.typical_ms,
    }
