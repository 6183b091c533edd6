"""What the pictures hold, read back from their artists."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from scipy.cluster import hierarchy
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from support import blobs, run_python

import fast_cluster as fc
from fast_cluster import _plot
from fast_cluster._input import Schema
from fast_cluster._plot.canvas import COLORS, color_of


@pytest.fixture
def ax():
    return _plot.detached_axes()


def points_by_color(ax):
    return {to_hex(each.get_facecolor()[0]): each.get_offsets().data for each in ax.collections}


def test_rows_have_their_clusters_colours_and_noise_is_grey_and_beneath():
    X = blobs(300, 2, 3)
    fit = fc.dbscan(X, 0.5, 5)
    ax = fit.plot(X)
    drawn = points_by_color(ax)
    plt.close(ax.figure)
    assert next(iter(drawn)) == "#bbbbbb"
    for cluster in range(-1, fit.n_clusters):
        assert np.array_equal(drawn[color_of(cluster)], X[fit == cluster])


@pytest.mark.parametrize("d", [3, 60])
@pytest.mark.parametrize("standardize", [False, True])
def test_more_columns_lie_on_their_principal_axes(ax, d, standardize):
    X = blobs(400, d, 4) * np.linspace(1, 5, d) + 1e6
    fit = fc.kmeans(X, 4, standardize=standardize)
    assert fit.plot(X, ax=ax) is ax
    expected = PCA(2).fit_transform((X - 1e6) / (X.std(axis=0) if standardize else 1))
    for cluster, center in enumerate(ax.lines[0].get_xydata()):
        drawn = points_by_color(ax)[color_of(cluster)]
        np.testing.assert_allclose(abs(drawn), abs(expected[fit == cluster]), atol=1e-4)
        np.testing.assert_allclose(center, drawn.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("d", [2, 4])
@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_ellipses_hold_two_standard_deviations(ax, d, covariance):
    rng = np.random.default_rng(0)
    fit = fc.gmm(blobs(500, d, 1) @ rng.normal(size=(d, d)), 1, covariance=covariance)
    X = fit.sample(20_000)
    fc.gmm(X, 1, covariance=covariance, standardize=covariance != "spherical").plot(X, ax=ax)
    [ellipse] = ax.patches
    unit = ellipse.get_patch_transform().inverted().transform(ax.collections[0].get_offsets())
    np.testing.assert_allclose(np.cov(unit.T), np.eye(2) / 4, atol=0.02)


def test_a_mixtures_axes_do_not_depend_on_units():
    X = blobs(300, 3, 2)
    one, other = (
        fc.gmm(rows, 1).plot(rows, ax=_plot.detached_axes()) for rows in (X, X * [1, 1e4, 1])
    )
    np.testing.assert_allclose(*(ax.collections[0].get_offsets() for ax in (one, other)), atol=1e-4)


def test_a_million_rows_are_thinned_but_keep_every_outlier(ax):
    X = np.r_[np.random.default_rng(0).random((10**6, 2)), [[5, 5]]]
    fc.dbscan(X, 1, 2).plot(X, ax=ax)
    drawn = points_by_color(ax)
    assert drawn[color_of(-1)].tolist() == [[5, 5]]
    assert 10_000 < len(drawn[color_of(0)]) < 50_000


def pixels_of(ax, box=None):
    """How many pixels within the axes, or a box in data units, have each cluster's colour."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    corners = ax.bbox.get_points() if box is None else ax.transData.transform(box)
    (left, low), (right, high) = corners.astype(int)
    image = np.asarray(canvas.buffer_rgba())[::-1][low:high, left:right, :3] / 255
    return np.array([(abs(image - to_rgb(c)).max(axis=2) < 0.03).sum() for c in COLORS])


