"""What the estimators share: scikit-learn's ways with input, metrics, seeds and warnings."""

import numbers
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import sklearn.exceptions
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _arguments, _input
from .._input import large_integers
from .._input.geography import find_longitude
from .._input.gower import Gower
from .._input.layout import float_type, is_real
from .._results import base
from .._types import Data, Floats, Labels, Matrix

_EARTH_RADIUS_KM = 6371.0088
_MOST_SPARSE_CELLS = 2**28
_FLOAT_TYPES = (np.float64, np.float32)
_SYNONYMS = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
}
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_SHARED_METRICS = (*_MINKOWSKI.values(), "cosine", "correlation", "hamming", "jaccard", "gower")


class ConvergenceWarning(base.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Caught by a filter for either library's warning."""


def warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


class Measure(NamedTuple):
    """A metric of scikit-learn's as one of ours, whose distances are ``unit`` times as large."""

    metric: str | Gower
    unit: float = 1.0
    is_longitude_first: bool = False

    @classmethod
    def of(cls, metric: Any, params: dict[str, Any] | None = None, p: Any = None) -> "Measure":
        params = dict(params or {})
        if metric in ("minkowski", "p"):
            p = params.pop("p", 2 if p is None else p)
            if p not in _MINKOWSKI:
                raise ValueError(f"p must be 1, 2 or infinity, but is {p!r}")
            metric = _MINKOWSKI[p]
        if params:
            raise ValueError(f"metric_params are not supported, but are {params!r}")
        if isinstance(metric, Gower):
            return cls(metric)
        if metric == "haversine":
            return cls("haversine_km", _EARTH_RADIUS_KM)
        supported = (*_SHARED_METRICS, *_SYNONYMS, "haversine", "haversine_km", "precomputed")
        check_choice("metric", metric, supported, ': pass its distances with "precomputed"')
        return cls(_SYNONYMS.get(metric, metric))

    @property
    def has_coordinates(self) -> bool:
        return isinstance(self.metric, str) and self.metric not in ("gower", "precomputed")

    def for_columns_of(self, X: Data) -> "Measure":
        if self.metric != "haversine_km" or not hasattr(X, "columns"):
            return self
        names = list(getattr(X, "column_names", X.columns))
        return self._replace(is_longitude_first=find_longitude(names) == 0)

    def restore(self, rows: Data) -> Data:
        """The inverse of :meth:`convert`."""
        rows = rows[:, ::-1] if self.is_longitude_first else rows
        return rows if self.unit == 1 else np.radians(rows)

    def convert(self, rows: Data) -> Data:
        rows = rows[:, ::-1] if self.is_longitude_first else rows
        if self.unit == 1:
            return rows
        degrees = np.degrees(rows, dtype=np.float64)
        # A pole in float32 radians rounds to just beyond 90 degrees.
        is_pole = (np.abs(degrees[:, 0]) > 90) & (np.abs(degrees[:, 0]) < 90.00001)
        degrees[is_pole, 0] = degrees[is_pole, 0].round()
        return degrees


def check_choice(name: str, value: object, choices: Collection[object], hint: str = "") -> None:
    if not isinstance(value, (str, bool, type(None))) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r}{hint}")


def check_enough_rows(name: str, k: object, n_rows: int) -> int:
    k = _arguments.count(name, k, least=1)
    if n_rows < k:
        raise ValueError(f"{name}={k} needs at least as many rows, but n_samples={n_rows}")
    return k


def non_negative(name: str, value: object) -> float:
    """The native check would name the function's keyword, not the estimator's parameter."""
    number = _arguments.real(name, value)
    if not 0 <= number < np.inf:
        raise ValueError(f"{name} must be a non-negative finite number, but is {number}")
    return number


def refuse(name: str, value: object) -> None:
    raise ValueError(f"{name}={value!r} would change the answer, and is not supported")


def draw_seed(random_state: Any) -> int:
    """An integer is the seed itself: making a ``RandomState`` takes longer than a small fit."""
    if isinstance(random_state, numbers.Integral):
        return _arguments.seed(random_state, "random_state")
    return int(check_random_state(random_state).randint(2**31 - 1))


