"""A metric that is a Python function. It fills a matrix, which the methods take as precomputed."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from .._types import Counts, Floats, Matrix

Function: TypeAlias = Callable[[Floats, Floats], float]

#: What rounding, also in float32, may leave of a zero or add to one of two equal distances.
_ROUNDING = 1e-5
#: The pairs that are also measured the other way, and each of their rows against itself.
_N_CHECKED = 8


def is_function(metric: object) -> TypeGuard[Function]:
    return callable(metric) and not isinstance(metric, type)


class Callback(NamedTuple):
    """A function, and the training rows to which it measures new rows."""

    function: Function
    rows: Floats
    n_rows: int
    #: Which of the training rows ``rows`` are, if a model needs only some.
    kept: Counts | None = None

    @classmethod
    def of(cls, function: Function, matrix: Matrix) -> "Callback":
        return cls(function, _frozen(matrix), len(matrix))

    def only(self, kept: Counts) -> "Callback":
        return self._replace(rows=self.rows[kept], kept=kept)

    def among_rows(self) -> Floats:
        """The condensed matrix of the training rows."""
        rows, n, end = list(self.rows), self.n_rows, 0
        distances = np.empty(n * (n - 1) // 2)
        for at, row in enumerate(rows):
            start, end = end, end + n - at - 1
            distances[start:end] = self._line(at, row, range(at + 1, n), rows[at + 1 :])
            # Before the long wait, not after it.
            if at == 0:
                self._check(distances[:end])
        return distances

    def from_rows(self, matrix: Matrix) -> Floats:
        """From new rows to all training rows, with 0 for those that the model does not read."""
        distances, rows = np.zeros((len(matrix), self.n_rows)), list(_frozen(self.rows))
        kept = np.arange(self.n_rows) if self.kept is None else self.kept
        for at, row in enumerate(_frozen(matrix)):
            distances[at, kept] = self._line(at, row, kept, rows)
        return distances

    def _line(self, at: int, row: Floats, numbers: Iterable[Any], others: list[Floats]) -> Floats:
        function = self.function
        answers = [function(row, other) for other in others]
        line = np.fromiter(map(_as_number, answers), np.float64, len(answers))
        # NaN fails the comparison too.
        if not (is_valid := line >= -_ROUNDING).all():
            other, answer = [*zip(numbers, answers, strict=True)][is_valid.argmin()]
            raise ValueError(
                f"metric must return a non-negative number, but gave {answer!r} for rows {at} and "
                f"{other}"
            )
        return np.maximum(line, 0.0)

    def _check(self, from_first: Floats) -> None:
        """Only half of the matrix is computed, which would hide a similarity or a divergence."""
        rows, finite = self.rows, from_first[np.isfinite(from_first)]
        slack = _ROUNDING * max(1.0, 100 * finite.max(initial=0))
        for at in range(0, self.n_rows, max(1, self.n_rows // _N_CHECKED)):
            back, own = self._line(at, rows[at], (0, at), [rows[0], rows[at]])
            if own > slack:
                raise ValueError(
                    f"metric must be a distance, but gave {own} between row {at} and itself"
                )
            if at and not math.isclose(back, from_first[at - 1], abs_tol=slack):
                raise ValueError(
                    f"metric must be symmetric, but gave {from_first[at - 1]} for rows 0 and {at}, "
                    f"and {back} the other way"
                )


def _as_number(answer: Any) -> float:
    if isinstance(answer, float):
        return answer
    is_number = hasattr(answer, "__float__") and np.size(answer) == 1 and np.isrealobj(answer)
    return float(np.asarray(answer).item()) if is_number else math.nan


def _frozen(matrix: Matrix) -> Floats:
    """A copy, which neither the function nor later writes to the input can change."""
    rows = np.array(matrix, np.float64)
    rows.setflags(write=False)
    return rows
