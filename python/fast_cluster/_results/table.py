"""Small tables of results, which need no data frame library."""

import math
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import layout

_TEXT_WIDTH = 100
_MOST_COLUMNS = 60


class Table(dict[str, NDArray[Any]]):
    """Read-only columns of equal length, by name or as attributes.

    It is a ``dict`` of arrays, so ``len`` counts its columns. ``to_pandas`` and ``to_polars``
    convert it.

    Examples
    --------
    >>> table = Table({"name": ["near", "far"], "eps": [0.5, 12.25]})
    >>> table
    name    eps
    near    0.5
    far   12.25
    >>> table.eps.tolist(), table.n_rows
    ([0.5, 12.25], 2)
    """

    __slots__ = ()

    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.array(values) for name, values in columns.items()}
        shapes = {array.shape for array in arrays.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ValueError(f"columns must be equally long lists, but have shapes {shapes}")
        for array in arrays.values():
            array.setflags(write=False)
        super().__init__(arrays)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self)

    @property
    def n_rows(self) -> int:
        """The length of each column."""
        return len(next(iter(self.values()), ()))

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise AttributeError(f"the table has no column {name!r}, only {self.columns}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in self if str(name).isidentifier())]

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (dict(self),)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Table)
            and self.columns == other.columns
            and all(_are_equal(self[name], other[name]) for name in self)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a table is frozen: change a copy, such as dict(table)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def to_pandas(self) -> Any:
        """A copy as a pandas ``DataFrame``."""
        import pandas

        return pandas.DataFrame(dict(self))

    def to_polars(self) -> Any:
        """A copy as a polars ``DataFrame``. A column of mixed types becomes text."""
        import polars

        return polars.DataFrame([polars.Series(str(n), _uniform(v)) for n, v in self.items()])

    def _strip(self, name: str) -> layout.Strip:
        values = self[name]
        cells = layout.plain_cells(values[layout.shown_rows(len(values))])
        return layout.strip(name, cells, values.dtype.kind in "fiub", len(values) > len(cells))

    def _grids(self, width: float) -> list[layout.Grid]:
        """The columns, wrapped into as many grids as a screen holds."""
        grids = [layout.Grid([])]
        most = max(layout.MOST_ROWS // (self.n_rows + 2), 1)
        for at, name in enumerate(self):
            strips = [*grids[-1].strips, self._strip(name)]
            if layout.Grid(strips).width <= width and at < _MOST_COLUMNS:
                grids[-1] = layout.Grid(strips)
            elif len(grids) < most and at < _MOST_COLUMNS:
                grids.append(layout.Grid(strips[-1:]))
            else:
                grids[-1] = grids[-1]._replace(note=f"and {len(self) - at:,} more columns")
                break
        return grids

    def __repr__(self) -> str:
        return "\n\n".join(grid.as_text() for grid in self._grids(_TEXT_WIDTH))

    def _repr_html_(self) -> str:
        return "".join(grid.as_html() for grid in self._grids(math.inf))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython would otherwise show a plain dict."""
        printer.text(repr(self))


def _are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind and a.dtype.kind in "fMm")


def _uniform(values: NDArray[Any]) -> Any:
    """A copy in one type, which polars knows."""
    if values.dtype.kind in "Mm":
        return values.astype(f"{values.dtype.kind}8[us]")
    if values.dtype != object:
        return values.copy()
    cells = values.tolist()
    types = {type(cell) for cell in cells if cell is not None}
    if len(types) > 1 or tuple in types:
        return [None if cell is None else str(cell) for cell in cells]
    return cells
