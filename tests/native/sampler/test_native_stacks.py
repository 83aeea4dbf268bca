"""Samples inside native code have its frames, and never those of other code.

Each program stays in the state under test until its samples have been seen.
"""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from helpers import WITHOUT_SANITIZER, compiled, needs_perf, run, wait_for
from live_sampling import functions_of, processes_in, sampled, states_in, under_run, wait_until_seen
from machines import WITHOUT_PERF

from perfzone._marks import PUBLIC_API_ONLY

# Each of the two branches has functions of its own, so that a frame in the wrong place shows.
CALL_GRAPH = """
    #include <signal.h>
    #include <unistd.h>
    static volatile sig_atomic_t is_stopped;
    static void stop(int number) { is_stopped = number; }
    void stop_on_signal(int number) { signal(number, stop); }
    #define BRANCH(name) \\
        __attribute__((noinline)) static long name##_leaf(long turns) { \\
            volatile long sum = 0; \\
            for (long turn = 0; turn < turns && !is_stopped; turn++) sum ^= turn; \\
            is_stopped = 0; \\
            return turns < 0 ? sleep(999) + 1 : sum; \\
        } \\
        __attribute__((noinline)) static long name##_middle(long turns) { \\
            return name##_leaf(turns) + 1; \\
        } \\
        __attribute__((noinline)) long name(long turns) { return name##_middle(turns) + 1; }
    BRANCH(left)
    BRANCH(right)
"""
LEFT = ("left", "left_middle", "left_leaf")
RIGHT = ("right", "right_middle", "right_leaf")
FOREVER = 1 << 60


def library(*flags):
    Path("graph.c").write_text(CALL_GRAPH)
    command = ["cc", "-O1", "-shared", "-fPIC", *flags, "graph.c", "-o", "graph.so"]
    run(command, env=WITHOUT_SANITIZER)
    return """
        import ctypes
        graph = ctypes.CDLL("./graph.so")
        graph.left.argtypes = graph.right.argtypes = [ctypes.c_long]
    """


@contextlib.contextmanager
def killed_afterwards(starting):
    with starting as child:
        yield child
        os.killpg(child.pid, signal.SIGKILL)


def running_c(body, *flags, before=()):
    main = f'#include <perfzone.h>\nint main(void) {{ PZ_ZONE("main"); {body} }}'
    program = compiled(CALL_GRAPH + main, *flags)
    return killed_afterwards(under_run("--stacks", "1000", "--", program, before=before))


def running_python(source, before=()):
    return killed_afterwards(sampled(source, before))


def functions_in(state, library_name):
    return tuple(frame.function for frame in state.stack if library_name in Path(frame.file).name)


def seen(functions, library_name="graph.so"):
    """Wait for a state that has exactly these functions of a library."""
    return wait_for(
        lambda: next((s for s in states_in() if functions_in(s, library_name) == functions), None)
    )


def notes():
    return {one.native_note for one in processes_in()} - {None}


