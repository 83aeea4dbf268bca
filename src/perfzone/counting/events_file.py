"""Reads an events file: rows of a label and an event, in CSV as a spreadsheet saves it."""

import codecs
import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from perfzone.counting.events import labelled, resolve

_LABEL_HEADINGS = {"label", "labels", "key", "name"}
_EVENT_HEADINGS = {"event", "events", "value", "counter"}
_MAX_BYTES = 1 << 20


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_events_file(path: str | os.PathLike[str]) -> str:
    """The file's events as one list. Raises ValueError, which names the line at fault."""
    try:
        rows = _split_rows(_read_text(Path(path)))
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(f"cannot read the events file {path}: {cause}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None

    items = []
    for line, label, event in _labels_and_events(rows):
        try:
            if not event:
                raise ValueError(f"the label {label!r} has no event")
            items.append(labelled(label, event) if label else event)
            resolve(items[-1])
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from None
    if not items:
        raise ValueError(f"{path} names no events; give it rows such as loads,L1-dcache-loads")
    return ",".join(items)


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig")


def _split_rows(text: str) -> list[_Row]:
    """Split the text by whichever delimiter gives the most rows more than one cell."""
    candidates = [list(_rows(text, delimiter)) for delimiter in "\t;,"]
    return max(candidates, key=_count_multi_cell_rows)


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """The rows, less blank ones, comments, and the `sep=` line that Excel writes."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in _rejoin_terms(row)]
        if any(cells) and not cells[0].startswith(("#", "sep=")):
            yield _Row(reader.line_num, cells)


def _rejoin_terms(row: list[str]) -> Iterator[str]:
    """Join the cells of an event such as cpu/event=0xc0,umask=1/, which few people would quote."""
    cells = iter(row)
    for cell in cells:
        while _has_unclosed_terms(cell):
            following = next(cells, "")
            if not following:
                break
            cell += f",{following}"
        yield cell


def _has_unclosed_terms(cell: str) -> bool:
    _pmu, _slash, terms = cell.partition("/")
    return "=" in terms and "/" not in terms


def _count_multi_cell_rows(rows: list[_Row]) -> int:
    return sum(len(row.cells) > 1 for row in rows)


def _labels_and_events(rows: list[_Row]) -> Iterator[tuple[int, str, str]]:
    """The line, label and event of each row of data. A row of one cell is an event alone."""
    label_column, event_column, data = _find_columns(rows)
    for row in data:
        label = _cell(row, label_column)
        if len(row.cells) == 1 and label:
            yield row.line, "", label
        else:
            yield row.line, label, _cell(row, event_column)


def _find_columns(rows: list[_Row]) -> tuple[int | None, int, list[_Row]]:
    """The column of labels, the column of events, and the rows of data.

    A row of headings says which column is which, and that what is above it is a title. Without
    one, the first column in use has the labels and the next has the events.
    """
    for number, row in enumerate(rows):
        event_column = _column_headed(row, _EVENT_HEADINGS)
        if event_column is None:
            continue
        label_column = _column_headed(row, _LABEL_HEADINGS)
        if label_column is not None or not _count_multi_cell_rows(rows):
            return label_column, event_column, rows[number + 1 :]
    first = min((_first_filled_column(row) for row in rows), default=0)
    return first, first + 1, rows


def _column_headed(row: _Row, headings: set[str]) -> int | None:
    return next((at for at, cell in enumerate(row.cells) if cell.lower() in headings), None)


def _first_filled_column(row: _Row) -> int:
    return next(at for at, cell in enumerate(row.cells) if cell)


def _cell(row: _Row, column: int | None) -> str:
    if column is None or column >= len(row.cells):
        return ""
    return row.cells[column]
