"""The base of the two-stage estimators: from X for every row, and from tests for some.

One estimator is fitted several times. The first stage reads X, and in training learns from X_priv
and from unlabelled rows if it can. What follows it is a `_plan`, which is made of these parts:

- `_priced_tests` reads the tests and encodes their columns, and `_order` puts them in order.
- `_stages` fits a model for each step of that order, under the weights of `_selection`.
- `_policy` says which rows take the next step, given the user's `_decision`.
- `_curve` reports what each budget gains in training, and `_evaluation` on other rows.
"""

from collections.abc import Collection
from copy import copy, deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._base import estimators as base
from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._meta import children
from sidelearn._meta.inspection import seeded_clone
from sidelearn._meta.privileged_cells import missing_cells
from sidelearn._meta.raw_tables import read_raw_rows, target_for
from sidelearn._solvers.arrays import or_ones, take
from sidelearn._splitting.splits import DEFAULT_FOLDS
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import labels, privileged
from sidelearn._validation.features import (
    as_raw_table,
    count_rows,
    feature_names,
    is_dict_of_columns,
)
from sidelearn.two_stage._curve import BudgetCurve
from sidelearn.two_stage._decision import Decision, check_cutoff
from sidelearn.two_stage._evaluation import PolicyEvaluation, evaluate_policy
from sidelearn.two_stage._plan import Plan
from sidelearn.two_stage._priced_tests import Tests, describe_tests, read_tests
from sidelearn.two_stage._stages import StageFitter


