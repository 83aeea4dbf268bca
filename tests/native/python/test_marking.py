"""Marking Python code with zones, tags, counts and attributes, and the rows that result."""

import contextlib
import enum
import os
import socket
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pytest
from helpers import EVENTS, MS, flat, outline, python, row, rows, warnings_of

import perfzone as pz


@pytest.fixture(params=["recording", "idle"])
def either_state(request):
    with pz.record() if request.param == "recording" else contextlib.nullcontext():
        yield


def test_calls_nest_and_self_time_is_what_children_leave():
    with pz.record() as rec, pz.zone("outer"):
        for _ in range(2):
            with pz.zone("inner"):
                time.sleep(0.002)
    assert outline(rec) == ["outer", "outer/inner", "outer/inner"]
    outer, *inner = rows(rec)
    assert [call["depth"] for call in (outer, *inner)] == [0, 1, 1]
    assert outer["self_ns"] == outer["duration_ns"] - sum(call["duration_ns"] for call in inner)
    assert all(call["active_ns"] == call["duration_ns"] >= 2 * MS for call in inner)


def test_the_table_has_the_documented_columns():
    with pz.record() as rec, pz.zone("x", size=1):
        pass
    table = rec.calls()
    assert isinstance(table, pa.Table)
    assert table.column_names == [
        *("name", "host", "pid", "rank", "tid", "thread", "task", "call_id", "parent_id", "depth"),
        *("start_ns", "duration_ns", "self_ns", "active_ns", "cpu", "node", "frame", "status"),
        *(*EVENTS, "tag.size", "error", "stall_ns", "preempted_ns", "spawned_by", "automatic"),
        *("queue", "start_error_ns", "at_ns", "timestamp"),
    ]
    call = row(rec, "x")
    assert (call["host"], call["pid"]) == (socket.gethostname(), os.getpid())
    assert (call["tid"], call["status"]) == (threading.get_native_id(), "ok")
    assert [call[key] for key in ("rank", "task", "frame", "parent_id", "error")] == [None] * 5
    assert len(rec.calls("no such zone")) == 0


def test_times_are_on_the_monotonic_clock():
    readings = []
    with pz.record() as rec:
        for _ in range(20_000):
            before = time.monotonic_ns()
            with pz.zone("x"):
                inside = pz.now_ns()
            readings.append((before, inside, time.monotonic_ns()))
    before, inside, after = np.array(readings).T
    starts, durations = (rec.calls()[key].to_numpy() for key in ("start_ns", "duration_ns"))
    slack_ns = 1000  # the counter's rate is known to about 0.1%, and is used for 125 µs at most
    for earlier, later in [(before, starts), (starts, inside), (inside, starts + durations)]:
        assert (earlier <= later + slack_ns).all()
    assert (starts + durations <= after + slack_ns).all()


@pytest.mark.parametrize("events", [None, "none"])
def test_each_call_has_the_cpu_it_ran_on(events):
    allowed = os.sched_getaffinity(0)
    order = sorted(allowed)[:4] * 3
    try:
        with pz.record(events=events) as rec:
            for cpu in order:
                os.sched_setaffinity(0, {cpu})
                with pz.zone("x"):
                    pass
    finally:
        os.sched_setaffinity(0, allowed)
    assert [call["cpu"] for call in rows(rec)] == order
    for call in rows(rec):
        directory = f"/sys/devices/system/cpu/cpu{call['cpu']}"
        nodes = [name for name in os.listdir(directory) if name.startswith("node")]
        assert [f"node{call['node']}"] == (nodes or ["node0"])


def test_a_zone_keeps_its_file_and_line():
    line = sys._getframe().f_lineno
    with pz.record() as rec:
        with pz.zone("x"):
            pass
        with pz.zone("x"):
            pass
    assert flat(rec)["x"]["calls"] == 2
    assert flat(rec)["x"]["locations"] == [{"file": __file__, "line": line + at} for at in (2, 4)]


def test_a_zone_can_be_kept_reentered_and_given_to_an_exit_stack():
    kept = pz.zone("kept", n=1)
    with pz.record() as rec:
        with kept, kept, contextlib.ExitStack() as stack:
            stack.enter_context(pz.zone("stacked"))
        with kept:
            pass
    assert outline(rec) == ["kept", "kept/kept", "kept/kept/stacked", "kept"]
    assert [call["tag.n"] for call in rows(rec, "kept")] == [1, 1, 1]
    assert not warnings_of(rec)


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("given", "read"),
    [
        *((value, value) for value in (0, -(2**63), 2**64 - 1, 2.5, True, False, "", "é😀\0,")),
        *((np.int32(7), 7), (np.float32(0.5), 0.5), (np.bool_(True), True), (Colour.RED, "red")),
        (2**70, str(2**70)),
        ("\udc80", "\\xed\\xb2\\x80"),
    ],
)
def test_a_tag_keeps_its_value_and_type(given, read):
    with pz.record() as rec, pz.zone("x", first=given):
        pz.tag(later=given)
    call = row(rec, "x")
    assert repr(call["tag.first"]) == repr(call["tag.later"]) == repr(read)


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ([1, 2.5], [1.0, 2.5]),
        ([1, 2**63], [1, 2**63]),
        ([-1, 2**63], ["-1", str(2**63)]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([1, "a", True], ["1", "a", "True"]),
    ],
)
def test_tags_of_mixed_types_lose_nothing(given, read):
    with pz.record() as rec:
        for value in given:
            with pz.zone("x", value=value):
                pass
    assert repr(rec.calls()["tag.value"].to_pylist()) == repr(read)


