"""The one way to fit a user's estimator.

`fit_child` hands an estimator to scikit-learn whole, in one call of its ``fit``, so a pipeline or
a search behaves inside our estimators as it does alone.

That cannot serve where the last model needs other rows or labels than the steps before it: where
some rows are unlabelled, or ``X_priv`` is to be appended after the last transformer. Then
`fit_final_with` has scikit-learn fit each step in turn, or run the search on row numbers, and the
result is again the user's own pipeline or search.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import is_search, last_step
from sidelearn._meta.metadata import Delivery, call_with_metadata
from sidelearn._meta.searches import Fit, fit_search, needs_row_numbers
from sidelearn._meta.transformers import fit_and_transform


def fit_child(estimator: Any, rows: Rows, *, warn: bool = True) -> Any:
    """Fit an estimator that we own a clone of, with whatever it takes of the rows' metadata.

    Its own splits keep groups whole. Where the groups cannot reach a part that splits rows,
    ``warn`` says so.
    """
    if isinstance(estimator, FrozenEstimator):
        return estimator

    fit_inner = partial(fit_child, warn=warn)
    if isinstance(estimator, Pipeline) and _needs_single_steps(estimator, rows):
        transforms_privileged = "X_priv" in (estimator.transform_input or [])
        return _fit_steps(
            estimator,
            rows,
            fit_last=fit_inner,
            transforms_privileged=transforms_privileged and rows.has_privileged,
            warn=warn,
        )
    if is_search(estimator) and needs_row_numbers(estimator, rows):
        return fit_search(estimator, rows, fit_candidate=fit_inner)

    call_with_metadata(estimator, "fit", rows, rows.labels_with_missing, warn=warn)
    return estimator


def fit_final_with(fit_final: Fit, estimator: Any, rows: Rows) -> Any:
    """Fit a clone, in which ``fit_final`` fits the model that any pipeline or search ends in.

    ``fit_final`` gets ``X_priv`` as it was given, whatever a pipeline's ``transform_input`` says.
    """
    fit_inner = partial(fit_final_with, fit_final)
    if isinstance(estimator, Pipeline):
        return _fit_steps(estimator, rows, fit_last=fit_inner)
    if is_search(estimator):
        return fit_search(estimator, rows, fit_candidate=fit_inner)
    return fit_final(estimator, rows)


def _needs_single_steps(pipeline: Pipeline, rows: Rows) -> bool:
    # A pipeline's own fit would show the missing labels to every step.
    if not rows.labeled.all():
        return True

    _, last = last_step(pipeline)
    if is_search(last) and needs_row_numbers(last, rows):
        return True

    # One step's need of metadata routing is not forced on the others, which may not support it.
    delivery = Delivery(pipeline, rows)
    return delivery.needs_routing() and not delivery.transforms_input


def _fit_steps(
    pipeline: Pipeline,
    rows: Rows,
    *,
    fit_last: Fit,
    transforms_privileged: bool = False,
    warn: bool = True,
) -> Pipeline:
    """Fit a pipeline's transformers one by one, and then its last step by ``fit_last``."""
    *transformers, (last_name, last) = pipeline.steps

    fitted_steps = []
    for name, step in transformers:
        if hasattr(step, "fit"):  # not None or "passthrough"
            step, X = fit_and_transform(step, rows, memory=pipeline.memory, warn=warn)
            rows = replace(rows, X=X)
            if transforms_privileged:
                rows = replace(rows, X_priv=step.transform(rows.X_priv))
        fitted_steps.append((name, step))

    pipeline.steps = [*fitted_steps, (last_name, fit_last(last, rows))]
    return pipeline
