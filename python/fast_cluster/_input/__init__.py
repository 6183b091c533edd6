"""The one input layer: from what users pass to the matrices that Rust reads."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._errors import row_error
from .._types import Data, Floats, Matrix, State
from . import gower as _gower
from .arrays import GOWER_HINT, as_cells, as_matrix, frame_as_floats, split_columns
from .arrays import as_floats as as_floats
from .columns import Column
from .frames import Frame, as_frame
from .gower import Encoding, Gower, GowerSpec
from .layout import first_non_finite, side_by_side
from .values import from_json, plain, to_json

#: A metric as users give it.
Metric: TypeAlias = str | Gower | None
#: A metric as the native module takes it.
MetricSpec: TypeAlias = str | GowerSpec | None


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its training input, to read later input the same way.

    ``columns`` are a table's names, and ``encodings`` say how Gower reads each column. Columns are
    matched by name when both sides have names, and otherwise by position.
    """

    n_columns: int
    columns: tuple[Any, ...] | None = None
    encodings: tuple[Encoding, ...] | None = None

    def read(self, X: Data, name: str = "X") -> Matrix:
        """New rows as a matrix with the training columns."""
        if self.encodings is not None:
            return _encode(X, self.read_columns(X, name), self.encodings)
        if frame := as_frame(name, X):
            return _read_frame(name, frame, self._locate(name, frame))
        return as_matrix(self._as_rows(name, as_floats(name, X)), name)

    def read_columns(self, X: Data, name: str = "X") -> list[Column]:
        """The training columns of new rows, of any kind, in the training order."""
        if frame := as_frame(name, X):
            return frame.columns(self._locate(name, frame))
        columns = split_columns(name, self._as_rows(name, as_cells(name, X)))
        self._check_width(name, len(columns))
        return columns

    def _as_rows(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if array.ndim == 1 and array.size == 0:
            return array.reshape(0, self.n_columns)
        if array.ndim == 1:
            self._check_one_column(name)
        return array

    def _check_one_column(self, name: str) -> None:
        if self.n_columns > 1:
            raise ValueError(
                f"{name} is one-dimensional, which means one column, but {_source(name)} "
                f"{self.n_columns}: pass a single row as [row]"
            )

    def _check_width(self, name: str, found: int) -> None:
        if found != self.n_columns:
            raise ValueError(f"{name} has {found} columns, but {_source(name)} {self.n_columns}")

    def _locate(self, name: str, frame: Frame) -> Sequence[int]:
        if frame.is_series:
            self._check_one_column(name)
        return self.locate_in(name, Schema(frame.n_columns, _plain_names(frame)))

    def locate_in(self, name: str, other: "Schema") -> Sequence[int]:
        """Where among other columns the training columns are. Repeated names pair up in order."""
        names = other.columns
        if self.columns is None or names is None or names == self.columns:
            self._check_width(name, other.n_columns)
            return range(self.n_columns)
        offered = _positions(names)
        located: dict[int, int] = {}
        # Arrow and polars turn the integer names of pandas into text.
        as_text = _positions([str(column) for column in names])
        missing = []
        for column, wanted in _positions(self.columns).items():
            found = offered.get(column) or as_text.get(str(column))
            if found is None:
                missing.append(repr(column))
            elif len(found) != len(wanted):
                raise ValueError(
                    f"{name} has {len(found)} columns named {column!r}, but {_source(name)} "
                    f"{len(wanted)}"
                )
            else:
                located.update(zip(wanted, found, strict=True))
        if missing:
            listed = ", ".join(missing[:10]) + (", ..." if len(missing) > 10 else "")
            raise ValueError(
                f"{name} is missing the column{'s' * (len(missing) > 1)} {listed}, which "
                f"{_source(name)}"
            )
        return [located[at] for at in range(self.n_columns)]

    def to_state(self) -> State:
        """The schema as JSON-compatible values."""
        columns, encodings = self.columns, self.encodings
        return {
            "n_columns": self.n_columns,
            "columns": None if columns is None else to_json(plain(columns)),
            "encodings": None if encodings is None else [each.to_state() for each in encodings],
        }

    @classmethod
    def from_state(cls, state: State) -> "Schema":
        """The inverse of :meth:`to_state`. Damaged input is a ValueError."""
        n_columns = state.get("n_columns") if isinstance(state, dict) else None
        if type(n_columns) is not int or not 0 <= n_columns < 2**31:
            raise ValueError("the model's schema must give its number of columns")

        def each_column(field: str, parse: Any) -> tuple[Any, ...] | None:
            stored = state.get(field)
            if stored is None:
                return None
            if not isinstance(stored, list) or len(stored) != n_columns:
                raise ValueError(f"the model's schema must list {n_columns} {field}")
            return tuple(map(parse, stored))

        columns = each_column("columns", from_json)
        return cls(n_columns, columns, each_column("encodings", Encoding.from_state))


def _source(name: str) -> str:
    return "the model was fitted on" if name == "X" else "X has"


def _plain_names(frame: Frame | None) -> tuple[Hashable, ...] | None:
    return None if frame is None or frame.names is None else tuple(map(plain, frame.names))


def _positions(names: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    positions: dict[Hashable, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(name, []).append(at)
    return positions


class Input(NamedTuple):
    matrix: Matrix
    schema: Schema
    metric: MetricSpec


def read(X: Data, metric: Metric = None, *, allow_one_feature: bool = True) -> Input:
    """Reads training input.

    ``allow_one_feature`` is false where SciPy's users would mean a condensed matrix by a 1-D array.
    """
    if metric is not None and not isinstance(metric, Gower):
        _arguments.text("metric", metric)
    frame = as_frame("X", X)
    if isinstance(metric, Gower) or metric == "gower":
        X = X if frame else as_cells("X", X)
        _check_dimensions(frame.is_series if frame else X.ndim == 1, allow_one_feature)
        columns, schema = _read_columns(X, frame)
        encodings, spec = _gower.plan(metric if isinstance(metric, Gower) else Gower(), columns)
        schema = Schema(schema.n_columns, schema.columns, encodings)
        return Input(_encode(X, columns, encodings), schema, spec)
    if metric == "precomputed":
        return _read_distances(X, frame)
    if frame:
        _check_dimensions(frame.is_series, allow_one_feature)
        matrix = _read_frame("X", frame, range(frame.n_columns))
    else:
        array = as_floats("X", X)
        _check_dimensions(array.ndim == 1, allow_one_feature)
        matrix = as_matrix(array)
    if metric == "hamming" and 2**53 <= max(matrix.max(initial=0), -matrix.min(initial=0)) < 2**65:
        raise ValueError(
            "X has values of 2**53 or more, which hamming cannot tell apart as floats: number "
            'them from 0, or use metric="gower" with nominal columns'
        )
    return Input(matrix, Schema(matrix.shape[1], _plain_names(frame)), metric)


def read_columns(X: Data) -> tuple[list[Column], Schema]:
    """Any table, array or nested lists column by column, and the schema that finds them again."""
    return _read_columns(X, as_frame("X", X))


def _read_columns(X: Data, frame: Frame | None) -> tuple[list[Column], Schema]:
    if frame:
        columns = frame.columns(range(frame.n_columns))
    else:
        columns = split_columns("X", as_cells("X", X))
    return columns, Schema(len(columns), _plain_names(frame))


def _check_dimensions(is_flat: bool, allow_one_feature: bool) -> None:
    if is_flat and not allow_one_feature:
        raise ValueError(
            'X is one-dimensional: pass metric="precomputed" if it is a condensed distance '
            "matrix, or X.reshape(-1, 1) if it is one feature"
        )


def _read_frame(name: str, frame: Frame, positions: Sequence[int]) -> Matrix:
    matrix = as_matrix(frame_as_floats(name, frame, positions))
    # Rust would find a bad cell too, but knows only its column's number.
    if fault := first_non_finite(matrix):
        row, at = fault
        place = f"at row {{row}}, column {frame.name_of(positions[at])!r}"
        if np.isinf(matrix[row, at]):
            raise row_error(f"{name} has infinity {place}, but values must be finite", row, at)
        advice = "" if name == "init" else f", or {GOWER_HINT}"
        raise row_error(
            f"{name} has a missing value (NaN) {place}, but values must be finite: drop or fill "
            f"it first{advice}",
            row,
            at,
        )
    return matrix


def _encode(X: Data, columns: Sequence[Column], encodings: Sequence[Encoding]) -> Matrix:
    is_numeric = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.size > 0
    if is_numeric and all(encoding.unit == "numbers" for encoding in encodings):
        return as_matrix(as_floats("X", X))
    arrays = [encoding.encode(column) for encoding, column in zip(encodings, columns, strict=True)]
    return side_by_side(arrays, len(arrays[0]) if arrays else 1, np.float64)


def _read_distances(X: Data, frame: Frame | None) -> Input:
    array = as_floats("X", X)
    if array.ndim == 1:
        return Input(as_matrix(array), Schema(math.isqrt(2 * array.size) + 1), "<condensed>")
    # A symmetric matrix is its own transpose, which saves copying one in Fortran order.
    if array.ndim == 2 and array.shape[0] == array.shape[1] and array.flags.f_contiguous:
        array = array.T
    matrix = as_matrix(array)
    return Input(matrix, Schema(matrix.shape[1], _plain_names(frame)), "precomputed")


def read_weights(sample_weight: Data) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_floats("sample_weight", sample_weight)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional, but has shape {weights.shape}")
    return np.require(weights, np.float64, ["C", "A"])
