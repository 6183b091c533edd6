"""The lines of the sweep that run the command, each against a script on the same CSV file."""

from race.job import Job
from race.row import OURS, Call, Contender
from race.rows.command import python_call
from sweep.jobs import FEW, Method, plain_job

SCRIPT = """
import sys
import pandas as pd
from {module} import {name}

table = pd.read_csv(sys.argv[1])
rows = table.select_dtypes("number").to_numpy().copy()
table["cluster"] = {name}({arguments}).fit_predict(rows)
table.to_csv(sys.argv[2], index=False)
"""
SKLEARN = "sklearn.cluster"
#: A subcommand with its options, its usual rows, and the script's module and estimator.
CALLS = [
    ("kmeans -k 10", 100_000, SKLEARN, "KMeans(10, random_state=0)"),
    ("gmm -k 10", 20_000, "sklearn.mixture", "GaussianMixture(10, random_state=0)"),
    (
        "gmm -k 10 --prior dirichlet_process",
        10_000,
        "sklearn.mixture",
        "BayesianGaussianMixture(n_components=10, random_state=0)",
    ),
    ("dbscan --eps 1.5 --min-pts 10", 20_000, SKLEARN, "DBSCAN(1.5, min_samples=10, n_jobs=-1)"),
    ("hdbscan --min-cluster-size 15", 10_000, "hdbscan_rs", "HDBSCAN(15, 15)"),
    ("optics --min-pts 10", 1500, SKLEARN, "OPTICS(min_samples=10)"),
    ("mean-shift --bandwidth 4", 5000, SKLEARN, "MeanShift(bandwidth=4, bin_seeding=True)"),
    ("linkage -k 10", 5000, SKLEARN, "AgglomerativeClustering(10)"),
    (
        "spectral -k 10",
        5000,
        SKLEARN,
        "SpectralClustering(10, affinity='nearest_neighbors', eigen_solver='lobpcg')",
    ),
]


def _line(call: str, usual_rows: int, module: str, estimator: str) -> Method:
    (subcommand, *options), (name, _, arguments) = call.split(), estimator[:-1].partition("(")
    script = SCRIPT.format(module=module, name=name, arguments=arguments)

    def ours(job: Job) -> Call:
        files = "{}/in.csv", "-o", "{}/out.csv"
        return python_call(job, "-m", "fast_cluster", subcommand, *files, *options)

    peer = Contender(
        "a script", lambda job: python_call(job, "-c", script, "{}/in.csv", "{}/out.csv")
    )
    shapes = FEW[:-1] if subcommand == "kmeans" else ["usual"]
    return Method(
        f"command {call}",
        usual_rows,
        plain_job(),
        Contender(OURS, ours),
        lambda _: [peer],
        only=shapes,
    )


COMMAND = [_line(*call) for call in CALLS]
