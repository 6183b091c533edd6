"""Keeping weights and labels with their rows.

After a sort, a merge or a shuffle, Dask can give a frame's rows in another order each time that it
computes them, and two selections from one frame each get a shuffle of their own.
"""

# Dask leaves most of its functions unannotated.
# mypy: allow-untyped-calls

from collections.abc import Mapping
from operator import getitem
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from .._types import Data
from ._graph import Graph

#: How the names start of the tasks that wait for a shuffle on disk, or between workers.
_BARRIERS = ("barrier-", "groupby-barrier-", "shuffle-barrier-")


def shuffles_in(graph: Graph) -> set[Any]:
    """A key for each shuffle whose rows stay in the order in which they happen to arrive."""
    return {
        key
        for key, task in graph.tasks.items()
        if str(key[0] if isinstance(key, tuple) else key).startswith(_BARRIERS)
        and type(getattr(task, "spec", None)).__name__ != "ArrayRechunkSpec"
    }


def _shuffles_of(collection: Data) -> set[Any]:
    graph = Graph()
    graph.include(collection)
    return shuffles_in(graph)


def _is_frame(values: Data) -> bool:
    return hasattr(values, "_meta") and hasattr(values, "expr") and not isinstance(values, da.Array)


def _side_by_side(*parts: Data) -> tuple[Data, ...]:
    return parts


def read_together(
    X: Data, vectors: Mapping[str, Data]
) -> tuple[Graph, dict[str, list[TaskRef]]] | None:
    """The blocks of ``X`` and of the vectors from the same frame, by name, in one computation."""
    series = {name: each for name, each in vectors.items() if _is_frame(each) and each.ndim == 1}
    if not series or not _is_frame(X):
        return None
    import dask.dataframe as dd
    from dask.dataframe.dask_expr._expr import are_co_aligned

    members = {"X": X} | {
        name: each
        for name, each in series.items()
        if each.npartitions == X.npartitions and are_co_aligned(X.expr, each.expr)
    }
    if len(members) == 1:
        return None
    options = {"meta": X._meta, "enforce_metadata": False, "align_dataframes": False}
    graph = Graph()
    parts = graph.include(dd.map_partitions(_side_by_side, *members.values(), **options))
    # Dask's optimiser may still move a filter or a projection below a copy of the shuffle.
    n_shuffles = len(shuffles_in(graph))
    if n_shuffles > 1 and all(len(_shuffles_of(each)) < n_shuffles for each in members.values()):
        return None
    return graph, {
        name: [graph.add(getitem, part, at) for part in parts] for at, name in enumerate(members)
    }


def _has_ties(keys: Data) -> bool:
    return bool(keys.duplicated().any())


def _is_order_fixed(frame: Data) -> bool:
    """Whether every shuffle behind a frame's order is followed by a sort without ties."""
    from dask._collections import new_collection
    from dask.dataframe.dask_expr._expr import Blockwise
    from dask.dataframe.dask_expr._shuffle import SetIndex, SortValues

    pending, seen = [frame.expr], set()
    while pending:
        step = pending.pop()
        if step.ndim == 0 or step._name in seen:
            continue
        seen.add(step._name)
        if isinstance(step, Blockwise):
            pending += step.dependencies()
        elif _shuffles_of(rows := new_collection(step)):
            if not isinstance(step, (SetIndex, SortValues)):
                return False
            keys = rows.index if isinstance(step, SetIndex) else rows[step.by]
            if keys.map_partitions(_has_ties, meta=(None, bool)).compute().any():
                return False
    return True


def check_same_order(name: str, *sides: tuple[Data, set[Any]]) -> None:
    """Refuses to pair values with rows by position, unless both have a definite order.

    Each side is a collection or an array, with its shuffles.
    """
    if sides[0][1] == sides[1][1]:
        return
    for values, shuffles in sides:
        if shuffles and not (_is_frame(values) and _is_order_fixed(values)):
            raise ValueError(
                f"{name} cannot be matched to the rows of X, since a sort, merge or shuffle gives "
                "rows in another order each time that they are computed: take both as columns of "
                "one Dask frame, or call persist() on that frame first"
            )
