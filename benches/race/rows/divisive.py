"""DIANA, whose contenders answer with their heights, and monothetic splitting."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from race.data import Source
from race.job import Job
from race.row import OURS, Call, Row, SelfTimed, contender
from race.rows.hierarchy import HEIGHTS, heights

# Prints the seconds, the growth of R's heap in mebibytes, and then the heights if there are any.
R_SCRIPT = """
library(cluster)
x <- as.matrix(read.table(commandArgs(TRUE)[1]))
before <- sum(gc(reset = TRUE)[, 2])
start <- Sys.time()
tree <- CALL
seconds <- as.numeric(Sys.time() - start, units = "secs")
after <- gc()
cat(sprintf("%.17g", c(seconds, sum(after[, ncol(after)]) - before, tree$height)))
"""


@contender(OURS)
def our_diana(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.diana(job.X), heights)


def r_call(job: Job, expression: str) -> Call:
    if shutil.which("Rscript") is None:
        raise ModuleNotFoundError("Rscript is not on the path")

    def run() -> SelfTimed:
        with tempfile.TemporaryDirectory() as folder:
            script, rows = Path(folder, "fit.R"), Path(folder, "rows.txt")
            script.write_text(R_SCRIPT.replace("CALL", expression))
            np.savetxt(rows, job.X)
            output = subprocess.check_output(["Rscript", script, rows], text=True)
        seconds, mebibytes, *tree = map(float, output.split())
        return SelfTimed(tree, seconds, mebibytes * 2**20 / 1e6)

    return Call(run)


@contender("R cluster::diana")
def r_diana(job: Job) -> Call:
    return r_call(job, "diana(x, keep.diss = FALSE, keep.data = FALSE)")


@contender("R cluster::mona")
def r_mona(job: Job) -> Call:
    return r_call(job, "mona(x)")


def binary_job(source: Source) -> Job:
    X = source.blobs(1_000_000, 64, dtype=np.float32)
    return Job(X=np.greater(X, 0))


@contender(OURS)
def our_monothetic(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.monothetic(job.X, max_depth=10), lambda fit: fit.labels)


@contender("ten X.T @ X")
def ten_products(job: Job) -> Call:
    """A yardstick: no library splits monothetically at this size."""
    X = job.X.astype(np.float32)
    return Call(lambda: [X.T @ X for _ in range(10)])


ROWS = [
    Row("diana/blobs-2kx8", lambda s: Job(X=s.blobs(2000, 8)), our_diana, [r_diana], 100, HEIGHTS),
    Row(
        "diana/check-memory-50kx8",
        lambda s: Job(X=s.blobs(50_000, 8)),
        our_diana,
        memory_limit_mb=200,
    ),
    Row("monothetic/check-1Mx64", binary_job, our_monothetic, baseline=ten_products, target=1),
]
