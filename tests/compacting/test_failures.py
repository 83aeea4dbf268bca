"""A kill or a full disk at any step of the compactor's loses no call, and counts none twice."""

import errno
import functools
import itertools
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import faulty_disk
import pytest
import service_directory
from helpers import ROOT, run, session_directory
from service_directory import (
    IN_A_BLOCK,
    ROOMY,
    Service,
    as_live,
    copy,
    live_files,
    names,
    read,
    recent_tier_of,
)

import perfzone as pz
from perfzone.compacting.compactor import Compactor
from perfzone.recording.folders import Folder
from perfzone.recording.service_index import read_index
from perfzone.recording.service_names import HISTORY, INDEX_NAMES, KEPT

step = functools.partial(service_directory.step, limits=ROOMY)


class Scene(NamedTuple):
    path: Path
    live: list[str]
    served: dict[str, int]


@pytest.fixture(scope="module")
def scene():
    """A directory that has a history and checkpoints, and in which every kind of work is due."""
    with Service(session_directory() / "compacted") as service, faulty_disk.in_miniature():
        steady, fast = service.worker(), service.worker()
        for _ in range(4):
            steady.serve("/steady", IN_A_BLOCK + 2)
            fast.serve("/dull", IN_A_BLOCK + 2)
            step(service.path)
        fast.serve("/dull", 25 * IN_A_BLOCK)  # This makes a gap.
        steady.serve("/steady", IN_A_BLOCK)
        service.worker().serve("/closed", 3).exit()
        service.worker().serve("/killed", IN_A_BLOCK + 3).kill()
        index = read_index(Folder(service.path))
        assert index.names(HISTORY)
        assert len(index.checkpoints) == 2
        assert len(names(service.path, "*.recent-*")) > 1
        return Scene(service.path, live_files(service.path), dict(service.served))


@pytest.fixture(autouse=True)
def in_miniature():
    with faulty_disk.in_miniature():
        yield


def assert_swept(directory, live):
    index = read_index(Folder(directory))
    old = names(directory, "*.history-*") + names(directory, "*.kept-*")
    assert old == sorted(index.names(HISTORY) + index.names(KEPT))
    assert names(directory, "*.recent-*")[0] == f"perfzone.recent-{index.folded + 1:06}.pzc"
    assert (names(directory, "*.pzr"), names(directory, "*~")) == (sorted(live), [])


def test_a_kill_at_each_change(scene):
    run([sys.executable, ROOT / "tests/support/faulty_disk.py", scene.path, *scene.live])
    copies = sorted(Path().glob("killed-*"))
    folded_before = read_index(Folder(scene.path)).folded
    assert {read_index(Folder(each)).folded > folded_before for each in copies} == {False, True}
    for directory in copies:
        with as_live(directory, scene.live):
            assert read(directory) == (scene.served, []), directory
            step(directory.absolute())
            assert read(directory) == (scene.served, []), directory
            assert_swept(directory, scene.live)


def test_a_full_disk_at_each_change(scene):
    for number in itertools.count():
        directory = copy(scene.path, "full")
        with as_live(directory, scene.live), Compactor(directory, ROOMY) as compactor:
            try:
                with faulty_disk.full_from(number):
                    compactor.step(time.time_ns())
                break
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            assert read(directory) == (scene.served, []), number
            compactor.step(time.time_ns())
            assert read(directory) == (scene.served, []), number
            assert_swept(directory, scene.live)
    assert number > 10


def test_nothing_is_removed_until_what_replaces_it_is_synced(scene):
    directory = copy(scene.path, "synced")
    unsynced, removed = set(), []

    def before(name, _, arguments):
        if name in ("write", "fsync"):
            path = Path(os.readlink(f"/proc/self/fd/{arguments[0]}"))
            if path.suffix != ".list":
                (unsynced.add if name == "write" else unsynced.discard)(path)
        elif name == "rename":
            assert not [path for path in unsynced if "recent" not in path.name]
            unsynced.add(directory)
        elif name == "unlink":
            is_of_process = Path(arguments[0]).suffix == ".pzr"
            assert not [path for path in unsynced if is_of_process or "recent" not in path.name]
            removed.append(Path(arguments[0]).suffix)

    with (
        as_live(directory, scene.live),
        faulty_disk.watching(before, ("write", "fsync", "rename", "unlink")),
    ):
        step(directory, later_seconds=10)
    assert set(removed) == {".pzr", ".pzc"}