@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_few_far_rows_do_not_shrink_the_rest(ax, d):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=60_000)
    X = (np.c_[labels, labels % 2, labels // 2, labels] + rng.normal(0, 0.05, (60_000, 4)))[:, :d]
    X[:6] = rng.normal(size=(6, d)) * 3000
    fc.dbscan(X, 0.1, 50).plot(X, ax=ax)
    assert pixels_of(ax)[:4].min() > 300
    assert "6 far outside" in ax.get_title()
    assert all(abs(line.get_xydata() - 0.5).max(axis=1).min() == 0.5 for line in ax.lines)
    assert ax.lines


def test_small_far_clusters_stay_in_view(ax):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[:40] += 500
    X[40:80] -= 500
    fc.kmeans(X, 3).plot(X, ax=ax)
    assert np.ptp(ax.get_xlim()) > 1000


@pytest.mark.parametrize("n", [6000, 120_000])
def test_a_cell_of_ratings_shows_its_mix(ax, n):
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 10, 20], [n // 2, n // 3, n // 6])
    fc.dbscan(groups, 1, 2).plot(rng.integers(1, 7, (n, 2)), ax=ax)
    # Dots smaller than a pixel would blend.
    ax.figure.set_dpi(400)
    counts = pixels_of(ax, [[0.5, 0.5], [3.5, 6.5]])[:3]
    np.testing.assert_allclose(counts / counts.sum(), [1 / 2, 1 / 3, 1 / 6], atol=0.07)


@pytest.mark.parametrize("k", [31, 150])
def test_touching_clusters_differ_in_colour(ax, k):
    X = np.random.default_rng(k).random((4000, 2))
    fit = fc.kmeans(X, k)
    fit.plot(X, ax=ax)
    color_at = {}
    for each in ax.collections:
        colors = np.broadcast_to(each.get_facecolor(), (len(each.get_offsets()), 4))
        color_at |= zip(map(tuple, each.get_offsets().data), map(to_hex, colors), strict=True)
    colors = np.array([color_at[tuple(row)] for row in X])
    a, b = KDTree(X).query_pairs(0.03, output_type="ndarray").T
    assert np.array_equal(colors[a] == colors[b], fit[a] == fit[b])


def test_neighbouring_branches_differ_in_colour(ax):
    fc.linkage(np.random.default_rng(3).random((50, 2))).plot(k=50, ax=ax)
    [lines, _] = ax.collections
    stems = zip(lines.get_segments(), lines.get_color(), strict=True)
    colors = dict(sorted((stem[0, 0], to_hex(color)) for stem, color in stems if stem[0, 1] == 0))
    assert all(len({colors[at + step] for step in range(9)}) == 9 for at in range(42))


def test_longitude_runs_across(ax):
    X = [[10.0, 50.0], [10.1, 50.1]]
    fc.dbscan(X, 50, 2, metric="haversine_km").plot(X, ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[50, 10], [50.1, 10.1]]
    assert ax.get_xlabel() == "longitude"


def test_one_column_is_a_stacked_histogram(ax):
    X = [0, 0.1, 0.2, 5, 5.1, 9]
    fc.dbscan(X, 1, 2).plot(X, ax=ax)
    counts = [(bars.get_data().values - bars.get_data().baseline).sum() for bars in ax.patches]
    assert counts == [1, 3, 2]


def test_names_are_text_not_mathematics(ax):
    X = pd.DataFrame({"$a^$": [0.0, 1, 9], "$\\b$": ["$_$", "$_$", "c"], "unused": [1, 2, 3]})
    fc.dbscan(X.iloc[:, :2], 0.3, 1, metric="gower").plot(X, ax=ax)
    assert (ax.get_xlabel(), ax.get_yticklabels()[0].get_text()) == ("$a^$", "$_$")
    _plot.write(ax, io.BytesIO(), "svg")
    ax.clear()
    fc.linkage([[0], [1]]).plot(labels=["$^$", "$_$"], ax=ax)
    _plot.write(ax, io.BytesIO(), "svg")


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (np.ones((4, 3)), None),
        ([[1.0, 2.0, 3.0]], None),
        (blobs(4, 5, 2), "cosine"),
        (blobs(4, 5, 2), "correlation"),
        (1 - np.eye(4), "precomputed"),
        (pd.DataFrame({"a": [1, None, 3], "b": ["x", "y", None], "c": [None] * 3}), "gower"),
    ],
)
def test_awkward_rows_are_all_drawn(ax, X, metric):
    fc.dbscan(X, 0.5, 1, metric=metric).plot(X, ax=ax)
    drawn = np.concatenate(list(points_by_color(ax).values()))
    assert drawn.shape == (len(X), 2)
    assert np.isfinite(drawn).all()


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_a_small_dendrogram_is_scipys(ax, method):
    tree = fc.linkage(blobs(30, 2, 3), method)
    tree.plot(ax=ax)
    drawing = hierarchy.dendrogram(tree.Z, no_plot=True)
    corners = np.stack([(np.array(drawing["icoord"]) - 5) / 10, drawing["dcoord"]], axis=-1)
    assert set(map(tuple, np.concatenate(ax.collections[0].get_segments()))) == set(
        map(tuple, corners.reshape(-1, 2))
    )
    assert [name.get_text() for name in ax.get_xticklabels()] == drawing["ivl"]


