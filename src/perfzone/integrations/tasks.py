"""Hooks the standard event loop, so that the recorder sees each step of each task."""

import asyncio
from typing import Any

from perfzone import _marks

# The class, the name of its method, and the hook that has replaced that method.
_hooks: list[tuple[type, str, Any]] = []


def install() -> None:
    """Put the hooks (native/python/marks/task_hooks.c) in place, even in a running loop."""
    # They rest on private parts of asyncio. Without them its loop is treated as any other is.
    if _marks.PUBLIC_API_ONLY:
        return
    task_types = (asyncio.Task, vars(asyncio.tasks)["_PyTask"])
    step_hook = _marks.step_hook(asyncio.Handle._run, task_types)
    spawn_hook = _marks.spawn_hook(asyncio.BaseEventLoop.create_task)
    _hooks[:] = [
        (asyncio.Handle, "_run", step_hook),
        (asyncio.BaseEventLoop, "create_task", spawn_hook),
    ]
    for owner, name, hook in _hooks:
        setattr(owner, name, hook)

    loop = asyncio._get_running_loop()
    if isinstance(loop, asyncio.BaseEventLoop):
        _marks.adopt_step(asyncio.current_task())
        # The adopted step ends when the next begins, so the loop must not go to sleep first. Any
        # callback will keep it awake, and int() does nothing else.
        loop.call_soon(int)


def uninstall() -> None:
    _marks.adopt_step(None)
    while _hooks:
        owner, name, hook = _hooks.pop()
        # If another library has wrapped the hook since, it needs the hook to stay.
        if vars(owner)[name] is hook:
            setattr(owner, name, hook.__wrapped__)
