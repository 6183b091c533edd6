"""What sets each cluster apart from the whole."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _input
from .._input.sparse import is_sparse
from .._types import Data, Floats, State
from . import layout
from .sparse_summary import SparseMeans
from .statistics import (
    Groups,
    Indices,
    Means,
    Shares,
    Titled,
    discounted,
    read_titled,
    share_effects,
    strongest,
)
from .table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISSING = "(missing)"
#: For dates and durations: the ``value`` that names the unit, its origin, and its seconds.
_UNITS = {"datetime": ("(year)", 1970, 365.2425 * 86400), "duration": ("(days)", 0, 86400)}
#: Only this many of the commonest categories can mark a cluster by being absent from it.
_MOST_ABSENT = 8
#: What a cluster is says more than what it is not, so a lack must be this much stronger to win.
_LACK_DISCOUNT = 0.5
#: A smaller effect is rounding.
_LEAST_EFFECT = 1e-7
_MOST_HELD = 2**20
_MOST_BARS = 45


class Explanation(Table):
    """The result of ``explain``: a table with a row for each trait of each cluster."""

    __slots__ = ()

    def _is_share(self, row: int) -> bool:
        value = self["value"][row]
        return value is not None and not any(value == unit for unit, *_ in _UNITS.values())

    def _amounts(self, row: int) -> list[str]:
        pair = [self["inside"][row], self["overall"][row]]
        return (
            [*map(layout.percent, pair)] if self._is_share(row) else layout.distinct_numbers(pair)
        )

    def _strip(self, name: str) -> layout.Strip:
        rows = layout.shown_rows(self.n_rows)
        if name in ("inside", "overall"):
            cells = [self._amounts(row)[name == "overall"] for row in rows]
        elif name == "effect":
            cells = [f"{effect:+.2f}" for effect in self[name][rows]]
        elif name == "cluster":
            return super()._strip(name)
        else:
            longest = 26 if name == "column" else 18
            cells = [
                "" if text is None else layout.shown(text, longest) for text in self[name][rows]
            ]
        return layout.strip(name, cells, name not in ("column", "value"), self.n_rows > len(rows))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each cluster's profile, with a bar for each effect, and return the axes.

        Up to 45 bars are drawn, from the first clusters. Needs the ``plot`` extra.
        """
        from .. import _plot

        clusters = self["cluster"]
        n_bars = self.n_rows
        if n_bars > _MOST_BARS:
            n_bars = int(np.searchsorted(clusters, clusters[_MOST_BARS])) or _MOST_BARS
        names = []
        for column, value in zip(self["column"][:n_bars], self["value"], strict=False):
            joint = " " if str(value).startswith("(") else " = "
            names.append(
                layout.shown(column) + ("" if value is None else joint + layout.shown(value))
            )
        amounts = [" against ".join(self._amounts(row)) for row in range(n_bars)]
        n_left = len(np.unique(clusters[n_bars:]))
        return _plot.profile(clusters[:n_bars], self["effect"][:n_bars], names, amounts, n_left, ax)


class _Traits(NamedTuple):
    """Candidates for the rows of an explanation. ``column`` is a position in ``X``."""

    cluster: Indices
    column: Indices
    value: NDArray[Any]
    inside: Floats
    overall: Floats
    effect: Floats

    def at(self, places: NDArray[Any]) -> "_Traits":
        return _Traits(*(values[places] for values in self))


def _traits(
    cluster: Indices, column: Any, value: Any, inside: Floats, overall: Any, effect: Floats
) -> _Traits:
    """A single column, value or overall amount goes for all."""
    value = value if isinstance(value, np.ndarray) else np.array(value, object)
    return _Traits(*np.broadcast_arrays(cluster, column, value, inside, overall, effect))


def _joined(parts: Iterable[_Traits]) -> _Traits:
    return _Traits(*map(np.concatenate, zip(*parts, strict=True)))


