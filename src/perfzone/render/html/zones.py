"""The HTML page's view of one zone: its verdict, its distribution, and its slowest calls."""

from collections.abc import Iterator

from perfzone._base.instants import instant
from perfzone._base.text import (
    approx_duration,
    duration,
    list_some,
    shorten,
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.explain.model import Bin, SlowCall
from perfzone.analysis.model import Profile
from perfzone.analysis.page.model import Overview, Study
from perfzone.render import columns
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, folded, label
from perfzone.render.html.charts import chart_cards
from perfzone.render.html.lines import contrast_cards
from perfzone.render.html.links import Studies
from perfzone.render.html.trees import Tree
from perfzone.render.html.verdicts import parts_table, verdict_card

# The tree under each of the slowest calls is allowed a number of rows between these.
_FEWEST_ROWS_OF_A_CALL = 4
_MOST_ROWS_OF_A_CALL = 30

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


def zone_view(study: Study, overview: Overview, studies: Studies, most_rows: int) -> list[Block]:
    """The zone's cards. The trees of its slowest calls share `most_rows` between them."""
    node, explained, profile = study.node, study.explained, overview.profile
    return blocks.present(
        verdict_card(study, overview, studies),
        *contrast_cards(study),
        *chart_cards(studies.number_of(node), overview),
        card("The slow calls, against typical ones", parts_table(explained, studies)),
        card("The slowest calls", *_slowest(study, profile, studies, most_rows)),
    )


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
