"""The one resolver of the zone names that users write.

A name is tried in these ways, and the first that fits any zone decides:

1. In full, as it was recorded or as it is printed. If several zones have it, the user's CPU zone
   comes first, then the GPU's, and then the garbage collector's.
2. With `gpu:` or `automatic:` before it, which reaches the other two.
3. As a short name, which is what follows a colon: `step` for `train:step`.
4. As any part of a name, in either case. Only the commands that show which zone they took allow
   this, since a rule of `check` must fail when its zone has been renamed.

--only and --roi choose zones while the program runs, before all of them are known, and so take
every zone that fits in any of these ways. The recorder does that in native/record/base/patterns.c,
and `describe_misfits` says afterwards what came of it.
"""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from perfzone._base.text import list_some, printable
from perfzone.analysis.near_matches import similar_names, suggest_names
from perfzone.recording.names import Named, ZoneKey, as_recorded, as_typed, key_of, label_zones

_Zone = TypeVar("_Zone", bound=Named)


class UnknownZoneError(ValueError):
    """No zone has the name. A name that fits several gives a plain ValueError."""


def find_zone(text: str, among: Iterable[_Zone], *, in_part: bool = False) -> _Zone:
    """The zone that a user named. Raises ValueError unless there is exactly one."""
    zones = {key_of(zone): zone for zone in among}
    key = _find_key(text, list(zones))
    if key is None and in_part:
        key = _find_key_by_part(text, list(zones))
    if key is None:
        raise UnknownZoneError(f"no zone {text!r} was recorded; {_suggest(text, list(zones))}")
    return zones[key]


def find_zones(option: str, patterns: Iterable[str], among: Iterable[_Zone]) -> list[_Zone]:
    """The zones that an option's names or wildcards choose. Raises ValueError if one fits none."""
    zones = {key_of(zone): zone for zone in among}
    keys = list(zones)
    chosen: set[ZoneKey] = set()
    for pattern in patterns:
        named = _find_key(pattern, keys)
        found = [named] if named else _match_wildcards(as_typed(pattern), keys)
        if not found:
            raise UnknownZoneError(
                f"no zone {pattern!r} was recorded for {option}; {_suggest(pattern, keys)}"
            )
        chosen.update(found)
    return [zone for key, zone in zones.items() if key in chosen]


def spelling(zone: Named, among: Iterable[Named]) -> str:
    """The name by which `find_zone` finds that zone: with a prefix only where that is needed."""
    key = key_of(zone)
    keys = list(dict.fromkeys([key, *map(key_of, among)]))
    return key.name if _by_full_name(keys)[key.name] == key else label_zones(keys)[key]


def _by_full_name(keys: Sequence[ZoneKey]) -> dict[str, ZoneKey]:
    by_name = {key.prefix + key.name: key for key in keys}
    by_name |= {label: key for key, label in label_zones(keys).items()}
    # The last to be entered wins a name that several have.
    for key in sorted(keys, key=lambda key: (key.automatic, key.gpu), reverse=True):
        by_name[key.name] = key
    return by_name


def _find_key(text: str, keys: Sequence[ZoneKey]) -> ZoneKey | None:
    by_name = _by_full_name(keys)
    by_name = {printable(name): key for name, key in by_name.items()} | by_name
    readings = (as_recorded(text), as_typed(text))
    for name in readings:
        if name in by_name:
            return by_name[name]

    endings = tuple(f":{name}" for name in readings)
    full_names = sorted(
        {
            key.name
            for key in keys
            if key.name.endswith(endings) or printable(key.name).endswith(endings)
        }
    )
    return by_name[_only_one(text, full_names)] if full_names else None


def _find_key_by_part(text: str, keys: Sequence[ZoneKey]) -> ZoneKey | None:
    part = as_typed(text).casefold()
    full_names = sorted({key.name for key in keys if part and part in key.name.casefold()})
    return _by_full_name(keys)[_only_one(text, full_names)] if full_names else None


def _only_one(text: str, full_names: Sequence[str]) -> str:
    if len(full_names) > 1:
        raise ValueError(f"{text!r} fits several zones; choose from {_listed(full_names)}")
    return full_names[0]


def _match_wildcards(pattern: str, keys: Sequence[ZoneKey]) -> list[ZoneKey]:
    in_full = [key for key in keys if _fits_in_full(key, pattern)]
    return in_full or [key for key in keys if _fits_short_name(key, pattern)]


def _fits(name: str, pattern: str) -> bool:
    # The C library takes [^a] as well as [!a].
    return name == pattern or fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))


def _fits_in_full(key: ZoneKey, pattern: str) -> bool:
    """The prefix has to be written out, or `g*` would fit every GPU zone."""
    return _fits(key.name, pattern) or _fits(key.name, pattern.removeprefix(key.prefix))


def _short_names(name: str) -> Iterator[str]:
    while ":" in name:
        _, _, name = name.partition(":")
        yield name


def _fits_short_name(key: ZoneKey, pattern: str) -> bool:
    return any(_fits(name, pattern) for name in _short_names(key.name))


def _fits_while_recording(key: ZoneKey, pattern: str) -> bool:
    return _fits_in_full(key, pattern) or _fits_short_name(key, pattern)


def describe_misfits(option: str, patterns: str, among: Iterable[Named]) -> Iterator[str]:
    """Warn of each pattern of --only or --roi that fitted no zone, and each name that fitted many.

    `patterns` has commas between them.
    """
    keys = list(dict.fromkeys(map(key_of, among)))
    labels = label_zones(keys)
    for pattern in _split_patterns(as_typed(patterns), keys):
        fitting = [key for key in keys if _fits_while_recording(key, pattern)]
        has_wildcard = any(wildcard in pattern for wildcard in "*?[")
        if not fitting:
            warning = f"{option} '{pattern}' matched no zone"
            if similar := _similar(pattern, keys):
                warning += f"; near it: {', '.join(similar)}"
            yield warning
        elif not has_wildcard and len({(key.name, key.automatic) for key in fitting}) > 1:
            taken = _listed(sorted(labels[key] for key in fitting))
            yield f"{option} '{pattern}' fits several zones, and took them all: {taken}"


def _split_patterns(patterns: str, keys: Sequence[ZoneKey]) -> list[str]:
    """Split at the commas, but leave out any name that has commas of its own: it has matched."""
    rest = f",{patterns},"
    for key in keys:
        if "," in key.name:
            rest = rest.replace(f",{key.name},", ",")
    return list(dict.fromkeys(filter(None, rest.split(","))))


def _listed(names: Sequence[str]) -> str:
    return list_some([repr(name) for name in names])


def _similar(text: str, keys: Sequence[ZoneKey]) -> list[str]:
    """A name may be a slip for a full name, for a short one, or for a method without its class."""
    meanings: dict[str, list[str]] = {}
    for key in keys:
        short_name = key.name.rpartition(":")[2]
        for written in (key.name, short_name, short_name.rpartition(".")[2]):
            meanings.setdefault(written, []).append(key.name)
    return similar_names(as_typed(text), meanings)


def _suggest(text: str, keys: Sequence[ZoneKey]) -> str:
    return suggest_names(text, dict.fromkeys(key.name for key in keys), _similar(text, keys))
