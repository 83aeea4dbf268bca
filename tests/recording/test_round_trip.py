"""Whatever a program marks is what is read back."""

import collections
import contextlib

import pyarrow.compute as pc
from helpers import flat, warnings_of
from hypothesis import given
from hypothesis import strategies as st

import perfzone as pz

# This is the usual alphabet, which Hypothesis would find by trying to encode every character.
CHARACTERS = st.characters(exclude_categories=["Cs"])
values = st.one_of(
    st.fixed_dictionaries({}),
    st.fixed_dictionaries({"n": st.integers(-(2**63), 2**63 - 1)}),
    st.fixed_dictionaries(
        {"f": st.floats(allow_nan=False), "s": st.text(CHARACTERS, max_size=300)}
    ),
)

# These numbers of empty calls put a change of block, or the size limit, at any point.
FEW, ABOUT_A_BLOCK, HALF_THE_LIMIT = st.integers(0, 3), st.integers(3000, 4200), st.just(30_000)


def calls(children, paddings):
    return st.fixed_dictionaries(
        {
            "name": st.text(CHARACTERS, min_size=1, max_size=3),
            "style": st.sampled_from(["with", "decorator", "generator", "raises"]),
            "tags": values,
            "counts": st.lists(st.integers(-1000, 1000), max_size=3),
            "padding": st.one_of(paddings),
            "children": children,
        }
    )


def programs(*paddings):
    return st.recursive(
        st.just([]), lambda inner: st.lists(calls(inner, paddings), max_size=3), max_leaves=6
    )


def perform(call):
    def body():
        for amount in call["counts"]:
            pz.count("c", amount)
            yield
        for _ in range(call["padding"]):
            with pz.zone("padding"):
                pass
        for child in call["children"]:
            yield
            perform(child)

    zone = pz.zone(call["name"], **call["tags"])
    if call["style"] == "generator":
        list(zone(body)())
    elif call["style"] == "decorator":
        zone(lambda: list(body()))()
    else:
        with contextlib.suppress(KeyError), zone:
            list(body())
            if call["style"] == "raises":
                raise KeyError


def in_order(program, depth=0):
    for call in program:
        yield depth, call
        yield from in_order(call["children"], depth + 1)


@given(programs(FEW, ABOUT_A_BLOCK))
def test_every_call_comes_back_as_it_was_made(program):
    with pz.record() as rec:
        for call in program:
            perform(call)
    table = rec.calls()
    read = table.filter(pc.field("name") != "padding").to_pylist()
    for found, (depth, call) in zip(read, in_order(program), strict=True):
        tags = {
            key[4:]: value for key, value in found.items() if "tag." in key and value is not None
        }
        assert tags == call["tags"] | ({"c": sum(call["counts"])} if call["counts"] else {})
        assert (found["name"], found["depth"]) == (call["name"], depth)
        assert found["status"] == ("error" if call["style"] == "raises" else "ok")
    for name, node in flat(rec).items():
        assert node["self_ns"] == pc.sum(table.filter(pc.field("name") == name)["self_ns"]).as_py()
    assert not warnings_of(rec)


@given(programs(FEW, ABOUT_A_BLOCK, HALF_THE_LIMIT))
def test_the_size_limit_changes_no_count_and_loses_no_time(program):
    with pz.record(max_size="1M") as rec, pz.zone("everything"):
        for call in program * 2:
            perform(call)
    expected = collections.Counter(everything=1)
    for _, call in in_order(program * 2):
        expected.update({call["name"]: 1, "padding": call["padding"]})
    nodes = flat(rec)
    assert {name: node["calls"] for name, node in nodes.items()} == +expected
    assert sum(node["self_ns"] for node in nodes.values()) == nodes["everything"]["total_ns"]
    assert rec.report().as_dict()["retained_calls"] == len(rec.calls())
    assert not warnings_of(rec)
