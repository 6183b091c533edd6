"""Summaries, plots and scores of sparse rows, against those of the same rows made dense."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from support import blobs

import fast_cluster as fc
from fast_cluster import _plot

X = blobs(300, 12, 3)
X[np.abs(X) < 3] = X[:, 5] = 0
SPARSE = scipy.sparse.csr_array(X)


def drawn(fit, rows):
    ax = fit.plot(rows, ax=_plot.detached_axes())
    return np.concatenate([each.get_offsets() for each in ax.collections]), ax


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_a_summary_is_the_dense_one(form):
    fit, rows = fc.dbscan(SPARSE, 5, 5), X.copy()
    rows[3, 0] = np.nan
    for weights in None, np.arange(300) % 3:
        found = fit.summary(scipy.sparse.csr_matrix(rows).asformat(form), sample_weight=weights)
        expected = fit.summary(rows, sample_weight=weights)
        assert found.columns == expected.columns
        assert_allclose(list(found.values()), list(expected.values()), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"standardize": True}])
@pytest.mark.parametrize("d", [2, 12])
def test_a_plot_and_a_score_are_the_dense_ones(options, d):
    dense = X[:, :d] + (d == 2)
    sparse, fit = scipy.sparse.csr_array(dense), fc.kmeans(dense, 3, **options)
    (found, ax), (expected, dense_ax) = drawn(fit, sparse), drawn(fit, dense)
    assert_allclose(found, expected, atol=1e-9)
    assert ax.get_xlabel() == dense_ax.get_xlabel()
    for centers, dense_centers in zip(ax.lines, dense_ax.lines, strict=True):
        assert_allclose(centers.get_xydata(), dense_centers.get_xydata(), atol=1e-9)
    assert fc.silhouette(sparse, fit) == pytest.approx(fc.silhouette(dense, fit))


def test_memory_does_not_grow_with_the_columns():
    stored = SPARSE.tocoo()
    wide = scipy.sparse.csr_array((stored.data, (stored.row, stored.col * 10**7)), (300, 10**9))
    fit = fc.kmedoids(wide, 3)
    expected, _ = drawn(fit, X)
    tracemalloc.start()
    table, (found, _) = fit.summary(wide), drawn(fit, wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    assert_allclose(found, expected, atol=1e-9)
    means = np.array([X[fit == cluster].mean(axis=0) for cluster in range(3)])
    for column in np.abs(means).argmax(axis=1):
        assert_allclose(table[f"x{column * 10**7}"], means[:, column])


def test_reordered_rows():
    fit, cut = fc.kmedoids(SPARSE, 3), fc.linkage(SPARSE).cut(3)
    assert_allclose(fit.summary(SPARSE[::-1].tocsc()).x0, fit.summary(X).x0)
    with pytest.raises(ValueError, match="another order"):
        cut.summary(SPARSE[::-1])


@pytest.mark.filterwarnings("ignore:the best k")
@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"standardize": True}])
@pytest.mark.parametrize("weights", [None, np.arange(300) % 3])
def test_choose_k(options, weights):
    found, expected = (
        fc.choose_k(rows, [2, 3, 6], method="kmedoids", sample_weight=weights, **options)
        for rows in (SPARSE, X)
    )
    assert_allclose(found.table.silhouette, expected.table.silhouette)


def test_refusals():
    fit, broken = fc.kmedoids(SPARSE, 3), SPARSE.copy()
    broken.indices[0] = 99
    for use in fit.summary, fit.plot:
        with pytest.raises(ValueError, match="the 300 rows that were clustered, but has 9"):
            use(SPARSE[:9])
        with pytest.raises(ValueError, match="malformed"):
            use(broken)
