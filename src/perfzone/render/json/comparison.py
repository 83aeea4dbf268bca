"""The JSON of `perfzone compare`. docs/ci.md describes its keys."""

from perfzone.analysis.compare.model import Change, Compared, Origin, ZoneChange
from perfzone.render.json.document import Json, document


def comparison_as_dict(compared: Compared) -> Json:
    return document(
        {
            "base_runs": compared.base_runs,
            "head_runs": compared.head_runs,
            "paired": compared.paired,
            "confidence": compared.confidence,
            "metric": compared.metric,
            "clocks": compared.clocks,
            "fail_above": compared.fail_above,
            "outcome": compared.outcome,
            "detectable": compared.detectable,
            "needs_more_runs": compared.needs_more_runs,
            "zones": [_zone(zone) for zone in compared.zones],
            "warnings": compared.warnings,
        }
    )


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
    }


def _origin(origin: Origin) -> Json:
    return {"path": origin.path, "share": origin.share}
