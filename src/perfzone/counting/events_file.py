"""Reads rows of label,event as a spreadsheet saves them."""

import codecs
import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path

from perfzone.counting.events import labelled, resolve

_LABEL_HEADINGS = {"label", "labels", "key", "name"}
_EVENT_HEADINGS = {"event", "events", "value", "counter"}
_MOST_BYTES = 1 << 20

_Row = tuple[int, list[str]]  # its line, and its cells


def read_events_file(path: str | os.PathLike[str]) -> str:
    """The file's events as one list. Raises ValueError, which names the line at fault."""
    try:
        text = _read_text(Path(path))
        rows = max((list(_rows(text, delimiter)) for delimiter in "\t;,"), key=_rows_of_two)
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(f"cannot read the events file {path}: {cause}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None

    items = []
    for line, label, event in _pairs(rows):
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
        data = file.read(_MOST_BYTES)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig")


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in _with_whole_terms(row)]
        if any(cells) and not cells[0].startswith(("#", "sep=")):
            yield reader.line_num, cells


def _with_whole_terms(row: list[str]) -> Iterator[str]:
    """Somebody who types cpu/event=0xc0,umask=1/ is unlikely to quote it."""
    cells = iter(row)
    for cell in cells:
        while cell.count("/") == 1 and "=" in cell.partition("/")[2] and (more := next(cells, "")):
            cell += f",{more}"
        yield cell


def _rows_of_two(rows: list[_Row]) -> int:
    return sum(len(cells) > 1 for _, cells in rows)


def _pairs(rows: list[_Row]) -> Iterator[tuple[int, str, str]]:
    """Headings say which column is which, and that what is above them is a title."""
    label_at: int | None
    first = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    label_at, event_at = first, first + 1
    for number, (_, cells) in enumerate(rows):
        headings = [cell.lower() for cell in cells]
        events = [at for at, heading in enumerate(headings) if heading in _EVENT_HEADINGS]
        labels = [at for at, heading in enumerate(headings) if heading in _LABEL_HEADINGS]
        if events and (labels or not _rows_of_two(rows)):
            label_at, event_at, rows = next(iter(labels), None), events[0], rows[number + 1 :]
            break
    for line, cells in rows:
        label, event = (
            "" if at is None else "".join(cells[at : at + 1]) for at in (label_at, event_at)
        )
        yield (line, "", label) if len(cells) == 1 and label else (line, label, event)
