"""The page's view of one call, which assets/call.js draws, and a zone's list of its slowest."""

from collections.abc import Iterator

from perfzone._base.instants import instant
from perfzone._base.service_names import REQUEST, TASK
from perfzone._base.text import counted, duration, list_some
from perfzone._base.wall_times import Span, wall_time
from perfzone.analysis.commands import show_command
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.page.calls import DrawnCall, Head, Inside
from perfzone.analysis.page.model import Overview, Study
from perfzone.analysis.show.calls import detail_keys
from perfzone.recording.close_ups import LEAST_SHARE
from perfzone.recording.labels import ProcessId, full_label
from perfzone.render import show
from perfzone.render.columns import CALL_COUNTS, SLOWEST, WATERFALL
from perfzone.render.html.blocks import Block, card, defined_headings, label, row, words
from perfzone.render.html.links import Studies
from perfzone.render.html.packs import pack_list
from perfzone.render.html.waterfalls import Waterfalls
from perfzone.render.table import heading_of
from perfzone.render.waterfall import describe_tags, task_name, worded_tags

# Texts are cut to the first of these widths with which the calls fit in so many bytes.
TEXT_WIDTHS = (400, 80, 24)
_MOST_BYTES = 2_000_000

_MOST_TAGS = 40
_MOST_TAGS_LISTED = 4
_LISTED_TAG_WIDTH = 40
_MICROSECOND_NS = 1000


def calls_data(overview: Overview, studies: Studies) -> Block:
    """The views of all the drawn calls, by their numbers, and what those have in common."""
    for width in TEXT_WIDTHS:
        views = _Views(overview, studies, width)
        packed = pack_list([view for study in overview.studies for view in views.of_zone(study)])
        if sum(map(len, packed["packs"])) <= _MOST_BYTES:
            break
    return {
        **packed,
        "waterfall": defined_headings(["what", "start", "time"], WATERFALL),
        "counts": defined_headings(["counted", "this call", "median"], CALL_COUNTS),
        "least_percent": round(100 * LEAST_SHARE),
    }


def slowest_calls_card(study: Study, overview: Overview) -> Block | None:
    points = study.points
    slowest = [at for at, head in enumerate(points.heads) if head.is_among_slowest]
    slowest.sort(key=lambda at: -points.durations_ns[at])
    rows = []
    for at in slowest:
        call = points.heads[at].call
        tags = describe_tags(call, (), _LISTED_TAG_WIDTH)
        cells = [
            instant(points.starts_ns[at], call.duration_ns),
            label(f"{call.thread}, in {full_label(call.process, overview.profile.processes)}"),
            label(list_some(tags, _MOST_TAGS_LISTED)) if tags else "",
        ]
        rows.append({**row(duration(call.duration_ns), cells), "call": points.first_call + at})
    if not rows:
        return None
    headings = defined_headings(["duration", "at", "thread", "tags"], SLOWEST)
    return card(
        "The slowest calls",
        words("note", "Choose a duration to open that call."),
        {"kind": "slowestCalls", **headings, "rows": rows},
    )


def process_facts(process: ProcessId) -> Iterator[tuple[str, str]]:
    yield "process", f"{process.pid} on {label(process.host)}"
    if process.rank is not None:
        yield "rank", str(process.rank)


