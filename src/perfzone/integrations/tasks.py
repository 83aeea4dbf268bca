"""Hooks the standard event loop, so that the recorder sees each step of each task."""

import asyncio
from typing import Any

from perfzone import _marks

_hooks: list[tuple[type, str, Any]] = []


def install() -> None:
    task_types = (asyncio.Task, vars(asyncio.tasks)["_PyTask"])
    _hooks[:] = [
        (asyncio.Handle, "_run", _marks.step_hook(asyncio.Handle._run, task_types)),
        (
            asyncio.BaseEventLoop,
            "create_task",
            _marks.spawn_hook(asyncio.BaseEventLoop.create_task),
        ),
    ]
    for owner, name, hook in _hooks:
        setattr(owner, name, hook)

    loop = asyncio._get_running_loop()
    if isinstance(loop, asyncio.BaseEventLoop):
        _marks.adopt_step(asyncio.current_task())
        # That step ends when the next begins, so the loop must not go to sleep first.
        loop.call_soon(int)


def uninstall() -> None:
    _marks.adopt_step(None)
    while _hooks:
        owner, name, hook = _hooks.pop()
        if vars(owner)[name] is hook:  # else another library has wrapped it since, and needs it
            setattr(owner, name, hook.__wrapped__)
