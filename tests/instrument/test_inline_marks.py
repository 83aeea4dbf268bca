"""What instructions inserted in a plain function could disturb, on whichever Pythons get them."""

import contextlib
import sys
import traceback

import cloudpickle
import pytest
from helpers import outline, rows, warnings_of

import perfzone as pz

REPEATS = 100  # This is enough for the interpreter to specialise the code.


def leave(how):
    for _ in "a":
        with contextlib.nullcontext():
            try:
                if how == "constant":
                    return 1
                if how == "value":
                    return [it for it in how if it in "aeiou"]
                if how == "caught":
                    return [1 / it for it in (1, 0)]
                if how == "raised":
                    raise KeyError(how)
            except ZeroDivisionError:
                return "handled"
            finally:
                how = None


def result_of(function, how):
    try:
        return function(how)
    except KeyError as error:
        return traceback.extract_tb(error.__traceback__)[-1].lineno


@pytest.mark.parametrize("how", ["constant", "value", "caught", "raised", "end"])
@pytest.mark.parametrize("is_pickled", [False, True])
def test_every_way_out_ends_the_call_once(how, is_pickled):
    marked = pz.zone(leave)
    if is_pickled:
        marked.__code__ = cloudpickle.loads(cloudpickle.dumps(marked.__code__))
    with pz.record() as rec:
        for _ in range(REPEATS):
            assert result_of(marked, how) == result_of(leave, how)
    ending = ("error", "KeyError") if how == "raised" else ("ok", None)
    assert [(call["status"], call["error"]) for call in rows(rec)] == [ending] * REPEATS
    assert outline(rec) == ["leave"] * REPEATS
    assert not warnings_of(rec)


@contextlib.contextmanager
def tracing(trace):
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("how", ["constant", "value", "caught", "raised", "end"])
@pytest.mark.parametrize("with_opcodes", [False, True])
def test_a_tracer_sees_the_same_lines(how, with_opcodes):
    def events_of(function):
        events = []

        def trace(frame, event, argument):
            frame.f_trace_opcodes = with_opcodes
            if frame.f_code.co_name == "leave" and event != "opcode":
                events.append((event, frame.f_lineno))
            return trace

        with tracing(trace):
            result_of(function, how)
        return events

    marked = pz.zone(leave)
    with pz.record() as rec:
        assert events_of(marked) == events_of(leave)
    assert outline(rec) == ["leave"]


def test_a_debugger_may_jump_back_to_the_first_line():
    @pz.zone("jumps")
    def jumps(seen):
        seen.append("first")
        seen.append("second")

    def trace(frame, event, argument):
        is_second_line = frame.f_lineno == frame.f_code.co_firstlineno + 3
        if event == "line" and is_second_line and seen == ["first"]:
            frame.f_lineno -= 1
        return trace

    seen = []
    with pz.record() as rec:
        with tracing(trace):
            jumps(seen)
        with pz.zone("after"):
            pass
    assert seen == ["first", "first", "second"]
    assert outline(rec) == ["jumps", "after"]
    assert not warnings_of(rec)


def test_functions_with_the_same_instructions_keep_their_own_constants_and_lines():
    def make(number, blank_lines):
        source = "\n" * blank_lines + f"def fail(): raise KeyError({number})"
        exec(source, namespace := {})
        return pz.zone(f"fail {number}")(namespace["fail"])

    with pz.record() as rec:
        for number in range(300):
            with pytest.raises(KeyError, match=f"^{number}$") as caught:
                make(number, blank_lines=number)()
            assert traceback.extract_tb(caught.tb)[-1].lineno == number + 1
    assert outline(rec) == [f"fail {number}" for number in range(300)]


def test_looking_through_the_constants_begins_no_call():
    @pz.zone("looks")
    def look_through(code):
        found = []
        for constant in code.co_consts:
            if not isinstance(constant, str | tuple):
                with contextlib.suppress(TypeError):
                    found += constant
        return found

    with pz.record() as rec:
        assert look_through(look_through.__code__) == []
    assert outline(rec) == ["looks"]
