"""Has the recorder see each switch between greenlets, and links gevent's to their spawners."""

import sys

from perfzone import _marks


def install() -> None:
    """This is called as greenlet loads, and again as gevent does."""
    _marks.trace_greenlets(True)
    if (gevent := sys.modules.get("gevent.greenlet")) and not _marks.PUBLIC_API_ONLY:
        gevent.Greenlet.add_spawn_callback(_marks.link_greenlet)


def uninstall() -> None:
    _marks.trace_greenlets(False)
    if gevent := sys.modules.get("gevent.greenlet"):
        gevent.Greenlet.remove_spawn_callback(_marks.link_greenlet)
