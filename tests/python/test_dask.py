"""The Dask fits against those in memory, on local threads and on worker processes."""

import inspect
import os
import pickle
import re
import signal
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from support import blobs, run_python

import fast_cluster as fc

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
fcd = pytest.importorskip("fast_cluster.dask")

SIZES = (0, 1500, 1, 0, 2400, 99, 0)
X = blobs(sum(SIZES), 3, 5)
WEIGHTS = np.random.default_rng(1).choice([0, 1, 2.5], len(X))
START = X[:5]
TABLE = pd.DataFrame(
    {"id": np.random.default_rng(0).permutation(len(X)), "key": np.arange(len(X)) % 17}
    | {"x": X[:, 0], "w": X[:, 0] ** 2}
)
KM = "haversine_km"
assert_close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)


@pytest.fixture(scope="module")
def cluster_client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit="2GB",
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client, local_threads):
    with cluster_client.as_current():
        yield cluster_client


@pytest.fixture(autouse=True)
def local_threads():
    with dask.config.set(scheduler="threads"):
        yield


def uneven(values):
    return da.from_array(values, chunks=(SIZES, *values.shape[1:]))


def of_unknown_sizes(values):
    return uneven(values)[uneven(np.ones(len(values), bool))]


def as_frame(values):
    frame = dd.from_pandas(pd.DataFrame(values, columns=list("abc")), npartitions=4)
    return frame.repartition(divisions=(0, 700, 701, 3000, len(values) - 1))


LAYOUTS = pytest.mark.parametrize("layout", [uneven, of_unknown_sizes, as_frame])


def assert_same_fit(found, expected, *names):
    assert isinstance(found.labels, da.Array)
    np.testing.assert_array_equal(found.labels.compute(), expected.labels)
    for name in names:
        assert_close(np.asarray(getattr(found, name)), getattr(expected, name), err_msg=name)


KMEANS = ("centers", "inertia", "n_iter", "converged")
FUZZY = ("centers", "memberships", "objective", "partition_coefficient", "n_iter")
GMM = ("weights", "means", "covariances", "log_likelihood", "bic", "aic", "n_iter")
DBSCAN = ("is_core", "n_clusters")


def assert_same_totals(found, expected, rows):
    for name in ("counts", "linear_sums", "square_sums"):
        assert_close(getattr(found, name).sum(0), getattr(expected, name).sum(0))
    assert found.n_seen == expected.n_seen
    assert found.diameters.max() <= found.threshold
    errors = [np.mean(cKDTree(tree.centers).query(rows)[0] ** 2) for tree in (found, expected)]
    assert errors[0] <= 1.1 * errors[1]


