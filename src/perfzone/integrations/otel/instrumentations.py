"""Switches on OpenTelemetry's installed instrumentations, each once the program loads its library.

Each is applied through an instance of our own, apart from the singleton that the program would use.
If the program applies one itself, ours is withdrawn first, so that its options take effect.
"""

import _thread
import os
import sys

from perfzone import _marks
from perfzone._base import import_hook
from perfzone.integrations import patches
from perfzone.integrations.otel import celery_tasks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_BASE = "opentelemetry.instrumentation.instrumentor"
_CELERY_TRACE = "celery.app.trace"

# The module that each instrumentation is for, where that is not the name of its entry point.
_LIBRARIES = {
    "aiohttp-client": "aiohttp",
    "celery": "celery.app.base",
    "grpc_aio_client": "grpc",
    "grpc_aio_server": "grpc",
    "grpc_client": "grpc",
    "grpc_server": "grpc",
    "mysql": "mysql.connector",
    "mysqlclient": "MySQLdb",
    "tortoiseorm": "tortoise",
    "urllib": "urllib.request",
}

# If one of these is missing and its library is loaded, the user is told.
_IN_THE_EXTRA = [
    "aiohttp-client",
    "asyncpg",
    "celery",
    "grpc_client",
    "httpx",
    "mysqlclient",
    "psycopg",
    "psycopg2",
    "pymongo",
    "pymysql",
    "redis",
    "requests",
]

# Web frameworks are for --requests. The rest change the program's logs, metrics or own traces.
_LEFT_TO_THE_PROGRAM = [
    "aiohttp-server",
    "django",
    "falcon",
    "fastapi",
    "flask",
    "pyramid",
    "starlette",
    "tornado",
    "asyncclick",
    "asyncio",
    "click",
    "exceptions",
    "logging",
    "loguru",
    "structlog",
    "system_metrics",
    "threading",
]

# These suppress the spans of urllib3, and so must give way if the program asks for those.
_OVER_URLLIB3 = ("requests", "botocore")

# These drivers do not load ssl, but their instrumentations do, and gevent must patch it first.
_WITHOUT_SSL = ("sqlite3", "psycopg2", "MySQLdb")

_lock = _thread.RLock()
_installed: dict[str, tuple[str, str]] = {}  # the module and the class, by the entry point's name
_applied: "dict[str, Any]" = {}  # our instances
_postponed: set[str] = set()  # until their modules have loaded
_taken: set[str] = set()  # by the program
_watched: set[str] = set()  # the modules that the import hook has been given


def install() -> None:
    _installed.clear()
    _look_for_instrumentations()
    disabled = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").replace(",", " ").split()
    _when_loaded(_BASE, _give_way_to_the_program)
    if "*" in disabled:
        return
    for module_name, _ in _installed.values():
        _when_loaded(module_name, _apply_postponed)
    for name in sorted({*_installed, *_IN_THE_EXTRA} - {*_LEFT_TO_THE_PROGRAM, *disabled}):
        _wait_for_library(name)


def uninstall() -> None:
    while _watched:
        import_hook.stop_waiting(_watched.pop())
    for name in list(_applied):
        _withdraw(name)
    _postponed.clear()
    _taken.clear()


def _look_for_instrumentations() -> None:
    """importlib.metadata would load much of the standard library before gevent could patch it."""
    for directory in reversed(sys.path):
        try:
            distributions = [each for each in os.listdir(directory) if each.endswith(".dist-info")]
        except (OSError, TypeError):
            continue
        for distribution in distributions:
            if "opentelemetry" in distribution or "instrument" in distribution:
                _installed.update(_instrumentors_in(os.path.join(directory, distribution)))
    if _installed:
        _marks.note("otel", "installed")


def _instrumentors_in(distribution: str) -> dict[str, tuple[str, str]]:
    try:
        with open(os.path.join(distribution, "entry_points.txt"), "rb") as file:
            text = file.read().decode(errors="replace")
    except OSError:
        return {}
    section = text.partition("[opentelemetry_instrumentor]")[2].partition("\n[")[0]
    found = {}
    for line in section.splitlines():
        name, _, target = line.partition("=")
        module, _, class_name = target.partition(":")
        if class_name:
            found[name.strip()] = module.strip(), class_name.split()[0]
    return found


