"""The clusters' means of sparse rows."""

from collections.abc import Iterator

import numpy as np

from .._input.sparse_columns import stored_columns
from .._types import Data, Floats
from .statistics import Groups, Indices, strongest

#: A summary lists every column up to these sizes, and otherwise each cluster's strongest.
_MOST_COLUMNS, _MOST_CELLS = 2**16, 2**24
_STRONGEST = 10


class SparseMeans:
    """NaN is missing and left out, as in dense rows. A *place* is an index into ``columns``."""

    def __init__(self, X: Data, groups: Groups) -> None:
        from scipy.sparse import csr_array

        n_rows = len(groups.of_row)
        #: The columns that store any value.
        rows, self.columns = stored_columns(X, n_rows)
        self._groups, self._n_columns = groups, X.shape[1] if X.ndim == 2 else 1
        weights = np.ones(n_rows) if groups.weights is None else groups.weights
        members = csr_array((weights, (groups.of_row, np.arange(n_rows))), (len(groups), n_rows))
        gaps = rows.copy()
        gaps.data = np.isnan(rows.data).astype(np.float64)
        rows.data = np.where(gaps.data, 0, rows.data)
        stored = weights.repeat(np.diff(rows.indptr)) * (1 - gaps.data)
        gaps.eliminate_zeros()
        self._sums, self._gaps = members @ rows, members @ gaps
        present = groups.totals.sum() - weights @ gaps
        with np.errstate(all="ignore"):
            self.overall: Floats = weights @ rows / present
            offsets, width = rows.data - self.overall[rows.indices], len(self.columns)
            zeros = present - np.bincount(rows.indices, stored, width)
            zeros[zeros < 1e-12 * present] = 0
            squares = np.bincount(rows.indices, stored * offsets**2, width)
            deviations = np.sqrt((squares + zeros * self.overall**2) / present)
        self._deviations = np.where(deviations > 1e-12 * np.abs(self.overall), deviations, np.inf)

    def effects(self, inside: Floats, places: Indices) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num((inside - self.overall[places]) / self._deviations[places])

    def of_places(self, places: Indices) -> Floats:
        """Each group's mean in some columns."""
        with np.errstate(all="ignore"):
            present = self._groups.totals[:, None] - self._gaps[:, places].toarray()
            means: Floats = self._sums[:, places].toarray() / present
        return means

    def stored(self) -> tuple[Indices, Indices, Floats]:
        """The group, the place and the mean of each sum that is not zero."""
        cells = self._sums.tocoo()
        groups, places = cells.row.astype(np.intp), cells.col.astype(np.intp)
        present = self._groups.totals[groups]
        if self._gaps.nnz and cells.nnz:
            present = present - self._gaps[groups, places]
        return groups, places, cells.data / present

    def listed(self) -> Iterator[tuple[str, Floats, float]]:
        """For a summary: a column's name, its means with the overall one last, and its strength."""
        totals = self._groups.totals
        most = max(min(_MOST_COLUMNS, _MOST_CELLS // max(len(totals), 1)), 1)
        has_all = self._n_columns <= most
        kept = np.arange(len(self.columns)) if has_all else self._largest(most)
        listed = np.arange(self._n_columns) if has_all else self.columns[kept]
        blank = np.where(np.r_[totals, totals.sum()] > 0, 0.0, np.nan)
        means, strengths = np.repeat(blank[None], len(listed), axis=0), np.zeros(len(listed))
        inside, at = self.of_places(kept), np.searchsorted(listed, self.columns[kept])
        means[at] = np.c_[inside.T, self.overall[kept]]
        strengths[at] = np.sqrt(totals) @ self.effects(inside, kept) ** 2
        return zip((f"x{column}" for column in listed.tolist()), means, strengths, strict=True)

    def _largest(self, most: int) -> Indices:
        """The places of each group's largest means in magnitude. Heavier groups choose first."""
        self._sums.sort_indices()
        groups, places, means = self.stored()
        strong = strongest(groups, np.abs(means), _STRONGEST)
        ranks = np.arange(len(strong)) - np.searchsorted(groups[strong], groups[strong])
        chosen = places[strong][np.lexsort((-self._groups.totals[groups[strong]], ranks))]
        return np.sort(chosen[np.sort(np.unique(chosen, return_index=True)[1])[:most]])
