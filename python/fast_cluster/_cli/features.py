"""The table that a method is given, and the account of which columns it holds."""

from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._input import Schema
from .._results.base import Model
from .._results.stream import Stream
from .._types import Floats
from .columns import Columns
from .messages import counted, listed
from .numbers import gaps_in
from .sheet import Sheet


class Features(NamedTuple):
    #: A table, or a sparse matrix.
    X: Any
    weights: Floats | None
    notes: list[str]
    #: The input's row for each row of X, or None if X has them all.
    rows: NDArray[Any] | None = None
    #: The input's columns that were found to hold nothing but numbers and gaps.
    numeric: Sequence[str] = ()
    #: The unit of each column of X, if any has one.
    units: tuple[str, ...] | None = None


def for_fit(sheet: Sheet, options: Namespace, labels: str | None = None) -> Features:
    """``labels`` names a column that is to be judged, and so is no feature."""
    if sheet.matrix is not None:
        return _sparse(sheet, options)
    columns = Columns(sheet, options, allow_missing=getattr(options, "allow_missing", False))
    # choose-k and stability read the columns as their method would.
    methods = options.command, getattr(options, "method", None)
    is_gower = getattr(options, "metric", None) == "gower" or "kprototypes" in methods
    mixed = is_gower or "monothetic" in methods
    weight = options.weights and columns.find(options.weights)
    roles = {weight: "weights"} if weight else {}
    roles |= {columns.find(labels): "labels"} if labels else {}
    used, skipped = _choose(columns, options, roles, mixed=mixed, with_dates=is_gower)

    def is_numeric(name: str) -> bool:
        if not mixed:
            return True
        if columns.holds_dates(name) or not columns.is_numeric(name, with_gaps=True):
            return False
        return options.columns is not None or not columns.is_identifier(name)

    numeric = list(filter(is_numeric, used))
    if options.footer is None:
        columns.refuse_totals(numeric)

    def values_of(name: str) -> pl.Series:
        if name in numeric:
            return columns.as_numbers(name, with_gaps=mixed)
        is_dated = is_gower and columns.holds_dates(name)
        return columns.as_dates(name) if is_dated else columns.as_categories(name)

    X = pl.DataFrame([values_of(name) for name in used])
    weights = columns.as_numbers(weight).cast(pl.Float64).to_numpy() if weight else None
    units = tuple(columns.unit(name) if name in numeric else "" for name in used)
    notes = _account(used, skipped)
    features = Features(X, weights, notes, None, numeric, units if any(units) else None)
    return _complete(features, options)


def for_model(sheet: Sheet, options: Namespace, model: Model | Stream) -> Features:
    """Columns go by name if the model and the input both have names, and otherwise in order."""
    if sheet.matrix is not None:
        return _sparse(sheet, options)
    schema = model._schema
    if schema is None:
        raise ValueError(f"{options.model} holds a stream that has seen no rows")
    columns = Columns(sheet, options, allow_missing=schema.allow_missing)
    examples = _example_values(model, schema)
    skipped: dict[str, str] = {}
    if schema.columns and sheet.header and options.columns is None:
        used = [columns.find(str(name)) for name in schema.columns]
    else:
        mixed, is_gower = examples is not None, schema.encodings is not None
        used, skipped = _choose(columns, options, {}, mixed=mixed, with_dates=is_gower)
    n_features = sum(map(columns.n_features, used))
    if n_features != schema.n_columns:
        raise ValueError(
            f"the model was fitted on {counted(schema.n_columns, 'column')}, but the input has "
            f"{n_features} ({listed(used)}): choose them, in order, with --columns"
        )
    for name, fitted in zip(used, schema.units or (), strict=False):
        if fitted and columns.unit(name) not in ("", fitted):
            raise ValueError(
                f"column {name!r} is in {columns.unit(name)!r}, but the model was fitted on "
                f"{fitted!r}: convert it, or remove the unit if they are the same"
            )
    if options.footer is None and examples is None:
        columns.refuse_totals(used)
    values = (
        map(columns.as_numbers, used) if examples is None else map(columns.like, used, examples)
    )
    X = pl.DataFrame(list(values))
    if schema.columns and len(schema.columns) == len(used):
        names = [str(name) for name in schema.columns]
        if len(set(names)) < len(names):
            raise ValueError(f"the model has two columns of one name: {listed(names)}")
        X.columns = names
    numeric = used if examples is None else ()
    features = _complete(Features(X, None, _account(used, skipped), None, numeric), options)
    if schema.columns and len(schema.columns) != len(used):
        # One side has a column of vectors for the other's plain ones, so the names cannot match.
        return features._replace(X=np.column_stack([cells.to_numpy() for cells in features.X]))
    return features


