"""How a user names a zone. `gpu:NAME` tells a GPU zone from a CPU zone of the same name."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from perfzone._base.text import printable
from perfzone.analysis.near_matches import suggest_names
from perfzone.recording.names import as_recorded


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def gpu(self) -> bool: ...


_Zone = TypeVar("_Zone", bound=_Named)


def spelling(zone: _Named, among: Iterable[_Named]) -> str:
    """The name by which `find_zone` finds that zone: with `gpu:` only where that is needed."""
    needs_prefix = zone.gpu and any(other.name == zone.name and not other.gpu for other in among)
    return f"gpu:{zone.name}" if needs_prefix else zone.name


def find_zone(text: str, among: Sequence[_Zone]) -> _Zone:
    """Find the zone that a user named, or raise ValueError.

    The name can be as it was recorded, as it is printed, or without its `module:` if only one zone
    fits that.
    """
    gpu_zones = [zone for zone in among if zone.gpu]
    cpu_zones = [zone for zone in among if not zone.gpu]
    by_name = {f"gpu:{zone.name}": zone for zone in gpu_zones}
    # The CPU's zones come last, so they win a name that both have.
    by_name |= {zone.name: zone for zone in gpu_zones + cpu_zones}

    text = as_recorded(text)
    if text in by_name:
        return by_name[text]
    by_printed_name = {printable(name): zone for name, zone in by_name.items()}
    if text in by_printed_name:
        return by_printed_name[text]
    in_some_module = [zone for zone in among if zone.name.endswith(f":{text}")]
    if len(in_some_module) == 1:
        return in_some_module[0]
    names = dict.fromkeys(zone.name for zone in among)
    raise ValueError(f"no zone {text!r} was recorded; {suggest_names(text, names)}")
