"""Learning from what is known only at training time."""

from sidelearn import datasets, exceptions, model_selection
from sidelearn.elm._classifier import ELMClassifier
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._regressor import ELMRegressor
from sidelearn.lupi._kt import KTLUPIClassifier
from sidelearn.lupi._skt import SKTLUPIClassifier
from sidelearn.svm._tuned import TunedSVC
from sidelearn.transductive._telm import TELMClassifier

__version__ = "0.1.0"

__all__ = [
    "ELMClassifier",
    "ELMRegressor",
    "KTLUPIClassifier",
    "RandomHiddenLayer",
    "SKTLUPIClassifier",
    "TELMClassifier",
    "TunedSVC",
    "datasets",
    "exceptions",
    "model_selection",
]
