"""Opening pickles of earlier releases: where their classes went, and how their state changes."""

import sys
from importlib import import_module
from types import ModuleType

from sidelearn._core.storage import MIGRATIONS
from sidelearn._legacy import elm, lupi, synergy, tables

# By old module, where each stored class that it held is now.
_MOVED = {
    "_platt": ["_core.platt.PlattScaler"],
    "_scaling": ["_core.scaling.Standardizer"],
    "lupi._calibrated": ["_core.probabilities.PlattClassifier"],
    "lupi._kernel_ridge": ["_learners.kernel_ridge.TunedKernelRidge"],
    "lupi._regressors": [
        "lupi._kt_regressor.KTLUPIRegressor",
        "lupi._skt_regressor.SKTLUPIRegressor",
    ],
    "lupi._ridge": ["_learners.ridge.TunedRidge"],
    "lupi._transfer": ["_teaching.transfer.Transfer"],
    "model_selection._results": [
        "model_selection._statistics.Difference",
        "model_selection._curve.PrivilegedLearningCurve",
    ],
    "synergy._calibration": ["_core.targets.calibration.Calibrator"],
    "synergy._conformal": ["synergy._conformal.Nonconformity"],
    "synergy._encoder": ["_tables.encoder.TableEncoder"],
    "synergy._forest": ["_learners.forest.Forest"],
    "synergy._kernel_average": ["_learners.kernel_average.KernelAverage"],
    "synergy._logistic_average": ["_learners.logistic_average.LogisticAverage"],
    "synergy._member": ["synergy._voices.Rule", "_legacy.synergy.TargetCoding"],
    "synergy._views": [
        "_learners.kernel_views.IndexKernels",
        "_learners.kernel_views.WeightedKernels",
    ],
}
_OLD_NAMES = {"Rule": "Member", "Nonconformity": "Misses"}


def register() -> None:
    """Enter the migrations, and let pickle find each class in its old module, even a gone one."""
    for family in (elm, lupi, synergy, tables):
        MIGRATIONS.update(family.MIGRATIONS)
    for old, paths in _MOVED.items():
        module = sys.modules.setdefault(f"sidelearn.{old}", ModuleType(f"sidelearn.{old}"))
        for path in paths:
            home, _, name = f"sidelearn.{path}".rpartition(".")
            setattr(module, _OLD_NAMES.get(name, name), getattr(import_module(home), name))
