"""Learning from what is known only at training time."""

from sidelearn import datasets, exceptions
from sidelearn.lupi._kt import KTLUPIClassifier
from sidelearn.lupi._skt import SKTLUPIClassifier
from sidelearn.svm._tuned import TunedSVC

__version__ = "0.1.0"

__all__ = [
    "KTLUPIClassifier",
    "SKTLUPIClassifier",
    "TunedSVC",
    "datasets",
    "exceptions",
]
