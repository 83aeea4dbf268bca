"""The JSON of `perfzone compare`. docs/reference/comparing.md describes its keys."""

from perfzone._base.event_units import Unit
from perfzone.analysis.compare.by_tag.model import Behind, ComparedBy, PartChange, ValueChange
from perfzone.analysis.compare.model import Change, Compared, Origin, ZoneChange
from perfzone.render.json.document import Json, document
from perfzone.render.json.lines import line_as_dict


def comparison_as_dict(compared: Compared) -> Json:
    return document(
        {
            "base_runs": compared.base_runs,
            "head_runs": compared.head_runs,
            "paired": compared.paired,
            "confidence": compared.confidence,
            "metric": compared.metric,
            "clocks": _clocks(compared.units),
            "fail_above": compared.fail_above,
            "outcome": compared.outcome,
            "detectable": compared.detectable,
            "needs_more_runs": compared.needs_more_runs,
            "runs_needed": compared.runs_needed,
            "zones": [_zone(zone) for zone in compared.zones],
            "warnings": compared.warnings,
        }
    )


def _clocks(units: dict[str, Unit]) -> list[str]:
    return [metric for metric, unit in units.items() if unit is Unit.TIME]


def _zone(zone: ZoneChange) -> Json:
    return {
        "name": zone.name,
        "changes": {metric: _change(change) for metric, change in zone.changes.items()},
        "origin": _origin(zone.origin) if zone.origin else None,
        "outcome": zone.outcome,
        "reason": zone.reason,
        "detectable": zone.detectable,
    }


def _change(change: Change) -> Json:
    return {
        "base": change.base,
        "head": change.head,
        "change": change.change,
        "low": change.low,
        "high": change.high,
        "significant": change.significant,
        "reason": change.reason,
        "at_most": change.at_most,
        "repeats": change.repeats,
        "without_cpu_waits": change.without_cpu_waits,
    }


def _origin(origin: Origin) -> Json:
    return {"path": origin.path, "share": origin.share}


# ---- With --by ----


def comparison_by_as_dict(compared: ComparedBy) -> Json:
    return document(
        {
            "by": compared.by,
            "base_runs": compared.runs.base,
            "head_runs": compared.runs.head,
            "is_by_runs": compared.is_by_runs,
            "confidence": compared.confidence,
            "metric": compared.metric,
            "clocks": _clocks(compared.units),
            "base_calls_per_second": compared.calls_a_second.base,
            "head_calls_per_second": compared.calls_a_second.head,
            "common_change": compared.common_change,
            "fail_above": compared.fail_above,
            "outcome": compared.outcome,
            "groups": [_value(value) for value in compared.values],
            "notes": compared.notes,
            "warnings": compared.warnings,
        }
    )


def _value(value: ValueChange) -> Json:
    return {
        "value": value.value,
        "zone": value.zone,
        "base_calls": value.calls.base,
        "head_calls": value.calls.head,
        "base_errors": value.errors.base,
        "head_errors": value.errors.head,
        "errors_changed": value.have_errors_changed,
        "changes": {metric: _change(change) for metric, change in value.changes.items()},
        "behind": [_behind(each) for each in value.behind],
        "recounted": [_part(part) for part in value.recounted],
        "outcome": value.outcome,
        "reason": value.reason,
    }


def _behind(behind: Behind) -> Json:
    return {
        "metric": behind.metric,
        "base_ns": behind.ns.base,
        "head_ns": behind.ns.head,
        "parts": [_part(part) for part in behind.parts],
        "lines": [line_as_dict(line) for line in behind.lines],
    }


def _part(part: PartChange) -> Json:
    return {
        "kind": part.kind,
        "zone": part.zone,
        "detail": part.detail,
        "base_ns": part.ns.base,
        "head_ns": part.ns.head,
        "base_calls": part.calls.base if part.calls else None,
        "head_calls": part.calls.head if part.calls else None,
    }
