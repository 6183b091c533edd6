"""k-prototypes against a naive distance, pandas' means and modes, and known segments."""

import datetime as dt
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc

NUMBERS, TEXTS = ["age", "income", "visits"], ["plan", "region", "device"]


def customers(n=1200, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=n)
    means = np.array([[0, 0, 0], [5, 0, 5], [0, 5, 5], [5, 5, 0]])
    table = pd.DataFrame((means[truth] + rng.normal(size=(n, 3))) * [4, 9e3, 0.1], columns=NUMBERS)
    for name in TEXTS:
        codes = np.where(rng.random(n) < 0.8, rng.permutation(4)[truth], rng.integers(5, size=n))
        table[name] = np.array(list("abcde"))[codes]
    return table.mask(rng.random(table.shape) < gaps), truth


def naive_distances(table, fit, weights=None, column_weights=None):
    prototypes = fit.prototypes
    weights = np.ones(len(table)) if weights is None else weights
    total = np.zeros((len(table), prototypes.n_rows))
    for name, column in table.items():
        is_there = column.notna().to_numpy()
        if column.dtype == float:
            variance = np.cov(column[is_there], aweights=weights[is_there], ddof=0)
            part = (column.to_numpy()[:, None] - prototypes[name]) ** 2 / (fit.balance * variance)
        else:
            part = column.to_numpy(object)[:, None] != prototypes[name]
        total += np.where(is_there[:, None], part, 0) * (column_weights or {}).get(name, 1)
    return total


def assert_is_a_fixed_point(table, fit, weights=None, column_weights=None):
    distances = naive_distances(table, fit, weights, column_weights)
    weights = np.ones(len(table)) if weights is None else weights
    assert_array_equal(fit.labels, distances.argmin(axis=1))
    assert_array_equal(fit.predict(table), fit.labels)
    assert fit.cost == pytest.approx(weights @ distances.min(axis=1))
    for (name, column), cluster in itertools.product(table.items(), range(fit.n_clusters)):
        rows = (fit.labels == cluster) & column.notna().to_numpy()
        if column.dtype == float:
            expected = pytest.approx(np.average(column[rows], weights=weights[rows]))
        else:
            expected = pd.Series(weights[rows]).groupby(column[rows].to_numpy()).sum().idxmax()
        assert fit.prototypes[name][cluster] == expected


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_labels_prototypes_and_cost_agree_with_the_definition(n, gaps, is_weighted):
    table, truth = customers(n, n, gaps)
    weights = np.random.default_rng(1).integers(4, size=n) * 0.5 if is_weighted else None
    columns = {"plan": 2.5, "age": 0.5} if is_weighted else None
    fit = fc.kprototypes(table, 4, sample_weight=weights, weights=columns)
    assert_is_a_fixed_point(table, fit, weights, columns)
    # In this case the weights favour a noisy column, and gaps leave little else to go by.
    is_lopsided = (n, gaps, is_weighted) == (6000, 0.2, True)
    assert adjusted_rand_score(truth, fit) > (0.8 if is_lopsided else 0.9)


def test_no_sample_leads_to_a_poor_balance():
    tables = (customers(3000, seed, gaps=0.2) for seed in range(50))
    scores = [adjusted_rand_score(truth, fc.kprototypes(table, 4)) for table, truth in tables]
    assert min(scores) > 0.96


@pytest.mark.parametrize("n_categories", [3, 40, 700])
def test_categories_alone_are_k_modes(n_categories):
    rng = np.random.default_rng(n_categories)
    table = pd.DataFrame(rng.integers(n_categories, size=(3000, 5))).astype(str).add_prefix("q")
    fit = fc.kprototypes(table, 6)
    assert_is_a_fixed_point(table, fit)
    assert fit.cost == (table.to_numpy() != pd.DataFrame(fit.prototypes).to_numpy()[fit]).sum()


@pytest.mark.parametrize("seed", range(5))
def test_k_modes_finds_planted_modes(seed):
    rng = np.random.default_rng(seed)
    modes, truth = rng.integers(4, size=(10, 12)), rng.integers(10, size=3000)
    X = np.where(rng.random((3000, 12)) < 0.7, modes[truth], rng.integers(4, size=(3000, 12)))
    found = pd.DataFrame(fc.kprototypes(X, 10, types=["nominal"] * 12, seed=seed).prototypes)
    assert sorted(found.to_numpy().tolist()) == sorted(modes.tolist())


