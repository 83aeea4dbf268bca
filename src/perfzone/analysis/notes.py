"""Writes the notes that say which calls a report's figures cover, and what some of them mean."""

import re
from collections.abc import Iterator, Mapping, Sequence

from perfzone._base.resource_names import READ_BYTES, WRITTEN_BYTES
from perfzone._base.text import counted, duration, list_some
from perfzone._base.units import MILLISECOND_NS
from perfzone._base.wall_times import Span, wall_span, wall_time
from perfzone.analysis.model import Node
from perfzone.analysis.ratios import CountedEvent, describe_tlb_rates, find_ratios
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Chosen
from perfzone.recording.pauses import Pauses, noted_switches
from perfzone.recording.process import Process, distinct_notes
from perfzone.recording.summary import SLOWEST_CALLS

_MAX_ZONES_NAMED = 10
_MAX_PAUSES_NAMED = 3


def describe_retention(calls: int, retained: int) -> Iterator[str]:
    """The note for a recording whose size limit has left only `retained` calls as rows."""
    if retained < calls:
        yield (
            f"The size limit was reached. Counts, totals and percentiles cover all {calls:,} "
            f"calls. {retained:,} of them ({retained / calls:.1%}) remain as rows: the newest, "
            f"and each zone's {SLOWEST_CALLS} slowest with their children."
        )


def describe_dropped(processes: Sequence[Process], span: Span | None = None) -> str | None:
    """A clause that says from when every call is kept, unless all those of the span are."""
    shifts_ns = shifts_to_wall_clock(processes)
    ends_ns = [each.snapshot.until_ns + shifts_ns[each.boot] for each in processes if each.snapshot]
    if not ends_ns or (span and span.from_ns > max(ends_ns)):
        return None
    kept_from = wall_time(max(ends_ns) + MILLISECOND_NS)  # Its last digit must not be rounded down.
    if any(each.snapshot and each.snapshot.is_checkpoint for each in processes):
        return (
            "of older calls, the history has kept only the slowest and a sample; every call is "
            f"kept from {kept_from} on"
        )
    return (
        f"the size limit has dropped older calls, apart from each zone's {SLOWEST_CALLS} slowest; "
        f"every call is kept from {kept_from} on"
    )


def describe_span(span: Span, may_lack_tasks: bool = False) -> str:
    text = f"This covers {wall_span(*span)}."
    if may_lack_tasks:
        text += (
            " A task or job that those calls spawned is left out if it began over a minute after "
            "they had all ended."
        )
    return text


def describe_choice(chosen: Chosen | None) -> Iterator[str]:
    if not chosen:
        return
    for condition in chosen.where:
        yield f"Only calls with {condition} are shown, and those inside them."
    if chosen.span:
        yield describe_span(chosen.span, chosen.may_lack_tasks)
    if chosen.has_later_passes:
        yield "The events of later passes are not shown."
    if chosen.dropped:
        yield from describe_size_limit(chosen.dropped, chosen.has_old_calls)


def describe_size_limit(dropped: str, has_old_calls: bool) -> Iterator[str]:
    """The notes for statistics that are made of single calls. `dropped` is `describe_dropped`'s."""
    if has_old_calls:
        yield "Old calls that were kept for being slow are shown. Some inside them may be missing."
    else:
        yield "This covers only the newest calls."
    yield f"{dropped[0].upper()}{dropped[1:]}."


def describe_passes(passes: int) -> Iterator[str]:
    if passes > 1:
        yield f"The events were counted in {passes} passes. Calls and times are those of the first."


def describe_pauses(pauses: Pauses, since_ns: int | None) -> Iterator[str]:
    """`since_ns` is when a pause began that a running process is still in."""
    ended = [span for span in pauses.spans if since_ns is None or span.to_ns <= since_ns]
    if ended:
        named = [f"from {wall_span(*span)}" for span in ended[-_MAX_PAUSES_NAMED:]]
        if earlier := len(ended) - len(named):
            named.insert(0, f"{counted(earlier, 'time')} earlier")
        length = duration(sum(span.length_ns for span in ended))
        yield f"Recording was paused for {length}: {'; '.join(named)}."
    if since_ns is not None:
        yield f"Recording has been paused since {wall_time(since_ns)}."
    if pauses.is_partial:
        yield "Some processes went on recording meanwhile."


