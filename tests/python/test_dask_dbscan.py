"""DBSCAN on Dask against the fit in memory, wherever the cells' borders fall."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_dask import DBSCAN, X, assert_same_fit, da, fcd, local_threads  # noqa: F401 (a fixture)

import fast_cluster as fc


@st.composite
def dbscan_cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, 900))
    metrics = ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "haversine_km"]
    metric = draw(st.sampled_from(metrics))
    if metric == "haversine_km":
        rows = np.c_[np.clip(rng.normal(75, 9, n), -90, 90), rng.normal(180, 60, n) % 360 - 180]
        eps = draw(st.sampled_from([60, 150]))
    elif metric in ("cosine", "correlation"):
        rows, eps = (
            rng.normal(size=(n, 3 + (metric != "cosine"))),
            draw(st.sampled_from([3e-3, 0.02])),
        )
    else:
        d = draw(st.integers(1, 3))
        # Tenths put many pairs within rounding of eps, and many rows on the cuts.
        rows = rng.integers(int((3 * n) ** (1 / d)) + 1, size=(n, d)) * 0.1
        eps = draw(st.sampled_from([0.1, 0.2]))
    weights = draw(st.sampled_from([None, np.r_[1, rng.choice([0, 0.1, 1, 2], n - 1)]]))
    options = {"metric": metric, "sample_weight": weights, "min_pts": draw(st.integers(1, 6))}
    ends = np.sort(rng.integers(n + 1, size=draw(st.integers(0, 9))))
    sizes = tuple(np.diff(ends, prepend=0, append=n).tolist())
    return rows.astype(draw(st.sampled_from(["f4", "f8"]))), sizes, eps, options


@settings(max_examples=120)
@given(dbscan_cases())
def test_dbscan_equals_the_fit_in_memory(case):
    rows, sizes, eps, options = case
    found = fcd.dbscan(da.from_array(rows, chunks=(sizes, -1)), eps, **options)
    expected, new = fc.dbscan(rows, eps, **options), rows[::2] * 0.99
    np.testing.assert_equal(found.compute()._state, expected._state)
    np.testing.assert_array_equal(found.predict(new), expected.predict(new))


@pytest.mark.parametrize("metric", ["cosine", "correlation", "spearman", "sqeuclidean"])
@pytest.mark.parametrize("eps", [0.002, 0.6, 1.0])
def test_dbscan_with_rows_that_have_no_direction(metric, eps):
    rows = X[:600] * (np.arange(600) % 7 > 0)[:, None]
    found = fcd.dbscan(da.from_array(rows, chunks=(100, 3)), eps, 4, metric=metric)
    assert_same_fit(found, fc.dbscan(rows, eps, 4, metric=metric), *DBSCAN)


def test_dbscan_through_several_stages_of_exchange():
    rows = np.random.default_rng(0).normal(size=(20_000, 2)).cumsum(0) * [1, 100]
    blocks = da.from_array(rows, chunks=(450, 2))
    found = fcd.dbscan(blocks, 0.02, 6, standardize=True)
    expected = fc.dbscan(rows, 0.02, 6, standardize=True)
    assert len(found._state["models"]) > 32
    assert_same_fit(found, expected, *DBSCAN, "is_border", "is_noise", "sizes")
    np.testing.assert_array_equal(found.predict(blocks).compute(), expected.labels)
    np.testing.assert_array_equal(found.model.predict(rows), expected.labels)


def test_dbscan_does_not_copy_a_dense_lump_to_every_cell():
    found = fcd.dbscan(da.random.default_rng(0).random((100_000, 2), chunks=(5000, 2)), 2, 5)
    assert (found.n_clusters, len(found._state["models"])) == (1, 1)