class TestCPrograms:
    @needs_perf
    @pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-O0", "-no-pie"]])
    def test_a_running_thread_has_its_whole_stack(self, flags):
        with running_c(f"return left({FOREVER});", *flags):
            state = seen(("_start", "main", *LEFT), "program")
        assert state.waiting is None
        assert all(frame.is_native and frame.line is None for frame in state.stack)

    @needs_perf
    def test_the_kernels_own_library_is_unwound(self):
        def is_below_main(state):
            return "main" in functions_in(state, "program") and state.stack[-1].file == "[vdso]"

        with running_c("for (;;) time(NULL);", "-include", "time.h"):
            wait_for(lambda: any(map(is_below_main, states_in())))

    def test_a_blocked_thread_has_its_whole_stack(self):
        with running_c("return left(-1);"):
            state = seen(("_start", "main", *LEFT), "program")
        assert state.waiting == "sleep"

    @needs_perf
    def test_code_without_frame_rules_has_only_its_leaf(self):
        flags = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
        with running_c(f"return left({FOREVER});", *flags):
            assert len(seen(("left_leaf",), "program").stack) == 1

    @needs_perf
    def test_no_stack_of_quick_calls_is_impossible(self):
        with running_c("for (;;) { left(30); right(30); }"):
            seen(("_start", "main", *LEFT), "program")
            seen(("_start", "main", *RIGHT), "program")
        possible = {("_start", "main", *branch[:n]) for branch in (LEFT, RIGHT) for n in (1, 2, 3)}
        for state in states_in():
            functions = functions_in(state, "program")
            is_of_graph = len(functions) > 1 and set(functions) & {*LEFT, *RIGHT}
            assert functions in possible or not is_of_graph

    @needs_perf
    def test_without_libdw_there_are_leaves_and_a_note(self):
        Path("libdw.c").write_text("int nothing;")
        run(["cc", "-shared", "libdw.c", "-o", "libdw.so.1"], env=WITHOUT_SANITIZER)
        with running_c(f"return left({FOREVER});", before=["env", f"LD_LIBRARY_PATH={Path.cwd()}"]):
            seen(("left_leaf",), "program")
        (note,) = notes()
        assert "libdw.so.1 is missing" in note


class TestPython:
    __test__ = not PUBLIC_API_ONLY  # Such a build has no Python stacks.

    @needs_perf
    def test_a_long_call_has_its_frames_below_its_line(self):
        with running_python(f"{library()}\n        graph.left({FOREVER})"):
            state = seen(LEFT)
        assert functions_of(state.stack) == ["<module>"]
        assert "_ctypes" in state.stack[1].file or "python" in Path(state.stack[1].file).name
        assert not any(frame.function.startswith(("Py_Run", "_start")) for frame in state.stack)

    @needs_perf
    def test_a_stripped_library_is_named_alone(self):
        with running_python(f"{library('-s')}\n        graph.left({FOREVER})"):
            seen(("left", "", ""))

    def test_a_wait_has_the_frames_of_its_library_until_that_changes(self):
        with running_python(f"{library()}\n        graph.left(-1)"):
            assert seen(LEFT).waiting == "sleep"
        library("-O0")
        seen(("", "", ""))

    @needs_perf
    def test_the_matcher_of_regular_expressions_is_found(self):
        def is_in_matcher(state):
            """A stripped interpreter has no name for it."""
            leaf = state.stack[-1]
            is_matcher = leaf.is_native and leaf.function in ("sre_ucs1_match", "")
            return is_matcher and functions_of(state.stack)[-1].endswith("match")

        with running_python("import re\nre.match('(a+)+b', 'a' * 99)"):
            wait_for(lambda: any(map(is_in_matcher, states_in())))

    def test_a_sleep_has_no_native_frames(self):
        with running_python("time.sleep(999)"):
            sleeping = wait_for(
                lambda: [state for state in states_in() if state.waiting == "sleep"]
            )
        assert not any(frame.is_native for state in sleeping for frame in state.stack)

    @needs_perf
    def test_a_line_never_keeps_the_native_frames_of_the_one_before(self):
        source = f"""{library()}
        graph.stop_on_signal({signal.SIGUSR1})
        def on_the_left():
            graph.left({FOREVER})
        def on_the_right():
            graph.right({FOREVER})
        def in_python():
            while True: pass
        on_the_left()
        on_the_right()
        in_python()
        """
        with running_python(source) as program:
            for branch in (LEFT, RIGHT):
                seen(branch)
                program.send_signal(signal.SIGUSR1)
            wait_until_seen("in_python")
        for state in states_in():
            functions = {frame.function for frame in state.stack}
            assert "on_the_left" in functions or not functions & set(LEFT)
            assert "on_the_right" in functions or not functions & set(RIGHT)
            assert "_PyEval_EvalFrameDefault" not in functions

    def test_where_perf_is_refused_python_goes_on_and_a_note_says_why(self):
        source = f"{library()}\n        graph.left({FOREVER})"
        with running_python(source, before=WITHOUT_PERF):
            (note,) = wait_for(notes)
            wait_until_seen("<module>")
        assert "the kernel refuses perf events" in note
