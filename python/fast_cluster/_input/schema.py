"""What a model remembers of its training input, and reading later input the same way."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from .._types import Data, Matrix, State
from . import gower, large_integers
from .arrays import as_cells, as_floats, as_matrix, frame_as_matrix, split_columns
from .callback import Callback
from .columns import Column
from .frames import Frame, Widths, as_frame, feature_names, is_pandas_series
from .geography import find_longitude
from .gower import Encoding
from .row_order import RowOrder
from .sparse import is_sparse
from .values import from_json, plain, to_json
from .vectors import is_vector


# Never changed, but not frozen: that would add a tenth to the time of a small fit.
@dataclass(unsafe_hash=True)
class Schema:
    """Columns are matched by name when both sides have names, and otherwise by position."""

    #: The number of features.
    n_columns: int
    #: A table's names, in which a column of vectors appears once.
    columns: tuple[Any, ...] | None = None
    #: How Gower reads each feature.
    encodings: tuple[Encoding, ...] | None = None
    #: For each of a table's columns, the length of its vectors or 0, if any holds vectors.
    widths: Widths = None
    #: What is subtracted from each feature, if any has large integers.
    origins: tuple[int, ...] | None = None
    #: Under haversine_km, which feature is the longitude. Rust takes it second.
    longitude: int | None = None
    #: What the command read after each feature's numbers, such as "mm", or "" if nothing.
    units: tuple[str, ...] | None = None
    #: The space of the fit, for scores. The metric is None unless the method uses only distances.
    metric: str | None = None
    gower_weights: tuple[float, ...] | None = None
    standardize: bool = False
    row_order: RowOrder | None = field(default=None, repr=False, compare=False)
    #: Whether a table of numbers may have gaps. It is not saved, since the model's state says so.
    allow_missing: bool = field(default=False, compare=False)
    #: If the metric is "callable", the function and its rows. No file holds them.
    callback: Callback | None = field(default=None, repr=False, compare=False)

    @property
    def n_given(self) -> int:
        """The number of the table's columns."""
        return self.n_columns if self.widths is None else len(self.widths)

    @property
    def features(self) -> Sequence[Hashable] | None:
        """The name of each feature."""
        return self.columns and feature_names(self.columns, self.widths)

    def without_rows(self) -> "Schema":
        """The schema for a model whose labels are not those of the rows that were read."""
        return replace(self, row_order=None)

    def with_gaps(self) -> "Schema":
        """The schema that reads a missing cell as NaN."""
        return self if self.allow_missing else replace(self, allow_missing=True)

    def fitted_callback(self) -> Callback:
        if self.callback is None:
            raise ValueError(
                "the fit's metric was a function, which a saved file cannot hold: pass it as metric"
            )
        return self.callback

    def read(self, X: Data, name: str = "X") -> Matrix:
        """New rows as a matrix with the training columns."""
        frame = self._frame(name, X)
        if self.encodings is not None:
            columns = self.shift(self.read_columns(frame or X, name))
            return gower.encode(None if self.origins else X, columns, self.encodings)
        if frame:
            matrix = self._read_frame(name, frame)
        else:
            matrix = as_matrix(self._as_rows(name, as_floats(name, X)), name)
        return self.convert(matrix, frame or X, name)

    def read_piece(self, X: Data) -> Matrix:
        """More training rows: a stream's chunk, or a block of a Dask collection."""
        X = self._frame("X", X) or X
        matrix = self.read(X)
        if large_integers.may_be_rounded(X, matrix):
            keep: large_integers.Keep = "every value" if self.metric else "most gaps of a piece"
            large_integers.check(self.read_columns(X), None, keep)
        return matrix

    def read_columns(self, X: Data, name: str = "X") -> list[Column]:
        """The training features of new rows, of any kind, in the training order."""
        if frame := self._frame(name, X):
            with_tuples = self.widths is not None or self.metric not in (None, "gower")
            columns, widths = frame.features(self._locate(name, frame), with_tuples)
            if not (self.widths and columns and len(columns[0]) == 0):
                self._check_widths(name, frame, widths, len(columns))
                return columns
            X = []
        columns = split_columns(name, self._as_rows(name, as_cells(name, X)))
        self._check_width(name, len(columns))
        return columns

    def is_found_in(self, X: Data) -> bool:
        """Whether ``X`` has the training columns, and not just others of the same rows."""
        if is_sparse(X):
            return bool(X.shape[1:] == (self.n_columns,))
        try:
            self.read_columns(X)
        except ValueError:
            return False
        return True

    def shift(self, columns: list[Column]) -> list[Column]:
        if self.origins is None:
            return columns
        return list(map(large_integers.shifted, columns, self.origins))

    def convert(self, matrix: Matrix, X: Data, name: str = "X") -> Matrix:
        """The plain floats of ``X`` as Rust takes them: counted from origins, latitude first."""
        if self.origins is not None:
            columns = self.shift(self.read_columns(X, name))
            matrix = matrix.astype(float)
            for at, origin in enumerate(self.origins):
                if origin:
                    matrix[:, at] = columns[at].floats()
        return matrix[:, ::-1].copy() if self.longitude_in(X) == 0 else matrix

    def longitude_in(self, X: Data) -> int | None:
        """Where the longitude is among the features of ``X``, once they are in training order."""
        if self.longitude is None or self.columns is not None or not isinstance(X, Frame):
            return self.longitude
        named = find_longitude(X.names)
        return self.longitude if named is None else named

    def _frame(self, name: str, X: Data) -> Frame | None:
        if self.columns is not None:
            rows = X if isinstance(X, list) else [X]
            if rows and all(map(self._is_row, rows)):
                X = {column: [row[column] for row in rows] for column in self.columns}
        return as_frame(name, X)

    def _is_row(self, row: Any) -> bool:
        """Whether a mapping or a pandas series gives one cell of each training column."""
        if not (isinstance(row, Mapping) or (self.n_given > 1 and is_pandas_series(row))):
            return False
        for column, width in zip(
            self.columns or (), self.widths or (0,) * self.n_given, strict=True
        ):
            if column not in row:
                return False
            cell = row[column]
            if is_vector(cell) and (not width or is_vector(next(iter(cell), []))):
                return False
        return True

    def _read_frame(self, name: str, frame: Frame) -> Matrix:
        matrix, widths = frame_as_matrix(name, frame, self._locate(name, frame), self.allow_missing)
        if self.widths and len(matrix) == 0:
            return matrix.reshape(0, self.n_columns)
        self._check_widths(name, frame, widths, matrix.shape[1])
        return matrix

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

    def _check_widths(self, name: str, frame: Frame, widths: Widths, n_features: int) -> None:
        if frame.is_series and widths is None:
            self._check_one_column(name)
        if self._goes_by_name(frame) and widths != self.widths:
            plain_cells = (0,) * self.n_given
            each = zip(
                self.columns or (), widths or plain_cells, self.widths or plain_cells, strict=False
            )
            for column, found, fitted in each:
                if found != fitted:
                    raise ValueError(
                        f"{name} has {_cells(found)} in column {column!r}, but {_source(name)} "
                        f"{_cells(fitted)}"
                    )
        self._check_width(name, n_features)

    def _locate(self, name: str, frame: Frame) -> Sequence[int]:
        if not self._goes_by_name(frame):
            return range(frame.n_columns)
        return _match(name, self.columns or (), frame.plain_names or ())

    def _goes_by_name(self, frame: Frame) -> bool:
        """One series of vectors may stand for all the columns."""
        are_named = self.columns is not None and frame.names is not None
        return are_named and not (frame.is_series and self.n_given > 1)

    def locate_in(self, name: str, other: "Schema") -> Sequence[int]:
        """Where among other features the training features are."""
        if self.features is None or other.features is None:
            self._check_width(name, other.n_columns)
            return range(self.n_columns)
        return _match(name, self.features, other.features)

    def to_state(self) -> State:
        """The schema as JSON-compatible values."""
        columns, encodings = self.columns, self.encodings
        optional = {
            "widths": self.widths and list(self.widths),
            "origins": self.origins and list(map(float, self.origins)),
            "longitude": self.longitude,
            "units": self.units and list(self.units),
            "metric": self.metric,
            "gower_weights": self.gower_weights and list(self.gower_weights),
            "standardize": self.standardize or None,
            "row_order": self.row_order and self.row_order.to_state(),
        }
        return {
            "n_columns": self.n_columns,
            "columns": None if columns is None else to_json(plain(columns)),
            "encodings": None if encodings is None else [each.to_state() for each in encodings],
        } | {key: value for key, value in optional.items() if value is not None}

    @classmethod
    def from_state(cls, state: State) -> "Schema":
        """The inverse of :meth:`to_state`. Damaged input is a ValueError."""
        n_columns = state.get("n_columns") if isinstance(state, dict) else None
        if type(n_columns) is not int or not 0 <= n_columns < 2**31:
            raise ValueError("the model's schema must give its number of columns")

        def each(key: str, count: int, parse: Callable[[Any], Any]) -> tuple[Any, ...] | None:
            stored = state.get(key)
            if stored is None:
                return None
            if not isinstance(stored, list) or len(stored) != count:
                raise ValueError(f"the model's schema must list {count} {key}")
            return tuple(map(parse, stored))

        widths = state.get("widths")
        n_given = len(widths) if isinstance(widths, list) else n_columns
        widths = each("widths", n_given, _whole)
        longitude, metric = state.get("longitude"), state.get("metric")
        if widths is not None and sum(max(width, 1) for width in widths) != n_columns:
            raise ValueError(f"the model's schema must have widths that add up to {n_columns}")
        if longitude not in (None, 0, 1) or not isinstance(metric, str | None):
            raise ValueError("the model's schema has a damaged metric")
        return cls(
            n_columns,
            each("columns", n_given, from_json),
            each("encodings", n_columns, Encoding.from_state),
            widths,
            each("origins", n_columns, _whole),
            None if longitude is None else int(longitude),
            each("units", n_columns, str),
            metric,
            each("gower_weights", n_columns, _number),
            bool(state.get("standardize")),
            None if state.get("row_order") is None else RowOrder.from_state(state["row_order"]),
        )


