"""The parts of pytest's `perfzone` fixture that need no recorder, and so work in the pure build."""

from typing import Any, NoReturn

import pytest


def marker_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The keywords of the test's `perfzone` markers, of which the nearest counts."""
    __tracebackhide__ = True
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("perfzone"))):
        if marker.args:
            raise TypeError("the perfzone marker takes keywords, as in events='instructions'")
        options |= marker.kwargs
    return options


def give_up(reason: str, strict: bool) -> NoReturn:
    """Skip a test that needs what this machine cannot measure or, if strict, fail it."""
    __tracebackhide__ = True
    if strict:
        pytest.fail(f"perfzone: {reason}", pytrace=False)
    raise pytest.skip.Exception(f"perfzone: {reason}", _use_item_location=True)


class UnrecordedTest:
    """What the fixture gives in the pure build. The test runs until it asks for a measurement."""

    def __init__(self, request: pytest.FixtureRequest, reason: str) -> None:
        self._reason = reason
        is_marked_strict = marker_options(request).get("strict")
        self._strict = is_marked_strict or request.config.getoption("--perfzone-strict")

    def __getattr__(self, name: str) -> NoReturn:
        __tracebackhide__ = True
        if name not in ("calls", "check", "explain", "frames", "path", "report"):
            raise AttributeError(f"the perfzone fixture has no attribute {name!r}")
        give_up(self._reason, self._strict)
