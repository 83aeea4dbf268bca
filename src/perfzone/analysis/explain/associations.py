"""Words a feature that goes with the slow calls, alone or together with others, as a cause.

The summary only says what the slow calls have, since that is all that an association shows.
"""

from __future__ import annotations

import decimal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS
from perfzone._base.text import approx_duration
from perfzone.analysis.explain.features import Feature
from perfzone.analysis.explain.fit import Fit, Sample
from perfzone.analysis.explain.model import LEAST_EFFECT, Cause, Statement
from perfzone.analysis.explain.partners import Partner
from perfzone.analysis.explain.phrases import (
    and_list,
    number,
    share_in_words,
    share_of_extra,
    short,
    slow_ones,
    where_typical,
)
from perfzone.analysis.explain.resources import Contrast
from perfzone.analysis.explain.sizes import is_input_size, is_unit
from perfzone.analysis.explain.splits import FeatureSplit, Mask
from perfzone.analysis.grouping import UNSET

_MOST_ADDED_BY_ROUNDING = 1.5  # times as many calls as are beyond the exact bound
_RARE = 0.4
_DIGITS = range(3, 18)
_VERBS = {"process": "run in", "cpu": "run on"}  # Calls simply have any other feature.

# What calls do that have many of an event, by a part of its name. The first that fits is taken.
_DEEDS_OF_EVENTS = {
    "major-faults": "wait for pages of memory to be read from the disk",
    "page-faults": "touch more new memory",
    "minor-faults": "touch more new memory",
    "cpu-migrations": "are moved from one CPU to another",
    "branch-misses": "have more branches that the CPU mispredicts",
    "misses": "miss the CPU's caches more often",
    "instructions": "do more work",
}


class _Trait(NamedTuple):
    """What some calls have."""

    marked: Mask
    words: str  # such as "route=/export" or "over 1,000 tokens"


def as_causes(fit: Fit, partners: Sequence[Partner], sample: Sample) -> Iterator[Cause]:
    """A cause for the feature and one for each partner. They share their effect and their words."""
    if fit.feature.usage:
        yield Contrast(fit, fit.feature.usage, sample).as_cause()
        return
    members = [(fit.feature, fit.split), *((each.feature, each.split) for each in partners)]
    if partners:
        effect = np.max([fit.credit, *(each.predicted_shares for each in partners)], axis=0).mean()
        first = fit.feature, partners[0].first_split
        traits = [_trait(feature, split, sample) for feature, split in (first, *members[1:])]
        marked = np.all([trait.marked for trait in traits], axis=0)
        known = np.ones(len(marked), bool)
        predicted = float(partners[-1].predicted_shares.mean())
        deed = f"have {and_list([trait.words for trait in traits])} together"
        has_it = "have that combination"
    else:
        effect, predicted, known = fit.effect(), fit.mean_predicted_share, fit.candidate.known
        trait = _trait(fit.feature, fit.split, sample)
        marked, deed = trait.marked, _deed(fit.feature, fit.split, trait, sample)
        has_it = f"{_VERBS.get(fit.feature.kind, 'have')} {trait.words}"

    stands_for_all = fit.feature.is_sampled and not partners
    share = marked[sample.slow & known if stands_for_all else sample.slow].mean()
    summary = f"{slow_ones(share, sample.noun)} {deed}."
    proof = f"{_how_common(has_it, marked, known, sample)} {_how_slow(marked, predicted, sample)}"
    proof += _how_many_measured(known, sample)
    for feature, split in members:
        is_category = feature.kind == "tag" and feature.is_categorical
        yield Cause(
            feature.kind,
            cause_name(feature, split),
            summary,
            (Statement(proof),),
            float(effect),
            extra_ns=None,
            detail=split.words if is_category else None,
            event=feature.event,
            side=None if feature.is_categorical else split.words,
            share_of_calls=sample.mean(split.marked, known),
        )


def cause_name(feature: Feature, split: FeatureSplit) -> str:
    return split.words if feature.kind == "process" else feature.name


def _trait(feature: Feature, split: FeatureSplit, sample: Sample) -> _Trait:
    name, value = short(feature.name), short(split.words)
    if feature.kind == "process":
        return _Trait(split.marked, value)
    if feature.kind == "cpu":
        return _Trait(split.marked, f"{'CPU' if name == 'cpu' else 'NUMA node'} {value}")
    if split.words == (UNSET if feature.is_categorical else "not set"):
        return _Trait(split.marked, f"no tag {name}")
    if feature.is_categorical:
        return _Trait(split.marked, f"{name}={value}")
    if split.words == "set":
        return _Trait(split.marked, f"the tag {name}")
    if (only := _only_value(feature, split, sample.slow)) is not None:
        return _Trait(feature.values == only, f"{name}={only}")
    marked, bound = _round_bound(feature, split, sample.slow)
    is_count = feature.kind == "counter" or is_unit(feature.name)
    if is_count:
        return _Trait(marked, f"{bound} {name}")
    return _Trait(marked, f"{name} {'of ' if bound.startswith('at') else ''}{bound}")


