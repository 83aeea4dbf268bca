"""Which of a span's attributes become which tags, under the old and the new semantic conventions.

Each zone has a table of rules, by the attribute's key. A rule is a function of the span and the
value, or True to tag the value as it is, or None to leave it out. A rule must not raise, whatever
the value, as it runs inside the program's own call.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, Literal

from perfzone._base import service_names as names
from perfzone.integrations import capture
from perfzone.integrations.otel.statements import cut_short, shape_of

Rule = Callable[[Any, object], None] | Literal[True] | None

STATEMENT_KEYS = ("db.statement", "db.query.text")
SYSTEM_KEYS = ("db.system", "db.system.name")
METHOD_KEYS = ("http.method", "http.request.method")
RPC_KEYS = ("rpc.system", "rpc.system.name")
_COLLECTION_KEYS = ("db.mongodb.collection", "db.collection.name")
_URL_KEYS = ("http.url", "url.full")
_STATUS_KEYS = ("http.status_code", "http.response.status_code")
_GRPC_STATUS_KEYS = ("rpc.grpc.status_code", "rpc.response.status_code")
_MESSAGE_ID_KEYS = ("messaging.message.id", "messaging.message_id")

_MAX_CAPTURED = 1000
_MAX_OWN_KEYS = 256

_HOST = re.compile(r"\w+://(?:[^/?#]*@)?((?:[\w.%-]+|\[[\w:.%]+\])(?::\d+)?)(?:[/?#]|\Z)")
_QUERY_STRING = re.compile(r"\?\S*=.*|(?<=/)([^\s?]*)\?\S.*", re.DOTALL)
_PRIVATE_KEY = re.compile(
    r"(?:^|[._-])(?:headers?|metadata|cookies?|body|sql|statement|query|query_?string|parameters"
    r"|params)(?:$|[.-])|^(?:url\.(?:path|fragment|original)|http\.target|exception\.)",
    re.IGNORECASE,
)
# Any name that could be a secret's has this masked as its value.
_SAMPLE_SECRET = "kJ8xQ2mZ7pL4vB9nR3tY6wE1"


class Rules(dict[str, Rule]):
    def __init__(self, *rows: tuple[tuple[str, ...], Rule]) -> None:
        super().__init__({key: rule for keys, rule in rows for key in keys})

    def __missing__(self, key: str) -> Rule:
        if len(self) < _MAX_OWN_KEYS:
            self[key] = None  # The next look for it then runs no Python code.
        return None


class _OwnRules(Rules):
    def __missing__(self, key: str) -> Rule:
        if len(self) >= _MAX_OWN_KEYS:
            return None
        is_secret = _SAMPLE_SECRET not in capture.masked_url(f"--{key}={_SAMPLE_SECRET}")
        self[key] = None if is_secret or not key or _PRIVATE_KEY.search(key) else True
        return self[key]


def first_text(attributes: dict[str, object] | None, keys: tuple[str, ...]) -> str:
    if attributes:
        for key in keys:
            if isinstance(value := attributes.get(key), str):
                return value
    return ""


def masked(text: str) -> str:
    """Free text, without what looks like a query string, a URL's password or a token."""
    text = text[: 4 * _MAX_CAPTURED]
    if not capture.url:
        text = _QUERY_STRING.sub(r"\1", text)
    return cut_short(capture.masked_url(text), _MAX_CAPTURED)


def _as(tag: str) -> Rule:
    def rule(span: Any, value: object) -> None:
        if isinstance(value, str | int):
            span._handle.tag(**{tag: value})

    return rule


def _as_number(tag: str) -> Rule:
    def rule(span: Any, value: object) -> None:
        if isinstance(value, int) or (isinstance(value, str) and re.fullmatch("[0-9]{3}", value)):
            span._handle.tag(**{tag: int(value)})

    return rule


def _tag_statement(span: Any, statement: object, system: str = "") -> None:
    if isinstance(statement, bytes):
        statement = statement.decode(errors="replace")
    if not statement or not isinstance(statement, str):
        return
    system = system or first_text(span._attributes, SYSTEM_KEYS)
    shape = shape_of(statement, system)
    if system == "mongodb" and (collection := first_text(span._attributes, _COLLECTION_KEYS)):
        shape = f"{shape.removesuffix(' ?')} {collection}"
    span._handle.tag(statement=shape or "(blank)")
    if capture.sql:
        span._handle.tag(sql=cut_short(statement, _MAX_CAPTURED))


def _tag_collection(span: Any, collection: object) -> None:
    """The collection is part of MongoDB's statement, and may be given after the rest."""
    if statement := first_text(span._attributes, STATEMENT_KEYS):
        _tag_statement(span, statement)


def _tag_url(span: Any, url: object) -> None:
    if not isinstance(url, str):
        return
    if host := _HOST.match(url):
        span._handle.tag(upstream=host[1])
    if capture.url:
        span._handle.tag(upstream_url=cut_short(capture.masked_url(url), _MAX_CAPTURED))


def _tag_address(span: Any, value: object) -> None:
    attributes = span._attributes
    host = first_text(attributes, ("server.address", "net.peer.name")).rpartition("@")[2]
    port = attributes.get("server.port") or attributes.get("net.peer.port")
    if host and not first_text(attributes, _URL_KEYS):
        span._handle.tag(upstream=f"{host}:{port}" if port else host)


_ADDRESS_ROW = ("server.address", "server.port", "net.peer.name", "net.peer.port"), _tag_address

OWN_RULES = _OwnRules((STATEMENT_KEYS, _tag_statement), (_URL_KEYS, _tag_url))

RULES = {
    names.QUERY: Rules((STATEMENT_KEYS, _tag_statement), (_COLLECTION_KEYS, _tag_collection)),
    names.REDIS: Rules((STATEMENT_KEYS, functools.partial(_tag_statement, system="redis"))),
    names.HTTP: Rules(
        (_URL_KEYS, _tag_url),
        _ADDRESS_ROW,
        (METHOD_KEYS, _as(names.UPSTREAM_METHOD)),
        (_STATUS_KEYS, _as_number(names.UPSTREAM_STATUS)),
    ),
    names.RPC: Rules(_ADDRESS_ROW, (_GRPC_STATUS_KEYS, _as("upstream_grpc_status"))),
    names.PUBLISH: Rules((_MESSAGE_ID_KEYS, _as(names.PUBLISHED_ID))),
    names.TASK: Rules((_MESSAGE_ID_KEYS, _as(names.ID))),
    names.REQUEST: Rules(
        (("http.route",), _as(names.ROUTE)),
        (METHOD_KEYS, _as(names.METHOD)),
        (_STATUS_KEYS, _as_number(names.STATUS)),
        (_GRPC_STATUS_KEYS, _as("grpc_status")),
    ),
}