class _Views:
    def __init__(self, overview: Overview, studies: Studies, width: int) -> None:
        self._overview, self._studies = overview, studies
        self._waterfalls = Waterfalls(overview, studies, width)
        self._repeated = {node.name for node in overview.profile.flat if node.calls > 1}

    def of_zone(self, study: Study) -> Iterator[Block]:
        points, peers = study.points, _describe_peers(study.node, self._overview.profile)
        for at, head in enumerate(points.heads):
            drawn = self._overview.calls[points.first_call + at]
            view = self._view(head, drawn, points.starts_ns[at])
            view["sentences"] = list(_sentences(head, drawn.inside, peers))
            if drawn.inside and (named := drawn.inside.division.in_zones_ns):
                view["links"] = [self._studies.links_in(each, named) for each in view["sentences"]]
            if not head.is_on_gpu:  # `show` takes no GPU zone, and it has no counters.
                view |= {"counts": list(_counts(head)), "command": self._command(head)}
            yield view

    def _view(self, head: Head, drawn: DrawnCall, start_ns: int) -> Block:
        waterfalls, call, inside = self._waterfalls, head.call, drawn.inside
        view: Block = {
            "title": waterfalls.phrase(show.describe_result(call), call),
            "ns": call.elapsed_ns,
            "facts": list(self._facts(head, start_ns)),
            "around": [
                (waterfalls.phrase(show.describe_outer(outer), outer), waterfalls.number_of(outer))
                for outer in show.calls_around(head.inside)
            ],
            "tags": list(self._tags(head)),
            "notes": ["The program overwrote this call while the page was being made."],
        }
        if inside:
            view["steps"] = list(waterfalls.steps(inside, call.elapsed_ns))
            view["notes"] = inside.notes
        if inside and inside.unread:
            calls = inside.members - 1
            view["cut"] = (
                f"It has {counted(calls, 'call')} inside it, counting any tasks. Only the "
                f"{calls - inside.unread:,} longest are drawn and counted here. The command below "
                "shows more."
            )
        if drawn.meanwhile:
            where = call.timestamp_ns, call.elapsed_ns, call.process, call.thread
            view["lanes"] = list(waterfalls.lanes(drawn.meanwhile, *where))
            view["has_more"] = drawn.meanwhile.has_more
        return view

    def _facts(self, head: Head, start_ns: int) -> Iterator[tuple[str, str]]:
        call, text = head.call, self._waterfalls.text
        into_run = instant(start_ns, call.duration_ns)
        yield "began", f"{into_run} into the run, at {wall_time(call.timestamp_ns)}"
        yield from process_facts(call.process)
        yield "queue" if head.is_on_gpu else "thread", text(call.thread)
        if task := task_name(call):
            yield "task", text(task)

    def _tags(self, head: Head) -> Iterator[tuple[str, str]]:
        """Its own, and then those that it inherits from the calls around it."""
        tags = dict(head.call.tags)
        for outer in reversed(head.inside):
            tags |= {key: value for key, value in outer.tags.items() if key not in tags}
        text = self._waterfalls.text
        for key, value in worded_tags(tags, TEXT_WIDTHS[0])[:_MOST_TAGS]:
            yield text(key), text(value)
        if len(tags) > _MOST_TAGS:
            yield "and", f"{len(tags) - _MOST_TAGS:,} more"

    def _command(self, head: Head) -> str:
        """A call has no id that a user can give, so this finds it by its duration and its start.

        A span of time takes a request or a repeated call whole, by the start of that.
        """
        call = head.call
        wholes = (
            each
            for each in head.inside
            if each.zone in (REQUEST, TASK) or each.zone in self._repeated
        )
        span = Span(next(wholes, call).timestamp_ns, call.timestamp_ns + _MICROSECOND_NS)
        condition = f"duration<={call.duration_ns}ns"
        return show_command(self._overview.recording, call.zone, condition, span=span)


def _counts(head: Head) -> Iterator[tuple[str, str, str]]:
    for count in head.counts:
        yield (
            label(heading_of(count.label)),
            count.unit.text(count.value),
            count.unit.text(count.p50),
        )


def _describe_peers(zone: Node, profile: Profile) -> str:
    """Words to follow "calls of this zone", if the page has only some of those."""
    facts = []
    if profile.where or profile.span:
        facts.append("were chosen")
    if zone.name in zones_around(zone.name, profile, gpu=zone.gpu):
        facts.append("were not inside another")
    return f" that {' and '.join(facts)}" if facts else ""


def _sentences(head: Head, inside: Inside | None, peers: str) -> Iterator[str]:
    call, typical = head.call, head.typical
    if typical:
        sort = detail_keys(call.zone)[-1] if call.detail and not typical.is_estimate else "zone"
        yield show.compare(call, typical, sort + peers)
    # The calls that were left out may be just those that took the time.
    if inside and not inside.unread and (division := show.describe_division(inside.division)):
        yield division
    if inside and inside.culprit:
        yield inside.culprit.evidence
