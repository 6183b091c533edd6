"""Array input, and what all results have in common."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fast_cluster as fc

X = np.array([[0, 0], [0, 1], [9, 9], [9, 8], [9, 7], [4, 4]], dtype=float)
LABELS = [0, 0, 1, 1, 1, -1]


def fit(rows=X):
    return fc.dbscan(rows, 1.5, 2)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        *[
            X.astype(dtype)
            for dtype in ("u1", "i2", "i8", "u8", "f2", "f4", "g", ">f4", ">f8", "O")
        ],
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        unaligned(X),
        np.ma.masked_array(X),
        X.tolist(),
    ],
)
def test_any_dtype_and_layout(form):
    assert_array_equal(fit(form), LABELS)
    assert_array_equal(fit().predict(form), LABELS)


def test_memory_mapped_boolean_and_one_dimensional(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_array_equal(fit(np.load(tmp_path / "x.npy", mmap_mode="r")), LABELS)
    assert_array_equal(fc.dbscan([True, False, True], 0.5, 2), [0, -1, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_row_major_floats_are_not_copied_in_python(dtype):
    rows = np.random.default_rng(0).random((100_000, 3)).astype(dtype)
    tracemalloc.start()
    fit(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows.nbytes / 10


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[0, 1], [2, np.nan]], ValueError, "NaN.*row 1, column 1"),
        ([[0, -np.inf]], ValueError, "infinity at row 0, column 1"),
        (np.ma.masked_equal([[0, 1], [2, 3]], 2), ValueError, "missing.*row 1, column 0"),
        ([0, None], ValueError, "missing"),
        ([0, 1e200], ValueError, "1e200.*rescale"),
        ([0, 1e-200], ValueError, "1e-200.*rescale"),
        (np.empty((0, 3)), ValueError, "no rows"),
        ([], ValueError, "no rows"),
        (np.empty((3, 0)), ValueError, "no columns"),
        (np.zeros((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        (3.0, ValueError, r"shape \(\)"),
        ([[1, 2], [3]], ValueError, "equal length"),
        ([1j, 2j], TypeError, "real numbers"),
        (None, TypeError, "NoneType"),
    ],
)
def test_bad_rows(rows, error, message):
    with pytest.raises(error, match=message):
        fit(rows)


def test_predict_checks_its_rows():
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 2"):
        fit().predict([[1, 2, 3]])
    with pytest.raises(ValueError, match="single row"):
        fit().predict([1, 2])
    with pytest.raises(ValueError, match="NaN"):
        fit().predict([[1, np.nan]])


def test_a_result_acts_as_its_labels():
    result = fit()
    assert result.labels.dtype == np.int32
    assert (len(result), result[2], list(result), result.sizes.tolist()) == (6, 1, LABELS, [2, 3])
    assert_array_equal(X[result == -1], [[4, 4]])
    assert_array_equal(result != -1, result >= 0)
    assert pd.DataFrame(X).assign(cluster=result)["cluster"].tolist() == LABELS
    assert repr(result).startswith(
        "DbscanResult(n_rows=6, n_clusters=2, n_noise=1, eps=1.5, min_pts=2"
    )


def test_a_result_is_frozen_and_independent_of_its_input():
    rows = X.copy()
    result = fit(rows)
    assert_array_equal(rows, X)
    rows[:] = 0
    for copy in result, pickle.loads(pickle.dumps(result)):
        assert_array_equal(copy.predict(X), LABELS)
        with pytest.raises(AttributeError, match="frozen"):
            copy.labels = None
        with pytest.raises(ValueError, match="read-only"):
            copy.labels[0] = 5


def test_a_result_unpickled_from_unaligned_buffers():
    buffers = []
    data = pickle.dumps(fit(), protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"\0" + buffer.raw().tobytes())[1:] for buffer in buffers]
    assert_array_equal(pickle.loads(data, buffers=shifted).predict(X), LABELS)


def test_hamming_refuses_codes_that_floats_would_merge():
    with pytest.raises(ValueError, match="cannot tell apart"):
        fc.distances(np.array([[2**60], [2**60 + 1]]), metric="hamming")