def count_threads(n_jobs: int | None) -> int | None:
    """Only a positive ``n_jobs`` is a limit."""
    return None if n_jobs is None or n_jobs < 0 else _arguments.count("n_jobs", n_jobs, least=1)


def spread_weights(sample_weight: Data, n_rows: int) -> Data:
    """scikit-learn takes one number as the weight of every row."""
    is_number = isinstance(sample_weight, numbers.Real)
    return np.full(n_rows, sample_weight) if is_number else sample_weight


class Estimator(BaseEstimator):
    """Reads input as scikit-learn does."""

    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that failed has read its input, but has set nothing else."""
        return not {"labels_", "converged_", "subcluster_labels_"}.isdisjoint(vars(self))

    def _takes_sparse(self) -> bool:
        return getattr(self, "metric", None) != "precomputed"

    def _read(self, X: Data, *, reset: bool, least_rows: int = 1) -> Matrix:
        """Rust checks the values, so a plain float array needs no pass here."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES and X.size > 0
        if not (reset or self.__sklearn_is_fitted__()):
            check_is_fitted(self)
        if is_plain and len(X) >= least_rows and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return np.asarray(X)
        if issparse(X) and getattr(self, "metric", None) == "precomputed":
            raise TypeError(
                "X is a sparse matrix of distances, which is not supported: its absent pairs are "
                "far and not 0, so pass the features or a full matrix"
            )
        if issparse(X) and self._takes_sparse():
            X = _densify(X)
        checks: dict[str, Any] = {
            "dtype": _FLOAT_TYPES,
            "ensure_all_finite": False,
            "ensure_min_samples": least_rows,
        }
        if _is_narrow(X):
            # scikit-learn would widen these to float64.
            checks["dtype"] = np.float32
        rows = np.asarray(validate_data(self, X, reset=reset, **checks))
        if reset and large_integers.may_be_rounded(X, rows):
            keep: large_integers.Keep = "every gap" if hasattr(self, "metric") else "most gaps"
            large_integers.check(_input.read_columns(X)[0], None, keep)
        return rows

    def _read_under(self, measure: Measure, X: Data, *, reset: bool, least_rows: int = 1) -> Data:
        """Gower takes tables as they are, with their categories and gaps."""
        if measure.metric == "gower" or isinstance(measure.metric, Gower):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return measure.convert(self._read(X, reset=reset, least_rows=least_rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "metric", None) == "precomputed"
        tags.input_tags.sparse = self._takes_sparse()
        return tags


def _is_narrow(X: Data) -> bool:
    dtypes: list[Any] = (
        list(X.dtypes)
        if hasattr(X, "columns") and hasattr(X, "iloc")
        else [getattr(X, "dtype", None)]
    )
    are_real = all(isinstance(dtype, np.dtype) and is_real(dtype) for dtype in dtypes)
    return are_real and float_type(*dtypes) is np.float32


def _densify(X: Any) -> Any:
    if np.prod(X.shape, dtype=float) > _MOST_SPARSE_CELLS:
        raise ValueError(
            f"X is a sparse matrix of shape {X.shape}, but at most {_MOST_SPARSE_CELLS:,} cells "
            "are made dense: reduce its columns first, or call .toarray() if it fits in memory"
        )
    return X.toarray()


class WeightedClusterMixin(ClusterMixin):
    """For estimators whose ``fit`` takes weights."""

    def fit_predict(self, X: Data, y: None = None, sample_weight: Data = None) -> Labels:
        """Fit, and give each row's cluster."""
        labels: Labels = self.fit(X, sample_weight=sample_weight).labels_
        return labels


class DistanceTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """For estimators whose ``transform`` gives the distance to each centre."""

    @staticmethod
    def _in_dtype_of(rows: Data, distances: Floats) -> Matrix:
        is_single = getattr(rows, "dtype", None) == np.float32
        return distances.astype(np.float32) if is_single else distances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
