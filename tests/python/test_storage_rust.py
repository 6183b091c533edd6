"""Files pass between Python and a Rust program, tests/rust/peer.rs, and give the same answers."""

import contextlib
import datetime as dt
import json
import os
import shutil
import subprocess
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from saved_files import CASES, FIXTURES, OLD_FILES, answers, edited, made, unpacked
from scipy import sparse
from support import ROOT

import fast_cluster as fc
from fast_cluster._results.base import Clustering, Result
from fast_cluster._results.stream import Stream

NUMBERS = FIXTURES["NUMBERS"]
KINDS = sorted(Result._classes | Stream._classes)
#: Rust opens these, but has no function that makes them.
MADE_ONLY_IN_PYTHON = {"birch_subclusters", "choice"}
#: Entries that no Rust type has a field for. None of them changes a prediction.
USED_ONLY_IN_PYTHON = {"names"}
EDITS = int(os.environ.get("FAST_CLUSTER_FUZZ_EDITS", "20"))


def cell(value):
    match value:
        case np.ndarray() | tuple():
            return ["tuple" if isinstance(value, tuple) else "vector", [*map(cell, value)]]
        case _ if pd.isna(value):
            return ["missing", "nan"]
        case bool() | np.bool_():
            return ["bool", str(value)]
        case dt.datetime() | dt.timedelta():
            if isinstance(value, dt.datetime):
                return ["date", str(pd.Timestamp(value).value)]
            return ["duration", str(pd.Timedelta(value).value)]
        case int() | np.integer():
            return ["integer", str(value)]
        case float() | np.floating() | Decimal():
            return ["number", repr(float(value))]
    return ["bytes", value.decode()] if isinstance(value, bytes) else ["text", value]


@pytest.fixture(scope="module")
def rust():
    """Sends a request to the Rust program. Its errors are ValueErrors, and a panic is a failure."""
    command = ["cargo", "run", "--quiet", "--example", "peer"]
    if built := os.environ.get("FAST_CLUSTER_PEER"):
        command = [built]
    elif not shutil.which("cargo"):
        pytest.skip("needs cargo")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as peer:

        def ask(action, path, X=None, other="", **more):
            if isinstance(X, pd.DataFrame):
                more["names"], X = [*map(str, X.columns)], X.itertuples(index=False)
            if X is not None:
                more["rows"] = [[*map(cell, row)] for row in X]
            request = {"action": action, "path": str(path), "other": str(other)} | more
            print(json.dumps(request), file=peer.stdin, flush=True)
            line = peer.stdout.readline()
            assert line, "the Rust program has stopped"
            if "error" in (reply := json.loads(line)):
                raise ValueError(reply["error"])
            return reply["answer"]

        yield ask


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fc"


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("old", OLD_FILES, ids=lambda old: f"{old.parent.name}/{old.stem}")
def test_rust_gives_the_answers_of_every_version(old, rust):
    expected = json.loads((old.parent / "answers.json").read_text())[old.stem]
    assert rust("answers", old, dense(CASES[old.stem][0])) == expected


@pytest.mark.parametrize("name", CASES)
def test_rust_answers_as_python_and_saves_the_same_bytes(name, rust, path):
    item, X = made(name)
    item.save(path)
    rust("copy", path, other=(copy := path.with_name("copy.fc")))
    assert copy.read_bytes() == path.read_bytes()
    assert rust("sizes", path) == (item.sizes.tolist() if isinstance(item, Clustering) else None)
    # Other rows than the fit's, with the columns in another order.
    if isinstance(X, pd.DataFrame):
        X = X.assign(**{name: X[name] * 1.1 + 2 for name in X.select_dtypes(float)}, extra="x")
        X = X[X.columns[::-1]]
    assert rust("answers", path, dense(X)) == answers(item, X)


@pytest.mark.parametrize("name", CASES)
def test_the_rust_type_has_every_entry(name, rust, path):
    item = made(name)[0]
    item.save(path)
    rust("copy the model", path, other=path)
    state = getattr(item, "best", item)._snapshot()[0]
    assert fc.load(path)._snapshot()[0].keys() == state.keys() - USED_ONLY_IN_PYTHON


FITS = [(kind, None) for kind in KINDS if kind not in MADE_ONLY_IN_PYTHON] + [
    ("dbscan", "precomputed"),
    ("hdbscan", "minkowski:3"),
    ("kmedoids", "gower"),
    ("kmedoids", "haversine_km"),
    ("leiden", "cosine"),
]


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(("kind", "metric"), FITS)
def test_python_gives_the_answers_of_a_rust_fit(kind, metric, is_named, rust, path):
    X = (NUMBERS > 15) * 7.0 if kind == "monothetic" else NUMBERS / 4
    X = pd.DataFrame(FIXTURES["DISTANCES"]).add_prefix("to ") if metric == "precomputed" else X
    if metric == "gower" or kind == "kprototypes":
        X = X.mask(X == 2.5)
    expected = rust("fit", path, X if is_named else X.to_numpy(), kind, metric=metric)
    item = fc.load(path)
    assert item._kind == kind
    assert answers(item, X[X.columns[::-1]] if is_named else X.to_numpy()) == expected
    if isinstance(item, Clustering):
        assert item.summary(X)["size"][: item.n_clusters].tolist() == item.sizes.tolist()
        assert -1 <= fc.silhouette(X, item) <= 1


def test_leaf_names_pass_through_rust(rust, path):
    fc.linkage(NUMBERS[:3].set_axis(["a", "é", "c"])).save(path)
    rust("copy", path, other=path)
    assert fc.load(path).names == ("a", "é", "c")


