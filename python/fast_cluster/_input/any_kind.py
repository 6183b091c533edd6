"""Reading for the methods that take more than dense floats: sparse, narrow and graph input."""

from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._types import Data
from . import gower
from .arrays import as_matrix
from .callback import is_function
from .columns import from_array
from .gower import Gower
from .metrics import name_of
from .row_order import RowOrder
from .schema import Schema
from .sparse import Sparse, as_sparse, is_sparse
from .sparse_columns import row_keys
from .training import Input, Metric, MetricSpec, read

#: Floats, a condensed matrix in one dimension, 8- or 16-bit numbers, or a sparse matrix.
AnyMatrix: TypeAlias = NDArray[Any] | Sparse

_NARROW = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16")


class AnyInput(NamedTuple):
    matrix: AnyMatrix
    schema: Schema
    metric: MetricSpec


def read_any(
    X: Data,
    metric: Metric | EllipsisType = ...,
    *,
    standardize: bool = False,
    allow_one_feature: bool = True,
    narrow: bool = False,
    allow_missing: bool = False,
) -> AnyInput | Input:
    """As :func:`read`. With ``narrow``, an array of 8- or 16-bit numbers is left as it is."""
    matrix: AnyMatrix
    if hasattr(X, "_as_sparse"):
        if metric not in (None, "precomputed"):
            raise ValueError("X is a Graph, which holds distances: leave out metric")
        matrix, metric = X._as_sparse(), "precomputed"
    elif is_sparse(X):
        matrix = as_sparse("X", X)
    elif narrow and _is_narrow(X) and metric in (..., None, "euclidean", "cosine", "correlation"):
        matrix = as_matrix(np.asarray(X))
    else:
        return read(
            X,
            metric,
            standardize=standardize,
            allow_one_feature=allow_one_feature,
            allow_missing=allow_missing,
        )
    n_columns = matrix.shape[1]
    spec = _spec(metric, n_columns)
    name = "gower" if isinstance(spec, tuple) else spec or "euclidean"
    schema = Schema(
        n_columns,
        metric=None if metric is ... else name,
        gower_weights=tuple(spec[1]) if isinstance(spec, tuple) else None,
        standardize=_arguments.flag("standardize", standardize),
        row_order=RowOrder.of(row_keys(matrix) if isinstance(matrix, Sparse) else matrix),
    )
    return AnyInput(matrix, schema, spec)


def read_later(schema: Schema, X: Data, name: str = "X", *, narrow: bool = False) -> AnyMatrix:
    """As :meth:`Schema.read`, for a model that takes what :func:`read_any` gives."""
    if schema.metric == "callable":
        return schema.fitted_callback().from_rows(schema.read(X, name))
    # The commonest case, on which one row takes only microseconds.
    if type(X) is np.ndarray and X.itemsize > 2:
        return schema.read(X, name)
    if hasattr(X, "_as_sparse") and schema.metric == "precomputed":
        return cast(Sparse, X._as_sparse())
    is_coded = any(encoding.unit != "numbers" for encoding in schema.encodings or ())
    is_plain = not is_coded and schema.origins is None and schema.longitude != 0
    if narrow and is_plain and _is_narrow(X):
        return as_matrix(np.asarray(X), name)
    if not is_sparse(X):
        return schema.read(X, name)
    if not is_plain:
        raise TypeError(f"{name} is sparse, but must be a table with the columns of the fit")
    return as_sparse(name, X)


def _is_narrow(X: Data) -> bool:
    is_array = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.itemsize <= 2
    return is_array and X.dtype.isnative and X.dtype.name in _NARROW


def _spec(metric: Metric | EllipsisType, n_columns: int) -> MetricSpec:
    if metric is None or metric is ...:
        return None
    if is_function(metric):
        raise TypeError("a callable metric needs dense rows, but X is sparse")
    if not isinstance(metric, Gower):
        return name_of(metric)
    if metric.types is None and metric.weights is None:
        return "gower"
    return gower.plan(metric, [from_array(at, np.empty(0), None) for at in range(n_columns)])[1]
