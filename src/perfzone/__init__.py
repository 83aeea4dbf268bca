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
from perfzone import _imports, _marks
from perfzone._api import Explanation, Frames, Recording, Report, load
from perfzone._counting_api import Bench, Counters, bench
from perfzone._errors import RecordingError
from perfzone._gpu_api import add_gpu_zone, gpu_zone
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
from perfzone._record_api import record

__all__ = [
    "Bench",
    "Counters",
    "Explanation",
    "Frames",
    "Recording",
    "RecordingError",
    "Report",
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
    "set_attrs",
    "set_enabled",
    "set_frame_history",
    "set_thread_name",
    "tag",
    "thread_names",
    "zone",
]
__version__ = _marks.VERSION


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext perfzone` calls."""
    from perfzone.integrations.notebook import register

    register(shell)


_imports.integrate_when_loaded("torch._dynamo", "perfzone.integrations.torch_compile")
if _marks.HAS_OUTPUT:
    from perfzone._session import join_inherited as _join_inherited

    _join_inherited()
