"""Writes allocation samples into handmade recordings, from docs/format.md."""

import struct

import handmade
from explaining import FAULTS, is_slow, steps

OBJECT, ARRAY, MALLOC, YOUNG_COLLECTION, FULL_COLLECTION, EXPLICIT_COLLECTION = range(16, 22)
ALLOCATED_BYTES = handmade.DEFAULT_SLOTS
_ALLOCATION, _DEFINE_FRAME = 79, 136


class File(handmade.File):
    """It counts allocated-bytes, and has the zone of the garbage collector."""

    def __init__(self, **identity):
        super().__init__(**identity)
        self.events, self.automatic = ["allocated-bytes"], {"gc"}
        self._frames = {}

    def frame(self, text):
        """The id of a frame that is written as "FILE:LINE FUNCTION"."""
        if text not in self._frames:
            number = self._frames[text] = len(self._frames) + 1
            place, function = text.split()
            file, line = place.split(":")
            fields = int(line), 0, 0, 0
            self.definitions += handmade.definition(
                _DEFINE_FRAME, number, f"{file}\0{function}", fields
            )
        return self._frames[text]


def sample(thread, kind, size, stack, weight=None, at_ns=0):
    """It is exact unless it has a weight. `stack` has its outermost frame first."""
    ids = [thread.file.frame(text) for text in reversed(stack)]
    frames = handmade.words(struct.pack(f"<{len(ids)}I", *ids))
    arg = 1 | kind << 24 | (weight is None) << 32
    thread.words += handmade.long(_ALLOCATION, arg, at_ns, size, weight or size, *frames)


def allocate(step, size, stack, kind=ARRAY):
    """One large block, which the `explaining.Step` also counts."""
    sample(step.thread, kind, size, stack, at_ns=step.now)
    step.thread.count(ALLOCATED_BYTES, size)


def fill(step, size, stack, kind=ARRAY):
    """Allocates so much, and takes as long as it does to touch it."""
    allocate(step, size, stack, kind)
    step.thread.count(FAULTS, size // 4096)
    step.work(2 * size // 4096)


def collect(step, us, stack, kind=YOUNG_COLLECTION):
    step.call("gc", us=us)
    sample(step.thread, kind, us * 1000, stack, at_ns=step.now)


def record_large_temporaries():
    def body(step, index, rng):
        fill(step, 40 << 20 if is_slow(index) else 4096, ["app.py:3 load"])

    return steps(body, file=File())