class TwoStage(Estimator):
    """Fits the stages, and offers the policy. A subclass says what is decided."""

    __metadata_request__fit = __metadata_request__predict = base.PRIVILEGED_REQUESTED
    __metadata_request__predict_proba = base.PRIVILEGED_REQUESTED
    __metadata_request__decision_function = base.PRIVILEGED_REQUESTED
    # Cross-validation then scores the same, with metadata routing and without.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"X_priv": False}
    _takes_unlabeled = True
    _default: ClassVar[Any]

    estimator: Any
    tests: Tests
    budget: float
    cutoff: float | None
    cv: Any
    n_jobs: int | None
    random_state: Seed
    verbose: int

    _plan_: Plan | None

    @property
    def _estimator(self) -> Any:
        if self.estimator is None:
            return self._default()
        return self.estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator).input_tags
        return tags

    @base.fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit the stages, and learn from held-out rows which tests are worth buying for whom.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            The target. A missing value marks an unlabelled row, which only the first stage can use.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing. Without
            them, fit warns and there is no second stage.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in both stages, in the loss and in the budget.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        _check_budget(self.budget)
        rows = self._read_rows(X, y, X_priv, sample_weight, groups)
        self._check_decision(rows)

        self._plan_ = None
        if rows.has_privileged:
            self._plan_ = Plan(read_tests(self.tests, rows.X_priv))
        self._decision_settings_ = self._decision_settings()

        fitter = StageFitter(self._new_estimator, self.n_jobs)
        with config_context(enable_metadata_routing=False):
            self.first_stage_ = fitter.fit(rows, join=False, verbose=self.verbose)
            self._decision_ = self._new_decision(rows)

            if self._plan_ is not None:
                first = fitter.held_out(self.first_stage_, rows, join=False, verbose=self.verbose)
                self._plan_.fit(
                    fitter,
                    rows[rows.labeled],
                    first_stage=self.first_stage_,
                    first=first[rows.labeled],
                    decision=self._decision_,
                )

        self._record_plan()
        return self

    def _check_decision(self, rows: Rows) -> None:
        check_cutoff(self.cutoff, rows.n_classes)

    def _new_decision(self, rows: Rows) -> Decision:
        raise NotImplementedError

    def _decision_settings(self) -> dict[str, Any]:
        return {"cutoff": self.cutoff, "tests": describe_tests(self.tests)}

    def _read_rows(self, X: Data, y: Data, X_priv: Data, weights: Data, groups: Data) -> Rows:
        """Return the raw rows of positive weight, having recorded their columns."""
        estimator = self._estimator
        if is_classifier(self):
            Classes().check_estimator(estimator, "estimator")
        else:
            Values().check_estimator(estimator, "estimator")

        if self.estimator is None:
            X = as_raw_table(X)
        rows = read_raw_rows(
            estimator,
            _indexable(X),
            y,
            target=target_for(estimator, y),
            X_priv=X_priv,
            sample_weight=weights,
            groups=groups,
            cv=self.cv,
            keep_cv=True,
        )
        self._warn_if_missing(X_priv, stacklevel=5)

        self._target_: Target = rows.target
        self.priv_feature_names_in_ = np.array(privileged.column_names(rows.X_priv), dtype=object)
        if np.ndim(rows.X) == 2 or hasattr(rows.X, "columns"):  # a pipeline may take texts
            header = replace(rows.header, feature_names=feature_names(rows.X))
            self._record_inputs(replace(rows, header=header))
        if is_classifier(self):
            self.classes_ = rows.classes
            self._marker_ = rows.target.marker

        if not rows.weights.all():
            rows = rows[rows.weights > 0]
        if np.ptp(rows.weights) == 0:
            return replace(rows, sample_weight=None)
        if rows.sources is None:
            return rows
        return replace(rows, sample_weight=rows.weights / rows.weights.max())

    def _new_estimator(self, rows: Rows, verbose: int) -> Any:
        if self.estimator is None:
            return self._default(
                cv=rows.cv,
                n_jobs=self.n_jobs,
                random_state=self.random_state,
                verbose=verbose,
            )

        estimator = seeded_clone(self.estimator, self.random_state)
        if rows.n_classes:
            return _with_probabilities(estimator)
        return estimator

    def _record_plan(self) -> None:
        self.second_stage_ = None
        self.second_weight_ = 0.0
        self.prices_ = {}
        self.test_order_ = []

        plan = self._plan_
        if plan is None:
            return

        names = plan.tests.names
        self.prices_ = dict(zip(names, plan.tests.prices.tolist(), strict=True))
        self.test_order_ = [names[test] for tests in plan.order for test in tests]
        if plan.steps:
            self.second_stage_ = plan.steps[-1].model.final
            self.second_weight_ = plan.steps[-1].weight

    # The policy

    def priority(self, X: Data) -> Array:
        """Return a number for each row, which is higher where measuring it is worth more.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be measured.

        Returns
        -------
        ndarray of shape (n_samples,)
            Only their order has a meaning.
        """
        plan = self._fitted_plan("priority")
        return plan.policy.priorities(0, _indexable(X), self._predictions(X))

    def should_measure(self, X: Data, budget: float | None = None) -> Array:
        """Tell for each row whether to order any test.

        The threshold on `priority` comes from the fit, so it serves one row at a time. Only rows
        that tie with it are chosen by lot. To spend an exact budget on a batch, sort by `priority`.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be measured.
        budget : float, optional
            In place of the estimator's ``budget``.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
        """
        return self._next_tests("should_measure", X, None, budget, unavailable=()) >= 0

    def next_test(
        self,
        X: Data,
        *,
        X_priv: Data = None,
        budget: float | None = None,
        unavailable: Collection[Any] = (),
    ) -> Array:
        """Return for each row the name of the test to order next, or None if it is time to decide.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be tested.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their results so far. A test without any value counts as not yet ordered.
        budget : float, optional
            In place of the estimator's ``budget``.
        unavailable : list of names, default=()
            Tests that gave these rows no result, or cannot be done. The policy goes on without.

        Returns
        -------
        ndarray of object, of shape (n_samples,)
        """
        chosen = self._next_tests("next_test", X, X_priv, budget, unavailable)

        names = np.full(len(self.prices_) + 1, None)  # the last is for -1
        for number, name in enumerate(self.prices_):
            names[number] = name
        return names[chosen]

    def apply_policy(self, X: Data, X_priv: Data, budget: float | None = None) -> Data:
        """Replay the policy on complete records, and return only the results that it would buy.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be tested.
        X_priv : table or array-like of shape (n_samples, n_privileged)
            All their results. It is not changed.
        budget : float, optional
            In place of the estimator's ``budget``.

        Returns
        -------
        table or ndarray of shape (n_samples, n_privileged)
            A copy of ``X_priv``, in which every other cell is missing. Pass it to `predict`.
        """
        plan = self._plan_with_steps("apply_policy")
        bought, _ = self._replay(X, X_priv, budget)
        return plan.tests.only_bought(privileged.as_table(X_priv), bought)

    def budget_curve(self) -> BudgetCurve:
        """Return the held-out loss at each budget, beside a random choice and a fixed panel.

        The result prints its conclusion, and has ``to_frame()`` and ``plot()``.
        """
        return self._fitted_plan("budget_curve").curve

    def evaluate(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data,
        budget: float | None = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> PolicyEvaluation:
        """Score the policy on other rows, beside testing nobody and testing everybody.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that the fit did not see.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing are ignored.
        X_priv : table or array-like of shape (n_samples, n_privileged)
            All their results. A test that is bought costs its price even if it has no value.
        budget : float, optional
            In place of the estimator's ``budget``.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are taken as correlated, which widens the intervals.

        Returns
        -------
        PolicyEvaluation
            It prints, and has ``to_frame()`` and ``plot()``.
        """
        plan = self._plan_with_steps("evaluate")
        prices = plan.tests.prices
        labels.refuse_other_order(X, y=y, sample_weight=sample_weight, groups=groups)
        bought, under_policy = self._replay(X, X_priv, budget)

        n_rows = len(bought)
        truth, labeled = self._read_truth(y, n_rows)
        weights = labels.check_sample_weight(sample_weight, n_rows, ignored=~labeled)
        weights = or_ones(weights, n_rows)
        codes = labels.check_groups(groups, n_rows, ignored=~labeled)
        used = labeled & (weights > 0)
        if not used.any():
            raise ValueError("y has no labelled row of positive weight. Pass rows with outcomes.")

        evaluation = evaluate_policy(
            y=truth[used],
            weights=weights[used],
            groups=take(codes, used),
            predictions={
                "nobody": self._predictions(X)[used],
                "policy": under_policy[used],
                "everybody": self._predictions(X, X_priv)[used],
            },
            costs={
                "nobody": np.zeros(used.sum()),
                "policy": bought[used] @ prices,
                "everybody": np.full(used.sum(), prices.sum()),
            },
            bought=dict(zip(self.prices_, bought[used].T, strict=True)),
            decision=self._decision(),
            classes=self._target_.classes,
        )

        have_results = plan.tests.have_results(self._encode(X, X_priv, n_rows))[used]
        if not have_results.all():
            evaluation.sentences.append(
                f"These records lack {1 - have_results.mean():.1%} of the tests' results. Such a "
                "test costs its price and gains nothing here, so testing may do better in use."
            )
        return evaluation

    def without_second_stage(self) -> Self:
        """Return a copy to hand over. It predicts from ``X``, and says whom to test first.

        It lacks the models of the tests' results, which hold privileged values. Its first stage
        guards those as its estimator does.
        """
        check_is_fitted(self)

        small = copy(self)
        if self._plan_ is not None:
            small._plan_ = self._plan_.handed_over()
        small._record_plan()
        return deepcopy(small)

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, X_priv: Data = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on the labelled rows.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        check_is_fitted(self)
        labels.refuse_other_order(X, y=y, sample_weight=sample_weight)

        tables = {}
        if X_priv is not None:
            tables["X_priv"] = privileged.check_alignment(X_priv, X, y, count_rows(X))

        if is_classifier(self):
            return base.score_classes(self, X, y, sample_weight, **tables)
        return base.score_values(self, X, y, sample_weight, **tables)

    # Their shared steps

    def _read_truth(self, y: Data, n_rows: int) -> tuple[Array, Array]:
        """Return ``y`` as the fit coded it, and which rows have it."""
        raise NotImplementedError

    def _predictions(self, X: Data, X_priv: Data = None) -> Array:
        """Return the class probabilities, or the values as a column."""
        check_is_fitted(self)
        first = self._target_.predictions_of(self.first_stage_, X)
        if X_priv is None:
            return first

        V = self._encode(X, X_priv, len(first))
        return self._plan_with_steps("X_priv").predict(_indexable(X), V, first)

    def _next_tests(
        self, method: str, X: Data, X_priv: Data, budget: float | None, unavailable: Collection[Any]
    ) -> Array:
        plan = self._fitted_plan(method)
        share = self._budget(budget)
        predictions = self._predictions(X)

        have_results = np.zeros((len(predictions), len(self.prices_)), dtype=bool)
        if X_priv is not None and not missing_cells(privileged.as_table(X_priv)).all():
            V = self._encode(X, X_priv, len(predictions))
            have_results = plan.tests.have_results(V)
            predictions = plan.predict(_indexable(X), V, predictions)

        for name in unavailable:
            if name not in self.prices_:
                raise ValueError(
                    f"unavailable has {name!r}, which is no test. Pass a list of some of "
                    f"{list(self.prices_)}."
                )
            have_results[:, plan.tests.names.index(name)] = True
        return plan.next_tests(_indexable(X), have_results, predictions, share)

    def _replay(self, X: Data, X_priv: Data, budget: float | None) -> tuple[Array, Array]:
        """Return by row which tests the policy buys, and its predictions."""
        plan = self._fitted_plan("The policy")
        share = self._budget(budget)
        if X_priv is None:
            raise ValueError("X_priv is None. Pass the results of all tests, to replay the policy.")

        first = self._predictions(X)
        return plan.replay(_indexable(X), self._encode(X, X_priv, len(first)), first, share)

    def _encode(self, X: Data, X_priv: Data, n_rows: int) -> Array:
        plan = self._plan_with_steps("X_priv")
        table = privileged.check_alignment(X_priv, X, None, n_rows)
        privileged.check_privileged_columns(table, self.priv_feature_names_in_.tolist())
        return plan.tests.encode(table)

    def _budget(self, budget: float | None) -> float:
        if budget is None:
            return _check_budget(self.budget)
        return _check_budget(budget)

    def _decision(self) -> Decision:
        """Return the decision of the fit, unless its parameters have changed since."""
        check_is_fitted(self)
        for name, value in self._decision_settings().items():
            fitted = self._decision_settings_[name]
            if value != fitted:
                raise ValueError(
                    f"{name} is {value!r}, but the policy was fitted for {fitted!r}. Refit it."
                )
        return self._decision_

    def _fitted_plan(self, name: str) -> Plan:
        """Return the plan, for a use of its policy."""
        self._decision()
        if self._plan_ is None:
            raise ValueError(f"{name} needs a second stage, but fit got no X_priv. Refit with it.")
        return self._plan_

    def _plan_with_steps(self, name: str) -> Plan:
        check_is_fitted(self)
        if self._plan_ is None:
            raise ValueError(f"{name} needs a second stage, but fit got no X_priv. Refit with it.")
        if not self._plan_.steps:
            raise ValueError(
                f"{name} needs the second stage, which this copy from without_second_stage lacks. "
                "Use the full model."
            )
        return self._plan_


def _check_budget(budget: Any) -> float:
    is_number = isinstance(budget, Real) and not isinstance(budget, bool)
    if not (is_number and 0 <= budget <= 1):
        raise ValueError(
            f"budget must be a share from 0 to 1, not {budget!r}. Divide the mean cost of a row by "
            "the price of all tests."
        )
    return float(budget)


def _indexable(X: Data) -> Data:
    """Return a table whose rows can be selected. A list of texts stays one, for a vectorizer."""
    if is_dict_of_columns(X) or (isinstance(X, list | tuple) and np.ndim(X[0]) > 0):
        return as_raw_table(X)
    return X


def _with_probabilities(classifier: Any) -> Any:
    if not isinstance(classifier, Pipeline):
        return children.with_probabilities(classifier, DEFAULT_FOLDS)

    name, last = classifier.steps[-1]
    return classifier.set_params(**{name: _with_probabilities(last)})
