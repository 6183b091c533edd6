"""On one column, k-means is the global optimum."""

import warnings
from collections.abc import Callable

import numpy as np
import pytest
from numpy.typing import NDArray

import fast_cluster as fc

Floats = NDArray[np.float64]

SHAPES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.lognormal(0, 4, n) * rng.choice([-1, 1], n),
    "repeats": lambda rng, n: rng.integers(0, 40, n).astype(float),
    "evenly spaced": lambda rng, n: rng.permutation(n).astype(float),
    "far groups": lambda rng, n: rng.normal(size=n) + rng.choice([-1e9, 0, 1e9], n),
    "sentinel": lambda rng, n: np.append(rng.normal(size=n - 1), -1e30),
}


def naive_optima(x: Floats, weights: Floats, most: int) -> list[float]:
    """The least inertia for each k up to `most`, from the cost of every run."""
    order = np.argsort(x)
    x, weights, n = x[order], weights[order], len(x)
    costs = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        offsets, part = (x[start:] - x[start]).astype(np.longdouble), weights[start:]
        totals = np.maximum(np.cumsum(part.astype(np.longdouble)), 1e-300)
        sums = np.cumsum(part * offsets)
        costs[start, start + 1 :] = np.cumsum(part * offsets**2) - sums**2 / totals
    best, optima = costs[0], []
    for _ in range(most):
        optima.append(max(float(best[n]), 0.0))
        best = (best[:, None] + costs).min(axis=0)
    return optima


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "ks"), [(7, range(1, 8)), (90, range(1, 91)), (800, (2, 3, 4, 37))])
def test_inertia_is_the_optimum(shape: str, is_weighted: bool, n: int, ks: list[int]) -> None:
    rng = np.random.default_rng(n)
    x = SHAPES[shape](rng, n)
    weights = rng.lognormal(0, 2, n) if is_weighted else np.ones(n)
    optima = naive_optima(x, weights, max(ks))
    for k in ks:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fc.ConvergenceWarning)
            fit = fc.kmeans(x, k, sample_weight=weights if is_weighted else None)
        assert fit.n_clusters == min(k, len(np.unique(x)))
        assert fit.inertia == pytest.approx(optima[k - 1], rel=1e-9, abs=1e-9)
        assert fit.inertia == pytest.approx(weights @ (x - fit.centers[fit.labels, 0]) ** 2)
        assert (np.diff(fit.centers[:, 0]) > 0).all()
        np.testing.assert_array_equal(fit.labels, fit.predict(x))


def test_breaks_are_the_midpoints_in_the_units_of_the_input() -> None:
    x = np.random.default_rng(0).lognormal(size=5000).astype(np.float32)
    fit, scaled = fc.kmeans(x, 6), fc.kmeans(x, 6, standardize=True, seed=5)
    assert fit.breaks is not None
    np.testing.assert_array_equal(fit.breaks, (fit.centers[1:, 0] + fit.centers[:-1, 0]) / 2)
    np.testing.assert_array_equal(np.searchsorted(fit.breaks, x), fit.labels)
    np.testing.assert_allclose(scaled.breaks, fit.breaks)
    assert fc.kmeans(np.c_[x, x], 2).breaks is None


def test_an_offset_changes_nothing() -> None:
    x = np.random.default_rng(0).integers(0, 10_000, 20_000).astype(float)
    np.testing.assert_array_equal(fc.kmeans(x + 1e12, 9).labels, fc.kmeans(x, 9).labels)


def test_rows_without_weight_are_only_labelled() -> None:
    fit = fc.kmeans([0, 1, 10, 11, 1000, 5.5], 2, sample_weight=[1, 1, 1, 1, 0, 0])
    assert fit.centers.tolist() == [[0.5], [10.5]]
    assert fit.labels.tolist() == [0, 0, 1, 1, 1, 0]


def test_many_clusters() -> None:
    """Among evenly spaced values, the best sizes differ by at most one."""
    fit = fc.kmeans(np.arange(200_000.0), 60_000)
    assert np.bincount(fit.sizes).tolist() == [0, 0, 0, 40_000, 20_000]


def test_given_centres_still_take_lloyds_steps() -> None:
    assert fc.kmeans([0, 1, 10, 11, 20, 21], 3, init=[15, 1, 0]).centers[0, 0] == 15.5


@pytest.mark.parametrize("options", [{"k": 4}, {"k": 2, "tol": -1.0}])
def test_options_are_checked(options: dict[str, float]) -> None:
    with pytest.raises(ValueError, match="must be"):
        fc.kmeans([1, 2, 3], **options)
