"""Taking some rows of any input, in a form that every method reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from .._types import Counts, Data, Matrix
from .arrays import as_cells, as_floats
from .columns import Column
from .frames import Frame
from .sparse import is_sparse
from .vectors import Vectors


def row_taker(X: Data, *, is_pairwise: bool = False) -> Callable[[Counts], Data]:
    """A function from indices to those rows, and ``is_pairwise`` those columns too.

    ``X`` has been read before, so it is well formed, and a table is a :class:`Frame`.
    """
    if hasattr(X, "to_scipy") or is_sparse(X):
        matrix = X.to_scipy() if hasattr(X, "to_scipy") else X.tocsr()
        return lambda rows: matrix[rows][:, rows] if is_pairwise else matrix[rows]
    if is_pairwise:
        entries = X if isinstance(X, np.ndarray) else as_floats("X", X)
        return lambda rows: submatrix(entries, rows)
    if isinstance(X, Frame):
        parts: dict[tuple[int, bool], Column | Vectors] = {}
        return lambda rows: _Subframe(X, rows, parts)
    cells = as_cells("X", X)
    return lambda rows: cells.take(rows, axis=0) if cells.flags.c_contiguous else cells[rows]


def submatrix(distances: Matrix, rows: Counts) -> Matrix:
    """The square matrix among some rows, from a square or a condensed one."""
    if distances.ndim == 2:
        return distances[np.ix_(rows, rows)]
    n = math.isqrt(2 * len(distances)) + 1
    square = np.empty((len(rows), len(rows)), distances.dtype)
    for out, row in zip(square, rows, strict=True):
        low, high = np.minimum(row, rows), np.maximum(row, rows)
        out[:] = np.where(low == high, 0, distances[low * (2 * n - low - 1) // 2 + high - low - 1])
    return square


class _Subframe(Frame):
    """Some rows of a table. Its columns are converted once, into ``parts``, for all such frames."""

    def __init__(
        self, whole: Frame, rows: Counts, parts: dict[tuple[int, bool], Column | Vectors]
    ) -> None:
        super().__init__(rows, whole.names, whole.is_series)
        self._whole, self._parts = whole, parts

    def parts(self, positions: Sequence[int], with_tuples: bool) -> list[Column | Vectors]:
        if unread := [at for at in positions if (at, with_tuples) not in self._parts]:
            for at, part in zip(unread, self._whole.parts(unread, with_tuples), strict=True):
                self._parts[at, with_tuples] = part
        self.gave_integers = self._whole.gave_integers
        return [_rows_of(self._parts[at, with_tuples], self._source) for at in positions]


def _rows_of(part: Column | Vectors, rows: Counts) -> Column | Vectors:
    if isinstance(part, Vectors):
        return part._replace(data=part.data[rows])
    if part.kind == "nominal":
        codes, occurs = part.data[rows], np.zeros(len(part.categories) + 1, bool)
        occurs[codes] = True
        # The extra last entry is where -1 lands.
        renumbered = np.r_[np.cumsum(occurs[:-1]) - 1, -1]
        categories = tuple(compress(part.categories, occurs.tolist()))
        return replace(part, data=renumbered[codes], categories=categories)
    return replace(part, data=part.data[rows], mask=None if part.mask is None else part.mask[rows])
