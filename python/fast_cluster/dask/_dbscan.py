"""Exact DBSCAN: rows move to cells of space, and their labels move back."""

# Dask leaves most of its functions unannotated.
# mypy: allow-untyped-calls

from collections.abc import Sequence
from operator import getitem
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.base import compute
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from .. import _arguments, _fast_cluster
from .._input.gower import Gower
from .._input.metrics import name_of
from .._methods import dbscan as in_memory
from .._results.base import Clustering, Model
from .._runner import Runner
from .._types import Data, Floats, Matrix, State
from ._blocks import Block, Blocks, is_dask, on_block
from ._exchange import Records, exchange, take
from ._graph import Graph, Scheduler
from ._result import DaskResult, new_blocks

#: The rows sampled to place the cuts, from each block and in all. More balance the cells better.
SAMPLED_PER_BLOCK = 256
SAMPLED_IN_ALL = 8192
#: A cell and its halo may hold this many average blocks.
CELL_SIZE = 1.5
#: A row's id is its block above this many bits of its row there, which needs no sizes of blocks.
ROW_BITS = 32
#: The bit of a copy's part that says that the row lies in the cell.
OWNED = 1
#: Square input up to this size is loaded, to refuse a distance matrix as the fit in memory does.
MOST_SQUARE = 4096


def _scaled(x: Matrix, scales: Floats | None) -> Matrix:
    return x if scales is None else x / scales


def _send_to_cells(block: Block, cells: State, with_halo: bool) -> Records:
    x = _scaled(block.matrix(), cells["scales"])
    copies = _fast_cluster.cell_copies(cells, x, with_halo, block.place.runner())
    data: Records = {"rows": x} if block.weights is None else {"rows": x, "weights": block.weights}
    ids = copies["rows"].astype(np.uint64) | np.uint64(block.place.index << ROW_BITS)
    return take(data, copies["rows"]) | {
        "ids": ids,
        "parts": copies["parts"],
        "targets": copies["cells"],
    }


def _label_cell(cell: Records, cells: State, min_pts: float, n_threads: int) -> tuple[State, bytes]:
    found, report = _fast_cluster.label_cell(cells, cell, min_pts, Runner("", n_threads, False))
    return {name: cell[name] for name in ("rows", "ids", "parts")} | found, report


def _send_home(ids: NDArray[np.uint64], **outputs: NDArray[Any]) -> Records:
    blocks, rows = ids >> np.uint64(ROW_BITS), ids.astype(np.uint32)
    return outputs | {"targets": blocks.astype(np.uint32), "rows": rows}


def _settle_cell(cell: State, cells: State, numbers: Any, n_threads: int) -> tuple[Records, State]:
    labels, model = _fast_cluster.settle_cell(cells, cell, numbers, Runner("", n_threads, False))
    is_owned = (cell["parts"] & OWNED).astype(bool)
    # The model's rows are the cell's core rows within eps, in their order.
    model["is_owned"] = is_owned[cell["is_core"] & (cell["parts"] != 0)]
    ids, is_core = cell["ids"][is_owned], cell["is_core"][is_owned]
    model["owned_ids"] = ids[is_core]
    return _send_home(ids, labels=labels[is_owned], is_core=is_core), model


def _predict_cell(cell: Records, model: State, n_threads: int) -> Records:
    labels = _fast_cluster.dbscan_predict(model, cell["rows"], Runner("", n_threads, False))
    return _send_home(cell["ids"], labels=labels)


def _in_row_order(records: Records) -> Records:
    ordered = {name: np.empty_like(records[name]) for name in records.keys() - {"targets", "rows"}}
    for name, values in ordered.items():
        values[records["rows"]] = records[name]
    return ordered


def _owned_cores(model: State) -> tuple[NDArray[np.uint64], Matrix]:
    return model["owned_ids"], model["exemplar_rows"][model["is_owned"]]


def _without_cores(model: State) -> State:
    small = {name: model[name] for name in model.keys() - {"is_owned", "owned_ids"}}
    return small | {name: small[name][:0].copy() for name in ("exemplar_rows", "core_labels")}


def _column(graph: Graph, blocks: list[TaskRef], sizes: Sequence[float], name: str) -> da.Array:
    tasks = [Task(None, getitem, block, name) for block in blocks]
    return graph.to_array(tasks, sizes, (), np.int32 if name == "labels" else np.bool_)


