"""Formats numbers and names for people to read."""

MISSING = "-"  # stands for a figure that was not measured

# From this value on, three significant digits round to 1000, and so the next unit is used.
_NEXT_UNIT_AT = 999.5
_MAX_RANKS_LISTED = 8


def duration(ns: int | None) -> str:
    """A time to three significant digits, as in "1.25ms": at most six characters up to a year."""
    if ns is None:
        return MISSING
    if ns < 1000:
        return f"{ns}ns"
    for unit, unit_ns in (("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9)):
        if ns / unit_ns < _NEXT_UNIT_AT:
            return _three_digits(ns / unit_ns) + unit
    return _three_digits(ns / 3600e9) + "h"


def approx_duration(ns: float | None) -> str:
    """As `duration`, for a time that may be fractional or negative: a mean or a difference."""
    if ns is None:
        return MISSING
    if 0 < abs(ns) < 1e-4:
        return "<0.0001ns"
    if ns < 0:
        return f"-{approx_duration(-ns)}"
    if 0 < ns < 9.95:
        return f"{ns:.2g}ns"
    return duration(round(ns))


def amount(number: float | None) -> str:
    """As `quantity`, for a number that need not be whole."""
    if number is None:
        return MISSING
    if number < 100:
        return f"{number:.3g}"
    return quantity(round(number))


def ordinal(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number:,}th"
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def quantity(number: int | None) -> str:
    """A count: in full if it is short, as in "12,345", and otherwise as in "1.23M"."""
    if number is None:
        return MISSING
    if number < 100_000:
        return f"{number:,}"
    for prefix, size in (("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)):
        if number / size < _NEXT_UNIT_AT:
            return _three_digits(number / size) + prefix
    return f"{number:.1e}"


def byte_size(size: float | None) -> str:
    """A number of bytes, as in "512B" or "45.8MiB". It may be fractional or negative.

    The units are binary, as they are in a rule, where "MB" means the same as "MiB".
    """
    if size is None:
        return MISSING
    if size < 0:
        return f"-{byte_size(-size)}"
    if size < _NEXT_UNIT_AT:
        return f"{amount(size)}B"
    for power, unit in enumerate(("KiB", "MiB", "GiB", "TiB", "PiB"), start=1):
        if size / 1024**power < _NEXT_UNIT_AT:
            return _three_digits(size / 1024**power) + unit
    return _three_digits(size / 1024**6) + "EiB"


def _three_digits(number: float) -> str:
    """The thresholds are where rounding would produce a fourth digit."""
    if number < 9.995:
        return f"{number:.2f}"
    if number < 99.95:
        return f"{number:.1f}"
    return f"{number:.0f}"


def percent(share: float | None) -> str:
    """A fraction as a percentage. One that is tiny but not zero is never shown as zero."""
    if share is None:
        return MISSING
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.0%}" if share >= 0.9995 else f"{share:.1%}"


def rate(name: str, value: float | None) -> str:
    """A miss rate as a percentage, and any other ratio as it is."""
    if value is None:
        return MISSING
    return f"{value:.2%}" if "-rate" in name else f"{value:.2f}"


def counted(number: int, noun: str) -> str:
    """A number and its noun, which is made plural if need be: "1 call", "2 processes"."""
    if number == 1:
        return f"{number:,} {noun}"
    suffix = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{number:,} {noun}{suffix}"


def ranks_in_words(ranks: list[int], noun: str = "rank") -> str:
    """A phrase such as "rank 3" or "ranks 1, 2"."""
    if len(ranks) > 1:
        noun += "s"
    return f"{noun} {list_some([str(rank) for rank in ranks], _MAX_RANKS_LISTED)}"


def list_some(items: list[str], most: int = 5) -> str:
    """List the first few items, and say how many are left: "a, b and 3 more"."""
    listed = ", ".join(items[:most])
    if len(items) > most:
        return f"{listed} and {len(items) - most:,} more"
    return listed


def printable(text: str) -> str:
    """Show control characters as escapes, so that no name can move the cursor or add a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shorten(text: str, width: int) -> str:
    """Fit text into `width` terminal cells. The middle goes, as names differ most at the ends."""
    if text.isascii() and len(text) <= width:
        return text
    # Rich is imported only here, as the rest of this module must work without loading it.
    from rich.cells import cell_len

    if cell_len(text) <= width:
        return text
    head = text[: width // 3]
    tail = text[-width:]
    while cell_len(head) + 1 + cell_len(tail) > width:
        tail = tail[1:]
    return f"{head}…{tail}"
