"""What --capture allows the running recording to hold. By default it holds none of this."""

from perfzone import _marks

url = False  # the path and the query string
sql = False  # the literals of a statement
shapes = False  # those of an operator's inputs, with --torch
headers: tuple[str, ...] = ()  # their names, in lower case

_HEADER = "header:"
_PUNCTUATION_IN_HEADERS = "-_."


def parse(text: str) -> list[str]:
    """The items of the option's text. Raises ValueError for one that is not known."""
    items = [item.strip().lower() for item in text.split(",") if item.strip()]
    for item in items:
        if item not in ("url", "sql", "shapes") and not _names_a_header(item):
            raise ValueError(
                f"cannot capture {item!r}; give url, sql or header:NAME, as in header:User-Agent; "
                "or shapes, with --torch"
            )
    return list(dict.fromkeys(items))


def _names_a_header(item: str) -> bool:
    name = item.removeprefix(_HEADER)
    is_name = all(each.isalnum() or each in _PUNCTUATION_IN_HEADERS for each in name)
    return item.startswith(_HEADER) and bool(name) and name.isascii() and is_name


def install(text: str) -> None:
    global url, sql, shapes, headers
    items = parse(text)
    url = "url" in items
    sql = "sql" in items
    shapes = "shapes" in items
    headers = tuple(item.removeprefix(_HEADER) for item in items if item.startswith(_HEADER))


def uninstall() -> None:
    install("")


def masked_url(text: str) -> str:
    """The URL with *** for its password, and for parameters that are named like secrets."""
    encoded = text.replace("\0", "%00").encode(errors="replace")
    return _marks.mask_command(encoded + b"\0").rstrip(b"\0").decode(errors="replace")
