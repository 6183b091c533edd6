"""SciPy's sparse matrices for Rust, which checks and sorts them. SciPy is not imported."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Counts, Data, Floats
from .columns import LARGEST_EXACT
from .layout import float_type


@dataclass(frozen=True)
class Sparse:
    """``rows`` holds each row's start if ``is_compressed``, and otherwise each value's row."""

    shape: tuple[int, int]
    is_compressed: bool
    rows: Counts
    columns: Counts
    values: NDArray[np.floating[Any]]

    def __len__(self) -> int:
        return self.shape[0]

    def __truediv__(self, scales: Floats) -> "Sparse":
        """Each column over its scale. A bad index is left for Rust to report."""
        return replace(self, values=self.values / scales.take(self.columns, mode="clip"))


def is_sparse(X: Data) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "nnz") and hasattr(X, "tocoo")


def as_sparse(name: str, X: Data) -> Sparse:
    """A matrix of any format. One dimension is one column."""
    if X.ndim > 2:
        raise ValueError(f"{name} must be rows by columns, but has shape {X.shape}")
    if X.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, but has dtype {X.dtype}")
    try:
        shape, is_compressed, rows, columns, values = _parts(X)
    except (ValueError, IndexError) as error:
        raise ValueError(f"the sparse matrix {name} is malformed: {error}") from None
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size:
        at = np.abs(values.astype(float)).argmax()
        if abs(int(values[at])) > LARGEST_EXACT:
            raise ValueError(f"{name} holds {values[at]}, which float64 cannot: rescale its column")
    rows, columns = (np.require(each, np.int64, ["C", "A"]) for each in (rows, columns))
    values = np.require(values, float_type(values.dtype), ["C", "A"])
    return Sparse(shape, is_compressed, rows, columns, values)


def _parts(X: Data) -> tuple[tuple[int, int], bool, NDArray[Any], NDArray[Any], NDArray[Any]]:
    # SciPy's own conversions of these formats trust the indices, and can crash on bad ones.
    if X.format in ("csr", "csc", "bsr") and X.ndim == 2:
        n_lines = X.shape[X.format == "csc"] // getattr(X, "blocksize", (1,))[0]
        starts, n_stored = X.indptr, X.indptr[-1]
        if len(starts) != n_lines + 1 or starts[0] != 0 or (np.diff(starts) < 0).any():
            raise ValueError(f"indptr must be {n_lines + 1} numbers that rise from 0")
        if n_stored > min(len(X.indices), len(X.data)):
            raise ValueError("indptr counts more values than are stored")
        indices, values = X.indices[:n_stored], X.data[:n_stored]
        if X.format == "csr":
            return X.shape, True, starts, indices, values
        if X.format == "csc":
            return X.shape, False, indices, np.repeat(np.arange(n_lines), np.diff(starts)), values
    X = X.tocoo()
    if X.ndim == 1:
        return (X.shape[0], 1), False, X.coords[0], np.zeros_like(X.coords[0]), X.data
    return X.shape, False, X.row, X.col, X.data
