"""Results whose per-row outputs are Dask arrays."""

# Dask leaves most of its functions unannotated.
# mypy: allow-untyped-calls

import math
import os
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from dask.task_spec import Task
from numpy.typing import NDArray

from .. import _input
from .._results.base import Clustering, Model
from .._runner import Runner
from .._types import Counts, Data
from ._blocks import Block, Blocks, Place, is_dask, known_sizes, no_rows, on_block, starts_of
from ._graph import Graph, Scheduler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._results.explanation import Explanation
    from .._results.summary import Summary

#: The methods of models that give something for each row.
_PER_ROW_METHODS = ("predict", "predict_proba", "score_samples", "transform", "impute")


def new_blocks(
    graph: Graph, X: Data, schema: _input.Schema, n_threads: int | None
) -> tuple[list[Task], Sequence[float]]:
    """The blocks of rows that are given to a fitted model, and their sizes, which may be NaN."""
    parts, sizes = graph.include(X), known_sizes(X)
    n_threads = Scheduler(Runner("", n_threads, False).n_threads).threads_per_task(len(parts))
    starts = starts_of(sizes) if sizes else [None] * len(parts)
    places = [Place(schema, n_threads, at, starts[at]) for at in range(len(parts))]
    blocks = [Task(None, Block, *each) for each in zip(places, parts, strict=True)]
    return blocks, sizes or [math.nan] * len(parts)


def _call(block: Block, model: Model, method: str) -> Any:
    return getattr(model, method)(block.rows, n_threads=block.place.n_threads, progress=False)


def _apply(
    model: Model, method: str, graph: Graph, blocks: list[Task], sizes: Sequence[float]
) -> da.Array:
    shape = getattr(model, method)(np.empty((0, model._schema.n_columns)))
    shared = graph.share(model)
    tasks = [Task(None, on_block, _call, block, shared, method) for block in blocks]
    return graph.to_array(tasks, sizes, shape.shape[1:], shape.dtype)


def _with_labels(part: Data, model: Model, name: str, n_threads: int) -> Data:
    return part.assign(**{name: model.predict(part, n_threads=n_threads, progress=False)})


def _add_up(parts: list[Counts]) -> Counts:
    return cast(Counts, np.sum(parts, axis=0, dtype=np.int64))


def _count(labels: NDArray[np.int32], n_clusters: int) -> Counts:
    return np.bincount(labels + 1, minlength=n_clusters + 1)[1:].astype(np.int64)


class DaskResult(Clustering):
    """A clustering of a Dask collection, with the fields and methods of the one in memory.

    ``labels`` and the other per-row outputs are Dask arrays, in the blocks of ``X``. ``predict``
    and its like give a lazy Dask array for a Dask collection, and a NumPy array for anything else.
    """

    __slots__ = ()

    @classmethod
    def _of(cls, model: Model, blocks: Blocks, **methods: str) -> "DaskResult":
        """``methods`` name the model's method behind each per-row output but the labels."""
        tasks = blocks.tasks(with_vectors=False)
        outputs = {
            name: _apply(model, method, blocks.graph(lazy=True), tasks, blocks.sizes)
            for name, method in {"labels": "predict", **methods}.items()
        }
        return cls(outputs | {"model": model, "n_clusters": model.n_clusters}, blocks.schema)

    @property
    def model(self) -> Model:
        """The result without its per-row outputs: small, in memory, and independent of Dask."""
        return self._blank

    @property
    def _blank(self) -> Model:
        """An ordinary result with all that is small."""
        return cast(Model, self._state["model"])

    @property
    def sizes(self) -> Counts:
        """The number of rows in each cluster, whatever their weights. This reads all labels."""
        graph = Graph()
        counts = [graph.add(_count, part, self.n_clusters) for part in graph.include(self.labels)]
        return _add_up(Scheduler(None).run(graph, graph.fold(_add_up, counts))[0])

    def predict(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """The cluster of each new row. A table's columns are matched by name."""
        return self._per_row("predict", X, n_threads=n_threads, progress=progress)

    def assign_labels(self, frame: Data, name: str = "cluster") -> Data:
        """A Dask frame with each row's cluster in a new column.

        Each block is labelled as it is computed, so this is right even after a sort, a merge or a
        shuffle, when ``labels`` and the frame can come in different orders.

        Examples
        --------
        >>> import dask.dataframe as dd
        >>> from fast_cluster.dask import kmeans
        >>> frame = dd.from_dict({"id": list("abc"), "x": [0, 9, 1]}, npartitions=2)
        >>> kmeans(frame[["x"]], 2, init=[0, 9]).assign_labels(frame).compute()
          id  x  cluster
        0  a  0        0
        1  b  9        1
        2  c  1        0
        """
        if not is_dask(frame) or not hasattr(frame, "assign"):
            raise TypeError(f"frame must be a Dask frame, but is {type(frame).__name__}")
        empty = _with_labels(frame._meta, self._blank, name, 1)
        n_threads = Scheduler(None).threads_per_task(frame.npartitions)
        model = delayed(self.model, name=f"model-{uuid.uuid4().hex}", traverse=False)
        return frame.map_partitions(_with_labels, model, name, n_threads, meta=empty)

    def compute(self) -> Model:
        """The ordinary result, with its per-row outputs in this process's memory."""
        lazy = {name: value for name, value in self._state.items() if isinstance(value, da.Array)}
        return type(self._blank)(self._blank._state | compute(lazy)[0], self._schema)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves what :meth:`compute` gives. ``model.save`` leaves the per-row outputs out."""
        self.compute().save(path)

    def summary(self, X: Data, *, sample_weight: Data = None) -> "Summary":
        """Each cluster's size and typical values. ``X`` holds the fitted rows, in memory."""
        return self.compute().summary(X, sample_weight=sample_weight)

    def explain(
        self, X: Data, top: int = 3, *, sample_weight: Data = None, names: Data = None
    ) -> "Explanation":
        """As in memory: ``X`` must be in memory, and the labels are computed."""
        return self.compute().explain(X, top, sample_weight=sample_weight, names=names)

    def plot(self, X: Data, *, ax: "Axes | None" = None) -> "Axes":
        """Draws the fitted rows, which ``X`` holds in memory, in their clusters' colours."""
        return self.compute().plot(X, ax=ax)

    def _per_row(
        self, method: str, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Any:
        if not is_dask(X):
            return getattr(self._blank, method)(X, n_threads=n_threads, progress=progress)
        self._check_columns(X)
        graph = Graph()
        return _apply(self._blank, method, graph, *new_blocks(graph, X, self._schema, n_threads))

    def _check_columns(self, X: Data) -> None:
        """Refuses the wrong columns at once, and not when the output is computed."""
        empty = no_rows("X", X)
        self._blank.predict(np.ones(1) if isinstance(X, da.Array) and X.ndim == 1 else empty)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._state:
            return self._state[name]
        found = getattr(self._blank, name)
        return partial(self._per_row, name) if name in _PER_ROW_METHODS else found

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._blank)})

    def __iter__(self) -> Iterator[np.int32]:
        return iter(np.asarray(self.labels))

    def _context(self) -> dict[str, str]:
        """The sizes would take a pass over the data."""
        return {name: text for name, text in self._blank._context().items() if name != "sizes"}

    def _describe(self) -> dict[str, object]:
        return {"kind": self._blank._kind} | self._blank._describe() | super()._describe()
