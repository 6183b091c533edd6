"""Test data. Public data sets are not distributed: tests that need one skip when it is absent."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fast_cluster as fc

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_DATA = Path(os.environ.get("FAST_CLUSTER_DATA", ROOT.parent / "shared" / "data"))


def _first_existing(*paths):
    for path in paths:
        if path.exists():
            return path
    pytest.skip(f"{paths[0].name} is not present")


def benchmark(name):
    """The rows and the published labels of a benchmark set."""
    with np.load(_first_existing(PUBLIC_DATA / "benchmarks" / f"{name}.npz")) as data:
        return data["X"], data["labels"]


def reference(name):
    """R's inputs and answers."""
    folders = (ROOT / "tests" / "data", PUBLIC_DATA / "reference")
    return json.loads(_first_existing(*(folder / f"{name}.json" for folder in folders)).read_text())


def reference_metric(case):
    """The metric of one of R's cases."""
    if case["metric"] != "gower":
        return case["metric"]
    types = ["nominal" if kind == "symmetric_binary" else kind for kind in case["types"]]
    return fc.Gower(types, case["weights"])


def blobs(n, d, k, seed=0, spread=4.0):
    """Unit Gaussians around k random centres."""
    rng = np.random.default_rng(seed)
    return spread * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def run_python(code, **environment):
    """The standard output of a script that must succeed in a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
