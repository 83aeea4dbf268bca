"""Takes the literals out of a database's statements, so that those of one shape have one text.

Whatever cannot be shown to be safe is left out: a string that never closes hides all that follows.
A parser would be too slow for this, and would give up on odd SQL, so it is done by tokens.
"""

import functools
import re

_MAX_READ = 16_384
_MAX_KEPT = 1000
_MAX_WITH_ALL_COLUMNS = 300
_MAX_CACHED = 1024

_MYSQL = ("mysql", "mariadb", "clickhouse")
_STANDARD = ("postgresql", "cockroachdb", "sqlite", "mssql", "microsoft.sql_server")
_OTHER_SQL = ("", "other_sql", "oracle", "oracle.db", "db2", "ibm.db2", "cassandra", "trino")

# A double quote opens a name in the standard, but a string in MySQL. SQLite takes either.
_QUOTES_ONLY_NAMES = ("postgresql", "cockroachdb")

_PLAIN_STRING = r"'(?:[^']|'')*+(?:'|\Z)"
_ESCAPED_STRING = r"'(?:[^'\\]|\\.?|'')*+(?:'|\Z)"
_ESCAPED_DOUBLE_STRING = _ESCAPED_STRING.replace("'", '"')
# Where the dialect is unknown, so is the end of a string that has a backslash before a quote.
_DOUBTFUL_STRING = r"'(?:[^'\\]|\\(?!')|'')*+(?:'|.*)"

_TOKENS = r"""
    (?P<comment> --[^\n]* | {comment} | /\*(?:(?!/\*|\*/).)*+(?:\*/|.*) )
  | (?P<value>
        [eE]{escaped}
      | [nN]?[qQ]'.*
      | (?:[nNbBxX]|[uU]&|_\w+)?(?:{string})
      | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)
      | [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
      | \.?\d(?:[eE][-+]\d|[\w.])*
      | %[sbt]\b | %\(\w+\)[sbt] | \$\d+ | \?\d* | (?<![:\w]):\w+
      | (?i:true|false)\b
    )
  | (?P<name> "(?:[^"]|"")*+" | `[^`]*+` | [^\W\d][\w$]* )
  | (?P<unclosed> ["`].* )
"""

_VALUE = r"(?:\?|NULL|DEFAULT)(?:::[\w\[\]]+)?"
_ROW = r"\((?:[^()]|\([^()]*+\))*+\)"
_QUOTED = r'"(?:[^"]|"")*+"(?!\.)'

# These are applied in turn, once the literals have gone.
_SIMPLIFICATIONS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"([(\[,=<>] ?)[-+] ?\?", r"\1?"),
        (rf"(\bIN ?\(|\bARRAY ?\[) ?{_VALUE}(?: ?, ?{_VALUE})*+(?: ?(?=[)\]])|[, ]*\Z)", r"\1?"),
        (rf"(\bVALUES ?|\bIN ?\( ?)({_ROW})(?: ?, ?{_ROW})*+(?: ?,[^)]*\Z)?", r"\1\2"),
        (r"( WHEN \(?[\w\".` ]+ = \?\)? THEN \?)\1++", r"\1"),
        # Django numbers its savepoints and its cursors.
        (r"\b(SAVEPOINT) [^ ;]+", r"\1 ?"),
        (r"_django_curs_\w+", "?"),
    ]
]
_COMPARED_QUOTED = re.compile(rf"((?:[=<>|]|\b(?:LIKE|GLOB|THEN|ELSE|BETWEEN)) ?){_QUOTED}", re.I)
_LISTED = re.compile(r"\b(?:IN|VALUES) ?\((?! ?SELECT\b).*?(?:\)(?! ?,)|\Z)", re.IGNORECASE)
_COLUMNS = re.compile(r"^(SELECT [^,()]+), [^()]+? (FROM )", re.IGNORECASE)

# OpenTelemetry's instrumentation gives a pipeline as one command a line, without its arguments.
_PIPELINE = re.compile(r"(?:[A-Z._]+(?: [A-Z]+)?(?: \?)*+(?:\n|[ .]*\Z))++")
_COMMAND = re.compile(r"[A-Za-z][A-Za-z._]*(?!\S)")


def shape_of(statement: str, system: str) -> str:
    """`system` is OpenTelemetry's name for the kind of database, or is empty."""
    if len(statement) > _MAX_READ:
        return _shape_of(statement[:_MAX_READ], system)
    return _cached_shape_of(statement, system)


def cut_short(text: str, most: int = _MAX_KEPT) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _shape_of(statement: str, system: str) -> str:
    is_document = statement.lstrip().startswith(("{", "["))
    if system in _MYSQL + _STANDARD + _OTHER_SQL and not is_document:
        return cut_short(_shape_of_sql(statement, system))
    commands = statement.split("\n") if _PIPELINE.fullmatch(statement) else [statement]
    return cut_short("; ".join(dict.fromkeys(map(_shape_of_command, commands))))


_cached_shape_of = functools.lru_cache(_MAX_CACHED)(_shape_of)


def _shape_of_command(command: str) -> str:
    """For Redis, MongoDB and the like. Even a key may be private, as a session's is."""
    name = _COMMAND.match(command)
    if not name:
        return "?"
    return name[0] if name.end() == len(command) else f"{name[0]} ?"


@functools.cache
def _tokens_of(system: str) -> re.Pattern[str]:
    if system in _MYSQL:
        string = f"{_ESCAPED_STRING}|{_ESCAPED_DOUBLE_STRING}"
    else:
        string = _PLAIN_STRING if system in _STANDARD else _DOUBTFUL_STRING
    comment = r"\#[^\n]*" if system in _MYSQL else "(?!)"
    pattern = _TOKENS.format(comment=comment, string=string, escaped=_ESCAPED_STRING)
    return re.compile(pattern, re.VERBOSE | re.DOTALL)


def _masked(token: re.Match[str]) -> str:
    if token["name"]:
        return token[0]
    return " " if token["comment"] else "?"


def _shape_of_sql(statement: str, system: str) -> str:
    shape = " ".join(_tokens_of(system).sub(_masked, statement).split())
    if system not in _QUOTES_ONLY_NAMES and '"' in shape:
        shape = _COMPARED_QUOTED.sub(r"\1?", shape)
        shape = _LISTED.sub(lambda values: re.sub(_QUOTED, "?", values[0]), shape)
    for pattern, replacement in _SIMPLIFICATIONS:
        shape = pattern.sub(replacement, shape)
    if len(shape) > _MAX_WITH_ALL_COLUMNS:
        # An ORM names every column, which would hide the table and the condition.
        shape = _COLUMNS.sub(r"\1, ... \2", shape)
    return shape
