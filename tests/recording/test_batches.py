"""Rows that are read in batches are those of one whole reading."""

import pytest
from helpers import python

import perfzone as pz
from perfzone.recording import batches
from perfzone.recording.directory import ignore_progress
from perfzone.recording.parts import read_parts, tag_columns_of

PROGRAM = """
import asyncio, perfzone as pz

async def work(number):
    with pz.zone("task", number=number):
        for step in range(40):
            with pz.zone("step", label=f"step {step}"):
                await asyncio.sleep(0)
            pz.count("steps", 1)
            pz.tag(last=f"step {step}")

async def main():
    with pz.zone("gather"):
        await asyncio.gather(*map(work, range(50)))

with pz.record("rec"):
    pz.set_attrs(phase="first")
    with pz.zone("main"):
        pz.set_attrs(phase="second")
        asyncio.run(main())
        pz.tag(late=1.5)
"""


def described(part):
    tags = {key: column.to_pylist() for key, column in tag_columns_of([part]).items()}
    fields = [name for name in part.rows.dtype.names if name not in ("attributes", "task")]
    rows = zip(part.rows[fields].tolist(), part.spawner_ids(), part.levels(), strict=True)
    return [
        (*row, {key: values[at] for key, values in tags.items() if values[at] is not None})
        for at, row in enumerate(rows)
    ]


@pytest.mark.parametrize("blocks", [1, 3, 1000])
def test_a_files_batches_have_every_row_once_and_whole(monkeypatch, blocks):
    monkeypatch.setattr(batches, "BLOCKS_IN_A_BATCH", blocks)
    python(PROGRAM)
    source = pz.load("rec")._source
    (whole,), _ = read_parts(source, None, ignore_progress)
    reading = batches.FileBatches(source, whole.process.file)
    found = list(reading)
    assert any(len(batch.carried.rows) for batch in found) == (blocks < 1000)
    rows = [row for batch in found for part in batch for row in described(part)]
    assert sorted(rows) == sorted(described(whole))
    assert reading.process() == whole.process
