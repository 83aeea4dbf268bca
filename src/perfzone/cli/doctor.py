"""`perfzone doctor`: prints what support/diagnostics.py finds out about this machine."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Literal

from rich.text import Text

from perfzone.cli.support.diagnostics import Finding, examine
from perfzone.cli.support.terminal import FAILED, UsageError, show
from perfzone.render.json.document import Json, document
from perfzone.render.text import paragraph

_COLOURS = {"ok": "green", "limited": "yellow", "wrong": "red"}
_STATE_WIDTH = 9
_TEXT_COLUMN = 25


def doctor(*, format: Literal["text", "json"] = "text") -> int:
    """Say what this machine can count, test it, and give the fix for each limit. Changes nothing.

    Parameters
    ----------
    format
        json is for scripts.

    Examples
    --------
    See why an event cannot be counted, or why there are no stack samples:
        perfzone doctor
    """
    _clear_recording_options()
    try:
        findings = list(examine())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot examine this machine: {error}") from None
    if format == "json":
        print(json.dumps(document({"findings": [_as_dict(each) for each in findings]}), indent=2))
    else:
        show(list(_lines(findings)), sys.stdout)
    return FAILED if any(finding.state == "wrong" for finding in findings) else 0


def _clear_recording_options() -> None:
    """Remove the variables that are meant for the user's recordings, and not for these tests."""
    for name in list(os.environ):
        if "PERFZONE_" in name and name != "PERFZONE_READ":
            del os.environ[name]


def _lines(findings: list[Finding]) -> Iterator[Text]:
    for finding in findings:
        state = (f"{finding.state:{_STATE_WIDTH}}", _COLOURS[finding.state])
        heading = Text.assemble(state, finding.topic)
        first, *rest = paragraph(finding.text, indent=_TEXT_COLUMN)
        # The heading takes the place of the first line's indent.
        yield Text.assemble(heading, first[heading.cell_len :])
        yield from rest


def _as_dict(finding: Finding) -> Json:
    return {"topic": finding.topic, "state": finding.state, "text": finding.text}