@LAYOUTS
@pytest.mark.usefixtures("client")
class TestOnWorkerProcesses:
    def test_kmeans(self, layout):
        options = {"init": START, "sample_weight": WEIGHTS}
        assert_same_fit(fcd.kmeans(layout(X), 5, **options), fc.kmeans(X, 5, **options), *KMEANS)

    def test_fuzzy_cmeans(self, layout):
        options = {"init": START, "tol": 0.03}
        found = fcd.fuzzy_cmeans(layout(X), 5, **options)
        assert_same_fit(found, fc.fuzzy_cmeans(X, 5, **options), *FUZZY)

    def test_gmm(self, layout):
        options = {"init": fc.kmeans(X, 5).labels, "tol": 1e-3}
        assert_same_fit(fcd.gmm(layout(X), 5, **options), fc.gmm(X, 5, **options), *GMM)

    def test_dbscan(self, layout):
        found = fcd.dbscan(layout(X), 0.4, 6, sample_weight=da.from_array(WEIGHTS, 900))
        assert len(found._state["models"]) > 1
        assert_same_fit(found, fc.dbscan(X, 0.4, 6, sample_weight=WEIGHTS), *DBSCAN)

    def test_birch(self, layout):
        found = fcd.birch(layout(X), 5, max_subclusters=200)
        assert_same_totals(found.tree, fc.birch(X, max_subclusters=200).tree, X)
        np.testing.assert_array_equal(found.labels.compute(), found.predict(X))

    def test_a_bad_value_is_named_by_its_row_in_the_whole(self, layout):
        bad = X.copy()
        bad[[3333, 3950], 1] = np.nan
        for fit in (fcd.kmeans, fcd.birch, partial(fcd.dbscan, min_pts=3)):
            with pytest.raises(ValueError, match=r"\(NaN\) at row 3333, column (1|'b')"):
                fit(layout(bad), 2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("method", ["kmeans", "dbscan"])
def test_a_killed_worker_changes_nothing(client, monkeypatch, method):
    from fast_cluster.dask._graph import Scheduler

    rows = da.from_array(blobs(30_000, 3, 30), chunks=(5000, 3))
    if method == "kmeans":
        fit, rounds = partial(fcd.kmeans, rows, 20, init=blobs(20, 3, 20, 1), tol=1e-2), 6
    else:
        fit, rounds = partial(fcd.dbscan, rows, 0.4, 8), 4
    client.wait_for_workers(2, timeout=30)
    expected, run, calls = fit().compute(), Scheduler.run, []

    def run_after_a_death(*arguments, **options):
        calls.append(None)
        if len(calls) == rounds:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
        return run(*arguments, **options)

    monkeypatch.setattr(Scheduler, "run", run_after_a_death)
    found = fit()
    assert len(calls) >= rounds
    np.testing.assert_equal(found.compute()._state, expected._state)


@pytest.fixture(params=["resident", "streamed"])
def residence(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("fast_cluster.dask._blocks.RESIDENT_SHARE", 0)


@pytest.mark.usefixtures("residence")
@pytest.mark.parametrize("standardize", [False, True])
class TestIterativeOptions:
    rows = (X * [1, 10, 0.1]).astype(np.float32)

    def both(self, name, **options):
        blocks = da.from_array(self.rows, chunks=(350, 2))
        found = getattr(fcd, name)(blocks, 5, sample_weight=uneven(WEIGHTS), **options)
        return found, getattr(fc, name)(self.rows, 5, sample_weight=WEIGHTS, **options)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine"])
    def test_kmeans_with_a_cluster_to_refill(self, standardize, metric):
        init = self.rows[[0, 1, 2, 3, 3]]
        fits = self.both("kmeans", init=init, metric=metric, tol=0, standardize=standardize)
        assert_same_fit(*fits, *KMEANS)

    def test_kmeans_with_zero_rows(self, standardize):
        rows = self.rows.copy()
        rows[5::9] = 0
        options = {"init": rows[:5], "metric": "cosine", "tol": 0, "standardize": standardize}
        found = fcd.kmeans(da.from_array(rows, chunks=(350, 2)), 5, **options)
        assert_same_fit(found, fc.kmeans(rows, 5, **options), *KMEANS)

    def test_fuzzy_cmeans(self, standardize):
        fits = self.both(
            "fuzzy_cmeans", init=self.rows[:5], m=1.4, tol=0.01, standardize=standardize
        )
        assert_same_fit(*fits, *FUZZY)

    @pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
    def test_gmm(self, standardize, covariance):
        options = {"covariance": covariance, "standardize": standardize, "tol": 0.01}
        assert_same_fit(*self.both("gmm", init=self.rows[:5], **options), *GMM)


def test_a_replayed_block_gives_the_same_bits(monkeypatch):
    from fast_cluster.dask import _iterative

    fit = partial(fcd.kmeans, uneven(X), 30, init=X[:30], tol=1e-3)
    expected, step = fit(), _iterative._step
    moved = lambda block, request, last: step(block, request, pickle.loads(pickle.dumps(last)))  # noqa: E731
    monkeypatch.setattr(_iterative, "_step", moved)
    np.testing.assert_equal(fit().model._state, expected.model._state)


def test_default_starts_find_a_small_far_group_among_many_rows():
    rows = np.concatenate([blobs(200_000, 2, 9, spread=30), blobs(30, 2, 1) + 3000])
    blocks, expected = da.from_array(rows, chunks=(20_000, 2)), fc.kmeans(rows, 10)
    assert fcd.kmeans(blocks, 10).inertia == pytest.approx(expected.inertia, rel=1e-4)
    assert 30 in fcd.gmm(blocks, 10).sizes
    assert 30 in fcd.fuzzy_cmeans(blocks, 10, m=1.3).sizes


def test_a_mixture_starts_from_other_results():
    start, mixture = fcd.kmeans(uneven(X), 5), fcd.gmm(uneven(X), 5)
    for init in (start, start.labels, mixture):
        expected = fc.gmm(X, 5, init=init.compute())
        assert_same_fit(fcd.gmm(of_unknown_sizes(X), 5, init=init), expected, *GMM)


def test_far_from_the_origin_and_fewer_distinct_rows():
    rows = da.from_array(1.7e9 + np.array([0, 1, 2, 10, 11, 12]), chunks=2)
    for fit in (fcd.kmeans, fcd.fuzzy_cmeans, fcd.gmm, fcd.birch):
        assert fit(rows, 2, standardize=True).sizes.tolist() == [3, 3]
        with pytest.warns(fc.ConvergenceWarning, match="2 clusters for k=4"):
            assert fit(da.from_array(np.repeat([0.1, 0.7], 6), chunks=5), 4).n_clusters == 2


#: Columns without structure, from standard normal noise.
AWKWARD = {
    "constant": lambda noise: 0 * noise + 0.1,
    "constant up to rounding": lambda noise: np.where(noise > 0, 0.1 + 0.2, 0.3),
    "constant up to rounding, far out": lambda noise: np.where(noise > 0, 1.7e18, 1.7e18 + 256),
    "zero": lambda noise: 0 * noise,
    "constant in each block": lambda noise: np.arange(len(noise)) // 40,
}


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32),
    units=st.tuples(*2 * [st.sampled_from([1, 1e-6, 1e-200, 1e-300, 1e90])]),
    origin=st.sampled_from([0, 1.7e9]),
    kind=st.sampled_from(sorted(AWKWARD)),
    is_weighted=st.booleans(),
)
def test_awkward_columns_are_standardized_as_in_memory(seed, units, origin, kind, is_weighted):
    rng, n = np.random.default_rng(seed), 120
    groups = 30 * np.array([[0, 0], [0, 1], [1, 0]])[np.arange(n) % 3] + rng.normal(size=(n, 2))
    rows = np.c_[groups * units, origin + groups[:, 0], AWKWARD[kind](rng.normal(size=n))]
    weights = rng.choice([0, 1, 2.5], n) if is_weighted else None
    blocks = da.from_array(rows, chunks=((40, 0, 1, 39, 40), 4))
    start = np.arange(n) % 3
    for name, arguments in {
        "dbscan": {"eps": 0.5, "min_pts": 3},
        "kmeans": {"k": 3, "init": rows[:3]},
        "fuzzy_cmeans": {"k": 3, "init": rows[:3], "tol": 0.01},
        "gmm": {"k": 3, "init": start, "tol": 0.01},
        "birch": {"threshold": 1e-3},
    }.items():
        options = arguments | {"standardize": True, "sample_weight": weights}
        with warnings.catch_warnings(action="ignore", category=fc.ConvergenceWarning):
            try:
                expected = getattr(fc, name)(rows, **options)
            except ValueError as refusal:
                with pytest.raises(ValueError, match=re.escape(str(refusal))):
                    getattr(fcd, name)(blocks, **options)
                continue
            found = getattr(fcd, name)(blocks, **options).compute()
        if name != "gmm":
            np.testing.assert_allclose(found._state["scales"], expected._state["scales"], 1e-13)
        if name != "birch":
            np.testing.assert_array_equal(found.labels, expected.labels, name)


