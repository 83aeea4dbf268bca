"""The signatures and the documentation of `pz.record` and of the middleware that records requests.

`import perfzone` loads this module, so it imports those that do the work only when it is called.
"""

from perfzone import _marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager
    from os import PathLike
    from typing import Any, Literal

    from perfzone._api.reading import Recording
    from perfzone.counting.events import Events


def record(
    path: "str | PathLike[str] | None" = None,
    *,
    in_memory: bool = False,
    events: "Events | None" = None,
    events_file: "str | PathLike[str] | None" = None,
    scope: "Literal['thread', 'process'] | None" = None,
    counter_sample: "int | None" = None,
    group_size: "int | None" = None,
    strict: "bool | None" = None,
    max_size: "int | str | None" = None,
    zones: "str | Iterable[str] | None" = None,
    auto: "bool | None" = None,
    requests: "bool | None" = None,
    otel: "bool | None" = None,
    annotations: "bool | None" = None,
    nvtx: "bool | None" = None,
    torch: "bool | None" = None,
    capture: "str | Iterable[str] | None" = None,
    gc: "bool | None" = None,
    stacks: "bool | float | None" = None,
    only: "str | Iterable[str] | None" = None,
    skip_start: "float | str | None" = None,
) -> "AbstractContextManager[Recording]":
    """Record this process, and those it starts, for the length of a `with` block.

    `path` is a new or empty directory. Without one, the files last as long as the Recording that
    the block gives. `in_memory` makes no file at all, and leaves child processes out.

    `stacks` samples the stacks, so that `explain` can name lines: True, or a number a second.

    The other options are those of `perfzone run`; a plain number is in bytes or
    seconds, and `strict` raises OSError. Inside a recording that is already running, the block
    gives a view of the calls that began in it, and the running one's options hold.
    """
    # The other keywords are the options of the same names, so they are passed on all together.
    keywords = dict(locals())
    del keywords["path"], keywords["in_memory"]

    from perfzone._api.record_block import recording
    from perfzone.session.options import Options

    if in_memory and stacks:
        raise ValueError("stack samples need a directory; leave out in_memory or stacks")
    return recording(path, in_memory, Options.choose(**keywords))


def _call(app: "Any", *arguments: object) -> "Any":
    return app(*arguments)


class _Middleware:
    _is_asgi: bool

    def __init__(
        self, app: "Callable[..., Any]", *, route: "Callable[[Any], str | None] | None" = None
    ) -> None:
        if not callable(app):
            raise TypeError(f"{type(self).__name__} wraps an application, not {app!r}")
        if route is not None and not callable(route):
            raise TypeError(f"route takes a function that gives a request's route, not {route!r}")
        self.app = app
        self._serve: Callable[..., Any] = _call
        if not hasattr(_marks, "IS_PURE"):
            from perfzone.integrations.web import serving

            layer = serving.asgi_layer if self._is_asgi else serving.wsgi_layer
            self._serve = layer(_call, None if route is None else serving.guarded(route))

    def __getattr__(self, name: str) -> "Any":
        # A copy has no `app` at first.
        return getattr(object.__getattribute__(self, "app"), name)


class WSGIMiddleware(_Middleware):
    """Make each request to a WSGI application a call of the zone `request`.

    The routes of Django and Flask are known. For another framework, `route` is given the environ
    as the request ends, and returns a template such as "/items/<id>", or None.
    """

    _is_asgi = False

    def __call__(self, environ: "Any", start_response: "Any") -> "Any":
        return self._serve(self.app, environ, start_response)


class ASGIMiddleware(_Middleware):
    """Make each request or websocket of an ASGI application a call of the zone `request`.

    The routes of Django, Starlette and FastAPI are known. For another framework, `route` is given
    the scope as the request ends, and returns a template such as "/items/{id}", or None.
    """

    _is_asgi = True

    async def __call__(self, scope: "Any", receive: "Any", send: "Any") -> None:
        await self._serve(self.app, scope, receive, send)
