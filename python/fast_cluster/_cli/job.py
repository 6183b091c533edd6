"""One run of the command: read, choose columns, cluster, report and write."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .. import _storage
from .._load import load
from .._results.base import Clustering, Model
from .._results.stream import Stream
from .._results.table import Table
from .._storage import replacing
from . import judging
from .columns import LABEL_COLUMN
from .features import Features, for_fit, for_model
from .messages import counted, say
from .options import GRAPH, HIERARCHIES, JUDGES, function_of, keywords_of
from .reading import read_sheet
from .report import report, report_all
from .row_scores import row_scores
from .sheet import Sheet
from .writing import write_graph, write_rows, write_table


def run(options: Namespace) -> None:
    _refuse_clashes(options)
    if (options.probability or options.anomaly) and str(options.output).lower().endswith(".npy"):
        raise ValueError("a .npy file holds the labels alone: write scores to .csv or .parquet")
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
        file = output or sys.stdout.buffer
        if options.command in JUDGES:
            write_table(_judge(sheet, options), file, options.output)
            file.flush()
            return
        features = for_fit(sheet, options) if model is None else for_model(sheet, options, model)
        with _working_on(sheet, features, options):
            if model is None:
                result, clustering = _fit(features, options)
            else:
                result = clustering = _predict(model, features.X, keywords_of(options))
            scores = row_scores(clustering if model is None else model, features.X, options)
        if saved:
            # Without column names, the saved model takes columns by position.
            names = {} if sheet.header is not None else {"columns": None}
            _storage.write(result, saved, units=features.units, **names)
        if options.command == GRAPH:
            write_graph(result, file, options.output)
            file.flush()
            return
        if not options.quiet:
            report(result, clustering, features.X, features.weights)
        explanation = None
        if options.explain or options.top is not None:
            top = 3 if options.top is None else options.top
            explanation = clustering.explain(features.X, top, sample_weight=features.weights)
            report_all(explanation)
        if picture:
            if explanation is not None:
                _plot.fit_to_bars(explanation.plot(axes))
            elif options.command in HIERARCHIES:
                result.plot(labels=clustering, ax=axes)
            elif options.command in ("choose-k", "optics"):
                result.plot(ax=axes)
            else:
                clustering.plot(features.X, ax=axes)
            _plot.write(axes, picture, options.plot.suffix[1:] or "png")
        added = scores | {LABEL_COLUMN: clustering.labels}
        write_rows(sheet, features, added, file, options.output, options.formulas)
        file.flush()


def _judge(sheet: Sheet, options: Namespace) -> Table:
    if options.command == "compare":
        return judging.compare_labels(sheet, options)
    features = judging.features_to_judge(sheet, options)
    with _working_on(sheet, features, options):
        if options.command == "evaluate":
            return judging.evaluate_labels(sheet, features, options)
        return judging.refit(features, options)


@contextmanager
def _working_on(sheet: Sheet, features: Features, options: Namespace) -> Iterator[None]:
    """Says which columns are used, and where in the input an error lies."""
    if not options.quiet:
        say("\n".join(sheet.notes + features.notes))
    try:
        yield
    except ValueError as error:
        raise ValueError(_with_place(error, sheet, features)) from None


def _refuse_clashes(options: Namespace) -> None:
    """Only the rows may replace the input, since they hold all of it."""
    paths = {"--output": options.output, "--save": options.save, "--plot": options.plot}
    paths |= {"MODEL": getattr(options, "model", None), "INPUT": options.input}
    labels = getattr(options, "other", None) or getattr(options, "labels_from", None)
    if labels and os.path.realpath(labels) != os.path.realpath(options.input):
        paths["the file of labels"] = labels
    roles: dict[str, str] = {}
    for role, path in paths.items():
        if path is None or (other := roles.setdefault(os.path.realpath(path), role)) == role:
            continue
        holds_rows = path.suffix.lower() != ".npy" and options.command not in (GRAPH, *JUDGES)
        if (other, role) != ("--output", "INPUT") or not holds_rows:
            raise ValueError(f"{other} and {role} are the same file, {path}")


def _load_model(options: Namespace) -> Model | Stream:
    model = load(options.model)
    model = getattr(model, "best", model)
    if not isinstance(model, (Model, Stream)):
        raise ValueError(f"{options.model} holds a {type(model).__name__}, which cannot predict")
    return model


def _fit(features: Features, options: Namespace) -> tuple[Any, Clustering]:
    """What ``--save`` stores, and the rows' clusters."""
    function, keywords = function_of(options.command), keywords_of(options)
    weights = {} if features.weights is None else {"sample_weight": features.weights}
    if options.command == "online-kmeans":
        progress = keywords.pop("progress", None)
        stream = function(**keywords).update(features.X, **weights, progress=progress)
        return stream, _predict(stream, features.X, {"progress": progress})
    if (ks := keywords.get("ks")) and ks[-1] > (n_rows := features.X.shape[0]):
        raise ValueError(f"-k goes up to {ks[-1]}, but the input has {counted(n_rows, 'row')}")
    if options.command == "choose-k":
        names = keywords.keys() & {"method", "criterion"}
        keywords |= {name: keywords[name].replace("-", "_") for name in names}
    result = function(features.X, **keywords, **weights)
    if options.command in HIERARCHIES:
        return result, result.cut(options.cut_k, height=options.cut_height)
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
