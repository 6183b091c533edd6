"""Noticing that the fitted rows have come back in another order.

A fit keeps two checksums for each of a few columns: one that ignores the order of the rows, and one
that does not. Other values, such as the same rows in other units, match neither and prove nothing.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _fast_cluster
from .columns import Column

#: Each column costs a fit one pass, so a long table has fewer.
_LONG_ROWS, _COLUMNS_IF_SHORT, _COLUMNS_IF_LONG = 2048, 4, 2
#: Without names, a column is looked for among at most this many others.
_MOST_SEARCHED = 64
#: Up to this many cells, a copy costs a fit less than the checksums, so these wait.
_MOST_COPIED = 2**11


class _Marks(NamedTuple):
    """Checksums of every ``step``-th column, taken on floats of ``itemsize`` bytes."""

    step: int = 1
    itemsize: int = 8
    totals: Sequence[int] = ()
    sequences: Sequence[int] = ()

    @classmethod
    def of(cls, matrix: NDArray[Any]) -> "_Marks":
        n_rows, n_columns = matrix.shape
        step = -(-n_columns // (_COLUMNS_IF_SHORT if n_rows <= _LONG_ROWS else _COLUMNS_IF_LONG))
        step, itemsize = max(step, 1), max(matrix.itemsize, 4)
        return cls(step, itemsize, *_checksums(matrix[:, ::step], itemsize))


class RowOrder:
    """``index`` is a pandas table's own, which is immutable. Only the marks are ever stored."""

    __slots__ = ("_marks", "index")

    def __init__(self, marks: NDArray[Any] | _Marks | None = None, index: Any = None) -> None:
        self._marks, self.index = _Marks() if marks is None else marks, index

    @classmethod
    def of(cls, matrix: NDArray[Any], index: Any = None) -> Self:
        return cls(matrix.copy() if matrix.size <= _MOST_COPIED else _Marks.of(matrix), index)

    @property
    def marks(self) -> _Marks:
        marks = self._marks
        self._marks = marks = marks if isinstance(marks, _Marks) else _Marks.of(marks)
        return marks

    def is_kept_by(
        self, columns: Sequence[Column], names: Sequence[Hashable] | None
    ) -> bool | None:
        """None if the columns do not show. ``names`` are the fitted ones, if both have names."""
        step, itemsize, totals, sequences = self.marks
        verdicts: list[bool | None] = []
        found: dict[int, tuple[list[int], list[int]]] = {}
        for mark, (total, sequence) in enumerate(zip(totals, sequences, strict=False)):
            at = mark * step
            if names is not None:
                wanted = list(map(str, names[at : at + 1]))
                places = [i for i, column in enumerate(columns) if [str(column.name)] == wanted]
            else:
                places = [*range(len(columns))]
                places = places if len(places) <= _MOST_SEARCHED else places[at : at + 1]
            for place in set(places) - found.keys():
                found[place] = _checksums(columns[place].floats()[:, None], itemsize)
            same = [place for place in places if found[place][0] == [total]]
            if not same:
                verdicts.append(None)
            elif any((columns[place].data != columns[place].data[0]).any() for place in same):
                verdicts.append(any(found[place][1] == [sequence] for place in same))
        # One unnamed column of flags can have the total of another by chance.
        if False in verdicts and (names is not None or None not in verdicts):
            return False
        return True if True in verdicts else None

    def is_broken_by(self, index: Any) -> bool:
        """Whether an index has the fitted labels in another order. 0, 1, 2, ... labels nothing."""
        if self.index is None or index is None or index.equals(self.index):
            return False
        is_default = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
        return not is_default and bool(index.isin(self.index).all())

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.to_state(),)

    def to_state(self) -> list[Any]:
        step, itemsize, totals, sequences = self.marks
        return [step, itemsize, [*map(str, totals)], [*sequences]]

    @classmethod
    def from_state(cls, state: Any) -> Self:
        match state:
            case [int(step), 4 | 8 as itemsize, [*totals], [*sequences]] if all(
                isinstance(total, str) and total.isdecimal() for total in totals
            ):
                return cls(_Marks(step, int(itemsize), tuple(map(int, totals)), tuple(sequences)))
        raise ValueError("the model's schema has damaged checksums")


def _checksums(matrix: NDArray[Any], itemsize: int) -> tuple[list[int], list[int]]:
    """For each column, the sum of its values' bits, and the CRC of a sample in order."""
    floats = np.float64 if itemsize == 8 else np.float32
    if matrix.dtype != floats or not matrix.flags.aligned:
        with np.errstate(over="ignore"):
            matrix = matrix.astype(floats)
    return _fast_cluster.checksums(matrix)
