"""HTML for notebooks: a report or an explanation without scripts, or a whole page in an iframe."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from perfzone._base.instants import instant
from perfzone._base.text import approx_duration, duration, list_some, shorten
from perfzone._base.wall_times import wall_time
from perfzone.analysis.explain.model import Bin, Explained, SlowCall
from perfzone.analysis.model import Profile
from perfzone.analysis.page.model import Overview
from perfzone.render import outline
from perfzone.render.columns import HISTOGRAM, SLOWEST
from perfzone.render.explanation_tables import iree_tables
from perfzone.render.html import verdicts, views
from perfzone.render.html.blocks import Block, Cell, label, plain_table, present, row, table, words
from perfzone.render.html.links import Studies
from perfzone.render.html.page import page
from perfzone.render.html.trees import Tree

_MAX_ROWS = 200
_MAX_INDENT_EM = 16
_LONGEST_BAR_EM = 20
_MOST_FACTS_OF_A_CALL = 12
_TAG_WIDTH = 40
_TONE_STYLES = {
    "lead": "font-weight:600",
    "point": "display:list-item;margin-left:1.5em",
    "plain": "",
    "quote": "font-family:monospace;white-space:pre-wrap;margin-left:1.5em",
    "note": "opacity:.75",
    "warning": "border-left:3px solid #d99100;padding-left:.5em",
    "code": "font-family:monospace;white-space:pre;margin:0",
}


def inline_page(overview: Overview) -> str:
    return (
        '<iframe title="perfzone report" sandbox="allow-scripts" style="width:100%;height:680px;'
        f'border:1px solid #8884;border-radius:8px" srcdoc="{escape(page(overview))}"></iframe>'
    )


def inline_report(profile: Profile, flat: bool) -> str:
    blocks = [words("lead", outline.headline(profile))]
    blocks += map(views.route_table, profile.route_tables)
    for title, roots in outline.sections(profile, flat):
        if title:
            blocks.append(words("lead", title))
        tree = Tree(roots, profile, Studies(), _MAX_ROWS)
        blocks += [tree.table(), tree.note()]
    blocks += [views.notes(profile, Studies()), views.warnings(profile.warnings, Studies())]
    return _blocks_html(blocks)


def inline_explanation(explained: Explained, brief: bool, statistics: bool) -> str:
    blocks = [words("lead", explained.zone), *verdicts.explanation(explained, Studies())]
    for group in explained.groups:
        blocks.append(words("lead", f"{explained.by}={group.value}"))
        if group.repeats:
            blocks.append(words("plain", group.repeats))
        else:
            blocks += verdicts.verdict(group, Studies(), explained.gpu)
    if not brief:
        blocks.append(verdicts.parts_table(explained, Studies()))
        histogram = _histogram_table(explained.histogram)
        if histogram:
            blocks.append({**histogram, "bars": True})
        slowest = [(_describe_call(call), duration(call.duration_ns)) for call in explained.slowest]
        blocks.append(plain_table([("the slowest calls", "duration"), *slowest], SLOWEST))
        if statistics:
            blocks.append(words("code", *(line.plain for line in iree_tables(explained))))
    blocks.append(views.warnings(explained.warnings, Studies()))
    return _blocks_html(blocks)


def _histogram_table(bins: tuple[Bin, ...]) -> Block | None:
    rows = (
        row(
            f"{approx_duration(each.from_ns)} to {approx_duration(each.to_ns)}",
            [Cell(f"{each.calls:,}", each.calls)],
        )
        for each in bins
    )
    return table(["duration", "calls"], rows, HISTOGRAM)


def _describe_call(call: SlowCall) -> str:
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


def _blocks_html(blocks: Iterable[Block | None]) -> str:
    html = "".join(map(_block_html, present(*blocks)))
    # The classes keep MathJax from taking a name with dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _block_html(block: Block) -> str:
    """Draws the kinds of block that need no script."""
    if block["kind"] == "table":
        return _table_html(block) + _meanings_html(block)
    if block["kind"] == "command":
        return f"<pre>{escape(block['text'])}</pre>"
    if block["kind"] == "folded":
        return _details_html(block["summary"], "".join(map(_block_html, block["blocks"])))
    return _words_html(block)


def _details_html(summary: str, inside_html: str) -> str:
    return f"<details><summary>{escape(summary)}</summary>{inside_html}</details>"


def _meanings_html(table: Block) -> str:
    pairs = zip(table["headings"], table["meanings"], strict=True)
    meanings = words("note", *(f"{heading}: {meaning}" for heading, meaning in pairs if meaning))
    return _details_html("What the columns mean", _words_html(meanings)) if meanings else ""


def _words_html(block: Block) -> str:
    style = f"margin:.3em 0;{_TONE_STYLES[block['tone']]}"
    return "".join(f'<p style="{style}">{escape(line)}</p>' for line in block["lines"])


def _table_html(block: Block) -> str:
    """If the block has "bars", each row ends in a bar for the value of its first cell."""
    first, *headings = map(escape, block["headings"])
    head = f'<tr><th style="text-align:left">{first}'
    head += "".join(f"<th>{heading}" for heading in headings)

    rows = block["rows"]
    largest = max(map(_first_value, rows)) if block.get("bars") else 0
    body = []
    for each in rows:
        body.append(_row_html(each))
        if largest and _first_value(each):
            width = f"max({_LONGEST_BAR_EM * _first_value(each) / largest:.2f}em,2px)"
            body.append(f'<td><div style="background:#3b7ddd;height:.9em;width:{width}"></div>')
    return f'<table style="margin-left:0"><thead>{head}<tbody>{"".join(body)}</table>'


def _first_value(row: Block) -> float:
    return Cell(*row["cells"][0]).value or 0


def _row_html(row: Block) -> str:
    style = f"text-align:left;padding-left:{0.5 + min(row['level'], _MAX_INDENT_EM)}em"
    html = f'<tr><td style="{style}">{escape(row["name"])}'
    for fields in row["cells"]:
        cell = Cell(*fields)
        html += f'<td title="{escape(cell.reason)}">' if cell.reason else "<td>"
        html += escape(cell.text)
    return html
