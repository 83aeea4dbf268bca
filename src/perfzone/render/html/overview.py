"""The page's Overview and GPU tabs."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, duration, percent, shorten
from perfzone.analysis.explain.model import NAME_WIDTH
from perfzone.analysis.explain.repeats import Told
from perfzone.analysis.frames.findings import SlowFrame
from perfzone.analysis.model import Profile
from perfzone.analysis.page.model import Overview
from perfzone.analysis.routes import RouteTable
from perfzone.render import outline
from perfzone.render.frames import format_ms, times_in_words, where_it_grew
from perfzone.render.html.blocks import Block, card, label, links, present, words
from perfzone.render.html.lines import profile_cards
from perfzone.render.html.links import Studies
from perfzone.render.html.machine import with_lanes
from perfzone.render.html.ranks import straggler_words
from perfzone.render.html.timelines import timeline_card
from perfzone.render.html.trees import Tree
from perfzone.render.html.verdicts import findings_card
from perfzone.render.html.views import notes, route_table, warnings

_MAX_SECTIONS = 40


def overview_view(
    overview: Overview, findings: Sequence[Told], studies: Studies, max_rows: int, flat: bool
) -> list[Block]:
    """The answers come first, and then the figures behind them."""
    profile = overview.profile
    return present(
        findings_card(findings, studies),
        card("The whole run", *_summary(overview, studies)),
        warnings(profile.warnings, studies),
        *(profile_cards(overview.lines) if overview.lines else ()),
        timeline_card(profile, studies),
        *(_routes_card(table, overview) for table in profile.route_tables),
        *_tree_cards(profile, studies, max_rows, gpu=False, flat=flat),
        card("Notes" if profile.has_own_zones else "No zones", notes(profile, studies)),
        # A zone's view has the lanes under its calls.
        None if overview.studies else card("The machine", *with_lanes(overview.machine, None)),
    )


def gpu_view(profile: Profile, studies: Studies, max_rows: int, flat: bool) -> list[Block]:
    return present(*_tree_cards(profile, studies, max_rows, gpu=True, flat=flat))


def _summary(overview: Overview, studies: Studies) -> Iterator[Block | None]:
    """Where most time went, and the main findings of the other tabs, with links to them."""
    yield _most_time(overview.profile, studies)
    if overview.ranks:
        yield from _about_ranks(overview, studies)
        yield links(("Compare the ranks", {"tab": "Ranks"}))
    if overview.frames:
        yield words("plain", " ".join(times_in_words(overview.frames.findings)))
        yield _slowest_frame(overview.frames.findings.slowest, studies)
        yield links(
            ("See the frames", {"tab": "Frames"}),
            ("Open the slowest frame", {"frame": str(overview.frames.listed.indices[0])}),
        )


def _most_time(profile: Profile, studies: Studies) -> Block | None:
    nodes = [node for node in profile.flat if not node.gpu and node.self_ns]
    if len(nodes) < 2 or not profile.has_own_zones:
        return None
    node = max(nodes, key=lambda node: node.self_ns or 0)
    amount = duration(node.self_ns)
    if node.share and node.self_ns and node.total_ns:
        amount += f", or {percent(node.share * node.self_ns / node.total_ns)} of the time in zones"
    sentence = f"The most time went to {shorten(node.name, NAME_WIDTH)}: {amount}"
    if node.self_ns != node.total_ns:
        sentence += ", not counting the zones inside it"
    return studies.linked("plain", f"{sentence}.", names=[node.name])


def _about_ranks(overview: Overview, studies: Studies) -> Iterator[Block | None]:
    """The straggler and the cause of the longest waits, or only one if they are the same rank."""
    assert overview.ranks
    straggler, waits = overview.ranks.imbalance.straggler, overview.profile.waiting_tail
    if straggler or not waits:
        yield straggler_words("plain", overview.ranks.imbalance, studies)
    if waits and not (straggler and straggler.rank == waits.late_rank):
        names = [name for name in (waits.zone, waits.slow_zone) if name]
        yield studies.linked("plain", outline.describe_waiting_tail(waits), names=names)


def _slowest_frame(slowest: Sequence[SlowFrame], studies: Studies) -> Block | None:
    if not slowest or not slowest[0].grew:
        return None
    frame, growth = slowest[0], slowest[0].grew[0]
    sentence = (
        f"The slowest is frame {frame.index}. Its time grew most, by "
        f"{format_ms(growth.extra_ms)}, {'in ' if growth.path else ''}{where_it_grew(growth)}."
    )
    return studies.linked("plain", sentence, names=growth.path, gpu=growth.gpu)


def _routes_card(table: RouteTable, overview: Overview) -> Block | None:
    """A route or a task's name is a link to its slowest call, if that call is drawn."""
    numbers = {
        (head.call.detail, head.call.duration_ns): study.points.first_call + at
        for study in overview.studies
        if study.node.name == table.zone
        for at, head in enumerate(study.points.heads)
    }
    block, hint = route_table(table), None
    for row, route in zip(block["rows"] if block else (), table.routes, strict=False):
        number = numbers.get((route.label, route.durations.max_ns))
        # The last row may stand for all the remaining routes.
        if number is not None and row["name"] == label(route.label):
            row["call"] = number
            hint = words("note", f"A name that is a link opens its slowest {table.zone}.")
    return card(f"{table.zone.title()}s", block, hint)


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
    for number, (title, roots) in enumerate(shown, start=1):
        rows_each = max_rows // len(shown)
        tree = Tree(roots, profile, studies, rows_each)
        flat_list = Tree(flat_nodes[title], profile, studies, rows_each)
        tables = {"kind": "tree", "tree": tree.table(), "list": flat_list.table(), "flat": flat}
        blocks = [{**each, "suffix": _key_suffix(number, gpu)} for each in (tree.flame(), tables)]
        yield card(title or "Where the time went", *blocks, tree.note())
    if len(sections) > _MAX_SECTIONS:
        more = counted(len(sections) - _MAX_SECTIONS, "more such table")
        yield words("note", f"The JSON has {more}.")


def _key_suffix(number: int, gpu: bool) -> str:
    """What sets a card's keys in the address apart from those of the other cards."""
    if gpu:
        return f"-gpu{number}"
    return "" if number == 1 else f"-{number}"
