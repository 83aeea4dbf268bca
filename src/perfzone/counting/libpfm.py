"""Lists the events that libpfm4 has for this machine's CPU. native/events resolves them."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64

# The comments give libpfm4's own names.
_CORE_PMU = 1  # PFM_PMU_TYPE_CORE
_UNIT_MASK = 1  # PFM_ATTR_UMASK
_NO_SYSTEM = 0  # PFM_OS_NONE
_PMU_IS_PRESENT = 1  # is_present, among a PMU's flags
_MAX_PMUS = 4096  # above any version's PFM_PMU_MAX
_NO_MORE_EVENTS = -1


# Each structure carries its own size, which fixes its layout for every version of the library.
class _Pmu(ctypes.Structure):
    """pfm_pmu_info_t"""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("size", c_size_t),
        ("pmu", c_int),
        ("type", c_int),
        ("events", c_int),
        ("first_event", c_int),
        ("max_encodings", c_int),
        ("counters", c_int),
        ("fixed_counters", c_int),
        ("flags", c_int),
    )


class _Event(ctypes.Structure):
    """pfm_event_info_t"""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("same_as", c_char_p),
        ("size", c_size_t),
        ("code", c_uint64),
        ("pmu", c_int),
        ("unit", c_int),
        ("index", c_int),
        ("attributes", c_int),
        ("reserved", c_int),
        ("flags", c_int),
    )


class _Attribute(ctypes.Structure):
    """pfm_event_attr_info_t"""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("same_as", c_char_p),
        ("size", c_size_t),
        ("code", c_uint64),
        ("type", c_int),
        ("index", c_int),
        ("control", c_int),
        ("flags", c_int),
        ("default", c_uint64),
    )


def load() -> ctypes.CDLL | None:
    """The library, initialised, or None if this machine cannot use it."""
    try:
        library = ctypes.CDLL("libpfm.so.4")
    except OSError:
        return None
    failed = library.pfm_initialize()
    return None if failed else library


def events(pmu_name: str | None = None) -> Iterator[tuple[str, str]]:
    """Each name, with its unit mask if it takes one, and its description.

    They are those of this CPU's cores, or of the PMU that libpfm4 calls `pmu_name`.
    """
    library = load()
    if not library:
        return
    for number in range(_MAX_PMUS):
        pmu = _Pmu(size=ctypes.sizeof(_Pmu))
        failed = library.pfm_get_pmu_info(number, byref(pmu))
        if failed:
            continue
        is_own_core = pmu.flags & _PMU_IS_PRESENT and pmu.type == _CORE_PMU
        if not (_text(pmu.name) == pmu_name if pmu_name else is_own_core):
            continue
        index = pmu.first_event
        while index != _NO_MORE_EVENTS:
            yield from _variants(library, index)
            index = library.pfm_get_event_next(index)


def _variants(library: ctypes.CDLL, index: int) -> list[tuple[str, str]]:
    """A name and description for each of an event's unit masks, or for itself if it has none."""
    event = _Event(size=ctypes.sizeof(_Event))
    failed = library.pfm_get_event_info(index, _NO_SYSTEM, byref(event))
    if failed:
        return []
    name = event.name.decode()
    with_masks = []
    for number in range(event.attributes):
        attribute = _Attribute(size=ctypes.sizeof(_Attribute))
        failed = library.pfm_get_event_attr_info(index, number, _NO_SYSTEM, byref(attribute))
        if not failed and attribute.type == _UNIT_MASK:
            with_masks.append((f"{name}:{attribute.name.decode()}", _text(attribute.description)))
    return with_masks or [(name, _text(event.description))]


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
