"""The JSON of a report with its costliest lines. docs/reference/reading.md describes its keys."""

from perfzone.analysis.lines.frames import is_own
from perfzone.analysis.lines.profile import LineCost, LineGroup, LineProfile
from perfzone.analysis.model import Profile
from perfzone.render.json.allocations import allocation_profile_as_dict
from perfzone.render.json.document import Json, as_read
from perfzone.render.json.lines import frame_as_dict, holder_as_dict
from perfzone.render.json.report import report_as_dict
from perfzone.render.lines import notes


def line_report_as_dict(profile: Profile, lines: LineProfile, min_ns: float | None) -> Json:
    report = report_as_dict(profile)
    costs = [(group, cost) for group in lines.groups for cost in group.costs]
    costs.sort(key=lambda pair: -pair[1].total_ns)
    total_ns = lines.total_ns
    added = {
        "notes": [*report["notes"], *notes(lines)],
        "warnings": [*dict.fromkeys((*profile.warnings, *lines.warnings))],
        "sampled": {
            "zone": lines.zone,
            "calls": lines.calls,
            "samples": lines.samples,
            "total_ns": total_ns,
            "preempted_ns": lines.preempted_ns,
            "idle_ns": lines.idle_ns,
            "suggested_zone": lines.suggested_zone,
        },
        "lines": [
            _line(lines, group, cost, total_ns)
            for group, cost in costs
            if cost.total_ns >= (min_ns or 0)
        ],
        "allocations": allocation_profile_as_dict(lines.allocations) if lines.allocations else None,
    }
    return report | as_read(added)


def _line(lines: LineProfile, group: LineGroup, cost: LineCost, total_ns: int) -> Json:
    own = {**frame_as_dict(group.frame), "source": lines.source.get(group.frame)}
    return {
        **frame_as_dict(cost.frame),
        "source": lines.source.get(cost.frame),
        "waiting": cost.waiting,
        "on": cost.on,
        "total_ns": cost.total_ns,
        "share": cost.total_ns / total_ns,
        "samples": cost.samples,
        "own": own if cost.stack and is_own(group.frame) else None,
        "stack": [frame_as_dict(frame) for frame in cost.stack],
        "holder": holder_as_dict(cost.holder) if cost.holder else None,
    }
