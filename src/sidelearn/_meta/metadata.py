"""One call of an estimator's ``fit``, with the weights, groups and ``X_priv`` that its parts take.

=================  ==================================================================
``sample_weight``  for the model, and for any transformer that has requested it
``X_priv``         for each part that takes it
``groups``         for the parts that `groups.group_receivers` names
=================  ==================================================================

scikit-learn delivers them. Where it can do so by the names of a pipeline's steps, metadata routing
stays off, since not every estimator supports it. Else it is on for this call, with the requests
that the user left open filled in. Either way, the user's own global setting does not matter.
"""

import inspect
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._meta.groups import group_receivers, has_groups, keep_groups_whole
from sidelearn._meta.inspection import (
    fit_takes,
    is_among,
    is_predictor,
    is_search,
    last_step,
    nested_estimators,
    parts_of,
)
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data
from sidelearn._validation.class_labels import as_declared
from sidelearn._validation.labels import CheckedTarget
from sidelearn._validation.privileged import Privileged
from sidelearn.preprocessing._encoder import TableEncoder

UNWEIGHTED = "takes no sample_weight, but this fit weighs its rows"

# These pass weights on only under metadata routing.
_ROUTING_ONLY = (
    FixedThresholdClassifier,
    OneVsRestClassifier,
    OneVsOneClassifier,
    OutputCodeClassifier,
)

# The one value that works without routing: None, or from scikit-learn 1.10 on, ("X_val",).
_DEFAULT_TRANSFORM_INPUT = Pipeline([]).transform_input


def call_with_metadata(
    estimator: Any,
    method: Literal["fit", "fit_transform"],
    rows: Rows,
    y: Data,
    *,
    warn: bool = True,
) -> Any:
    """Return what an estimator's ``method`` gives for the rows. Pass a clone, which is changed.

    Where the groups cannot reach a part that splits rows, ``warn`` says so.
    """
    keep_groups_whole(estimator, rows, warn=warn)

    # The outer fit has read y, and an estimator of ours is not to doubt it again.
    ours = list(filter(_is_ours, nested_estimators(estimator)))
    for part in ours:
        if getattr(part, "unlabeled", None) == "auto":
            part.unlabeled = None
    if ours and y is not None:
        y = _as_checked(y, rows)

    fit = getattr(estimator, method)
    delivery = Delivery(estimator, rows)
    uses_routing = delivery.needs_routing()

    with config_context(enable_metadata_routing=uses_routing):
        if uses_routing:
            return fit(rows.X, y, **delivery.routed_params())
        return fit(rows.X, y, **delivery.prefixed_params())


def _as_checked(y: Array, rows: Rows) -> Array:
    if isinstance(rows.target, Values):
        return y.view(CheckedTarget)
    return as_declared(y)


def _is_ours(estimator: Any) -> bool:
    return isinstance(estimator, Estimator | TableEncoder)


class Delivery:
    """What an estimator is to get of some rows' metadata, and which of its parts get each."""

    def __init__(self, estimator: Any, rows: Rows) -> None:
        self.estimator = estimator
        self.rows = rows
        self.parts = list(_exposed_parts(estimator))
        _, self.model = last_step(estimator)

        # By name. The model's weights are apart, since wrappers pass them on in many ways.
        self.values: dict[str, Any] = {}
        self.receivers: dict[str, list[Any]] = {}

        learners = [part for part in self.parts if fit_takes(part, "X_priv")]
        if learners:
            self.values["X_priv"] = _privileged_argument(learners, rows)
            self.receivers["X_priv"] = learners

        if has_groups(rows):
            self.values["groups"] = rows.groups
            self.receivers["groups"] = group_receivers(estimator)

        if rows.is_weighted:
            self.values["sample_weight"] = rows.weights
            self.receivers["sample_weight"] = list(filter(_requests_weights, self.parts))

    @property
    def transforms_input(self) -> bool:
        """Whether a pipeline has its own ``transform_input``, which works only under routing."""
        pipelines = [part for part in self.parts if isinstance(part, Pipeline)]
        return any(pipeline.transform_input != _DEFAULT_TRANSFORM_INPUT for pipeline in pipelines)

    def needs_routing(self) -> bool:
        if self.transforms_input:
            return True
        if self.rows.is_weighted and isinstance(self.model, _ROUTING_ONLY):
            return True

        addressable = [part for _, part in _addresses(self.estimator)]
        for receivers in self.receivers.values():
            if not all(is_among(part, addressable) for part in receivers):
                return True
        return False

    def prefixed_params(self) -> dict[str, Any]:
        """Return the arguments of ``fit`` without routing, such as ``svc__sample_weight``."""
        params = {}
        for prefix, part in _addresses(self.estimator):
            for name, receivers in self.receivers.items():
                if is_among(part, receivers):
                    params[prefix + name] = self.values[name]

        if self._weighs_model:
            params[require_weights(self.estimator)] = self.values["sample_weight"]
        return params

    def routed_params(self) -> dict[str, Any]:
        """Set the parts' requests, and return the arguments of ``fit``. Routing must be on."""
        names = [name for name in self.values if self.receivers[name]]
        if self._weighs_model:
            learners = self.receivers.get("X_priv", [self.estimator])
            require_weights(learners[0])
            names.append("sample_weight")

        for part in self.parts:
            requests = {name: self._is_for(part, name) for name in names if fit_takes(part, name)}
            if requests:
                part.set_fit_request(**requests)

            if isinstance(part, Pipeline) and not self.rows.has_privileged:
                _transform_no_privileged(part)

        return {name: self.values[name] for name in names}

    @property
    def _weighs_model(self) -> bool:
        return self.rows.is_weighted and hasattr(self.model, "fit")  # not "passthrough"

    def _is_for(self, part: Any, name: str) -> bool:
        if name == "sample_weight" and is_predictor(part):
            return weight_request(part, "fit") is not False
        return is_among(part, self.receivers[name])


