"""The JSON of a line that samples have named. docs/reference/stacks.md describes its keys."""

from perfzone.analysis.lines.frames import python_part
from perfzone.analysis.lines.model import Line
from perfzone.recording.stacks import Frame, Holder
from perfzone.render.json.document import Json


def frame_as_dict(frame: Frame) -> Json:
    return {"file": frame.file, "line": frame.line, "function": frame.function}


def holder_as_dict(holder: Holder) -> Json:
    innermost = python_part(holder.stack)[-1]
    return {
        "thread": holder.thread,
        **frame_as_dict(innermost),
        "stack": [frame_as_dict(frame) for frame in holder.stack],
    }


def line_as_dict(line: Line) -> Json:
    return {
        "file": line.file,
        "line": line.line,
        "function": line.function,
        "is_spread": line.is_spread,
        "waiting": line.waiting,
        "on": line.on,
        "extra_ns": line.extra_ns,
        "effect": line.effect,
        "samples": line.samples,
        "stack": [frame_as_dict(frame) for frame in line.stack],
        "holder": holder_as_dict(line.holder) if line.holder else None,
    }
