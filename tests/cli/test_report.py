"""`perfzone report` and `perfzone export`."""

import csv
import io
import itertools
import json
import os
import pty
import subprocess
from pathlib import Path

import pyarrow.parquet
import pytest
from handmade import File
from helpers import MS, PERFZONE, error_line, perfzone, rows, run
from rich.cells import cell_len

import perfzone as pz

HOSTILE = [
    *('say "hi", twice', "two\nlines", "nul\0a", "nul\0b", "\x1b[31mred", "😀" * 70, "\udc80"),
    *("\udc81", "</script>", "[bold]x[/bold]", "=1+1", "@cmd", "-2", "x" * 10_000),
]


@pytest.fixture
def rec():
    file = File()
    thread = file.thread()
    thread.begin("frame", 0)
    for start in (10, 20, 30):
        thread.begin("draw", start * MS)
        thread.call("blit", start * MS, start * MS + 1500)
        thread.count(1, 400)
        thread.end((start + 2) * MS)
    thread.begin("physics", 40 * MS)
    thread.count(0, 10 * MS)
    thread.count(2, 1)
    thread.end(90 * MS)
    thread.end(100 * MS)
    file.thread().call("draw", 0, 25 * MS)
    return file.load()


@pytest.fixture
def hostile():
    with pz.record("hostile") as rec:
        for name in HOSTILE:
            with pz.zone(name, **{name: name[:100]}):
                pass
    return rec


def table(*options):
    lines = perfzone("report", "handmade", *options).stdout.split("\n\n")[1].splitlines()
    rows = itertools.takewhile(lambda line: not line.startswith("calls:"), lines[1:])
    return [line[: line.index(" ", len(line) - len(line.lstrip()))] for line in rows]


def test_the_text_report(rec):
    expected = """\
9 calls of 4 zones in 100ms, on 2 threads

zone       calls   total    self  share     p50     p99     max     cpu  faults  switches
frame          1   100ms  44.0ms  80.0%   100ms   100ms   100ms  90.0ms   1,200         1
  physics      1  50.0ms  50.0ms  40.0%  50.0ms  50.0ms  50.0ms  40.0ms       0         1
  draw         3  6.00ms  6.00ms   4.8%  2.00ms  2.00ms  2.00ms  6.00ms   1,200         0
    blit       3  4.50µs  4.50µs  <0.1%  1.50µs  1.50µs  1.50µs  4.50µs       0         0
draw           1  25.0ms  25.0ms  20.0%  25.0ms  25.0ms  25.0ms  25.0ms       0         0
calls: how many finished.  total: their time from start to end.  self: total less the zones inside.
share: of all the time in zones.  p50: the median call.  p99: 99% of calls took no longer.
max: the slowest call.  cpu: time on a CPU.  faults: page faults.
switches: times that it left the CPU.

p50 and p99 are exact to 0.8%.
"""
    assert f"{rec.report()}\n" == expected
    hint = "To look through the calls in a browser:\n  perfzone report handmade -o report.html\n"
    assert perfzone("report", "handmade").stdout == f"{expected}\n{hint}"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--flat"], ["frame", "physics", "draw", "blit"]),
        (["--flat", "--sort", "self"], ["physics", "frame", "draw", "blit"]),
        (["--flat", "--sort", "calls"], ["draw", "blit", "frame", "physics"]),
        (["--sort", "name"], ["draw", "frame", "  draw", "    blit", "  physics"]),
        (["--sort", "page-faults"], ["frame", "  draw", "    blit", "  physics", "draw"]),
        (["--depth", "1"], ["frame", "draw"]),
        (["--min-ms", "6.5"], ["frame", "  physics", "draw"]),
    ],
)
@pytest.mark.usefixtures("rec")
def test_rows_are_chosen_and_ordered(options, names):
    assert table(*options) == names


def test_by_thread(rec):
    threads = rec.report(by_thread=True).as_dict()["threads"]
    roots = [(thread["tid"], thread["zones"][0]["name"]) for thread in threads]
    assert roots == [(101, "frame"), (102, "draw")]
    text = perfzone("report", "handmade", "--by-thread").stdout
    assert text.index("tid 101") < text.index("physics") < text.index("tid 102")


def test_the_json_report(rec):
    perfzone("report", "handmade", "-o", "report.json")
    report = json.loads(perfzone("report", "handmade", "--format", "json").stdout)
    assert report == json.loads(Path("report.json").read_text()) == rec.report().as_dict()
    assert (report["schema"], report["dropped"], report["warnings"]) == (1, 0, [])
    draw = report["zones"][0]["children"][1]
    assert (draw["name"], draw["calls"], draw["total_ns"]) == ("draw", 3, 6 * MS)
    assert draw["self_ns"] == 6 * MS - 4500
    assert draw["counters"]["page-faults"] == {"value": 1200, "status": "exact", "reason": None}
    assert [node["calls"] for node in report["flat"] if node["name"] == "draw"] == [4]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["report", "--sort", "speed"], "choose from total, self"),
        (["report", "--depth", "0"], "from 1"),
        (["report", "--depth", "deep"], "deep"),
        (["report", "--min-ms", "nan"], "0 or more"),
        (["report", "--format", "xml"], "json"),
        (["report", "-o", "no/such/place"], "cannot write no/such/place"),
        (["export", "-o", "calls.txt"], "add --format"),
        (["export", "--format", "csv", "-o", "/dev/full"], "No space left"),
    ],
)
@pytest.mark.usefixtures("rec")
def test_bad_options_get_one_line(arguments, words):
    assert words in error_line(perfzone(arguments[0], "handmade", *arguments[1:], status=2))


