"""Following a recording: every call is given once, whatever happens between two readings."""

import collections
import random
import shutil
from pathlib import Path
from unittest import mock

import pytest
from handmade_history import Service as HandmadeService
from handmade_history import fold_at, shop
from service_directory import IN_A_BLOCK, LIMITS, ROOMY, Service, names, read, recent_tier_of, step

import perfzone as pz
from perfzone.recording import folding
from perfzone.recording.folders import MemoryFile
from perfzone.recording.following import Follower
from perfzone.recording.history import encode_segment
from perfzone.recording.opening import open_source
from perfzone.recording.period_totals import RouteKey, add_up

HOUR = 3600
KEEP_AN_HOUR = ROOMY._replace(keep_ns=HOUR * 10**9)


class Counts:
    def __init__(self, path):
        self.follower = Follower(open_source(path))
        self.routes, self.zones = collections.Counter(), collections.Counter()

    def read(self, *, has_whole_requests=True):
        for row in add_up([self.follower.read().calls]).rows():
            calls = sum(row.durations[3].values())
            if isinstance(row.subject, RouteKey):
                self.routes[row.subject.name] += calls
            else:
                self.zones[row.subject.steps[-1].zone.name] += calls
        assert self.zones["request"] == self.routes.total()
        assert self.zones["request"] == self.zones["step"] / 16 or not has_whole_requests
        return +self.routes


def fold_all(service, limits=LIMITS):
    with recent_tier_of(files=1, size=1):
        for _ in range(3):
            step(service.path, limits)


def plain(service):
    (service.path / "perfzone.run").write_text("run=test\n")
    return service


@pytest.mark.parametrize("seed", range(2))
def test_workers_come_and_go_and_are_folded_between_readings(seed):
    rng = random.Random(seed)
    with Service() as service:
        worker = service.worker().serve("/first", 3 * IN_A_BLOCK)
        fold_all(service)
        counts = Counts(service.path)
        for _ in range(25):
            action = rng.randrange(8)
            if action == 0:
                worker.kill()
                worker = service.worker()
            elif action == 1:
                worker.serve("/forked", 3)
            elif action < 4:
                fold_all(service)
            elif action == 4:
                step(service.path, ROOMY)
            worker.serve(rng.choice(["/a", "/b"]), rng.choice([1, 40, 40, 400]))
            if rng.random() < 0.4:
                assert counts.read() == service.served
        worker.exit()
        fold_all(service)
        assert counts.read() == service.served == Counts(service.path).read()
        assert not names(service.path, "*.pzr")


def test_a_worker_that_was_never_seen_is_counted_while_older_calls_expire():
    with Service() as service:
        service.worker().serve("/a", 5).exit()
        fold_all(service, KEEP_AN_HOUR)
        counts = Counts(service.path)
        assert counts.read() == {"/a": 5}
        for _ in range(3):
            step(service.path, KEEP_AN_HOUR, later_seconds=3 * HOUR)
        assert read(service.path)[0] == {}
        assert counts.read() == {"/a": 5}
        service.worker().serve("/a", 2).exit()
        fold_all(service, KEEP_AN_HOUR)
        assert counts.read() == {"/a": 7}


def test_one_fold_can_both_expire_old_calls_and_bring_unseen_ones():
    def in_minutes(*minutes):
        contents = (shop(1, first_minute=each).contents(f"{each}.pzr") for each in minutes)
        return encode_segment(period for each in contents for period in fold_at(each, [None])[0])

    class Folded(HandmadeService):
        def history_by_name(self):
            return {segment.hex(): MemoryFile(segment) for segment in self._segments}

    def requests(update):
        rows = add_up([update.calls]).rows()
        return sum(
            sum(row.durations[3].values()) for row in rows if isinstance(row.subject, RouteKey)
        )

    segments = [in_minutes(0, 1, 2)]
    follower = Follower(Folded("folded", segments, {}).load()._source)
    assert requests(follower.read()) == 90
    segments[:] = [in_minutes(2, 3)]
    assert requests(follower.read()) == 30
    assert requests(follower.read()) == 0


