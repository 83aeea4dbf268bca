"""Lists the events that libpfm4 has for this machine's CPU. native/events resolves them."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64

_CORE_PMU, _UNIT_MASK, _NO_SYSTEM, _MOST_PMUS = 1, 1, 0, 4096


# Each structure carries its own size, which fixes its layout for every version of the library.
class _Pmu(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "description")),
        ("size", c_size_t),
        *((name, c_int) for name in ("pmu", "type", "events", "first_event")),
        *((name, c_int) for name in ("most_codes", "counters", "fixed_counters", "flags")),
    )


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "description", "same_as")),
        ("size", c_size_t),
        ("code", c_uint64),
        *((name, c_int) for name in ("pmu", "unit", "index", "attributes", "reserved", "flags")),
    )


class _Attribute(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "description", "same_as")),
        ("size", c_size_t),
        ("code", c_uint64),
        *((name, c_int) for name in ("type", "index", "control", "flags")),
        ("default", c_uint64),
    )


def load() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libpfm.so.4")
    except OSError:
        return None
    return None if library.pfm_initialize() else library


def events() -> Iterator[tuple[str, str]]:
    """Each name, with its unit mask if it takes one, and its description."""
    library = load()
    for number in range(_MOST_PMUS):
        pmu = _Pmu(size=ctypes.sizeof(_Pmu))
        if not library or library.pfm_get_pmu_info(number, byref(pmu)):
            continue
        index = pmu.first_event if pmu.flags & 1 and pmu.type == _CORE_PMU else -1
        while index != -1:
            yield from _forms(library, index)
            index = library.pfm_get_event_next(index)


def _forms(library: ctypes.CDLL, index: int) -> list[tuple[str, str]]:
    event = _Event(size=ctypes.sizeof(_Event))
    if library.pfm_get_event_info(index, _NO_SYSTEM, byref(event)):
        return []
    name, description, masked = event.name.decode(), _text(event.description), []
    for number in range(event.attributes):
        mask = _Attribute(size=ctypes.sizeof(_Attribute))
        failed = library.pfm_get_event_attr_info(index, number, _NO_SYSTEM, byref(mask))
        if not failed and mask.type == _UNIT_MASK:
            masked.append((f"{name}:{mask.name.decode()}", _text(mask.description)))
    return masked or [(name, description)]


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
