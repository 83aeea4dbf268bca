"""A decorated function behaves as it did before, and its body is what is timed."""

import asyncio
import functools
import gc
import inspect
import pickle
import time
import types
import typing
from pathlib import Path

import cloudpickle
import pytest
from helpers import MS, outline, recorded, row, rows, spin, warnings_of

import perfzone as pz


@pz.zone
def everything(a, b: "Path" = 2, /, c=3, *rest, d, e=5, **more) -> tuple:
    """Has every kind of parameter."""
    return a, b, c, rest, d, e, more


def test_a_function_keeps_its_identity_and_signature():
    assert inspect.isfunction(everything)
    assert (everything.__name__, everything.__module__) == ("everything", __name__)
    assert everything.__doc__ == "Has every kind of parameter."
    assert inspect.getfullargspec(everything) == inspect.getfullargspec(everything.__wrapped__)
    assert typing.get_type_hints(everything) == {"b": Path, "return": tuple}
    assert "every kind of parameter" in inspect.getsource(everything)
    assert pickle.loads(pickle.dumps(everything)) is everything
    assert everything(1, d=4) == (1, 2, 3, (), 4, 5, {})
    assert everything(1, 0, 0, 9, d=4, a=8) == (1, 0, 0, (9,), 4, 5, {"a": 8})
    with pytest.raises(TypeError, match=r"everything\(\) missing 1 required keyword-only"):
        everything(1)


def test_names_tags_and_lines():
    @pz.zone
    def bare():
        named()

    @pz.zone("given", size=3)
    def named():
        pass

    with pz.record() as rec:
        bare()
    assert outline(rec) == [bare.__qualname__, f"{bare.__qualname__}/given"]
    assert row(rec, "given")["tag.size"] == 3
    lines = {node["locations"][0]["line"] for node in rec.report().as_dict()["flat"]}
    assert lines == {function.__wrapped__.__code__.co_firstlineno for function in (bare, named)}


def test_members_of_a_class_bind_as_before():
    class Base:
        @pz.zone("subclass")
        def __init_subclass__(cls, flavour):
            cls.flavour = flavour

        @pz.zone("getitem")
        def __class_getitem__(cls, item):
            return cls, item

        @pz.zone("method")
        def method(self):
            return self

        @pz.zone("outside")
        @classmethod
        def outside(cls):
            return cls

        @classmethod
        @pz.zone("inside")
        def inside(cls):
            return cls

        @pz.zone("static")
        @staticmethod
        def static(value):
            return value

        @pz.zone("property")
        @property
        def value(self):
            return self.stored

        @value.setter
        def value(self, value):
            self.stored = value

        @pz.zone("cached")
        @functools.cached_property
        def cached(self):
            return object()

    with pz.record() as rec:

        class Child(Base, flavour="mint"):
            @pz.zone("override")
            def method(self):
                return super().method()

        child = Child()
        child.value = 5
        assert (Child.flavour, Child[int], child.method()) == ("mint", (Child, int), child)
        assert (child.outside(), child.inside(), child.static(4), child.value) == (
            Child,
            Child,
            4,
            5,
        )
        assert child.cached is child.cached
    assert outline(rec) == [
        *("subclass", "getitem", "override", "override/method"),
        *("outside", "inside", "static", "property", "cached"),
    ]


def test_other_callables():
    cached = pz.zone("cached")(functools.cache(abs))
    with pz.record() as rec:
        assert pz.zone(len)("abc") == 3
        assert pz.zone(functools.partial(pow, 2))(5) == 32
        assert (cached(-1), cached(-1), cached.cache_info().hits) == (1, 1, 1)
    assert outline(rec) == ["len", "pow", "cached", "cached"]


def test_cloudpickle_sends_a_local_function_with_its_zone():
    copy = pickle.loads(cloudpickle.dumps(pz.zone("sent", n=1, s="é")(lambda x: x + 1)))
    with pz.record() as rec:
        assert copy(1) == 2
    assert (row(rec, "sent")["tag.n"], row(rec, "sent")["tag.s"]) == (1, "é")


def echo(log):
    try:
        while True:
            try:
                log.append((yield len(log)))
            except KeyError:
                log.append("caught")
            except IndexError:
                return "returned"
    finally:
        log.append("finally")


@pytest.mark.parametrize(
    ("last", "status"),
    [("close", "cancelled"), (IndexError, "ok"), (ValueError, "error"), ("drop", "cancelled")],
)
def test_a_generator_is_driven_as_before(last, status):
    def drive(function):
        log = []
        generator = function(log)
        log += [next(generator), generator.send("sent"), generator.throw(KeyError())]
        try:
            if last == "close":
                generator.close()
            elif last != "drop":
                generator.throw(last("why"))
        except (StopIteration, ValueError) as error:
            log.append(repr(error))
        del generator
        return log

    decorated = pz.zone(echo)
    assert inspect.isgeneratorfunction(decorated)
    with pz.record() as rec:
        assert drive(decorated) == drive(echo)
    assert row(rec, "echo")["status"] == status


