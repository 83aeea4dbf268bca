"""Puts the views, the scripts and the styles in one file, which asks for nothing else."""

import base64
import hashlib
import html
import json
import os
import shlex
import string
from pathlib import Path

from perfzone._base.text import counted
from perfzone.analysis.naming import spelling
from perfzone.analysis.overview import Overview
from perfzone.render.html import views
from perfzone.render.html.blocks import Block, card, label, present, words
from perfzone.render.html.zones import zone_view
from perfzone.render.outline import headline

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("dom.js", "tables.js", "flame.js", "charts.js", "blocks.js", "main.js")
_MOST_CELLS = 15_000  # in the trees of one kind, which bounds the page's size


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def page(overview: Overview, *, flat: bool = False) -> str:
    data = json.dumps(_contents(overview, flat), separators=(",", ":"), allow_nan=False)
    library = f"/* uPlot\n{_asset('uplot/LICENSE')}*/\n{_asset('uplot/uPlot.iife.min.js')}"
    script = "\n".join(['"use strict";', library, *map(_asset, _SCRIPTS)])
    return string.Template(_asset("page.html")).substitute(
        title=html.escape(label(overview.name)).encode("ascii", "xmlcharrefreplace").decode(),
        style=_asset("uplot/uPlot.min.css") + _asset("page.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _contents(overview: Overview, flat: bool) -> Block:
    profile, studied = overview.profile, overview.studies
    studies = {(study.node.name, study.node.gpu): at for at, study in enumerate(studied)}
    most_rows = _MOST_CELLS // (8 + len(profile.events) + len(profile.ratios))
    unstudied = sum(node.calls > 0 for node in profile.flat) - len(studied)
    rest = f"{counted(unstudied, 'zone')} with less time have no view; `perfzone explain` has them."
    tabs = {
        "Overview": present(
            views.warnings(profile.warnings),
            views.headlines(overview),
            views.verdicts(studied),
            *views.trees(profile, studies, most_rows, gpu=False, flat=flat),
            card("Notes", views.notes(profile), words("note", *[rest] * (unstudied > 0))),
        ),
        "Zone": [{"kind": "zone"}] * bool(studied),
        "Frames": views.frames_view(overview.frames) if overview.frames else [],
        "GPU": present(*views.trees(profile, studies, most_rows // 2, gpu=True, flat=flat)),
        "Ranks": views.ranks_view(overview.ranks, studies, most_rows) if overview.ranks else [],
    }
    first, *arguments = profile.processes[0].command if profile.processes else [""]
    return {
        "name": label(overview.name),
        "headline": headline(profile),
        "command": label(shlex.join([os.path.basename(first), *arguments])) if first else "",
        "tabs": [{"name": name, "blocks": blocks} for name, blocks in tabs.items() if blocks],
        "zones": [
            {
                "name": label(spelling(study.node, profile.flat)),
                "blocks": zone_view(study, profile, studies, 2 * most_rows // len(studied)),
            }
            for study in studied
        ],
    }
