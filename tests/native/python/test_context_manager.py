"""A zone as a context manager that other code drives, each half from a frame of its own."""

import asyncio
import contextlib
import inspect

import pytest
from helpers import flat, outline, rows, warnings_of

import perfzone as pz

# The interpreter specialises a lookup that it has often made, which must not change its result.
REPEATS = 100


def call_on_instance(zone, name, *_):
    if name == "__enter__":
        zone.__enter__()
    else:
        zone.__exit__(None, None, None)


def call_on_type(zone, name, *arguments):
    kind = type(zone)
    method = kind.__enter__ if name == "__enter__" else kind.__exit__
    method(zone, *arguments)


def call_through_descriptor(zone, name, *arguments):
    descriptor = inspect.getattr_static(type(zone), name)
    type(descriptor).__get__(descriptor, zone, type(zone))(*arguments)


@pytest.mark.parametrize("call", [call_on_instance, call_on_type, call_through_descriptor])
def test_a_zone_that_is_entered_by_hand_may_be_left_from_another_frame(call):
    def leave(zone):
        call(zone, "__exit__", None, None, None)

    with pz.record() as rec:
        for _ in range(REPEATS):
            zone = pz.zone("by hand")
            call(zone, "__enter__")
            leave(zone)
    assert outline(rec) == ["by hand"] * REPEATS
    assert not warnings_of(rec)


def test_an_exit_stack_gives_the_zone_its_exception():
    def fail():
        with contextlib.ExitStack() as stack:
            stack.enter_context(pz.zone("stacked"))
            raise KeyError

    with pz.record() as rec, pytest.raises(KeyError):
        fail()
    assert flat(rec)["stacked"]["errors"] == 1
    assert not warnings_of(rec)


def test_an_exit_stack_may_take_over_a_zone_that_has_begun():
    zone = pz.zone("pushed")
    with pz.record() as rec:
        with contextlib.ExitStack() as stack:
            zone.__enter__()
            stack.push(zone)
            with pz.zone("inside"):
                pass
        with pz.zone("after"):
            pass
    assert outline(rec) == ["pushed", "pushed/inside", "after"]
    assert not warnings_of(rec)


def test_an_async_exit_stack_keeps_a_zone_open_across_an_await():
    async def main():
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(pz.zone("stacked"))
            await asyncio.sleep(0)
            with pz.zone("inside"):
                pass
        with pz.zone("after"):
            pass

    with pz.record() as rec:
        asyncio.run(main())
    assert outline(rec) == ["stacked", "stacked/inside", "after"]
    assert not warnings_of(rec)


def test_a_with_pairs_its_end_with_its_own_begin():
    """Two generators are inside one zone, and the first to enter it is the first to leave."""
    zone = pz.zone("shared")

    def block(number):
        with zone:
            pz.tag(number=number)
            yield

    with pz.record() as rec:
        for _ in range(REPEATS):
            first, second = block(1), block(2)
            next(first), next(second)
            with pytest.raises(KeyError):
                first.throw(KeyError)
            next(second, None)
    ends = [(call["tag.number"], call["status"]) for call in rows(rec)]
    assert ends == [(1, "error"), (2, "ok")] * REPEATS


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("__enter__", ()),
        ("__enter__", ("no zone",)),
        ("__enter__", (pz.zone("x"), None)),
        ("__exit__", (pz.zone("x"),)),
        ("__exit__", ("no zone", None, None, None)),
    ],
)
def test_the_descriptors_check_their_arguments(name, arguments):
    descriptor = inspect.getattr_static(type(pz.zone("x")), name)
    with pytest.raises(TypeError, match=name):
        descriptor(*arguments)


def test_the_methods_cannot_be_replaced():
    with pytest.raises(AttributeError, match="read-only"):
        pz.zone("x").__enter__ = None
