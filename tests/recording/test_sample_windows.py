"""Samples that are read a few at a time give the same answers as when they are read all at once."""

import collections
import json
import random

import handmade
import numpy as np
import pytest
from handmade_stacks import MS, Samples

import perfzone as pz
from perfzone.analysis.choice import Choice
from perfzone.queries.excerpts import Extract
from perfzone.queries.narrowing import narrow
from perfzone.queries.thread_samples import read_thread_samples
from perfzone.recording import sample_chunks, sampled_spans, spool, stack_sections
from perfzone.recording.directory import ignore_progress
from perfzone.recording.process import read_processes
from perfzone.recording.rows import Rows
from perfzone.recording.stacks import read_stacks
from perfzone.render.samples.speedscope import sampled_profile

CALLS = 60
CALL_MS = 20


@pytest.fixture
def written():
    """Two threads make calls without a pause. It returns the samples, and the milliseconds that
    each call spent in each function."""
    rng = random.Random(0)
    file = handmade.File()
    threads = [file.thread(), file.thread()]
    samples = Samples(file)
    spent = collections.Counter()
    for number in range(CALLS):
        for thread in threads:
            thread.begin("request", number * CALL_MS * MS)
            thread.tag("odd", number % 2)
            thread.end((number + 1) * CALL_MS * MS)
    ends_ms = [0, 0]
    for step in range(1, CALLS * CALL_MS // 10 + 1):
        for side, thread in enumerate(threads):
            while ends_ms[side] < step * 10:
                start_ms, function = ends_ms[side], rng.choice("abc")
                ends_ms[side] = min(start_ms + rng.randrange(1, 9), CALLS * CALL_MS)
                samples.fill(thread, start_ms * MS, ends_ms[side] * MS, [f"app.py:1 {function}"])
                for ms in range(start_ms, ends_ms[side]):
                    spent[side * CALLS + ms // CALL_MS, function] += 1
        samples.flush(step * 10 * MS)
    return samples, spent


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(stack_sections, "RUNS_IN_A_CHUNK", 10)
    monkeypatch.setattr(sample_chunks, "RUNS_IN_A_WINDOW", 25)
    monkeypatch.setattr(sampled_spans, "MOST_PIECES", 50)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)


def by_function(spent, is_wanted=lambda call: True):
    totals = collections.Counter()
    for (call, function), ms in spent.items():
        totals[function] += ms * is_wanted(call)
    return totals


def test_each_call_has_all_its_samples(written):
    samples, spent = written
    source = samples.source()
    stacks, _ = read_stacks(source)
    assert len(list(stacks[0].windows())) > 10
    rows = Rows(source, None, ignore_progress)
    sampled = sampled_spans.samples_of_calls(stacks, source, rows, np.arange(len(rows)))
    found = collections.Counter()
    for call, state, weight_ns in zip(sampled.span, sampled.state, sampled.weight_ns, strict=True):
        found[call, sampled.states[state].stack[0].function] += weight_ns / MS
    assert found == spent
    assert sampled.is_watched.all()


def test_pieces_that_are_merged_are_few_and_keep_their_totals(written):
    samples, spent = written
    stacks, _ = read_stacks(samples.source())
    threads = sampled_spans.all_samples(stacks)
    assert len(threads.span) < 100 < len(stacks[0].samples)
    assert threads.count.sum() == threads.weight_ns.sum() / MS == sum(spent.values())


@pytest.mark.parametrize("most_rows", [10, 1000])
def test_the_lines_of_the_program_and_of_chosen_calls(written, monkeypatch, most_rows):
    monkeypatch.setattr("perfzone.queries.zone_calls.MOST_ROWS", most_rows)
    monkeypatch.setattr("perfzone.queries.zone_calls.SAMPLED_CALLS", 10)
    samples, spent = written
    rec = pz.load(samples.write().parent)

    def lines(**options):
        found = rec.report(**options).as_dict()["lines"]
        return {line["function"]: line["total_ns"] / MS for line in found}

    assert lines(lines=True) == lines(lines="request") == by_function(spent)
    assert lines(lines="request", where="odd=1") == by_function(spent, lambda call: call % 2)


@pytest.mark.parametrize("where", [None, "odd=1"])
def test_an_export_has_each_sample_once_and_in_order(written, where):
    samples, spent = written
    source = narrow(samples.source(), Choice.of(where))
    threads, _ = read_thread_samples(Extract(source), read_processes(source)[0])
    found = collections.Counter()
    for thread in threads:
        runs = np.concatenate(list(thread.runs()))
        assert np.all(runs["from_ns"][1:] > (runs["from_ns"] + runs["span_ns"])[:-1])
        frames = {}
        pieces = sampled_profile(thread, "", lambda frame: frames.setdefault(frame, len(frames)))  # noqa: B023
        profile = json.loads(b"".join(pieces))
        names = [dict(frame)["name"] for frame in frames]
        for (frame,), weight_ns in zip(profile["samples"], profile["weights"], strict=True):
            found[names[frame]] += weight_ns / MS
    assert found == by_function(spent, lambda call: call % 2 or not where)


def test_generations_that_repeat_their_frames_share_them():
    first = Samples()
    for number in range(20):
        each = Samples()
        each.skip(number * MS)
        each.add(1, number * MS, ["app.py:1 main", f"app.py:2 f{number % 2}"])
        each.flush((number + 1) * MS, generation=number)
        first.sections += each.sections
    (stacks,), _ = read_stacks(first.source())
    assert len(set(stacks.samples["stack"][1:])) == 2
    names = [[frame.function for frame in stacks.stack(each)] for each in stacks.samples["stack"]]
    assert names == [["main", f"f{number % 2}"] for number in range(20)]
