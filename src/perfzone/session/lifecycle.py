"""The Python side of a recording: what is set up as it starts, and undone as it stops."""

import atexit
import gc
import os
import sys

from perfzone import _marks
from perfzone._base import import_hook
from perfzone._base.thread_pools import THREAD_POOLS
from perfzone.session.option_kinds import is_on
from perfzone.session.options import DECLARED, Options

# The libraries that have tasks, and the module of perfzone.integrations that follows each one's.
_TASK_LIBRARIES = {
    "asyncio": "tasks",
    "uvloop": "tasks",
    "greenlet": "greenlets",
    "gevent": "greenlets",
    **dict.fromkeys(THREAD_POOLS, "pools"),
}

# Each of these has an `uninstall`, which is called at the end if the module has been loaded.
INSTALLED_WHILE_RECORDING = (
    "perfzone.integrations.tasks",
    "perfzone.integrations.greenlets",
    "perfzone.instrument.functions",
    "perfzone.integrations.gpu.collector",
    "perfzone.integrations.web.serving",
    "perfzone.integrations.otel",
    "perfzone.integrations.pytorch",
    "perfzone.integrations.patches",
    "perfzone.integrations.capture",
    "perfzone.session.injection",
)

# This variable names a recording that a running program began, and may end before its children do.
_OWNED = "_PERFZONE_OWNED"

# This variable names the package that the user started with `python -m`, or is "-" if none was.
_STARTED = "_PERFZONE_STARTED"

# This variable is set by the commands that start a program.
_REPORTED = "_PERFZONE_REPORTED"

_IREE_HOOK = "libperfzone_iree.so"

# The variables that the recording has changed, with their earlier values or None.
_environment_before: dict[str, str | None] = {}


def join_inherited() -> None:
    """Take part in the recording that PERFZONE_OUTPUT asks for, which the library has begun."""
    if _is_command_line():
        _marks.stop()
        return
    _warn_of_variables_that_need_the_command()
    if _inherited("events_file"):
        _restart_with_events_file()
    elif running := _marks.running():
        try:
            options = Options.choose()
        except ValueError as error:
            print(f"perfzone: {error}", file=sys.stderr)
            options = Options.choose(zones="", capture="")
        options = joining(running, options)
        _set_up(options, is_owner=False)
        _start_sampler_if_asked(options)


def _start_sampler_if_asked(options: Options) -> None:
    """The first Python to import perfzone starts one, if nothing on its host has done so."""
    if options.sampler:
        is_needed = _is_out_of_reach(options.sampler)
    else:
        is_needed = options.stacks.is_asked_for and _REPORTED not in os.environ
    if not is_needed:
        return
    from perfzone.session import sampler

    try:
        # The recorder would not make the directory until the first zone.
        _marks.claim(*options.for_recorder())
        started = sampler.try_to_start(options, is_child=False)
    except (OSError, ValueError) as error:
        print(f"perfzone: stacks are not sampled: {error}", file=sys.stderr)
        return
    if started:
        use_sampler(started.name)
        atexit.register(started.flush)


def _is_out_of_reach(sampler: str) -> bool:
    """Whether that sampler is on another host, as it is for most ranks of a job."""
    if sampler.partition("@")[2] == os.uname().nodename:
        return False
    # A container may have a name of its own, and still share the host's sockets.
    extension = sys.modules.get("_perfzone_stacks")
    return extension is not None and extension.ask(sampler, extension.CHECK, 1000) is None


def use_sampler(name: str) -> None:
    """Enrol this process, and those that it starts, with that sampler. "" names none."""
    _export({DECLARED["sampler"].variable: name})
    if name:
        try:
            import _perfzone_stacks
        except ImportError:
            return  # This Python has the package alone, and its zones must go on.
        _perfzone_stacks.enrol()
    _marks.refresh_sampler()


def _warn_of_variables_that_need_the_command() -> None:
    """These options decide how the program is started, and it has already started."""
    if _REPORTED in os.environ:
        return
    if is_on(_inherited("passes")):
        print(
            "perfzone: PERFZONE_PASSES needs `perfzone run`; in this one run, events that do not "
            "fit the PMU together are estimated",
            file=sys.stderr,
        )
    for option in ("max_total", "keep", "history_by"):
        if _inherited(option):
            print(
                f"perfzone: {DECLARED[option].variable} needs `perfzone run`; without that, only "
                "PERFZONE_MAX_SIZE bounds the recording, and for each process",
                file=sys.stderr,
            )
    if is_on(_inherited("append")) and not _inherited("run_id"):
        print(
            "perfzone: PERFZONE_APPEND needs `perfzone run`; without that, give every start the "
            "same PERFZONE_RUN_ID",
            file=sys.stderr,
        )
    is_preloaded = _IREE_HOOK in os.environ.get("LD_PRELOAD", "")
    if is_on(os.environ.get("PERFZONE_IREE", "")) and not is_preloaded:
        hook = os.path.join(os.path.dirname(_marks.__file__), "lib", _IREE_HOOK)
        print(
            f"perfzone: PERFZONE_IREE needs `perfzone run`; without that, set LD_PRELOAD={hook}",
            file=sys.stderr,
        )


def _inherited(option: str) -> str:
    return os.environ.get(DECLARED[option].variable, "")


