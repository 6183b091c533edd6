"""A Dask collection as blocks of rows, each with its weights and its place in the whole."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from types import EllipsisType
from typing import Any, Self, TypeVar

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef

from .. import _arguments, _fast_cluster, _input
from .._errors import in_block
from .._input.frames import is_lazy
from .._runner import Runner
from .._types import Data, Floats, Matrix
from ._graph import Graph, Scheduler, aligned
from ._order import check_same_order, read_together, shuffles_in

T = TypeVar("T")

#: The blocks stay in memory during a fit if they take less than this share of it. A fit can add
#: twice as much again, and Dask's workers begin to spill at 60%.
RESIDENT_SHARE = 0.2


@dataclass(frozen=True)
class Place:
    """What a task knows of its block besides the data."""

    schema: _input.Schema
    n_threads: int
    index: int
    #: The rows in all earlier blocks, if that is known, and how many of them have weight.
    n_rows_before: int | None = 0
    n_present_before: int = 0
    scales: Floats | None = None
    #: The rows that the block had when they were counted.
    n_rows: int | None = None

    def runner(self) -> Runner:
        return Runner("block", self.n_threads, False)


@dataclass(frozen=True)
class Block:
    """A task's input. ``labels`` are the starting labels of a mixture, not yet checked."""

    place: Place
    rows: Data
    weights: Floats | None = None
    labels: Floats | None = None

    def matrix(self) -> Matrix:
        return self.place.schema.read(self.rows)


def on_block(function: Callable[..., T], block: Block, *arguments: Any) -> T:
    place = replace(block.place, scales=aligned(block.place.scales))
    block = Block(place, block.rows, aligned(block.weights), block.labels)
    if place.n_rows not in (None, len(block.rows)):
        raise ValueError(
            f"block {place.index} of X had {place.n_rows} rows and now has {len(block.rows)}, but "
            "X must give the same rows each time that it is computed: call persist() on it first"
        )
    try:
        return function(block, *arguments)
    except ValueError as error:
        raise in_block(error, place.index, place.n_rows_before) from None


def is_dask(X: Data) -> bool:
    return is_lazy(X)


def no_rows(name: str, X: Data) -> Data:
    """An array or table with the columns of a Dask collection."""
    if not is_dask(X) or not hasattr(X, "npartitions") or not hasattr(X, "_meta"):
        raise TypeError(
            f"{name} must be a Dask array or frame, but is {type(X).__name__}: use the functions "
            "of fast_cluster for data in memory"
        )
    if not isinstance(X, da.Array):
        return X._meta
    if hasattr(X._meta, "nnz"):
        raise TypeError(
            f"{name} has sparse blocks, but fits on Dask need dense ones: pass {name}.compute() to "
            "the functions of fast_cluster, which take SciPy's sparse matrices"
        )
    if X.ndim not in (1, 2) or math.isnan(X.shape[-1] if X.ndim == 2 else 0):
        raise ValueError(f"{name} must be rows by known columns, but has shape {X.shape}")
    return np.empty((0, *X.shape[1:]), X.dtype)


def known_sizes(X: Data) -> list[int] | None:
    """The rows in each block, if that takes no computing."""
    return list(X.chunks[0]) if isinstance(X, da.Array) and not math.isnan(X.shape[0]) else None


def starts_of(sizes: Sequence[int]) -> list[int]:
    """Where each block starts, and then the total."""
    return list(accumulate(sizes, initial=0))


def _read_vector(name: str, values: Data) -> Floats:
    vector = _input.as_floats(name, values)
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {vector.shape}")
    return np.require(vector, np.float64, ["C", "A"])


def _cut_out(name: str, parts: list[Data], start: int, stop: int) -> Floats:
    vectors = [_read_vector(name, part) for part in parts]
    return np.concatenate([np.empty(0), *vectors])[start:stop].copy()


def _dtypes_of(example: Data) -> list[Any]:
    return list(example.dtypes) if hasattr(example, "columns") else [example.dtype]


def _first_row(rows: Data) -> Data:
    return rows.iloc[:1] if hasattr(rows, "iloc") else rows[:1]


def _survey(block: Block, standardize: bool, n_sampled: int) -> tuple[int, Any]:
    """The block's size and what the fit needs to know, or its fault, whose row is not yet known."""
    try:
        x, runner = block.place.schema.read_piece(block.rows), block.place.runner()
        summary, n_present = _fast_cluster.summarize_block(x, block.weights, standardize, runner)
    except ValueError as error:
        return len(block.rows), error.with_traceback(None)
    rng = np.random.default_rng(block.place.index)
    sample = x[rng.choice(len(x), min(n_sampled, len(x)), replace=False)] if len(x) else x.copy()
    return len(x), (summary, n_present, sample)


