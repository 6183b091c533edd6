"""What must hold for every family."""

import pickle
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import blobs, run_python

import fast_cluster as fc

METHODS = "single", "complete", "average", "weighted", "centroid", "median", "ward"
#: Each family's function, and its arguments beyond the rows.
FAMILIES = {
    "dbscan": (fc.dbscan, {"eps": 1.25, "min_pts": 4}),
    "hdbscan": (fc.hdbscan, {"min_cluster_size": 15}),
    "optics": (fc.optics, {"min_pts": 15}),
    "mean_shift": (fc.mean_shift, {}),
    "kmeans": (fc.kmeans, {"k": 4}),
    "fuzzy_cmeans": (fc.fuzzy_cmeans, {"k": 4}),
    "gmm": (fc.gmm, {"k": 4}),
    "bayesian": (fc.gmm, {"k": 4, "prior": "dirichlet_process"}),
    "kmedoids": (fc.kmedoids, {"k": 4}),
    "kprototypes": (fc.kprototypes, {"k": 4}),
    "leiden": (fc.leiden, {}),
    "spectral": (fc.spectral, {"k": 4}),
    "diana": (fc.diana, {}),
    "birch": (fc.birch, {"k": 4, "max_subclusters": 60}),
    **{method: (fc.linkage, {"method": method}) for method in METHODS},
}
each_family = pytest.mark.parametrize("name", FAMILIES)
seeds = st.integers(0, 1000)


def fit(name, X, **changes):
    function, arguments = FAMILIES[name]
    with warnings.catch_warnings(action="ignore", category=fc.ConvergenceWarning):
        return function(X, **arguments | changes)


def flat(result):
    return result.cut(4).labels if isinstance(result, fc.Dendrogram) else result.labels


def rows(n, d, seed):
    """Multiples of 2**-16, which float32 holds and which survive a shift exactly."""
    return np.round(blobs(n, d, 4, seed, spread=9) * 2**16) / 2**16


def assert_same_bits(a, b):
    assert a._state.keys() == b._state.keys()
    for name, value in a._state.items():
        assert_array_equal(value, b._state[name], err_msg=name)


@each_family
@pytest.mark.parametrize("d", [2, 9, 40])
def test_the_same_bits_at_any_thread_count(name, d):
    X = rows(
        30_000 if "k" in FAMILIES[name][1] and name not in ("kmedoids", "spectral") else 2500,
        d,
        seed=d,
    )
    first = fit(name, X, n_threads=1)
    for n_threads in 2, 5:
        assert_same_bits(fit(name, X, n_threads=n_threads), first)


@each_family
@settings(max_examples=4)
@given(seed=seeds, d=st.sampled_from([1, 3, 12]))
def test_layout_changes_nothing_and_input_is_untouched(name, seed, d):
    X = rows(300, d, seed)
    before, expected = X.copy(), fit(name, X)
    for form in np.asfortranarray(X), X.repeat(2, axis=0)[::2], X.astype(">f8"), pd.DataFrame(X):
        assert_same_bits(fit(name, form), expected)
    assert_array_equal(X, before)
    X[:] = 0
    restored = pickle.loads(pickle.dumps(expected))
    assert_same_bits(restored, expected)
    if hasattr(restored, "predict"):
        assert_array_equal(restored.predict(before), expected.labels)


@each_family
@settings(max_examples=6)
@given(seed=seeds, d=st.sampled_from([2, 3, 12]), power=st.sampled_from([-200, -20, 20, 200]))
def test_shift_scale_and_dtype_keep_the_partition(name, seed, d, power):
    X = rows(300, d, seed)
    expected, scale = flat(fit(name, X)), 2.0**power
    scaled = fit(name, X * scale, **({"eps": 1.25 * scale} if name == "dbscan" else {}))
    for result in fit(name, X + 2**30), scaled, fit(name, X.astype(np.float32)):
        assert adjusted_rand_score(flat(result), expected) == 1


@pytest.mark.parametrize("name", ["dbscan", "hdbscan", "kmeans", "fuzzy_cmeans", "gmm", "kmedoids"])
@settings(max_examples=8)
@given(seed=seeds, d=st.sampled_from([1, 3, 12]), standardize=st.booleans())
def test_weights_equal_repeated_rows(name, seed, d, standardize):
    X, rng = rows(200, d, seed), np.random.default_rng(seed)
    weights = np.r_[[1] * 4, rng.integers(4, size=196)]
    repeat = partial(np.repeat, repeats=weights, axis=0)
    start = repeated_start = {"init": X[:4], "max_iter": 5, "tol": 0}
    if name in ("dbscan", "hdbscan"):
        start = repeated_start = {}
    elif name == "kmedoids":
        start = repeated_start = {"init": "build", "max_iter": 0}
    elif name == "gmm":
        labels = np.argsort(np.argsort(X[:, 0])) // 50
        start, repeated_start = start | {"init": labels}, start | {"init": repeat(labels)}
    weighted = fit(name, X, sample_weight=weights, standardize=standardize, **start)
    repeated = fit(name, repeat(X), standardize=standardize, **repeated_start)
    if name != "kmedoids":
        assert_array_equal(repeat(weighted.labels), repeated.labels)
    for field in "centers", "means", "covariances", "inertia", "objective", "bic", "cost":
        if hasattr(weighted, field):
            assert_allclose(
                getattr(weighted, field), getattr(repeated, field), rtol=1e-6, atol=1e-9
            )


