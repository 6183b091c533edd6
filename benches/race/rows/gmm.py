"""Gaussian mixtures: EM steps from given labels, and the default call."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from race.data import Source
from race.job import Array, Job
from race.machine import allowed_threads
from race.quality import Quality, nearest_center, same
from race.row import OURS, Call, Row, contender


def packed(weights: Any, means: Any, covariances: Any) -> Array:
    """One line for each component: its weight, its mean, and its covariance or variances."""
    k = len(means)
    return np.hstack([np.reshape(weights, (k, 1)), means, np.reshape(covariances, (k, -1))])


def mean_log_likelihood(job: Job, components: Array) -> float:
    X = job.X.astype(float)
    n, d = X.shape
    density = np.full(n, -np.inf)
    for line in components.astype(float):
        weight, mean, spread = line[0], line[1 : d + 1], line[d + 1 :]
        factor = np.linalg.cholesky(np.diag(spread) if len(spread) == d else spread.reshape(d, d))
        white = (X - mean) @ np.linalg.inv(factor).T
        height = np.log(weight) - np.log(np.diag(factor)).sum() - d / 2 * np.log(2 * np.pi)
        density = np.logaddexp(density, height - np.einsum("ij,ij->i", white, white) / 2)
    return float(density.mean())


def likelihood(slack: float) -> Quality:
    """The slack is absolute, since a change of units shifts a log-likelihood."""
    return Quality(
        "log-likelihood a row",
        mean_log_likelihood,
        lambda ours, peers: all(ours >= peer - slack for peer in peers),
    )


def packed_as(form: str, weights: Array, means: Array, covariances: Array) -> Array:
    """`packed` for covariances in scikit-learn's shapes."""
    k, d = means.shape
    if form == "tied":
        covariances = np.broadcast_to(covariances, (k, d, d))
    elif form == "spherical":
        covariances = np.broadcast_to(covariances[:, None], (k, d))
    return packed(weights, means, covariances)


def our_components(fit: Any) -> Array:
    return packed_as(fit.covariance, fit.weights, fit.means, fit.covariances)


def sklearn_components(model: Any) -> Array:
    return packed_as(model.covariance_type, model.weights_, model.means_, model.covariances_)


@contender(OURS)
def our_steps(job: Job) -> Call:
    import fast_cluster as fc

    options = {"covariance": job.covariance, "init": job.labels, "max_iter": job.steps, "tol": 0}
    return Call(lambda: fc.gmm(job.X, job.k, sample_weight=job.weights, **options), our_components)


@contender("daal4py")
def daal_steps(job: Job) -> Call:
    """It starts from parameters, so the M-step on the labels is made for it, untimed."""
    import daal4py

    daal4py.daalinit(allowed_threads())
    X, full = job.X, job.covariance == "full"
    groups = [X[job.labels == label].astype(float) for label in range(job.k)]
    weights = np.array([[len(group) / len(X) for group in groups]], X.dtype)
    means = np.array([group.mean(axis=0) for group in groups], X.dtype)
    spreads = [
        np.atleast_2d(np.cov(g.T, bias=True)) if full else g.var(axis=0, keepdims=True)
        for g in groups
    ]
    covariances = [np.ascontiguousarray(spread, X.dtype) for spread in spreads]

    def run() -> Any:
        algorithm = daal4py.em_gmm(
            job.k,
            fptype="float" if X.dtype == np.float32 else "double",
            maxIterations=job.steps,
            accuracyThreshold=0.0,
            covarianceStorage="full" if full else "diagonal",
        )
        return algorithm.compute(X, weights, means, covariances)

    def answer(result: Any) -> Array:
        if (steps := result.nIterations.item()) < job.steps:
            raise RuntimeError(f"stopped after {steps} of {job.steps} steps")
        return packed(result.weights, result.means, result.covariances)

    return Call(run, answer)


@contender(OURS)
def our_defaults(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.gmm(job.X, job.k), our_components)


@contender("scikit-learn")
def sklearn_defaults(job: Job) -> Call:
    from sklearn.mixture import GaussianMixture

    return Call(lambda: GaussianMixture(job.k, random_state=0).fit(job.X), sklearn_components)


def sklearn_from_labels(job: Job) -> Any:
    """An estimator that starts from the M-step on the labels."""
    from sklearn.mixture import GaussianMixture

    groups = [job.X[job.labels == label].astype(float) for label in range(job.k)]
    weights = np.array([len(group) / len(job.X) for group in groups])
    spreads = np.array([np.cov(group.T, bias=True) for group in groups])
    variances = np.diagonal(spreads, axis1=1, axis2=2)
    precisions = {
        "full": np.linalg.inv(spreads),
        "tied": np.linalg.inv(np.tensordot(weights, spreads, 1)),
        "diag": 1 / variances,
        "spherical": 1 / variances.mean(axis=1),
    }
    return GaussianMixture(
        job.k,
        covariance_type=job.covariance,
        max_iter=job.steps,
        tol=0,
        init_params="random_from_data",
        weights_init=weights,
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=precisions[job.covariance],
    )