def test_a_generator_is_timed_by_its_steps():
    @pz.zone("producer")
    def producer():
        with pz.zone("held"):
            for _ in range(2):
                spun_ns.append(spin(5))
                yield

    spun_ns = []
    with pz.record() as rec:
        generator = producer()
        time.sleep(0.02)
        with pz.zone("consumer"):
            for _ in generator:
                with pz.zone("use"):
                    spin(20)
    assert outline(rec) == [
        *("consumer", "consumer/producer", "consumer/producer/held"),
        *("consumer/use", "consumer/use"),
    ]
    consumer, call, held, *uses = rows(rec)
    used_ns = sum(use["duration_ns"] for use in uses)
    assert call["duration_ns"] - call["active_ns"] >= used_ns
    assert 9 * MS <= held["task-clock"] <= call["task-clock"] + MS
    assert call["task-clock"] < sum(spun_ns) + 15 * MS
    assert consumer["self_ns"] == consumer["duration_ns"] - used_ns - call["active_ns"]
    assert not warnings_of(rec)


def test_a_coroutine_returns_raises_and_is_cancelled_as_before():
    @pz.zone("work")
    async def work(delay, error=None):
        await asyncio.sleep(delay)
        if error:
            raise error
        return (1, 2)

    async def main():
        assert await work(0) == (1, 2)
        with pytest.raises(KeyError):
            await work(0, KeyError())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(work(60), 0.01)

    assert inspect.iscoroutinefunction(work)
    with pz.record() as rec:
        asyncio.run(main())
    outcomes = [(call["status"], call["error"]) for call in rows(rec, "work")]
    assert outcomes == [("ok", None), ("error", "KeyError"), ("cancelled", None)]


def test_a_generator_based_coroutine_can_still_be_awaited():
    @pz.zone("old")
    @types.coroutine
    def old():
        yield
        return 7

    async def main():
        return await old()

    with pz.record() as rec:
        assert asyncio.run(main()) == 7
    assert row(rec, "old")["status"] == "ok"


async def async_echo(log):
    try:
        while True:
            await asyncio.sleep(0)
            try:
                log.append((yield len(log)))
            except KeyError:
                log.append("caught")
            except IndexError:
                return
    finally:
        await asyncio.sleep(0)
        log.append("finally")


@pytest.mark.parametrize(
    ("last", "status"),
    [
        *(("close", "cancelled"), ("keep", "cancelled"), ("cycle", "cancelled")),
        *((IndexError, "ok"), (ValueError, "error")),
    ],
)
def test_an_async_generator_is_driven_as_before(last, status, caplog):
    kept = []

    async def drive(function, log):
        generator = function(log)
        log += [await anext(generator), await generator.asend("sent")]
        log.append(await generator.athrow(KeyError()))
        if last == "close":
            await generator.aclose()
        elif last == "keep":
            kept.append(generator)  # for the loop to close as it shuts down
        elif last == "cycle":
            cycle = [generator]
            cycle.append(cycle)
            del generator, cycle
            gc.collect()
            await asyncio.sleep(0.05)
        else:
            with pytest.raises((StopAsyncIteration, ValueError)) as raised:
                await generator.athrow(last())
            log.append(raised.type)

    decorated, plain_log, log = pz.zone(async_echo), [], []
    assert inspect.isasyncgenfunction(decorated)
    asyncio.run(drive(async_echo, plain_log))
    with pz.record() as rec:
        asyncio.run(drive(decorated, log))
    assert log == plain_log
    assert "finally" in log
    assert row(rec, "async_echo")["status"] == status
    assert not caplog.records


def test_a_copy_of_a_decorated_functions_code_is_still_its_zone():
    @pz.zone("outer")
    @pz.zone("middle")
    @pz.zone("inner")
    def thrice():
        return 1

    @pz.zone("once")
    def once():
        raise KeyError

    with pz.record() as rec:
        for function in (thrice, once):
            function.__code__ = function.__code__.replace(co_name="renamed")
        assert thrice() == 1
        with pytest.raises(KeyError):
            once()
    assert outline(rec) == ["outer", "outer/middle", "outer/middle/inner", "once"]
    assert rows(rec, "once")[0]["error"] == "KeyError"


def test_it_works_when_other_tools_have_taken_the_interpreters_monitoring():
    rec = recorded("""
    for tool in range(6 * hasattr(sys, "monitoring")):
        sys.monitoring.use_tool_id(tool, "another")
    pz.zone("x")(lambda: None)()
    """)
    assert outline(rec) == ["x"]


def test_a_copy_of_its_code_with_more_constants_is_still_the_zone():
    function = pz.zone("copied")(lambda: 7)
    function.__code__ = function.__code__.replace(co_consts=(*function.__code__.co_consts, "x"))
    with pz.record() as rec:
        assert function() == 7
    assert outline(rec) == ["copied"]
