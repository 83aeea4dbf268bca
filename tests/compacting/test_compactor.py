"""What the compactor takes, folds and removes, and what a reader then finds."""

import fcntl
import os
import random
import shutil
import struct
import time
from pathlib import Path

import faulty_disk
import pytest
import released
from helpers import flat, perfzone, python
from service_directory import (
    IN_A_BLOCK,
    LIMITS,
    ROOMY,
    Service,
    as_live,
    names,
    read,
    recent_tier_of,
    size_of,
    step,
)

import perfzone as pz
from perfzone.compacting.compactor import Compactor
from perfzone.compacting.limits import MIB, Limits, Usage, needed_total, share_out
from perfzone.recording.contents import BLOCK_BYTES, Contents
from perfzone.recording.folders import Folder
from perfzone.recording.service_index import read_index

SECOND = 10**9
DAY = 86400
PAST_THE_RING = 25 * IN_A_BLOCK


@pytest.fixture
def service():
    with Service() as service, faulty_disk.without_syncs():
        yield service


def rows_of(directory):
    table = pz.load(directory).calls().select(["pid", "call_id", "duration_ns", "tag.noise"])
    return table.sort_by([("pid", "ascending"), ("call_id", "ascending")])


def test_recent_calls_are_all_there_and_dead_files_are_gone(service):
    live = service.worker().serve("/live", 3 * IN_A_BLOCK)
    service.worker().serve("/closed", 2).exit()
    service.worker().serve("/killed", 2 * IN_A_BLOCK).kill()
    before = rows_of(service.path)
    step(service.path, ROOMY)
    assert names(service.path, "*.pzr") == [live.file.name]
    assert rows_of(service.path) == before
    states = sorted(each["state"] for each in pz.load("rec").report().as_dict()["processes"])
    assert states == ["closed", "ended", "running"]


def test_a_process_that_goes_round_its_file_keeps_every_call(service):
    worker = service.worker()
    for _ in range(9):
        worker.serve("/a", 4 * IN_A_BLOCK)
        step(service.path, ROOMY)
    assert Contents.of_file(worker.file).snapshot
    assert len(pz.load("rec").calls("request")) == service.served["/a"]


def test_a_recording_is_read_as_it_then_stands(service):
    worker = service.worker().serve("/a", 1)
    recording = pz.load("rec")
    worker.serve("/a", 2).exit()
    step(service.path, ROOMY)
    assert read(recording) == ({"/a": 3}, [])
    assert len(recording.calls("request")) == 3


def test_counts_are_exact_and_the_bound_holds_through_anything(service):
    rng = random.Random(1)
    limits = Limits(total_bytes=4 * MIB)
    workers = [service.worker() for _ in range(2)]
    sizes = []  # in the midst of each fold, when the old and the new are both there
    with Compactor(service.path, limits) as compactor:
        for turn in range(40):
            at = rng.randrange(2)
            count = rng.choice([1, IN_A_BLOCK, 3 * IN_A_BLOCK, 3 * IN_A_BLOCK, PAST_THE_RING])
            workers[at].serve(rng.choice(["/a", "/b", "/c"]), count)
            if rng.random() < 0.15:
                rng.choice([workers[at].exit, workers[at].kill])()
                workers[at] = service.worker()
            if turn % 4 == 0:
                assert read("rec") == (service.served, [])
            if rng.random() < 0.8:
                with faulty_disk.watching(lambda *_: sizes.append(size_of("rec")), ["rename"]):
                    compactor.step(time.time_ns() + turn * SECOND)
                assert size_of("rec") <= limits.total_bytes
    assert read("rec") == (service.served, [])
    assert read_index(Folder(service.path)).folded > 5
    assert max(sizes) <= 1.1 * limits.total_bytes


