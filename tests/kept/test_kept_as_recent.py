"""A service so quiet that all its calls are kept reads just as it did when they were recent."""

import numpy as np
import pytest
from helpers import STACKS, python, wait_for
from keeping_calls import as_old, listed

from perfzone.recording.critical_path import find_path
from perfzone.recording.directory import ignore_progress
from perfzone.recording.families import read_families
from perfzone.recording.focus import read_focus
from perfzone.recording.opening import open_source
from perfzone.recording.paths import Paths
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import samples_of_calls
from perfzone.recording.stacks import read_stacks

# Each outermost zone has only three calls, which are its slowest, so that none is left to chance.
PROGRAM = """
    import asyncio, concurrent.futures, gc
    gc.disable()
    pz.set_attrs(version=3)

    @pz.zone
    def rows():
        yield 1
        yield 2

    def job():
        pz.tag(from_job=1.5)
        with pz.zone("query", statement="SELECT 1"):
            time.sleep(0.01)

    async def fetch():
        with pz.zone("http", upstream="a:80"):
            await asyncio.sleep(0.01)

    async def serve(number, pool):
        with pz.zone("request", route="/a", id=f"r{number}", big=2**63 + 1, ok=True):
            pz.count("rows", 2)
            pz.count("rows", 3)
            for _ in rows():
                sum(range(50_000))
            await asyncio.gather(fetch(), fetch())
            await asyncio.get_running_loop().run_in_executor(pool, job)
            try:
                with pz.zone("render"):
                    raise KeyError
            except KeyError:
                pass

    async def main():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            await asyncio.gather(*(serve(number, pool) for number in range(3)))

    asyncio.run(main())
    for size in range(3):
        with pz.zone("step", size=size):
            with pz.zone("inner"):
                time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        python(PROGRAM, env={"PERFZONE_OUTPUT": "rec", **STACKS})
        recent = open_source(directory / "rec")
        wait_for(lambda: not any(each.is_live for each in recent.survey_samples().headers))
        # Rounding could move a sample across the end of a call.
        patch.setattr("perfzone.recording.kept.samples._ROUNDING_NS", 1)
        return recent, as_old(recent)


def outermost(source):
    rows = Rows(source, {"request", "step"}, ignore_progress)
    return rows, np.argsort(rows.column("call_id"))


def test_the_rows_and_their_tags_are_the_same(sources):
    recent, old = ([call for call in listed(each) if call["name"] != "gc"] for each in sources)
    assert len(recent) == 24
    assert old == recent


def test_the_trees_of_totals_are_the_same(sources):
    def trees(source):
        rows, at = outermost(source)
        (focus,) = read_focus(source, rows, at, np.arange(len(at)), with_overlaps=True)
        paths, found = [], {}
        for index, node in enumerate(focus.nodes):
            parent = node.pop("parent")
            paths.append((*paths[parent], node["zone"]) if parent >= 0 else (node["thread"],))
            time = focus.thread_times.get(index)
            found[paths[-1]] = node, time and (*time[:3], time.steps)
        return found

    recent, old = map(trees, sources)
    assert len(recent) == 21
    assert old == recent


def test_the_critical_paths_are_the_same(sources):
    def stretches(source):
        rows, at = outermost(source)
        paths = map(find_path, read_families(source, rows, at))
        return [
            [(each.member.id, *each[1:7], each.lag_ns) for each in path.stretches] for path in paths
        ]

    recent, old = map(stretches, sources)
    assert min(map(len, recent)) >= 3
    assert old == recent


def test_the_samples_are_the_same(sources):
    def samples(source):
        rows, at = outermost(source)
        paths = Paths.of([find_path(family) for family in read_families(source, rows, at)])
        found = samples_of_calls(read_stacks(source)[0], source, rows, at, paths)
        states = [found.states[state] for state in found.state]
        return found.is_watched.tolist(), list(zip(found.span, states, found.count, strict=True))

    recent, old = map(samples, sources)
    assert old == recent
