"""What a loaded result must satisfy for Python's side of it to be safe.

Each native model checks its own arrays whenever it is used, and each stream when it is rebuilt.
"""

import inspect
from typing import Any, get_args, get_origin

import numpy as np

from .base import Clustering, Field, Result
from .dendrogram import Dendrogram
from .graph import Graph


def check_result(result: Result) -> None:
    for name, member in inspect.getmembers_static(type(result)):
        if isinstance(member, Field):
            [declared] = get_args(vars(member)["__orig_class__"])
            if not _is_a(result._state[name], declared):
                raise ValueError(f"its {name} has the wrong type")
    if isinstance(result, Clustering):
        _check_labels(result)
    if isinstance(result, Dendrogram):
        result.cut(k=1)
    if isinstance(graph := getattr(result, "graph", result), Graph):
        graph._check()
        if isinstance(result, Clustering) and len(graph) != len(result):
            raise ValueError("its graph has other rows than its labels")
    # A tree is built from the state when it is asked for, which would be too late to refuse it.
    if isinstance(vars(type(result)).get("tree"), property):
        repr(getattr(result, "tree"))  # noqa: B009
    repr(result)


def _is_a(value: object, declared: Any) -> bool:
    """Whether a value has a field's declared type, as far as that is a class or a dtype."""
    origin = get_origin(declared) or declared
    if origin is np.ndarray:
        [scalar] = get_args(get_args(declared)[1])
        scalar = get_origin(scalar) or scalar
        return isinstance(value, np.ndarray) and np.issubdtype(value.dtype, scalar)
    if origin in (int, float, bool):
        return type(value) is origin or (origin is float and type(value) is int)
    is_class = origin in (str, list) or (isinstance(origin, type) and issubclass(origin, Result))
    return not is_class or isinstance(value, origin)


def _check_labels(result: Clustering) -> None:
    labels, n_clusters = result.labels, result.n_clusters
    # A cluster may have no rows, but then has parameters.
    most = max(len(value) for value in result._state.values() if isinstance(value, np.ndarray))
    if not 0 <= n_clusters <= most:
        raise ValueError(f"it claims {n_clusters} clusters of {len(labels)} rows")
    if labels.ndim != 1 or labels.min(initial=0) < -1 or labels.max(initial=-1) >= n_clusters:
        raise ValueError(f"its labels are not a list of clusters below {n_clusters}")
