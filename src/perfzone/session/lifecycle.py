"""The Python side of a recording: what is set up as it starts, and undone as it stops."""

import atexit
import gc
import os
import sys

from perfzone import _marks
from perfzone._base import import_hook
from perfzone.session.options import (
    AUTO,
    EVENTS_FILE,
    NO_GC,
    OUTPUT,
    RUN_ID,
    Settings,
    choose,
    for_children,
    for_recorder,
    is_on,
    patterns,
)

# Each of these has an `uninstall`, which is called at the end if the module has been loaded.
_INSTALLED_WHILE_RECORDING = (
    "perfzone.integrations.tasks",
    "perfzone.instrument.functions",
    "perfzone.integrations.gpu.collector",
)

_environment_before: dict[str, str | None] = {}


def join_inherited() -> None:
    """Take part in the recording that PERFZONE_OUTPUT asks for, which the library has begun."""
    if _is_command_line():
        _marks.stop()
    elif os.environ.get(EVENTS_FILE):
        _restart_with_events_file()
    elif running := _marks.running():
        try:
            settings = choose()
        except ValueError as error:
            print(f"perfzone: {error}", file=sys.stderr)
            settings = choose(zones="")
        _set_up({**settings, **_identity(running)})


def _restart_with_events_file() -> None:
    """The library, which reads no such file, has not yet opened one of its own."""
    _marks.stop()
    try:
        start({**choose(), **{key: os.environ.get(key, "") for key in (OUTPUT, RUN_ID)}})
    except (OSError, ValueError) as error:
        print(f"perfzone: not recording: {error}", file=sys.stderr)


def start(settings: Settings) -> Settings:
    """Returns the settings with which another process can join."""
    _marks.start(*for_recorder(settings))
    settings = {**settings, **_identity(_marks.running() or (b"", b""))}
    settings["_PERFZONE_OWNED"] = settings[OUTPUT]
    try:
        _set_up(settings)
    except BaseException:
        stop()
        raise
    return settings


def stop() -> None:
    _unwatch_collections()
    import_hook.stop_waiting("asyncio")
    try:
        for name in _INSTALLED_WHILE_RECORDING:
            if integration := sys.modules.get(name):
                integration.uninstall()
    finally:
        _marks.stop()
    while _environment_before:
        variable, value = _environment_before.popitem()
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def _identity(running: tuple[bytes, bytes]) -> Settings:
    """The library has made the path absolute, and may have chosen the run id."""
    return {OUTPUT: os.fsdecode(running[0]), RUN_ID: os.fsdecode(running[1])}


def _set_up(settings: Settings) -> None:
    inherited = {} if settings[OUTPUT] == _marks.IN_MEMORY else for_children(settings)
    for variable, value in inherited.items():
        if os.environ.get(variable, "") != value:
            _environment_before.setdefault(variable, os.environ.get(variable))
            os.environ[variable] = value
    _marks.calibrate(_make_empty_calls)
    import_hook.integrate_when_loaded("asyncio", "perfzone.integrations.tasks")
    if patterns(settings) or is_on(settings, AUTO):
        from perfzone.instrument import functions

        functions.install(patterns(settings), is_on(settings, AUTO), _module_being_run())
    if not is_on(settings, NO_GC):
        gc.callbacks.append(_marks.on_collection)


def _make_empty_calls(calls: int) -> None:
    for _ in range(calls):
        with _marks.zone("(other zones)"):  # a name that every recording has already
            pass


@atexit.register  # the collections that tear the interpreter down are not the program's
def _unwatch_collections() -> None:
    if _marks.on_collection in gc.callbacks:
        gc.callbacks.remove(_marks.on_collection)


def _module_being_run() -> str | None:
    """What follows `python -m`, until that module has been found."""
    if sys.argv[:1] != ["-m"]:
        return None
    return sys.orig_argv[-len(sys.argv)].removeprefix("-m")


def _is_command_line() -> bool:
    return (_module_being_run() or os.path.basename("".join(sys.argv[:1]))) == "perfzone"
