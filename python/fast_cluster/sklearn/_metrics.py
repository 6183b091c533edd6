"""scikit-learn's metrics as ours: by name, by a linear map of the rows, or as a matrix."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .._input.frames import as_frame
from .._input.geography import find_longitude
from .._input.gower import Gower
from .._input.metrics import Dtw, Minkowski
from .._types import Data, Floats
from ._parameters import CALLABLE, Rule, one_of

_EARTH_RADIUS_KM = 6371.0088
_SYNONYMS = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    # scikit-learn's estimators refuse NaN, or set such rows aside, under this metric too.
    "nan_euclidean": "euclidean",
    "infinity": "chebyshev",
    "matching": "hamming",
}
#: These take no parameters.
_PLAIN = ("euclidean", "manhattan", "cosine", "precomputed", "gower", "haversine_km", "spearman")
#: Ours, unless they are given SciPy's parameters.
_SHARED = ("chebyshev", "sqeuclidean", "correlation", "canberra", "braycurtis", "hamming")
_SHARED_SETS = ("jaccard", "dice")
_FOREIGN_SETS = ("rogerstanimoto", "russellrao", "sokalsneath", "yule")
_WHITENED = ("seuclidean", "mahalanobis")
_OTHERS = ("minkowski", "p", "haversine", "dtw", "sokalmichener")

METRIC = (
    one_of(*_PLAIN, *_SHARED, *_SHARED_SETS, *_FOREIGN_SETS, *_WHITENED, *_OTHERS, *_SYNONYMS)
    | Rule("a Gower, Minkowski or Dtw", lambda x: isinstance(x, (Gower, Minkowski, Dtw)))
    | CALLABLE
)


class Measure(NamedTuple):
    """A metric of ours, whose distances of the converted rows are ``unit`` times as large."""

    metric: Any
    unit: float = 1.0
    is_longitude_first: bool = False
    #: What to multiply the rows by: a factor for each column, or a matrix.
    factors: Floats | None = None
    #: The name and parameters of a metric that only SciPy has. ``metric`` is then precomputed.
    foreign: tuple[str, dict[str, Any]] | None = None

    @classmethod
    def of(
        cls, metric: Any, X: Data, rows: Data, params: dict[str, Any] | None = None, p: Any = None
    ) -> "Measure":
        """``rows`` is ``X`` as it was read. ``metric`` has passed :data:`METRIC`."""
        params = dict(params or {})
        if callable(metric):
            return cls(partial(metric, **params) if params else metric)
        name = _SYNONYMS.get(metric, metric) if isinstance(metric, str) else None
        if name in ("minkowski", "p"):
            measure = _minkowski(rows, params, p)
        elif name in _WHITENED:
            measure = cls("euclidean", factors=_whitening(name, rows, params))
        elif name in (*_FOREIGN_SETS, "sokalmichener") or (
            params and name in (*_SHARED, *_SHARED_SETS)
        ):
            name = "rogerstanimoto" if name == "sokalmichener" else name
            return cls("precomputed", foreign=(name, params))
        elif name == "dtw":
            measure = cls(Dtw(params.pop("window", None)))
        elif name == "haversine":
            measure = cls("haversine_km", _EARTH_RADIUS_KM)
        else:
            measure = cls(name or metric)
        if params:
            raise ValueError(f"metric_params {params!r} are not supported by the metric {metric!r}")
        if measure.metric == "haversine_km" and (frame := as_frame("X", X)):
            return measure._replace(is_longitude_first=find_longitude(frame.names) == 0)
        return measure

    def convert(self, rows: Data, X: Data) -> Data:
        """What our function takes for some ``rows`` that were read from ``X``."""
        if self.foreign is not None:
            from sklearn.metrics import pairwise_distances

            return pairwise_distances(
                self.for_scipy(rows, X), None, self.foreign[0], **self.foreign[1]
            )
        if self.factors is not None:
            return rows * self.factors if self.factors.ndim == 1 else rows @ self.factors
        if self.metric != "haversine_km":
            return rows
        rows = rows.toarray() if issparse(rows) and rows.shape[1] == 2 else rows
        rows = rows[:, ::-1] if self.is_longitude_first else rows
        if self.unit == 1 or issparse(rows):
            return rows
        degrees = np.degrees(rows, dtype=np.float64)
        # A pole in float32 radians rounds to just beyond 90 degrees.
        is_pole = (np.abs(degrees[:, 0]) > 90) & (np.abs(degrees[:, 0]) < 90.00001)
        degrees[is_pole, 0] = degrees[is_pole, 0].round()
        return degrees

    def pair_by_pair(self) -> "Measure":
        """For a model that must measure new rows too, which a matrix cannot."""
        if self.foreign is None:
            return self
        from scipy.spatial import distance

        return Measure(partial(getattr(distance, self.foreign[0]), **self.foreign[1]))

    @staticmethod
    def for_scipy(rows: Data, X: Data) -> Data:
        """Booleans were read as floats, about which scikit-learn would warn."""
        dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
        return rows.astype(bool) if all(dtype == np.dtype(bool) for dtype in dtypes) else rows


def takes_tables(metric: object) -> bool:
    """Gower takes tables as they are, with their categories and gaps."""
    return metric == "gower" or isinstance(metric, Gower)


def has_coordinates(metric: object) -> bool:
    return metric != "precomputed" and not takes_tables(metric)


def check_algorithm(algorithm: str, metric: Any, *, balls_take_callables: bool = True) -> None:
    """The name of a tree changes nothing here, but must suit the metric as in scikit-learn."""
    if algorithm in ("auto", "brute"):
        return
    from sklearn.neighbors import BallTree, KDTree

    tree = KDTree if algorithm == "kd_tree" else BallTree
    if not (
        tree is BallTree and balls_take_callables
        if callable(metric)
        else metric in tree.valid_metrics
    ):
        raise ValueError(f'algorithm={algorithm!r} does not suit the metric {metric!r}: use "auto"')


def _minkowski(rows: Data, params: dict[str, Any], p: Any) -> Measure:
    if p is not None and params.get("p", p) != p:
        message = f"metric_params has p={params['p']!r}, which overrides the parameter p={p!r}"
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    p = params.pop("p", 2 if p is None else p)
    metric = Minkowski(p)
    if (weights := params.pop("w", None)) is None:
        return Measure(metric)
    weights = _shaped("w", weights, rows, 1)
    if not (weights >= 0).all():
        raise ValueError("the weights w in metric_params must be non-negative")
    return Measure(metric, factors=np.where(weights > 0, weights ** (1 / p), 0))


def _whitening(name: str, rows: Data, params: dict[str, Any]) -> Floats:
    """Factors that make the metric Euclidean. Without parameters it takes the rows' own spread."""
    if issparse(rows):
        raise TypeError(f"the metric {name!r} needs dense rows, but X is sparse")
    is_inverse = name == "mahalanobis" and "VI" in params
    key, n_axes = "VI" if is_inverse else "V", 1 if name == "seuclidean" else 2
    if (spread := params.pop(key, None)) is None:
        spread = rows.var(axis=0, ddof=1, dtype=float) if n_axes == 1 else np.cov(rows.T)
        spread = np.reshape(spread, rows.shape[1:] * n_axes)
    spread = _shaped(key, spread, rows, n_axes)
    if n_axes == 1:
        if not (spread > 0).all():
            raise ValueError("the metric 'seuclidean' needs a positive variance for each column")
        return np.asarray(spread**-0.5)
    # At unit diagonal, columns of very different sizes keep their digits.
    scales = np.sqrt(np.abs(spread.diagonal()))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((spread + spread.T) / 2 / np.outer(scales, scales))
    if not values[0] > (-1e-12 if is_inverse else 1e-14):
        raise ValueError("the metric 'mahalanobis' needs a positive definite covariance")
    power = 1 if is_inverse else -1
    return np.asarray(scales[:, None] ** power * vectors * values.clip(0) ** (power / 2))


def _shaped(name: str, values: Data, rows: Data, n_axes: int) -> Floats:
    if issparse(rows):
        raise TypeError(f"{name} in metric_params needs dense rows, but X is sparse")
    array, shape = np.asarray(values, np.float64), rows.shape[1:] * n_axes
    if array.shape != shape:
        raise ValueError(f"{name} in metric_params must have shape {shape}, but has {array.shape}")
    return array
