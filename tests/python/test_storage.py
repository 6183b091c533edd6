"""Saved files give back what was saved, and damaged ones an ordinary error."""

import contextlib
import json
import os
import pickle
import struct
import warnings
import zlib

import joblib
import numpy as np
import pytest
from saved_files import CASES, FIXTURES, OLD_FILES, answers, edited, made, packed, sealed, unpacked
from sklearn.exceptions import InconsistentVersionWarning
from support import blobs, run_python

import fast_cluster as fc
from fast_cluster._results.base import Result
from fast_cluster._results.stream import Stream

#: How many random edits each kind gets. Raise it for a longer search.
EDITS = int(os.environ.get("FAST_CLUSTER_FUZZ_EDITS", "150"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fc"


@pytest.fixture
def fit():
    return fc.dbscan([0, 1, 8, 9], 1, 2)


def assert_same(a, b):
    assert type(a) is type(b) or {type(a), type(b)} == {list, tuple}
    if isinstance(a, Result):
        # A tree takes its names from the table's index until it is saved.
        assert getattr(a, "names", None) == getattr(b, "names", None)
        states = [{**each._state, "names": None} for each in (a, b)]
        assert_same((states[0], a._schema), (states[1], b._schema))
    elif isinstance(a, Stream):
        assert_same(a._snapshot(), b._snapshot())
    elif isinstance(a, dict):
        assert_same(sorted(a.items()), sorted(b.items()))
    elif isinstance(a, (list, tuple)):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    else:
        assert repr(a) == repr(b)


@pytest.mark.parametrize("name", CASES)
def test_round_trip_is_exact(name, path):
    item, X = made(name)
    item.save(path)
    loaded = fc.load(str(path))
    assert_same(item, loaded)
    assert repr(loaded) == repr(item)
    assert answers(loaded, X) == answers(item, X)


@pytest.mark.parametrize("old", OLD_FILES, ids=lambda old: f"{old.parent.name}/{old.stem}")
def test_files_of_every_version_open(old):
    expected = json.loads((old.parent / "answers.json").read_text())[old.stem]
    assert answers(fc.load(old), CASES[old.stem][0]) == expected


def test_pickles_of_the_first_release_open():
    folder = FIXTURES["FOLDER"]
    items = pickle.loads((folder / "0.1.0.pickle").read_bytes())
    expected = items["answers"]
    assert {name: answers(items[name], CASES[name][0]) for name in expected} == expected
    X = FIXTURES["NUMBERS"]
    assert items["table"] == items["kmeans"].summary(X) == items["kmeans"].summary(X[::-1])
    assert items["gower"] == fc.Gower(weights={"width": 2})
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        estimators = joblib.load(folder / "0.1.0.joblib")
    assert len(estimators) == 8
    for model, labels in estimators:
        found = model.predict(X.to_numpy()) if hasattr(model, "predict") else model.labels_
        assert found.tolist() == labels
        assert model.get_params().keys() == type(model)().get_params().keys()


def test_every_kind_has_a_fixture():
    kinds = {fc.load(old)._kind for old in OLD_FILES}
    ours = (Result._classes | Stream._classes).items()
    assert kinds == {kind for kind, cls in ours if cls.__module__.startswith("fast_cluster")}


@pytest.mark.parametrize("stop", [0, 2, 300, 9000])
@pytest.mark.parametrize(
    "start",
    [
        lambda: fc.OnlineKMeans(4, seed=3),
        lambda: fc.OnlineKMeans(4, forget=0.05),
        lambda: fc.BirchTree(max_subclusters=100),
    ],
)
def test_a_resumed_stream_goes_on_bit_for_bit(start, stop, path):
    X = blobs(12_000, 3, 4)
    start().update(X[:stop]).save(path)
    assert_same(fc.load(path).update(X[stop:]), start().update(X))


def test_columns_are_still_matched_by_name(path):
    item, X = made("kmedoids-gower")
    item.save(path)
    assert np.array_equal(fc.load(path).predict(X[X.columns[::-1]][5:]), item.labels[5:])


def test_odd_scalars_and_empty_arrays_survive(fit, path):
    odd = {"values": [np.inf, -np.inf, np.nan, -0.0, 2**64 - 1, "\ud800é", None, {"array": 0}]}
    odd |= {"long": [10**30, -(10**50)], "floats": np.random.default_rng(0).random(999).tolist()}
    item = type(fit)(
        fit._state | odd | {"none": np.empty((0, 10**6)), "one": np.array(2.0)}, fit._schema
    )
    item.save(path)
    assert_same(fc.load(path), item)
    assert not fc.load(path).labels.flags.writeable


def test_the_documented_layout_reads_without_the_library(fit, path):
    fit.save(path)
    data = path.read_bytes()
    magic, version, length, size = struct.unpack_from("<8sIQQ", data)
    assert (magic, version, length) == (b"\x89FCLUST\n", 1, len(data))
    assert data[-4:] == struct.pack("<I", zlib.crc32(data[:-4]))
    document = json.loads(data[28 : 28 + size])
    at = document["value"]["result"]["state"]["labels"]["array"]
    assert document["arrays"][at] == {"dtype": "int32", "shape": [4]}
    assert unpacked(data)[1][at].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", CASES)
def test_only_what_the_first_release_reads_is_version_1(name, path):
    made(name)[0].save(path)
    was_released = (FIXTURES["FOLDER"] / "v1" / f"{name}.fc").exists()
    # Leaf names change no answer, so the first release may ignore them.
    assert path.read_bytes()[8] == (1 if was_released or name == "linkage-names" else 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda X: fc.dbscan(X, 1, 2, metric="canberra"),
        lambda X: fc.dbscan(fc.knn_graph(X, 3), 1, 2),
        lambda X: fc.choose_k(X, [2, 3, 4], criterion="calinski_harabasz"),
        lambda X: fc.choose_k(X, [2, 3, 4], method="linkage"),
        lambda X: fc.OnlineKMeans(2).update(FIXTURES["WORDS"]),
    ],
)
def test_what_the_first_release_would_misread_is_version_2(make, path):
    (item := make(FIXTURES["NUMBERS"])).save(path)
    assert path.read_bytes()[8] == 2
    assert_same(fc.load(path), item)


def test_reaches_of_version_1_are_widened(path):
    X = np.repeat([0.0, 1.0, 5.0], 6)
    fit = fc.hdbscan(X, 4, literal_repeats=True)
    fit.save(path)
    value, arrays = unpacked(path.read_bytes())
    arrays[value["result"]["state"]["reaches"]["array"]] = np.zeros(3)
    path.write_bytes(packed(value, arrays))
    assert fc.load(path).predict(X + 1e-6).tolist() == fit.labels.tolist()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_failed_save_leaves_the_old_file(path):
    path.write_text("old")
    printed = run_python(
        "import resource, fast_cluster as fc\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
        f"try: fc.kmeans(range(100_000), 1).save({str(path)!r})\n"
        "except OSError as error: print(error)"
    )
    assert "too large" in printed
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.parametrize("odd", [object(), np.zeros(2, complex), {1: 2}])
def test_what_cannot_be_saved_leaves_no_file(odd, fit, path):
    with pytest.raises(TypeError):
        type(fit)(fit._state | {"odd": odd}, fit._schema).save(path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_links(fit, path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert len(fc.load(path)) == 4


def test_wrong_paths_are_named(fit, path):
    for call in fit.save, fc.load:
        with pytest.raises(FileNotFoundError, match=r"model\.fc.+deeper"):
            call(path / "deeper")
        with pytest.raises(TypeError):
            call(0)


def test_truncated_foreign_and_newer_files(fit, path):
    fit.save(path)
    whole = path.read_bytes()
    faults = {whole[:length]: "is truncated" for length in range(1, len(whole))}
    faults |= {
        b"": "is empty",
        b"x,y\n1,2\n": "is not a file saved by fast_cluster",
        pickle.dumps(fit): "is not a file saved by fast_cluster",
        whole[:8] + b"\x7f" + whole[9:]: "version 127, which is newer",
        whole + b"\n": "is damaged",
        whole.replace(b'"eps":1', b'"eps":2'): "is damaged: its checksum",
    }
    for data, message in faults.items():
        path.write_bytes(data)
        with pytest.raises(ValueError, match=rf"model\.fc' .*{message}"):
            fc.load(path)


def test_every_flipped_byte_is_noticed(fit, path):
    fit.save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"model\.fc"):
            fc.load(path)


def with_array(dtype, shape, payload=b""):
    document = {"value": {"array": 0}, "arrays": [{"dtype": dtype, "shape": shape}]}
    return sealed(json.dumps(document).encode(), payload)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sealed(b"{}", size=2**40), "longer than the file"),
        (sealed(b"[" * 100_000), "is damaged"),
        (sealed(b'{"value": 1, "arrays": []}'), "holds no result"),
        (sealed(b'{"arrays": [], "value": ' + b"[" * 9999 + b"]" * 9999 + b"}"), "nested"),
        (packed({"result": {"kind": "future", "state": {}}}, []), "'future'.*newer"),
        (packed([{"array": 0}, {"array": 0}], [np.zeros(9)]), "used twice"),
        (with_array("float64", [0, 2**40, 2**40]), "has shape"),
        (with_array("float64", [10, 2**47]), "do not fill"),
        (with_array("float64", [2**30, 0]), "has shape"),
        (with_array("float64", [-1, -1], bytes(8)), "malformed"),
        (with_array("object", [1], bytes(8)), "`object`"),
        (with_array("bool", [1], b"\x02"), "neither 0 nor 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_false_claims_are_refused_before_they_cost_memory(data, message, path):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        fc.load(path)


def uses_of(item, X):
    """Everything that a user can do with a result or a stream, twice if it can change."""
    yield lambda: repr(item)
    for name in dir(item):
        if not name.startswith("_"):
            yield lambda name=name: repr(getattr(item, name))
    calls = {"cut": 3, "cluster": 2, "sample": 5, "merge": item}
    for name in "predict", "predict_proba", "score_samples", "transform", "summary", "update":
        calls[name] = X
    for name, argument in [*calls.items()] * (1 + isinstance(item, Stream)):
        if hasattr(type(item), name):
            yield lambda name=name, argument=argument: getattr(item, name)(argument)
    for name in "best", "tree":
        if hasattr(type(item), name):
            with contextlib.suppress(ValueError, TypeError, MemoryError):
                yield from uses_of(getattr(item, name), X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_inconsistent_contents_give_only_ordinary_errors(name, path):
    item, X = made(name)
    item.save(path)
    original, loaded = path.read_bytes(), 0
    for seed in range(EDITS):
        path.write_bytes(edited(original, seed))
        try:
            damaged = fc.load(path)
        except ValueError:
            continue
        loaded += 1
        for use in uses_of(damaged, X):
            with contextlib.suppress(ValueError, TypeError, MemoryError):
                use()
    assert 0 < loaded < EDITS
