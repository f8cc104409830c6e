"""The verdicts of the two comparisons."""

from dataclasses import dataclass, field

import numpy as np

from sidelearn._core.report import Table
from sidelearn.model_selection._paired import Comparison


@dataclass(repr=False, eq=False)
class PrivilegedComparison(Comparison):
    """The result of `compare_privileged`.

    Attributes
    ----------
    scores : dict of str to ndarray
        The score on each split, by arm and baseline.
    test_to_train : float
        The ratio of test to labelled training rows, which corrects the test by split.
    metric : str
        The name of the score. `by_metric` has any others.
    transfer_scores : dict of str to float
        For KT and SKT, the mean held-out R² of each privileged column.
    predictions : dict of str to ndarray of shape (n_samples, n_classes) or (n_samples,)
        By arm, each row's probabilities or target, averaged over the splits that held it out. NaN
        where none did.
    y : ndarray of shape (n_samples,)
        What they predict. For times to an event, they are curves with a column for each of `times`.
    classes : ndarray or None
        The labels of their columns.
    """

    transfer_scores: dict[str, float] = field(default_factory=dict)

    _candidate = "lupi"
    _reference = "standard"
    _pairs = (
        ("lupi", "standard"),
        ("lupi", "shuffled"),
        ("shuffled", "standard"),
        ("all_features", "standard"),
    )

    @property
    def helps(self) -> bool:
        """Whether "lupi" significantly beats both "standard" and "shuffled"."""
        return all(self.difference("lupi", arm).low > 0 for arm in ("standard", "shuffled"))

    @property
    def gap_recovered(self) -> float:
        """The share of the all-features gain that "lupi" gets; NaN if that is within noise."""
        gap = self.difference("all_features", "standard")
        return self.difference("lupi", "standard").mean / gap.mean if gap.low > 0 else np.nan

    @property
    def verdict(self) -> str:
        """The conclusion, under the first metric."""
        gain = self.difference("lupi", "standard")
        if self.helps:
            return f"The privileged data helps: it beats both controls, and adds {self._change()}."
        if gain.low > 0:
            return (
                f"No evidence that the privileged data helps: the gain of {self._change()} is not "
                "clearly more than shuffled rows give."
            )
        if gain.high < 0:
            return f"The privileged data hurts this model: it adds {self._change()}."
        return self._verdict_without_gain("the privileged data")

    def _tables(self) -> list[Table]:
        columns = [[name, f"{r2:.2f}"] for name, r2 in self.transfer_scores.items()]
        transfers = [[["privileged column", "held-out R2"], *columns]] if columns else []
        return super()._tables() + transfers

    def _conclusions(self) -> list[str]:
        share = self.gap_recovered
        recovered = "undefined, as that gap is within noise" if np.isnan(share) else f"{share:.0%}"
        return [
            f"Share of the gap to all features recovered: {recovered}.",
            *super()._conclusions(),
        ]


@dataclass(repr=False, eq=False)
class UnlabeledComparison(Comparison):
    """The result of `compare_unlabeled`.

    Attributes
    ----------
    scores : dict of str to ndarray
        The score on each split, by arm and baseline.
    test_to_train : float
        The ratio of test to labelled training rows, which corrects the test by split.
    metric : str
        The name of the score. `by_metric` has any others.
    predictions : dict of str to ndarray of shape (n_samples, n_classes) or (n_samples,)
        By arm, each row's probabilities or target, averaged over the splits that held it out. NaN
        where none did, as for an unlabelled row.
    y : ndarray of shape (n_samples,)
        What they predict. For times to an event, they are curves with a column for each of `times`.
    classes : ndarray or None
        The labels of their columns.
    """

    _candidate = "semi_supervised"
    _reference = "supervised"
    _pairs = (("semi_supervised", "supervised"),)

    @property
    def helps(self) -> bool:
        """Whether "semi_supervised" significantly beats "supervised"."""
        return self.difference("semi_supervised", "supervised").low > 0

    @property
    def verdict(self) -> str:
        """The conclusion, under the first metric."""
        if self.helps:
            return f"The unlabelled rows help: they add {self._change()}."
        if self.difference("semi_supervised", "supervised").high < 0:
            return f"The unlabelled rows hurt this model: they add {self._change()}."
        return self._verdict_without_gain("the unlabelled data")
