import copy
import pickle
import signal
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist
from support import benchmark, blobs

import fast_cluster as fc

CRITERIA = ["diameter", "radius"]


def assert_same_tree(a, b):
    np.testing.assert_equal(a._get_state(), b._get_state())


def assert_summarises(tree, X, weights, criterion, budget):
    X = X.astype(float)
    assert tree.n_seen == len(X)
    assert tree.counts.sum() == pytest.approx(weights.sum(), rel=1e-12)
    if weights.any():
        room = 1e-11 * (weights @ np.abs(X)).max()
        np.testing.assert_allclose(tree.linear_sums.sum(0), weights @ X, atol=room)
    assert tree.square_sums.sum() == pytest.approx(weights @ (X * X).sum(1), rel=1e-11)
    assert np.all((tree.diameters if criterion == "diameter" else tree.radii) <= tree.threshold)
    assert tree.n_subclusters == len(tree.centers) <= (budget or len(X))


def error_of(X, centers):
    return np.mean(cKDTree(centers).query(X)[0] ** 2)


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(1, 1500)), draw(st.sampled_from([1, 2, 3, 5, 13, 43]))
    X = draw(
        st.sampled_from(
            [
                blobs(n, d, 5, rng),
                rng.integers(4, size=(n, d)).astype(float),
                np.sort(rng.lognormal(sigma=4, size=(n, d)), axis=0),
                rng.normal(size=(n, d)).cumsum(0).astype(np.float32),
            ]
        )
    )
    weights = draw(st.sampled_from([np.ones(n), rng.choice([0, 1, 2.5, 40], n)]))
    options = {
        "threshold": draw(st.sampled_from([0.0, 0.3, 2.0])),
        "max_subclusters": draw(st.sampled_from([None, 1, 2, 7, 60, 300])),
        "criterion": draw(st.sampled_from(CRITERIA)),
        "branching": draw(st.sampled_from([2, 3, 8, 32, 50, 10**12])),
    }
    return X, weights, options, np.sort(rng.integers(n + 1, size=draw(st.integers(1, 6))))


@given(cases())
def test_features_add_up_through_inserts_and_rebuilds(case):
    X, weights, options, _ = case
    tree = fc.BirchTree(**options).update(X, sample_weight=weights)
    assert_summarises(tree, X, weights, options["criterion"], options["max_subclusters"])
    assert tree.threshold >= options["threshold"]
    if options["max_subclusters"] is None:
        assert tree.threshold == options["threshold"]


@given(cases())
def test_features_add_up_through_merges(case):
    X, weights, options, ends = case
    total = fc.BirchTree(**options)
    for rows, part_weights in zip(np.split(X, ends), np.split(weights, ends), strict=True):
        part = fc.BirchTree(**options).update(rows, sample_weight=part_weights)
        before, least = copy.copy(part), max(total.threshold, part.threshold)
        assert total.merge(part).threshold >= least
        assert_same_tree(part, before)
    assert_summarises(total, X, weights, options["criterion"], options["max_subclusters"])


@given(cases())
def test_neither_chunk_ends_nor_pickling_matter(case):
    X, weights, options, ends = case
    tree = fc.BirchTree(**options)
    for rows, part_weights in zip(np.split(X, ends), np.split(weights, ends), strict=True):
        tree = pickle.loads(pickle.dumps(tree.update(rows, sample_weight=part_weights)))
    assert_same_tree(tree, fc.BirchTree(**options).update(X, sample_weight=weights))


@pytest.mark.parametrize("d", [2, 20, 50])
def test_routing_ahead_on_threads_equals_inserting_in_small_chunks(d):
    X = blobs(120_000, d, 9)
    tree = fc.BirchTree(max_subclusters=400)
    for chunk in [*X[:300, None], *np.array_split(X[300:], 300)]:
        tree.update(chunk)
    for n_threads in (1, 3, 8):
        assert_same_tree(fc.BirchTree(max_subclusters=400).update(X, n_threads=n_threads), tree)


