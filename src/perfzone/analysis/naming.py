"""How a user names a zone. `gpu:NAME` tells a GPU zone from a CPU zone of the same name."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from perfzone._base.text import printable
from perfzone.analysis.near import hint
from perfzone.recording.names import as_recorded


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def gpu(self) -> bool: ...


_Zone = TypeVar("_Zone", bound=_Named)


def spelling(zone: _Named, among: Iterable[_Named]) -> str:
    shared = zone.gpu and any(other.name == zone.name and not other.gpu for other in among)
    return f"gpu:{zone.name}" if shared else zone.name


def find_zone(text: str, among: Sequence[_Zone]) -> _Zone:
    """By its name as given, as shown, or less its `module:`. Raises ValueError for no zone."""
    names = {f"gpu:{zone.name}": zone for zone in among if zone.gpu}
    names |= {zone.name: zone for zone in sorted(among, key=lambda zone: not zone.gpu)}
    text = as_recorded(text)
    found = names.get(text) or {printable(name): zone for name, zone in names.items()}.get(text)
    if not found and len(ending := [z for z in among if z.name.endswith(f":{text}")]) == 1:
        return ending[0]
    if not found:
        raise ValueError(
            f"no zone {text!r} was recorded; {hint(text, dict.fromkeys(z.name for z in among))}"
        )
    return found
