"""A file of stack samples is taken in pieces, which read as the file did."""

import io
import sys
from pathlib import Path

import pytest
from handmade_stacks import MS, Samples
from helpers import STACKS, run, script, wait_for
from live_sampling import finish, started

from perfzone.recording import archive
from perfzone.recording.directory import WHOLE_RECORDING
from perfzone.recording.folders import DiskFile
from perfzone.recording.sample_pieces import (
    Cursor,
    JoinedSamples,
    StoredPiece,
    compress_piece,
    take_piece,
)
from perfzone.recording.stack_files import read_header_of
from perfzone.recording.stack_sections import read_sections
from perfzone.recording.stacks import Stacks

PATH = Path("some.pzs")
SECOND = 1000 * MS


class Taker:
    def __init__(self):
        self.cursor, self.pieces, self.header = Cursor(), [], b""

    def take(self, file):
        taken = take_piece(file, PATH, self.cursor)
        self.cursor, self.header = taken.cursor, taken.header
        self.pieces.append(StoredPiece.of_bytes(taken.from_ns, taken.to_ns, taken.piece))
        return taken

    def take_from(self, samples):
        PATH.write_bytes(samples.to_bytes())
        with DiskFile(PATH) as file:
            return self.take(file)

    def stacks(self, pieces=None):
        return stacks_in(JoinedSamples(self.header, False, pieces or self.pieces))


def stacks_in(file):
    return Stacks(read_header_of(file, PATH)[0], read_sections(file, True), WHOLE_RECORDING)


def listed(stacks):
    return [(*each.item()[:5], stacks.state(each)) for each in stacks.samples]


def add_second(samples, second):
    start_ns = second * SECOND
    stack = ["app.py:1 main", f"app.py:{second} step_{second}"]
    samples.fill(7, start_ns, start_ns + 9 * MS, stack, "socket", f"peer:{second}")
    samples.add(7, start_ns + 50 * MS, ["app.py:1 main"], "lock", holder=(8, ["lib.py:5 hold"]))
    samples.flush(start_ns + SECOND, start_ns + 900 * MS)


def three_seconds():
    samples, taker = Samples(start_ns=SECOND), Taker()
    samples.name(8, "holder")
    for second in 1, 2, 3:
        add_second(samples, second)
        taker.take_from(samples)
    return samples, taker


def test_the_pieces_have_each_sample_once():
    samples, taker = three_seconds()
    assert taker.take_from(samples).piece == b""
    with DiskFile(PATH) as file:
        assert listed(taker.stacks()) == listed(stacks_in(file))
    assert taker.stacks().is_watched(7, SECOND, 3900 * MS)
    assert not taker.stacks().is_watched(7, SECOND, 3901 * MS)


def test_a_piece_has_the_definitions_that_it_needs_and_no_others():
    _, taker = three_seconds()
    stacks = taker.stacks(taker.pieces[2:])
    first, second = map(stacks.state, stacks.samples)
    assert ([frame.function for frame in first.stack], first.on) == (["main", "step_3"], "peer:3")
    assert second.holder.thread == "holder"
    assert b"step_2" not in taker.pieces[2].read()


@pytest.mark.parametrize("is_damaged", [False, True])
def test_the_time_of_a_lost_piece_is_not_watched(is_damaged):
    _, taker = three_seconds()
    first, second, third = taker.pieces
    lost = [second._replace(read=lambda: None)] if is_damaged else []
    stacks = taker.stacks([first, *lost, third])
    starts_ns = [SECOND, 2 * SECOND, 3 * SECOND]
    is_watched = stacks.is_watched(7, starts_ns, [each + 100 * MS for each in starts_ns])
    assert is_watched.tolist() == [True, False, True]
    assert len(stacks.samples) == 4


def test_a_piece_is_the_same_after_compression():
    _, taker = three_seconds()
    piece, output = taker.pieces[0], io.BytesIO()
    archive.write_entry(output, 0, {}, [compress_piece(piece.read())])
    Path("archive").write_bytes(output.getvalue())
    with DiskFile(Path("archive")) as file:
        ((_, (frame,)),), _ = archive.read_entries(file)
        assert StoredPiece.of_frame(*piece[:3], frame).read() == piece.read()


def test_what_the_size_limit_kept_of_a_gap_is_taken_once():
    first, taker = Samples(start_ns=SECOND), Taker()
    add_second(first, 1)
    taker.take_from(first)

    shrunk = Samples(start_ns=SECOND)
    shrunk.has_reached_limit = True
    for start_ns in SECOND, 6 * SECOND:
        shrunk.fill(7, start_ns, start_ns + 9 * MS, ["app.py:9 slow"])
        shrunk.keep(7, start_ns, start_ns + 9 * MS)
    shrunk.skip(0)
    shrunk.flush(0)
    shrunk.skip(9 * SECOND)
    add_second(shrunk, 9)
    taker.take_from(shrunk)
    assert taker.take_from(shrunk).piece == b""

    stacks = taker.stacks()
    assert (stacks.samples["from_ns"] // SECOND).tolist() == [1, 1, 6, 9, 9]
    assert stacks.is_watched(7, 6 * SECOND, 6 * SECOND + 9 * MS)
    assert not stacks.is_watched(7, 7 * SECOND, 7 * SECOND + MS)
    assert stacks.header.status.has_reached_limit


def test_every_sample_is_taken_though_the_sampler_replaces_its_file():
    # Long names fill the file soon, however seldom a busy machine lets it be sampled.
    program = """
        import itertools, select
        sys.stdin.readline()
        for number in itertools.count():
            name = f"step_{number}_{'x' * 3000}"
            exec(f"def {name}(): return select.select([0], [], [], 0.02)[0]")
            if globals()[name]():
                break
    """
    limit = {"PERFZONE_OUTPUT": "rec", "PERFZONE_MAX_SIZE": "1M", **STACKS}
    taker = Taker()
    with started([sys.executable, script(program)], limit) as child:
        (path,) = wait_for(lambda: list(Path("rec").glob("*.pzs")))
        with DiskFile(path) as file:
            taker.take(file)
            print(file=child.stdin, flush=True)
            wait_for(file.is_replaced)
            taker.take(file)
        with DiskFile(path) as file:
            finish(child)
            wait_for(lambda: taker.take(file).is_last)
            is_latest = not file.is_replaced()
    stacks = taker.stacks()
    status = stacks.header.status
    starts_ns = stacks.samples["from_ns"][stacks.samples["tid"] == child.pid]
    assert len(set(starts_ns.tolist())) == len(starts_ns)
    # A starved test can sleep through a whole file.
    if is_latest and not status.has_reached_limit:
        assert stacks.samples["count"].sum() == status.taken - status.lost


def test_taking_loads_no_numpy():
    program = "import sys, perfzone.recording.sample_pieces; print('numpy' in sys.modules)"
    assert run([sys.executable, "-c", program]).stdout == "False\n"