@pytest.mark.parametrize(
    "options",
    [{"max_subclusters": 3000}, {"max_subclusters": 1}, {"threshold": 1.0, "branching": 3}],
)
def test_committing_side_by_side_goes_back_at_splits_and_rebuilds(options):
    """Rare far rows end long stretches in the middle of a window."""
    X, rng = blobs(200_000, 2, 9), np.random.default_rng(0)
    X[rng.random(len(X)) < 2e-3] *= 50
    weights = rng.integers(0, 3, len(X))
    one, many = fc.BirchTree(**options), fc.BirchTree(**options)
    one.update(X, sample_weight=weights, n_threads=1)
    for part in (slice(130_000), slice(130_000, None)):
        many.update(X[part], sample_weight=weights[part], n_threads=8)
    assert_same_tree(many, one)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_leaf_follows_the_definition(criterion):
    def size(rows):
        if criterion == "radius":
            return np.sqrt(rows.var(0).sum())
        return np.sqrt(np.mean(pdist(rows) ** 2)) if len(rows) > 1 else 0.0

    X, groups = blobs(300, 3, 4), []
    for row in X:
        nearest = min(groups, key=lambda g: np.sum((np.mean(g, 0) - row) ** 2), default=None)
        if nearest and size(np.array([*nearest, row])) <= 1.1:
            nearest.append(row)
        else:
            groups.append([row])
    groups = [np.array(group) for group in groups]
    tree = fc.BirchTree(threshold=1.1, criterion=criterion, branching=300).update(X)
    assert tree.counts.tolist() == [len(group) for group in groups]
    np.testing.assert_allclose(tree.centers, [group.mean(0) for group in groups])
    np.testing.assert_allclose(tree.linear_sums, [group.sum(0) for group in groups])
    np.testing.assert_allclose(tree.square_sums, [np.sum(group**2) for group in groups])
    sizes = tree.radii if criterion == "radius" else tree.diameters
    np.testing.assert_allclose(sizes, [size(group) for group in groups])


def test_a_size_equal_to_the_threshold_is_allowed():
    assert fc.BirchTree(threshold=5).update([[0, 0], [3, 4]]).diameters.tolist() == [5]
    assert fc.BirchTree(threshold=np.nextafter(5, 0)).update([[0, 0], [3, 4]]).n_subclusters == 2


def test_defaults_find_every_cluster_of_birch1():
    X, truth = benchmark("birch1")
    means = np.array([X[truth == label].mean(0) for label in np.unique(truth)])
    distances = cdist(fc.birch(X, 100).centers, means)
    assert len(set(distances.argmin(0))) == len(set(distances.argmin(1))) == 100


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_budget_is_spent_well_in_any_order(is_sorted):
    X = blobs(40_000, 2, 10)
    tree = fc.BirchTree(max_subclusters=300).update(X[X[:, 0].argsort()] if is_sorted else X)
    assert 270 <= tree.n_subclusters <= 300
    assert error_of(X, tree.centers) < 2.2 * fc.kmeans(X, 300).inertia / len(X)


@pytest.mark.parametrize("n_parts", [1, 2, 16])
def test_merging_keeps_the_detail(n_parts):
    X, total = blobs(40_000, 2, 10), fc.BirchTree(max_subclusters=300)
    for part in np.array_split(X, n_parts):
        total.merge(fc.BirchTree(max_subclusters=300).update(part))
    whole = fc.BirchTree(max_subclusters=300).update(X)
    assert error_of(X, total.centers) < 1.15 * error_of(X, whole.centers)


def test_units_do_not_matter():
    X = blobs(5000, 3, 6)
    fit = fc.birch(X, 6, max_subclusters=200)
    for factor in (2.0**-200, 2.0**200):
        scaled = fc.birch(X * factor, 6, max_subclusters=200)
        np.testing.assert_array_equal(scaled.tree.centers, fit.tree.centers * factor)
        assert len(set(zip(scaled.labels, fit.labels, strict=True))) == 6