def test_blocks_that_change_are_refused(monkeypatch):
    monkeypatch.setattr("fast_cluster.dask._blocks.RESIDENT_SHARE", 0)
    sizes = iter(range(50, 0, -1))
    rows = dd.from_pandas(TABLE, 1).map_partitions(lambda part: part[: next(sizes)], meta=TABLE[:0])
    with pytest.raises(ValueError, match="must give the same rows each time"):
        fcd.kmeans(rows, 2)


@pytest.mark.parametrize("dtype", ["u1", "f2", "i8", "?"])
def test_narrow_and_integer_blocks(dtype):
    rows = (X[:600] > 0 if dtype == "?" else X[:600] + 20).astype(dtype)
    blocks = da.from_array(rows, chunks=(250, 3))
    assert_same_fit(fcd.dbscan(blocks, 1, 4), fc.dbscan(rows, 1, 4), *DBSCAN)
    assert_close(fcd.kmeans(blocks, 1).centers[0], rows.mean(0, float), rtol=1e-6)


def test_sparse_blocks_are_refused():
    with pytest.raises(TypeError, match="need dense ones"):
        fcd.kmeans(uneven(X).map_blocks(csr_array), 2)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("d", [2, 8])
def test_birch_over_many_blocks(d, is_sorted):
    rows = blobs(60_000, d, 12)
    rows = rows[rows[:, 0].argsort()] if is_sorted else rows
    found = fcd.birch(da.from_array(rows, chunks=(2500, d)), max_subclusters=300)
    assert_same_totals(found.tree, fc.birch(rows, max_subclusters=300).tree, rows[::7])


