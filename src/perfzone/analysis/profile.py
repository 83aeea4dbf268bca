"""Builds the Profile that a report shows, from the totals of every thread and process."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from perfzone._base.wall_times import Span
from perfzone.analysis.history_notes import describe_history
from perfzone.analysis.machine_notes import describe_machines
from perfzone.analysis.merging import Forest, Merger, PassTotals
from perfzone.analysis.model import (
    GroupProfile,
    Node,
    ProcessFacts,
    Profile,
    QueueProfile,
    ThreadProfile,
    UnfinishedCall,
    walk,
)
from perfzone.analysis.naming import spelling
from perfzone.analysis.notes import (
    describe_choice,
    describe_coverage,
    describe_passes,
    describe_pauses,
    describe_retention,
    describe_sockets,
    describe_torch,
)
from perfzone.analysis.out_of_memory import find_oom_kills
from perfzone.analysis.tally import Columns, ratio_slots
from perfzone.analysis.warnings import (
    describe_missing_ranks,
    describe_other_work,
    recording_warnings,
)
from perfzone.recording.clocks import shifts_to_wall_clock, spans_on_one_clock, wall_origin_ns
from perfzone.recording.directory import WHOLE_RECORDING, Chosen
from perfzone.recording.names import key_of
from perfzone.recording.process import GpuLosses, Process
from perfzone.recording.summary import PERCENTILE_ERROR, Summary

if TYPE_CHECKING:
    from perfzone._replay import RawNode
    from perfzone.recording.history_reading import HistoryTotals
    from perfzone.recording.history_rows import Tree
    from perfzone.recording.labelled import Trees

_MOST_OF_TAIL = 0.7


def build_profile(summary: Summary) -> Profile:
    """Calls and times are those of the first pass. Later passes only add their events."""
    processes = [process for process, _ in summary.processes]
    counting = [process for process, _ in summary.trees]
    event_names = {event.name: event.full_name for process in counting for event in process.events}
    ratios = dict.fromkeys(name for process in counting for name in ratio_slots(process.events))
    columns = Columns(tuple(event_names), tuple(ratios))
    totals = PassTotals(summary)
    for later in summary.later_passes:
        totals.merge_pass(PassTotals(later))

    zones, flat = totals.overall.tables(columns)
    calls = sum(node.calls for node in flat)
    retained_calls = calls if summary.chosen else _retained_calls(calls, processes, summary.window)
    old_calls = summary.history.old_calls if summary.history else 0
    passes = 1 + len(summary.later_passes)
    spans_ns = spans_on_one_clock(processes, summary.window)
    wall_shifts_ns = shifts_to_wall_clock(processes)
    kills = [kill for each in (summary, *summary.later_passes) for kill in find_oom_kills(each)]
    duration_ns = max((end for start, end in spans_ns if start <= end), default=0)
    origin_ns = wall_origin_ns(processes, summary.window[0])
    if summary.history:
        origin_ns, duration_ns = _with_history(summary.history, origin_ns, duration_ns)
    chosen_span = summary.chosen and summary.chosen.span
    pauses = summary.pauses.within(chosen_span or Span(origin_ns, origin_ns + duration_ns))
    is_live = not chosen_span and any(process.state == "running" for process in processes)
    profile = Profile(
        calls=calls,
        retained_calls=max(retained_calls - old_calls, 0),
        zone_count=len(flat),
        thread_count=sum(len(each.threads) + each.unlisted_threads for each in processes),
        duration_ns=duration_ns,
        stall_ns=totals.overall.stall_ns(),
        percentile_error=PERCENTILE_ERROR,
        events=columns.events,
        event_names=event_names,
        ratios=columns.ratios,
        passes=passes,
        zones=zones,
        flat=flat,
        threads=_thread_profiles(totals, columns) if summary.by_thread else None,
        queues=tuple(
            QueueProfile(name, _start_error_ns(counting, name), *merger.tables(columns))
            for name, merger in totals.queues.items()
        ),
        # A process's last frame began but never ended.
        frames=sum(max(process.frames - 1, 0) for process in processes),
        processes=tuple(
            _process_facts(process, at_ns, wall_shifts_ns[process.boot])
            for process, (at_ns, _) in zip(processes, spans_ns, strict=True)
        ),
        dropped=sum(process.dropped for process in processes),
        gpu_lost=GpuLosses.total(process.gpu_losses for process in processes),
        notes=(
            *describe_retention(calls, retained_calls),
            *describe_history(summary, calls),
            *describe_pauses(pauses, summary.pauses.since_ns if is_live else None),
            *describe_coverage(processes),
            *describe_sockets(processes, event_names, flat),
            *describe_torch(processes),
            *describe_passes(passes),
            *describe_choice(summary.chosen),
            *describe_machines(summary),
        ),
        warnings=tuple(dict.fromkeys([*(kill.warning for kill in kills), *_warnings(summary)])),
        out_of_memory=tuple(kills),
        pauses=pauses,
        history=summary.history,
        is_paused=summary.pauses.since_ns is not None,
        costliest_tail=_costliest_tail(flat),
    )
    return with_choice(profile, summary.chosen)


def _with_history(history: HistoryTotals, origin_ns: int, duration_ns: int) -> tuple[int, int]:
    """The start and the duration of the whole, given those of the processes that remain, if any."""
    from_ns, to_ns = history.coverage.span
    if origin_ns:
        from_ns, to_ns = min(from_ns, origin_ns), max(to_ns, origin_ns + duration_ns)
    return from_ns, to_ns - from_ns


def with_groups(profile: Profile, groups: Iterable[tuple[str, Sequence[Tree]]]) -> Profile:
    """A copy that also shows those trees, as the groups of some values."""
    columns = Columns(profile.events, profile.ratios)
    shown = []
    for value, trees in groups:
        merger = Merger()
        for forest in itertools.starmap(Forest, trees):
            merger.add(forest, forest.roots)
        if trees:
            shown.append(GroupProfile(value, *merger.tables(columns)))
    return replace(profile, groups=tuple(shown), queues=())


def with_choice(profile: Profile, chosen: Chosen | None) -> Profile:
    """A copy that says how its calls were chosen, and lasts as long as their span."""
    if not chosen:
        return profile
    duration_ns = chosen.span.length_ns if chosen.span else profile.duration_ns
    return replace(profile, where=chosen.where, span=chosen.span, duration_ns=duration_ns)


def regroup(
    whole: Profile,
    each_process: Iterable[Trees],
    values: Mapping[int, str] | None,
    per: str | None,
) -> Profile:
    """A copy of `whole` whose tables cover only the calls in those trees.

    If `values` is given, each tree is also shown as a group, under the name `values[tree]`.
    """
    columns = Columns(whole.events, whole.ratios)
    overall = Merger()
    by_tree: dict[int, Merger] = collections.defaultdict(Merger)
    for trees in each_process:
        forest = Forest(trees.process, trees.nodes, trees.items)
        overall.add(forest, forest.roots)
        for root in forest.roots:
            # Here a root has the label of its tree in place of a thread.
            by_tree[forest.thread_of(root)].add(forest, [root])

    zones, flat = overall.tables(columns)
    calls = sum(node.calls for node in flat)
    groups = None
    if values is not None:
        groups = tuple(
            GroupProfile(values[tree], *by_tree[tree].tables(columns)) for tree in sorted(by_tree)
        )
    return replace(
        whole,
        calls=calls,
        retained_calls=calls,
        zone_count=len(flat),
        stall_ns=overall.stall_ns(),
        zones=zones,
        flat=flat,
        costliest_tail=_costliest_tail(flat),
        queues=(),
        history=None,
        per=per,
        groups=groups,
    )


def _retained_calls(calls: int, processes: Sequence[Process], window: tuple[int, int]) -> int:
    """How many of the calls still have a row, and are not only in a snapshot's totals."""
    if window != WHOLE_RECORDING:  # a window never includes a snapshot's totals
        return calls
    snapshots = [process.snapshot for process in processes if process.snapshot]
    without_row = sum(
        snapshot.calls - snapshot.kept_calls for snapshot in snapshots if not snapshot.is_checkpoint
    )
    # The calls between two of top's readings may be fewer than those that have lost their rows.
    return max(calls - without_row, 0)