def _when_loaded(module: str, action: "Callable[[], None]") -> None:
    _watched.add(module)
    import_hook.call_when_loaded(module, lambda _: action())


def _wait_for_library(name: str) -> None:
    library = _LIBRARIES.get(name, name.replace("-", "_"))
    _when_loaded(library, lambda: _on_library(name, library))


def _on_library(name: str, library: str) -> None:
    if name not in _installed:
        _look_for_instrumentations()  # The program may have added to sys.path.
    if name not in _installed:
        _warn(name, "its instrumentation is not installed; run pip install 'perfzone[otel]'")
        return
    module = sys.modules[library]
    if name == "celery":
        _wait_for_use_of_celery(module)
    elif library in _WITHOUT_SSL and "ssl" not in sys.modules:
        owners: list[object] = [module, module.dbapi2] if library == "sqlite3" else [module]
        patches.before_first_call(owners, "connect", lambda: _want(name))
    else:
        _want(name)


def _wait_for_use_of_celery(base: "Any") -> None:
    """The instrumentation imports the worker's modules, which keep the `select` that they find.

    gevent's patching itself loads Celery and makes an app, so this waits for a task instead.
    """

    def apply() -> None:
        celery_tasks.install()
        _want("celery")

    def wait_for_tracer() -> None:
        patches.before_first_call([sys.modules[_CELERY_TRACE]], "build_tracer", apply)

    if hasattr(sys.modules.get("celery.worker.request"), "Request"):  # A worker may be running.
        apply()
    else:
        patches.before_first_call([base.Celery], "send_task", apply)
        _when_loaded(_CELERY_TRACE, wait_for_tracer)


def _want(name: str) -> None:
    module_name, class_name = _installed[name]
    module = sys.modules.get(module_name)
    if module and not hasattr(module, class_name):
        # The program is importing the instrumentation, which has in turn imported the library.
        _postponed.add(name)
    else:
        _apply(name)


def _apply_postponed() -> None:
    for name in list(_postponed):
        _postponed.discard(name)
        _want(name)


def _apply(name: str) -> None:
    module_name, class_name = _installed[name]
    try:
        instrumentor = getattr(__import__(module_name, fromlist=[class_name]), class_name)
        from perfzone.integrations.otel import added

        with _lock:
            if name not in _applied and not _is_applied_by_program(name):
                _applied[name] = added.apply(name, instrumentor)
    except Exception as error:
        advice = f"install versions of the library and of {module_name} that go together"
        _warn(name, f"its instrumentation failed ({error}); {advice}")


def _is_applied_by_program(name: str) -> bool:
    if name in _OVER_URLLIB3 and _is_applied_by_program("urllib3"):
        return True
    module_name, class_name = _installed.get(name, ("", ""))
    singleton = getattr(getattr(sys.modules.get(module_name), class_name, None), "_instance", None)
    return name in _taken or getattr(singleton, "is_instrumented_by_opentelemetry", False)


def _give_way_to_the_program() -> None:
    patches.wrap(sys.modules[_BASE].BaseInstrumentor, "instrument", _withdrawing_ours)


def _withdrawing_ours(instrument: "patches.Method") -> "patches.Method":
    def instrument_in_place_of_ours(self: object, **options: object) -> object:
        if not hasattr(self, "applied_by_perfzone"):
            classes = {(each.__module__, each.__name__) for each in type(self).__mro__}
            for name in [name for name, target in _installed.items() if target in classes]:
                _hand_over(name)
        return instrument(self, **options)

    return instrument_in_place_of_ours


def _hand_over(name: str) -> None:
    with _lock:
        _taken.add(name)
        for withdrawn in (name, *(_OVER_URLLIB3 if name == "urllib3" else ())):
            _withdraw(withdrawn)


def _withdraw(name: str) -> None:
    if instance := _applied.pop(name, None):
        try:
            instance.uninstrument()
        except Exception as error:
            _marks.warn(f"--otel cannot undo its {name}: {error!r}".encode(errors="replace"))


def _warn(name: str, cause: str) -> None:
    library = _LIBRARIES.get(name, name).partition(".")[0]
    message = f"--otel does not record the calls of {library}, as {cause}"
    _marks.warn(message.replace("\0", "").encode(errors="replace"))
