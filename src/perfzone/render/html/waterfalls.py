"""Words the rows that assets/waterfall.js draws: a call's waterfall, and what ran meanwhile."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

from perfzone._base.service_names import QUEUE_WAIT_NS
from perfzone._base.text import duration, printable, shorten
from perfzone.analysis.page.calls import Inside, Meanwhile
from perfzone.analysis.page.model import Overview
from perfzone.analysis.show.model import Call, SampledLine
from perfzone.recording.labels import ProcessId, full_label
from perfzone.render.html.blocks import Block, Link
from perfzone.render.html.links import Studies
from perfzone.render.show import id_of
from perfzone.render.waterfall import (
    describe_outcome,
    describe_sampled_line,
    describe_tags,
    labels_of,
    mostly,
    task_name,
    title_of,
)

_SCALE = 1000  # A bar's ends are in so many parts of the whole.
_LEAST_GAP = 4  # of those parts; bars that are closer are drawn as one
_MOST_TAGS_BESIDE = 2
_TAG_WIDTH = 40

# A gap in a waterfall that lacks some calls is not known to be the call's own work.
_UNKNOWN_GAP = "(own time, and calls that are not drawn)"

Phrase = tuple[str, list[Link]]


class Waterfalls:
    """`width` is the most characters of any one text of the user's."""

    def __init__(self, overview: Overview, studies: Studies, width: int) -> None:
        self._studies, self._width = studies, width
        processes = overview.profile.processes
        self._process_labels = {
            ProcessId.of(each): full_label(each, processes) for each in processes
        }
        self._numbers = {
            _identity(head.call): study.points.first_call + at
            for study in overview.studies
            for at, head in enumerate(study.points.heads)
        }
        self._phrases: dict[tuple[str, str, bool], Phrase] = {}
        self._names_beside: dict[Hashable, Phrase] = {}  # A call is beside many others.

    def text(self, text: str) -> str:
        return shorten(printable(text), self._width)

    def phrase(self, text: str, call: Call | None) -> Phrase:
        """Some text, with a link where it names the call's zone."""
        if call is None:
            return self.text(text), []
        key = text, call.zone, call.tid is None
        if key not in self._phrases:
            shown = self.text(text)
            self._phrases[key] = shown, self._studies.links_in(shown, [call.zone], call.tid is None)
        return self._phrases[key]

    def number_of(self, call: Call) -> int | None:
        """None unless the call is one that the page can open."""
        return self._numbers.get(_identity(call))

    def lines(self, lines: Sequence[SampledLine]) -> list[Block]:
        """A line that waited in several ways is listed for each, and has its source once."""
        rows = []
        for line, following in itertools.zip_longest(lines, lines[1:]):
            row = {"ns": line.estimated_ns, "text": self.text(describe_sampled_line(line))}
            if line.source and not (following and following.frame == line.frame):
                row["source"] = self.text(line.source.strip())
            rows.append(row)
        return rows

    def steps(self, inside: Inside, length_ns: int) -> Iterator[Block]:
        for step, label in zip(inside.steps, labels_of(inside.steps), strict=True):
            text = _UNKNOWN_GAP if inside.unread and step.kind == "gap" else label
            row = {
                "name": self.phrase(text, step.first if step.kind == "call" else None),
                "depth": step.depth,
                "start": step.offset_ns,
                "ns": step.total_ns,
                "bars": _bars(step.spans_ns, length_ns),
                "tone": mostly(step),
            }
            if step.first and step.depth and step.calls == 1:
                row["call"] = self.number_of(step.first)
            if step.lines:
                row["lines"] = self.lines(step.lines)
            yield row

    def lanes(
        self, meanwhile: Meanwhile, from_ns: int, length_ns: int, process: ProcessId, thread: str
    ) -> Iterator[Block]:
        """The rows of each thread, with that thread of that process first."""

        def lane_of(call: Call) -> tuple[bool, int, str, int, bool, str, int]:
            host, pid, rank = call.process
            where = call.process != process, rank or 0, host, pid
            return *where, call.thread != thread, call.thread, call.tid or 0

        during = (call for call in meanwhile.calls if call.timestamp_ns + call.elapsed_ns > from_ns)
        in_order = sorted(
            during, key=lambda call: (lane_of(call), call.timestamp_ns, -call.elapsed_ns)
        )
        for _, alike in itertools.groupby(in_order, lane_of):
            calls = list(alike)
            name = self._lane_name(calls[0], process)
            yield {"name": name, "rows": list(self._rows_beside(calls, from_ns, length_ns))}

    def _lane_name(self, call: Call, process: ProcessId) -> str:
        label = self._process_labels.get(call.process, "another process")
        owner = "this process" if call.process == process else label
        return f"{self.text(call.thread)}, in {owner}"

    def _rows_beside(self, calls: Sequence[Call], from_ns: int, length_ns: int) -> Iterator[Block]:
        """A call is indented under those of its own task that it lies within."""
        around: list[Call] = []
        for call in calls:
            around = [outer for outer in around if _end_ns(outer) > call.timestamp_ns]
            depth = sum(
                outer.task == call.task and _end_ns(outer) >= _end_ns(call) for outer in around
            )
            around.append(call)
            start_ns = call.timestamp_ns - from_ns
            identity = _identity(call)
            if identity not in self._names_beside:
                self._names_beside[identity] = self.phrase(", ".join(_facts_beside(call)), call)
            yield {
                "name": self._names_beside[identity],
                "depth": depth,
                "start": start_ns,
                "ns": call.elapsed_ns,
                "bars": _bars([(start_ns, start_ns + call.elapsed_ns)], length_ns),
                "tone": "beside",
                "call": self.number_of(call),
            }


def _identity(call: Call) -> Hashable:
    return call.process, call.tid, call.task, call.zone, call.timestamp_ns, call.duration_ns


def _end_ns(call: Call) -> int:
    return call.timestamp_ns + call.elapsed_ns


def _facts_beside(call: Call) -> Iterator[str]:
    yield title_of(call)
    yield from describe_outcome(call)
    if call.active_ns is not None and call.active_ns != call.duration_ns:
        yield f"active for {duration(call.active_ns)}"
    if task := task_name(call):
        yield f"in task {task}"
    if call.detail:
        yield from describe_tags(call, call.tags.keys() - {QUEUE_WAIT_NS}, _TAG_WIDTH)
        yield from id_of(call)
    else:
        yield from describe_tags(call, (), _TAG_WIDTH)[:_MOST_TAGS_BESIDE]


def _bars(spans_ns: Sequence[tuple[int, int]], length_ns: int) -> list[list[int]]:
    """The parts of some spans that are within the whole, in thousandths. They are in order."""
    length_ns = max(length_ns, 1)
    bars: list[list[int]] = []
    for from_ns, to_ns in spans_ns:
        if to_ns < 0 or from_ns > length_ns:
            continue
        left, right = (
            max(from_ns, 0) * _SCALE // length_ns,
            min(to_ns, length_ns) * _SCALE // length_ns,
        )
        if bars and left < bars[-1][1] + _LEAST_GAP:
            bars[-1][1] = max(bars[-1][1], right)
        else:
            bars.append([left, right])
    return bars
