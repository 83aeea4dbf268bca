"""A stack that is read from outside is the one that Python itself sees."""

import ctypes
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torn_stacks
from held_program import library, needs_layout, running
from helpers import python, wait_for
from stack_reader import Reader, RefusalError

pytestmark = needs_layout


def assert_read_rightly(source, holds, name="program.py"):
    with running(source, name) as program:
        for _ in range(holds):
            facts = program.next_hold()
            assert program.held_stack(facts["tid"]) == facts["stack"]


def test_every_kind_of_frame():
    source = """
        import asyncio, contextlib, functools

        class Shape:
            def __init__(self): hold()
            def __del__(self): hold()
            @property
            def area(self): return hold()

        def numbers():
            yield hold()
            try:
                yield
            except ValueError:
                yield hold()

        def relay():
            yield from numbers()

        async def ticks():
            await asyncio.sleep(0)
            yield hold()

        async def serve():
            async for _ in ticks():
                hold()

        def outer():
            cell = 1
            def inner(_):
                return [hold() for _ in range(cell)]
            sorted([1], key=functools.partial(inner))

        Shape().area
        steps = relay()
        next(steps), next(steps)
        steps.throw(ValueError)
        asyncio.run(serve())
        outer()
        class Body:
            hold()
        open("imported.py", "w").write("from holding import hold; hold()")
        __import__("importlib").invalidate_caches()
        import imported
    """
    assert_read_rightly(source, holds=10)


def test_the_specialised_forms_of_calls():
    source = """
        class Shape:
            def __init__(self, is_due): is_due and hold()
            def __getitem__(self, is_due): is_due and hold()

        def numbers():
            for count in range(200):
                yield count == 199 and hold()

        def main():
            for count in range(200):
                Shape(count == 199)[count == 199]
            for _ in numbers():
                pass
        main()
    """
    assert_read_rightly(source, holds=3)


def test_lines_that_are_far_apart_and_out_of_order():
    gap = "\n" * 5000
    source = f"def f():\n  print({gap}end=str(hold())[:0],{gap}flush=hold()){gap}  hold()\nf()"
    assert_read_rightly(source, holds=3)


def test_names_and_paths_that_are_not_ascii():
    source = """
        def café(): 函数()
        def 函数(): 𠀀()
        def 𠀀(): hold()
        café()
        class Text(str): pass
        café.__code__ = café.__code__.replace(co_qualname=Text("naïve"))
        café()
    """
    assert_read_rightly(source, holds=2, name=os.fsdecode("é𠀀".encode() + b"\xff.py"))


def test_functions_that_perfzone_has_marked():
    source = """
        import perfzone as pz

        @pz.zone
        def plain():
            with pz.zone("block"):
                return next(steps())

        @pz.zone
        def steps():
            hold()
            yield

        with pz.record("rec"):
            plain()
    """
    assert_read_rightly(source, holds=1)


def test_each_thread_is_found_as_it_comes_and_forgotten_once_it_has_gone():
    source = """
        import threading
        def work(): hold()
        hold()
        for _ in range(5):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        hold()
    """
    with running(source) as program:
        tids = []
        for _ in range(7):
            facts = program.next_hold()
            assert program.held_stack(facts["tid"]) == facts["stack"]
            tids.append(facts["tid"])

        def are_forgotten():
            for _ in range(100):
                program.reader.tick()
            return not any(map(program.reader.has_thread, tids[1:-1]))

        wait_for(are_forgotten)
        assert program.reader.has_thread(tids[0])


