"""Reading the arguments of ``fit``, which is the same for every estimator in this package."""

from functools import partial
from typing import Any

from sklearn.utils import get_tags

from sidelearn._base.estimators import PRIVILEGED_REQUESTED
from sidelearn._base.rows import Rows, read_rows
from sidelearn._meta.inspection import name_dense_only
from sidelearn._meta.transformers import with_encoded_privileged
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Data


class PrivilegedMixin:
    """For an estimator whose ``fit`` takes ``X_priv``."""

    __metadata_request__fit = PRIVILEGED_REQUESTED
    _children: tuple[str, ...] = ()  # the parameters that may be estimators which get X

    def _new_target(self: Any) -> Target:
        """Return the reader of ``y``."""
        if not get_tags(self).classifier_tags:
            return Values(allow_unlabeled=True)
        if self._takes_unlabeled:
            return Classes(allow_unlabeled=True, unlabeled=self.unlabeled)
        return Classes()

    def _read_rows(self: Any, X: Data, y: Data, X_priv: Data, **arguments: Any) -> Rows:
        """Return the checked training rows, and record their columns and classes.

        ``arguments`` are further ones of `read_rows`. Call this from ``fit`` itself, so that a
        warning points at the user's line.
        """
        for name in ("cv", "class_weight"):
            arguments[name] = getattr(self, name, None)  # a regressor has no class_weight
        arguments["encode_privileged"] = partial(
            with_encoded_privileged,
            transformer=self.priv_transformer,
            random_state=self.random_state,
        )
        arguments["needs_dense"] = name_dense_only(
            {name: getattr(self, name) for name in self._children}
        )
        arguments["allow_nan"] = get_tags(self).input_tags.allow_nan
        rows = read_rows(X, y, X_priv=X_priv, target=self._new_target(), **arguments)
        self._warn_if_missing(X_priv, stacklevel=5)
        self._record_inputs(rows)
        self._record_privileged(rows)
        return rows.with_copies()  # rounding shows only before the scaling
