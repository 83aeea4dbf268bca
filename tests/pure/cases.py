"""One table of calls, for the real build and the pure one. Run it, and it prints each outcome.

The cases run in order, with nothing recording. This file must work on Python 3.9.
"""

# The cases are strings, so the linter cannot see what they use.
# ruff: noqa: F401

import asyncio
import contextlib
import copy
import datetime
import enum
import fractions
import functools
import inspect
import json
import pickle
import sys
import time
import warnings

import perfzone as pz

# Each of these gives the same value in both builds.
RESULTS = """
pz.__version__
members(pz), pz.__all__
[getattr(pz, name).__module__ for name in pz.__all__ if name[0].isupper()]
[members(getattr(pz, name)) for name in ("Recording", "Report", "Explanation", "Frames")]
members(pz.Counters()), members(pz.bench(int, repeat=1))
pz.WSGIMiddleware(max)(1, 2), pz.WSGIMiddleware(max, route=str).__name__
asyncio.run(pz.ASGIMiddleware(lambda scope, receive, send: asyncio.sleep(0))({}, None, None))
entered(pz.zone("x"))
entered(pz.zone("x", a=1, b=2.5, c="text", d=True, e=10**30, f=float("nan"), g=Size.BIG))
entered(pz.zone("x", self=1, name=2, names=3, tags=4, **{"": 5, "a b": 6}))
entered(pz.zone(Text("é\\ud800\\0")))
entered(Holder().zone("x"))
entered(pickle.loads(pickle.dumps(pz.zone("x", a=1)))), entered(copy.deepcopy(pz.zone("x")))
entered(pickle.loads(pickle.dumps(pz.zone))("x"))
contextlib.ExitStack().enter_context(pz.zone("x"))
pz.zone("x").__enter__(), pz.zone("x").__exit__(KeyError, KeyError(), None)
repr(pz.zone("x"))[:9], members(pz.zone("x")), hasattr(pz.zone("x"), "__aenter__")
[(each(2), described(each)) for each in in_zones(double)]
[(list(each(2)), described(each)) for each in in_zones(generator)]
[(asyncio.run(each(2)), described(each)) for each in in_zones(coroutine)]
[(asyncio.run(first(each(2))), described(each)) for each in in_zones(async_generator)]
[entered(each(2)) for each in in_zones(contextlib.contextmanager(generator))]
[each("ab") for each in in_zones(len)]
[each() for each in in_zones(functools.partial(double, 2))]
[each(2) for each in in_zones(Holder()) + in_zones(Holder().__call__)]
[(each(2), each.cache_info().maxsize) for each in in_zones(functools.lru_cache(double))]
[as_member(each)(2) for each in in_zones(staticmethod(double))]
[as_member(each)() for each in in_zones(classmethod(lambda cls: cls.__name__))]
[as_member(each) for each in in_zones(property(lambda self: 2))]
[as_member(each) for each in in_zones(functools.cached_property(lambda self: 2))]
pickle.loads(pickle.dumps(marked))(2)
pz.tag(), pz.tag(a=1, self="b")
pz.count("n"), pz.count("n", 2.5), pz.count("n", True), pz.count("n", -(2**63))
pz.count("n", 2**64 - 1)
pz.set_attrs(), pz.set_attrs(a=1, b=None)
pz.set_thread_name("worker"), pz.thread_names()
pz.get_enabled(), pz.get_enabled().clear(), pz.get_enabled()
pz.set_enabled(False), pz.get_enabled()
pz.set_enabled(gpu=False), pz.set_enabled(), pz.get_enabled()
pz.set_enabled(cpu=True, gpu=True), pz.get_enabled()
time.monotonic_ns() <= pz.now_ns() <= time.monotonic_ns(), type(pz.now_ns())
pz.frame_index(), pz.frame(), pz.frame(), pz.frame_index()
pz.set_frame_history(1), pz.set_frame_history(10**6), pz.set_frame_history(Size.BIG)
pz.clear_frame_history(), pz.frame_index()
entered(pz.gpu_zone("x", Timer("timer"), queue="queue", a=1))
pz.add_gpu_zone("x", 0, 1.5, frame=0, depth=1, queue="queue", clock="cpu", a=1)
list(pz.Counters()), len(pz.Counters())
list(pz.Counters("cycles, a=cycles", {"b": "cycles"}, validate=["task-clock"]))
list(pz.Counters("software/config=1,config1=0/, a=software/config=2,config1=0/"))
pz.Counters("cycles").as_dict(), pz.Counters("cycles")[0], pz.Counters("cycles").elapsed_ns
pz.Counters("ipc").status("cycles"), type(pz.Counters("ipc").reason("cycles"))
pz.Counters("ipc").as_dict()["cycles"]
[steps(*each.split()) for each in ("stop", "close", "start stop stop", "start close start")]
timed(pz.Counters("task-clock", scope="process"))
benched(repeat=3, warmup=2, aggregate="median")
"""

