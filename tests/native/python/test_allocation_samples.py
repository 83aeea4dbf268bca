"""Real programs whose allocations are known, and the lines that their samples name.

Imports use up the budget of samples, after which only a heavy block is certain to be taken. So most
blocks here are of 100 MB, which costs nothing as they are never touched.
"""

import signal
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from helpers import STACKS, needs, perfzone, python, recorded, row, rows, strict_json

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.recording import allocation_samples as sampled
from perfzone.recording.directory import ignore_progress
from perfzone.recording.opening import open_source
from perfzone.recording.rows import Rows

__test__ = not PUBLIC_API_ONLY  # Such a build reads no Python stacks.

MEMORY = {"PERFZONE_EVENTS": "memory", **STACKS}
MB = 1_000_000


def line_with(text, program="program.py"):
    lines = Path(program).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def lines_of(rec, zone=True):
    """The lines that allocate most, by their numbers."""
    lines = rec.report(lines=zone).as_dict()["allocations"]["by_line"]
    return {line["line"]: line for line in lines if line["file"].endswith("program.py")}


def samples_of(zone, path="rec"):
    source = open_source(path)
    calls = Rows(source, {zone}, ignore_progress)
    return sampled.samples_in_calls(source, calls, np.arange(len(calls)))


def weights_by_line(found, *kinds):
    weights = {}
    for sample in found.of_kinds(*kinds).samples:
        own = [each.line for each in found.stacks[sample["stack"]] if "program.py" in each.file]
        line = own[-1] if own else None
        weights[line] = weights.get(line, 0) + sample["weight"]
    return weights


def test_a_large_block_is_exact_and_small_ones_are_estimated():
    source = """
    import numpy as np

    def größe():
        return np.ones(2_500_000)

    time.sleep(1)  # This renews the budget.
    with pz.zone("step"):
        text = b"x" * 10_000_000
        with pz.zone("inner"):
            array = größe()
        for _ in range(200_000): small = bytes(67)
    """
    rec = recorded(source, env=MEMORY)
    lines = lines_of(rec, "step")
    text, array, small = (lines[line_with(each)] for each in ("text =", "np.ones", "small ="))
    assert (text["allocator"], text["largest_bytes"]) == ("python", sys.getsizeof(b"") + 10 * MB)
    assert (array["allocator"], array["largest_bytes"]) == ("numpy", 20 * MB)
    assert array["function"] == "größe"
    assert [frame["function"] for frame in array["stack"]] == ["<module>", "größe", "ones"]
    assert not small["is_exact"]
    rest = row(rec, "step")["allocated-bytes"] - 30 * MB
    assert small["total_bytes"] == pytest.approx(rest, rel=0.25)
    assert lines_of(rec, "inner").keys() == {line_with("np.ones")}

    printed = " ".join(str(rec.report(lines="step")).split())
    assert f"program.py:{line_with('np.ones')} in größe, inside numpy/" in printed
    assert "in one NumPy array of 19.1MiB" in printed
    assert "in small Python objects" in printed


def test_a_call_has_neither_another_threads_samples_nor_another_tasks():
    source = """
    import asyncio, threading

    def in_thread():
        with pz.zone("thread"):
            of_thread = bytes(300_000_000)

    @pz.zone("first")
    async def first():
        for _ in range(3):
            of_first = bytes(100_000_000)
            await asyncio.sleep(0)

    async def second():
        with pz.zone("second"):
            thread = threading.Thread(target=in_thread)
            thread.start()
            await asyncio.sleep(0)
            of_second = bytes(200_000_000)
            thread.join()

    async def main():
        await asyncio.gather(first(), second())

    asyncio.run(main())
    """
    rec = recorded(source, env=MEMORY)
    for zone, size in {"thread": 300 * MB, "first": 300 * MB, "second": 200 * MB}.items():
        large = {
            number: line["total_bytes"]
            for number, line in lines_of(rec, zone).items()
            if line["largest_bytes"] >= 100 * MB
        }
        assert large == {line_with(f"of_{zone}"): pytest.approx(size, rel=0.1)}


def test_a_storm_of_large_blocks_is_thinned_without_bias():
    source = """
    with pz.zone("storm"):
        for _ in range(20_000):
            one = bytes(140_000)
            two = bytes(280_000)
    """
    rec = recorded(source, env=MEMORY)
    found = samples_of("storm")
    weights = weights_by_line(found, sampled.OBJECT)
    assert weights[line_with("one =")] == pytest.approx(2800 * MB, rel=0.6)
    assert sum(weights.values()) == pytest.approx(8400 * MB, rel=0.4)
    # A sample takes five words, and the budget is 8,000 words a second after a first few seconds'.
    assert len(found.samples) * 5 < 8000 * (row(rec, "storm")["duration_ns"] / 1e9 + 3)


