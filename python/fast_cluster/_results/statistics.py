"""Means and counts of one column within each cluster, and how far they set a cluster apart."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _input
from .._input.columns import Column, check_rows, titles_of
from .._input.geography import find_longitude
from .._types import Counts, Data, Flags, Floats, Labels, State

Indices = NDArray[np.intp]

#: The rows from which a column's usual range is taken.
_SAMPLED_ROWS = 4096


@dataclass(frozen=True)
class Groups:
    """The rows by cluster. Noise, if there is any, is one more group after the ``k`` clusters."""

    k: int
    of_row: Indices
    weights: Floats | None
    sizes: Counts
    #: Each group's weight, or its size if there are no weights.
    totals: Floats

    @classmethod
    def of(cls, labels: Labels, k: int, sample_weight: Data) -> Self:
        weights = _read_weights(sample_weight, len(labels))
        of_row = np.where(labels < 0, k, labels).astype(np.intp)
        sizes = np.bincount(of_row, minlength=k)
        totals = sizes if weights is None else np.bincount(of_row, weights, len(sizes))
        return cls(k, of_row, weights, sizes, totals.astype(np.float64))

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: NDArray[Any]) -> Floats:
        terms = values if self.weights is None else values * self.weights
        return np.bincount(self.of_row, terms, len(self)).astype(np.float64, copy=False)

    def means(self, values: Floats, present: Floats) -> Floats:
        """Of values that are 0 where missing. NaN for a group in which nothing is ``present``."""
        with np.errstate(all="ignore"):
            means = self.sums(values) / present
            if np.isinf(means).any():
                # Shares cannot overflow, but round more than one division does.
                shares = (1 if self.weights is None else self.weights) / present[self.of_row]
                means = np.bincount(self.of_row, values * shares, len(self)).astype(np.float64)
        return means

    def present(self, gaps: Flags) -> Floats:
        """The weight in each group of the rows that have a value."""
        return self.sums(~gaps) if gaps.any() else self.totals


def _read_weights(sample_weight: Data, n_rows: int) -> Floats | None:
    weights = _input.read_weights(sample_weight)
    if weights is not None:
        if len(weights) != n_rows:
            raise ValueError(f"sample_weight has {len(weights)} values, but X has {n_rows} rows")
        if (wrong := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))).size:
            raise ValueError(
                f"sample_weight must be finite and non-negative, but row {wrong[0]} has "
                f"{weights[wrong[0]]}"
            )
    return weights


class Titled(NamedTuple):
    title: str
    column: Column
    is_longitude: bool


def read_titled(X: Data, n_rows: int, state: State, fitted: _input.Schema) -> list[Titled]:
    columns, schema = _input.read_columns(X, with_tuples=fitted.widths is not None)
    check_rows(n_rows, columns)
    longitude = _longitude(state, fitted, schema)
    return [
        Titled(title, column, column.name == longitude and column.kind == "number")
        for title, column in zip(titles_of(columns), columns, strict=True)
    ]


def _longitude(state: State, fitted: _input.Schema, schema: _input.Schema) -> object:
    """The name in ``X`` of the column that wraps around, if there is one."""
    if state.get("metric", fitted.metric) != "haversine_km" or fitted.n_columns != 2:
        return None
    at = 1 if fitted.longitude is None else fitted.longitude
    if schema.features and fitted.features:
        return fitted.features[at]
    if schema.n_columns != 2:
        return None
    named = find_longitude(schema.features)
    return (schema.features or (0, 1))[at if named is None else named]


class Means(NamedTuple):
    """A column of numbers, booleans, dates or durations, in the units of ``Column.floats``."""

    inside: Floats
    overall: float
    #: How many standard deviations each group's mean lies above the overall one.
    effects: Floats
    present: Floats

    @classmethod
    def of(cls, titled: Titled, groups: Groups) -> Self:
        values = np.ascontiguousarray(titled.column.floats())
        gaps = np.isnan(values)
        present = groups.present(gaps)
        usual = usual_range(values)
        if gaps.any():
            values = np.where(gaps, 0, values)
        with np.errstate(all="ignore"):
            if titled.is_longitude:
                inside, overall = _mean_angles(values, gaps, groups, present)
                offsets, origin = _wrapped(values - overall), overall
            else:
                inside = groups.means(values, present)
                overall = _pooled(inside, present)
                offsets = _without_infinities(values.clip(*usual), gaps)
                origin = offsets[gaps.argmin()] if len(offsets) else 0
                offsets -= origin
            offsets[gaps] = 0
            if titled.column.kind == "boolean":
                effects = share_effects(inside, overall)
            else:
                effects = _standardized_means(offsets, groups, present, abs(origin))
        return cls(inside, overall, discounted(effects, groups, present), present)


def usual_range(values: Floats) -> tuple[float, float]:
    """Bounds that only a typo passes: twice the width of the middle 99% beyond its ends."""
    if len(values) > _SAMPLED_ROWS:
        values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLED_ROWS)]
    ranked = np.sort(values[np.isfinite(values)])
    rank = max(len(ranked) // 200, 1)
    if len(ranked) < 20 or ranked[rank] == ranked[-1 - rank]:
        return -np.inf, np.inf
    low, high = float(ranked[rank]), float(ranked[-1 - rank])
    return low - 2 * (high - low), high + 2 * (high - low)


def _without_infinities(values: Floats, gaps: Flags) -> Floats:
    """Each as far beyond the finite values as those are wide, or as large if they are equal."""
    if not (is_infinite := np.isinf(values)).any():
        return values
    finite = values[~is_infinite & ~gaps]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    width = (high - low) or max(abs(high), 1)
    return values.clip(low - width, high + width)


def _pooled(means: Floats, weights: Floats) -> float:
    used = weights > 0
    if not used.any() or means[used].min() == means[used].max():
        return float(means[used][0]) if used.any() else np.nan
    return float(np.sum(means[used] * (weights[used] / weights.sum())))


def _standardized_means(offsets: Floats, groups: Groups, present: Floats, size: float) -> Floats:
    """``offsets`` are from any one value. Differences within rounding of ``size`` are none."""
    largest = max(offsets.max(initial=0), -offsets.min(initial=0))
    if not 4 * np.finfo(float).eps * size < largest < np.inf:
        return np.zeros(len(groups))
    offsets /= largest
    means = groups.means(offsets, present)
    center = _pooled(means, present)
    weighted = offsets if groups.weights is None else offsets * groups.weights
    variance = np.einsum("i,i", weighted, offsets) / present.sum() - center**2
    effects: Floats = (means - center) / np.sqrt(variance)
    return effects


def _wrapped(degrees: Any) -> Any:
    return (degrees + 180) % 360 - 180


def _mean_angles(
    degrees: Floats, gaps: Flags, groups: Groups, present: Floats
) -> tuple[Floats, float]:
    """The mean offset from the mean direction, so that 179 and -179 average to 180, not 0."""
    sines, cosines = (groups.sums(part(np.radians(degrees)) * ~gaps) for part in (np.sin, np.cos))
    directions = np.degrees(np.arctan2(np.r_[sines, sines.sum()], np.r_[cosines, cosines.sum()]))
    inside = groups.means(_wrapped(degrees - directions[groups.of_row]) * ~gaps, present)
    overall = _pooled(groups.means(_wrapped(degrees - directions[-1]) * ~gaps, present), present)
    means = directions + np.r_[inside, overall]
    means = np.where(np.abs(means) > 180, means - np.copysign(360, means), means)
    return means[:-1], float(means[-1])


def share_effects(inside: Any, overall: Any) -> Floats:
    """Cohen's h, which reads like a difference in standard deviations but stays small if rare."""
    effects: Floats = 2 * (
        np.arcsin(np.sqrt(np.minimum(inside, 1))) - np.arcsin(np.sqrt(np.minimum(overall, 1)))
    )
    return effects


