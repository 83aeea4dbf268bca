"""Rows that are read in batches are those of one whole reading."""

import gc
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from handmade import SHARED, TASK_CALL, File
from helpers import recorded
from hypothesis import given
from hypothesis import strategies as st
from varied_calls import ON_A_THREAD, REQUESTS, WORKERS, cramp, varied_recording

import perfzone as pz
from perfzone.recording import sorting, spool
from perfzone.recording.batches import FileBatches
from perfzone.recording.directory import ignore_progress
from perfzone.recording.parts import read_parts
from perfzone.recording.rows import Rows


@pytest.fixture
def cramped(monkeypatch):
    cramp(monkeypatch)


def plain_rows(part):
    fields = [name for name in part.rows.dtype.names if name not in ("attributes", "task")]
    levels = np.append(part.tasks["level"], 0)[part.rows["task"]]
    return zip(part.rows[fields].tolist(), part.spawner_ids(), levels, strict=True)


@pytest.mark.parametrize("blocks", [1, 3, 1000])
def test_a_files_batches_have_every_row_once(blocks):
    source = varied_recording()._source
    for whole in read_parts(source, None, ignore_progress)[0]:
        reading = FileBatches(source, whole.process.file, blocks=blocks)
        found = list(reading)
        assert any(len(batch.carried.rows) for batch in found) == (len(found) > 1)
        rows = [row for batch in found for part in batch for row in plain_rows(part)]
        assert sorted(rows) == sorted(plain_rows(whole))
        assert reading.process() == whole.process


def test_the_size_of_the_batches_changes_nothing(monkeypatch):
    recording = varied_recording()
    whole, chosen = recording.calls(), recording.calls("inner", where="number<100")
    cramp(monkeypatch)
    reader = recording.batches()
    batches = list(reader)
    assert len(batches) > 10
    assert all(0 < len(batch) <= 1000 and batch.schema == whole.schema for batch in batches)
    assert pa.Table.from_batches(batches) == whole
    assert recording.batches("inner", where="number<100").read_all() == chosen
    assert len(chosen) == 100 * (WORKERS + 2) + 2 * 5 * REQUESTS


def test_the_rows_are_in_order_and_have_the_tags_of_a_whole_reading(cramped):
    recording = varied_recording()
    table = recording.calls()
    assert np.all(np.diff(table["at_ns"]) >= 0)
    rows = Rows(recording._source, None, ignore_progress)
    order = np.argsort(rows._global_ids("call_id"))
    by_id = table.sort_by("call_id")
    tags = {f"tag.{key}": column.take(order).to_pylist() for key, column in rows.own_tags.items()}
    assert [name for name in table.column_names if name.startswith("tag.")] == list(tags)
    assert by_id.select(list(tags)).to_pydict() == tags


def test_what_is_known_only_late_is_in_the_first_rows(cramped):
    recording = varied_recording()
    main = next(iter(recording.batches())).to_pylist()[0]
    assert (main["name"], main["status"]) == ("main", "ok")
    assert (main["tag.phase"], main["tag.late"], main["tag.odd"]) == ("first", 1.5, "1")
    assert recording.calls("never ends")["status"].to_pylist() == ["unfinished"] * WORKERS
    assert recording.calls("inner")["thread"].to_pylist().count("last name") == 2 * ON_A_THREAD
    awaits = recording.calls("await")
    assert set(awaits["tag.steps"].to_pylist()) == {20}
    assert set(awaits["tag.last"].to_pylist()) == {"step 19"}
    assert awaits["tag.mixed"].type == pa.float64()


def test_a_request_has_what_its_jobs_set_in_other_batches(cramped):
    requests = varied_recording().calls("request").to_pylist()
    found = [(each["tag.request"], each["tag.user"], each["tag.rows"]) for each in requests]
    assert found == [(number, f"user {number}", 4) for number in range(REQUESTS)]


def test_a_tag_that_no_request_takes_makes_no_column(cramped):
    file = File()
    threads = [file.thread() for _ in range(5)]
    spawners = {name: threads[2].call(name, 10, 10) for name in ("request", "other")}
    for thread, name in zip((threads[0], threads[4]), spawners, strict=True):
        thread.task(file.task(spawners[name]))
        thread.begin(TASK_CALL, 20)
        thread.tag(f"for {name}", "value")
        thread.end(30)
    table = file.load().calls()
    assert [name for name in table.column_names if "tag." in name] == ["tag.for request"]
    assert table["tag.for request"].to_pylist() == ["value", None]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "2.5", [1.0, 2.5]),
        ("1", "2**64 - 1", [1, 2**64 - 1]),
        ("-1", "2**64 - 1", ["-1", str(2**64 - 1)]),
        ("2**53 + 1", "0.5", [str(2**53 + 1), "0.5"]),
        ("True", "1", ["True", "1"]),
    ],
)
def test_a_tags_type_holds_the_values_of_all_batches(cramped, first, last, expected):
    recording = recorded(f"""
        for value in {first}, {last}:
            with pz.zone("tagged", value=value):
                pass
            for _ in range(5000):
                with pz.zone("other"):
                    pass
    """)
    values = recording.calls("tagged")["tag.value"].to_pylist()
    assert [(type(each), each) for each in values] == [(type(each), each) for each in expected]


