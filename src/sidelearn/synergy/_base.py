"""What the Synergy estimators share."""

from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._core.base import PRIVILEGED_REQUESTED, Estimator
from sidelearn._core.children import named_columns
from sidelearn._data.categories import Categories
from sidelearn._data.columns import as_raw_table
from sidelearn._data.dates import Dates, Durations, TimesOfDay
from sidelearn._data.features import check_same_columns, take_rows
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Target
from sidelearn._data.text import Text
from sidelearn._typing import Array, Data, Seed
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._entry import Member
from sidelearn.synergy._extras import (
    check_extras,
    nested_params,
    warn_of_frozen_leaders,
    with_extras,
)
from sidelearn.synergy._members import MEMBERS
from sidelearn.synergy._reading import read_tables
from sidelearn.synergy._summary import Census, Summary, summarize


class Synergy(Estimator):
    """Fits a blend to raw tables, for any kind of target.

    A search reaches the extra estimators by name, as in scikit-learn's own ensembles.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = PRIVILEGED_REQUESTED
    _takes_unlabeled = True
    _members: ClassVar[list[Member]] = MEMBERS

    extra_estimators: Any
    cv: Any
    n_jobs: int | None
    random_state: Seed
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | (nested_params(self.extra_estimators) if deep else {})

    def set_params(self, **params: Any) -> Self:
        self.extra_estimators = params.pop("extra_estimators", self.extra_estimators)
        names = {name for name in nested_params(self.extra_estimators) if "__" not in name}
        # An extra may be named "target", as the regressor's own parameter is. That one takes text.
        if "target" in names and isinstance(params.get("target"), str):
            self.target = params.pop("target")
        if names & params.keys():
            self.extra_estimators = [
                (name, params.pop(name, old)) for name, old in self.extra_estimators
            ]
        return super().set_params(**params)

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Encode the tables, fit every member that has its data, and weigh them.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, of labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            The target, which is missing in the unlabelled rows, or marked as ``unlabeled`` says.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out, and only predicted.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        raise NotImplementedError

    def _fit_blend(
        self, X: Data, y: Data, X_priv: Data, target: Target, **arguments: Any
    ) -> tuple[Rows, Array]:
        """Set the shared attributes. Return the rows, and the answers for the unlabelled ones."""
        parameters = self.get_params(deep=False).keys() - {"target"}
        extras = check_extras(self.extra_estimators, target, parameters)
        tables, self.encoder_ = read_tables(X, y, X_priv, target=target, cv=self.cv, **arguments)
        self._record_inputs(tables.raw)
        self._blend_ = Blend().fit(
            with_extras(self._members, extras),
            tables,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.estimators_ = {name: voice.model for name, voice in self._blend_.voices_.items()}
        self.weights_ = self._blend_.weights_
        self.held_out_scores_ = self._blend_.scores_
        self.held_out_score_ = self._blend_.score_
        warn_of_frozen_leaders(extras, self.held_out_scores_)

        rows = tables.encoded
        self._census_ = Census().fit(rows, self._blend_.n_unlabeled_)
        unlabeled = np.flatnonzero(~rows.labeled)
        if not len(unlabeled):
            return rows, np.empty((0, 1))
        read = (part[unlabeled] for part in self.encoder_.read(tables.raw.X))
        return rows, self._impute_and_answer(take_rows(tables.raw.X, unlabeled), *read)[0]

    def summary(self) -> Summary:
        """Return what the fit did, which prints as text and shows as tables in a notebook.

        It has how each column was read, the rows, the members' weights and scores, the blend's
        score beside a constant's and the linear member's, and the weight that the side data got.
        """
        check_is_fitted(self)
        return summarize(self.encoder_.describe(), self._blend_, getattr(self, "_census_", None))

    def compact(self) -> Self:
        """Return a copy that predicts the same, and holds only what prediction and `summary` need.

        It lacks ``transduction_``, the held-out answers and the members of weight 0, and its trees
        are packed. It holds rows of ``X``. Like the full model, it cannot be solved for ``X_priv``.
        """
        check_is_fitted(self)
        small = copy(self)
        small.__dict__.pop("transduction_", None)
        small._blend_ = self._blend_.compact()
        small.estimators_ = {name: voice.model for name, voice in small._blend_.voices_.items()}
        return deepcopy(small)

    def _answer(self, X: Data) -> Array:
        """Check the rows to predict, and return the blend's answers."""
        table = self._check_table(X)
        if self._is_probe(table):
            return self._blend_.mean_answer_[None]
        return self._impute_and_answer(table, *self.encoder_.read(table))[0]

    def _check_table(self, X: Data) -> Data:
        check_is_fitted(self, "_blend_")
        table = self.encoder_.with_known_columns(as_raw_table(X))
        check_same_columns(self, table)
        return table

    def _impute_and_answer(self, table: Data, X: Array, missing: Array) -> tuple[Array, Array]:
        """Return the answers, and their standard deviations over the imputed cells of ``X``."""
        if isinstance(table, np.ndarray) and self._blend_.reads_raw:
            table = named_columns(self, table)
        answers = self._blend_.answer(table, X)
        deviations = np.zeros_like(answers)
        for rows, draws in self.encoder_.imputations(X, missing):
            repeated = take_rows(table, np.tile(rows, len(draws)))
            found = np.array(
                np.split(self._blend_.answer(repeated, np.vstack([*draws])), len(draws))
            )
            X[rows], answers[rows] = draws.mean(axis=0), found.mean(axis=0)
            deviations[rows] = found.std(axis=0, ddof=1)
        return answers, deviations

    def _is_probe(self, table: Data) -> bool:
        """Tell whether this is the row of zeros by which MAPIE tests that a model is fitted.

        It is no row of a table with dates, or with text that an extra estimator reads itself.
        """
        if not (isinstance(table, np.ndarray) and table.shape[0] == 1 and table.dtype == float):
            return False
        readers = self.encoder_.readers_ or []
        is_strict = self._blend_.reads_raw and any(
            isinstance(r, Categories | Text) for r in readers
        )
        is_strict |= any(isinstance(r, Dates | Durations | TimesOfDay) for r in readers)
        return is_strict and not table.any() and hasattr(self._blend_, "mean_answer_")
