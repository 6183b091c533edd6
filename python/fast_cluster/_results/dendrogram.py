"""The dendrogram that every hierarchy is returned as, and the flat clusterings cut from it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _arguments, _fast_cluster
from .._input.frames import is_pandas_series
from .._types import Counts, Data, Floats
from .alignment import check_index
from .base import Clustering, Field, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Cut(Clustering, kind="cut"):
    """A flat clustering cut from a dendrogram. Clusters are numbered by their first row."""

    __slots__ = ()


class Dendrogram(Result, kind="dendrogram"):
    """A tree of merges over the rows. Where an array is expected, it acts as its ``Z``.

    Its state needs only ``Z``, so a result that holds one can offer
    ``Dendrogram({"Z": Z}, schema)``.
    """

    __slots__ = ()

    Z = Field[Floats](
        "SciPy's linkage matrix, of shape (n - 1, 4). Row i holds two nodes, their distance and "
        "their number of rows, and makes node n + i; nodes below n are rows. Parts that no "
        "known distance joins merge at infinity."
    )

    @property
    def n_rows(self) -> int:
        """The number of leaves."""
        return len(self.Z) + 1

    @property
    def order(self) -> Counts:
        """The rows from left to right, as a drawing without crossings has them."""
        return _fast_cluster.dendrogram_order(self._state)

    def cut(self, k: int | None = None, *, height: float | None = None) -> Cut:
        """A flat clustering, by the number of clusters or by height. Time is O(n).

        Parameters
        ----------
        k : undo the last ``k - 1`` merges. This gives exactly ``k`` clusters, even with ties or
            inversions.
        height : keep the largest subtrees whose merges are all at or below it.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> tree = fc.linkage([[0], [1], [5], [7], [20]], "single")
        >>> tree.cut(k=2).labels
        array([0, 0, 0, 0, 1], dtype=int32)
        >>> tree.cut(height=2).labels
        array([0, 0, 1, 1, 2], dtype=int32)
        """
        if height is None and k is not None:
            state = _fast_cluster.dendrogram_cut(self._state, _arguments.count("k", k, least=1))
        elif k is None and height is not None:
            height = _arguments.real("height", height)
            state = _fast_cluster.dendrogram_cut_at_height(self._state, height)
        else:
            raise ValueError(f"cut needs exactly one of k and height, but has {k=} and {height=}")
        return Cut(state, self._schema)

    def plot(
        self, k: int | None = None, labels: Data = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the tree, and return the axes. Subtrees too narrow to see are drawn as wedges.

        Parameters
        ----------
        k : colour the clusters of ``cut(k)``, as their own ``plot`` does.
        labels : a name for each row, shown if there are at most 60. Or a clustering of the rows,
            such as ``cut(height=...)``, which then sets the colours.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> ax = fc.linkage([[0], [9], [1]]).plot(k=2, labels=["low", "high", "lowish"])
        >>> [name.get_text() for name in ax.get_xticklabels()]
        ['high', 'low', 'lowish']
        """
        from .. import _plot

        n, cut = self.n_rows, labels if isinstance(labels, Clustering) else None
        if cut is not None and k is not None:
            raise ValueError("k and a clustering as labels both set the colours: give only one")
        if labels is not None and len(labels) != n:
            raise ValueError(
                f"labels must have an entry for each of {n} rows, but has {len(labels)}"
            )
        if is_pandas_series(labels):
            check_index("labels", labels.index, self._schema)
        names = np.arange(n) if labels is None or cut is not None else np.asarray(labels)
        cut = cut if k is None else self.cut(k)
        clusters = None if cut is None else (cut.labels, cut.n_clusters)
        return _plot.dendrogram(self.Z, self.order, names, clusters, ax)

    def _describe(self) -> dict[str, object]:
        return {"n_rows": self.n_rows, "height": float(self.Z[:, 2].max(initial=0.0))}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``Z``."""
        return self.Z.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.Z, dtype) if copy else np.asarray(self.Z, dtype)

    def __len__(self) -> int:
        return len(self.Z)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.Z)

    def __getitem__(self, index: Any) -> Any:
        return self.Z[index]
