"""Finds the ratios that a set of events gives, such as instructions per cycle.

A ratio is given only if its events were in the same group, and so were counted over the same
instants. Top-down's ratios are *shares* of the pipeline's slots, and are checked further.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

# A sum of events, as the factor of each: by its name, or by the number that the caller gave it.
_Terms: TypeAlias = Mapping[str, int]
_NumberedTerms: TypeAlias = Mapping[int, int]

# A pipeline holds hundreds of operations, and Intel's metrics come in steps of 1/255 of the slots.
# In a call of fewer slots than this, its shares would be mostly those of its two ends.
_MIN_SLOTS_PER_CALL = 10_000
# The counts that divide up the slots may miss their total by this much of it.
_MAX_DISAGREEMENT = 0.1

NOT_COUNTED = "an event that it needs was not counted"


class _Formula(NamedTuple):
    name: str
    numerator: _Terms
    denominator: _Terms
    parts: _Terms  # These should add up to the denominator, if all of them were counted.

    @property
    def is_share(self) -> bool:
        return self.name.startswith("topdown-")


def _quotient(name: str, numerator: str, denominator: str) -> _Formula:
    return _Formula(name, {numerator: 1}, {denominator: 1}, {})


def _topdown(terms: str) -> _Terms:
    """The sum that is written as "ops-dispatched -ops-retired", without the names' prefix."""
    return {
        f"topdown-{term.removeprefix('-')}": -1 if term.startswith("-") else 1
        for term in terms.split()
    }


def _shares(numerators: Mapping[str, str], slots: _Terms, parts: _Terms) -> Iterator[_Formula]:
    for name, terms in numerators.items():
        yield _Formula(f"topdown-{name}-rate", _topdown(terms), slots, parts)


_CACHES = ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
_ACCESSES = (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))

# native/events/topdown.c chooses among these events. Intel's metrics are already in slots.
_FIRST_LEVEL = {name: name for name in ("retiring", "bad-spec", "fe-bound", "be-bound")}
_SECOND_LEVEL = {name: name for name in ("heavy-ops", "br-mispredict", "fetch-lat", "mem-bound")}
_ALL_METRICS = _topdown(" ".join(_FIRST_LEVEL))
_OLDER_INTEL = {
    "retiring": "slots-retired",
    "bad-spec": "slots-issued -slots-retired recovery-bubbles",
    "fe-bound": "fetch-bubbles",
    "be-bound": "total-slots -fetch-bubbles -slots-issued -recovery-bubbles",
}
_ZEN = {
    "retiring": "ops-retired",
    "bad-spec": "ops-dispatched -ops-retired",
    "fe-bound": "frontend-stalls",
    "be-bound": "backend-stalls",
    "smt-contention": "smt-contention",
}
_ALL_ZEN_SLOTS = _topdown("ops-dispatched frontend-stalls backend-stalls smt-contention")

# Of several formulas for one ratio, the first whose events were counted together is used. Where
# no event counts all the slots, the sum of their parts stands in for it.
_FORMULAS = (
    _quotient("ipc", "instructions", "cycles"),
    _quotient("cache-miss-rate", "cache-misses", "cache-references"),
    _quotient("branch-miss-rate", "branch-misses", "branches"),
    *(
        _quotient(f"{cache}-{access}-miss-rate", f"{cache}-{access}-misses", f"{cache}-{accesses}")
        for cache in _CACHES
        for access, accesses in _ACCESSES
    ),
    *_shares(_FIRST_LEVEL | _SECOND_LEVEL, {"slots": 1}, _ALL_METRICS),
    *_shares(_FIRST_LEVEL, _ALL_METRICS, {}),
    *_shares(_OLDER_INTEL, _topdown("total-slots"), {}),
    *_shares(_ZEN, _topdown("dispatch-slots"), _ALL_ZEN_SLOTS),
    *_shares(_ZEN, _ALL_ZEN_SLOTS, {}),
)
# As in perf, a TLB's miss rate is its misses over its loads. But the event that the kernel takes
# for the loads is not always every access. These are the exceptions in the tables of its
# arch/x86/events, by a word of the processor's name and by the ratio.
_TLB_MEANINGS = {
    ("AMD", "dTLB-load-miss-rate"): (
        "On AMD's Zen cores, dTLB-loads counts only misses of the first-level TLB, so "
        "dTLB-load-miss-rate is that of the second level."
    ),
    ("AMD", "iTLB-load-miss-rate"): (
        "On AMD's Zen cores, iTLB-loads counts only hits in the second-level TLB, so "
        "iTLB-load-miss-rate is misses for each such hit, and can pass 100%."
    ),
    ("Intel", "iTLB-load-miss-rate"): (
        "On Intel's cores from Sandy Bridge to Skylake, iTLB-loads counts only hits in the "
        "second-level TLB, so iTLB-load-miss-rate can pass 100%. On Atoms it counts instructions."
    ),
}
# Splits a name such as cpu_core/cycles/:k into its PMU, its event and its modifiers.
_FULL_NAME = re.compile(r"(\w+/)?(.*?)(/?(?::uk|:k)?)", re.DOTALL)