@contender("scikit-learn")
def sklearn_steps(job: Job) -> Call:
    model = sklearn_from_labels(job)
    return Call(lambda: model.fit(job.X), sklearn_components)


@contender(OURS)
def our_scores(job: Job) -> Call:
    method = getattr(our_steps.prepare(job).run(), job.method)
    return Call(lambda: method(job.X))


@contender("scikit-learn")
def sklearn_scores(job: Job) -> Call:
    method = getattr(sklearn_from_labels(job).fit(job.X), job.method)
    return Call(lambda: method(job.X))


@contender(OURS)
def our_bayesian_steps(job: Job) -> Call:
    import fast_cluster as fc

    options = {"prior": "dirichlet_process", "max_iter": job.steps, "tol": 0}
    return Call(lambda: fc.gmm(job.X, job.k, **options), our_components)


@contender("scikit-learn")
def sklearn_bayesian_steps(job: Job) -> Call:
    from sklearn.mixture import BayesianGaussianMixture

    model = BayesianGaussianMixture(n_components=job.k, max_iter=job.steps, tol=0, random_state=0)
    return Call(lambda: model.fit(job.X), sklearn_components)


@contender(OURS)
def our_steps_with_gaps(job: Job) -> Call:
    import fast_cluster as fc

    X = np.where(np.random.default_rng(0).random(job.X.shape) < 0.1, np.nan, job.X)
    options = {"covariance": job.covariance, "init": job.labels, "max_iter": job.steps, "tol": 0}
    return Call(lambda: fc.gmm(X, job.k, allow_missing=True, **options), our_components)


def starting_labels(source: Source, X: Array, k: int) -> Array:
    """The cells of random rows, drawn again until each can estimate a covariance."""
    for _ in range(100):
        labels = nearest_center(X, source.distinct_rows(X, k))
        if np.bincount(labels, minlength=k).min() > X.shape[1]:
            return labels.astype(np.int32)
    raise ValueError(f"{len(X)} rows are too few for {k} components; raise --scale")


def em(
    name: str,
    shape: tuple[int, int],
    k: int,
    steps: int,
    target: float,
    covariance: str = "full",
    dtype: DTypeLike = np.float64,
) -> Row:
    def make_job(source: Source) -> Job:
        X = source.blobs(*shape, k, dtype)
        labels = starting_labels(source, X, k)
        return Job(X=X, k=k, steps=steps, covariance=covariance, labels=labels)

    # daal4py has neither tied nor spherical covariances.
    peer = daal_steps if covariance in ("full", "diag") else sklearn_steps
    name = f"gmm/{covariance}-{name}"
    # The responsibilities alone would take 25 MB or more on all but the widest input.
    return Row(name, make_job, our_steps, [peer], target, likelihood(0.01), memory_limit_mb=24)


def gaps(covariance: str) -> Row:
    """A tenth of the cells missing may take three times as long as the complete table."""
    make_job = em("", (200_000, 16), k=16, steps=10, target=1, covariance=covariance).make_job
    name, complete = f"gmm/check-gaps-{covariance}", replace(our_steps, name="complete")
    return Row(
        name,
        make_job,
        our_steps_with_gaps,
        target=1 / 3,
        baseline=complete,
    )


def scoring(method: str) -> Row:
    def make_job(source: Source) -> Job:
        X = source.blobs(200_000, 16, 16)
        labels = starting_labels(source, X, 16)
        return Job(X=X, k=16, steps=1, covariance="full", labels=labels, method=method)

    quality = same("mean square", lambda _, scores: float(np.mean(scores**2)), 1e-4)
    return Row(f"gmm/{method}-blobs-200kx16", make_job, our_scores, [sklearn_scores], 5, quality)


ROWS = [
    em("blobs-1Mx2", (1_000_000, 2), k=8, steps=20, target=4),
    em("blobs-200kx16", (200_000, 16), k=16, steps=20, target=4),
    em("blobs-50kx64", (50_000, 64), k=8, steps=10, target=3),
    em("blobs-200kx40", (200_000, 40), 64, 20, target=5, covariance="diag", dtype=np.float32),
    em("blobs-200kx16", (200_000, 16), k=16, steps=10, target=5, covariance="tied"),
    em("blobs-200kx16", (200_000, 16), k=16, steps=10, target=5, covariance="spherical"),
    scoring("predict_proba"),
    scoring("score_samples"),
    Row(
        "gmm/defaults-blobs-100kx8",
        lambda s: Job(X=s.blobs(100_000, 8, 10), k=10),
        our_defaults,
        [sklearn_defaults],
        5,
        likelihood(0.001),
    ),
    Row(
        "gmm/bayesian-blobs-100kx8",
        lambda s: Job(X=s.blobs(100_000, 8, 10), k=20, steps=20),
        our_bayesian_steps,
        [sklearn_bayesian_steps],
        30,
        likelihood(0.01),
    ),
    *map(gaps, ["full", "tied", "diag", "spherical"]),
]