def test_a_thread_of_c_that_calls_back_after_the_tick_began():
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: hold())
        hold()
        thread = ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, callback, None)
        libc.pthread_join(thread, None)
    """
    with running(source) as program:
        program.held_stack(program.next_hold()["tid"])
        facts = program.next_hold()
        wait_until_asleep(facts["tid"])
        assert program.reader.read(facts["tid"]).frames[:2] == facts["stack"]


def test_a_child_that_a_thread_has_forked_and_the_end_of_the_program():
    source = """
        import atexit, os, threading, warnings
        warnings.simplefilter("ignore")
        def fork():
            if os.fork() == 0:
                hold()
                os._exit(0)
            os.wait()
        hold()
        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
        atexit.register(hold)
    """
    assert_read_rightly(source, holds=3)


def test_the_running_greenlet():
    source = """
        from greenlet import greenlet
        def work():
            hold()
            main.switch()
            hold()
        main, other = greenlet.getcurrent(), greenlet(work)
        other.switch()
        hold()
        other.switch()
    """
    assert_read_rightly(source, holds=3)


def test_a_deep_stack_keeps_its_innermost_frames():
    source = """
        import sys
        sys.setrecursionlimit(10_000)
        def descend(depth):
            return descend(depth - 1) if depth else hold()
        descend(1021)
        descend(5000)
    """
    with running(source) as program:
        facts = program.next_hold()
        assert len(facts["stack"]) == 1024
        assert program.held_stack(facts["tid"]) == facts["stack"]
        facts = program.next_hold()
        root, *frames = program.held_stack(facts["tid"])
        assert (root.function, tuple(frames)) == ("<outer frames>", facts["stack"][-1024:])


def test_code_that_takes_the_address_of_freed_code():
    source = """
        import gc
        for number in range(30):
            names = {"hold": hold}
            padding = "x = 1; " * (number % 3)
            text = "\\n" * (number % 2) + f"def made_{number:02}(): {padding}hold()"
            exec(compile(text, f"<made {number:02}>", "exec"), names)
            names[f"made_{number:02}"]()
            names.clear()
            gc.collect(0)
    """
    assert_read_rightly(source, holds=30)


def test_a_relative_path_is_found_after_the_program_has_changed_directory():
    source = """
        import os
        hold()
        os.mkdir("later")
        for path in ("early.py", "later/late.py"):
            open(path, "w").close()
        os.chdir("later")
        for path in ("./early.py", "late.py", "missing.py"):
            exec(compile("hold()", path, "exec"))
    """
    with running(source) as program:
        program.next_hold()
        found = [program.held_stack(program.next_hold()["tid"])[-2].file for _ in range(3)]
    assert found == [f"{Path.cwd()}/early.py", f"{Path.cwd()}/later/late.py", "missing.py"]


AWAITING = """
    import ctypes, threading, types

    def address_of(frame):
        '''A frame object points to its interpreter frame just after its f_back.'''
        return ctypes.c_size_t.from_address(id(frame) + object.__basicsize__ + 8).value

    class Pause:
        def __await__(self):
            for _ in numbers():
                yield

    def numbers():
        yield 1

    async def ticks():
        await Pause()
        yield

    class Wrapped:
        def __await__(self):
            return inner().__await__()

    async def inner():
        await anext(ticks(), None)

    @types.coroutine
    def legacy():
        yield from middle()

    async def middle():
        await Wrapped()

    async def outer():
        await legacy()
        hold()

    task = outer()
    task.send(None)
    with threading.Lock():
        hold(frame=address_of(task.cr_frame))
    task.send(None)
