"""report --lines, and the report on a program with no zones, from samples with known answers."""

import re
import shlex
import sys
import textwrap
from pathlib import Path

import pytest
from handmade import File
from handmade_stacks import Samples
from helpers import MS, error_line, flat, perfzone, run, strict_json

import perfzone as pz
from perfzone.recording.stacks import Frame

MAIN = 42  # the tid of a handmade process's main thread
LIBRARY = "/usr/lib/python3.11"
QUERY = ["app.py:3 handle", f"{LIBRARY}/site-packages/db/wire.py:20 read"]
WAIT = f"{LIBRARY}/threading.py:320 Condition.wait"
RUNPY = ("<frozen runpy>", 198, "_run_module_as_main")


def write_requests(directory="rec"):
    """Ten calls. Each computes for 2 ms, and those of /export then wait for 20 ms more."""
    Path("app.py").write_text("def handle():\n    parse()\n    rows = db.query()\n")
    file = File()
    thread, samples = file.thread(), Samples(file)
    for index in range(10):
        start, is_export = (1 + 100 * index) * MS, index < 4
        end = start + (22 if is_export else 2) * MS
        thread.begin("server", start)
        thread.tag("route", "/export" if is_export else "/")
        thread.call("request", start, end)
        thread.end(end)
        samples.fill(thread, start, start + 2 * MS, ["app.py:2 handle"])
        samples.fill(thread, start + 2 * MS, end, QUERY, "socket", "10.0.0.1:5432")
        samples.fill(thread, end, end + 50 * MS, ["app.py:9 between"])
    samples.write(directory)


def report(*arguments):
    return strict_json(perfzone("report", "--format", "json", *arguments).stdout)


def costs(document):
    return [(each["line"], each["waiting"], each["total_ns"] / MS) for each in document["lines"]]


def test_the_lines_of_the_whole_program_and_of_a_zone():
    write_requests()
    assert costs(report("rec", "--lines")) == [(9, None, 500), (20, "socket", 80), (2, None, 20)]
    found = report("rec", "--lines", "request")
    assert costs(found) == [(20, "socket", 80), (2, None, 20)]
    assert (found["sampled"]["calls"], found["sampled"]["samples"]) == (10, 100)
    first = found["lines"][0]
    assert (first["on"], first["share"], first["samples"]) == ("10.0.0.1:5432", 0.8, 80)
    own = {"file": "app.py", "line": 3, "function": "handle", "source": "    rows = db.query()"}
    assert first["own"] == own
    assert pz.load("rec").report(lines="request").as_dict() == found

    text = " ".join(perfzone("report", "rec", "--lines", "request").stdout.split())
    assert (
        "~80.0ms 80.0% 80 app.py:3 in handle, inside db/wire.py:20 in read, "
        "waiting on a socket to 10.0.0.1:5432 | rows = db.query()"
    ) in text
    assert "Estimated from 100 stack samples" in text
    assert "--zone" not in text


def test_where_chooses_by_inherited_tags_and_min_ms_hides():
    write_requests()
    assert costs(report("rec", "--lines", "request", "--where", "route=/")) == [(2, None, 12)]
    assert costs(report("rec", "--lines", "request", "--min-ms", "50")) == [(20, "socket", 80)]
    assert "and 1 more line" in perfzone("report", "rec", "--lines", "--min-ms", "50").stdout


@pytest.mark.parametrize(
    ("arguments", "zone"),
    [
        ("--lines rec", None),
        ("--lines rec request", "request"),
        ("--lines request rec", "request"),
        ("--lines=request rec", "request"),
        ("--lines request", "request"),
        ("--lines", None),
    ],
)
def test_the_recording_is_not_taken_for_a_zone_nor_a_directory_for_the_recording(arguments, zone):
    pz_directory = Path("rec")
    with pz.record(pz_directory):
        pass
    for file in pz_directory.glob("*.pzr"):
        file.unlink()
    write_requests()
    Path("request").mkdir()
    assert report(*arguments.split())["sampled"]["zone"] == zone


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--lines gone.pz", "no recording at gone.pz"),
        ("rec --lines reqest", "did you mean 'request'"),
        ("rec --lines request server", "one zone at most"),
        ("rec --lines --where route=/", "--lines ZONE"),
        ("rec --lines request --by route", "no --by"),
        ("rec --lines --sort p99", "no --flat, --depth, --sort"),
        ("rec --lines -o page.html", "--format html"),
        ("plain --lines", "no stack samples; record with `perfzone run` and no --no-stacks"),
    ],
)
def test_what_cannot_be_shown_is_refused_with_the_fix(arguments, words):
    write_requests()
    File().write("plain/process.pzr")
    assert words in error_line(perfzone("report", *arguments.split(), status=2))