def test_many_clusters():
    rng = np.random.default_rng(0)
    truth = np.arange(9000) % 90
    numbers = 8 * rng.normal(size=(90, 8))[truth] + rng.normal(size=(9000, 8))
    table = pd.DataFrame(np.c_[numbers, rng.integers(5, size=(90, 4))[truth]])
    table = table.mask(rng.random(table.shape) < 0.1)
    fit = fc.kprototypes(table, 90, types=dict.fromkeys(range(8, 12), "nominal"))
    assert adjusted_rand_score(truth, fit) > 0.99
    assert_array_equal(fit.predict(table), fit.labels)


@pytest.mark.parametrize("signal", ["numbers", "categories"])
@pytest.mark.parametrize(("k", "n_telling", "n_random"), [(2, 1, 1), (3, 2, 3), (4, 3, 6)])
@pytest.mark.parametrize("n", [300, 3000])
def test_structure_of_either_kind_outweighs_noise_of_the_other(signal, k, n_telling, n_random, n):
    rng = np.random.default_rng(0)
    truth = rng.integers(k, size=n)
    telling = np.array([rng.permutation(k)[truth] for _ in range(n_telling)]).T
    if signal == "numbers":
        numbers = 8 * telling + rng.normal(size=telling.shape)
        codes = rng.integers(k, size=(n, n_random))
    else:
        numbers, codes = rng.normal(size=(n, n_random)), telling
    table = pd.DataFrame(1e4 * numbers).join(pd.DataFrame(codes).astype(str).add_prefix("q"))
    fit = fc.kprototypes(table, k)
    assert adjusted_rand_score(truth, fit) > 0.97
    assert fc.kprototypes(table, k + 1, seed=1, weights={"q0": 9}).balance == fit.balance


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("typos", [[450], [-1e9], [1e90, 3e4, -9999]])
def test_a_wild_number_mutes_no_column_and_takes_no_cluster(n, typos):
    rng = np.random.default_rng(0)
    truth = np.arange(n) % 3
    age = 25 + 20.0 * truth + rng.normal(size=n)
    age[: len(typos)] = typos
    table = {"age": age, "plan": ["one"] * (n - 1) + ["noe"]}
    fit = fc.kprototypes(table, 3)
    assert adjusted_rand_score(truth[3:], fit[3:]) == 1
    assert_allclose(np.sort(fit.prototypes.age), [25, 45, 65], atol=4)
    assert_array_equal(fit.predict(table), fit.labels)


def test_long_tails_and_small_distant_groups_are_not_capped():
    rng = np.random.default_rng(0)
    spend = np.r_[rng.lognormal(size=3000), rng.normal(500, 1, 30)]
    fit = fc.kprototypes({"spend": spend}, 2)
    assert_allclose(fit.prototypes.spend, [spend[:3000].mean(), spend[3000:].mean()])


def test_rare_numbers_are_not_capped_if_nothing_else_tells_rows_apart():
    fit = fc.kprototypes({"claims": [0] * 96 + [1] * 4, "paid": [5] * 96 + [9] * 4}, 2)
    assert fit.sizes.tolist() == [96, 4]
    assert_allclose(fit.prototypes.paid, [5, 9])


def test_a_heavy_row_is_no_typo():
    weights = np.r_[np.ones(100), 50]
    fit = fc.kprototypes(np.r_[np.arange(100), 1e6], 2, sample_weight=weights)
    assert fit.prototypes.x0.tolist() == [49.5, 1e6]


@pytest.mark.parametrize(
    "extra",
    [np.nan, None, "same", 7.0, [f"row {at}" for at in range(1200)]],
    ids=["no numbers", "no values", "one category", "one number", "id"],
)
def test_a_column_that_says_nothing_changes_nothing(extra):
    table, _ = customers()
    plain, fit = fc.kprototypes(table, 4), fc.kprototypes(table.assign(extra=extra), 4)
    assert_array_equal(fit.labels, plain.labels)
    assert_array_equal(fit.predict(table.assign(extra=extra)), plain.labels)
    assert fit.cost == pytest.approx(plain.cost)
    shown = pd.Series(fit.prototypes.extra)
    if isinstance(extra, list):
        assert [fit.labels[extra.index(name)] for name in shown] == [0, 1, 2, 3]
        assert len(pickle.dumps(fit)) < len(pickle.dumps(plain)) + 500
    else:
        assert (shown.isna() if pd.isna(extra) else shown == extra).all()


def test_an_empty_row_joins_the_largest_cluster_and_shapes_nothing():
    table, _ = customers()
    plain, fit = fc.kprototypes(table, 4), fc.kprototypes(table.reindex(range(1500)), 4)
    assert (fit.labels[1200:] == plain.sizes.argmax()).all()
    assert_array_equal(fit.labels[:1200], plain.labels)