"""


def test_what_a_suspended_coroutine_awaits():
    with running(AWAITING) as program:
        frame = program.next_hold()["frame"]
        program.reader.tick()
        lines = Path("program.py").read_text().splitlines()
        found = [(it.function, lines[it.line - 1].strip()) for it in program.reader.awaits(frame)]
        assert found == [
            ("outer", "await legacy()"),
            ("legacy", "yield from middle()"),
            ("middle", "await Wrapped()"),
            ("inner", "await anext(ticks(), None)"),
            ("ticks", "await Pause()"),
            ("Pause.__await__", "yield"),
        ]
        assert program.reader.parked(frame) == program.reader.awaits(frame)[:1]
        program.next_hold()
        assert program.reader.awaits(frame) == ()  # It is running.


def test_a_thread_in_a_hot_loop_always_has_its_function_and_one_of_its_lines():
    command = [sys.executable, torn_stacks.PROGRAM, "hot_loop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
        try:
            reader = Reader(library(), program.pid, int(program.stdout.readline()))

            def leaf():
                reader.tick()
                stack = reader.read(program.pid)
                return stack and stack.frames and stack.frames[-1]

            def is_in_loop(frame):
                return torn_stacks.SOURCE[frame.line - 1].strip() in loop

            loop = ("while True:", "total += 1", "total %= 1000")
            wait_for(lambda: (frame := leaf()) and is_in_loop(frame))
            for _ in range(2000):
                frame = leaf()
                assert frame.function == "hot_loop"
                assert is_in_loop(frame)
        finally:
            program.kill()


def test_a_thread_that_is_held_is_known_not_to_have_moved():
    with running("hold()\nhold()") as program:
        tid = program.next_hold()["tid"]
        program.held_stack(tid)
        wait_for(lambda: (stack := program.reader.read(tid)) and stack.is_unmoved)
        program.next_hold()
        stack = program.reader.read(tid)
        assert stack is None or not stack.is_unmoved


def wait_until_asleep(pid):
    wait_for(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S")


def test_a_stack_that_changes_during_the_read_keeps_only_its_outer_part():
    source = """
        def first(): hold()
        def second(): hold()
        def main():
            first()
            second()
        main()
    """
    with running(source) as program:
        tid = program.next_hold()["tid"]
        program.held_stack(tid)
        wait_until_asleep(tid)
        before = program.held_stack(tid)

        @ctypes.CFUNCTYPE(None)
        def move_on():
            program.next_hold()
            wait_until_asleep(tid)

        program.reader.tick()
        ctypes.c_void_p.in_dll(library(), "interrupt").value = ctypes.cast(
            move_on, ctypes.c_void_p
        ).value
        stack = program.reader.read(tid)
        assert (stack.frames, stack.is_cut_short) == (before[:2], True)


def test_a_stack_that_has_been_seen_before_takes_three_system_calls_with_its_tick():
    source = """
        def steps(depth): yield from steps(depth - 1) if depth else [hold()]
        def descend(depth): return sorted([depth - 1], key=descend) if depth else next(steps(10))
        descend(10)
    """
    with running(source) as program:
        tid = program.next_hold()["tid"]
        program.held_stack(tid)
        wait_until_asleep(tid)
        for _ in range(2):
            stack = program.held_stack(tid)
        count = ctypes.c_long.in_dll(library(), "read_count")
        costs = []
        for _ in range(5):
            count.value = 0
            assert program.held_stack(tid) == stack
            costs.append(count.value)
        assert min(costs) == 3  # Now and then a tick walks the list of threads too.


def test_the_reader_survives_any_bytes():
    with running(AWAITING) as program:
        facts = program.next_hold()
        tid = facts["tid"]
        program.held_stack(tid)
        bytes_per_error = ctypes.c_int.in_dll(library(), "bytes_per_error")
        choose = random.Random(1)
        outcomes = set()
        for _ in range(100):
            reader = Reader(library(), facts["pid"], facts["layout"])
            try:
                for _ in range(30):
                    bytes_per_error.value = choose.choice([0, 10, 100, 1000])
                    reader.tick()
                    outcomes.add(reader.read(tid) is None)
                    reader.awaits(facts["frame"])
                    reader.examine(tid, facts["frame"])
            finally:
                bytes_per_error.value = 0
                reader.close()
        assert outcomes == {True, False}


def test_any_address_may_be_given_as_a_frame():
    with running(AWAITING) as program:
        frame = program.next_hold()["frame"]
        choose = random.Random(1)
        near = [frame + 8 * choose.randrange(-20_000, 20_000) for _ in range(3000)]
        for address in (0, 1, 7, 2**63, 2**64 - 1, *near):
            program.reader.tick()
            program.reader.awaits(address)
            program.reader.parked(address)
        assert program.reader.awaits(frame)[0].function == "outer"


@pytest.mark.parametrize(
    ("offset", "reason"), [(0, "another version of perfzone"), (400, "has overwritten")]
)
def test_a_layout_that_has_been_overwritten_is_refused(offset, reason):
    source = f"""
        import ctypes, _perfzone_stacks
        ctypes.memset(_perfzone_stacks.enrol() + {offset}, 255, 8)
        hold()
    """
    with running(source) as program, pytest.raises(RefusalError, match=reason):
        program.next_hold()


def test_the_extension_loads_nothing_else_and_leaves_the_gil_as_it_was():
    source = """
        import sys
        has_gil = getattr(sys, "_is_gil_enabled", bool)
        before = set(sys.modules), has_gil()
        import _perfzone_stacks
        _perfzone_stacks.enrol()
        print(set(sys.modules) - before[0], has_gil() == before[1])
    """
    assert python(source).stdout == "{'_perfzone_stacks'} True\n"


def test_a_subinterpreter_that_loads_the_extension_first_does_no_harm():
    source = """
        import sys
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        interpreters = __import__(name)
        other = interpreters.create()
        assert not interpreters.run_string(other, "import _perfzone_stacks as s; s.enrol()")
        interpreters.destroy(other)
        hold()
    """
    assert_read_rightly(source, holds=1)
