"""The view of one zone: its verdict, its distribution, and its slowest calls."""

from collections.abc import Iterator

from perfzone._base.text import MISSING, about, amount, counted, duration, shorten, some, throughput
from perfzone.analysis.explain.model import Bin, Correlation, Explained, Findings, SlowCall
from perfzone.analysis.model import Profile
from perfzone.analysis.overview import Axis, Study
from perfzone.analysis.rules import CLOCKS
from perfzone.render.explanation import part_rows
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, chart, folded, label, plain_table, words
from perfzone.render.html.trees import Studies, Tree
from perfzone.render.outline import place

_ROWS_OF_A_CALL, _MOST_HEAT_MAPS = 30, 12


def verdict(findings: Findings) -> list[Block]:
    return blocks.present(words("lead", findings.verdict[0]), words("point", *findings.verdict[1:]))


def findings(explained: Explained) -> list[Block]:
    per = explained.per
    return verdict(explained) + blocks.present(
        words("point", f"Over all calls: {throughput(per.ns_per_item, per.tag)}.") if per else None,
        words("next", *explained.suggestions),
        words("note", *explained.notes),
    )


def histogram_table(bins: tuple[Bin, ...]) -> Block | None:
    rows = (
        blocks.row(
            f"{about(each.from_ns)} to {about(each.to_ns)}",
            [blocks.Cell(f"{each.calls:,}", each.calls)],
        )
        for each in bins
    )
    return blocks.table(["duration", "calls"], rows)


def describe_call(call: SlowCall) -> str:
    tags = [f"{shorten(key, 40)}={shorten(str(value), 40)}" for key, value in call.tags.items()]
    return label(some([f"at {duration(call.at_ns)}", *tags, f"on {call.thread}"], 12))


def zone_view(study: Study, profile: Profile, studies: Studies, most_rows: int) -> list[Block]:
    node, explained = study.node, study.explained
    lacking = (
        f"{event} is {counter.status}: {counter.reason}."
        for event, counter in node.counters.items()
        if counter.reason and not node.gpu
    )
    return blocks.present(
        card(
            node.name,
            *findings(explained),
            Tree([node], profile, {}, 1).table(),
            words("note", *lacking, *map(place, node.locations[:3])),
        ),
        card("Durations", *_histogram(study), half=True),
        card("Over time", *_over_time(study), half=True),
        card("Against a counter or tag", _choice(_scatters(study, profile)), half=True),
        card("Given a counter or tag", _choice(_heat_maps(explained, profile)), half=True),
        card("The slow calls, against typical ones", plain_table(part_rows(explained))),
        card("The slowest calls", *_slowest(study, profile, studies, most_rows)),
    )


def _slow_from(study: Study) -> float | None:
    return study.explained.tail.from_ns if study.explained.tail else None


def _histogram(study: Study) -> Iterator[Block]:
    if bins := study.histogram:
        edges = [bins[0].from_ns, *(each.to_ns for each in bins)]
        calls = blocks.axis("calls", [each.calls for each in bins], False)
        durations = blocks.axis("duration", edges, True)
        yield {**chart("bars", durations, calls, slow_from=_slow_from(study)), "kind": "histogram"}
        yield folded("As a table", histogram_table(bins))


def _against(study: Study, x: Block) -> Block:
    durations = blocks.axis("duration", study.points.durations_ns, True)
    return chart("dots", x, durations, slow_from=_slow_from(study))


def _over_time(study: Study) -> Iterator[Block | None]:
    drawn, calls = len(study.points.durations_ns), study.explained.calls
    if drawn:
        yield _against(study, blocks.axis("start", study.points.starts_ns, True))
    if drawn < calls:
        yield words(
            "note",
            f"{drawn:,} of {counted(calls, 'call')} are drawn: the slowest, each series' "
            "extremes, and a sample. So the tail looks denser than it is.",
        )


def _is_time(name: str, profile: Profile) -> bool:
    return profile.event_names.get(name) in CLOCKS


def _telling_first(explained: Explained, name: str) -> tuple[bool, bool]:
    causes = {f"tag.{c.name}" if c.kind == "tag" else c.name for c in explained.causes}
    return name not in causes, not name.startswith("tag.")


def _choice(options: Iterator[tuple[str, list[Block]]]) -> Block | None:
    listed = [{"name": label(name), "blocks": inside} for name, inside in options]
    return {"kind": "choice", "options": listed} if listed else None


def _scatters(study: Study, profile: Profile) -> Iterator[tuple[str, list[Block]]]:
    def view(each: Axis) -> Iterator[Block | None]:
        lacking, counter = each.values.count(None), study.node.counters.get(each.name)
        levels = each.levels and list(map(label, each.levels))
        if lacking < len(each.values):
            x = blocks.axis(each.name, each.values, _is_time(each.name, profile), levels=levels)
            yield {**_against(study, x), "scatter": True, "ys": None}  # as over time
        if lacking:
            why = f": {counter.reason}" if counter and counter.reason else ""
            yield words("note", f"Not drawn: {counted(lacking, 'call')} with no exact value{why}.")

    if study.points.durations_ns:
        for each in sorted(
            study.points.axes, key=lambda a: _telling_first(study.explained, a.name)
        ):
            if not (study.node.gpu and each.name in profile.events):
                yield each.name, blocks.present(*view(each))


def _heat_maps(explained: Explained, profile: Profile) -> Iterator[tuple[str, list[Block]]]:
    means = {series.name: series.bucket_means for series in explained.series}
    pairs = [each for each in explained.correlations if each.a == "duration_ns" and each.table]
    pairs.sort(key=lambda each: (each.pearson is None, *_telling_first(explained, each.b)))
    for each in pairs[:_MOST_HEAT_MAPS]:
        heat_map = {
            "kind": "heat",
            "name": label(each.b),
            "rows": list(map(about, means[each.a])),
            "columns": list(map(about if _is_time(each.b, profile) else amount, means[each.b])),
            "percents": [[round(100 * cell) for cell in cells] for cells in each.table or ()],
        }
        yield each.b, blocks.present(heat_map, words("note", _reading_of(each)))


def _reading_of(pair: Correlation) -> str:
    pearson, rank = (MISSING if r is None else f"{r:.2f}" for r in (pair.pearson, pair.spearman))
    return (
        "Each column is a sixteenth of the calls, and shows how they spread over the sixteenths of "
        "duration. A rising diagonal means that the two go together. "
    ) + (
        "One of them never varies."
        if pair.pearson is None
        else f"The correlation is {pearson}, and by rank {rank}."
    )


def _slowest(study: Study, profile: Profile, studies: Studies, most_rows: int) -> Iterator[Block]:
    most = min(_ROWS_OF_A_CALL, most_rows // (len(study.inside_slowest) + 1))
    for call, roots in zip(study.explained.slowest, study.inside_slowest, strict=True):
        tree = Tree(roots, profile, studies, max(most, 4))
        yield folded(
            duration(call.duration_ns),
            tree.table(percentiles=False),
            tree.note(),
            detail=describe_call(call),
        )
