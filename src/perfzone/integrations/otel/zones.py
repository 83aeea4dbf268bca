"""Chooses the zone for a span as it starts, which may be before it has any attributes."""

import functools

from opentelemetry.trace import SpanKind

from perfzone import _marks
from perfzone._base import service_names as names
from perfzone.integrations.otel import attributes as conventions
from perfzone.integrations.otel.statements import cut_short

_MAX_OWN_NAMES = 256
_MAX_NAME_LENGTH = 200

_INSTRUMENTATION = "opentelemetry.instrumentation."

# The zone of the client spans of each instrumentation that gives its attributes late.
_CLIENTS = dict.fromkeys(
    [
        "aiopg",
        "asyncpg",
        "cassandra",
        "dbapi",
        "elasticsearch",
        "mysql",
        "mysqlclient",
        "psycopg",
        "psycopg2",
        "pymongo",
        "pymssql",
        "pymysql",
        "sqlalchemy",
        "sqlite3",
        "tortoiseorm",
    ],
    names.QUERY,
) | {"redis": names.REDIS, "valkey": names.REDIS}

SERVERS = ("asgi", "django", "falcon", "fastapi", "flask", "pyramid", "starlette", "wsgi")

_CLIENT = SpanKind.CLIENT  # Finding a member of an enum is slow.

_BY_KIND = {
    SpanKind.SERVER: names.REQUEST,
    SpanKind.CONSUMER: names.TASK,
    SpanKind.PRODUCER: names.PUBLISH,
}

SERVICE_ZONES = {name: _marks.zone_at(name, "", 0) for name in conventions.RULES}

# The zones of the program's own spans, by the names that it gave.
own_zones: dict[str, _marks.Zone] = {}
OTHER_SPANS = _marks.zone_at("(other spans)", "", 0)


def start_afresh() -> None:
    """Each recording has the full allowance of names."""
    own_zones.clear()
    note_use.cache_clear()


@functools.cache
def note_use() -> None:
    _marks.note("otel", "used")


def library_of(scope: object) -> str:
    """What a tracer's name says that it instruments. It is empty for the program's own tracers."""
    if isinstance(scope, str) and scope.startswith(_INSTRUMENTATION):
        return scope.removeprefix(_INSTRUMENTATION).partition(".")[0]
    return ""


def service_zone(
    library: str, name: object, kind: SpanKind | None, attributes: dict[str, object] | None
) -> str | None:
    """The name of the zone, or None if the span is to keep its own."""
    if kind is not _CLIENT:
        return _BY_KIND.get(kind) if isinstance(kind, SpanKind) else None
    if library in _CLIENTS:
        # SQLAlchemy's span for taking a connection from its pool is not a statement.
        return None if (library, name) == ("sqlalchemy", "connect") else _CLIENTS[library]
    if not attributes:
        return None
    system = conventions.first_text(attributes, conventions.SYSTEM_KEYS)
    if system or conventions.first_text(attributes, conventions.STATEMENT_KEYS):
        return names.REDIS if system in ("redis", "valkey") else names.QUERY
    if conventions.first_text(attributes, conventions.RPC_KEYS):
        return names.RPC
    return names.HTTP if conventions.first_text(attributes, conventions.METHOD_KEYS) else None


def shown_name(name: object) -> str:
    return cut_short(conventions.masked(str(name)), _MAX_NAME_LENGTH) or "(unnamed span)"


def own_zone(name: object) -> _marks.Zone | None:
    """None once the program has used too many names, as it does if it puts ids in them."""
    name = str(name)
    if name not in own_zones and len(own_zones) < _MAX_OWN_NAMES:
        own_zones[name] = _marks.zone_at(shown_name(name), "", 0)
    return own_zones.get(name)
