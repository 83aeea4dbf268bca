"""The charts of one zone's calls, as assets/charts.js and assets/heat.js draw them.

The drawn calls are in the page once, as the zone's `dots`. Each chart names its zone by its place
among the page's zones, and a counter or tag by its place among the zone's series.
"""

from collections.abc import Iterator

from perfzone._base.text import counted
from perfzone.analysis.explain.model import Explained
from perfzone.analysis.model import Profile
from perfzone.analysis.page.model import Axis, Heat, Overview, Study
from perfzone.render import columns
from perfzone.render.html.blocks import Block, card, defined_headings, label, menu, present, words
from perfzone.render.html.machine import has_lanes, with_lanes

_MOST_HEAT_MAPS = 12


def dots_data(study: Study) -> Block:
    points, tail = study.points, study.explained.tail
    return {
        "first_call": points.first_call,
        "starts": points.starts_ns,
        "durations": points.durations_ns,
        "weights": points.weights,
        "ranks": points.ranks if len(set(points.ranks)) > 1 else None,
        "values": [axis.values for axis in points.axes],
        "slow_from": tail.from_ns if tail else None,
    }


def chart_cards(zone: int, overview: Overview) -> list[Block]:
    """The cards of the study at this place."""
    study, profile, machine = overview.studies[zone], overview.profile, overview.machine
    if not study.points.durations_ns:
        return []
    series = _ordered_series(study, profile)
    scatters = [(axis.name, _scatter(zone, at, study, profile)) for at, axis in series]
    heat_of = {heat.name: heat for heat in study.heat_maps}
    heat_maps = [
        (axis.name, _heat_map(zone, at, heat_of[axis.name], study.explained, profile))
        for at, axis in series
        if axis.name in heat_of
    ]
    note = _sample_note(study)
    # Lanes take the whole width, and so they go before the cards that share it.
    return present(
        card("Over time", *with_lanes(machine, zone), note, half=not has_lanes(machine)),
        card("Durations", _histogram(zone, study), half=True),
        card(
            "Duration against a counter or tag",
            menu("against", scatters),
            note if scatters else None,
            half=True,
        ),
        card("Heat map", menu("given", heat_maps[:_MOST_HEAT_MAPS]), half=True),
    )


def _histogram(zone: int, study: Study) -> Block | None:
    bins = study.histogram
    if not bins:
        return None
    return {
        "kind": "histogram",
        "zone": zone,
        "edges": [bins[0].from_ns, *(each.to_ns for each in bins)],
        "counts": [each.calls for each in bins],
        # The script adds the rows, which depend on the zoom.
        "table": {"kind": "table", **defined_headings(["duration", "calls"], columns.HISTOGRAM)},
    }


def _sample_note(study: Study) -> Block | None:
    drawn, calls = len(study.points.durations_ns), study.explained.calls
    if drawn >= calls:
        return None
    return words(
        "note",
        f"{drawn:,} of {counted(calls, 'call')} are drawn: the slowest, and a sample of the rest. "
        "So slow calls look more common than they are.",
    )


def _ordered_series(study: Study, profile: Profile) -> list[tuple[int, Axis]]:
    """Each series with its place. Causes come first, then tags, and last what never varies."""
    causes = {
        f"tag.{cause.name}" if cause.kind == "tag" else cause.name
        for cause in study.explained.causes
    }

    def order(entry: tuple[int, Axis]) -> tuple[bool, bool, bool]:
        _, axis = entry
        is_constant = len(set(axis.values) - {None}) < 2
        return is_constant, axis.name not in causes, not axis.name.startswith("tag.")

    # A GPU zone has no counters.
    hidden = profile.events if study.node.gpu else ()
    series = [(at, axis) for at, axis in enumerate(study.points.axes) if axis.name not in hidden]
    return sorted(series, key=order)


def _scatter(zone: int, series: int, study: Study, profile: Profile) -> list[Block]:
    axis = study.points.axes[series]
    chart: Block = {"zone": zone, "series": series, "name": label(axis.name)}
    if axis.levels is None:
        chart |= {"kind": "scatter", "unit": profile.unit(axis.name).value}
    else:
        chart |= {"kind": "categories", "levels": list(map(label, axis.levels))}
    missing = axis.values.count(None)
    if not missing:
        return [chart]
    counter = study.node.counters.get(axis.name)
    why = f": {counter.reason}" if counter and counter.reason else ""
    note = words("note", f"Not drawn: {counted(missing, 'call')} with no exact value{why}.")
    return present(chart if missing < len(axis.values) else None, note)


def _heat_map(
    zone: int, series: int, heat: Heat, explained: Explained, profile: Profile
) -> list[Block]:
    chart = {
        "kind": "heat",
        "zone": zone,
        "series": series,
        "name": label(heat.name),
        "unit": profile.unit(heat.name).value,
        "rows": heat.rows,
        "columns": heat.columns,
        "counts": heat.counts,
        "is_estimate": explained.sampling is not None,
    }
    return present(chart, words("note", " ".join(_heat_map_caption(heat.name, explained))))


def _heat_map_caption(name: str, explained: Explained) -> Iterator[str]:
    yield "Each column shows how long its calls took, and adds up to 100%."
    yield "If the shading rises to the right, calls with higher values take longer."
    for pair in explained.correlations:
        is_known = pair.pearson is not None and pair.spearman is not None
        if (pair.a, pair.b) == ("duration_ns", name) and is_known:
            yield (
                f"Over the whole run the correlation is {pair.pearson:.2f}, "
                f"and by rank {pair.spearman:.2f}."
            )
    if explained.sampling:
        yield f"The figures are estimated from {counted(explained.sampling.calls, 'call')}."