def test_a_copy_is_not_taken_while_its_block_could_come_again(service):
    """The process is as if stopped, and then killed, between copying its block and emptying it."""
    worker = service.worker().serve("/a", IN_A_BLOCK + 4)
    worker.kill()
    data = bytearray(worker.file.read_bytes())
    assert len(data) == 3 * BLOCK_BYTES
    data[BLOCK_BYTES : 2 * BLOCK_BYTES] = data[2 * BLOCK_BYTES :]
    struct.pack_into("<Q", data, BLOCK_BYTES + 8, 0)  # A live reader may find it being reset.
    worker.file.write_bytes(data)
    with as_live("rec", [worker.file.name]):
        step(service.path, ROOMY)
    assert names("rec", "*.pzc") == []


def test_a_buffered_file_with_no_lock_is_left_while_its_process_runs(service):
    worker = service.worker(PERFZONE_WRITE="buffered").serve("/a", 2 * IN_A_BLOCK)
    unlocked = Path(shutil.copy(worker.file, "unlocked"))
    unlocked.rename(worker.file)
    step(service.path, ROOMY)
    assert names("rec", "*.pzr") == [worker.file.name]
    worker.kill()
    step(service.path, ROOMY)
    assert names("rec", "*.pzr") == []


def test_a_released_recording_is_taken_whole():
    before = flat(released.unpacked("1"))
    step(Path("released").absolute(), ROOMY)
    assert names("released", "*.pzr") == []
    after = flat(pz.load("released"))
    for figure in ("calls", "total_ns", "errors", "unfinished"):
        assert {name: zone[figure] for name, zone in after.items()} == {
            name: zone[figure] for name, zone in before.items()
        }


def test_a_large_recording_that_is_joined_shrinks_to_the_bound(service):
    service.worker(PERFZONE_MAX_SIZE="1G").serve("/old", 140 * IN_A_BLOCK).exit()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("perfzone.recording.moment._MOST_COPIED_BYTES", MIB)
        assert read("rec") == (service.served, [])
    step(service.path)
    assert size_of("rec") <= LIMITS.total_bytes
    assert read("rec") == (service.served, [])


def test_keep_removes_what_is_too_old_and_nothing_else(service):
    limits = ROOMY._replace(keep_ns=7 * DAY * SECOND)
    service.worker().serve("/a", 3).exit()
    with Compactor(service.path, limits) as compactor:
        for days, expected in (0, {"/a": 3}), (6, {"/a": 3}), (8, {}):
            compactor.step(time.time_ns() + days * DAY * SECOND)
            assert read("rec") == (expected, [])
    assert sum(file.stat().st_size for file in service.path.glob("*.pzc")) < 1000


def test_keep_removes_old_history_while_nothing_is_recorded(service):
    limits = LIMITS._replace(keep_ns=DAY * SECOND)
    service.worker().serve("/a", 4 * PAST_THE_RING).exit()
    with Compactor(service.path, limits) as compactor:
        for hours in (0, 23, 26):
            assert read("rec") == (service.served, [])
            compactor.step(time.time_ns() + hours * 3600 * SECOND)
    assert read("rec") == ({}, [])
    assert names("rec", "*.history-*") + names("rec", "*.kept-*") == []


def test_however_many_processes_come_the_files_and_rosters_stay_few(service):
    worker = service.worker()
    with Compactor(service.path, ROOMY) as compactor, recent_tier_of(files=16):
        for _ in range(8):
            worker.serve("/forked", 5)
            compactor.step(time.time_ns())
    (roster,) = service.path.glob("*.list")
    (view,) = pz.load("rec")._source.folders
    assert 8 <= len(view.with_suffix(".pzr")) <= 16 + 1
    assert roster.read_text().count("\n") <= 2
    assert read("rec") == (service.served, [])


def test_a_flood_of_processes_is_counted_whole_and_keeps_fewer_calls(service, monkeypatch):
    monkeypatch.setattr("perfzone.compacting.advancing._MOST_BRIEF_IN_A_HURRY", 2)
    service.worker().serve("/forked", 30)
    with recent_tier_of(files=16):
        step(service.path, ROOMY)
    assert read("rec") == (service.served, [])
    assert [text for text in pz.load("rec").report().as_dict()["warnings"] if "too quickly" in text]
    perfzone("check", "rec", "request: calls >= 30")


