"""Record every call of the zones you name, with its time, CPU and perf counters.

    import perfzone as pz

    with pz.zone("parse", bytes=len(text)):
        ...

Run the program with `perfzone run`, or wrap a part of it in `with pz.record() as rec`.
"""

# Every measured program pays for this import, so the rest of the package loads on first use. A
# module __getattr__ would do that too, but would slow down each `pz.zone` in the user's code.
from perfzone import _imports, _marks
from perfzone._api import Explanation, Recording, RecordingError, Report, load, record
from perfzone._counting_api import Bench, Counters, bench
from perfzone._marks import count, now_ns, set_attrs, set_enabled, set_thread_name, tag, zone

__all__ = [
    "Bench",
    "Counters",
    "Explanation",
    "Recording",
    "RecordingError",
    "Report",
    "bench",
    "count",
    "load",
    "now_ns",
    "record",
    "set_attrs",
    "set_enabled",
    "set_thread_name",
    "tag",
    "zone",
]
__version__ = _marks.VERSION

_imports.integrate_when_loaded("torch._dynamo", "perfzone.integrations.torch_compile")
if _marks.HAS_OUTPUT:
    from perfzone._session import join_inherited as _join_inherited

    _join_inherited()
