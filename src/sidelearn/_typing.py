"""Type aliases."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Whatever scikit-learn reads as rows: lists, arrays, data frames, sparse matrices.
Data: TypeAlias = Any
# A number fixes a setting, a sequence is a grid to search, None lets the estimator choose.
Grid: TypeAlias = float | Sequence[float] | Array | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None
Scale: TypeAlias = bool | Literal["auto", "robust"]
Seed: TypeAlias = int | np.random.RandomState | None
Splits: TypeAlias = list[tuple[Array, Array]]