@pytest.mark.extras
def test_a_reading_is_of_one_moment_whatever_the_compactor_does_meanwhile(scene):
    """The compactor does all its work between each two looks that a reader takes."""
    for number in itertools.count():
        directory = copy(scene.path, "raced")
        looks = itertools.count()

        def look(method, directory=directory, looks=looks, number=number):
            def call(folder, *arguments):
                if next(looks) == number:
                    step(directory)
                return method(folder, *arguments)

            return call

        with as_live(directory, scene.live):
            with pytest.MonkeyPatch.context() as patch:
                for name in ("files", "open", "contents"):
                    patch.setattr(Folder, name, look(getattr(Folder, name)))
                recording = pz.load(directory)
                if next(looks) <= number:
                    break
            (view,) = recording._source.folders
            view.as_it_stands = lambda view=view: view
            assert read(recording) == (scene.served, []), number
    assert number > 10


def test_a_file_that_cannot_be_removed_is_counted_once(scene, monkeypatch):
    directory = copy(scene.path, "stuck")
    unlink = os.unlink

    def refuse(path, **keywords):
        if str(path).endswith(".pzr"):
            raise PermissionError(errno.EPERM, "not yours")
        unlink(path, **keywords)

    with monkeypatch.context() as patch, recent_tier_of(files=0):
        patch.setattr(os, "unlink", refuse)
        for _ in range(2):
            step(directory)
            assert read(directory) == (scene.served, [])
    assert read_index(Folder(directory)).spent
    step(directory)
    assert (read(directory), names(directory, "*.pzr")) == ((scene.served, []), [])


def spoil(path, how):
    data = path.read_bytes()
    if how == "removed":
        path.unlink()
    elif how == "cut":
        path.write_bytes(data[: len(data) // 2])
    else:
        middle = len(data) // 2
        path.write_bytes(
            data[:middle] + bytes(b ^ 255 for b in data[middle:][:64]) + data[middle + 64 :]
        )


@pytest.mark.parametrize("how", ["removed", "cut", "overwritten"])
@pytest.mark.parametrize("name", INDEX_NAMES)
def test_the_index_and_its_copy_stand_in_for_each_other(scene, name, how):
    directory = copy(scene.path, "spoiled")
    spoil(directory / name, how)
    with as_live(directory, scene.live):
        assert read(directory) == (scene.served, [])
        step(directory)
        assert read(directory) == (scene.served, [])
    assert len({(directory / each).read_bytes() for each in INDEX_NAMES}) == 1


@pytest.mark.parametrize("how", ["removed", "cut", "overwritten"])
@pytest.mark.parametrize("pattern", ["*.recent-*", "*.history-*", "*.index*"])
def test_damage_gives_what_is_whole_and_is_told_of_for_good(scene, pattern, how):
    directory = copy(scene.path, "spoiled")
    spoiled = names(directory, pattern)
    for name in spoiled if "index" in pattern else spoiled[:1]:
        spoil(directory / name, how)
    with as_live(directory, scene.live):
        counts, losses = read(directory)
    if (pattern, how, counts) == ("*.recent-*", "overwritten", scene.served):
        return  # It was a process's definitions, which a later piece has too.
    assert losses
    assert all(0 < counts[route] <= count for route, count in scene.served.items())
    assert (counts["/closed"], counts["/killed"]) == (3, IN_A_BLOCK + 3)

    with recent_tier_of(files=0):
        step(directory)
    later_counts, later_losses = read(directory)
    assert later_losses
    if "index" in pattern:  # It is then unknown whether what came before a gap has been folded.
        assert later_counts.pop("/dull") <= counts.pop("/dull")
        # A process that was in a request where its lost checkpoint ends has lost that one's route.
        for each in (counts, later_counts):
            assert each.pop("(no route)", 0) <= len(scene.live)
    assert later_counts == counts


def test_a_newer_index_is_refused_and_left_alone(scene, monkeypatch):
    directory = copy(scene.path, "newer")
    monkeypatch.setattr("perfzone.recording.service_index.VERSION", 0)
    with pytest.raises(pz.RecordingError, match="upgrade perfzone"):
        pz.load(directory)
    with pytest.raises(NotImplementedError):
        step(directory)
    assert names(directory, "*") == names(scene.path, "*")
