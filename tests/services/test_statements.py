"""A statement keeps its shape, and loses every literal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfzone.integrations.otel.statements import shape_of

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        (
            "SELECT a1 FROM t2 WHERE b = 12 AND c = 'x''y'",
            "SELECT a1 FROM t2 WHERE b = ? AND c = ?",
        ),
        ("SELECT  -1.5e-3, 0xFF, .5,\n 1_000, a - 2", "SELECT -?, ?, ?, ?, a - ?"),
        ("a = -1 OR b = true OR c IS NULL", "a = ? OR b = ? OR c IS NULL"),
        ("%s, %(name)s, $2, :name, ?, a::int, a % b", "?, ?, ?, ?, ?, a::int, a % b"),
        (
            'SELECT "it\'s"."b 1" FROM "t" -- it\'s\nLIMIT 3',
            'SELECT "it\'s"."b 1" FROM "t" LIMIT ?',
        ),
        ("/* it's */ SELECT '--', '/*' /*traceparent='00-1'*/ x", "SELECT ?, ? x"),
        ("SELECT $$a'b$$, $t$ $$ $t$, a$b", "SELECT ?, ?, a$b"),
        (r"SELECT E'a\'b', 'c:\', U&'d', X'1F' FROM t", "SELECT ?, ?, ?, ? FROM t"),
        ("a IN (1, 2, 3) AND b in (%s)", "a IN (?) AND b in (?)"),
        ("a IN ('x'::uuid, NULL) OR a = ANY(ARRAY[1,2])", "a IN (?) OR a = ANY(ARRAY[?])"),
        ("(a, b) IN ((1, 2), (3, 4))", "(a, b) IN ((?, ?))"),
        ("a IN (SELECT 1, 2)", "a IN (SELECT ?, ?)"),
        ("VALUES (1, now()), (2, now()) RETURNING id", "VALUES (?, now()) RETURNING id"),
        ("CASE WHEN (id = 1) THEN 2 WHEN (id = 3) THEN 4 END", "CASE WHEN (id = ?) THEN ? END"),
        ('RELEASE SAVEPOINT "s1401_x7"', "RELEASE SAVEPOINT ?"),
    ],
)
def test_postgresql(statement, shape):
    assert shape_of(statement, "postgresql") == shape


@pytest.mark.parametrize(
    ("system", "statement", "shape"),
    [
        ("mysql", r"""SELECT `a`, "b\"c", 'd\'e' # it's""", "SELECT `a`, ?, ?"),
        (
            "sqlite",
            r"""a LIKE ? ESCAPE '\' AND "t"."b" = "c" """,
            'a LIKE ? ESCAPE ? AND "t"."b" = ?',
        ),
        ("sqlite", '"t"."a" = "u"."a" AND b IN ("x", "y")', '"t"."a" = "u"."a" AND b IN (?)'),
        ("", r"a = 'b\' AND c = 'd'", "a = ?"),
        ("oracle", "a = q'[it's]' AND b", "a = ?"),
        ("cassandra", "id = f47ac10b-58cc-4372-a567-0e02b2c3d479", "id = ?"),
        ("redis", "SET user:12 first\nsecond", "SET ?"),
        ("redis", "GET ?\nGET ?\nEXPIRE ? ?", "GET ?; EXPIRE ?"),
        ("redis", "PING", "PING"),
        ("mongodb", "find {'name': 'ann'}", "find ?"),
        ("elasticsearch", '{"query": "ann"}', "?"),
        ("", '{"find": "ann"}', "?"),
    ],
)
def test_other_systems(system, statement, shape):
    assert shape_of(statement, system) == shape


def test_a_long_statement_has_one_short_shape_however_it_is_cut():
    rows = ", ".join(["(1, 'abc')"] * 5000)
    shapes = {shape_of(f"INSERT {' ' * pad}INTO t VALUES {rows}", "mysql") for pad in range(1, 13)}
    assert shapes == {"INSERT INTO t VALUES (?, ?)"}
    columns = ", ".join(f"t.column_{number}" for number in range(200))
    shape = shape_of(f"SELECT {columns} FROM t WHERE id = 1", "postgresql")
    assert shape == "SELECT t.column_0, ... FROM t WHERE id = ?"
    assert len(shape_of("a + " * 9000, "postgresql")) == 1000


PIECES = st.lists(st.sampled_from([*"'\"\\$`#\n ;()", "--", "/*", "*/", "$$", "E", SECRET])).map(
    "".join
)


def standard_string(text):
    return "'" + text.replace("'", "''") + "'"


def escaped_string(text, quote="'"):
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


LITERALS = {
    "postgresql": [
        standard_string,
        lambda text: "E" + escaped_string(text),
        lambda text: f"$tag${text}$tag$",
        lambda text: f"/* a /* {text.replace('*', '')} */ {SECRET} */",
    ],
    "mysql": [escaped_string, lambda text: escaped_string(text, '"')],
    "sqlite": [standard_string, lambda text: '"' + text.replace('"', '""') + '"'],
    "": [standard_string, escaped_string, lambda text: escaped_string(text, '"')],
}


@given(st.data(), st.sampled_from(list(LITERALS)), st.lists(PIECES, min_size=1, max_size=3))
def test_no_literal_is_kept_wherever_the_statement_is_cut(data, system, texts):
    quoting = st.sampled_from(LITERALS[system])
    statement = " AND ".join(f"a = {data.draw(quoting)(text)}" for text in texts)
    for length in range(len(statement) + 1):
        assert SECRET not in shape_of(statement[:length], system)
