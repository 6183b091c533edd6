"""Another thread may write to X while a call, which has released the GIL, is reading it."""

import pytest
from support import run_python

CODE = """
import threading, time, warnings
import numpy as np
import fast_cluster as fc

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
for n, d, metric in [(1500, 3, None), (700, 20, None), (500, 6, "gower"), (700, 3, "precomputed")]:
    clean = rng.normal(size=(n, d))
    clean = fc.distances(clean) if metric == "precomputed" else clean
    fit = lambda X: {call}
    start = time.perf_counter()
    try:
        fit(clean)
    except ValueError:
        continue
    seconds = time.perf_counter() - start
    for share in np.geomspace(0.02, 0.8, {n_trials}):
        X, step = clean.copy(), rng.choice([1, 7, 300])
        value = rng.choice([np.nan, np.nan, np.inf])
        writer = threading.Timer(share * seconds, X[::step].fill, [value])
        writer.start()
        try:
            fit(X)
        except ValueError:
            pass
        writer.join()
print("done")
"""

CALLS = [
    *(
        f"fc.linkage(X, {name!r}, metric=metric)"
        for name in ("single", "average", "ward", "centroid")
    ),
    "fc.kmedoids(X, 5, metric=metric)",
    "fc.hdbscan(X, metric=metric)",
    "fc.diana(X, metric=metric)",
]


@pytest.mark.parametrize("call", CALLS)
def test_the_outcome_is_an_answer_or_a_value_error(call):
    assert run_python(CODE.format(call=call, n_trials=6)).strip() == "done"


ITERATIVE_CODE = """
import threading, warnings, numpy as np, fast_cluster as fc
warnings.simplefilter("ignore")

def stream(X):
    tree = fc.BirchTree(max_subclusters=200)
    try:
        for chunk in np.array_split(X, 40):
            tree.update(chunk)
    finally:
        assert np.isfinite(tree.centers).all()
    return tree

for d in 2, 48:
    clean = np.random.default_rng(0).normal(size=(300_000 // (d + 8), d))
    for delay in 0.0005, 0.002, 0.006:
        for value in np.nan, np.inf:
            X = clean.copy()
            writer = threading.Timer(delay, X[::3].fill, [value])
            writer.start()
            try:
                print(np.isfinite({call}).all())
            except ValueError:
                print(True)
            writer.join()
"""


@pytest.mark.parametrize(
    "call",
    [
        "fc.birch(X, 3, max_subclusters=200).centers",
        "fc.birch(X[:9000], max_subclusters=None).centers",
        "stream(X).centers",
        "fc.gmm(X, 3, max_iter=5).means",
        "fc.gmm(X, 3, init=clean[:3], covariance='diag', max_iter=20, tol=0).means",
        "fc.fuzzy_cmeans(X, 3, m=2, max_iter=20).memberships",
    ],
)
def test_a_fit_of_centres_gives_finite_ones_or_a_value_error(call):
    assert run_python(ITERATIVE_CODE.format(call=call)).split() == ["True"] * 12