def test_far_from_the_origin():
    X = 1.7e9 + np.array([0, 1, 2, 10, 11, 12])
    fit = fc.birch(X, threshold=3)
    assert fit.labels.tolist() == fit.predict(X).tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(fit.tree.radii, np.sqrt(2 / 3), rtol=1e-12)
    assert fc.birch(np.float32(5e6 + np.array([0, 1, 2, 20, 21, 22])), 2).sizes.tolist() == [3, 3]
    near = blobs(20_000, 2, 5)
    far = fc.BirchTree(max_subclusters=100).update(near + 1.7e9)
    between = far.counts @ np.sum((far.centers - 1.7e9 - near.mean(0)) ** 2, axis=1)
    assert far.counts @ far.radii**2 + between == pytest.approx(len(near) * near.var(0).sum())


@pytest.mark.parametrize("threshold", [0, 1e-9])
def test_copies_of_two_rows_make_two_subclusters(threshold):
    rows = np.float32([[1000.1, 0.3], [1000.2, 0.7]])
    tree = fc.BirchTree(threshold=threshold).update(np.tile(rows, (150_000, 1)))
    np.testing.assert_array_equal(tree.centers, rows)
    assert tree.counts.tolist() == [150_000] * 2
    assert not tree.diameters.any()


@pytest.mark.parametrize("branching", [2, 32])
def test_sorted_rows_keep_the_tree_shallow(branching):
    tree = fc.BirchTree(max_subclusters=None, branching=branching).update(
        1.001 ** np.arange(50_000)
    )
    assert tree.n_subclusters == 50_000
    assert len(tree._get_state()["node_sizes"]) <= 50_000


def test_weights():
    X, weights = np.array([0, 1, 10, 11, 500]), [2, 1, 1, 3, 0]
    fit = fc.birch(X, threshold=2, sample_weight=weights)
    repeated = fc.BirchTree(threshold=2).update(X.repeat(weights))
    assert fit.labels.tolist() == [0, 0, 1, 1, 1]
    for name in ("counts", "centers", "radii", "diameters"):
        np.testing.assert_allclose(getattr(fit.tree, name), getattr(repeated, name))
    light = fc.birch(X, 1, criterion="radius", sample_weight=np.multiply(weights, 1e-3))
    assert light.centers.item() == pytest.approx(44 / 7)


def test_standardize():
    X = blobs(3000, 3, 4) * [1, 1e4, 1e-4]
    fit = fc.birch(X, 4, max_subclusters=100, standardize=True)
    scaled = fc.birch(X / X.std(0), 4, max_subclusters=100)
    # The scales differ in the last digit, which can pick another of the equally good trials.
    twins = cdist(fit.centers / X.std(0), scaled.centers).argmin(1)
    np.testing.assert_array_equal(twins[fit.labels], scaled.labels)
    np.testing.assert_array_equal(fit.predict(X), fit.labels)
    np.testing.assert_allclose(fit.centers, scaled.centers[twins] * X.std(0))
    np.testing.assert_allclose(fit.tree.update(X).linear_sums.sum(0), 2 * X.sum(0))
    np.testing.assert_array_equal(fit.tree.cluster(4).predict(X), fit.labels)
    with pytest.raises(ValueError, match="standardized"):
        scaled.tree.merge(fit.tree)


def test_result():
    X = blobs(2000, 4, 5)
    fit = pickle.loads(pickle.dumps(fc.birch(X, max_subclusters=150)))
    np.testing.assert_array_equal(fit.labels, cdist(X, fit.centers).argmin(1))
    np.testing.assert_array_equal(fit.tree.predict(X), fit.labels)
    np.testing.assert_array_equal(fit.tree.centers, fit.centers)
    fit.tree.update(X)
    assert fit.tree.n_seen == 2000
    assert repr(fit).startswith("BirchResult(n_rows=2000, n_clusters=")