@pytest.mark.parametrize("n", [40, 5000])
@pytest.mark.parametrize("by_k", [True, False])
def test_the_leaves_have_the_colours_of_the_cut(ax, n, by_k):
    tree = fc.linkage(blobs(n, 2, 5))
    cut = tree.cut(k=5)
    tree.plot(*([5] if by_k else [None, cut]), ax=ax)
    lines, wedges = ax.collections
    drawn = {}
    for ((x, y), _), color in zip(lines.get_segments(), lines.get_color(), strict=True):
        drawn |= {int(x): to_hex(color)} if y == 0 else {}
    for wedge, color in zip(wedges.get_paths(), wedges.get_facecolor(), strict=False):
        first, _, last = wedge.vertices[:3, 0].astype(int)
        drawn |= dict.fromkeys(range(first, last + 1), to_hex(color))
    assert drawn == dict(enumerate(map(color_of, cut.labels[tree.order])))
    assert len(lines.get_segments()) < 1000


def test_a_deep_chain_and_a_flat_tree(ax):
    n, steps = 100_000, np.arange(99_999.0)
    Z = np.c_[steps + 1, np.r_[0, n + steps[:-1]], steps, steps + 2]
    fc.Dendrogram({"Z": Z}, Schema(1)).plot(k=3, ax=ax)
    assert len(ax.collections[0].get_segments()) < 20_000
    assert fc.linkage([[1], [1]]).plot(k=2, ax=ax).get_ylim() == (0, 1)


def test_the_choice_is_marked_on_a_sorted_curve(ax):
    _plot.choice([4, 2, 3], [np.inf, 7, 5], 3, "BIC", ax)
    np.testing.assert_equal(ax.lines[0].get_xydata(), [[2, 7], [3, 5], [4, np.nan]])
    assert (ax.lines[1].get_xydata().tolist(), ax.get_ylabel()) == ([[3, 5]], "BIC")


def test_refusals(ax):
    X = blobs(5, 2, 1)
    tree = fc.linkage(X)
    with pytest.raises(ValueError, match="the 5 rows that were clustered, but has 3"):
        tree.cut(k=2).plot(X[:3], ax=ax)
    with pytest.raises(ValueError, match="each of 5 rows, but has 1"):
        tree.plot(labels=["a"], ax=ax)
    with pytest.raises(ValueError, match="give only one"):
        tree.plot(2, tree.cut(k=2), ax=ax)
    with pytest.raises(TypeError, match="ax must be"):
        tree.plot(ax=ax.figure)


def test_extras_load_only_when_used_and_say_how_to_install():
    printed = run_python(
        "import sys, fast_cluster as fc\n"
        "print({'matplotlib', 'polars', 'fast_cluster._storage'} & set(sys.modules))\n"
        "sys.modules['matplotlib'] = None\n"
        "try: fc.dbscan([0], 1, 1).plot([0])\n"
        "except ImportError as error: print(error)"
    )
    assert printed.startswith("set()\nplotting needs the plot extra")
    assert 'pip install ".[plot]"' in printed


def test_merges_at_infinity_are_drawn_above_the_rest(ax):
    Z = np.array([[0, 1, 2, 2], [2, 3, np.inf, 3]])
    _plot.dendrogram(Z, np.array([2, 0, 1]), lambda: range(3), None, ax)
    top = np.concatenate(ax.collections[0].get_segments())[:, 1].max()
    assert 2 < top == ax.get_yticks()[-1] < ax.get_ylim()[1]
    assert ax.get_yticklabels()[-1].get_text() == "∞"
