"""What the estimators of this package share: reading their input, and fitting their default SVM."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from sidelearn._base.rows import Rows, read_rows
from sidelearn._base.scorers import UserTable
from sidelearn._meta.children import fit_probabilistic
from sidelearn._meta.inspection import name_dense_only
from sidelearn._meta.transformers import with_encoded_privileged
from sidelearn._targets.base import Target
from sidelearn._typing import ClassWeight, Data, Seed
from sidelearn.svm._tuned import TunedSVC


class SupportsFit(Protocol):
    """Any estimator. ``BaseEstimator`` is untyped, so mypy would take any string for one."""

    def fit(self, *args: Any, **kwargs: Any) -> Any: ...


def read_privileged_rows(
    X: Data,
    y: Data,
    X_priv: Data,
    *,
    target: Target,
    sample_weight: Data,
    groups: Data,
    cv: Any,
    class_weight: ClassWeight,
    priv_transformer: SupportsFit | None,
    random_state: Seed,
    parts: Mapping[str, Any],
    allow_nan: bool,
) -> Rows:
    """Check the arguments of ``fit``, and return them with ``X_priv`` as numbers.

    ``parts`` holds the parameters, by name, that may be estimators which will get ``X``.
    """
    for name, part in parts.items():
        _refuse_precomputed(part, name)

    encode = partial(
        with_encoded_privileged,
        transformer=priv_transformer,
        random_state=random_state,
    )
    rows = read_rows(
        X,
        y,
        X_priv=X_priv,
        target=target,
        sample_weight=sample_weight,
        groups=groups,
        cv=cv,
        class_weight=class_weight,
        encode_privileged=encode,
        allow_nan=allow_nan,
        needs_dense=name_dense_only(parts),
    )

    # Duplicate rows are held out together. They are found now, since one that was rounded can be
    # recognised by its digits only before X is scaled.
    return rows.with_copies()


def _refuse_precomputed(part: Any, name: str) -> None:
    if isinstance(part, BaseEstimator) and get_tags(part).input_tags.pairwise:
        raise ValueError(
            f"{name}={type(part).__name__} expects a precomputed kernel or distances, but it is "
            "fitted to features: of some rows only, and with the privileged columns or their "
            "estimates appended. Pass the features as X, and give it the kernel as a function, "
            "as in SVC(kernel=my_kernel)."
        )


def fit_default_svm(svm: TunedSVC, rows: Rows, table: UserTable | None = None) -> Any:
    """Fit our own SVM to labelled rows, which are not checked again.

    ``table`` is the ``X`` that a callable ``scoring`` gets; by default it is that of ``rows``.
    """
    classes = np.unique(rows.y[rows.weights > 0])
    if len(classes) == 1:  # as a fold can have; the model is then a constant
        return fit_probabilistic(svm, rows)
    return svm.fit_rows(rows, table)
