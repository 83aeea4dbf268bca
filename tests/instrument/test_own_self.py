"""A marked function has one frame, and nothing that looks at it or drives it can tell."""

import asyncio
import dis
import gc
import inspect
import marshal
import sys
import time
import traceback
import types
import warnings
import weakref
from pathlib import Path

import cloudpickle
import pytest
from helpers import (
    MS,
    flat,
    needs,
    outline,
    perfzone,
    recorded,
    row,
    rows,
    run,
    script,
    warnings_of,
)

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY


def test_recursion_goes_as_deep_as_it_did():
    def deepest(mark):
        @mark
        def descend(depth):
            try:
                return descend(depth + 1)
            except RecursionError:
                return depth

        return descend(1)

    with pz.record() as rec:
        depth = deepest(pz.zone("descend"))
    assert depth == deepest(lambda function: function)
    assert flat(rec)["descend"]["calls"] == depth


@pytest.mark.parametrize("ending", ["throw", "close"])
def test_a_deep_chain_of_generators_can_be_ended_from_outside(ending):
    @pz.zone("link")
    def link(depth):
        if depth:
            yield from link(depth - 1)
        else:
            yield

    with pz.record() as rec:
        chain = link(700)
        next(chain)
        if ending == "close":
            chain.close()
        else:
            with pytest.raises(GeneratorExit):
                chain.throw(GeneratorExit)
            chain = link(700)
            next(chain)
            with pytest.raises(KeyError):
                chain.throw(KeyError)
    expected = ["cancelled"] * 701 + ([] if ending == "close" else ["error"] * 701)
    assert [call["status"] for call in rows(rec)] == expected


def look():
    return [frame.name for frame in traceback.extract_stack()]


def plain():
    return look()


def generator():
    yield look()


async def coroutine():
    return look()


async def async_generator():
    yield look()


def first_result(function):
    result = function()
    if inspect.isasyncgen(result):
        result = result.asend(None)
    try:
        return result if isinstance(result, list) else result.send(None)
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize("function", [plain, generator, coroutine, async_generator])
def test_no_frame_name_or_variable_is_added(function):
    marked = pz.zone(function)
    with pz.record() as rec:
        assert first_result(marked) == first_result(function)
    assert outline(rec) == [function.__name__]
    for field in ("co_names", "co_varnames", "co_freevars", "co_flags", "co_firstlineno"):
        assert getattr(marked.__code__, field) == getattr(function.__code__, field)


def test_stacklevel_names_the_caller():
    with pz.record(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pz.zone(lambda: warnings.warn("old", stacklevel=2))()
        line = sys._getframe().f_lineno - 1
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, line)]


def winding(count):
    while count:
        try:
            count -= 1
            if count == 1:
                raise KeyError
            yield from [count]
        except KeyError:
            yield "caught"
    return "done"


def test_a_tracer_sees_the_same_events():
    def events_of(function):
        events = []

        def trace(frame, event, argument):
            events.append((frame.f_code.co_name, event, frame.f_lineno))
            return trace

        sys.settrace(trace)
        try:
            list(function(3))
        finally:
            sys.settrace(None)
        return events

    marked = pz.zone(winding)
    with pz.record() as rec:
        assert events_of(marked) == events_of(winding)
    assert row(rec, "winding")["status"] == "ok"


def test_close_gives_what_the_generator_returns():
    def summing():
        try:
            yield
        except GeneratorExit:
            return 42

    def close(function):
        started = function()
        next(started)
        return started.close()

    with pz.record() as rec:
        assert close(pz.zone("summing")(summing)) == close(summing)
    assert row(rec, "summing")["status"] == "ok"


def test_closing_a_generator_with_no_try_ends_its_call():
    with pz.record() as rec:
        started = pz.zone(generator)()
        next(started)
        started.close()
    assert row(rec, "generator")["status"] == "cancelled"


@pytest.mark.parametrize("items", [[1, 2], (1, 2), "ab", range(2), {1: 0, 2: 0}, [b"", None]])
def test_a_yield_from_a_container_is_driven_as_before(items):
    def each():
        yield from items

    def drive(function):
        seen = [list(function()) for _ in range(50)]  # The interpreter specialises the loop.
        for end in ("close", "throw", "send", "tracer"):
            started = function()
            seen += [next(started), isinstance(started.gi_yieldfrom, list | tuple | str)]
            try:
                if end == "close":
                    started.close()
                elif end == "tracer":  # Inside a tracer the generator goes on with no events.
                    sys.settrace(lambda *_, extend=seen.extend, rest=started: extend(rest))
                    look()
                else:
                    getattr(started, end)(KeyError())
            except (KeyError, AttributeError) as error:
                seen.append(repr(error))
            finally:
                sys.settrace(None)
        return seen

    with pz.record() as rec:
        assert drive(pz.zone("each")(each)) == drive(each)
    statuses = [call["status"] for call in rows(rec)]
    assert statuses[:53] == ["ok"] * 50 + ["cancelled", "error", "error"]


def test_types_coroutine_can_come_after_the_zone():
    @types.coroutine
    @pz.zone("bridge")
    def bridge():
        return (yield from asyncio.sleep(0, 42))

    async def main():
        return await bridge()

    with pz.record() as rec:
        assert asyncio.run(main()) == 42
    assert row(rec, "bridge")["status"] == "ok"


