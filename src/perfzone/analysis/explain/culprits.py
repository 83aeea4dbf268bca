"""Adds to a cause who or what was behind it, if the notes of the machine show that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfzone._base.resource_names import ALLOCATED_BYTES, DISK_READ_BYTES
from perfzone.analysis.explain.accounts import Accounts, Amounts
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.gap import Gap
from perfzone.analysis.explain.model import Cause, Coincidence, Findings, Statement
from perfzone.analysis.explain.phrases import share_of_extra, slow_ones
from perfzone.analysis.lines.model import Line
from perfzone.analysis.stats.subsamples import Indices, stratified_sample
from perfzone.analysis.withheld.bursts import far_more_then
from perfzone.analysis.withheld.calls import may_be_a_fault, most_in_faults_ns, waits_of
from perfzone.analysis.withheld.cpu import find_cpu_culprit
from perfzone.analysis.withheld.memory import find_memory_culprit
from perfzone.analysis.withheld.model import Culprit
from perfzone.analysis.withheld.wording import advise, describe_rise, with_evidence
from perfzone.recording.machine import Machine
from perfzone.recording.rows import Positions, Rows

_LEAST_EFFECT_OF_FAULTS = 0.5
_NEARLY = 0.6  # With this share of the faults' effect, a cause is taken to be about them.
_GO_WITH_FAULTS = ("page-faults", "minor-faults", "major-faults", ALLOCATED_BYTES, DISK_READ_BYTES)

_LEAST_USUAL_SHARE = 0.2  # of the median call's time, for its wait for a CPU to get a note
_MOST_CALLS = 400
_MOST_COINCIDENCES = 2


class Culprits(NamedTuple):
    of_preemption: Culprit | None = None
    of_faults: Culprit | None = None
    effect_of_faults: float = 0


def find_culprits(
    machines: Sequence[Machine],
    calls: ZoneCalls,
    close: Indices,
    slow_weights: Amounts,
    accounts: Accounts,
    gap: Gap,
    lines: Sequence[Line],
    noun: str,
) -> Culprits:
    """`close` are the calls of the `accounts`, which begin with the slow ones."""
    if not machines or not gap.exists():
        return Culprits()
    rows, at = calls.rows, calls.positions(close)
    weights = slow_weights[gap.slow[: len(slow_weights)]]

    def extra(amounts: Amounts) -> Amounts:
        extras: Amounts = amounts - amounts[gap.typical].mean()
        return extras

    waits = waits_of(machines, rows, at[gap.slow], accounts.preempted_ns[gap.slow], weights)
    opening = f"{slow_ones(gap.share_slowed_by(accounts.preempted_ns), noun)} were held up at times"
    of_preemption = with_evidence(find_cpu_culprit(waits), opening, "their", machines)

    work_ns = sum(accounts.work_ns.values(), gap.zeros())
    blocked_ns = sum(accounts.wait_ns.values(), gap.zeros()) - accounts.suspended_ns
    faults_ns = most_in_faults_ns(rows, at, extra(work_ns), extra(blocked_ns), at[gap.typical])
    seen_otherwise = sum(line.effect for line in lines if not may_be_a_fault(line.waiting))
    effect = min(gap.effect(faults_ns), 1 - seen_otherwise)
    if effect < _LEAST_EFFECT_OF_FAULTS:
        return Culprits(of_preemption)
    waits = waits_of(machines, rows, at[gap.slow], faults_ns[gap.slow], weights)
    opening = f"{slow_ones(gap.share_slowed_by(faults_ns), noun)} waited for memory at times"
    of_faults = with_evidence(find_memory_culprit(waits), opening, "their", machines)
    return Culprits(of_preemption, of_faults, effect)


def with_culprits(causes: Sequence[Cause], culprits: Culprits) -> tuple[Cause, ...]:
    """The causes are ranked. Slow faults go with the first that can hold them, or stand alone."""
    blamed = list(causes)
    if culprit := culprits.of_preemption:
        for at, cause in enumerate(causes):
            if cause.kind == "preempted":
                blamed[at] = replace(cause, summary=culprit.evidence, culprit=culprit)
    if culprit := culprits.of_faults:
        effect = culprits.effect_of_faults
        at = next((at for at, each in enumerate(causes) if _can_hold_faults(each, effect)), -1)
        if at < 0:
            proof = Statement(f"Their page faults can explain {share_of_extra(effect)}.")
            cause = Cause("counter", "page-faults", culprit.evidence, (proof,), effect, None)
            at = sum(each.effect > effect for each in causes)
            blamed.insert(at, replace(cause, culprit=culprit))
        else:
            cause = causes[at]
            if cause.kind != "blocked":  # The culprit's sentence says more of a wait.
                cause = replace(cause, proof=(Statement(cause.evidence, zones=cause.zones),))
            blamed[at] = replace(cause, summary=culprit.evidence, culprit=culprit, zones=())
    return tuple(blamed)


def _can_hold_faults(cause: Cause, effect: float) -> bool:
    is_timed = cause.kind in ("blocked", "child") and cause.detail is None
    return (is_timed or cause.event in _GO_WITH_FAULTS) and cause.effect >= _NEARLY * effect


def note_on_all_calls(
    machines: Sequence[Machine], calls: ZoneCalls, findings: Findings
) -> Iterator[str]:
    """What slows every call alike makes no tail, and so is no cause."""
    if not machines or not len(calls.durations):
        return
    if any(cause.culprit and cause.kind == "preempted" for cause in findings.causes):
        return
    rows, at = calls.rows, calls.positions(calls.sample(_MOST_CALLS))
    lost_ns = rows.preempted_ns(at).astype(float)
    share = np.median(lost_ns / rows.column("duration_ns", at).clip(1))
    if share < _LEAST_USUAL_SHARE:
        return
    found = find_cpu_culprit(waits_of(machines, rows, at, lost_ns))
    opening = f"Even a typical call spends {share:.0%} of its time waiting for a CPU, at times"
    if culprit := with_evidence(found, opening, "its", machines):
        yield f"{culprit.evidence} {advise(culprit)}"


def during_burst(machines: Sequence[Machine], rows: Rows, at: Positions) -> Iterator[Coincidence]:
    """`at` has the burst's high calls."""
    if not machines:
        return
    at = at[stratified_sample(len(at), _MOST_CALLS)]
    rises = list(far_more_then(waits_of(machines, rows, at, np.zeros(len(at)))))
    for holder, then, otherwise in rises[:_MOST_COINCIDENCES]:
        yield Coincidence("machine", holder.kind, describe_rise(holder, then, otherwise))
