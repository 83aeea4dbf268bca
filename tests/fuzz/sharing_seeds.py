"""Writes the first inputs for sharing.c, in the form that it describes, into a directory."""

import random
import sys
from pathlib import Path

from seeds import DEFINE_EVENT, DEFINE_ZONE, snapshot

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from handmade import TASK_CALL, TASK_ZONE, pack
from simulated_programs import Program, Traits

BLOCK, DEFINITION, SNAPSHOT = range(3)  # the kinds of piece
FIRST_DEFINITION = 128
PIECE_HEAD_BYTES = 3


def piece(what, number, data):
    return bytes([what, number % 256, len(data) // 8]) + data


def definition(kind, number, first_field=0, flags=0):
    fields = pack([first_field, flags << 32, 0])
    return piece(DEFINITION, kind - FIRST_DEFINITION + 8 * number, fields)


def seed(number):
    chance = random.Random(number)
    traits = Traits(chance.randint(1, 3), *(chance.random() < 0.6 for _ in range(5)))
    program = Program(number, traits, steps=100, block_words=22)
    data = chance.randbytes(3) + definition(DEFINE_EVENT, 0, first_field=1)
    data += b"".join(definition(DEFINE_EVENT, event) for event in (1, 2, 3))
    data += definition(DEFINE_ZONE, program.file.zone(TASK_CALL), flags=TASK_ZONE)
    if number % 4 == 0:
        data += piece(SNAPSHOT, 0, snapshot()[PIECE_HEAD_BYTES:])
    blocks = sorted(program.blocks, key=lambda block: block.serial)
    return data + b"".join(piece(BLOCK, block.home, block.read()[0]) for block in blocks)


def main():
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(40):
        (directory / f"program{number}").write_bytes(seed(number))


if __name__ == "__main__":
    main()
