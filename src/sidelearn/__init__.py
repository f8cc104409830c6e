"""Learning from what is known only at training time."""

from sidelearn import _legacy, datasets, exceptions, model_selection
from sidelearn.elm._elm import ELMClassifier, ELMRegressor
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.lupi._distillation import DistillationClassifier
from sidelearn.lupi._kt import KTLUPIClassifier, KTLUPIRegressor
from sidelearn.lupi._kt_transformer import KTLUPITransformer
from sidelearn.lupi._skt import SKTLUPIClassifier, SKTLUPIRegressor
from sidelearn.lupi._svm_plus import SVMPlusClassifier
from sidelearn.preprocessing._encoder import TableEncoder
from sidelearn.svm._tuned import TunedSVC
from sidelearn.synergy._survival import SynergySurvival
from sidelearn.synergy._synergy import SynergyClassifier, SynergyRegressor
from sidelearn.transductive._telm import TELMClassifier
from sidelearn.transductive._telm_regressor import TELMRegressor
from sidelearn.transductive._tsvm import TSVMClassifier
from sidelearn.two_stage._two_stage import TwoStageClassifier, TwoStageRegressor

__version__ = "0.5.0"

__all__ = [
    "DistillationClassifier",
    "ELMClassifier",
    "ELMRegressor",
    "KTLUPIClassifier",
    "KTLUPIRegressor",
    "KTLUPITransformer",
    "RandomHiddenLayer",
    "SKTLUPIClassifier",
    "SKTLUPIRegressor",
    "SVMPlusClassifier",
    "SynergyClassifier",
    "SynergyRegressor",
    "SynergySurvival",
    "TELMClassifier",
    "TELMRegressor",
    "TSVMClassifier",
    "TableEncoder",
    "TunedSVC",
    "TwoStageClassifier",
    "TwoStageRegressor",
    "datasets",
    "exceptions",
    "model_selection",
]

_legacy.register()
