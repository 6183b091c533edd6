"""Which part of the plane a picture shows, when a few far rows would shrink the rest to specks."""

import numpy as np

from .._types import Flags, Floats, Labels

#: Lengths are in spans: the distance from the 10th to the 90th percentile along an axis.
#: An axis up to this long is shown whole. A longer one ends this far beyond those percentiles.
_LONGEST_WHOLE, _MARGIN = 15, 2
#: This share of the rows may always be outside, and the larger one if most clusters stay inside.
_FEW, _MOST_OUTSIDE = 0.01, 0.1


def rows_inside(coordinates: list[Floats], labels: Labels) -> Flags:
    inside = np.ones(len(labels), bool)
    for values in coordinates if len(labels) else ():
        low, high = (
            np.quantile(values, 0.1, method="lower"),
            np.quantile(values, 0.9, method="higher"),
        )
        if 0 < _LONGEST_WHOLE * (span := high - low) < np.ptp(values):
            inside &= (values >= low - _MARGIN * span) & (values <= high + _MARGIN * span)
    n_outside = np.count_nonzero(~inside)
    if n_outside <= _FEW * len(labels):
        return inside
    n_shown, n_clusters = (
        np.count_nonzero(np.bincount(each + 1)[1:]) for each in (labels[inside], labels)
    )
    is_fair = n_outside <= _MOST_OUTSIDE * len(labels) and 2 * n_shown >= n_clusters
    return inside if is_fair else np.ones(len(labels), bool)