def _only_value(feature: Feature, split: FeatureSplit, slow: Mask) -> int | None:
    """The whole number that all the marked slow calls share, unless it is a size.

    It may well be an id, for which a bound would mean nothing.
    """
    if feature.kind != "tag" or is_input_size(feature.name):
        return None
    values = np.unique(feature.values[split.marked & slow])
    is_exact = len(values) == 1 and float(values[0]).is_integer() and abs(values[0]) < 2**53
    return int(values[0]) if is_exact else None


def _round_bound(feature: Feature, split: FeatureSplit, slow: Mask) -> tuple[Mask, str]:
    """A round number that the marked slow calls are all beyond, with all the calls that are."""
    is_over = split.words == "over"
    sign = 1 if is_over else -1
    values = sign * feature.values
    among = split.marked & slow if (split.marked & slow).any() else split.marked
    nearest = float(values[among].min())
    most_calls = _MOST_ADDED_BY_ROUNDING * np.count_nonzero(values >= nearest)
    for digits in _DIGITS:
        rounding = decimal.Context(digits, decimal.ROUND_FLOOR)
        bound = float(rounding.create_decimal(repr(nearest)))
        if np.count_nonzero(values >= bound) <= most_calls:
            break
    text = _value(feature, sign * bound, digits)
    if bound == nearest:
        return values >= bound, f"{'at least' if is_over else 'at most'} {text}"
    return values > bound, f"{split.words} {text}"


def _value(feature: Feature, value: float, digits: int = 3) -> str:
    is_time = feature.name.endswith("_ns") and digits == _DIGITS[0]
    return approx_duration(value) if is_time else number(value, digits)


def _deed(feature: Feature, split: FeatureSplit, trait: _Trait, sample: Sample) -> str:
    """What follows "Slow calls"."""
    if feature.kind in _VERBS:
        return f"{_VERBS[feature.kind]} {trait.words}"
    if feature.name == DETAIL_TAGS.get(sample.noun) and split.words != UNSET:
        return f"are for the {feature.name} {short(split.words)}"
    others = feature.values[~sample.slow]
    if feature.is_categorical and is_input_size(feature.name) and len(others):
        sizes = split.words, feature.levels[int(np.bincount(others).argmax())]
        if all(map(str.isdecimal, sizes)) and sizes[0] != sizes[1]:
            return _contrast(feature, int(sizes[0]) > int(sizes[1]), trait.words, sizes[1])
    has_bound = split.words in ("over", "under") and not feature.is_categorical
    if (
        not has_bound
        or np.isnan(others).all()
        or _only_value(feature, split, sample.slow) is not None
    ):
        return f"have {trait.words}"

    usual = float(np.nanmedian(others))
    is_over = split.words == "over"
    if feature.kind == "counter":
        deeds = (deed for part, deed in _DEEDS_OF_EVENTS.items() if part in (feature.event or ""))
        deed = next(deeds, "count more of one event") if is_over else "count less of one event"
        slow = np.median(feature.values[trait.marked & sample.slow])
        return f"{deed}: about {number(slow)} {short(feature.name)}, {where_typical(usual)}"
    return _contrast(feature, is_over, trait.words, _typical_value(feature, usual, trait.marked))


def _contrast(feature: Feature, is_large: bool, value: str, typical_value: str) -> str:
    contrast = f"{value}, where {typical_value} is typical"
    if is_input_size(feature.name):
        return f"have {'large' if is_large else 'small'} inputs: {contrast}"
    return f"have {contrast}"


def _typical_value(feature: Feature, usual: float, marked: Mask) -> str:
    """It has enough digits to differ from the marked calls' values."""
    nearest = feature.values[marked][np.abs(feature.values[marked] - usual).argmin()]
    digits = next((each for each in _DIGITS if number(usual, each) != number(nearest, each)), 3)
    return _value(feature, usual, digits)


def _how_common(has_it: str, marked: Mask, known: Mask, sample: Sample) -> str:
    share = sample.mean(marked, known)
    subject = f"Only {share_in_words(share)}" if share < _RARE else f"About {share:.0%}"
    return f"{subject} of all {'' if known.all() else 'measured '}{sample.noun}s {has_it}."


def _how_many_measured(known: Mask, sample: Sample) -> str:
    """Returns nothing if all the slow calls were."""
    measured, slow = np.count_nonzero(known & sample.slow), np.count_nonzero(sample.slow)
    if measured == slow:
        return ""
    return f" It was measured for only {measured:,} of the {slow:,} slow {sample.noun}s."


def _how_slow(marked: Mask, predicted_share: float, sample: Sample) -> str:
    if predicted_share < LEAST_EFFECT:
        return "Most of them are not slow, so there is more to it."
    usual = approx_duration(sample.median(sample.durations_ns, marked))
    share = share_of_extra(predicted_share)
    return f"They usually take {usual}{sample.unit}, which can explain {share}."
