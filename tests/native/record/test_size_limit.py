"""A bounded file, and what happens when the disk or another limit runs out."""

import os
import shutil
import sys
from pathlib import Path

import pyarrow.compute as pc
import pytest
from helpers import (
    MS,
    compiled,
    flat,
    outline,
    perfzone,
    python,
    recorded,
    row,
    rows,
    run,
    script,
    warnings_of,
)

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY


def size_of(directory):
    return sum(file.stat().st_size for file in Path(directory).iterdir())


@pytest.mark.unsanitized
@pytest.mark.extras
def test_fifty_million_calls_keep_exact_totals_and_their_early_outliers():
    program = compiled("""
        #include <perfzone.h>
        #include <unistd.h>
        int main(void)
        {
            PZ_ZONE("main");
            for (int at = 0; at < 50000000; at++) {
                PZ_ZONE("step");
                if (at == 10 || at == 1000 || at == 100000) {
                    PZ_ZONE("cause");
                    usleep(400000);
                }
            }
        }
    """)
    text = perfzone("run", "-o", "rec", "--max-size", "64M", "--", program).stderr
    assert 48 << 20 < size_of("rec") <= 64 << 20
    rec = pz.load("rec")
    report, nodes, steps = rec.report().as_dict(), flat(rec), rec.calls("step")
    assert nodes["step"]["calls"] == 50_000_000
    assert nodes["step"]["total_ns"] == nodes["main"]["total_ns"] - nodes["main"]["self_ns"]
    assert nodes["main"]["counters"]["context-switches"]["value"] >= 3
    assert report["retained_calls"] == len(steps) + 4 > 3_000_000
    assert f"({report['retained_calls'] / 50_000_004:.1%}) remain" in " ".join(text.split())

    # A busy disk can make a few other steps slower still.
    slow_steps = steps.filter(pc.field("duration_ns") >= 400 * MS)["call_id"].to_pylist()
    assert [call["parent_id"] in slow_steps for call in rows(rec, "cause")] == [True] * 3


@pytest.mark.parametrize("mode", ["mapped", "buffered"])
def test_slow_and_open_calls_keep_their_tags_tasks_and_children(mode):
    rec = recorded(
        """
        import asyncio
        async def request(number):
            with pz.zone("request", number=number):
                for part in range(3):
                    with pz.zone("part", number=number, text="é" * part):
                        await asyncio.sleep(0.1 if number == 7 else 0)
                    pz.count("parts")
        async def main():
            with pz.zone("main", state="begun"):
                for first in range(0, 8000, 4):
                    pz.set_attrs(batch=first)
                    await asyncio.gather(*map(request, range(first, first + 4)))
                    pz.count("batches")
                    pz.tag(latest=first)
        asyncio.run(main())
        """,
        env={"PERFZONE_MAX_SIZE": "1M", "PERFZONE_WRITE": mode},
    )
    assert size_of("rec") <= 1 << 20
    assert [flat(rec)[name]["calls"] for name in ("main", "request", "part")] == [1, 8000, 24000]
    status = flat(rec)["part"]["counters"]["task-clock"]["status"]
    assert status == ("missing" if PUBLIC_API_ONLY else "exact")
    assert not warnings_of(rec)
    calls = rows(rec)
    assert len(calls) == len({call["call_id"] for call in calls}) < 20_000
    assert rec.report().as_dict()["retained_calls"] == len(calls)

    main = row(rec, "main")
    assert (main["tag.state"], main["tag.batches"], main["tag.latest"]) == ("begun", 2000, 7996)
    slow, *parts = (call for call in calls if call["tag.number"] == 7)
    spawner = None if PUBLIC_API_ONLY else main["call_id"]
    assert (slow["tag.parts"], slow["tag.batch"], slow["spawned_by"]) == (3, 4, spawner)
    assert [(part["parent_id"], part["tag.text"]) for part in parts] == [
        (slow["call_id"], "é" * length) for length in range(3)
    ]
    assert slow["task"].startswith("Task-")
    assert "older calls have no row" in perfzone("export", "rec", "-o", "calls.csv").stderr


def test_threads_without_end_fit_the_limit():
    rec = recorded(
        """
        import threading
        def work():
            for _ in range(50):
                with pz.zone("work"):
                    pass
        for _ in range(4000):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        """,
        env={"PERFZONE_MAX_SIZE": "1M"},
    )
    report = rec.report(by_thread=True).as_dict()
    assert (report["calls"], report["thread_count"]) == (200_000, 4001)
    assert sum(thread["zones"][0]["calls"] for thread in report["threads"]) == 200_000
    assert all(call["thread"].startswith("Thread-") for call in rows(rec))
    assert size_of("rec") <= 1 << 20


