"""Builds the pieces that a page is made of, as the JSON that assets/blocks.js draws.

A block's "kind" says how it is drawn. Most builders return None if there is nothing to show, and
the containers leave out any None, so callers need not check for empty content.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from perfzone._base.text import printable, shorten
from perfzone.render.columns import Meanings

Block = dict[str, Any]
# The style of some text. A "lead" is a headline, a "point" has a bullet, and a "quote" is a line of
# source under the sentence that names it.
Tone = Literal["lead", "point", "plain", "quote", "note", "warning", "code"]

_NAME_WIDTH = 160
_SENTENCE_WIDTH = 2000


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by
    reason: str | None = None  # why it is estimated or missing


class Link(NamedTuple):
    """The characters of some text that name a zone, and the number of that zone's view."""

    start: int
    end: int
    study: int


def label(name: str) -> str:
    """A name made printable. If it has to be shortened, its full length is added."""
    whole = printable(name)
    short = shorten(whole, _NAME_WIDTH)
    return whole if short == whole else f"{short} ({len(name):,} characters)"


def words(tone: Tone, *sentences: str) -> Block | None:
    """A block of text, with a line for each sentence."""
    if not sentences:
        return None
    lines = [shorten(printable(sentence), _SENTENCE_WIDTH) for sentence in sentences]
    return {"kind": "words", "tone": tone, "lines": lines}


def command(text: str) -> Block:
    """A command to paste into a shell."""
    return {"kind": "command", "text": printable(text)}


def links(*texts_and_addresses: tuple[str, dict[str, str]]) -> Block:
    """A line of links to other views. An address has keys such as `tab` or `frame`."""
    return {"kind": "links", "links": texts_and_addresses}


def present(*blocks: Block | None) -> list[Block]:
    """The blocks that are not None."""
    return [block for block in blocks if block]


def card(title: str, *blocks: Block | None, half: bool = False) -> Block | None:
    """A titled box around some blocks. With `half`, it takes half of the page's width."""
    inside = present(*blocks)
    if not inside:
        return None
    return {"kind": "card", "title": label(title), "half": half, "blocks": inside}


def folded(summary: str, *blocks: Block | None) -> Block:
    """A collapsed section, which shows only its summary until it is opened."""
    return {"kind": "folded", "summary": summary, "blocks": present(*blocks)}


def menu(key: str, options: Iterable[tuple[str, list[Block]]], title: str = "Show") -> Block | None:
    """A menu of names, and the blocks that each shows. The address keeps the choice under `key`."""
    listed = [{"name": label(name), "blocks": inside} for name, inside in options]
    return {"kind": "choice", "key": key, "label": title, "options": listed} if listed else None


def row(name: str, cells: Iterable[Cell | str], level: int = 0, study: int | None = None) -> Block:
    """A table's row, indented by `level`. `study` is the index of the zone view it links to."""
    return {"name": label(name), "level": level, "study": study, "cells": [*map(_compact, cells)]}


def _compact(cell: Cell | str) -> tuple[object, ...]:
    """A cell without its trailing empty fields, which keeps the page small."""
    if isinstance(cell, str):
        return (cell,)
    if cell.reason:
        return cell
    if cell.value is not None:
        return cell.text, cell.value
    return (cell.text,)


def table(
    headings: Sequence[str], rows: Iterable[Block], meanings: Meanings | None = None
) -> Block | None:
    """The first heading is that of the rows' names. `meanings` defines the others."""
    listed = list(rows)
    if not listed:
        return None
    return {"kind": "table", **defined_headings(headings, meanings or {}), "rows": listed}


def defined_headings(headings: Sequence[str], meanings: Meanings) -> Block:
    """The fields of a block that name and define its columns."""
    definitions = [printable(meanings[each]) if each in meanings else None for each in headings]
    return {"headings": [*map(label, headings)], "meanings": definitions}


def plain_table(rows: Sequence[Sequence[str]], meanings: Meanings | None = None) -> Block | None:
    """A table of strings. The first row has the headings, and the first column the names."""
    if not rows:
        return None
    headings, *body = rows
    return table(headings, (row(name, cells) for name, *cells in body), meanings)
