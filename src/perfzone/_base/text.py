"""Numbers and names, as a terminal shows them and a user types them."""

import re

MISSING = "-"
TIME_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}


def parse_time(text: str, bare_unit: str) -> int | None:
    """Nanoseconds, from a number and a unit. None if it is anything else."""
    parts = re.fullmatch(r"\s*(\d{1,10}\.?\d*|\.\d+)\s*(\w*)\s*", text)
    unit = parts and (parts[2].lower().replace("\N{GREEK SMALL LETTER MU}", "µ") or bare_unit)
    return round(float(parts[1]) * TIME_UNITS[unit]) if parts and unit in TIME_UNITS else None


def duration(ns: int | None) -> str:
    """Three significant digits, in at most six characters up to a year."""
    if ns is None:
        return MISSING
    if ns < 1000:
        return f"{ns}ns"
    for unit, size in (("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 60e9)):
        if ns / size < 999.5:
            return _three_digits(ns / size) + unit.replace("min", "m")
    return _three_digits(ns / 3600e9) + "h"


def about(ns: float | None) -> str:
    """As `duration`, for a mean or a difference."""
    if ns is None:
        return MISSING
    if 0 < abs(ns) < 1e-4:
        return "<0.0001ns"
    if ns < 0:
        return f"-{about(-ns)}"
    return f"{ns:.2g}ns" if 0 < ns < 9.95 else duration(round(ns))


def throughput(ns_per_item: float | None, noun: str) -> str:
    if not ns_per_item:
        return f"no cost for each of {noun} is defined"
    return f"{about(ns_per_item)} for each of {noun}, or {amount(1e9 / ns_per_item)} a second"


def amount(number: float | None) -> str:
    """As `quantity`, for a number that need not be whole."""
    return (
        f"{number:.3g}"
        if number is not None and number < 100
        else quantity(None if number is None else round(number))
    )


def ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number:,}{endings.get(number % 10, 'th')}"


def quantity(number: int | None) -> str:
    if number is None:
        return MISSING
    if number < 100_000:
        return f"{number:,}"
    for prefix, size in (("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)):
        if number / size < 999.5:
            return _three_digits(number / size) + prefix
    return f"{number:.1e}"


def _three_digits(number: float) -> str:
    return f"{number:.{2 if number < 9.995 else 1 if number < 99.95 else 0}f}"


def percent(share: float | None) -> str:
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
    ending = "" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{number:,} {noun}{ending}"


def ranks_in_words(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {some(list(map(str, ranks)), 8)}"


def some(items: list[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def printable(text: str) -> str:
    """Shows control characters as escapes, so that no name can move the cursor or add a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shorten(text: str, width: int) -> str:
    """Drops the middle, as names and paths tend to differ at their ends."""
    if text.isascii() and len(text) <= width:
        return text
    from rich.cells import cell_len  # the rest of this module serves where Rich may not be

    if cell_len(text) <= width:
        return text
    head, tail = text[: width // 3], text[-width:]
    while cell_len(head) + 1 + cell_len(tail) > width:
        tail = tail[1:]
    return f"{head}…{tail}"