class Blocks:
    """Training input. Nothing is computed before :meth:`survey`, or held after the context."""

    def __init__(self, X: Data, runner: Runner, metric: str | EllipsisType = ...) -> None:
        example = no_rows("X", X)
        self.scheduler, self.runner = Scheduler(runner.n_threads), runner
        self._X, self._sizes, graph = X, known_sizes(X), Graph()
        rows = graph.include(X)
        # Only a row shows the length of the vectors in a column of objects or lists.
        for block in rows if any(kind.kind == "O" for kind in _dtypes_of(example)) else ():
            trial = Graph(graph.tasks)
            first = self.scheduler.run(trial, [trial.add(_first_row, block)])[0][0]
            if len(first):
                example = first
                break
        self.schema = replace(_input.read(example, metric).schema, row_order=None, origins=None)
        self._read_from(graph, rows)
        self._vectors: list[Sequence[TaskRef | None]] = []
        self.is_resident = False
        self._held: dict[Any, Any] = {}
        #: What the last round of a fit left on the workers for the next.
        self.interim: dict[Any, Any] = {}

    def _read_from(self, graph: Graph, rows: list[TaskRef]) -> None:
        self._graph, self._rows, self._shuffles = graph, rows, shuffles_in(graph)
        n_threads = self.scheduler.threads_per_task(len(rows))
        self.places = [Place(self.schema, n_threads, at) for at in range(len(rows))]
        #: The tasks that read the input. Unlike the held blocks, they take no memory.
        self._lazy = dict(graph.tasks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.scheduler.release(self.interim | self._held)

    def advance(
        self, graph: Graph, fetch: Sequence[TaskRef], hold: Sequence[TaskRef] = ()
    ) -> list[Any]:
        """Runs a round, whose ``hold`` replaces :attr:`interim`."""
        values, held = self.scheduler.run(graph, fetch, hold)
        self.scheduler.release(self.interim)
        self.interim = held
        return values

    def __len__(self) -> int:
        return len(self._rows)

    def survey(
        self, standardize: bool, vectors: Mapping[str, Data], n_sampled: int = 0
    ) -> list[Matrix]:
        """Checks and counts all rows, and returns up to ``n_sampled`` from each block.

        ``vectors`` are the weights and then perhaps starting labels, by their arguments' names.
        """
        standardize = _arguments.flag("standardize", standardize)
        self.schema = replace(self.schema, standardize=standardize)
        self.runner.report("reading", 0, 0)
        self._read_vectors(vectors)
        self._hold_if_small()
        graph = self.graph()
        found = self.scheduler.run(graph, self.map(graph, _survey, standardize, n_sampled))[0]
        self._sizes = self.sizes = [size for size, _ in found]
        starts = starts_of(self.sizes)
        for place, start, (_, outcome) in zip(self.places, starts, found, strict=False):
            if isinstance(outcome, ValueError):
                raise in_block(outcome, place.index, start)
        summaries, n_present, samples = zip(*(outcome for _, outcome in found), strict=True)
        self.summary, self.scales = _fast_cluster.merge_summaries(
            summaries[0], summaries[1:], self.runner
        )
        counts = zip(self.places, self.sizes, starts, starts_of(n_present), strict=False)
        self.places = [
            replace(
                place,
                n_rows=size,
                n_rows_before=start,
                n_present_before=present,
                scales=self.scales,
            )
            for place, size, start, present in counts
        ]
        self._hold_if_small()
        return list(samples)

    def graph(self, *, lazy: bool = False) -> Graph:
        """A new graph with the blocks in it: for a result that outlives the fit, ``lazy``."""
        return Graph(self._lazy if lazy else self._graph.tasks)

    def tasks(self, *, with_vectors: bool = True) -> list[Task]:
        """For each block, the argument that arrives as its :class:`Block`."""
        parts = zip(self.places, self._rows, *(self._vectors if with_vectors else ()), strict=True)
        return [Task(None, Block, *each) for each in parts]

    def map(self, graph: Graph, function: Callable[..., Any], *arguments: Any) -> list[TaskRef]:
        """Adds ``function(block, *arguments)`` for each block."""
        name = function.__name__
        return [graph.add(on_block, function, each, *arguments, name=name) for each in self.tasks()]

    def _hold_if_small(self) -> None:
        if self.is_resident or self._sizes is None or not self.scheduler.keeps_objects:
            return
        row_bytes = 8 * self.schema.n_columns + 32
        if sum(self._sizes) * row_bytes < RESIDENT_SHARE * self.scheduler.memory:
            inputs = [each for parts in (self._rows, *self._vectors) for each in parts if each]
            self._held = self.scheduler.run(self._graph, hold=inputs)[1]
            self._graph, self.is_resident = Graph(self._held), True

    def _measure(self, parts: Sequence[TaskRef]) -> list[int]:
        graph = self.graph()
        return self.scheduler.run(graph, [graph.add(len, part) for part in parts])[0]

    def _read_vectors(self, vectors: Mapping[str, Data]) -> None:
        joint: dict[str, list[TaskRef]] = {}
        if together := read_together(self._X, vectors):
            graph, joint = together
            self._read_from(graph, joint["X"])
        self._vectors = [
            [self._graph.add(_read_vector, name, part) for part in joint[name]]
            if name in joint
            else self._align(name, values)
            for name, values in vectors.items()
        ]

    def _align(self, name: str, values: Data) -> Sequence[TaskRef | None]:
        """A value for each row, cut as the rows are."""
        if values is None:
            return [None] * len(self)
        graph, own = self._graph, Graph()
        if is_dask(values):
            _read_vector(name, no_rows(name, values))
            parts = own.include(values)
        else:
            values = _read_vector(name, values)
        check_same_order(name, (self._X, self._shuffles), (values, shuffles_in(own)))
        graph.tasks.update(own.tasks)
        if self._sizes is None:
            self._sizes = self._measure(self._rows)
        spans = list(pairwise(starts_of(self._sizes)))
        starts = (
            starts_of(known_sizes(values) or self._measure(parts)) if own.tasks else [len(values)]
        )
        if starts[-1] != spans[-1][1]:
            raise ValueError(f"{name} has {starts[-1]} values, but X has {spans[-1][1]} rows")
        if not is_dask(values):
            return [graph.share(values[start:stop]) for start, stop in spans]
        cuts = []
        for start, stop in spans:
            first, end = bisect_right(starts, start) - 1, bisect_left(starts, stop)
            span = (start - starts[first], stop - starts[first])
            cuts.append(graph.add(_cut_out, name, List(*parts[first:end]), *span))
        return cuts
