"""The JSON of `perfzone show`. docs/reference/viewing.md describes its keys."""

from perfzone._base.wall_times import iso_time
from perfzone.analysis.show.model import (
    Call,
    CloseUp,
    Listing,
    SampledLine,
    Step,
    TimeSplit,
    Typical,
)
from perfzone.render.json.culprits import culprit_as_dict
from perfzone.render.json.document import Json, document
from perfzone.render.json.lines import frame_as_dict, holder_as_dict


def close_up_as_dict(close_up: CloseUp) -> Json:
    shown = close_up.call
    return document(
        {
            "call": _call(shown, shown),
            "nth": close_up.nth,
            "matches": close_up.matches,
            "inside": [_call(call, shown) for call in close_up.inside],
            "typical": _typical(close_up.typical) if close_up.typical else None,
            "counters": {
                count.label: {"value": count.value, "p50": count.p50} for count in close_up.counts
            },
            "time": _split(close_up.split),
            "culprit": culprit_as_dict(close_up.culprit),
            "steps": [_step(step) for step in close_up.steps],
            "same_trace": _listing(close_up.same_trace, shown),
            "meanwhile": _listing(close_up.meanwhile, shown),
            "notes": close_up.notes,
            "warnings": close_up.warnings,
        }
    )


def _call(call: Call, shown: Call) -> Json:
    return {
        "name": call.zone,
        "tags": call.tags,
        "status": call.status,
        "error": call.error,
        "timestamp": iso_time(call.timestamp_ns),
        "offset_ns": call.timestamp_ns - shown.timestamp_ns,
        "duration_ns": call.duration_ns,
        "elapsed_ns": call.elapsed_ns,
        "active_ns": call.active_ns,
        "host": call.process.host,
        "pid": call.process.pid,
        "thread": call.thread,
        "task": call.task,
    }


def _typical(typical: Typical) -> Json:
    return {
        "calls": typical.calls,
        "slower_calls": typical.slower_calls,
        "p50_ns": typical.p50_ns,
        "p99_ns": typical.p99_ns,
        "is_exact": not typical.is_estimate,
    }


def _split(split: TimeSplit) -> Json:
    return {
        "running_ns": split.running_ns,
        "waiting_ns": split.waiting_ns,
        "preempted_ns": split.preempted_ns,
        "queued_ns": split.queued_ns,
        "unknown_ns": split.unknown_ns,
    }


def _step(step: Step) -> Json:
    first = step.first
    is_single = first is not None and step.calls == 1
    return {
        "kind": step.kind,
        "depth": step.depth,
        "name": first.zone if first else None,
        "detail": first.detail if first else None,
        "status": first.status if first else None,
        "calls": step.calls,
        "offset_ns": step.offset_ns,
        "total_ns": step.total_ns,
        "max_ns": step.longest_ns,
        "tags": first.tags if first and is_single else None,
        "thread": first.thread if first and is_single else None,
        "task": first.task if first and is_single else None,
        "time": _split(step.split),
        "lines": [_line(line) for line in step.lines],
    }


def _line(line: SampledLine) -> Json:
    cost = line.cost
    return {
        **frame_as_dict(line.frame),
        "source": line.source,
        "waiting": cost.waiting,
        "on": cost.on,
        "estimated_ns": line.estimated_ns,
        "samples": cost.samples,
        "stack": [frame_as_dict(frame) for frame in cost.stack],
        "holder": holder_as_dict(cost.holder) if cost.holder else None,
    }


def _listing(listing: Listing, shown: Call) -> Json:
    return {
        "calls": [_call(call, shown) for call in listing.calls],
        "more": sum(listing.more.values()),
    }
