"""Each cluster's size and typical values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _input
from .._input.columns import Column
from .._input.sparse import is_sparse
from .._types import Data, Floats, State
from . import layout
from .layout import Grid, Strip
from .sparse_summary import SparseMeans
from .statistics import Groups, Means, Shares, read_titled, share_effects, strongest
from .table import Table

#: What a screen holds.
_MOST_LINES, _MOST_CLUSTERS = 25, 30
#: By Cohen's convention, a smaller effect is hardly one.
_SMALL_EFFECT = 0.2
#: With more groups than this, even a notebook shows one group in each row.
_MOST_ABREAST = 16


class Line(NamedTuple):
    """One measure, for each group and then for all rows."""

    name: str
    values: NDArray[Any]
    is_share: bool = False
    #: The size of its effects, which decides what is shown if not all fits.
    strength: float = np.inf
    #: What follows the column's name, such as a category.
    suffix: str = ""

    def title(self, room: int = layout.WIDTH // 2) -> str:
        return layout.shown(self.name, max(room - len(self.suffix), 8)) + self.suffix

    def cells(self, places: NDArray[np.intp]) -> list[str]:
        values = self.values[places]
        if self.is_share:
            return list(map(layout.percent, values))
        if values.dtype.kind in "Mm":
            return _times(values)
        return layout.distinct_numbers(values)


class Summary(Table):
    """The result of ``summary``: a table with a row for each cluster, and noise last.

    It is shown with one more entry, ``all``, and with the shares of the categories that differ
    most. Where not everything fits a screen, the columns that differ least are left out.
    """

    __slots__ = ("_lines", "_overall")

    def __init__(
        self, columns: Mapping[str, ArrayLike], overall: Table, lines: Sequence[Line]
    ) -> None:
        super().__init__(columns)
        self._overall, self._lines = overall, lines

    @property
    def overall(self) -> Table:
        """The same columns, but for ``cluster``, in one row for all the data."""
        return self._overall

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (dict(self), self._overall, self._lines)

    def _grids(self, width: float) -> list[Grid]:
        width = layout.WIDTH if width < np.inf else 2 * layout.WIDTH
        by_rows = self._in_rows(width)
        if by_rows.note and self.n_rows <= _MOST_ABREAST:
            in_columns = self._in_columns(width)
            if in_columns.width <= width:
                return [in_columns]
        return [by_rows]

    def _names(self, places: NDArray[np.intp]) -> list[str]:
        clusters = self["cluster"]
        return [str(clusters[at]) if at < len(clusters) else "all" for at in places]

    def _strongest(self, count: int) -> list[int]:
        return sorted(range(len(self._lines)), key=lambda at: -self._lines[at].strength)[:count]

    def _note(self, n_shown: int) -> list[str]:
        rest = len(self._lines) - n_shown
        return [f"{rest:,} more that differ{'s' * (rest == 1)} less"] if rest else []

    def _in_rows(self, width: float) -> Grid:
        """A row for each cluster."""
        is_noise = self["cluster"] < 0
        places = np.sort(np.lexsort((-self["size"], ~is_noise))[:_MOST_CLUSTERS])
        notes = [f"{self.n_rows - len(places):,} smaller clusters"] * (len(places) < self.n_rows)
        places = np.r_[places, self.n_rows]
        strips = {-1: layout.strip("cluster", self._names(places), True)}
        for at in self._strongest(_MOST_LINES):
            line = self._lines[at]
            strip = Strip([line.title(), *line.cells(places)], True)
            if Grid([*strips.values(), strip]).width > width:
                break
            strips[at] = strip
        notes += self._note(len(strips) - 1)
        return Grid([strips[at] for at in sorted(strips)], _left_out(notes))

    def _in_columns(self, width: float) -> Grid:
        """A column for each cluster."""
        lines = self._lines
        if len(lines) > _MOST_LINES:
            lines = [lines[at] for at in self._strongest(_MOST_LINES)]
            # A column's lines stay together, where its strongest is.
            names = [line.name for line in lines]
            lines.sort(key=lambda line: names.index(line.name))
        places = np.arange(self.n_rows + 1)
        cells = zip(self._names(places), *(line.cells(places) for line in lines), strict=True)
        strips = [Strip(list(column), True) for column in cells]
        room = max(int(width) - Grid(strips).width - 2, 18)
        titles = Strip(["cluster", *(line.title(room) for line in lines)], False)
        return Grid([titles, *strips], _left_out(self._note(len(lines))))


def _left_out(notes: list[str]) -> str:
    return f"Not shown: {', and '.join(notes)}." if notes else ""


def _times(values: NDArray[Any]) -> list[str]:
    """In a unit that tells them apart."""
    known = values[~np.isnat(values)]
    is_long = len(known) > 0 and known.max() - known.min() >= np.timedelta64(3, "D")
    if values.dtype.kind == "M":
        is_daily = is_long or (known == known.astype("M8[D]")).all()
        return ["-" if np.isnat(t) else str(t) for t in values.astype(f"M8[{'sD'[int(is_daily)]}]")]
    numbers = layout.distinct_numbers(values / np.timedelta64(1, "D" if is_long else "s"))
    return [text if text == "-" else f"{text} {'sd'[int(is_long)]}" for text in numbers]


def summarize(groups: Groups, state: State, fitted: _input.Schema, X: Data) -> Summary:
    #: Each column has a last entry for all rows.
    table: dict[str, NDArray[Any]] = {"size": np.r_[groups.sizes, groups.sizes.sum()]}
    if groups.weights is not None:
        table["weight"] = np.r_[groups.totals, groups.totals.sum()]
    lines = [Line(name, values) for name, values in table.items()]
    if is_sparse(X):
        for name, means, strength in SparseMeans(X, groups).listed():
            table[name] = means
            lines.append(Line(name, means, False, strength))
    for titled in [] if is_sparse(X) else read_titled(X, len(groups.of_row), state, fitted):
        name, column, copy = titled.title, titled.column, 1
        while name in table or name == "cluster":
            copy += 1
            name = f"{titled.title}_{copy}"
        if column.is_categorical:
            shares = Shares.of(column, groups)
            table[name], present = _modes(column, shares), shares.present
            lines += _category_lines(name, column, shares, groups)
        else:
            found = Means.of(titled, groups)
            table[name], present = _typed(column, np.r_[found.inside, found.overall]), found.present
            strength = _strength(found.effects, groups.totals)
            lines.append(Line(name, table[name], column.kind == "boolean", strength))
        lines += _gap_lines(name, present, groups)
    clusters = {"cluster": np.r_[np.arange(groups.k), -1][: len(groups)]}
    overall = Table({name: values[-1:] for name, values in table.items()})
    return Summary(clusters | {name: values[:-1] for name, values in table.items()}, overall, lines)


def _strength(effects: Floats, totals: Floats) -> float:
    """Large clusters count most, but one small cluster's mark counts too."""
    return float(np.sqrt(totals / (totals.sum() or 1)) @ np.square(np.nan_to_num(effects)))


