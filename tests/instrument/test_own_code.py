"""--auto marks the program's own functions, once each, however the program is started."""

import sys
from pathlib import Path

import pytest
from helpers import flat, outline, perfzone, python, run, script

import perfzone as pz


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def zones_under_auto(*program, **options):
    perfzone("run", "-o", "rec", "--auto", *program, **options)
    return outline(pz.load("rec"))


def test_a_library_among_the_programs_files_and_generated_code_are_left_out():
    write("library/__init__.py", "def helper(): pass")
    write("library-1.0.dist-info/RECORD", "library/__init__.py,sha256=x,19\r\n")
    write("mine.py", "def work(): pass")
    program = script("""
    import dataclasses, library, mine
    exec(compile("def render(): pass", "page.html", "exec"))
    library.helper(), render(), dataclasses.make_dataclass("Point", "x")(1), mine.work()
    """)
    assert zones_under_auto(program) == ["mine:work"]


def test_a_library_that_is_run_counts_as_the_program():
    write("data.json", "{}")
    assert "json.tool:main" in zones_under_auto("-m", "json.tool", "data.json")


def test_a_library_that_only_runs_the_users_code_does_not():
    write("test_it.py", "import unittest\nclass It(unittest.TestCase):\n def test(self): pass")
    assert zones_under_auto("-m", "unittest", "test_it") == ["test_it:It.test"]
    assert "unittest." not in str(pz.load("rec").report())


def test_nor_does_one_that_the_program_starts():
    program = script("""
    import subprocess
    def main():
        subprocess.run([sys.executable, "-m", "json.tool"], input=b"{}", check=True)
    main()
    """)
    assert zones_under_auto(program) == ["program:main"]


def test_a_decorated_function_is_one_zone():
    program = script("""
    import contextlib, functools
    @pz.zone
    def direct(): pass
    @pz.zone("through")
    @functools.cache
    def cached(): pass
    @pz.zone("coroutine")
    async def coroutine(): pass
    direct(), cached()
    with contextlib.suppress(StopIteration):
        coroutine().send(None)
    """)
    assert zones_under_auto(program) == ["direct", "through", "coroutine"]


def test_a_decorators_zone_outlasts_those_of_a_recording():
    @pz.zone("decorated")
    def both():
        pass

    with pz.record(zones=f"{__name__}:*.both") as chosen:
        both()
    with pz.record() as later:
        both()
    assert outline(chosen) == ["decorated", f"decorated/{__name__}:{both.__qualname__}"]
    assert outline(later) == ["decorated"]


@pytest.mark.parametrize(
    "wrapper",
    [["env", "PYTHONPATH=.", sys.executable], ["env", "-u", "PYTHONPATH", sys.executable, "-I"]],
)
def test_a_wrapper_may_replace_pythonpath(wrapper):
    write("app.py", "def work(): pass\nwork()")
    assert zones_under_auto("--", *wrapper, "app.py") == ["app:work"]


def test_no_python_loads_perfzone_unasked():
    check = "import sys; print('perfzone' in sys.modules)"
    assert run([sys.executable, "-c", check]).stdout == "False\n"
    assert perfzone("run", "--", sys.executable, "-c", check).stdout == "False\n"


def test_the_users_script_may_be_named_perfzone():
    write("tools/perfzone", "def work(): pass\nwork()")
    assert zones_under_auto("tools/perfzone") == ["perfzone:work"]


SUBINTERPRETER = """
    def in_subinterpreter(source, isolated):
        if sys.version_info >= (3, 13):
            import _interpreters as interpreters
            interpreter = interpreters.create("isolated" if isolated else "legacy")
        else:
            import _xxsubinterpreters as interpreters
            interpreter = interpreters.create(isolated=isolated)
        assert not interpreters.run_string(interpreter, source)
        interpreters.destroy(interpreter)
"""


def test_an_isolated_subinterpreter_is_told_why_it_cannot_import_perfzone():
    source = "try: import perfzone\nexcept ImportError as error: print(error, flush=True)"
    said = python(f"{SUBINTERPRETER}\n    in_subinterpreter({source!r}, True)").stdout
    # Before 3.12 every subinterpreter shares the GIL, and so can import it.
    assert ("put the zone in the main interpreter" in said) == (sys.version_info >= (3, 12))


@pytest.mark.parametrize("isolated", [False, True])
def test_a_subinterpreter_does_not_disturb_the_marks_of_the_main_one(isolated):
    write("later.py", "def work(): pass")
    source = "try: import perfzone; perfzone.zone(lambda: 0)\nexcept ImportError: pass"
    program = script(f"""{SUBINTERPRETER}
    in_subinterpreter({source!r}, {isolated})
    import later
    pz.zone("decorated")(lambda: later.work())()
    """)
    result = perfzone("run", "-o", "rec", "--zone", "later:work", program)
    assert list(flat(pz.load("rec"))) == ["decorated", "later:work"]
    assert "Error" not in result.stderr
