"""Tags a request with its URL and headers, as far as --capture asks for them."""

from perfzone import _marks
from perfzone._base import service_names
from perfzone.integrations import capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_CHARACTERS = 1000

# WSGI gives these two headers without its usual prefix.
_BARE_HEADERS = ("CONTENT_TYPE", "CONTENT_LENGTH")


def describe(call: "_marks.CallHandle", connection: "dict[str, Any]") -> None:
    """`connection` is a WSGI environ or an ASGI scope."""
    is_wsgi = "REQUEST_METHOD" in connection
    tags = {}
    if capture.url:
        path, query = _wsgi_target(connection) if is_wsgi else _asgi_target(connection)
        tags[service_names.URL] = capture.masked_url(f"{path}?{query}" if query else path)
    for name in capture.headers:
        value = _wsgi_header(connection, name) if is_wsgi else _asgi_header(connection, name)
        if value:
            # A header such as Referer holds a URL.
            text = capture.masked_url(value) if "://" in value else value
            tags[service_names.HEADER_PREFIX + name] = text
    call.tag(**{key: text[:_MAX_CHARACTERS] for key, text in tags.items()})


def _wsgi_target(environ: "dict[str, Any]") -> tuple[str, str]:
    # WSGI gives the path's bytes as if they were Latin-1.
    path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    decoded = path.encode("latin-1", "replace").decode(errors="replace")
    return decoded, environ.get("QUERY_STRING", "")


def _asgi_target(scope: "dict[str, Any]") -> tuple[str, str]:
    return scope["path"], scope.get("query_string", b"").decode("latin-1")


def _wsgi_header(environ: "dict[str, Any]", name: str) -> str:
    key = name.upper().replace("-", "_")
    return str(environ.get(key if key in _BARE_HEADERS else f"HTTP_{key}", ""))


def _asgi_header(scope: "dict[str, Any]", name: str) -> str:
    headers = scope.get("headers")
    if not isinstance(headers, list | tuple):  # Reading any other iterable might use it up.
        return ""
    wanted = name.encode()
    return b",".join(value for key, value in headers if key.lower() == wanted).decode("latin-1")
