"""The subcommands that judge clusters instead of making them. Each gives a small table."""

import inspect
from argparse import Namespace

import polars as pl

from .._input import Schema
from .._methods.compare import compare
from .._methods.evaluate import SCORES, evaluate
from .._methods.labels import read_labels
from .._methods.stability import stability
from .._results.base import Clustering
from .._results.table import Table
from .columns import LABEL_COLUMN, Columns
from .features import Features, for_fit
from .messages import counted, say
from .options import HIERARCHIES, TEXT_OPTIONS, flag_of, function_of, keywords_of
from .reading import read_sheet
from .sheet import Sheet


def compare_labels(sheet: Sheet, options: Namespace) -> Table:
    if options.other is not None:
        other = read_sheet(Namespace(**vars(options) | {"input": options.other}))
        names = _label_column(sheet, options, options.a), _label_column(other, options, options.b)
    else:
        other, names = sheet, _two_label_columns(sheet, options)
    a, b = _labels(sheet, options, names[0]), _labels(other, options, names[1])
    found = compare(a, b, **keywords_of(options))
    if not options.quiet:
        clusters = found.labels_a[found.labels_a != -1]
        partners = dict(zip(clusters.tolist(), found.matching.tolist(), strict=True))
        cells = found.overlaps
        pairs = zip(cells["a"].tolist(), cells["b"].tolist(), strict=True)
        marks = ["yes" if b != -1 and partners.get(a) == b else "" for a, b in pairs]
        say(repr(Table(cells | {"matched": marks})))
    return Table({name: [getattr(found, name)] for name in ("ari", "nmi", "ami")})


def _label_column(sheet: Sheet, options: Namespace, name: str | None) -> str:
    """The column that is named, or the only one, or else the clusters of the last run."""
    columns = Columns(sheet, options)
    if len(columns.names) == 1:
        return columns.names[0]
    return columns.find(name or [LABEL_COLUMN, *columns.of_labels][-1])


def _two_label_columns(sheet: Sheet, options: Namespace) -> tuple[str, str]:
    columns = Columns(sheet, options)
    given = (options.a, options.b) if len(columns.names) > 1 else (None, None)
    a, b = (columns.find(name) if name else None for name in given)
    spare = [name for name in columns.of_labels if name not in (a, b)]
    if (a and a == b) or len(spare) < [a, b].count(None):
        raise ValueError("compare needs a second file, or two columns named by -a and -b")
    return a or spare.pop(), b or spare.pop()


def _labels(sheet: Sheet, options: Namespace, name: str) -> pl.Series:
    """Whole numbers are read as such, so that -1 is noise."""
    columns = Columns(sheet, options)
    if len(columns.of_labels) > 1 and not options.quiet:
        say(f"Using the labels in {name!r}")
    cells = columns.as_categories(name)
    if cells.dtype != pl.String:
        return cells
    numbers = cells.str.strip_suffix(".0").cast(pl.Int64, strict=False)
    # 01 and 1 are two codes.
    are_same = numbers.null_count() == cells.null_count() and numbers.n_unique() == cells.n_unique()
    return numbers if are_same else cells


def features_to_judge(sheet: Sheet, options: Namespace) -> Features:
    """For ``evaluate``, the column of labels is not among them."""
    if options.command == "evaluate" and options.labels_from is None:
        if sheet.matrix is not None:
            raise ValueError("a sparse matrix has no column of labels: give --labels-from")
        return for_fit(sheet, options, labels=_label_column(sheet, options, options.labels))
    return for_fit(sheet, options)


def evaluate_labels(sheet: Sheet, features: Features, options: Namespace) -> Table:
    source = sheet
    if options.labels_from not in (None, options.input):
        # The labels are usually the command's own output, which has none of the input's quirks.
        changes = dict.fromkeys(TEXT_OPTIONS) | {"input": options.labels_from}
        try:
            source = read_sheet(Namespace(**vars(options) | changes))
        except ValueError as error:
            reason = f"{options.labels_from} must be readable without options, but: {error}"
            raise ValueError(reason) from None
    labels = _labels(source, options, _label_column(source, options, options.labels))
    if len(labels) != len(sheet.cells):
        found, needed = counted(len(labels), "label"), counted(len(sheet.cells), "row")
        raise ValueError(f"{options.labels_from} has {found}, but the input has {needed}")
    labels = labels if features.rows is None else labels[features.rows]
    keywords = keywords_of(options)
    judged = _as_fit_with_gaps(labels, features) if keywords.pop("allow_missing", False) else labels
    scores = evaluate(features.X, judged, **keywords)
    names = options.scores
    if names is None:
        has_dimension = vars(options).get("metric") != "precomputed" or "n_features" in options
        names = SCORES if has_dimension else SCORES[:-1]
    return Table({name: [getattr(scores, name)] for name in names})


def _as_fit_with_gaps(labels: pl.Series, features: Features) -> Clustering:
    codes = read_labels(labels).codes
    state = {"labels": codes, "n_clusters": int(codes.max()) + 1, "allow_missing": True}
    return Clustering(state, Schema(features.X.shape[1]))


def refit(features: Features, options: Namespace) -> Table:
    keywords = keywords_of(options)
    name = keywords.pop("method", "kmeans")
    method = function_of(name)
    if name == "linkage" and "linkage" in keywords:
        keywords["method"] = keywords.pop("linkage")
    if features.weights is not None:
        keywords["sample_weight"] = features.weights
    parameters = inspect.signature(method).parameters
    general = {"n_resamples", "fraction", "seed", "progress"}
    general |= {"k", "height"} if name in HIERARCHIES else set()
    if foreign := keywords.keys() - parameters.keys() - general:
        raise ValueError(f"the method {name} has no option {flag_of(min(foreign))}")
    for keyword, parameter in list(parameters.items())[1:]:
        if parameter.default is parameter.empty and keyword not in keywords:
            raise ValueError(f"the method {name} needs {flag_of(keyword)}")
    rule = [keywords.pop("method")] if "method" in keywords else []
    return stability(features.X, method, *rule, **keywords)
