"""Zones that nobody wrote, and options that leave calls out."""

import ast
import gc
import inspect
import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    MS,
    PERFZONE,
    error_line,
    flat,
    outline,
    perfzone,
    row,
    rows,
    run,
    script,
    warnings_of,
)

import perfzone as pz


def write(name, source):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(inspect.cleandoc(source) + "\n")
    return name


def calls_by_name():
    return {name: node["calls"] for name, node in flat(pz.load("rec")).items()}


@pytest.mark.parametrize("jobs", [[], ["-j", "2"]])
@pytest.mark.parametrize("pattern", ["py_compile:compile", "compileall:compile_file"])
def test_compileall_has_one_call_for_each_file(pattern, jobs):
    package = Path(os.__file__).parent / "email"
    shutil.copytree(package, "sources", ignore=shutil.ignore_patterns("__pycache__", "*.rst"))
    perfzone("run", "-o", "rec", "--zone", pattern, "-m", "compileall", "-qf", *jobs, "sources")
    assert calls_by_name() == {pattern: len(list(Path("sources").rglob("*.py")))}
    assert not warnings_of(pz.load("rec"))


LIBRARY = '''
    import asyncio, inspect, pickle
    class Base:
        def method(self): return 1
    class Model(Base):
        def method(self, scale=2, /, *rest, __private=0, **more):
            """Documented."""
            return super().method() * scale
        @property
        def size(self): return 3
        @staticmethod
        def static(): return [x for x in (lambda: "ab")()]
    def closure(total):
        def inner(step):
            nonlocal total
            total += step
            return total
        return inner
    def items():
        yield (yield 1)
    async def stream():
        yield 4
    async def fetch():
        await asyncio.sleep(0)
        return [item async for item in stream()]
    def fails():
        raise KeyError
    def demonstrate():
        add, model, generator = closure(1), Model(), items()
        print(model.method(), model.size, Model.static(), add(1), add(2), asyncio.run(fetch()))
        print(next(generator), generator.send(5), list(generator))
        for function in (Model.method, add, items, stream, fetch):
            print(function.__qualname__, function.__doc__, inspect.signature(function))
            print(inspect.getsource(function), function.__code__.co_flags & 0x3AC)
        print(pickle.loads(pickle.dumps(fetch)) is fetch)
        fails()
'''


def test_marked_functions_behave_as_before():
    write("package/library.py", LIBRARY)
    program = write("app.py", "from package.library import demonstrate\ndemonstrate()")
    plain = run([sys.executable, program], status=1)
    marked = perfzone("run", "-o", "rec", "--zone", "package.*:*", program, status=1)
    assert marked.stdout == plain.stdout
    assert set(plain.stderr.splitlines()) <= set(marked.stderr.splitlines())
    once = "Base.method Model.method Model.size Model.static closure items stream fetch fails"
    assert calls_by_name() == {
        f"package.library:{name}": calls
        for name, calls in {
            **dict.fromkeys([*once.split(), "demonstrate"], 1),
            "closure.<locals>.inner": 2,
        }.items()
    }
    assert row(pz.load("rec"), "package.library:fails")["error"] == "KeyError"
    assert "package/library.py:25\n" in marked.stderr


@pytest.mark.parametrize("module", ["__main__", "app"])
def test_functions_of_the_main_script_are_marked_in_its_children_too(module):
    program = write(
        "app.py",
        """
        import multiprocessing, subprocess, sys
        def work(): pass
        def other(): pass
        if __name__ == "__main__":
            work(), other()
            if not sys.argv[1:]:
                subprocess.run([sys.executable, __file__, "child"])
                for method in ("fork", "spawn", "forkserver"):
                    worker = multiprocessing.get_context(method).Process(target=work)
                    worker.start(), worker.join()
                print(other.__code__.co_varnames, sys.path)
        """,
    )
    result = perfzone("run", "-o", "rec", "--zone", f"{module}:w*", "--zone=os:no*such", program)
    assert result.stdout == run([sys.executable, program]).stdout
    assert calls_by_name() == {f"{module}:work": 5}


def test_a_function_that_the_collector_has_cleared_is_no_error_at_exit():
    source = """
        import ctypes, types
        get_slot = ctypes.pythonapi.PyType_GetSlot
        get_slot.argtypes, get_slot.restype = (ctypes.py_object, ctypes.c_int), ctypes.c_void_p
        tp_clear = get_slot(types.FunctionType, 51)
        def cleared(): pass
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(tp_clear)(cleared)
    """
    result = perfzone("run", "-o", "rec", "--zone", "json:lods", write("app.py", source))
    assert "Traceback" not in result.stderr
    assert "'json:lods' matched nothing" in result.stderr


