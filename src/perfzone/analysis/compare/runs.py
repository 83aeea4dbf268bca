"""One run, reduced to the figures that are compared and the facts that should not differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfzone.analysis.model import Node, Profile
from perfzone.analysis.profile import build_profile
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.summary import Summary

TIME, CALLS, SIMULATED = "time", "calls", "simulated-instructions"
TIMES = (TIME, "mean", "p50", "p99")

_FACTS = {
    "processor": "processor",
    "kernel": "kernel",
    "python": "Python",
    "host": "host",
    "clock": "clock",
    "perfzone": "version of perfzone",
    "only": "--only",
    "skip-start": "--skip-start",
    "counter-sample": "--counter-sample",
    "pattern": "--zone",
}
_SAME_SOURCE = {"register": "perf read"}  # two ways to read one counter


def key_of(node: Node) -> str:
    return f"gpu:{node.name}" if node.gpu else node.name


@dataclass(frozen=True)
class Run:
    name: str
    profile: Profile
    zones: dict[str, Node]
    facts: dict[str, str]
    sources: dict[str, frozenset[str]]  # of each event, after its full name
    defect: str | None  # that makes all its totals too small

    @staticmethod
    def of(name: str, summary: Summary) -> Run:
        profile = build_profile(summary)
        notes = {note for process, _ in summary.processes for note in process.notes}
        facts = {
            words: ", ".join(sorted(text for key, text in notes if key == wanted and text))
            for wanted, words in _FACTS.items()
        }
        facts["events"] = ", ".join(profile.events)
        facts["number of processes"] = str(len(profile.processes))
        sources = {
            event: frozenset(
                f"{full_name} by {_SAME_SOURCE.get(source, source)}"
                for process in profile.processes
                for source in process.sources.get(event, ())
            )
            for event, full_name in profile.event_names.items()
        }
        zones = {key_of(node): node for node in profile.flat}
        return Run(name, profile, zones, facts, sources, _defect(summary))

    def value(self, zone: str, metric: str) -> float | str:
        """Or why there is none."""
        if not (node := self.zones.get(zone)):
            return "it was not recorded"
        if self.defect or node.unfinished:
            return self.defect or "some calls did not finish"
        return value_of(node, metric)

    def inside(self, zone: str, metric: str) -> dict[tuple[str, ...], float]:
        """The figure of each path of zones under that one's outermost calls."""
        sums: dict[tuple[str, ...], float] = {}

        def add(nodes: Sequence[Node], path: tuple[str, ...] | None) -> None:
            for node in nodes:
                if path is None:
                    add(node.children, () if key_of(node) == zone else None)
                elif key_of(node) == zone:
                    add(node.children, path)
                elif not isinstance(value := value_of(node, metric), str):
                    inner = (*path, key_of(node))
                    sums[inner] = sums.get(inner, 0) + value
                    add(node.children, inner)

        add(self.profile.zones, None)
        return sums


def value_of(node: Node, metric: str) -> float | str:
    if metric == CALLS:
        return node.calls
    if metric in TIMES:
        time = (node.total_ns, node.mean_ns, node.p50_ns, node.p99_ns)[TIMES.index(metric)]
        return "no call finished" if time is None else time
    if not (counter := node.counters.get(metric)):
        return f"{metric} was not counted"
    if counter.status != "exact" or counter.value is None:
        return f"{metric} is {counter.status}: {counter.reason}"
    return counter.value


def _defect(summary: Summary) -> str | None:
    processes = [process for process, _ in summary.processes]
    if any(process.state == "running" for process in processes):
        return "it is still being recorded"
    return why_incomplete(processes, summary.warnings)
