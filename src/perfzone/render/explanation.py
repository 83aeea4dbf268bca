"""An explanation as lines of text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.text import about, counted, duration, percent, printable, shorten, throughput
from perfzone.analysis.explain.model import Explained, Findings, Group, SlowCall, Statistics
from perfzone.render.statistics import statistics_lines
from perfzone.render.table import WIDTH, lay_out
from perfzone.render.text import paragraph

_BAR, _EIGHTHS = 60, " ▏▎▍▌▋▊▉"


def explanation_lines(explained: Explained, *, brief: bool = False) -> Iterator[Text]:
    yield Text(shorten(printable(explained.zone), WIDTH), "bold cyan")
    yield from _verdict(explained)
    if explained.per:
        yield from paragraph(
            f"Over all calls: {throughput(explained.per.ns_per_item, explained.per.tag)}."
        )
    for suggestion in explained.suggestions:
        yield from paragraph(f"Next: {suggestion[0].lower()}{suggestion[1:]}", "green")
    for note in explained.notes:
        yield from paragraph(note, "dim")
    for warning in explained.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")

    sections = [_groups(explained)]
    if not brief:
        sections += [_parts(explained), _histogram(explained), _slowest(explained.slowest)]
        subjects: list[tuple[str, Statistics]] = [
            (f"thread {thread.name}", thread) for thread in explained.threads
        ]
        sections += (
            (Text(line) for line in statistics_lines(subject, statistics))
            for subject, statistics in subjects or [("all threads", explained)]
        )
    for section in map(list, sections):
        yield from [Text(), *section] if section else ()


def _verdict(findings: Findings) -> Iterator[Text]:
    yield from paragraph(findings.verdict[0], "bold")
    for line in findings.verdict[1:]:
        first, *rest = paragraph(line, indent=2)
        yield from (Text(f"- {first.plain[2:]}"), *rest)


def _groups(explained: Explained) -> Iterator[Text]:
    groups: Sequence[Group] = explained.groups
    if not groups or explained.by is None:
        return
    slow_calls = sum(group.slow_calls for group in groups)
    columns = [
        ("calls", *(f"{group.calls:,}" for group in groups)),
        ("of all", *(percent(group.calls / explained.calls) for group in groups)),
        (
            "of the slow",
            *(percent(group.slow_calls / slow_calls if slow_calls else None) for group in groups),
        ),
        ("p50", *(about(group.p50_ns) for group in groups)),
        ("p99", *(about(group.p99_ns) for group in groups)),
    ]
    if explained.per:
        columns.append(
            ("mean", *(about(group.per.ns_per_item if group.per else None) for group in groups))
        )
    names = [
        shorten(printable(name), WIDTH // 2)
        for name in (explained.by, *(group.value for group in groups))
    ]
    yield from lay_out(names, columns)
    for name, group in zip(names[1:], groups, strict=True):
        if group.tail:
            yield from (Text(), Text(f"{names[0]}={name}"[:WIDTH], "cyan"), *_verdict(group))


def part_rows(explained: Explained) -> list[tuple[str, ...]]:
    """Where the extra time went, after a row of headings."""
    if not (explained.parts and (tail := explained.tail)):
        return []
    words = {"child": "in {}", "task": "waiting: task in {}", "thread": "waiting: thread in {}"}
    rows = [
        (
            words.get(part.kind, "{}").format(shorten(printable(part.name), WIDTH // 2)),
            (part.slow_ns, part.typical_ns, part.extra_ns),
        )
        for part in explained.parts
        if abs(part.extra_ns) >= tail.extra_ns / 1000
    ]
    rows.append(("in all", (tail.mean_ns, tail.typical_ns, tail.extra_ns)))
    return [
        ("where the extra time went", "slow", "typical", "extra", "share"),
        *((name, *map(about, ns), f"{round(100 * ns[2] / tail.extra_ns)}%") for name, ns in rows),
    ]


def _parts(explained: Explained) -> Iterator[Text]:
    if rows := part_rows(explained):
        names, *columns = zip(*rows, strict=True)
        yield from lay_out(list(names), columns)


def _histogram(explained: Explained) -> Iterator[Text]:
    most = max((each.calls for each in explained.histogram), default=0)
    if most:
        yield Text(f"Durations of {counted(explained.calls, 'call')}", "bold")
    for each in explained.histogram:
        eighths = max(round(8 * _BAR * each.calls / most), each.calls > 0)
        bar = "█" * (eighths // 8) + _EIGHTHS[eighths % 8]
        is_slow = explained.tail and each.to_ns > explained.tail.from_ns
        figures = (
            f"{about(each.from_ns):>8} to {about(each.to_ns):>7} "
            f"{each.calls:>{len(f'{most:,}') + 1},} "
        )
        line = Text.assemble(figures, (bar, "red" if is_slow else "cyan"))
        line.rstrip()
        yield line


def _slowest(calls: Sequence[SlowCall]) -> Iterator[Text]:
    if calls:
        yield Text("The slowest calls", "bold")
    several_threads = len({(call.pid, call.thread) for call in calls}) > 1
    for call in calls:
        facts = [f"on {call.thread}"] * several_threads
        facts += (f"{key}={shorten(str(value), 40)}" for key, value in call.tags.items())
        start = f"{duration(call.duration_ns):>8} at {duration(call.at_ns):>6}"
        first, *rest = paragraph(", ".join(facts), indent=len(start) + 2)
        yield from (Text((start + first.plain[len(start) :]).rstrip()), *rest)
