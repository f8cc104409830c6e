"""An arm of a comparison: an estimator, and what it gets of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._base.estimators import Estimator, takes_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._meta.all_features import for_rows
from sidelearn._meta.inspection import (
    final_estimator,
    privileged_parts,
    seeded_clone,
    steps_and_model,
)
from sidelearn._meta.privileged_cells import training_rows, with_column
from sidelearn._meta.raw_tables import fit_all_features, fit_model
from sidelearn._typing import Array, Data
from sidelearn._validation.features import take_rows

# X_priv is withheld, given to fit, given with its rows permuted, or joined to X.
PrivilegedUse: TypeAlias = Literal["standard", "lupi", "shuffled", "all_features"]
PRIVILEGED_ARMS: tuple[PrivilegedUse, ...] = ("standard", "lupi", "shuffled", "all_features")


class FittedArm(NamedTuple):
    model: Any  # predicts the test rows from their X
    transfer_scores: dict[str, float]


@dataclass(frozen=True)
class Arm:
    """One variant of a fit.

    Attributes
    ----------
    privileged : {"standard", "lupi", "shuffled", "all_features"}
        What it does with ``X_priv``.
    unlabeled : bool
        Whether it gets the unlabelled rows.
    left_out : sequence of int
        The columns of ``X_priv`` that it goes without.
    is_baseline : bool
        Whether the estimator is an ordinary supervised one, beside the one that is studied.
    """

    estimator: Any
    privileged: PrivilegedUse = "standard"
    unlabeled: bool = True
    left_out: Sequence[int] = ()
    is_baseline: bool = False

    def check_rows(self, rows: Rows) -> None:
        """Refuse unlabelled rows for an estimator that is known not to take them."""
        final = final_estimator(self.estimator)
        if not self.unlabeled or rows.labeled.all() or takes_unlabeled(final):
            return

        learners = privileged_parts(final)
        is_wrapper = bool(learners) and learners[0] is not final
        if is_wrapper or isinstance(final, Estimator):
            raise ValueError(
                f"y has unlabelled rows, which {type(final).__name__} cannot learn from. Drop "
                "them, or pass an estimator that can, such as Synergy."
            )

    def fit(self, rows: Rows, train: Array, test: Rows, seed: int) -> FittedArm:
        """Fit a clone to the rows with the numbers ``train``, in order to predict ``test``."""
        estimator = _silenced(seeded_clone(self.estimator, seed))
        training = self._training_rows(rows, train, np.random.RandomState(seed))

        if self.privileged == "all_features":
            joined = fit_all_features(estimator, training, semi_supervised=True)
            return FittedArm(for_rows(joined, test), transfer_scores={})

        model = fit_model(estimator, training, semi_supervised=not self.is_baseline)
        _, final = steps_and_model(model)
        return FittedArm(model, getattr(final, "transfer_scores_", {}))

    def _training_rows(self, rows: Rows, train: Array, rng: np.random.RandomState) -> Rows:
        if not self.unlabeled:
            train = train[rows.labeled[train]]
        rows = training_rows(rows, train)

        if self.privileged == "standard":
            return rows.with_features(rows.X)
        if self.privileged == "shuffled":
            return replace(rows, X_priv=_shuffled(rows, rng))
        if self.left_out:
            return self._without_columns(rows, rng)
        return rows

    def _without_columns(self, rows: Rows, rng: np.random.RandomState) -> Rows:
        X_priv = rows.X_priv

        # A transformer may ask for its columns by name or position, so none can be dropped.
        learners = privileged_parts(self.estimator)
        if any(getattr(learner, "priv_transformer", None) is not None for learner in learners):
            shuffled = _shuffled(rows, rng)
            for k in self.left_out:
                X_priv = with_column(X_priv, k, shuffled)
            return replace(rows, X_priv=X_priv)

        kept = [k for k in range(X_priv.shape[1]) if k not in self.left_out]
        if not kept:
            return rows.with_features(rows.X)

        columns = nw.from_native(X_priv, pass_through=True)[:, kept]
        return replace(rows, X_priv=nw.to_native(columns, pass_through=True))


def _shuffled(rows: Rows, rng: np.random.RandomState) -> Data:
    """Return ``X_priv`` with its rows permuted.

    Labelled and unlabelled rows often differ in which cells were measured, so they do not mix.
    """
    order = np.arange(len(rows))
    for members in (rows.labeled, ~rows.labeled):
        order[members] = rng.permutation(order[members])
    return take_rows(rows.X_priv, order)


def _silenced(estimator: Any) -> Any:
    """Turn off an estimator's progress bars. The comparison has its own."""
    names = [name for name in estimator.get_params() if name.split("__")[-1] == "verbose"]
    if names:
        estimator.set_params(**dict.fromkeys(names, False))
    return estimator
