"""Distance matrices for the peers that need one, built as fast as NumPy and SciPy allow."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from race.job import Array
from race.machine import allowed_threads

BLOCK_ROWS = 128


def scipy_name(metric: str) -> str:
    return "cityblock" if metric == "manhattan" else metric


def direct_matrix(X: Array, metric: str) -> Array:
    """A float32 matrix by SciPy's direct differences: exactly symmetric, for any metric."""
    from scipy.spatial.distance import cdist

    matrix = np.empty((len(X), len(X)), np.float32)

    def fill(block: slice) -> None:
        onwards = slice(block.start, None)
        matrix[block, onwards] = cdist(X[block], X[onwards], scipy_name(metric))
        matrix[block.stop :, block] = matrix[block, block.stop :].T

    _for_each_block(len(X), fill)
    return matrix


def blas_euclidean_matrix(X: Array) -> Array:
    """A float32 matrix from one product, whose two extra columns add the squared norms."""
    X = (X - X.mean(axis=0)).astype(np.float32)
    norms = np.square(X).sum(axis=1, keepdims=True)
    ones = np.ones_like(norms)
    matrix: Array = np.hstack([-2 * X, norms, ones]) @ np.hstack([X, ones, norms]).T

    def take_roots(block: slice) -> None:
        np.sqrt(np.abs(matrix[block], out=matrix[block]), out=matrix[block])

    _for_each_block(len(X), take_roots)
    np.fill_diagonal(matrix, 0)
    return matrix


def blas_cosine_matrix(X: Array) -> Array:
    """A float32 matrix from one product."""
    unit = unit_rows(X).astype(np.float32)
    matrix: Array = unit @ unit.T
    np.subtract(1, matrix, out=matrix)
    np.fill_diagonal(matrix, 0)
    return matrix


def blas_condensed(X: Array, metric: str) -> Array:
    """Cosine or Euclidean distances, from products that cover only the upper triangle."""
    n, is_cosine = len(X), metric == "cosine"
    X = unit_rows(X) if is_cosine else X - X.mean(axis=0)
    left = right = X
    if not is_cosine:
        norms, ones = np.square(X).sum(axis=1, keepdims=True), np.ones((n, 1), X.dtype)
        left, right = np.hstack([2 * X, -norms, ones]), np.hstack([X, ones, -norms])
    condensed = np.empty(n * (n - 1) // 2)
    end = 0
    for first in range(0, n, 4 * BLOCK_ROWS):
        for offset, dots in enumerate(left[first : first + 4 * BLOCK_ROWS] @ right[first:].T):
            later = dots[offset + 1 :]
            np.subtract(is_cosine, later, out=condensed[end : end + len(later)])
            end += len(later)
    return condensed if is_cosine else np.sqrt(np.abs(condensed, out=condensed), out=condensed)


def unit_rows(X: Array) -> Array:
    return np.asarray(X / np.linalg.norm(X, axis=1, keepdims=True))


def _for_each_block(n: int, work: Callable[[slice], None]) -> None:
    with ThreadPoolExecutor(allowed_threads()) as pool:
        list(pool.map(work, (slice(i, i + BLOCK_ROWS) for i in range(0, n, BLOCK_ROWS))))