def test_the_hook_at_start_up_has_no_syntax_that_python_2_would_complain_of():
    (hook,) = Path(pz.__file__).parent.rglob("sitecustomize.py")
    nodes = list(ast.walk(ast.parse(hook.read_text())))
    assert not any(isinstance(node, (ast.JoinedStr, ast.AnnAssign)) for node in nodes)
    assert not any(getattr(node, "returns", None) for node in nodes)


def test_the_users_own_sitecustomize_still_runs():
    write("custom/sitecustomize.py", "print('customised')")
    program = write(
        "app.py", "import os, sitecustomize\nprint(sitecustomize.__file__)\nos.path.isdir('.')"
    )
    result = perfzone(
        "run", "-o", "rec", "--zone", "os:makedirs", program, env={"PYTHONPATH": "custom"}
    )
    assert result.stdout.splitlines()[1:] == [
        "customised",
        os.path.abspath("custom/sitecustomize.py"),
    ]


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("json:lods", "near it: json:loads"),
        ("jsn:loads", "json:loads"),
        ("json.encoder:py_scanstring", "near it: json.decoder:py_scanstring"),
        ("argparse:ArgumentParser.register", "near it: argparse:_ActionsContainer.register"),
        ("qqqq:zzzz", "modules that the program loads"),
    ],
)
def test_a_pattern_that_matched_nothing_is_reported_with_near_matches(pattern, hint):
    program = write("app.py", "import argparse, json\njson.dumps(1)")
    result = perfzone("run", "-o", "rec", "--zone", pattern, "--zone", "json:dumps", program)
    (warning,) = warnings_of(pz.load("rec"))
    assert f"'{pattern}' matched nothing" in result.stderr
    assert hint in warning


def test_record_marks_what_is_already_loaded_and_puts_it_back():
    code = json.dumps.__code__
    with pz.record(zones=["json:dumps", "json.encoder:JSONEncoder.encode"]) as rec:
        assert json.dumps([1]) == "[1]"
    assert outline(rec) == ["json:dumps", "json:dumps/json.encoder:JSONEncoder.encode"]
    assert json.dumps.__code__ is code


@pytest.mark.parametrize("frozen", ["before", "during"])
def test_functions_that_the_collector_has_frozen_are_marked_and_restored(frozen):
    write("library.py", LIBRARY)
    program = f"""
        import gc, library
        library.adder = library.closure(1)
        code = library.Model.size.fget.__code__
        {frozen == "before"} and gc.freeze()
        with pz.record("rec", zones=["library:*"]):
            library.Model().size, library.Model.static(), library.adder(1)
            gc.freeze()
        assert library.Model.size.fget.__code__ is code
    """
    run([sys.executable, script(program)])
    names = ["Model.size", "Model.static", "closure.<locals>.inner"]
    assert outline(pz.load("rec")) == [f"library:{name}" for name in names]


@pytest.mark.unsanitized
def test_auto_shows_the_hot_function_and_drops_those_too_short_to_measure():
    """A function is rightly kept if it is preempted during its trial, so there are several."""
    names = [f"tiny{number}" for number in range(6)]
    write("helper.py", "import json\ndef hot(): return json.dumps(sum(range(100_000)))")
    write(
        "small.py",
        "def rare(): pass\n"
        + "".join(f"def {name}(number): number == 5 and rare()\n" for name in names),
    )
    program = write(
        "app.py",
        f"""
        import helper, small
        def main():
            for name in {names}:
                tiny = getattr(small, name)
                for number in range(3000):
                    tiny(number)
                helper.hot()
                print(tiny.__code__.co_varnames)
        main()
        """,
    )
    result = perfzone("run", "-o", "rec", "--auto", program)
    rec = pz.load("rec")
    nodes = flat(rec)
    dropped = [f"small:{name}" for name in names if f"small:{name}" not in nodes]
    assert dropped
    assert {name for name in nodes if not name.startswith("small:")} == {"app:main", "helper:hot"}
    assert f"part of their callers: {dropped[0]}" in " ".join(result.stderr.split())
    assert outline(rec).count("app:main/small:rare") == len(dropped)
    assert outline(rec).count("app:main/helper:hot") == len(names)
    assert sum(node["self_ns"] for node in nodes.values()) == row(rec, "app:main")["duration_ns"]
    assert result.stdout == "('number',)\n" * len(names)


def test_collections_are_automatic_calls_under_what_they_interrupted():
    callbacks = list(gc.callbacks)
    with pz.record(gc=True) as rec, pz.zone("work"):
        cycle = []
        cycle.append(cycle)
        del cycle
        gc.collect()
    assert gc.callbacks == callbacks
    work, collection = row(rec, "work"), rows(rec, "gc")[-1]
    assert (collection["parent_id"], collection["tag.generation"]) == (work["call_id"], 2)
    assert collection["tag.collected"] >= 1
    assert (collection["automatic"], work["automatic"]) == (True, False)
    assert (flat(rec)["gc"]["automatic"], flat(rec)["work"]["automatic"]) == (True, False)


