"""The HTML page's view of one zone: its verdict, its distribution, and its slowest calls."""

from perfzone._base.instants import instant
from perfzone._base.text import (
    approx_duration,
    list_some,
    shorten,
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.explain.model import Bin, SlowCall
from perfzone.analysis.page.model import Overview, Study
from perfzone.render import columns
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, label
from perfzone.render.html.calls import slowest_calls_card
from perfzone.render.html.charts import chart_cards
from perfzone.render.html.lines import contrast_cards
from perfzone.render.html.links import Studies
from perfzone.render.html.verdicts import parts_table, verdict_card

_MOST_FACTS_OF_A_CALL = 12
_TAG_WIDTH = 40


def histogram_table(bins: tuple[Bin, ...]) -> Block | None:
    rows = (
        blocks.row(
            f"{approx_duration(each.from_ns)} to {approx_duration(each.to_ns)}",
            [blocks.Cell(f"{each.calls:,}", each.calls)],
        )
        for each in bins
    )
    return blocks.table(["duration", "calls"], rows, columns.HISTOGRAM)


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


def zone_view(study: Study, overview: Overview, studies: Studies) -> list[Block]:
    node, explained = study.node, study.explained
    return blocks.present(
        verdict_card(study, overview, studies),
        *contrast_cards(study),
        *chart_cards(studies.number_of(node), overview),
        card("The slow calls, against typical ones", parts_table(explained, studies)),
        slowest_calls_card(study, overview),
    )
