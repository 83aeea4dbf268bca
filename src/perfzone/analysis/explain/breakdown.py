"""Divides the gap between the slow calls and the typical ones into parts that add up to it.

A suspect whose part is large enough becomes a cause.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfzone.analysis.explain.accounts import Accounts, Amounts, Span, detail_of
from perfzone.analysis.explain.concurrency import describe_meanwhile
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, Gap, Suspect
from perfzone.analysis.explain.model import (
    LEAST_EFFECT,
    LEAST_SHARE_OF_GAP,
    Cause,
    Part,
    PartKind,
    Statement,
    Tail,
)
from perfzone.analysis.explain.phrases import part_of_extra, slow_ones
from perfzone.analysis.explain.stragglers import Hint, Stragglers, hint_at_wait
from perfzone.analysis.explain.suspects import LEAST_SHARE_LISTED, find_suspects, is_repeated
from perfzone.analysis.lines.model import Line

# A child that holds this much of the gap is where to look, whatever its share of a typical call.
_MOST_OF_THE_GAP = 0.5
_STANDARD_ERRORS = 2.5
_LEAST_SHARE_STANDING_OUT = 0.25  # of the slow calls


@dataclass(frozen=True)
class Breakdown:
    parts: tuple[Part, ...]  # the largest first, and then "the rest"
    causes: tuple[Cause, ...]  # not yet ranked
    work_effect: float  # the effect of time on the CPU, apart from garbage collection
    wait_effect: float  # the effect of the waits that no other thread or task is blamed for
    unknown_effect: float  # the effect of the time of calls whose steps were not seen
    meanwhile: Statement | None  # on what else ran, if the slow calls waited
    hint: Hint | None  # It takes the place of that, where more is known.
    spans: dict[Cause, list[Span]]  # for a cause with a detail, its calls inside the slow ones


def break_down(
    accounts: Accounts,
    gap: Gap,
    tail: Tail,
    lines: Sequence[Line],
    stragglers: Stragglers,
) -> Breakdown | None:
    """Returns None if the calls could not be read again. It alters the accounts."""
    if not gap.exists():
        return None
    parts, causes, spans = [], [], {}
    for suspect in find_suspects(accounts, gap, tail, lines, stragglers):
        part = _part(suspect.kind, suspect.name, suspect.amounts_ns, gap, tail)
        part = replace(part, detail=detail_of(suspect.path))
        parts.append(part)
        if cause := _cause(suspect, part, accounts, gap, tail):
            causes.append(cause)
            if part.detail is not None:
                spans[cause] = [
                    span for span in accounts.spans[suspect.path] if gap.slow[span.call]
                ]

    # These three complete the sum, but are never causes.
    own_name = "own work" if accounts.knows_cpu_time else "own time"
    parts.append(_part("own", own_name, accounts.work_ns.get((), gap.zeros()), gap, tail))
    unknown_name = "its own or another task's work" if accounts.knows_cpu_time else "work or waits"
    unknown_ns = accounts.unknown_ns.get((), gap.zeros())
    parts.append(_part("unknown", unknown_name, unknown_ns, gap, tail))
    parts.append(_part("stall", "perfzone's stalls", accounts.overhead_ns, gap, tail))

    wait_effect = gap.effect(sum(accounts.wait_ns.values(), gap.zeros()))
    hint = hint_at_wait(stragglers, gap, tail.noun)
    is_wait_known = hint or any(cause.kind == "straggler" for cause in causes)
    has_meanwhile = wait_effect >= LEAST_EFFECT and not is_wait_known
    return Breakdown(
        parts=_largest_and_rest(parts, tail),
        causes=tuple(causes),
        work_effect=gap.effect(sum(accounts.work_ns.values(), gap.zeros())),
        wait_effect=wait_effect,
        unknown_effect=gap.effect(sum(accounts.unknown_ns.values(), gap.zeros())),
        meanwhile=describe_meanwhile(accounts, gap, tail.noun) if has_meanwhile else None,
        hint=hint,
        spans=spans,
    )


def _part(kind: PartKind, name: str, amounts_ns: Amounts, gap: Gap, tail: Tail) -> Part:
    """A ratio estimate: the sample's means, scaled so that its durations match all the calls'."""
    slow_ns, typical_ns = gap.scaled_means(amounts_ns)
    slow_duration_ns, typical_duration_ns = gap.scaled_means(gap.durations_ns)
    slow_ns *= tail.mean_ns / slow_duration_ns
    typical_ns *= tail.typical_ns / typical_duration_ns if typical_duration_ns else 0
    return Part(kind, name, slow_ns, typical_ns, slow_ns - typical_ns)


def _cause(suspect: Suspect, part: Part, accounts: Accounts, gap: Gap, tail: Tail) -> Cause | None:
    """Returns None if the suspect's part is too small to be a cause."""
    effect = gap.effect(suspect.amounts_ns)
    share_of_gap = part.extra_ns / tail.extra_ns
    least_share = LEAST_SHARE_OF_GAP
    if is_repeated(accounts, gap, suspect.path):
        least_share = LEAST_SHARE_LISTED
    if part.extra_ns <= 0 or (effect < LEAST_EFFECT and share_of_gap < least_share):
        return None
    counts: tuple[float, float] | tuple[None, None] = None, None
    if suspect.kind == "child":
        counts = slow, typical = gap.usual_counts(accounts.calls[suspect.path], suspect.amounts_ns)
        # Noise can stretch a service's queries, but it does not make more of them.
        is_more_often = part.detail is not None and slow > TIMES_AS_OFTEN * typical
        if not is_more_often and _only_keeps_pace(suspect, part, gap, tail):
            return None
    words = suspect.describe()
    proof = f"{part_of_extra(part.extra_ns, tail.extra_ns)} is {words.place}. {words.more}"
    return Cause(
        suspect.kind,
        suspect.name,
        f"{slow_ones(gap.share_slowed_by(suspect.amounts_ns), tail.noun)} {words.deed}.",
        (Statement(proof.rstrip(), zones=words.zones),),
        effect,
        part.extra_ns,
        part.detail,
        slow_count=counts[0],
        typical_count=counts[1],
        zones=words.zones,
    )


def _only_keeps_pace(child: Suspect, part: Part, gap: Gap, tail: Tail) -> bool:
    """Whether a child has no more of the gap than its length would give it anyway.

    A slow moment of the machine, or an interrupt, falls on each zone in proportion to its time. A
    child stands out in a call if it takes far more than its share, and as long as a typical call.
    """
    effect = gap.effect(child.amounts_ns)
    if effect >= _MOST_OF_THE_GAP or not tail.typical_ns:
        return False
    usual_share = min(part.typical_ns / tail.typical_ns, 1)
    standard_error = math.sqrt(usual_share * (1 - usual_share) / tail.seen_calls)
    if effect > usual_share + _STANDARD_ERRORS * standard_error:
        return False
    standing_out = gap.share_of_calls_slowed(
        child.amounts_ns, (1 + usual_share) / 2, least_ns=tail.typical_ns
    )
    return standing_out < _LEAST_SHARE_STANDING_OUT


def _largest_and_rest(parts: list[Part], tail: Tail) -> tuple[Part, ...]:
    listed = [part for part in parts if abs(part.extra_ns) >= LEAST_SHARE_LISTED * tail.extra_ns]
    listed.sort(key=lambda part: -part.extra_ns)
    slow_ns = tail.mean_ns - sum(part.slow_ns for part in listed)
    typical_ns = tail.typical_ns - sum(part.typical_ns for part in listed)
    return *listed, Part("rest", "the rest", slow_ns, typical_ns, slow_ns - typical_ns)