def test_results(tmp_path):
    frame = as_frame(X)
    fit = pickle.loads(pickle.dumps(fcd.gmm(frame, 5, sample_weight=frame["a"] ** 2)))
    plain, shuffled = fit.compute(), frame[["c", "a", "b"]]
    assert isinstance(plain, fc.GmmResult)
    assert repr(fit).startswith("DaskResult(kind='gmm', n_rows=4000, n_clusters=5")
    assert list(fit) == np.asarray(fit).tolist() == plain.labels.tolist()
    np.testing.assert_array_equal(fit.sizes, plain.sizes)
    for method in ("predict", "predict_proba", "score_samples"):
        expected = getattr(plain, method)(X)
        np.testing.assert_array_equal(getattr(fit, method)(shuffled).compute(), expected)
        np.testing.assert_array_equal(getattr(fit, method)(X), expected)
    assert str(fit.summary(X)) == str(plain.summary(X))
    for saved, n_rows in ((fit, 4000), (fit.model, 0)):
        saved.save(tmp_path / "model")
        assert len(fc.load(tmp_path / "model")) == n_rows
    with pytest.raises(ValueError, match="missing the column 'c'"):
        fit.predict(frame[["a", "b"]])
    with pytest.raises(ValueError, match="row 3 of block 2"):
        fit.predict(as_frame(np.where(X[704] == X, np.inf, X))).compute()


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_column_of_vectors(tmp_path, backend):
    pd.DataFrame({"id": range(len(X)), "vector": list(X)}).to_parquet(
        tmp_path / "rows", row_group_size=1500
    )
    frame = dd.read_parquet(tmp_path / "rows", split_row_groups=True, dtype_backend=backend)
    frame = frame[frame.id >= 1500]
    expected = fc.kmeans(X[1500:], 5, init=START)
    for rows in (frame[["vector"]], frame.vector):
        found = fcd.kmeans(rows, 5, init=START)
        assert_same_fit(found, expected, *KMEANS)
        np.testing.assert_array_equal(found.predict(rows).compute(), expected.labels)
    np.testing.assert_array_equal(found.assign_labels(frame).cluster.compute(), expected.labels)
    assert_same_fit(fcd.dbscan(frame[["vector"]], 0.4, 6), fc.dbscan(X[1500:], 0.4, 6), *DBSCAN)


