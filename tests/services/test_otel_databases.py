"""--otel with real drivers of PostgreSQL, SQLite and Redis."""

import pytest
from helpers import MS, rows
from otel_programs import OTEL, SECRET, holds_secret, needs_otel, recording, statements, unedited


@pytest.fixture
def database(postgres_port):
    return f"postgresql://postgres@127.0.0.1:{postgres_port}/postgres"


@needs_otel
@pytest.mark.parametrize("conventions", ["", "database,http"])
def test_each_statement_of_each_postgresql_driver_is_one_call(database, conventions):
    unedited(
        """
        import asyncio, asyncpg, psycopg, psycopg2.sql, psycopg_pool, sqlalchemy
        def sql(name):
            return f"SELECT pg_sleep(0.002), '{SECRET}' AS {name}"
        with psycopg.connect(URL) as connection:
            connection.execute(sql("psycopg"))
            try:
                connection.execute("SELECT nothing")
            except psycopg.Error:
                pass
        psycopg.connect(URL).execute("/* a health check */")
        psycopg2.connect(URL).cursor().execute(sql("psycopg2"))
        from psycopg2.extras import RealDictConnection, RealDictCursor
        for name, cursor in {
            "dict_connection": psycopg2.connect(URL, RealDictConnection).cursor(),
            "dict_cursor": psycopg2.connect(URL).cursor(cursor_factory=RealDictCursor),
        }.items():
            cursor.execute(psycopg2.sql.SQL(sql(name)))
            assert cursor.fetchone()[name] == SECRET
        with psycopg_pool.ConnectionPool(URL, min_size=1) as pool, pool.connection() as connection:
            connection.execute(sql("pool"))
        with sqlalchemy.create_engine(URL.replace(":", "+psycopg:", 1)).connect() as connection:
            connection.execute(sqlalchemy.text(sql("sqlalchemy")))
        async def main():
            async with psycopg_pool.AsyncConnectionPool(URL, min_size=1, open=False) as pool:
                async with pool.connection() as connection:
                    await connection.execute(sql("async_pool"))
            connection = await asyncpg.connect(URL)
            await connection.fetch(query=sql("asyncpg"))
            await connection.close()
        asyncio.run(main())
        """,
        env=OTEL | {"OTEL_SEMCONV_STABILITY_OPT_IN": conventions},
        URL=database,
        SECRET=SECRET,
    )
    rec = recording()
    sleeps = [call for call in rows(rec, "query") if "pg_sleep" in call["tag.statement"]]
    drivers = ["psycopg", "psycopg2", "dict_connection", "dict_cursor", "pool", "sqlalchemy"]
    drivers += ["async_pool", "asyncpg"]
    expected = [f"SELECT pg_sleep(?), ? AS {driver}" for driver in drivers]
    assert [call["tag.statement"] for call in sleeps] == expected
    assert all(call["duration_ns"] >= 2 * MS and call["depth"] == 0 for call in sleeps)
    (failed,) = [call for call in rows(rec, "query") if call["tag.statement"] == "SELECT nothing"]
    assert (failed["status"], failed["error"]) == ("error", "UndefinedColumn")
    assert not holds_secret()


@needs_otel
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pool"])
def test_django_s_own_connections_are_covered(postgres_port, driver):
    printed = unedited(
        """
        import sys
        if DRIVER == "psycopg2":
            sys.modules["psycopg"] = None
        import django
        from django.conf import settings
        options = {"pool": True} if DRIVER == "pool" else {}
        engine = "django.db.backends.postgresql"
        address = {"NAME": "postgres", "USER": "postgres", "HOST": "127.0.0.1", "PORT": PORT}
        settings.configure(DATABASES={"default": {"ENGINE": engine, "OPTIONS": options, **address}})
        django.setup()
        from django.db import connection
        with connection.cursor() as cursor:
            cursor.execute("SELECT %s AS mine", [SECRET])
        print(connection.Database.__name__)
        connection.close()
        connection.close_pool()
        """,
        DRIVER=driver,
        PORT=postgres_port,
        SECRET=SECRET,
    )
    assert printed.strip() == driver.replace("pool", "psycopg")
    assert statements(recording()).count("SELECT ? AS mine") == 1
    assert not holds_secret()


@needs_otel
def test_sqlite_keeps_real_connections_and_is_not_instrumented_before_gevent_has_patched():
    unedited(
        """
        import sys
        from sqlite3 import Cursor, connect, dbapi2
        assert not {"ssl", "socket", "opentelemetry"} & set(sys.modules)
        from gevent import monkey
        monkey.patch_all()
        first, second = dbapi2.connect(":memory:"), connect(":memory:")
        first.execute("CREATE TABLE t (a)")
        first.cursor().executemany("INSERT INTO t VALUES (?)", [[1], [2]])
        first.execute("/* nothing */")
        first.commit()
        first.backup(second)
        second.execute("SELECT 'copied'")
        assert Cursor(second).execute("SELECT count(*) FROM t").fetchone() == (2,)
        """
    )
    expected = ["CREATE TABLE t (a)", "INSERT INTO t VALUES (?)", "(blank)", "SELECT ?"]
    assert statements(recording()) == expected


@needs_otel
def test_redis_commands_lose_their_keys_and_arguments(redis_port):
    unedited(
        """
        import asyncio, redis, redis.asyncio
        client = redis.Redis("127.0.0.1", PORT)
        client.set(f"session:{SECRET}", SECRET)
        client.pipeline().get("a").get("b").incr("c").execute()
        async def main():
            async with redis.asyncio.Redis(host="127.0.0.1", port=PORT) as client:
                await client.mget("a", "b", "c")
        asyncio.run(main())
        """,
        PORT=redis_port,
        SECRET=SECRET,
    )
    assert statements(recording(), "redis") == ["SET ?", "GET ?; INCRBY ?", "MGET ?"]
    assert not holds_secret()
