"""Filling gaps for the scores, which need whole rows."""

import numpy as np

from .._types import Matrix
from .kmeans import fit_kmeans

#: Enough centres to tell the main groups apart, each from enough rows not to follow noise.
_MOST_CENTERS, _ROWS_PER_CENTER = 16, 10
_SAMPLE_ROWS = 5000


def with_gaps_filled(matrix: Matrix, standardize: bool) -> Matrix:
    """Each gap from the nearest of some centres that are the same for every clustering.

    The scored fit's own centres would flatter it. The columns' means would draw all clusters
    together, which favours too few.
    """
    gaps, filled = np.isnan(matrix), with_mean_gaps(matrix)
    rows = np.flatnonzero(~gaps.all(axis=1))
    if filled is matrix or len(rows) < 2 * _ROWS_PER_CENTER:
        return filled
    sample = np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]
    columns = np.flatnonzero(~gaps[sample].all(axis=0))
    model = fit_kmeans(
        matrix[np.ix_(sample, columns)],
        min(len(sample) // _ROWS_PER_CENTER, _MOST_CENTERS),
        init="k-means++",
        refine=None,
        max_iter=20,
        seed=0,
        standardize=standardize,
        allow_missing=True,
        progress=False,
    )
    n_gaps = gaps[:, columns].sum(axis=1)
    cells = np.ix_((n_gaps > 0) & (n_gaps < len(columns)), columns)
    filled[cells] = model.impute(matrix[cells])
    return filled


def with_mean_gaps(matrix: Matrix) -> Matrix:
    """Each gap as its column's mean."""
    gaps = np.isnan(matrix)
    if not gaps.any():
        return matrix
    counts = np.maximum(len(matrix) - gaps.sum(axis=0), 1)
    means = matrix.sum(axis=0, dtype=float, where=~gaps) / counts
    return np.where(gaps, means.astype(matrix.dtype), matrix)
