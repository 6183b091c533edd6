"""Reading the input of a fit, and settling its schema."""

import math
from dataclasses import replace
from types import EllipsisType
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from .. import _arguments
from .._types import Data, Matrix
from . import gower, large_integers
from .arrays import as_cells, as_floats, as_matrix, frame_as_matrix, is_matrix
from .callback import Callback, Function, is_function
from .columns import LARGEST_EXACT
from .frames import Frame, as_frame
from .geography import find_longitude
from .gower import Gower, GowerSpec
from .metrics import OF_DIFFERENCES, Dtw, Minkowski, name_of
from .row_order import RowOrder
from .schema import Schema, read_columns

#: A metric as users give it.
Metric: TypeAlias = str | Gower | Minkowski | Dtw | Function | None
#: A metric as the native module takes it.
MetricSpec: TypeAlias = str | GowerSpec | None

#: The usual metrics that take an array of floats as it is.
_OF_PLAIN_FLOATS = frozenset(["euclidean", "manhattan", "chebyshev", "cosine", "correlation"])
#: Enough rows to show that most columns have a value.
_FIRST_ROWS = 64


class Input(NamedTuple):
    matrix: Matrix
    schema: Schema
    metric: MetricSpec


def read(
    X: Data,
    metric: Metric | EllipsisType = ...,
    *,
    standardize: bool = False,
    allow_one_feature: bool = True,
    allow_missing: bool = False,
) -> Input:
    """Reads training input.

    A method that returns coordinates gives no ``metric``, and gets the columns as they are. Any
    other gets a matrix with the right distances. ``standardize`` is only recorded.
    ``allow_one_feature`` is false where SciPy's users would mean a condensed matrix by a 1-D array.
    """
    # The commonest case. The general path would take as long as the fit of 50 rows.
    if is_matrix(X) and standardize is False and allow_missing is False:
        is_default = metric is None or metric is ...
        if is_default or (type(metric) is str and metric in _OF_PLAIN_FLOATS):
            spec = None if is_default else cast(str, metric)
            schema = Schema(X.shape[1])
            schema.metric = None if metric is ... else spec or "euclidean"
            schema.row_order = RowOrder.of(X)
            return Input(X, schema, spec)
    frame = as_frame("X", X)
    if isinstance(metric, Gower) or (isinstance(metric, str) and metric == "gower"):
        settings = metric if isinstance(metric, Gower) else Gower()
        return _read_mixed(X, frame, settings, allow_one_feature)
    if is_function(metric):
        return _read_for_function(frame or X, metric, standardize)
    spec = None if metric is None or metric is ... else name_of(metric)
    if spec == "precomputed":
        return _read_distances(X, frame)
    if frame:
        matrix, widths = frame_as_matrix("X", frame, range(frame.n_columns), allow_missing)
        _check_dimensions(frame.is_series and widths is None, allow_one_feature)
        X, names, index = frame, frame.plain_names, frame.index
    else:
        array = as_floats("X", X)
        _check_dimensions(array.ndim == 1, allow_one_feature)
        matrix, widths, names, index = as_matrix(array), None, None, None
    schema = Schema(
        matrix.shape[1],
        names,
        widths=widths,
        metric=None if metric is ... else spec or "euclidean",
        standardize=_arguments.flag("standardize", standardize),
        row_order=RowOrder.of(matrix, index),
        allow_missing=allow_missing,
    )
    if allow_missing and names and len(matrix):
        _refuse_blank_columns(matrix, schema)
    if spec == "hamming" and getattr(X, "dtype", None) != np.bool_:
        _check_codes(matrix, schema)
    elif spec == "haversine_km" and schema.n_columns == 2:
        schema = replace(schema, longitude=0 if find_longitude(names) == 0 else 1)
    elif spec not in ("jaccard", "dice") and large_integers.may_be_rounded(X, matrix):
        schema = _with_origins(X, schema)
    return Input(schema.convert(matrix, X), schema, spec)


