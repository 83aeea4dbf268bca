"""The page's Overview and GPU tabs, and the notes and warnings that other views share."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import counted
from perfzone.analysis.model import Profile, walk
from perfzone.analysis.page.model import Overview, Study
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.routes import RouteTable
from perfzone.render import outline
from perfzone.render.columns import legend
from perfzone.render.frames import times_in_words
from perfzone.render.html.blocks import Block, card, label, plain_table, present, words
from perfzone.render.html.lines import profile_cards
from perfzone.render.html.machine import with_lanes
from perfzone.render.html.timelines import timeline_card
from perfzone.render.html.trees import Studies, Tree
from perfzone.render.html.zones import verdict
from perfzone.render.ranks import verdict as ranks_verdict
from perfzone.render.routes import word_routes

_MAX_VERDICTS = 4
_MAX_WARNINGS = 20
_MAX_SECTIONS = 40
_MAX_ROUTES = 50


def overview_view(overview: Overview, studies: Studies, max_rows: int, flat: bool) -> list[Block]:
    profile = overview.profile
    return present(
        warnings(profile.warnings),
        timeline_card(profile),
        *(card(f"{table.zone.title()}s", *route_blocks(table)) for table in profile.route_tables),
        _summary_card(overview),
        *(profile_cards(overview.lines) if overview.lines else ()),
        _verdicts_card(overview.studies, profile),
        *_tree_cards(profile, studies, max_rows, gpu=False, flat=flat),
        # A zone's view has the lanes under its calls.
        None if overview.studies else card("The machine", *with_lanes(overview.machine, None)),
        card("Notes", notes(profile), _unstudied_note(overview)),
    )


def gpu_view(profile: Profile, studies: Studies, max_rows: int, flat: bool) -> list[Block]:
    return present(*_tree_cards(profile, studies, max_rows, gpu=True, flat=flat))


def route_blocks(table: RouteTable) -> list[Block]:
    labels, columns, meanings = word_routes(table, _MAX_ROUTES)
    definitions = legend((column[0] for column in columns), meanings)
    return present(
        plain_table(list(zip(labels, *columns, strict=True))), words("note", definitions)
    )


def warnings(texts: Sequence[str]) -> Block | None:
    lines = list(texts[:_MAX_WARNINGS])
    if len(texts) > _MAX_WARNINGS:
        lines.append(f"{len(texts) - _MAX_WARNINGS:,} more are in the JSON")
    return words("warning", *lines)


def notes(profile: Profile) -> Block | None:
    """The report's notes or, if the user has marked no zone, how to begin."""
    if not profile.has_own_zones:
        notes = profile.notes if profile.is_of_chosen_calls else ()
        return words("code", *outline.why_no_zones(profile).splitlines(), *notes)
    return words("note", *outline.notes(profile, [node for _, node in walk(profile.zones)]))


def downsampling_notes(drawn: int, frames: int) -> list[str]:
    """A sentence for a chart that has only some of the frames, or none if it has all."""
    if drawn >= frames:
        return []
    return [f"{drawn:,} of {counted(frames, 'frame')} are drawn: the slowest, and a sample."]


def _summary_card(overview: Overview) -> Block | None:
    """The main findings about the ranks and the frames, whose own tabs have the rest."""
    sentences = []
    if overview.ranks:
        sentences.append(ranks_verdict(overview.ranks.imbalance))
    if overview.profile.waiting_tail:
        sentences.append(outline.describe_waiting_tail(overview.profile.waiting_tail))
    if overview.frames:
        sentences.extend(times_in_words(overview.frames.findings))
    return card("In short", words("point", *sentences))


def _verdicts_card(studies: Sequence[Study], profile: Profile) -> Block | None:
    """Explains the zones whose slow calls cost most, with the user's own zones first.

    A zone whose slow calls only wait for other ranks is left out, and their cause leads.
    """
    costliest = costliest_node(profile)
    wait = profile.waiting_tail.zone if profile.waiting_tail else None

    def priority(index: int) -> tuple[bool, bool, int]:
        node = studies[index].node
        return node is not costliest, node.automatic, -(node.tail_ns or 0)

    with_tails = [
        index
        for index, study in enumerate(studies)
        if study.node.tail_ns and study.explained.tail and study.node.name != wait
    ]
    if not with_tails:
        return None
    items = []
    for index in sorted(with_tails, key=priority)[:_MAX_VERDICTS]:
        study = studies[index]
        items.append(
            {"name": label(study.node.name), "study": index, "blocks": verdict(study.explained)}
        )
    return card("Why the slow calls were slow", {"kind": "verdicts", "items": items})


def _tree_cards(
    profile: Profile, studies: Studies, max_rows: int, *, gpu: bool, flat: bool
) -> Iterator[Block | None]:
    """A card for each of the report's sections on the CPU, or on the GPU. They share `max_rows`.

    A card has a flame graph, and a table that the reader can switch between a tree and a list.
    """
    sections = [
        section
        for section in outline.sections(profile, flat=False)
        if section.roots and section.roots[0].gpu == gpu
    ]
    flat_nodes = dict(outline.sections(profile, flat=True))
    shown = sections[:_MAX_SECTIONS]
    for title, roots in shown:
        rows_each = max_rows // len(shown)
        tree = Tree(roots, profile, studies, rows_each)
        flat_list = Tree(flat_nodes[title], profile, studies, rows_each)
        tables = {"kind": "tree", "tree": tree.table(), "list": flat_list.table(), "flat": flat}
        yield card(title or "Where the time went", tree.flame(), tables, tree.note())
    if len(sections) > _MAX_SECTIONS:
        yield words("note", f"The JSON has {len(sections) - _MAX_SECTIONS:,} more such tables.")


def _unstudied_note(overview: Overview) -> Block | None:
    """Says how many zones have no view of their own."""
    unstudied = sum(node.calls > 0 for node in overview.profile.flat) - len(overview.studies)
    if unstudied <= 0:
        return None
    zones = counted(unstudied, "zone")
    return words("note", f"{zones} with less time have no view; `perfzone explain` has them.")
