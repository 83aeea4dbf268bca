"""perfzone doctor"""

import json
import os
import sys
from typing import Literal

from rich.text import Text

from perfzone.cli.support.diagnostics import Finding, examine
from perfzone.cli.support.terminal import FAILED, UsageError, show
from perfzone.render.json.document import Json, document
from perfzone.render.text import paragraph

_COLOURS = {"ok": "green", "limited": "yellow", "wrong": "red"}
_INDENT = 25


def doctor(*, format: Literal["text", "json"] = "text") -> int:
    """Say what this machine can count, test it, and give the fix for each limit. Changes nothing.

    Parameters
    ----------
    format
        text or json.
    """
    for variable in [
        name for name in os.environ if "PERFZONE_" in name and name != "PERFZONE_READ"
    ]:
        del os.environ[variable]  # they are meant for the user's recordings, not for these tests
    try:
        findings = list(examine())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot make a test recording: {error}") from None
    if format == "json":
        print(json.dumps(document({"findings": [_as_dict(each) for each in findings]}), indent=2))
    else:
        lines = []
        for finding in findings:
            first, *rest = paragraph(finding.text, indent=_INDENT)
            heading = Text.assemble((f"{finding.state:9}", _COLOURS[finding.state]), finding.topic)
            lines += [Text.assemble(heading, first[heading.cell_len :]), *rest]
        show(lines, sys.stdout)
    return FAILED * any(finding.state == "wrong" for finding in findings)


def _as_dict(finding: Finding) -> Json:
    return {"topic": finding.topic, "state": finding.state, "text": finding.text}