def on_terminal(command, **env):
    ours, theirs = pty.openpty()
    run(command, stdout=theirs, stderr=theirs, capture_output=False, env={"TERM": "xterm", **env})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(1 << 16).decode()


@pytest.mark.usefixtures("rec")
def test_colour_is_for_terminals_that_want_it():
    command = [*PERFZONE, "report", "handmade"]
    assert "\x1b[36m" in on_terminal(command)
    assert "\x1b" not in on_terminal(command, NO_COLOR="1")


def test_only_a_long_read_shows_progress():
    source = """if True:
        import sys, time
        from perfzone.cli.support.terminal import progress_bar
        with progress_bar("Reading") as progress:
            time.sleep(float(sys.argv[1]))
            progress(0.5)
        print("done")
    """
    assert "50%" in on_terminal([PERFZONE[0], "-c", source, "0.6"])
    assert on_terminal([PERFZONE[0], "-c", source, "0"]) == "done\r\n"
    assert not run([PERFZONE[0], "-c", source, "0.6"]).stderr


@pytest.mark.parametrize("command", ["report", "export"])
@pytest.mark.usefixtures("rec")
def test_a_closed_pipe_is_no_error(command):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [*PERFZONE, command, "handmade"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (-13, b"")


@pytest.mark.parametrize("env", [{}, {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}])
@pytest.mark.usefixtures("hostile")
def test_any_name_is_plain_text_in_a_terminal(env):
    text = perfzone("report", "hostile", env=env).stdout
    assert text.replace("\n", "").isprintable()
    for shown in ("two\\nlines", "\\x1b[31mred", "[bold]x[/bold]", "nul\\x00a"):
        assert shown in text
    assert env or max(map(cell_len, text.splitlines())) <= 100


def test_any_name_stays_distinct_in_json_and_parquet(hostile):
    report = json.loads(perfzone("report", "hostile", "--format", "json").stdout)
    assert len({node["name"].encode() for node in report["zones"]}) == len(HOSTILE)
    assert all(len(hostile.calls(name)) == 1 for name in HOSTILE)
    perfzone("export", "hostile", "-o", "calls.parquet")
    assert pyarrow.parquet.read_table("calls.parquet").equals(hostile.calls())


def test_csv_holds_every_call_and_no_formula(hostile):
    perfzone("export", "hostile", "--format", "csv", "-o", "calls")
    text = Path("calls").read_text()
    assert text == perfzone("export", "hostile").stdout
    read = list(csv.DictReader(io.StringIO(text), strict=True))
    for cells, call in zip(read, rows(hostile), strict=True):
        quote = "'" if call["name"].startswith(("=", "@", "-")) else ""
        assert cells["name"] == quote + call["name"]
        assert (cells["duration_ns"], cells["frame"]) == (str(call["duration_ns"]), "")
    assert read[HOSTILE.index("=1+1")]["tag.=1+1"] == "'=1+1"


def test_an_empty_recording_exports_its_columns():
    with pz.record("rec"):
        pass
    assert perfzone("export", "rec").stdout.startswith('"name","host",')
    assert "No calls of your own zones" in perfzone("report", "rec").stdout


def test_what_was_left_out_is_still_said_of_a_part():
    with pz.record(only="kept") as rec, pz.zone("kept", size=1):
        pass
    assert "Only zones that match 'kept'" in str(rec.report(where="size=1"))
    assert "Only zones that match 'kept'" in str(rec.explain("kept"))


def test_a_name_too_long_for_a_file_is_a_zone_or_a_clear_error():
    name = "x" * 300
    with pz.record("rec"), pz.zone(name):
        pass
    assert "too few calls" in perfzone("explain", name).stdout
    for arguments in (("report", "rec", "-o", name), ("compare", name, "rec")):
        assert "too long" in error_line(perfzone(*arguments, status=2))


def test_an_output_that_cannot_be_written_is_refused_before_the_work():
    assert "directory" in error_line(perfzone("stat", "-o", ".", "--", "touch", "ran", status=2))
    assert not Path("ran").exists()


def test_a_long_table_keeps_its_largest_rows_unless_told_otherwise():
    file = File()
    thread = file.thread()
    thread.begin("root", 1)
    for number in range(1, 101):
        thread.call(f"part{number}", number * 1000 * MS, number * 1001 * MS)
    thread.end(200_000 * MS)
    rec = file.load()

    def parts(report):
        return [
            int(line.split()[0][4:])
            for line in str(report).splitlines()
            if line.lstrip()[:4] == "part"
        ]

    assert parts(rec.report()) == parts(rec.report(flat=True)) == list(range(100, 61, -1))
    assert "and 61 more rows" in perfzone("report", "handmade").stdout
    assert len(parts(rec.report(min_ms=0))) == len(rec.report().as_dict()["flat"]) - 1 == 100


def test_a_report_with_no_flags_is_the_same_but_loads_no_parser(rec):
    plain = run([*PERFZONE, "report", "handmade"], env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert plain.stdout == perfzone("report", "handmade", "--format", "text").stdout
    loaded = {line.split("|")[-1].strip() for line in plain.stderr.splitlines()}
    assert "rich.text" in loaded
    assert not loaded & {"cyclopts", "rich.console", "numpy", "pyarrow", "backports.zstd"}