def test_sampling_changes_no_count():
    source = """
    def deep(depth):
        return deep(depth - 1) if depth else len(bytes(200_000))

    deep(20)
    for _ in range(1000):
        with pz.zone("step"):
            deep(20)
    """
    calls = rows(recorded(source, env=MEMORY), "step")
    assert len({(call["allocated-bytes"], call["allocations"]) for call in calls[100:]}) == 1


def test_a_deep_stack_keeps_both_its_ends():
    source = """
    def deep(depth):
        return deep(depth - 1) if depth else bytes(100_000_000)

    with pz.zone("step"):
        deep(300)
    """
    recorded(source, env=MEMORY)
    found = samples_of("step")
    stack = found.stacks[max(found.samples, key=lambda sample: sample["size"])["stack"]]
    assert [frame.function for frame in stack] == ["<module>", *["deep"] * 95]


def test_code_at_a_reused_address_is_not_taken_for_the_old():
    source = """
    with pz.zone("step"):
        for number in range(20):
            text = "\\n" * (number % 4) + "block = bytes(100_000_000)"
            exec(compile(text, f"made{number // 4}.py", "exec"), {})
    """
    recorded(source, env=MEMORY)
    found = samples_of("step")
    large = found.samples[found.samples["size"] >= 100 * MB]
    places = [found.stacks[number][-1][:2] for number in large["stack"]]
    assert places == [(f"made{number // 4}.py", 1 + number % 4) for number in range(20)]


def test_the_line_survives_a_kill_in_a_call_that_has_outgrown_its_block():
    source = """
    def deep(depth):
        return deep(depth - 1) if depth else bytes(140_000)

    with pz.zone("endless"):
        for _ in range(2000):
            deep(90)
            time.sleep(0.0001)
        last = bytes(500_000_000)
        os.kill(os.getpid(), 9)
    """
    python(source, env={"PERFZONE_OUTPUT": "rec", **MEMORY}, status=-signal.SIGKILL)
    weights = weights_by_line(samples_of("endless"), sampled.OBJECT)
    assert weights[line_with("last =")] == pytest.approx(500 * MB, rel=0.1)
    assert weights[line_with("140_000")] > 50 * MB


def test_a_forked_child_defines_its_own_frames():
    source = """
    def step():
        with pz.zone("step"):
            return bytes(100_000_000)

    for _ in range(2):
        step()
        if _ == 0 and os.fork():
            os.wait()
            break
    """
    line = lines_of(recorded(source, env=MEMORY), "step")[line_with("bytes(")]
    assert line["total_bytes"] == pytest.approx(200 * MB, rel=0.1)


def test_without_stacks_a_sample_has_only_its_size():
    rec = recorded('with pz.zone("step"): bytes(100_000_000)', env={"PERFZONE_EVENTS": "memory"})
    found = samples_of("step")
    assert found.samples["size"].max() >= 100 * MB
    assert set(found.stacks) == {()}
    with pytest.raises(ValueError, match="no stack samples"):
        rec.report(lines="step")


def test_nothing_is_sampled_once_a_recording_of_memory_is_over():
    source = """
    for name, events in [("with", "memory"), ("without", "minor-faults"), ("again", "memory")]:
        with pz.record(name, events=events, stacks=True), pz.zone("step"):
            block = bytes(100_000_000)
        bytes(100_000_000)
    """
    python(source)
    for name in ("with", "again"):
        assert line_with("block =") in lines_of(pz.load(name), "step")
    (file,) = Path("without").glob("*.pzr")
    assert b"<module>" not in file.read_bytes()


def test_a_collection_is_put_down_to_the_line_that_made_the_objects_or_asked_for_it():
    source = """
    import gc

    def tidy():
        gc.collect()

    kept = []
    with pz.zone("step"):
        for _ in range(300_000): kept.append([])
        gc.collect(0)
        tidy()
    """
    recorded(source, env={**MEMORY, "PERFZONE_NO_GC": "0"})
    found = samples_of("step")
    assert weights_by_line(found, sampled.EXPLICIT_COLLECTION).keys() == {line_with("collect()")}
    automatic = weights_by_line(found, sampled.YOUNG_COLLECTION, sampled.FULL_COLLECTION)
    assert max(automatic, key=automatic.get) == line_with("kept.append")