@pytest.mark.parametrize(
    "table", [{"a": ["x"] * 9}, {"a": [3.5] * 8 + [None]}, {"a": [0.1 + 0.2, 0.3], "b": ["x", "x"]}]
)
def test_equal_rows_make_one_cluster(table):
    with pytest.warns(fc.ConvergenceWarning, match="found 1 clusters for k=2"):
        fit = fc.kprototypes(table, 2)
    assert (fit.cost, fit.labels.max()) == (0, 0)
    assert fit.prototypes.a[0] == table["a"][0]


def test_prototypes_are_in_the_units_of_the_table():
    first, far = dt.datetime(2024, 1, 1), 2**60
    table = pd.DataFrame(
        {
            "joined": [first + dt.timedelta(days) for days in (0, 2, 1, 300, 302)],
            "wait": pd.to_timedelta([1, 3, 2, None, None], unit="h"),
            "size": pd.Categorical(list("SSMLL"), list("SML"), ordered=True),
            "paid": [False, False, True, True, True],
            "store": [7, 7, 9, 9, 9],
            "stamp": far + np.array([0, 1024, 512, 4096, 4096]),
        }
    )
    prototypes = fc.kprototypes(table, 2, types={"store": "nominal"}).prototypes
    assert {name: column.tolist() for name, column in prototypes.items()} == {
        "joined": [first + dt.timedelta(1), first + dt.timedelta(301)],
        "wait": [dt.timedelta(hours=2), None],
        "size": ["S", "L"],
        "paid": [False, True],
        "store": [7, 9],
        "stamp": [far + 512, far + 4096],
    }


def test_new_rows_may_have_gaps_and_unseen_categories(tmp_path):
    table, _ = customers(gaps=0.1)
    fit = fc.kprototypes(table, 4)
    fit.save(tmp_path / "m.fc")
    loaded = fc.load(tmp_path / "m.fc")
    assert loaded.prototypes == fit.prototypes
    for cluster, row in enumerate(pd.DataFrame(fit.prototypes).to_dict("records")):
        for changes in {}, {"plan": "new", "age": None}, dict.fromkeys(NUMBERS):
            assert loaded.predict(row | changes).tolist() == [cluster]
    assert loaded.predict(table[:0]).shape == (0,)


def test_every_kind_of_table_and_thread_count_gives_the_same_fit():
    table, _ = customers(120_000, gaps=0.1)
    first = fc.kprototypes(table, 5, n_threads=1)
    for X, n_threads in (table, 3), (pl.from_pandas(table), 2):
        fit = fc.kprototypes(X, 5, n_threads=n_threads)
        assert_array_equal(fit.labels, first.labels)
        assert (fit.prototypes, fit.cost) == (first.prototypes, first.cost)
    assert_array_equal(first.predict(table), first.labels)


def test_summary_plot_and_silhouette_read_the_table():
    table, _ = customers(300, gaps=0.1)
    fit = fc.kprototypes(table, 4)
    assert_allclose(fit.summary(table).age[:4], fit.prototypes.age)
    assert fit.plot(table).collections
    assert fc.silhouette(table, fit) == fc.silhouette(table, fit.labels, metric="gower")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"a": [None, None]}, {}, "nothing to cluster"),
        ({"id": list(map(str, range(50)))}, {}, "another category in every row"),
        ({"a": [1, np.inf]}, {}, "column 'a' has inf at row 1"),
        ({"a": [1]}, {}, "k must be at most"),
        ({"a": [1, 2]}, {"weights": [0]}, "all zero"),
        ({"a": [1, 2]}, {"weights": [1e300]}, "between 1e-50 and 1e50"),
        ({"a": [1, 2]}, {"types": {"b": "nominal"}}, "the column 'b'"),
        ({"a": [1, None]}, {"sample_weight": [0, 1]}, "nothing to cluster"),
        ({"a": [1, 2]}, {"sample_weight": [1, -1]}, "non-negative"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        fc.kprototypes(table, 2, **options)


def test_the_command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = customers(200, gaps=0.1)[0].round(3)
    table["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) % 37, unit="D")
    table.rename_axis("id").to_csv("a.csv")
    done = run("kprototypes a.csv -k 4 --save m.fc --plot p.png")
    assert done.labels == fc.kprototypes(table, 4).labels.tolist()
    assert run("predict m.fc a.csv").labels == done.labels
