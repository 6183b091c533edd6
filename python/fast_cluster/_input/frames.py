"""Reading tables and series. narwhals is imported only once one arrives."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._types import Data
from . import vectors
from .columns import Column, from_array, from_codes, from_objects
from .sparse import is_sparse
from .values import plain
from .vectors import Vectors

#: For each column, the length of its vectors or 0. None if no column holds vectors.
Widths: TypeAlias = tuple[int, ...] | None

_LIBRARIES = frozenset({"pandas", "polars", "pyarrow", "narwhals", "modin", "cudf"})


@functools.lru_cache(maxsize=64)
def _library_of(kind: type) -> str | None:
    """Known by name, so that nothing is imported to ask."""
    roots = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((root for root in roots if root in _LIBRARIES), None)


def _library(value: Any) -> str | None:
    return _library_of(value.__class__)


def is_pandas_series(value: Any) -> bool:
    return _library(value) == "pandas" and hasattr(type(value), "iloc") and value.ndim == 1


def is_lazy(values: Data) -> bool:
    """Whether Dask holds the values. xarray has the method even for values in memory."""
    return hasattr(values, "__dask_graph__") and (
        hasattr(values, "npartitions") or values.__dask_graph__() is not None
    )


def widths_of(parts: Sequence[Column | Vectors]) -> Widths:
    widths = tuple(part.data.shape[1] if isinstance(part, Vectors) else 0 for part in parts)
    return widths if any(widths) else None


def feature_names(names: Sequence[Hashable], widths: Widths) -> Sequence[Hashable]:
    if widths is None:
        return names
    return [
        vectors.element_name(name, at) if width else name
        for name, width in zip(names, widths, strict=True)
        for at in range(width or 1)
    ]


class Frame:
    """Named columns that are converted only when asked for, so that unused ones may hold anything.

    A series is a frame of one column, without ``names`` if it has no name. A frame can be read
    any number of times, so it may stand in for an Arrow stream, which cannot.
    """

    def __init__(self, source: Any, names: Sequence[Hashable] | None, is_series: bool) -> None:
        self._source = source
        self.names = None if names is None else tuple(names)
        self.is_series = is_series
        self.n_columns = 1 if names is None else len(names)
        self.n_rows = 0 if isinstance(source, Mapping) else len(source)
        #: Whether any column that has been read holds integers.
        self.gave_integers = False
        #: Coding text is slow, and ``choose_k`` reads a frame many times.
        self._coded: dict[tuple[int, bool], Column] = {}

    @property
    def plain_names(self) -> tuple[Hashable, ...] | None:
        return None if self.names is None else tuple(map(plain, self.names))

    @property
    def index(self) -> Any:
        """The labels that pandas gives the rows, or None."""
        return self._source.index if _library(self._source) == "pandas" else None

    def name_of(self, position: int) -> Hashable:
        return position if self.names is None else self.names[position]

    def parts(self, positions: Sequence[int], with_tuples: bool) -> list[Column | Vectors]:
        """Tuples of numbers are categories, or ``with_tuples`` vectors."""
        source, library = self._source, _library(self._source)
        every: Any
        if self.is_series:
            every = [source]
        elif isinstance(source, (np.ndarray, Mapping)):
            every = {at: source[self.name_of(at)] for at in positions}  # type: ignore[call-overload]
        elif library == "pyarrow":
            every = source.columns
        elif library == "polars":
            every = source.get_columns()
        else:
            # By position, since narwhals refuses a frame whose names repeat.
            every = [series for _, series in source.items()]
        parts: list[Column | Vectors] = []
        for at in positions:
            part: Column | Vectors | None = self._coded.get((at, with_tuples))
            if part is None:
                part = _read_series(self.name_of(at), every[at], with_tuples)
            if isinstance(part, Column) and part.is_categorical:
                self._coded[at, with_tuples] = part
            parts.append(part)
            self.gave_integers |= part.data.dtype.kind in "iu"
            if len(part.data) != len(parts[0].data):
                raise ValueError(
                    f"columns must be equally long, but {parts[0].name!r} has "
                    f"{len(parts[0].data)} values and {part.name!r} has {len(part.data)}"
                )
        return parts

    def features(
        self, positions: Sequence[int], with_tuples: bool = False
    ) -> tuple[list[Column], Widths]:
        """Some columns, with each vector taken apart."""
        parts = self.parts(positions, with_tuples)
        each = (part.elements() if isinstance(part, Vectors) else [part] for part in parts)
        return [column for columns in each for column in columns], widths_of(parts)

    def uniform_numbers(self, positions: Sequence[int]) -> NDArray[Any] | None:
        """The columns as one array, usually a view, if pandas holds them in one numeric dtype."""
        if self.is_series or _library(self._source) != "pandas":
            return None
        every = self._source.dtypes.tolist()
        dtype, *others = {every[at] for at in positions} or {None}
        if others or not isinstance(dtype, np.dtype) or dtype.kind not in "fiub":
            return None
        self.gave_integers |= dtype.kind in "iu"
        is_whole = list(positions) == list(range(self.n_columns))
        frame = self._source if is_whole else self._source.iloc[:, list(positions)]
        return np.asarray(frame.to_numpy())


def as_frame(name: str, values: Data) -> Frame | None:
    """The table that ``values`` is, or None for an array, a list or anything else."""
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            return None
        if values.dtype == object and vectors.holds_vectors(values, with_tuples=False):
            return Frame(values, None, True)
        return None if values.dtype.names is None else Frame(values, values.dtype.names, False)
    if isinstance(values, Frame):
        return values
    # SciPy's dictionary of keys is a matrix.
    if isinstance(values, Mapping) and not is_lazy(values) and not is_sparse(values):
        is_row = not any(map(vectors.is_vector, values.values()))
        columns = {key: [cell] for key, cell in values.items()} if is_row else values
        return Frame(columns, list(columns), False)
    if isinstance(values, list) and values and all(isinstance(row, Mapping) for row in values):
        keys = list(dict.fromkeys(key for row in values for key in row))
        return Frame({key: [row.get(key) for row in values] for key in keys}, keys, False)
    library = _library(values)
    if library == "narwhals":
        return as_frame(name, values.to_native())
    # An xarray array streams itself as a long table of coordinates, so it is left to NumPy.
    is_stream = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "__dask_graph__")
    if library is None and not is_stream:
        return None
    if library == "polars" and hasattr(values, "collect"):
        raise TypeError(f"{name} is a lazy frame: load it into memory with .collect()")
    if library in (None, "pyarrow"):
        return _arrow_frame(name, values)
    if hasattr(type(values), "columns"):
        return Frame(values, list(values.columns), False)
    if not hasattr(values, "__len__"):
        return None
    if library == "pandas" and not hasattr(values, "iloc"):
        import pandas

        if isinstance(values, pandas.MultiIndex):
            return as_frame(name, values.to_frame(allow_duplicates=True))
        values = pandas.Series(values)
    has_name = values.name is not None and values.name != ""
    return Frame(values, [values.name] if has_name else None, True)


def has_vectors(frame: Frame | None) -> bool:
    if frame is None:
        return False
    source = frame._source
    if _library(source) == "pyarrow":
        return any(
            map(vectors.is_arrow_list, [source.type] if frame.is_series else source.schema.types)
        )
    dtypes = source.dtypes if hasattr(type(source), "columns") else [source.dtype]
    suspects = [at for at, dtype in enumerate(dtypes) if _may_hold_vectors(dtype)]
    if not suspects:
        return False
    first = Frame(getattr(source, "iloc", source)[:1], frame.names, frame.is_series)
    return widths_of(first.parts(suspects, with_tuples=True)) is not None


def _may_hold_vectors(dtype: Any) -> bool:
    """For a dtype of NumPy, pandas or polars."""
    return bool(dtype.is_nested() if hasattr(dtype, "is_nested") else dtype.kind == "O")


def rereadable(name: str, values: Data) -> Data:
    """Input for several readings, of which an Arrow stream would bear only one."""
    return as_frame(name, values) or values


def _arrow_frame(name: str, values: Any) -> Frame | None:
    try:
        import pyarrow
    except ImportError:
        raise TypeError(f"{name} is an Arrow stream, and reading one needs pyarrow") from None
    if isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    if isinstance(values, pyarrow.ChunkedArray):
        return Frame(values, None, True)
    if not hasattr(values, "__arrow_c_stream__"):
        return None
    table = values if isinstance(values, pyarrow.Table) else pyarrow.table(values)
    index = pandas_index_names((table.schema.metadata or {}).get(b"pandas"))
    table = table.select([at for at, name in enumerate(table.column_names) if name not in index])
    return Frame(table, table.column_names, False)


def pandas_index_names(metadata: str | bytes | None) -> list[str]:
    """The columns in which pandas stored its index, from Arrow's or Parquet's ``pandas`` key."""
    import json

    entries = json.loads(metadata or "{}").get("index_columns", [])
    # A range index is described by a mapping, and has no column.
    return [entry for entry in entries if isinstance(entry, str)]


def _read_cells(name: Hashable, cells: Any, with_tuples: bool) -> Column | Vectors:
    """A column that no table library holds."""
    if not vectors.is_vector(cells):
        cells = [cells]
    if not isinstance(cells, (list, tuple)):
        array = np.asarray(cells)
        mask = np.ma.getmaskarray(cells) if hasattr(cells, "_mask") else None
        if array.ndim > 1:
            return vectors.of_matrix(name, array if mask is None else np.where(mask, np.nan, array))
        if array.dtype != object or mask is not None:
            return from_array(name, array, mask)
        cells = array.tolist()
    if vectors.holds_vectors(cells, with_tuples):
        return vectors.of_objects(name, cells)
    return from_objects(name, cells)


def _read_series(name: Hashable, native: Any, with_tuples: bool) -> Column | Vectors:
    library = _library(native)
    if library is None:
        return _read_cells(name, native, with_tuples)
    if library == "pandas":
        if isinstance(native.dtype, np.dtype) or not is_pandas_series(native):
            return _read_cells(name, native.to_numpy(), with_tuples)
        if type(native.dtype).__name__ == "ArrowDtype":
            return _read_series(name, native.array.__arrow_array__(), with_tuples)
        if type(native.dtype).__name__ == "SparseDtype":
            return from_array(name, np.asarray(native))
    if library == "pyarrow":
        import pyarrow

        native = pyarrow.chunked_array([native]) if isinstance(native, pyarrow.Array) else native
        if vectors.is_arrow_list(native.type):
            return vectors.of_arrow(name, native)
        if native.type == pyarrow.float16():
            return from_array(name, native.to_numpy())
    import narwhals as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if library == "polars" and dtype in (nw.List, nw.Array):
        return vectors.of_polars(name, native)
    if dtype.is_nested():
        raise TypeError(f"column {name!r} must hold one plain value a row, but has type {dtype}")
    if dtype.is_float():
        return from_array(name, series.to_numpy())
    if (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean:
        if not series.null_count():
            return from_array(name, series.to_numpy())
        filled = series.fill_null(0 if dtype.is_integer() else False)
        return from_array(name, filled.to_numpy(), series.is_null().to_numpy())
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return from_array(name, series.to_numpy())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        codes, values = _factorize(series, library)
        return from_codes(name, codes, values, ordered=nw.is_ordered_categorical(series))
    # Decimals come this way too: some libraries' own casts do not give the nearest float.
    return _read_cells(name, series.to_list(), with_tuples)


def _factorize(series: Any, library: str | None) -> tuple[NDArray[Any], list[Any]]:
    """Codes, -1 for null, and their values. narwhals has no such call, so two libraries differ."""
    import narwhals as nw

    native = series.to_native()
    if library == "pyarrow":
        encoded = native.dictionary_encode().unify_dictionaries().combine_chunks()
        return encoded.indices.cast("int64").fill_null(
            -1
        ).to_numpy(), encoded.dictionary.to_pylist()
    if library != "polars":
        if series.dtype == nw.String:
            codes, values = native.factorize()
            return codes, values.tolist()
        return native.cat.codes.to_numpy(), native.cat.categories.tolist()
    if series.dtype != nw.Enum:
        text = series.cast(nw.String)
        series = text.cast(nw.Enum(text.drop_nulls().unique().to_list()))
    codes = nw.from_native(series.to_native().to_physical(), series_only=True)
    return codes.cast(nw.Int64).fill_null(-1).to_numpy(), list(series.dtype.categories)
