"""One run of the command: read, choose columns, cluster, report and write."""

import os
import re
import sys
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import numpy as np
import polars as pl

from .. import _storage
from .._load import load
from .._results.base import Clustering, Model
from .._results.stream import Stream
from .._results.table import Table
from .._storage import replacing
from .features import Features, for_fit, for_model
from .messages import counted, say
from .options import GRAPH, HIERARCHIES, KEYWORDS, function_of
from .reading import read_sheet
from .sheet import Sheet
from .writing import write_graph, write_rows

#: A summary of more clusters or columns is no longer short.
_CLUSTERS_SHOWN, _COLUMNS_SHOWN = 12, 8


def run(options: Namespace) -> None:
    _refuse_clashes(options)
    if options.output is None and sys.stdout is None:
        raise ValueError("standard output is closed: name a file with -o")
    # No file is replaced until all are complete, and a wrong path shows before the work starts.
    with ExitStack() as stack:
        output, saved, picture = (
            path and stack.enter_context(replacing(path))
            for path in (options.output, options.save, options.plot)
        )
        if picture:
            from .. import _plot

            axes = _plot.detached_axes()
        model = _load_model(options) if options.command == "predict" else None
        sheet = read_sheet(options)
        features = for_fit(sheet, options) if model is None else for_model(sheet, options, model)
        if not options.quiet:
            say("\n".join(sheet.notes + features.notes))
        try:
            if model is None:
                result, clustering = _fit(features, options)
            else:
                result = clustering = _predict(model, features.X, _keywords(options))
        except ValueError as error:
            raise ValueError(_with_place(error, sheet, features)) from None
        if saved:
            _storage.write(result, saved, with_names=sheet.header is not None)
        file = output or sys.stdout.buffer
        if options.command == GRAPH:
            write_graph(result, file, options.output)
            file.flush()
            return
        if not options.quiet:
            _report(result, clustering, features.X)
        if picture:
            if options.command in HIERARCHIES:
                result.plot(labels=clustering, ax=axes)
            elif options.command in ("choose-k", "optics"):
                result.plot(ax=axes)
            else:
                clustering.plot(features.X, ax=axes)
            _plot.write(axes, picture, options.plot.suffix[1:] or "png")
        write_rows(sheet, features, clustering.labels, file, options.output, options.formulas)
        file.flush()


def _refuse_clashes(options: Namespace) -> None:
    """Only the rows may replace the input, since they hold all of it."""
    paths = {"--output": options.output, "--save": options.save, "--plot": options.plot}
    paths |= {"MODEL": getattr(options, "model", None), "INPUT": options.input}
    roles: dict[str, str] = {}
    for role, path in paths.items():
        if path is None or (other := roles.setdefault(os.path.realpath(path), role)) == role:
            continue
        holds_rows = path.suffix.lower() != ".npy" and options.command != GRAPH
        if (other, role) != ("--output", "INPUT") or not holds_rows:
            raise ValueError(f"{other} and {role} are the same file, {path}")


def _load_model(options: Namespace) -> Model | Stream:
    model = load(options.model)
    model = getattr(model, "best", model)
    if not isinstance(model, (Model, Stream)):
        raise ValueError(f"{options.model} holds a {type(model).__name__}, which cannot predict")
    return model


def _keywords(options: Namespace) -> dict[str, Any]:
    keywords = {name: value for name, value in vars(options).items() if name in KEYWORDS}
    return keywords | ({"progress": False} if options.quiet else {})


def _fit(features: Features, options: Namespace) -> tuple[Any, Clustering]:
    """What ``--save`` stores, and the rows' clusters."""
    function, keywords = function_of(options.command), _keywords(options)
    weights = {} if features.weights is None else {"sample_weight": features.weights}
    if options.command == "online-kmeans":
        progress = keywords.pop("progress", None)
        stream = function(**keywords).update(features.X, **weights, progress=progress)
        return stream, _predict(stream, features.X, {"progress": progress})
    if (ks := keywords.get("ks")) and ks[-1] > (n_rows := features.X.shape[0]):
        raise ValueError(f"-k goes up to {ks[-1]}, but the input has {counted(n_rows, 'row')}")
    if options.command == "choose-k" and "method" in keywords:
        keywords["method"] = keywords["method"].replace("-", "_")
    result = function(features.X, **keywords, **weights)
    if options.command in HIERARCHIES:
        return result, result.cut(options.cut_k, height=options.height)
    return result, getattr(result, "best", result)


def _predict(model: Any, X: Any, keywords: dict[str, Any]) -> Clustering:
    """The labels of a model or a stream, with what their summary and picture need of it."""
    labels = model.predict(X, **keywords)
    if isinstance(model, Model):
        state = model._state
    else:
        state = {"centers": model.centers, "n_clusters": len(model.centers)}
    return Clustering(state | {"labels": labels}, model._schema)


def _with_place(error: ValueError, sheet: Sheet, features: Features) -> str:
    """The library counts rows from 0, where the user sees lines."""
    row = getattr(error, "row", None)
    if row is None and (named := re.search(r"\brow (\d+)", str(error))):
        row = int(named[1])
    if row is None or row >= features.X.shape[0]:
        return str(error)
    place = sheet.place_of(row if features.rows is None else int(features.rows[row]))
    return f"{error} (row {row} is {place} of the input)"


def _report(result: Any, clustering: Clustering, X: Any) -> None:
    if hasattr(result, "best"):
        say(f"{result.table}\nChose k = {result.k}.")
    noise = int(np.count_nonzero(clustering.labels < 0))
    found = f"{counted(len(clustering), 'row')} in {counted(clustering.n_clusters, 'cluster')}"
    is_cut_short = clustering.n_clusters > _CLUSTERS_SHOWN
    say(
        found
        + (f", with {noise:,} as noise (-1)." if noise else ".")
        + (f" The {_CLUSTERS_SHOWN} largest:" if is_cut_short else "")
    )
    if not len(clustering):
        return
    # The elements of vectors and of sparse rows mean little one by one.
    plain = [c for c in X if not c.dtype.is_nested()] if isinstance(X, pl.DataFrame) else []
    table = Table({"cluster": np.arange(clustering.n_clusters), "size": clustering.sizes})
    if plain:
        table = clustering.summary(pl.DataFrame(plain[:_COLUMNS_SHOWN]))
    largest = np.argsort(-clustering.sizes, kind="stable")[:_CLUSTERS_SHOWN]
    shown = largest if is_cut_short else np.arange(clustering.n_clusters)
    say(repr(Table({name: column[shown] for name, column in table.items()})))
    rules = getattr(result, "rules", [])
    for cluster in shown if rules else ():
        tests = " and ".join(_test(*test) for test in rules[cluster])
        say(f"Cluster {cluster}: {tests or 'every row'}")


def _test(column: object, value: object) -> str:
    return f"{column} = {value:.15g}" if isinstance(value, float) else f"{column} = {value}"
