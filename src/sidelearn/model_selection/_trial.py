"""One variant of a fit, trained and scored on one split."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from sidelearn._data.features import take_rows
from sidelearn._data.parameters import privileged_parts, seeded_clone
from sidelearn._data.rows import Rows
from sidelearn._typing import Array
from sidelearn.model_selection._arms import TestedArm, Variant, fit_arm, training_part
from sidelearn.model_selection._columns import drop_columns, shuffle_columns
from sidelearn.model_selection._metrics import measure


class Trial(NamedTuple):
    """What one variant did on one split. A metric has a value for each test row, or one for all."""

    scores: dict[str, Array]
    predictions: Array
    transfer_scores: dict[str, float]


def run_trial(
    variants: dict[str, Variant],
    rows: Rows,
    metrics: dict[str, Any],
    name: str,
    train: Array,
    test: Array,
    seed: int,
) -> Trial:
    variant = variants[name]
    model = seeded_clone(variant.estimator, seed)
    talkative = [key for key in model.get_params() if key.split("__")[-1] == "verbose"]
    model.set_params(**dict.fromkeys(talkative, False))
    training = _training_rows(variant, rows, train, np.random.RandomState(seed))
    tested = rows[test]
    with config_context(enable_metadata_routing=False):
        try:
            fitted = fit_arm(model, training, variant)
        except (TypeError, ValueError) as error:
            error.add_note(f"This happened while fitting {name!r}.")
            raise
        arm = TestedArm(fitted, tested)
        scores = {key: measure(metric, arm, tested) for key, metric in metrics.items()}
        answers = rows.target.predictions_of(arm, tested.X)
        return Trial(scores, answers, getattr(fitted.final, "transfer_scores_", {}))


def _training_rows(variant: Variant, rows: Rows, train: Array, rng: np.random.RandomState) -> Rows:
    rows = training_part(rows, train if variant.unlabeled else train[rows.labeled[train]])
    if variant.privileged == "none":
        return rows.with_features(rows.X)
    # Labelled and unlabelled rows often differ in which cells were measured, so they do not mix.
    order = np.arange(len(rows))
    for members in (rows.labeled, ~rows.labeled):
        order[members] = rng.permutation(order[members])
    if variant.privileged == "shuffled":
        return replace(rows, X_priv=take_rows(rows.X_priv, order))
    if not variant.left_out:
        return rows
    parts = privileged_parts(variant.estimator)
    if any(getattr(part, "priv_transformer", None) is not None for part in parts):
        # A transformer may ask for its columns by name or position.
        return replace(rows, X_priv=shuffle_columns(rows.X_priv, variant.left_out, order))
    return replace(rows, X_priv=drop_columns(rows.X_priv, variant.left_out))
