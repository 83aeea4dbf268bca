"""Assembles the HTML page: its data, scripts and styles in one file, which loads nothing else.

To add a view, write a function that returns its blocks, and give it a name in `_tabs`.
"""

import base64
import hashlib
import html
import json
import os
import shlex
import string
from collections.abc import Sequence
from pathlib import Path

from perfzone._base.text import counted
from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.explain.repeats import Told
from perfzone.analysis.page.model import Overview
from perfzone.render.html.blocks import Block, label
from perfzone.render.html.calls import calls_data
from perfzone.render.html.charts import dots_data
from perfzone.render.html.frames import frames_data, frames_view
from perfzone.render.html.links import Studies
from perfzone.render.html.machine import machine_data
from perfzone.render.html.overview import gpu_view, overview_view
from perfzone.render.html.ranks import ranks_view
from perfzone.render.html.verdicts import findings_of, summary_of_unstudied
from perfzone.render.html.zones import zone_view
from perfzone.render.outline import headline

_ASSETS = Path(__file__).with_name("assets")
# Every script and style sheet in that directory is in the page. The others may use these at once.
_FIRST_ASSETS = ("dom.js", "state.js", "blocks.js", "links.js", "page.css")
_LAST_ASSET = "main.js"

# The page's size is bounded by limiting the cells in all the tables of one kind.
_MAX_CELLS = 15_000
_TIME_COLUMNS = 8  # in a table of zones, before its events and ratios


def page(overview: Overview, *, flat: bool = False) -> str:
    """The whole HTML file. With `flat`, its tables start as lists of zones rather than trees."""
    data = json.dumps(_contents(overview, flat), separators=(",", ":"), allow_nan=False)
    library = f"/* uPlot\n{_asset('uplot/LICENSE')}*/\n{_asset('uplot/uPlot.iife.min.js')}"
    script = "\n".join(['"use strict";', library, *_assets("*.js")])
    # The page's content security policy allows only the script that has this hash.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return string.Template(_asset("page.html")).substitute(
        title=html.escape(label(overview.name)).encode("ascii", "xmlcharrefreplace").decode(),
        style="\n".join([_asset("uplot/uPlot.min.css"), *_assets("*.css")]),
        data=data.replace("<", "\\u003c"),  # No name can then close the script element.
        script=script,
        digest=script_hash,
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _assets(pattern: str) -> list[str]:
    """The text of the page's own scripts or style sheets, in the order that they need."""
    names = sorted(path.name for path in _ASSETS.glob(pattern))
    first = [name for name in _FIRST_ASSETS if name in names]
    rest = sorted((name for name in names if name not in first), key=_LAST_ASSET.__eq__)
    return [_asset(name) for name in first + rest]


def _contents(overview: Overview, flat: bool) -> Block:
    """The page's data, as assets/main.js reads it."""
    profile = overview.profile
    studies = Studies(overview)
    findings = findings_of(overview)
    max_rows = _MAX_CELLS // (_TIME_COLUMNS + len(profile.events) + len(profile.ratios))
    tabs = _tabs(overview, findings, studies, max_rows, flat)
    first = findings[0].explained if findings else None
    contents = {
        "name": label(overview.name),
        "headline": _headline(overview),
        "command": _command(overview),
        "tabs": [{"name": name, "blocks": blocks} for name, blocks in tabs.items() if blocks],
        "zones": _zone_views(overview, studies),
        "calls": calls_data(overview, studies),
        "frames": frames_data(overview, studies),
        "origin_ms": overview.origin_ns / MILLISECOND_NS,
        "machine": machine_data(overview.machine),
        "first_zone": studies.get((first.zone, first.gpu)) if first else 0,
    }
    # This comes last, when all the rest has asked for the zones that it links to.
    return contents | {"other_zones": _unstudied_zones(overview, studies)}


def _tabs(
    overview: Overview, findings: Sequence[Told], studies: Studies, max_rows: int, flat: bool
) -> dict[str, list[Block]]:
    """The blocks of each tab, in the page's order. A tab without blocks is not shown."""
    return {
        "Overview": overview_view(overview, findings, studies, max_rows, flat),
        # The script fills this tab with whichever of the zones' views the reader chooses.
        "Zone": [{"kind": "zone"}] if overview.studies else [],
        "Frames": frames_view(overview.frames, studies) if overview.frames else [],
        "GPU": gpu_view(overview.profile, studies, max_rows // 2, flat),
        "Ranks": ranks_view(overview.ranks, studies, max_rows) if overview.ranks else [],
    }


def _zone_views(overview: Overview, studies: Studies) -> list[Block]:
    """A view for each studied zone."""
    return [
        {
            "name": studies.claim_name(study.node),
            "dots": dots_data(study),
            "blocks": zone_view(study, overview, studies),
        }
        for study in overview.studies
    ]


def _unstudied_zones(overview: Overview, studies: Studies) -> list[Block]:
    """A short view for each other zone that the page links to."""
    return [
        {
            "name": studies.claim_name(node),
            **summary_of_unstudied(node, studies.spelling_of(node), overview),
        }
        for node in studies.nodes[len(overview.studies) :]
    ]


def _headline(overview: Overview) -> str:
    if overview.lines:
        return f"No zones of your own, and {counted(overview.lines.lines.samples, 'stack sample')}"
    return headline(overview.profile)


def _command(overview: Overview) -> str:
    """The first process's command line, without the program's directory."""
    if overview.profile.processes:
        program, *arguments = overview.profile.processes[0].command
    elif overview.lines and overview.lines.command:
        program, *arguments = overview.lines.command
    else:
        return ""
    return label(shlex.join([os.path.basename(program), *arguments])) if program else ""
