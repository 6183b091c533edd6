"""The command against a script: each is a fresh process that reads, clusters and writes a CSV."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import cost, mean_squared_error
from race.row import OURS, Call, Row, contender

SCRIPT = """
import sys
import pandas as pd
from sklearn.cluster import KMeans

table = pd.read_csv(sys.argv[1])
model = KMeans(int(sys.argv[3]), random_state=0)
table["cluster"] = model.fit_predict(table.select_dtypes("number"))
table.to_csv(sys.argv[2], index=False)
"""


def csv_job(source: Source, d: int) -> Job:
    return Job(X=source.blobs(1_000_000, d, k=8).round(4), k=8)


def python_call(job: Job, *arguments: str) -> Call:
    """Runs Python with the arguments, in a folder that holds the job as `in.csv`."""
    import polars as pl

    folder = TemporaryDirectory()
    table = pl.DataFrame(job.X, orient="row")
    names = pl.format("item-{}", pl.int_range(pl.len()))
    table.select(names.alias("name"), pl.all()).write_csv(Path(folder.name, "in.csv"))
    command = [sys.executable, *(argument.replace("{}", folder.name) for argument in arguments)]
    return Call(
        lambda: subprocess.run(command, check=True, capture_output=True),
        lambda _: pl.read_csv(Path(folder.name, "out.csv"))["cluster"].to_numpy(),
    )


@contender(OURS)
def ours(job: Job) -> Call:
    arguments = ("kmeans", "{}/in.csv", "-o", "{}/out.csv", "-k", str(job.k))
    return python_call(job, "-m", "fast_cluster", *arguments)


@contender("pandas and scikit-learn")
def script(job: Job) -> Call:
    return python_call(job, "-c", SCRIPT, "{}/in.csv", "{}/out.csv", str(job.k))


def error_of_labels(job: Job, labels: Array) -> float:
    means = np.array([job.X[labels == label].mean(axis=0) for label in np.unique(labels)])
    return mean_squared_error(job.X, means)


ERROR = cost("mean squared error", error_of_labels)

ROWS = [
    Row("command/csv-1Mx2", lambda s: csv_job(s, 2), ours, [script], 3, ERROR),
    Row("command/csv-1Mx8", lambda s: csv_job(s, 8), ours, [script], 3, ERROR),
]
