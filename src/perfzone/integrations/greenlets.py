"""Has the recorder see each switch between greenlets, and links gevent's to their spawners."""

import sys

from perfzone import _marks

# The greenlets that these files start stand in for a thread, or look after a pool.
_UNLINKED_SPAWNERS = ("/gevent/thread.py", "/gevent/threadpool.py")


def install() -> None:
    """This is called as greenlet loads, and again as gevent does."""
    _marks.trace_greenlets(True)
    if (gevent := sys.modules.get("gevent.greenlet")) and not _marks.PUBLIC_API_ONLY:
        gevent.Greenlet.add_spawn_callback(_link)


def uninstall() -> None:
    _marks.trace_greenlets(False)
    if gevent := sys.modules.get("gevent.greenlet"):
        gevent.Greenlet.remove_spawn_callback(_link)


def _link(greenlet: object) -> None:
    frame = sys._getframe().f_back
    # There are frames in this file only if gevent is not compiled.
    while frame and frame.f_code.co_filename.endswith("/gevent/greenlet.py"):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_filename.endswith(_UNLINKED_SPAWNERS):
        _marks.link_greenlet(greenlet)
