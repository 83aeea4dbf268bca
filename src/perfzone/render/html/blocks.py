"""The pieces that a page is made of, as the JSON that assets/blocks.js reads."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from perfzone._base.text import printable, shorten

Block = dict[str, Any]
Tone = Literal["lead", "point", "next", "note", "warning", "code"]

_NAME_WIDTH, _SENTENCE_WIDTH = 160, 2000


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by
    reason: str | None = None  # why it is estimated or missing


def label(name: str) -> str:
    short = shorten(printable(name), _NAME_WIDTH)
    return short if short == printable(name) else f"{short} ({len(name):,} characters)"


def words(tone: Tone, *sentences: str) -> Block | None:
    lines = [shorten(printable(sentence), _SENTENCE_WIDTH) for sentence in sentences]
    return {"kind": "words", "tone": tone, "lines": lines} if lines else None


def present(*blocks: Block | None) -> list[Block]:
    return [block for block in blocks if block]


def card(title: str, *blocks: Block | None, half: bool = False) -> Block | None:
    inside = present(*blocks)
    return (
        {"kind": "card", "title": label(title), "half": half, "blocks": inside} if inside else None
    )


def folded(summary: str, *blocks: Block | None, detail: str = "") -> Block:
    return {"kind": "folded", "summary": summary, "detail": detail, "blocks": present(*blocks)}


def row(name: str, cells: Iterable[Cell | str], level: int = 0, study: int | None = None) -> Block:
    listed = [Cell(cell) if isinstance(cell, str) else cell for cell in cells]
    trimmed = [cell if cell.reason else cell[: 1 if cell.value is None else 2] for cell in listed]
    return {"name": label(name), "level": level, "study": study, "cells": trimmed}


def table(headings: Sequence[str], rows: Iterable[Block]) -> Block | None:
    listed = list(rows)
    return (
        {"kind": "table", "headings": [*map(label, headings)], "rows": listed} if listed else None
    )


def plain_table(rows: Sequence[Sequence[str]]) -> Block | None:
    """The first row has the headings, and the first column the names."""
    return table(rows[0], (row(name, cells) for name, *cells in rows[1:])) if rows else None


def axis(name: str, values: Sequence[float | None], is_time: bool, **more: object) -> Block:
    return {"name": label(name), "values": values, "time": is_time, **more}


def chart(shape: Literal["dots", "lines", "bars"], x: Block, *ys: Block, **more: object) -> Block:
    return {"kind": "chart", "shape": shape, "x": x, "ys": ys, **more}
