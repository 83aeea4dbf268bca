"""The page's charts over the whole of a service's history."""

from collections.abc import Sequence

from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.model import Profile
from perfzone.analysis.timeline import Bin, Series
from perfzone.render import columns
from perfzone.render.html.blocks import Block, card, menu, plain_table
from perfzone.render.html.links import Studies
from perfzone.render.timeline import describe_usual, spell_rows

_DIGITS = 4


def timeline_card(profile: Profile, studies: Studies) -> Block | None:
    timeline = profile.timeline
    if not timeline:
        return None
    series = [Series(timeline.zone, timeline.bins)]
    series += (each for each in timeline.others if each.name != timeline.zone)
    options = [(each.name, [_charts(each.bins)]) for each in series]
    spells = timeline.slow_spells
    usual = describe_usual(timeline, f"The p99 of {timeline.zone}")
    return card(
        "Over time",
        studies.linked("lead", usual, names=[timeline.zone]),
        plain_table(spell_rows(spells), columns.SPELLS) if spells else None,
        menu("series", options),
    )


def _charts(bins: Sequence[Bin]) -> Block:
    """For assets/timelines.js. A step with no calls goes between bins that do not touch."""
    edges_ms = [bins[0].span.from_ns // MILLISECOND_NS]
    steps: list[Bin | None] = []
    for each in bins:
        from_ms, to_ms = (ns // MILLISECOND_NS for ns in each.span)
        if from_ms > edges_ms[-1]:
            edges_ms.append(from_ms)
            steps.append(None)
        edges_ms.append(to_ms)
        steps.append(each)

    def rounded(figure: float | None) -> float | None:
        return None if figure is None else float(f"{figure:.{_DIGITS}g}")

    def error_rate(each: Bin) -> float | None:
        return each.per_second and each.per_second * each.errors / each.calls

    return {
        "kind": "timeline",
        "edges": edges_ms,
        "p50": [each and each.p50_ns for each in steps],
        "p99": [each and each.p99_ns for each in steps],
        "max": [each and each.max_ns for each in steps],
        "calls": [each and rounded(each.per_second) for each in steps],
        "errors": [each and rounded(error_rate(each)) for each in steps],
    }
