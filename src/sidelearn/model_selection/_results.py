"""What a comparison found: its statistics, verdict and tables."""

from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array
from sidelearn.model_selection._plots import plot_curve, plot_differences

_LEVEL = 0.05
_NEGLIGIBLE = 0.01  # a gain under this share of the standard score counts as no effect
_PAIRS = (
    ("lupi", "standard"),
    ("lupi", "shuffled"),
    ("shuffled", "standard"),
    ("all_features", "standard"),
)


class Difference(NamedTuple):
    """A mean paired difference, its 95% interval, and its two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float


def corrected_difference(differences: Array, test_to_train: float) -> Difference:
    """Run the t-test of Nadeau and Bengio, "Inference for the Generalization Error".

    Splits share training rows, so the variance of their mean is not ``1 / n`` of one split's
    but about ``1 / n + test rows / training rows`` of it.
    """
    n = len(differences)
    mean = float(np.mean(differences))
    error = float(np.sqrt((1 / n + test_to_train) * np.var(differences, ddof=1)))
    p_value = 2 * stats.t.sf(abs(mean) / error, n - 1) if error else mean == 0
    reach = float(stats.t.isf(_LEVEL / 2, n - 1)) * error
    return Difference(mean, mean - reach, mean + reach, float(p_value))


@dataclass(repr=False, eq=False)
class PrivilegedComparison:
    """The result of `compare_privileged`.

    Attributes
    ----------
    scores : dict of str to ndarray
        The score on each split, by arm.
    test_to_train : float
        The ratio of test to training rows, which corrects the statistics.
    metric : str
        The name of the score.
    transfer_scores : dict of str to float
        For KT and SKT, the mean held-out R² of each privileged column.
    """

    scores: dict[str, Array]
    test_to_train: float
    metric: str = "score"
    transfer_scores: dict[str, float] = field(default_factory=dict)

    @property
    def differences(self) -> dict[str, Difference]:
        """Paired differences, such as "lupi - standard": ``mean, low, high, p_value``.

        The 95% intervals and two-sided p-values are corrected for overlapping training sets.
        """
        return {
            f"{a} - {b}": corrected_difference(self.scores[a] - self.scores[b], self.test_to_train)
            for a, b in _PAIRS
        }

    @property
    def helps(self) -> bool:
        """Whether "lupi" significantly beats both "standard" and "shuffled"."""
        return all(self.differences[f"lupi - {arm}"].low > 0 for arm in ("standard", "shuffled"))

    @property
    def gap_recovered(self) -> float:
        """The share of the all-features gain that "lupi" gets; NaN if that is within noise."""
        gap = self.differences["all_features - standard"]
        return self.differences["lupi - standard"].mean / gap.mean if gap.low > 0 else np.nan

    @property
    def verdict(self) -> str:
        """The conclusion, in one sentence."""
        gain = self.differences["lupi - standard"]
        change = f"{gain.mean:+.3g} (95% interval {gain.low:+.3g} to {gain.high:+.3g})"
        if self.helps:
            return f"The privileged data helps: it beats both controls, and adds {change}."
        if gain.low > 0:
            return (
                f"No evidence that the privileged data helps: the gain of {change} is not "
                "clearly more than shuffled rows give."
            )
        if gain.high < 0:
            return f"The privileged data hurts this model: it adds {change}."
        if gain.high <= _NEGLIGIBLE * abs(self.scores["standard"].mean()):
            return f"No effect: the change of {change} rules out a gain of even 1% of the score."
        return f"No evidence either way: the change of {change} may be nothing or a useful gain."

    def _tables(self) -> list[list[list[str]]]:
        """Return tables as rows of text, each with its heading first."""
        tables = [
            [["arm", self.metric, "std. dev."]]
            + [[arm, f"{s.mean():.4g}", f"{s.std(ddof=1):.2g}"] for arm, s in self.scores.items()],
            [["difference", "mean", "95% interval", "p"]]
            + [
                [name, f"{d.mean:+.3g}", f"{d.low:+.3g} to {d.high:+.3g}", f"{d.p_value:.3f}"]
                for name, d in self.differences.items()
            ],
        ]
        if self.transfer_scores:
            columns = [[name, f"{r2:.2f}"] for name, r2 in self.transfer_scores.items()]
            tables.append([["privileged column", "held-out R2"], *columns])
        return tables

    def _conclusions(self) -> list[str]:
        share = self.gap_recovered
        recovered = "undefined, as that gap is within noise" if np.isnan(share) else f"{share:.0%}"
        return [f"Share of the gap to all features recovered: {recovered}.", self.verdict]

    def __repr__(self) -> str:
        lines = []
        for table in self._tables():
            first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
            for name, *cells in table:
                lines.append("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
            lines.append("")
        return "\n".join(lines + self._conclusions())

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = [
            f"<table>{row('th', heading)}{''.join(row('td', cells) for cells in body)}</table>"
            for heading, *body in self._tables()
        ]
        text = [f"<p>{escape(sentence)}</p>" for sentence in self._conclusions()]
        # The classes keep MathJax from reading dollar signs in column names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables + text)}</div>'

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score and its gain over the standard arm."""
        rows = {
            arm: {"mean": s.mean(), "std": s.std(ddof=1)}
            | dict(zip(("gain", "low", "high", "p_value"), self._gain(arm), strict=True))
            for arm, s in self.scores.items()
        }
        frame = import_extra("pandas", "examples").DataFrame.from_dict(rows, orient="index")
        return frame.rename_axis("arm")

    def _gain(self, arm: str) -> Difference:
        return corrected_difference(self.scores[arm] - self.scores["standard"], self.test_to_train)

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's gain over "standard", by split and with its interval; return the axes."""
        arms = [arm for arm in self.scores if arm != "standard"]
        gains = {
            arm: (self.scores[arm] - self.scores["standard"], *self._gain(arm)[1:3]) for arm in arms
        }
        return plot_differences(gains, self.metric, ax)


@dataclass(eq=False)
class PrivilegedLearningCurve:
    """The result of `privileged_learning_curve`.

    Attributes
    ----------
    train_sizes : ndarray of shape (n_sizes,)
        The numbers of training rows.
    scores : dict of str to ndarray of shape (n_sizes, n_splits)
        The scores, by arm.
    metric : str
        The name of the score.
    """

    train_sizes: Array
    scores: dict[str, Array] = field(repr=False)
    metric: str = "score"

    def to_frame(self) -> Any:
        """Return a pandas table of mean scores, by training size and arm."""
        means = {arm: scores.mean(axis=1) for arm, scores in self.scores.items()}
        frame = import_extra("pandas", "examples").DataFrame(means, index=self.train_sizes)
        return frame.rename_axis("train_size")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's mean score against the training size, and return the axes."""
        return plot_curve(self.train_sizes, self.scores, self.metric, ax)