# Each of these raises the same exception with the same message.
ERRORS = """
pz.zone()
pz.zone("a", "b")
pz.zone(name="x")
pz.zone("")
pz.zone(None)
pz.zone(b"x")
pz.zone("x", a=None)
pz.zone("x", a=[1])
pz.zone("x", a=fractions.Fraction(1))
pz.zone(double, a=b"x")
pz.zone(Holder, a=None)
pz.zone(staticmethod(Holder))
pz.zone(property())
pz.zone(functools.partialmethod(double))
pz.zone("x")(Holder)
pz.zone("x")(3)
pz.zone("x")(double, double)
pz.zone("x")(target=double)
raising_in(pz.zone("x"))
raising_in(pz.gpu_zone("x", Timer("timer")))
pz.zone(raising_in)(contextlib.nullcontext())
pz.tag("a")
pz.tag(a=1, b=None)
pz.count()
pz.count("n", 1, 2)
pz.count(3)
pz.count("")
pz.count("n", "1")
pz.count("n", None)
pz.count("n", 2**64)
pz.count("n", -(2**63) - 1)
pz.set_attrs("a")
pz.set_attrs(a=())
pz.set_thread_name("")
pz.set_thread_name(3)
pz.set_enabled(1)
pz.set_enabled(False, "no")
pz.set_frame_history(0)
pz.set_frame_history(10**6 + 1)
pz.set_frame_history(10**30)
entered(pz.gpu_zone("", Timer("timer")))
entered(pz.gpu_zone(3, Timer("timer")))
entered(pz.gpu_zone("x", Timer("timer"), a=None))
pz.gpu_zone("x", Timer(""))
pz.gpu_zone("x", Timer("timer"), queue=3)
pz.gpu_zone("x", "metal")
pz.gpu_zone("x", None)
pz.add_gpu_zone("", 0, 1)
pz.add_gpu_zone("x", 1, 0)
pz.add_gpu_zone("x", "0", 1)
pz.add_gpu_zone("x", 0, 1, depth=-1)
pz.add_gpu_zone("x", 0, 1, clock="wall")
pz.add_gpu_zone("x", 0, 1, queue="")
pz.add_gpu_zone("x", 0, 1, a=None)
pz.Counters(3)
pz.Counters(b"cycles")
pz.Counters({"a": 3})
pz.Counters({"a": "cycles, instructions"})
pz.Counters(pid="1")
pz.Counters(pid=-1)
pz.Counters(scope="machine")
pz.bench(3)
pz.bench(int, aggregate="sum")
pz.bench(int, repeat=0)
"""

# Each of these raises the same exception, in words that the interpreter chooses.
INTERPRETERS_ERRORS = """
pz.count("n", amount=2)
pz.set_thread_name(name="x")
pz.set_enabled(tpu=True)
pz.set_frame_history(1.5)
pz.frame(1)
pz.now_ns(1)
pz.zone("x").__exit__()
pz.gpu_zone()
pz.record(colour=True)
pz.record("a", "b")
pz.load()
pz.save_frames()
"""