def describe_coverage(processes: Sequence[Process]) -> Iterator[str]:
    """The notes for the calls and counts that were left out on purpose while recording."""
    for key, value in distinct_notes(processes):
        if key == "only" and value:
            yield f"Only zones that match '{value}' were recorded."
        elif key == "skip-start" and value:
            yield f"Calls that began in the first {value} of a process were not recorded."
        elif key == "attached":
            yield "Calls that were already open when perfzone attached were not recorded."
        elif key == "counter-sample":
            yield f"Named events were read on a random 1 in {value} calls."
        elif (key, value) == ("torch", "gpu"):
            yield (
                "On a GPU, a PyTorch operator's time is the time to launch its kernels. The wait "
                "for them is in whichever call next needs a result, such as aten::item."
            )
        elif key == "allocators":
            yield from _describe_uncounted_allocators(value.split(","))
    if any(switch.pauses for process in processes for switch in noted_switches(process)):
        yield (
            "Calls that began during a pause were not recorded. Inside a call that was already "
            "open, they count as its own time."
        )
    if any("simulated" in event.sources for process in processes for event in process.events):
        yield (
            "The simulated events are Callgrind's, each region starting with empty caches. Times "
            "are those under Valgrind, and zones inside a region were not recorded."
        )
    yield from dict.fromkeys(note for process in processes for note in _tlb_notes(process))
    runners = {text for key, text in distinct_notes(processes) if key == "runner"}
    all_omitted = dict.fromkeys(name for process in processes for name in process.omitted_zones)
    # The zones of a library that only ran the program, such as pytest, are omitted for that reason.
    omitted = [name for name in all_omitted if re.split("[.:]", name)[0] not in runners]
    if omitted:
        names = list_some(omitted, _MAX_ZONES_NAMED)
        where = ", in each process where they were," if len(processes) > 1 else ""
        yield f"Too short to measure, and so{where} counted as part of their callers: {names}."


def describe_torch(processes: Sequence[Process]) -> Iterator[str]:
    """The tree of a model's operators is long, so this names the views that are short."""
    if ("torch", "used") in distinct_notes(processes):
        note = "`perfzone report --flat --sort self` ranks PyTorch's operators"
        if any(process.frames for process in processes):
            note += ", and `perfzone frames --depth 1` shows the average step and the slowest"
        yield f"{note}."


def describe_sockets(
    processes: Sequence[Process], event_names: Mapping[str, str], flat: Sequence[Node]
) -> Iterator[str]:
    """The note for counts of I/O in a service, or beside a zone that waits and moves no bytes."""
    labels = [label for label, name in event_names.items() if name in (READ_BYTES, WRITTEN_BYTES)]
    counted = [(node, {node.counters[label].value for label in labels}) for node in flat]
    if all(values <= {None} for _, values in counted):
        return
    is_service = not {("requests", "used"), ("otel", "used")}.isdisjoint(distinct_notes(processes))
    if is_service or any(values == {0} and _mostly_waits(node) for node, values in counted):
        yield (
            "The bytes read and written leave out recv() and send(), which most sockets use, and "
            "mapped files."
        )


def _mostly_waits(node: Node) -> bool:
    cpu = node.counters.get("task-clock")
    if cpu is None or cpu.value is None or node.total_ns is None:
        return False
    return node.total_ns - cpu.value > max(cpu.value, MILLISECOND_NS)


def _describe_uncounted_allocators(counted: list[str]) -> Iterator[str]:
    if "malloc" not in counted:
        yield (
            "Allocations are Python's and NumPy's; malloc in extensions was not counted. That "
            "needs `perfzone run -e memory`."
        )
    elif "new" not in counted:
        yield "C++'s new was not counted, as the program's allocator has its own."


def _tlb_notes(process: Process) -> Iterator[str]:
    ratios = find_ratios(
        CountedEvent(event.slot, event.full_name, event.group) for event in process.events
    )
    return describe_tlb_rates(ratios, dict(process.notes).get("processor", ""))
