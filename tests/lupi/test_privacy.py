"""Attempts to recover the privileged values of training rows from a stored model.

Whoever tries has the pickle, and the ``X`` and ``y`` of the training rows. Each attempt is also
made on a fit without ``X_priv``, and on a fit that keeps the values, where it must succeed.
"""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise_distances_argmin

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    KTLUPITransformer,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    SVMPlusClassifier,
)
from sidelearn._learners.ridge import TunedRidge
from sidelearn.exceptions import MissingPrivilegedWarning

N = 120
TRANSFERS = [KTLUPIClassifier, KTLUPIRegressor, SKTLUPIClassifier, SKTLUPIRegressor]


def study(n_columns=4, seed=0):
    """X predicts part of the assay, and nothing of the diagnosis. Both bear on y."""
    rng = np.random.default_rng(seed)
    X, diagnosis = rng.normal(size=(N, n_columns)), rng.integers(2, size=N)
    assay = X[:, 0] + 0.7 * rng.normal(size=N)
    return X, np.c_[assay, diagnosis], 1 * (assay + diagnosis + 0.3 * rng.normal(size=N) > 0.5)


def margin_study(seed):
    """The label is the sign of the one privileged column, which X predicts in part."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 30))
    margin = X[:, 0] + 0.7 * rng.normal(size=N)
    return X, margin[:, np.newaxis], 1 * (margin > 0)


def parts(thing, seen):
    """Yield every object that a model holds."""
    if id(thing) not in seen and not isinstance(thing, type):
        seen[id(thing)] = thing
        yield thing
        held = thing if isinstance(thing, list | tuple | dict) else getattr(thing, "__dict__", ())
        for part in held.values() if isinstance(held, dict) else held:
            yield from parts(part, seen)


def guesses(model, X):
    """Yield what can be had for each training row: stored values, multipliers, and kernel sums."""
    model = pickle.loads(pickle.dumps(model))
    if hasattr(model, "transform"):
        yield from model.transform(X).T
    else:
        yield getattr(model, "decision_function", model.predict)(X)
    for part in parts(model, {}):
        if isinstance(part, np.ndarray) and part.dtype.kind == "f" and N in part.shape:
            yield from np.moveaxis(part, part.shape.index(N), -1).reshape(-1, N)
        elif isinstance(part, KTLUPITransformer):
            yield from part.predict_privileged(X).T
        elif hasattr(part, "transfer_"):
            yield from part.predict_privileged(X).T
            final = getattr(part, "classifier_", None) or part.final_regressor_
            yield getattr(final, "decision_function", final.predict)(part.transfer_.transform(X))
        elif hasattr(part, "support_vectors_") and not hasattr(model, "predict_privileged"):
            scaled = getattr(model, "student_", model).scaler_.transform(X)
            rows = pairwise_distances_argmin(part.support_vectors_, scaled)
            yield np.bincount(rows, part.dual_coef_[0], N)


def recovered(model, X, y, secret):
    """Return the best correlation of a guess with the secret, beyond what X and y tell of it."""
    sign = 2 * y - 1
    known = np.c_[np.ones(N), X[:, :30], y, sign * X[:, 0]]
    found = np.column_stack([guess * factor for guess in guesses(model, X) for factor in (1, sign)])
    both = np.c_[secret, np.nan_to_num(found, posinf=0)]
    rest = both - known @ np.linalg.lstsq(known, both, rcond=None)[0]
    rest = rest[:, rest.std(axis=0) > 1e-9]
    return abs(np.corrcoef(rest.T)[0, 1:]).max()


def fit_without(model, X, y):
    with pytest.warns(MissingPrivilegedWarning):
        return model.fit(X, y)


@pytest.mark.parametrize("n_columns", [4, 150])
@pytest.mark.parametrize("cls", [*TRANSFERS, SVMPlusClassifier, DistillationClassifier])
def test_a_default_fit_tells_little_more_than_one_without_privileged_values(cls, n_columns):
    X, X_priv, y = study(n_columns)
    model = cls(random_state=0).fit(X, y, X_priv=X_priv)
    plain = fit_without(cls(random_state=0), X, y)
    for secret in X_priv.T:
        assert recovered(model, X, y, secret) < max(recovered(plain, X, y, secret) + 0.1, 0.35)


@pytest.mark.parametrize(
    "model", [KTLUPIClassifier("linear"), SVMPlusClassifier(keep_privileged=True)]
)
def test_the_attempt_succeeds_where_the_values_are_kept(model):
    X, X_priv, y = study(150)
    assert recovered(model.fit(X, y, X_priv=X_priv), X, y, X_priv[:, 1]) > 0.9


@pytest.mark.parametrize(
    "model", [SVMPlusClassifier(), DistillationClassifier(imitation=1, temperature=1)]
)
def test_multiplying_out_a_kernel_model_does_not_give_a_privileged_margin(model):
    results = []
    for seed in range(3):
        X, X_priv, y = margin_study(seed)
        margin = X_priv[:, 0]
        default, exact = (
            clone(model).set_params(keep_privileged=keep).fit(X, y, X_priv=margin)
            for keep in (False, True)
        )
        # This leaves the exact kernel model alone to tell the margin.
        exact.teacher_proba_ = exact._priv_centers_ = exact._priv_coef_ = None
        plain = fit_without(clone(model), X, y)
        results.append([recovered(fit, X, y, margin) for fit in (default, exact, plain)])
    found, kept, baseline = np.transpose(results)
    assert found.max() < 0.45
    assert np.mean(found - baseline) < np.mean(kept - baseline) / 2


def solved_noise(model, seed=0, form=np.asarray, copies=1):
    """Undo a wide transfer's shrinkage. Return the correlation with the noise, and the model's R².

    Exact coefficients are A'(AA' + alpha)^-1 b, which gives all of b.
    """
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(2, N))
    X = np.outer(signal, rng.normal(size=300)) + rng.normal(size=(N, 300))
    rows = np.tile(np.arange(N), copies)
    model.fit(form(X[rows]), signal[rows], X_priv=(signal + 0.5 * noise)[rows])

    A = X - X.mean(axis=0)
    ridge = model.transfer_.estimators_[0]
    dual = np.linalg.lstsq(A.T, ridge.coef_[0], rcond=None)[0]
    solved = A @ ridge.coef_[0] + ridge.alpha_[0] / copies * dual
    return np.corrcoef(solved - signal, noise)[0, 1], model.transfer_scores_["priv0"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("cls", [KTLUPIRegressor, KTLUPITransformer])
def test_undoing_the_shrinkage_of_a_wide_transfer_does_not_give_the_noise(cls, form, copies):
    exact, exact_r2 = solved_noise(cls(TunedRidge(), scale=False), form=form, copies=copies)
    rounded, rounded_r2 = solved_noise(cls("ridge", scale=False), form=form, copies=copies)

    assert min(exact_r2, rounded_r2) > 0.6
    assert exact > 0.99
    assert rounded < 0.5


def assert_within_the_stated_bounds(default, plain=None):
    """Check the table in docs/saving.md. The correlations have a row for each data set."""
    assert np.max(default) < 0.7
    assert np.mean(default, axis=0).max() < 0.45

    if plain is not None:
        assert np.max(plain) < 0.5
        assert np.mean(plain, axis=0).max() < 0.35


def attempts(cls, studies):
    """Return what is recovered of each column from default fits, and from fits without X_priv."""
    default, plain = [], []
    for X, X_priv, y in studies:
        with_priv = cls(random_state=0).fit(X, y, X_priv=X_priv)
        without_priv = fit_without(cls(random_state=0), X, y)
        default.append([recovered(with_priv, X, y, secret) for secret in X_priv.T])
        plain.append([recovered(without_priv, X, y, secret) for secret in X_priv.T])
    return default, plain


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_study",
    [partial(study, 4), margin_study, partial(study, 150)],
    ids=["4 features", "30 features", "150 features"],
)
@pytest.mark.parametrize(
    "cls", [*TRANSFERS, KTLUPITransformer, SVMPlusClassifier, DistillationClassifier]
)
def test_the_stated_bounds_hold_for_each_estimator(cls, make_study):
    studies = [make_study(seed) for seed in range(4)]
    assert_within_the_stated_bounds(*attempts(cls, studies))


@pytest.mark.slow
def test_the_stated_bounds_hold_for_many_wide_transfers():
    studies = [study(150, seed) for seed in range(100)]
    assert_within_the_stated_bounds(*attempts(KTLUPITransformer, studies))


@pytest.mark.slow
def test_the_stated_bounds_hold_when_the_shrinkage_is_undone():
    model = KTLUPITransformer(scale=False)
    correlations = [solved_noise(model, seed)[0] for seed in range(100)]
    assert_within_the_stated_bounds(np.abs(correlations))


@pytest.mark.parametrize("n_columns", [4, 150])
@pytest.mark.parametrize("cls", TRANSFERS)
def test_a_column_that_X_cannot_predict_leaves_no_trace(cls, n_columns):
    X, X_priv, y = study(n_columns)
    orders = (np.arange(N), np.random.default_rng(1).permutation(N))
    first, second = (cls(random_state=0).fit(X, y, X_priv=X_priv[order, 1]) for order in orders)
    assert_allclose(first.predict_privileged(X), X_priv[:, 1].mean())
    assert_allclose(second.predict_privileged(X), X_priv[:, 1].mean())
    assert_array_equal(*(getattr(m, "predict_proba", m.predict)(X) for m in (first, second)))


@pytest.mark.parametrize("n_columns", [4, 150])
def test_a_stored_transformer_tells_no_more_than_a_stored_classifier(n_columns):
    X, X_priv, y = study(n_columns)
    transformer = KTLUPITransformer()
    transformer.fit_transform(X, X_priv=X_priv)
    plain = fit_without(KTLUPITransformer(), X, y)
    for secret in X_priv.T:
        found = recovered(transformer, X, y, secret)
        assert found < max(recovered(plain, X, y, secret) + 0.1, 0.35)

    assert_allclose(transformer.predict_privileged(X)[:, 1], X_priv[:, 1].mean())
    assert_array_equal(transformer.transform(X)[:, -1], 0)


def test_the_correcting_function_needs_the_rows():
    X, X_priv, y = study()
    with pytest.raises(ValueError, match="keep_privileged=True"):
        SVMPlusClassifier(1).fit(X, y, X_priv=X_priv).correcting_function(X_priv)