def explain(
    groups: Groups, state: State, fitted: _input.Schema, X: Data, top: int, names: Data
) -> Explanation:
    titles: Sequence[object] | None = None
    if is_sparse(X):
        found, n_columns = _of_sparse(X, groups, top), X.shape[1] if X.ndim == 2 else 1
    else:
        columns = read_titled(X, len(groups.of_row), state, fitted)
        found = (part for at, each in enumerate(columns) for part in _of_column(at, each, groups))
        titles, n_columns = [each.title for each in columns], len(columns)
    if names is not None:
        titles = list(names)
    if titles is not None and len(titles) != n_columns:
        raise ValueError(f"names has {len(titles)} entries, but X has {n_columns} columns")

    def best_of(parts: list[_Traits]) -> _Traits:
        traits = _joined(parts)
        traits = traits.at((traits.cluster < groups.k) & (np.abs(traits.effect) > _LEAST_EFFECT))
        return traits.at(strongest(traits.cluster, np.abs(traits.effect), top))

    held, n_held = [_traits(np.arange(0), 0, None, np.zeros(0), 0.0, np.zeros(0))], 0
    for part in found:
        held.append(part)
        if (n_held := n_held + len(part.cluster)) > max(_MOST_HELD, len(held[0].cluster)):
            held, n_held = [best_of(held)], 0
    best = best_of(held)
    named = (f"x{at}" if titles is None else str(titles[at]) for at in best.column.tolist())
    return Explanation(best._asdict() | {"column": np.fromiter(named, object)})


def _of_column(at: int, titled: Titled, groups: Groups) -> Iterator[_Traits]:
    column, every = titled.column, np.arange(len(groups))
    if column.is_categorical:
        shares = Shares.of(column, groups)
        present = shares.present
        yield _of_categories(at, column.categories, shares, groups)
    else:
        inside, overall, effects, present = Means.of(titled, groups)
        value, origin, unit = _UNITS.get(column.kind, (column.kind == "boolean" or None, 0, 1))
        yield _traits(every, at, value, origin + inside / unit, origin + overall / unit, effects)
    with np.errstate(all="ignore"):
        gaps = np.maximum(1 - present / groups.totals, 0)
        usual = max(1 - present.sum() / groups.totals.sum(), 0)
    if usual > 1e-12:
        traits = _traits(every, at, MISSING, gaps, usual, share_effects(gaps, usual))
        yield traits.at(gaps > usual)


def _of_categories(at: int, categories: Sequence[Any], shares: Shares, groups: Groups) -> _Traits:
    """For each group, the one category that marks it most."""
    parts = [(shares.groups, shares.codes, shares.inside, shares.effects(groups))]
    shared = np.flatnonzero(shares.is_shared)
    for code in shared[np.argsort(-shares.overall[shared], kind="stable")[:_MOST_ABSENT]]:
        lacking = np.flatnonzero(shares.of_category(code) == 0)
        none = np.zeros(len(lacking))
        effects = discounted(
            share_effects(none, shares.overall[code]), groups, shares.present, lacking
        )
        parts.append((lacking, np.full(len(lacking), code), none, effects))
    owners, codes, inside, effects = map(np.concatenate, zip(*parts, strict=True))
    best = strongest(owners, np.maximum(effects, -_LACK_DISCOUNT * effects))
    values = np.fromiter((categories[code] for code in codes[best].tolist()), object)
    return _traits(
        owners[best], at, values, inside[best], shares.overall[codes[best]], effects[best]
    )


def _of_sparse(X: Data, groups: Groups, top: int) -> Iterator[_Traits]:
    means = SparseMeans(X, groups)

    def traits(owners: Indices, places: Indices, inside: Floats) -> _Traits:
        effects = means.effects(inside, places)
        return _traits(owners, means.columns[places], None, inside, means.overall[places], effects)

    yield traits(*means.stored())
    # A group's strongest lacks are the first columns in this order for which it stores nothing.
    every = np.arange(len(means.columns))
    order = np.argsort(-np.abs(means.effects(np.zeros(len(every)), every)), kind="stable")
    n_lacks, step = np.zeros(len(groups), int), max(min(_MOST_HELD // max(len(groups), 1), 256), 1)
    for first in range(0, min(len(order), 16 * step), step):
        places = order[first : first + step]
        owners, at = np.nonzero(means.of_places(places) == 0)
        yield traits(owners, places[at], np.zeros(len(at)))
        n_lacks += np.bincount(owners, minlength=len(groups))
        if (n_lacks[groups.totals > 0] >= top).all():
            break
