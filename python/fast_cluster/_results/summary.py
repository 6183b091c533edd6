"""Each cluster's size and typical values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _input
from .._input.columns import Column, check_rows, titles_of
from .._input.geography import find_longitude
from .._input.sparse import is_sparse
from .._types import Data, Floats, Labels, State
from .sparse_summary import sparse_means
from .table import Table

Groups = NDArray[np.intp]


def summarize(
    labels: Labels, k: int, state: State, fitted: _input.Schema, X: Data, sample_weight: Data
) -> Table:
    weights = _read_weights(sample_weight, len(labels))
    groups = np.where(labels < 0, k, labels).astype(np.intp)
    sizes = np.bincount(groups, minlength=k)
    table = {"cluster": np.r_[np.arange(k), -1][: len(sizes)], "size": sizes}
    if weights is not None:
        table["weight"] = np.bincount(groups, weights, len(sizes))
    if is_sparse(X):
        return Table(table | sparse_means(X, groups, weights, len(sizes)))
    columns, schema = _input.read_columns(X, with_tuples=fitted.widths is not None)
    check_rows(len(labels), columns)
    longitude = _longitude(state, fitted, schema)
    for column, stem in zip(columns, titles_of(columns), strict=True):
        name, copy = stem, 1
        while name in table:
            copy += 1
            name = f"{stem}_{copy}"
        is_longitude = column.name == longitude and column.kind == "number"
        typical = _mean_angles if is_longitude else _modes if column.is_categorical else _means
        table[name] = typical(column, groups, weights, len(sizes))
    return Table(table)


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


def _average(values: Floats, groups: Groups, weights: Floats | None, n_groups: int) -> Floats:
    """NaN for a group in which nothing is present."""
    if (missing := np.isnan(values)).any():
        values, groups = values[~missing], groups[~missing]
        weights = None if weights is None else weights[~missing]
    totals = np.bincount(groups, weights, n_groups)
    with np.errstate(all="ignore"):
        terms = values if weights is None else values * weights
        means: Floats = np.bincount(groups, terms, n_groups) / totals
        if np.isinf(means).any():
            # Shares cannot overflow, but round more than one division does.
            shares = (1 if weights is None else weights) / totals[groups]
            means = np.bincount(groups, values * shares, n_groups).astype(np.float64)
    return means


def _means(column: Column, groups: Groups, weights: Floats | None, n_groups: int) -> NDArray[Any]:
    """Of booleans, that is the share that is true."""
    means = _average(column.floats(), groups, weights, n_groups)
    if column.kind in ("datetime", "duration"):
        return np.array([column.value_of(mean) for mean in means], column.data.dtype)
    return means


def _mean_angles(column: Column, groups: Groups, weights: Floats | None, n_groups: int) -> Floats:
    """The mean offset from the mean direction, so that 179 and -179 average to 180, not 0."""
    degrees = column.floats()
    sines, cosines = (
        _average(part(np.radians(degrees)), groups, weights, n_groups) for part in (np.sin, np.cos)
    )
    directions = np.degrees(np.arctan2(sines, cosines))
    offsets = (degrees - directions[groups] + 180) % 360 - 180
    means: Floats = directions + _average(offsets, groups, weights, n_groups)
    return np.where(np.abs(means) > 180, means - np.copysign(360, means), means)


def _modes(column: Column, groups: Groups, weights: Floats | None, n_groups: int) -> NDArray[Any]:
    """Ties go to the first category. Only pairs that occur are counted, as both may be many."""
    present = ~column.missing() if weights is None else ~column.missing() & (weights > 0)
    n_categories = max(len(column.categories), 1)
    keys = groups[present] * n_categories + column.data[present]
    if n_groups * n_categories <= len(keys):
        pairs = np.arange(n_groups * n_categories)
    else:
        pairs, keys = np.unique(keys, return_inverse=True)
    counts = np.bincount(keys, None if weights is None else weights[present], len(pairs))
    pairs, counts = pairs[counts > 0], counts[counts > 0]
    owners, codes = np.divmod(pairs[np.lexsort((-counts, pairs // n_categories))], n_categories)
    modes = np.full(n_groups, None, object)
    for group, first in zip(*np.unique(owners, return_index=True), strict=True):
        modes[group] = column.categories[codes[first]]
    return modes
