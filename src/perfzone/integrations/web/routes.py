"""Hooks on the frameworks' routers, which tell the current request its route's template.

They also tell it of an exception that the framework turns into a response. Each public function
takes the module that it hooks, and does so as soon as that is loaded.
"""

import sys

from perfzone import _marks
from perfzone.integrations import patches
from perfzone.integrations.web import django_patterns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from perfzone.integrations.patches import Method

# This follows a mount's own path, if what is mounted has no router that we know.
_REST_OF_PATH = "/{path}"

_NOT_FOUND = 404


def _on_exception(*sender: object, **details: object) -> None:
    _marks.fail_request()


# ---- Django ----


def hook_django(handlers: "Any") -> None:
    patches.wrap(handlers.BaseHandler, "resolve_request", _resolving)
    patches.wrap(handlers.BaseHandler, "get_response", _responding)
    patches.wrap(handlers.BaseHandler, "get_response_async", _responding_asynchronously)
    patches.connect(sys.modules["django.core.signals"].got_request_exception, _on_exception)


def _resolving(original: "Method") -> "Method":
    def resolve_request(self: object, request: "Any") -> object:
        match = original(self, request)
        _marks.set_route(django_patterns.TEMPLATES[match.route])
        return match

    return resolve_request


def _responding(original: "Method") -> "Method":
    def get_response(self: object, request: "Any") -> object:
        response = original(self, request)
        if request.resolver_match is None:
            _route_unresolved(request, response)
        return response

    return get_response


def _responding_asynchronously(original: "Method") -> "Method":
    async def get_response_async(self: object, request: "Any") -> object:
        response = await original(self, request)
        if request.resolver_match is None:
            _route_unresolved(request, response)
        return response

    return get_response_async


def _route_unresolved(request: "Any", response: "Any") -> None:
    """Either no pattern matched, or a middleware such as the cache has answered first."""
    try:
        is_found = response.status_code != _NOT_FOUND
        template = django_patterns.look_up(request) if is_found else None
    except Exception:  # The program's patterns may be of classes of its own.
        template = None
    _marks.set_route(template)


# ---- Flask ----


def hook_flask(contexts: "Any") -> None:
    # Flask 3.2 merges the request's context into the application's.
    is_merged = hasattr(contexts.AppContext, "match_request")
    owner = contexts.AppContext if is_merged else contexts.RequestContext
    patches.wrap(owner, "match_request", _matching)
    patches.connect(sys.modules["flask.signals"].got_request_exception, _on_exception)


def _matching(original: "Method") -> "Method":
    def match_request(self: "Any") -> None:
        original(self)
        rule = self.request.url_rule
        _marks.set_route(rule.rule if rule else _rule_of_other_method(self))

    return match_request


def _rule_of_other_method(context: "Any") -> str | None:
    """The template that the path matches, if only the method is not allowed."""
    methods = getattr(context.request.routing_exception, "valid_methods", None)
    if not methods:
        return None
    try:
        rule, _ = context.url_adapter.match(method=min(methods), return_rule=True)
    except Exception:  # A converter may refuse the path in any way.
        return None
    return str(rule.rule)


def hook_dispatcher(dispatcher: "Any") -> None:
    patches.wrap(dispatcher.DispatcherMiddleware, "__call__", _dispatching)


def _dispatching(original: "Method") -> "Method":
    # SCRIPT_NAME would say the same, but a proxy's header or a tenant's name may be in that too.
    def dispatch(self: "Any", environ: "dict[str, Any]", start_response: object) -> object:
        path = environ.get("PATH_INFO", "") + "/"
        if mounts := [mount for mount in self.mounts if path.startswith(f"{mount}/")]:
            _marks.enter_mount(max(mounts, key=len), _REST_OF_PATH)
        return original(self, environ, start_response)

    return dispatch


# ---- Starlette and FastAPI ----

# These wrappers return the coroutine of the method that they wrap, so they are never on the stack.


def hook_starlette(routing: "Any") -> None:
    patches.wrap(routing.Route, "handle", _handling)
    patches.wrap(routing.WebSocketRoute, "handle", _handling)
    patches.wrap(routing.Mount, "handle", _mounting)


def hook_fastapi(routing: "Any") -> None:
    if "handle" in vars(routing.APIRoute):
        patches.wrap(routing.APIRoute, "handle", _handling_with_prefix)


def _handling(original: "Method") -> "Method":
    def handle(self: "Any", scope: object, receive: object, send: object) -> object:
        _marks.set_route(self.path_format)
        return original(self, scope, receive, send)

    return handle


def _handling_with_prefix(original: "Method") -> "Method":
    """Newer versions of FastAPI share a route among the routers that include it."""

    def handle(self: "Any", scope: "dict[str, Any]", receive: object, send: object) -> object:
        # A route that is not included goes on to Starlette's method, and so to that hook.
        if "fastapi" in scope:
            included = scope["fastapi"].get("effective_route_context")
            if getattr(included, "original_route", None) is self:
                _marks.set_route(getattr(included, "path_format", None))
        return original(self, scope, receive, send)

    return handle


def _mounting(original: "Method") -> "Method":
    def handle(self: "Any", scope: object, receive: object, send: object) -> object:
        path = self.path_format.removesuffix(_REST_OF_PATH)
        _marks.enter_mount(path, None if self.routes else _REST_OF_PATH)
        return original(self, scope, receive, send)

    return handle
