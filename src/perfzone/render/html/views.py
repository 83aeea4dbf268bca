"""The views of a whole recording: its zones on the CPU and the GPU, its frames and its ranks."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import about, amount, counted, percent
from perfzone.analysis.frames.findings import FrameNode, SlowFrame
from perfzone.analysis.model import Profile
from perfzone.analysis.overview import FrameStudy, Overview, RankStudy, Study
from perfzone.render import frames, outline, ranks
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, axis, card, chart, plain_table, present, words
from perfzone.render.html.trees import Studies, Tree
from perfzone.render.html.zones import verdict
from perfzone.render.table import walk

_MOST_VERDICTS, _MOST_WARNINGS, _MOST_SECTIONS, _MOST_FRAME_ROWS = 4, 20, 40, 400


def warnings(texts: Sequence[str]) -> Block | None:
    more = len(texts) - _MOST_WARNINGS
    return words(
        "warning", *texts[:_MOST_WARNINGS], *[f"{more:,} more are in the JSON"] * (more > 0)
    )


def notes(profile: Profile) -> Block | None:
    if not outline.has_own_zones(profile):
        return words("code", *outline.HOW_TO_BEGIN.splitlines())
    return words("note", *outline.notes(profile, [node for _, node in walk(profile.zones)]))


def verdicts(studies: Sequence[Study]) -> Block | None:
    """Of the zones whose tails cost most."""
    tailed = [
        each for each in enumerate(studies) if each[1].node.tail_ns and each[1].explained.tail
    ]
    tailed.sort(key=lambda each: (each[1].node.automatic, -(each[1].node.tail_ns or 0)))
    items = [
        {"name": blocks.label(study.node.name), "study": number, "blocks": verdict(study.explained)}
        for number, study in tailed[:_MOST_VERDICTS]
    ]
    return card(
        "Why the slow calls were slow", {"kind": "verdicts", "items": items} if items else None
    )


def trees(
    profile: Profile, studies: Studies, most_rows: int, *, gpu: bool, flat: bool
) -> Iterator[Block | None]:
    lists = dict(outline.sections(profile, True))
    sections = [
        each for each in outline.sections(profile, False) if each[1] and each[1][0].gpu == gpu
    ]
    most = most_rows // (min(len(sections), _MOST_SECTIONS) or 1)
    for title, roots in sections[:_MOST_SECTIONS]:
        tree, listed = (Tree(nodes, profile, studies, most) for nodes in (roots, lists[title]))
        both = {"kind": "tree", "tree": tree.table(), "list": listed.table(), "flat": flat}
        yield card(title or "Where the time went", tree.flame(), both, tree.note())
    if len(sections) > _MOST_SECTIONS:
        yield words("note", f"The JSON has {len(sections) - _MOST_SECTIONS:,} more such tables.")


def frames_view(study: FrameStudy) -> list[Block]:
    found, budget = study.findings, study.findings.budget
    times = axis("frame time", study.durations_ns, True)
    limit = budget and budget.ms * 1e6
    remarks = [
        *["--budget 16.6ms would draw a budget, and count the frames over it."] * (not budget),
        *_thinned(len(study.indices), found.cpu.frames),
        *found.notes,
    ]
    return present(
        card(
            "Frame times",
            words("lead", *frames.times_in_words(found)),
            chart("lines", axis("frame", study.indices, False), times, limit=limit),
            words("note", *remarks),
        ),
        card("The slowest frames", *map(_slow_frame, found.slowest)),
        card("The average frame", _frame_tree(found.cpu.zones)),
        card("The average frame, on the GPU", _frame_tree(found.gpu.zones)),
    )


def _slow_frame(frame: SlowFrame) -> Block:
    rows = [
        (frames.where_it_grew(each), about(each.ms * 1e6), about(each.typical_ms * 1e6))
        for each in frame.grew
    ]
    detail = f"frame {frame.index}, against a typical {about(frame.typical_ms * 1e6)}"
    return blocks.folded(
        about(frame.ms * 1e6),
        plain_table([("what grew", "in this frame", "typically"), *rows]),
        detail=blocks.label(": ".join([detail, *(where for where, _, _ in rows[:1])])),
    )


def headlines(overview: Overview) -> Block | None:
    """Of the frames and the ranks, whose own views have the rest."""
    sentences = [ranks.verdict(overview.ranks.imbalance)] if overview.ranks else []
    sentences += frames.times_in_words(overview.frames.findings) if overview.frames else []
    return card("In short", words("point", *sentences))


def _thinned(drawn: int, frames: int) -> Iterator[str]:
    if drawn < frames:
        yield f"{drawn:,} of {counted(frames, 'frame')} are drawn: the slowest, and a sample."


def _frame_tree(roots: Sequence[FrameNode]) -> Block | None:
    def rows(nodes: Sequence[FrameNode], level: int) -> Iterator[Block]:
        for node in nodes:
            share = percent(None if node.percent is None else node.percent / 100)
            yield blocks.row(node.name, (about(node.ms * 1e6), share, amount(node.calls)), level)
            yield from rows(node.children, level + 1)

    listed = list(rows(roots, 0))
    if len(listed) > _MOST_FRAME_ROWS:
        listed[_MOST_FRAME_ROWS:] = [blocks.row("(`perfzone frames` has the rest)", [""] * 3)]
    return blocks.table(["zone", "time", "share", "calls"], listed)


def ranks_view(study: RankStudy, studies: Studies, most_rows: int) -> list[Block]:
    found = study.imbalance
    busy = axis("busy", [rank.busy_ns for rank in found.ranks], True)
    numbers = axis("rank", [rank.rank for rank in found.ranks], False)
    rows = (
        blocks.row(zone.name, ranks.cells(zone), study=studies.get((zone.name, False)))
        for zone in found.zones[:most_rows]
    )
    by_frame = chart(
        "lines",
        axis("frame", [frame.index for frame in study.frames], False),
        axis("mean rank", [round(frame.mean_busy_ns) for frame in study.frames], True),
        axis("busiest rank", [frame.max_busy_ns for frame in study.frames], True),
    )
    return present(
        warnings(found.warnings),
        card(
            "Who holds up the others",
            words("lead", ranks.verdict(found)),
            blocks.table(["zone", *ranks.HEADINGS], rows),
            words("note", *ranks.absences(found.zones), *found.notes),
        ),
        card(
            "Time in zones, less waiting",
            chart("bars", numbers, busy, marked=found.straggler and found.straggler.rank),
            half=True,
        ),
        card(
            "In each frame",
            by_frame if study.frames else None,
            words("note", *_thinned(len(study.frames), len(found.frames))),
            half=True,
        ),
    )
