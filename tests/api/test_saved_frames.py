"""`pz.save_frames`, and what the readers make of the recording that it writes."""

import asyncio
import threading
import time
from pathlib import Path

import pytest
from helpers import flat, perfzone, recorded, rows

import perfzone as pz


def play(frames, atoms=0):
    """Gives the indices of the frames. The atoms make the thread's block fill up."""
    indices = []
    for _ in range(frames):
        indices.append(pz.frame())
        with pz.zone("update", number=indices[-1]):
            for _ in range(atoms):
                with pz.zone("atom"):
                    pass
        now_ns = pz.now_ns()
        pz.add_gpu_zone("draw", now_ns, now_ns + 1000, clock="cpu")
    pz.frame()
    return indices


@pytest.mark.parametrize("in_memory", [True, False])
def test_the_last_300_frames_are_saved_and_no_more(in_memory):
    with pz.record(in_memory=in_memory, gc=False) as rec, pz.zone("game"):
        indices = play(2000, atoms=30)[-300:]
        live = rec.frames(brief=True).as_dict()
        saved = pz.save_frames("dump")
        assert list(pz.save_frames("short", last=2).frames().times_ms()) == indices[-2:]
        play(1)
    assert saved.frames(brief=True).as_dict() == live
    assert saved.frames().as_dict()["notes"] == []
    assert {name: zone["calls"] for name, zone in flat(saved).items()} == {
        "update": 300,
        "atom": 9000,
        "draw": 300,
    }
    whole = {call["call_id"]: call for call in rows(rec, "update")}
    for call in rows(saved, "update"):
        for column in ("tag.number", "frame", "start_ns", "duration_ns", "self_ns"):
            assert call[column] == whole[call["call_id"]][column]
        # Without perf, the last calls may be waiting for a poll of their counters.
        assert call["page-faults"] in (whole[call["call_id"]]["page-faults"], None)
    assert sum(file.stat().st_size for file in Path("dump").iterdir()) < 1 << 20
    assert len(rows(rec, "update")) == 2001


def test_every_reading_command_opens_it():
    with pz.record(in_memory=True), pz.zone("game"):
        play(400, atoms=30)
        pz.save_frames("dump", last=100)
        play(100)
        pz.save_frames("later", last=100)
    for command in [
        ("report", "dump"),
        ("frames", "dump"),
        ("explain", "dump", "update"),
        ("show", "dump", "--slowest", "update"),
        ("export", "dump", "--format", "trace"),
        ("export", "dump", "--format", "csv"),
        ("report", "dump", "--format", "html"),
    ]:
        result = perfzone(*command)
        assert "update" in result.stdout, command
        for word in ("damaged", "size limit", "stopped recording", "recording lacks"):
            assert command[-1] == "html" or word not in result.stdout + result.stderr, command
    assert "update" in perfzone("compare", "dump", "later", status=None).stdout
    perfzone("pack", "dump", "-o", "dump.pzp")
    assert flat(pz.load("dump.pzp"))["update"]["calls"] == 100


def test_tasks_and_threads_that_began_before_the_frames():
    async def idle(event):
        with pz.zone("idle"):
            await event.wait()

    async def game():
        event = asyncio.Event()
        waiting = asyncio.create_task(idle(event))
        await asyncio.sleep(0)
        play(400, atoms=30)
        event.set()
        await waiting
        play(3)

    with pz.record(in_memory=True, gc=False) as rec:
        thread = threading.Thread(target=pz.zone("early")(lambda: None))
        thread.start()
        thread.join()
        asyncio.run(game())
        live = rec.frames(last=10).rows()
        saved = pz.save_frames("dump", last=10)
    assert saved.frames().rows() == live
    assert "idle" in [row.name for row in live]
    assert sorted(flat(saved)) == ["atom", "draw", "update"]
    assert not [text for text in saved.report().as_dict()["warnings"] if "damaged" in text]


def test_threads_that_were_gone_before_the_frames_are_left_out():
    with pz.record(in_memory=True, gc=False):
        for _ in range(30):
            pz.frame()
            thread = threading.Thread(target=pz.zone("load")(lambda: None))
            thread.start()
            thread.join()
            while Path(f"/proc/self/task/{thread.native_id}").exists():
                time.sleep(0.001)  # Only then has it left its block to the next.
        pz.frame()
        saved = pz.save_frames("dump", last=3)
    assert flat(saved)["load"]["calls"] == 3
    assert "on 5 threads" in str(saved.report())  # with the main one, and the last that had gone


def test_names_that_fill_several_blocks_under_a_recording_of_the_environment():
    source = """
        for number in range(3000):
            pz.frame()
            with pz.zone(f"a zone with a rather long name, number {number}"):
                pass
        pz.frame()
        pz.save_frames("dump", last=1)
    """
    assert len(flat(recorded(source))) >= 3000
    report = pz.load("dump").report()
    assert "a zone with a rather long name, number 2999" in flat(pz.load("dump"))
    assert "list of processes" not in str(report)
    assert "damaged" not in str(report)


def test_the_size_limit_leaves_fewer_frames_and_a_warning():
    with pz.record(in_memory=True, max_size="2M", gc=False):
        indices = play(100, atoms=2000)
        with pytest.warns(RuntimeWarning, match="size limit"):
            saved = pz.save_frames("dump")
    kept = list(saved.frames().times_ms())
    assert 0 < len(kept) < 100
    assert kept == indices[-len(kept) :]
    assert flat(saved)["atom"]["calls"] == 2000 * len(kept)


def test_nothing_is_ever_overwritten():
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    Path("empty").mkdir()
    with pz.record("rec"):
        play(2)
        pz.save_frames("empty")
        before = {file: file.read_bytes() for file in Path("empty").iterdir()}
        for taken, reason in [
            ("mine", "other files"),
            ("empty", "another recording"),
            ("rec", "another recording"),
            ("mine/notes.txt", "Not a directory"),
        ]:
            with pytest.raises(OSError, match=reason):
                pz.save_frames(taken)
    assert {file: file.read_bytes() for file in Path("empty").iterdir()} == before
    assert [file.read_text() for file in Path("mine").iterdir()] == ["mine"]
    assert flat(pz.load("rec"))["update"]["calls"] == 2


def test_bad_requests_make_no_directory():
    with pytest.raises(pz.RecordingError, match="no recording is running"):
        pz.save_frames("dump")
    with pz.record(in_memory=True):
        with pytest.raises(pz.RecordingError, match="no frame has been recorded"):
            pz.save_frames("dump")
        play(1)
        with pytest.raises(ValueError, match="from 1"):
            pz.save_frames("dump", last=0)
        with pytest.raises(ValueError, match="path of a directory"):
            pz.save_frames("")
    assert not Path("dump").exists()
