"""Whatever happens to a file, what is read from it is true."""

import json
import random
from pathlib import Path

import pyarrow.compute as pc
import pytest
from handmade import AWAITS, SHARED, File
from helpers import perfzone, recorded, warnings_of

import perfzone as pz

KEYS = ["call_id", "name", "start_ns", "duration_ns", "self_ns", "page-faults", "tag.number"]


@pytest.fixture(params=["1G", "1M"])
def original(request):
    recorded(
        f"""
        with pz.zone("main"):
            for number in range({25_000 if request.param == "1M" else 4000}):
                with pz.zone("step", number=number), pz.zone("inner"):
                    pass
        """,
        env={"PERFZONE_MAX_SIZE": request.param},
    )
    (file,) = Path("rec").glob("*.pzr")
    return file


def true_part(file, truth):
    """Return how many calls were recovered, having checked each against the truth."""
    try:
        rec = pz.load("rec")
    except pz.RecordingError as error:
        assert file.name in str(error)  # noqa: PT017
        return 0
    table, warnings = rec.calls(), warnings_of(rec)
    table = table.select([key for key in KEYS if key in table.column_names])
    if table.equals(truth):
        return len(table)
    if not any(file.name in warning for warning in warnings):
        # Losing the newest snapshot costs nothing until the blocks that it sums up are reused.
        assert table.filter(pc.is_in(table["call_id"], truth["call_id"])).equals(truth), warnings
        return len(truth)
    true_rows = truth.take(pc.index_in(table["call_id"], truth["call_id"]))
    for key in set(table.column_names) - {"call_id"}:
        same = pc.equal(table[key], true_rows[key])
        if key == "name":
            same = pc.or_(same, pc.starts_with(table[key], "(lost name"))
        assert pc.all(same, min_count=0).as_py(), key
    return len(table)


def test_a_file_cut_or_damaged_anywhere_gives_true_calls_or_a_refusal(original):
    good, truth = original.read_bytes(), pz.load("rec").calls().select(KEYS)
    generator = random.Random(2)
    headers = [block + at for block in range(0, 4 << 16, 1 << 16) for at in range(0, 136, 12)]
    recovered = []
    for offset in (
        headers + generator.sample(range(1500), 15) + generator.sample(range(len(good)), 30)
    ):
        junk = generator.choice([bytes([good[offset] ^ 4]), bytes(64), generator.randbytes(9)])
        for content in (good[:offset], good[:offset] + junk + good[offset + len(junk) :]):
            original.write_bytes(content)
            recovered.append(true_part(original, truth))
    assert sum(0 < count < len(truth) for count in recovered) > 20


def test_one_unreadable_file_costs_only_its_own_calls():
    rec = recorded("with pz.zone('x'):\n    pass")
    Path("rec/other.pzr").write_bytes(b"PERFZONE\1" + bytes(200))
    with pytest.warns(RuntimeWarning, match="damaged"):
        assert len(rec.calls()) == 1
    assert "other.pzr: its header is damaged" in warnings_of(rec)[0]


def test_two_paused_calls_with_one_id_both_end():
    file = File()
    thread = file.thread()
    thread.resume({"id": 1, "start": 10, "steps": 1, "zone": file.zone("first")}, 20)
    place_of_id = len(thread.words) - 4
    thread.suspend(AWAITS, 30)
    thread.begin("second", 40)
    thread.words[place_of_id] = thread.suspend(AWAITS, 50)["id"]
    file.load()
    perfzone("export", "handmade", "-o", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sorted(event["name"] for event in events if event["ph"] == "X") == ["first", "second"]


def test_a_frame_with_an_impossible_index_does_not_hide_the_later_ones():
    file = File()
    file.thread().call("step", 1100, 1200)
    shared = file.thread(SHARED)
    for index, start_ns in (2**64 - 1, 500), (0, 1000), (1, 2000):
        shared.frame(index, start_ns)
    file.write("rec")
    assert pz.load("rec").calls("step")["frame"].to_pylist() == [0]
