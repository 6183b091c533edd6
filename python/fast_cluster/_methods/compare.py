"""Comparing two clusterings of the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _fast_cluster
from .._results import html
from .._results.base import Clustering
from .._results.table import Table
from .._runner import Runner
from .._types import Counts, Data, Labels, State
from .labels import CodedLabels, read_labels

#: 2 GB. A larger table has more cells than most data has rows, and is nearly empty.
_MOST_CELLS = 2**28


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of :func:`compare`."""

    #: The adjusted Rand index: 1 for the same partition, and about 0 for unrelated ones.
    ari: float
    #: The mutual information over the mean of the two entropies, from 0 to 1.
    nmi: float
    #: The same, adjusted for chance.
    ami: float
    #: For each cluster of ``a`` in sorted order, the label of its partner in ``b``, or -1.
    matching: NDArray[Any]
    #: The labels of the rows of ``table``: those of ``a``, sorted, with -1 for noise.
    labels_a: NDArray[Any]
    #: The labels of its columns.
    labels_b: NDArray[Any]
    _cells: State

    @cached_property
    def table(self) -> Counts:
        """The contingency table: how many rows have each label of ``a`` and each of ``b``."""
        shape = len(self.labels_a), len(self.labels_b)
        if shape[0] * shape[1] > _MOST_CELLS:
            raise MemoryError(
                f"a table of {shape[0]:,} by {shape[1]:,} clusters needs "
                f"{shape[0] * shape[1] * 8e-9:.1f} GB: overlaps lists the cells that hold rows"
            )
        table = np.zeros(shape, np.int64)
        table[self._cells["rows"], self._cells["columns"]] = self._cells["counts"]
        table.setflags(write=False)
        return table

    @property
    def overlaps(self) -> Table:
        """The cells of ``table`` that hold rows, as the columns ``a``, ``b`` and ``size``."""
        a, b = self.labels_a[self._cells["rows"]], self.labels_b[self._cells["columns"]]
        return Table({"a": a, "b": b, "size": self._cells["counts"]})

    def __repr__(self) -> str:
        return f"Comparison(ari={self.ari:.4g}, nmi={self.nmi:.4g}, ami={self.ami:.4g})"

    def _repr_html_(self) -> str:
        scores = {name: f"{getattr(self, name):.4g}" for name in ("ari", "nmi", "ami")}
        return html.fields("Comparison", scores) + self.overlaps._repr_html_()


def compare(
    a: Data, b: Data, *, n_threads: int | None = None, progress: bool | None = None
) -> Comparison:
    """Measure how far two clusterings of the same rows agree, and pair up their clusters.

    The scores are scikit-learn's, so they count noise as one more cluster. The matching leaves
    noise out, and is the one that puts the most rows in matched pairs. Memory is linear in the
    rows, however many clusters there are.

    Parameters
    ----------
    a, b : clusterings, or n integers, strings or categories. -1 or a missing label is noise.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> found = compare([0, 0, 1, 1, 2], ["cat", "cat", "ant", "ant", "ant"])
    >>> round(found.ari, 3), found.matching.tolist()
    (0.545, ['cat', 'ant', -1])
    >>> found.table
    array([[0, 2],
           [2, 0],
           [1, 0]])
    """
    first, second = read_labels(a, "a"), read_labels(b, "b")
    with Runner("compare", n_threads, progress) as runner:
        state = _fast_cluster.compare(first.codes, second.codes, runner)
    codes_a, matching = state.pop("labels_a"), state.pop("matching")
    if isinstance(a, Clustering):
        # A cluster without rows keeps its place, so that its number is its index.
        matching, found = np.full(a.n_clusters, -1, np.int32), matching
        matching[codes_a[codes_a >= 0]] = found
    return Comparison(
        ari=state.pop("ari"),
        nmi=state.pop("nmi"),
        ami=state.pop("ami"),
        matching=_as_given(matching, second),
        labels_a=_as_given(codes_a, first),
        labels_b=_as_given(state.pop("labels_b"), second),
        _cells=state,
    )


def _as_given(codes: Labels, labels: CodedLabels) -> NDArray[Any]:
    given: NDArray[Any] = codes
    if labels.values is not None:
        given = np.fromiter((*labels.values, -1), object)[codes]
    given.setflags(write=False)
    return given
