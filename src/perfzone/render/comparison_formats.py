"""Lays out a comparison as text, or as Markdown for a pull request, and words its numbers.

The two formats share their wording. Each passes in functions that make the user's text safe.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from perfzone._base.text import MISSING, printable, shorten
from perfzone.analysis.compare.model import Change, Outcome
from perfzone.analysis.compare.runs import CALLS, TIMES
from perfzone.analysis.compare.samples import MOST_SPREAD
from perfzone.render.columns import COMPARISON, Meanings, legend
from perfzone.render.table import WIDTH, Legend
from perfzone.render.text import paragraph

MARKS = {"pass": "ok", "fail": "FAILED", "unknown": "UNKNOWN", None: ""}
MOST_ROWS = 40
_COLOURS = {"pass": "bold green", "fail": "bold red", "unknown": "bold yellow", None: "bold"}
_MOST_FINDINGS = 8

Quote = Callable[[str], str]
Row = tuple[str, ...]


class Finding(NamedTuple):
    sentence: str
    details: Sequence[str] = ()


class Worded(NamedTuple):
    outcome: Outcome | None
    verdict: str
    findings: Sequence[Finding]
    tables: Sequence[Sequence[Row]]  # The first row of each has the headings.
    notes: Sequence[str]  # These and the warnings are not escaped yet.
    warnings: Sequence[str]

    @property
    def meanings(self) -> Meanings:
        """Those of its tables' columns. An interval's heading may begin with its confidence."""
        headings = (heading for table in self.tables for heading in table[0][1:])
        return {
            heading: COMPARISON["interval" if heading.endswith("interval") else heading]
            for heading in headings
        }

    def first_findings(self) -> Iterator[Finding]:
        yield from self.findings[:_MOST_FINDINGS]
        if len(self.findings) > _MOST_FINDINGS:
            yield Finding(f"and {len(self.findings) - _MOST_FINDINGS:,} more")


# It is given a function that quotes a name, and one that escapes other text.
Wording = Callable[[Quote, Quote], Worded]


def as_text(wording: Wording) -> Iterator[Text]:
    worded = wording(_plain_name, printable)
    yield from paragraph(worded.verdict, _COLOURS[worded.outcome])
    for sentence, details in worded.first_findings():
        yield from _list_item(sentence, 0)
        for detail in details:
            yield from _list_item(detail, 2)
    defined = Legend()
    for table in worded.tables:
        labels, *columns = zip(*table, strict=True)
        yield Text()
        yield from defined.table(labels, columns, worded.meanings)
    yield Text()
    for note in worded.notes:
        yield from paragraph(note, "dim")
    for warning in worded.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def _list_item(sentence: str, indent: int) -> Iterator[Text]:
    first, *rest = paragraph(sentence, indent=indent + 2)
    yield Text(f"{' ' * indent}- {first.plain[indent + 2 :]}")
    yield from rest


def as_markdown(wording: Wording) -> Iterator[str]:
    worded = wording(_markdown_name, _escape_markdown)
    yield f"**{worded.verdict}**"
    yield ""
    for sentence, details in worded.first_findings():
        yield f"- {sentence}"
        yield from (f"  - {detail}" for detail in details)
    for headings, *rows in worded.tables:
        alignments = [":--"] + ["--:"] * (len(headings) - 1)
        yield ""
        for row in (headings, alignments, *rows):
            yield f"| {' | '.join(row)} |"
    if worded.tables:
        yield ""
        yield f"<sub>{legend(worded.meanings, worded.meanings)}</sub>"
    yield ""
    yield _escape_markdown(" ".join(worded.notes))
    for warning in worded.warnings:
        yield ""
        yield f"> **Warning:** {_escape_markdown(warning)}"


# ---- Quoting ----


def _plain_name(name: str) -> str:
    return shorten(printable(name), WIDTH // 2)


def _markdown_name(name: str) -> str:
    """A name as code. Backticks cannot hold a backtick, or in a table a bar or a backslash."""
    text = shorten(printable(name), WIDTH)
    return f"<code>{_escape_markdown(text)}</code>" if re.search(r"[`|\\]", text) else f"`{text}`"


def _escape_markdown(text: str) -> str:
    """Writes every character that means something to Markdown or to GitHub as an entity."""
    return re.sub(r"[\\`*_\[\]<>|~&$@#]", lambda found: f"&#{ord(found[0])};", printable(text))


def metric_name(metric: str, quote: Quote) -> str:
    """Only an event's name comes from the user."""
    return metric if metric in (*TIMES, CALLS) else quote(metric)


def describe_repeating(metric: str, repeats: bool, is_single: bool) -> str:
    """A note on a count that may repeat. `is_single` says that there is one run a side."""
    if not repeats:
        return (
            f"The count of {metric} does not repeat to within {MOST_SPREAD:.0%}, so it is judged "
            "by statistics, as time is. Threads, clocks and random input can do that."
        )
    if is_single:
        return (
            f"The count of {metric} is taken to repeat, which two runs a side would check. Random "
            "input can change it, and so can a first run that compiles .pyc files."
        )
    return f"The count of {metric} repeats to within {MOST_SPREAD:.0%}, so a few runs are enough."


# ---- Numbers ----


def size(change: Change) -> str:
    return "from 0" if change.base == 0 and change.head else change_as_percent(change.change)


def interval(change: Change) -> str:
    if change.low is None and change.high is None:
        return MISSING
    return f"{change_as_percent(change.low)} to {change_as_percent(change.high)}"


def change_as_percent(share: float | None, *, signed: bool = True) -> str:
    """The smaller the share, the more decimals it gets. Zero has neither decimals nor a sign."""
    if share is None:
        return MISSING
    if not share:
        return f"{share:.0%}"
    if abs(share) >= 1:
        decimals = 0
    elif abs(share) >= 0.01:
        decimals = 1
    else:
        decimals = 2
    sign = "+" if signed else ""
    return f"{share:{sign}.{decimals}%}"
