"""The subcommands that judge clusters instead of making them. Each gives a small table."""

import inspect
from argparse import Namespace

import polars as pl

from .._methods.compare import compare
from .._methods.evaluate import SCORES, evaluate
from .._methods.stability import stability
from .._results.table import Table
from .columns import Columns
from .features import Features, for_fit
from .messages import counted, say
from .options import HIERARCHIES, flag_of, function_of, keywords_of
from .reading import read_sheet
from .sheet import Sheet


def compare_labels(sheet: Sheet, options: Namespace) -> Table:
    other = sheet
    if options.other is not None:
        other = read_sheet(Namespace(**vars(options) | {"input": options.other}))
    elif options.a == options.b or sheet.cells.width == 1:
        raise ValueError("compare needs a second file, or two columns named by -a and -b")
    a, b = _labels(sheet, options, options.a), _labels(other, options, options.b)
    found = compare(a, b, **keywords_of(options))
    if not options.quiet:
        clusters = found.labels_a[found.labels_a != -1]
        partners = dict(zip(clusters.tolist(), found.matching.tolist(), strict=True))
        cells = found.overlaps
        pairs = zip(cells["a"].tolist(), cells["b"].tolist(), strict=True)
        marks = ["yes" if b != -1 and partners.get(a) == b else "" for a, b in pairs]
        say(repr(Table(cells | {"matched": marks})))
    return Table({name: [getattr(found, name)] for name in ("ari", "nmi", "ami")})


def _labels(sheet: Sheet, options: Namespace, name: str) -> pl.Series:
    """Whole numbers are read as such, so that -1 is noise. A file of one column needs no name."""
    columns = Columns(sheet, options)
    name = columns.names[0] if len(columns.names) == 1 else columns.find(name)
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
        return for_fit(sheet, options, labels=options.labels)
    return for_fit(sheet, options)


def evaluate_labels(sheet: Sheet, features: Features, options: Namespace) -> Table:
    source = sheet
    if options.labels_from is not None:
        source = read_sheet(Namespace(**vars(options) | {"input": options.labels_from}))
    labels = _labels(source, options, options.labels)
    if len(labels) != len(sheet.cells):
        found, needed = counted(len(labels), "label"), counted(len(sheet.cells), "row")
        raise ValueError(f"{options.labels_from} has {found}, but the input has {needed}")
    labels = labels if features.rows is None else labels[features.rows]
    scores = evaluate(features.X, labels, **keywords_of(options))
    names = options.scores
    if names is None:
        has_dimension = vars(options).get("metric") != "precomputed" or "n_features" in options
        names = SCORES if has_dimension else SCORES[:-1]
    return Table({name: [getattr(scores, name)] for name in names})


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