def test_collections_are_recorded_unless_turned_off(monkeypatch):
    monkeypatch.delenv("PERFZONE_NO_GC")
    program = write("app.py", "import gc, perfzone\ngc.collect()")
    assert "with pz.zone" in perfzone("run", "-o", "on", program).stderr
    perfzone("run", "-o", "off", "--no-gc", program)
    assert (list(flat(pz.load("on"))), list(flat(pz.load("off")))) == (["gc"], [])


def test_lazy_imports_hide_no_function_and_stop_no_command():
    write("helper.py", "import perfzone\ndef work(): perfzone.tag(size=1)")
    program = write("app.py", "import helper\nhelper.work()")
    lazy = {"PYTHON_LAZY_IMPORTS": "all"}  # From Python 3.15 an import waits for its first use.
    zones = ["--zone", "h*:w*", "--auto"]
    run([*PERFZONE, "run", "-o", "rec", *zones, program], env=lazy)
    assert calls_by_name() == {"helper:work": 1}
    run([*PERFZONE, "export", "rec", "-o", "calls.csv"], env=lazy)
    assert "helper:work" in Path("calls.csv").read_text()


def test_only_keeps_the_zones_that_match():
    with pz.record(only=["db.*", "[top]"]) as rec, pz.zone("[top]"), pz.zone("view", n=1):
        pz.tag(n=2)
        with pz.zone("db.query"), pz.zone("decode"):
            pass
    assert outline(rec) == ["[top]", "[top]/db.query"]
    assert "tag.n" not in rec.calls().column_names
    assert "Only zones that match" in str(rec.report())
    with pz.record(only="db.qery") as rec, pz.zone("db.query"):
        pass
    assert "matched no zone; near it: db.query" in warnings_of(rec)[0]


def test_skip_start_drops_the_warm_up():
    before = pz.now_ns()
    with pz.record(skip_start="300ms") as rec, pz.zone("main"):
        after = pz.now_ns()
        late_calls = 0
        while late_calls < 10:
            late_calls += pz.now_ns() > after + 300 * MS
            with pz.zone("step"):
                time.sleep(0.005)
    assert rows(rec)[0]["start_ns"] >= before + 300 * MS
    assert len(rows(rec, "step")) >= late_calls
    if after < before + 300 * MS:  # A busy disk can hold up the start of the recording for longer.
        assert set(outline(rec)) == {"step"}
    assert "first 300ms" in str(rec.report())


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        *(
            ("--max-size", size, "such as 256M")
            for size in ("lots", "1K", "1,5G", "9" * 30, "1.2.3M")
        ),
        *(("--skip-start", time, "such as 2s") for time in ("soon", "2 days", ".")),
        *(("--zone", pattern, "MODULE:FUNCTION") for pattern in ("json.loads", ":f", "a:b:c")),
    ],
)
def test_bad_values_are_refused_before_the_program_starts(option, value, words):
    program = write("app.py", "print('started')")
    assert words in error_line(perfzone("run", option, value, program, status=2))
    assert os.listdir() == [program]


@pytest.mark.parametrize("size", ["1M", "1 MiB", "1mb", "1024k", "0.001G", 2**20])
def test_sizes_can_be_written_in_the_usual_ways(size):
    with pz.record("rec", max_size=size):
        for _ in range(100_000):
            with pz.zone("x"):
                pass
    assert 0.7 < sum(file.stat().st_size for file in Path("rec").iterdir()) / 2**20 <= 1.025


def test_a_chosen_function_does_not_keep_its_modules_objects_from_being_finalized():
    program = script("""
    class Last:
        def __del__(self):
            os.write(1, b"finalized")
    last = Last()
    def work():
        pass
    work(), work()
    """)
    assert perfzone("run", "--zone", "__main__:work", program).stdout == "finalized"


def test_a_function_goes_by_the_package_that_offers_it():
    with pz.record(zones=["json:JSONDecoder.decode", "json:*.encode"]) as rec:
        json.loads(json.dumps(1))
    assert outline(rec) == ["json.decoder:JSONDecoder.decode"]
    assert rec.explain("JSONDecoder.decode").as_dict()["calls"] == 1


def test_auto_says_what_to_do_when_the_program_has_no_function():
    result = perfzone("run", "--auto", write("app.py", "import json\njson.dumps(1)"))
    assert "leaves installed packages out" in " ".join(result.stderr.split())
    assert "chose was called" in perfzone("run", "--zone", "json:loads", "app.py").stderr
