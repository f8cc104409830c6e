import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import estimator_checks_generator

from sidelearn import KTLUPITransformer, SynergySurvival
from tests.estimators import ALL, LUPI, SYNERGY, quick, slow_if_ensemble, target_for


def privileged_of(X):
    try:
        return np.tanh(np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)[:, :2])
    except (TypeError, ValueError, IndexError, np.exceptions.ComplexWarning):
        return None  # X is bad on purpose, and the estimator must be the one to say so


class SuppliesPrivileged:
    """Makes privileged features from X, so that the checks run the transfer."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, X_priv=privileged_of(X), sample_weight=sample_weight)


class SuppliedTransformer(SuppliesPrivileged, KTLUPITransformer):
    """The checks want fit_transform to equal transform, so this one does not cross-fit.

    The transformer itself is checked too, without privileged features.
    """

    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


class SurvivalOfNumbers(SynergySurvival):
    """Takes the checks' numbers for times."""

    def fit(self, X, y, X_priv=None, sample_weight=None):
        y = None if y is None else target_for(self, check_array(y, ensure_2d=False))
        return super().fit(X, y, X_priv=X_priv, sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, target_for(self, y))


BASES = [SurvivalOfNumbers if cls is SynergySurvival else cls for cls in LUPI]
SUPPLIED = [type(f"Supplied{cls.__name__}", (SuppliesPrivileged, cls), {}) for cls in BASES]
globals().update({cls.__name__: cls for cls in SUPPLIED})  # where pickle looks for them


FOLDS = "The copies of a row are held out in other folds, or counted as more rows, than one is."
LAYER = "The hidden layer is standardised by, and anchored on, rows regardless of their weight."


def why_weights_are_not_copies(model):
    """Return why scikit-learn's checks of weights against repeated rows must fail."""
    params = model.get_params()
    if "hidden_layer" in params:
        return LAYER
    return FOLDS


def cases():
    # Without X_priv, the papers' LUPI estimators are only the first steps of the supplied ones.
    defaults = [cls() for cls in ALL if cls in SYNERGY or cls not in LUPI]
    for model in defaults + [quick(cls, cv=2) for cls in [*SUPPLIED, SuppliedTransformer]]:
        reason = why_weights_are_not_copies(model)
        for estimator, check in estimator_checks_generator(model):
            name = getattr(check, "func", check).__name__
            fails = name.startswith("check_sample_weight_equivalence")
            fails &= type(model) is not KTLUPITransformer  # without X_priv it has no folds
            xfail = pytest.mark.xfail(fails, reason=reason, raises=AssertionError, strict=True)
            marks = [xfail, *slow_if_ensemble(type(model))]
            yield pytest.param(estimator, check, marks=marks, id=f"{type(model).__name__}-{name}")


@pytest.mark.filterwarnings("ignore::sidelearn.exceptions.MissingPrivilegedWarning")
@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_scikit_learn_checks(estimator, check):
    check(estimator)
