"""The lines of the sweep that call the crate, through `benches/native.rs`."""

import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from race.job import Job
from race.row import OURS, Call, Contender, SelfTimed
from sweep.graphs import GRAPHS
from sweep.jobs import FEW, Method
from sweep.methods import FUNCTIONS

#: For each Python line, the entry of its job that the call needs besides the rows.
SETTINGS = {
    "dbscan euclidean": "eps",
    "hdbscan euclidean": "min_cluster_size",
    "optics": "min_pts",
    "mean_shift": "bandwidth",
    "leaders": "radius",
    **dict.fromkeys(["kmeans", "kmedoids euclidean", "kprototypes", "birch"], "k"),
    **dict.fromkeys(["single euclidean", "ward euclidean", "average euclidean"], "k"),
    **dict.fromkeys(["knn_graph", "leiden", "spectral", "davies_bouldin", "dbcv"], "k"),
}


def _line(name: str) -> Method:
    """The Python line of this name, with the crate as our side."""

    def prepare(job: Job) -> Call:
        columns = [vars(job)[key] for key in ("X", "codes", "labels") if key in vars(job)]
        X, setting = np.column_stack(columns).astype(float), getattr(job, SETTINGS[name])

        def run() -> SelfTimed:
            with NamedTemporaryFile() as rows:
                X.tofile(rows.name)
                arguments = [name.split()[0], rows.name, str(X.shape[1]), str(setting)]
                cargo = ["cargo", "bench", "--quiet", "--bench", "native", "--"]
                output = subprocess.check_output(cargo + arguments, cwd=Path(__file__).parent)
            return SelfTimed(None, float(output), 0.0)

        return Call(run)

    line = next(method for method in FUNCTIONS + GRAPHS if method.name == name)
    shapes = [shape for shape in (*FEW[:2], "d=80") if shape in (line.only or FEW)]
    return replace(line, name=f"rust {name}", ours=Contender(OURS, prepare), only=shapes)


CRATE = list(map(_line, SETTINGS))