def _exposed_parts(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and its parts, but not those to which one of ours will see itself."""
    yield estimator
    if not (isinstance(estimator, Estimator) or fit_takes(estimator, "X_priv")):
        for part in parts_of(estimator):
            yield from _exposed_parts(part)


def _addresses(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the parts that an argument of ``fit`` reaches without routing, with its prefix."""
    yield prefix, estimator

    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from _addresses(step, f"{prefix}{name}__")
    elif isinstance(estimator, TransformedTargetRegressor):
        yield from _addresses(estimator.regressor, prefix)
    elif is_search(estimator):
        yield from _addresses(estimator.estimator, prefix)


# X_priv


def _privileged_argument(learners: list[Any], rows: Rows) -> Any:
    """Return the rows' ``X_priv``, or what stands for none: a constant, if a learner needs one."""
    if rows.has_privileged:
        return _with_index_of(rows.X, rows.X_priv)

    if all(isinstance(learner, Estimator) for learner in learners):
        return Privileged.WITHHELD

    for learner in learners:
        if inspect.signature(learner.fit).parameters["X_priv"].default is not None:
            return np.zeros((len(rows), 1))
    return None


def _with_index_of(X: Data, X_priv: Data) -> Data:
    """The index was checked at the start, and the rows may since have been shuffled on purpose."""
    if not hasattr(X_priv, "iloc"):
        return X_priv
    if hasattr(X, "iloc"):
        return X_priv.set_axis(X.index)
    return X_priv.reset_index(drop=True)


def _transform_no_privileged(pipeline: Pipeline) -> None:
    """What stands for no ``X_priv`` is no table, and cannot pass through the steps."""
    if "X_priv" in (pipeline.transform_input or []):
        pipeline.transform_input = [name for name in pipeline.transform_input if name != "X_priv"]


# Weights


def weight_request(consumer: Any, method: Literal["fit", "score"]) -> bool | str | None:
    """Return what the user has requested for ``sample_weight``, or None if nothing."""
    if not hasattr(consumer, "get_metadata_routing"):
        return None

    # Not get_routing_for_object, which adds scikit-learn's automatic requests to the user's.
    routing = consumer.get_metadata_routing()

    # A consumer that also routes, if only to its callbacks, lists its own requests by this name.
    if isinstance(routing, MetadataRouter):
        own = dict(routing).get("$self_request")
        if own is None:
            return None
        routing = own.router
    return getattr(routing, method).requests.get("sample_weight")


def _requests_weights(part: Any) -> bool:
    if is_predictor(part) or not fit_takes(part, "sample_weight"):
        return False
    return weight_request(part, "fit") is True


def weight_argument(estimator: Any) -> str | None:
    """Return the name under which ``fit`` takes sample weights for its model, if it does."""
    prefix, last = last_step(estimator)
    if fit_takes(last, "sample_weight") or isinstance(last, FrozenEstimator):
        return f"{prefix}sample_weight"
    if not _takes_any_keyword(last):
        return None

    # A wrapper hands its **params to the estimators in it, so those must take them.
    wrapped = getattr(last, "estimator", getattr(last, "regressor", None))
    if wrapped is not None:
        argument = weight_argument(wrapped)
        if argument is None:
            return None
        return prefix + argument

    arguments = {weight_argument(part) for part in parts_of(last)}
    if arguments == {"sample_weight"}:
        return f"{prefix}sample_weight"
    return None


def require_weights(estimator: Any) -> str:
    """Return the name under which ``fit`` takes sample weights for its model."""
    argument = weight_argument(estimator)
    if argument is not None:
        return argument

    prefix, last = last_step(estimator)
    if list(parts_of(last)) or not _takes_any_keyword(last):
        raise ValueError(f"{type(estimator).__name__} {UNWEIGHTED}. Use an estimator that does.")

    warnings.warn(
        f"{type(last).__name__}.fit does not name sample_weight, so it may ignore the weights "
        "that it gets. Name that parameter in its signature.",
        stacklevel=2,
    )
    return f"{prefix}sample_weight"


def _takes_any_keyword(estimator: Any) -> bool:
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
