"""The HTML page's view of one zone: its verdict, its distribution, and its slowest calls."""

from collections.abc import Iterator

from perfzone._base.event_units import Unit
from perfzone._base.instants import instant
from perfzone._base.text import (
    MISSING,
    approx_duration,
    counted,
    duration,
    list_some,
    shorten,
    throughput,
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.explain.model import Bin, Correlation, Explained, Findings, SlowCall
from perfzone.analysis.model import Profile
from perfzone.analysis.page.model import Axis, MachineStudy, Overview, Study
from perfzone.render.explanation import part_rows
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, chart, folded, label, plain_table, words
from perfzone.render.html.lines import contrast_cards
from perfzone.render.html.machine import has_lanes, with_lanes
from perfzone.render.html.trees import Studies, Tree
from perfzone.render.outline import place

# The tree under each of the slowest calls is allowed a number of rows between these.
_FEWEST_ROWS_OF_A_CALL = 4
_MOST_ROWS_OF_A_CALL = 30

_MOST_HEAT_MAPS = 12
_MOST_LOCATIONS = 3
_MOST_FACTS_OF_A_CALL = 12
_TAG_WIDTH = 40

_Option = tuple[str, list[Block]]  # one entry of a menu, and what it shows


def verdict(findings: Findings) -> list[Block]:
    headline, *reasons = findings.verdict.sentences
    return blocks.present(words("lead", headline), words("point", *reasons))


def findings(explained: Explained) -> list[Block]:
    """The verdict, with the throughput, the suggestions and the notes."""
    overall = None
    if per := explained.per:
        overall = words("point", f"Over all calls: {throughput(per.ns_per_item, per.tag)}.")
    return verdict(explained) + blocks.present(
        overall, words("next", *explained.suggestions), words("note", *explained.notes)
    )


def histogram_table(bins: tuple[Bin, ...]) -> Block | None:
    rows = (
        blocks.row(
            f"{approx_duration(each.from_ns)} to {approx_duration(each.to_ns)}",
            [blocks.Cell(f"{each.calls:,}", each.calls)],
        )
        for each in bins
    )
    return blocks.table(["duration", "calls"], rows)


def describe_call(call: SlowCall) -> str:
    """One line that says when and where the call ran, and with which tags."""
    facts = [
        f"at {instant(call.at_ns, call.duration_ns)}",
        f"in {call.process}",
        wall_time(call.timestamp_ns),
    ]
    for key, value in call.tags.items():
        facts.append(f"{shorten(key, _TAG_WIDTH)}={shorten(str(value), _TAG_WIDTH)}")
    facts.append(f"on {call.thread}")
    return label(list_some(facts, _MOST_FACTS_OF_A_CALL))


def zone_view(study: Study, overview: Overview, studies: Studies, most_rows: int) -> list[Block]:
    """The zone's cards. The trees of its slowest calls share `most_rows` between them."""
    node, explained, profile = study.node, study.explained, overview.profile
    inexact_counters = (
        f"{event} is {counter.status}: {counter.reason}."
        for event, counter in node.counters.items()
        if counter.reason and not node.gpu
    )
    return blocks.present(
        card(
            node.name,
            *findings(explained),
            Tree([node], profile, {}, 1).table(),
            words("note", *inexact_counters, *map(place, node.locations[:_MOST_LOCATIONS])),
        ),
        *contrast_cards(study),
        card("Durations", *_histogram(study), half=True),
        card(
            "Over time", *_over_time(study, overview.machine), half=not has_lanes(overview.machine)
        ),
        card("Against a counter or tag", _menu(_scatter_plots(study, profile)), half=True),
        card("Given a counter or tag", _menu(_heat_maps(explained, profile)), half=True),
        card("The slow calls, against typical ones", plain_table(part_rows(explained))),
        card("The slowest calls", *_slowest(study, profile, studies, most_rows)),
    )


def _slow_from_ns(study: Study) -> float | None:
    return study.explained.tail.from_ns if study.explained.tail else None


def _histogram(study: Study) -> Iterator[Block]:
    if bins := study.histogram:
        edges = [bins[0].from_ns, *(each.to_ns for each in bins)]
        calls = blocks.axis("calls", [each.calls for each in bins])
        durations = blocks.axis("duration", edges, Unit.TIME)
        bars = chart("bars", durations, calls, slow_from=_slow_from_ns(study))
        yield {**bars, "kind": "histogram"}
        yield folded("As a table", histogram_table(bins))


def _durations_against(study: Study, x: Block) -> Block:
    """A chart with a dot for each call that is drawn."""
    durations = blocks.axis("duration", study.points.durations_ns, Unit.TIME)
    return chart("dots", x, durations, slow_from=_slow_from_ns(study))


def _over_time(study: Study, machine: MachineStudy) -> Iterator[Block | None]:
    drawn = len(study.points.durations_ns)
    calls = study.explained.calls
    if drawn:
        starts = blocks.axis("start", study.points.starts_ns, Unit.TIME)
        yield from with_lanes(machine, _durations_against(study, starts))
    if drawn < calls:
        extremes = "" if study.explained.sampling else ", each series' extremes,"
        yield words(
            "note",
            f"{drawn:,} of {counted(calls, 'call')} are drawn: the slowest{extremes} and a "
            "sample. So the tail looks denser than it is.",
        )


def _causes_then_tags(explained: Explained, series_name: str) -> tuple[bool, bool]:
    """A sort key for series: causes come before the rest, and among each, tags before counters."""
    causes = {
        f"tag.{cause.name}" if cause.kind == "tag" else cause.name for cause in explained.causes
    }
    return series_name not in causes, not series_name.startswith("tag.")


def _menu(options: Iterator[_Option]) -> Block | None:
    listed = [{"name": label(name), "blocks": inside} for name, inside in options]
    return {"kind": "choice", "options": listed} if listed else None


def _scatter_plots(study: Study, profile: Profile) -> Iterator[_Option]:
    """The durations against each counter and tag. A GPU zone has no counters."""
    if not study.points.durations_ns:
        return
    axes = sorted(study.points.axes, key=lambda axis: _causes_then_tags(study.explained, axis.name))
    for axis in axes:
        if not (study.node.gpu and axis.name in profile.events):
            yield axis.name, blocks.present(*_scatter_plot(study, axis, profile))


def _scatter_plot(study: Study, axis: Axis, profile: Profile) -> Iterator[Block | None]:
    missing = axis.values.count(None)
    if missing < len(axis.values):
        levels = None if axis.levels is None else list(map(label, axis.levels))
        x = blocks.axis(axis.name, axis.values, profile.unit(axis.name), levels=levels)
        # The durations are left out to keep the page small. The script takes them from the chart
        # of the calls over time.
        yield {**_durations_against(study, x), "scatter": True, "ys": None}
    if missing:
        counter = study.node.counters.get(axis.name)
        why = f": {counter.reason}" if counter and counter.reason else ""
        yield words("note", f"Not drawn: {counted(missing, 'call')} with no exact value{why}.")


def _heat_maps(explained: Explained, profile: Profile) -> Iterator[_Option]:
    """The table of the duration given each other series. Those that never vary come last."""
    means = {series.name: series.bucket_means for series in explained.series}
    pairs = [pair for pair in explained.correlations if pair.a == "duration_ns" and pair.table]
    pairs.sort(key=lambda pair: (pair.pearson is None, *_causes_then_tags(explained, pair.b)))
    for pair in pairs[:_MOST_HEAT_MAPS]:
        heat_map = {
            "kind": "heat",
            "name": label(pair.b),
            "rows": list(map(approx_duration, means[pair.a])),
            "columns": list(map(profile.unit(pair.b).text, means[pair.b])),
            "percents": [_percents(row) for row in pair.table or ()],
        }
        caption = _heat_map_caption(pair)
        if explained.sampling:
            caption += f" This is estimated from {counted(explained.sampling.calls, 'call')}."
        yield pair.b, blocks.present(heat_map, words("note", caption))


def _percents(probabilities: tuple[float, ...]) -> list[int]:
    return [round(100 * probability) for probability in probabilities]


def _heat_map_caption(pair: Correlation) -> str:
    how_to_read = (
        "Each column is a sixteenth of the calls, and shows how they spread over the sixteenths of "
        "duration. A rising diagonal means that the two go together."
    )
    if pair.pearson is None:
        return f"{how_to_read} One of them never varies."
    spearman = MISSING if pair.spearman is None else f"{pair.spearman:.2f}"
    return f"{how_to_read} The correlation is {pair.pearson:.2f}, and by rank {spearman}."


def _slowest(study: Study, profile: Profile, studies: Studies, most_rows: int) -> Iterator[Block]:
    """For each of the slowest calls, a line that opens to show the tree of zones inside it."""
    fair_share = most_rows // (len(study.inside_slowest) + 1)
    rows_of_a_call = max(min(fair_share, _MOST_ROWS_OF_A_CALL), _FEWEST_ROWS_OF_A_CALL)
    for call, roots in zip(study.explained.slowest, study.inside_slowest, strict=True):
        tree = Tree(roots, profile, studies, rows_of_a_call)
        yield folded(
            duration(call.duration_ns),
            tree.table(percentiles=False),
            tree.note(),
            detail=describe_call(call),
        )