def _thread_profiles(totals: PassTotals, columns: Columns) -> tuple[ThreadProfile, ...]:
    return tuple(
        ThreadProfile(process.host, process.pid, process.rank, tid, name, *merger.tables(columns))
        for process, tid, name, merger in totals.threads
    )


def _costliest_tail(flat: Sequence[Node]) -> str | None:
    """The zone whose slow calls cost most, leaving out the automatic zones."""
    candidates = [node for node in flat if node.tail_ns and not node.automatic]
    if not candidates:
        return None
    return spelling(max(candidates, key=lambda node: node.tail_ns or 0), flat)


def costliest_node(profile: Profile) -> Node | None:
    """The row of `profile.costliest_tail`, if there is one and the profile still shows it."""
    spelled = profile.costliest_tail
    if spelled is None:
        return None
    for node in profile.flat:
        # The first test is much the cheaper.
        if spelled.endswith(key_of(node).name) and spelling(node, profile.flat) == spelled:
            return node
    return None


def deepest_tail(profile: Profile) -> Node | None:
    """The costliest tail, or the deepest zone inside that one whose own tail is most of it.

    A zone that runs less often than the one around it may be the reason for that one's tail without
    having any itself, so the search stops above it.
    """
    outer = costliest_node(profile)
    if outer is None or profile.waiting_tail:
        return outer
    least_ns = _MOST_OF_TAIL * (outer.tail_ns or 0)
    flat = {key_of(node): node for node in profile.flat}
    paths = (node for _, node in walk(profile.zones) if key_of(node) == key_of(outer))
    deepest = max(paths, key=lambda node: node.total_ns or 0, default=outer)
    while inner := [
        child
        for child in deepest.children
        if (child.tail_ns or 0) >= least_ns
        and child.calls >= deepest.calls
        and not (child.automatic or child.spawned)
    ]:
        deepest = max(inner, key=lambda node: node.tail_ns or 0)
    return flat.get(key_of(deepest), outer)