def test_a_view_says_if_the_limit_has_taken_its_calls():
    def mark(name, count):
        for _ in range(count):
            with pz.zone(name):
                pass

    with pz.record(max_size="1M"), pz.zone("outer"):
        with pz.record() as early:
            mark("early", 200_000)
        mark("between", 200_000)
        with pz.record() as late:
            mark("late", 10)
    assert "size limit" in warnings_of(early)[0]
    assert (outline(late), list(flat(late)), warnings_of(late)) == (["late"] * 10, ["late"], [])


FILLS_THE_FILE = """
    {set_up}
    with pz.zone("main"):
        for number in range(200_000):
            with pz.zone("step", number=number):
                {during}
    print("finished")
"""


def assert_the_start_was_kept_and_the_rest_counted(rec, cause):
    report = rec.report().as_dict()
    numbers = rec.calls("step")["tag.number"].drop_null().to_pylist()
    assert numbers == list(range(len(numbers)))
    assert 10_000 < len(numbers) < 200_000
    assert len(rec.calls("step")) + report["dropped"] == 200_000
    (warning,) = warnings_of(rec)
    assert cause in warning


def test_a_limit_on_file_size_stops_the_recording_and_not_the_program():
    set_up = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
    set_up += "resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
    result = python(
        FILLS_THE_FILE.format(set_up=set_up, during="pass"), env={"PERFZONE_OUTPUT": "rec"}
    )
    assert (result.stdout, result.stderr.count("\n")) == ("finished\n", 1)
    assert_the_start_was_kept_and_the_rest_counted(pz.load("rec"), "File too large")


def test_a_full_disk_stops_the_recording_and_not_the_program():
    os.mkdir("small")
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    private = ["unshare", "--mount", *as_root, "sh", "-c"]
    mount = "mount -t tmpfs -o size=1m tmpfs small"
    if not shutil.which("unshare") or run([*private, mount], status=None).returncode:
        pytest.skip("this user cannot mount a small file system")
    program = script(FILLS_THE_FILE.format(set_up="", during="pass"))
    result = run(
        [*private, f"{mount} && {sys.executable} {program} && cp -r small/rec rec"],
        env={"PERFZONE_OUTPUT": "small/rec"},
    )
    assert (result.stdout, result.stderr.count("\n")) == ("finished\n", 1)
    assert_the_start_was_kept_and_the_rest_counted(pz.load("rec"), "No space left")


def test_removing_the_directory_costs_one_warning():
    source = FILLS_THE_FILE.format(
        set_up="import shutil", during="number == 9 and shutil.rmtree('rec')"
    )
    result = python(source, env={"PERFZONE_OUTPUT": "rec"})
    assert (result.stdout, result.stderr.count("\n")) == ("finished\n", 1)
    assert "it was removed" in result.stderr


def test_a_program_may_close_and_reuse_every_descriptor():
    during = "number == 9 and (os.closerange(3, 1024), os.dup2(os.open('mine', 65), 512))"
    rec = recorded(FILLS_THE_FILE.format(set_up="", during=during))
    assert flat(rec)["step"]["calls"] == 200_000
    assert Path("mine").stat().st_size == 0


@pytest.mark.unsanitized
def test_a_million_names_take_bounded_memory_and_get_one_hint():
    rec = recorded("""
        def pages():
            return int(open("/proc/self/statm").read().split()[1])
        for number in range(1_000_000):
            with pz.zone(f"req {number}"):
                if number == 100_000:
                    before = pages()
        assert pages() - before < 500
        with pz.zone("later"):
            pass
    """)
    report = rec.report().as_dict()
    nodes = {node["name"]: node["calls"] for node in report["flat"]}
    assert (report["calls"], nodes["req 0"], nodes["later"]) == (1_000_001, 1, 1)
    assert nodes["(other zones)"] > 900_000
    (warning,) = [text for text in report["warnings"] if "getrusage" not in text]
    assert "put what varies in a tag" in warning


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("with pz.zone('é' * 20_000 + str(at)): pass", "names longer than 16384 bytes"),
        ("with pz.zone('x', text='é' * 20_000): pass", "tags longer than 4096 bytes"),
        ("pz.set_attrs(**{f'k{at}-{n}': 1 for n in range(40)})", "an attribute was left out"),
        ("pz.tag(**{f'k{at}-{n}': 1 for n in range(9000)})", "too many different names"),
        ("down(270_000)", "calls more than 262144 deep"),
    ],
)
def test_past_a_limit_recording_goes_on_with_one_warning(statement, words):
    rec = recorded(f"""
        sys.setrecursionlimit(10**6)
        def down(left):
            with pz.zone("down"):
                left and down(left - 1)
        for at in range(3):
            {statement}
        with pz.zone("after"):
            pass
    """)
    (warning,) = warnings_of(rec)
    assert words in warning
    assert row(rec, "after")["depth"] == 0
    assert not any("\\x" in name for name in flat(rec))
