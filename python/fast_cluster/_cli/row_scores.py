"""The further columns that some methods can give each row."""

from argparse import Namespace
from typing import Any

from .._types import Floats
from .columns import LABEL_COLUMN
from .options import keywords_of

_RUNNING = ("n_threads", "progress")


def row_scores(model: Any, X: Any, options: Namespace) -> dict[str, Floats]:
    """What ``--probability`` and ``--anomaly`` ask for."""
    running = {name: value for name, value in keywords_of(options).items() if name in _RUNNING}
    # HDBSCAN has both for the rows of its fit alone.
    fields = {} if options.command == "predict" else getattr(model, "_state", {})
    columns = {}
    if options.probability:
        if hasattr(model, "predict_proba"):
            columns["probability"] = model.predict_proba(X, **running).max(axis=1)
        elif "probabilities" in fields:
            columns["probability"] = fields["probabilities"]
        else:
            raise ValueError(
                "--probability needs a model of gmm or fuzzy-cmeans, or the fit of hdbscan"
            )
    if options.anomaly:
        if hasattr(model, "score_samples"):
            columns["anomaly"] = -model.score_samples(X, **running)
        elif "outlier_scores" in fields:
            columns["anomaly"] = fields["outlier_scores"]
        else:
            raise ValueError("--anomaly needs a model of gmm, or the fit of hdbscan")
    return {f"{LABEL_COLUMN}_{name}": values for name, values in columns.items()}
