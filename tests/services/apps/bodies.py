"""What the applications here have in common. None of them imports perfzone."""

import time

PLANTED_SECONDS = 0.03
CHUNKS = 3


def slow_chunks():
    for _ in range(CHUNKS):
        time.sleep(PLANTED_SECONDS / CHUNKS)
        yield b"chunk\n"


def endless_chunks():
    while True:
        time.sleep(0.001)
        yield b"chunk\n"


def broken_chunks():
    yield b"chunk\n"
    raise KeyError("planted")