def _restart_with_events_file() -> None:
    """The library cannot read an events file. It has written nothing yet, so it can start again."""
    _marks.stop()
    try:
        options = Options.choose(
            output=_inherited("output"),
            run_id=_inherited("run_id"),
            paused=is_on(_inherited("paused")),
        )
        _start_sampler_if_asked(start(options))
    except (OSError, ValueError) as error:
        print(f"perfzone: not recording: {error}", file=sys.stderr)


def start(options: Options, variables: dict[str, str] | None = None) -> Options:
    """Start recording, and return the options with which another process can join.

    The variables are set while it lasts. They bring the ticket, if another process has claimed it.
    """
    _export(variables or {})
    try:
        _marks.start(*options.for_recorder())
    except BaseException:
        _restore(variables or {})
        raise
    options = joining(_marks.running() or (b"", b""), options)
    try:
        _set_up(options, is_owner=True)
    except BaseException:
        stop()
        raise
    return options


def stop() -> None:
    _unwatch_memory()
    for library in _TASK_LIBRARIES:
        import_hook.stop_waiting(library)
    try:
        for name in INSTALLED_WHILE_RECORDING:
            if integration := sys.modules.get(name):
                integration.uninstall()
    finally:
        _marks.stop()
    _restore(_environment_before)
    _marks.refresh_sampler()


def joining(running: tuple[bytes, bytes], options: Options) -> Options:
    """The options, with the absolute path and the run id that the running recorder has."""
    directory, run_id = running
    return options.replace(output=os.fsdecode(directory), run_id=os.fsdecode(run_id))


def _set_up(options: Options, *, is_owner: bool) -> None:
    # A program that an attached one starts could not be made to stop recording.
    if options.output != _marks.IN_MEMORY and not options.attached:
        _export(options.for_children() | _marks.ticket())
        _export(_marks.task_variables())
        if is_owner:
            _export({_OWNED: options.output})
    use_sampler(options.sampler)
    if _marks.has_counted_allocations():
        from perfzone.counting import numpy_arrays

        numpy_arrays.count_if_wanted()
    _marks.read_allocation_stacks(bool(options.sampler) or options.stacks.is_asked_for)
    _marks.calibrate(_make_empty_calls)
    for library, integration in _TASK_LIBRARIES.items():
        import_hook.integrate_when_loaded(library, f"perfzone.integrations.{integration}")
    if options.capture:
        from perfzone.integrations import capture

        capture.install(options.capture)
    if options.requests:
        from perfzone.integrations.web import serving

        serving.install()
    if options.otel:
        from perfzone.integrations import otel

        otel.install()
    if options.annotations:
        from perfzone.session import injection

        _export(injection.receiving_variables())  # A recording in memory has exported nothing.
        injection.install()
    if options.torch:
        from perfzone.integrations import pytorch
        from perfzone.session import injection

        injection.receive_ranges()
        pytorch.install()
    if options.marks_functions:
        from perfzone.instrument import functions

        started = _package_of_main() if options.attached else _started_package()
        functions.install(options.zone_patterns, options.auto, started)
    if options.gc:
        gc.callbacks.append(_marks.on_collection)


def _export(variables: dict[str, str]) -> None:
    for variable, value in variables.items():
        if os.environ.get(variable, "") != value:
            _environment_before.setdefault(variable, os.environ.get(variable))
            os.environ[variable] = value


def _restore(variables: "dict[str, str] | dict[str, str | None]") -> None:
    for variable in variables.keys() & _environment_before.keys():
        value = _environment_before.pop(variable)
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def _make_empty_calls(calls: int) -> None:
    for _ in range(calls):
        # Every recording has this name already, so calibrating adds no zone to it.
        with _marks.zone("(other zones)"):
            pass


@atexit.register
def _unwatch_memory() -> None:
    """This also runs at exit, as the work that tears Python down is not the program's."""
    _marks.read_allocation_stacks(False)
    if _marks.on_collection in gc.callbacks:
        gc.callbacks.remove(_marks.on_collection)


def _module_being_run() -> str | None:
    """The name that follows `python -m`. It is None once Python has found that module."""
    if sys.argv[:1] != ["-m"]:
        return None
    return sys.orig_argv[-len(sys.argv)].removeprefix("-m")


def _started_package() -> str:
    """The package that the user has started, or `__main__` for a script.

    Libraries start Pythons of their own, with `-m` too, so those go by what the first one found.
    """
    if inherited := os.environ.get(_STARTED):
        return inherited
    package = (_module_being_run() or "").partition(".")[0]
    _export({_STARTED: package or "-"})
    return package or "__main__"


def _package_of_main() -> str:
    """The same, for a program that has long been running."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return str(spec.name).partition(".")[0] if spec else "__main__"


def _is_command_line() -> bool:
    """Whether this process is the `perfzone` command, which is not itself recorded."""
    if module := _module_being_run():
        return module == "perfzone"
    if not sys.argv or os.path.basename(sys.argv[0]) != "perfzone":
        return False
    # A script of the user's may have the same name as the one that pip installs.
    try:
        with open(sys.argv[0], "rb") as script:
            return b"from perfzone.cli import main" in script.read()
    except OSError:
        return False
