"""The sink that tells which calls ended during some spans of time."""

import handmade
import numpy as np
from explaining import OFF_CPU, PREEMPTED

from perfzone.recording.opening import open_source
from perfzone.recording.process import read_processes
from perfzone.recording.runs import Run, read_runs


def runs_of(file, spans):
    file.write("handmade/process.pzr")
    source = open_source("handmade")
    (process,), _ = read_processes(source)
    process, runs = read_runs(source, process, np.array(spans), lambda name: name != "unwanted")
    return [(process.zone(run.zone).name, run) for run in map(Run._make, runs.tolist())]


def test_a_run_adds_up_the_calls_that_ended_in_its_span():
    file = handmade.File()
    thread = file.thread()
    thread.call("a", 10, 90)
    thread.call("a", 95, 120)
    longest = thread.begin("a", 130)
    thread.count(OFF_CPU, 30)
    thread.count(PREEMPTED, 10)
    thread.end(230)
    last = thread.call("a", 240, 250)
    thread.call("unwanted", 250, 280)
    thread.call("a", 290, 320)

    ((_, run),) = runs_of(file, [(500, 600, 0), (100, 300, 0)])
    assert (run.span, run.calls, run.from_ns, run.to_ns) == (1, 3, 95, 250)
    assert (run.covered_ns, run.total_ns, run.blocked_ns, run.preempted_ns) == (130, 135, 20, 10)
    assert (run.longest_id, run.longest_ns, run.long_to_ns) == (longest["id"], 100, 230)
    assert (run.last_id, run.late_from_ns, run.late_to_ns) == (last["id"], 290, 320)


def test_a_recursive_call_counts_once_and_an_unfinished_one_not_at_all():
    file = handmade.File()
    thread = file.thread()
    thread.begin("unfinished", 105)
    thread.begin("a", 110)
    thread.call("a", 120, 150)
    thread.end(160)
    assert [(name, run.total_ns) for name, run in runs_of(file, [(100, 200, 0)])] == [("a", 50)]


def test_small_runs_are_dropped_and_the_rest_stay_whole_however_many_there_are():
    file, spans = handmade.File(), [(start, start + 100, 50) for start in range(0, 40_000, 100)]
    for _ in range(30):
        thread = file.thread()
        for start, _, _ in spans:
            for offset, name in enumerate(["large", "small", "tiny", "large"]):
                begin = start + 1 + offset * 22
                thread.call(name, begin, begin + (20 if name != "large" else 21 + 9 * offset // 3))
    runs = runs_of(file, spans)
    assert len(runs) == 30 * len(spans)
    assert {(name, run.calls, run.covered_ns) for name, run in runs} == {("large", 2, 51)}
