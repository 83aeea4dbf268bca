"""The notes, warnings and tables of routes that several of the page's views share."""

from collections.abc import Sequence

from perfzone._base.text import counted
from perfzone.analysis.model import Profile, walk
from perfzone.analysis.routes import RouteTable
from perfzone.render import outline
from perfzone.render.html.blocks import Block, plain_table, words
from perfzone.render.html.links import Studies
from perfzone.render.routes import word_routes

_MAX_WARNINGS = 20
_MAX_ROUTES = 50


def route_table(table: RouteTable) -> Block | None:
    labels, columns, meanings = word_routes(table, _MAX_ROUTES)
    return plain_table(list(zip(labels, *columns, strict=True)), meanings)


def warnings(texts: Sequence[str], studies: Studies) -> Block | None:
    lines = list(texts[:_MAX_WARNINGS])
    if len(texts) > _MAX_WARNINGS:
        lines.append(f"{len(texts) - _MAX_WARNINGS:,} more are in the JSON")
    return studies.notes(*lines, tone="warning")


def notes(profile: Profile, studies: Studies) -> Block | None:
    """The report's notes or, if the user has marked no zone, how to begin."""
    if not profile.has_own_zones:
        notes = profile.notes if profile.is_of_chosen_calls else ()
        return words("code", *outline.why_no_zones(profile).splitlines(), *notes)
    return studies.notes(*outline.notes(profile, [node for _, node in walk(profile.zones)]))


def downsampling_notes(drawn: int, frames: int) -> list[str]:
    """A sentence for a chart that has only some of the frames, or none if it has all."""
    if drawn >= frames:
        return []
    return [f"{drawn:,} of {counted(frames, 'frame')} are drawn: the slowest, and a sample."]
