"""Exports of hand-made stack samples. test_viewers.py opens them in the tools that they are for."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from handmade import File
from handmade_stacks import Samples
from helpers import MS, error_line, perfzone, strict_json
from sampled_service import record_awkward_frames, record_two_processes
from traces import exported, speedscope_slices

from perfzone.queries.thread_samples import RUN
from perfzone.render.samples.perfetto import _single_samples

IMPORT = "<module> (app.py:1)"
PARSE = "<module> (app.py:20);parse (app.py:5)"
SLEEP = "<module> (app.py:21);[waiting: sleep]"
DEFLATE = "<module> (app.py:20);parse (app.py:6);deflate (/lib/libz.so.1)"
QUERY = "<module> (app.py:20);query (app.py:9);[waiting: socket 10.0.0.1:5432]"
WORKER = "work (pool.py:3);[waiting: lock]"
CHILD = "<module> (child.py:2)"


def folded_ms(rec, *options):
    lines = exported(rec, "folded", *options).decode().splitlines()
    return {stack: int(us) / 1000 for stack, us in (line.rsplit(" ", 1) for line in lines)}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {IMPORT: 2, PARSE: 4, SLEEP: 6, DEFLATE: 3, QUERY: 7, WORKER: 20, CHILD: 10}),
        (["--time", "2ms:8ms"], {PARSE: 2, SLEEP: 4, WORKER: 6, CHILD: 3}),
        (["--frames", "1"], {DEFLATE: 3, QUERY: 7, WORKER: 10, CHILD: 5}),
        (["--zone", "request"], {PARSE: 4, DEFLATE: 3, QUERY: 7}),
        (["--zone", "request", "--slowest", "1"], {DEFLATE: 3, QUERY: 7}),
        (["--zone", "query"], {QUERY: 7}),
    ],
)
def test_folded_stacks_have_the_time_of_the_chosen_part(options, expected):
    assert folded_ms(record_two_processes(), *options) == expected


def test_a_saved_window_holds_for_the_samples():
    rec = record_two_processes()
    Path("rec/perfzone.run").write_text(f"window={110 * MS} {114 * MS}\n")
    assert folded_ms(rec) == {DEFLATE: 3, QUERY: 1, WORKER: 4, CHILD: 4}


def test_a_recording_without_zones_exports_awkward_names_as_text():
    rec = record_awkward_frames()
    awkward = (
        r"one\x3btwo (a\x3bb.py:1);tab\there 12 (new\nline.py:2);</script><b>é (bad\xff.py:3);"
        r"[waiting: file /tmp/a\x3bb\n]"
    )
    first, second = "first (tasks.py:1);[waiting: await]", "second (tasks.py:2);[waiting: await]"
    assert folded_ms(rec) == {awkward: 3, "[no stack]": 1, first: 4, second: 2}
    assert folded_ms(rec, "--time", "3ms:") == {"[no stack]": 1, first: 1}


def sampled_profiles(rec, *options):
    file = strict_json(exported(rec, "speedscope", *options))
    frames = file["shared"]["frames"]
    return {
        profile["name"]: [
            (frames[stack[-1]], weight_ns / MS)
            for stack, weight_ns in zip(profile["samples"], profile["weights"], strict=True)
        ]
        for profile in file["profiles"]
        if profile["type"] == "sampled"
    }


def test_speedscope_has_each_threads_samples_in_order_after_the_calls():
    rec = record_two_processes()
    profiles = sampled_profiles(rec)
    assert profiles.keys() == {
        "Samples: main of python app.py (42)",
        "Samples: worker of python app.py (42)",
        "Samples: child of python child.py (43)",
    }
    assert profiles["Samples: main of python app.py (42)"] == [
        ({"name": "<module>", "file": "app.py", "line": 1}, 2),
        ({"name": "parse", "file": "app.py", "line": 5}, 4),
        ({"name": "[waiting: sleep]"}, 6),
        ({"name": "deflate", "file": "/lib/libz.so.1"}, 3),
        ({"name": "[waiting: socket 10.0.0.1:5432]"}, 7),
    ]
    assert strict_json(exported(rec, "speedscope"))["profiles"][0]["type"] == "evented"
    assert [each.name for each in speedscope_slices(rec)].count("request") == 2


def test_suspended_tasks_do_not_add_to_their_threads_time():
    profiles = sampled_profiles(record_awkward_frames())
    assert {name: sum(ms for _, ms in samples) for name, samples in profiles.items()} == {
        "Samples: loop;\n of process (42)": 4,
        "Samples: loop;\n (suspended tasks) of process (42)": 6,
    }


def test_samples_only_add_to_a_timeline():
    rec = record_two_processes()
    sampled = {format: exported(rec, format) for format in ("trace", "perfetto")}
    for file in Path("rec").glob("*.pzs"):
        file.unlink()
    assert exported(rec, "trace") == sampled["trace"]
    calls = exported(rec, "perfetto")
    assert sampled["perfetto"].startswith(calls)
    assert b"query (app.py:9)" in sampled["perfetto"].removeprefix(calls)


def test_the_ending_chooses_the_format():
    rec = record_two_processes()
    for name, format in [("a.pprof", "pprof"), ("a.pb.gz", "pprof"), ("a.folded", "folded")]:
        assert not perfzone("export", "rec", "-o", name).stderr
        assert Path(name).read_bytes() == exported(rec, format)
    assert b"nanoseconds" in gzip.decompress(Path("a.pprof").read_bytes())


@pytest.mark.parametrize("name", ["a.pprof", "a.folded"])
def test_a_recording_without_samples_is_refused_with_the_fix(name):
    file = File()
    file.thread().call("request", MS, 2 * MS)
    file.write("rec/process.pzr")
    assert "pz.record(stacks=True)" in error_line(perfzone("export", "rec", "-o", name, status=2))
    assert not Path(name).exists()


def test_a_recording_whose_sampler_was_refused_gives_that_cause():
    Samples(refusal="seccomp forbids it; allow process_vm_readv").write("rec")
    result = perfzone("export", "rec", "-o", "a.pprof", status=2)
    assert error_line(result).endswith("none; seccomp forbids it; allow process_vm_readv")


def test_overlapping_runs_become_single_samples_in_order_of_time():
    starts = np.arange(-100, 30_000, 10)
    state, ones = np.arange(len(starts)), np.ones_like(starts)
    runs = np.rec.fromarrays([starts, 999 * ones, state, 4 * ones, ones], RUN)
    batches = list(_single_samples(np.array_split(runs, 2)))
    times, states = (np.concatenate(column).tolist() for column in zip(*batches, strict=True))
    assert len(batches) > 1
    assert times == sorted(times)
    expected = [(start + 333 * n, at) for at, start in enumerate(starts.tolist()) for n in range(4)]
    assert sorted(zip(times, states, strict=True)) == sorted(s for s in expected if s[0] >= 0)


def test_a_part_without_samples_says_so():
    record_two_processes()
    result = perfzone("export", "rec", "--format", "folded", "--time", "1s:")
    assert not result.stdout
    assert "no stack sample is in that part" in result.stderr
