"""Reading the arguments of ``fit``, which is the same for every estimator in this package."""

from typing import Any

from sklearn.utils import get_tags

from sidelearn._data.rows import Rows, read_rows
from sidelearn._learners.markers import check_minus_one
from sidelearn._typing import Data


def read_fit(model: Any, X: Data, y: Data, X_priv: Data, depth: int = 0, **arguments: Any) -> Rows:
    """Return the checked training rows, and record their columns and classes on ``model``.

    ``arguments`` are further ones of `read_rows`. ``depth`` counts the calls between ``fit`` and
    this one, so that a warning points at the user's line.
    """
    for name in ("cv", "priv_transformer", "random_state"):
        arguments[name] = getattr(model, name)
    allow_nan = get_tags(model).input_tags.allow_nan
    rows = read_rows(X, y, X_priv=X_priv, allow_nan=allow_nan, **arguments)
    model._warn_if_missing(X_priv, stacklevel=5 + depth)
    check_minus_one(rows)
    model._record_inputs(rows)
    model._record_privileged(rows)
    return rows
