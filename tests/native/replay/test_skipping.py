"""A replay that skips blocks gives the chosen calls exactly as one of every block does."""

import random
from dataclasses import astuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_programs import (
    MemoryFolder,
    Program,
    counted,
    reading,
    tuned,
)
from simulated_traits import seeds, traits

from perfzone import _replay
from perfzone._base.wall_times import Span
from perfzone.recording import call_sets
from perfzone.recording.directory import ignore_progress
from perfzone.recording.focus import read_focus
from perfzone.recording.periods import read_period
from perfzone.recording.rows import Rows


def assert_same_with_skipping(read, part_blocks=0):
    """Returns the share of the blocks that were read."""
    with tuned():
        expected, of_all = counted(read)
    with tuned(2, part_blocks, skips=True):
        found, of_some = counted(read)
    assert found == expected
    return of_some.blocks_read / of_all.blocks_read


def some_ids(program, count=3):
    chosen = random.Random(count).sample(program.calls, min(count, len(program.calls)))
    return np.array(sorted(call["id"] for call in chosen), np.int64)


def by_path(nodes):
    """A call that waits for another thread's records can change the order of the nodes."""
    paths, found = [], {}
    for node in nodes:
        above = paths[node["parent"]] if node["parent"] >= 0 else (node["thread"],)
        paths.append((*above, node["zone"], node["spawned"]))
        found[paths[-1]] = {**node, "parent": None}
    return found


def summary_of(given):
    process, nodes = _replay.summarize(given, True)
    open_calls = {each["index"]: each["open_calls"] for each in process["threads"]}
    return (
        by_path(nodes),
        {thread: calls for thread, calls in open_calls.items() if calls},
        len(open_calls) + process["skipped_threads"],
        [process[key] for key in ("waiting_calls", "end_ns", "frames", "damaged")],
    )


def rows_of(given):
    """Each row with its task, and its tags."""
    _, table = _replay.tabulate(given, None)
    row_words = 12 + 4  # The last are the events.
    rows = np.frombuffer(table["rows"], "<i8").reshape(-1, row_words)
    tasks = np.frombuffer(table["tasks"], "<i8").reshape(-1, 3)[:, [0, 2]].tolist()
    cells = np.frombuffer(table["cells"], "<i8").reshape(-1, 3)
    return sorted(
        (row[1:], tasks[row[0] >> 32] if row[0] >= 0 else [], cells[cells[:, 0] == at, 2].tolist())
        for at, row in enumerate(rows.tolist())
    )


@settings(max_examples=150)
@given(seeds, traits, st.sampled_from((1, 3, 30)), st.integers(0, 2))
def test_any_chosen_calls_are_the_same(seed, traits, count, part_blocks):
    program = Program(seed, traits._replace(zones=("request", "query", "a")))
    contents, ids = program.contents(), some_ids(program, count)
    narrowed = reading(contents, chosen=call_sets.pack(ids))
    excerpt = reading(contents, excerpt=(0, 0, -1, -1, ids.tobytes()))

    def legs():
        _, (packed, _) = _replay.legs(reading(contents), ids.tobytes(), False)
        return sorted(np.frombuffer(packed, "<u8").reshape(-1, 5).tolist())

    assert_same_with_skipping(lambda: summary_of(narrowed), part_blocks)
    assert_same_with_skipping(lambda: summary_of(excerpt), part_blocks)
    assert_same_with_skipping(lambda: rows_of(narrowed))
    assert_same_with_skipping(lambda: rows_of(excerpt))
    assert_same_with_skipping(legs)


def focus_of(source, rows, at):
    (focus,) = read_focus(source, rows, at, np.arange(len(at)), with_overlaps=True)
    paths = list(by_path(focus.nodes))
    times = {paths[node]: time for node, time in focus.thread_times.items() if any(time)}
    return by_path(focus.nodes), sorted(map(astuple, focus.overlaps)), times


@given(seeds, traits)
def test_a_focus_is_the_same(seed, traits):
    source = MemoryFolder(Program(seed, traits._replace(oddities=False)).contents()).source()
    rows = Rows(source, None, ignore_progress)
    finished = np.flatnonzero(rows.column("duration_ns") >= 0)
    at = np.sort(np.random.default_rng(seed).choice(finished, 3, replace=False))
    assert_same_with_skipping(lambda: focus_of(source, rows, at))


def period_of(source, start, end):
    def find_span(recorded):
        return Span(*(recorded.from_ns + int(share * recorded.length_ns) for share in (start, end)))

    period = read_period(source, find_span, with_kept_rows=False)
    return period.span, period.ids


@settings(max_examples=150)
@given(seeds, traits, st.booleans(), st.floats(0, 0.95), st.sampled_from((0.02, 0.1, 0.3)))
def test_any_period_has_the_same_calls(seed, traits, is_service, start, length):
    if is_service:
        traits = traits._replace(zones=("request", "query", "a"))
    source = MemoryFolder(Program(seed, traits, steps=1500).contents()).source()
    assert_same_with_skipping(lambda: period_of(source, start, min(start + length, 1)))