def at_row_2000(values, value):
    values = values.copy()
    values[2000] = value
    return values


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fcd.kmeans(uneven(X), 4001), "at most the number of rows, 4000"),
        (lambda: fcd.kmeans(uneven(X)[:0], 1), "no rows"),
        (lambda: fcd.kmeans(uneven(X), 2, allow_missing=True), "allow_missing is not available"),
        (lambda: fcd.kmeans(uneven(X), 2, max_size=3000), "max_size is not available"),
        (lambda: fcd.gmm(uneven(X), 2, allow_missing=True), "allow_missing is not available"),
        (lambda: fcd.kmeans(uneven(X * 1e-200), 1), "rescale"),
        (lambda: fcd.kmeans(da.ones((2, 2, 2)), 1), "rows by"),
        (lambda: fcd.kmeans(uneven(X), 2, sample_weight=0 * WEIGHTS), "all zero"),
        (lambda: fcd.kmeans(as_frame(X), 2, sample_weight=[1, 2]), "2 values, but X has 4000"),
        (lambda: fcd.gmm(uneven(X), 2, sample_weight=at_row_2000(WEIGHTS, -1)), "row 2000"),
        (lambda: fcd.gmm(uneven(X), 2, init=at_row_2000(0 * WEIGHTS, 2)), "row 2000"),
        (lambda: fcd.birch(uneven(X), sample_weight=at_row_2000(WEIGHTS, 0.5)), "row 2000"),
        (lambda: fcd.dbscan(uneven(at_row_2000(0 * X[:, :2], 91)), 1, 2, metric=KM), "row 2000"),
        (lambda: fcd.dbscan(uneven(X), 1, 2, metric="haversine_km"), "2 columns"),
        (lambda: fcd.dbscan(uneven(X), 1, 2, metric="precomputed"), "metric must be"),
        (lambda: fcd.dbscan(uneven(X), 1, 2, metric=fc.Gower()), "metric must be"),
        (lambda: fcd.dbscan(uneven(X), -1, 2), "eps"),
        (lambda: fcd.dbscan(uneven(X), 1, 0), "min_pts"),
        (lambda: fcd.dbscan(da.from_array(fc.distances(X[:9])), 1, 2), "precomputed"),
        (lambda: fcd.kmeans(uneven(X), 2).predict(da.ones((4, 2))), "2 columns"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["kmeans", "gmm"])
def test_it_knows_every_keyword_and_imputes_lazily(name):
    ours, in_memory = (inspect.signature(getattr(side, name)).parameters for side in (fcd, fc))
    assert list(ours) == list(in_memory)
    fit, gappy = getattr(fcd, name)(uneven(X), 2), np.where(X > 1, np.nan, X)
    assert_close(fit.impute(uneven(gappy)).compute(), fit.model.impute(gappy))


def test_each_side_refuses_the_input_of_the_other():
    for collection in (uneven(X), as_frame(X)):
        for fit in (partial(fc.kmeans, k=2), fc.birch, fc.BirchTree().update):
            with pytest.raises(TypeError, match=r"fast_cluster\.dask"):
                fit(collection)
    with pytest.raises(TypeError, match="must be a Dask array or frame"):
        fcd.kmeans(X, 2)


def test_tasks_share_out_the_cores(client):
    from fast_cluster.dask._graph import Scheduler

    assert Scheduler(None).threads_per_task(1) == 1
    with dask.config.set(scheduler="threads"):
        assert [Scheduler(8).threads_per_task(n) for n in (1, 3, 8, 99)] == [8, 2, 1, 1]


def test_fits_inside_tasks_finish(client):
    rows = da.from_array(X, chunks=(2000, 3))
    futures = client.map(
        lambda k: fcd.kmeans(rows, k, init=X[:k], max_iter=2, tol=1).inertia, [1, 2, 3]
    )
    futures.append(client.submit(lambda: fcd.dbscan(rows, 0.4, 6).compute().n_clusters))
    distributed.wait(futures, timeout=120)
    expected = [fc.kmeans(X, k, init=X[:k], max_iter=2, tol=1).inertia for k in (1, 2, 3)]
    assert_close(client.gather(futures), [*expected, fc.dbscan(X, 0.4, 6).n_clusters])


@pytest.mark.parametrize("limit", ["", "1"])
def test_the_thread_limit_that_a_client_leaves_behind_is_for_its_workers(monkeypatch, limit):
    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    code = """
import os, distributed
with distributed.Client(
    n_workers=1, host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
) as client:
    from fast_cluster._fast_cluster import default_threads
    print(default_threads(), client.submit(default_threads).result(), os.environ["OMP_NUM_THREADS"])
"""
    expected = limit or fc._fast_cluster.default_threads()
    assert run_python(code, **({"OMP_NUM_THREADS": limit} if limit else {})) == f"{expected} 1 1\n"


def test_a_missing_extra_says_how_to_install_it():
    code = (
        "import sys; sys.modules['dask'] = None\n"
        "try: import fast_cluster.dask\n"
        "except ImportError as error: print(error)"
    )
    assert 'pip install ".[dask]"' in run_python(code)