class DaskDbscanResult(DaskResult):
    """The result of :func:`dbscan`. Its labels and core rows stay where they were computed."""

    __slots__ = ()

    @property
    def is_border(self) -> da.Array:
        """Which rows belong to a cluster without being core."""
        return cast(da.Array, (self.labels >= 0) & ~self.is_core)

    @property
    def is_noise(self) -> da.Array:
        """Which rows belong to no cluster."""
        return cast(da.Array, self.labels < 0)

    @property
    def model(self) -> Model:
        """The result without its per-row outputs. This loads all core rows into memory."""
        state = self.compute()._state
        empty = {name: state[name][:0].copy() for name in ("labels", "is_core")}
        return in_memory.DbscanResult(state | empty, self._schema)

    def predict(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """For each new row, the lowest-numbered cluster with a core row within ``eps``, or -1."""
        if not is_dask(X):
            # The blocks are read again, so the longitude goes back to its fitted place.
            x = self._schema.read(X)[:, :: -1 if self._schema.longitude == 0 else 1]
            return self.predict(
                da.from_array(x, chunks=-1, name=False), n_threads=n_threads
            ).compute()
        self._check_columns(X)
        cells, models = self._state["cells"], self._state["models"]
        graph = Graph(models)
        blocks, sizes = new_blocks(graph, X, self._schema, n_threads)
        sent = [graph.add(on_block, _send_to_cells, block, cells, False) for block in blocks]
        pairs = zip(exchange(graph, sent, len(models)), models, strict=True)
        labelled = [graph.add(_predict_cell, cell, TaskRef(model), 1) for cell, model in pairs]
        homes = [graph.add(_in_row_order, each) for each in exchange(graph, labelled, len(blocks))]
        return _column(graph, homes, sizes, "labels")

    def compute(self) -> Model:
        """The ordinary result, with its per-row outputs and core rows in this process's memory."""
        graph = Graph(self._state["models"])
        parts = [graph.add(_owned_cores, TaskRef(model)) for model in self._state["models"]]
        ids, rows = map(np.concatenate, zip(*Scheduler(None).run(graph, parts)[0], strict=True))
        labels, is_core = compute(self.labels, self.is_core)
        state = self._blank._state | {
            "labels": labels,
            "is_core": is_core,
            "exemplar_rows": rows[ids.argsort()],
            "core_labels": labels[is_core],
        }
        return in_memory.DbscanResult(state, self._schema)

    def _describe(self) -> dict[str, object]:
        shown = {"eps": self.eps, "min_pts": self.min_pts}
        return Clustering._describe(self) | shown


def _plan(blocks: Blocks, samples: list[Matrix], whole: State) -> State:
    whole = whole | {"scales": blocks.scales}
    sizes, runner = blocks.sizes, blocks.runner
    shares = [size / max(len(sample), 1) for size, sample in zip(sizes, samples, strict=True)]
    multiplicities = np.repeat(shares, [len(sample) for sample in samples])
    sample = _scaled(np.concatenate(samples), blocks.scales)
    most_rows = CELL_SIZE * sum(sizes) / np.count_nonzero(sizes)
    try:
        return whole | _fast_cluster.plan_cells(whole, sample, multiplicities, most_rows, runner)
    except ValueError:
        # A row that the metric refuses must be named by its place in X, not in the sample.
        graph = blocks.graph()
        sent = blocks.map(graph, _send_to_cells, whole, False)
        blocks.scheduler.run(graph, [graph.add(len, each) for each in sent])
        raise


def dbscan(
    X: Data,
    eps: float,
    min_pts: float,
    *,
    metric: str | None = None,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DaskDbscanResult:
    """:func:`fast_cluster.dbscan` on a Dask array or frame, with the same labels.

    Space is cut into cells about the size of a block, each with a halo of its neighbours' rows. So
    it scales where ``eps`` is small beside the data's extent, which in practice means few columns.
    ``metric`` is euclidean, sqeuclidean, manhattan, chebyshev, cosine, correlation, spearman or
    haversine_km.

    Examples
    --------
    >>> import dask.array as da
    >>> fit = dbscan(da.from_array([[0, 0], [9, 9], [0, 1], [9, 8], [4, 4]], chunks=2), 1.5, 2)
    >>> fit.labels.compute(), fit.predict([[8, 8]])
    (array([ 0,  1,  0,  1, -1], dtype=int32), array([1], dtype=int32))
    """
    name = "gower" if isinstance(metric, Gower) else metric
    name = "euclidean" if name is None else name_of(name)
    eps, min_pts = _arguments.real("eps", eps), _arguments.real("min_pts", min_pts)
    whole = _fast_cluster.single_cell(
        name, eps, min_pts, _arguments.flag("standardize", standardize)
    )
    with Runner("dbscan", n_threads, progress) as runner, Blocks(X, runner, name) as blocks:
        n_sampled = max(SAMPLED_PER_BLOCK, SAMPLED_IN_ALL // len(blocks))
        samples = blocks.survey(standardize, {"sample_weight": sample_weight}, n_sampled)
        if metric is None and sum(blocks.sizes) == blocks.schema.n_columns <= MOST_SQUARE:
            in_memory.dbscan(X.compute(), eps, min_pts)
        cells, scheduler = _plan(blocks, samples, whole), blocks.scheduler
        n_cells = cells["n_cells"]
        n_threads = scheduler.threads_per_task(n_cells)

        runner.report("labelling cells", 0, 0)
        graph = blocks.graph()
        arrived = exchange(graph, blocks.map(graph, _send_to_cells, cells, True), n_cells)
        found = [graph.add(_label_cell, cell, cells, min_pts, n_threads) for cell in arrived]
        kept, reports = ([graph.add(getitem, each, at) for each in found] for at in (0, 1))
        numbers, n_clusters = _fast_cluster.join_cells(blocks.advance(graph, reports, kept), runner)

        runner.report("labelling rows", 0, 0)
        graph = Graph(blocks.interim)
        pairs = zip(kept, numbers, strict=True)
        settled = [graph.add(_settle_cell, cell, cells, own, n_threads) for cell, own in pairs]
        sent, models = ([graph.add(getitem, each, at) for each in settled] for at in (0, 1))
        homes = [graph.add(_in_row_order, each) for each in exchange(graph, sent, len(blocks))]
        fetch = [graph.add(_without_cores, models[0]), *(graph.add(len, each) for each in homes)]
        (small, *_), held = scheduler.run(graph, fetch, [*homes, *models])

    graph = Graph({home.key: held[home.key] for home in homes})
    state = {name: _column(graph, homes, blocks.sizes, name) for name in ("labels", "is_core")}
    small |= {"labels": np.empty(0, np.int32), "is_core": np.empty(0, np.bool_)}
    small |= {"n_clusters": n_clusters, "min_pts": min_pts}
    scales = {} if blocks.scales is None else {"scales": blocks.scales}
    blank = in_memory.DbscanResult(small | scales, blocks.schema)
    models_held = {model.key: held[model.key] for model in models}
    rest = {"n_clusters": n_clusters, "cells": cells, "models": models_held, "model": blank}
    return DaskDbscanResult(state | rest, blocks.schema)