def test_a_saved_tree_goes_on_as_the_original(tmp_path):
    X = blobs(4000, 2, 5)
    tree = fc.BirchTree(max_subclusters=100).update(X[:2000])
    tree.save(tmp_path / "tree")
    assert_same_tree(fc.load(tmp_path / "tree").update(X[2000:]), tree.update(X[2000:]))


def test_fewer_subclusters_than_k():
    with pytest.warns(fc.ConvergenceWarning, match="2 clusters for k=4"):
        assert fc.birch([0.1, 0.7] * 6, 4).n_clusters == 2


def test_a_tree_merges_with_itself_and_with_an_empty_one():
    tree = fc.BirchTree().update([[0, 0], [1, 1]])
    assert tree.merge(tree).merge(fc.BirchTree()).counts.tolist() == [2, 2]
    assert fc.BirchTree().merge(tree).predict([[2, 2]]).tolist() == [1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.update([[1, 1], [np.nan, 0]]), "row 1, column 0"),
        (lambda tree: tree.update([[1, 1, 1]]), "3 columns"),
        (lambda tree: tree.update([[1, 1], [2, 2]], sample_weight=[1, 0.5]), "at least 1"),
        (lambda tree: tree.update([[1, 1]], sample_weight=[-1]), "non-negative"),
        (lambda tree: tree.merge(fc.BirchTree(criterion="radius")), "criterion"),
        (lambda tree: tree.merge(fc.BirchTree().update([1])), "1 columns"),
        (lambda tree: tree.cluster(3), "number of rows"),
        (lambda _: fc.BirchTree().predict([1]), "empty"),
        (lambda _: fc.BirchTree().cluster(1), "empty"),
        (lambda _: fc.BirchTree(threshold=np.nan), "threshold"),
        (lambda _: fc.BirchTree(max_subclusters=0), "max_subclusters"),
        (lambda _: fc.BirchTree(criterion="width"), "criterion"),
        (lambda _: fc.BirchTree(branching=1), "branching"),
        (lambda _: fc.birch(np.arange(9), 5, max_subclusters=4), "max_subclusters, 4"),
        (lambda _: fc.birch([1, 2], sample_weight=[0, 0]), "all zero"),
        (lambda _: fc.birch(np.empty((0, 2))), "no rows"),
    ],
)
def test_refusals_leave_the_tree_as_it_was(call, message):
    tree = fc.BirchTree().update([[0, 0], [5, 5]])
    before = copy.copy(tree)
    with pytest.raises(ValueError, match=message):
        call(tree)
    assert_same_tree(tree, before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_an_interrupted_chunk_leaves_the_tree_as_it_was():
    X = np.random.default_rng(0).random((400_000, 8))
    tree = fc.BirchTree(max_subclusters=None, branching=10**6).update(X[:100])
    before, handler = copy.copy(tree), signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            tree.update(X)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert_same_tree(tree, before)


@pytest.mark.parametrize("name", ["node_sizes", "entry_means", "entry_weights", "entry_deviations"])
def test_a_damaged_state_is_refused(name):
    state, schema = fc.BirchTree(branching=4).update(blobs(60, 2, 3))._snapshot()
    values = state[name]
    wrong = values[::-1].copy() * 0 if name == "node_sizes" else values * np.nan
    for damaged in (values[:-1], wrong, "text"):
        with pytest.raises(ValueError, match=r"tree|model"):
            fc.BirchTree._from_state(state | {name: damaged}, schema)


def test_a_clustered_tree_summarises_rows_by_prediction():
    rows = np.tile([0.0, 10.0, 20.0], 40) + np.arange(120) / 1000
    table = fc.BirchTree(branching=4).update(rows).cluster(3).summary(rows)
    assert sorted(table.x0.round()) == [0, 10, 20]
