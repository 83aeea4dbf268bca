"""explain on handmade calls with handmade samples: the lines, the blame, and the wording."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from explaining import PREEMPTED, US, causes, found
from handmade_stacks import MS
from helpers import perfzone
from sampled_steps import FETCH, MAIN, RECV, SOURCE, WORK, Program

from perfzone.analysis.explain.model import Cause, Pattern
from perfzone.analysis.explain.points import opener
from perfzone.analysis.explain.sampled import without_marks
from perfzone.analysis.lines.model import Line, Lines
from perfzone.analysis.model import Location


def slow_query(program):
    program.wait(27, [FETCH, RECV], "socket", "127.0.0.1:5432")


def test_the_verdict_names_the_line_its_wait_and_its_source():
    Program(slow_query)
    text = perfzone("explain", "--brief", "handmade", "step").stdout
    flowing = " ".join(text.split())
    assert "Slow calls wait on a socket to 127.0.0.1:5432, at app.py:3 in handle." in flowing
    assert (
        "- About 27ms of the extra time is spent there, inside db/wire.py:70 in recv "
        "(270 samples). app.py:3 rows = db.fetch('\\x1b[31m')"
    ) in flowing
    assert "stop and wait" not in flowing
    assert "Add zones" not in flowing


def test_the_json_has_the_line_with_its_stack():
    Program(slow_query)
    result = json.loads(perfzone("explain", "--format=json", "handmade", "step").stdout)
    (line,) = result["lines"]
    assert [(frame["line"], frame["function"]) for frame in line.pop("stack")] == [
        (9, "main"),
        (3, "handle"),
        (70, "recv"),
    ]
    assert line == {
        "file": RECV.partition(":")[0],
        "line": 70,
        "function": "recv",
        "waiting": "socket",
        "on": "127.0.0.1:5432",
        "extra_ns": pytest.approx(27 * MS, rel=0.02),
        "effect": pytest.approx(1, abs=0.02),
        "samples": 270,
        "holder": None,
        "is_spread": False,
    }
    assert [cause["kind"] for cause in result["causes"]] == ["blocked"]


def test_source_that_has_changed_since_is_not_shown():
    recording = Program(slow_query).recording
    Path("app.py").write_text(SOURCE.replace("rows", "other_rows"))
    assert "app.py:3 in handle" in str(recording.explain("step"))
    assert "rows =" not in str(recording.explain("step"))


def test_a_holder_is_not_blamed_for_the_collection_that_interrupted_it():
    def slow_part(program):
        program.file.automatic.add("gc")
        holder = program.other, ["jobs.py:5 save"]
        program.other.call("gc", program.step.now, program.step.now + 12 * MS)
        program.wait(12, [FETCH], "gil", holder=holder)
        program.wait(8, [FETCH], "gil", holder=holder)

    result = found(Program(slow_part).recording)
    held = [(line["holder"]["function"], round(line["extra_ns"] / MS)) for line in result["lines"]]
    assert held == [("gc", 12), ("save", 8)]
    assert [cause["name"] for cause in result["causes"]] == ["gc", "save"]
    assert "the GIL, which Python's garbage collector holds" in result["verdict"][0]


@pytest.mark.parametrize(("zone", "name"), [("writer", "writer"), (None, "save")])
def test_the_holder_of_a_lock_is_blamed_with_or_without_a_zone(zone, name):
    def slow_part(program):
        if zone:
            program.other_thread_waits_in(zone, 9)
        program.wait(9, [FETCH], "lock", holder=(program.other, ["jobs.py:5 save"]))

    result = found(Program(slow_part).recording)
    (cause,) = result["causes"]
    assert (cause["kind"], cause["name"]) == ("thread", name)
    assert cause["extra_ns"] == pytest.approx(9 * MS, rel=0.05)
    holder = result["lines"][0]["holder"]
    assert (holder["thread"], holder["file"], holder["line"]) == ("saver", "jobs.py", 5)
    (sentence,) = [each for each in result["verdict"] if "lock" in each]
    assert sentence == "Slow calls wait for a lock, which thread saver holds at jobs.py:5 in save."


def test_a_sleep_is_not_blamed_on_a_thread_that_ends_with_it():
    def slow_part(program):
        program.other_thread_waits_in("notify", 9)
        program.wait(9, [FETCH], "sleep")

    recording = Program(slow_part).recording
    assert causes(recording) == [("blocked", "blocked")]
    assert "notify" not in " ".join(found(recording)["verdict"])


def test_the_line_that_a_collection_interrupts_is_not_blamed():
    def slow_part(program):
        program.sample(9, [FETCH])
        program.step.call("gc", us=9000)
        program.file.automatic.add("gc")

    result = found(Program(slow_part).recording)
    assert ([cause["kind"] for cause in result["causes"]], result["lines"]) == (["gc"], [])


def test_the_samplers_own_preemptions_are_perfzones():
    def slow_part(program):
        program.samples.add(program.thread, program.step.now + US, [MAIN, WORK], displaced_ns=MS)
        program.step.wait(1000, PREEMPTED)

    result = found(Program(slow_part).recording)
    assert (result["causes"], result["lines"]) == ([], [])
    assert result["parts"][0]["kind"] == "stall"


@pytest.mark.parametrize(
    ("seen", "events", "cause"),
    [(None, [PREEMPTED], "preempted"), ("sleep", [PREEMPTED], "preempted"), (None, [], "blocked")],
)
def test_a_line_is_not_blamed_for_time_that_was_measured_in_another_state(seen, events, cause):
    def slow_part(program):
        program.sample(9, [FETCH], seen)
        program.step.wait(9000, *events)

    result = found(Program(slow_part).recording)
    assert (result["causes"][0]["kind"], result["lines"]) == (cause, [])
    assert "app.py" not in result["verdict"][0]


def test_a_line_has_no_more_time_than_was_measured_for_its_state():
    def slow_part(program):
        program.sample(20, [FETCH])
        program.step.work(5000)
        program.step.wait(15_000, PREEMPTED)

    result = found(Program(slow_part).recording)
    (line,) = result["lines"]
    assert line["extra_ns"] == pytest.approx(5 * MS, rel=0.05)
    assert "have to wait for a CPU" in result["verdict"][0]


def test_a_tag_of_most_slow_calls_opens_ahead_of_the_line_that_has_all_their_time():
    turns = iter(range(100))

    def slow_part(program):
        if next(turns) % 5 < 3:
            program.thread.tag("format", "pdf")
        program.work(9, [FETCH])

    result = found(Program(slow_part).recording)
    assert result["lines"][0]["effect"] > 0.9
    assert "format=pdf" in result["verdict"][0]


@pytest.mark.parametrize(
    ("waiting", "opens"), [("await", False), ("socket", False), ("lock", True)]
)
def test_a_query_opens_ahead_of_the_line_that_waits_for_it(waiting, opens):
    query = Cause("child", "query", "", (), 0.5, MS, detail="SELECT 1")
    line = Line("app.py", 3, "handle", waiting, None, MS, 0.9, 10, (), None)
    assert opener([line, query], ()) is (line if opens else query)


@pytest.mark.parametrize(("effect", "opens"), [(0.2, False), (0.4, True)])
def test_a_warm_up_opens_only_if_it_is_nearly_as_strong_as_the_line(effect, opens):
    warm_up = Pattern("warm-up", 2, "", effect=effect)
    line = Line("app.py", 3, "handle", None, None, MS, 0.5, 10, (), None)
    assert opener([line], [warm_up]) is (warm_up if opens else line)


def test_a_wait_for_an_event_is_not_said_to_be_for_a_lock():
    stack = [FETCH, "/usr/lib/python3.11/threading.py:331 Condition.wait"]
    result = found(Program(lambda program: program.wait(9, stack, "lock")).recording)
    assert result["verdict"][0].startswith("Slow calls wait for an event, a queue or a result at")


def test_a_line_behind_preemption_is_found():
    turns = iter(range(100))

    def slow_part(program):
        if next(turns) % 3:
            program.wait(30, [WORK], "cpu", events=[PREEMPTED])
        else:
            program.work(6, [FETCH])

    result = found(Program(slow_part).recording)
    assert result["causes"][0]["kind"] == "preempted"
    assert [(line["line"], line["waiting"]) for line in result["lines"]] == [(3, None)]
    (hidden,) = (each for each in result["verdict"] if "Even without the wait for a CPU" in each)
    assert "app.py:3 in handle" in hidden


@pytest.mark.parametrize(("marked_line", "named"), [(3, []), (2, [3])])
def test_preemption_at_a_zones_own_mark_is_not_that_lines(marked_line, named):
    line = Line("app.py", 3, "handle", "cpu", None, MS, 1, 10, (), None)
    zone = SimpleNamespace(locations=[Location("app.py", marked_line)])
    assert [each.line for each in without_marks(Lines((line,)), [zone]).lines] == named
