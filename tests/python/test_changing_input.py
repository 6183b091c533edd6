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
