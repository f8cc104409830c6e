"""What is lost when each privileged column is left out."""

from dataclasses import dataclass
from typing import Any

from sklearn.frozen import FrozenEstimator

from sidelearn._core.report import Report, Table
from sidelearn._data.parameters import privileged_parts
from sidelearn._runtime import import_extra
from sidelearn._typing import Array, Data, Seed
from sidelearn.model_selection._arms import Variant
from sidelearn.model_selection._columns import name_groups
from sidelearn.model_selection._metrics import fine_metric, require_one_metric
from sidelearn.model_selection._paired import PairedScores
from sidelearn.model_selection._plots import plot_differences
from sidelearn.model_selection._report import difference_table
from sidelearn.model_selection._statistics import Difference
from sidelearn.model_selection._study import Study, require_privileged


@dataclass(repr=False, eq=False)
class PrivilegedImportance(Report):
    """The result of `privileged_importance`.

    Attributes
    ----------
    importances : dict of str to (mean, low, high, p_value)
        By column or group, the score that is lost without it, with its 95% interval.
    losses : dict of str to ndarray
        The same loss on each split.
    metric : str
        The name of the score.
    """

    importances: dict[str, Difference]
    losses: dict[str, Array]
    metric: str = "score"

    def _ranked(self) -> dict[str, Difference]:
        return dict(sorted(self.importances.items(), key=lambda item: -item[1].mean))

    def _tables(self) -> list[Table]:
        return [difference_table(f"{self.metric} lost without", self._ranked())]

    def _conclusions(self) -> list[str]:
        needed = [name for name, loss in self._ranked().items() if loss.low > 0]
        if needed:
            return [f"The model is significantly worse without: {', '.join(needed)}."]
        return [
            "None is clearly needed by itself. Columns that stand in for each other need a group."
        ]

    def to_frame(self) -> Any:
        """Return a pandas table of each column's or group's mean, low, high and p_value."""
        pandas = import_extra("pandas", "examples")
        index = pandas.Index(list(self.importances), name="column")
        return pandas.DataFrame(list(self.importances.values()), index)

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses, largest first, by split and with their intervals; return the axes."""
        losses = {name: (self.losses[name], loss) for name, loss in self._ranked().items()}
        return plot_differences(losses, f"{self.metric} lost without it", {}, ax)


def privileged_importance(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    columns: Any = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedImportance:
    """Measure what each privileged column is worth, by fitting again without it.

    Columns that stand in for each other each look worthless alone, so name them as a group. Where
    the estimator has a ``priv_transformer``, which may need every column, a column's training rows
    are shuffled instead.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor whose ``fit`` takes ``X_priv``, or ``SynergySurvival``; or a
        pipeline, search or other wrapper around one.
    X : table, array-like or sparse matrix of shape (n_samples, n_features)
        Standard features.
    y : array-like of shape (n_samples,)
        Target. A row where it is missing, or marked as the estimator's ``unlabeled`` says, is
        never tested, and joins the training sets.
    X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,)
        Privileged features, row for row with ``X``.
    columns : list, dict or None, default=None
        The columns to leave out one at a time, by name or position; or a dict of name to the
        columns to leave out together. None is every column.
    cv : int, splitter, list of splits or None, default=None
        Splits the labelled rows. A number gives so many shuffled folds, stratified for a
        classifier. None is five such folds, repeated three times. A list numbers all rows.
    scoring : str, scorer or None, default=None
        Higher is better. None is the negated Brier score or squared error, or accuracy for a
        classifier without probabilities.
    sample_weight : array-like of shape (n_samples,), optional
        Weighs each row in every final estimator's fit, and in every score.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side of every split, outer and inner.
    test : {"auto", "rows", "splits"}, default="auto"
        Whether intervals come from each row's paired score, or more cautiously from each split's.
        "auto" is "rows" for the metrics that allow it.
    n_jobs : int or None, default=None
        Fits run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the splits, the shuffles, and whatever in an estimator has no seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    PrivilegedImportance

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import load_breast_cancer_privileged
    >>> from sidelearn.model_selection import privileged_importance
    >>> X, X_priv, y = load_breast_cancer_privileged()
    >>> columns = {"size": [0, 1, 2, 5, 6, 7, 8], "concavity": [3, 4, 9]}
    >>> result = privileged_importance(
    ...     KTLUPIClassifier(), X[:80], y[:80], X_priv=X_priv[:80], columns=columns, cv=3
    ... )
    >>> list(result.importances)
    ['size', 'concavity']
    """
    require_privileged(estimator, X_priv)
    if any(
        isinstance(getattr(part, "regressor", None), FrozenEstimator)
        for part in privileged_parts(estimator)
    ):
        raise ValueError(
            "estimator has a frozen regressor, which cannot be fitted again without a column. "
            "Pass it unfrozen."
        )
    require_one_metric(scoring)
    scoring = fine_metric(estimator) if scoring is None else scoring
    by_row = {"X_priv": X_priv, "sample_weight": sample_weight, "groups": groups}
    study = Study.plan(estimator, X, y, cv, scoring, test, random_state, **by_row)
    left_out = name_groups(columns, study.rows.X_priv)
    variants = {"all columns": Variant(estimator, "true")}
    for name, positions in left_out.items():
        variants[f"without {name}"] = Variant(estimator, "true", left_out=positions)
    trials = study.run(variants, study.splits, n_jobs, verbose)

    (metric,) = study.metrics
    paired = PairedScores(**study.scores(trials, study.splits, metric))
    full = paired.scores["all columns"]
    return PrivilegedImportance(
        {name: paired.difference("all columns", f"without {name}") for name in left_out},
        {name: full - paired.scores[f"without {name}"] for name in left_out},
        metric,
    )
