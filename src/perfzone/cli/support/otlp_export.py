"""The format `otlp` of `perfzone export`, which can go to a server as well as to a file."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from perfzone._base.service_names import REQUEST, TASK
from perfzone._base.text import counted
from perfzone.analysis.naming import spelling
from perfzone.analysis.profile import build_profile
from perfzone.cli.support.terminal import UsageError, complain
from perfzone.recording.clocks import wall_origin_ns
from perfzone.recording.directory import Source
from perfzone.recording.summary import read_summary

if TYPE_CHECKING:
    from perfzone.recording.calls import CallStream
    from perfzone.render.otlp import Spans


def is_url(output: str | None) -> bool:
    return output is not None and output.lower().startswith(("http://", "https://"))


def require_exporter() -> None:
    try:
        importlib.import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    except ModuleNotFoundError:
        raise UsageError(
            "otlp needs OpenTelemetry's exporter; `pip install 'perfzone[otlp]'`"
        ) from None


def usual_zone(source: Source) -> str:
    """The zone whose slowest calls are exported if the user names none."""
    profile = build_profile(read_summary(replace(source, chosen=None), by_thread=False))
    called = [node for node in profile.flat if node.calls and not node.automatic]
    if not called:
        raise UsageError("the recording has no finished call to make a trace of")
    served = [node for node in called if node.name in (REQUEST, TASK)]
    zone = spelling(max(served or called, key=lambda node: node.total_ns or 0), profile.flat)
    if not served:
        zone = profile.costliest_tail or zone
    complain(f"exporting the slowest calls of {zone}; --zone chooses another")
    return zone


def export_spans(
    source: Source, calls: "CallStream", zone: str, deliver: Callable[["Spans"], None]
) -> int:
    """Returns how many spans there were."""
    from perfzone.render.otlp import MAX_SPANS_IN_A_TRACE, Spans

    spans = Spans(calls, zone, wall_origin_ns(calls.processes, source.from_ns))
    try:
        deliver(spans)
    except ValueError as error:
        raise UsageError(error) from None
    if spans.unfinished:
        complain(f"no span is made of {counted(spans.unfinished, 'call')} that did not finish")
    if spans.past_the_limit:
        complain(
            f"a trace has its first {MAX_SPANS_IN_A_TRACE:,} calls only, which leaves out "
            f"{spans.past_the_limit:,}; choose a zone with less inside it"
        )
    return spans.written
