"""The JSON of `perfzone report`. docs/reference/reading.md describes its keys."""

from perfzone._base.service_names import REQUEST, TASK
from perfzone._base.wall_times import iso_time
from perfzone.analysis.model import (
    Counter,
    GroupProfile,
    Location,
    Node,
    PerItem,
    ProcessFacts,
    Profile,
    QueueProfile,
    ThreadProfile,
)
from perfzone.analysis.routes import Route
from perfzone.render.json.document import Json, document, gpu_losses
from perfzone.render.json.history import history_as_dict, timeline_as_dict
from perfzone.render.outline import describe_waiting_tail


def report_as_dict(profile: Profile) -> Json:
    routes = {table.zone: table.routes for table in profile.route_tables}
    fields: Json = {
        "calls": profile.calls,
        "retained_calls": profile.retained_calls,
        "zone_count": profile.zone_count,
        "thread_count": profile.thread_count,
        "duration_ns": profile.duration_ns,
        "paused_ns": profile.pauses.length_ns,
        "pauses": [
            {"since": iso_time(from_ns), "until": iso_time(to_ns)}
            for from_ns, to_ns in profile.pauses.spans
        ],
        "stall_ns": profile.stall_ns,
        "percentile_error": profile.percentile_error,
        "events": profile.events,
        "event_names": profile.event_names,
        "ratios": profile.ratios,
        "passes": profile.passes,
        "routes": [_route(route) for route in routes.get(REQUEST, ())],
        "tasks": [_task(route) for route in routes.get(TASK, ())],
        "zones": [_node(node) for node in profile.zones],
        "flat": [_node(node) for node in profile.flat],
        "threads": [_thread(thread) for thread in profile.threads or ()],
        "queues": [_queue(queue) for queue in profile.queues],
        "frames": profile.frames,
        "processes": [_process(process) for process in profile.processes],
        "dropped": profile.dropped,
        "gpu_lost": gpu_losses(profile.gpu_lost),
        "notes": _notes(profile),
        "warnings": profile.warnings,
        "costliest_tail": profile.costliest_tail,
        "history": history_as_dict(profile),
        "timeline": timeline_as_dict(profile),
        "where": profile.where,
        "since": iso_time(profile.span.from_ns) if profile.span else None,
        "until": iso_time(profile.span.to_ns) if profile.span else None,
        "by": profile.by,
        "per": profile.per,
        "groups": [_group(group) for group in profile.groups or ()],
    }
    # These two keys are there only if they were asked for.
    if profile.threads is None:
        del fields["threads"]
    if profile.groups is None:
        del fields["groups"]
    return document(fields)


def _route(route: Route) -> Json:
    return {
        "route": route.name,
        "method": route.method,
        **_figures(route),
        "client_errors": route.client_errors,
    }


def _task(route: Route) -> Json:
    return {
        "task": route.name,
        **_figures(route),
        "wait_p50_ns": route.waits.percentile_ns(50),
        "wait_p99_ns": route.waits.percentile_ns(99),
    }


def _figures(route: Route) -> Json:
    return {
        "calls": route.durations.calls,
        "errors": route.errors,
        "cancelled": route.cancelled,
        "total_ns": route.durations.total_ns,
        "p50_ns": route.durations.percentile_ns(50),
        "p99_ns": route.durations.percentile_ns(99),
        "max_ns": route.durations.max_ns,
        "queries": route.queries,
        "queried_calls": None if route.queries is None else route.queried_calls,
    }


def _node(node: Node) -> Json:
    return {
        "name": node.name,
        "automatic": node.automatic,
        "gpu": node.gpu,
        "spawned": node.spawned,
        "calls": node.calls,
        "errors": node.errors,
        "cancelled": node.cancelled,
        "unfinished": node.unfinished,
        "total_ns": node.total_ns,
        "self_ns": node.self_ns,
        "active_ns": node.active_ns,
        "stall_ns": node.stall_ns,
        "share": node.share,
        "mean_ns": node.mean_ns,
        "p50_ns": node.p50_ns,
        "p99_ns": node.p99_ns,
        "max_ns": node.max_ns,
        "tail_ns": node.tail_ns,
        "per_item": _per_item(node.per_item) if node.per_item else None,
        "counters": {event: _counter(counter) for event, counter in node.counters.items()},
        "ratios": node.ratios,
        "ratio_reasons": node.ratio_reasons,
        "overhead_ns": node.overhead_ns,
        "overhead": node.overhead,
        "locations": [_location(location) for location in node.locations],
        "children": [_node(child) for child in node.children],
    }


def _counter(counter: Counter) -> Json:
    return {"value": counter.value, "status": counter.status, "reason": counter.reason}


def _location(location: Location) -> Json:
    return {"file": location.file, "line": location.line}


def _per_item(per_item: PerItem) -> Json:
    return {
        "items": per_item.items,
        "ns": per_item.ns,
        "per_second": per_item.per_second,
        "counters": per_item.counters,
    }


def _thread(thread: ThreadProfile) -> Json:
    return {
        "host": thread.host,
        "pid": thread.pid,
        "tid": thread.tid,
        "name": thread.name,
        "zones": [_node(node) for node in thread.zones],
        "flat": [_node(node) for node in thread.flat],
    }


def _queue(queue: QueueProfile) -> Json:
    return {
        "name": queue.name,
        "start_error_ns": queue.start_error_ns,
        "zones": [_node(node) for node in queue.zones],
        "flat": [_node(node) for node in queue.flat],
    }


def _notes(profile: Profile) -> tuple[str, ...]:
    if profile.waiting_tail:
        return *profile.notes, describe_waiting_tail(profile.waiting_tail)
    return profile.notes


def _group(group: GroupProfile) -> Json:
    return {
        "value": group.value,
        "zones": [_node(node) for node in group.zones],
        "flat": [_node(node) for node in group.flat],
    }


def _process(process: ProcessFacts) -> Json:
    return {
        "host": process.host,
        "pid": process.pid,
        "rank": process.rank,
        "command": process.command,
        "state": process.state,
        "clock": process.clock,
        "at_ns": process.at_ns,
        "start_ns": process.start_ns,
        "start_wall_ns": process.start_wall_ns,
        "sources": process.sources,
        "zone_cost_ns": process.zone_cost_ns,
        "open_calls": [
            {"zone": call.zone, "thread": call.thread, "timestamp": iso_time(call.timestamp_ns)}
            for call in process.open_calls
        ],
    }