def _typed(column: Column, means: Floats) -> NDArray[Any]:
    if column.kind in ("datetime", "duration"):
        unit = column.data.dtype
        return np.array([column.value_of(mean) for mean in means], unit)
    return means


def _modes(column: Column, shares: Shares) -> NDArray[Any]:
    """Ties go to the first category."""
    modes = np.full(len(shares.present) + 1, None, object)
    for at in strongest(shares.groups, shares.inside):
        modes[shares.groups[at]] = column.categories[shares.codes[at]]
    if len(shares.codes):
        modes[-1] = column.categories[shares.overall.argmax()]
    return modes


def _category_lines(name: str, column: Column, shares: Shares, groups: Groups) -> list[Line]:
    """The categories that mark some cluster most. Of two, the rarer says it all."""
    effects = np.maximum(shares.effects(groups), 0)
    roots = np.sqrt(groups.totals / (groups.totals.sum() or 1))
    strengths = np.bincount(shares.codes, roots[shares.groups] * effects**2, len(shares.overall))
    marks = strongest(shares.groups, effects)
    marks = np.unique(shares.codes[marks[effects[marks] > _SMALL_EFFECT]])
    used = marks if len(marks) else np.flatnonzero(shares.is_shared)
    count = _MOST_ABREAST if len(marks) and np.count_nonzero(shares.overall) > 2 else 1
    # If none marks a cluster, the commonest at least describes them all.
    ranks = shares.overall if not len(marks) else strengths if count > 1 else -shares.overall
    lines = []
    for code in np.sort(used[np.argsort(-ranks[used], kind="stable")[:count]]):
        inside, overall = shares.of_category(code), shares.overall[code]
        suffix = f" = {layout.shown(column.categories[code], 18)}"
        strength = _strength(share_effects(inside, overall), groups.totals)
        lines.append(Line(name, np.r_[inside, overall], True, strength, suffix))
    return lines


def _gap_lines(name: str, present: Floats, groups: Groups) -> list[Line]:
    """Gaps get a line if they mark a cluster, or are all that there is."""
    with np.errstate(all="ignore"):
        gaps = np.maximum(
            1 - np.r_[present / groups.totals, present.sum() / groups.totals.sum()], 0
        )
    if not (gaps[:-1] > gaps[-1] + _SMALL_EFFECT).any() and gaps[-1] != 1:
        return []
    strength = _strength(share_effects(gaps[:-1], gaps[-1]), groups.totals)
    return [Line(name, gaps, True, strength, " missing")]
