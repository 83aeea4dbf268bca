"""The JSON of `perfzone explain`. docs/reference/explaining.md describes its keys."""

from perfzone._base.wall_times import iso_time
from perfzone.analysis.explain.model import (
    Bin,
    Cause,
    Correlation,
    Explained,
    Findings,
    Group,
    Part,
    Pattern,
    Sampling,
    Series,
    SlowCall,
    Statistics,
    Straggler,
    Tail,
    ThreadStatistics,
    Throughput,
)
from perfzone.render.json.allocations import extra_allocation_as_dict
from perfzone.render.json.culprits import culprit_as_dict
from perfzone.render.json.document import Json, document
from perfzone.render.json.lines import line_as_dict


def explanation_as_dict(explained: Explained) -> Json:
    return document(
        {
            **_statistics(explained),
            **_findings(explained),
            "zone": explained.zone,
            "per": _throughput(explained.per) if explained.per else None,
            "by": explained.by,
            "groups": [_group(group) for group in explained.groups],
            "threads": [_thread(thread) for thread in explained.threads],
            "histogram": [_bin(each) for each in explained.histogram],
            "slowest": [_slow_call(call) for call in explained.slowest],
            "notes": explained.notes,
            "warnings": explained.warnings,
        }
    )


def _statistics(statistics: Statistics) -> Json:
    return {
        "calls": statistics.calls,
        **_sampling(statistics.sampling),
        "cpus": statistics.cpus,
        "series": [_series(series) for series in statistics.series],
        "correlations": [_correlation(pair) for pair in statistics.correlations],
    }


def _findings(findings: Findings) -> Json:
    unpreempted, step = findings.without_preemption, findings.verdict.next_step
    return {
        "calls": findings.calls,
        **_sampling(findings.sampling),
        "p50_ns": findings.p50_ns,
        "p99_ns": findings.p99_ns,
        "verdict": findings.verdict.sentences,
        "tail": _tail(findings.tail) if findings.tail else None,
        "causes": [_cause(cause) for cause in findings.causes],
        "lines": [line_as_dict(line) for line in findings.lines],
        "allocations": [extra_allocation_as_dict(each) for each in findings.allocations],
        "parts": [_part(part) for part in findings.parts],
        "patterns": [_pattern(pattern) for pattern in findings.patterns],
        "suggestions": (
            *findings.suggestions,
            *([f"{step.purpose}: `{step.command}`"] if step else []),
        ),
        "next_command": step.command if step else None,
        "without_preemption": _findings(unpreempted) if unpreempted else None,
    }


def _sampling(sampling: Sampling | None) -> Json:
    return {
        "sampled_calls": sampling.calls if sampling else None,
        "has_exact_totals": sampling.has_totals if sampling else True,
    }


def _group(group: Group) -> Json:
    return {
        **_findings(group),
        "value": group.value,
        "slow_calls": group.slow_calls,
        "per": _throughput(group.per) if group.per else None,
    }


def _thread(thread: ThreadStatistics) -> Json:
    return {
        **_statistics(thread),
        "name": thread.name,
        "host": thread.host,
        "pid": thread.pid,
        "tid": thread.tid,
    }


def _tail(tail: Tail) -> Json:
    return {
        "calls": tail.calls,
        "share": tail.share,
        "from_ns": tail.from_ns,
        "mean_ns": tail.mean_ns,
        "typical_ns": tail.typical_ns,
        "extra_ns": tail.extra_ns,
    }


def _cause(cause: Cause) -> Json:
    return {
        "kind": cause.kind,
        "name": cause.name,
        "evidence": cause.evidence,
        "effect": cause.effect,
        "extra_ns": cause.extra_ns,
        "detail": cause.detail,
        "slow_count": cause.slow_count,
        "typical_count": cause.typical_count,
        "culprit": culprit_as_dict(cause.culprit),
        "straggler": _straggler(cause.straggler) if cause.straggler else None,
    }


def _straggler(straggler: Straggler) -> Json:
    return {
        "workers": [
            {
                "host": each.host,
                "pid": each.pid,
                "rank": each.rank,
                "tid": each.tid,
                "thread": each.thread,
            }
            for each in straggler.workers
        ],
        "slow_ns": straggler.slow_ns,
        "typical_ns": straggler.typical_ns,
        "slow_calls": straggler.slow_calls,
        "typical_calls": straggler.typical_calls,
        "child": straggler.child,
        "line": line_as_dict(straggler.line) if straggler.line else None,
        "tag": straggler.tag,
    }


def _part(part: Part) -> Json:
    return {
        "kind": part.kind,
        "name": part.name,
        "slow_ns": part.slow_ns,
        "typical_ns": part.typical_ns,
        "extra_ns": part.extra_ns,
        "detail": part.detail,
    }


def _pattern(pattern: Pattern) -> Json:
    span = pattern.span
    return {
        "kind": pattern.kind,
        "value": pattern.value,
        "evidence": pattern.evidence,
        "effect": pattern.effect,
        "processes": [
            {"host": each.host, "pid": each.pid, "rank": each.rank} for each in pattern.processes
        ],
        "since": iso_time(span.from_ns) if span else None,
        "until": iso_time(span.to_ns) if span else None,
        "meanwhile": [
            {"kind": each.kind, "name": each.name, "evidence": each.evidence}
            for each in pattern.meanwhile
        ],
    }


def _series(series: Series) -> Json:
    return {
        "name": series.name,
        "calls": series.calls,
        "mean": series.mean,
        "is_exact": not series.is_estimate,
        "bucket_means": series.bucket_means,
    }


def _correlation(pair: Correlation) -> Json:
    return {
        "a": pair.a,
        "b": pair.b,
        "calls": pair.calls,
        "pearson": pair.pearson,
        "spearman": pair.spearman,
        "table": pair.table,
    }


def _throughput(throughput: Throughput) -> Json:
    return {
        "tag": throughput.tag,
        "items": throughput.items,
        "ns_per_item": throughput.ns_per_item,
        "items_per_second": throughput.items_per_second,
    }


def _bin(histogram_bin: Bin) -> Json:
    return {
        "from_ns": histogram_bin.from_ns,
        "to_ns": histogram_bin.to_ns,
        "calls": histogram_bin.calls,
    }


def _slow_call(call: SlowCall) -> Json:
    return {
        "duration_ns": call.duration_ns,
        "at_ns": call.at_ns,
        "timestamp": iso_time(call.timestamp_ns),
        "host": call.host,
        "pid": call.pid,
        "rank": call.rank,
        "thread": call.thread,
        "cpu": call.cpu,
        "counters": call.counters,
        "tags": call.tags,
    }
