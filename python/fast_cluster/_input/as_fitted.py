"""Reading the rows of a fit again, in the space that it measured them in."""

from typing import Any

import numpy as np

from .._types import Data, State
from .any_kind import AnyMatrix, read_any, read_later
from .arrays import as_floats
from .frames import Frame
from .schema import Schema
from .sparse_columns import divided
from .training import Metric, MetricSpec

_UNSCALABLE = ("hamming", "jaccard", "dice", "dtw", "haversine_km", "gower", "precomputed")


def read_as_fitted(
    X: Data, state: State, schema: Schema, n_rows: int, metric: Metric, standardize: bool | None
) -> tuple[AnyMatrix, MetricSpec, bool]:
    """The rows, the metric and whether to standardise, the fit's wherever the call has none."""
    fitted = state.get("metric", schema.metric)
    is_scaled = standardize is None and (schema.standardize or "scales" in state)
    if metric is None and schema.metric == "callable":
        rows = schema.read(X) if schema.is_found_in(X) else X
        matrix, _, spec = read_any(rows, schema.fitted_callback().function)
    elif metric is None and fitted != "precomputed" and schema.is_found_in(X):
        matrix, spec = read_later(schema, X), fitted or "euclidean"
        if isinstance(types := state.get("gower_types"), list) or schema.encodings is not None:
            weights: Any = state.get("gower_weights", schema.gower_weights)
            spec = types or [each.type for each in schema.encodings or ()], list(weights)
        if is_scaled and "scales" in state:
            return divided(matrix, state["scales"]), spec, False
    else:
        # A fit on distances can also be scored on the features behind them.
        if metric is None and (fitted != "precomputed" or _has_shape_of_distances(X, n_rows)):
            metric = fitted
        matrix, _, spec = read_any(X, metric, allow_missing=schema.allow_missing)
    is_scalable = not isinstance(spec, tuple) and (spec or "").partition(":")[0] not in _UNSCALABLE
    return matrix, spec, bool(standardize) or (is_scaled and is_scalable)


def _has_shape_of_distances(X: Data, n: int) -> bool:
    shape = as_floats("X", X).shape if isinstance(X, Frame) else np.shape(X)
    return shape in ((n, n), (n * (n - 1) // 2,))