# Each of these is tried with each of the VALUES, and must accept it or refuse it in both builds.
PLACES = """
pz.zone({})
pz.zone("x")({})
pz.zone("x", a={})
pz.zone(double, a={})
pz.tag(a={})
pz.count({})
pz.count("n", {})
pz.set_attrs(a={})
pz.set_thread_name({})
pz.set_enabled(gpu={})
pz.set_frame_history({})
entered(pz.gpu_zone({}, Timer("timer")))
entered(pz.gpu_zone("x", {}))
entered(pz.gpu_zone("x", Timer("timer"), queue={}))
entered(pz.gpu_zone("x", Timer("timer"), a={}))
pz.add_gpu_zone({}, 0, 1)
pz.add_gpu_zone("x", 0, {})
pz.add_gpu_zone("x", 0, 1, queue={})
pz.add_gpu_zone("x", 0, 1, a={})
pz.Counters("cycles", scope={})
pz.bench({}, "cycles", repeat=1)
"""
VALUES = """
None True 0 -1 2**63 2**64 10**5000 1.5 float("inf") 1j "" "x" "\\0" "\\udc80" "x"*10**5 b"x" ()
[1] {} Text("x") Size.BIG Index() fractions.Fraction(1) datetime.timedelta(1) object() int double
sys Holder() property(double) classmethod(double) generator(1)
"""

# With the argument `numpy`, these are added to the first table and to the last. (C and Python name
# NumPy's types differently.)
NUMPY_RESULTS = """
pz.tag(a=numpy.int8(1), b=numpy.float32(1), c=numpy.bool_(1), d=numpy.str_("x"))
pz.count("n", numpy.uint64(2**64 - 1)), pz.set_frame_history(numpy.int32(3))
"""
NUMPY_ERRORS = """
pz.tag(a=numpy.array(1))
pz.tag(a=numpy.complex64(1))
pz.tag(a=numpy.timedelta64(1, "ns"))
pz.count("n", numpy.str_("1"))
pz.set_enabled(numpy.bool_(1))
"""


class Text(str):
    pass


class Size(enum.IntEnum):
    BIG = 3


class Index:
    def __index__(self):
        return 3


class Holder:
    zone = pz.zone

    def __call__(self, number):
        return 2 * number


class Timer:
    def __init__(self, name):
        self.name = name

    def mark(self, *_):
        raise AssertionError("nothing is recording, so the device must be left alone")

    read = mark


def double(number, *, unused=None):
    """Twice the number."""
    return 2 * number


def generator(number):
    yield number


async def coroutine(number):
    return number


async def async_generator(number):
    yield number


async def first(iterator):
    return await iterator.__anext__()


@pz.zone
def marked(number):
    return number


def in_zones(target):
    return [pz.zone(target), pz.zone(target, a=1), pz.zone("x", a=1)(pz.zone(target))]


def described(function):
    tests = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    kind = [test(function) for test in tests]
    return function.__qualname__, function.__doc__, str(inspect.signature(function)), kind


def as_member(descriptor):
    return type("Owner", (), {"member": descriptor})().member


def members(thing):
    public = [name for name in dir(thing) if name[0] != "_"]
    return [name for name in public if not inspect.ismodule(getattr(thing, name))]


def entered(manager):
    with manager as value:
        return value


def raising_in(manager):
    with manager:
        raise KeyError("the program's own")


def timed(counters):
    with counters as same:
        time.sleep(0.001)
    return same is counters, counters.elapsed_ns > 0, counters.elapsed_ns == counters.elapsed_ns


def steps(*methods):
    counters = pz.Counters("task-clock")
    for method in methods:
        getattr(counters, method)()
    return type(counters.elapsed_ns)


def benched(**options):
    calls = []
    result = pz.bench(lambda: calls.append(1), "task-clock", **options)
    return len(calls), result.runs, result.kept, result.set_aside, type(result.elapsed_ns)


def outcome(case):
    try:
        return ["gives", repr(eval(case))]
    except Exception as error:
        return [type(error).__name__, str(error)]


def outcomes(table, parts=2):
    return {case: outcome(case)[:parts] for case in table.splitlines() if case}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=RuntimeWarning)  # of events that cannot be counted
    found = {
        "results": outcomes(RESULTS),
        "errors": outcomes(ERRORS) | outcomes(INTERPRETERS_ERRORS, parts=1),
        "combinations": {
            place.format(value): outcome(f"type({place.format(value)})")[0]
            for place in PLACES.strip().splitlines()
            for value in VALUES.split()
        },
    }
    if "numpy" in sys.argv:
        import numpy

        found["results"] |= outcomes(NUMPY_RESULTS)
        found["errors"] |= outcomes(NUMPY_ERRORS, parts=1)
    print(json.dumps(found))