class CountedEvent(NamedTuple):
    """An event, as far as it matters for finding ratios."""

    number: int  # such as its slot
    name: str  # in full, as in cpu_core/cycles/:k
    group: int  # 0 if it was not counted


class Outcome(NamedTuple):
    value: float | None
    reason: str | None = None  # why it has no value


class Sums(NamedTuple):
    """What one ratio is made of, over some calls."""

    numerator: int = 0
    denominator: int = 0
    parts: int = 0  # the denominator as other events give it
    calls: int = 0
    is_share: bool = False
    problem: str | None = None  # why some of the calls give nothing

    def plus(self, other: "Sums") -> "Sums":
        return Sums(
            self.numerator + other.numerator,
            self.denominator + other.denominator,
            self.parts + other.parts,
            self.calls + other.calls,
            self.is_share or other.is_share,
            self.problem or other.problem,
        )

    def outcome(self) -> Outcome:
        if not self.denominator:
            return Outcome(None, self.problem or self._why_zero())
        value = self.numerator / self.denominator
        if not self.is_share:
            return Outcome(value)
        if self.denominator < _MIN_SLOTS_PER_CALL * self.calls:
            return Outcome(
                None,
                f"under {_MIN_SLOTS_PER_CALL:,} slots were counted in a call, which is too few to "
                "divide up; measure a longer stretch",
            )
        share = min(max(value, 0.0), 1.0)
        if max(abs(value - share), abs(self.parts / self.denominator - 1)) > _MAX_DISAGREEMENT:
            return Outcome(None, "the top-down counts contradict each other")
        return Outcome(share)

    def _why_zero(self) -> str:
        if not self.calls:
            return NOT_COUNTED
        if self.is_share:
            return "no slots were counted, as on a kind of core that it never ran on"
        return "the event that it divides by counted nothing"


class Ratio(NamedTuple):
    """A formula, applied to some counted events. If it has a problem, it has no terms."""

    numerator: _NumberedTerms
    denominator: _NumberedTerms
    parts: _NumberedTerms
    is_share: bool
    problem: str | None = None

    @property
    def events(self) -> set[int]:
        return {*self.numerator, *self.denominator, *self.parts}

    def sums(self, counts: Mapping[int, int], calls: int) -> Sums:
        """`counts` has the totals of its events over that many calls, if they have any."""
        if self.problem or not self.events <= counts.keys():
            return Sums(is_share=self.is_share, problem=self.problem)
        numerator, denominator, parts = (
            sum(factor * counts[number] for number, factor in terms.items())
            for terms in (self.numerator, self.denominator, self.parts)
        )
        return Sums(numerator, denominator, parts, calls, self.is_share)


def find_ratios(events: Iterable[CountedEvent]) -> dict[str, Ratio]:
    """The ratios that these events give. A share is among them if its events were named at all."""
    # Events make a ratio only with those of the same PMU and the same modifiers.
    families: dict[tuple[str, str], dict[int, dict[str, int]]] = {}
    for event in events:
        if match := _FULL_NAME.fullmatch(event.name):
            pmu, name, modifiers = match.groups("")
            groups = families.setdefault((pmu, modifiers), {})
            groups.setdefault(event.group, {})[name] = event.number

    ratios: dict[str, Ratio] = {}
    for (pmu, modifiers), groups in families.items():
        for formula in _FORMULAS:
            name = f"{pmu}{formula.name}{modifiers}"
            ratio = _apply(formula, groups)
            if ratio and (name not in ratios or (ratios[name].problem and not ratio.problem)):
                ratios[name] = ratio
    return ratios


def _apply(formula: _Formula, groups: Mapping[int, Mapping[str, int]]) -> Ratio | None:
    """`groups` has, for each group, the numbers of its events by their names."""
    needed = {*formula.numerator, *formula.denominator}
    for group, numbers in groups.items():
        if group and needed <= numbers.keys():
            has_parts = formula.parts and formula.parts.keys() <= numbers.keys()
            check = formula.parts if has_parts else formula.denominator
            numerator, denominator, parts = (
                {numbers[name]: factor for name, factor in terms.items()}
                for terms in (formula.numerator, formula.denominator, check)
            )
            return Ratio(numerator, denominator, parts, formula.is_share)

    named = {name for numbers in groups.values() for name in numbers}
    if not formula.is_share or not needed <= named:
        return None
    if needed.isdisjoint(groups.get(0, {})):
        problem = "the top-down events did not fit the counters together, and so took turns"
    else:
        problem = NOT_COUNTED
    return Ratio({}, {}, {}, is_share=True, problem=problem)


def describe_tlb_rates(ratios: Iterable[str], processor: str) -> Iterator[str]:
    """A note for each of these ratios that is not, on this processor, a share of all accesses."""
    names = list(ratios)
    for (vendor, rate), meaning in _TLB_MEANINGS.items():
        if vendor in processor and any(rate in name for name in names):
            yield meaning