@pytest.mark.parametrize("awaits_again", [False, True])
def test_work_after_a_cancellation_belongs_to_the_coroutines_that_it_passed_through(awaits_again):
    async def unmarked():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            with pz.zone("cleanup"):
                time.sleep(0.01)
            if awaits_again:
                await asyncio.sleep(0)
            return look()[-3:]

    @pz.zone("outer")
    async def outer():
        return await unmarked()

    def cancel_by_hand():
        asyncio._set_running_loop(loop := asyncio.new_event_loop())
        started = outer()
        try:
            started.send(None)
            assert started.cr_await.cr_code is unmarked.__code__
            assert inspect.iscoroutine(started.cr_await)
            started.throw(asyncio.CancelledError())
            started.send(None)
        except StopIteration as stop:
            return stop.value
        finally:
            asyncio._set_running_loop(None)
            loop.close()

    with pz.record() as rec:
        assert cancel_by_hand() == ["outer", "unmarked", "look"]
    assert outline(rec) == ["outer", "outer/cleanup"]
    assert row(rec, "outer")["status"] == "ok"
    active_ns = row(rec, "outer")["active_ns"]
    assert active_ns is None if PUBLIC_API_ONLY else active_ns >= 10 * MS


def test_a_suspended_coroutine_in_a_cycle_is_collected():
    class Holder:
        def __await__(self):
            yield

    @pz.zone("waits")
    async def waits(holder):
        await holder

    with pz.record() as rec:
        holder = Holder()
        holder.started = waits(holder)
        holder.started.send(None)
        alive = weakref.ref(holder)
        del holder
        gc.collect()
        assert alive() is None
    assert row(rec, "waits")["status"] == "cancelled"


def test_marshalled_code_runs_unmarked():
    code = marshal.loads(marshal.dumps(pz.zone(winding).__code__))
    with pz.record() as rec:
        assert list(types.FunctionType(code, {})(3)) == list(winding(3))
        assert list(pz.zone("again")(types.FunctionType(code, {}))(3)) == list(winding(3))
    assert outline(rec) == ["again"]


def test_a_pickled_function_runs_where_there_is_no_perfzone():
    def countdown(count):
        yield from range(count, 0, -1)

    Path("function").write_bytes(cloudpickle.dumps(pz.zone("sent")(countdown)))
    Path("cloudpickle").symlink_to(Path(cloudpickle.__file__).parent)
    load = "import pickle; print(*pickle.load(open('function', 'rb'))(3))"
    assert run([sys.executable, "-S", "-c", load]).stdout == "3 2 1\n"
    assert outline(recorded(load)) == ["sent"]


def test_long_jumps_and_many_constants_survive():
    # The marks push jumps and constants past the 255 that one byte holds.
    steps = "".join(f"        total += yield {step}\n" for step in range(300))
    source = (
        f"def long():\n  total = 0\n  for _ in 'ab':\n    try:\n{steps}    except KeyError: pass"
    )
    exec(source, namespace := {})

    def drive(function):
        started = function()
        seen = [next(started), *(started.send(1) for _ in range(280)), started.throw(KeyError())]
        try:
            started.throw(IndexError())
        except IndexError as error:
            return seen, traceback.extract_tb(error.__traceback__)[-1].lineno

    marked = pz.zone(namespace["long"])
    with pz.record() as rec:
        assert drive(marked) == drive(namespace["long"])
    assert row(rec, "long")["error"] == "IndexError"
    assert dis.Bytecode(marked).dis()


def test_a_function_may_be_named_like_torchs_continuations():
    @pz.zone
    def resume_in_place():
        pass

    with pz.record() as rec:
        resume_in_place()
    assert outline(rec) == [resume_in_place.__qualname__]


JITTED = """
    import numba
    @numba.njit
    def double(x):
        def add(a, b):
            return a + b
        return add(x, x)
    @pz.zone("above")
    @numba.njit
    def above(x):
        return double(x) + 1
    @numba.vectorize
    def negate(x):
        return -x
    def main():
        print(above(10), numba.njit(lambda x: above(x))(20), negate(1), len(above.signatures))
    main()
"""


@needs("numba")
def test_numba_compiles_marked_functions():
    result = perfzone("run", "-o", "rec", "--auto", script(JITTED))
    assert result.stdout == "21 41 -1 1\n"
    assert outline(pz.load("rec")) == ["program:main", "program:main/above"]
    assert not warnings_of(pz.load("rec"))


@needs("numba")
def test_a_zone_that_numba_compiles_away_is_reported():
    perfzone("run", "-o", "rec", "--zone", "program:double", script(JITTED))
    (warning,) = warnings_of(pz.load("rec"))
    assert "numba compiles the function of <zone 'program:double'" in warning


@pytest.mark.extras
@pytest.mark.parametrize(
    "suite", ["test_generators", "test_coroutines", "test_asyncgen", "test_contextlib_async"]
)
def test_cpythons_own_tests_give_the_same_results(suite):
    pytest.importorskip(f"test.{suite}", reason="Debian has it in libpython3-testsuite")
    from cpython_suite import compare

    tests, calls, different = compare(suite, Path.cwd())
    assert different == {}
    assert calls > tests > 30
