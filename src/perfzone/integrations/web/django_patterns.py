"""Turns Django's URL patterns into templates such as /articles/<year>/."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMED_GROUP = "(?P<"


class _Templates(dict[str, str]):
    """The template for each `route` of a ResolverMatch. There are as many as there are patterns."""

    def __missing__(self, route: str) -> str:
        template = self[route] = _template_of(route or "")
        return template


TEMPLATES = _Templates()


def _template_of(route: str) -> str:
    """A route joins the text of patterns, some of which may be regular expressions."""
    route = route.removeprefix("^").removesuffix("$").removesuffix(r"\Z")
    while (start := route.find(_NAMED_GROUP)) >= 0:
        name = route[start + len(_NAMED_GROUP) :].partition(">")[0]
        route = f"{route[:start]}<{name}>{route[_end_of_group(route, start) :]}"
    return "/" + route.replace(r"\.", ".").replace(r"\-", "-").replace(r"\/", "/")


def _end_of_group(regex: str, start: int) -> int:
    """The position just after the parenthesis that closes the one at `start`."""
    depth = 0
    is_escaped = is_in_set = False
    for at in range(start, len(regex)):
        character = regex[at]
        if is_escaped or character == "\\":
            is_escaped = not is_escaped
        elif is_in_set or character == "[":
            is_in_set = character != "]"
        elif character in "()":
            depth += 1 if character == "(" else -1
            if depth == 0:
                return at + 1
    return len(regex)


def look_up(request: "Any") -> str | None:
    """The template that the request's path fits, found without running any of the program's code.

    Django's own resolve() would run converters, and import the URLconf if nothing has yet.
    """
    resolver = sys.modules["django.urls"].get_resolver(getattr(request, "urlconf", None))
    route = _matching_route(resolver, request.path_info.removeprefix("/"))
    return None if route is None else TEMPLATES[route]


def _matching_route(resolver: "Any", path: str) -> str | None:
    module = resolver.urlconf_name
    if isinstance(module, str) and module not in sys.modules:
        return None
    for entry in resolver.url_patterns:
        if not (match := entry.pattern.regex.search(path)):
            continue
        if not hasattr(entry, "url_patterns"):
            return str(entry.pattern)
        if (rest := _matching_route(entry, path[match.end() :])) is not None:
            return str(entry.pattern) + rest.removeprefix("^")
    return None