def test_a_call_has_its_frame_whichever_block_that_began_in(cramped):
    file = File()
    for indices in ((0, 1), (2, 3), (), (5,), (6, 7)):  # The start of frame 4 is lost.
        shared = file.thread(SHARED)
        for index in indices:
            shared.frame(index, 100 * (index + 1))
    thread = file.thread()
    for end_ns in range(50, 1000, 100):
        thread.call("work", end_ns - 60 * (end_ns > 50), end_ns)
    frames = file.load().calls()["frame"].to_pylist()
    assert frames == [None, 0, 1, 2, None, None, 5, 6, 7, 7]


def test_batches_warn_and_refuse_at_once_as_calls_does():
    recording = varied_recording()
    with pytest.warns(RuntimeWarning, match="nothing") as caught:
        reader = recording.batches("nothing")
    assert caught[0].filename == __file__
    assert list(reader) == []
    assert "duration_ns" in reader.schema.names
    with pytest.raises(TypeError, match="must be a str"):
        recording.batches(3)
    with pytest.raises(ValueError, match="no_such_tag"):
        recording.batches(where="no_such_tag=1")


def test_a_live_recording_is_read_as_it_stood_when_asked(cramped):
    def work(count):
        for _ in range(count):
            with pz.zone("work"):
                pass

    with pz.record("rec", max_size="1M") as recording, pz.zone("open"):
        work(10_000)
        reader = recording.batches()
        work(200_000)  # This reuses every block.
        table = reader.read_all()
    assert table["name"].to_pylist() == ["open"] + ["work"] * 10_000
    assert table["status"][0].as_py() == "unfinished"


def test_a_recording_that_goes_while_it_is_read_is_an_error():
    shutil.copytree(varied_recording().path, "rec")
    reader = pz.load("rec").batches()
    shutil.rmtree("rec")
    with pytest.raises(pz.RecordingError, match=r"cannot read .* again"):
        reader.read_all()


def test_few_files_are_open_at_once_and_none_afterwards(cramped):
    recording = varied_recording()
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    counts = [len(os.listdir("/proc/self/fd")) for _ in recording.batches()]
    assert max(counts) <= before + 3  # one of the recording's, and two temporary ones
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_full_temporary_directory_is_named(cramped, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    with pytest.raises(pz.RecordingError, match="No space left on device; set TMPDIR"):
        varied_recording().calls()


def test_without_a_temporary_directory_memory_is_used(cramped, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path("missing").absolute()))
    assert spool.Spool().put(bytes(10_000))() == bytes(10_000)


@given(st.lists(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 3)), max_size=40)))
def test_the_sorter_orders_any_rows_however_little_memory_it_has(monkeypatch, tables):
    monkeypatch.setattr(sorting, "MEMORY_BYTES", 300)
    monkeypatch.setattr(sorting, "_CHUNKS_IN_MEMORY", 4)
    monkeypatch.setattr(sorting, "_LEAST_NEW_ROWS", 5)
    schema = pa.schema({"first": pa.int64(), "second": pa.int64()})
    sorter, taken, added = sorting.Sorter("first", "second"), [], []
    for number, offsets in enumerate(tables):
        taken += sorter.take_before((3 * number,))
        rows = [{"first": 3 * number + first, "second": second} for first, second in offsets]
        sorter.add(pa.Table.from_pylist(rows, schema))
        added += rows
    taken += sorter.take_all()
    found = [row for table in taken for row in table.to_pylist()]
    assert found == sorted(added, key=lambda row: tuple(row.values()))


def test_a_few_sorted_rows_do_not_keep_the_rest_in_memory():
    sorter = sorting.Sorter("key")
    sorter.add(pa.table({"key": np.arange(100_000)}))
    (taken,) = sorter.take_before((10,))
    assert len(taken) == 10
    assert taken.get_total_buffer_size() < 1000


def write_pass(path, counted, zones):
    """Each zone has a list of tags for each of its threads. The count is 1000 + the tag, plus a
    million for each earlier call of the zone that has the same tag."""
    file = File()
    file.events = ["first", "second"]
    for name, threads in zones.items():
        seen = []
        for tags in threads:
            thread = file.thread()
            for place, tag in enumerate(tags):
                thread.begin(name, 10 * place)
                thread.tag("size", tag)
                thread.count(4 + counted, 1000 + tag + 10**6 * seen.count(tag))
                thread.gap(5 - counted)
                thread.end(10 * place + 5)
                seen.append(tag)
    file.write(path)


def test_later_passes_give_their_events_to_the_calls_that_match(cramped, monkeypatch):
    monkeypatch.setattr(sorting, "MEMORY_BYTES", 20_000)
    numbers = list(range(300))
    first = {
        "repeats on one thread": [[number % 7 for number in numbers]],
        "distinct on two": [numbers[:100], numbers[100:]],
        "repeats on two": [numbers, [299]],
        "other tags": [numbers],
        "fewer calls": [numbers],
    }
    later = first | {
        "distinct on two": [numbers[::2], numbers[::-2]],
        "other tags": [[*numbers[1:], 500]],
        "fewer calls": [numbers[1:]],
    }
    write_pass("rec/process.pzr", 0, first)
    write_pass("rec/pass-2/process.pzr", 1, later)
    with warnings.catch_warnings(action="ignore"):
        rows = pz.load("rec").batches().read_all().to_pylist()
    assert len(rows) == 5 * 300 + 1
    for row in rows:
        is_matched = row["name"] in ("repeats on one thread", "distinct on two")
        assert row["first"] % 10**6 == 1000 + row["tag.size"]
        assert row["second"] == (row["first"] if is_matched else None)
