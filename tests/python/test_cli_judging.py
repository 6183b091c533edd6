"""The command's scores and explanations, against the functions behind them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import blobs

import fast_cluster as fc

X = blobs(90, 2, 3, spread=9).round(4)
FIT = fc.kmeans(X, 4)
KINDS = np.array(["ant", "bee", "cat"])[fc.kmeans(X, 3).labels]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": KINDS})
    table.to_csv("in.csv", index=False)
    table.assign(cluster=FIT.labels).to_csv("out.csv", index=False)
    np.save("labels.npy", FIT.labels)


def table_of(done):
    return pd.read_csv(io.StringIO(done.out))


@pytest.mark.parametrize(
    "line", ["out.csv -b kind", "out.csv -b kind in.csv", "labels.npy in.csv -b KIND"]
)
def test_compare(run, line):
    done, expected = run(f"compare {line}"), fc.compare(FIT, KINDS)
    assert_allclose(
        table_of(done)[["ari", "nmi", "ami"]], [[expected.ari, expected.nmi, expected.ami]]
    )
    assert done.err.count("yes") == 3


def test_evaluate(run):
    expected = fc.evaluate(X, FIT.labels, metric="manhattan", standardize=True)
    for line in "out.csv", "in.csv --labels-from labels.npy":
        found = table_of(run(f"evaluate {line} --metric manhattan --standardize"))
        assert found.shape == (1, 4)
        assert_allclose(found.iloc[0], [getattr(expected, name) for name in found])
    done = run("evaluate out.csv --labels kind --scores davies-bouldin --metric gower")
    assert "kind (labels), cluster (earlier clusters)" in done.err
    assert done.labels == [pytest.approx(fc.evaluate(X, KINDS, metric="gower").davies_bouldin)]


def test_noise_and_unlabelled_rows_are_left_out(run):
    Path("a.csv").write_text("x,cluster\n0,0\n2,0\n10,1.0\n12,1.0\n99,-1\n,\n")
    assert run("evaluate a.csv --missing skip --scores calinski_harabasz").labels == [50]


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("-k 5 --seed 2", lambda: fc.stability(X, fc.kmeans, 5, seed=2, n_resamples=4)),
        (
            "--method linkage --linkage average -k 5 --fraction 0.7",
            lambda: fc.stability(X, fc.linkage, "average", k=5, fraction=0.7, n_resamples=4),
        ),
        (
            "--method dbscan --eps 1 --min-pts 4",
            lambda: fc.stability(X, fc.dbscan, 1, 4, n_resamples=4),
        ),
    ],
)
def test_stability(run, line, call):
    assert_allclose(table_of(run(f"stability in.csv --n-resamples 4 {line}")), call().to_pandas())


def test_stability_reads_the_columns_that_its_method_reads(run):
    flags = pd.DataFrame({"is_ant": np.where(KINDS == "ant", "yes", "no"), "far": X[:, 0] > 0})
    flags.astype({"far": int}).to_csv("flags.csv", index=False)
    found = table_of(run("stability flags.csv --method monothetic --n-resamples 2"))
    assert found["size"].tolist() == fc.monothetic(flags).sizes.tolist()


def test_choose_k_cuts_a_tree(run):
    done = run("choose-k in.csv --method linkage --linkage average --criterion davies-bouldin")
    choice = fc.choose_k(X, method="linkage", linkage="average", criterion="davies_bouldin")
    assert done.labels == choice.best.labels.tolist()
    assert repr(choice.table) in done.err


def test_explain(run):
    expected = repr(FIT.explain(pd.read_csv("in.csv")[["x", "y"]], 1))
    assert run("kmeans in.csv -k 4 --top 1 -q --save m.fc").err == f"{expected}\n"
    assert "effect" in run("predict m.fc in.csv --explain --plot p.svg").err
    assert "against all rows" in Path("p.svg").read_text()


def test_probabilities_and_anomaly_scores(run):
    mixture, dense = fc.gmm(X, 3), fc.hdbscan(X, 5)
    by_mixture = mixture.predict_proba(X).max(axis=1), -mixture.score_samples(X), mixture.labels
    for line, expected in {
        "gmm in.csv -k 3 --save m.fc": by_mixture,
        "predict m.fc in.csv": by_mixture,
        "hdbscan in.csv --min-cluster-size 5": (
            dense.probabilities,
            dense.outlier_scores,
            dense.labels,
        ),
    }.items():
        done = run(f"{line} --probability --anomaly")
        found = table_of(done)[["cluster_probability", "cluster_anomaly", "cluster"]]
        assert_allclose(found.T, expected)
    Path("again.csv").write_text(f"{done.out},,ant,,,\n")
    done = run("fuzzy-cmeans again.csv -k 3 --probability --missing skip")
    expected = [*fc.fuzzy_cmeans(X, 3).memberships.max(axis=1), np.nan]
    assert_allclose(table_of(done).cluster_probability_2, expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare out.csv", "a second file"),
        ("compare labels.npy -b kind", "a second file"),
        ("compare out.csv labels.npy -o out.csv", "the same file"),
        ("evaluate in.csv", "no column 'cluster'"),
        ("evaluate in.csv --labels-from out.csv -o out.csv", "the same file"),
        ("stability in.csv", "kmeans needs --k"),
        ("stability in.csv -k 3 --eps 1", "no option --eps"),
        ("choose-k in.csv --probability", "needs a model of gmm"),
        ("gmm in.csv -k 2 --anomaly -o a.npy", "the labels alone"),
    ],
)
def test_refusals(run, line, message):
    assert message in run(line, 1).err


@pytest.mark.parametrize("layout", [{}, {"sep": ";", "decimal": ","}, {"index": True}])
def test_parquet_made_from_text_reads_back_as_the_text_does(run, layout):
    table = pd.DataFrame({"x": X[:, 0].round(), "y": X[:, 1], "kind": KINDS})
    table.sample(frac=1, random_state=0).rename(index=lambda at: at / 2).to_csv(
        "in.csv", **{"index": False} | layout
    )
    outcomes = []
    for name in "first.csv", "first.parquet":
        run(f"kprototypes in.csv -k 3 -o {name} --save model.fc")
        run(f"predict model.fc {name} -o second.{name[6:]}")
        lines = [f"evaluate {name}", f"evaluate {name} --metric gower"]
        lines.append(f"compare second.{name[6:]} -b cluster_2")
        outcomes.append([run(line).out for line in lines])
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][2].splitlines()[1].startswith("1.0,")


def test_the_last_clusters_are_judged(run):
    run("kmeans out.csv -k 2 -o twice.csv")
    last = fc.kmeans(X, 2)
    done = run("evaluate twice.csv")
    assert "labels in 'cluster_2'" in done.err
    assert_allclose(table_of(done)["silhouette"], fc.silhouette(X, last))
    for line, other in ("", FIT), ("-b kind", KINDS), ("-a cluster", FIT), ("out.csv", FIT):
        assert_allclose(
            table_of(run(f"compare twice.csv {line}"))["ari"], fc.compare(last, other).ari
        )


@pytest.mark.parametrize("output", ["made.csv", "made.npy", "made.parquet"])
def test_the_inputs_layout_is_not_that_of_the_labels(run, output):
    Path("noted.csv").write_text(Path("in.csv").read_text() + "checked,on,Monday\n")
    run(f"kmeans noted.csv -k 4 --footer 1 -o {output}")
    found = table_of(run(f"evaluate noted.csv --footer 1 --labels-from {output}"))
    assert_allclose(found["silhouette"], fc.silhouette(X, FIT))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_fit_with_gaps_is_evaluated_as_in_python(run, standardize):
    table = pd.DataFrame(X, columns=["x", "y"])
    table.loc[::9, "x"] = np.nan
    table.to_csv("gaps.csv", index=False)
    flags = "--allow-missing" + " --standardize" * standardize
    run(f"kmeans gaps.csv -k 3 {flags} -o made.csv")
    fit = fc.kmeans(table, 3, allow_missing=True, standardize=standardize)
    found = table_of(run(f"evaluate made.csv {flags}"))
    expected = fc.evaluate(table, fit, standardize=standardize)
    assert_allclose(found.iloc[0], [getattr(expected, name) for name in found])
