"""Names for the array types that cross the API."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Labels: TypeAlias = NDArray[np.int32]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = NDArray[np.int64]
#: Two-dimensional, C-ordered, aligned float32 or float64.
Matrix: TypeAlias = NDArray[np.floating[Any]]
#: An array, nested lists, or a pandas, polars or Arrow table.
Data: TypeAlias = Any
#: A result's named arrays and scalars.
State: TypeAlias = dict[str, Any]
