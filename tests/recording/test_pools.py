"""A wait for a connection is recognised in the stacks of real pools."""

import asyncio
import sqlite3
import sys
import threading
import time
import traceback

import pytest
from helpers import needs

from perfzone.recording.pools import CONNECTION_POOL, with_pool
from perfzone.recording.stacks import Frame, State


def state_of(frames, waiting):
    stack = [
        Frame(each.f_code.co_filename, each.f_lineno, each.f_code.co_qualname) for each in frames
    ]
    return with_pool(State(tuple(stack), waiting, None, None))


def state_while_blocked(get, release):
    """`get` blocks in a condition until `release` is called."""
    thread = threading.Thread(target=get)
    thread.start()
    while (innermost := sys._current_frames()[thread.ident]).f_code.co_name != "wait":
        time.sleep(0.001)
    state = state_of(reversed([frame for frame, _ in traceback.walk_stack(innermost)]), "lock")
    release()
    thread.join()
    return state


@needs("sqlalchemy")
def test_sqlalchemys_pool():
    from sqlalchemy.pool import QueuePool

    def connect():
        return sqlite3.connect(":memory:", check_same_thread=False)

    pool = QueuePool(connect, pool_size=1, max_overflow=0, timeout=3600)
    taken = pool.connect()
    state = state_while_blocked(lambda: pool.connect().close(), taken.close)
    pool.dispose()
    assert state.on == CONNECTION_POOL


@needs("sqlalchemy")
@pytest.mark.parametrize("is_in_pool", [True, False])
def test_sqlalchemys_pool_under_asyncio(is_in_pool):
    from sqlalchemy.util import await_only, greenlet_spawn
    from sqlalchemy.util.queue import AsyncAdaptedQueue

    async def suspended_state():
        queue = AsyncAdaptedQueue(1)
        waits = queue.get if is_in_pool else lambda: await_only(asyncio.Event().wait())
        task = asyncio.create_task(greenlet_spawn(waits))
        await asyncio.sleep(0)
        frames, coroutine = [], task.get_coro()
        while hasattr(coroutine, "cr_frame"):
            frames.append(coroutine.cr_frame)
            coroutine = coroutine.cr_await
        task.cancel()
        return state_of(frames, "await")

    assert asyncio.run(suspended_state()).on == (CONNECTION_POOL if is_in_pool else None)


def test_another_wait_is_not_a_pools():
    event = threading.Event()
    assert state_while_blocked(event.wait, event.set).on is None
