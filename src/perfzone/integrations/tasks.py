"""Hooks asyncio's event loop and uvloop's, so that the recorder sees each step of each task."""

import asyncio
import os

from perfzone import _marks
from perfzone.integrations import patches


def install() -> None:
    """Put the hooks in place, even in a running loop. This is called again as uvloop loads."""
    # They rest on private parts of asyncio. Without them its loop is treated as any other is.
    if _marks.PUBLIC_API_ONLY:
        return
    task_types = (asyncio.Task, vars(asyncio.tasks)["_PyTask"])
    loop_types: list[type] = [asyncio.BaseEventLoop]
    patches.hook(asyncio.Handle, "_run", _marks.handle_hook, task_types)
    patches.hook(asyncio.BaseEventLoop, "call_soon", _marks.schedule_hook, task_types)
    # Its handles are written in Cython, so each step is hooked as it is scheduled.
    if uvloop_type := patches.loaded_class("uvloop", "Loop"):
        loop_types.append(uvloop_type)
        patches.hook(uvloop_type, "call_soon", _marks.step_hook, task_types)
    for loop_type in loop_types:
        patches.hook(loop_type, "create_task", _marks.spawn_hook)
        patches.hook(loop_type, "call_soon_threadsafe", _marks.post_hook)

    loop = asyncio._get_running_loop()
    if loop is not None and isinstance(loop, tuple(loop_types)):
        _marks.adopt_step(asyncio.current_task())
        _end_adopted_step_soon(loop)


def _end_adopted_step_soon(loop: asyncio.AbstractEventLoop) -> None:
    """That step ends when the next begins, so the loop must not go to sleep first."""
    if isinstance(loop, asyncio.BaseEventLoop):
        loop.call_soon(int)  # Any callback will do, and int() does nothing else.
        return
    # In uvloop a reader comes before call_soon() does, and before the loop's own work.
    ready = os.eventfd(1)

    def end_step() -> None:
        _marks.adopt_step(None)
        loop.remove_reader(ready)
        os.close(ready)

    loop.add_reader(ready, end_step)


def uninstall() -> None:
    _marks.adopt_step(None)