def test_calls_that_cannot_be_kept_are_still_counted(service, monkeypatch):
    monkeypatch.setattr("perfzone.compacting.keeping.keep_calls", lambda *_: 1 / 0)
    service.worker().serve("/a", 2).exit()
    with recent_tier_of(files=0):
        step(service.path, ROOMY)
    assert read("rec") == (service.served, [])
    assert "could not be kept" in str(pz.load("rec").report().as_dict()["warnings"])


def test_what_the_rosters_say_of_losses_outlives_them(service):
    lost = service.worker().serve("/lost", 1)
    lost.exit()
    name = lost.file.name
    lost.file.unlink()
    (roster,) = service.path.glob("*.list")
    with roster.open("a") as lines:
        lines.write("failed=77 28 elsewhere\n")
    service.worker().serve("/a", 2 * PAST_THE_RING).exit()
    _, losses = read("rec")
    assert [name in losses[0], "process 77 on elsewhere" in losses[1]] == [True, True]
    step(service.path, LIMITS._replace(total_bytes=MIB))
    assert (roster.read_text(), sorted(read("rec")[1])) == ("", sorted(losses))
    step(service.path, LIMITS._replace(keep_ns=DAY * SECOND), later_seconds=2 * DAY)
    assert read("rec") == ({}, [])


def test_a_live_file_that_somebody_removes_is_told_of_and_forgotten(service):
    worker = service.worker().serve("/a", 3 * IN_A_BLOCK)
    with Compactor(service.path, ROOMY) as compactor:
        compactor.step(time.time_ns())
        worker.file.unlink()
        counts, losses = read("rec")
        assert 0 < counts["/a"] < service.served["/a"]
        assert losses
        for seconds in (10, 100):
            compactor.step(time.time_ns() + seconds * SECOND)
        assert not compactor._log.recent.unfinished()
    assert read("rec")[0] == counts
    assert read("rec")[1]


def test_a_file_that_cannot_be_read_is_left_and_reported(service):
    service.worker().serve("/a", 1).exit()
    Path("rec/junk.pzr").write_text("junk")
    os.mkfifo("rec/pipe.pzr")
    step(service.path)
    counts, losses = read("rec")
    assert (counts, names("rec", "*.pzr")) == ({"/a": 1}, ["junk.pzr", "pipe.pzr"])
    assert "junk.pzr" in losses[0]


