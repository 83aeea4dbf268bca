"""Finds which zones lie around a zone, since its calls inherit their tags."""

from collections.abc import Iterator, Sequence

from perfzone.analysis.model import Node, Profile


def zones_around(zone: str, profile: Profile, *, gpu: bool = False) -> set[str]:
    """The names of the zones of the CPU or the GPU that are above that one anywhere in the tree."""
    return set(_above(zone, [node for node in profile.zones if node.gpu == gpu], ()))


def places_of(zone: Node, profile: Profile) -> list[Node]:
    """The nodes that a zone has in the tree."""
    return list(_named(zone.name, [node for node in profile.zones if node.gpu == zone.gpu]))


def _named(zone: str, nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.name == zone:
            yield node
        yield from _named(zone, node.children)


def _above(zone: str, nodes: Sequence[Node], path: tuple[str, ...]) -> Iterator[str]:
    for node in nodes:
        if node.name == zone:
            yield from path
        yield from _above(zone, node.children, (*path, node.name))
