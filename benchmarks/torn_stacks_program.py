"""Programs whose call graphs are known, and whose stacks change as fast as Python can change them.

Run as `torn_stacks_program.py CASE`. Each line that calls names its callee in a comment, from
which torn_stacks.py learns which stacks are possible.
"""

import sys
import time
from collections.abc import Callable, Coroutine, Generator, Iterator
from itertools import repeat
from typing import Any


def leaf_a() -> int:
    return 1


def leaf_b(_: object = None) -> int:
    return 2


def leaf_c() -> int:
    total = 0
    for number in range(4):
        total += number
    return total


def middle_a() -> None:
    leaf_a()  # calls leaf_a
    leaf_c()  # calls leaf_c


def middle_b() -> None:
    leaf_b()  # calls leaf_b
    middle_c()  # calls middle_c


def middle_c() -> None:
    leaf_a()  # calls leaf_a


def tiny_calls() -> None:
    while True:
        middle_a()  # calls middle_a
        middle_b()  # calls middle_b
        leaf_c()  # calls leaf_c


class Item:
    def __init__(self) -> None:
        leaf_a()  # calls leaf_a

    def __len__(self) -> int:
        return leaf_c()  # calls leaf_c


def through_c() -> None:
    while True:
        item = Item()  # calls Item.__init__
        len(item)  # calls Item.__len__
        sorted((1, 2, 3), key=leaf_b)  # calls leaf_b


def numbers() -> Iterator[int]:
    for _ in range(20):
        yield leaf_a()  # calls leaf_a


def relay() -> Iterator[int]:
    yield from numbers()  # calls numbers
    middle_b()  # calls middle_b


def generators() -> None:
    while True:
        sum(numbers())  # calls numbers
        for _ in relay():  # calls relay
            leaf_b()  # calls leaf_b


class Pause:
    def __await__(self) -> Generator[None, None, None]:
        yield


async def fetch() -> None:
    middle_a()  # calls middle_a
    await Pause()  # calls Pause.__await__


async def handle() -> None:
    while True:
        await fetch()  # calls fetch
        middle_b()  # calls middle_b


def coroutines() -> None:
    tasks: list[Coroutine[Any, Any, None]] = [handle() for _ in range(50)]
    while True:
        for task in tasks:
            task.send(None)  # calls handle


def fail() -> None:
    raise ValueError


def pass_failure_on() -> None:
    fail()  # calls fail


def exceptions() -> None:
    while True:
        try:
            pass_failure_on()  # calls pass_failure_on
        except ValueError:
            leaf_c()  # calls leaf_c
        middle_a()  # calls middle_a


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)  # calls descend
    else:
        leaf_c()  # calls leaf_c


def recursion() -> None:
    while True:
        descend(400)  # calls descend
        middle_b()  # calls middle_b


def lasts_1_us(turns: int) -> None:
    for _ in repeat(None, turns):
        pass


def lasts_10_us(turns: int) -> None:
    for _ in repeat(None, turns):
        pass


def lasts_100_us(turns: int) -> None:
    for _ in repeat(None, turns):
        pass


def turns_in_1_us() -> int:
    start = time.thread_time_ns()
    lasts_100_us(10**6)
    return max(1, 10**9 // (time.thread_time_ns() - start))


TURNS = turns_in_1_us()


def lengths() -> None:
    """Shows how short a function can be and still get its share of the samples."""
    while True:
        for _ in range(100):
            lasts_1_us(TURNS)  # calls lasts_1_us
        for _ in range(10):
            lasts_10_us(10 * TURNS)  # calls lasts_10_us
        lasts_100_us(100 * TURNS)  # calls lasts_100_us


def hot_loop() -> None:
    total = 0
    while True:
        total += 1
        total %= 1000


CASES: dict[str, Callable[[], None]] = {
    case.__name__: case
    for case in (
        tiny_calls,
        through_c,
        generators,
        coroutines,
        exceptions,
        recursion,
        lengths,
        hot_loop,
    )
}

if __name__ == "__main__":
    print(__import__("_perfzone_stacks").enrol(), flush=True)
    CASES[sys.argv[1]]()  # calls any
