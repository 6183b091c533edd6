"""Turning columns into rows, a cache-sized tile at a time."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._types import Matrix

#: The cells and the most columns of a tile. Larger ones need fewer calls, but leave the cache.
_TILE_CELLS = 1 << 16
_TILE_COLUMNS = 32


def is_real(dtype: np.dtype[Any]) -> bool:
    """NumPy knows bfloat16 and the other types of ml_dtypes only by their casts."""
    return dtype.kind in "fiub" or (dtype.kind == "V" and np.can_cast(dtype, np.float32))


@lru_cache(maxsize=64)
def float_type(*dtypes: np.dtype[Any]) -> type[np.floating[Any]]:
    """float32 if that holds every value of the types exactly, else float64."""
    is_narrow = all(dtype.itemsize <= (4 if dtype.kind == "f" else 2) for dtype in dtypes)
    return np.float32 if is_narrow else np.float64


def side_by_side(columns: Sequence[NDArray[Any]], n_rows: int, dtype: DTypeLike) -> Matrix:
    """A C-ordered matrix of some one-dimensional arrays."""
    matrix = np.empty((n_rows, len(columns)), dtype)
    _fill(matrix, columns)
    return matrix


def join(parts: Sequence[NDArray[Any]], n_rows: int, dtype: DTypeLike) -> Matrix:
    """A C-ordered matrix of some columns and matrices."""
    matrix = np.empty((n_rows, sum(math.prod(part.shape[1:]) for part in parts)), dtype)
    left = 0
    for ndim, neighbors in groupby(parts, np.ndim):
        run = list(neighbors)
        right = left + sum(math.prod(part.shape[1:]) for part in run)
        if ndim == 1:
            _fill(matrix[:, left:right], run)
        else:
            np.concatenate(run, axis=1, out=matrix[:, left:right], casting="unsafe")
        left = right
    return matrix


def _fill(matrix: Matrix, columns: Sequence[NDArray[Any]]) -> None:
    n_rows = len(matrix)
    width = max(1, min(len(columns), _TILE_COLUMNS))
    height = _TILE_CELLS // width
    # The padding keeps the tile's lines out of each other's cache sets.
    buffer = np.empty((width, min(height, n_rows) + 16), matrix.dtype)
    # A long double that overflows becomes infinity, which is then reported with its position.
    with np.errstate(over="ignore"):
        for top in range(0, n_rows, height):
            for left in range(0, len(columns), width):
                out = matrix[top : top + height, left : left + width]
                tile = buffer[: out.shape[1], : out.shape[0]]
                for line, column in zip(tile, columns[left : left + width], strict=True):
                    line[:] = column[top : top + height]
                out[:] = tile.T


def first_non_finite(matrix: Matrix, allow_missing: bool = False) -> tuple[int, int] | None:
    """The row and the column of the first infinity in a C-ordered matrix, or NaN unless allowed."""
    cells = matrix.reshape(-1)
    for start in range(0, cells.size, _TILE_CELLS):
        tile = cells[start : start + _TILE_CELLS]
        is_allowed = ~np.isinf(tile) if allow_missing else np.isfinite(tile)
        if not is_allowed.all():
            return divmod(start + int(is_allowed.argmin()), int(matrix.shape[1]))
    return None