@pytest.mark.filterwarnings("ignore:.*size limit")
def test_the_size_limit_keeps_the_heaviest_lines_of_a_slow_call():
    source = """
    with pz.zone("old"):
        for _ in range(3):
            with pz.zone("inner"):
                large = bytes(100_000_000)
        for depth in range(40):
            exec("\\n" * depth + "block = bytes(40_000_000)")
    for _ in range(100_000):
        with pz.zone("filler"):
            pass
    """
    rec = recorded(source, env={**MEMORY, "PERFZONE_MAX_SIZE": "1M"})
    assert len(rows(rec, "filler")) < 100_000
    found = samples_of("old")
    assert 2 < len(found.samples) < 20
    heaviest = max(found.samples, key=lambda sample: sample["weight"])
    assert (heaviest["samples"], heaviest["is_exact"]) == (3, True)
    assert found.stacks[heaviest["stack"]][-1].line == line_with("large =")
    # The samples among a kept call's values must not be taken for its tags.
    trace = strict_json(perfzone("export", "rec", "--format", "trace", "-o", "-").stdout)
    (old,) = (each for each in trace["traceEvents"] if each["name"] == "old")
    assert old["args"].keys() <= {*rec.calls().column_names}


def test_a_program_with_no_zones_has_its_lines_and_those_of_malloc_without_the_gil():
    source = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.malloc(100_000_000)
    """
    Path("program.py").write_text(textwrap.dedent(source))
    perfzone("run", "-e", "memory", "-o", "rec", "program.py", env=STACKS)
    line = lines_of(pz.load("rec"))[line_with("libc.malloc")]
    assert (line["allocator"], line["largest_bytes"]) == ("malloc", 100 * MB)


def test_threads_may_allocate_without_the_gil_while_python_forks_and_ends():
    source = """
    import threading, warnings, zlib
    warnings.simplefilter("ignore")

    def compress(started):
        with pz.zone("compress"):
            while True:
                zlib.compress(b"x" * 5000)
                started.set()

    time.sleep(0.7)  # This renews the budget.
    for _ in range(3):
        started = threading.Event()
        threading.Thread(target=compress, args=[started], daemon=True).start()
        started.wait()
    for _ in range(3):
        if not os.fork():
            sys.exit()
        assert os.wait()[1] == 0
    """
    recorded(source, env=MEMORY)
    weights = weights_by_line(samples_of("compress"), *sampled.ALLOCATION_KINDS)
    assert line_with("zlib.compress") in weights


@needs("sklearn")
def test_explain_names_the_merge_that_slows_some_batches_of_a_pipeline():
    source = """
    import numpy as np
    import pandas as pd
    from sklearn.linear_model import SGDClassifier
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    model = SGDClassifier(random_state=0)

    def load(number):
        orders = pd.DataFrame({"customer": rng.integers(0, 3000, 3000), "amount": rng.random(3000)})
        customers = pd.DataFrame({"customer": np.arange(3000), "age": rng.random(3000)})
        if number in (7, 12, 23, 26, 35, 44, 49, 57):  # Most of these customers are unknown.
            orders.loc[:2499, "customer"] = customers.loc[:2499, "customer"] = -1
        return orders, customers

    def features(orders, customers):
        joined = orders.merge(customers, on="customer")
        return joined.head(len(orders))[["amount", "age"]]

    def train(number):
        table = features(*load(number))
        scaled = StandardScaler().fit_transform(table)
        model.partial_fit(scaled, table["amount"] > 0.5, classes=[False, True])

    for number in range(60):
        train(number)
    """
    Path("pipeline.py").write_text(textwrap.dedent(source))
    command = "--zone", "pipeline:train", "-o", "rec", "pipeline.py"
    perfzone("run", "-e", "memory", *command, env=STACKS)
    explained = strict_json(perfzone("explain", "rec", "train", "--format", "json").stdout)

    first = next(each for each in explained["allocations"] if each["kind"] == "allocation")
    merge = line_with("orders.merge", "pipeline.py")
    assert (first["line"], first["function"], first["allocator"]) == (merge, "features", "numpy")
    assert first["largest_bytes"] >= 2500 * 2500 * 8
    assert first["evidence"] in explained["verdict"]
    words = f"pipeline.py:{merge} in features, through pandas.core.frame.DataFrame.merge"
    assert words in first["evidence"]
    assert "NumPy array" in first["evidence"]