def _sparse(sheet: Sheet, options: Namespace) -> Features:
    for option in "columns", "exclude", "weights", "missing":
        if getattr(options, option) is not None:
            raise ValueError(f"--{option} is for tables, but {options.input} is a sparse matrix")
    return Features(sheet.matrix, None, [f"Using {counted(sheet.matrix.shape[-1], 'column')}"])


def _complete(features: Features, options: Namespace) -> Features:
    """Under ``--missing skip``, only the rows without a gap."""
    if options.missing != "skip":
        return features
    X, weights = features.X, features.weights
    is_whole = np.ones(len(X), bool) if weights is None else ~np.isnan(weights)
    for column in X:
        gaps = column.is_null() if column.dtype == pl.String else gaps_in(column)
        is_whole &= ~gaps.to_numpy()
    rows = np.flatnonzero(is_whole)
    if len(rows) == len(X):
        return features
    if not len(rows) and options.command != "predict":
        raise ValueError("every row has a missing value: choose other columns with --columns")
    note = f"Leaving {counted(len(X) - len(rows), 'row')} with a missing value unlabelled."
    weights = None if weights is None else weights[rows]
    return features._replace(X=X[rows], weights=weights, notes=[*features.notes, note], rows=rows)


def _example_values(model: Model | Stream, schema: Schema) -> list[Sequence[object]] | None:
    """For a model of mixed columns, values of the type that each had in the fit."""
    if hasattr(model, "_values"):
        return list(model._values())
    if schema.encodings is None:
        return None
    units = {"numbers": 0.0, "dates": datetime.min, "durations": timedelta()}
    return [
        [units[encoding.unit]] if encoding.unit else encoding.categories
        for encoding in schema.encodings
    ]


def _choose(
    columns: Columns, options: Namespace, roles: dict[str, str], *, mixed: bool, with_dates: bool
) -> tuple[list[str], dict[str, str]]:
    """The columns to use, and why each of the others is skipped."""
    skipped = dict.fromkeys(columns.find_all(options.exclude), "excluded")
    if options.columns is not None:
        used = [name for name in columns.find_all(options.columns) if name not in skipped]
        if not used or len(set(used)) < len(used):
            raise ValueError(f"--columns must name columns once each, but is {options.columns!r}")
        return used, {name: "not chosen" for name in columns.names if name not in used}
    skipped |= roles

    def reason_for(name: str) -> str | None:
        return skipped.get(name) or columns.why_skipped(name, mixed=mixed, with_dates=with_dates)

    # This parses every column, which Polars does on one thread each.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        reasons = dict(zip(columns.names, pool.map(reason_for, columns.names), strict=True))
    used = [name for name, reason in reasons.items() if reason is None]
    skipped = {name: reason for name, reason in reasons.items() if reason is not None}
    if not used:
        advice = "" if mixed else ". For categories, use kprototypes, or --metric gower"
        raise ValueError(f"no column can be used: {_with_reasons(skipped)}{advice}")
    return used, skipped


def _account(used: list[str], skipped: dict[str, str]) -> list[str]:
    notes = [f"Using {counted(len(used), 'column')}: {listed(used)}"]
    return notes + [f"Skipping {len(skipped)}: {_with_reasons(skipped)}"] * bool(skipped)


def _with_reasons(skipped: dict[str, str]) -> str:
    return listed([f"{name} ({reason})" for name, reason in skipped.items()])
