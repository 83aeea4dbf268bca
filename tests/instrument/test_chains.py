"""However a chain of marked generators is ended, each call has the work of its own steps.

The work is page faults, whose number is known. Without CPython's internals a call that is thrown
into has no counts instead.
"""

import contextlib
import itertools
import mmap
import types

import pytest
from helpers import rows, warnings_of

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY

pytestmark = pytest.mark.unsanitized

PAGES = 200

# How the chain is driven after its first step, and the units of work done inside it in all.
ENDINGS = {
    "send": (lambda chain: chain.send(None), 3),
    "raise": (lambda chain: chain.throw(IndexError()), 2),
    "return": (lambda chain: chain.throw(KeyError()), 3),
    "wait again": (lambda chain: (chain.throw(ValueError()), work(), chain.send(None)), 4),
    "close": (lambda chain: chain.close(), 2),
}


def work():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as pages:
        for at in range(0, len(pages), mmap.PAGESIZE):
            pages[at] = 1


def innermost():
    try:
        work()
        yield
        work()
    except KeyError:
        work()
    except ValueError:
        work()
        yield
        work()
    finally:
        work()


def generator(inside):
    yield from inside


async def coroutine(inside):
    await inside


class Passing:
    """An awaitable that is no generator, as libraries put around a coroutine."""

    def __init__(self, inside):
        self.inside = inside

    def __iter__(self):
        return self

    __await__ = __iter__

    def __next__(self):
        return self.inside.send(None)

    def throw(self, error, *rest):
        return self.inside.throw(rest[0] if rest else error)

    def close(self):
        self.inside.close()


def chains(link):
    """Yield a chain of three for each way to fill and mark it, with the names of its zones."""
    first = types.FunctionType(innermost.__code__, globals())
    if link is coroutine:
        first = types.coroutine(first)
    inners = [(first, []), (pz.zone("inner")(first), ["inner"])]
    middles = [(link, []), (Passing, []), (pz.zone("middle")(link), ["middle"])]
    for (inner, inner_names), (middle, middle_names) in itertools.product(inners, middles):
        yield pz.zone("outer")(link)(middle(inner())), ["outer", *middle_names, *inner_names]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("link", [generator, coroutine])
def test_each_call_has_the_faults_of_its_own_steps(link, ending):
    end, units = ENDINGS[ending]
    names = []
    with pz.record(events="page-faults") as rec:
        for chain, names_in_chain in chains(link):
            names += [*names_in_chain, "after"]
            chain.send(None)
            work()
            with contextlib.suppress(StopIteration, IndexError):
                end(chain)
            with pz.zone("after"):
                work()

    calls = rows(rec)
    assert [call["name"] for call in calls] == names
    status = {"raise": "error", "close": "cancelled"}.get(ending, "ok")
    for before, call in itertools.pairwise([{"call_id": None}, *calls]):
        is_outermost = call["name"] in ("outer", "after")
        assert call["parent_id"] == (None if is_outermost else before["call_id"])
        if call["name"] == "after":
            assert call["page-faults"] // PAGES == 1
        elif PUBLIC_API_ONLY and ending != "send":
            assert (call["status"], call["page-faults"], call["active_ns"]) == (status, None, None)
        else:
            assert (call["status"], call["page-faults"] // PAGES) == (status, units)
    assert not warnings_of(rec)