def read_columns(X: Data, *, with_tuples: bool = False) -> tuple[list[Column], Schema]:
    """Any table, array or nested lists feature by feature, and the schema that finds them again.

    Tuples of numbers are categories, or ``with_tuples`` vectors.
    """
    if frame := as_frame("X", X):
        columns, widths = frame.features(range(frame.n_columns), with_tuples)
        return columns, Schema(len(columns), frame.plain_names, widths=widths)
    columns = split_columns("X", as_cells("X", X))
    return columns, Schema(len(columns))


def _number(stored: object) -> float:
    if not isinstance(stored, (int, float)) or not -math.inf < stored < math.inf:
        raise ValueError(f"the model's schema holds {stored!r} in place of a number")
    return float(stored)


def _whole(stored: object) -> int:
    if abs(number := _number(stored)) > 2**64:
        raise ValueError(f"the model's schema holds the integer {number}, which is too large")
    return int(number)


def _source(name: str) -> str:
    return "the model was fitted on" if name == "X" else "X has"


def _cells(width: int) -> str:
    return f"vectors of length {width}" if width else "plain values"


def _match(name: str, fitted: Sequence[Hashable], names: Sequence[Hashable]) -> Sequence[int]:
    """Where among ``names`` the fitted ones are. Repeated names pair up in order."""
    if names == fitted:
        return range(len(fitted))
    offered = _positions(names)
    located: dict[int, int] = {}
    # Arrow and polars turn the integer names of pandas into text.
    as_text = _positions([str(column) for column in names])
    missing = []
    for column, wanted in _positions(fitted).items():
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
    return [located[at] for at in range(len(fitted))]


def _positions(names: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    positions: dict[Hashable, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(name, []).append(at)
    return positions
