"""Draws the steps of one call as rows of text, each with a bar that shows when it was."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Literal

from rich.text import Text

from perfzone._base.service_names import QUEUED_NS
from perfzone._base.text import approx_duration, counted, duration, printable, shorten
from perfzone.analysis.explain.details import short_detail
from perfzone.analysis.lines.frames import is_our_wrapper
from perfzone.analysis.lines.wording import describe_frame, describe_wait
from perfzone.analysis.show.calls import detail_keys
from perfzone.analysis.show.model import Call, SampledLine, Step, TimeSplit
from perfzone.render.table import NARROW_WIDTH
from perfzone.render.text import hanging

_BAR_CELLS = 16
_MARKS = {"running": "#", "waiting": ".", "either": "="}
_FIGURES = "{:>7} {:>6} "
_LINE_INDENT = len(_FIGURES.format("", "")) + 2
_MAX_INDENTED_DEPTH = 7  # Deeper rows give their depth as a number.

_NAME_WIDTH = 40
_DETAIL_WIDTH = 110
_MOST_TAGS_OF_A_STEP = 4
_LEAST_SHARE_NAMED = 0.05  # of some time, for a part of it to be named

_DEFAULT_TASK_NAME = re.compile(r"(Task|Greenlet)-\d+")

_WORDS_OF_SPLIT = {
    "running_ns": "running",
    "waiting_ns": "waiting",
    "preempted_ns": "waiting for a CPU",
    "queued_ns": "waiting for a pool's thread",
    "unknown_ns": "running or waiting",
}


class Axis:
    """The time of the call that is shown, across which every bar is drawn."""

    def __init__(self, length_ns: int) -> None:
        self._length_ns = max(length_ns, 1)

    def heading(self) -> Text:
        scale = f"0{duration(self._length_ns):>{_BAR_CELLS + 1}}"
        return Text(_FIGURES.format("start", "time") + scale, "bold")

    def row(
        self, spans_ns: Sequence[tuple[int, int]], mark: str, label: str, depth: int = 0
    ) -> Iterator[Text]:
        """A bar whose time goes beyond the axis ends in an arrow."""
        cells = [" "] * _BAR_CELLS
        for from_ns, to_ns in spans_ns:
            if to_ns > 0 and from_ns < self._length_ns:
                first, last = self._cell(from_ns), self._cell(max(to_ns - 1, from_ns))
                cells[first : last + 1] = mark * (last + 1 - first)
        offset_ns = spans_ns[0][0]
        left = "<" if offset_ns < 0 else "|"
        right = ">" if any(to_ns > self._length_ns for _, to_ns in spans_ns) else "|"
        total_ns = sum(to_ns - from_ns for from_ns, to_ns in spans_ns)
        figures = _FIGURES.format(
            approx_duration(offset_ns) if offset_ns else "0", duration(total_ns)
        )
        start = Text(f"{figures}{left}{''.join(cells)}{right} {_indent(depth)}")
        return hanging(start, label, width=NARROW_WIDTH)

    def _cell(self, offset_ns: int) -> int:
        return min(max(offset_ns * _BAR_CELLS // self._length_ns, 0), _BAR_CELLS - 1)


def _indent(depth: int) -> str:
    if depth <= _MAX_INDENTED_DEPTH:
        return "  " * depth
    return f"[{depth}] ".rjust(2 * _MAX_INDENTED_DEPTH + 2)


def waterfall_lines(steps: Sequence[Step], axis: Axis) -> Iterator[Text]:
    yield axis.heading()
    for step, label in zip(steps, labels_of(steps), strict=True):
        yield from axis.row(step.spans_ns, _MARKS[mostly(step)], label, step.depth)
        yield from _sampled_lines(step.lines)


def labels_of(steps: Sequence[Step]) -> Iterator[str]:
    above: list[Call] = []  # for each depth down to this step's, the first call of its row
    for step in steps:
        del above[step.depth :]
        yield _label(step, above)
        if step.first:
            above.append(step.first)


def mostly(step: Step) -> Literal["running", "waiting", "either"]:
    split = step.split
    if split.running_ns > step.total_ns / 2:
        return "running"
    if split.waiting_ns + split.preempted_ns + split.queued_ns > step.total_ns / 2:
        return "waiting"
    return "either"


def _label(step: Step, above: Sequence[Call]) -> str:
    if step.kind == "gap":
        return _describe_gap(step)
    call = step.first
    if call is None:
        return f"({counted(step.calls, 'other call')})"
    if not above:
        return shorten(call.zone, _DETAIL_WIDTH)

    facts = [_task_title(step, call) if step.kind == "task" else title_of(call)]
    facts += describe_outcome(call)
    if step.calls > 1:
        return ", ".join(
            [f"{step.calls:,} x {facts[0]}", *facts[1:], f"max {duration(step.longest_ns)}"]
        )
    if call.tid != above[-1].tid:
        facts.append(f"on thread {shorten(call.thread, _NAME_WIDTH)}")
    if step.kind == "task":
        return ", ".join(facts)
    # Attributes are on every call, and so are given only in the heading.
    shared = [key for key, value in call.tags.items() if above[0].tags.get(key) == value]
    known = {*shared, *detail_keys(call.zone)}
    return ", ".join([*facts, *describe_tags(call, known, _NAME_WIDTH)[:_MOST_TAGS_OF_A_STEP]])


def _task_title(step: Step, call: Call) -> str:
    title = "spawned job" if QUEUED_NS in call.tags else "spawned task"
    name = task_name(call)
    return f"{title} {name}" if name and step.calls == 1 else title


def task_name(call: Call) -> str | None:
    """None unless it has a name that says something."""
    if not call.task or _DEFAULT_TASK_NAME.fullmatch(call.task):
        return None
    return shorten(call.task, _NAME_WIDTH)


def title_of(call: Call) -> str:
    """For example, "request GET /items/{id}"."""
    zone = shorten(printable(call.zone), _DETAIL_WIDTH)
    if not call.detail:
        return zone
    return f"{zone} {short_detail(call.detail, _DETAIL_WIDTH)}"


def describe_outcome(call: Call) -> list[str]:
    """A phrase, or none if the call ended as usual."""
    if call.status == "error":
        return [f"raised {shorten(call.error or 'an exception', _NAME_WIDTH)}"]
    return [] if call.status == "ok" else [call.status]


def describe_tags(call: Call, left_out: Container[str], width: int) -> list[str]:
    """Each as KEY=VALUE."""
    tags = {key: value for key, value in call.tags.items() if key not in left_out}
    return [f"{key}={value}" for key, value in worded_tags(tags, width)]


def worded_tags(tags: Mapping[str, object], width: int) -> list[tuple[str, str]]:
    """Each key and value, with a tag in nanoseconds given as a time."""
    worded = []
    for key, value in tags.items():
        if key.endswith("_ns") and isinstance(value, int | float):
            worded.append((shorten(key, _NAME_WIDTH).removesuffix("_ns"), _as_time(value)))
        else:
            worded.append((shorten(key, _NAME_WIDTH), shorten(printable(str(value)), width)))
    return worded


def _as_time(ns: float) -> str:
    return approx_duration(ns) if abs(ns) < 2**63 else str(ns)


def describe_split(split: TimeSplit, in_zones_ns: Mapping[str, int]) -> str:
    """For example, "50.0ms in query, 3.00ms running, 20.0ms waiting"."""
    parts = _main_parts(split, in_zones_ns)
    return ", ".join(f"{duration(ns)} {words}" for words, ns in parts.items())


def _describe_gap(gap: Step) -> str:
    parts = list(_main_parts(gap.split, {}))
    if parts == [_WORDS_OF_SPLIT["running_ns"]]:
        words = "own work"
    else:
        words = parts[0] if len(parts) == 1 else describe_split(gap.split, {})
    _, end_ns = gap.spans_ns[-1]
    is_whole = end_ns - gap.offset_ns == gap.total_ns
    return f"({words})" if is_whole else f"(in between: {words})"


def _main_parts(split: TimeSplit, in_zones_ns: Mapping[str, int]) -> dict[str, int]:
    parts = {f"in {zone}": ns for zone, ns in in_zones_ns.items()}
    parts |= {_WORDS_OF_SPLIT[name]: ns for name, ns in split._asdict().items()}
    least_ns = max(_LEAST_SHARE_NAMED * sum(parts.values()), 1)
    return {words: ns for words, ns in parts.items() if ns >= least_ns}


def _sampled_lines(lines: Sequence[SampledLine]) -> Iterator[Text]:
    """Their times stand under the step's, and their words take the room of a bar."""
    for _, same in itertools.groupby(lines, lambda line: line.frame):
        place = None
        for line in same:
            start = Text(f"~{duration(line.estimated_ns)}   ".rjust(_LINE_INDENT))
            yield from hanging(start, describe_sampled_line(line, place), "cyan", NARROW_WIDTH)
            place = "the same line"
        if line.source:
            source = shorten(printable(line.source.strip()), NARROW_WIDTH - _LINE_INDENT - 2)
            yield Text(f"{'':{_LINE_INDENT}}| {source}", "dim")


def describe_sampled_line(line: SampledLine, place: str | None = None) -> str:
    """`place` stands in for its file, line and function."""
    place = place or describe_frame(line.frame) or "an unknown place"
    return f"{', '.join([place, *_facts_of(line)])} ({counted(line.cost.samples, 'sample')})"


def _facts_of(line: SampledLine) -> Iterator[str]:
    cost = line.cost
    if cost.waiting:
        yield describe_wait(cost.waiting, cost.on, cost.holder)
    elif cost.frame != line.frame and not is_our_wrapper(cost.frame):
        yield f"inside {describe_frame(cost.frame)}"
