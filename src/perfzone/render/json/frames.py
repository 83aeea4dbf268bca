"""The JSON of `perfzone frames`. docs/frames.md describes its keys."""

from perfzone._base.wall_times import iso_time
from perfzone.analysis.frames.findings import (
    Budget,
    Findings,
    FrameNode,
    FrameTree,
    Growth,
    SlowFrame,
)
from perfzone.render.json.culprits import culprit_as_dict
from perfzone.render.json.document import Json, as_read, document, gpu_losses


def frames_as_dict(findings: Findings, brief: bool) -> Json:
    """`brief` leaves exactly what ernie's profiler writes: two trees, with no counters."""
    trees = {"cpu": _tree(findings.cpu, brief), "gpu": _tree(findings.gpu, brief)}
    if brief:
        return as_read(trees)
    return document(
        {
            **trees,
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


def _tree(tree: FrameTree, brief: bool) -> Json:
    return {
        "ms": tree.ms,
        "frames": tree.frames,
        "zones": [_node(node, brief) for node in tree.zones],
    }


def _node(node: FrameNode, brief: bool) -> Json:
    fields: Json = {"name": node.name, "ms": node.ms, "calls": node.calls, "percent": node.percent}
    if not brief:
        fields["counters"] = node.counters
    fields["children"] = [_node(child, brief) for child in node.children]
    return fields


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
