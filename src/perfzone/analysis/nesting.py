"""Finds which zones lie around a zone, since its calls inherit their tags."""

from collections.abc import Iterator, Sequence

from perfzone.analysis.model import Node, Profile


def zones_around(zone: str, profile: Profile) -> set[str]:
    """The names of the CPU's zones that are above that one anywhere in the tree."""
    return set(_above(zone, [node for node in profile.zones if not node.gpu], ()))


def _above(zone: str, nodes: Sequence[Node], path: tuple[str, ...]) -> Iterator[str]:
    for node in nodes:
        if node.name == zone:
            yield from path
        yield from _above(zone, node.children, (*path, node.name))
