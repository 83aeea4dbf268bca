"""Recognises a wait for one of a pool's connections by its stack."""

from __future__ import annotations

from perfzone.recording.stacks import Frame, State

CONNECTION_POOL = "a connection pool"  # what such a wait is `on`

# The functions that hand out a connection, by the end of their file's path and of their name.
_GETTERS = {
    "/psycopg_pool/pool.py": (".getconn",),
    "/psycopg_pool/pool_async.py": (".getconn",),
    "/asyncpg/pool.py": ("._acquire", "._acquire_impl"),
    "/sqlalchemy/pool/impl.py": ("._do_get",),
    "/redis/connection.py": ("BlockingConnectionPool.get_connection",),
    "/redis/asyncio/connection.py": ("BlockingConnectionPool.get_connection",),
    "/urllib3/connectionpool.py": ("._get_conn",),
    "/httpcore/_sync/connection_pool.py": (".wait_for_connection",),
    "/httpcore/_async/connection_pool.py": (".wait_for_connection",),
    "/aiohttp/connector.py": ("._wait_for_available_connection",),
}

# A getter that has gone anywhere else than here is opening or checking a connection.
_WAITING_CODE = (
    *("/threading.py", "/queue.py", "/gevent/", "/psycopg_pool/", "/httpcore/_synchronization.py"),
    *("/asyncio/locks.py", "/asyncio/queues.py", "/asyncio/tasks.py", "/anyio/"),
    *("/sqlalchemy/util/queue.py", "/sqlalchemy/util/compat.py"),
)


def with_pool(state: State) -> State:
    """The same state, which says so if it is a wait for a pool's connection.

    Its stack then ends where the pool was asked, so that all the ways of waiting are one place.
    """
    if state.waiting not in ("lock", "await") or state.holder:
        return state
    frames = tuple(frame for frame in state.stack if not frame.is_native)
    for depth, frame in reversed(list(enumerate(frames))):
        if _is_getter(frame) or _is_async_sqlalchemy(frame, frames[-1]):
            return state._replace(on=CONNECTION_POOL, stack=frames[: max(depth, 1)])
        if not any(part in frame.file for part in _WAITING_CODE):
            break
    return state


def _is_getter(frame: Frame) -> bool:
    return any(
        frame.file.endswith(path) and frame.function.endswith(functions)
        for path, functions in _GETTERS.items()
    )


def _is_async_sqlalchemy(frame: Frame, innermost: Frame) -> bool:
    """Its pool's frames are in a greenlet, and the task shows only the queue that they await."""
    is_bridge = frame.function == "greenlet_spawn" and "/sqlalchemy/" in frame.file
    return is_bridge and innermost.function == "Queue.get"
