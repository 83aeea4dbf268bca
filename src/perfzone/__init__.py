"""Record every call of the zones you name, with its time, CPU and perf counters.

    import perfzone as pz

    with pz.zone("parse", bytes=len(text)):
        ...

Run the program with `perfzone run`, or wrap a part of it in `with pz.record() as rec`.
In a notebook, `%load_ext perfzone` gives the magic `%%perfzone`.

(PYTEST_DONT_REWRITE: this has no assertions for pytest, which would warn if it came too late.)
"""

# Every measured program pays for this import, so the rest of the package loads on first use. A
# module __getattr__ would do that too, but would slow down each `pz.zone` in the user's code.
try:
    from perfzone._marks import VERSION as _VERSION
except ModuleNotFoundError:  # This is the pure build, as on macOS, Windows and PyPy.
    from perfzone._pure.marks import install as _install_pure_marks

    _install_pure_marks()
    from perfzone._marks import VERSION as _VERSION
except ImportError as _error:
    if "subinterpreter" not in str(_error):
        raise
    raise ImportError(
        "perfzone cannot be imported in an isolated subinterpreter, because its recorder and its "
        "types are shared by the whole process; put the zone in the main interpreter, around the "
        "call into this one, or use threads or processes",
        name="perfzone",
    ) from None
from perfzone import _marks
from perfzone._api.counting import Bench, Counters, bench
from perfzone._api.gpu import add_gpu_zone, gpu_zone
from perfzone._api.reading import Explanation, Frames, Recording, Report, load, save_frames
from perfzone._api.record import ASGIMiddleware, WSGIMiddleware, record
from perfzone._base import import_hook as _import_hook
from perfzone._base.errors import NamingMissingPackages as _NamingMissingPackages
from perfzone._base.errors import RecordingError
from perfzone._marks import (
    clear_frame_history,
    count,
    frame,
    frame_index,
    get_enabled,
    now_ns,
    set_attrs,
    set_enabled,
    set_frame_history,
    set_thread_name,
    tag,
    thread_names,
    zone,
)

__all__ = [
    "ASGIMiddleware",
    "Bench",
    "Counters",
    "Explanation",
    "Frames",
    "Recording",
    "RecordingError",
    "Report",
    "WSGIMiddleware",
    "add_gpu_zone",
    "bench",
    "clear_frame_history",
    "count",
    "frame",
    "frame_index",
    "get_enabled",
    "gpu_zone",
    "load",
    "now_ns",
    "record",
    "save_frames",
    "set_attrs",
    "set_enabled",
    "set_frame_history",
    "set_thread_name",
    "tag",
    "thread_names",
    "zone",
]
__version__ = _VERSION


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext perfzone` calls."""
    with _NamingMissingPackages():
        from perfzone.plugins.notebook import register

    register(shell)


def _load_decorators() -> object:
    """`_marks` calls this when a zone is used as a decorator, or is pickled."""
    from perfzone.instrument import decorate

    return decorate


if hasattr(_marks, "IS_PURE"):
    from perfzone._pure.api import take_over as _take_over

    _take_over()
else:
    _marks.set_decorator_loader(_load_decorators)
    _import_hook.integrate_when_loaded("torch._dynamo", "perfzone.integrations.torch_compile")
    _import_hook.integrate_when_loaded("numba.core.bytecode", "perfzone.integrations.numba_jit")
    if _marks.HAS_OUTPUT:
        from perfzone.session.lifecycle import join_inherited as _join_inherited

        _join_inherited()
