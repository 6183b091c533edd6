"""What the estimators share: scikit-learn's ways with input, metrics, seeds and warnings."""

import numbers
import warnings
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple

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
from .._input.frames import as_frame, has_vectors
from .._input.geography import find_longitude
from .._input.gower import Gower
from .._results import base
from .._types import Data, Floats, Labels, Matrix

_EARTH_RADIUS_KM = 6371.0088
_MOST_SPARSE_CELLS = 2**28
_FLOAT_TYPES = (np.float64, np.float32)
#: As NumPy, pandas, polars and Arrow name them.
_SINGLE_TYPES = {"float32", "float"}
_NARROW_TYPES = {"bool", "boolean", "int8", "uint8", "int16", "uint16"}
_NARROW_TYPES |= {"float16", "halffloat", "bfloat16", *_SINGLE_TYPES}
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
        frame = as_frame("X", X) if self.metric == "haversine_km" else None
        return self._replace(is_longitude_first=find_longitude(frame.names if frame else None) == 0)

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
    #: Whether the function takes sparse rows. Other estimators refuse them, or make them dense.
    _keeps_sparse: ClassVar[bool] = False

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that failed has read its input, but has set nothing else."""
        return not {"labels_", "converged_", "subcluster_labels_"}.isdisjoint(vars(self))

    def _takes_sparse(self) -> bool:
        return True

    def _read(self, X: Data, *, reset: bool, least_rows: int = 1) -> Data:
        """Floats, dense or sparse. Rust checks the values, so a plain array needs no pass here."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES and X.size > 0
        if reset:
            self.__dict__.pop("_schema", None)
        elif not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_plain and len(X) >= least_rows and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return np.asarray(X)
        if _is_beyond_sklearn(X) or ("_schema" in vars(self) and not issparse(X)):
            return self._read_as_functions_do(X, reset)
        is_geographic = getattr(self, "metric", None) in ("haversine", "haversine_km")
        if issparse(X) and self._takes_sparse() and (is_geographic or not self._keeps_sparse):
            X = _densify(X)
        rows = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr" if self._keeps_sparse else False,
            # scikit-learn would widen narrow types to float64.
            dtype=np.float32 if _dtype_names(X) <= _NARROW_TYPES else _FLOAT_TYPES,
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
        )
        if issparse(rows):
            return rows
        rows = np.asarray(rows)
        if reset and large_integers.may_be_rounded(X, rows):
            keep: large_integers.Keep = "every gap" if hasattr(self, "metric") else "most gaps"
            large_integers.check(_input.read_columns(X)[0], None, keep)
        return rows

    def _read_as_functions_do(self, X: Data, reset: bool) -> Data:
        if reset:
            rows, self._schema, _ = _input.read(X)
            self.n_features_in_ = self._schema.n_columns
            self.__dict__.pop("feature_names_in_", None)
            return rows
        names = vars(self).get("feature_names_in_")
        by_names = _input.Schema(self.n_features_in_, None if names is None else tuple(names))
        return vars(self).get("_schema", by_names).read(X)

    def _read_under(self, measure: Measure, X: Data, *, reset: bool, least_rows: int = 1) -> Data:
        """Gower takes tables as they are, with their categories and gaps."""
        if measure.metric == "gower" or isinstance(measure.metric, Gower):
            if not reset and _is_beyond_sklearn(X):
                return X
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return measure.convert(self._read(X, reset=reset, least_rows=least_rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "metric", None) == "precomputed"
        tags.input_tags.sparse = self._takes_sparse()
        return tags


def count_rows(rows: Data) -> int:
    return int(rows.shape[0]) if issparse(rows) else len(rows)


def _is_beyond_sklearn(X: Data) -> bool:
    """Whether ``X`` is a dict, a list of dicts, or has a column of vectors."""
    first = X[0] if isinstance(X, list) and X else X
    if isinstance(first, Mapping):
        return not issparse(X)
    return (hasattr(X, "dtype") or hasattr(X, "shape")) and has_vectors(as_frame("X", X))


def _dtype_names(X: Data) -> set[str]:
    if hasattr(X, "column_names"):
        dtypes = X.schema.types
    else:
        dtypes = (
            X.dtypes
            if hasattr(X, "columns") and hasattr(X, "dtypes")
            else [getattr(X, "dtype", None)]
        )
    return {str(dtype).lower() for dtype in set(dtypes)}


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
    def _in_dtype_of(X: Data, distances: Floats) -> Matrix:
        is_single = _dtype_names(X) <= _SINGLE_TYPES
        return distances.astype(np.float32) if is_single else distances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
