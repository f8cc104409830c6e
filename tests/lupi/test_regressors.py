import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from problems.experiments import hidden_quantity, transfer_errors
from sidelearn import (
    ELMClassifier,
    ELMRegressor,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
)
from tests.helpers import make_problem

X, X_priv, labels = make_problem(150)
y = 5 + X[:, 0] + np.sin(X_priv[:, 0])


def centered_ridge(**params):
    return TransformedTargetRegressor(
        KernelRidge(kernel="rbf", **params), transformer=StandardScaler(with_std=False)
    )


def plain_rule(source, rest):
    Z = np.c_[X, LinearRegression().fit(X[source], X_priv[source]).predict(X)]
    Z = StandardScaler().fit(Z[rest]).transform(Z)
    return centered_ridge(alpha=0.1, gamma=0.2).fit(Z[rest], y[rest]).predict(Z)


def test_kt_is_kernel_ridge_on_the_augmented_features():
    model = KTLUPIRegressor("linear", C=10, gamma=0.2).fit(X, y, X_priv=X_priv)
    assert_allclose(model.predict(X), plain_rule(slice(None), slice(None)))


@pytest.mark.parametrize(("combiner", "reduce"), [("mean", np.mean), ("median", np.median)])
def test_skt_combines_one_rule_for_each_fold(combiner, reduce):
    model = SKTLUPIRegressor("linear", C=10, gamma=0.2, combiner=combiner).fit(X, y, X_priv=X_priv)
    rules = [plain_rule(model.folds_ == k, model.folds_ != k) for k in range(5)]
    assert_allclose(model.predict(X), reduce(rules, axis=0))


@pytest.mark.parametrize("scoring", [None, "neg_median_absolute_error", "neg_max_error"])
def test_tuning_matches_grid_search(scoring):
    noisy = y + np.random.default_rng(0).standard_t(2, 150) / 5
    Cs, gammas, cv = [0.1, 1, 10, 1000], [0.003, 0.03, 0.3], KFold(3)
    model = KTLUPIRegressor("drop", C=Cs, gamma=gammas, cv=cv, scoring=scoring, scale=False)
    grid = {"regressor__alpha": 1 / np.array(Cs), "regressor__gamma": gammas}
    search = GridSearchCV(
        centered_ridge(), grid, cv=cv, scoring=scoring or "neg_mean_squared_error"
    )
    assert_allclose(model.fit(X, noisy).predict(X), search.fit(X, noisy).predict(X))


def test_a_smooth_hidden_quantity_cuts_the_error_by_a_fifth():
    plain, kt, skt = np.mean([transfer_errors(*hidden_quantity(s), s) for s in range(5)], axis=0)
    assert max(kt, skt) < 0.8 * plain


NETWORK = {"hidden_layer_sizes": 10, "solver": "lbfgs", "alpha": 1.0, "max_iter": 2000, "tol": 1e-2}


@pytest.mark.parametrize(
    "cls", [KTLUPIRegressor, SKTLUPIRegressor, KTLUPIClassifier, SKTLUPIClassifier]
)
@pytest.mark.parametrize(
    ("regressor", "classifier"),
    [(MLPRegressor(**NETWORK), MLPClassifier(**NETWORK)), (ELMRegressor(50), ELMClassifier(50))],
    ids=["mlp", "elm"],
)
def test_networks_as_transfer_and_final_model(cls, regressor, classifier):
    classifies = "classifier" in cls().get_params()
    final, target = (
        ({"classifier": classifier}, labels) if classifies else ({"final_regressor": regressor}, y)
    )
    model = cls(regressor, random_state=0, **final).fit(X[:100], target[:100], X_priv=X_priv[:100])
    assert model.score(X[100:], target[100:]) > 0.85
    assert model.transfer_scores_["priv0"] > 0.7


@pytest.mark.parametrize("n_rows", [6, 11])
def test_folds_with_an_undefined_score_are_left_out(n_rows):
    line = np.linspace(0, 1, n_rows)[:, None]
    assert (
        KTLUPIRegressor("drop", scoring="r2").fit(line, line[:, 0]).score(line, line[:, 0]) > 0.99
    )


def test_pipeline_as_the_transfer_gets_one_column_at_a_time():
    transfer = make_pipeline(SelectKBest(f_regression, k=2), LinearRegression())
    assert KTLUPIRegressor(transfer).fit(X, y, X_priv=X_priv).transfer_scores_["priv0"] > 0.95