def odd_table(seed, n=40):
    """Columns of every type that a schema encodes. Each seed has some categories of its own."""
    rng = np.random.default_rng(seed)

    def pick(*values):
        return pd.Series([values[at] for at in rng.integers(len(values), size=n)], dtype=object)

    def ticks(most, unit):
        return pd.to_timedelta(rng.integers(-most, most, n), unit)

    days = [dt.datetime(1900, 2, 28), dt.datetime(2024, 2, 29, 1, 2, 3, 4), dt.datetime(2000, 3, 1)]
    return pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            7: 2**62 + rng.integers(1000, size=n),
            "unsigned": np.uint64(2**64 - 5000) + rng.integers(1000, size=n, dtype=np.uint64),
            "flag": rng.random(n) < 0.5,
            "word": pick("a", "é", None, f"seed {seed}"),
            "code": pick(10, 30, 20, 40 + seed).astype(int),
            "grade": pd.Categorical(pick("low", "high", None, str(seed)), ordered=True),
            "moment": pd.Timestamp("2024-05-05", tz="Asia/Tokyo") + ticks(10**10, "ns"),
            "born": pd.Timestamp("1970-01-01") + ticks(10**15, "us"),
            "wait": ticks(10**15, "ns"),
            "day": pick(*days, dt.datetime(2030, 1, 1 + seed)),
            "span": pick(dt.timedelta(-1), dt.timedelta(0, 5, 7), dt.timedelta(seed)),
            "raw": pick(b"x", b"yz", b"%d" % seed),
            "pair": pick((1, "a"), (2, "b"), (seed, "c")),
            "price": pick(Decimal("1.5"), Decimal("2.25"), Decimal(seed)),
            "embedding": list(rng.normal(size=(n, 3))),
        }
    )


def places(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"lon": rng.uniform(-170, 170, 40), "lat": rng.uniform(-80, 80, 40)})


NOMINAL = dict.fromkeys(["code", "day", "span", "price"], "nominal")
#: Each has rows for a seed, a metric (None is k-prototypes), and whether
#: a matrix of floats can stand for them.
TABLES = {
    "mixed": (odd_table, fc.Gower(NOMINAL | {"flag": "asymmetric_binary"}), False),
    "prototypes": (odd_table, None, False),
    "codes": (lambda seed: odd_table(seed)[["code", "size"]], fc.Gower({"code": "nominal"}), True),
    "origins": (lambda seed: odd_table(seed)[[7, "unsigned", "flag"]], "euclidean", True),
    "vectors": (lambda seed: odd_table(seed)[["flag", "embedding", "code"]], "cosine", False),
    "longitude": (places, "haversine_km", True),
}


@pytest.mark.parametrize("name", TABLES)
def test_rust_reads_a_table_as_python_does(name, rust, path):
    rows, metric, are_numbers = TABLES[name]
    fit = fc.kmedoids(rows(0), 5, metric=metric) if metric else fc.kprototypes(rows(0), 5)
    new = rows(1)
    fit.save(path)
    assert path.read_bytes()[8] == (1 if name == "codes" else 2)
    reordered = new[new.columns[::-1]]
    encoded = np.array(rust("encode", path, reordered), float).reshape(len(new), -1)
    np.testing.assert_array_equal(encoded, fit._schema.read(new))
    assert rust("answers", path, reordered) == fit.predict(new).tolist()
    if are_numbers:
        matrix = new.to_numpy(float)
        assert rust("predict", path, matrix) == fit.predict(matrix).tolist()
    rust("copy", path, other=(copy := path.with_name("copy.fc")))
    assert copy.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.drop(columns="word"), 'missing the column "word"'),
        (lambda X: X.assign(word=3), "must hold values such as"),
        (lambda X: X.assign(size="big"), "must hold numbers"),
        (lambda X: X.assign(born=1.0), "must hold dates"),
        (lambda X: X.assign(flag=2), "asymmetric"),
        (lambda X: X.assign(embedding=list(np.ones((len(X), 2)))), "vector of length 2"),
        (lambda X: pd.concat([X, X[["size"]]], axis=1), 'more columns named "size"'),
    ],
)
def test_both_refuse_a_wrong_table(spoil, message, rust, path):
    fit, wrong = fc.kmedoids(odd_table(0), 5, metric=TABLES["mixed"][1]), spoil(odd_table(1))
    fit.save(path)
    with pytest.raises((ValueError, TypeError)):
        fit.predict(wrong)
    with pytest.raises(ValueError, match=message):
        rust("answers", path, wrong)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_is_an_error_in_both_and_a_panic_in_neither(name, rust, path):
    item, X = made(name)
    item.save(path)
    whole, X = path.read_bytes(), dense(X)[:2]
    last = len(whole) - 5 - sum(array.nbytes for array in unpacked(whole)[1]) // 2
    for data in whole[:-1], whole[:last] + bytes([whole[last] ^ 1]) + whole[last + 1 :]:
        path.write_bytes(data)
        for load in fc.load, lambda path: rust("sizes", path):
            with pytest.raises(ValueError, match=r"is (truncated|damaged)"):
                load(path)
    for seed in range(EDITS):
        path.write_bytes(edited(whole, 10_000 + seed))
        for action in "sizes", "copy the model", "answers":
            with contextlib.suppress(ValueError):
                rust(action, path, X if action == "answers" else None, path.with_name("copy.fc"))
