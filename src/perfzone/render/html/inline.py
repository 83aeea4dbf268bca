"""For notebooks: reports and explanations as plain HTML, and a whole page in a frame."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from perfzone._base.text import duration
from perfzone.analysis.explain.model import Explained
from perfzone.analysis.model import Profile
from perfzone.analysis.overview import Overview
from perfzone.render import outline
from perfzone.render.explanation import part_rows
from perfzone.render.html import views, zones
from perfzone.render.html.blocks import Block, plain_table, present, words
from perfzone.render.html.page import page
from perfzone.render.html.trees import Tree

_MOST_ROWS, _BAR_EM = 200, 20
_TONES = {
    "lead": "font-weight:600",
    "point": "display:list-item;margin-left:1.5em",
    "next": "font-style:italic",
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
    for title, roots in outline.sections(profile, flat):
        tree = Tree(roots, profile, {}, _MOST_ROWS)
        blocks += (words("lead", title) if title else None, tree.table(), tree.note())
    return _html([*blocks, views.notes(profile), views.warnings(profile.warnings)])


def inline_explanation(explained: Explained, brief: bool) -> str:
    blocks = [words("lead", explained.zone), *zones.findings(explained)]
    for group in explained.groups:
        blocks += (words("lead", f"{explained.by}={group.value}"), *zones.verdict(group))
    if not brief:
        bins, calls = zones.histogram_table(explained.histogram), explained.slowest
        slowest = [(zones.describe_call(call), duration(call.duration_ns)) for call in calls]
        blocks += (plain_table(part_rows(explained)), bins and {**bins, "bars": True})
        blocks.append(plain_table([("the slowest calls", "duration"), *slowest]))
    return _html([*blocks, views.warnings(explained.warnings)])


def _html(blocks: Iterable[Block | None]) -> str:
    """The classes keep MathJax from reading a name that has dollar signs."""
    parts = (_table(each) if "rows" in each else _words(each) for each in present(*blocks))
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _words(block: Block) -> str:
    style = f"margin:.3em 0;{_TONES[block['tone']]}"
    return "".join(f'<p style="{style}">{escape(line)}</p>' for line in block["lines"])


def _table(block: Block) -> str:
    first, *headings = map(escape, block["headings"])
    lines = [f'<tr><th style="text-align:left">{first}' + "".join(f"<th>{h}" for h in headings)]
    most = max(row["cells"][0][1] for row in block["rows"]) if block.get("bars") else 0
    for row in block["rows"]:
        indent = f"text-align:left;padding-left:{0.5 + min(row['level'], 16)}em"
        line = f'<tr><td style="{indent}">{escape(row["name"])}'
        for text, *more in row["cells"]:
            line += f'<td title="{escape(more[1])}">' if more[1:] else "<td>"
            line += escape(text)
        if most and (calls := row["cells"][0][1]):
            width = f"max({_BAR_EM * calls / most:.2f}em,2px)"
            line += f'<td><div style="background:#3b7ddd;height:.9em;width:{width}"></div>'
        lines.append(line)
    return f'<table style="margin-left:0"><thead>{lines[0]}<tbody>{"".join(lines[1:])}</table>'