def test_calls_that_expire_as_they_are_folded_hide_no_new_ones():
    with Service() as service:
        worker = service.worker().serve("/a", 5 * IN_A_BLOCK)
        step(service.path, KEEP_AN_HOUR)
        counts = Counts(service.path)
        counts.read()
        for hours in (3, 6, 9):
            step(service.path, KEEP_AN_HOUR, later_seconds=hours * HOUR)
        worker.serve("/a", 4)
        assert read(service.path)[0]["/a"] < service.served["/a"]
        assert counts.read() == service.served


@pytest.mark.parametrize("is_service", [False, True])
def test_only_new_blocks_are_replayed(is_service, monkeypatch):
    def advance(contents, through):
        replayed.append(len(contents.blocks))
        return original(contents, through)

    replayed, original = [], folding.advance
    monkeypatch.setattr(folding, "advance", advance)
    with Service() as service:
        if not is_service:
            plain(service)
        service.worker().serve("/ended", 5 * IN_A_BLOCK).exit()
        worker = service.worker(PERFZONE_MAX_SIZE="16M").serve("/a", 30 * IN_A_BLOCK)
        counts = Counts(service.path)
        counts.read()
        assert max(replayed) > 25
        replayed.clear()
        worker.serve("/a", IN_A_BLOCK)
        assert counts.read() == service.served
        assert len(replayed) == 2
        assert max(replayed) < 10


def test_routes_that_the_size_limit_puts_in_its_overflow_count_once():
    with plain(Service()) as service:
        worker = service.worker()
        counts = Counts(service.path)
        for batch in range(6):
            for number in range(100):
                worker.serve(f"/{batch}/{number}", 1)
            counts.read()
        worker.serve("/0/0", 600)
        assert counts.read() == service.served


def test_a_plain_recording_becomes_a_service_and_another_host_joins():
    Path("hosts").mkdir()
    with plain(Service("hosts/a")) as first:
        worker = first.worker().serve("/a", 5)
        counts = Counts("hosts")
        counts.read()
        (first.path / "perfzone.run").write_text("run=test\nservice=a\n")
        worker.serve("/a", 5).exit()
        fold_all(first)
        assert counts.read() == {"/a": 10}
        with Service("hosts/b") as second:
            second.worker().serve("/b", 2)
            assert counts.read() == {"/a": 10, "/b": 2}


def test_files_that_go_and_come_back_or_are_copied_count_once():
    with plain(Service()) as service:
        worker = service.worker().serve("/a", 5)
        file = worker.file
        counts = Counts(service.path)
        counts.read()
        file.rename("aside")
        assert counts.read() == {"/a": 5}
        service.path.rename("moved")
        with pytest.raises(pz.RecordingError):
            counts.read()
        Path("moved").rename(service.path)
        Path("aside").rename(file)
        worker.serve("/a", 1).exit()
        shutil.copy(file, service.path / "copy.pzr")
        assert counts.read() == {"/a": 6}


@pytest.mark.parametrize("is_there_at_first", [True, False])
def test_a_file_that_is_only_later_readable_counts_once(is_there_at_first):
    with Service() as service:
        service.worker().serve("/ended", 2).exit()
        fold_all(service)
        counts = Counts(service.path)
        if not is_there_at_first:
            counts.read()
        worker = service.worker()
        with mock.patch("perfzone.recording.following.follow", side_effect=OSError):
            for _ in range(2):
                worker.serve("/a", 3 * IN_A_BLOCK)
                fold_all(service)
                assert 0 < counts.read(has_whole_requests=False)["/a"] <= service.served["/a"]
        worker.serve("/a", 3 * IN_A_BLOCK)
        fold_all(service)
        assert counts.read() == service.served
        worker.serve("/a", 1).exit()
        fold_all(service)
        assert counts.read() == service.served
