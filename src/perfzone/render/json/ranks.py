"""The JSON of `perfzone ranks`. docs/reference/clusters.md describes its keys."""

from perfzone.analysis.ranks.model import (
    FrameSpread,
    GroupSpread,
    Imbalance,
    Rank,
    Straggler,
    ZoneSpread,
)
from perfzone.render.json.document import Json, document
from perfzone.render.json.lines import line_as_dict


def ranks_as_dict(imbalance: Imbalance) -> Json:
    return document(
        {
            "ranks": [_rank(rank) for rank in imbalance.ranks],
            "missing": imbalance.missing,
            "straggler": _straggler(imbalance.straggler) if imbalance.straggler else None,
            "zones": [_zone(zone) for zone in imbalance.zones],
            "groups": [_group(group) for group in imbalance.groups],
            "frames": [_frame(frame) for frame in imbalance.frames],
            "notes": imbalance.notes,
            "warnings": imbalance.warnings,
        }
    )


def _rank(rank: Rank) -> Json:
    return {
        "rank": rank.rank,
        "host": rank.host,
        "pid": rank.pid,
        "thread": rank.thread.name if rank.thread else None,
        "tid": rank.thread.tid if rank.thread else None,
        "complete": rank.complete,
        "busy_ns": rank.busy_ns,
    }


def _group(group: GroupSpread) -> Json:
    return {
        "members": [rank.rank for rank in group.ranks],
        "zones": [_zone(zone) for zone in group.zones],
    }


def _straggler(straggler: Straggler) -> Json:
    return {
        "rank": straggler.rank,
        "host": straggler.host,
        "late_ns": straggler.late_ns,
        "zone": straggler.zone,
        "lines": [line_as_dict(line) for line in straggler.lines],
    }


def _zone(zone: ZoneSpread) -> Json:
    return {
        "name": zone.name,
        "waiting": zone.waiting,
        "ranks": zone.ranks,
        "absent": zone.absent,
        "calls": zone.calls,
        "min_ns": zone.min_ns,
        "mean_ns": zone.mean_ns,
        "max_ns": zone.max_ns,
        "imbalance": zone.imbalance,
        "straggler": zone.straggler,
    }


def _frame(frame: FrameSpread) -> Json:
    return {
        "index": frame.index,
        "ranks": frame.ranks,
        "mean_busy_ns": frame.mean_busy_ns,
        "max_busy_ns": frame.max_busy_ns,
        "imbalance": frame.imbalance,
        "straggler": frame.straggler,
    }
