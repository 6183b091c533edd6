"""What the estimators share: scikit-learn's ways with input, precision and warnings."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import sklearn.exceptions
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _input
from .._input import large_integers
from .._input.frames import as_frame, has_vectors
from .._methods.kmeans import KMeansResult
from .._results import base
from .._types import Data, Floats, Labels, Matrix
from ._metrics import Measure, takes_tables
from ._parameters import ParameterError, Rule

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
#: As NumPy, pandas, polars and Arrow name them.
_SINGLE_TYPES = {"float32", "float"}
_NARROW_TYPES = {"bool", "boolean", "int8", "uint8", "int16", "uint16"}
_NARROW_TYPES |= {"float16", "halffloat", "bfloat16", *_SINGLE_TYPES}
#: A fit sets one of these, and so does a user who builds a model by hand.
_SIGNS_OF_A_FIT = {"labels_", "converged_", "subcluster_labels_", "cluster_centers_", "means_"}


class ConvergenceWarning(base.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Caught by a filter for either library's warning."""


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    warnings.warn(message, category, stacklevel=3)


def spread_weights(sample_weight: Data, n_rows: int) -> Data:
    """scikit-learn takes one number as the weight of every row."""
    is_number = sample_weight is not None and isinstance(sample_weight, numbers.Real)
    return np.full(n_rows, sample_weight) if is_number else sample_weight


class Estimator(BaseEstimator):
    """Checks parameters and reads input as scikit-learn does."""

    n_features_in_: int
    _takes_sparse: ClassVar[bool] = True
    _rules: ClassVar[dict[str, Rule]]

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that failed has read its input, but has set nothing else."""
        return not vars(self).keys().isdisjoint(_SIGNS_OF_A_FIT)

    def _check_rules(self) -> None:
        for name, rule in self._rules.items():
            if not rule.allows(value := getattr(self, name)):
                raise ParameterError(f"{name} must be {rule.wording}, but is {value!r}")

    def _forget(self, *names: str) -> None:
        """Removes what an earlier fit set, and this one may not."""
        for name in names:
            self.__dict__.pop(name, None)

    def _read(self, X: Data, *, reset: bool, least_rows: int = 1) -> Data:
        """Floats, dense or sparse. Rust checks the values, so a plain array needs no pass here."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_TYPES and X.size > 0
        fitted = self.__dict__
        if reset:
            self._check_rules()
            fitted.pop("_schema", None)
        elif not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_plain and len(X) >= least_rows and "feature_names_in_" not in fitted:
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == fitted.get("n_features_in_"):
                return X
        if _is_beyond_sklearn(X) or ("_schema" in fitted and not issparse(X)):
            return self._read_as_functions_do(X, reset)
        rows = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr" if self._takes_sparse else False,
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
            self._forget("feature_names_in_")
            return rows
        names = vars(self).get("feature_names_in_")
        by_names = _input.Schema(self.n_features_in_, None if names is None else tuple(names))
        return vars(self).get("_schema", by_names).read(X)

    def _read_table(self, X: Data, *, reset: bool) -> Data:
        """A table as it is, with its categories and gaps."""
        if reset:
            self._check_rules()
        else:
            check_is_fitted(self)
        if not _is_beyond_sklearn(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self.n_features_in_ = _input.read_columns(X)[1].n_columns
            self._forget("feature_names_in_")
        return X

    def _read_for_metric(self, X: Data, *, reset: bool, least_rows: int = 1) -> Data:
        if takes_tables(self.metric):
            return self._read_table(X, reset=reset)
        return self._read(X, reset=reset, least_rows=least_rows)

    def _measure_of(self, X: Data, rows: Data) -> Measure:
        given = vars(self)
        return Measure.of(self.metric, X, rows, given.get("metric_params"), given.get("p"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "metric", None) == "precomputed"
        tags.input_tags.sparse = self._takes_sparse
        return tags


def count_rows(rows: Data) -> int:
    if hasattr(rows, "shape"):
        return int(rows.shape[0])
    return len(next(iter(rows.values()), ()) if isinstance(rows, Mapping) else rows)


def take_rows(rows: Data, indices: Data) -> Data:
    """Some rows of an array or table, in the same form."""
    if type(rows) is np.ndarray:
        return rows.take(indices, axis=0)
    if isinstance(rows, Mapping):
        return {name: _safe_indexing(column, indices) for name, column in rows.items()}
    return _safe_indexing(rows, indices)


def is_single(X: Data) -> bool:
    """Whether scikit-learn would answer in float32."""
    if type(X) is np.ndarray:
        return bool(X.dtype == _FLOAT_TYPES[1])
    return _dtype_names(X) <= _SINGLE_TYPES


def in_dtype_of(X: Data, values: Floats) -> Matrix:
    return values.astype(np.float32) if is_single(X) else values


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


def nearest_centers(centers: Data) -> KMeansResult:
    """A model for ``predict`` and ``transform``."""
    centers = np.ascontiguousarray(centers, np.float64).view()
    return KMeansResult(
        {"centers": centers, "metric": "euclidean"}, _input.Schema(centers.shape[1])
    )


class CentersMixin:
    """Shows centres in the precision of the input, but labels by the float64 ones of the fit.

    So ``predict`` gives ``labels_`` even for rows within rounding of a border.
    """

    _centers_name: ClassVar[str] = "cluster_centers_"

    def _show_centers(self, centers: Floats, *, as_single: bool) -> None:
        """``centers`` must be the estimator's own, since users may change them."""
        setattr(self, self._centers_name, centers.astype(np.float32) if as_single else centers)
        self._unrounded = centers if as_single else None
        self._n_features_out = len(centers)

    def _centers(self) -> Floats:
        """The centres of the fit, or what a user has made of them."""
        shown, unrounded = getattr(self, self._centers_name), vars(self).get("_unrounded")
        is_intact = unrounded is not None and np.array_equal(shown, unrounded.astype(np.float32))
        return np.ascontiguousarray(unrounded if is_intact else shown, np.float64)


class WeightedClusterMixin(ClusterMixin):
    """For estimators whose ``fit`` takes weights."""

    def fit_predict(self, X: Data, y: None = None, sample_weight: Data = None) -> Labels:
        """Fit, and give each row's cluster."""
        labels: Labels = self.fit(X, sample_weight=sample_weight).labels_
        return labels


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """For estimators whose ``transform`` gives a column for each cluster."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