def test_tags_and_counts_go_to_the_innermost_call():
    with pz.record() as rec:
        pz.tag(outside=1)
        with pz.zone("outer", state="begun"):
            pz.count("edges", 12)
            with pz.zone("inner"):
                pz.count("edges")
                pz.count("weight", 0.25)
                pz.count("weight", 1)
            pz.count("edges", 2**60 + 1)
            pz.tag(state="done", **{f"k{at}": at for at in range(20)})
    outer, inner = rows(rec)
    assert (outer["tag.edges"], inner["tag.edges"]) == (2**60 + 13, 1)
    assert (outer["tag.weight"], inner["tag.weight"]) == (None, 1.25)
    assert (outer["tag.state"], inner["tag.state"], outer["tag.k19"]) == ("done", None, 19)
    assert "tag.outside" not in outer


def test_attributes_mark_every_later_call_of_every_thread():
    python("""
        import threading
        def mark(name, **tags):
            with pz.zone(name, **tags):
                pass
        pz.set_attrs(model="small")
        with pz.record("rec"):
            with pz.zone("before"):
                pz.set_attrs(trial=3)
                for _ in range(10_000):
                    mark("many")
            thread = threading.Thread(target=mark, args=["thread"])
            thread.start()
            thread.join()
            mark("overridden", trial=9)
            pz.set_attrs(trial=None)
            mark("removed")
    """)
    assert {
        (call["name"], call["tag.model"], call["tag.trial"]) for call in rows(pz.load("rec"))
    } == {
        ("before", "small", None),
        ("many", "small", 3),
        ("thread", "small", 3),
        ("overridden", "small", 9),
        ("removed", "small", None),
    }


def test_threads_have_their_own_names_and_nesting():
    def work(name):
        with pz.zone("work"):
            if name:
                pz.set_thread_name(name)

    with pz.record() as rec, pz.zone("main"):
        for name in (None, "loader"):
            thread = threading.Thread(target=work, args=[name], name="given")
            thread.start()
            thread.join()
    assert outline(rec) == ["main", "work", "work"]
    assert rec.calls()["thread"].to_pylist() == [threading.current_thread().name, "given", "loader"]


def test_the_switch_can_be_thrown_inside_zones():
    try:
        with pz.record() as rec, pz.zone("a"):
            with pz.zone("b"):
                pz.set_enabled(cpu=False)
            with pz.zone("hidden", n=1):
                pz.set_enabled(gpu=True)
                with pz.zone("also hidden"):
                    pz.set_enabled(cpu=True, gpu=False)
                pz.tag(n=2)
                with pz.zone("c"):
                    pass
    finally:
        pz.set_enabled(cpu=True, gpu=True)
    assert outline(rec) == ["a", "a/b", "a/c"]
    assert "tag.n" not in rec.calls().column_names
    assert not warnings_of(rec)


def test_marks_do_nothing_and_create_nothing_without_a_recording(tmp_path):
    result = python(
        """
        descriptors = os.listdir("/proc/self/fd")
        with pz.zone("x", n=1):
            pz.tag(a=1), pz.count("b", 2), pz.set_attrs(c=3), pz.set_thread_name("d")
            assert pz.zone(lambda: 7)() == 7
        assert os.listdir("/proc/self/fd") == descriptors
        assert "perf_event" not in open("/proc/self/maps").read()
        """,
        env={"TMPDIR": str(tmp_path)},
    )
    assert result.stdout == result.stderr == ""
    assert os.listdir() == ["program.py"]


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("pz.zone('')", ValueError, "must not be empty"),
        ("pz.zone(3)", TypeError, "must be a str, not int"),
        ("pz.zone(None)", TypeError, "must be a str, not NoneType"),
        ("pz.zone(b'x')", TypeError, "must be a str, not bytes"),
        ("pz.zone()", TypeError, "takes one name"),
        ("pz.zone(name='x')", TypeError, "by position"),
        (
            "pz.zone('x', size=[1])",
            TypeError,
            "'size' must be an int, float, str or bool, not list",
        ),
        ("pz.zone('x', size=None)", TypeError, "'size'"),
        ("pz.zone(len, size=None)", TypeError, "'size'"),
        ("pz.zone('x')(3)", TypeError, "decorates a function"),
        ("pz.zone(dict)", TypeError, "decorate its methods"),
        ("pz.tag(a='fine', b=np.zeros(1))", TypeError, "'b'"),
        ("pz.tag('a', 1)", TypeError, "keywords only"),
        ("pz.count('edges', '3')", TypeError, "'edges' must be a float or an int"),
        ("pz.count('edges', 2**64)", OverflowError, "64 bits"),
        ("pz.count('', 1)", ValueError, "must not be empty"),
        ("pz.set_attrs(trial={})", TypeError, "attribute 'trial'"),
        ("pz.set_thread_name(1)", TypeError, "must be a str"),
        ("pz.set_enabled(cpu='no')", TypeError, "True or False"),
    ],
)
@pytest.mark.usefixtures("either_state")
def test_bad_input_raises_at_once(statement, error, words):
    with pytest.raises(error, match=words):
        eval(statement)


@pytest.mark.usefixtures("either_state")
def test_marks_leak_no_references():
    name, text = "".join(["le", "ak"]), "".join(["te", "xt"])

    def mark():
        with pz.zone(name, value=text):
            pz.tag(value=text)
            pz.count(name)
        with contextlib.suppress(TypeError):
            pz.zone(name, value=text, bad=None)

    for _ in range(100):  # until the interpreter has specialised the calls
        mark()
    before = sys.getrefcount(name), sys.getrefcount(text)
    for _ in range(100):
        mark()
    assert (sys.getrefcount(name), sys.getrefcount(text)) == before
