"""IREE's statistics and the tests against chance, beside the reference outputs and SciPy."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from perfzone.analysis.explain.series import Column, Ranked, correlate, correlations
from perfzone.analysis.stats.significance import chance_in_runs, chance_of_at_least
from perfzone.render.statistics import table_lines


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
            assert series.series(name).mean == pytest.approx(expected[name]["mean"])
            assert list(series.series(name).bucket_means) == pytest.approx(
                expected[name]["bucket_means"]
            )
            assert series.bucket_of_code[series.codes].tolist() == expected[name]["bucket_indices"]
        found = correlate(("a", "b"), *ranked.values(), True)
        assert found.pearson == pytest.approx(expected["correlation"])
        assert np.array(found.table) == pytest.approx(np.array(expected["table"]))
        assert "".join(f"{line}\n" for line in table_lines(found.table)) == expected["table_text"]


def agrees_with_scipy(a, b, buckets):
    columns = {"a": Column(a, buckets), "b": Column(b, buckets)}
    (found,) = correlations(columns, {}, True)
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
def test_so_do_those_of_long_series_whichever_way_they_are_ranked(scale):
    random = np.random.default_rng(scale)
    a = (random.lognormal(0, 1, 100_000) * scale).astype(np.int64)
    agrees_with_scipy(a, a // 3 + random.poisson(scale, len(a)), 16)
    means = [part.mean() for part in np.split(np.sort(a), 16)]
    assert Ranked(a, 16).series("a").bucket_means == pytest.approx(means)


@given(st.integers(2, 100_000), st.data())
def test_chance_is_the_hypergeometric_tail(calls, data):
    slow, marked = (data.draw(st.integers(1, calls)) for _ in range(2))
    hits = data.draw(st.integers(max(0, slow + marked - calls), min(slow, marked)))
    exact = scipy.stats.hypergeom.sf(hits - 1, calls, marked, slow)
    found = chance_of_at_least(hits, slow, marked, calls)
    assert found == pytest.approx(exact, rel=1e-3, abs=1e-300) or (found == 1 and exact > 0.3)


def test_a_burst_is_one_piece_of_evidence():
    calls = np.arange(1000)
    burst, scattered = (calls // 10 == 7), (calls % 100 == 7)
    assert chance_in_runs(calls // 100 == 0, burst) == pytest.approx(0.1)
    assert chance_in_runs(calls % 10 == 7, scattered) < 1e-9