def discounted(effects: Floats, groups: Groups, present: Floats, of: Any = slice(None)) -> Floats:
    """A mean of the few values that a group has says less about it. ``of`` gives the groups."""
    with np.errstate(all="ignore"):
        cover = present / groups.totals / (present.sum() / groups.totals.sum())
        shrunk: Floats = effects * np.sqrt(np.minimum(cover, 1))[of]
    return np.where(np.isfinite(shrunk), shrunk, 0.0)


class Shares(NamedTuple):
    """A categorical column: an entry for each group and category that occur together."""

    groups: Indices
    codes: Indices
    inside: Floats
    #: For each category.
    overall: Floats
    #: For each group.
    present: Floats
    #: Whether a category has several rows, and so is more than one row's name.
    is_shared: Flags

    @classmethod
    def of(cls, column: Column, groups: Groups) -> Self:
        """Only pairs that occur are counted, as both groups and categories may be many."""
        width = len(column.categories) + 1
        keys = groups.of_row * width + column.data + 1
        if len(groups) * width <= len(keys):
            pairs = np.arange(len(groups) * width)
        else:
            pairs, keys = np.unique(keys, return_inverse=True)
        counts = np.bincount(keys, minlength=len(pairs))
        weights = (
            counts if groups.weights is None else np.bincount(keys, groups.weights, len(pairs))
        )
        kept = (weights > 0) & (pairs % width > 0)
        (owners, codes), weights = np.divmod(pairs[kept] - 1, width), weights[kept]
        present = np.bincount(owners, weights, len(groups)).astype(np.float64)
        overall = np.bincount(codes, weights, width - 1) / (present.sum() or 1.0)
        is_shared = np.bincount(codes, counts[kept], width - 1) > 1
        return cls(owners, codes, weights / present[owners], overall, present, is_shared)

    def effects(self, groups: Groups) -> Floats:
        effects = share_effects(self.inside, self.overall[self.codes]) * self.is_shared[self.codes]
        return discounted(effects, groups, self.present, self.groups)

    def of_category(self, code: int) -> Floats:
        """Its share of each group."""
        shares = np.where(self.present > 0, 0.0, np.nan)
        shares[self.groups[self.codes == code]] = self.inside[self.codes == code]
        return shares


def strongest(groups: Indices, strengths: Floats, top: int = 1) -> Indices:
    """The ``top`` strongest entries of each group, group by group. Ties go to the first."""
    if top == 1:
        most = np.full(groups.max(initial=-1) + 1, -np.inf)
        np.maximum.at(most, groups, strengths)
        leaders = np.flatnonzero(strengths == most[groups])
        return leaders[np.unique(groups[leaders], return_index=True)[1]]
    order = np.lexsort((-strengths, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[ranks < top]
