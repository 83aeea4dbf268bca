"""What a terminal of 80 columns and 24 rows shows: it fits, it is defined, and it leads on."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import handmade
import handmade_service
import handmade_stragglers
import jobs
import pytest
from explaining import is_slow, steps
from helpers import MS, PERFZONE, STACKS, perfzone, script, wait_for
from live_sampling import finish, started
from rich.cells import cell_len

import perfzone as pz
from perfzone.analysis.explain.model import NextStep, Rank, Statement, Verdict
from perfzone.analysis.lines.profile import LineProfile
from perfzone.analysis.ratios import _FORMULAS
from perfzone.render.columns import event_meaning, ratio_meaning
from perfzone.render.explanation import explanation_lines
from perfzone.render.lines import command_with_zone
from perfzone.render.text import paragraph

pytestmark = pytest.mark.unsanitized  # These are about words, and other tests cover the C.

NARROW = {"COLUMNS": "80"}
SCREEN_ROWS = 22  # With the command and the next prompt, that is 24.


def screen(*words, **options):
    return perfzone(*words, env=NARROW, **options).stdout


def rows_of(text):
    return sum(1 + max(cell_len(line) - 1, 0) // 80 for line in text.splitlines())


def record_service(path="service", seed=1, **options):
    """A twentieth of its requests have many rows, and spend long in a query."""
    calls = handmade_service.requests(seed, **options)
    for index, call in enumerate(calls):
        call.tags["rows"] = 900 + index if is_slow(index) else 10 + index % 7
        call.inside = [("query", {}, 15 if is_slow(index) else 1)]
    handmade_service.record(calls, path)


# ---- explain ----


@pytest.mark.parametrize(
    ("options", "workers"),
    [({}, 40), ({"by": "route"}, 3), ({"per": "rows"}, 3), ({"by": "rows"}, 3)],
)
def test_explain_fits_one_screen(options, workers):
    record_service(workers=workers, routes="abcdefghijklmnop")
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    explained = pz.load("service").explain("request", **options)
    for text in (screen("explain", "service", "request", *flags), str(explained)):
        assert rows_of(text) <= SCREEN_ROWS, text
        assert " ".join(text.split()).startswith(f"request {explained.as_dict()['verdict'][0]}")
        assert "Statistics for" not in text
        assert "statistics" in text


@pytest.mark.parametrize("flag", ["--statistics", "--by-thread", "--no-tables", "--buckets=4"])
def test_the_statistics_come_with_their_flag_or_with_one_that_shapes_them(flag):
    record_service()
    text = screen("explain", "service", "request", flag)
    for heading in ("Durations of 600 calls", "The slowest calls", "Statistics for", "ile means:"):
        assert heading in text
    for sentence in pz.load("service").explain("request").as_dict()["verdict"]:
        assert sentence in " ".join(text.split())


def test_several_recordings_need_no_zone():
    record_service("monday.pz")
    record_service("tuesday.pz", seed=2)
    record_service("query", seed=3)
    assert " of 1,200 " in screen("explain", "monday.pz", "tuesday.pz")
    assert " of 600 " in screen("explain", "monday.pz", "query")


def test_a_recording_with_no_zones_says_how_to_get_some():
    report = perfzone("run", "--no-stacks", "-o", "rec", script("pass"), env=NARROW).stderr
    assert "Mark the parts to measure:" in report
    assert max(map(len, screen("report", "rec").splitlines())) <= 80
    assert "`perfzone run --auto`" in perfzone("explain", "rec", status=2).stderr


def test_a_list_of_the_zones_in_an_error_shortens_a_huge_name():
    file = handmade.File()
    file.thread().call("x" * 200, 0, MS)
    file.load()
    error = perfzone("explain", "handmade", "missing", status=2).stderr
    assert "x…x" in error
    assert len(error) < 200


def test_only_brief_frames_have_an_empty_tree_for_the_gpu():
    jobs.write_job([[10, 10]] * 3)
    assert screen("frames", "rec").splitlines()[1].startswith("CPU total")
    assert screen("frames", "rec", "--brief").splitlines()[1].startswith("GPU total")


def test_the_json_is_the_same_with_and_without_statistics():
    record_service()
    words = "explain", "service", "request", "--format", "json"
    assert '"correlations"' in screen(*words)
    assert screen(*words) == screen(*words, "--statistics")
    assert "Statistics for" in str(pz.load("service").explain("request", statistics=True))


def laid_out(evidence, warnings=(), **options):
    explained = steps(lambda *_: None).explain("step")._explained
    step = NextStep("To go on", "perfzone show " + "long/" * 20)
    verdict = Verdict(Statement("The cause."), tuple(evidence), step)
    explained = replace(explained, verdict=verdict, warnings=tuple(warnings))
    lines = explanation_lines(explained, recording=[Path("rec")], **options)
    return "\n".join(line.plain for line in lines)


def test_lesser_statements_give_way_and_the_command_comes_last_and_whole():
    ranks = [Rank.SECONDARY] * 30 + [Rank.MINOR, Rank.MAIN]
    evidence = [Statement(f"{rank.name} {at}.", rank) for at, rank in enumerate(ranks)]
    text = laid_out(evidence)
    assert rows_of(text) == SCREEN_ROWS
    assert text.index("SECONDARY 0.") < text.index("SECONDARY 1.") < text.index("MAIN 31.")
    assert "SECONDARY 29" not in text
    assert "MINOR" not in text
    assert text.endswith("To go on:\n  perfzone show " + "long/" * 20)
    whole_verdict = laid_out(evidence, brief=True)
    assert all(each.text in whole_verdict for each in evidence)
    assert "Statistics for" not in whole_verdict


def test_warnings_take_a_little_more_than_a_screen_and_any_left_out_are_owned_up_to():
    text = laid_out([Statement("The proof.")], [f"number {at}" for at in range(100)])
    assert SCREEN_ROWS < rows_of(text) <= 40
    assert "The proof." in text
    assert "Warning: number 0\n" in text
    assert "There are more notes or warnings, which --statistics shows." in text


# ---- Every table ----

TABLES = {
    "report service": "calls errors total p50 p99 max self share cpu faults switches",
    "report service --per rows": "items time a_second",
    "report stragglers --lines": "time share samples",
    "explain service request --by route": "calls of_all of_the_slow p50 p99",
    "explain service request --statistics": "slow typical extra share correlation",
    "show service": "start time",
    "ranks rec": "ranks calls min mean max imbalance straggler mean_busy max_busy",
    "frames rec": "Duration Percent calls cpu faults switches",
    "top service": "calls/s share p50 p99 max cpu",
    "compare service later --by route": "base head change interval calls",
    "check service query:duration<2ms": "at for",
    "stat -e task-clock -- true": "task-clock elapsed",
}


@pytest.mark.parametrize("command", TABLES)
def test_each_column_is_defined_once_and_all_fits_80_columns(command):
    record_service(count=300)
    if "later" in command:
        record_service("later", seed=2, count=300)
    jobs.write_job([[10, 40]] * 3)
    if "stragglers" in command:
        handmade_stragglers.record(handmade_stragglers.slow_read)
    result = perfzone(*command.split(), env=NARROW, status=None)
    text = result.stdout + result.stderr
    for heading in TABLES[command].split():
        definition = rf"(?:^|\.  ){re.escape(heading.replace('_', ' '))}: \w"
        assert re.search(definition, text, re.MULTILINE), f"{heading} is not defined in\n{text}"
    # IREE's statistics and the heading of ernie's trees keep their own layouts.
    lines = text.partition("Statistics for")[0].splitlines()
    assert max(cell_len(line) for line in lines if "Duration (ms)" not in line) <= 80, text
    assert text.count("p50: ") <= 1


def test_every_ratio_and_any_event_has_a_meaning():
    meanings = {formula.name: ratio_meaning(formula.name) for formula in _FORMULAS}
    assert len(set(meanings.values())) == len(meanings)
    assert ratio_meaning("cpu_core/ipc/:k") == "instructions for each CPU cycle"
    assert meanings["L1-dcache-load-miss-rate"] == "L1-dcache misses for each load"
    assert event_meaning("cpu_atom/instructions/:uk") == "instructions retired"
    assert event_meaning("sched:sched_switch") == "the count of the event sched:sched_switch"


def test_on_a_narrow_terminal_the_counters_take_a_table_of_their_own():
    file = handmade.File()
    file.thread().call("a_name_of_some_length", 0, MS)
    file.load()
    for columns, tables in (("80", 2), ("100", 1), ("", 1), ("many", 1)):
        text = perfzone("report", "handmade", env={"COLUMNS": columns}).stdout
        assert len(re.findall(r"^a_name_of_some_length +\S", text, re.MULTILINE)) == tables


def test_a_command_in_a_sentence_is_never_broken():
    command = "`perfzone report --lines --min-ms 0`,"
    for before in range(20):
        lines = [
            line.plain for line in paragraph(f"{'word ' * before}{command} and so on", width=80)
        ]
        assert any(command in line for line in lines)
        assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("indent", [0, 27])
def test_a_long_word_is_cut_only_at_the_ends_of_lines(indent):
    for length in range(45, 170):
        lines = [line.plain for line in paragraph("x" * length, indent=indent, width=80)]
        assert "".join(line.lstrip() for line in lines) == "x" * length
        assert max(map(len, lines)) <= 80


# ---- The command to run next ----


def last_command(text):
    *_, purpose, command = text.splitlines()
    assert purpose.endswith(":")
    assert len(re.findall(r"^  perfzone ", text, re.MULTILINE)) == 1
    return shlex.split(command)[1:]


def test_a_report_ends_with_one_command_that_works():
    record_service("my service")
    jobs.write_job([[10, 10]] * 3)
    for path, expected in (("my service", "explain"), ("rec", "ranks")):
        command = last_command(screen("report", path))
        assert command[:2] == [expected, path]
        assert screen(*command)


def test_a_jobs_frames_are_said_to_be_added_up():
    jobs.write_job([[10, 10]] * 3)
    assert "The run has 6 frames over all its processes" in screen("report", "rec")


def test_a_run_ends_with_its_command_after_the_recordings_name():
    report = perfzone("run", "-o", "rec", script("with pz.zone('once'): pass")).stderr
    assert "Recorded in rec\n" in report
    perfzone(*last_command(report))
    assert "once" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ((sys.executable, "app.py", "a b"), "app.py 'a b'"),
        ((sys.executable, "-m", "app"), "-m app"),
        (("python3", "-O", "app.py"), "-- python3 -O app.py"),
        ((sys.executable, "app.py", "--token=***"), "..."),
        ((), "..."),
    ],
)
def test_the_command_that_adds_a_zone_names_the_program(command, expected):
    lines = LineProfile((), {}, {}, suggested_zone="app:step", command=command)
    assert command_with_zone(lines) == f"perfzone run --zone app:step {expected}"


# ---- A running program with no zones ----


@pytest.mark.parametrize("watcher", [STACKS, {"PERFZONE_NO_MACHINE": "0"}])
def test_a_program_with_no_zones_is_seen_to_be_running(watcher):
    Path("waits.py").write_text("import sys; sys.stdin.read()")
    with started([*PERFZONE, "run", "-o", "rec", "waits.py"], watcher) as launcher:
        wait_for(lambda: "program is running" in screen("ctl", "rec", "status", status=None))
        assert '"is_running": true' in screen("ctl", "rec", "status", "--format", "json")
        assert screen("top", "rec").startswith("rec: running, but with no zones to record")
        finish(launcher)
    assert "has no running process" in screen("ctl", "rec", "status")
    assert "running" not in screen("top", "rec")


# ---- A straggler's lateness ----


def test_a_threads_lateness_is_the_difference_in_its_table_of_waiting():
    """Thread 1 is 30 ms late in each round, of which only 10 ms is in a zone."""
    file = handmade.File()
    for number, (work_ms, arrival_ms) in enumerate([(10, 10), (20, 40), (10, 10)]):
        thread = file.thread(number, name=f"worker-{number}")
        for start in range(MS, 500 * MS, 50 * MS):
            thread.call("work", start, start + work_ms * MS)
            thread.call("barrier", start + arrival_ms * MS, start + 41 * MS)
    file.load()
    text = screen("ranks", "handmade", "--threads", "--wait", "barrier")
    assert "the others each wait 300ms longer than it does, in barrier." in " ".join(text.split())
    rows = [line.split() for line in text.splitlines() if re.match(r"\d \(worker", line)]
    assert [(row[0], *row[-2:]) for row in rows] == [
        ("1", "200ms", "10.0ms"),
        ("0", "100ms", "310ms"),
        ("2", "100ms", "310ms"),
    ]
