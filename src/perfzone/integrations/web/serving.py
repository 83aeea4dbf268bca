"""The layer that makes a call of each request, and the places where --requests puts it.

The work of each request is in C: see native/python/marks/request.h.
"""

import _thread
from types import MethodType

from perfzone import _marks
from perfzone._base import import_hook, service_names
from perfzone.integrations import capture, patches
from perfzone.integrations.web import captured, routes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from perfzone.integrations.patches import Method

    Connection = dict[str, Any]  # a WSGI environ or an ASGI scope
    RouteFinder = Callable[[Connection], str | None]

_marks.name_requests(
    _marks.zone_at(service_names.REQUEST, "", 0),
    service_names.UNMATCHED_ROUTE,
    service_names.ROUTE,
    service_names.METHOD,
    service_names.STATUS,
    service_names.ID,
    service_names.TRACE_ID,
)

# The first request of a recording sets these, under the lock.
_lock = _thread.RLock()
_is_prepared = False
_describe: "Callable[[_marks.CallHandle, Connection], None] | None" = None

_has_hooked_routers = False


def wsgi_layer(original: "Method", find_route: "RouteFinder | None" = None) -> "Method":
    """Wraps a function that takes an application and then WSGI's arguments."""

    def serve(self: object, environ: "Connection", start_response: object) -> object:
        if not (_is_prepared or _prepare()):
            return original(self, environ, start_response)
        application = MethodType(original, self)
        return _marks.serve_wsgi(application, environ, start_response, _describe, find_route)

    return serve


def asgi_layer(original: "Method", find_route: "RouteFinder | None" = None) -> "Method":
    """Wraps a function that takes an application and then ASGI's arguments."""

    async def serve(self: object, scope: "Connection", receive: object, send: object) -> object:
        request = None
        if _is_prepared or (scope.get("type") != "lifespan" and _prepare()):
            request, receive, send = _marks.begin_asgi(scope, receive, send, _describe, find_route)
        try:
            result = await original(self, scope, receive, send)
        except BaseException as error:
            _marks.end_asgi(request, type(error))
            raise
        _marks.end_asgi(request, None)
        return result

    return serve


def guarded(find_route: "RouteFinder") -> "RouteFinder":
    """The program's function, with a warning in place of any failure."""

    def find(connection: "Connection") -> str | None:
        try:
            route = find_route(connection)
        except Exception as error:
            problem = f"raised {type(error).__name__}"
        else:
            if route is None or isinstance(route, str):
                return route
            problem = f"returned {type(route).__name__}"
        advice = "it must return a str, or None for a request that matched no route"
        _marks.warn(f"the middleware's route function {problem}; {advice}".encode())
        return None

    return find


def _prepare() -> bool:
    """Get ready for the requests of the running recording. Returns False if none is running."""
    global _is_prepared, _describe
    if not _marks.running():
        return False
    with _lock:
        if not _is_prepared:
            _hook_routers()
            _describe = captured.describe if capture.url or capture.headers else None
            _marks.note("requests", "used")
            _is_prepared = True
    return True


# ---- Hooks on the frameworks ----

_ROUTERS = {
    "django.core.handlers.base": routes.hook_django,
    "flask.ctx": routes.hook_flask,
    "werkzeug.middleware.dispatcher": routes.hook_dispatcher,
    "starlette.routing": routes.hook_starlette,
    "fastapi.routing": routes.hook_fastapi,
}

# For each module, its class of applications and the layer for them.
_APPLICATIONS = {
    "django.core.handlers.wsgi": ("WSGIHandler", wsgi_layer),
    "django.core.handlers.asgi": ("ASGIHandler", asgi_layer),
    "flask.app": ("Flask", wsgi_layer),
    "werkzeug.middleware.dispatcher": ("DispatcherMiddleware", wsgi_layer),
    "starlette.applications": ("Starlette", asgi_layer),  # FastAPI derives from it.
}


def install() -> None:
    """Record the requests of every application of the frameworks, loaded now or later."""
    _marks.note("requests", "started")
    _hook_routers()
    for module in _APPLICATIONS:
        import_hook.call_when_loaded(module, _hook_applications)


def _hook_routers() -> None:
    global _has_hooked_routers
    if not _has_hooked_routers:
        _has_hooked_routers = True
        for module, hook in _ROUTERS.items():
            import_hook.call_when_loaded(module, hook)


def _hook_applications(module: "Any") -> None:
    name, layer = _APPLICATIONS[module.__name__]
    patches.wrap(getattr(module, name), "__call__", layer)
    _marks.note("requests", "hooked")


def uninstall() -> None:
    global _is_prepared, _has_hooked_routers
    with _lock:
        for module in (*_ROUTERS, *_APPLICATIONS):
            import_hook.stop_waiting(module)
        _is_prepared = _has_hooked_routers = False
