"""Finds the lines that hold the gap between slow calls and typical ones.

Every function and line in a sampled stack is a *place*, whatever called it, so recursion and many
callers do not scatter the evidence. The search takes the place that holds most of the gap, goes
down to the deepest one that still holds half as much and stands out, and names that. It then sets
those samples aside, and searches the rest.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfzone._base.text import counted
from perfzone.analysis.lines.evidence import FEWEST_SAMPLES_OF_ONE_CALL, Evidence
from perfzone.analysis.lines.frames import (
    Stack,
    cut_at,
    heaviest,
    places_in,
    python_part,
)
from perfzone.analysis.lines.model import Line, Lines, SourceLine, StateTime, is_imposed
from perfzone.analysis.lines.shares import Amounts, Mask, Shares
from perfzone.analysis.lines.usual import main_holder, main_object, with_usual_native
from perfzone.analysis.lines.wording import line_evidence, named_frames
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import COLLECTION, Frame, State

_MOST_LINES = 5
_LEAST_EFFECT = 0.15
_LEAST_SHARE_OF_GAP = 0.3  # A place with this much counts, even if it is in too few calls.
_LEAST_EXTRA = 0.1  # as a share of a typical call
_MOST_PLACES_TESTED = 20  # The rarer places add little to the chance of a false alarm.
_NEARLY_ALL_THE_TIME = 0.9
_LEAST_SPREAD = 0.2
_MANY_SAMPLES = 5
_LEAST_SHARE_OF_WAIT = 0.25  # in the extra time of a place that is said to have that wait

_ENOUGH_SAMPLED_CALLS = 10  # With fewer in the tail, a wider group of slow calls stands in for it.
_FEWEST_EXTRA_SAMPLES = 15
_WANTED_EXTRA_SAMPLES = 30
_HIGHEST_RATE_SUGGESTED = 10_000

# The GIL or the event loop can be lost at any line. All such waits are therefore one place each,
# which is deeper than any frame. Those behind a garbage collection are another.
_DEEPEST = 1e6
_IMPOSED = {
    "gil": Frame("", None, "the GIL"),
    "await": Frame("", None, "the event loop"),
    "gc": COLLECTION,
}


class Means(NamedTuple):
    """The mean durations of all the slow calls and of all the typical ones."""

    slow_ns: float
    typical_ns: float


def contrast(
    sampled: SampledSpans,
    is_slow: Mask,
    *,
    is_nearly_slow: Mask | None = None,
    durations_ns: Amounts | None = None,
    means: Means | None = None,
    with_preemption: bool = True,
) -> Lines:
    """Sets the slow spans against the typical ones, which are those neither slow nor nearly slow.

    `durations_ns` takes the place of the spans' own, if time is explained for each item or without
    preemption. `means` is needed if the spans are only a sample of the calls.
    """
    if durations_ns is None:
        durations_ns = sampled.durations_ns.astype(float)
    is_wide = is_slow if is_nearly_slow is None else is_slow | is_nearly_slow
    if not (is_slow & sampled.is_watched).any() or not (~is_wide & sampled.is_watched).any():
        return Lines()
    if means is None:
        means = Means(durations_ns[is_slow].mean(), durations_ns[~is_wide].mean())
    if means.slow_ns <= means.typical_ns:
        return Lines()

    usable = np.array([with_preemption or each.waiting != "cpu" for each in sampled.states], bool)
    typical = Shares(sampled, durations_ns, ~is_wide, usable)
    slow = [Shares(sampled, durations_ns, is_slow, usable)]
    if (is_wide & ~is_slow).any():
        slow.append(Shares(sampled, durations_ns, is_wide, usable))
    lines: list[Line] = []
    stacks: tuple[StateTime, ...] = ()
    if slow[-1].calls:
        search = _Search(sampled, slow, typical, means)
        lines = rank_lines(search.lines())
        stacks = tuple(search.state_times())
    shortage = None if lines else _describe_shortage(sampled, slow[-1], typical, means)
    return Lines(tuple(lines), shortage, stacks)


def rank_lines(lines: Iterable[Line]) -> list[Line]:
    """Puts the strongest first, but waits for a CPU last, as those are mostly the machine's doing.

    A line that runs for longer is also preempted for longer. That is no finding, and is left out.
    """
    ranked = sorted(lines, key=lambda line: (line.waiting == "cpu", -line.effect))
    named = {frame for line in ranked if line.waiting != "cpu" for frame in line.stack}
    return [
        line
        for line in ranked
        if line.waiting != "cpu" or named.isdisjoint(python_part(line.stack)[-1:])
    ]


def _describe_shortage(
    sampled: SampledSpans, slow: Shares, typical: Shares, means: Means
) -> str | None:
    """Returns None if there were enough samples, so that no line does stand out."""
    extra_samples = slow.samples * (1 - means.typical_ns / means.slow_ns)
    fewest = min(extra_samples, typical.samples)
    if fewest >= _FEWEST_EXTRA_SAMPLES:
        return None
    which, samples = ("slow", slow.samples)
    if typical.samples < extra_samples:
        which, samples = ("typical", typical.samples)
    factor = math.ceil(_WANTED_EXTRA_SAMPLES / max(fewest, 1))
    amount = f"only {counted(samples, 'stack sample')}" if samples else "no stack samples"
    found = f"The {which} calls have {amount}"
    advice = f"Record for {factor} times as long"
    if sampled.weight_ns.sum():
        rate = 1e9 * sampled.count.sum() / sampled.weight_ns.sum()
        found += f", at {_rounded(rate):,} a second"
        if factor * rate <= _HIGHEST_RATE_SUGGESTED:
            advice += f", or with --stacks {_rounded(factor * rate)}"
    return f"{found}, which is too few to name a line. {advice}."


def _rounded(rate: float) -> int:
    """To one significant digit."""
    return int(float(f"{rate:.1g}"))


class _Place(NamedTuple):
    frame: Frame  # With no line, it is the whole function.
    states: Mask  # those that are counted at this place
    usual_states: Mask  # those that are counted in a typical call, to give its usual share
    effect: float
    depth: float


class _Search:
    """The arrays have an entry for each state."""

    def __init__(
        self, sampled: SampledSpans, slow_groups: list[Shares], typical: Shares, means: Means
    ) -> None:
        self._sampled = sampled
        self._states = sampled.states
        self._means = means
        self._typical = typical
        has_enough = slow_groups[0].calls >= min(_ENOUGH_SAMPLED_CALLS, slow_groups[-1].calls / 2)
        self._slow = slow_groups[0] if has_enough else slow_groups[-1]

        slow = self._slow
        self._typical_ns = typical.time_by_state(means.typical_ns)
        self._slow_ns = slow.time_by_state(means.slow_ns)
        self._extra_ns = self._slow_ns - self._typical_ns
        extras_ns = (slow.durations_ns - means.typical_ns).clip(_LEAST_EXTRA * means.typical_ns)
        self._effects = slow.by_state(slow.durations_ns / extras_ns)
        self._effects -= self._typical_ns * np.mean(1 / extras_ns)

        self._is_preempted = np.array([state.waiting == "cpu" for state in self._states], bool)
        self._members: dict[Frame, list[tuple[int, float]]] = collections.defaultdict(list)
        widest_ns = slow_groups[-1].time_by_state(means.slow_ns)
        for number in np.flatnonzero(widest_ns + self._typical_ns).tolist():
            for place, depth in _places_of(self._states[number]).items():
                self._members[place].append((number, depth))
        leaves = {python_part(self._states[at].stack)[-1:] for at in np.flatnonzero(self._slow_ns)}
        tested = min(len(leaves), _MOST_PLACES_TESTED)
        self._evidence = Evidence(self._states, slow_groups, typical, means.typical_ns, tested)

    def state_times(self) -> Iterator[StateTime]:
        for at in np.flatnonzero(self._slow_ns + self._typical_ns):
            yield StateTime(self._states[at], float(self._slow_ns[at]), float(self._typical_ns[at]))

    def lines(self) -> Iterator[Line]:
        remaining = np.ones(len(self._states), bool)
        for _ in range(_MOST_LINES):
            place = self._next_place(remaining)
            if not place:
                return
            place = self._without_freak_wait(place)
            remaining &= ~place.states
            line = self._line_at(place)
            # A wait that can fall anywhere is about its holder, and without one names no line.
            if line.holder or not (line.is_spread and place.frame in _IMPOSED.values()):
                yield line

    # ---- Choosing a place ----

    def _next_place(self, remaining: Mask) -> _Place | None:
        places = [place for place in self._large_places(remaining) if not self._is_vague(place)]
        places = [place for place in places if self._stands_out(place)]
        if not places:
            return None
        strongest = max(places, key=lambda place: place.effect)
        least_extra_ns = self._extra_ns[strongest.states].sum() / 2
        inside = [
            place
            for place in places
            if self._effects[place.states & strongest.states].sum() >= strongest.effect / 2
            and self._extra_ns[place.states].sum() >= least_extra_ns / 2
        ]
        return max(inside or [strongest], key=lambda place: place.depth)

    def _large_places(self, remaining: Mask) -> Iterator[_Place]:
        """The places that hold enough of the gap in the remaining states.

        The time for which a line was preempted is not its own, and so is a place apart.
        """
        for frame, members in self._members.items():
            numbers, depths = map(np.array, zip(*members, strict=True))
            for is_preempted in False, True:
                is_taken = remaining[numbers] & (self._is_preempted[numbers] == is_preempted)
                taken = numbers[is_taken]
                if not self._is_large(taken):
                    continue
                yield _Place(
                    frame,
                    states=self._mask_of(taken),
                    usual_states=self._mask_of(numbers if is_preempted else taken),
                    effect=float(self._effects[taken].sum()),
                    depth=float(np.average(depths[is_taken], weights=self._slow_ns[taken])),
                )

    def _without_freak_wait(self, place: _Place) -> _Place:
        """One very slow call's time must not go under the name of the other calls' wait."""
        waiting = self._main_wait(place)
        has_wait = np.array([state.waiting == waiting for state in self._states], bool)
        states = place.states & has_wait
        least_ns = _LEAST_SHARE_OF_WAIT * self._extra_ns[place.states].sum()
        if not 0 < self._extra_ns[states].sum() < least_ns:
            return place
        return place._replace(states=states, effect=float(self._effects[states].sum()))

    def _is_large(self, numbers: Indices) -> bool:
        extra_ns = self._extra_ns[numbers].sum()
        if extra_ns <= _LEAST_EXTRA * self._means.typical_ns:
            return False
        gap_ns = self._means.slow_ns - self._means.typical_ns
        if self._effects[numbers].sum() >= _LEAST_EFFECT:
            return True
        # One long call among the few that have samples can seem to hold the whole gap.
        has_many = self._slow.samples_in(self._mask_of(numbers)) >= FEWEST_SAMPLES_OF_ONE_CALL
        return bool(has_many and extra_ns >= _LEAST_SHARE_OF_GAP * gap_ns)

    def _mask_of(self, numbers: Indices) -> Mask:
        mask = np.zeros(len(self._states), bool)
        mask[numbers] = True
        return mask

    def _stands_out(self, place: _Place) -> bool:
        return self._evidence.stands_out(place.states, place.usual_states)

    def _is_vague(self, place: _Place) -> bool:
        """Whether it is only the zone itself or something around it, which says nothing new.

        Such a place is in nearly every sample, and most of those go further down.
        """
        usual_ns = sum(self._typical_ns[number] for number, _ in self._members[place.frame])
        if usual_ns < _NEARLY_ALL_THE_TIME * self._means.typical_ns:
            return False
        ends_here = [
            at
            for at in np.flatnonzero(place.states)
            if python_part(self._states[at].stack)[-1:] == (place.frame,)
            or place.frame in _IMPOSED.values()
        ]
        return bool(self._slow_ns[ends_here].sum() < self._slow_ns[place.states].sum() / 2)

    # ---- Describing it ----

    def _line_at(self, place: _Place) -> Line:
        numbers = np.flatnonzero(place.states & (self._slow_ns > 0)).tolist()
        waiting = self._main_wait(place)
        weights = {
            self._states[at]: float(self._slow_ns[at])
            for at in numbers
            if self._states[at].waiting == waiting
        }
        stack = self._stack_at(place, weights)
        frame = python_part(stack)[-1] if stack else Frame("", None, "")
        is_spread = self._is_spread(place, frame)
        if not is_spread:
            stack = with_usual_native(stack, weights)
        gap_ns = self._means.slow_ns - self._means.typical_ns
        line = Line(
            file=frame.file,
            line=frame.line,
            function=frame.function,
            waiting=waiting,
            on=main_object(weights),
            extra_ns=float(min(self._extra_ns[place.states].sum(), gap_ns)),
            effect=min(max(place.effect, 0), 1),
            samples=self._slow.samples_in(place.states),
            stack=stack,
            holder=main_holder(weights),
            is_spread=is_spread,
            only_in_calls=self._only_in_calls(place),
        )
        frames = [*named_frames(stack), *named_frames(line.holder.stack if line.holder else ())]
        # A comprehension is a frame of its own, on the same line as its caller.
        frames = [each._replace(function="") for each in frames if not each.is_native]
        texts = {frame: self._sampled.source_line(frame) for frame in frames}
        source = tuple(SourceLine(frame, text) for frame, text in texts.items() if text)
        return replace(line, source=source, evidence=line_evidence(line))

    def _is_spread(self, place: _Place, frame: Frame) -> bool:
        """Whether a fair part of the place's time is at other lines than the one to be named."""
        numbers = np.flatnonzero(place.states)
        elsewhere = [at for at in numbers if frame not in self._states[at].stack]
        return bool(self._slow_ns[elsewhere].sum() > _LEAST_SPREAD * self._slow_ns[numbers].sum())

    def _only_in_calls(self, place: _Place) -> int | None:
        """A call with no sample here counts as absent only if the others have many each."""
        times_ns = self._slow.of_each_call(place.states) * self._slow.durations_ns
        # Beside one very long call, the others' time is small even if it made them slow.
        growths_ns = times_ns - self._typical_ns[place.states].sum()
        is_slowed = growths_ns >= self._means.typical_ns
        calls = int(np.count_nonzero((times_ns >= times_ns.mean() / 2) | is_slowed))
        has_many = self._slow.samples_in(place.states) >= _MANY_SAMPLES * calls
        return calls if has_many and calls <= self._slow.calls / 2 else None

    def _main_wait(self, place: _Place) -> str | None:
        """The kind of wait that has most of the place's extra time, or None if running has."""
        effects: dict[str | None, float] = collections.defaultdict(float)
        for at in np.flatnonzero(place.states):
            effects[self._states[at].waiting] += self._effects[at]
        in_slow_calls = np.flatnonzero(place.states & (self._slow_ns > 0))
        return max((self._states[at].waiting for at in in_slow_calls), key=effects.__getitem__)

    def _stack_at(self, place: _Place, weights: dict[State, float]) -> Stack:
        """The usual way to the place. It ends at the busiest line there."""
        cut_stacks = {state: python_part(state.stack) for state in weights}
        if place.frame not in _IMPOSED.values():
            cut_stacks = {state: cut_at(cut_stacks[state], place.frame) for state in weights}
        return heaviest((cut_stacks[state], weight) for state, weight in weights.items())


def _places_of(state: State) -> dict[Frame, float]:
    if state.holder and state.holder.is_collecting:
        return {COLLECTION: _DEEPEST}
    if state.waiting and is_imposed(state.waiting, state.holder):
        return {_IMPOSED[state.waiting]: _DEEPEST}
    places = places_in(python_part(state.stack))
    if state.on == CONNECTION_POOL:  # A whole function must not be said to have waited for a pool.
        return {state.stack[-1]: places[state.stack[-1]]}
    return places
