"""Words a feature that goes with the slow calls, alone or together with others, as a cause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.features import Feature
from perfzone.analysis.explain.fit import Fit, Sample
from perfzone.analysis.explain.model import LEAST_EFFECT, NAME_WIDTH, Cause
from perfzone.analysis.explain.partners import Partner
from perfzone.analysis.explain.resources import Contrast
from perfzone.analysis.explain.splits import FeatureSplit, Mask, format_value


def as_causes(fit: Fit, partners: Sequence[Partner], sample: Sample) -> Iterator[Cause]:
    """A cause for the feature and one for each partner. All have the effect of the whole group."""
    if fit.feature.usage:
        yield Contrast(fit, fit.feature.usage, sample).as_cause()
        return
    shares = [fit.credit, *(partner.predicted_shares for partner in partners)]
    effect = float(np.max(shares, axis=0).mean()) if partners else fit.effect()

    feature, split = fit.feature, fit.split
    shares_of_calls = _shares(split.marked, fit.candidate.known, sample)
    sentences = [f"It goes with {_condition(feature, split)}: {shares_of_calls}."]
    if feature.is_categorical:
        sentences.append(_contrast_durations(split.marked, sample))
    else:
        sentences += _contrast_values(feature, split.marked, sample.slow)
    sentences.append(_prediction("It predicts", fit.mean_predicted_share))
    yield _cause(feature, split, sentences, effect)

    conditions = [_condition(feature, partner.first_split) for partner in partners[:1]]
    for partner in partners:
        feature, split = partner.feature, partner.split
        condition = _condition(feature, split)
        known = np.ones(len(sample.slow), bool)
        sentences = [
            f"It goes with {condition} together with {' and '.join(conditions)}: "
            f"{_shares(partner.together, known, sample)}.",
            _contrast_durations(partner.together, sample),
            _prediction("Together they predict", float(partner.predicted_shares.mean())),
        ]
        yield _cause(feature, split, sentences, effect)
        conditions.append(condition)


def _cause(feature: Feature, split: FeatureSplit, sentences: list[str], effect: float) -> Cause:
    value = split.words if feature.kind == "tag" and feature.is_categorical else None
    name, evidence = cause_name(feature, split), " ".join(sentences)
    return Cause(feature.kind, name, evidence, effect, None, value, event=feature.event)


def cause_name(feature: Feature, split: FeatureSplit) -> str:
    return split.words if feature.kind == "process" else feature.name


def _condition(feature: Feature, split: FeatureSplit) -> str:
    name, value = shorten(feature.name, NAME_WIDTH), shorten(split.words, NAME_WIDTH)
    if feature.kind == "process":
        return value
    return f"{name}={value}" if feature.is_categorical else f"{name} {value}"


def _shares(marked: Mask, known: Mask, sample: Sample) -> str:
    """A share is given only of calls that were measured, and then it says how many those are."""
    of_all = _percent(sample.mean(marked, known))
    measured = known & sample.slow
    if np.array_equal(measured, sample.slow):
        return f"{marked[measured].mean():.0%} of the slow calls, against {of_all} of all"
    return (
        f"{np.count_nonzero(marked & measured):,} of the {np.count_nonzero(measured):,} slow calls "
        f"for which it was measured, against {of_all} of all such calls. It was not measured for "
        f"{np.count_nonzero(sample.slow & ~known):,} more"
    )


def _contrast_durations(marked: Mask, sample: Sample) -> str:
    durations_ns = sample.durations_ns
    words = f"Such calls have a median of {approx_duration(sample.median(durations_ns, marked))}"
    if not marked.all():
        words += f", against {approx_duration(sample.median(durations_ns, ~marked))}"
    return f"{words}."


def _contrast_values(feature: Feature, marked: Mask, slow: Mask) -> Iterator[str]:
    """A numeric feature's median in the marked slow calls and in the calls that are not slow."""
    is_set = ~np.isnan(feature.values)
    of_slow = feature.values[is_set & slow & marked]
    of_others = feature.values[is_set & ~slow]
    if len(of_slow) and len(of_others):
        yield (
            f"Their median is {format_value(np.median(of_slow))}, against "
            f"{format_value(np.median(of_others))}."
        )


def _prediction(subject: str, share: float) -> str:
    if share < LEAST_EFFECT:
        return "Most such calls are not slow."
    return f"{subject} {share:.0%} of the slow calls' extra time."


def _percent(share: float) -> str:
    """Below 10%, it keeps two significant digits."""
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
