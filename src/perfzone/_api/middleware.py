"""The public middleware. It imports the integration only when an application is wrapped."""

from perfzone import _marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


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
