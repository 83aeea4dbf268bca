"""The page's verdicts: those that open the overview, and the one that opens a zone's view."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, list_some, shorten
from perfzone.analysis.commands import explain_command
from perfzone.analysis.explain.model import NAME_WIDTH, Explained, Findings, Rank, Statement
from perfzone.analysis.explain.repeats import Told, say_once
from perfzone.analysis.explain.tail import is_negligible
from perfzone.analysis.model import Node, WaitingTail
from perfzone.analysis.page.model import Overview, Study
from perfzone.analysis.profile import costliest_node
from perfzone.render import columns
from perfzone.render.explanation import describe_throughput
from perfzone.render.explanation_tables import part_rows
from perfzone.render.html.blocks import (
    Block,
    Tone,
    card,
    command,
    folded,
    label,
    present,
    row,
    table,
    words,
)
from perfzone.render.html.lines import quote
from perfzone.render.html.links import Studies
from perfzone.render.html.trees import Tree, describe_time
from perfzone.render.outline import place

_MAX_FINDINGS = 4
_MAX_LOCATIONS = 3
_MAX_NAME_IN_A_COMMAND = 200  # `explain` also takes a unique part of a name.
_PARTS_THAT_ARE_ZONES = ("child", "task", "thread", "straggler")


def findings_of(overview: Overview) -> list[Told]:
    """What is to be said of the zones with slow calls, each thing once, the costliest first."""
    costliest = costliest_node(overview.profile)

    def priority(study: Study) -> tuple[bool, bool, int]:
        return study.node is not costliest, study.node.automatic, -(study.node.tail_ns or 0)

    def has_slow_calls(study: Study) -> bool:
        tail = study.explained.tail
        return bool(study.node.tail_ns and tail and not is_negligible(tail))

    studies = sorted(filter(has_slow_calls, overview.studies), key=priority)
    findings = say_once([study.explained for study in studies])
    waits = overview.profile.waiting_tail
    return _without_waits(findings, waits) if waits else findings


def _without_waits(findings: Sequence[Told], waits: WaitingTail) -> list[Told]:
    """Zones that only wait for other ranks have no finding of their own: the cause slows them."""
    waiting: tuple[Explained, ...] = ()
    others = []
    for told in findings:
        if told.explained.zone == waits.zone:
            waiting = told.explained, *told.also
        else:
            others.append(told)
    return [
        told._replace(also=told.also + waiting) if told.explained.zone == waits.slow_zone else told
        for told in others
    ]


def findings_card(findings: Sequence[Told], studies: Studies) -> Block | None:
    """The first finding in full, and the other causes in a sentence each."""
    if not findings:
        return None
    first, *others = findings
    with_causes = [told for told in others if told.explained.verdict.finding]
    shown = [first, *with_causes[: _MAX_FINDINGS - 1]]
    items = [
        {
            "name": label(told.explained.zone),
            "study": studies.get((told.explained.zone, told.explained.gpu)),
            "blocks": present(*_finding(told, studies, in_full=told is first)),
        }
        for told in shown
    ]
    rest = [told.explained.zone for told in others if not any(told is each for each in shown)]
    remark = None
    if rest:
        listed = list_some([shorten(name, NAME_WIDTH) for name in rest])
        remark = studies.linked("note", f"There are also slow calls in {listed}.", names=rest)
    return card("Why the slow calls were slow", {"kind": "verdicts", "items": items}, remark)


def _finding(told: Told, studies: Studies, *, in_full: bool) -> Iterator[Block | None]:
    explained = told.explained
    yield from _statement("lead", explained.verdict.opening, studies, explained.gpu)
    evidence = [each for each in explained.verdict.evidence if each.rank is Rank.MAIN]
    for statement in evidence if in_full else evidence[:1]:
        yield from _statement("point", statement, studies, explained.gpu)
    if told.remark:
        names = [each.zone for each in told.also]
        yield studies.linked("point", told.remark, names=names, gpu=explained.gpu)


def _statement(
    tone: Tone, statement: Statement, studies: Studies, gpu: bool
) -> Iterator[Block | None]:
    yield studies.linked(tone, statement.text, names=statement.zones, gpu=gpu)
    yield quote(statement.source)


def verdict(findings: Findings, studies: Studies, gpu: bool) -> list[Block]:
    """The cause and the evidence for it, without the minor remarks."""
    blocks = list(_statement("lead", findings.verdict.opening, studies, gpu))
    for statement in findings.verdict.evidence:
        if statement.rank is not Rank.MINOR:
            blocks += _statement("point", statement, studies, gpu)
    return present(*blocks)


def explanation(explained: Explained, studies: Studies) -> list[Block]:
    """The verdict, with the throughput, the advice, the command to try next and the notes."""
    blocks: list[Block | None] = [*verdict(explained, studies, explained.gpu)]
    if per := explained.per:
        blocks.append(words("point", describe_throughput(per)))
    if remarks := [each for each in explained.verdict.evidence if each.rank is Rank.MINOR]:
        inside = (
            block
            for remark in remarks
            for block in _statement("point", remark, studies, explained.gpu)
        )
        blocks.append(folded(counted(len(remarks), "minor remark"), *inside))
    # Advice names only a zone that the slow calls waited for.
    awaited = [cause.name for cause in explained.causes if cause.straggler]
    blocks.append(studies.linked("plain", *explained.suggestions, names=awaited))
    if step := explained.verdict.next_step:
        names = [step.zone] if step.zone else []
        blocks.append(studies.linked("plain", f"{step.purpose}:", names=names, gpu=explained.gpu))
        blocks.append(command(step.command))
    return present(*blocks, studies.notes(*explained.notes))


def verdict_card(study: Study, overview: Overview, studies: Studies) -> Block | None:
    """The card that opens a zone's view."""
    node = study.node
    inexact_counters = (
        f"{event} is {counter.status}: {counter.reason}."
        for event, counter in node.counters.items()
        if counter.reason and not node.gpu
    )
    places = list(map(place, node.locations[:_MAX_LOCATIONS]))
    where = [f"It is marked at {', '.join(places)}."] if places else []
    return card(
        node.name,
        *explanation(study.explained, studies),
        Tree([node], overview.profile, studies, 1).table(),
        words("note", *inexact_counters, *where),
    )


def parts_table(explained: Explained, studies: Studies) -> Block | None:
    """Where the slow calls' extra time went."""
    if not (rows := part_rows(explained)):
        return None
    headings, *body = rows
    names = [part.name for part in explained.parts if part.kind in _PARTS_THAT_ARE_ZONES]
    linked_rows = (
        {**row(name, cells), "links": studies.links_in(label(name), names, explained.gpu)}
        for name, *cells in body
    )
    return table(headings, linked_rows, columns.PARTS)


def summary_of_unstudied(node: Node, spelling: str, overview: Overview) -> Block:
    """What assets/main.js needs for the short view of a zone that has no charts."""
    if not node.calls:
        return {"facts": "None of its calls finished."}
    profile, name = overview.profile, spelling[:_MAX_NAME_IN_A_COMMAND]
    return {
        "facts": f"It took {describe_time(node)}.",
        "command": explain_command(overview.recording, name, profile.where, profile.span),
    }
