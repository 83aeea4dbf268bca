"""A replay in parts gives exactly what a single one does, and is refused only where it must be."""

import random
import threading

import numpy as np
import pytest
from handmade import long, pack
from helpers import recorded
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_programs import (
    SERVICE,
    Program,
    Traits,
    counted,
    reading,
    tuned,
    with_damage,
)
from simulated_traits import seeds, traits

from perfzone import _replay
from perfzone.recording import call_sets
from perfzone.recording.contents import Contents


def assert_same_in_parts(read, cores, part_blocks):
    with tuned():
        alone = read()
    with tuned(cores, part_blocks):
        in_parts, counts = counted(read)
    assert in_parts == alone
    return counts


@settings(max_examples=120)
@given(seeds, traits, st.integers(1, 3), st.integers(1, 7), st.booleans(), st.booleans())
def test_any_program_gives_the_same_summary(seed, traits, cores, blocks, by_thread, is_damaged):
    contents = Program(seed, traits).contents()
    if is_damaged:
        contents = with_damage(contents, seed)
    assert_same_in_parts(lambda: _replay.summarize(reading(contents), by_thread), cores, blocks)


@given(seeds, traits, st.integers(1, 5))
def test_some_of_the_calls_give_the_same_summary(seed, traits, blocks):
    program = Program(seed, traits)
    contents, chance = program.contents(), random.Random(seed)
    ids = np.array([call["id"] for call in program.calls if chance.random() < 0.7])
    for options in (
        {"chosen": call_sets.pack(ids)},
        {"window": (program.now // 3, program.now // 2)},
        {"with_tasks": True},
    ):
        given = reading(contents, **options)
        assert_same_in_parts(lambda given=given: _replay.summarize(given, False), 2, blocks)


@settings(max_examples=100)
@given(seeds, traits, st.integers(1, 3), st.integers(1, 5))
def test_any_service_gives_the_same_routes(seed, traits, cores, blocks):
    traits = traits._replace(zones=("request", "query", "a"))
    given = reading(Program(seed, traits).contents())

    def read():
        return sorted(_replay.routes(given, False)[1], key=lambda route: route["name"])

    assert_same_in_parts(read, cores, blocks)


@pytest.mark.parametrize(
    ("traits", "least_joined"),
    [
        (Traits(), 1),
        (Traits(threads=3, counters=True, churn=True), 1),
        (Traits(generators=True, counters=True), 1),
        (Traits(threads=2, tasks=True, counters=True), 0.8),
    ],
)
def test_ordinary_programs_are_split(traits, least_joined):
    for seed in range(3):
        given = reading(Program(seed, traits, steps=3000, block_words=200).contents())
        counts = assert_same_in_parts(lambda given=given: _replay.summarize(given, True), 1, 1)
        assert counts.parts_joined >= least_joined * (counts.parts_joined + counts.parts_refused)
        assert counts.parts_joined > 10


def test_recursion_is_folded_at_the_same_depth():
    class Diving(Program):
        def _chance(self, probability):
            return super()._chance(0.6 if probability == 0.5 else probability)

    given = reading(Diving(1, Traits(zones=("a", "b"), deepest=70), steps=1500).contents())
    counts = assert_same_in_parts(lambda: _replay.summarize(given, False), 1, 1)
    assert counts.parts_joined
    assert any(node["repeats"] for node in _replay.summarize(given, False)[1])


def test_a_part_that_holds_too_much_memory_ends_early():
    """Nearly every call has a path of its own. The rest of the part is played by the whole."""
    traits = Traits(zones=tuple(f"z{number}" for number in range(100)), deepest=8)
    contents = Program(1, traits, steps=40_000, block_words=2000).contents()
    fetched = []

    def watched(block):
        return block._replace(read=lambda: fetched.append(_replay.counts()[1]) or block.read())

    given = reading(contents.with_blocks(map(watched, contents.blocks)))
    assert_same_in_parts(lambda: _replay.summarize(given, False), 1, len(contents.blocks))
    assert fetched[-1] == fetched[0] + 1  # The last block came after the join.


@pytest.mark.parametrize("max_size", ["1G", "2M"])
def test_a_real_service_gives_the_same_summary(max_size):
    (file,) = recorded(SERVICE, env={"PERFZONE_MAX_SIZE": max_size})._source.files()
    process, _ = _replay.summarize(reading(bytes(file)), False)
    assert bool(process["snapshot"]) == (max_size == "2M")
    for calls in (bytes(file), Contents.of_file(file)):
        given = reading(calls)
        counts = assert_same_in_parts(lambda given=given: _replay.summarize(given, True), 3, 1)
        assert counts.parts_joined > counts.parts_refused


def test_blocks_are_fetched_by_other_threads_for_a_sink_that_cannot_be_split():
    contents = Program(1, Traits(threads=2, tasks=True)).contents()
    fetchers, has_two = set(), threading.Event()

    def waiting(block):
        def read():
            fetchers.add(threading.get_ident())
            if len(fetchers) > 1:
                has_two.set()
            assert has_two.wait(60)
            return block.read()

        return block._replace(read=read)

    def rows_of(contents):
        return bytes(_replay.tabulate(reading(contents), None)[1]["rows"])

    with tuned(cores=2):
        assert rows_of(contents.with_blocks(map(waiting, contents.blocks))) == rows_of(contents)


@pytest.mark.parametrize("part_blocks", [0, 2])
def test_a_failure_on_another_core_is_raised(part_blocks):
    contents = Program(1, Traits()).contents()

    def fail():
        raise OSError("the disk is gone")

    blocks = [block._replace(read=fail) if block.serial > 9 else block for block in contents.blocks]
    with tuned(3, part_blocks), pytest.raises(OSError, match="the disk is gone"):
        _replay.summarize(reading(contents.with_blocks(blocks)), False)


def test_a_replay_that_is_interrupted_leaves_no_thread_behind():
    contents = Program(1, Traits(), steps=20_000).contents()
    assert len(contents.blocks) > 300
    late_reads = []

    def interrupt(fraction):
        raise KeyboardInterrupt

    def watched(block):
        return block._replace(read=lambda: late_reads.append(block) or block.read())

    given = list(reading(contents.with_blocks(map(watched, contents.blocks))))
    given[3] = interrupt
    with tuned(3, 2), pytest.raises(KeyboardInterrupt):
        _replay.summarize(tuple(given), False)
    assert 256 <= len(late_reads) <= 256 + 3 * 2 * 2 + 2  # two parts ahead for each thread


def test_the_first_frame_after_a_pause_is_not_counted_though_it_is_the_first_of_its_part():
    contents = Program(1, Traits(1, *[False] * 5)).contents()

    def with_frame(block, index, follows_pause):
        records = block.read()[0] + pack(long(75, follows_pause, index, index, 0))
        return block._replace(read=lambda: (records, True))

    first, *middle, last = contents.blocks
    contents = contents.with_blocks([with_frame(first, 1, 0), *middle, with_frame(last, 9, 1)])
    with tuned(cores=1, part_blocks=1):
        process, _ = _replay.summarize(reading(contents), False)
    assert process["frames"] == 1
