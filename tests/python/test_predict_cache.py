"""A density model labels rows alike with and without the index that it keeps."""

import pickle

import numpy as np
import pytest
from support import blobs

import fast_cluster as fc
from fast_cluster import _fast_cluster
from fast_cluster._runner import Runner

FITS = {
    "dbscan": lambda X, **options: fc.dbscan(
        X, float(np.quantile(fc.k_distances(X, 5, **options), 0.7)), 5, **options
    ),
    "hdbscan": lambda X, **options: fc.hdbscan(X, 10, **options),
}


@pytest.mark.parametrize("method", FITS)
@pytest.mark.parametrize(
    ("d", "options"),
    [
        (2, {}),
        (2, {"metric": "haversine_km"}),
        (3, {"standardize": True}),
        (9, {"metric": "cosine"}),
        (9, {"metric": "manhattan"}),
        (70, {}),
    ],
)
def test_rows_one_by_one_get_the_labels_of_a_batch(method, d, options):
    rows = blobs(900, d, 4).round(1)
    rows[-1] = 0
    fit, new = FITS[method](rows[:800], **options), rows[800:]
    uncached = getattr(_fast_cluster, f"{method}_predict")(fit._state, new, Runner("", 1, False))
    assert len(set(uncached)) > 1
    assert [fit.predict([row])[0] for row in new] == uncached.tolist()
    assert (fit.predict(new) == uncached).all()
    assert fit.predict(new[:0]).shape == (0,)
    with pytest.raises(ValueError, match="NaN"):
        fit.predict(np.full((1, d), np.nan))


@pytest.mark.parametrize("method", FITS)
def test_the_index_is_neither_pickled_nor_saved(method, tmp_path):
    X = blobs(500, 2, 3)
    fit, path = FITS[method](X), tmp_path / "model.fc"
    fit.save(path)
    before = pickle.dumps(fit), path.read_bytes()
    assert (fit.predict(X) == fit.labels).all()
    fit.save(path)
    assert (pickle.dumps(fit), path.read_bytes()) == before
    assert (pickle.loads(before[0]).predict(X) == fit.labels).all()
