"""The `perfzone` fixture. Every run of pytest loads this, so it imports perfzone only when used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from perfzone.plugins.recorded_test import RecordedTest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("perfzone").addoption(
        "--perfzone-strict",
        action="store_true",
        help="fail a test that needs a counter which this machine lacks, rather than skip it",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "perfzone(**options): those of pz.record, for the perfzone fixture"
    )


@pytest.fixture
def perfzone(request: pytest.FixtureRequest) -> Iterator[RecordedTest]:
    """Records the test. It is a perfzone Recording, with check(RULE, ...) as well."""
    from perfzone._base.errors import NamingMissingPackages
    from perfzone._base.installation import why_no_recorder

    if reason := why_no_recorder():
        from perfzone.plugins.unrecorded_test import UnrecordedTest

        yield cast("RecordedTest", UnrecordedTest(request, reason))
        return
    with NamingMissingPackages():
        from perfzone.plugins.recorded_test import recording_of

    yield from recording_of(request)