def _refuse_blank_columns(matrix: Matrix, schema: Schema) -> None:
    """Rust would find one too, but knows only its number."""
    for at in np.flatnonzero(np.isnan(matrix[:_FIRST_ROWS]).all(axis=0)).tolist():
        if schema.features and np.isnan(matrix[:, at]).all():
            raise ValueError(
                f"column {schema.features[at]!r} of X is missing in every row: leave it out"
            )


def _with_origins(X: Data, schema: Schema) -> Schema:
    columns = schema.read_columns(X)
    if (schema.metric or "").partition(":")[0] not in OF_DIFFERENCES:
        large_integers.check(columns, None, "most gaps")
        return schema
    origins = tuple(map(large_integers.choose_origin, columns))
    large_integers.check(columns, origins, "every gap")
    return replace(schema, origins=origins if any(origins) else None)


def _check_codes(matrix: Matrix, schema: Schema) -> None:
    if LARGEST_EXACT <= max(matrix.max(initial=0), -matrix.min(initial=0)) < 2**65:
        at = int(abs(matrix).max(axis=0).argmax())
        raise ValueError(
            f"column {schema.features[at] if schema.features else at!r} has values of 2**53 or "
            "more, which hamming cannot tell apart as floats: number them from 0, or use "
            'metric="gower" with nominal columns'
        )


def _check_dimensions(is_flat: bool, allow_one_feature: bool) -> None:
    if is_flat and not allow_one_feature:
        raise ValueError(
            'X is one-dimensional: pass metric="precomputed" if it is a condensed distance '
            "matrix, or X.reshape(-1, 1) if it is one feature"
        )


def _read_mixed(X: Data, frame: Frame | None, settings: Gower, allow_one_feature: bool) -> Input:
    X = frame or as_cells("X", X)
    columns, schema = read_columns(X)
    is_flat = frame.is_series and schema.widths is None if frame else X.ndim == 1
    _check_dimensions(is_flat, allow_one_feature)
    encodings, spec = gower.plan(settings, columns)
    amounts = {at: columns[at].decoded() for at, each in enumerate(encodings) if each.unit}
    origins = {at: large_integers.choose_origin(column) for at, column in amounts.items()}
    large_integers.check([*amounts.values()], [*origins.values()], "every gap")
    if any(origins.values()):
        schema = replace(schema, origins=tuple(origins.get(at, 0) for at in range(len(columns))))
    matrix = gower.encode(None if schema.origins else X, schema.shift(columns), encodings)
    schema = replace(
        schema,
        encodings=encodings,
        metric="gower",
        gower_weights=tuple(spec[1]),
        row_order=RowOrder.of(matrix, frame and frame.index),
    )
    return Input(matrix, schema, spec)


def _read_for_function(X: Data, function: Function, standardize: bool) -> Input:
    if standardize:
        raise ValueError("standardize cannot be used with a callable metric: scale X first")
    matrix, schema, _ = read(X)
    if matrix.size == 0:
        raise ValueError(f"X must have rows and columns, but has shape {matrix.shape}")
    callback = Callback.of(function, matrix)
    distances = callback.among_rows() if len(matrix) > 1 else np.zeros((1, 1))
    return Input(distances, replace(schema, metric="callable", callback=callback), "precomputed")


def _read_distances(X: Data, frame: Frame | None) -> Input:
    array = as_floats("X", frame or X)
    if array.ndim == 1:
        schema = Schema(math.isqrt(2 * array.size) + 1, metric="precomputed", row_order=RowOrder())
        return Input(as_matrix(array)[:, 0], schema, "precomputed")
    # A symmetric matrix is its own transpose, which saves copying one in Fortran order.
    if array.ndim == 2 and array.shape[0] == array.shape[1] and array.flags.f_contiguous:
        array = array.T
    matrix = as_matrix(array)
    names = frame.plain_names if frame and frame.n_columns == matrix.shape[1] else None
    order = RowOrder(index=frame and frame.index)
    schema = Schema(matrix.shape[1], names, metric="precomputed", row_order=order)
    return Input(matrix, schema, "precomputed")
