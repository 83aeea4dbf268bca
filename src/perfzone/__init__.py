"""Record every call of the zones you name, with its time, CPU and perf counters.

    import perfzone as pz

    with pz.zone("parse", bytes=len(text)):
        ...

Run the program with `perfzone run`, or wrap a part of it in `with pz.record() as rec`.
"""

# Every measured program pays for this import, so the rest of the package loads on first use. A
# module __getattr__ would do that too, but would slow down each `pz.zone` in the user's code.
from perfzone import _marks
from perfzone._api import Recording, RecordingError, Report, load, record
from perfzone._marks import count, now_ns, set_attrs, set_enabled, set_thread_name, tag, zone

__all__ = [
    "Recording",
    "RecordingError",
    "Report",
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

if _marks.HAS_OUTPUT:
    from perfzone._environment import join_recording as _join_recording

    _join_recording()
