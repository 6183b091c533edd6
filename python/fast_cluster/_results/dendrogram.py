"""The dendrogram that every hierarchy is returned as, and the flat clusterings cut from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _arguments, _fast_cluster, _input
from .._input.as_fitted import read_as_fitted
from .._input.frames import is_pandas_series, rereadable
from .._runner import Runner
from .._types import Counts, Data, Floats, Labels, State
from .alignment import check_index, labels_for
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

    def __init__(self, state: State, schema: _input.Schema) -> None:
        super().__init__(state, schema)
        if (names := state.get("names")) is not None:
            is_listed = isinstance(names, list) and len(names) == self.n_rows
            if not is_listed or not all(isinstance(name, str) for name in names):
                raise ValueError("the tree must have a name for each row")

    @staticmethod
    def from_scipy(Z: Data) -> "Dendrogram":
        """A tree from SciPy's linkage matrix, which is checked and copied.

        Examples
        --------
        >>> Dendrogram.from_scipy([[0, 2, 1.0, 2], [1, 3, 4.0, 3]]).cut(k=2).labels
        array([0, 1, 0], dtype=int32)
        """
        matrix = np.array(_input.as_floats("Z", Z), np.float64, order="C")
        if matrix.ndim != 2:
            raise ValueError(f"Z must have shape (n - 1, 4), but has shape {matrix.shape}")
        _fast_cluster.dendrogram_order({"Z": matrix})
        return Dendrogram({"Z": matrix}, _input.Schema(0))

    @property
    def names(self) -> tuple[str, ...] | None:
        """Each row's label in the index of a pandas table, as text, unless that is 0, 1, 2, ..."""
        if (stored := self._state.get("names")) is not None:
            return tuple(stored)
        index = self._schema.row_order.index if self._schema.row_order else None
        if index is None or (
            index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
        ):
            return None
        columns = map(index.get_level_values, range(index.nlevels))
        levels = (level if level.dtype == object else level.astype(str) for level in columns)
        names = (", ".join(map(str, parts)) for parts in zip(*levels, strict=True))
        # A file's name can hold lone surrogates, which can be neither saved nor drawn.
        return tuple(name.encode(errors="backslashreplace").decode() for name in names)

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

    def reordered(
        self,
        X: Data,
        *,
        metric: _input.Metric = None,
        standardize: bool | None = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """The same tree in its optimal leaf order, in which adjacent rows are as near as can be.

        Subtrees are flipped until the summed distance between adjacent leaves is least. Merges,
        heights and cuts stay the same. Time is O(n³) at worst, and memory 4 n² to 10 n² bytes.

        Parameters
        ----------
        X : the fitted rows, or with ``metric="precomputed"`` their distances.
        metric : None means that of the fit, or Euclidean for a tree from :meth:`from_scipy`.
        standardize : give each column unit variance first. None does if the fit did.
        n_threads : the most threads to use. None means all usable cores.
        progress : show a bar always (True), never (False), or once an interactive call is slow.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> X = [[1], [0], [7], [5]]
        >>> fc.linkage(X).order, fc.linkage(X).reordered(X).order
        (array([0, 1, 2, 3]), array([1, 0, 3, 2]))
        """
        if standardize is not None:
            standardize = _arguments.flag("standardize", standardize)
        X, state, schema = self._fitted_rows(X), self._state, self._schema
        if schema.metric is None and metric is None and np.ndim(X) == 1:
            raise ValueError(
                'X is one-dimensional: pass metric="precomputed" if it is a condensed distance '
                "matrix, or X.reshape(-1, 1) if it is one feature"
            )
        rows = read_as_fitted(X, state, schema, self.n_rows, metric, standardize)
        with Runner("reordered", n_threads, progress) as runner:
            flipped = _fast_cluster.dendrogram_reordered(state, *rows, runner)
        return type(self)(state | flipped, schema)

    def plot(
        self, k: int | None = None, labels: Data = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the tree, and return the axes. Subtrees too narrow to see are drawn as wedges.

        Parameters
        ----------
        k : colour the clusters of ``cut(k)``, as their own ``plot`` does.
        labels : a name for each row in place of :attr:`names`, shown if there are at most 60. Or a
            clustering of the rows, such as ``cut(height=...)``, which then sets the colours.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> ax = fc.linkage([[0], [9], [1]]).plot(k=2, labels=["low", "high", "lowish"])
        >>> [name.get_text() for name in ax.get_xticklabels()]
        ['high', 'low', 'lowish']
        """
        from .. import _plot

        return _plot.dendrogram(self.Z, self.order, *self._names_and_colors(k, labels), ax)

    def heatmap(
        self,
        X: Data,
        k: int | None = None,
        labels: Data = None,
        *,
        standardize: bool | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the rows as a heat map beside the tree, in its order, and return the axes.

        Where there are more rows or columns than pixels, adjacent ones are averaged.

        Parameters
        ----------
        X : any columns of the fitted rows, or their square matrix of distances.
        k, labels : as for :meth:`plot`.
        standardize : colour each column by its z-scores. None does if the fit scaled the columns.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> X = [[0, 1], [9, 7], [1, 1]]
        >>> fc.linkage(X).heatmap(X, k=2).images[0].get_array().tolist()
        [[9.0, 7.0], [0.0, 1.0], [1.0, 1.0]]
        """
        from .. import _plot

        if standardize is not None:
            standardize = _arguments.flag("standardize", standardize)
        X, order = self._fitted_rows(X), self.order
        names, clusters = self._names_and_colors(k, labels)
        cells = _plot.cells_of(X, order, self._schema, standardize)
        return _plot.heatmap(self.Z, order, names, clusters, cells, ax)

    def _fitted_rows(self, X: Data) -> Data:
        """Refuses the fitted rows in another order."""
        X = rereadable("X", X)
        labels_for(X, np.zeros(self.n_rows, np.int32), self._schema, None)
        return X

    def _names_and_colors(
        self, k: int | None, labels: Data
    ) -> tuple[Callable[[], Sequence[Any]], tuple[Labels, int] | None]:
        """The names are a call, since only a small tree shows them."""
        n, cut = self.n_rows, labels if isinstance(labels, Clustering) else None
        if cut is not None and k is not None:
            raise ValueError("k and a clustering as labels both set the colours: give only one")
        if labels is not None and len(labels) != n:
            raise ValueError(
                f"labels must have an entry for each of {n} rows, but has {len(labels)}"
            )
        if is_pandas_series(labels):
            check_index("labels", labels.index, self._schema)
        is_named = labels is not None and cut is None
        cut = cut if k is None else self.cut(k)
        return (
            lambda: list(np.asarray(labels)) if is_named else self.names or range(n),
            None if cut is None else (cut.labels, cut.n_clusters),
        )

    def _snapshot(self) -> tuple[State, _input.Schema]:
        names = self.names
        return self._state | ({"names": list(names)} if names else {}), self._schema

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
