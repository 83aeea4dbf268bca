"""The JSON of a service's history in a report. docs/reference/production.md describes its keys."""

from perfzone._base.wall_times import Span, iso_time
from perfzone.analysis.model import Profile
from perfzone.analysis.timeline import Bin
from perfzone.render.json.document import Json


def history_as_dict(profile: Profile) -> Json | None:
    if not profile.history or not profile.history.old_calls:
        return None
    coverage = profile.history.coverage
    return {
        **_times(coverage.span),
        "calls": profile.history.old_calls,
        "longest_period_minutes": coverage.longest_minutes,
        "minutes_since": iso_time(coverage.minutes_from_ns),
        "ended_processes": coverage.ended,
        "killed_processes": coverage.killed,
        "gap_calls": coverage.gap_calls,
    }


def timeline_as_dict(profile: Profile) -> Json | None:
    timeline = profile.timeline
    if not timeline:
        return None
    return {
        "zone": timeline.zone,
        "usual_p99_ns": timeline.usual_p99_ns,
        "slow_spells": [_bin(each) for each in timeline.slow_spells],
        "bins": [_bin(each) for each in timeline.bins],
    }


def _times(span: Span) -> Json:
    return {"since": iso_time(span.from_ns), "until": iso_time(span.to_ns)}


def _bin(each: Bin) -> Json:
    return {
        **_times(each.span),
        "calls": each.calls,
        "calls_per_second": each.per_second,
        "errors": each.errors,
        "total_ns": each.total_ns,
        "p50_ns": each.p50_ns,
        "p99_ns": each.p99_ns,
        "max_ns": each.max_ns,
    }
