"""The JSON of `perfzone stat`. docs/reference/counters.md describes its keys."""

from perfzone.counting.meter import Count, Reading
from perfzone.render.json.document import Json, document


def reading_as_dict(reading: Reading) -> Json:
    return document(
        {
            "elapsed_ns": reading.elapsed_ns,
            "counters": {label: _count(count) for label, count in reading.counts.items()},
            "ratios": reading.ratios(),
            "ratio_reasons": reading.ratio_reasons(),
        }
    )


def _count(count: Count) -> Json:
    return {
        "event": count.event,
        "value": count.amount,
        "unit": count.unit,
        "status": count.status,
        "reason": count.reason,
        "coverage": count.coverage,
        "source": count.source,
    }
