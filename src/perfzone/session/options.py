"""A recording's options, in the form that every process gets them: environment variables."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from perfzone._meters import RawPlan
    from perfzone.counting.events import Events

Settings = dict[str, str]

OUTPUT, RUN_ID = "PERFZONE_OUTPUT", "PERFZONE_RUN_ID"
ZONE, AUTO, NO_GC = "PERFZONE_ZONE", "PERFZONE_AUTO", "PERFZONE_NO_GC"
EVENTS, EVENTS_FILE, STRICT = "PERFZONE_EVENTS", "PERFZONE_EVENTS_FILE", "PERFZONE_STRICT"
PASS, LOCAL_DIR = "_PERFZONE_PASS", "PERFZONE_LOCAL_DIR"
_MAX_SIZE, _ONLY, _SKIP_START = "PERFZONE_MAX_SIZE", "PERFZONE_ONLY", "PERFZONE_SKIP_START"
_SCOPE, _SAMPLE, _GROUP_SIZE = "PERFZONE_SCOPE", "PERFZONE_COUNTER_SAMPLE", "PERFZONE_GROUP_SIZE"

_STARTUP = os.path.join(os.path.dirname(os.path.dirname(__file__)), "instrument", "startup")


def choose(
    *,
    events: "Events | None" = None,
    events_file: str | os.PathLike[str] | None = None,
    scope: str | None = None,
    counter_sample: int | None = None,
    group_size: int | None = None,
    strict: bool | None = None,
    max_size: int | str | None = None,
    only: "str | Iterable[str] | None" = None,
    skip_start: float | str | None = None,
    zones: "str | Iterable[str] | None" = None,
    auto: bool | None = None,
    gc: bool | None = None,
) -> Settings:
    """An option that is None is taken from the environment. The recorder checks its own."""
    given = {
        EVENTS: _events(events),
        EVENTS_FILE: None if events_file is None else os.fspath(events_file),
        _SCOPE: None if scope is None else str(scope),
        _SAMPLE: _amount("counter_sample", counter_sample),
        _GROUP_SIZE: _amount("group_size", group_size),
        STRICT: None if strict is None else str(int(bool(strict))),
        PASS: None,
        LOCAL_DIR: None,
        _MAX_SIZE: _amount("max_size", max_size),
        _ONLY: _list("only", only),
        _SKIP_START: _amount("skip_start", skip_start),
        ZONE: _list("zones", zones),
        AUTO: None if auto is None else str(int(bool(auto))),
        NO_GC: None if gc is None else str(int(not gc)),
    }
    settings = {
        key: os.environ.get(key, "") if text is None else text for key, text in given.items()
    }
    if file := settings[EVENTS_FILE]:
        from perfzone.counting.events_file import read_events_file

        settings[EVENTS] = ",".join(filter(None, [settings[EVENTS], read_events_file(file)]))
        settings[EVENTS_FILE] = ""
    for pattern in patterns(settings):
        module, _, function = pattern.partition(":")
        if not module or not function or ":" in function or len(pattern.split()) > 1:
            raise ValueError(
                f"{pattern!r} does not name functions; write MODULE:FUNCTION, as in "
                "'json.decoder:JSONDecoder.decode' or 'mypackage.*:load_*'"
            )
    return settings


def _events(events: "Events | None") -> str | None:
    if events is None or isinstance(events, str):
        return events
    from perfzone.counting.events import as_text

    return as_text(events)


def named_events(settings: Settings) -> str:
    return "" if settings[EVENTS].lower() == "none" else settings[EVENTS]


def plan_events(settings: Settings) -> "RawPlan":
    """What a process will find that it can count. Raises ValueError for an unknown event."""
    from perfzone import _meters
    from perfzone.counting.events import suggesting

    size = settings[_GROUP_SIZE]
    with suggesting():
        return _meters.plan_recording(
            os.fsencode(named_events(settings)),
            settings[_SCOPE] == "process",
            int(size) if size.isdecimal() else 0,
        )


def _list(option: str, items: "str | Iterable[str] | None") -> str | None:
    if items is None or isinstance(items, str):
        return items
    try:
        return ",".join(items)
    except TypeError:
        raise TypeError(f"{option} takes a string or a list of strings, not {items!r}") from None


def _amount(option: str, amount: float | str | None) -> str | None:
    if amount is None or isinstance(amount, str):
        return amount
    if not isinstance(amount, int | float):
        raise TypeError(f"{option} takes a number, or a string with a unit, not {amount!r}")
    return f"{amount:.6f}".rstrip("0").rstrip(".")


def patterns(settings: Settings) -> list[str]:
    return [pattern.strip() for pattern in settings[ZONE].split(",") if pattern.strip()]


def is_on(settings: Settings, switch: str) -> bool:
    return settings[switch].lower() not in ("", "0", "false", "no", "off")


def for_recorder(settings: Settings) -> list[tuple[bytes, bytes]]:
    return [(variable.encode(), os.fsencode(text)) for variable, text in settings.items()]


def for_children(settings: Settings) -> Settings:
    """To mark functions, each Python must load perfzone as it starts."""
    path = os.environ.get("PYTHONPATH", "")
    if (patterns(settings) or is_on(settings, AUTO)) and _STARTUP not in path.split(os.pathsep):
        return {**settings, "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, path]))}
    return settings
