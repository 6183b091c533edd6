"""Weights and labels stay with their rows when Dask sorts, shuffles or merges a frame."""

import numpy as np
import pandas as pd
import pytest
from test_dask import (  # noqa: F401 (fixtures)
    TABLE,
    assert_close,
    client,
    cluster_client,
    dd,
    fcd,
    local_threads,
    residence,
)

import fast_cluster as fc

KEYS = pd.DataFrame({"key": range(17), "other": range(17)})
REORDERINGS = {
    "sort": lambda frame: frame.sort_values("key"),
    "index": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
}


def assert_weights_and_labels_keep_their_rows(reorder):
    frame = reorder(dd.from_pandas(TABLE, 4))
    options = {"init": [-5, 5], "tol": 0.01}
    found = fcd.kmeans(frame[["x"]], 2, sample_weight=frame.w / frame.w.max(), **options)
    expected = fc.kmeans(TABLE[["x"]], 2, sample_weight=TABLE.w, **options)
    assert_close(found.centers, expected.centers)
    labelled = found.assign_labels(frame).compute().set_index("id")
    np.testing.assert_array_equal(labelled.cluster[TABLE.id], expected.labels)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
class TestReorderedFrames:
    @pytest.mark.usefixtures("residence")
    def test_on_threads(self, reorder):
        assert_weights_and_labels_keep_their_rows(reorder)

    @pytest.mark.usefixtures("client")
    def test_on_workers(self, reorder):
        assert_weights_and_labels_keep_their_rows(reorder)

    def test_dbscan_and_starting_labels(self, reorder):
        frame = reorder(dd.from_pandas(TABLE, 4))
        found = fcd.dbscan(frame.x, 0.05, 300, sample_weight=frame.w)
        expected = fc.dbscan(TABLE.x, 0.05, 300, sample_weight=TABLE.w)
        labelled = found.assign_labels(frame[["id", "x"]]).compute().set_index("id")
        np.testing.assert_array_equal(labelled.cluster[TABLE.id] < 0, expected.is_noise)
        found = fcd.gmm(frame[["x"]], 2, init=frame.x > 0, sample_weight=frame.w, tol=0.01)
        expected = fc.gmm(TABLE[["x"]], 2, init=TABLE.x > 0, sample_weight=TABLE.w, tol=0.01)
        assert_close(found.means, expected.means, rtol=1e-5)

    def test_pairing_by_position_needs_a_definite_order(self, reorder):
        frame, mean = reorder(dd.from_pandas(TABLE, 4)), np.average(TABLE.x, weights=TABLE.w)
        pairs = [
            lambda frame: (frame[["x"]].values, frame.w.values),
            lambda frame: (frame[["x"]], frame.w.compute()),
            lambda frame: (frame[["x"]], frame.w.repartition(npartitions=2)),
        ]
        for pair in pairs:
            rows, weights = pair(frame)
            with pytest.raises(ValueError, match=r"persist\(\)"):
                fcd.kmeans(rows, 1, sample_weight=weights)
            rows, weights = pair(frame.persist())
            assert_close(fcd.kmeans(rows, 1, sample_weight=weights).centers, mean)
        both = frame[["x", "w"]].values
        assert_close(fcd.kmeans(both[:, :1], 1, sample_weight=both[:, 1]).centers, mean)


def test_a_sort_without_ties_has_a_definite_order():
    frame, weights = dd.from_pandas(TABLE, 4).shuffle("key"), TABLE.sort_values("id").w
    for rows in (frame.sort_values("id")[["x"]], frame.set_index("id").x):
        found = fcd.kmeans(rows, 1, sample_weight=weights)
        assert_close(found.centers, np.average(TABLE.x, weights=TABLE.w))