@pytest.mark.unsanitized
def test_a_plain_report_on_zones_with_samples_loads_no_numpy():
    write_requests()
    imports = run([sys.executable, "-X", "importtime", "-m", "perfzone", "report", "rec"])
    assert "request" in imports.stdout
    assert "perfzone.queries.reports" in imports.stderr
    assert "numpy" not in imports.stderr


def write_threads(main, *others):
    """Each thread is a list of (ms, frame, waiting), one after another."""
    samples = Samples()
    for tid, parts in enumerate([main, *others], MAIN):
        now = 0
        for ms, frame, waiting in parts:
            samples.fill(tid, now, now + ms * MS, [frame], waiting)
            now += ms * MS
    samples.write("rec")


def test_idle_threads_are_left_out_and_the_main_threads_wait_is_not():
    spare = [(1000, WAIT, "lock")]
    heartbeat = [(1000, "app.py:30 beat", "sleep")]
    main = [
        (300, "app.py:5 work", None),
        (100, "app.py:5 work", "cpu"),
        (600, "app.py:6 f", "sleep"),
    ]
    write_threads(main, heartbeat, *[spare] * 20)
    found = report("rec")
    assert costs(found) == [(6, "sleep", 600), (5, None, 400)]
    assert (found["sampled"]["idle_ns"], found["sampled"]["preempted_ns"]) == (21000 * MS, 100 * MS)
    assert "~21.0s in which threads were idle" in perfzone("report", "rec").stdout


def test_waits_count_if_nothing_else_explains_the_run():
    download = [(990, "app.py:8 fetch", "socket"), (10, "app.py:9 fetch", None)]
    write_threads([(1000, WAIT, "lock")], download, download)
    assert costs(report("rec")) == [(8, "socket", 1980), (9, None, 20)]
    write_threads([(1000, "app.py:2 main", "lock")], [(1000, WAIT, "lock")])
    assert costs(report("rec")) == [(2, "lock", 1000)]


def test_a_run_that_is_too_short_is_told_how_to_mark_zones():
    write_threads([(45, "app.py:5 work", None)])
    assert 'with pz.zone("load")' in perfzone("report", "rec").stdout
    assert "lines" not in report("rec")
    assert costs(report("rec", "--lines")) == [(5, None, 45)]


def test_an_installed_programs_own_package_stands_in_for_the_users_code():
    tool = f"{LIBRARY}/site-packages/tool"
    start = [RUNPY, f"{tool}/__main__.py:1 <module>"]
    samples = Samples()
    for at, leaf in enumerate(["json/decoder.py:353 decode", "re/_parser.py:9 parse"]):
        stack = [*start, f"{tool}/cli.py:7 load", f"{LIBRARY}/{leaf}"]
        samples.fill(MAIN, at * 100 * MS, (at + 1) * 100 * MS, stack)
    samples.write("rec")
    assert re.search(
        r"~200ms +100% +200  tool/cli.py:7 in load\n", perfzone("report", "rec").stdout
    )


def test_native_code_is_named_although_preempted_samples_do_not_show_it():
    samples = Samples()
    samples.fill(MAIN, 0, 20 * MS, ["app.py:3 pack", Frame("/lib/libz.so", None, "deflate", True)])
    samples.fill(MAIN, 20 * MS, 200 * MS, ["app.py:3 pack"], "cpu")
    samples.fill(MAIN, 200 * MS, 300 * MS, [], "cpu")
    samples.write("rec")
    text = perfzone("report", "rec").stdout
    assert "200  app.py:3 in pack, in deflate (libz.so)" in text
    assert "100  an unknown place, waiting for a CPU" in text


def test_a_comprehension_is_part_of_its_line():
    samples = Samples()
    samples.fill(MAIN, 0, 40 * MS, ["app.py:3 total"])
    samples.fill(MAIN, 40 * MS, 100 * MS, ["app.py:3 total", "app.py:3 total.<locals>.<genexpr>"])
    samples.write("rec")
    assert costs(report("rec")) == [(3, None, 100)]


def test_the_users_text_stays_text():
    name = "[red]\x1b[2J\n.py"
    Path(name).write_text("print('\x1b]0;title\x07 [/bold]')\n")
    samples = Samples()
    samples.fill(MAIN, 0, 100 * MS, [Frame(name, 1, "f\x1b[31m")], "file", "/tmp/\r\x9b")
    samples.write("rec")
    text = perfzone("report", "rec").stdout
    assert all(line.isprintable() for line in text.split("\n"))
    assert all(words in text for words in (r"[red]\x1b[2J\n.py:1", r"\x07 [/bold]", r"/tmp/\r\x9b"))
    assert report("rec")["lines"][0]["file"] == name


