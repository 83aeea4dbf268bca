"""The HTML page's view of one zone: its verdict, its distribution, and its slowest calls."""

from perfzone.analysis.page.model import Overview, Study
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card
from perfzone.render.html.calls import slowest_calls_card
from perfzone.render.html.charts import chart_cards
from perfzone.render.html.lines import contrast_cards
from perfzone.render.html.links import Studies
from perfzone.render.html.verdicts import parts_table, verdict_card


def zone_view(study: Study, overview: Overview, studies: Studies) -> list[Block]:
    node, explained = study.node, study.explained
    return blocks.present(
        verdict_card(study, overview, studies),
        *chart_cards(studies.number_of(node), overview),
        slowest_calls_card(study, overview),
        card("The slow calls, against typical ones", parts_table(explained, studies)),
        *contrast_cards(study),
    )
