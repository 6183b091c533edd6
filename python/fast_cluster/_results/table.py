"""Small tables of results, which need no data frame library."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MOST_ROWS_SHOWN = 60


class Table(dict[str, NDArray[Any]]):
    """Read-only columns of equal length, by name or as attributes.

    It is a ``dict`` of arrays, so ``pandas.DataFrame(table)`` and ``polars.DataFrame(table)``
    convert it, and ``len`` counts its columns.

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

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, NDArray[Any]]]]:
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

    def __repr__(self) -> str:
        columns = (_aligned(name, values) for name, values in self.items())
        return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython would otherwise show a plain dict."""
        printer.text(repr(self))


def _are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def _aligned(name: str, values: NDArray[Any]) -> list[str]:
    """A column's heading and cells at one width: numbers to the right, text to the left."""
    half = _MOST_ROWS_SHOWN // 2
    if len(values) > _MOST_ROWS_SHOWN:
        cells = [str(name), *_cells(values[:half]), "...", *_cells(values[-half:])]
    else:
        cells = [str(name), *_cells(values)]
    width = max(map(len, cells))
    align = str.rjust if values.dtype.kind in "fiub" else str.ljust
    return [align(cell, width) for cell in cells]


def _cells(values: NDArray[Any]) -> Iterator[str]:
    for value in values:
        yield f"{value:.6g}" if isinstance(value, (float, np.floating)) else str(value)