WORK = """
def step():
    return 1

class Engine:
    def step(self):
        return 1

def main():
    def inner():
        return 1
    for _ in range(7):
        step()
        Engine().step()
        inner()

if __name__ == "__main__":
    main()
"""
CALLS = {"step": (13, 3), "Engine.step": (14, 7), "main.<locals>.inner": (15, 11)}


@pytest.mark.parametrize(
    ("file", "program", "function", "pattern"),
    [
        ("my-app.py", "my-app.py", "step", "my-app:step"),
        ("a,[b].py", "a,[b].py", "Engine.step", "__main__:Engine.step"),
        ("pkg/tool.py", "pkg/tool.py", "main.<locals>.inner", "tool:main.inner"),
        ("pkg/__main__.py", "-m pkg", "step", "*pkg.__main__:step"),
        ("pkg/core.py", "import pkg.core as it", "Engine.step", "pkg.core:Engine.step"),
        ("pkg/__init__.py", "import pkg as it", "step", "pkg:step"),
        ("space/core.py", "import space.core as it", "step", "*core:step"),
    ],
)
def test_the_suggested_zone_works_when_pasted(file, program, function, pattern):
    Path("pkg").mkdir()
    Path("space").mkdir()
    Path("pkg/__init__.py").touch()
    path = Path(file).absolute()
    path.write_text(WORK)
    outer = [RUNPY] * program.startswith("-m") + [(str(path), 18, "<module>")]
    if program.startswith("import"):
        Path("start.py").write_text(f"{program}\nit.main()\n")
        program, outer = "start.py", [(str(Path("start.py").absolute()), 2, "<module>")]
    call_line, line = CALLS[function]
    samples = Samples()
    stack = [*outer, (str(path), call_line, "main"), (str(path), line, function)]
    samples.fill(MAIN, 0, 100 * MS, stack)
    samples.write("rec")

    assert report("rec")["sampled"]["suggested_zone"] == pattern
    _, _, *flags, _ = shlex.split(perfzone("report", "rec").stdout.splitlines()[-1])
    perfzone("run", "-o", "next", *flags, *program.split())
    (zone,) = [zone for zone in flat(pz.load("next")).values() if not zone["automatic"]]
    assert (zone["name"].partition(":")[2], zone["calls"]) == (function, 7)


def suggestion(source, *turns):
    """Each turn is a list of (line, function), and they follow each other twenty times over."""
    path = Path("app.py").absolute()
    path.write_text(textwrap.dedent(source))
    samples = Samples()
    for at, turn in enumerate(turns * 20):
        frames = [(str(path), *each) if isinstance(each, tuple) else each for each in turn]
        samples.fill(MAIN, at * 5 * MS, (at + 1) * 5 * MS, [(str(path), 1, "<module>"), *frames])
    samples.write("rec")
    return report("rec")["sampled"]["suggested_zone"]


def test_a_handler_that_a_library_calls_again_and_again_is_suggested():
    source = "main()\ndef main(): serve()\ndef handle(): pass"
    serving = [(2, "main"), f"{LIBRARY}/socketserver.py:1 serve"]
    assert suggestion(source, serving, [*serving, (3, "handle")]) == "app:handle"
    assert suggestion(source, [(2, "main")]) is None


def test_a_coroutine_that_only_loops_is_not_suggested_for_being_resumed_often():
    source = """run()
async def worker():
    while True:
        await job()
async def job(): pass
async def serve(): await worker()
"""
    loop = [f"{LIBRARY}/asyncio/base_events.py:1 run_forever"]
    assert suggestion(source, loop, [*loop, (6, "serve"), (4, "worker"), (5, "job")]) == "app:job"


def test_a_generators_steps_are_not_taken_for_calls():
    source = "main()\ndef main(): list(rows())\ndef rows(): yield parse()\ndef parse(): pass"
    assert (
        suggestion(source, [(2, "main")], [(2, "main"), (3, "rows"), (4, "parse")]) == "app:parse"
    )


def test_explain_points_the_same_way():
    source = "for _ in range(9): step()\ndef step(): pass"
    assert suggestion(source, [(2, "step")]) == "app:step"
    assert "--zone app:step" in error_line(perfzone("explain", "rec", "step", status=2))
