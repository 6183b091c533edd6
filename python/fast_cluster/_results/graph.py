"""The graph of each row's nearest neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.sparse import Sparse
from .._types import Floats
from .base import Field, Result


class Graph(Result, kind="graph"):
    """The result of :func:`knn_graph`.

    As ``X`` of a method it stands for its distances, with every other pair infinitely far.
    """

    __slots__ = ()

    indices = Field[NDArray[np.int32]](
        "Each row's neighbours, of shape (n, k): nearest first, and ties to the lower row."
    )
    distances = Field[Floats]("The distances to them, of shape (n, k).")
    recall = Field[float]("The share of the true neighbours that it holds: 1 if it is exact.")

    def to_scipy(self) -> Any:
        """The distances as a SciPy CSR matrix of shape (n, n), with k stored in each row.

        A stored zero is the distance to an equal row. Each row's entries are nearest first, as
        scikit-learn wants them.
        """
        from scipy.sparse import csr_matrix

        n_rows, k = self.indices.shape
        starts = np.arange(0, n_rows * k + 1, k)
        parts = (self.distances.flatten(), self.indices.flatten(), starts)
        return csr_matrix(parts, shape=(n_rows, n_rows))

    def _as_sparse(self) -> Sparse:
        """The known distances, as the input layer passes them on."""
        n_rows, k = self.indices.shape
        starts = np.arange(0, n_rows * k + 1, k, dtype=np.int64)
        columns = self.indices.astype(np.int64).ravel()
        return Sparse((n_rows, n_rows), True, starts, columns, self.distances.ravel())

    def _describe(self) -> dict[str, object]:
        return {"n_rows": len(self), "k": self.indices.shape[1], "recall": self.recall}

    def __len__(self) -> int:
        return len(self.indices)