def test_files_in_drop_boxes_are_taken_and_what_is_abandoned_goes(service):
    worker = service.worker().serve("/a", 1)
    worker.exit()
    boxes = [service.path / f".dropbox-{number}/key" for number in range(9)]
    for number, box in enumerate(boxes):
        box.mkdir(parents=True)
        os.utime(box.parent, (number, number))
    worker.file.rename(boxes[0] / worker.file.name)
    for number in range(9):
        Path(f"rec/perfzone.host-{number}.pzm").write_bytes(bytes(40_000))
        os.utime(f"rec/perfzone.host-{number}.pzm", (number, number))
    for name in ("host-1-1.pz~", "host-2-2.pz~", "host-3-3.pzs"):
        Path("rec", name).touch()
    held = os.open(boxes[1].parent, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    with as_live("rec", ["host-2-2.pz~", "perfzone.host-0.pzm"]):
        step(service.path, later_seconds=-3600)
        assert len(names("rec", "*~")) == 2
        step(service.path, later_seconds=60)
    os.close(held)
    assert (names("rec", "*~"), names("rec", "*.pzs")) == (["host-2-2.pz~"], [])
    assert names("rec", ".dropbox-*") == [f".dropbox-{number}" for number in (1, 5, 6, 7, 8)]
    assert names("rec", "*.pzm") == [f"perfzone.host-{number}.pzm" for number in (0, 6, 7, 8)]
    assert read("rec") == ({"/a": 1}, [])


def test_other_files_count_toward_the_bound_and_are_never_removed(service):
    limits = Limits(total_bytes=4 * MIB)
    Path("rec/attempt-2").mkdir()
    Path("rec/attempt-2/large").write_bytes(bytes(5 * MIB // 2))
    service.worker(PERFZONE_MAX_SIZE="1G").serve("/a", 60 * IN_A_BLOCK).exit()
    with Compactor(service.path, limits) as compactor:
        compactor.step(time.time_ns())
        assert size_of("rec") <= limits.total_bytes
        assert compactor.describe_crowding() is None
        Path("rec/larger").write_bytes(bytes(MIB))
        compactor.step(time.time_ns())
        assert "move them out of" in compactor.describe_crowding()
    assert read("rec")[0] == service.served


@pytest.mark.parametrize("total", [MIB, 64 * MIB, 1 << 40])
def test_the_shares_fit_the_bound_unless_it_is_too_small(total):
    rng = random.Random(total)
    for _ in range(200):
        usage = Usage(
            0, 0, rng.randrange(total), rng.randrange(total // 8), rng.randrange(50), 1 << 50
        )
        old = share_out(Limits(total), usage).old_bytes
        shares = share_out(Limits(total), usage._replace(old=old))
        if needed_total(usage) <= total:
            assert usage.unmovable + old + shares.full_bytes <= total
            assert 0 < shares.recent_bytes < shares.full_bytes


def test_recent_calls_make_way_when_the_disk_is_nearly_full(service, monkeypatch):
    limits = Limits(total_bytes=8 * MIB)
    service.worker(PERFZONE_MAX_SIZE="1G").serve("/a", 40 * IN_A_BLOCK).exit()
    step(service.path, limits)
    assert size_of("rec") > MIB
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((4096, 4096, 99, *[9] * 7)))
    step(service.path, limits)
    assert size_of("rec") < MIB
    assert read("rec") == (service.served, [])


def test_more_segments_than_the_limit_on_open_files_can_be_read(service):
    service.worker().serve("/forked", 60)
    with recent_tier_of(files=16), Compactor(service.path, ROOMY) as compactor:
        compactor.take(time.time_ns())
    assert len(names("rec", "*.recent-*")) > 50
    source = """
        import resource
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, most))
        print(pz.load("rec").report().as_dict()["routes"][0]["calls"])
        """
    assert python(source).stdout == "60\n"


def test_a_block_leaves_the_history_out_and_says_so_if_that_matters(service):
    def block_from(from_ns):
        with Path("rec/perfzone.run").open("a") as manifest:
            manifest.write(f"window={from_ns} {2**62}\n")
        report = pz.load("rec").report().as_dict()
        return len(report["routes"]), any("passed into" in text for text in report["warnings"])

    worker = service.worker().serve("/new", 1)
    began_ns = time.monotonic_ns()
    service.worker().serve("/old", 1).exit()
    with recent_tier_of(files=0):
        step(service.path, ROOMY)
    between_ns = time.monotonic_ns()
    worker.serve("/new", 1)
    assert (block_from(began_ns), block_from(between_ns)) == ((1, True), (1, False))


def test_a_pack_of_a_running_service_reads_the_same(service):
    worker = service.worker()
    for count in (PAST_THE_RING, 3 * IN_A_BLOCK):
        worker.serve("/a", count)
        service.worker().serve("/b", 2).exit()
        step(service.path)
    worker.serve("/gap", PAST_THE_RING)
    perfzone("pack", "rec", "-o", "rec.pzz")
    assert read("rec.pzz") == read("rec") == (service.served, [])
    assert rows_of("rec.pzz") == rows_of("rec")
    worker.serve("/a", 1).exit()
    step(service.path, LIMITS._replace(total_bytes=MIB))
    together = flat(pz.load("rec", "rec.pzz"))["request"]["calls"]
    assert together in (service.served.total(), service.served.total() - 1)