ODD_VALUES = st.sampled_from(
    [0, 1, 2, 3, -1, 0.5, 1e-300, 1e300, 2**40, 2**70, np.nan, np.inf, None, True, "x", [1, 2], []]
)
CELLS = st.sampled_from([0, 1, -1, 0.1, 3, 1e-99, 1e-30, 1e30, 1e99, -1e99, 5e-324]) | st.floats(
    -9, 9
)
METRICS = [
    "manhattan",
    "cosine",
    "correlation",
    "hamming",
    "jaccard",
    "haversine_km",
    "gower",
    "precomputed",
]


def assert_result_or_clear_error(call):
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            result = call()
    except (ValueError, TypeError, MemoryError) as error:
        assert len(str(error)) > 15  # noqa: PT017
        return
    for name, value in result._state.items():
        if np.asarray(value).dtype.kind == "f" and not name.startswith("exemplar"):
            assert not np.isnan(value).any(), name
    assert repr(result)


@each_family
@settings(max_examples=150)
@given(
    X=arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=24), elements=CELLS),
    data=st.data(),
)
def test_any_array_gives_a_result_or_a_clear_error(name, X, data):
    accepted = FAMILIES[name][0].__kwdefaults__
    choices = {
        "metric": st.sampled_from(["euclidean"] * 4 + METRICS),
        "sample_weight": st.none() | arrays(np.float64, len(X), elements=CELLS.map(abs)),
        "standardize": st.booleans(),
        "covariance": st.sampled_from(["full", "tied", "diag", "spherical"]),
    }
    options = {
        key: data.draw(values, label=key) for key, values in choices.items() if key in accepted
    }
    if name == "hdbscan":
        options["min_cluster_size"] = 2
    assert_result_or_clear_error(lambda: fit(name, X, **options))


@each_family
@settings(max_examples=100)
@given(value=ODD_VALUES, data=st.data())
def test_any_argument_gives_a_result_or_a_clear_error(name, value, data):
    function, arguments = FAMILIES[name]
    key = data.draw(st.sampled_from(sorted({*arguments, *function.__kwdefaults__} - {"progress"})))
    # So many starts are a valid request, which would never end.
    assume((key, value) != ("n_init", 2**40))
    assert_result_or_clear_error(lambda: fit(name, rows(40, 2, 0), **{key: value}))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_a_memory_cap_gives_an_error_and_never_an_abort():
    code = """
import resource, warnings, numpy as np, fast_cluster as fc
warnings.simplefilter("ignore")
X = np.random.default_rng(0).random((4_000_000, 2))
labels = (X[:, 0] > 0.5).astype(np.int32)
calls = [
    lambda: fc.dbscan(X, 0.001, 5), lambda: fc.hdbscan(X), lambda: fc.k_distances(X, 5),
    lambda: fc.kmeans(X, 3), lambda: fc.fuzzy_cmeans(X, 9), lambda: fc.gmm(X, 3),
    lambda: fc.kmedoids(X, 3), lambda: fc.diana(X), lambda: fc.distances(X),
    lambda: fc.evaluate(X, labels).dbcv, lambda: fc.evaluate(X, labels).davies_bouldin,
    lambda: fc.silhouette(X, labels), lambda: fc.birch(X, max_subclusters=None),
    *[lambda m=m: fc.linkage(X, m) for m in ("single", "ward", "average", "centroid")],
]
fc.kmeans(X[:100_000], 3)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10_000_000,) * 2)
for call in calls:
    try:
        call()
        print("done")
    except MemoryError:
        print("refused")
"""
    outcomes = run_python(code).split()
    assert len(outcomes) == 17
    assert outcomes.count("refused") >= 10


def test_import_loads_no_extra():
    code = "import sys, fast_cluster; print(*sys.modules)"
    heavy = {"dask", "polars", "matplotlib", "narwhals", "pandas", "scipy", "sklearn", "tqdm"}
    assert {*heavy, "numpy.random"}.isdisjoint(run_python(code).split())