def _start_error_ns(processes: Sequence[Process], queue_name: str) -> int | None:
    """The largest error in any lane of a GPU queue, or None if that of some lane is unknown."""
    largest_ns = 0
    for process in processes:
        for lane in process.queues.values():
            if lane.name != queue_name:
                continue
            if lane.error_ns is None:
                return None
            largest_ns = max(largest_ns, lane.error_ns)
    return largest_ns


def _warnings(summary: Summary) -> Iterator[str]:
    processes = [process for process, _ in summary.processes]
    yield from summary.warnings
    yield from describe_missing_ranks(processes)
    yield from recording_warnings(processes, summary.window, has_history=bool(summary.history))
    with_zones = [
        process for process, nodes in summary.processes if _has_marked_calls(process, nodes)
    ]
    yield from describe_other_work(with_zones, summary.window)
    for later in summary.later_passes:
        yield from later.warnings
        yield from recording_warnings([process for process, _ in later.processes], later.window)


def _has_marked_calls(process: Process, nodes: list[RawNode]) -> bool:
    return any(node["calls"] and not process.zone(node["zone"]).automatic for node in nodes)


def _unfinished_calls(process: Process, wall_shift_ns: int) -> Iterator[UnfinishedCall]:
    for thread in process.threads.values():
        for call in thread.open_calls:
            yield UnfinishedCall(call.zone, thread.name, call.start_ns + wall_shift_ns)
    for call in process.waiting_calls:
        yield UnfinishedCall(call.zone, None, call.start_ns + wall_shift_ns)


def _process_facts(process: Process, at_ns: int, wall_shift_ns: int) -> ProcessFacts:
    open_calls = _unfinished_calls(process, wall_shift_ns)
    return ProcessFacts(
        host=process.host,
        boot=process.boot,
        pid=process.pid,
        rank=process.rank,
        command=process.command,
        state=process.state,
        clock=process.clock,
        at_ns=at_ns,
        start_ns=process.start_ns,
        start_wall_ns=process.start_wall_ns,
        sources={event.name: tuple(sorted(event.sources)) for event in process.events},
        zone_cost_ns={
            language: costs[None].whole
            for language, costs in process.costs.items()
            if None in costs
        },
        open_calls=tuple(sorted(open_calls, key=lambda call: call.timestamp_ns)),
    )
