"""The table that a method is given, and the account of which columns it holds."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from .._input import Schema
from .._results.base import Model
from .._results.stream import Stream
from .._types import Floats
from .columns import Columns
from .messages import counted, listed, say
from .reading import Sheet


class Features(NamedTuple):
    X: pl.DataFrame
    weights: Floats | None
    notes: list[str]


def for_fit(sheet: Sheet, options: Namespace) -> Features:
    columns = Columns(sheet, options.decimal)
    is_gower = getattr(options, "metric", None) == "gower"
    mixed = is_gower or options.command == "monothetic"
    weight = options.weights and columns.find(options.weights)
    used, skipped = _choose(columns, options, weight, mixed=mixed, with_dates=is_gower)
    numeric = [name for name in used if not mixed or columns.is_numeric(name, with_gaps=True)]
    if options.footer is None:
        columns.refuse_totals(numeric)

    def values_of(name: str) -> pl.Series:
        if name in numeric:
            return columns.as_numbers(name, with_gaps=mixed)
        is_dated = is_gower and columns.holds_dates(name)
        return columns.as_dates(name) if is_dated else columns.as_categories(name)

    X = pl.DataFrame([values_of(name) for name in used])
    if options.columns is None and used[0] in numeric and columns.counts_rows(used[0]):
        say(f"Warning: column {used[0]!r} only counts the rows; --exclude leaves it out.")
    weights = columns.as_numbers(weight).to_numpy() if weight else None
    return Features(X, weights, _account(used, skipped))


def for_model(sheet: Sheet, options: Namespace, model: Model | Stream) -> Features:
    """Columns go by name if the model and the input both have names, and otherwise in order."""
    columns = Columns(sheet, options.decimal)
    schema = model._schema
    if schema is None:
        raise ValueError(f"{options.model} holds a stream that has seen no rows")
    examples = _example_values(model, schema)
    skipped: dict[str, str] = {}
    if schema.columns and sheet.header and options.columns is None:
        used = [columns.find(str(name)) for name in schema.columns]
    else:
        mixed, is_gower = examples is not None, schema.encodings is not None
        used, skipped = _choose(columns, options, None, mixed=mixed, with_dates=is_gower)
    if len(used) != schema.n_columns:
        raise ValueError(
            f"the model was fitted on {counted(schema.n_columns, 'column')}, but the input has "
            f"{len(used)} ({listed(used)}): choose them, in order, with --columns"
        )
    if options.footer is None and examples is None:
        columns.refuse_totals(used)
    values = (
        map(columns.as_numbers, used) if examples is None else map(columns.like, used, examples)
    )
    X = pl.DataFrame(list(values))
    if schema.columns:
        names = [str(name) for name in schema.columns]
        if len(set(names)) < len(names):
            raise ValueError(f"the model has two columns of one name: {listed(names)}")
        X.columns = names
    return Features(X, None, _account(used, skipped))


def _example_values(model: Model | Stream, schema: Schema) -> list[object] | None:
    """For a model of mixed columns, a value of the type that each had in the fit."""
    if hasattr(model, "_values"):
        return [first for first, _ in model._values()]
    if schema.encodings is None:
        return None
    units = {"numbers": 0.0, "dates": datetime.min, "durations": timedelta()}
    return [
        units[encoding.unit] if encoding.unit else next(iter(encoding.categories), "")
        for encoding in schema.encodings
    ]


def _choose(
    columns: Columns, options: Namespace, weight: str | None, *, mixed: bool, with_dates: bool
) -> tuple[list[str], dict[str, str]]:
    """The columns to use, and why each of the others is skipped."""
    skipped = dict.fromkeys(columns.find_all(options.exclude), "excluded")
    if options.columns is not None:
        used = [name for name in columns.find_all(options.columns) if name not in skipped]
        if not used or len(set(used)) < len(used):
            raise ValueError(f"--columns must name columns once each, but is {options.columns!r}")
        return used, {name: "not chosen" for name in columns.names if name not in used}
    if weight:
        skipped[weight] = "weights"

    def reason_for(name: str) -> str | None:
        return skipped.get(name) or columns.why_skipped(name, mixed=mixed, with_dates=with_dates)

    # This parses every column, which Polars does on one thread each.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        reasons = dict(zip(columns.names, pool.map(reason_for, columns.names), strict=True))
    used = [name for name, reason in reasons.items() if reason is None]
    skipped = {name: reason for name, reason in reasons.items() if reason is not None}
    if not used:
        advice = "" if mixed else ". For categories, use --metric gower, as in kmedoids or linkage"
        raise ValueError(f"no column can be used: {_with_reasons(skipped)}{advice}")
    return used, skipped


def _account(used: list[str], skipped: dict[str, str]) -> list[str]:
    notes = [f"Using {counted(len(used), 'column')}: {listed(used)}"]
    return notes + [f"Skipping {len(skipped)}: {_with_reasons(skipped)}"] * bool(skipped)


def _with_reasons(skipped: dict[str, str]) -> str:
    return listed([f"{name} ({reason})" for name, reason in skipped.items()])
