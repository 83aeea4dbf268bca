"""The JSON of the lines that allocate. docs/reference/resources.md describes its keys."""

from perfzone.analysis.lines.allocations import AllocatingLine, AllocationProfile, ExtraAllocation
from perfzone.render.json.document import Json
from perfzone.render.json.lines import frame_as_dict


def extra_allocation_as_dict(extra: ExtraAllocation) -> Json:
    is_of_bytes = extra.kind == "allocation"
    return {
        "kind": extra.kind,
        **_line(extra.line),
        "extra_bytes": extra.line.amount if is_of_bytes else None,
        "extra_ns": None if is_of_bytes else extra.line.amount,
        "calls": extra.calls,
        "evidence": extra.evidence,
    }


def allocation_profile_as_dict(profile: AllocationProfile) -> Json:
    return {
        "total_bytes": profile.total_bytes,
        "unplaced_bytes": profile.unplaced_bytes,
        "samples": profile.samples,
        "by_line": [{**_line(line), "total_bytes": line.amount} for line in profile.lines],
    }


def _line(line: AllocatingLine) -> Json:
    return {
        **frame_as_dict(line.frame),
        "source": line.source,
        "is_exact": line.is_exact,
        "samples": line.samples,
        "allocator": line.blocks.allocator if line.blocks else None,
        "largest_bytes": line.blocks.most_bytes if line.blocks else None,
        "stack": [frame_as_dict(frame) for frame in line.stack],
    }
