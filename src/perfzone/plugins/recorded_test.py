"""What pytest's `perfzone` fixture gives a test."""

from collections.abc import Iterator

import pytest

from perfzone._api.reading import Recording
from perfzone._api.record import record
from perfzone._base.errors import NamingMissingPackages
from perfzone._base.resource_names import ALLOCATED_BYTES, ALLOCATIONS
from perfzone.plugins.unrecorded_test import give_up, marker_options
from perfzone.queries.check import judge_all, parse_rules
from perfzone.render.check import check_lines
from perfzone.session.event_plan import plan_events
from perfzone.session.options import Options

# These options decide whether the test's events can be counted.
_OF_THE_PLAN = ("events", "events_file", "scope", "group_size", "strict")

# A rule comes after the calls that it is about, so whatever is cheap to count is counted. Without
# perf, only naming page-faults ensures that every call has a count of them.
_EVENTS_BY_DEFAULT = ("page-faults", ALLOCATED_BYTES, ALLOCATIONS)


class RecordedTest(Recording):
    def __init__(self, recording: Recording, strict: bool) -> None:
        vars(self).update(vars(recording))
        self._strict = strict

    def check(self, *rules: str) -> None:
        """Fail unless each rule holds so far. They are those of `perfzone check`."""
        __tracebackhide__ = True
        if not rules:
            raise TypeError("check needs a rule, such as 'parse: page-faults <= 0'")
        with NamingMissingPackages():
            verdicts = judge_all(self._source, parse_rules(rules))
        unmet = [verdict for verdict in verdicts if verdict.outcome != "pass"]
        text = "\n".join(line.plain for line in check_lines(unmet))
        if not all(verdict.lacks_counter for verdict in unmet):
            raise AssertionError(f"perfzone's rules were not met\n{text}")
        if unmet:
            give_up("; ".join(f"{each.rule.text}: {each.caveat}" for each in unmet), self._strict)


def recording_of(request: pytest.FixtureRequest) -> Iterator[RecordedTest]:
    __tracebackhide__ = True
    options = marker_options(request)
    planned = Options.choose(**{name: options[name] for name in _OF_THE_PLAN if name in options})
    strict = planned.strict or request.config.getoption("--perfzone-strict")
    if problems := plan_events(planned)["warnings"]:
        give_up("; ".join(problems), strict)
    if not planned.events:
        options["events"] = _EVENTS_BY_DEFAULT

    options.setdefault("stacks", False)  # A sampler could add switches to the test's counts.

    failures = request.session.testsfailed
    with record(**options) as recording:
        yield RecordedTest(recording, strict)
    if request.session.testsfailed > failures:
        request.node.add_report_section("teardown", "perfzone", str(recording.report()))
