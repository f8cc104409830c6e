"""What our estimators call to fit, and then to query, a child estimator."""

from typing import Any

from sidelearn._meta.fitting import fit_child
from sidelearn._meta.groups import takes_listed_splits
from sidelearn._meta.metadata import require_weights, weight_argument
from sidelearn._meta.probabilities import PlattClassifier, fit_probabilistic, with_probabilities
from sidelearn._meta.regressors import StandardizedRegressor, fit_regressor
from sidelearn._meta.semi_supervised import (
    SEMI_SUPERVISED,
    CodedClassifier,
    fit_semi_supervised,
    learns_from_unlabeled,
)
from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import densify
from sidelearn._typing import Array, Data

__all__ = [
    "SEMI_SUPERVISED",
    "CodedClassifier",
    "PlattClassifier",
    "StandardizedRegressor",
    "fit_child",
    "fit_probabilistic",
    "fit_regressor",
    "fit_semi_supervised",
    "learns_from_unlabeled",
    "named_columns",
    "require_weights",
    "takes_listed_splits",
    "weight_argument",
    "with_probabilities",
]


def named_columns(estimator: Any, X: Array) -> Data:
    """Return ``X`` under the column names that a frozen estimator was fitted with, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or len(names) != X.shape[1]:
        return X

    pandas = import_extra("pandas", "examples")
    return pandas.DataFrame(densify(X), columns=names).infer_objects()
