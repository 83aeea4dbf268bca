"""What a span costs under --otel, beside the OpenTelemetry SDK's in the same run.

The SDK has no span processor, so this is the least that it can cost. Each figure is the thread's
CPU time in the quickest of many batches.
"""

import sys
import time
from collections.abc import Callable

from measuring import judge, scratch
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import perfzone as pz

TARGET = 0.1
ROUNDS = 30
SPANS = 1000

QUERY = {
    "db.system": "postgresql",
    "db.name": "shop",
    "db.user": "shop",
    "db.statement": "SELECT id, name, price FROM item WHERE shop = %s ORDER BY price LIMIT 20",
    "net.peer.name": "127.0.0.1",
    "net.peer.port": 5432,
}


def as_current(tracer: trace.Tracer) -> None:
    for _ in range(SPANS):
        with tracer.start_as_current_span("work"):
            pass


def start_and_end(tracer: trace.Tracer) -> None:
    for _ in range(SPANS):
        tracer.start_span("work").end()


def with_attributes(tracer: trace.Tracer) -> None:
    for _ in range(SPANS):
        with tracer.start_as_current_span("work", attributes={"shop": "north"}) as span:
            span.set_attribute("items", 3)


def query(tracer: trace.Tracer) -> None:
    client = trace.SpanKind.CLIENT
    for _ in range(SPANS):
        with tracer.start_as_current_span("SELECT", kind=client, attributes=QUERY):
            pass


CASES = {
    "start_as_current_span": as_current,
    "start_span and end": start_and_end,
    "with two attributes": with_attributes,
    "with a query's attributes": query,
}
JUDGED = (as_current, start_and_end)


def cost_ns(case: Callable[[trace.Tracer], None], tracer: trace.Tracer) -> float:
    start_ns = time.thread_time_ns()
    case(tracer)
    return (time.thread_time_ns() - start_ns) / SPANS


def main() -> int:
    sdk, ours = TracerProvider().get_tracer("bench"), trace.get_tracer("bench")
    sdk_ns, our_ns = dict.fromkeys(CASES, float("inf")), dict.fromkeys(CASES, float("inf"))
    for _ in range(ROUNDS):
        for label, case in CASES.items():
            sdk_ns[label] = min(sdk_ns[label], cost_ns(case, sdk))
        with scratch() as directory:
            with pz.record(directory / "spans.pz", otel=True, gc=False) as recording:
                for label, case in CASES.items():
                    our_ns[label] = min(our_ns[label], cost_ns(case, ours))
            if recording.calls().num_rows != SPANS * len(CASES):
                sys.exit("not every span was recorded")

    print(f"{'A span, in ns':28}{'SDK':>8}{'perfzone':>10}{'ratio':>8}")
    ratios = {label: our_ns[label] / sdk_ns[label] for label in CASES}
    for label, ratio in ratios.items():
        print(f"{label:28}{sdk_ns[label]:8.0f}{our_ns[label]:10.0f}{ratio:8.3f}")
    judged = [label for label, case in CASES.items() if case in JUDGED]
    return judge(*((f"{label}, times the SDK's", ratios[label], TARGET) for label in judged))


if __name__ == "__main__":
    sys.exit(main())
