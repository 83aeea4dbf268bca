"""Holds each value to the limit, by the rule of compare/gate.py."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from dataclasses import replace

from perfzone._base.text import list_some
from perfzone.analysis.compare.by_tag.model import ValueChange
from perfzone.analysis.compare.gate import LEAST_SHARE, Gate, outcome_of
from perfzone.analysis.near_matches import suggest_names
from perfzone.recording.names import as_typed

_MOST_NAMES = 3


def apply_gate(
    values: Sequence[ValueChange], shares: Sequence[float], by: str, gate: Gate, defect: str | None
) -> tuple[ValueChange, ...]:
    """`shares` has each value's share of the time or count, on the side where that is larger.

    `gate.metric` must be set. Raises ValueError for a pattern that fits nothing.
    """
    assert gate.metric
    named = {name for pattern in gate.patterns for name in _named(as_typed(pattern), values, by)}
    if gate.fail_above is None:
        return tuple(values)
    new = [value.value for value in values if not value.calls.base]
    judged = []
    for value, share in zip(values, shares, strict=True):
        # A new route is no regression, but one that has gone may be slower under another name.
        is_gated = (value.value, value.zone) in named
        if not (is_gated if named else value.calls.base and share >= LEAST_SHARE):
            judged.append(value)
            continue
        change = value.changes[gate.metric]
        if change.high is not None and change.high <= gate.fail_above:
            change = replace(change, reason=None)  # A doubt about so small a change is no matter.
        outcome, reason = outcome_of(change, gate.fail_above)
        if defect:
            outcome, reason = "unknown", defect
        elif outcome == "pass" and has_more_errors(value):
            outcome, reason = "unknown", "more of its calls fail, and those may be quick"
        elif new and not value.calls.head:
            reason = f"{reason}; was it renamed to {list_some(new, _MOST_NAMES)}?"
        judged.append(replace(value, outcome=outcome, reason=reason))
    return tuple(judged)


def has_more_errors(value: ValueChange) -> bool:
    errors, calls = value.errors, value.calls
    return value.have_errors_changed and errors.head * calls.base > errors.base * calls.head


def _named(pattern: str, values: Sequence[ValueChange], by: str) -> list[tuple[str, str]]:
    """A value, with or without its key; wildcards; or a zone, for all of its values."""
    text = pattern.removeprefix(f"{by}=")
    found = (
        [each for each in values if each.value == text]
        or [each for each in values if fnmatch.fnmatchcase(each.value, text)]
        or [each for each in values if each.zone == pattern]
    )
    if not found:
        known = [each.value for each in values]
        raise ValueError(f"no call has {by}={text} for --gate; {suggest_names(text, known)}")
    return [(each.value, each.zone) for each in found]
