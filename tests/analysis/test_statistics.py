"""The statistics and the significance tests, beside IREE's reference outputs and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from perfzone.analysis.explain.series import Column, correlations
from perfzone.analysis.stats.correlation import correlate
from perfzone.analysis.stats.modes import otsu_split
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.significance import fisher_exact, fisher_exact_by_runs
from perfzone.analysis.stats.subsamples import stratified_sample
from perfzone.analysis.stats.trends import densest_run, kendall_tau


def test_the_corrected_reference_values(golden):
    cases = golden("buckets.json")["cases"]
    assert len(cases) == 6
    for case in cases:
        expected = case["corrected"]
        ranked = {
            name: Ranked(np.array(case[name]), case["bucket_count"])
            for name in ("duration", "counter")
        }
        for name, series in ranked.items():
            assert series.mean() == pytest.approx(expected[name]["mean"])
            assert list(series.bucket_means()) == pytest.approx(expected[name]["bucket_means"])
        found = correlate(ranked["duration"], ranked["counter"], with_table=True)
        assert found.pearson == pytest.approx(expected["correlation"])
        assert np.array(found.table) == pytest.approx(np.array(expected["table"]))


def agrees_with_scipy(a, b, buckets):
    """Asserts that the two series correlate as SciPy says. A negative value stands for none."""
    columns = {"a": Column(a, None, buckets), "b": Column(b, None, buckets)}
    (found,) = correlations(columns, {}, with_tables=True)
    known = (a >= 0) & (b >= 0)
    a, b = a[known], b[known]
    assert found.calls == len(a)
    if len(set(a)) < 2 or len(set(b)) < 2:
        assert found.pearson is found.spearman is None
        return
    assert found.pearson == pytest.approx(
        scipy.stats.pearsonr(a - a.min(), b - b.min())[0], abs=1e-9
    )
    assert found.spearman == pytest.approx(scipy.stats.spearmanr(a, b)[0], abs=1e-9)
    assert set(np.round(np.sum(found.table, axis=0), 9)) <= {0, 1}


VALUES = st.one_of(st.integers(-1, 5), st.integers(0, 10**15))


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=60), st.integers(1, 20))
def test_correlations_agree_with_scipy_where_both_have_values(pairs, buckets):
    agrees_with_scipy(*np.array(pairs).T, buckets)


@pytest.mark.parametrize("scale", [3, 10**4, 10**6, 10**9])
def test_long_series_agree_with_scipy_whether_they_are_counted_or_sorted(scale):
    random = np.random.default_rng(scale)
    a = (random.lognormal(0, 1, 100_000) * scale).astype(np.int64)
    agrees_with_scipy(a, a // 3 + random.poisson(scale, len(a)), 16)
    means = [part.mean() for part in np.split(np.sort(a), 16)]
    assert Column(a, None, 16).summary("a").bucket_means == pytest.approx(means)


def test_large_integers_that_differ_little_still_correlate():
    steps = np.arange(50)
    agrees_with_scipy(2**62 + steps, steps**2, 4)


def assert_is_hypergeometric_tail(hits, slow, marked, calls, exact):
    p_value = fisher_exact(hits, slow, marked, calls)
    no_more_than_expected = hits * calls <= slow * marked
    if no_more_than_expected:  # This is the shortcut, which must never hide a small p-value.
        assert p_value == 1
        assert exact > 0.499
    else:
        assert p_value == pytest.approx(exact, rel=1e-3, abs=1e-300)


@given(st.integers(2, 100_000), st.data())
def test_the_p_value_is_the_hypergeometric_tail(calls, data):
    slow = data.draw(st.integers(1, calls))
    marked = data.draw(st.integers(1, calls))
    hits = data.draw(st.integers(max(0, slow + marked - calls), min(slow, marked)))
    exact = scipy.stats.hypergeom.sf(hits - 1, calls, marked, slow)
    assert_is_hypergeometric_tail(hits, slow, marked, calls, exact)


def test_the_shortcut_ends_at_the_expected_number_of_hits():
    """Random tables are seldom near that boundary, so this tries every table of one size."""
    calls = 20
    for slow, marked in itertools.product(range(1, calls + 1), repeat=2):
        possible_hits = np.arange(max(0, slow + marked - calls), min(slow, marked) + 1)
        tails = scipy.stats.hypergeom.sf(possible_hits - 1, calls, marked, slow)
        for hits, exact in zip(possible_hits.tolist(), tails, strict=True):
            assert_is_hypergeometric_tail(hits, slow, marked, calls, exact)


def test_a_burst_is_one_piece_of_evidence():
    calls = np.arange(1000)
    burst = calls // 10 == 7
    scattered = calls % 100 == 7
    assert fisher_exact_by_runs(marked=calls // 100 == 0, slow=burst) == pytest.approx(0.1)
    assert fisher_exact_by_runs(marked=calls % 10 == 7, slow=scattered) < 1e-9


@pytest.mark.parametrize("slope", [-1, 0, 0.3])
def test_kendalls_tau_agrees_with_scipy(slope):
    order = np.arange(10)
    values = slope * order + np.random.default_rng(0).normal(size=len(order))
    assert kendall_tau(values) == pytest.approx(scipy.stats.kendalltau(order, values).statistic)


def test_otsus_threshold_leaves_the_least_variance_within_the_classes():
    values = np.sort(np.random.default_rng(0).lognormal(size=50))

    def squares_within(cut):
        return sum(len(part) * part.var() for part in np.split(values, [cut]))

    assert otsu_split(values) == min(range(1, len(values)), key=squares_within)


@pytest.mark.parametrize("count", [201, 299, 1000, 12_345])
def test_a_stratified_sample_has_one_index_in_each_hundredth_to_the_very_end(count):
    edges = np.arange(101) * count // 100
    counts, _ = np.histogram(stratified_sample(count, 100), edges)
    assert counts.tolist() == [1] * 100


@given(st.lists(st.booleans(), max_size=30))
def test_no_run_is_denser_than_the_densest(values):
    def score(start, end):
        return sum(values[start:end]) - (end - start) / 4

    runs = itertools.combinations_with_replacement(range(len(values) + 1), 2)
    assert score(*densest_run(np.array(values, bool), 1 / 4)) == max(score(*run) for run in runs)


def test_a_weight_counts_as_that_many_repeats():
    random = np.random.default_rng(1)
    a, weights = random.integers(-1, 50, 500), random.integers(1, 9, 500)
    b = a + random.normal(0, 10, 500)
    sample = {"a": Column(a, weights, 4), "b": Column(b, weights, 4)}
    whole = {
        name: Column(np.repeat(each.values, weights), None, 4) for name, each in sample.items()
    }
    (found,), (expected,) = (correlations(each, {}, with_tables=True) for each in (sample, whole))
    assert (found.calls, found.table) == (expected.calls, expected.table)
    assert (found.pearson, found.spearman) == pytest.approx((expected.pearson, expected.spearman))
    assert sample["a"].summary("a").bucket_means == whole["a"].summary("a").bucket_means
