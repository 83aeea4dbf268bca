"""Goes on into a straggler: sets the calls that held others up against its usual ones."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfzone._base.text import approx_duration
from perfzone.analysis.explain.accounts import Accounts
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.gap import Gap, Suspect
from perfzone.analysis.explain.model import Cause, Rank, Statement, Straggler
from perfzone.analysis.explain.straggler_tags import marking_tag
from perfzone.analysis.explain.stragglers import (
    Link,
    describe_growth,
    with_longer_calls,
)
from perfzone.analysis.explain.suspects import own_suspects
from perfzone.analysis.lines.contrast import contrast
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.shares import Mask
from perfzone.analysis.lines.wording import line_evidence
from perfzone.analysis.stats.subsamples import systematic_sample
from perfzone.queries.insides import Background
from perfzone.queries.stragglers import Found
from perfzone.recording.focus import read_focus
from perfzone.recording.picked import Ids, PickedRows
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sampled_spans import samples_of_calls

_MOST_CALLS = 100  # of the slow ones, and of the usual
_FEWEST_USUAL_CALLS = 5
_LEAST_EFFECT = 1 / 3  # A part with less would only lengthen the sentence.

_IdsByFile = Mapping[Path, Set[int]]


def with_stragglers(breakdown: Breakdown, found: Found, background: Background) -> Breakdown:
    """Adds to each cause that is a straggler how much it grew, and where."""

    def told(cause: Cause) -> Cause:
        if cause.kind != "straggler":
            return cause
        links = found.stragglers.links[cause.name]
        straggler, growth = describe_growth(links)
        inside: list[Statement] = []
        if longer := with_longer_calls(links):
            straggler, inside = _go_inside(
                straggler, longer, found.usual_calls[cause.name], background
            )
        proof = *cause.proof, Statement(growth, zones=(cause.name,)), *inside
        return replace(cause, proof=proof, straggler=straggler)

    return replace(breakdown, causes=tuple(map(told, breakdown.causes)))


def _go_inside(
    straggler: Straggler, links: Sequence[Link], usual_ids: _IdsByFile, background: Background
) -> tuple[Straggler, list[Statement]]:
    rows, slow, usual = _read_calls(links, usual_ids, background)
    middle_ns = (straggler.slow_ns + straggler.typical_ns) / 2
    usual = usual[rows.column("duration_ns", usual) < middle_ns]
    if not len(slow) or len(usual) < _FEWEST_USUAL_CALLS:
        return straggler, []
    at = np.concatenate([systematic_sample(each, _MOST_CALLS) for each in (slow, usual)])
    is_slow = np.isin(at, slow)

    part, part_ns = _main_part(rows, at, is_slow)
    line = _main_line(rows, at, is_slow, background)
    if part and part.kind == "gc":
        line = None  # The collection only interrupted it.
    statements = []
    if part and not (line and part.kind == "blocked"):  # The line says what it waited for.
        words = part.describe()
        text = f"That zone's slow calls {words.deed}. That adds {approx_duration(part_ns)}."
        rank = Rank.SECONDARY if line else Rank.MAIN
        statements.append(Statement(text, rank, zones=words.zones))
    if line:
        statements.append(Statement(line.evidence, source=line.source))
    if mark := marking_tag({key: rows.tag(key).take(at) for key in rows.own_tags}, is_slow):
        statements.append(Statement(mark.words))
    child = part.name if part and part.kind == "child" else None
    return replace(straggler, child=child, tag=mark.key if mark else None, line=line), statements


def _read_calls(
    links: Sequence[Link], usual_ids: _IdsByFile, background: Background
) -> tuple[Rows, Positions, Positions]:
    slow_ids: dict[Path, set[int]] = collections.defaultdict(set)
    for link in links:
        slow_ids[link.candidate.process.file].add(link.candidate.run.longest_id)
    files = sorted({*slow_ids, *usual_ids})
    slow = {file: np.array(sorted(slow_ids[file]), np.int64) for file in files}
    usual = {
        file: np.array(sorted(usual_ids.get(file, set()) - slow_ids[file]), np.int64)
        for file in files
    }
    source = replace(background.source, excerpts=dict.fromkeys(files))
    processes = [link.candidate.process for link in links]
    rows = PickedRows(
        source, processes, {file: np.append(slow[file], usual[file]) for file in files}
    )

    def positions(ids: Mapping[Path, Ids]) -> Positions:
        at = np.concatenate([rows.positions_of(file, ids[file]) for file in files])
        return at[at >= 0]

    return rows, positions(slow), positions(usual)


def _main_part(rows: Rows, at: Positions, is_slow: Mask) -> tuple[Suspect | None, float]:
    """With its extra time. Real work is also preempted for longer, so that comes last."""
    accounts = Accounts(len(at), read_focus(rows.source, rows, at, np.arange(len(at))))
    durations_ns = rows.column("duration_ns", at).astype(float)
    gap = Gap(durations_ns, np.ones(len(at)), np.ones(is_slow.sum()), accounts.found)
    if not gap.exists():
        return None, 0
    unpreempted = 1 - gap.effect(accounts.preempted_ns)
    large = [
        each
        for each in own_suspects(accounts, gap)
        if gap.effect(each.amounts_ns)
        >= _LEAST_EFFECT * (1 if each.kind == "preempted" else unpreempted)
    ]
    if not large:
        return None, 0
    part = max(large, key=lambda each: (each.kind != "preempted", gap.effect(each.amounts_ns)))
    return part, gap.extra(part.amounts_ns)


def _main_line(rows: Rows, at: Positions, is_slow: Mask, background: Background) -> Line | None:
    sampled = samples_of_calls(background.stacks, rows.source, rows, at)
    lines = (line for line in contrast(sampled, is_slow).lines if line.waiting != "cpu")
    return next(
        (replace(line, evidence=line_evidence(line, "that zone's extra time")) for line in lines),
        None,
    )
