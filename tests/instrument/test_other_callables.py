"""Zones on things that are not plain functions, and on work that comes after the call."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import sys
import time
from pathlib import Path

import cloudpickle
import pytest
from helpers import MS, needs, outline, recorded, row, run, warnings_of

import perfzone as pz


class Doubler:
    def __call__(self, *arguments):
        return arguments * 2


class Binder:
    """A decorator written as a class, which binds as a function does."""

    def __call__(self, *arguments):
        return arguments

    def __get__(self, instance, owner):
        return functools.partial(self, instance)


def test_each_binds_in_a_class_exactly_as_it_did():
    members = {
        "builtin": max,
        "instance": Doubler(),
        "bound": Doubler().__call__,
        "binder": Binder(),
        "cached": functools.cache(lambda *arguments: arguments),
        "slot": tuple.__add__,
    }
    plain = type("Plain", (tuple,), members)("a")
    zones = {name: pz.zone(name)(member) for name, member in members.items()}
    marked = type("Marked", (tuple,), zones)("a")
    with pz.record() as rec:
        for name in members:
            assert getattr(marked, name)((1, 2)) == getattr(plain, name)((1, 2))
    assert outline(rec) == list(members)


@pz.zone
@functools.cache
def cached(number):
    """Doubles it."""
    return number * 2


def test_a_proxy_shows_its_target_and_can_be_pickled():
    assert (cached.__name__, cached.__doc__) == ("cached", "Doubles it.")
    assert str(inspect.signature(cached)) == "(number)"
    assert cached.cache_parameters() == {"maxsize": None, "typed": False}
    assert pickle.loads(pickle.dumps(cached)) is cached
    copy = pickle.loads(cloudpickle.dumps(pz.zone("copy")(abs)))
    with pz.record() as rec, pytest.raises(TypeError, match="bad operand"):
        copy("text")
    assert row(rec, "copy")["error"] == "TypeError"


async def nap():
    await asyncio.sleep(0.02)


class Application:
    async def __call__(self):
        await nap()

    async def method(self):
        await nap()


@pytest.mark.parametrize("target", [Application(), Application().method, functools.partial(nap)])
def test_a_coroutine_behind_an_object_is_timed_whole(target):
    marked = pz.zone("outer")(pz.zone("inner")(target))
    for get in (lambda it: it, lambda it: it.__call__):
        assert inspect.iscoroutinefunction(get(marked)) == inspect.iscoroutinefunction(get(target))
    with pz.record() as rec:
        asyncio.run(marked())
    assert outline(rec) == ["outer", "outer/inner"]
    assert row(rec, "inner")["duration_ns"] >= 19 * MS
    assert not warnings_of(rec)


def test_a_zone_above_a_context_manager_lasts_from_its_entry_to_its_exit():
    @pz.zone("outer")
    @pz.zone("plain")
    @contextlib.contextmanager
    def plain():
        time.sleep(0.01)
        yield 1
        time.sleep(0.01)

    @pz.zone("async")
    @contextlib.asynccontextmanager
    async def asynchronous():
        yield 2
        await nap()

    async def main():
        with plain() as first:
            async with asynchronous() as second:
                return first, second

    with pz.record() as rec:
        assert asyncio.run(main()) == (1, 2)
    assert outline(rec) == ["outer", "outer/plain", "async"]
    assert row(rec, "plain")["active_ns"] >= 20 * MS
    assert row(rec, "plain")["duration_ns"] >= row(rec, "async")["duration_ns"] + 20 * MS >= 39 * MS
    assert not warnings_of(rec)


async def stream():
    yield


def items():
    yield


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (nap, "a coroutine"),
        (items, "a generator"),
        (stream, "an async generator"),
        (contextlib.contextmanager(items), "a context manager"),
    ],
)
def test_a_zone_that_only_makes_the_work_warns_once_in_each_recording(make, kind):
    wrapper = pz.zone("wrapper")(lambda: make())
    for _ in range(2):
        with pz.record() as rec:
            wrapper(), wrapper()
        (warning,) = warnings_of(rec)
        assert f"zone 'wrapper' returned {kind}, whose work comes after the call" in warning


@needs("Cython")
def test_cythons_coroutines_and_generators_warn_too():
    Path("fast.pyx").write_text("async def fetch(): return 1\ndef items(): yield 2\n")
    run([sys.executable, "-m", "Cython.Build.Cythonize", "-i3", "fast.pyx"], env={"CFLAGS": "-O0"})
    rec = recorded("""
    import asyncio, fast
    assert asyncio.run(pz.zone(fast.fetch)()) == 1
    assert list(pz.zone(fast.items)()) == [2]
    """)
    fetch, generator = warnings_of(rec)
    assert "'fetch' returned a coroutine" in fetch
    assert "'items' returned a generator" in generator
